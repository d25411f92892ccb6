"""Pictures of vector variables: values on their grid, and the scores of their records."""

from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from .names import MISSING, short_names
from .text import MOST_TICKS, PLAIN, axes, label_some_ticks, legend


def draw_field(
    pattern: xr.DataArray, bounds: np.ndarray | None, prob: float, ax: Axes | None
) -> Axes:
    """Draw values over one dimension or two, with their intervals if there are `bounds`."""
    dims = [dim for dim in pattern.dims if pattern.sizes[dim] > 1] or [pattern.dims[0]]
    if len(dims) > 2:
        raise ValueError(
            f"A picture can show at most two dimensions, but this variable has {tuple(dims)}. "
            "Select a slice of the result with .sel(), and draw it with xarray's .plot()."
        )
    pattern = pattern.squeeze([dim for dim in pattern.dims if dim not in dims])
    ends = None if bounds is None else np.moveaxis(bounds.reshape(*pattern.shape, 2), -1, 0)
    ax, draw = axes(ax), _draw_map if pattern.ndim == 2 else _draw_row
    draw(pattern, ends, f"{prob:.0%} interval", ax)
    return ax


def _draw_map(pattern: xr.DataArray, ends: np.ndarray | None, name: str, ax: Axes) -> None:
    across, up = _positions(pattern, 1, ax.xaxis), _positions(pattern, 0, ax.yaxis)
    reach = float(np.abs(pattern).max()) or 1
    is_share = pattern.name == "relevance"
    colors = mpl.colormaps["Blues" if is_share else "RdBu_r"].with_extremes(bad="0.75")
    least = 0 if is_share else -reach
    mesh = ax.pcolormesh(across, up, pattern.values, cmap=colors, vmin=least, vmax=reach)
    note = f" (grey: {MISSING})" if pattern.isnull().any() else ""
    ax.figure.colorbar(mesh, ax=ax).set_label(pattern.attrs["long_name"] + note, **PLAIN)
    if ends is not None:
        rows, columns = np.nonzero((ends[0] > 0) | (ends[1] < 0))
        size = np.clip(60 / max(pattern.shape), 0.5, 4) ** 2
        ax.scatter(across[columns], up[rows], size, "k", lw=0, rasterized=len(rows) > 2000)
        ax.set_xlabel(f"{ax.get_xlabel()} (dots: the {name} excludes zero)", **PLAIN)


def _draw_row(pattern: xr.DataArray, ends: np.ndarray | None, name: str, ax: Axes) -> None:
    across = _positions(pattern, 0, ax.xaxis)
    if _has_sorted_numbers(pattern, 0) and len(pattern) > MOST_TICKS:
        ax.plot(across, pattern.values)
        if ends is not None:
            legend(ax, [ax.fill_between(across, ends[0], ends[1], alpha=0.2, lw=0)], [name])
    else:
        ax.bar(across, pattern.values, width=0.8 * np.abs(np.diff(across)).min(initial=1))
        if (
            len(pattern) > MOST_TICKS
            and pattern.get_index(pattern.dims[0]).inferred_type == "string"
        ):
            _name_largest_bars(pattern, ax)
        if ends is not None:
            legend(ax, [ax.vlines(across, ends[0], ends[1], color="k", lw=1.5)], [name])
    ax.axhline(0, color="0.6", lw=0.8)
    ax.set_ylabel(pattern.attrs["long_name"])


def _name_largest_bars(pattern: xr.DataArray, ax: Axes) -> None:
    """Name the largest bars, as far as their names have room side by side."""
    least_gap, named = len(pattern) / MOST_TICKS, list[int]()
    for i in np.argsort(-np.abs(pattern.values), kind="stable")[:MOST_TICKS]:
        if all(abs(i - other) >= least_gap for other in named):
            named.append(i)
    named.sort()
    names = short_names(pattern.get_index(pattern.dims[0])[named])
    ax.set_xticks(
        named, names, size="small", rotation=90, ha="center", rotation_mode="default", **PLAIN
    )
    ax.set_xlabel(f"{ax.get_xlabel()} ({len(named)} of {len(pattern):,} are named)", **PLAIN)


def draw_scores(
    s: np.ndarray, t: np.ndarray, mode: int, ax: Axes | None, names: Sequence[Any] = "xy"
) -> Axes:
    """Draw one variable's feature against another's."""
    ax, complete = axes(ax), ~np.isnan(s + t)
    is_crowded = len(s) > 2000
    size, alpha = (2, 0.3) if is_crowded else (6, 1)
    ax.plot(s, t, ".", ms=size, alpha=alpha, rasterized=is_crowded)
    for ruler, name in zip((ax.xaxis, ax.yaxis), names, strict=True):
        ruler.set_label_text(f"feature {mode} of {name}", **PLAIN)
    if complete.sum() > 2:
        ax.set_title(f"correlation {np.corrcoef(s[complete], t[complete])[0, 1]:.2f}", loc="left")
    return ax


def _has_sorted_numbers(array: xr.DataArray, axis: int) -> bool:
    index = array.get_index(array.dims[axis])
    is_sorted = index.is_monotonic_increasing or index.is_monotonic_decreasing
    return index.dtype.kind in "iuf" and is_sorted


def _positions(array: xr.DataArray, axis: int, ruler: Axis) -> np.ndarray:
    """Label an axis, and return the positions on it: sorted numbers, or else 0, 1, 2, …."""
    index = array.get_index(array.dims[axis])
    ruler.set_label_text(str(array.dims[axis]), **PLAIN)
    if _has_sorted_numbers(array, axis):
        return index.to_numpy(float)
    label_some_ticks(ruler, index)
    return np.arange(len(index))
