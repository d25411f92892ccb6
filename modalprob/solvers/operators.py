"""What a solver needs to know of a CDM, and how a sparse table provides it."""

from typing import Any, Protocol

import numpy as np

from modalprob_kernels.csr import Csr

from ..core.arrays import is_small
from ..sums.cdm import Cdm
from ..sums.table import Table
from .blocks import inner, subtract
from .linear_maps import DenseMap, LabelMap, LinearMap

# Each side's constant feature as a unit column, or None if its coordinates cannot express it.
Constants = tuple[np.ndarray | None, np.ndarray | None]


class Operator(LinearMap, Protocol):
    """B̃, acting on blocks whose columns are feature vectors √P·f.

    `forward` and `backward` are the two conditional expectations, centred.
    """

    # Each side's constant feature, as a unit column. No mode may have a share of it.
    constants: tuple[np.ndarray, np.ndarray]
    # For each side, 1 if its first coordinate is there only to stand for the constant.
    n_spare: tuple[int, int] = (0, 0)


class TableOperator(Operator, LabelMap):
    """The CDM of a table that has no empty row or column, never formed unless asked for.

    With c = √Q, the CDM is the scaled table applied after the projection ``I − c rootᵀ``, which
    subtracts a feature's mean. Centring comes first so that no large constant has to cancel.
    """

    def __init__(self, cdm: Cdm, is_transposed: bool = False) -> None:
        self._cdm, self._is_transposed = cdm, is_transposed
        self._table, self.cost = cdm.scaled_table(is_transposed), cdm.table.n_cells
        ones = [np.sqrt(metric)[:, None] for metric in self._ordered(cdm.metrics)]
        self._one, self._root = ones[1], self._ordered(cdm.roots)[1][:, None]
        x, y = (one / np.linalg.norm(one) for one in ones)
        self.constants, self.shape = (x, y), (len(x), len(y))

    def prepare(self, n_modes: int) -> int:
        """See `LinearMap`."""
        return self._table.prepare(n_modes)

    def forward(self, block: np.ndarray) -> np.ndarray:
        """Return ``B̃ @ block``."""
        return self._table.forward(_centred(block.copy(), self._one, self._root))

    def backward(self, block: np.ndarray) -> np.ndarray:
        """Return ``B̃.T @ block``."""
        return _centred(self._table.backward(block), self._root, self._one)

    def round_trip(self, block: np.ndarray) -> np.ndarray:
        """Return ``B̃.T @ B̃ @ block``, in the precision of `block`."""
        if block.dtype == np.float64:
            return self.backward(self.forward(block))
        sums = self._table.round_trip(_centred(block.copy(), self._one, self._root))
        return _centred(sums, self._root, self._one)

    def to_dense(self) -> np.ndarray:
        """Return B̃ as a new array."""
        return self._cdm.to_dense().T if self._is_transposed else self._cdm.to_dense()

    def transposed(self) -> LabelMap:
        """Swap x and y."""
        return TableOperator(self._cdm, not self._is_transposed)

    def inertias(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the squared norm of each row, and of each column."""
        return self._ordered(self._cdm.inertias())

    def _ordered(self, pair: Any) -> Any:
        return pair[::-1] if self._is_transposed else pair


def _centred(block: np.ndarray, constant: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Take ``constant @ weights.T @ block`` from `block`, in place."""
    subtract(block, constant.astype(block.dtype), inner(weights.astype(block.dtype), block))
    return block


def map_of(cdm: Cdm) -> LabelMap:
    """Return a table's CDM, which is dense if it is too small to be worth the kernels."""
    is_dense = is_small(cdm.table.shape[0] * cdm.table.shape[1])
    return DenseMap(cdm.to_dense()) if is_dense else TableOperator(cdm)


class MapOperator(Operator):
    """Any matrix between two whitened spaces, such as those of two bases.

    A side that has no constant feature gets a spare coordinate to stand for one.
    """

    def __init__(self, matrix: LinearMap, constants: Constants) -> None:
        self._matrix, self.cost = matrix, matrix.cost
        self.n_spare = int(constants[0] is None), int(constants[1] is None)
        self.shape = matrix.shape[0] + self.n_spare[0], matrix.shape[1] + self.n_spare[1]
        x = np.eye(self.shape[0], 1) if constants[0] is None else constants[0]
        y = np.eye(self.shape[1], 1) if constants[1] is None else constants[1]
        self.constants = x, y

    def prepare(self, n_modes: int) -> int:
        """See `LinearMap`."""
        return self._matrix.prepare(n_modes)

    def forward(self, block: np.ndarray) -> np.ndarray:
        """Return ``B̃ @ block``."""
        return self._padded(self._matrix.forward(block[self.n_spare[1] :]), 0)

    def backward(self, block: np.ndarray) -> np.ndarray:
        """Return ``B̃.T @ block``."""
        return self._padded(self._matrix.backward(block[self.n_spare[0] :]), 1)

    def round_trip(self, block: np.ndarray) -> np.ndarray:
        """Return ``B̃.T @ B̃ @ block``, in the precision of `block`."""
        return self._padded(self._matrix.round_trip(block[self.n_spare[1] :]), 1)

    def to_dense(self) -> np.ndarray:
        """Return B̃ as a new array."""
        return np.pad(self._matrix.to_dense(), [(spare, 0) for spare in self.n_spare])

    def _padded(self, block: np.ndarray, axis: int) -> np.ndarray:
        return np.pad(block, [(1, 0), (0, 0)]) if self.n_spare[axis] else block


class SparseOperator(Operator):
    """``matrix - outer(*roots)`` for a SciPy sparse matrix.

    Each side gets a spare first coordinate to stand for the constant feature.
    """

    def __init__(self, matrix: Any, roots: tuple[np.ndarray, np.ndarray]) -> None:
        self._matrix = matrix = matrix.tocsr()
        self._roots = [np.append(0, root)[:, None] for root in roots]
        indptr, columns = np.append(0, matrix.indptr).astype(np.int64), matrix.indices + 1
        self.shape = matrix.shape[0] + 1, matrix.shape[1] + 1
        self._table = Table(Csr(indptr, columns.astype(np.uint32), matrix.data), self.shape)
        self.cost, self.n_spare = matrix.nnz, (1, 1)
        self.constants = np.eye(self.shape[0], 1), np.eye(self.shape[1], 1)

    def forward(self, block: np.ndarray) -> np.ndarray:
        """Return ``B̃ @ block``."""
        sums = self._table.forward(np.ones(self.shape[0]), block)
        return sums - self._roots[0] * (self._roots[1].T @ block)

    def backward(self, block: np.ndarray) -> np.ndarray:
        """Return ``B̃.T @ block``."""
        sums = self._table.backward(np.ones(self.shape[0]), block)
        return sums - self._roots[1] * (self._roots[0].T @ block)

    def to_dense(self) -> np.ndarray:
        """Return B̃ as a new array."""
        return np.pad(self._matrix.toarray(), (1, 0)) - self._roots[0] * self._roots[1].T
