"""Logarithms, likelihoods and posteriors of probabilities that may be zero."""

from typing import Any

import numpy as np


def entropy(p: np.ndarray, axis: int | None = None) -> Any:
    """Return −Σ p log p."""
    return -np.sum(p * np.log(p, out=np.zeros(p.shape), where=p > 0), axis=axis)


def log(p: np.ndarray) -> np.ndarray:
    """Take logarithms, with −inf for zero and for what rounding has put just below it."""
    return np.log(p, out=np.full(np.shape(p), -np.inf), where=~(p <= 0))


def normalised_exp(logits: np.ndarray) -> np.ndarray:
    """Return the softmax along the last axis."""
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    weights /= weights.sum(axis=-1, keepdims=True)
    return weights


def log_likelihoods(counts: Any, tilts: np.ndarray) -> np.ndarray:
    """Return Σ log(1 + tilt) over each group's records, given tilts over (label, state).

    `counts` must be sparse, so that a label that a state rules out counts only where it occurs.
    """
    return counts @ log(1 + tilts)


def posterior_of(log_joint: np.ndarray) -> np.ndarray:
    """Normalise over the states. A group that no state can produce gets NaN."""
    with np.errstate(invalid="ignore"):
        return normalised_exp(log_joint)
