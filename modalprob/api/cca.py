"""Canonical correlation analysis: the modes of a Gaussian pair."""

from typing import Any

import numpy as np

from ..core.arguments import NumberOrPair, Seed, as_integer, as_pair
from ..core.lazy import is_chunked
from ..core.messages import DegenerateModesWarning, plural, warn
from ..core.options import check_dense
from ..fit.grids import Space
from ..inputs.features import Dims
from ..inputs.fields import Field, Grid
from ..inputs.samples import (
    ChunkedSamples,
    Missing,
    accumulate,
    check_missing,
    complete_samples,
    read_samples,
    some_values,
)
from ..inputs.squares import read_square, read_vector
from ..results.cca import CCA, Pair
from ..solvers.operators import MatrixOperator
from ..solvers.signs import canonical_signs, tied_modes
from ..solvers.solve import Settings, Solver, solve
from ..sums.cdm import ratio
from ..sums.moments import Covariance

_SMALL_RANK = 100
_A_FEW_MODES = 16


def cca(
    x: Any,
    y: Any = None,
    *,
    dim: Dims = None,
    n_modes: int | None = None,
    ridge: NumberOrPair = 0.0,
    x_weights: Any = None,
    y_weights: Any = None,
    x_covariance: Any = None,
    y_covariance: Any = None,
    missing: Missing = "drop",
    solver: Solver = "auto",
    tol: float = 1e-5,
    max_iter: int = 2000,
    seed: Seed = 0,
    progress: bool | None = None,
) -> CCA:
    """Find the linear features Fᵀx and Gᵀy that correlate most: the SVD of Λx^−½ Λxy Λy^−½.

    Parameters
    ----------
    x, y : DataArray, Dataset, DataFrame, Series or array
        Paired samples. A DataArray's other dimensions are its features, and results keep them.
        Anything else has a row for each sample. There may be more features than samples, and
        features that are constant, collinear or all NaN. Or `x` alone is a
        `modalprob.gaussian.Covariance`. What Dask holds is summed up chunk by chunk, unless there
        are more features than samples.
    dim : str or list of str, optional
        The dimensions of the samples. By default, the one that x and y share.
    n_modes : int, optional
        By default, all modes if either variable has a rank of at most 100, and otherwise 16.
    ridge : float or (float, float)
        Added to the diagonals of Λx and Λy, in the data's own units squared. σ is then smaller
        than the correlation of the features.
    x_weights, y_weights : DataArray, Series or array, optional
        The area of each feature, such as the cosine of its latitude. Each feature's ridge is
        divided by it, so they should be of order 1. Without ridge, weights change nothing.
    x_covariance, y_covariance : DataFrame or array, optional
        A marginal covariance known from other data, in place of the samples' own. For a grid, it
        is over the flattened features. σ can then pass 1.
    missing : {"drop", "raise"}
        What to do with a sample in which some features are NaN.
    solver : {"auto", "direct", "ace", "krylov"}
        ``"auto"`` is LAPACK's SVD. ``"ace"`` alternates the two regressions (Algorithm 3).
    tol, max_iter, seed, progress
        As for `decompose`.

    Returns
    -------
    CCA

    Warns
    -----
    DegenerateModesWarning
        If there are so few samples that some correlations must be 1.

    Examples
    --------
    >>> fit = mp.cca(*mp.datasets.life_cycle_savings())
    >>> fit.sigma.values.round(4), fit.f.dims
    (array([0.8248, 0.3653]), ('age', 'mode'))
    """
    settings, ridges = Settings(solver, tol, max_iter, seed, progress), as_pair("ridge", ridge)
    n_modes = None if n_modes is None else as_integer("n_modes", n_modes)
    known = x_covariance, y_covariance
    if isinstance(x, Covariance) != (y is None):
        raise TypeError("Give samples of x and y, or else a mp.gaussian.Covariance alone.")
    pair = from_covariance(x, known) if y is None else _pair_of(x, y, dim, missing, known)
    areas = [
        None if given is None else _read_areas(given, space.grid, f"{side}_weights")
        for side, given, space in zip("xy", (x_weights, y_weights), pair.spaces, strict=True)
    ]
    result = fit_pair(pair, n_modes, settings, ridges, areas)
    _warn_if_degenerate(result)
    return result


def fit_pair(
    pair: Pair,
    n_modes: int | None,
    settings: Settings | None = None,
    ridges: tuple[float, float] = (0.0, 0.0),
    areas: Any = (None, None),
) -> CCA:
    """Decompose a pair of whitened variables."""
    settings = settings or Settings()
    k = _settle_n_modes(pair, n_modes)
    bases = [s.ridged(r, a) for s, r, a in zip(pair.spaces, ridges, areas, strict=True)]
    x_mix, y_mix = (
        s.loadings.T @ b if r else np.eye(s.rank)
        for s, b, r in zip(pair.spaces, bases, ridges, strict=True)
    )
    operator = MatrixOperator(x_mix.T @ pair.cross @ y_mix, (None, None))
    solver = "direct" if settings.solver == "auto" else settings.solver
    (triples, next_sigma, _), report = solve(operator, k, solver, settings)
    weights = [basis @ v for basis, v in zip(bases, operator.unpadded(triples), strict=True)]

    # Each mode is positive at the feature that it correlates with most, which is free of units.
    correlations = [
        ratio(s.loadings @ (s.loadings.T @ w), np.linalg.norm(s.loadings, axis=1, keepdims=True))
        for s, w in zip(pair.spaces, weights, strict=True)
    ]
    signs = canonical_signs(correlations, [space.grid.labels for space in pair.spaces])
    sigma = triples.sigma if pair.has_known_marginal else np.minimum(triples.sigma, 1)
    tied = tied_modes(sigma, next_sigma)
    return CCA(pair, sigma, tied, (weights[0] * signs, weights[1] * signs), ridges, report)


def from_covariance(moments: Covariance, known: tuple[Any, Any]) -> Pair:
    """Whiten both variables, by a `known` covariance where there is one."""
    n = moments.n_samples
    if n == 1:
        raise ValueError("It takes 2 complete samples; got 1.")
    split = len(moments._grids[0].used)
    halves = slice(split), slice(split, None)
    x, y = (
        Space.of_covariance(
            grid,
            moments._mean[at],
            moments._matrix[at, at]
            if given is None
            else read_square(given, grid, f"{side}_covariance"),
        )
        for side, grid, at, given in zip("xy", moments._grids, halves, known, strict=True)
    )
    cross = x.whitener.T @ moments._matrix[halves] @ y.whitener
    return Pair((x, y), cross, n, moments._n_missing, any(given is not None for given in known))


def _pair_of(x: Any, y: Any, dim: Dims, missing: Missing, known: tuple[Any, Any]) -> Pair:
    """Go through the covariance, unless the samples themselves take less room."""
    needs_covariance = any(given is not None for given in known)
    if is_chunked(x, y):
        samples = ChunkedSamples(x, y, dim)
        if needs_covariance or samples.n_features <= samples.n:
            return from_covariance(samples.accumulate(missing), known)
        check_dense("The fit", (5, samples.n, samples.n_features), "Coarsen the grid")
        x, y = (data.compute() if is_chunked(data) else data for data in (x, y))
    fields = read_samples(x, y, dim)
    if needs_covariance or sum(len(field.grid.used) for field in fields) <= len(fields[0].values):
        return from_covariance(accumulate(fields, missing), known)
    return _from_samples(fields, missing)


def _from_samples(fields: tuple[Field, Field], missing: Missing) -> Pair:
    origin, n_given = some_values(fields), len(fields[0].values)
    check_dense("The fit", (5, n_given, len(origin)), "Coarsen the grid")
    rows = complete_samples(fields, slice(None), origin)
    check_missing(len(rows), n_given, map(Field.gaps, fields), missing)
    mean = rows.mean(axis=0)
    rows -= mean
    split = len(fields[0].grid.used)
    (x, x_scores), (y, y_scores) = (
        Space.of_samples(field.grid, (origin + mean)[at], rows[:, at])
        for field, at in zip(fields, (slice(split), slice(split, None)), strict=True)
    )
    return Pair((x, y), x_scores.T @ y_scores, len(rows), n_given - len(rows))


def _read_areas(data: Any, grid: Grid, title: str) -> np.ndarray:
    areas = read_vector(data, grid, title)
    if areas.min() < -1e-6 * areas.max() or areas.max() <= 0:  # in float32, cos 90° is below 0
        raise ValueError(
            f"{title} must be areas, which are not negative; the least is {areas.min():g}."
        )
    return np.maximum(areas, 0)


def _settle_n_modes(pair: Pair, n_modes: int | None) -> int:
    ranks = pair.cross.shape
    if 0 in ranks:
        raise ValueError(f"Every feature of {'xy'[ranks.index(0)]} is constant.")
    if n_modes is not None and n_modes > min(ranks):
        raise ValueError(
            f"n_modes can be at most {min(ranks)}, since x and y have {ranks[0]:,} and "
            f"{ranks[1]:,} independent features; got {n_modes}."
        )
    return n_modes or (min(ranks) if min(ranks) <= _SMALL_RANK else _A_FEW_MODES)


def _warn_if_degenerate(result: CCA) -> None:
    pair, (x_ridge, y_ridge) = result._pair, result.ridge
    if pair.has_known_marginal:
        if result._sigma[0] > 1 + 1e-9:
            warn(
                f"σ₁ is {result._sigma[0]:.3g}, above 1: the known covariance does not fit the "
                "samples. There may be too few of them, or the units may differ.",
                DegenerateModesWarning,
            )
        return
    if pair.n_samples is None:
        return
    room, (p, q) = pair.n_samples - 1, pair.cross.shape
    if not (x_ridge or y_ridge) and p + q > room:
        finding = f"{plural(min(p + q - room, p, q), 'correlation')} must be 1"
    elif (p >= room and not x_ridge) or (q >= room and not y_ridge):
        finding = "the one without ridge can match any feature of the other"
    elif p + q > room and result._sigma[0] > 0.999:
        finding = "and a ridge that is next to nothing beside the weighted variances, σ₁ is 1"
    else:
        return
    warn(
        f"With {plural(pair.n_samples, 'sample')} of {p:,} and {q:,} independent features, "
        f"{finding}, whatever the data. Pass a sizeable ridge= for both, or use fewer features.",
        DegenerateModesWarning,
    )
