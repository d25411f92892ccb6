"""The sign of each mode, and which modes are tied."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..labels.indexes import sort_key

# Wide enough that every solver sees the same labels as equally large.
_EQUALLY_LARGE = 1e-3
_TIED = 1e-6
_JOINED, _RUN = 16, 4096


def canonical_signs(vectors: Sequence[np.ndarray], labels: Sequence[pd.Index]) -> np.ndarray:
    """Return the ±1 that makes each mode positive at the label that contributes most to it.

    The labels of x and y compete alike, so swapping the variables changes nothing. Among equals
    the first label in sorted order wins, and x before y.
    """
    by_run = [np.array([_peaks(run) for run in _runs(side)]) for side in vectors]
    least = np.max(np.vstack(by_run), axis=0) * (1 - _EQUALLY_LARGE)
    rivals: list[list[tuple]] = [[] for _ in least]
    for axis, (vector, index) in enumerate(zip(vectors, labels, strict=True)):
        rows, modes = _entries_that_reach(least, vector, by_run[axis])
        for label, mode, value in zip(index[rows], modes, vector[rows, modes], strict=True):
            rivals[mode].append((sort_key(label), axis, value))
    return np.sign([min(candidates)[-1] for candidates in rivals])


def _runs(vectors: np.ndarray) -> list[np.ndarray]:
    return [vectors[start : start + _RUN] for start in range(0, max(len(vectors), 1), _RUN)]


def _entries_that_reach(
    least: np.ndarray, vectors: np.ndarray, by_run: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return their rows and modes. Only the runs whose peaks reach it are read again."""
    found = [np.zeros((2, 0), int)]
    for i, (run, peaks) in enumerate(zip(_runs(vectors), by_run, strict=True)):
        if len(modes := np.flatnonzero(peaks >= least)):
            rows, at = np.nonzero(np.abs(run[:, modes]) >= least[modes])
            found.append(np.array([rows + i * _RUN, modes[at]]))
    return tuple(np.hstack(found))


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
