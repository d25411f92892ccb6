"""Round quantities to levels, for the counts of an additive fit."""

import numpy as np

from .jit import kernel, read_only
from .threads import Part, run, split_evenly, worthwhile

_BLOCK = 256


def count_edges_below(values: np.ndarray, edges: np.ndarray, threads: int) -> np.ndarray:
    """Do as ``np.searchsorted(edges, values)`` does, in int32. NaN is above every edge."""
    padded = np.full(1 << len(edges).bit_length(), np.inf)
    padded[: len(edges)] = edges
    values, codes = read_only(values), np.zeros(len(values), np.uint32)

    def task(part: Part) -> None:
        _bisect(values[part.span], padded, np.uint32(len(edges)), codes[part.span])

    run(task, split_evenly(len(values), worthwhile(threads, len(values))))
    return codes.view(np.int32)


@kernel
def _bisect(values: np.ndarray, edges: np.ndarray, most: np.uint32, codes: np.ndarray) -> None:
    # A block of values takes each step together, so no step waits for a branch or for the last.
    for start in range(0, len(values), _BLOCK):
        block, found = values[start : start + _BLOCK], codes[start : start + _BLOCK]
        step = len(edges) // 2
        while step:
            ahead, stride = edges[step - 1 :], np.uint32(step)
            for i in range(len(block)):
                found[i] += stride * np.uint32(not block[i] <= ahead[found[i]])
            step //= 2
        for i in range(len(block)):
            found[i] = min(found[i], most)
