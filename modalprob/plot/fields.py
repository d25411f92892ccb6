"""Patterns on a grid, and pairs of scores."""

import matplotlib
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from .text import PLAIN, axes, label_ticks

_MOST_TICKS = 30


def field(pattern: xr.DataArray, title: str, ax: Axes | None) -> Axes:
    """Draw signed values over one dimension or two. NaN is grey."""
    long = [dim for dim in pattern.dims if pattern.sizes[dim] > 1] or [pattern.dims[0]]
    if len(long) > 2:
        raise ValueError(
            f"A picture has two dimensions, but this has {tuple(long)}. Select with xarray."
        )
    pattern = pattern.squeeze([dim for dim in pattern.dims if dim not in long])
    ax = axes(ax)
    across = _positions(pattern, -1, ax.xaxis)
    if pattern.ndim == 2:
        reach = float(np.abs(pattern).max()) or 1
        colors = matplotlib.colormaps["RdBu_r"].with_extremes(bad="0.75")
        up = _positions(pattern, 0, ax.yaxis)
        mesh = ax.pcolormesh(across, up, pattern.values, cmap=colors, vmin=-reach, vmax=reach)
        ax.figure.colorbar(mesh, ax=ax, label=pattern.attrs["long_name"])
    else:
        if _is_scale(pattern, 0) and len(pattern) > _MOST_TICKS:
            ax.plot(across, pattern.values)
        else:
            ax.bar(across, pattern.values, width=0.8 * np.abs(np.diff(across)).min(initial=1))
        ax.axhline(0, color="0.6", lw=0.8)
        ax.set_ylabel(pattern.attrs["long_name"])
    ax.set_title(title, loc="left")
    return ax


def scatter(s: np.ndarray, t: np.ndarray, mode: int, ax: Axes | None) -> Axes:
    """Draw paired scores, with their correlation."""
    ax, complete = axes(ax), ~np.isnan(s + t)
    is_crowded = len(s) > 2000
    ax.plot(
        s, t, ".", ms=2 if is_crowded else 6, alpha=0.3 if is_crowded else 1, rasterized=is_crowded
    )
    ax.set(xlabel=f"feature {mode} of x", ylabel=f"feature {mode} of y")
    if complete.sum() > 2:
        ax.set_title(f"correlation {np.corrcoef(s[complete], t[complete])[0, 1]:.2f}", loc="left")
    return ax


def _is_scale(array: xr.DataArray, axis: int) -> bool:
    index = array.get_index(array.dims[axis])
    return index.dtype.kind in "iuf" and (
        index.is_monotonic_increasing or index.is_monotonic_decreasing
    )


def _positions(array: xr.DataArray, axis: int, ruler: Axis) -> np.ndarray:
    """Place a dimension on an axis: at its values if they are in order, or else one by one."""
    index = array.get_index(array.dims[axis])
    ruler.set_label_text(str(array.dims[axis]), **PLAIN)
    if _is_scale(array, axis):
        return index.to_numpy(float)
    step = -(-len(index) // _MOST_TICKS)
    label_ticks(ruler, range(0, len(index), step), index[::step])
    return np.arange(len(index))
