"""Count chunked records into ranges of rows, which may then stay on Dask's workers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np

from modalprob_kernels.csr import Csr, Scales, offsets
from modalprob_kernels.threads import split_evenly

from ..core.deferred import dask
from ..core.options import check_dense
from ..inputs.chunks import (
    FAN_IN,
    compute,
    merge_in_tree,
    merge_neighbours,
    run_on_one_core,
    shared_in_graph,
)
from ..inputs.records import ChunkedRecords, Records
from ..inputs.variables import Variable
from .products import NARROW, WIDE, RoundedTable, TiledTable, tiles_pay
from .table import Table

# A table that is to be gathered is merged in ranges of at most about this many cells.
_CELLS_AT_ONCE = 2**25
_MOST_RANGES = 16


def gathered_table(records: ChunkedRecords[Variable]) -> Table:
    """Count two variables on the workers, and fetch the table."""
    shape = len(records.variables[0].alphabet), len(records.variables[1].alphabet)
    n_ranges = min(min(len(records), shape[0] * shape[1]) // _CELLS_AT_ONCE + 1, _MOST_RANGES)
    bounds = _row_bounds(records.summary(0).mass, n_ranges)
    return _stacked(compute(_count(records, None, bounds, shape)), shape)


@dataclass(frozen=True, eq=False)
class PartitionedTable:
    """What a `Cdm` needs of a `Table`, for one whose rows are on the workers.

    Dask keeps the tasks that made each partition, and makes it anew if its worker dies.
    """

    margins: tuple[np.ndarray, np.ndarray]
    n_cells: int
    _parts: list[Any]
    _bounds: list[int]

    @classmethod
    def count(
        cls, records: ChunkedRecords[Variable], codes: list[np.ndarray], row_axis: int, n_parts: int
    ) -> PartitionedTable:
        """Count the labels under new `codes`, with −1 for those that have no mass."""
        order = row_axis, 1 - row_axis
        rows, columns = (np.bincount(codes[i] + 1, records.summary(i).mass)[1:] for i in order)
        bounds, recodings = _row_bounds(rows, n_parts), [(i, codes[i]) for i in order]
        delayed = _count(records, recodings, bounds, (len(rows), len(columns)))
        parts = list(compute(delayed, keep=True))
        return cls((rows, columns), sum(compute([p[0][-1] for p in parts])), parts, bounds)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return len(self.margins[0]), len(self.margins[1])

    @property
    def n_parts(self) -> int:
        """The number of partitions."""
        return len(self._parts)

    @property
    def total(self) -> float:
        """The sum of all cells."""
        return float(self.margins[0].sum())

    def to_dense(self) -> np.ndarray:
        """Fetch all cells."""
        return _stacked(compute(self._parts), self.shape).to_dense()

    def inertias(self, scales: Any, roots: Any) -> tuple[np.ndarray, np.ndarray]:
        """See `Table.inertias`."""
        found = self.each(_inertias, [scales[0], roots[0]], scales[1], roots[1])
        column_sums = merge_in_tree(sum, [pair[1] for pair in found])
        by_column, *by_row = compute([column_sums, *(pair[0] for pair in found)])
        return np.concatenate(by_row), by_column

    def each(self, task: Callable[..., Any], by_row: list[np.ndarray], *whole: Any) -> list[Any]:
        """Delay `task` on each partition, with its own rows of some arrays, and others whole."""
        job, shared = dask.delayed(_on_part), [shared_in_graph(array) for array in whole]
        jobs = []
        for part, (start, stop) in zip(self._parts, pairwise(self._bounds), strict=True):
            rows = [shared_in_graph(array[start:stop]) for array in by_row]
            jobs.append(job(task, part, self.shape[1], *rows, *shared))
        return jobs


class ScaledPartitions:
    """A `ScaledTable` on the workers. Its float64 products are few, and come from the rows."""

    def __init__(self, table: PartitionedTable, scales: Scales) -> None:
        self._table, self._scales, self._is_wide = table, scales, False

    def prepare(self, n_modes: int) -> int:
        """See `LinearMap`."""
        shape, n_parts = self._table.shape, self._table.n_parts
        part = -(-shape[0] // n_parts), shape[1]
        self._is_wide = tiles_pay(part, self._table.n_cells // n_parts, n_modes)
        return WIDE if self._is_wide else NARROW

    def forward(self, block: np.ndarray) -> np.ndarray:
        """See `ScaledTable`."""
        features = block * self._scales[1][:, None]
        return np.vstack(compute(self._table.each(Table.forward, [self._scales[0]], features)))

    def backward(self, block: np.ndarray) -> np.ndarray:
        """See `ScaledTable`."""
        sums = self._table.each(Table.backward, [self._scales[0], block])
        return compute([merge_in_tree(sum, sums)])[0] * self._scales[1][:, None]

    def round_trip(self, block: np.ndarray) -> np.ndarray:
        """See `ScaledTable`."""
        job, shared = dask.delayed(_round_trip), shared_in_graph(block)
        return compute([merge_in_tree(sum, [job(part, shared) for part in self._for_search])])[0]

    @cached_property
    def _for_search(self) -> list[Any]:
        copy = partial(_copy_for_search, TiledTable if self._is_wide else RoundedTable)
        return list(compute(self._table.each(copy, [self._scales[0]], self._scales[1]), keep=True))


def _row_bounds(mass: np.ndarray, n_parts: int) -> list[int]:
    """Cut the rows into ranges of about equal weight."""
    check_dense("Cutting the table", (3, n_parts), "Use fewer partitions")
    cuts = np.searchsorted(np.cumsum(mass), mass.sum() * np.arange(1, n_parts) / n_parts)
    return np.unique([0, *cuts, len(mass)]).tolist()


def _count(
    records: ChunkedRecords[Variable], recodings: Any, bounds: list[int], shape: tuple[int, int]
) -> list[Any]:
    """Delay each range's cells. They travel as plain `Csr`, whose size Dask can see."""
    tables = records.map(partial(_count_chunk, recodings, shape))
    return _shuffled(tables, bounds, shape[1])


def _shuffled(tables: list[Any], bounds: list[int], n_columns: int) -> list[Any]:
    """Turn tables of the rows that `bounds` span into one table for each of their ranges.

    Each round merges four tables and splits the result into four row ranges. Splitting every table
    into all ranges at once would take a task for each pair of a table and a range.
    """
    if len(bounds) == 2:
        return [merge_in_tree(partial(_added, n_columns), tables)]
    n_ranges = len(bounds) - 1
    cuts = [part.start for part in split_evenly(n_ranges, min(n_ranges, FAN_IN))] + [n_ranges]
    merge = partial(_added_and_cut, n_columns, [bounds[cut] - bounds[0] for cut in cuts])
    pieces, pick, merged = merge_neighbours(merge, tables), dask.delayed(_pick), []
    for i, (start, stop) in enumerate(pairwise(cuts)):
        merged += _shuffled([pick(own, i) for own in pieces], bounds[start : stop + 1], n_columns)
    return merged


def _pick(parts: list[Csr] | None, i: int) -> Csr | None:
    return None if parts is None else parts[i]


def _count_chunk(recodings: Any, shape: Any, records: Records[Variable]) -> Csr:
    codes = [variable.values for variable in records.variables[:2]]
    x, y = codes if recodings is None else (new[codes[axis]] for axis, new in recodings)
    return Table.from_codes(x, y, records.weights, shape).csr


def _added_and_cut(n_columns: int, bounds: list[int], tables: list[Csr]) -> list[Csr]:
    """Cut first, so that only one piece of the sum is worked on at a time."""
    ranges = pairwise(bounds)
    return [_added(n_columns, [_rows(table, *ends) for table in tables]) for ends in ranges]


def _rows(table: Csr, start: int, stop: int) -> Csr:
    indptr, columns, values = table
    cells = slice(indptr[start], indptr[stop])
    return Csr(indptr[start : stop + 1] - indptr[start], columns[cells], values[cells])


def _table(part: Csr, n_columns: int) -> Table:
    return Table(Csr(*_writable(part)), (len(part[0]) - 1, n_columns))


def _added(n_columns: int, parts: list[Csr]) -> Csr:
    tables = [_table(part, n_columns) for part in parts]
    rows, columns, values = map(np.concatenate, zip(*(t.cells() for t in tables), strict=True))
    return Table.from_codes(rows, columns, values, tables[0].shape).csr


def _stacked(parts: Any, shape: tuple[int, int]) -> Table:
    indptrs, columns, values = zip(*parts, strict=True)
    indptr = offsets(np.concatenate([np.diff(indptr) for indptr in indptrs]))
    return Table(Csr(indptr, np.concatenate(columns), np.concatenate(values)), shape)


def _on_part(task: Callable[..., Any], part: Csr, n_columns: int, *arrays: np.ndarray) -> Any:
    return run_on_one_core(task, _table(part, n_columns), *_writable(arrays))


def _copy_for_search(kind: Any, table: Table, *scales: np.ndarray) -> RoundedTable | TiledTable:
    return kind.of(table, scales)


def _round_trip(part: RoundedTable | TiledTable, block: np.ndarray) -> np.ndarray:
    return run_on_one_core(_writable(part).round_trip, block)


def _writable(arrays: Any) -> Any:
    """Copy what a transfer has made read-only, for which the kernels would compile anew."""
    if isinstance(arrays, tuple):
        return tuple.__new__(type(arrays), map(_writable, arrays))
    return np.require(arrays, requirements="W") if isinstance(arrays, np.ndarray) else arrays


def _inertias(table: Table, *arrays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return table.inertias(arrays[::2], arrays[1::2])
