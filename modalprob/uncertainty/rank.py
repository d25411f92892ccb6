"""How many modes are real."""

from typing import Any

import numpy as np
import xarray as xr

from ..core.arguments import NumberOrPair, Seed, as_generator, as_integer, as_pair, as_probability
from ..core.messages import ApproximationWarning, warn, warns_once
from ..core.options import check_dense
from ..core.progress import Progress
from ..fit.tables import TableRecipe, count_table_modes
from ..inputs.sample import SampleSize
from ..labels.alphabet import mode_axis
from ..labels.arrays import dataset, labelled, scalar
from ..results.sources import as_free_crosstab
from ..solvers.solve import Settings
from .batched import batch_sizes, count_modes_above, multinomial
from .independence import is_sparse, noise_floor_of
from .units import read_regularize, sample_size_of

# |X| × |Y| × the smaller, which is the work of one simulated table: about a fifth of a second.
_MOST_WORK = 5e9
# The independent and null tables, and a simulated one as counts, as a CDM and as its Gram matrix.
_COPIES = 5
_FEWEST_MODES, _MOST_MODES = 3, 32
# Once this many simulated σ pass the observed one, its p-value is known to about a quarter.
_ENOUGH_HITS = 16


@warns_once
def rank_test(
    joint: Any,
    *,
    n_modes: int | None = None,
    level: float = 0.05,
    draws: int = 199,
    regularize: NumberOrPair | None = None,
    n: SampleSize = None,
    seed: Seed = 0,
    progress: bool | None = None,
) -> xr.Dataset:
    """Test the modes in turn, setting σ_{r+1} beside that of tables with only r modes.

    Those tables are drawn from the joint cut to r modes, with its negative cells set to zero. This
    holds its level on sparse tables and beyond the first mode, where χ² tests do not. The records
    must be independent.

    Parameters
    ----------
    joint : Joint, Modes or table
        |X| × |Y| × the smaller may be at most 5 × 10⁹. Past that, use
        `modalprob.uncertainty.cross_validate`.
    n_modes : int, optional
        How many modes to test. By default at least three, and on until one fails, up to 32.
    level : float
    draws : int
        The most tables for each mode. The least p-value is 1 / (draws + 1).
    regularize : float or (float, float), optional
        For the σ that is tested. By default that of the modes given, unless it is 0. Otherwise 1 on
        a sparse table, where rare symbols would drown real modes, and 0 on other tables.
    n : float or "effective", optional
        The sample size, which a table of weights or probabilities needs.
    seed : int or Generator
    progress : bool, optional
        Whether to show a progress bar once a run has taken two seconds.

    Returns
    -------
    Dataset
        ``n_significant``; over ``mode``, the ``sigma`` tested and its ``p_value``, which is never
        below an earlier one; and the ``noise_floor``.

    Examples
    --------
    >>> mp.rank_test(mp.datasets.caith()).n_significant.item()
    2
    """
    if regularize is None and any(fitted := read_regularize(None, joint)):
        regularize = fitted
    joint = as_free_crosstab(joint, "The rank test")
    size, rng = sample_size_of(joint, n), as_generator(seed)
    if (as_integer("draws", draws) + 1) * as_probability("level", level) < 1:
        raise ValueError(
            f"At level {level:g}, no mode can pass with fewer than {1 / level - 1:.0f} draws."
        )
    count_table_modes(joint, 1 if n_modes is None else n_modes)
    table = joint.table.without_empty_symbols()
    if table.shape[0] * table.shape[1] * min(table.shape) > _MOST_WORK:
        raise ValueError(
            f"A table of {table.shape[0]:,} × {table.shape[1]:,} symbols is too large for the rank "
            "test. Prune rare symbols, or use mp.uncertainty.cross_validate."
        )
    check_dense("The rank test", (_COPIES, *table.shape), "Prune rare symbols")
    check_dense("The rank test", (draws,), "Take fewer draws")
    regularize = int(is_sparse(table, size)) if regularize is None else regularize
    amounts = as_pair("regularize", regularize)
    most, p_values = n_modes or min(table.most_modes, _MOST_MODES), [0.0]
    recipe = TableRecipe(n_modes=most, settings=Settings("direct"), regularize=amounts)
    fit = recipe.solve(joint.without_empty_symbols())
    sigma, independent = fit.sigma, np.outer(fit.sides[0].marginal, fit.sides[1].marginal)
    left, right = (side.metric[:, None] * side.features for side in fit.sides)

    enough = max(_ENOUGH_HITS, int(np.ceil(level * (draws + 1))))
    with Progress("modalprob rank test", None, progress) as bar:
        for r in range(most):
            if n_modes is None and r >= _FEWEST_MODES and p_values[-1] > level:
                break
            null = np.maximum(independent + left[:, :r] * sigma[:r] @ right[:, :r].T, 0)
            exceeds = np.zeros(0, bool)
            for count in batch_sizes(draws, null.size, most=2 * _ENOUGH_HITS):
                tables = multinomial(round(size), null, count, rng)
                is_as_strong = count_modes_above(tables, sigma[r] * (1 - 1e-9), amounts) > r
                exceeds = np.append(exceeds, is_as_strong | (sigma[r] < 1e-7))
                bar.step()
                if exceeds.sum() >= enough:
                    break
            p_values.append(max(p_values[-1], _p_value(exceeds, draws, enough)))

    found = np.array(p_values[1:])
    if n_modes is None and found[-1] <= level and most < table.most_modes:
        warn(f"All {most} modes tested are real. Pass n_modes= to test more.", ApproximationWarning)
    floor = noise_floor_of(joint, size, amounts, rng)
    axes = [mode_axis(len(found))]
    meaning = "regularised σ" if any(amounts) else "σ"
    return dataset(
        scalar(np.sum(found <= level), "n_significant", f"modes that are real at level {level:g}"),
        labelled(found, axes, "p_value", "p-value of there being fewer modes"),
        labelled(sigma[: len(found)].copy(), axes, "sigma", meaning),
        scalar(floor, "noise_floor", "σ₁ of independent records"),
    ).assign_attrs(regularize=list(amounts))


def _p_value(exceeds: np.ndarray, draws: int, enough: int) -> float:
    """Return Besag and Clifford's p-value, which allows for having stopped early."""
    hits = np.flatnonzero(exceeds)
    return enough / (hits[enough - 1] + 1) if len(hits) >= enough else (len(hits) + 1) / (draws + 1)
