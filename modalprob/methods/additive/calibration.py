"""Predict a transformed quantity from the sum of the terms.

The counts alone give a curve that takes the sum of terms to be normal at each target value. A few
strong labels, or a skewed term, make it far from that, so one more pass corrects the curve.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ...core.arrays import ratio
from ...core.deferred import scipy
from ...fit.sides import Side
from ...inputs.records import AnyRecords, Records
from ...inputs.variables import Variable
from .gram import Gram, level_points
from .terms import is_linear

# Predictions are tabulated at this many sums of terms, out to so many standard deviations.
_N_SCORES, _REACH = 1025, 8
# The records are grouped in this many ranges of equal width, besides ranges of equal weight.
_N_RANGES = 16
# A group's mean error counts only past this many squared standard errors.
_SIGNIFICANT = 2

# Given records, it returns each one's sum of terms.
Scorer = Callable[[Records[Variable]], np.ndarray]


class Calibration(NamedTuple):
    """The prediction at each of some sums of terms. In format 2, it may be a class's position."""

    scores: np.ndarray
    outcomes: np.ndarray


def normal_calibration(sums: Gram, side: Side, variance: float, slope: float) -> Calibration | None:
    """Apply Bayes's rule, with the sum of terms normal about `slope` × g at each target value.

    Unlike the inverse of g, this gives a mean, and needs no g that rises throughout.
    """
    if side.formula is None or is_linear(target := sums.variables[-1]):
        return None
    mass = sums.target_levels[0]
    transformed = side.formula.apply(np.asarray(level_points(target)))[:, 0]
    seen = np.flatnonzero(mass)
    centres = slope * transformed[seen]
    # However exact the fit, neighbouring levels must blend, or predictions would be steps.
    spread = max(np.sqrt(max(variance - slope**2, 0)), 2 * np.ptp(centres) / _N_SCORES, 1e-100)
    scores = np.linspace(
        centres.min() - _REACH * spread, centres.max() + _REACH * spread, _N_SCORES
    )
    logits = np.log(mass[seen]) - ((scores[:, None] - centres) / spread) ** 2 / 2
    means = (sums.target_levels[1, seen] / mass[seen]).clip(*side.alphabet.numbers()[[0, -1]])
    return Calibration(scores, scipy.special.softmax(logits, axis=1) @ means)


def corrected_means(
    curve: Calibration, records: AnyRecords, score: Scorer, ends: tuple[float, float], n: float
) -> Calibration:
    """Add the mean errors of groups of the `n` records, as far as they stand out from the noise."""
    sums = records.add_up(partial(_sum_errors, curve, score, ends))
    middles = np.cumsum(sums[0]) - sums[0] / 2
    by_weight = np.floor(middles / sums[0].sum() * 1.5 * np.cbrt(n))
    by_width = np.arange(len(middles)) * _N_RANGES // len(middles)
    group = np.cumsum(np.diff(by_weight + by_width, prepend=0) > 0)
    totals = np.array([np.bincount(group, row) for row in sums])
    weights, scores, errors, squares = totals[:, totals[0] > 0]
    kept = (1 - _SIGNIFICANT * ratio(squares * (weights.sum() / n), errors**2)).clip(0)
    corrections = np.interp(curve.scores, scores / weights, kept * errors / weights)
    return curve._replace(outcomes=np.clip(curve.outcomes + corrections, *ends))


def _sum_errors(
    curve: Calibration, score: Scorer, ends: tuple[float, float], records: Records[Variable]
) -> np.ndarray:
    """Sum the weights, scores, errors and squared errors nearest to each point."""
    scores, weights = score(records), records.masses
    errors = records.variables[-1].values.clip(*ends) - np.interp(scores, *curve)
    places, size = _nearest(curve.scores, scores), len(curve.scores)
    rows = weights, weights * scores, weights * errors, weights * errors**2
    return np.array([np.bincount(places, row, size) for row in rows])


def _nearest(grid: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return np.rint((scores - grid[0]) / (grid[1] - grid[0])).clip(0, len(grid) - 1).astype(np.intp)
