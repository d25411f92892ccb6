"""Test a map as a whole: its false discovery rates, and its field significance."""

from copy import deepcopy
from typing import NamedTuple

import numpy as np
import xarray as xr

from ...core.arrays import ratio
from ...core.deferred import kernels, scipy
from .nulls import CellNull
from .permutations import Permutations, Tables, p_value_of

DRAW_DIM = "__draw__"
# The largest of many σ₁ is sensitive to the autocorrelation lost between blocks, so they are few.
_N_SHUFFLED_BLOCKS = 5
_N_FLIPPED_BLOCKS = 10


class FieldDraws(NamedTuple):
    """Randomisations that every cell shares. Their blocks count missing steps too."""

    orders: np.ndarray
    block: int
    signs: np.ndarray
    flipped_block: int

    @classmethod
    def like(cls, permutations: Permutations, block: int | None) -> "FieldDraws":
        """Take blocks of the given length, or else a few long ones, whatever the data."""
        n_draws, n_steps = permutations.orders.shape
        length = block or -(-n_steps // _N_FLIPPED_BLOCKS)
        signs = permutations.signs_of(-(-n_steps // length))
        if block is not None:
            return cls(permutations.orders, block, signs, block)
        rng, orders = deepcopy(permutations.rng), np.empty((n_draws, n_steps), np.int64)
        two_cycles = np.tile(np.arange(n_steps), 2)
        for order in orders:
            ring = two_cycles[n_steps - rng.integers(n_steps) :]
            inner = rng.integers(n_steps, size=_N_SHUFFLED_BLOCKS - 1).tolist()
            cuts = sorted([0, *inner, n_steps])
            pieces = rng.permutation(_N_SHUFFLED_BLOCKS).tolist()
            np.concatenate([ring[cuts[i] : cuts[i + 1]] for i in pieces], out=order)
        return cls(orders, 1, signs, length)

    def extremes_of_tables(
        self, tables: Tables, is_chosen: np.ndarray, sigma: np.ndarray, stride: int
    ) -> np.ndarray:
        """Return the largest score of the chosen tables, as observed and in each shuffle."""
        draws, blocks = np.empty((len(sigma), len(self.orders))), np.full(len(sigma), self.block)
        rows = np.flatnonzero(is_chosen)
        kernels.tables.fill_null(
            *tables, rows, stride, blocks, self.orders, draws, "shuffle", counts_gaps=True
        )
        draws = np.column_stack([sigma, draws])[rows]
        return _standardise(draws).max(axis=0)

    def scores_of_features(self, null: CellNull, sigma: float) -> np.ndarray:
        """Return the score of a cell, as observed and in each randomisation."""
        if null.is_flipped:
            draws = null.flip(null.steps // self.flipped_block, self.signs)
        else:
            draws = null.shuffle(null.steps // self.block, self.orders)
        return _standardise(np.append(sigma, draws))


def _standardise(sigma: np.ndarray) -> np.ndarray:
    """Scale a cell's observed σ₁ together with its draws, so that under the null all are alike."""
    spread = sigma.std(axis=-1, keepdims=True)
    # Where all are equal, rounding must not be blown up into a score.
    return ratio(sigma - sigma.mean(axis=-1, keepdims=True), spread * (spread > 1e-7))


def add_field_tests(
    result: xr.Dataset, extremes: xr.Variable, is_counted: xr.DataArray | bool = True
) -> xr.Dataset:
    """Add the counted cells' ``q_value``, and the ``field_p_value`` that the `extremes` give."""
    p_value = result["p_value"].where(is_counted)
    dims = list(p_value.dims)
    whole = p_value.variable if p_value.chunks is None else p_value.variable.chunk(-1)
    q_value = xr.apply_ufunc(
        q_values,
        whole,
        input_core_dims=[dims],
        output_core_dims=[dims],
        dask="parallelized",
        output_dtypes=[float],
    )
    if p_value.chunks is not None:
        q_value = q_value.chunk(p_value.chunksizes)
    if p_value.size == 1:  # a single cell's p-value is the field's
        field_p_value = p_value.variable.max()
    else:
        field_p_value = xr.apply_ufunc(
            _p_value_of_field,
            extremes,
            input_core_dims=[[DRAW_DIM]],
            dask="parallelized",
            output_dtypes=[float],
        )
    q_value.attrs = {"long_name": "false discovery rate at which σ₁ is significant", "units": "1"}
    field_p_value.attrs = {"long_name": "permutation p-value of the whole map", "units": "1"}
    return result.assign(q_value=q_value, field_p_value=field_p_value)


def q_values(p_values: np.ndarray) -> np.ndarray:
    """Adjust all the p-values that are not NaN, by the method of Benjamini and Hochberg."""
    adjusted, is_tested = np.full(np.shape(p_values), np.nan), ~np.isnan(p_values)
    adjusted[is_tested] = scipy.stats.false_discovery_control(p_values[is_tested])
    return adjusted


def _p_value_of_field(extremes: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(extremes[0]), p_value_of(extremes[0], extremes[1:]), np.nan)
