"""The sparse table that kernels read and write."""

from typing import NamedTuple

import numpy as np

# A factor for each row, and one for each column.
Scales = tuple[np.ndarray, np.ndarray]


class Csr(NamedTuple):
    """Compressed sparse rows, with no duplicate cells and columns in any order."""

    indptr: np.ndarray  # int64, so that offsets stay exact past 2³¹
    columns: np.ndarray  # uint32, which spares Numba its test for negative indices
    values: np.ndarray


def offsets(lengths: np.ndarray) -> np.ndarray:
    """Turn the lengths of rows into an ``indptr``."""
    indptr = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=indptr[1:])
    return indptr


def write_cursors(lengths_by_part: list[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
    """Lay out rows that several threads fill, each its own stretch of every row.

    Returns the ``indptr`` and, for each thread, the position at which it starts in each row.
    """
    indptr = offsets(np.sum(lengths_by_part, axis=0))
    cursors = [indptr[:-1].copy()]
    for lengths in lengths_by_part[:-1]:
        cursors.append(cursors[-1] + lengths)
    return indptr, cursors
