"""Sampling beside the user's own variables, with a given step, and by nutpie."""

import numpy as np
import pymc as pm
import pytest

import modalprob as mp
from tests.models.posteriors import SHORT
from tests.support import assert_close

pytestmark = [pytest.mark.sampling, pytest.mark.usefixtures("on_numpy")]


def test_own_variables_are_sampled_and_diagnosed_beside_two_parts(modes):
    with pm.Model():
        first = mp.models.softmax(modes.f[:, :1], modes)
        mp.models.association(modes, n_modes=1)
        pm.Normal("square", pm.Normal("mine") ** 2, 0.5, observed=4.0)
        pm.Bernoulli("flag", 0.5)
    with pytest.warns(
        mp.ConvergenceWarning, match=r"'mine' have not converged: R-hat reaches (1\.[5-9]|2)"
    ):
        idata = first.sample(
            **SHORT
            | {"draws": 25, "tune": 25, "nuts": {"max_treedepth": 3, "early_max_treedepth": 3}},
            initvals=[{"mine": -2}, {"mine": 2}],
        )
    assert idata.posterior["association_phi"].mean() == pytest.approx(0.5, abs=0.05)


@pytest.mark.filterwarnings("ignore:The chains of")
def test_a_model_from_do_is_sampled_with_a_given_step(modes):
    part = mp.models.softmax(modes.f[:, :1], modes)
    model = pm.do(part.model, {"softmax_coef": np.zeros((1, 5))})
    idata = part.sample(
        **SHORT | {"draws": 50, "tune": 20}, model=model, step=pm.Slice(model=model)
    )
    assert_close(part.predict(idata, [[3.0]], average=True)[0], modes.py, atol=0.005)


@pytest.mark.skipif(pm.__version__.startswith("5."), reason="nutpie ignores starts on PyMC 5")
@pytest.mark.compiled
def test_nutpie_starts_where_a_slope_would_be_zero():
    pytest.importorskip("nutpie")
    modes = mp.decompose(mp.datasets.caith(), n_modes=1)
    with pm.Model():
        part = mp.models.effect(modes, x=["dark"], priors={"scale": 1.0})
        idata = part.sample(**SHORT)
    assert idata.posterior["effect_standard_z"].std() == pytest.approx(1, abs=0.2)
