"""Real posteriors, each checked in many ways.

Compiling a model takes far longer than sampling it, so these run on NumPy. The manual's examples
and the tests that say so in their names are compiled, and use the default sampler.
"""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from scipy import special

import modalprob as mp
from modalprob.models.curvature import whiten
from modalprob.models.draws import Draws, as_idata
from modalprob.models.numpy_mode import uncompiled
from tests.models.support import (
    QUICK,
    as_draws,
    elpd,
    layered_table,
    made_up_draws,
    maximise,
    mobility,
    some_point,
)
from tests.support import assert_close, gaussian_samples, reference, table_with_spectrum, weakened

pytestmark = pytest.mark.sampling

CENTRES = np.array([[-3.0, 0], [0, 2.5], [2, -1]])
SHORT = {"draws": 300, "tune": 120, "chains": 2, "cores": 1, "progressbar": False}


@pytest.fixture(autouse=True)
def _on_numpy(request):
    is_compiled = "compiled" in request.node.name
    with pytensor.config.change_flags(**{} if is_compiled else {"mode": uncompiled()}):
        yield


def sample(part, **options):
    """Sample, and hold the run to the standard of convergence."""
    idata = part.sample(**SHORT | options, nuts_sampler="pymc")
    canonical = part.canonical(idata)
    assert mp.models.compare(part, idata).summary().r_hat.max() < 1.02
    assert idata.sample_stats["diverging"].mean() < 0.005
    return idata, canonical


def resample(part, draws=300):
    """Draw from the posterior by importance sampling from a normal in the whitened coordinates.

    That costs a tenth of NUTS, and works only if the whitening is right.
    """
    builder, rng = part._builder, np.random.default_rng(0)
    n_draws = draws * SHORT["chains"]
    names = builder.curved or list(part.initvals)
    model, _, size, _ = whiten(part.model, part.initvals, names, builder.charts)
    outputs = [model.logp(), *model.replace_rvs_by_values(model.deterministics)]
    run, points = pytensor.function(model.value_vars, outputs), rng.standard_normal((n_draws, size))
    logs, *values = map(np.array, zip(*map(run, points), strict=True))
    weights = special.softmax(logs + np.sum(points**2, axis=1) / 2)
    assert 1 / np.sum(weights**2) > 0.6 * n_draws
    chosen = rng.permutation(
        np.searchsorted(weights.cumsum(), (np.arange(n_draws) + 0.5) / n_draws)
    )
    keys = [variable.name.removeprefix(f"{part.name}_") for variable in model.deterministics]
    draws = as_draws(part, *({k: v[i] for k, v in zip(keys, values, strict=True)} for i in chosen))
    return as_idata(
        {"posterior": draws.assign_coords(draw=range(n_draws), chain=[0])}
    ), part.canonical(draws)


# NUTS is what users run. Importance sampling checks the whitening, which NUTS could do without.
both_ways = pytest.mark.parametrize("posterior", [sample, resample], ids=["nuts", "importance"])


def assert_recovers(draws, truth, within=3.5):
    z = (draws.mean(("chain", "draw")) - truth) / draws.std(("chain", "draw"))
    assert abs(z).max() < within


def predictive(part, idata):
    """Prior and posterior predictive draws."""
    quick = {"random_seed": 0, "compile_kwargs": {"mode": QUICK}}
    with part.model:
        prior = pm.sample_prior_predictive(5, **quick)
        step = idata.posterior.sizes["draw"] // 10
        thinned = idata.isel(draw=slice(None, None, step), missing_dims="ignore")
        posterior = pm.sample_posterior_predictive(thinned, progressbar=False, **quick)
    assert part.canonical(prior.prior).sizes["draw"] == 5
    assert set(prior.prior_predictive) == set(posterior.posterior_predictive)
    return posterior.posterior_predictive


def effective_parameters(part, idata):
    loo = part.loo(idata)
    assert loo.pareto_k.max() < 0.7
    return elpd(loo)[1]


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


@pytest.mark.parametrize(
    ("posterior", "form", "n"),
    [(sample, "anchored", 1_000_000), (resample, "auto", 1_000_000), (sample, "shrinkage", 3000)],
)
def test_association_recovers_sigma(posterior, form, n):
    k = 2
    truth = mp.decompose(table_with_spectrum([0.3, 0.15], (7, 6)), n_modes=k)
    logits = (truth.sigma * truth.f * truth.g).sum("mode").values
    p = special.softmax(logits, axis=1) / 7
    # With the expected counts, any error is the model's or the sampler's, and not the data's luck.
    part = mp.models.association(np.rint(n * p).astype(int), n_modes=k, form=form)
    idata, canonical = posterior(part)
    chances = part.predict(idata, range(7))
    assert_recovers(canonical.sigma, mp.decompose(p, n_modes=k).sigma, within=1)
    assert_recovers(chances, 7 * p, within=1)
    # The posterior's χ² spread counts the free parameters: 5 biases, and k (6 + 5 − k) for RC(k).
    spread = (n * chances.var(("chain", "draw")) / (49 * p)).sum()
    assert float(spread) == pytest.approx(5 + k * (11 - k), rel=0.1)
    assert part.check(idata).p_value > 0.5


@both_ways
def test_unidiff_recovers_the_strengths(posterior):
    table = layered_table(size=4000)
    part = mp.models.association(table, by="wave", layers="unidiff", diagonal="free")
    assert_recovers(posterior(part)[1].strength[..., 1:], [2, 1.5], within=0.5)


def test_compiled_layers_with_a_free_diagonal_fit_mobility():
    part = mp.models.association(mobility(), by="Country", diagonal="free")
    idata = part.sample(chains=2, cores=1, progressbar=False)
    canonical = part.canonical(idata)
    assert not idata.sample_stats["diverging"].any()
    assert_recovers(canonical.phi[..., 0], reference("layers", "scale_free_diagonal")["phi"], 0.5)
    assert effective_parameters(part, idata) == pytest.approx(12 + 15 + 9, rel=0.1)
    assert part.check(idata).p_value > 0.05


@both_ways
def test_gaussian_mixture_recovers_its_classes(posterior):
    s, y = clusters(100_000)
    part = mp.models.gaussian_mixture(s, y)
    idata, canonical = posterior(part)
    assert_recovers(canonical.means, CENTRES)
    assert_recovers(canonical.weights, [0.5, 0.3, 0.2])
    assert_recovers(canonical.covariance, [[1, 0.3], [0.3, 1]])
    assert np.mean(part.predict(idata, s[:400], average=True).values.argmax(1) == y[:400]) > 0.9


@pytest.mark.parametrize(("n", "n_known", "per_record"), [(400, 0, False), (150, 60, True)])
def test_nuts_recovers_latent_classes(n, n_known, per_record):
    s, y = clusters(n)
    labels = np.where(np.arange(n) < n_known, y, np.nan) if n_known else None
    part = mp.models.gaussian_mixture(s, labels, n_classes=3, per_record=per_record)
    idata, canonical = sample(part)
    assert_recovers(canonical.means, CENTRES)
    assert_recovers(canonical.weights, [0.5, 0.3, 0.2])
    assert_recovers(canonical.covariance, [[1, 0.3], [0.3, 1]])
    assert np.mean(part.predict(idata, s, average=True).values.argmax(1) == y) > 0.9
    assert "not identified" not in mp.models.compare(part, idata).verdict
    # Two free weights, six means and three covariances.
    assert effective_parameters(part, idata) == pytest.approx(11, abs=2)


@pytest.mark.filterwarnings("ignore:The chains have not converged")
def test_latent_classes_are_found_at_the_optimum():
    part = mp.models.gaussian_mixture(clusters(400)[0], n_classes=3)
    best = maximise(part, [some_point(part)])[0]
    assert_close(best["raw_means"], CENTRES, atol=0.3)
    for shrink in (1, 9):
        draws = as_draws(part, best | {"raw_means": best["raw_means"] / shrink})
        assert ("not identified" in mp.models.compare(part, draws).verdict) == (shrink == 9)


def test_a_partly_labelled_mixture_record_by_record():
    s, y = clusters(150)
    part = mp.models.gaussian_mixture(s, np.where(np.arange(150) < 60, y, np.nan), per_record=True)
    draws, _ = made_up_draws(part, 60)
    idata = as_idata({"posterior": draws})
    pm.compute_log_likelihood(idata, model=part.model, progressbar=False)
    total = sum(logs.sum(logs.dims[2]) for logs in idata.log_likelihood.data_vars.values())
    logs = part._pointwise(Draws(idata, part._builder), part._builder.records).log_likelihood
    assert_close(logs.sum(axis=1), total.values.ravel(), atol=1e-8)
    assert_close(predictive(part, idata)["mixture_unlabelled"].mean(), s.mean(), atol=0.3)


@pytest.mark.parametrize("of", ["u", "uv"])
@both_ways
def test_attributes_recovers_epsilon_and_each_group(caith, of, posterior):
    modes = mp.decompose(caith, n_modes=2)
    chain = mp.local.attributes(modes, epsilon=(0.2, 0.12))
    data = chain.simulate(300, 50, of=of)
    records = {"x": data.eye} | ({"y": data.hair} if of == "uv" else {})
    part = mp.models.attributes(modes, **records)
    idata, canonical = posterior(part)
    assert_recovers(canonical.epsilon, [0.2, 0.12] if of == "uv" else 0.2)
    for name in of:
        assert_close(part.posterior(idata)[name], chain.posterior(**records)[name], atol=0.1)
    assert (np.sign(part.posterior(idata).u) == data.u).mean() > 0.85
    assert_recovers(canonical.epsilon, part._estimate.squeeze(), within=2)
    assert part.check(idata).p_value > 0.05
    counts = predictive(part, idata)["attributes_observed"].values
    observed = part.variables["counts"].get_value()
    assert (counts.sum(axis=-1) == 50).all()
    assert counts.var(axis=2).sum(axis=-1).mean() == pytest.approx(observed.var(0).sum(), rel=0.1)


@both_ways
def test_common_information_recovers_sigma(caith, posterior):
    modes = mp.decompose(weakened(caith, 0.2), n_modes=2)
    common = mp.local.common_information(modes, n_modes=2)
    data = common.simulate(300, 10)
    part = mp.models.common_information(modes, x=data.eye, y=data.hair, n_modes=2)
    idata, canonical = posterior(part)
    assert_recovers(canonical.sigma, modes.sigma)
    exact = common.posterior(x=data.eye, y=data.hair).exact
    assert_close(part.posterior(idata).probability, exact, atol=0.1)
    assert part.check(idata).p_value > 0.05


def test_compiled_effect_recovers_its_weights_and_predicts_levels_without_records():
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
def test_compiled_nutpie_starts_where_a_slope_would_be_zero():
    pytest.importorskip("nutpie")
    modes = mp.decompose(mp.datasets.caith(), n_modes=1)
    with pm.Model():
        part = mp.models.effect(modes, x=["dark"], priors={"scale": 1.0})
        idata = part.sample(**SHORT)
    assert idata.posterior["effect_standard_z"].std() == pytest.approx(1, abs=0.2)


@pytest.fixture
def common():
    return mp.gaussian.common_information(mp.cca(*gaussian_samples(2000, 3, 2)), n_modes=1)


@pytest.mark.filterwarnings(
    "ignore:The chains have not converged"
)  # importance draws are no chains
@both_ways
def test_cca_recovers_w(common, posterior):
    data = common.simulate(100_000)
    part = mp.models.cca(data.x, data.y)
    idata, canonical = posterior(part)
    assert_recovers(canonical.common_information, common.value)
    assert_recovers(canonical.x_loadings, common.x_loadings.values)
    assert mp.models.compare(part, idata).gap < 0.1
    part.set_data(data.x[:2000], data.y[:2000])
    assert part.check(idata).p_value > 0.05


def test_nuts_recovers_a_weak_w_record_by_record(common):
    data = common.simulate(400)
    part = mp.models.cca(data.x, data.y, per_record=True)
    idata, canonical = sample(part)
    assert_recovers(canonical.common_information, common.value)
    assert_recovers(canonical.x_loadings, common.x_loadings.values)
    # σ is 0.24, which 400 samples barely tell from noise.
    assert "the prior shrinks it" in mp.models.compare(part, idata).verdict
    # Five means, six and three covariances, and four parameters of a cross-covariance of rank 1.
    assert effective_parameters(part, idata) == pytest.approx(18, abs=4)
    assert predictive(part, idata)["cca_observed"].shape[-2:] == (400, 5)
