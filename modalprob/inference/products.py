"""Each unit's sums of products of columns. A resample, or a flip of signs, adds them up anew."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..core.arrays import adder, dense
from ..core.deferred import sparse
from ..core.options import check_dense, fits_dense
from ..inputs.fields import Field
from ..inputs.records import Records
from ..inputs.samples import complete_samples
from .chunked import MOST_UNITS, KeyedSums
from .design import Design
from .expansion import Expansion
from .study import Study

# Up to this many numbers, each unit's products are summed once for all draws.
_MOST_PACKED = 2**25
_BATCH = 2**22
# A sparse matrix that is fuller than this is multiplied more quickly as a dense one.
_DENSE_ENOUGH = 0.08

CrossSums = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class PackedProducts:
    """`sums` has a row for each unit, with the upper triangle of its products."""

    design: Design
    sums: Any
    width: int

    @property
    def weights(self) -> np.ndarray:
        """The weight of each unit."""
        return dense(self._by_column[:, [0]])[:, 0]

    def moments(self, times: np.ndarray) -> np.ndarray:
        """Take each unit so many `times`, over (draw, unit); return (draw, column, column)."""
        return np.take(dense(times @ self.sums), self._places, axis=1)

    def cross(self, left: np.ndarray, right: np.ndarray) -> CrossSums:
        """Return a quicker ``left.T @ moments(times) @ right``."""
        rows, columns = np.flatnonzero(left.any(axis=1)), np.flatnonzero(right.any(axis=1))
        cells = self._places[np.ix_(rows, columns)]
        needed, where = np.unique(cells, return_inverse=True)
        sums, left, right = self._by_column[:, needed], left[rows].T, right[columns]
        where = where.reshape(cells.shape)
        return lambda times: left @ np.take(dense(times @ sums), where, axis=1) @ right

    def by_unit(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Return ``left.T @ products @ right`` for each unit."""
        return self.cross(left, right)(sparse.eye_array(len(self.design), format="csr"))

    @cached_property
    def _places(self) -> np.ndarray:
        return _packing(self.width)

    @cached_property
    def _by_column(self) -> Any:
        return self.sums.tocsc() if sparse.issparse(self.sums) else self.sums


@dataclass(frozen=True, eq=False)
class RowProducts:
    """The same for records so wide that their own `rows` are smaller than their products."""

    design: Design
    rows: np.ndarray

    @property
    def weights(self) -> np.ndarray:
        """See `PackedProducts`."""
        return np.bincount(self.design.unit, self.rows[:, 0] ** 2, len(self.design))

    def moments(self, times: np.ndarray) -> np.ndarray:
        """See `PackedProducts`."""
        return self._sum(self.rows, self.rows, times)

    def cross(self, left: np.ndarray, right: np.ndarray) -> CrossSums:
        """See `PackedProducts`."""
        return partial(self._sum, self.rows @ left, self.rows @ right)

    def by_unit(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """See `PackedProducts`."""
        left, right = self.rows @ left, self.rows @ right
        order = np.argsort(self.design.unit, kind="stable")
        units = np.split(
            order, np.searchsorted(self.design.unit[order], range(1, len(self.design)))
        )
        return np.array([left[rows].T @ right[rows] for rows in units])

    def _sum(self, left: np.ndarray, right: np.ndarray, times: np.ndarray) -> np.ndarray:
        sums = np.empty((len(times), left.shape[1], right.shape[1]))
        for i, factors in enumerate(map(self.design.by_record, times)):
            taken = np.flatnonzero(factors)
            sums[i] = left[taken].T * factors[taken] @ right[taken]
        return sums


Products = PackedProducts | RowProducts


def products_of(study: Study, expansion: Expansion, rng: np.random.Generator) -> Products:
    """Sum up the products of a study's units."""
    width = expansion.width
    design = None if study.is_chunked else study.design.pooled(MOST_UNITS, rng)
    if design is not None:
        first = expansion.rows(study.records.select(np.arange(1)))
        size = min(len(design) * width**2, len(design.unit) * first.size**2) // 2
        if not fits_dense(3, size) or (size > _MOST_PACKED and not sparse.issparse(first)):
            check_dense("Resampling", (3, len(design.unit), width), "Use fewer features")
            return RowProducts(design, dense(expansion.rows(study.records)))
    design, sums = study.sum_by_unit(partial(_sum_products, expansion), rng, design)
    if sparse.issparse(sums):
        size = sums.shape[0] * sums.shape[1]
        is_full = _DENSE_ENOUGH * size < sums.nnz and size <= _MOST_PACKED and fits_dense(3, size)
        sums = sums.toarray() if is_full else sparse.csr_array(sums)
    return PackedProducts(design, sums, width)


def squared_moments(expansion: Expansion, total: float, records: Records[Any]) -> np.ndarray:
    """Sum the products of all records, each times the square of its share of the `total` weight."""
    records = complete_samples(records) if isinstance(records.variables[0], Field) else records
    if not len(records):
        return np.zeros((expansion.width, expansion.width))
    squared = replace(records, weights=(records.masses / total) ** 2)
    sums = _sum_products(expansion, squared, np.zeros(len(records), int), 1)
    return dense(sums)[0, _packing(expansion.width)]


def draws_per_batch(work: int, most: int = 256) -> int:
    """Return how many draws make a batch of a modest size, if each takes `work` numbers."""
    return int(np.clip(_BATCH // work, 1, most))


def _sum_products(
    expansion: Expansion, records: Records[Any], unit: np.ndarray, n_units: int
) -> Any:
    order, parts = np.argsort(unit, kind="stable"), []
    first = expansion.rows(records.select(order[:1]))
    if sparse.issparse(first):
        size, step = min(n_units * expansion.width**2, len(unit) * first.size**2), first.size**2
    else:
        size, step = n_units * expansion.width**2, first.size
    check_dense("Resampling", (size,), "Use fewer features, or call .compute() on the records")
    for rows in np.array_split(order, min(len(order), 1 + len(order) * step // _BATCH)):
        keys, local = np.unique(unit[rows], return_inverse=True)
        parts.append(KeyedSums(keys, _pack(expansion.rows(records.select(rows)), local)))
    found = KeyedSums.merge(parts)
    if len(found.keys) == n_units:
        return found.sums
    return adder(found.keys, np.ones(len(found.keys)), n_units) @ found.sums


def _pack(rows: Any, unit: np.ndarray) -> Any:
    """Sum the products of rows that are sorted by unit, and keep their upper triangles."""
    n_units, width = int(unit[-1]) + 1, rows.shape[1]
    if not sparse.issparse(rows):
        upper = np.ravel_multi_index(np.triu_indices(width), (width, width))
        sums, pieces = np.empty((n_units, len(upper))), np.flatnonzero(np.diff(unit)) + 1
        for out, piece in zip(sums, np.split(rows, pieces), strict=True):
            np.take(piece.T @ piece, upper, out=out)
        return sums
    # Each unit gets columns of its own, so that one product gives the matrices of all.
    own_columns = rows.indices + width * np.repeat(unit, np.diff(rows.indptr))
    apart = sparse.csr_array((rows.data, own_columns, rows.indptr), (len(unit), n_units * width))
    cells = (apart.T.tocsr() @ rows).tocoo()
    owner, column = np.divmod(cells.row, width)
    kept = column <= cells.col
    places = owner[kept], _place(column[kept].astype(np.int64), cells.col[kept], width)
    return sparse.csr_array((cells.data[kept], places), (n_units, width * (width + 1) // 2))


def _packing(width: int) -> np.ndarray:
    """Return where each cell of a symmetric matrix is in its flat upper triangle."""
    low, high = np.minimum.outer(*[np.arange(width)] * 2), np.maximum.outer(*[np.arange(width)] * 2)
    return _place(low, high, width)


def _place(low: np.ndarray, high: np.ndarray, width: int) -> np.ndarray:
    return low * (2 * width - low - 1) // 2 + high
