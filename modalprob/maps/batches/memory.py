"""Fit the work on a map into ``max_dense_bytes``, or refuse it. Sizes count float64 numbers."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...core.arrays import is_small
from ...core.messages import plural
from ...core.options import check_dense, fits_dense

_BATCH = 2**16
# A thread holds both series, their sorted copies and their codes; and with weights, their order.
_COPIES, _WEIGHTED_COPIES = 7, 12
# A variable's curves, its first functions and its sorted copy; a control also its own buffer.
_CURVE_COPIES = 7
# Moments and features are found for as many cells or draws as fill one copy, or this many numbers.
LEAST_ROOM = 2**12
_ROOMS = 6
# NumPy holds each step's result for a whole batch.
_NUMPY_COPIES = 12
# A null value is held once more to be sorted, and once to be compared.
_NULL_COPIES = 3
# A table is held with its Gram matrix; and NumPy holds each step on the way to its σ.
_TABLE_COPIES, _NUMPY_TABLE_COPIES = 2, 6
# A sorted cell has its place, three rows, two rules and two names.
_SORTED_INPUTS = 8


class MemoryDemand(NamedTuple):
    """What the memory of a map depends on."""

    n_cells: int
    per_cell: int
    length: int
    n_copied: int
    is_weighted: bool
    n_permutations: int
    n_steps: int
    n_controls: int
    has_curves: bool
    has_field_test: bool
    has_groups: bool
    n_levels: int
    has_gaps: bool = False

    @property
    def needs_features(self) -> bool:
        """Whether any cell may need features, and not only a table."""
        is_flipped = self.has_groups or (self.has_field_test and self.is_weighted)
        return bool(self.n_controls or self.has_curves or is_flipped)

    @property
    def is_small(self) -> bool:
        """Whether the job is so small and plain that NumPy does it."""
        is_plain = not (self.n_permutations or self.needs_features)
        return is_plain and is_small(self.n_cells * self.length)

    def with_gaps(self) -> "MemoryDemand":
        """Add what a test of series with gaps holds: sorted cells, and each thread's own orders."""
        return self._replace(per_cell=2 * self.per_cell + _SORTED_INPUTS, has_gaps=True)


def check_permutations(n_permutations: int, n_steps: int) -> None:
    """Raise if the orders and one cell's null values exceed the memory limit."""
    shape = n_permutations, n_steps + _NULL_COPIES
    check_dense("Drawing the permutations", shape, "Use fewer")


def check_joined(what: str, shape: tuple[int, ...], n_modes: int) -> None:
    """Raise if two copies of the results, as measured and as rearranged, exceed the limit."""
    check_dense(what, (2, *shape, n_modes + 6), "Use fewer variables or lags, or chunk with Dask")


def copied_size(array: np.ndarray, n_core_dims: int) -> int:
    """Return the size of the copy that making each series a row would take, or 0 for a view."""
    split = array.ndim - n_core_dims
    for axes in (range(split), range(split, array.ndim)):
        long = [axis for axis in axes if array.shape[axis] > 1]
        for outer, inner in pairwise(long):
            if array.strides[outer] != array.strides[inner] * array.shape[inner]:
                return math.ceil(array.nbytes / 8)
    return 0


def plan_batches(demand: MemoryDemand, threads: int) -> tuple[int, int]:
    """Return the cells in a batch and the threads, as many as the limit leaves room for."""
    copies = _WEIGHTED_COPIES if demand.is_weighted else _COPIES
    # Under controls, x and y have their lines and their predictions too.
    n_curved = demand.n_controls + 6 if demand.n_controls else 2 * demand.has_curves
    copies += _CURVE_COPIES * n_curved + _ROOMS * demand.needs_features
    copies += _NUMPY_COPIES * demand.is_small
    per_series = copies * demand.length + _NULL_COPIES * demand.n_permutations
    n_orders = demand.n_permutations * demand.n_steps
    # A thread draws its own orders for series with gaps, and signs of a byte for weighted ones.
    per_thread = n_orders * demand.has_gaps + n_orders // 8 * (
        demand.is_weighted or demand.n_controls > 0
    )
    per_thread += _ROOMS * LEAST_ROOM * demand.needs_features
    of_table = demand.n_levels**2 * (_NUMPY_TABLE_COPIES if demand.is_small else _TABLE_COPIES)
    per_thread += of_table
    held = {
        "Use fewer cells, lags or modes, or smaller Dask chunks": demand.n_cells * demand.per_cell,
        "Reduce over fewer dimensions, or use smaller Dask chunks": demand.n_copied,
        "Use fewer permutations": n_orders * (1 + demand.has_field_test),
    }
    fixed = sum(held.values())
    parts = held | {"Use shorter series": per_series, "Use fewer labels or bins": of_table}
    what = f"A map of {plural(demand.n_cells, 'cell')} and {plural(demand.length, 'record')}"
    check_dense(what, (fixed + per_thread + per_series,), max(parts, key=parts.__getitem__))

    threads = max(min(threads, demand.n_cells), 1)
    step = max(min(_BATCH // max(demand.length, demand.n_permutations), demand.n_cells), 1)
    while not fits_dense(fixed + threads * (per_thread + step * per_series)):
        step, threads = (step // 2, threads) if step > 1 else (1, threads - 1)
    return step, threads
