"""The Burt matrix: the tables of every pair of variables, as blocks of one sparse matrix.

Indicators are counted, and any other `Columns` are multiplied.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..core.arrays import adder, dense, is_small, runs
from ..core.deferred import kernels, sparse
from ..core.options import check_dense, n_threads
from ..inputs.records import AnyRecords, Records
from ..inputs.sample import Sample
from ..inputs.variables import Variable
from .table import Table

# Records are taken this many at a time: few where their curves are made dense, and else many.
_DENSE_BATCH, _SPARSE_BATCH = 2**14, 2**18
# A strip is counted densely if it has at most this many cells for each pair of labels to count.
_DENSE_ENOUGH = 2
# This many records are noted at each end of a continuous variable, as possible outliers.
N_EXTREMES = 3


@dataclass(frozen=True, eq=False)
class Burt:
    """Weighted sums of products of the `variables`' columns, as an `upper` triangle.

    `sums` has their products with the constant. `extremes` holds the least and greatest values of
    each continuous variable, over their weights.
    """

    upper: sparse.csr_array
    sums: np.ndarray
    total: float
    sample: Sample
    n_with_weight: int
    extremes: dict[int, np.ndarray]
    variables: Sequence[Variable] = ()

    @classmethod
    def of(cls, records: AnyRecords) -> Burt:
        """Sum up the records. The variables' labels do not travel with the sums of each chunk."""
        burt = records.add_up(_sum_up)
        sample = replace(burt.sample, n_missing=records.n_missing)
        return replace(burt, sample=sample, variables=records.variables)

    @cached_property
    def moments(self) -> sparse.csr_array:
        """The whole matrix, as means over the records."""
        moments = (self.upper + sparse.triu(self.upper, 1).T).tocsr()
        moments.data /= self.total
        return moments

    @cached_property
    def columns(self) -> list[slice]:
        """Where each variable's columns are. The categorical variables come first."""
        order = sorted(range(len(self.variables)), key=lambda i: self.variables[i].is_smooth)
        places = runs(self.variables[i].columns.width for i in order)
        return [places[i] for i in np.argsort(order)]

    def marginal(self, position: int) -> np.ndarray:
        """Return the mean of each of a variable's columns, which for a label is its mass."""
        return self.sums[self.columns[position]] / self.total

    def block(self, first: int, second: int) -> sparse.csr_array:
        """Return the moments of one variable's columns with another's."""
        return self.moments[self.columns[first], self.columns[second]]

    def __add__(self, other: Burt) -> Burt:
        upper, sums = self.upper + other.upper, self.sums + other.sums
        total = self.total + other.total
        sample, n_with_weight = self.sample + other.sample, self.n_with_weight + other.n_with_weight
        ends = {i: _extremes(*np.hstack([e, other.extremes[i]])) for i, e in self.extremes.items()}
        return Burt(upper, sums, total, sample, n_with_weight, ends, self.variables)


def _sum_up(records: Records[Variable]) -> Burt:
    variables, weights = records.variables, records.weights
    weights = None if weights is None else np.require(weights, float, ["C", "W"])
    mass = np.broadcast_to(1.0, len(records)) if weights is None else weights
    smooth = {i: variable.values for i, variable in enumerate(variables) if variable.is_smooth}
    extremes = {i: _extremes(values, mass) for i, values in smooth.items() if values.ndim == 1}
    is_smooth_pair = len(variables) == 2 and smooth
    upper, sums = _sum_pair(variables, mass) if is_smooth_pair else _sum_many(variables, weights)
    n_with_weight = len(records) if weights is None else int(np.count_nonzero(weights))
    return Burt(upper, sums, records.total, records.sample, n_with_weight, extremes)


def _extremes(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    if len(values) <= 2 * N_EXTREMES:
        return np.stack([values, weights])
    ends = np.argpartition(values, [N_EXTREMES, -N_EXTREMES])[np.r_[:N_EXTREMES, -N_EXTREMES:0]]
    return np.stack([values[ends], weights[ends]])


def _sum_pair(variables: Sequence[Variable], weights: np.ndarray) -> tuple[Any, np.ndarray]:
    """Multiply sparse columns, which for two variables is quicker than the kernels."""
    ordered, blocks = sorted(variables, key=lambda variable: variable.is_smooth), [0, 0, 0]
    sums = np.zeros(sum(variable.columns.width for variable in ordered))
    for start in range(0, len(weights), _SPARSE_BATCH):
        rows = slice(start, start + _SPARSE_BATCH)
        first, second = (sparse.csr_array(v.columns.rows(v.values[rows])) for v in ordered)
        roots = np.sqrt(weights[rows])
        for columns in (first, second):
            columns.data *= np.repeat(roots, np.diff(columns.indptr))
        products = first.T @ first, first.T @ second, second.T @ second
        blocks = list(map(operator.add, blocks, products))
        sums += np.append(roots @ first, roots @ second)
    return sparse.triu(sparse.block_array([blocks[:2], [None, blocks[2]]]), format="csr"), sums


def _sum_many(variables: Sequence[Variable], weights: np.ndarray | None) -> tuple[Any, np.ndarray]:
    _check_size([variable.columns.width for variable in variables], len(variables[0].values))
    labelled = [variable for variable in variables if not variable.is_smooth]
    smooth = [variable for variable in variables if variable.is_smooth]
    sizes: list[int] = []
    codes, gap_columns = [], []
    for variable in labelled:
        values, size = variable.values, len(variable.alphabet)
        if (gaps := variable.gaps()) is not None:  # count them in a column that is dropped below
            gap_columns.append(sum(sizes) + size)
            values, size = np.where(gaps, size, values), size + 1
        codes.append(np.require(values, np.int32, ["C", "W"]))
        sizes.append(size)
    strips = [sparse.csr_array((0, sum(sizes)))]
    for i, place in enumerate(runs(sizes)):
        strip = _strip(codes[i:], sizes[i:], weights).to_scipy()
        cells = strip.data, strip.indices + place.start, strip.indptr
        strips.append(sparse.csr_array(cells, (sizes[i], sum(sizes))))
    upper = sparse.vstack(strips, "csr")
    sums = upper.diagonal()
    if smooth:
        by_label, products, curve_sums = _curve_sums(smooth, codes, sizes, weights)
        corner, sums = sparse.coo_array(np.triu(products)), np.append(sums, curve_sums)
        upper = sparse.block_array([[upper, by_label], [None, corner]], format="csr")
    if not gap_columns:
        return upper, sums
    kept = np.delete(np.arange(len(sums)), gap_columns)
    return upper[kept][:, kept], sums[kept]


def _check_size(widths: list[int], n_records: int) -> None:
    cells = sum(int(np.minimum(np.multiply(widths, width), n_records).sum()) for width in widths)
    check_dense("The Burt matrix", (4, cells), "Use fewer variables, or pool rare labels")


def _strip(codes: list[np.ndarray], sizes: list[int], weights: np.ndarray | None) -> Table:
    n_pairs, shape = len(codes) * len(codes[0]), (sizes[0], sum(sizes))
    if not is_small(n_pairs) and shape[0] * shape[1] <= _DENSE_ENOUGH * n_pairs:
        return Table.from_dense(kernels.burt.count_strip(codes, sizes, weights, n_threads()))
    others = np.stack(codes) + np.cumsum([0, *sizes[:-1]], dtype=np.int32)[:, None]
    weights = None if weights is None else np.tile(weights, len(codes))
    return Table.from_codes(np.tile(codes[0], len(codes)), others.ravel(), weights, shape)


def _curve_sums(
    smooth: list[Variable], codes: list[np.ndarray], sizes: list[int], weights: np.ndarray | None
) -> tuple[np.ndarray, ...]:
    """Return the sums of the curves by label, of their products, and over all records."""
    width = sum(variable.columns.width for variable in smooth) + 1  # the constant comes last
    check_dense("The Burt matrix", (4, sum(sizes) + width, width), "Use fewer knots or variables")
    by_label, products = np.zeros((sum(sizes), width)), np.zeros((width, width))
    for start in range(0, len(smooth[0].values), _DENSE_BATCH):
        rows = slice(start, start + _DENSE_BATCH)
        shape = 2, len(smooth[0].values[rows]), width
        check_dense("A batch of the curves", shape, "Use fewer knots or variables")
        blocks = [dense(v.columns.rows(v.values[rows])) for v in smooth]
        curves = np.hstack([*blocks, np.ones((len(blocks[0]), 1))])
        weighted = curves if weights is None else curves * weights[rows, None]
        products += weighted.T @ curves
        for column, sums in zip(codes, np.split(by_label, np.cumsum(sizes)), strict=False):
            if is_small(len(column)):
                sums += adder(column[rows], np.ones(len(curves)), len(sums)) @ weighted
            else:
                kernels.burt.add_rows(column[rows], weighted, sums)
    return by_label[:, :-1], products[:-1, :-1], products[-1, :-1]
