"""Look up the features of labels, keeping the shape and coordinates that they came in."""

from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from ..core.arguments import check_choice
from ..core.lazy import as_pandas, is_chunked
from ..core.options import check_dense
from ..inputs.chunks import lazy_features
from ..inputs.features import Rows, frame_of, read_like, rows_like
from ..inputs.layout import read_quantities
from ..labels.alphabet import Alphabet, check_mode_is_free, mode_axis
from ..labels.encoding import MISSING, UNSEEN, Values, as_column, positions_in
from .sides import Side

Unseen = Literal["raise", "zero", "nan"]


def features_of(data: Any, side: Side, unseen: Unseen, like: xr.DataArray | None = None) -> Any:
    """Return the features of each label, value or row in `data`, along a new last dimension.

    `like` holds a factor for each mode, and the result's name and attributes.
    """
    check_choice("unseen", unseen, ("raise", "zero", "nan"))
    like = xr.DataArray(np.ones(side.features.shape[1]), dims="mode") if like is None else like
    task, basis = partial(_features_of, side, unseen, like), side.formula and side.formula.basis
    if is_chunked(data) and not (isinstance(basis, Alphabet) and _holds_rows(data, basis)):
        return lazy_features(task, {"data": data}, like)
    return task({"data": as_pandas(data)})


def _features_of(side: Side, unseen: Unseen, like: xr.DataArray, given: Any) -> xr.DataArray:
    data = given["data"]
    alphabet, formula, n_modes = side.alphabet, side.formula, side.features.shape[1]
    if formula and isinstance(formula.basis, Alphabet) and _holds_rows(data, formula.basis):
        new = read_like(data, formula.basis, "The side information")
        rows, features = new.rows, formula.apply(new.values)
    else:
        values, shape = as_column(alphabet.boxed(data), alphabet.name)
        check_dense("The transformed records", (*shape, n_modes), "Transform them in pieces")
        rows, features = rows_like(data, shape), features_of_values(values, side, unseen)
    return by_record(features, rows, like)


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


def by_record(features: np.ndarray, rows: Rows, like: xr.DataArray) -> xr.DataArray:
    """Scale features, over (record, mode), by `like` in place, and label them as their records."""
    frame = frame_of(rows)
    check_mode_is_free(frame)
    if (like.values != 1).any():
        features *= like.values
    values, dims = features.reshape(*frame.shape, like.size), (*frame.dims, "mode")
    result = xr.DataArray(values, frame.coords, dims, like.name, like.attrs)
    return result.assign_coords(mode_axis(like.size).coords)


def _holds_rows(data: Any, columns: Alphabet) -> bool:
    is_frame = isinstance(data, xr.Dataset) or isinstance(getattr(data, "columns", 0), pd.Index)
    return is_frame or columns.name in getattr(data, "dims", ())
