"""Draws of the modes, from the Dirichlet posterior and from the bootstrap."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

import numpy as np
import xarray as xr

from ..core.arguments import NumberOrPair, Seed, as_generator, as_integer, as_number
from ..core.messages import ApproximationWarning, listing, warn, warns_once
from ..core.options import check_dense
from ..core.progress import Progress
from ..fit.degeneracy import SCANT_COUNT
from ..fit.modes import ModesFit
from ..fit.tables import TableRecipe, count_table_modes
from ..inputs.sample import SampleSize
from ..inputs.variables import Missing
from ..labels.alphabet import mode_axis, numbered
from ..labels.arrays import coordinates
from ..results.sources import as_free_crosstab, fit_behind
from ..solvers.solve import Settings
from ..sums.crosstab import Crosstab
from .batched import Replicates, batch_sizes, blas_for_batches, decompose_all
from .independence import is_sparse, noise_floor_of
from .units import Units, read_regularize, read_units, sample_size_of

# Past this many cells a table is never made dense.
_MOST_DENSE_CELLS = 40_000
_FEWEST_RECORDS_PER_CELL = 3
# Modes after the kept ones that are followed too, since a tie may reach into them.
_SPARE_MODES = 3
_DEFAULT_MODES = 2
# Equal σ are estimated less than this many standard errors apart 98% of the time.
_TIE_ERRORS = 4.0


@warns_once
def posterior(
    joint: Any,
    *,
    n_modes: int | None = None,
    draws: int = 1000,
    prior: float | None = None,
    n: SampleSize = None,
    debias: bool = True,
    seed: Seed = 0,
) -> xr.Dataset:
    """Draw tables from the conjugate Dirichlet posterior, and return their modes.

    Parameters
    ----------
    joint : Joint, Modes or table
    n_modes : int, optional
        By default, as many modes as were given, or else two.
    draws : int
    prior : float, optional
        The prior count of each cell. By default there is one record for each cell, shared out as
        PxPy. A prior that holds over a third as many records as the data is refused.
    n : float or "effective", optional
        The sample size, which a table of weights or probabilities needs.
    debias : bool
        Whether to centre the draws of σ and information on a bias-corrected estimate. Noise
        inflates both in the data and again in each draw, so plain quantiles lie too high.
        Correcting also undoes the prior's pull.
    seed : int or Generator

    Returns
    -------
    Dataset
        ``sigma``, ``f``, ``g`` and ``information`` over ``chain`` (just one) and ``draw``, which
        ArviZ reads. Features have the signs of `modalprob.decompose`, and tied ones are rotated
        towards its features. ``attrs`` has the ``noise_floor``, and for each mode its plain
        ``estimate`` of σ, whether it is ``tied``, and whether its interval is ``reliable``.

    Warns
    -----
    ApproximationWarning
        If a mode is tied with another within the noise, is under twice the noise floor, or rests on
        very rare symbols; and if the table is too sparse for its information to be estimated.

    Examples
    --------
    >>> draws = mp.posterior(mp.datasets.caith(), n_modes=2)
    >>> mp.uncertainty.intervals(draws).sigma.sel(mode=1).values.round(2)
    array([0.43, 0.47])
    """
    table = as_free_crosstab(joint, "The posterior")
    if (given := fit_behind(joint)) is not None:
        given.require_unregularised("The posterior")
    size, rng = sample_size_of(table, n), as_generator(seed)
    n_cells = int(np.prod([len(symbols) for symbols in table.table.support]))
    strength = n_cells * (1 if prior is None else as_number("prior", prior, positive=True))
    if size < _FEWEST_RECORDS_PER_CELL * max(strength, n_cells / 3):
        raise ValueError(
            f"The table has {size:,.0f} records in {n_cells:,} cells, which is too few: a "
            f"prior of {strength:,.0f} records, or the empty cells, would swamp them. Use "
            "mp.bootstrap, or pool rare symbols."
        )
    modes, k = _estimate(table, joint, n_modes, draws, (0.0, 0.0))
    check_dense("The posterior", (8, n_cells), "Use mp.bootstrap")
    p = table.table.without_empty_symbols().to_dense() / table.total
    shares = np.outer(p.sum(axis=1), p.sum(axis=0)) if prior is None else 1 / n_cells
    alpha = size * p + strength * shares
    found = _decompose_dense(modes, draws, lambda m: rng.standard_gamma(alpha, (m, *p.shape)))
    centre = decompose_all(alpha[None], modes.n_modes, (0.0, 0.0))
    correction = (centre.sigma[0], centre.information[0], 1 + strength / size) if debias else None
    floor = noise_floor_of(table, size, (0.0, 0.0), rng)
    return _label_draws(found, modes, k, size, floor, correction, "posterior")


@warns_once
def bootstrap(
    x: Any,
    y: Any = None,
    *,
    n_modes: int | None = None,
    draws: int = 1000,
    regularize: NumberOrPair | None = None,
    groups: Any = None,
    strata: Any = None,
    weights: Any = None,
    n: SampleSize = None,
    missing: Missing = "drop",
    debias: bool = True,
    seed: Seed = 0,
    progress: bool | None = None,
) -> xr.Dataset:
    """Resample the records, and return the modes of each resampled table.

    Parameters
    ----------
    x, y : Joint, Modes or table; or labels for each record
        A large sparse table stays sparse, and each fit starts from the table's own modes.
    n_modes, draws, debias, seed
        As for `posterior`.
    regularize : float or (float, float), optional
        As for `modalprob.decompose`; by default that of the modes given, or else 0.
    groups : labels, optional
        Each record's cluster, such as its respondent or school. Whole groups are resampled.
    strata : labels, optional
        Each record's stratum. Resampling stays inside strata, and so do the groups' labels.
    weights : array-like, optional
        Survey weights, which stay with their records. For counts of repeats, pass a table.
    n : float or "effective", optional
        The sample size, which a table of weights or probabilities needs.
    missing : {"drop", "raise", "category"}
        For x and y; see `modalprob.count`.
    progress : bool, optional
        Whether to show a progress bar once a run has taken two seconds.

    Returns
    -------
    Dataset
        As from `posterior`, and with its warnings. A symbol that a draw lacks has f = 0 there.

    Examples
    --------
    >>> draws = mp.bootstrap(mp.datasets.caith(), n_modes=2, draws=200)
    >>> draws.f.dims
    ('chain', 'draw', 'eye', 'mode')
    >>> draws.sigma.std("draw").values.round(2)
    array([[0.01, 0.01]])
    """
    units = read_units(x, y, groups=groups, strata=strata, weights=weights, n=n, missing=missing)
    amounts, rng = read_regularize(regularize, x), as_generator(seed)
    modes, k = _estimate(units.joint, x, n_modes, draws, amounts)
    table = units.joint.table.without_empty_symbols()
    n_cells = table.shape[0] * table.shape[1]
    if n_cells <= _MOST_DENSE_CELLS:
        places = np.ravel_multi_index(table.cells()[:2], table.shape)

        def tables(count: int) -> np.ndarray:
            dense = np.zeros((count, n_cells))
            dense[:, places] = units.resample(count, rng)
            return dense.reshape(count, *table.shape)

        found = _decompose_dense(modes, draws, tables, len(units.sizes))
    else:
        found = _decompose_sparse(modes, draws, units, rng, progress)

    size = units.effective_size(rng)
    floor = noise_floor_of(units.joint, units.n, amounts, rng) * np.sqrt(units.n / size)
    correction = (modes.sigma, table.mutual_information(), 1.0) if debias else None
    return _label_draws(found, modes, k, size, floor, correction, "bootstrap")


def _estimate(
    joint: Crosstab, source: Any, n_modes: int | None, draws: int, regularize: tuple[float, float]
) -> tuple[ModesFit, int]:
    """Return the observed table's modes, with a few to spare, and the number asked for."""
    most = joint.table.most_modes
    if n_modes is None:
        n_modes = source.n_modes if fit_behind(source) else min(_DEFAULT_MODES, max(most, 1))
    k = count_table_modes(joint, as_integer("n_modes", n_modes))
    followed = min(k + _SPARE_MODES, most)
    # The features are held twice: as they are found, and once they are aligned.
    shape = 2, as_integer("draws", draws, least=2), sum(joint.table.shape), followed
    check_dense("The draws", shape, "Take fewer draws or modes, or prune rare symbols")
    return TableRecipe(n_modes=followed, regularize=regularize).solve(joint), k


def _zero_replicates(modes: ModesFit, draws: int) -> Replicates:
    f, g = (np.zeros((draws, *side.features.shape)) for side in modes.sides)
    return Replicates(np.zeros((draws, modes.n_modes)), f, g, np.zeros(draws))


def _decompose_dense(
    modes: ModesFit, draws: int, tables: Callable[[int], np.ndarray], work: int = 0
) -> Replicates:
    x, y = (np.flatnonzero(side.marginal) for side in modes.sides)
    counts = batch_sizes(draws, max(len(x) * len(y), work // 16))
    with blas_for_batches((len(x), len(y))):
        batches = [decompose_all(tables(n), modes.n_modes, modes.regularize) for n in counts]
    found = Replicates(*map(np.concatenate, zip(*batches, strict=True)))
    if (len(x), len(y)) == tuple(map(len, modes.alphabets)):
        return found
    padded = _zero_replicates(modes, draws)  # symbols without records keep f = 0
    padded.f[:, x], padded.g[:, y] = found.f, found.g
    return found._replace(f=padded.f, g=padded.g)


def _decompose_sparse(
    modes: ModesFit, draws: int, units: Units, rng: np.random.Generator, show: bool | None
) -> Replicates:
    # The error of σ is about the square of the tolerance, far below its spread.
    found, settings = _zero_replicates(modes, draws), Settings(tol=1e-3, seed=rng, progress=False)
    recipe = cast(TableRecipe, replace(modes.recipe, settings=settings, allows_fewer_modes=True))
    with Progress("modalprob bootstrap", None, show) as progress:
        for i in range(draws):
            joint = units.with_cells(units.resample(1, rng)[0])
            if joint.table.most_modes > 0:
                fit = recipe.solve(joint, start=modes)
                found.sigma[i, : (k := fit.n_modes)] = fit.sigma
                found.information[i] = joint.table.mutual_information()
                found.f[i, :, :k], found.g[i, :, :k] = (side.features for side in fit.sides)
            progress.step()
    return found


def _label_draws(
    found: Replicates,
    modes: ModesFit,
    k: int,
    n: float,
    floor: float,
    correction: tuple[np.ndarray, float, float] | None,
    method: str,
) -> xr.Dataset:
    """Align, correct and label. `correction` has the values that the draws scatter about."""
    edges = _edges_of_ties(modes, found.sigma.std(axis=0), n)
    f, g = _aligned_features(found, modes, edges, k)
    table = modes.require_joint("Resampling").table.without_empty_symbols()
    estimate = table.mutual_information()
    sigma, information, note = found.sigma, found.information, ""
    if correction is not None:
        sigma_centre, information_centre, dilution = correction
        sigma = _recentred(sigma, sigma_centre, modes.sigma, dilution**0.5).clip(0, 1)
        information = _recentred(information, information_centre, estimate, dilution**1.5).clip(0)
        note = ", bias-corrected"

    is_tied = np.repeat(np.diff(edges) > 1, np.diff(edges))[:k]
    is_weak = modes.sigma[:k] < 2 * floor
    rare_shares = [s.contributions()[s.marginal * n < SCANT_COUNT].sum(0) for s in modes.sides]
    is_rare = np.maximum(*rare_shares)[:k] >= 0.5
    # On a sparse table the information's bias is not one that resampling can measure.
    bias = abs(found.information.mean() - estimate)
    is_inflated = is_sparse(table, n) and bool(bias > 2 * found.information.std())
    _warn_if_unreliable(is_tied, is_weak, is_rare, is_inflated, floor)
    lead = [numbered("chain", 1), numbered("draw", len(f))]
    mode, (x, y) = mode_axis(k), modes.alphabets
    meaning = "covariance" if any(modes.regularize) else "correlation"
    described = {
        "sigma": (sigma[:, :k], [mode], f"modal {meaning}{note}", "1"),
        "f": (f, [x, mode], f"standard coordinate of {x.name}", "1"),
        "g": (g, [y, mode], f"standard coordinate of {y.name}", "1"),
        "information": (information, [], f"mutual information{note}", "nat"),
    }
    variables = {
        name: ([a.name for a in lead + axes], values[None], {"long_name": title, "units": units})
        for name, (values, axes, title, units) in described.items()
    }
    attrs = {
        "method": method + note,
        "noise_floor": floor,
        "estimate": modes.sigma[:k].tolist(),
        "tied": is_tied.astype(int).tolist(),
        "reliable": (~is_tied & ~is_weak & ~is_rare).astype(int).tolist(),
        "regularize": list(modes.regularize),
    }
    return xr.Dataset(variables, coordinates([*lead, x, y, mode]), attrs)


def _edges_of_ties(modes: ModesFit, spread: np.ndarray, n: float) -> np.ndarray:
    """Return the edges of the runs of modes whose σ the data cannot tell apart."""
    # Sorting narrows the spread of σ that are close, so the error of a correlation is a floor.
    errors = np.maximum(spread, 0 if any(modes.regularize) else (1 - modes.sigma**2) / np.sqrt(n))
    is_apart = -np.diff(modes.sigma) > _TIE_ERRORS * np.maximum(errors[:-1], errors[1:]) + 1e-12
    return np.flatnonzero([True, *is_apart, True])


def _aligned_features(
    found: Replicates, modes: ModesFit, edges: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """Turn the first `k` drawn features towards the estimate: by sign, or in a tie by rotation."""
    x, y = (side.metric[:, None] * side.features for side in modes.sides)
    overlaps = np.tensordot(found.f, x, (1, 0)) + np.tensordot(found.g, y, (1, 0))
    rotation = np.zeros_like(overlaps)
    for run in map(slice, edges[edges < k], edges[1:]):
        if run.stop - run.start == 1:
            rotation[:, run, run] = np.where(overlaps[:, run, run] < 0, -1, 1)
        else:  # Procrustes
            left, _, right = np.linalg.svd(overlaps[:, run, run])
            rotation[:, run, run] = left @ right
    rotation = rotation[..., :k].copy()
    return found.f @ rotation, found.g @ rotation


def _recentred(draws: np.ndarray, centre: Any, estimate: Any, stretch: float) -> np.ndarray:
    """Correct for bias, which is estimated by how far the mean draw lies above `centre`."""
    mean = draws.mean(axis=0)
    return estimate - (mean - centre) + stretch * (draws - mean)


def _warn_if_unreliable(
    is_tied: np.ndarray, is_weak: np.ndarray, is_rare: np.ndarray, is_inflated: bool, floor: float
) -> None:
    findings = []
    if len(tied := np.flatnonzero(is_tied & ~is_weak) + 1):
        findings.append(
            f"mode {listing(tied)}, tied with another within the noise: only the span of tied "
            "features means anything, and their σ repel each other"
        )
    if is_weak.any():
        findings.append(
            f"mode {np.argmax(is_weak) + 1} and later, under twice the noise floor of {floor:.3g}: "
            "such intervals leave out zero even for pure noise, so ask mp.rank_test or, for "
            "records in groups, mp.uncertainty.cross_validate"
        )
    if len(rare := np.flatnonzero(is_rare & ~is_weak) + 1):
        findings.append(f"mode {listing(rare)}, on symbols with under {SCANT_COUNT} records each")
    if is_inflated:
        findings.append("the information, which so sparse a table inflates beyond correction")
    if findings:
        warn(f"Intervals are not reliable for {'; nor for '.join(findings)}.", ApproximationWarning)
