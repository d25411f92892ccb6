"""The sign of each mode, and which modes are tied."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..labels.indexes import sort_key

# Wide enough that every solver sees the same labels as equally large.
_EQUALLY_LARGE = 1e-3
_TIED = 1e-6
_JOINED = 64


def canonical_signs(vectors: Sequence[np.ndarray], labels: Sequence[pd.Index]) -> np.ndarray:
    """Return the ±1 that makes each mode positive at the label that contributes most to it.

    The labels of x and y compete alike, so swapping the variables changes nothing. Among equals
    the first label in sorted order wins, and x before y.
    """
    peaks = np.max([_peaks(side) for side in vectors], axis=0)
    n_modes, least = len(peaks), peaks * (1 - _EQUALLY_LARGE)
    rivals: list[list[tuple]] = [[] for _ in range(n_modes)]
    for axis, (vector, index) in enumerate(zip(vectors, labels, strict=True)):
        rows, modes = np.divmod(np.flatnonzero((vector >= least) | (vector <= -least)), n_modes)
        for label, mode, value in zip(index[rows], modes, vector[rows, modes], strict=True):
            rivals[mode].append((sort_key(label), axis, value))
    return np.sign([min(candidates)[-1] for candidates in rivals])


def _peaks(vectors: np.ndarray) -> np.ndarray:
    """Return each column's greatest size. NumPy is slow on short rows, so many are joined first."""
    n_modes, n_joined = vectors.shape[1], len(vectors) // _JOINED * _JOINED
    wide = vectors[:n_joined].reshape(-1, _JOINED * n_modes)
    ends = np.array([wide.max(axis=0, initial=0), wide.min(axis=0, initial=0)]).reshape(-1, n_modes)
    return np.abs(np.vstack([ends, vectors[n_joined:]])).max(axis=0)


def tied_modes(sigma: np.ndarray, next_sigma: float) -> np.ndarray:
    """Mark the modes whose σ equals a neighbour's: any rotation of such modes fits as well."""
    ties_next = -np.diff(sigma, append=next_sigma) <= _TIED * sigma[0] + 1e-13
    return ties_next | np.append(False, ties_next[:-1])
