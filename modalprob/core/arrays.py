"""Small helpers on plain arrays."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np

from .deferred import sparse

KERNEL_THRESHOLD = 65_536


def is_small(size: int) -> bool:
    """Say whether this many records or cells are best left to NumPy."""
    return size < KERNEL_THRESHOLD


def recoding(kept: np.ndarray, size: int) -> np.ndarray:
    """Map the old codes `kept` to 0, 1, …, and every other old code to −1."""
    codes = np.full(size, -1, np.int32)
    codes[kept] = np.arange(len(kept))
    return codes


def ratio(numerator: np.ndarray | float, denominator: np.ndarray, fill: float = 0.0) -> np.ndarray:
    """Divide, giving `fill` where the denominator is zero."""
    out = np.full(np.broadcast_shapes(np.shape(numerator), denominator.shape), fill)
    return np.divide(numerator, denominator, out=out, where=denominator != 0)


def read_only(array: np.ndarray) -> np.ndarray:
    """Return a view through which a frozen result cannot be changed."""
    view = array.view()
    view.flags.writeable = False
    return view


def dense(matrix: Any) -> np.ndarray:
    """Return a dense or sparse matrix as an array."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def runs(lengths: Iterable[int]) -> list[slice]:
    """Return consecutive slices of these lengths."""
    return [slice(*ends) for ends in pairwise(np.cumsum([0, *lengths]).tolist())]


def batch_counts(total: int, size: int) -> list[int]:
    """Split a number of draws into batches of this `size`, which is taken to be at least 1."""
    size = max(size, 1)
    return [min(size, total - start) for start in range(0, total, size)]


def adder(keys: np.ndarray, weights: np.ndarray, n_keys: int) -> Any:
    """Return the sparse matrix that sums weighted rows by their key."""
    return sparse.csc_array((weights, keys, np.arange(len(keys) + 1)), (n_keys, len(keys)))


def random_signs(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Draw ±1 as single bytes."""
    signs = rng.integers(2, size=shape, dtype=np.int8)
    signs *= 2
    signs -= 1
    return signs
