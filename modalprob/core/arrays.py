"""Small helpers on plain arrays."""

import numpy as np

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
