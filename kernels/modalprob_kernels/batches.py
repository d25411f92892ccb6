"""Sum and scale the cells of a table whose rows come in batches."""

import numpy as np

from .csr import Csr
from .jit import kernel
from .threads import Part, run, split_rows, worthwhile


def margins(table: Csr, batch: np.ndarray, shape: tuple[int, int], threads: int) -> np.ndarray:
    """Return the sums over (batch, column), given the `batch` of each row."""

    def task(part: Part) -> np.ndarray:
        sums = np.zeros(shape)
        _margins(table, batch, sums, part.start, part.stop)
        return sums

    parts = split_rows(table.indptr, worthwhile(threads, len(table.values), shape[0] * shape[1]))
    return np.sum(run(task, parts), axis=0)


def scale(
    table: Csr, batch: np.ndarray, row_scale: np.ndarray, column_scales: np.ndarray, threads: int
) -> Csr:
    """Multiply each cell by the scale of its row, and by that of its column in its batch."""

    def task(part: Part) -> None:
        _scale(table, batch, row_scale, column_scales, values, part.start, part.stop)

    values = np.empty(len(table.values))
    run(task, split_rows(table.indptr, worthwhile(threads, len(values))))
    return table._replace(values=values)


@kernel
def _margins(table: Csr, batch: np.ndarray, sums: np.ndarray, start: int, stop: int) -> None:
    indptr, columns, values = table
    for row in range(start, stop):
        own = sums[batch[row]]
        for cell in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            own[columns[cell]] += values[cell]


@kernel
def _scale(
    table: Csr,
    batch: np.ndarray,
    row_scale: np.ndarray,
    column_scales: np.ndarray,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    indptr, columns, values = table
    for row in range(start, stop):
        own = column_scales[batch[row]]
        for cell in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            out[cell] = values[cell] * row_scale[row] * own[columns[cell]]
