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
from .weights import factors_of_levels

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
        return self._spectrum(self._y_features, self._weights)

    def information(self) -> float:
        """Return the mutual information of the codes."""
        weights, labels, levels = self._weights / self._weights.sum(), self._labels, self._levels
        cells = np.unique(labels * np.int64(levels.max() + 1) + levels, return_inverse=True)[1]
        p, px, py = (np.bincount(codes, weights)[codes] for codes in (cells, labels, levels))
        return max(float(weights @ np.log(p / (px * py))), 0.0)

    @property
    def _needs_exchange(self) -> bool:
        """Flips keep each label's mass, which varies with y if the weights do."""
        return True

    def _flip(self, blocks: np.ndarray, signs: np.ndarray) -> np.ndarray:
        flipped = (self._y_features * row[blocks, None] for row in signs)
        return np.array([self._spectrum(y, self._weights).max(initial=0) for y in flipped])

    def _exchange(self, draws: Iterable[np.ndarray]) -> np.ndarray:
        factors = factors_of_levels(self._levels, self._weights)[self._levels]
        y, rest = self._y_features, self._weights / factors
        return np.array([self._spectrum(y[d], rest * factors[d]).max(initial=0) for d in draws])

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

    def _spectrum(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the canonical correlations of the labels with `y`, given the controls."""
        labels, weighted = self._labels, self._controls * weights[:, None]
        scales = weights / np.sqrt(np.bincount(labels, weights))[labels]
        indicators = sparse.csc_array((scales, labels, np.arange(len(labels) + 1)))
        root, _ = whitener(self._controls.T @ weighted, atol=_ABSENT)
        control_sums, fitted = indicators @ self._controls @ root, root.T @ (weighted.T @ y)
        y_root, _ = whitener((y.T * weights) @ y - fitted.T @ fitted, atol=_ABSENT)
        sums = (indicators @ y - control_sums @ fitted) @ y_root
        # Beside the labels, y is projected on what they leave of the controls.
        left, shared = whitener(np.eye(len(fitted)) - control_sums.T @ control_sums, atol=_ABSENT)
        further = left.T @ (control_sums.T @ sums)
        squares = np.linalg.eigvalsh(sums.T @ sums + further.T @ further)[::-1]
        return np.sqrt(squares.clip(0, 1))[: len(sums) - shared.shape[1]]
