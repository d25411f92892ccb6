"""`approximate`, against posteriors that are known by quadrature, and where it must give up."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
import xarray as xr
from scipy import special, stats

import modalprob as mp
from tests.models.parts import CASES, allow_any_tail, every_part
from tests.models.support import elpd, survey
from tests.support import assert_close


def assert_matches(draws, grid, log_density, within=0.1):
    """The mean is `within` so many standard deviations, and the standard deviation within 7%."""
    weights = special.softmax(log_density)
    mean = np.sum(weights * grid)
    sd = np.sqrt(np.sum(weights * (grid - mean) ** 2))
    assert abs(draws.mean() - mean) < within * sd
    assert float(draws.std()) == pytest.approx(sd, rel=0.07)


def test_a_skewed_posterior_is_corrected_and_nothing_is_compiled(monkeypatch):
    for name in ("c.basic.CLinker.make_thunk", "numba.linker.NumbaLinker.make_all"):
        monkeypatch.setattr(f"pytensor.link.{name}", None)
    part = mp.models.softmax(pd.DataFrame({"x": [-1.0, 1] * 10}), [0, 1] * 8 + [0, 0, 1, 1])
    idata = part.approximate(draws=2000)
    slope, level = np.meshgrid(*[np.linspace(-9, 9, 601)] * 2)
    density = stats.norm.logpdf([slope, level], scale=2.5 * np.sqrt(2)).sum(axis=0)
    for log_odds in level + slope, slope - level:  # nine of ten are as x suggests
        density += 9 * special.log_expit(log_odds) + special.log_expit(-log_odds)
    coef = idata.posterior["softmax_coef"].values[0, :, 0] @ [-1, 1]
    assert_matches(coef, slope, density)
    assert stats.skew(coef) > 0.3
    assert idata.attrs["pareto_k"] < 0.7
    best = idata.optimum["softmax_coef"].values.ravel() @ [-1, 1]
    assert best == pytest.approx(slope.flat[density.argmax()], abs=0.03)


@pytest.mark.parametrize("centered", [False, True])
def test_effects_are_integrated_out_of_their_scales(centered):
    rng = np.random.default_rng(0)
    modes = mp.decompose(rng.poisson(5, (30, 5)) + 1, n_modes=2)
    levels, features = np.repeat(np.arange(30), 4), (modes.f * modes.sigma).values
    y = rng.normal(0, 0.5, 30)[levels] + modes.f.values[levels, 0] + rng.normal(size=120)
    with pm.Model():
        part = mp.models.effect(modes, x=levels, residual=True, centered=centered)
        pm.Normal("y", part.value, 1, observed=y)
    posterior = part.approximate(draws=2000).posterior

    values, axes = np.linalg.eigh(features @ features.T / np.sum(modes.sigma.values**2))
    scale, residual = np.meshgrid(np.linspace(0.005, 5, 400), np.linspace(0.002, 1.5, 300))
    variances = scale[..., None] ** 2 * values + residual[..., None] ** 2 + 1 / 4
    density = stats.norm.logpdf(np.bincount(levels, y) / 4 @ axes, 0, np.sqrt(variances)).sum(-1)
    density -= (scale**2 + residual**2) / 2
    assert_matches(posterior["effect_scale"], scale, density)
    assert_matches(posterior["effect_residual_scale"], residual, density)


def test_a_scale_that_is_written_by_hand_is_integrated_out_too(modes):
    rng, levels = np.random.default_rng(0), np.repeat(np.arange(40), 3)
    y = rng.normal(0, 0.5, 40)[levels] + rng.normal(size=120)
    with pm.Model():
        part = mp.models.softmax(modes.f[:, :1], modes.joint)
        pm.Normal("y", pm.HalfNormal("spread") * pm.Normal("z", shape=40)[levels], observed=y)
    grid = np.linspace(0.001, 2, 1000)
    density = stats.norm.logpdf(np.bincount(levels, y)[:, None] / 3, 0, np.sqrt(grid**2 + 1 / 3))
    assert_matches(part.approximate().posterior["spread"], grid, density.sum(0) - grid**2 / 2)


def test_its_draws_are_saved_and_compared_beside_the_optimum(modes, tmp_path):
    part = mp.models.softmax(modes.f[:, :2], modes.joint, prior_scale=100)
    idata = part.approximate(draws=200)
    xr.testing.assert_equal(
        part.approximate(draws=200).posterior["softmax_coef"], idata.posterior["softmax_coef"]
    )
    part.save(tmp_path / "fit.nc", idata)
    _, loaded = mp.models.load(tmp_path / "fit.nc")
    assert loaded.attrs["pareto_k"] == idata.attrs["pareto_k"]
    report = mp.models.compare(part, loaded)
    table = report.summary().filter(like="coef", axis=0)
    assert report.serves is False
    assert table.r_hat.isna().all()
    gap = part._training.moments.gap(
        *(table[k].to_numpy().reshape(2, 5) for k in ("closed_form", "optimum"))
    )
    assert_close(gap, mp.models.sweep(part, scales=1).to_dataset().gap[0], atol=2e-3)
    part.set_data(modes.f[:, :2], 2 * modes.joint.counts())
    with pytest.raises(ValueError, match="sampled with other values"):
        part.loo(idata)
    narrower = part.approximate(draws=200).posterior["softmax_coef"].std("draw")
    assert_close((narrower / idata.posterior["softmax_coef"].std("draw")).mean(), 0.707, atol=0.05)


@allow_any_tail
def test_a_poor_approximation_warns_and_gets_no_verdict():
    part = mp.models.association(mp.datasets.mental_health())  # its second mode is noise
    with pytest.warns(mp.ConvergenceWarning, match=r"Pareto k is .* Use part\.sample"):
        idata = part.approximate()
    with pytest.warns(mp.ConvergenceWarning, match="approximation cannot be trusted"):
        assert mp.models.compare(part, idata).serves is None
    for use in part.loo, part.check:
        with pytest.warns(mp.ConvergenceWarning, match="approximation cannot be trusted"):
            use(idata)


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (
            lambda: pm.Normal("sum", pm.Flat("terms", shape=2).sum(), observed=0),
            "cannot find a mode",
        ),
        (lambda: pm.Normal("u", 0, pm.HalfNormal("spread"), shape=9), "cannot find a mode"),
        (lambda: pm.Bernoulli("flag", 0.5), "continuous"),
        (lambda: pm.Normal("many", shape=1000), "up to 1,000 parameters"),
    ],
)
def test_refusals_point_to_sample(modes, extra, message):
    with pm.Model():
        part = mp.models.softmax(modes.f[:, :1], modes.joint)
        extra()
    with pytest.raises(ValueError, match=rf"{message}.*Use part\.sample"):
        part.approximate()


def test_a_hard_constraint_is_kept():
    with pm.Model():
        part = mp.models.softmax(*survey())
        level = pm.Normal("level", 0.5)
        pm.Potential("positive", pm.math.switch(level > 0, 0, -np.inf))
    grid = np.linspace(0, 6, 2000)
    assert_matches(part.approximate().posterior["level"], grid, stats.norm.logpdf(grid, 0.5))


@every_part
@allow_any_tail
@pytest.mark.sampling  # for its time
@pytest.mark.filterwarnings(
    "ignore:The approximation cannot be trusted", "ignore:The draws are saved"
)
def test_every_part_takes_its_draws(key, tmp_path):
    part = CASES[key].build()
    idata = part.approximate(draws=100)
    assert elpd(part.loo(idata))[1] > 0
    if key not in ("association", "sparse"):  # whose table has a diagonal that they lack
        assert part.check(idata).p_value > 0.01
    part.save(tmp_path / "fit.nc", idata)
    predicted = (
        CASES[key].predict(*fit) for fit in [(part, idata), mp.models.load(tmp_path / "fit.nc")]
    )
    xr.testing.assert_allclose(*predicted)
    if key not in ("pooled", "effect"):
        assert np.isfinite(mp.models.compare(part, idata).summary().optimum).all()
    if part.model.observed_RVs:
        with part.model, pytensor.config.change_flags(mode="FAST_COMPILE"):
            drawn = pm.sample_posterior_predictive(idata, progressbar=False)
        assert drawn.posterior_predictive.sizes["draw"] == 100
