"""The orthonormal features of x and y in a batch of cells, once the controls are regressed out."""

from collections.abc import Iterable
from enum import IntEnum
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from ...core.arrays import ratio
from ...core.deferred import kernels
from ...core.options import check_dense
from .functions import CellFunctions


class Group(IntEnum):
    """The sets of functions that get features. A side's line is its own value, clipped."""

    CONTROLS = 0
    X = 1
    Y = 2
    X_LINE = 3
    Y_LINE = 4


class BatchFunctions(NamedTuple):
    """The functions of a batch of cells.

    `sides` are in the order of `Group`, and have lines only under controls. `weights` may have one
    row for all cells.
    """

    controls: list[CellFunctions]
    sides: list[CellFunctions]
    weights: np.ndarray

    @property
    def size(self) -> int:
        """The number of functions. Without controls, a constant comes first in their place."""
        return sum(variable.size for variable in self.controls + self.sides) + (not self.controls)

    def of_cells(self, cells: slice) -> "BatchFunctions":
        """Return the functions of some of the cells."""
        return BatchFunctions(
            [variable.of_cells(cells) for variable in self.controls],
            [variable.of_cells(cells) for variable in self.sides],
            self.weights if len(self.weights) == 1 else self.weights[cells],
        )


class CellFeatures:
    """Each cell's features: linear combinations of its functions, orthonormal under its weights."""

    def __init__(self, functions: BatchFunctions, n_cells: int) -> None:
        check_dense(
            "The moments of a cell", (4, functions.size, functions.size), "Use smaller bases"
        )
        self.functions, self._variables = functions, functions.controls + functions.sides
        self._starts = np.cumsum(
            [not functions.controls, *(variable.size for variable in self._variables)]
        )
        self._bounds = np.append(0, self._starts[len(functions.controls) :])
        self._moments = self._sum_moments(n_cells)
        self._coef = np.zeros_like(self._moments)
        self.ranks = np.empty((n_cells, len(self._bounds) - 1), np.int64)
        kernels.moments.orthonormalise(self._moments, self._bounds, self._coef, self.ranks)

    def sigma(self, n_modes: int) -> np.ndarray:
        """Return the canonical correlations, and NaN for the modes that a cell lacks."""
        x, y = (self._coef[:, self._rows(g, self.ranks[:, g].max())] for g in (Group.X, Group.Y))
        found = singular_values(x @ self._moments @ y.mT)[:, :n_modes]
        sigma = np.full((len(found), n_modes), np.nan)
        sigma[:, : found.shape[1]] = found
        n_available = self.ranks[:, [Group.X, Group.Y]].min(axis=1, keepdims=True)
        return np.where(np.arange(n_modes) < n_available, sigma, np.nan)

    def share_left(self, line: Group) -> np.ndarray:
        """Return the share of a line's variance that the controls leave; NaN if it has none."""
        own = self._rows(line, 2)
        moments, scale = self._moments[:, own, own], np.abs(self._coef[:, own.start, own]).max(1)
        determinant = moments[:, 0, 0] * moments[:, 1, 1] - moments[:, 0, 1] ** 2
        variance = ratio(determinant, moments.sum(axis=(1, 2)))
        return np.where(variance > 0, ratio(np.ones(len(scale)), scale**2 * variance), np.nan)

    def coefficients(self, cell: int, side: Group) -> np.ndarray:
        """Return features over (feature, function of that side), if there are no controls."""
        coef = self._coef[cell, self._rows(side, self.ranks[cell, side])]
        return coef[:, self._bounds[side] : self._bounds[side + 1]] + coef[:, :1]

    def evaluate(self, cell: int, group: Group, records: np.ndarray) -> np.ndarray:
        """Return a group's features at complete records, over (record, feature)."""
        coef = self._coef[cell, self._rows(group, self.ranks[cell, group])].T.copy()
        n_controls = len(self.functions.controls)
        own = [n_controls + group - 1] if group else []
        values = self._combine(cell, coef, [*range(n_controls), *own], records)
        return values if n_controls else values + coef[0]

    def predict(self, cell: int, line: Group, records: np.ndarray) -> np.ndarray:
        """Return what the controls predict of a line, up to an offset and a positive factor."""
        start = self._bounds[line]
        coef = self._coef[cell, start]
        predicted = self._combine(cell, coef[:, None], range(len(self.functions.controls)), records)
        return predicted[:, 0] * np.sign(coef[start] - coef[start + 1])

    def _combine(
        self, cell: int, coef: np.ndarray, places: Iterable[int], records: np.ndarray
    ) -> np.ndarray:
        values = np.zeros((len(records), coef.shape[1]))
        for place in places:
            firsts, curves = self._variables[place].at(cell, records)
            own = coef[self._starts[place] :]
            if not len(curves):
                values += own.take(firsts, 0)
                continue
            for offset in range(4):
                values += curves[:, offset, None] * own[offset:].take(firsts, 0)
        return values

    def _rows(self, group: Group, n_rows: int | np.integer) -> slice:
        return slice(self._bounds[group], self._bounds[group] + n_rows)

    def _sum_moments(self, n_cells: int) -> np.ndarray:
        moments, weights = np.zeros((n_cells, *[self.functions.size] * 2)), self.functions.weights
        n_controls = len(self.functions.controls)
        for i, j in combinations_with_replacement(range(len(self._variables)), 2):
            if n_controls <= i < j and j >= n_controls + 2:
                continue  # a line needs its products only with itself and the controls
            a, b = self._variables[i], self._variables[j]
            sums = np.zeros((max(len(a.firsts), len(b.firsts), len(weights)), a.size, b.size))
            kernels.moments.sum_products(*a[:3], *b[:3], weights, sums)
            rows, columns = slice(*self._starts[i : i + 2]), slice(*self._starts[j : j + 2])
            moments[:, rows, columns], moments[:, columns, rows] = sums, sums.mT
        if not n_controls:  # the functions of y sum to the constant
            of_y = slice(self._bounds[Group.Y], None)
            moments[:, 0] = moments[:, :, 0] = moments[:, of_y].sum(axis=1)
            moments[:, 0, 0] = moments[:, 0, of_y].sum(axis=1)
        return moments


def singular_values(matrices: np.ndarray) -> np.ndarray:
    """Return the singular values of a stack of correlation matrices, largest first."""
    wide = matrices if matrices.shape[1] <= matrices.shape[2] else matrices.mT
    squares = np.empty(wide.shape[:2])
    if squares.size:
        kernels.moments.squared_singular_values(wide @ wide.mT.copy(), squares)
    return np.sqrt(squares.clip(0, 1))
