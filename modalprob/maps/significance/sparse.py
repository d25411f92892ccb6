"""σ and its null distribution for an x with too many labels for a table.

Only the sums of y's few features over each label are needed, so the cost is linear in the records.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...core.deferred import sparse
from ...core.options import check_dense
from ...solvers.whitening import whitener
from ..features.orthonormal import Group
from .nulls import CellNull

_ABSENT = 1e-9
# A record has this many copies of its features, and further numbers for its signs and its label.
_COPIES, _FURTHER = 4, 32


@dataclass(kw_only=True)
class SparseCell(CellNull):
    """A cell whose `features` leave x out. `x` and `y` are codes, or bins, of the whole series."""

    x: np.ndarray
    y: np.ndarray

    # Neighbours may have one label, and a shared sign would keep its effect.
    most_signs = np.inf

    def __post_init__(self) -> None:
        super().__post_init__()
        width = _COPIES * int(self.features.ranks[self.cell, [Group.CONTROLS, Group.Y]].sum())
        shape = len(self.records), width + _FURTHER
        check_dense("Ranking a column of many labels", shape, "Give the target fewer levels")
        self._labels, self._levels = self.x[self.records], self.y[self.records]
        self._masses = np.bincount(self._labels, self._weights)

    def sigma(self) -> np.ndarray:
        """Return all σ, largest first."""
        return self._regression.sigma(self._y_features)

    def information(self) -> float:
        """Return the mutual information of the codes."""
        weights, labels, levels = self._weights / self._weights.sum(), self._labels, self._levels
        cells = np.unique(labels * np.int64(levels.max() + 1) + levels, return_inverse=True)[1]
        p, px, py = (np.bincount(codes, weights)[codes] for codes in (cells, labels, levels))
        return max(float(weights @ np.log(p / (px * py))), 0.0)

    @cached_property
    def _needs_exchange(self) -> bool:
        """Flips keep each label's mass, which varies with y if the weights do."""
        return self.groups is not None or bool(np.ptp(self._y_factors))

    def _flip(self, blocks: np.ndarray, signs: np.ndarray) -> np.ndarray:
        flipped = (self._y_features * row[blocks, None] for row in signs)
        return np.array([self._regression.sigma(y).max(initial=0) for y in flipped])

    def _exchange(self, draws: Iterable[np.ndarray]) -> np.ndarray:
        factors, regression, found = self._y_factors, self._regression, []
        for donors in draws:
            if np.ptp(factors):
                weights = self._weights / factors * factors[donors]
                regression = _OnLabels(self._labels, self._controls, weights)
            found.append(regression.sigma(self._y_features.take(donors, 0)).max(initial=0))
        return np.array(found)

    def _functions_of_x(self) -> tuple[np.ndarray, np.ndarray, int]:
        return self._labels, np.empty((0, 4)), len(self._masses)

    def _whiten_x(self, sums: np.ndarray) -> np.ndarray:
        return sums / np.sqrt(self._masses)[:, None]

    @cached_property
    def _y_features(self) -> np.ndarray:
        return self.features.evaluate(self.cell, Group.Y, self.records)

    @cached_property
    def _controls(self) -> np.ndarray:
        return self.features.evaluate(self.cell, Group.CONTROLS, self.records)

    @cached_property
    def _regression(self) -> "_OnLabels":
        return _OnLabels(self._labels, self._controls, self._weights)

    def _y_levels(self) -> np.ndarray:
        return self._levels


class _OnLabels:
    """A weighted regression on the labels' indicators, given controls that span the constant."""

    def __init__(self, labels: np.ndarray, controls: np.ndarray, weights: np.ndarray) -> None:
        scales = weights / np.sqrt(np.bincount(labels, weights))[labels]
        self._indicators = sparse.csc_array((scales, labels, np.arange(len(labels) + 1)))
        controls = controls @ whitener((controls.T * weights) @ controls, atol=_ABSENT)[0]
        self._weights, self._weighted_controls = weights, controls.T * weights
        self._control_sums = sums = self._indicators @ controls
        # Beside the labels, y is projected on what they leave of the controls.
        left, shared = whitener(np.eye(sums.shape[1]) - sums.T @ sums, atol=_ABSENT)
        self._further, self._rank = left.T @ sums.T, len(sums) - shared.shape[1]

    def sigma(self, y: np.ndarray) -> np.ndarray:
        """Return the partial canonical correlations of the labels with the columns of `y`."""
        fitted = self._weighted_controls @ y
        root, _ = whitener((y.T * self._weights) @ y - fitted.T @ fitted, atol=_ABSENT)
        sums = self._indicators @ y - self._control_sums @ fitted
        further = self._further @ sums
        squares = np.linalg.eigvalsh(root.T @ (sums.T @ sums + further.T @ further) @ root)
        return np.sqrt(squares[::-1].clip(0, 1))[: self._rank]
