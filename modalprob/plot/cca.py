"""``cca.plot``: pictures of the patterns and scores of a CCA."""

from typing import Any, Literal

import matplotlib as mpl
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from ..core.arguments import as_integer, check_choice
from ..fit.cca import CCAFit
from ..fit.transform import field_features
from ..inputs.layout import check_alignment
from .modes import choose_modes
from .spectrum import spectrum
from .text import MOST_TICKS, PLAIN, axes, label_some_ticks


class CCAPlot:
    """Pictures of a CCA. Each draws on `ax`, or on a new figure, and returns the axes."""

    def __init__(self, fit: CCAFit) -> None:
        self._fit = fit

    def spectrum(self, *, ax: Axes | None = None) -> Axes:
        """Draw σ for each mode."""
        return spectrum(self._fit.labelled_sigma(), self._fit.sigma * np.nan, ax)

    def pattern(
        self, variable: Literal["x", "y"] = "x", *, mode: int = 1, ax: Axes | None = None
    ) -> Axes:
        """Draw one pattern: as a map for two dimensions, and as bars or a line for one.

        Parameters
        ----------
        variable : {"x", "y"}
        mode : int
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        check_choice("variable", variable, ("x", "y"))
        patterns = self._fit.labelled_patterns("xy".index(variable))
        title = f"pattern {mode} of {variable} (σ = {self._fit.sigma[self._index(mode)]:.2f})"
        return _draw_field(patterns.sel(mode=mode, drop=True), title, ax)

    def scores(self, x: Any, y: Any, *, mode: int = 1, ax: Axes | None = None) -> Axes:
        """Draw one mode's feature of y against that of x, for paired samples.

        Parameters
        ----------
        x, y : samples
            As for `CCA.transform`. Samples that the fit has not seen show its honest correlation.
        mode : int
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        index = self._index(mode)
        s = field_features(x, self._fit.sides[0], 0)[..., index]
        t = field_features(y, self._fit.sides[1], 1)[..., index]
        check_alignment({"x": s, "y": t})
        t = t.transpose(*s.dims) if set(s.dims) == set(t.dims) else t
        return _draw_scores(s.values.ravel(), t.values.ravel(), mode, ax)

    def _index(self, mode: int) -> int:
        return choose_modes(as_integer("mode", mode), self._fit.n_modes, default=1)[0]


def _draw_field(pattern: xr.DataArray, title: str, ax: Axes | None) -> Axes:
    """Draw signed values over one dimension or two. NaN is grey."""
    dims = [dim for dim in pattern.dims if pattern.sizes[dim] > 1] or [pattern.dims[0]]
    if len(dims) > 2:
        raise ValueError(
            f"A picture has two dimensions, but this has {tuple(dims)}. Select with xarray."
        )
    pattern = pattern.squeeze([dim for dim in pattern.dims if dim not in dims])
    ax = axes(ax)
    across = _positions(pattern, -1, ax.xaxis)
    if pattern.ndim == 2:
        reach = float(np.abs(pattern).max()) or 1
        colors = mpl.colormaps["RdBu_r"].with_extremes(bad="0.75")
        up = _positions(pattern, 0, ax.yaxis)
        mesh = ax.pcolormesh(across, up, pattern.values, cmap=colors, vmin=-reach, vmax=reach)
        ax.figure.colorbar(mesh, ax=ax, label=pattern.attrs["long_name"])
    else:
        if _has_sorted_numbers(pattern, 0) and len(pattern) > MOST_TICKS:
            ax.plot(across, pattern.values)
        else:
            ax.bar(across, pattern.values, width=0.8 * np.abs(np.diff(across)).min(initial=1))
        ax.axhline(0, color="0.6", lw=0.8)
        ax.set_ylabel(pattern.attrs["long_name"])
    ax.set_title(title, loc="left")
    return ax


def _draw_scores(s: np.ndarray, t: np.ndarray, mode: int, ax: Axes | None) -> Axes:
    ax, complete = axes(ax), ~np.isnan(s + t)
    is_crowded = len(s) > 2000
    size, alpha = (2, 0.3) if is_crowded else (6, 1)
    ax.plot(s, t, ".", ms=size, alpha=alpha, rasterized=is_crowded)
    ax.set(xlabel=f"feature {mode} of x", ylabel=f"feature {mode} of y")
    if complete.sum() > 2:
        ax.set_title(f"correlation {np.corrcoef(s[complete], t[complete])[0, 1]:.2f}", loc="left")
    return ax


def _has_sorted_numbers(array: xr.DataArray, axis: int) -> bool:
    index = array.get_index(array.dims[axis])
    is_sorted = index.is_monotonic_increasing or index.is_monotonic_decreasing
    return index.dtype.kind in "iuf" and is_sorted


def _positions(array: xr.DataArray, axis: int, ruler: Axis) -> np.ndarray:
    """Place a dimension on an axis: at its values if they are in order, or else one by one."""
    index = array.get_index(array.dims[axis])
    ruler.set_label_text(str(array.dims[axis]), **PLAIN)
    if _has_sorted_numbers(array, axis):
        return index.to_numpy(float)
    label_some_ticks(ruler, index)
    return np.arange(len(index))
