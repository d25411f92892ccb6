"""Features, symbol by symbol."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from .text import PLAIN, axes, label_ticks, legend


def profiles(
    features: xr.DataArray, importance: np.ndarray, n_labels: int, ax: Axes | None
) -> Axes:
    """Draw each mode's feature over the symbols.

    If there are more than `n_labels` symbols, show the most important, sorted by the first mode.
    """
    ax = axes(ax, figsize=(7.5, 4.5))
    dim = title = str(features.dims[0])
    is_selection = len(features) > n_labels
    if is_selection:
        title = f"{dim}: the {n_labels} of {len(features):,} that contribute most"
        chosen = np.argsort(-importance, kind="stable")[:n_labels]
        features = features[chosen[np.argsort(features.values[chosen, 0])]]
    positions = np.arange(len(features))
    lines = ax.plot(positions, features.values, marker="o", ms=5, lw=0 if is_selection else 1)
    ax.axhline(0, color="0.6", lw=0.8, zorder=0)
    ax.grid(axis="x", color="0.92")
    ax.set_axisbelow(True)
    label_ticks(ax.xaxis, positions, features.get_index(dim))
    ax.set_xlabel(title, **PLAIN)
    ax.set_ylabel(features.attrs["long_name"], **PLAIN)
    legend(ax, lines, [f"mode {mode}" for mode in features["mode"].values])
    return ax
