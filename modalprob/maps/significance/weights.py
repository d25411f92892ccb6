"""Find the part of the records' weights that goes with a variable, and must be shuffled with it."""

import numpy as np

from ...core.deferred import scipy

_LEVEL = 0.01
_ROUNDING = 1e-20


def factors_of_levels(codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return each level's geometric mean weight, scaled to at most 1. No level may be empty.

    All are 1 unless an F-test finds that they differ.
    """
    logs, counts = np.log(weights.clip(1e-300)), np.bincount(codes)
    means = np.bincount(codes, logs) / counts
    between, within = means[codes].var(), np.var(logs - means[codes])
    degrees = len(counts) - 1, len(codes) - len(counts)
    if between > _ROUNDING and min(degrees) > 0:
        critical = scipy.special.fdtri(*degrees, 1 - _LEVEL)
        if between / degrees[0] > critical * within / degrees[1]:
            return np.exp(means - means.max())
    return np.ones(len(counts))
