"""Real posteriors of the softmax and the effect."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import special

import modalprob as mp
from tests.models.posteriors import SHORT, assert_recovers, effective_parameters, predictive, sample
from tests.support import assert_close, table_with_spectrum

pytestmark = [pytest.mark.sampling, pytest.mark.usefixtures("on_numpy")]


def test_the_local_softmax_is_off_by_a_fifth_on_caithness(caith):
    modes = mp.decompose(caith, n_modes=2)
    part = mp.models.softmax(modes.f, modes.joint)
    idata, canonical = sample(part)
    report = mp.models.compare(part, idata)
    assert 0.17 < report.gap < 0.25
    assert report.serves is False
    assert "is not accurate here" in report.verdict
    assert "far off in intercept and coef" in report.verdict
    assert "is not accurate here" in repr(report)
    assert len(az.summary(canonical)) == report.to_dataset().sizes["quantity"]
    assert not [name for name in idata.posterior.variables if "standard" in name]
    assert idata.sample_stats["n_steps"].mean() < 9
    assert effective_parameters(part, idata) == pytest.approx(12, abs=1.5)
    assert report.dependence == pytest.approx(np.hypot(0.4463684, 0.1734554))

    row = report.summary().loc["coef[1, black]"]
    draws = idata.posterior["softmax_coef"].sel(mode=1, hair="black")
    assert_close(row.closed_form, (modes.sigma * modes.g).sel(mode=1, hair="black"))
    assert_close([row.lower, row.upper], draws.quantile([0.05, 0.95]))
    assert_close(row.z_score, (row.closed_form - draws.mean()) / draws.std())
    assert_close(row.ess, az.ess(canonical)["coef"].sel(mode=1, hair="black"))
    local = mp.local.class_probabilities(mp.local.softmax(modes.f, caith), modes.f)
    mean = part.predict(idata, modes.f).mean(("chain", "draw"))
    assert_close(part.predict(idata, modes.f, average=True), mean)
    divergence = modes.px @ special.rel_entr(mean, local).sum("hair")
    assert report.predictive_kl == pytest.approx(float(divergence), rel=0.02)

    ax = report.plot()
    assert_close(ax.lines[1].get_xdata(), (modes.sigma * modes.g).values.ravel())
    assert az.plot_trace(idata, var_names=["softmax_coef"]) is not None

    with part.model:
        pm.set_data({"softmax_counts": caith.values.astype(np.int32) + 1})
    points = []
    with pytest.warns(mp.ConvergenceWarning, match="'softmax' have not converged"):
        other = part.sample(
            **SHORT | {"draws": 20, "tune": 5}, callback=lambda draw, **_: points.append(draw.point)
        )
    assert_close(points[-1]["softmax_level"], other.posterior["softmax_level"][-1, -1])
    with pytest.raises(ValueError, match="other values of 'softmax_"):
        mp.models.compare(part, other)
    # Last, since PyMC 5.28 cannot sample any model again after a posterior predictive run.
    counts = predictive(part, other)["softmax_observed"]
    assert_close(counts.sum("hair")[0, 0], caith.sum("hair") + 5)


def test_softmax_on_records_through_plain_pm_sample_in_forked_chains():
    rng = np.random.default_rng(0)
    s = pd.DataFrame(rng.normal([50, 0], [10, 0.1], (500, 2)), columns=["age", "dose"])
    coef = np.array([[0.05, 0, -0.05], [-5, 8, -3]])
    y = pd.Series(np.argmax((s.values - [50, 0]) @ coef + rng.gumbel(size=(500, 3)), 1), name="k")
    with pm.Model():
        part = mp.models.softmax(s, y)
        idata = pm.sample(
            300,
            tune=200,
            chains=2,
            cores=2,
            initvals=part.initvals,
            random_seed=0,
            progressbar=False,
            nuts_sampler="pymc",
        )
    assert mp.models.compare(part, idata).converged
    py = np.bincount(y) / 500
    assert_recovers(idata.posterior["softmax_coef"], coef - (coef @ py)[:, None])
    assert effective_parameters(part, idata) == pytest.approx(6, abs=1.5)
    assert predictive(part, idata)["softmax_observed"].shape[-1] == 500


@pytest.mark.compiled
def test_effect_recovers_its_weights_and_predicts_levels_without_records():
    rng = np.random.default_rng(0)
    modes = mp.decompose(table_with_spectrum([0.2, 0.15, 0.1], (300, 8)), n_modes=3)
    z = np.array([3.0, -4, 2])
    modal = (modes.f * modes.sigma).values @ z
    levels = rng.choice(150, 600)
    response = 2 + (modal + rng.normal(0, 0.3, 300))[levels] + rng.normal(0, 0.5, 600)
    with pm.Model():
        part = mp.models.effect(modes, x=levels, residual=True, response=response)
        pm.Normal(
            "response",
            pm.Normal("mean", 0, 5) + part.value,
            pm.HalfNormal("noise"),
            observed=response,
        )
    idata = part.sample(tune=500, chains=2, cores=1, progressbar=False)
    canonical = part.canonical(idata)
    assert_recovers(canonical.z, z)
    assert_recovers(canonical.residual_scale, 0.3)
    assert_close(part.predict(idata, range(150, 300), average=True), modal[150:], atol=0.2)
    assert mp.models.compare(part, idata).gap < 0.03
