"""Draws from a Laplace approximation, corrected by Pareto-smoothed importance sampling."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import arviz as az
import numpy as np
import pymc as pm
import xarray as xr
from scipy.special import ndtri, softmax
from scipy.stats import chi2, qmc

from ...core.blas import blas_for_matrices
from ..building.builder import Arrays, Builder
from .density import Density, all_charts, is_possible, layout_of, start_of, starting_point
from .memory import remembered
from .numpy_mode import uncompiled
from .proposals import Nested, NoMode, Normal, proposal_for
from .results import IS_ARVIZ_0, as_idata, data_groups, one_chain
from .run import is_smooth, own_charts, own_starts

_MOST_PARAMETERS = 1_000
_WORST_PARETO_K = 0.7
_BATCH = 512  # Sobol points are balanced in powers of two
_LEAST_WANTED = 1_000  # effective draws
_LEAST_EFFICIENCY = 0.1
_LEAST_CORRECTED = 100
_USE_SAMPLE = "Use part.sample()."


class Approximation(NamedTuple):
    """Draws of the model's variables, one draw at its mode, and what is known against them."""

    draws: Arrays
    optimum: Arrays
    pareto_k: float = np.nan
    effective_size: float = np.nan
    problem: str = ""
    leave_out: str = ""

    def result(self, model: pm.Model, seconds: float) -> Any:
        """Label the draws as ``pm.sample`` does."""
        notes = {k: v for k, v in self._asdict().items() if k not in ("draws", "optimum")}
        notes |= {"inference_library": "modalprob", "sampling_time": seconds}
        posterior = one_chain(model, self.draws).assign_attrs(notes)
        groups = {"posterior": posterior, "optimum": one_chain(model, self.optimum)}
        return as_idata(groups | data_groups(model), notes)


def approximate(
    model: pm.Model, builders: Sequence[Builder], n_draws: int, rng: np.random.Generator
) -> Approximation:
    """Approximate the posterior of all the model's variables, from the parts' starting values."""
    if not is_smooth(model):
        raise ValueError(
            f"approximate needs continuous free variables that have gradients. {_USE_SAMPLE}"
        )
    starts = own_starts(model, builders)
    point, charts = starting_point(model, starts), own_charts(builders, set(starts))
    charted = {name for chart in charts for name in chart.named}
    names = [variable.name for variable in model.free_RVs if variable.name not in charted]
    charts = all_charts(model, point, names, charts)
    if (size := len(start := start_of(charts))) > _MOST_PARAMETERS:
        raise ValueError(
            f"approximate takes up to {_MOST_PARAMETERS:,} parameters, and the model has {size:,}. "
            f"Only an association that is alone in its model, with the default priors, may have "
            f"more. {_USE_SAMPLE}"
        )

    def prepare() -> tuple[Density, Any]:
        density = Density(model, charts)
        return density, density.function(model.unobserved_RVs)

    density, variables = remembered(model, "approximation", layout_of(charts), prepare)
    pools = [pool for builder in builders for pool in builder.pools]
    with blas_for_matrices(size), np.errstate(all="ignore"):
        if density.loss(start) == np.inf and not is_possible(model, point):
            model.check_start_vals(point, mode=uncompiled())
        try:
            proposal = proposal_for(model, density, charts, pools)
        except NoMode as error:
            raise ValueError(
                f"approximate cannot find a mode of this model: {error}. That is usual if the "
                "model has a hierarchical scale, or a parameter that is not identified. "
                f"{_USE_SAMPLE}"
            ) from None
        points, pareto_k, effective, problem = _corrected_draws(density, proposal, n_draws, rng)

        def expand(rows: np.ndarray) -> Arrays:
            columns = map(np.array, zip(*map(variables, rows), strict=True))
            return {v.name: values for v, values in zip(model.unobserved_RVs, columns, strict=True)}

        draws, optimum = expand(points), expand(proposal.optimum[None])
    return Approximation(draws, optimum, pareto_k, effective, problem)


def _corrected_draws(
    density: Density, proposal: Normal | Nested, n_draws: int, rng: np.random.Generator
) -> tuple[np.ndarray, float, float, str]:
    """Propose until the weights are worth `n_draws`, and resample. Failing that, do not weight.

    Returns the draws, the Pareto k and the effective size of the weights, and any problem.
    """
    size, wanted = len(proposal.optimum), max(n_draws, _LEAST_WANTED)
    sobol, points, logs = qmc.Sobol(size + 1, rng=rng), np.zeros((0, size)), np.zeros(0)
    effective = 0.0
    while _LEAST_EFFICIENCY * (len(logs) - _BATCH) <= effective < wanted:
        new, log_proposal = _propose(proposal, sobol.random(_BATCH))
        points = np.vstack([points, new])
        logs = np.append(logs, -np.array(list(map(density.loss, new))) - log_proposal)
        weights, pareto_k = _smoothed(logs)
        effective = float(1 / np.sum(weights**2))

    problem = ""
    if not pareto_k <= _WORST_PARETO_K:
        problem = f"its Pareto k is {pareto_k:.2f}, above {_WORST_PARETO_K}"
    elif effective < wanted:
        problem = f"{len(logs):,} weighted proposals are worth only {effective:.0f} draws"
    if effective >= _LEAST_CORRECTED:
        chosen = np.searchsorted(
            weights.cumsum()[:-1], (np.arange(n_draws) + rng.random()) / n_draws
        )
        return points[rng.permutation(chosen)], pareto_k, effective, problem
    shares = rng.random((n_draws, size)).clip(1e-12)
    plain, _ = proposal.place(shares[:, : proposal.n_scales], ndtri(shares[:, proposal.n_scales :]))
    if not np.isfinite(logs).all():  # some values are ruled out, so use the proposals that were not
        plain = rng.choice(points[np.isfinite(logs)], n_draws)
    return (
        plain,
        pareto_k,
        effective,
        f"{problem}, so the draws are not corrected, and may be far off",
    )


def _propose(proposal: Normal | Nested, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Turn uniform numbers into points with Student tails, and return their log-density too.

    The tails bound the weights. With this many degrees of freedom they waste few draws.
    """
    shares = shares.clip(1e-12, 1 - 1e-12)
    for_scales, for_radius, for_rest = np.split(shares, proposal.n_scales + np.arange(2), axis=1)
    freedom = (size := for_rest.shape[1]) + 2
    standard = ndtri(for_rest) * np.sqrt(freedom / chi2.ppf(for_radius, freedom))
    stretched, first_jacobian = proposal.lengthen_tails(standard)
    points, jacobian = proposal.place(for_scales, stretched)
    logs = -(freedom + size) / 2 * np.log1p(np.sum(standard**2, axis=1) / freedom)
    return points, logs - first_jacobian - jacobian


def _smoothed(logs: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the Pareto-smoothed weights, which sum to 1, and the shape k of their tail."""
    is_possible, weights = np.isfinite(logs), np.zeros(len(logs))
    if is_possible.sum() < len(logs) // 20:
        raise ValueError(
            f"approximate cannot be used: the model rules out nearly all its draws. {_USE_SAMPLE}"
        )
    if IS_ARVIZ_0:
        smoothed, shape = az.psislw(logs[is_possible])
    else:
        smoothed, shape = xr.DataArray(-logs[is_possible], dims="draw").azstats.psislw(dim="draw")
    weights[is_possible] = softmax(np.asarray(smoothed))
    return weights, float(shape)
