"""The choice of sampler, and where it starts."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import modalprob as mp
from modalprob.models.sampling import run as sampling
from tests.models.support import survey


def test_the_choice_of_sampler_and_its_start(monkeypatch, modes):
    def settings(part, **options):
        options |= {"jitter_max_retries": 1}  # so that pm.sample does it all
        return sampling.run(part.model, [part._builder], np.random.default_rng(0), options)

    monkeypatch.setattr(pm, "sample", lambda **options: options)
    monkeypatch.setattr(sampling, "IS_PYMC_6", True)
    monkeypatch.setattr(sampling, "find_spec", lambda name: True)
    with pm.Model() as model:
        part = mp.models.effect(modes, x=["dark", "blue"])
        pm.Normal("y", pm.Normal("mean") + part.value, observed=[0.0, 1.0])
    found = settings(part)
    assert (found["nuts_sampler"], found["compile_kwargs"]) == (
        "nutpie",
        {"jitter_rvs": {model["mean"]}},
    )
    assert 0 < abs(found["initvals"]["effect_standard_z"]).min() < 0.01
    for options in ({"callback": print}, {"step": object()}, {"initvals": [{}, {}]}):
        assert settings(part, **options)["nuts_sampler"] == "pymc"
    with model:
        pm.Bernoulli("flag", 0.5)
    assert settings(part)["nuts_sampler"] == "pymc"


@pytest.mark.usefixtures("on_numpy")
@pytest.mark.filterwarnings("ignore:The chains of")
def test_the_start_keeps_to_a_hard_constraint():
    doses = pd.DataFrame({"dose": np.repeat(list("abcdef"), 100)})
    is_cured = np.concatenate([np.arange(100) < k for k in (30, 34, 38, 42, 46, 50)])
    with pm.Model():
        part = mp.models.softmax(doses, is_cured)
        steps = part.variables["coef"][1:, 1] - part.variables["coef"][:-1, 1]
        pm.Potential("rising", pm.math.switch((steps > 0).all(), 0, -np.inf))
    idata = part.sample(draws=5, tune=5, chains=1, progressbar=False, nuts_sampler="pymc")
    assert (np.diff(idata.posterior["softmax_coef"].values[..., 1]) > 0).all()


@pytest.mark.parametrize("method", ["sample", "approximate"])
def test_a_start_without_density_names_its_cause(method):
    with pm.Model():
        part = mp.models.softmax(*survey())
        pm.Potential("never", pm.math.switch(part.variables["coef"].sum() > 99, 0, -np.inf))
    with pytest.raises(pm.exceptions.SamplingError, match="never.*-inf"):
        getattr(part, method)()
