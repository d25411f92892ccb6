"""The gap of a closed form: from the posterior, and as the dependence is weakened."""

import numpy as np
import pymc as pm
import pytest

import modalprob as mp
from modalprob.models.sampling.results import as_idata
from tests.models.support import QUICK, made_up_draws
from tests.support import assert_close, assert_described, reference


class TestSweep:
    @pytest.mark.parametrize(
        ("key", "order"),
        [
            ("softmax", 1),
            ("association", 1),
            ("gaussian_mixture", 2),
            ("attributes", 2),
            ("common_information", 1),
        ],
    )
    def test_the_relative_gap_falls_at_its_order(self, adapters, key, order):
        result = mp.models.sweep(adapters[key](), scales=[0.02, 0.01])
        gap = result.to_dataset().gap
        assert np.log2(gap[1] / gap[0]) == pytest.approx(order, abs=0.1)
        assert_described(result.to_dataset())
        assert_close(result.plot().lines[0].get_ydata(), gap)

    def test_association_is_set_beside_gnm(self, caith, modes):
        r = reference("rc", "caith_rc2")
        exact = np.array(r["row_scores"]) * r["phi"] @ np.transpose(r["col_scores"])
        local = (modes.sigma * modes.f * modes.g).sel(mode=[1, 2]).sum("mode").values
        root = np.sqrt(np.outer(modes.px, modes.py))
        expected = np.linalg.norm(root * (local - exact)) / np.linalg.norm(root * exact)
        result = mp.models.sweep(mp.models.association(caith), scales=1)
        assert_close(result.to_dataset().gap, [expected], atol=1e-6)

    def test_bad_input(self, adapters):
        with pytest.raises(TypeError, match="cannot be swept"):
            mp.models.sweep(adapters["effect"]())
        with pytest.raises(ValueError, match="up to 1"):
            mp.models.sweep(adapters["softmax"](), scales=[2])


def test_prior_draws_get_no_verdict(modes):
    part = mp.models.softmax(modes.f, modes.joint)
    prior = pm.sample_prior_predictive(5, model=part.model, compile_kwargs={"mode": QUICK}).prior
    with pytest.raises(ValueError, match="these are from the prior"):
        mp.models.compare(part, prior)
    part = mp.models.softmax(modes.f, modes.joint, observe=False)
    with pytest.raises(ValueError, match="No likelihood depends on 'softmax'"):
        mp.models.compare(part, as_idata({"posterior": made_up_draws(part, 2)[0]}))


def test_a_verdict_names_what_is_far_off(modes):
    part = mp.models.softmax(modes.f, modes.joint)
    draws, _ = made_up_draws(part, 200)
    assert "No parameter is off by more than 0." in mp.models.compare(part, draws).verdict
    draws["softmax_intercept"].loc[{"hair": "red"}] += 0.5
    report = mp.models.compare(part, draws)
    assert report.serves
    assert "Even so, it is far off in intercept: it puts intercept[red] at -2.94" in report.verdict
