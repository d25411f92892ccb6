"""Pairs of codes to a sparse table, with no comparison sort."""

import numpy as np

from .csr import Csr, offsets, write_cursors
from .jit import kernel, read_only, unsigned
from .simd import prefetch
from .threads import Part, run, split_evenly, split_rows, worthwhile

# A table of up to this many cells stays in cache, so records go straight into a dense one.
_CACHED_CELLS = 1 << 18
_LOOKAHEAD = 24


def count_pairs(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray | None, shape: tuple[int, int], threads: int
) -> Csr:
    """Sum float64 `weights`, or ones, by the pairs of non-negative codes `x` and `y`."""
    x, y, weights = unsigned(x), unsigned(y), None if weights is None else read_only(weights)
    if shape[0] * shape[1] <= min(_CACHED_CELLS, len(x)):
        return compress(_count_dense(x, y, weights, shape, threads), threads)
    indptr, y, weights = _sort_by_row(x, y, weights, shape[0], threads)
    return _merge_duplicates(indptr, y, weights, shape[1], threads)


def compress(dense: np.ndarray, threads: int) -> Csr:
    """Keep the non-zero cells of a float64 matrix."""
    parts = split_evenly(len(dense), worthwhile(threads, dense.size))
    indptr = offsets(np.concatenate(run(lambda p: np.count_nonzero(dense[p.span], axis=1), parts)))
    table = _allocate(indptr)
    run(lambda part: _compress(dense, table, part.start, part.stop), parts)
    return table


def transpose(table: Csr, n_columns: int, threads: int) -> Csr:
    """Swap the rows and columns of a table."""
    rows = np.repeat(np.arange(len(table.indptr) - 1, dtype=np.uint32), np.diff(table.indptr))
    cells = read_only(table.columns), read_only(rows), read_only(table.values)
    indptr, columns, values = _sort_by_row(*cells, n_columns, threads)
    assert values is not None
    return Csr(indptr, columns, values)


def _allocate(indptr: np.ndarray) -> Csr:
    return Csr(indptr, np.empty(indptr[-1], np.uint32), np.empty(indptr[-1]))


def _share(weights: np.ndarray | None, part: Part) -> np.ndarray | None:
    return None if weights is None else weights[part.span]


def _count_dense(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray | None, shape: tuple[int, int], threads: int
) -> np.ndarray:
    def task(part: Part) -> np.ndarray:
        table = np.zeros(shape)
        _tally(x[part.span], y[part.span], _share(weights, part), table)
        return table

    n_parts = worthwhile(threads, len(x), shape[0] * shape[1])
    return np.sum(run(task, split_evenly(len(x), n_parts)), axis=0)


def _sort_by_row(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray | None, n_rows: int, threads: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Counting-sort `y` and `weights` by `x`. It is stable, so threads do not affect the order."""

    def measure(part: Part) -> np.ndarray:
        lengths = np.zeros(n_rows, np.int64)
        histogram(x[part.span], lengths)
        return lengths

    def place(part: Part) -> None:
        records = x[part.span], y[part.span], _share(weights, part)
        _place(*records, cursors[part.number], sorted_y, sorted_weights)

    parts = split_evenly(len(x), worthwhile(threads, len(x), n_rows))
    indptr, cursors = write_cursors(run(measure, parts))
    sorted_y = np.empty(len(y), np.uint32)
    sorted_weights = None if weights is None else np.empty(len(y))
    run(place, parts)
    return indptr, sorted_y, sorted_weights


def _merge_duplicates(
    indptr: np.ndarray, y: np.ndarray, weights: np.ndarray | None, n_columns: int, threads: int
) -> Csr:
    def measure(part: Part) -> None:
        last_row = np.full(n_columns, -1, np.int32)
        _count_distinct(indptr, y, last_row, lengths, part.start, part.stop)

    def merge(part: Part) -> None:
        scratch = np.zeros(n_columns, tally), np.empty(n_columns + 1, np.uint32)
        _merge(indptr, y, weights, *scratch, table, part.start, part.stop)

    parts = split_rows(indptr, worthwhile(threads, len(y), n_columns))
    tally = np.uint32 if weights is None and len(y) < 2**32 else np.float64
    lengths = np.empty(len(indptr) - 1, np.int64)
    run(measure, parts)
    table = _allocate(offsets(lengths))
    run(merge, parts)
    return table


@kernel
def _tally(x: np.ndarray, y: np.ndarray, weights: np.ndarray | None, table: np.ndarray) -> None:
    for i in range(len(x)):
        table[x[i], y[i]] += 1.0 if weights is None else weights[i]


@kernel
def _compress(dense: np.ndarray, table: Csr, start: int, stop: int) -> None:
    indptr, columns, values = table
    for row in range(start, stop):
        cell = indptr[row]
        for column in range(dense.shape[1]):
            if dense[row, column] != 0:
                columns[cell] = column
                values[cell] = dense[row, column]
                cell += 1


@kernel
def histogram(x: np.ndarray, lengths: np.ndarray) -> None:
    """Add to `lengths` the number of times that each code occurs."""
    for i in range(len(x)):
        lengths[x[i]] += 1


@kernel
def _place(
    x: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray | None,
    cursors: np.ndarray,
    sorted_y: np.ndarray,
    sorted_weights: np.ndarray | None,
) -> None:
    last, end = len(x) - 1, len(sorted_y) - 1
    for i in range(len(x)):
        # Both the cursor and the place it points to miss the cache, one after the other.
        prefetch(cursors, x[min(i + 2 * _LOOKAHEAD, last)])
        ahead = min(cursors[x[min(i + _LOOKAHEAD, last)]], end)
        prefetch(sorted_y, ahead)
        position = np.uint64(cursors[x[i]])
        cursors[x[i]] += 1
        sorted_y[position] = y[i]
        if weights is not None and sorted_weights is not None:
            prefetch(sorted_weights, ahead)
            sorted_weights[position] = weights[i]


@kernel
def _count_distinct(
    indptr: np.ndarray,
    y: np.ndarray,
    last_row: np.ndarray,
    lengths: np.ndarray,
    start: int,
    stop: int,
) -> None:
    for row in range(start, stop):
        distinct = 0
        for i in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            distinct += last_row[y[i]] != row
            last_row[y[i]] = row
        lengths[row] = distinct


@kernel
def _merge(
    indptr: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray | None,
    sums: np.ndarray,
    seen: np.ndarray,
    table: Csr,
    start: int,
    stop: int,
) -> None:
    """Fill `table` from records sorted by row. Weights must be positive."""
    for row in range(start, stop):
        n_seen = np.uint64(0)
        for i in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            # Whether a column is new is a coin toss, so write it anyway rather than branch.
            column = seen[n_seen] = y[i]
            n_seen += np.uint64(sums[column] == 0)
            sums[column] += 1 if weights is None else weights[i]
        cell = np.uint64(table.indptr[row])
        for i in range(n_seen):
            column = table.columns[cell] = seen[i]
            table.values[cell] = sums[column]
            sums[column] = 0
            cell += np.uint64(1)
