"""The default basis of a quantity in an additive fit."""

from dataclasses import dataclass, replace

import numpy as np

from ...bases.curves import BSplines
from ...bases.distribution import Distribution
from ...labels.alphabet import Alphabet
from ...labels.days import are_times, from_days

# The last two records at each end may be outliers. Their share is clipped to this range.
_TAIL_SHARES = 0.01, 0.05


@dataclass(frozen=True)
class AmpleSpline:
    """A cubic spline with more knots than it needs, since a penalty will smooth it.

    Knots are evenly spaced on the mean of two scales, the values and their ranks, so that both a
    crowded range and a long tail get some. They stop short of outliers.
    """

    n_intervals: int

    def fit(self, values: np.ndarray, weights: np.ndarray) -> BSplines:
        """Place the knots, each at one of the values. See `Basis.fit`."""
        data = Distribution.of_counts(values, weights)
        cumulative = np.cumsum(data.mass)
        inliers = _inliers(data, cumulative)
        values = data.values[inliers]
        if len(values) <= self.n_intervals + 1:
            return BSplines("spline", values)
        ranks = cumulative[inliers] - data.mass[inliers] / 2
        places = (_unit_range(ranks) + _unit_range(values)) / 2
        wanted = np.linspace(0, 1, self.n_intervals + 1)
        above = np.searchsorted(places, wanted).clip(1, len(places) - 1)
        nearest = above - (places[above - 1] + places[above] > 2 * wanted - 1e-9)
        return BSplines("spline", values[np.unique(nearest)])


def grid_at(grid: Alphabet, points: np.ndarray) -> Alphabet:
    """Give a quantity another grid, at `points` that are numbers or days."""
    is_time = are_times(grid.labels)
    labels = from_days(points, grid.labels) if is_time else type(grid.labels)(points)
    return replace(grid, labels=labels.unique())


def _inliers(data: Distribution, cumulative: np.ndarray) -> slice:
    """Return the values that no gap wider than the range so far separates from the bulk."""
    values, total = data.values, cumulative[-1]
    tail = np.clip(2 * data.mass.min() / total, *_TAIL_SHARES) + 1e-9
    low, high = np.searchsorted(cumulative, [tail * total, (1 - tail) * total])
    if low >= high:
        return slice(None)
    above = _count_before_gap(values[high:] - values[low])
    below = _count_before_gap(values[high] - values[low::-1])
    return slice(low - below, high + above + 1)


def _count_before_gap(distances: np.ndarray) -> int:
    return int(np.argmax(np.append(np.diff(distances) > distances[:-1], True)))


def _unit_range(rising: np.ndarray) -> np.ndarray:
    return (rising - rising[0]) / (rising[-1] - rising[0])
