"""Look up the features of labels, keeping the shape and coordinates that they came in."""

from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from ..core.arguments import check_choice
from ..core.options import check_dense
from ..data.alphabet import Alphabet, mode_axis
from ..data.encoding import MISSING, UNSEEN, Values, as_column, positions_in
from ..data.features import Rows, frame_of, read_like, rows_like
from ..data.layout import read_quantities
from .parts import Side

Unseen = Literal["raise", "zero", "nan"]


def features_of(data: Any, side: Side, unseen: Unseen) -> xr.DataArray:
    """Return the features of each label, value or row in `data`, along a new last dimension."""
    check_choice("unseen", unseen, ("raise", "zero", "nan"))
    alphabet, formula, n_modes = side.alphabet, side.formula, side.features.shape[1]
    if formula and isinstance(formula.basis, Alphabet) and _holds_rows(data, formula.basis):
        new = read_like(data, formula.basis, "The side information")
        rows, features = new.rows, formula.apply(new.values)
    else:
        values, shape = as_column(alphabet.boxed(data), alphabet.name)
        check_dense("The transformed records", (*shape, n_modes), "Transform them in pieces")
        rows, features = rows_like(data, shape), features_of_values(values, side, unseen)
    return by_record(features, rows)


def features_of_values(values: Values, side: Side, unseen: Unseen) -> np.ndarray:
    """Return the features of a flat run of labels or quantities, over (value, mode)."""
    if side.formula and side.curves is not None:
        return side.formula.apply(read_quantities(values, side.alphabet.name))
    remedy = "Pass unseen='zero' or unseen='nan' to allow new ones."
    positions = positions_in(side.alphabet, values, remedy if unseen == "raise" else None)
    features = side.features[np.maximum(positions, 0)]
    features[positions == MISSING] = np.nan
    features[positions == UNSEEN] = 0 if unseen == "zero" else np.nan
    return features


def by_record(features: np.ndarray, rows: Rows) -> xr.DataArray:
    """Give features, over (record, mode), the shape and coordinates of their records."""
    n_modes = features.shape[1]
    frame = frame_of(rows)
    check_mode_is_free(frame)
    result = xr.DataArray(
        features.reshape(*frame.shape, n_modes), frame.coords, (*frame.dims, "mode")
    )
    return result.assign_coords(mode_axis(n_modes).coords)


def _holds_rows(data: Any, columns: Alphabet) -> bool:
    return isinstance(data, pd.DataFrame | xr.Dataset) or columns.name in getattr(data, "dims", ())


def check_mode_is_free(data: xr.DataArray) -> None:
    """Refuse an input whose own ``mode`` would clash with ours."""
    if "mode" in data.dims or "mode" in data.coords:
        raise ValueError(
            "The input has a dimension or coordinate 'mode', as results do. Rename it."
        )
