"""The noise floor: the σ₁ that two series would reach if their records were paired at random."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial

import numpy as np

from modalprob_kernels.threads import batches

from ...core.arrays import random_signs
from ...core.deferred import scipy
from .nulls import CellNull
from .weights import factors_of_levels

FLOOR_QUANTILE = 0.9
_N_DRAWS = 199
_BATCH = 2**16
# Drawing a cell of a table costs about as much as shuffling this many records.
_RECORDS_PER_CELL = 10
_FEWEST_EXPECTED = 5

# Given a stack of tables, it fills an array with their σ₁.
TopSigmas = Callable[[np.ndarray, np.ndarray], None]


def noise_floor(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray | None, seed: int, top_sigmas: TopSigmas
) -> float:
    """Return the 90th percentile of σ₁ under independence. A code of −1 in x is missing."""
    is_present = x >= 0
    x, y = x[is_present], y[is_present]
    if weights is None or np.ptp(weights := weights[is_present]) == 0:
        return _floor_of_margins(*sorted([_sorted_counts(x), _sorted_counts(y)]), seed, top_sigmas)
    shape = int(x.max()) + 1, int(y.max()) + 1
    cells, weights = x * shape[1] + y, weights / weights.sum()
    table = np.bincount(cells, weights, shape[0] * shape[1]).reshape(shape)
    variances = np.bincount(cells, weights**2, table.size).reshape(shape)
    independent = np.outer(table.sum(axis=1), table.sum(axis=0))
    # A cell has its own effective number of records: many, if its weights are small.
    expected_variances = np.outer(variances.sum(axis=1), variances.sum(axis=0)) / variances.sum()
    if (independent**2 >= _FEWEST_EXPECTED * expected_variances).all():
        # Well-filled cells are about normal, whatever the weights depend on.
        rng, deviations = np.random.default_rng(seed), np.sqrt(variances)
        tables = (rng.normal(independent, deviations)[None] for _ in range(_N_DRAWS))
        return _floor_of_tables(tables, top_sigmas)
    return max(
        _floor_of_tables(_shuffled_tables(seed, *shuffle), top_sigmas)
        for shuffle in _shuffles(x, y, weights)
    )


def floor_of_features(null: CellNull) -> float:
    """Return that percentile for a cell with curves, controls, groups or very many labels."""
    rng, records, found = np.random.default_rng(null.seed), np.arange(len(null.steps)), []
    if null.is_flipped:
        n_signs = int(min(null.occupied_steps[-1] + 1, null.most_signs))
        return _percentile(null.flip(null.occupied_steps, random_signs(rng, (_N_DRAWS, n_signs))))
    for part in batches(0, _N_DRAWS, max(_BATCH // len(records), 1)):
        orders = np.tile(records, (part.stop - part.start, 1))
        found.append(null.shuffle(records, rng.permuted(orders, axis=1, out=orders)))
    return _percentile(np.concatenate(found))


def _sorted_counts(codes: np.ndarray) -> tuple[int, ...]:
    return tuple(sorted(count for count in np.bincount(codes).tolist() if count))


@lru_cache(maxsize=1024)  # quantile bins give most cells of a grid the same margins
def _floor_of_margins(
    rows: tuple[int, ...], columns: tuple[int, ...], seed: int, top_sigmas: TopSigmas
) -> float:
    """Draw the tables that shuffles would give, at a cost that stops growing with the records."""
    n_cells, rng = len(rows) * len(columns), np.random.default_rng(seed)
    method = "boyett" if sum(rows) < _RECORDS_PER_CELL * n_cells else "patefield"
    draw = partial(scipy.stats.random_table.rvs, rows, columns, method=method, random_state=rng)
    parts = batches(0, _N_DRAWS, max(_BATCH // n_cells, 1))
    return _floor_of_tables((draw(size=p.stop - p.start).astype(float) for p in parts), top_sigmas)


def _shuffles(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> list[tuple[np.ndarray, ...]]:
    """List the shuffles that suit the weights, as arguments of `_shuffled_tables`.

    A shuffle is exact if the weights stay with the one variable that they depend on. If they
    depend on both, each keeps its own factor, and the rest stays once with x and once with y.
    """
    x_factors, y_factors = factors_of_levels(x, weights), factors_of_levels(y, weights)
    with_x = x, y, weights / y_factors[y], y_factors
    with_y = y, x, weights / x_factors[x], x_factors
    if np.ptp(x_factors) and not np.ptp(y_factors):
        return [with_x]
    return [with_y] if np.ptp(y_factors) and not np.ptp(x_factors) else [with_x, with_y]


def _shuffled_tables(
    seed: int, x: np.ndarray, y: np.ndarray, weights: np.ndarray, y_factors: np.ndarray
) -> Iterator[np.ndarray]:
    """Shuffle y and its levels' factors against x and the weights. Yield stacks of one table."""
    shape, rng = (int(x.max()) + 1, int(y.max()) + 1), np.random.default_rng(seed)
    starts, shuffled = x * shape[1], y.astype(np.uint8)
    for _ in range(_N_DRAWS):
        rng.shuffle(shuffled)
        table = np.bincount(starts + shuffled, weights, shape[0] * shape[1])
        yield table.reshape(1, *shape) * y_factors


def _floor_of_tables(stacks: Iterable[np.ndarray], top_sigmas: TopSigmas) -> float:
    null, start = np.empty(_N_DRAWS), 0
    for tables in stacks:
        top_sigmas(tables, null[start : start + len(tables)])
        start += len(tables)
    return _percentile(null)


def _percentile(null: np.ndarray) -> float:
    """Return the draw that a new draw exceeds with probability at most 0.1."""
    return float(np.sort(null)[round(FLOOR_QUANTILE * (len(null) + 1)) - 1])
