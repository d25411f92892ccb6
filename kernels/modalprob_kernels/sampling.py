"""Draw tables that have fewer records than cells."""

import numpy as np

from .jit import kernel


@kernel
def tally(cumulative: np.ndarray, uniforms: np.ndarray, counts: np.ndarray) -> None:
    """Add each row of uniform numbers to a row of `counts`. `cumulative` must end at exactly 1."""
    size, cell = len(cumulative), 0
    guide = np.empty(size + 1, np.int64)  # where to start, so that a search takes a step or two
    for i in range(size + 1):
        while cell < size - 1 and cumulative[cell] * size <= i - 0.5:
            cell += 1
        guide[i] = cell
    for draw in range(len(uniforms)):
        for u in uniforms[draw]:
            cell = guide[int(u * size)]
            while cumulative[cell] <= u:
                cell += 1
            counts[draw, cell] += 1
