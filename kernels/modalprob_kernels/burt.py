"""One variable's codes against many other variables: a strip of the Burt matrix."""

import numpy as np

from .jit import kernel
from .threads import Part, run, split_evenly, worthwhile


def count_strip(
    codes: list[np.ndarray], sizes: list[int], weights: np.ndarray | None, threads: int
) -> np.ndarray:
    """Return the tables of the first int32 codes against all of them, side by side."""
    starts = np.cumsum([0, *sizes])

    def task(part: Part) -> np.ndarray:
        strip = np.zeros((sizes[0], starts[-1]))
        share = None if weights is None else weights[part.span]
        first, *_ = columns = [column[part.span].view(np.uint32) for column in codes]
        for column, start in zip(columns, starts, strict=False):
            _tally(first, column, share, strip.reshape(-1)[start:], np.uint64(starts[-1]))
        return strip

    n_parts = worthwhile(threads, len(codes[0]) * len(codes) // 4, sizes[0] * starts[-1])
    return sum(run(task, split_evenly(len(codes[0]), n_parts)), np.zeros(()))


@kernel
def _tally(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray | None, cells: np.ndarray, stride: np.uint64
) -> None:
    for i in range(len(x)):
        cells[x[i] * stride + y[i]] += 1.0 if weights is None else weights[i]


@kernel
def add_rows(codes: np.ndarray, rows: np.ndarray, sums: np.ndarray) -> None:
    """Add each of `rows` to the row of `sums` that its code names."""
    for i in range(len(codes)):
        for column in range(rows.shape[1]):
            sums[codes[i], column] += rows[i, column]
