"""Correct the predictions of a transformed target by what the records show at each sum of terms.

The counts alone give a curve that takes the sum of terms to be normal at each target value. A few
strong labels, or a skewed term, make it far from that.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ...core.arrays import ratio
from ...inputs.records import AnyRecords, Records
from ...inputs.variables import Variable

# The records are grouped in this many ranges of equal width, besides ranges of equal weight.
_N_RANGES = 16
# A group's mean error counts only past this many squared standard errors.
_SIGNIFICANT = 2

# Given records, it returns each one's sum of terms.
Scorer = Callable[[Records[Variable]], np.ndarray]


class Calibration(NamedTuple):
    """The prediction at each of some sums of terms: a number, or the position of a class."""

    scores: np.ndarray
    outcomes: np.ndarray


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


def likeliest_classes(
    curve: Calibration, records: AnyRecords, score: Scorer, n: float
) -> Calibration:
    """Choose by a kernel estimate of each class's density, with Silverman's bandwidth."""
    counts, grid = records.add_up(partial(_count_classes, curve, score)), curve.scores
    means = ratio(grid @ counts, counts.sum(axis=0))
    within = np.sqrt(np.sum(counts * (grid[:, None] - means) ** 2) / counts.sum())
    width, seen = max(1.06 * within * n**-0.2, grid[1] - grid[0]), counts.any(axis=1)
    squares = ((grid[:, None] - grid[seen]) / width) ** 2
    kernel = np.exp((squares.min(axis=1, keepdims=True) - squares) / 2)
    return curve._replace(outcomes=np.argmax(kernel @ counts[seen], axis=1).astype(float))


def _sum_errors(
    curve: Calibration, score: Scorer, ends: tuple[float, float], records: Records[Variable]
) -> np.ndarray:
    """Sum the weights, scores, errors and squared errors nearest to each point."""
    scores, weights = score(records), records.masses
    errors = records.variables[-1].values.clip(*ends) - np.interp(scores, *curve)
    places, size = _nearest(curve.scores, scores), len(curve.scores)
    rows = weights, weights * scores, weights * errors, weights * errors**2
    return np.array([np.bincount(places, row, size) for row in rows])


def _count_classes(curve: Calibration, score: Scorer, records: Records[Variable]) -> np.ndarray:
    target = records.variables[-1]
    shape = len(curve.scores), len(target.alphabet)
    cells = _nearest(curve.scores, score(records)) * shape[1] + target.values
    return np.bincount(cells, records.masses, shape[0] * shape[1]).reshape(shape)


def _nearest(grid: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return np.rint((scores - grid[0]) / (grid[1] - grid[0])).clip(0, len(grid) - 1).astype(np.intp)
