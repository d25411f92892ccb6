"""A table as its departure from independence."""

from collections.abc import Sequence

import matplotlib as mpl
import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from .text import PLAIN, axes, label_ticks

_MOST_TICKS = 30
_MOST_DOUBLINGS = 4


def heatmap(lift: xr.DataArray, titles: Sequence[str], ax: Axes | None) -> Axes:
    """Draw P(x,y) / P(x)P(y) on a logarithmic scale, with x down and y across."""
    ax = axes(ax, figsize=(7.5, 6))
    with np.errstate(divide="ignore"):
        doublings = np.log2(lift.values)
    limit = np.clip(np.abs(doublings[np.isfinite(doublings)]).max(), 0.01, _MOST_DOUBLINGS)
    image = ax.imshow(
        np.maximum(doublings, -2 * limit),  # an empty cell takes the darkest blue
        cmap=mpl.colormaps["RdBu_r"],
        vmin=-limit,
        vmax=limit,
        aspect="auto",
        interpolation="nearest",
    )
    extend = (("neither", "max"), ("min", "both"))[int(doublings.min() < -limit)]
    bar = ax.figure.colorbar(image, ax=ax, extend=extend[int(doublings.max() > limit)])
    ticks = np.linspace(-limit, limit, 5)
    bar.set_ticks(ticks.tolist(), labels=[f"{2**tick:.3g}" for tick in ticks])
    bar.set_label("observed / expected under independence")
    for axis, dim, title in zip((ax.yaxis, ax.xaxis), lift.dims, titles, strict=True):
        step = -(-lift.sizes[dim] // _MOST_TICKS)
        label_ticks(axis, range(0, lift.sizes[dim], step), lift.get_index(dim)[::step])
        axis.set_label_text(title, **PLAIN)
    return ax
