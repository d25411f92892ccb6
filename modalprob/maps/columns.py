"""The functions of one variable in each of a batch of cells: indicators, a line or splines."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..bases.builtin import Linear, Spline

CurveBasis = Spline | Linear


class Columns(NamedTuple):
    """A variable's functions, laid out as the kernels take them. One row may serve every cell.

    A row's degree is 0 for indicators, 1 for a line and 3 for splines. Its functions sum to 1.
    """

    firsts: np.ndarray
    curves: np.ndarray
    degrees: np.ndarray
    size: int

    @classmethod
    def of_codes(cls, codes: np.ndarray) -> "Columns":
        """Return the indicators of codes, among which −1 is missing."""
        n_rows, size = len(codes), max(int(codes.max()) + 1, 1)
        return cls(codes, np.empty((n_rows, 0, 4)), np.zeros(n_rows, np.int64), size)

    def of_cells(self, cells: slice) -> "Columns":
        """Return the rows of some of the cells."""
        if len(self.firsts) == 1:
            return self
        return Columns(self.firsts[cells], self.curves[cells], self.degrees[cells], self.size)

    def at(self, cell: int, records: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the firsts and the curves at some of one cell's records."""
        row = cell % len(self.firsts)
        curves = self.curves[row].take(records, 0) if self.degrees[row] else np.empty((0, 4))
        return self.firsts[row].take(records), curves


class Sorted(NamedTuple):
    """Series in rising order with their gaps last, and their weights if there are any."""

    values: np.ndarray
    weights: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray, counts: np.ndarray) -> "Sorted":
        """Sort each row. NumPy's vectorised sorts are several times as fast as Numba's."""
        if not len(weights):
            return cls(np.sort(values, axis=1), weights, counts)
        order = np.argsort(values, axis=1)
        return cls(
            np.take_along_axis(values, order, 1), np.take_along_axis(weights, order, 1), counts
        )

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        """Return each row's values at its own `levels`, as `Distribution.quantiles` does."""
        levels = levels * (1 - 1e-12)
        if len(self.weights):
            cumulative = np.cumsum(np.where(np.isnan(self.values), 0, self.weights), axis=1)
            places = np.empty(levels.shape, np.int64)
            for j, targets in enumerate((levels * cumulative[:, -1:]).T):
                places[:, j] = np.count_nonzero(cumulative < targets[:, None], axis=1)
        else:
            places = np.ceil(levels * self.counts[:, None]).astype(np.int64) - 1
        return np.take_along_axis(self.values, np.maximum(places, 0), axis=1)

    def range(self, trim: float | None) -> np.ndarray:
        """Return each row's ends without the share `trim`, unless one value alone is left."""
        n = np.maximum(self.counts, 1)
        ends = np.take_along_axis(self.values, np.column_stack([0 * n, n - 1]), axis=1)
        if trim == 0:
            return ends
        share = np.minimum(n ** (-2 / 3), 0.1) if trim is None else np.full(len(n), trim)
        bulk = self.quantiles(np.column_stack([share, 1 - share]))
        return np.where(bulk[:, :1] < bulk[:, 1:], bulk, ends)

    def knots(self, basis: CurveBasis) -> np.ndarray:
        """Return the knots that ``basis.fit`` would give each row, some of them repeated."""
        if isinstance(basis, Linear):
            return self.range(0)
        ends = self.range(basis.trim)
        if basis.knots is not None:
            inner = np.array([basis.knots])
        else:
            n_knots = np.clip(np.cbrt(self.counts) / 2, 1, 10).astype(np.int64)[:, None]
            if basis.n_knots is not None:
                n_knots[:] = basis.n_knots
            inner = self.quantiles(
                np.minimum(np.arange(n_knots.max()) + 1, n_knots) / (n_knots + 1)
            )
        return np.hstack([ends[:, :1], inner.clip(ends[:, :1], ends[:, 1:]), ends[:, 1:]])


def curve_columns(
    values: np.ndarray,
    ordered: Sorted,
    bases: Sequence[CurveBasis | None],
    chosen: np.ndarray,
    codes: np.ndarray | None,
) -> Columns:
    """Give row i the curves of ``bases[chosen[i]]`` or, if that is None, indicators of `codes`."""
    numbers = np.unique(chosen).tolist()
    knots_of = {basis: ordered.knots(basis) for basis in {bases[n] for n in numbers} if basis}
    knots = np.empty((len(values), max(found.shape[1] for found in knots_of.values())))
    degrees = np.zeros(len(values), np.int64)
    for number in numbers:
        if (basis := bases[number]) is not None:
            rows, found = chosen == number, knots_of[basis]
            knots[rows] = found[rows][:, np.minimum(range(knots.shape[1]), found.shape[1] - 1)]
            degrees[rows] = 1 if isinstance(basis, Linear) else 3
    return _evaluate(values, knots, degrees, codes)


def clipped_line(values: np.ndarray, ordered: Sorted) -> Columns:
    """Return each row's own values, held to the range of the default spline."""
    return _evaluate(values, ordered.range(None), np.ones(len(values), np.int64), None)


def _evaluate(
    values: np.ndarray, knots: np.ndarray, degrees: np.ndarray, codes: np.ndarray | None
) -> Columns:
    from modalprob_kernels.moments import evaluate_curves

    if codes is None:
        firsts, sizes = np.empty(values.shape, np.int32), np.ones(len(values), np.int64)
    else:
        firsts, sizes = codes.copy(), codes.max(axis=1).astype(np.int64) + 1
    curves = np.empty((*values.shape, 4))
    evaluate_curves(values, np.ascontiguousarray(knots), degrees, firsts, curves, sizes)
    return Columns(firsts, curves, degrees, int(sizes.max()))
