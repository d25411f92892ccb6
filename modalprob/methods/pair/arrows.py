"""How each column of the side information lies on the map."""

from typing import Any, cast

import numpy as np
import pandas as pd
import xarray as xr

from ...core.arrays import ratio
from ...labels.alphabet import Alphabet, mode_axis
from ...labels.arrays import labelled
from .fit import ModesFit


def side_rows_of(fit: ModesFit, axis: int) -> np.ndarray | None:
    """Return a variable's side information, over (label, column), if the fit has kept any."""
    rows = cast(Any, fit.recipe).side_rows[axis] if fit.sides[axis].side_columns else None
    return None if rows is None else np.nan_to_num(rows)  # only labels without mass have gaps


def correlations(rows: np.ndarray, features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Correlate columns with features, over (column, mode). A constant column gives NaN."""
    weights = weights / weights.sum()
    rows = rows - rows[np.argmax(weights)]  # which makes a constant column exactly zero
    rows, features = rows - weights @ rows, features - weights @ features
    spreads = np.sqrt(np.outer(weights @ rows**2, weights @ features**2))
    return ratio(rows.T * weights @ features, spreads, np.nan)


def arrows(fit: ModesFit) -> xr.DataArray:
    """Correlate each variable's side information with its own features."""
    held = {axis: side for axis, side in enumerate(fit.sides) if side.side_columns}
    if not held:
        raise ValueError(
            "Arrows are those of side information, and these modes have none. Fit with "
            "x_basis=mp.bases.SideInformation(...)."
        )
    values, axes = [], []
    for axis, side in held.items():
        if (rows := side_rows_of(fit, axis)) is None:
            raise ValueError("This fit was saved without its side information. Fit it again.")
        values.append(correlations(rows, side.features, side.metric))
        axes.append(cast(Alphabet, side.side_columns))
    labels = axes[0].labels if len(axes) == 1 else axes[0].labels.append(axes[1].labels)
    if labels.has_duplicates:
        pairs = zip(fit.dims, axes, strict=True)
        labels = pd.Index([f"{dim}: {label}" for dim, own in pairs for label in own.labels])
    columns = Alphabet(axes[0].name, labels).renamed_to_avoid(["mode"], "x")
    long_name = "correlation of the side information with the mode"
    return labelled(np.vstack(values), [columns, mode_axis(fit.n_modes)], "arrows", long_name)
