"""The choice of sampler, and where it starts."""

import numpy as np
import pymc as pm

import modalprob as mp
from modalprob.models.sampling import run as sampling


def test_the_choice_of_sampler_and_its_start(monkeypatch, modes):
    def settings(part, **options):
        return sampling.run(part.model, [part._builder], np.random.default_rng(0), options)

    monkeypatch.setattr(pm, "sample", lambda **options: options)
    monkeypatch.setattr(sampling, "_IS_PYMC_6", True)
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
