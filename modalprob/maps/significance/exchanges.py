"""Shuffle y among groups of unequal size."""

from collections.abc import Iterator

import numpy as np

# Groups change places with those up to this many times as large or small.
_MOST_SIZE_RATIO = 1.5


def draw_donors(groups: np.ndarray, n_draws: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Yield the record whose y each record takes. `groups` numbers each record's group, rising.

    A group takes the records of one group of like size, in random order. If those are too few, it
    takes some of them twice.
    """
    _, starts, own, sizes = np.unique_all(groups)
    by_size, shuffled = np.argsort(sizes), np.lexsort((rng.random(len(own)), own))
    places, donors = np.arange(len(own)) - starts[own], np.empty_like(sizes)
    for _ in range(n_draws):
        donors[by_size] = np.argsort(sizes * _MOST_SIZE_RATIO ** rng.random(len(sizes)))
        turns, donor = rng.integers(sizes[donors]), donors[own]
        yield shuffled[starts[donor] + np.mod(places + turns[own], sizes[donor])]
