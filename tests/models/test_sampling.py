"""A few real runs of NUTS. Compiling takes most of their time, so each is checked in many ways."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import special

import modalprob as mp
from tests.models.support import QUICK
from tests.support import assert_close, gaussian_samples, table_with_spectrum, weakened

pytestmark = pytest.mark.sampling

CENTRES = np.array([[-3.0, 0], [0, 2.5], [2, -1]])


def sample(part, **options):
    """Sample, and hold the run to the standard of convergence."""
    idata = part.sample(
        **{"draws": 600, "tune": 500, "chains": 2, "cores": 1} | options, progressbar=False
    )
    canonical = part.canonical(idata)
    assert max(float(r_hat.max()) for r_hat in az.rhat(canonical).values()) < 1.02
    assert idata.sample_stats["diverging"].mean() < 0.005
    assert (
        len(az.summary(canonical)) == mp.models.compare(part, idata).to_dataset().sizes["quantity"]
    )
    return idata, canonical


def assert_recovers(draws, truth, within=3.5):
    z = (draws.mean(("chain", "draw")) - truth) / draws.std(("chain", "draw"))
    assert abs(z).max() < within


def predictive(part, idata):
    """Prior and posterior predictive draws."""
    quick = {"random_seed": 0, "compile_kwargs": {"mode": QUICK}}
    with part.model:
        prior = pm.sample_prior_predictive(5, **quick)
        thinned = idata.isel(draw=slice(None, None, 30), missing_dims="ignore")
        posterior = pm.sample_posterior_predictive(thinned, progressbar=False, **quick)
    assert part.canonical(prior.prior).sizes["draw"] == 5
    assert set(prior.prior_predictive) == set(posterior.posterior_predictive)
    return posterior.posterior_predictive


def effective_parameters(part, idata, key="observed"):
    with part.model:
        pm.compute_log_likelihood(idata, progressbar=False)
    loo = az.loo(idata, var_name=part.variables[key].name, pointwise=True)
    assert loo.pareto_k.max() < 0.7
    return loo.p_loo if hasattr(loo, "p_loo") else loo.p


def clusters(n, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.choice(3, n, p=[0.5, 0.3, 0.2])
    return CENTRES[y] + rng.multivariate_normal([0, 0], [[1, 0.3], [0.3, 1]], n), y


def test_the_local_softmax_is_off_by_a_fifth_on_caithness(caith):
    modes = mp.decompose(caith, n_modes=2)
    part = mp.models.softmax(modes.f, modes.joint)
    idata, canonical = sample(part)
    report = mp.models.compare(part, idata)
    assert 0.17 < report.gap < 0.25
    assert report.serves is False
    assert "does not serve" in report.verdict
    assert "does not serve" in repr(report)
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
    other = part.sample(draws=300, tune=300, chains=2, cores=1, progressbar=False)
    with pytest.raises(ValueError, match="other values of 'softmax_"):
        mp.models.compare(part, other)
    # Last, since PyMC 5.28 cannot sample any model again after a posterior predictive run.
    counts = predictive(part, other)["softmax_observed"]
    assert_close(counts.sum("hair")[0, 0], caith.sum("hair") + 5)


def test_the_local_softmax_serves_at_a_quarter_of_the_dependence(caith):
    f = mp.decompose(caith, n_modes=2).f
    part = mp.models.softmax(f, mp.local.scale_dependence(caith, 0.25))
    report = mp.models.compare(part, sample(part)[0])
    assert report.gap < 0.06
    assert "closed form serves" in report.verdict


def test_softmax_on_records_through_plain_pm_sample_in_forked_chains():
    rng = np.random.default_rng(0)
    s = pd.DataFrame(rng.normal([50, 0], [10, 0.1], (500, 2)), columns=["age", "dose"])
    coef = np.array([[0.05, 0, -0.05], [-5, 8, -3]])
    y = pd.Series(np.argmax((s.values - [50, 0]) @ coef + rng.gumbel(size=(500, 3)), 1), name="k")
    with pm.Model():
        part = mp.models.softmax(s, y)
        idata = pm.sample(
            500,
            tune=500,
            chains=2,
            cores=2,
            initvals=part.initvals,
            random_seed=0,
            progressbar=False,
        )
    assert mp.models.compare(part, idata).converged
    py = np.bincount(y) / 500
    assert_recovers(idata.posterior["softmax_coef"], coef - (coef @ py)[:, None])
    assert effective_parameters(part, idata) == pytest.approx(6, abs=1.5)
    assert predictive(part, idata)["softmax_observed"].shape[-1] == 500


@pytest.mark.parametrize(("form", "n"), [("auto", 1_000_000), ("shrinkage", 3000)])
def test_association_recovers_sigma(form, n):
    p = table_with_spectrum([0.3, 0.15], (7, 6))
    truth = mp.decompose(p, n_modes=2)
    logits = (truth.sigma * truth.f * truth.g).sum("mode").values
    p = special.softmax(logits, axis=1) / 7
    # With the expected counts, any error is the model's or the sampler's, and not the data's luck.
    part = mp.models.association(np.rint(n * p).astype(int), form=form)
    idata, canonical = sample(part)
    chances = part.predict(idata, range(7))
    assert_recovers(canonical.sigma, mp.decompose(p, n_modes=2).sigma, within=1)
    assert_recovers(chances, 7 * p, within=1)
    # The posterior's χ² spread counts the free parameters: 5 biases, and 2 × (6 + 5 − 2) for RC(2).
    spread = (n * chances.var(("chain", "draw")) / (49 * p)).sum()
    assert float(spread) == pytest.approx(23, rel=0.1)
    assert_close(idata.posterior["association_phi"], canonical.phi, atol=0)
    assert predictive(part, idata)["association_observed"].shape[-2:] == (7, 6)


@pytest.mark.parametrize(("n", "n_known"), [(100_000, 100_000), (400, 0)])
def test_gaussian_mixture_recovers_its_classes(n, n_known):
    s, y = clusters(n)
    part = mp.models.gaussian_mixture(s, y if n_known else None, n_classes=3)
    idata, canonical = sample(part)
    assert_recovers(canonical.means, CENTRES)
    assert_recovers(canonical.weights, [0.5, 0.3, 0.2])
    assert_recovers(canonical.covariance, [[1, 0.3], [0.3, 1]])
    assert np.mean(part.predict(idata, s[:400], average=True).values.argmax(1) == y[:400]) > 0.9
    assert "not identified" not in mp.models.compare(part, idata).verdict
    if not n_known:
        crowded = idata.posterior["mixture_raw_means"] / 9
        draws = xr.Dataset({**idata.posterior.data_vars, "mixture_raw_means": crowded})
        assert "not identified" in mp.models.compare(part, draws).verdict


def test_a_partly_labelled_mixture_record_by_record():
    s, y = clusters(150)
    part = mp.models.gaussian_mixture(s, np.where(np.arange(150) < 60, y, np.nan), per_record=True)
    idata, canonical = sample(part, draws=400, tune=300)
    assert_recovers(canonical.means, CENTRES)
    assert 2 < effective_parameters(part, idata, "unlabelled") < 11
    assert_close(predictive(part, idata)["mixture_unlabelled"].mean(), s.mean(), atol=0.3)


@pytest.mark.parametrize("of", ["u", "uv"])
def test_attributes_recovers_epsilon_and_each_group(caith, of):
    modes = mp.decompose(caith, n_modes=2)
    chain = mp.local.attributes(modes, epsilon=(0.2, 0.12))
    data = chain.simulate(300, 50, of=of)
    records = {"x": data.eye} | ({"y": data.hair} if of == "uv" else {})
    part = mp.models.attributes(modes, **records)
    idata, canonical = sample(part)
    assert_recovers(canonical.epsilon, [0.2, 0.12] if of == "uv" else 0.2)
    for name in of:
        assert_close(part.posterior(idata)[name], chain.posterior(**records)[name], atol=0.1)
    assert (np.sign(part.posterior(idata).u) == data.u).mean() > 0.85
    assert abs(mp.models.compare(part, idata).summary().z_score).max() < 2
    assert effective_parameters(part, idata) == pytest.approx(len(of), abs=0.5)
    counts = predictive(part, idata)["attributes_observed"].values
    observed = part.variables["counts"].get_value()
    assert (counts.sum(axis=-1) == 50).all()
    assert counts.var(axis=2).sum(axis=-1).mean() == pytest.approx(observed.var(0).sum(), rel=0.1)


def test_common_information_recovers_sigma(caith):
    modes = mp.decompose(weakened(caith, 0.2), n_modes=2)
    common = mp.local.common_information(modes, n_modes=2)
    data = common.simulate(300, 10)
    part = mp.models.common_information(modes, x=data.eye, y=data.hair, n_modes=2)
    idata, canonical = sample(part)
    assert_recovers(canonical.sigma, modes.sigma)
    exact = common.posterior(x=data.eye, y=data.hair).exact
    assert_close(part.posterior(idata).probability, exact, atol=0.1)
    assert effective_parameters(part, idata) == pytest.approx(2, abs=0.7)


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
    idata, canonical = sample(part, draws=1000)
    assert_recovers(canonical.z, z)
    assert_recovers(canonical.residual_scale, 0.3)
    assert_close(part.predict(idata, range(150, 300), average=True), modal[150:], atol=0.2)
    assert mp.models.compare(part, idata).gap < 0.03


def test_chains_that_have_not_converged_get_a_warning(modes):
    with pytest.warns(mp.ConvergenceWarning, match="'softmax' have not converged"):
        mp.models.softmax(modes.f[:, :2], modes).sample(
            draws=20, tune=5, chains=1, progressbar=False
        )


@pytest.mark.parametrize("per_record", [False, True])
def test_cca_recovers_w(per_record):
    common = mp.gaussian.common_information(mp.cca(*gaussian_samples(2000, 3, 2)), n_modes=1)
    data = common.simulate(400 if per_record else 100_000)
    part = mp.models.cca(data.x, data.y, per_record=per_record)
    idata, canonical = sample(part, draws=400, tune=400)
    assert_recovers(canonical.common_information, common.value)
    assert_recovers(canonical.x_loadings, common.x_loadings.values)
    report = mp.models.compare(part, idata)  # σ is 0.24, which 400 samples barely tell from noise
    assert (report.serves, "the prior shrinks it" in report.verdict) == (not per_record, per_record)
    if per_record:
        assert effective_parameters(part, idata) == pytest.approx(18, abs=4)
        assert predictive(part, idata)["cca_observed"].shape[-2:] == (400, 5)
