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
# This keeps the penalty definite where centres nearly coincide, and rounding errors small.
_JITTER = 1e-4
# A direction keeps this share of the largest squared gradient, so a later update can recover it.
_LEAST_GRADIENT = 1e-9
# A bump adds nothing to others that leave less than this share of it.
_REDUNDANT = 1e-4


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
        centres = _distinct(encoding.rows(values[:n_centres])) @ projection
        return cls(encoding, projection, centres).widened(_median_distance(centres))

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
        return replace(self, centres=_distinct(self.encoding.rows(values)) @ self.projection)

    def spread_out(self, most: int) -> Bumps:
        """Keep at `most` so many centres, each the one that those before it explain least.

        This is a pivoted Cholesky factorisation. It suits a regression that has no ridge.
        """
        left, factor, kept = np.ones(self.width), np.zeros((most, self.width)), list[int]()
        while len(kept) < most and left[i := int(np.argmax(left))] > _REDUNDANT:
            column = self._at(self.centres[i : i + 1])[0] - factor[:, i] @ factor
            factor[len(kept)] = column / np.sqrt(left[i])
            left, kept = left - factor[len(kept)] ** 2, [*kept, i]
        return replace(self, centres=self.centres[kept])

    def refitted(self, values: np.ndarray, weights: np.ndarray, coef: np.ndarray) -> Bumps:
        """Take for the metric the square root of Σᵢ E[∇fᵢ ∇fᵢᵀ], for the features with this `coef`.

        Directions along which no feature changes then cease to set records apart.
        """
        outer = sum(g.T * weights @ g for g in self._gradients(values, coef))
        root = np.linalg.cholesky(self.projection.T @ self.projection).T
        sizes, axes = np.linalg.eigh(root @ outer @ root.T)
        if not (largest := sizes.max(initial=0)) > 0:
            return self
        change = np.linalg.solve(root, axes * (sizes / largest + _LEAST_GRADIENT) ** 0.25)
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


def _distinct(rows: np.ndarray) -> np.ndarray:
    """Leave repeats out. Bumps at one place would differ by rounding, which could make a mode."""
    keys = np.sum(rows * np.random.default_rng(0).random(rows.shape[1]), axis=1)
    return rows[np.sort(np.unique(keys, return_index=True)[1])]


def _median_distance(points: np.ndarray) -> float:
    """Return that of the pairs that differ, or 1 if none do."""
    points = points[:_RECORDS_FOR_WIDTH]
    lengths = np.sum(points**2, axis=1)
    squares = lengths[:, None] + lengths - 2 * points @ points.T
    squares = squares[squares > 1e-10 * lengths.max(initial=0)]
    return float(np.sqrt(np.median(squares))) if len(squares) else 1.0
