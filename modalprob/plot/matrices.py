"""Tables of numbers between 0 and 1 as shaded cells: variables by modes, and all pairs."""

import matplotlib as mpl
import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from ..core.deferred import scipy
from .names import short
from .text import PLAIN, axes, label_some_ticks, label_ticks, wrapped_title

_MOST_NAMED, _MOST_WRITTEN = 50, 200


def shaded_table(values: xr.DataArray, ax: Axes | None) -> Axes:
    """Draw rows down and columns across, with the numbers written in if they are few."""
    n_rows, n_columns = values.shape
    size = np.clip([3 + 0.45 * n_columns, 1.5 + 0.25 * n_rows], 3, [8.5, 7.5 + 4 * (n_columns < 9)])
    longest = [max(len(short(name)) for name in values.get_index(dim)) for dim in values.dims]
    ax = axes(ax, figsize=size + 0.07 * np.maximum(np.subtract(longest, 10), 0))
    top = float(np.nanmax(values.values, initial=0)) or 1
    colors = mpl.colormaps["Blues"].with_extremes(bad="0.9")
    image = ax.imshow(values.values, colors, aspect="auto", interpolation="nearest")
    image.set_clim(0, top)
    bar = ax.figure.colorbar(image, ax=ax)
    bar.set_label(wrapped_title(values.attrs.get("long_name", ""), ax), **PLAIN)
    for axis, dim in zip((ax.yaxis, ax.xaxis), values.dims, strict=True):
        if len(labels := values.get_index(dim)) <= _MOST_NAMED:
            label_ticks(axis, range(len(labels)), labels)
        else:
            label_some_ticks(axis, labels)
    ax.tick_params(length=0)
    if values.size <= _MOST_WRITTEN:
        for row, column in np.argwhere(~np.isnan(values.values)):
            value = values.values[row, column]
            color = "white" if value > 0.6 * top else "0.2"
            ax.text(column, row, f"{value:.2f}", color=color, size=8, ha="center", va="center")
    return ax


def matrix_of_pairs(values: xr.DataArray, is_clustered: bool, ax: Axes | None) -> Axes:
    """Draw a symmetric matrix without its diagonal; `is_clustered` groups similar variables."""
    labels = [values.get_index(dim) for dim in values.dims]
    if len(labels) != 2 or not labels[0].equals(labels[1]):
        raise ValueError(
            "matrix must have the same variables along both of its dimensions; got the sizes "
            f"{dict(values.sizes)}. mp.maximal_correlation(frame) returns such a matrix."
        )
    values = values.compute().where(~np.eye(len(values), dtype=bool))
    if is_clustered and len(values) > 2:
        strengths = np.nan_to_num(values.values[np.triu_indices(len(values), 1)])
        is_few = len(values) <= 10 * _MOST_NAMED  # the best order takes cubic time
        hierarchy, distances = scipy.cluster.hierarchy, strengths.max() - strengths
        tree = hierarchy.linkage(distances, "average", optimal_ordering=is_few)
        order = hierarchy.leaves_list(tree)
        values = values[order, order]
    return shaded_table(values, ax)
