"""The symbols of several variables on one map."""

from collections.abc import Iterator, Sequence
from itertools import chain, cycle, islice, zip_longest
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.patches import Ellipse

from ..fit.regions import ellipse_arrays, interval_of
from .text import PLAIN, Caption, annotate, axes, label_ticks, legend

_COLORS = ("C0", "C3", "C2", "C1", "C4", "C5", "C6", "C9", "C8", "C7")
_MARKERS = "o^sDvPX"  # their number is prime to that of the colours
# With more symbols than this, points are small, faint, and rasterised in vector output.
_CROWD = 200


class Cloud(NamedTuple):
    """Points over (symbol, mode), and how much each deserves a label.

    An `outline` gives each its interval on one mode, or its half-axes and angle on two. The points
    of a path are in order, and are joined.
    """

    points: xr.DataArray
    importance: np.ndarray
    outline: np.ndarray | None = None
    is_hollow: bool = False
    is_path: bool = False


def outlines(drawn: xr.DataArray, prob: float) -> np.ndarray:
    """Return the `outline` of a cloud, from draws of its points."""
    if drawn.sizes["mode"] == 1:
        return interval_of(drawn, prob).values[:, 0]
    return np.column_stack(ellipse_arrays(drawn, prob))


def biplot(clouds: Sequence[Cloud], titles: Sequence[str], n_labels: int, ax: Axes | None) -> Axes:
    """Draw clouds on two modes, at equal scale; or on one mode, as a strip each."""
    is_flat = len(titles) == 1
    ax = axes(ax, figsize=(7.5, 2.2 + 0.5 * len(clouds)) if is_flat else (7.5, 6))
    names = [str(cloud.points.dims[0]) for cloud in clouds]
    handles, captions = [], []
    for row, (cloud, color, marker) in enumerate(zip(clouds, cycle(_COLORS), cycle(_MARKERS))):
        xy = cloud.points.values
        is_crowd = len(xy) > _CROWD
        if is_flat:  # the golden-ratio sequence spreads points evenly and repeatably
            jitter = 2 * (np.arange(len(xy)) * 0.6180339887 % 1) - 1
            xy = np.column_stack([xy, jitter * (0.3 if len(xy) > 8 else 0) - row])
        size, alpha = (4, 0.3) if is_crowd else (26, 1)
        x, y = xy.T
        style: dict[str, Any] = {"marker": marker, "c": color, "lw": 0}
        if cloud.is_hollow:
            style = {"marker": marker, "facecolors": "none", "edgecolors": color}
        ax.scatter(x, y, s=size, alpha=alpha, rasterized=is_crowd, **style)
        if cloud.is_path and not is_flat:
            ax.plot(x, y, color=color, lw=0.8, alpha=0.6)
        if cloud.outline is not None:
            shown = np.argsort(-cloud.importance, kind="stable")[: max(n_labels, 1)]
            _outline(ax, xy[shown], cloud.outline[shown], color)
        handles.append(ax.scatter([], [], **style))
        captions.append(_captions(cloud, xy, color))

    ax.axvline(0, color="0.8", lw=0.8, zorder=0)
    ax.set_xlabel(titles[0], **PLAIN)
    # Room for labels. Margins would not do: an equal aspect is free to use them up.
    ax.update_datalim(ax.dataLim.expanded(1.15, 1.12).get_points())
    ax.autoscale_view()
    if is_flat:
        label_ticks(ax.yaxis, -np.arange(len(names)), names)
        ax.set_ylim(0.4 - len(names), 0.6)
    else:
        ax.axhline(0, color="0.8", lw=0.8, zorder=0)
        ax.set_ylabel(titles[1], **PLAIN)
        ax.set_aspect("equal", adjustable="datalim")  # distances and angles mean something here
        legend(ax, handles, names)

    in_turn = (caption for caption in chain.from_iterable(zip_longest(*captions)) if caption)
    fits_all = sum(len(cloud.points) for cloud in clouds) <= n_labels
    annotate(ax, islice(in_turn, 4 * n_labels), most=n_labels, keep_all=fits_all)
    return ax


def _outline(ax: Axes, xy: np.ndarray, outline: np.ndarray, color: str) -> None:
    if outline.shape[1] == 2:
        ax.hlines(xy[:, 1], *outline.T, color=color, alpha=0.4, lw=3)
        return
    for centre, (major, minor, angle) in zip(xy, outline, strict=True):
        colors = {"edgecolor": (color, 0.6), "facecolor": (color, 0.12)}
        ax.add_patch(Ellipse(centre, 2 * major, 2 * minor, angle=angle, lw=0.8, **colors))


def _captions(cloud: Cloud, xy: np.ndarray, color: str) -> Iterator[Caption]:
    labels = cloud.points.get_index(cloud.points.dims[0])
    for i in np.argsort(-cloud.importance, kind="stable"):
        yield Caption(labels[i], (xy[i, 0], xy[i, 1]), color)
