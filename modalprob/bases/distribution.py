"""Fit a basis to the values of a continuous variable."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from ..labels.alphabet import Binning
from .builtin import Bins, Linear, Periodic, Smooth

if TYPE_CHECKING:
    from scipy import sparse

_GRID_POINTS = 101
_MOST_POINTS_KEPT = 2**16
MOST_DEFAULT_BINS = 32


@dataclass(frozen=True, eq=False)
class Distribution:
    """The distinct values of a variable, rising, with the weight of each."""

    values: np.ndarray
    mass: np.ndarray
    n_records: int

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray | None) -> Self:
        """Sort complete records."""
        if weights is None:
            return cls(*np.unique(values, return_counts=True), len(values))
        distinct, which = np.unique(values[weights > 0], return_inverse=True)
        return cls(distinct, np.bincount(which, weights[weights > 0]), len(which))

    def merged(self, other: Distribution) -> Distribution:
        """Pool two chunks."""
        values, which = np.unique(np.append(self.values, other.values), return_inverse=True)
        mass = np.bincount(which, np.append(self.mass, other.mass))
        return Distribution(values, mass, self.n_records + other.n_records).coarsened()

    def coarsened(self) -> Distribution:
        """Move the weight of very many values to the next of some quantiles, and keep the ends."""
        if len(self.values) <= _MOST_POINTS_KEPT:
            return self
        points = np.union1d(self.quantiles(np.linspace(0, 1, _MOST_POINTS_KEPT)), self.values[-1:])
        mass = np.bincount(np.searchsorted(points, self.values), self.mass)
        return Distribution(points, mass, self.n_records)

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        """Return the distinct values at these shares of the weight."""
        cumulative = np.cumsum(self.mass)
        at = np.searchsorted(cumulative, levels * cumulative[-1] * (1 - 1e-12))
        return self.values[np.unique(at)]

    def grid(self) -> tuple[pd.Index, np.ndarray]:
        """Return a grid of quantiles, and the share of the weight that is nearest to each."""
        points = self.values
        if len(points) > _GRID_POINTS:
            points = np.union1d(self.quantiles(np.linspace(0, 1, _GRID_POINTS)), points[-1:])
        nearest = np.searchsorted(points[:-1] + np.diff(points) / 2, self.values)
        return pd.Index(points), np.bincount(nearest, self.mass, len(points)) / self.mass.sum()


def default_bins(n_records: np.ndarray | int) -> np.ndarray:
    """Return a number of bins that leaves about the cube root of the records in each cell."""
    return np.clip(np.rint(np.cbrt(n_records)), 2, MOST_DEFAULT_BINS).astype(np.int64)


def fit_bins(basis: Bins, data: Distribution, title: str) -> Binning:
    """Place the edges, and label each bin."""
    values, cumulative = data.values, np.cumsum(data.mass)
    if basis.edges is None:
        # Equal values go where the middle of their weight falls, so that none is split.
        n_bins = basis.n_bins or default_bins(data.n_records)
        bins = np.floor((cumulative - data.mass / 2) * n_bins / cumulative[-1] + 1e-9)
        edges = np.concatenate([values[:1], values[:-1][np.diff(bins) > 0], values[-1:]])
    else:
        edges = np.array(basis.edges)
        if values[0] < edges[0] or values[-1] > edges[-1]:
            raise ValueError(
                f"{title!r} runs from {values[0]:g} to {values[-1]:g}, past the edges {edges[0]:g} "
                f"and {edges[-1]:g}. Widen them; they may be infinite."
            )
    stops = np.append(0, cumulative)[np.searchsorted(values, edges[1:], "right")]
    starts = np.append(0, stops[:-1])
    medians = values[np.searchsorted(cumulative, (starts + stops) / 2)]
    # An empty bin has no median, so it takes a point that is inside it.
    inside = np.where(np.isfinite(edges[1:]), edges[1:], np.nextafter(edges[:-1], np.inf))
    return Binning(edges, np.where(stops > starts, medians, inside))


@dataclass(frozen=True, eq=False)
class Curves:
    """B-splines between `knots`, which sum to 1. `kind` is "spline", "periodic" or "linear"."""

    kind: str
    knots: np.ndarray

    @classmethod
    def fit(cls, basis: Smooth, data: Distribution) -> Self:
        """Place the knots."""
        ends = data.values[[0, -1]]
        n_knots = int(np.clip(np.cbrt(data.n_records) / 2, 1, 10))
        if isinstance(basis, Linear):
            return cls("linear", ends)
        if isinstance(basis, Periodic):
            return cls("periodic", np.linspace(0, basis.period, (basis.n_knots or n_knots + 3) + 1))
        if basis.knots is None:
            n_knots = n_knots if basis.n_knots is None else basis.n_knots
            inner = data.quantiles(np.arange(1, n_knots + 1) / (n_knots + 1))
        else:
            inner = np.array(basis.knots)
        trim = min(data.n_records ** (-2 / 3), 0.1) if basis.trim is None else basis.trim
        if trim and len(bulk := data.quantiles(np.array([trim, 1 - trim]))) == 2:
            ends = bulk
        return cls("spline", np.union1d(ends, np.clip(inner, *ends)))

    def __len__(self) -> int:
        return len(self.knots) + {"spline": 2, "periodic": -1, "linear": 0}[self.kind]

    def design(self, values: np.ndarray) -> sparse.csr_array:
        """Evaluate every curve at finite values, over (value, curve)."""
        from scipy import sparse
        from scipy.interpolate import BSpline

        origin, span = self.knots[0], self.knots[-1] - self.knots[0]
        places, knots = (values - origin) / span, (self.knots - origin) / span
        if self.kind == "linear":
            return sparse.csr_array(np.column_stack([1 - places, places]))
        # Values are put inside the knots, and "extrapolate" skips SciPy's slow check of that.
        if self.kind == "spline":
            return BSpline.design_matrix(places.clip(0, 1), np.pad(knots, 3, "edge"), 3, True)
        unrolled = BSpline.design_matrix(
            places % 1, np.arange(-3, len(self) + 4) / len(self), 3, True
        )
        parts = unrolled.data, unrolled.indices % len(self), unrolled.indptr
        return sparse.csr_array(parts, (len(values), len(self)))

    def describe(self) -> str:
        """Give the words for a repr."""
        low, high = self.knots[[0, -1]]
        if self.kind == "periodic":
            return f"periodic spline, {len(self)} knots, period {high:g}"
        inner = f", {len(self.knots) - 2} inner knots" if self.kind == "spline" else ""
        return f"{self.kind}{inner}, from {low:g} to {high:g}"
