"""The Burt matrix: the tables of every pair of variables, as blocks of one sparse matrix.

A continuous variable takes part through its curves, which sum to 1 as a label's indicators do.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.options import check_dense, n_threads
from ..fit.spaces import Space, curve_space, symbol_space
from ..inputs.variables import Variable, Variables
from .table import Table, is_small

if TYPE_CHECKING:
    from scipy import sparse

_CHUNK = 2**14
# A strip is counted densely if it has at most this many cells for each pair of labels to count.
_DENSE_ENOUGH = 2


@dataclass(frozen=True, eq=False)
class Burt:
    """Second moments of the raw columns, which are the `variables`' indicators or curves."""

    variables: Sequence[Variable]
    moments: sparse.csr_array

    @classmethod
    def of_sums(cls, variables: Sequence[Variable], upper: Any, total: float) -> Burt:
        """Complete the result of `upper_sums`, for records of this total weight."""
        from scipy import sparse

        moments = (upper + sparse.triu(upper, 1).T).tocsr()
        moments.data /= total
        return cls(variables, moments)

    def raw_columns(self) -> list[slice]:
        """Return where each variable's columns are."""
        return _raw_columns(self.variables)

    def spaces(self) -> list[Space]:
        """Return each variable's orthonormal features."""
        diagonal = self.moments.diagonal()
        return [
            symbol_space(alphabet, diagonal[at], None, 0.0)
            if continuous is None
            else curve_space(alphabet, *continuous, self.moments[at, at].toarray())
            for (_, alphabet, continuous), at in zip(
                self.variables, self.raw_columns(), strict=True
            )
        ]

    def whitener(self, spaces: Sequence[Space], chosen: Sequence[int]) -> sparse.csr_array:
        """Return the map from the coordinates of the `chosen` variables to the raw columns."""
        from scipy import sparse

        places = self.raw_columns()
        blocks = sparse.block_diag([spaces[i].whitener for i in chosen], "coo")
        rows = np.r_[tuple(places[i] for i in chosen)]
        shape = self.moments.shape[0], blocks.shape[1]
        return sparse.csr_array((blocks.data, (rows[blocks.row], blocks.col)), shape)


def upper_sums(records: Variables) -> sparse.csr_array:
    """Return the upper triangle of the weighted sums of products. Those of chunks add up."""
    from scipy import sparse

    variables, weights, _ = records
    labelled = [variable for variable in variables if variable.continuous is None]
    smooth = [variable for variable in variables if variable.continuous is not None]
    sizes = [_width(variable) for variable in labelled]
    _check_size([_width(variable) for variable in variables], len(variables[0].values))
    codes = [_codes(variable) for variable in labelled]
    weights = None if weights is None else np.require(weights, float, ["C", "W"])

    strips, start = [sparse.csr_array((0, sum(sizes)))], 0
    for i, size in enumerate(sizes):
        strip = _strip(codes[i:], sizes[i:], weights).to_scipy()
        cells = strip.data, strip.indices + start, strip.indptr
        strips.append(sparse.csr_array(cells, (size, sum(sizes))))
        start += size
    upper = sparse.vstack(strips, "csr")
    if not smooth:
        return upper
    across, own = _curve_sums(smooth, codes, sizes, weights)
    corner = sparse.coo_array(np.triu(own))
    return sparse.block_array([[upper, across], [None, corner]], format="csr")


def _width(variable: Variable) -> int:
    """Count the raw columns. Labels have a spare one, for a supplementary variable's gaps."""
    return len(variable.continuous.curves) if variable.continuous else len(variable.alphabet) + 1


def _raw_columns(variables: Sequence[Variable]) -> list[slice]:
    """Lay the labelled variables out first, and then the smooth ones."""
    places, start = {}, 0
    for i in sorted(range(len(variables)), key=lambda i: variables[i].continuous is not None):
        width = _width(variables[i])
        places[i] = slice(start, start + width - (variables[i].continuous is None))
        start += width
    return [places[i] for i in range(len(variables))]


def _check_size(widths: list[int], n_records: int) -> None:
    cells = sum(int(np.minimum(np.multiply(widths, width), n_records).sum()) for width in widths)
    check_dense("The Burt matrix", (4, cells), "Use fewer variables, or pool rare labels")


def _codes(variable: Variable) -> np.ndarray:
    codes = variable.values
    if codes.min() < 0:
        codes = np.where(codes < 0, len(variable.alphabet), codes)
    return np.require(codes, np.int32, ["C", "W"])


def _strip(codes: list[np.ndarray], sizes: list[int], weights: np.ndarray | None) -> Table:
    n_pairs, shape = len(codes) * len(codes[0]), (sizes[0], sum(sizes))
    if not is_small(n_pairs) and shape[0] * shape[1] <= _DENSE_ENOUGH * n_pairs:
        from modalprob_kernels.burt import count_strip

        return Table.from_dense(count_strip(codes, sizes, weights, n_threads()))
    others = np.stack(codes) + np.cumsum([0, *sizes[:-1]], dtype=np.int32)[:, None]
    weights = None if weights is None else np.tile(weights, len(codes))
    return Table.from_codes(np.tile(codes[0], len(codes)), others.ravel(), weights, shape)


def _curve_sums(
    smooth: list[Variable], codes: list[np.ndarray], sizes: list[int], weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sums of the curves by label, and of their products."""
    from modalprob_kernels.burt import add_rows

    width = sum(map(_width, smooth))
    check_dense("The Burt matrix", (4, sum(sizes) + width, width), "Use fewer knots or variables")
    across, own = np.zeros((sum(sizes), width)), np.zeros((width, width))
    for start in range(0, len(smooth[0].values), _CHUNK):
        at = slice(start, start + _CHUNK)
        curves = np.hstack([_design(variable, at) for variable in smooth])
        weighted = curves if weights is None else curves * weights[at, None]
        own += weighted.T @ curves
        for column, sums in zip(codes, np.split(across, np.cumsum(sizes)), strict=False):
            add_rows(column[at], weighted, sums)
    return across, own


def _design(variable: Variable, at: slice) -> np.ndarray:
    assert variable.continuous is not None
    values, curves = variable.values[at], variable.continuous.curves
    known = ~np.isnan(values)
    return curves.design(np.where(known, values, curves.knots[0])).toarray() * known[:, None]
