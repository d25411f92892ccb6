"""Turn draws of features towards an estimate: by sign, and within tied modes by rotation."""

from itertools import pairwise

import numpy as np

from ..fit.modes import ModesFit
from .batched import Replicates

# Equal σ are estimated less than this many standard errors apart 98% of the time.
_APART = 4.0


def tied_blocks(sigma: np.ndarray, spread: np.ndarray, n: float, is_shrunk: bool) -> list[slice]:
    """Split the modes wherever the data can tell one σ from the next."""
    # Sorting narrows the spread of σ that are close, so the error of a correlation is a floor.
    errors = spread if is_shrunk else np.maximum(spread, (1 - sigma**2) / np.sqrt(n))
    cuts = (
        np.flatnonzero(-np.diff(sigma) > _APART * np.maximum(errors[:-1], errors[1:]) + 1e-12) + 1
    )
    return [slice(*ends) for ends in pairwise([0, *cuts.tolist(), len(sigma)])]


def align(
    found: Replicates, modes: ModesFit, blocks: list[slice], k: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the first `k` features of x and of y, each pair turned alike."""
    x, y = (side.metric[:, None] * side.features for side in modes.sides)
    overlaps = np.tensordot(found.f, x, (1, 0)) + np.tensordot(found.g, y, (1, 0))
    turn = np.zeros_like(overlaps)
    for block in (block for block in blocks if block.start < k):
        own = overlaps[:, block, block]
        if own.shape[1] == 1:
            turn[:, block, block] = np.where(own < 0, -1, 1)
        else:  # Procrustes
            left, _, right = np.linalg.svd(own)
            turn[:, block, block] = left @ right
    turn = turn[..., :k].copy()
    return found.f @ turn, found.g @ turn
