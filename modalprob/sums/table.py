"""An unlabelled sparse table of counts.

Large tables go through the kernels. Small ones use NumPy, which finishes them long before Numba
would have loaded.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from modalprob_kernels.csr import Csr, offsets

from ..core.arrays import is_small, recoding
from ..core.deferred import kernels, sparse
from ..core.options import n_threads
from ..inputs.sample import Sample


@dataclass(frozen=True, eq=False)
class Table:
    """The positive cells of a table. Its arrays are never changed, so tables may share them."""

    csr: Csr
    shape: tuple[int, int]

    @classmethod
    def from_codes(
        cls, x: np.ndarray, y: np.ndarray, weights: np.ndarray | None, shape: tuple[int, int]
    ) -> Self:
        """Add up `weights`, or ones, by pairs of codes. A code of −1 leaves its record out."""
        if min(x.min(initial=0), y.min(initial=0)) < 0 or not (weights is None or weights.all()):
            keep = (x >= 0) & (y >= 0) & (True if weights is None else weights > 0)
            x, y, weights = x[keep], y[keep], None if weights is None else weights[keep]
        return cls.from_complete_codes(x, y, weights, shape)

    @classmethod
    def from_complete_codes(
        cls, x: np.ndarray, y: np.ndarray, weights: np.ndarray | None, shape: tuple[int, int]
    ) -> Self:
        """Do as `from_codes`, where no code is −1 and no weight is zero."""
        if is_small(len(x)):
            cells, cell_of_record = np.unique(x.astype(np.int64) * shape[1] + y, False, True)
            rows, columns = np.divmod(cells, shape[1])
            return cls._from_sorted(rows, columns, np.bincount(cell_of_record, weights), shape)
        weights = None if weights is None else np.asarray(weights, np.float64)
        return cls(kernels.count.count_pairs(x, y, weights, shape, n_threads()), shape)

    @classmethod
    def from_dense(cls, counts: np.ndarray) -> Self:
        """Keep the non-zero cells of a float64 matrix."""
        shape = counts.shape[0], counts.shape[1]
        if is_small(counts.size):
            rows, columns = np.nonzero(counts)
            return cls._from_sorted(rows, columns, counts[rows, columns], shape)
        return cls(kernels.count.compress(counts, n_threads()), shape)

    @classmethod
    def from_scipy(cls, matrix: Any) -> Self:
        """Copy a SciPy sparse matrix."""
        if matrix.format == "csr" and matrix.has_canonical_format and matrix.data.all():
            indptr, columns = matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32)
            return cls(Csr(indptr, columns, matrix.data.astype(float)), matrix.shape)
        cells = matrix.tocoo()
        return cls.from_codes(cells.row, cells.col, cells.data.astype(float), matrix.shape)

    @classmethod
    def _from_sorted(
        cls, rows: np.ndarray, columns: np.ndarray, values: np.ndarray, shape: tuple[int, int]
    ) -> Self:
        indptr = offsets(np.bincount(rows, minlength=shape[0]))
        return cls(Csr(indptr, columns.astype(np.uint32), values.astype(float)), shape)

    @property
    def n_cells(self) -> int:
        """The number of non-zero cells."""
        return len(self.csr.values)

    @cached_property
    def margins(self) -> tuple[np.ndarray, np.ndarray]:
        """The sums of the rows and of the columns."""
        if is_small(self.n_cells):
            rows, columns, values = self.cells()
            n_rows, n_columns = self.shape
            return np.bincount(rows, values, n_rows), np.bincount(columns, values, n_columns)
        return kernels.cdm.margins(self.csr, self.shape[1], n_threads())

    @cached_property
    def total(self) -> float:
        """The sum of all cells."""
        with np.errstate(over="ignore"):
            return float(self.margins[0].sum())

    @property
    def support(self) -> tuple[np.ndarray, np.ndarray]:
        """The positions of the rows and of the columns that are not empty."""
        return np.flatnonzero(self.margins[0]), np.flatnonzero(self.margins[1])

    @property
    def most_modes(self) -> int:
        """The number of modes that the table has."""
        return min(map(len, self.support)) - 1

    @cached_property
    def largest_count(self) -> float:
        """The largest cell if all are whole numbers, and otherwise infinity."""
        values = self.csr.values
        if is_small(self.n_cells):
            return float(values.max(initial=0)) if (values == np.floor(values)).all() else np.inf
        return kernels.cdm.largest_count(values, n_threads())

    def sample(self) -> Sample:
        """Take whole numbers for counts of records, and anything else for weights."""
        if self.total < 2**53 and self.largest_count < np.inf:
            return Sample.of_records(int(self.total), None)
        return Sample(None, None, True)

    def cells(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the row, column and value of each non-zero cell."""
        rows = np.repeat(np.arange(self.shape[0], dtype=np.int32), np.diff(self.csr.indptr))
        return rows, self.csr.columns.view(np.int32), self.csr.values

    def find_cells(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return each pair's position among the non-zero cells, or −1 where its cell is zero."""
        cells = pd.Index(np.ravel_multi_index(self.cells()[:2], self.shape))
        return cells.get_indexer(np.ravel_multi_index((rows, columns), self.shape))

    def to_dense(self) -> np.ndarray:
        """Return all cells."""
        rows, columns, values = self.cells()
        dense = np.zeros(self.shape)
        dense[rows, columns] = values
        return dense

    def to_scipy(self) -> sparse.csr_array:
        """Return a copy as a SciPy array. Its columns are not sorted."""
        indptr, columns, values = self.csr
        index = np.int32 if self.n_cells <= np.iinfo(np.int32).max else np.int64
        arrays = values.copy(), columns.astype(index), indptr.astype(index)
        return sparse.csr_array(arrays, self.shape)

    def transpose(self) -> Table:
        """Swap rows and columns."""
        shape = self.shape[1], self.shape[0]
        if is_small(self.n_cells):
            rows, columns, values = self.cells()
            return Table.from_codes(columns, rows, values, shape)
        return Table(kernels.count.transpose(self.csr, self.shape[1], n_threads()), shape)

    def recode(self, row_codes: np.ndarray, column_codes: np.ndarray) -> Table:
        """Give rows and columns new codes, adding up those that share one and dropping −1."""
        rows, columns, values = self.cells()
        shape = int(row_codes.max(initial=-1)) + 1, int(column_codes.max(initial=-1)) + 1
        return Table.from_codes(row_codes[rows], column_codes[columns], values, shape)

    def with_values(self, values: np.ndarray) -> Table:
        """Put other values in the non-zero cells, dropping those that become zero."""
        kept = values > 0
        indptr = offsets(kept)[self.csr.indptr]
        return Table(Csr(indptr, self.csr.columns[kept], values[kept].astype(float)), self.shape)

    def margins_by_batch(self, batch: np.ndarray, n_batches: int) -> np.ndarray:
        """Return the sums over (batch, column), given the `batch` of each row."""
        shape = n_batches, self.shape[1]
        if not is_small(self.n_cells):
            return kernels.batches.margins(self.csr, batch, shape, n_threads())
        rows, columns, values = self.cells()
        places = np.ravel_multi_index((batch[rows], columns), shape)
        return np.bincount(places, values, n_batches * self.shape[1]).reshape(shape)

    def scaled_by_batch(
        self, batch: np.ndarray, row_scale: np.ndarray, column_scales: np.ndarray
    ) -> Table:
        """Multiply each cell by the scale of its row, and by that of its column in its batch."""
        if is_small(self.n_cells):
            rows, columns, values = self.cells()
            values = values * row_scale[rows] * column_scales[batch[rows], columns]
            return Table(self.csr._replace(values=values), self.shape)
        csr = kernels.batches.scale(self.csr, batch, row_scale, column_scales, n_threads())
        return Table(csr, self.shape)

    def resized(self, shape: tuple[int, int]) -> Table:
        """Add empty rows and columns at the ends."""
        indptr = np.pad(self.csr.indptr, (0, shape[0] - self.shape[0]), "edge")
        return Table(self.csr._replace(indptr=indptr), shape)

    def without_empty_labels(self) -> Table:
        """Close up the empty rows and columns."""
        rows, columns = self.support
        if (len(rows), len(columns)) == self.shape:
            return self
        csr = self.csr._replace(indptr=np.append(self.csr.indptr[rows], self.n_cells))
        if len(columns) < self.shape[1]:
            csr = csr._replace(columns=_looked_up(recoding(columns, self.shape[1]), csr.columns))
        table = Table(csr, (len(rows), len(columns)))
        vars(table)["margins"] = self.margins[0][rows], self.margins[1][columns]
        return table

    def forward(self, row_scale: np.ndarray, block: np.ndarray) -> np.ndarray:
        """Return ``diag(row_scale) @ table @ block``."""
        return kernels.power.forward(self.csr, row_scale, block, n_threads())

    def backward(self, row_scale: np.ndarray, block: np.ndarray) -> np.ndarray:
        """Return ``table.T @ diag(row_scale) @ block``."""
        return kernels.power.backward(self.csr, row_scale, block, self.shape[1], n_threads())

    def inertias(self, scales: Any, roots: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the squared norms of the rows and columns of a `Cdm` with these factors."""
        return kernels.cdm.inertias(self.csr, scales, roots, n_threads())

    def mutual_information(self) -> float:
        """Return I(X;Y) in nats."""
        rows, columns, values = self.cells()
        pointwise = np.log(values / self.margins[0][rows] / (self.margins[1] / self.total)[columns])
        return max(float(pointwise @ (values / self.total)), 0.0)


def _looked_up(codes: np.ndarray, columns: np.ndarray) -> np.ndarray:
    if is_small(len(columns)):
        return codes.view(np.uint32)[columns]
    return kernels.encode.look_up(columns, np.uint32(0), codes, n_threads()).view(np.uint32)
