"""Widen the flips of units that have much of the weight."""

import numpy as np

from .design import Design

# A unit is heavy if it has this many times the mean weight, and this share of all.
_TIMES_MEAN, _LEAST_SHARE = 3, 0.02
_MOST_WIDENING = 10


def heavy_correction(design: Design, weights: np.ndarray) -> np.ndarray:
    """Return a factor for each unit's sign, given the units' `weights`.

    A unit with the share h pulls both means towards itself. It then adds h(1 − h) times its product
    to the covariance, but keeps only h(1 − h)² of that to be flipped.
    """
    shares = weights / weights.sum() / design.counts
    is_heavy = shares > max(_TIMES_MEAN / design.n_filled, _LEAST_SHARE)
    return 1 / np.maximum(1 - shares * is_heavy, 1 / _MOST_WIDENING)
