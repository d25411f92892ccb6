"""The permutation test of a batch of tables: its draws, its blocks and its p-values."""

from copy import deepcopy
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ...core.arrays import random_signs
from ...core.deferred import kernels
from .nulls import CellNull

if TYPE_CHECKING:
    from modalprob_kernels.tables import Randomisation

_FEWEST_BLOCKS = 6
# Blocks of fewer correlation times give 15 to 35% of false alarms, and longer ones under 10%.
_LEAST_TIMES_PER_BLOCK = 5
# A larger p-value decides nothing, and is not worth a second test.
_MOST_CONFIRMED = 0.2


class Tables(NamedTuple):
    """A batch of tables, in the order of the kernels' arguments."""

    x: np.ndarray
    y: np.ndarray
    y_rows: np.ndarray
    weights: np.ndarray
    shapes: np.ndarray

    def of_cells(self, cells: slice) -> "Tables":
        """Return some of the tables."""
        x, y, y_rows, weights, shapes = self
        y, y_rows = (y, y_rows[cells]) if len(y) == 1 else (y[cells], y_rows[cells] - cells.start)
        return Tables(x[cells], y, y_rows, weights[cells], shapes[cells])


class Permutations(NamedTuple):
    """Orders of all the steps of an axis, and the generator as it was before it drew them."""

    orders: np.ndarray
    rng: np.random.Generator

    @classmethod
    def draw(cls, n_permutations: int, n_steps: int, rng: np.random.Generator) -> "Permutations":
        """Draw the orders, which advances `rng`."""
        before = deepcopy(rng)
        orders = np.tile(np.arange(n_steps), (n_permutations, 1))
        return cls(rng.permuted(orders, axis=1, out=orders), before)

    def orders_of(self, n_steps: int) -> np.ndarray:
        """Return the orders that an axis of `n_steps` would get, so that padding changes none."""
        if n_steps == self.orders.shape[1]:
            return self.orders
        return self.draw(len(self.orders), n_steps, deepcopy(self.rng)).orders

    def signs_of(self, n_steps: int) -> np.ndarray:
        """Return, for each permutation, a sign for each of up to `n_steps` blocks."""
        return random_signs(deepcopy(self.rng), (len(self.orders), n_steps))


class PermutationTester:
    """Tests batches of tables on one thread, and keeps the draws for the last length of series."""

    def __init__(self, permutations: Permutations, stride: int, quantile: float) -> None:
        self._permutations, self._stride, self._quantile = permutations, stride, quantile
        self._draws: dict[tuple[int, bool], np.ndarray] = {}

    def test(
        self, tables: Tables, sigma: np.ndarray, n_steps: np.ndarray, blocks: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each σ₁'s p-value and noise floor under randomised blocks. NaN is not tested.

        A shuffle would separate y from weights that vary along the series. There the signs of the
        blocks' products are flipped, which suits any weights, but misses the variance of a cell
        that is empty by chance. So a small p-value must also stand when y is shuffled with its
        own factor of the weights, which is exact if they are a product over the levels.
        """
        is_weighted = has_varying_weights(tables.x, tables.weights, self._stride)
        p_values, floors = np.full((2, len(sigma)), np.nan)
        null = np.empty((len(sigma), len(self._permutations.orders)))

        def compare(is_chosen: np.ndarray, method: "Randomisation") -> None:
            if not is_chosen.any():
                return
            for length in np.unique(n_steps[is_chosen]).tolist():
                rows = np.flatnonzero(is_chosen & (n_steps == length))
                draws = self._draws_of(length, are_signs=method == "flip")
                kernels.tables.fill_null(*tables, rows, self._stride, blocks, draws, null, method)
            found = null[is_chosen]
            p_value = p_value_of(sigma[is_chosen, None], found)
            floor = np.quantile(found, self._quantile, axis=1, overwrite_input=True)
            p_values[is_chosen] = np.fmax(p_values[is_chosen], p_value)
            floors[is_chosen] = np.fmax(floors[is_chosen], floor)

        compare(~np.isnan(sigma) & ~is_weighted, "shuffle")
        compare(~np.isnan(sigma) & is_weighted, "flip")
        compare(is_weighted & (p_values <= _MOST_CONFIRMED), "carry")
        return p_values, floors

    def test_features(self, null: CellNull, sigma: float, block: int) -> tuple[float, float]:
        """Return the p-value and the noise floor of a cell with curves or controls."""
        steps = null.occupied_steps
        draws = self._draws_of(int(steps[-1]) + 1, are_signs=null.is_flipped)
        found = (null.flip if null.is_flipped else null.shuffle)(steps // block, draws)
        return float(p_value_of(sigma, found)), float(np.quantile(found, self._quantile))

    def _draws_of(self, n_steps: int, *, are_signs: bool) -> np.ndarray:
        key = n_steps, are_signs
        if key not in self._draws:
            self._draws = {kept: draws for kept, draws in self._draws.items() if kept[0] == n_steps}
            draw = self._permutations.signs_of if are_signs else self._permutations.orders_of
            self._draws[key] = draw(n_steps)
        return self._draws[key]


def p_value_of(observed: np.ndarray | float, draws: np.ndarray) -> np.ndarray:
    """Return the permutation p-value. The draws run along the last axis."""
    return (1 + np.sum(draws >= observed - 1e-9, axis=-1)) / (1 + draws.shape[-1])


def has_varying_weights(codes: np.ndarray, weights: np.ndarray, stride: int) -> np.ndarray:
    """Say of each series whether a shuffle of its steps would change the records' weights."""
    varies = np.zeros(len(codes), bool)
    if len(weights):
        kernels.serial.find_varying_weights(codes, weights, stride, varies)
    return varies


def choose_blocks(
    tables: Tables, stride: int, n_steps: np.ndarray, n_per_track: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Choose blocks long enough that little autocorrelation crosses their ends.

    Return them in occupied steps, and whether each series is too short for the block it needs.
    """
    x, y, y_rows = tables.x, tables.y, tables.y_rows
    x_lag_one, y_lag_one = np.empty(len(x)), np.empty(len(y))
    kernels.tables.persistence(x, stride, x_lag_one)
    kernels.tables.persistence(y, stride, y_lag_one)
    edges = _lag_edges(int(n_steps.max()))
    x_bands, y_bands = np.empty((len(x), len(edges) - 1)), np.empty((len(y), len(edges) - 1))
    kernels.serial.band_persistence(x, stride, edges, x_bands)
    kernels.serial.band_persistence(y, stride, edges, y_bands)

    shared = x_bands * y_bands[y_rows]
    by_bands = _time_of_bands(shared, edges)
    # Long lags are hard to estimate in a short series, so lag one gives a lower bound.
    time = np.maximum(by_bands, _time_of_lag_one(x_lag_one * y_lag_one[y_rows]))
    # That includes differences between tracks. A shuffle keeps those, so they need no warning.
    within_tracks = np.maximum(by_bands, _time_of_lag_one(shared[:, 0]))
    # Three times the block that would best estimate the variance of a mean.
    wanted = 3 * np.cbrt(time**2 * n_per_track) * (n_steps / n_per_track)
    longest = np.maximum(n_steps // _FEWEST_BLOCKS, 1)
    is_too_short = (wanted > longest) & (_LEAST_TIMES_PER_BLOCK * within_tracks > longest)
    return np.clip(wanted, 1, longest).astype(np.int64), is_too_short


def _lag_edges(n_steps: int) -> np.ndarray:
    """Take lags 1 to 3 singly, and then octaves, whose means show even faint slow variation."""
    return np.array([1, 2, 3, *(2**power for power in range(2, max(n_steps.bit_length(), 3)))])


def _time_of_bands(shared: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return the correlation time Σ|k| r(k) / Σ r(k), for r the product of autocorrelations."""
    mass, middles = 2 * shared * np.diff(edges), (edges[:-1] + edges[1:] - 1) / 2
    return (mass * middles).sum(axis=1) / (1 + mass.sum(axis=1))


def _time_of_lag_one(shared: np.ndarray) -> np.ndarray:
    """Return the correlation time if r decays geometrically from its value at lag one."""
    rho = np.minimum(shared, 0.999)
    return 2 * rho / (1 - rho**2)
