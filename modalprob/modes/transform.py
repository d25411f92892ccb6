"""Look up the features of labels, keeping the shape and coordinates that they came in."""

from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from ..core.arguments import check_choice
from ..core.options import check_dense
from ..data.alphabet import RESERVED_NAMES, Alphabet, mode_axis
from ..data.encoding import as_column, encode
from ..data.labels import is_missing

Unseen = Literal["raise", "zero", "nan"]


def look_up(data: Any, alphabet: Alphabet, features: np.ndarray, unseen: Unseen) -> xr.DataArray:
    """Return the row of `features` for each label in `data`, along a new last dimension."""
    check_choice("unseen", unseen, ("raise", "zero", "nan"))
    values, shape = as_column(data, alphabet.name)
    n_modes = features.shape[1]
    check_dense("The transformed records", (*shape, n_modes), "Transform them in pieces")
    dims, coords = _frame(data, shape)

    codes, labels = encode(values, alphabet.name).without_unused_labels()
    if unseen == "raise":
        alphabet.require(labels, "Pass unseen='zero' or unseen='nan' to allow new ones.")
    positions = alphabet.find(labels)
    known = features[positions]
    known[positions < 0] = 0 if unseen == "zero" else np.nan
    # A missing value has the code −1, so it finds this last row.
    own_symbol = features[is_missing(alphabet.labels)][:1]
    known = np.vstack([known, own_symbol if len(own_symbol) else np.full(n_modes, np.nan)])

    result = xr.DataArray(known[codes].reshape(*shape, n_modes), coords, (*dims, "mode"))
    return result.assign_coords(mode_axis(n_modes).coords)


def free_axis(name: Any, labels: pd.Index, default: str) -> Alphabet:
    """Name a pandas index so that it can be a dimension beside ``mode``."""
    name = default if name is None else str(name)
    if isinstance(labels, pd.MultiIndex):
        levels = [f"{name}_level_{i}" if n is None else n for i, n in enumerate(labels.names)]
        labels = labels.set_names([f"{n}_" if n in ("mode", name) else n for n in levels])
    return Alphabet(f"{name}_{default}" if name in RESERVED_NAMES else name, labels)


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
