"""The functions of one variable in each of a batch of cells: indicators, a line or splines."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...bases.builtin import Linear, Spline
from ...core.deferred import kernels

CurveBasis = Spline | Linear


class CellFunctions(NamedTuple):
    """A variable's functions, laid out as the kernels take them. One row may serve every cell.

    A row's degree is 0 for indicators, 1 for a line and 3 for splines. Its functions sum to 1.
    """

    firsts: np.ndarray
    curves: np.ndarray
    degrees: np.ndarray
    size: int

    @classmethod
    def of_codes(cls, codes: np.ndarray) -> "CellFunctions":
        """Return the indicators of codes, among which −1 is missing."""
        n_rows, size = len(codes), max(int(codes.max()) + 1, 1)
        return cls(codes, np.empty((n_rows, 0, 4)), np.zeros(n_rows, np.int64), size)

    def of_cells(self, cells: slice) -> "CellFunctions":
        """Return the rows of some of the cells."""
        if len(self.firsts) == 1:
            return self
        return CellFunctions(self.firsts[cells], self.curves[cells], self.degrees[cells], self.size)

    def at(self, cell: int, records: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the first non-zero function, and the curves, at some of one cell's records."""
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
        shares = np.broadcast_to(levels, (len(self.counts), levels.shape[-1])) * (1 - 1e-12)
        if len(self.weights):
            cumulative = np.cumsum(np.where(np.isnan(self.values), 0, self.weights), axis=1)
            places = np.empty(shares.shape, np.int64)
            for j, targets in enumerate((shares * cumulative[:, -1:]).T):
                places[:, j] = np.count_nonzero(cumulative < targets[:, None], axis=1)
        else:
            places = np.ceil(shares * self.counts[:, None]).astype(np.int64) - 1
        places = np.where(levels == 1, self.counts[:, None] - 1, places)
        return self.values[np.arange(len(places))[:, None], np.maximum(places, 0)]

    def knots(self, basis: CurveBasis, fine_share: float = 0) -> np.ndarray:
        """Return the knots that ``basis.fit`` would give each row, some of them repeated.

        The default spline is made finer, while its functions are at most `fine_share` of the
        records: up to four times the pieces, and one more for each tail that it trims.
        """
        if isinstance(basis, Linear):
            return self.quantiles(np.array([0.0, 1.0]))
        n = np.maximum(self.counts, 1)[:, None]
        n_knots = np.clip(np.cbrt(n) / 2, 1, 10).astype(np.int64)
        n_fine = np.minimum(4 * n_knots + 3, (fine_share * n).astype(np.int64) - 6)
        is_fine = (n_fine >= n_knots) & (basis == Spline())
        n_knots = np.where(is_fine, n_fine, n_knots)
        if basis.n_knots is not None or basis.knots is not None:
            n_knots[:] = basis.n_knots or 0
        levels = np.minimum(np.arange(n_knots.max()) + 1, n_knots) / (n_knots + 1)
        trim = np.minimum(n ** (-2 / 3), 0.1) if basis.trim is None else basis.trim + 0.0 * n
        found = self.quantiles(np.hstack([0 * n, 0 * n + 1, trim, 1 - trim, levels]))
        extremes, bulk, inner = found[:, :2], found[:, 2:4], found[:, 4:]
        bulk = np.where(bulk[:, :1] < bulk[:, 1:], bulk, extremes)
        ends, low, high = np.where(is_fine, extremes, bulk), bulk[:, :1], bulk[:, 1:]
        inner = inner if basis.knots is None else np.array([basis.knots])
        return np.hstack([ends[:, :1], low, inner.clip(low, high), high, ends[:, 1:]])


def curve_functions(
    values: np.ndarray,
    ordered: Sorted,
    bases: Sequence[CurveBasis | None],
    chosen: np.ndarray,
    codes: np.ndarray | None,
    fine_share: float,
) -> CellFunctions:
    """Give row i the curves of ``bases[chosen[i]]`` or, if that is None, indicators of `codes`."""
    numbers = set(chosen.tolist())
    distinct = {bases[number] for number in numbers}
    knots_of = {basis: ordered.knots(basis, fine_share) for basis in distinct if basis}
    knots = np.empty((len(values), max(found.shape[1] for found in knots_of.values())))
    degrees = np.zeros(len(values), np.int64)
    for number in numbers:
        if (basis := bases[number]) is not None:
            rows, found = chosen == number, knots_of[basis]
            knots[rows] = found[rows][:, np.minimum(range(knots.shape[1]), found.shape[1] - 1)]
            degrees[rows] = 1 if isinstance(basis, Linear) else 3
    return _evaluate(values, knots, degrees, codes)


def clipped_line(values: np.ndarray, ordered: Sorted) -> CellFunctions:
    """Return each row's own values, clipped to the range of the default spline."""
    return _evaluate(values, ordered.knots(Spline(n_knots=0)), np.ones(len(values), np.int64), None)


def _evaluate(
    values: np.ndarray, knots: np.ndarray, degrees: np.ndarray, codes: np.ndarray | None
) -> CellFunctions:
    if codes is None:
        firsts, sizes = np.empty(values.shape, np.int32), np.ones(len(values), np.int64)
    else:
        firsts, sizes = codes.copy(), codes.max(axis=1).astype(np.int64) + 1
    curves = np.empty((*values.shape, 4))
    kernels.moments.evaluate_curves(
        values, np.ascontiguousarray(knots), degrees, firsts, curves, sizes
    )
    return CellFunctions(firsts, curves, degrees, int(sizes.max()))
