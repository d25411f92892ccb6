"""The joint distribution cut to its first modes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...core.arrays import ratio
from ...core.messages import ApproximationWarning, plural, quote, warn
from ...core.options import check_dense
from ...fit.sides import Side
from ...inputs.columns import as_index
from ...labels.alphabet import Alphabet
from ...labels.arrays import probability_array

# In multiples of PxPy. Below this, a negative cell is a zero plus rounding error.
_ROUNDING = 1e-9


def reconstruct(
    sigma: np.ndarray, sides: Sequence[Side], chosen: tuple[Any, Any], given_axis: int | None
) -> xr.DataArray:
    """Return PxPy + QxQy Σ σᵢ fᵢ gᵢ at the chosen labels, or its ratio to one marginal."""
    x_positions, x_is_single = _select(sides[0].alphabet, chosen[0])
    y_positions, y_is_single = _select(sides[1].alphabet, chosen[1])
    positions = x_positions, y_positions
    check_dense("The reconstruction", tuple(map(len, positions)), "Choose labels with x= or y=")

    # As a product of two thin factors, the result is the only large array.
    factors = []
    for axis, (side, kept) in enumerate(zip(sides, positions, strict=True)):
        marginal = side.marginal[kept, None]
        factor = np.hstack([marginal, side.metric[kept, None] * side.features[kept, : len(sigma)]])
        factors.append(ratio(factor, marginal, np.nan) if axis == given_axis else factor)
    values = (factors[0] * np.append(1, sigma)) @ factors[1].T

    x, y = sides[0].alphabet.take(x_positions), sides[1].alphabet.take(y_positions)
    rows, columns = np.nonzero(values < 0)
    lifts = values[rows, columns] / (factors[0][rows, 0] * factors[1][columns, 0])
    is_rounding = lifts > -_ROUNDING
    values[rows[is_rounding], columns[is_rounding]] = 0
    if not is_rounding.all():
        worst = np.argmin(values[rows, columns])
        row, column = rows[worst], columns[worst]
        warn(
            f"With {plural(len(sigma), 'mode')}, this is not a distribution: it has "
            f"{plural(np.count_nonzero(~is_rounding), 'negative cell')}, down to "
            f"{values[row, column]:.3g} at {quote((x.labels[row], y.labels[column]))}. They are "
            "left as they are, so that the marginals hold.",
            ApproximationWarning,
        )
    result = probability_array(values, (x, y), given_axis)
    single = [x.name] * x_is_single + [y.name] * y_is_single
    return result.squeeze(single)


def _select(alphabet: Alphabet, labels: Any) -> tuple[np.ndarray, bool]:
    """Return the positions of the labels, by default of all, and whether one was given bare."""
    if labels is None:
        return np.arange(len(alphabet)), False
    labels = alphabet.wrap_tuple_label(labels)
    positions = alphabet.require(as_index(labels, alphabet.name))
    # Several labels may stand for the pool, whose mass must not be counted twice.
    return positions if alphabet.pooled is None else pd.unique(positions), np.ndim(labels) == 0
