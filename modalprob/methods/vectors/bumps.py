"""Gaussian bumps at sampled records, under a distance that is fitted to the features' gradients."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...bases.columns import Columns
from ...solvers.whitening import whitener
from .encoding import Encoding

# Distances are taken along at most so many principal axes of the inputs.
_MOST_AXES = 512
_RECORDS_FOR_AXES, _RECORDS_FOR_WIDTH = 2000, 300
# This keeps the penalty definite where centres nearly coincide.
_JITTER = 1e-6


@dataclass(frozen=True, eq=False)
class Bumps(Columns):
    """exp(−‖u − c‖² / 2) at each of the `centres` c, where u = encoded row @ `projection`."""

    encoding: Encoding
    projection: np.ndarray
    centres: np.ndarray

    @classmethod
    def of(cls, encoding: Encoding, values: np.ndarray, n_centres: int) -> Bumps:
        """Put bumps at the first of some shuffled records, with all directions alike."""
        if encoding.width <= _MOST_AXES:
            projection = np.eye(encoding.width)
        else:
            rows = encoding.rows(values[:_RECORDS_FOR_AXES])
            projection = rows.T @ whitener(rows @ rows.T, rtol=1e-10)[0][:, -_MOST_AXES:]
        return cls._of_median_width(encoding, projection, values[:n_centres], 1.0)

    @classmethod
    def _of_median_width(
        cls, encoding: Encoding, projection: np.ndarray, values: np.ndarray, width: float
    ) -> Bumps:
        centres = encoding.rows(values) @ projection
        return cls(encoding, projection, centres).widened(width * _median_distance(centres))

    @property
    def width(self) -> int:
        """See `Columns`."""
        return len(self.centres)

    @property
    def bandwidth(self) -> float:
        """The bumps' standard deviation, in median distances between the centres."""
        return 1 / _median_distance(self.centres)

    def rows(self, values: np.ndarray) -> np.ndarray:
        """See `Columns`."""
        return self._at(self._points(values))

    def penalty(self) -> np.ndarray:
        """Return the matrix of the kernel's own norm, which grows with a feature's roughness."""
        return self._at(self.centres) + _JITTER * np.eye(self.width)

    def widened(self, factor: float) -> Bumps:
        """Make the bumps so many times as wide."""
        return replace(self, projection=self.projection / factor, centres=self.centres / factor)

    def centred_on(self, values: np.ndarray) -> Bumps:
        """Put the bumps at these records instead."""
        return replace(self, centres=self._points(values))

    def refitted(self, values: np.ndarray, weights: np.ndarray, coef: np.ndarray) -> Bumps:
        """Take for the metric the square root of Σᵢ E[∇fᵢ ∇fᵢᵀ], for the features with this `coef`.

        Directions along which no feature changes then cease to set records apart.
        """
        outer = sum(g.T * weights @ g for g in self._gradients(values, coef))
        spreads, axes = np.linalg.eigh(outer)
        root = axes * np.sqrt(spreads.clip(0))
        gram = root.T @ (self.projection.T @ self.projection) @ root
        sizes, turn = np.linalg.eigh(gram)
        if not (is_kept := sizes > 1e-12 * sizes[-1]).any():
            return self
        change = root @ turn[:, is_kept] * sizes[is_kept] ** -0.25
        moved = replace(self, projection=self.projection @ change, centres=self.centres @ change)
        return moved.widened(self.bandwidth / moved.bandwidth)

    def squared_slopes(
        self, values: np.ndarray, weights: np.ndarray, coef: np.ndarray
    ) -> np.ndarray:
        """Sum the squared derivatives of the features, over (encoded column, mode)."""
        outers = (g.T * weights @ g for g in self._gradients(values, coef))
        return np.column_stack([np.sum(self.projection @ o * self.projection, 1) for o in outers])

    def _points(self, values: np.ndarray) -> np.ndarray:
        return self.encoding.rows(values) @ self.projection

    def _at(self, points: np.ndarray) -> np.ndarray:
        # With the squared lengths as two more coordinates, one product gives the whole exponent.
        p, c = (np.einsum("ij,ij->i", rows, rows) / -2 for rows in (points, self.centres))
        left = np.column_stack([points, p, np.ones(len(p))])
        exponents = left @ np.column_stack([self.centres, np.ones(len(c)), c]).T
        return np.exp(exponents, out=exponents)

    def _gradients(self, values: np.ndarray, coef: np.ndarray) -> Iterator[np.ndarray]:
        """Yield each feature's gradient with respect to the projected points."""
        bumps = self._at(points := self._points(values))
        for own in coef.T:
            yield bumps @ (self.centres * own[:, None]) - points * (bumps @ own)[:, None]


def _median_distance(points: np.ndarray) -> float:
    """Return that of the pairs that differ, or 1 if none do."""
    points = points[:_RECORDS_FOR_WIDTH]
    lengths = np.sum(points**2, axis=1)
    squares = lengths[:, None] + lengths - 2 * points @ points.T
    squares = squares[squares > 1e-10 * lengths.max(initial=0)]
    return float(np.sqrt(np.median(squares))) if len(squares) else 1.0
