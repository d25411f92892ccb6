"""Look up the features of labels, keeping the shape and coordinates that they came in."""

from typing import Any, Literal

import numpy as np
import xarray as xr

from ..core.arguments import check_choice
from ..core.options import check_dense
from ..data.alphabet import Alphabet, mode_axis
from ..data.encoding import MISSING, UNSEEN, as_column, positions_in
from ..data.features import frame_of, rows_like

Unseen = Literal["raise", "zero", "nan"]


def look_up(data: Any, alphabet: Alphabet, features: np.ndarray, unseen: Unseen) -> xr.DataArray:
    """Return the row of `features` for each label in `data`, along a new last dimension."""
    check_choice("unseen", unseen, ("raise", "zero", "nan"))
    values, shape = as_column(alphabet.boxed(data), alphabet.name)
    n_modes = features.shape[1]
    check_dense("The transformed records", (*shape, n_modes), "Transform them in pieces")
    frame = frame_of(rows_like(data, shape))
    check_mode_is_free(frame)

    remedy = "Pass unseen='zero' or unseen='nan' to allow new ones."
    positions = positions_in(alphabet, values, remedy if unseen == "raise" else None)
    rows = features[np.maximum(positions, 0)]
    rows[positions == MISSING] = np.nan
    rows[positions == UNSEEN] = 0 if unseen == "zero" else np.nan
    result = xr.DataArray(rows.reshape(*shape, n_modes), frame.coords, (*frame.dims, "mode"))
    return result.assign_coords(mode_axis(n_modes).coords)


def check_mode_is_free(data: xr.DataArray) -> None:
    """Refuse an input whose own ``mode`` would clash with ours."""
    if "mode" in data.dims or "mode" in data.coords:
        raise ValueError(
            "The input has a dimension or coordinate 'mode', as results do. Rename it."
        )
