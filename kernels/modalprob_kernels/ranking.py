"""The best few columns in each row of a product that is never formed whole."""

import numpy as np

from .jit import kernel
from .threads import Part, batches, run, split_evenly, worthwhile

# A tile of scores stays in cache between its product and its scan.
_TILE_ROWS = 128
_TILE_COLUMNS = 512


def top_products(
    left: np.ndarray,
    right: np.ndarray,
    barred: tuple[np.ndarray, np.ndarray],
    n: int,
    threads: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the top `n` columns of each row of ``left @ right.T``, and their values.

    `barred` is the ``indptr`` and sorted columns of the cells to pass over. Ties go to the earlier
    column. A row with too few columns ends in −1 and −inf.
    """
    columns, values = np.full((len(left), n), -1), np.full((len(left), n), -np.inf)
    indptr, cells = barred

    def task(part: Part) -> None:
        for rows in part.batches(_TILE_ROWS):
            for span in batches(0, len(right), _TILE_COLUMNS):
                tile = left[rows] @ right[span].T
                _offer(tile, span.start, indptr[rows.start :], cells, columns[rows], values[rows])
            _sort(columns[rows], values[rows])

    run(task, split_evenly(len(left), worthwhile(threads, len(left) * len(right))))
    return columns, values


@kernel
def _offer(
    tile: np.ndarray,
    first: int,
    indptr: np.ndarray,
    barred: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
) -> None:
    """Keep each row's best in a heap that has its worst on top."""
    for row in range(len(tile)):
        own, worst = barred[indptr[row] : indptr[row + 1]], values[row, 0]
        for j in range(tile.shape[1]):
            if tile[row, j] > worst:  # rare, so only these are looked up among the barred
                at = np.searchsorted(own, first + j)
                if at == len(own) or own[at] != first + j:
                    _replace_top(columns[row], values[row], first + j, tile[row, j])
                    worst = values[row, 0]


@kernel
def _sort(columns: np.ndarray, values: np.ndarray) -> None:
    for row in range(len(columns)):
        for last in range(columns.shape[1] - 1, 0, -1):
            column, value = columns[row, last], values[row, last]
            columns[row, last], values[row, last] = columns[row, 0], values[row, 0]
            _replace_top(columns[row, :last], values[row, :last], column, value)


@kernel
def _replace_top(columns: np.ndarray, values: np.ndarray, column: int, value: float) -> None:
    at = 0
    while 2 * at + 1 < len(values):
        child = 2 * at + 1
        if child + 1 < len(values) and _is_worse(
            values[child + 1], columns[child + 1], values[child], columns[child]
        ):
            child += 1
        if not _is_worse(values[child], columns[child], value, column):
            break
        columns[at], values[at], at = columns[child], values[child], child
    columns[at], values[at] = column, value


@kernel
def _is_worse(value: float, column: int, other_value: float, other_column: int) -> bool:
    return value < other_value or (value == other_value and column > other_column)
