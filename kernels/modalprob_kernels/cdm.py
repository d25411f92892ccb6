"""From a table of counts to its canonical dependence matrix (CDM).

The CDM is dense, but it is a scaled copy of the sparse table minus a rank-one term. These kernels
visit the stored cells alone.
"""

import numpy as np

from .csr import Csr
from .jit import kernel
from .threads import Part, run, split_evenly, split_rows, worthwhile


def margins(table: Csr, n_columns: int, threads: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the sums of the rows and of the columns."""

    def task(part: Part) -> np.ndarray:
        column_sums = np.zeros(n_columns)
        _margins(table, row_sums, column_sums, part.start, part.stop)
        return column_sums

    row_sums = np.empty(len(table.indptr) - 1)
    parts = split_rows(table.indptr, worthwhile(threads, len(table.values), n_columns))
    return row_sums, np.sum(run(task, parts), axis=0)


def largest_count(values: np.ndarray, threads: int) -> float:
    """Return the largest of some values if all are whole, and otherwise infinity."""
    parts = split_evenly(len(values), worthwhile(threads, len(values)))
    return max(run(lambda part: _largest_count(values[part.span]), parts))


def scale_to_float32(
    table: Csr, row_scale: np.ndarray, column_scale: np.ndarray, threads: int
) -> Csr:
    """Return ``diag(row_scale) @ table @ diag(column_scale)`` in single precision."""
    values = np.empty(len(table.values), np.float32)
    run(
        lambda part: _scale(table, row_scale, column_scale, values, part.start, part.stop),
        split_rows(table.indptr, worthwhile(threads, len(values))),
    )
    return table._replace(values=values)


def inertias(
    table: Csr,
    scales: tuple[np.ndarray, np.ndarray],
    roots: tuple[np.ndarray, np.ndarray],
    threads: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the squared norms of the rows and columns of the CDM.

    The CDM is ``diag(scales[0]) @ table @ diag(scales[1]) - outer(*roots)``. Each stored cell is
    centred before it is squared, so a full table keeps its precision however weak the dependence.
    """
    n_rows, n_columns = len(roots[0]), len(roots[1])
    # For each symbol: its stored cells' squares, the other side's squared roots, and their number.
    by_row = np.empty((n_rows, 3))

    def task(part: Part) -> np.ndarray:
        by_column = np.zeros((n_columns, 3))
        _inertias(table, scales, roots, by_row, by_column, part.start, part.stop)
        return by_column

    parts = split_rows(table.indptr, worthwhile(threads, len(table.values), n_columns))
    by_column = np.sum(run(task, parts), axis=0)
    return _with_empty_cells(by_row, *roots), _with_empty_cells(by_column, *roots[::-1])


def _with_empty_cells(stored: np.ndarray, root: np.ndarray, other_root: np.ndarray) -> np.ndarray:
    squares, covered, n_stored = stored.T
    uncovered = np.maximum(np.sum(other_root**2) - covered, 0)
    return squares + root**2 * np.where(n_stored < np.count_nonzero(other_root), uncovered, 0)


@kernel
def _margins(
    table: Csr, row_sums: np.ndarray, column_sums: np.ndarray, start: int, stop: int
) -> None:
    indptr, columns, values = table
    for row in range(start, stop):
        total = 0.0
        for cell in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            total += values[cell]
            column_sums[columns[cell]] += values[cell]
        row_sums[row] = total


@kernel
def _largest_count(values: np.ndarray) -> float:
    # Positive floats are ordered as their bits, whose maximum the compiler may vectorise.
    bits, largest, are_whole = values.view(np.int64), 0, True
    for cell in range(len(values)):
        largest = max(largest, bits[cell])
        are_whole &= values[cell] == np.floor(values[cell])
    return np.int64(largest).view(np.float64) if are_whole else np.inf


@kernel
def _scale(
    table: Csr,
    row_scale: np.ndarray,
    column_scale: np.ndarray,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    indptr, columns, values = table
    for row in range(start, stop):
        scale = row_scale[row]
        for cell in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            out[cell] = values[cell] * scale * column_scale[columns[cell]]


@kernel
def _inertias(
    table: Csr,
    scales: tuple[np.ndarray, np.ndarray],
    roots: tuple[np.ndarray, np.ndarray],
    by_row: np.ndarray,
    by_column: np.ndarray,
    start: int,
    stop: int,
) -> None:
    indptr, columns, values = table
    for row in range(start, stop):
        row_scale, row_root = scales[0][row], roots[0][row]
        squares = covered = 0.0
        for cell in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            column = columns[cell]
            column_root = roots[1][column]
            entry = values[cell] * row_scale * scales[1][column] - row_root * column_root
            squares += entry * entry
            covered += column_root * column_root
            by_column[column, 0] += entry * entry
            by_column[column, 1] += row_root * row_root
            by_column[column, 2] += 1
        by_row[row, 0] = squares
        by_row[row, 1] = covered
        by_row[row, 2] = indptr[row + 1] - indptr[row]
