"""Look up the features of labels, keeping the shape and coordinates that they came in."""

from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from ..core.arguments import check_choice
from ..core.options import check_dense
from ..data.alphabet import Alphabet, free_axis, mode_axis
from ..data.encoding import MISSING, UNSEEN, as_column, positions_in

Unseen = Literal["raise", "zero", "nan"]


def look_up(data: Any, alphabet: Alphabet, features: np.ndarray, unseen: Unseen) -> xr.DataArray:
    """Return the row of `features` for each label in `data`, along a new last dimension."""
    check_choice("unseen", unseen, ("raise", "zero", "nan"))
    values, shape = as_column(alphabet.boxed(data), alphabet.name)
    n_modes = features.shape[1]
    check_dense("The transformed records", (*shape, n_modes), "Transform them in pieces")
    dims, coords = _frame(data, shape)

    remedy = "Pass unseen='zero' or unseen='nan' to allow new ones."
    positions = positions_in(alphabet, values, remedy if unseen == "raise" else None)
    rows = features[np.maximum(positions, 0)]
    rows[positions == MISSING] = np.nan
    rows[positions == UNSEEN] = 0 if unseen == "zero" else np.nan
    result = xr.DataArray(rows.reshape(*shape, n_modes), coords, (*dims, "mode"))
    return result.assign_coords(mode_axis(n_modes).coords)


def check_mode_is_free(data: xr.DataArray) -> None:
    """Refuse an input whose own ``mode`` would clash with ours."""
    if "mode" in data.dims or "mode" in data.coords:
        raise ValueError(
            "The input has a dimension or coordinate 'mode', as results do. Rename it."
        )


def _frame(data: Any, shape: tuple[int, ...]) -> tuple[tuple[Any, ...], Any]:
    if isinstance(data, xr.DataArray):
        check_mode_is_free(data)
        return data.dims, data.coords
    if isinstance(data, pd.Series):
        axis = free_axis(data.index.name, data.index, "record")
        return (axis.name,), axis.coords
    return ("record",) if len(shape) == 1 else tuple(f"dim_{i}" for i in range(len(shape))), None
