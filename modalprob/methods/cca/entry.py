"""Canonical correlation analysis: the modes of a Gaussian pair."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np

from ...bases.builtin import BasesArgument
from ...core.arguments import NumberOrPair, Seed, as_generator, as_n_modes, as_pair, check_choice
from ...core.messages import warns_once
from ...core.types import ColumnLike, ColumnOrName, ControlsLike, FieldLike, TableLike
from ...inference.design import Sampling
from ...inputs.controls import named_controls
from ...inputs.features import Dims
from ...inputs.records import AnySamples, ChunkedRecords
from ...inputs.samples import (
    SampleMissing,
    check_missing,
    read_samples,
)
from ...inputs.squares import read_square, read_vector
from ...labels.grid import Grid
from ...solvers.solve import Settings, Solver, Tolerance
from ...sums.moments import SampleMoments
from .checks import (
    check_cca,
    check_determined_features,
    check_drift,
    check_outlying_samples,
    check_sorted_rows,
)
from .covariance import Covariance, moments_in
from .fit import CCAFit, CCARecipe, WhitenedPair
from .reading import read_for_fit
from .result import CCA
from .weights import with_weights


@warns_once
def cca(
    x: FieldLike | Covariance,
    y: FieldLike | None = None,
    *,
    dim: Dims = None,
    n_modes: int | None = None,
    given: ControlsLike | None = None,
    given_basis: BasesArgument = None,
    ridge: NumberOrPair | Literal["cv"] = 0.0,
    weights: ColumnOrName | None = None,
    groups: ColumnOrName | None = None,
    block: int | None = None,
    x_weights: ColumnLike | None = None,
    y_weights: ColumnLike | None = None,
    x_covariance: TableLike | None = None,
    y_covariance: TableLike | None = None,
    missing: SampleMissing = "drop",
    solver: Solver = "auto",
    tol: Tolerance = 1e-5,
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
    given, given_basis
        Controls, as for `decompose`, with a value for each sample. The fit is then of what they
        leave of x and y: ``given="time.month"`` takes the seasonal cycle out of every cell.
    ridge : float, (float, float) or "cv"
        Added to the diagonals of Λx and Λy, in the data's own units squared. σ is then smaller
        than the correlation of the features. ``"cv"`` chooses it by five-fold cross-validation, for
        the held-out correlations of the first three modes, and reports those of all.
    weights : array-like, optional
        A survey weight for each sample. Their scale does not matter.
    groups : labels, optional
        For ``"cv"``: samples that are not independent, and so are held out together. With
        ``range(n)``, the folds are random, which suits independent rows that have been sorted.
    block : int, optional
        For ``"cv"``. Without `groups`, the samples are held out in runs, and this many steps on
        either side of a run are not fitted. By default, the fields' autocorrelation decides.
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
    sampling, chooses_ridge = Sampling(groups=groups, block=block), isinstance(ridge, str)
    sampling.check()
    if chooses_ridge:
        check_choice("ridge, if it is not a number,", ridge, ("cv",))
        if y is None or x_covariance is not None or y_covariance is not None:
            raise TypeError(
                "ridge='cv' needs samples of x and y. It cannot be used with a Covariance, "
                "x_covariance= or y_covariance=."
            )
    elif sampling.given:
        raise TypeError(
            f"{sampling.given[0]}= is for ridge='cv'. For tests and intervals, pass it to "
            "mp.rank_test or mp.bootstrap."
        )
    recipe = CCARecipe(
        n_modes=as_n_modes(n_modes),
        settings=Settings(solver, tol, max_iter, seed, progress),
        ridge=as_pair("ridge", 0 if chooses_ridge else ridge),
    )
    if isinstance(x, Covariance) != (y is None):
        raise TypeError("Give samples of x and y, or else a mp.gaussian.Covariance alone.")
    if y is None and weights is not None:
        raise TypeError("weights= needs the samples themselves, and not their Covariance.")
    controls = named_controls(given, given_basis, [x, y])
    if controls and (y is None or x_covariance is not None or y_covariance is not None):
        raise TypeError(
            "given= needs samples of x and y. It cannot be used with a Covariance, x_covariance= "
            "or y_covariance=."
        )
    if isinstance(x, Covariance):
        grids = moments_in(x).grids
    else:
        known = x_covariance, y_covariance
        samples, recipe = read_for_fit(x, y, dim, controls, weights, recipe, known)
        grids = tuple(field.grid for field in samples.variables)
    recipe = replace(
        recipe,
        areas=tuple(map(_read_areas, (x_weights, y_weights), grids, "xy")),
        covariances=tuple(map(_read_covariance, (x_covariance, y_covariance), grids, "xy")),
    )
    if isinstance(x, Covariance):
        fit = recipe.solve(moments_in(x))
    else:
        sums: Any
        if weights is None:
            check_missing(samples, (sums := recipe.sums(samples)).n, missing)
        else:
            samples, sample = with_weights(samples, weights, missing)
            sums = replace(WhitenedPair.of(recipe.sums(samples), recipe), sample=sample)
        if chooses_ridge:
            fit = _solve_with_chosen_ridge(recipe, sums, samples, sampling, as_generator(seed))
        else:
            fit = recipe.solve(sums)
        fit = fit.keeping(samples)
        check_determined_features(fit, samples)
    check_cca(fit)
    check_outlying_samples(fit)
    return CCA(fit)


@warns_once
def covariance(
    x: FieldLike, y: FieldLike, *, dim: Dims = None, missing: SampleMissing = "drop"
) -> Covariance:
    """Sum up paired samples, so that batches can be added and then given to `modalprob.cca`.

    Parameters
    ----------
    x, y, dim, missing
        As for `modalprob.cca`.

    Returns
    -------
    Covariance

    Examples
    --------
    >>> x, y = mp.datasets.linnerud()
    >>> both = mp.gaussian.covariance(x[:8], y[:8]) + mp.gaussian.covariance(x[8:], y[8:])
    >>> mp.cca(both).sigma.values.round(3)
    array([0.796, 0.201, 0.073])
    """
    samples = read_samples(x, y, dim)
    moments = SampleMoments.of(samples)
    check_missing(samples, moments.n, missing)
    return Covariance(moments)


def _solve_with_chosen_ridge(
    recipe: CCARecipe, sums: Any, samples: AnySamples, sampling: Sampling, rng: np.random.Generator
) -> CCAFit:
    if isinstance(samples, ChunkedRecords):
        raise ValueError(samples.too_large_to_load("ridge='cv'"))
    pair = sums if isinstance(sums, WhitenedPair) else WhitenedPair.of(sums, recipe)
    recipe.count_modes(pair)  # raises before the search does its work
    search = recipe.ridge_search(samples, sampling, rng)
    fit = replace(recipe, ridge=search.best, chooses_ridge=True).solve(pair)
    fit = replace(fit, held_out=search.held_out_correlations(fit.n_modes))
    if not sampling.given:
        check_sorted_rows(fit, samples, rng)
    check_drift(fit, samples, sampling)
    return fit


def _read_areas(data: Any, grid: Grid, side: str) -> np.ndarray | None:
    if data is None:
        return None
    areas = read_vector(data, grid, f"{side}_weights")
    if areas.min() < -1e-6 * areas.max() or areas.max() <= 0:  # in float32, cos 90° is below 0
        raise ValueError(
            f"{side}_weights must be areas, which are not negative; the least is {areas.min():g}."
        )
    return np.maximum(areas, 0)


def _read_covariance(data: Any, grid: Grid, side: str) -> np.ndarray | None:
    return None if data is None else read_square(data, grid, f"{side}_covariance")
