"""The distribution of a continuous variable, which is all that a basis is fitted to."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from ..labels.days import from_days

_GRID_POINTS = 101
_MOST_POINTS_KEPT = 2**16
MOST_DEFAULT_BINS = 32


@dataclass(frozen=True, eq=False)
class Distribution:
    """The distinct values of a variable, rising, with the weight of each."""

    values: np.ndarray
    mass: np.ndarray
    n_records: int
    times: pd.Index | None = None  # an example of their type, if the values are days

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray | None) -> Self:
        """Sort complete records."""
        if weights is None:
            return cls(*np.unique(values, return_counts=True), len(values))
        distinct, which = np.unique(values[weights > 0], return_inverse=True)
        return cls(distinct, np.bincount(which, weights[weights > 0]), len(which))

    @classmethod
    def of_counts(cls, values: np.ndarray, counts: np.ndarray) -> Self:
        """Read the arguments of `Basis.fit`."""
        if not (values[1:] > values[:-1]).all():
            values, which = np.unique(values, return_inverse=True)
            counts = np.bincount(which, counts)
        return cls(values, counts, max(round(counts.sum()), 1))

    def __add__(self, other: Distribution) -> Distribution:
        values, which = np.unique(np.append(self.values, other.values), return_inverse=True)
        mass = np.bincount(which, np.append(self.mass, other.mass))
        times = self.times if len(self.values) else other.times  # gaps alone may show no type
        return Distribution(values, mass, self.n_records + other.n_records, times).coarsened()

    def coarsened(self) -> Distribution:
        """Round very many distinct values up to quantiles. The least and the greatest are kept."""
        if len(self.values) <= _MOST_POINTS_KEPT:
            return self
        points = np.union1d(self.quantiles(np.linspace(0, 1, _MOST_POINTS_KEPT)), self.values[-1:])
        mass = np.bincount(np.searchsorted(points, self.values), self.mass)
        return replace(self, values=points, mass=mass)

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        """Return the distinct values at these shares of the weight."""
        cumulative = np.cumsum(self.mass)
        positions = np.searchsorted(cumulative, levels * cumulative[-1] * (1 - 1e-12))
        return self.values[np.unique(positions)]

    def as_labels(self, values: np.ndarray) -> pd.Index:
        """Give values the type that the variable came in: floats, dates or durations."""
        return pd.Index(values) if self.times is None else from_days(values, self.times)

    def grid(self) -> np.ndarray:
        """Return the quantiles at which results tabulate the features."""
        if len(self.values) <= _GRID_POINTS:
            return self.values
        return np.union1d(self.quantiles(np.linspace(0, 1, _GRID_POINTS)), self.values[-1:])


def default_bins(n_records: np.ndarray | int) -> np.ndarray:
    """Return a number of bins that leaves about the cube root of the records in each cell."""
    return np.clip(np.rint(np.cbrt(n_records)), 2, MOST_DEFAULT_BINS).astype(np.int64)


def nearest_shares(grid: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the share of the weight that is nearest to each point of a grid."""
    nearest = np.searchsorted(grid[:-1] + np.diff(grid) / 2, values)
    return np.bincount(nearest, weights, len(grid)) / weights.sum()
