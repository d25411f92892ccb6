"""Matrices that are known by their products: dense, sparse, or either plus a term of low rank.

Controls and batches change a CDM by such a term, so they never make it dense.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from ..core.arrays import batch_counts, dense, runs
from ..sums.products import NARROW, ScaledTable
from ..sums.table import Table
from .blocks import inner, subtract

# The columns of a low-rank term meet the matrix this many at a time, which bounds the memory.
_PANEL = 64


class LinearMap(Protocol):
    """A matrix, acting on blocks of columns.

    Each product leaves its block alone and returns a new array, since the solvers overwrite what
    they get.
    """

    # The lengths of x's and of y's feature vectors.
    shape: tuple[int, int]
    # Roughly, the multiplications in one product with a vector.
    cost: int

    def prepare(self, n_modes: int) -> int:
        """Get ready to be searched for so many modes. Return how many features a step takes."""
        return NARROW

    def forward(self, block: np.ndarray) -> np.ndarray:
        """Return ``matrix @ block``."""

    def backward(self, block: np.ndarray) -> np.ndarray:
        """Return ``matrix.T @ block``."""

    def round_trip(self, block: np.ndarray) -> np.ndarray:
        """Return ``matrix.T @ matrix @ block``, in the precision of `block`."""
        image = self.backward(self.forward(block.astype(float, copy=False)))
        return image.astype(block.dtype, copy=False)

    def to_dense(self) -> np.ndarray:
        """Return the matrix as a new array."""


class LabelMap(LinearMap, Protocol):
    """A map between labels, which can also be turned round and be shared out among them."""

    def transposed(self) -> LabelMap:
        """Swap x and y."""

    def inertias(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the squared norm of each row, and of each column."""


class DenseMap(LabelMap):
    """A matrix that is held whole."""

    def __init__(self, matrix: np.ndarray) -> None:
        self._matrix, self.cost = matrix, matrix.size
        self.shape = matrix.shape[0], matrix.shape[1]

    def forward(self, block: np.ndarray) -> np.ndarray:
        return self._matrix @ block

    def backward(self, block: np.ndarray) -> np.ndarray:
        return self._matrix.T @ block

    def to_dense(self) -> np.ndarray:
        return self._matrix.copy()

    def transposed(self) -> DenseMap:
        return DenseMap(self._matrix.T)

    def inertias(self) -> tuple[np.ndarray, np.ndarray]:
        squares = self._matrix**2
        return squares.sum(axis=1), squares.sum(axis=0)


class SparseMap(LabelMap):
    """A matrix whose non-zero entries are the cells of a table.

    Being positive, it stretches one direction on each side far more than any other. `tops` are
    near those, and are kept out of float32, whose rounding they would rule.
    """

    def __init__(
        self, table: Table, tops: Sequence[np.ndarray], is_transposed: bool = False
    ) -> None:
        self._tops = [top / np.linalg.norm(top) for top in tops]
        self._table, self._is_transposed = table, is_transposed
        self.shape, self.cost = (len(tops[0]), len(tops[1])), table.n_cells
        self._ones = np.ones(table.shape[0]), np.ones(table.shape[1])
        self._products = ScaledTable(table, self._ones, is_transposed)

    def prepare(self, n_modes: int) -> int:
        return self._products.prepare(n_modes)

    def forward(self, block: np.ndarray) -> np.ndarray:
        return self._products.forward(block)

    def backward(self, block: np.ndarray) -> np.ndarray:
        return self._products.backward(block)

    def round_trip(self, block: np.ndarray) -> np.ndarray:
        if block.dtype == np.float64:
            return super().round_trip(block)
        top, image_of_top = self._top_and_image
        along, rest = inner(top, block), block.copy()
        subtract(rest, top, along)
        image = self._products.round_trip(rest)
        subtract(image, image_of_top, -along)
        return image

    def to_dense(self) -> np.ndarray:
        return self._table.to_dense().T if self._is_transposed else self._table.to_dense()

    def transposed(self) -> SparseMap:
        return SparseMap(self._table, self._tops[::-1], not self._is_transposed)

    def inertias(self) -> tuple[np.ndarray, np.ndarray]:
        found = self._table.inertias(self._ones, tuple(map(np.zeros_like, self._ones)))
        return found[::-1] if self._is_transposed else found

    @cached_property
    def _top_and_image(self) -> tuple[np.ndarray, np.ndarray]:
        top = self._tops[1].astype(np.float32)
        return top, self.round_trip(top.astype(float)).astype(np.float32)


@dataclass(eq=False)
class Updated(LabelMap):
    """``inner + left @ right.T``. Either factor may be a SciPy sparse matrix.

    `known_overlap` is ``inner.T @ left``, if the caller has it already.
    """

    inner: LabelMap
    left: Any
    right: Any
    known_overlap: np.ndarray | None = None

    def __post_init__(self) -> None:
        self.shape, self.cost = self.inner.shape, self.inner.cost + self.left.size + self.right.size

    def prepare(self, n_modes: int) -> int:
        return self.inner.prepare(n_modes)

    def forward(self, block: np.ndarray) -> np.ndarray:
        image = self.inner.forward(block)
        image += self.left @ (self.right.T @ block)
        return image

    def backward(self, block: np.ndarray) -> np.ndarray:
        image = self.inner.backward(block)
        image += self.right @ (self.left.T @ block)
        return image

    def round_trip(self, block: np.ndarray) -> np.ndarray:
        """Keep the inner map's single pass. The rest is of low rank, and so is cheap in float64."""
        if block.dtype == np.float64:
            return super().round_trip(block)
        image, half = self.inner.round_trip(block), self._half_of_square
        image += half @ (self.right.T @ block) + self.right @ (half.T @ block)
        return image

    def to_dense(self) -> np.ndarray:
        matrix = self.inner.to_dense()
        matrix += dense(self.left @ self.right.T)
        return matrix

    def transposed(self) -> Updated:
        return Updated(self.inner.transposed(), self.right, self.left)

    def inertias(self) -> tuple[np.ndarray, np.ndarray]:
        rows, columns = self.inner.inertias()
        products = dense(self.right.T @ self.right)
        for panel in _panels(self.right):
            image = 2 * self.inner.forward(dense(self.right[:, panel]))
            image += self.left @ products[:, panel]
            rows += np.sum(dense(self.left[:, panel]) * image, axis=1)
        columns += 2 * np.sum(dense(self.right) * self._half_of_square, axis=1)
        return rows.clip(0), columns.clip(0)

    @cached_property
    def _half_of_square(self) -> np.ndarray:
        """The H for which the update adds ``H @ right.T + right @ H.T`` to the round trip."""
        known = self.known_overlap
        overlap = backward_in_panels(self.inner, self.left) if known is None else known
        return overlap + self.right @ dense(self.left.T @ self.left) / 2


def backward_in_panels(matrix: LinearMap, block: Any) -> np.ndarray:
    """Return ``matrix.T @ block``, where the block may be sparse and wide."""
    return np.hstack([matrix.backward(dense(block[:, panel])) for panel in _panels(block)])


def _panels(block: Any) -> list[slice]:
    return runs(batch_counts(block.shape[1], _PANEL))
