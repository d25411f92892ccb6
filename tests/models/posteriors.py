"""Draw from real posteriors, and judge the draws.

Compiling a model takes far longer than sampling it, so tests with the fixture ``on_numpy`` run on
NumPy. The manual's examples and the tests with the marker ``compiled`` are compiled, and use the
default sampler.
"""

import numpy as np
import pymc as pm
import pytensor
import pytest
from scipy import special

import modalprob as mp
from modalprob.models.sampling.curvature import whiten
from modalprob.models.sampling.density import starting_point
from modalprob.models.sampling.results import as_idata
from tests.models.support import QUICK, as_draws, elpd

SHORT = {"draws": 300, "tune": 120, "chains": 2, "cores": 1, "progressbar": False}


def sample(part, **options):
    """Sample, and hold the run to the standard of convergence."""
    idata = part.sample(**SHORT | {"nuts_sampler": "pymc"} | options)
    canonical = part.canonical(idata)
    assert mp.models.compare(part, idata).summary().r_hat.max() < 1.02
    assert idata.sample_stats["diverging"].mean() < 0.005
    return idata, canonical


def default_nuts(part):
    """Sample as a user does. The test needs "compiled" in its name."""
    return sample(part, draws=600, tune=500, nuts_sampler=None)


def resample(part, n_draws=600):
    """Draw from the posterior by importance sampling from a normal in the whitened coordinates.

    That costs a tenth of NUTS, and works only if the whitening is right.
    """
    builder, rng = part._builder, np.random.default_rng(0)
    names = builder.curved or list(part.initvals)
    whitened = whiten(part.model, starting_point(part.model, part.initvals), names, builder.charts)
    model, size = whitened.model, whitened.size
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
both_ways = pytest.mark.parametrize(
    "posterior",
    [
        pytest.param(default_nuts, id="compiled", marks=pytest.mark.compiled),
        pytest.param(resample, id="importance"),
    ],
)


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
