"""Real posteriors of the models with latent variables."""

import numpy as np
import pymc as pm
import pytest

import modalprob as mp
from modalprob.models.sampling.draws import Draws
from modalprob.models.sampling.results import as_idata
from tests.models.posteriors import (
    assert_recovers,
    both_ways,
    default_nuts,
    effective_parameters,
    predictive,
)
from tests.models.support import as_draws, made_up_draws, maximise, some_point
from tests.support import assert_close, gaussian_samples, weakened

pytestmark = [pytest.mark.sampling, pytest.mark.usefixtures("on_numpy")]


CENTRES = np.array([[-3.0, 0], [0, 2.5], [2, -1]])


def clusters(n, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.choice(3, n, p=[0.5, 0.3, 0.2])
    return CENTRES[y] + rng.multivariate_normal([0, 0], [[1, 0.3], [0.3, 1]], n), y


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
@pytest.mark.compiled
def test_nuts_recovers_latent_classes(n, n_known, per_record):
    s, y = clusters(n)
    labels = np.where(np.arange(n) < n_known, y, np.nan) if n_known else None
    part = mp.models.gaussian_mixture(s, labels, n_classes=3, per_record=per_record)
    idata, canonical = default_nuts(part)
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
    logs = part._pointwise(Draws(idata, part._builder), part._builder.records, False)[0](
        slice(None)
    )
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


@pytest.mark.compiled
def test_nuts_recovers_a_weak_w_record_by_record(common):
    data = common.simulate(400)
    part = mp.models.cca(data.x, data.y, per_record=True)
    idata, canonical = default_nuts(part)
    assert_recovers(canonical.common_information, common.value)
    assert_recovers(canonical.x_loadings, common.x_loadings.values)
    # σ is 0.24, which 400 samples barely tell from noise.
    assert "the prior shrinks it" in mp.models.compare(part, idata).verdict
    # Five means, six and three covariances, and four parameters of a cross-covariance of rank 1.
    assert effective_parameters(part, idata) == pytest.approx(18, abs=4)
    assert predictive(part, idata)["cca_observed"].shape[-2:] == (400, 5)
