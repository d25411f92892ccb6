"""Pair each record's x with the y of another, in a way that keeps the design of both."""

import numpy as np

from .design import Design


def partners(design: Design, steps: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
    """Return a partner for each record.

    A series, whose records have `steps`, is shifted in a circle by at least a block. Otherwise each
    unit takes the records of another of like size.
    """
    if steps is not None:
        order, n = np.lexsort((steps, design.stratum[design.unit])), len(steps)
        least = n // max(len(design), 3)
        return np.roll(order, rng.integers(least, n - least))[np.argsort(order)]
    order = np.argsort(design.unit, kind="stable")
    _, starts, sizes = np.unique(design.unit[order], return_index=True, return_counts=True)
    by_size = np.argsort(np.log2(sizes) + rng.random(len(sizes)))
    other = np.roll(by_size, 1)[np.argsort(by_size)].repeat(sizes)
    place = np.arange(len(order)) - starts.repeat(sizes)
    return order[starts[other] + place % sizes[other]][np.argsort(order)]
