"""The Burt matrix: the tables of every pair of variables, as blocks of one sparse matrix.

A continuous variable takes part through its curves, which sum to 1 as a label's indicators do.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from modalprob_kernels.csr import offsets

from ..core.arrays import is_small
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
    """Weighted sums of products of the `variables`' indicators or curves, as an `upper` triangle.

    `extremes` holds the least and greatest values of each continuous variable, over their weights.
    """

    upper: sparse.csr_array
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
        """Where each variable's columns are."""
        return _places(self.variables)

    def marginal(self, position: int) -> np.ndarray:
        """Return the mass of each label of a categorical variable."""
        return self._diagonal[self.columns[position]]

    def block(self, first: int, second: int) -> sparse.csr_array:
        """Return the moments of one variable's columns with another's."""
        return self.moments[self.columns[first], self.columns[second]]

    def __add__(self, other: Burt) -> Burt:
        upper, total = self.upper + other.upper, self.total + other.total
        sample, n_with_weight = self.sample + other.sample, self.n_with_weight + other.n_with_weight
        ends = {i: _extremes(*np.hstack([e, other.extremes[i]])) for i, e in self.extremes.items()}
        return Burt(upper, total, sample, n_with_weight, ends, self.variables)

    @cached_property
    def _diagonal(self) -> np.ndarray:
        return self.moments.diagonal()


def _sum_up(records: Records[Variable]) -> Burt:
    variables, weights = records.variables, records.weights
    weights = None if weights is None else np.require(weights, float, ["C", "W"])
    mass = np.broadcast_to(1.0, len(records)) if weights is None else weights
    extremes = {i: _extremes(v.values, mass) for i, v in enumerate(variables) if v.curves}
    is_smooth_pair = len(variables) == 2 and extremes
    upper = _sum_pair(variables, mass) if is_smooth_pair else _sum_many(variables, weights)
    n_with_weight = len(records) if weights is None else int(np.count_nonzero(weights))
    return Burt(upper, records.total, records.sample, n_with_weight, extremes)


def _extremes(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    if len(values) <= 2 * N_EXTREMES:
        return np.stack([values, weights])
    ends = np.argpartition(values, [N_EXTREMES, -N_EXTREMES])[np.r_[:N_EXTREMES, -N_EXTREMES:0]]
    return np.stack([values[ends], weights[ends]])


def _sum_pair(variables: Sequence[Variable], weights: np.ndarray) -> sparse.csr_array:
    """Multiply sparse columns, which for two variables is quicker than the kernels."""
    ordered, blocks = sorted(variables, key=lambda v: v.curves is not None), [0, 0, 0]
    for start in range(0, len(weights), _SPARSE_BATCH):
        rows = slice(start, start + _SPARSE_BATCH)
        first, second = (raw_columns(variable, rows) for variable in ordered)
        for columns in (first, second):
            columns.data *= np.repeat(np.sqrt(weights[rows]), np.diff(columns.indptr))
        products = first.T @ first, first.T @ second, second.T @ second
        blocks = list(map(operator.add, blocks, products))
    return sparse.triu(sparse.block_array([blocks[:2], [None, blocks[2]]]), format="csr")


def _sum_many(variables: Sequence[Variable], weights: np.ndarray | None) -> sparse.csr_array:
    _check_size(list(map(_width, variables)), len(variables[0].values))
    labelled = [variable for variable in variables if variable.curves is None]
    smooth = [variable for variable in variables if variable.curves is not None]
    sizes, codes = list(map(_width, labelled)), list(map(_codes, labelled))
    strips, start = [sparse.csr_array((0, sum(sizes)))], 0
    for i, size in enumerate(sizes):
        strip = _strip(codes[i:], sizes[i:], weights).to_scipy()
        cells = strip.data, strip.indices + start, strip.indptr
        strips.append(sparse.csr_array(cells, (size, sum(sizes))))
        start += size
    upper = sparse.vstack(strips, "csr")
    if not smooth:
        return upper
    by_label, products = _curve_sums(smooth, codes, sizes, weights)
    corner = sparse.coo_array(np.triu(products))
    return sparse.block_array([[upper, by_label], [None, corner]], format="csr")


def _width(variable: Variable) -> int:
    """Count the raw columns. Labels have a spare one, for a supplementary variable's gaps."""
    return len(variable.curves) if variable.curves else len(variable.alphabet) + 1


def _places(variables: Sequence[Variable]) -> list[slice]:
    """Lay the labelled variables out first, and then the smooth ones."""
    places, start = {}, 0
    for i in sorted(range(len(variables)), key=lambda i: variables[i].curves is not None):
        width = _width(variables[i])
        places[i] = slice(start, start + width - (variables[i].curves is None))
        start += width
    return [places[i] for i in range(len(variables))]


def _check_size(widths: list[int], n_records: int) -> None:
    cells = sum(int(np.minimum(np.multiply(widths, width), n_records).sum()) for width in widths)
    check_dense("The Burt matrix", (4, cells), "Use fewer variables, or pool rare labels")


def _codes(variable: Variable, rows: slice = slice(None)) -> np.ndarray:
    codes = variable.values[rows]
    if codes.min() < 0:
        codes = np.where(codes < 0, len(variable.alphabet), codes)
    return np.require(codes, np.int32, ["C", "W"])


def _strip(codes: list[np.ndarray], sizes: list[int], weights: np.ndarray | None) -> Table:
    n_pairs, shape = len(codes) * len(codes[0]), (sizes[0], sum(sizes))
    if not is_small(n_pairs) and shape[0] * shape[1] <= _DENSE_ENOUGH * n_pairs:
        return Table.from_dense(kernels.burt.count_strip(codes, sizes, weights, n_threads()))
    others = np.stack(codes) + np.cumsum([0, *sizes[:-1]], dtype=np.int32)[:, None]
    weights = None if weights is None else np.tile(weights, len(codes))
    return Table.from_codes(np.tile(codes[0], len(codes)), others.ravel(), weights, shape)


def _curve_sums(
    smooth: list[Variable], codes: list[np.ndarray], sizes: list[int], weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sums of the curves by label, and of their products."""
    width = sum(map(_width, smooth))
    check_dense("The Burt matrix", (4, sum(sizes) + width, width), "Use fewer knots or variables")
    by_label, products = np.zeros((sum(sizes), width)), np.zeros((width, width))
    for start in range(0, len(smooth[0].values), _DENSE_BATCH):
        rows = slice(start, start + _DENSE_BATCH)
        shape = 2, len(smooth[0].values[rows]), width
        check_dense("A batch of the curves", shape, "Use fewer knots or variables")
        curves = np.hstack([raw_columns(variable, rows).toarray() for variable in smooth])
        weighted = curves if weights is None else curves * weights[rows, None]
        products += weighted.T @ curves
        for column, sums in zip(codes, np.split(by_label, np.cumsum(sizes)), strict=False):
            if is_small(len(column)):
                places = np.ones(len(curves)), column[rows], np.arange(len(curves) + 1)
                sums += sparse.csc_array(places, (len(sums), len(curves))) @ weighted
            else:
                kernels.burt.add_rows(column[rows], weighted, sums)
    return by_label, products


def raw_columns(variable: Variable, rows: slice = slice(None)) -> sparse.csr_array:
    """Return a variable's indicators or curves for some records. A missing quantity has zeros."""
    values = variable.values[rows]
    shape = len(values), _width(variable)
    if variable.curves is None:
        cells = np.ones(len(values)), _codes(variable, rows), np.arange(len(values) + 1)
        return sparse.csr_array(cells, shape)
    if (is_known := ~np.isnan(values)).all():
        return variable.curves.evaluate(values)
    if not is_known.any():
        return sparse.csr_array(shape)
    known = variable.curves.evaluate(values[is_known])
    return sparse.csr_array((known.data, known.indices, known.indptr[offsets(is_known)]), shape)
