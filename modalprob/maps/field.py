"""Judge a map as a whole: its false discoveries, and whether any of it is more than chance."""

from copy import deepcopy
from typing import NamedTuple

import numpy as np
import xarray as xr

from .nulls import Null
from .permutations import Permutations, p_value_of

DRAW_DIM = "__draw__"
# The largest of many σ₁ is sensitive to what blocks lose at their ends, so these are few.
_N_CUTS = 3
_N_FLIPPED_BLOCKS = 16


class FieldDraws(NamedTuple):
    """Randomisations that every cell shares. Their blocks count all steps, whether gaps or not."""

    orders: np.ndarray
    shuffled_block: int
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
        for order in orders:
            ring = np.roll(np.arange(n_steps), rng.integers(n_steps))
            pieces = np.split(ring, np.sort(rng.integers(n_steps, size=_N_CUTS - 1)))
            order[:] = np.concatenate([pieces[i] for i in rng.permutation(_N_CUTS)])
        return cls(orders, 1, signs, length)

    def apply(self, null: Null) -> np.ndarray:
        """Return one cell's σ₁ under each randomisation."""
        if null.is_flipped:
            return null.flip(null.steps // self.flipped_block, self.signs)
        return null.shuffle(null.steps // self.shuffled_block, self.orders)


def standardise(sigma: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Put a cell's σ₁ on a common scale, with the observed one treated like the draws."""
    return (sigma - sigma.mean()) / max(sigma.std(), 1e-7)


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
    if p_value.size == 1:  # a lone test needs no other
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
    distinct, which, counts = np.unique(
        np.asarray(p_values)[is_tested], return_inverse=True, return_counts=True
    )
    rates = distinct * (len(which) / np.cumsum(counts))
    adjusted[is_tested] = np.minimum.accumulate(rates[::-1])[::-1][which]
    return adjusted


def _p_value_of_field(extremes: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(extremes[0]), p_value_of(extremes[0], extremes[1:]), np.nan)
