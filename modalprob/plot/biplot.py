"""Both variables' symbols on one map."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.patches import Ellipse

from .text import PLAIN, Caption, annotate, axes, label_ticks, legend

_STYLES = (("C0", "o"), ("C3", "^"))
# With more symbols than this, points are small, faint, and rasterised in vector output.
_CROWD = 200


class Cloud(NamedTuple):
    """Points over (symbol, mode), and how much each deserves a label.

    An `outline` gives each its interval on one mode, or its half-axes and angle on two.
    """

    points: xr.DataArray
    importance: np.ndarray
    outline: np.ndarray | None = None


def biplot(clouds: Sequence[Cloud], titles: Sequence[str], n_labels: int, ax: Axes | None) -> Axes:
    """Draw two clouds on two modes, at equal scale; or on one mode, as two strips."""
    is_flat = len(titles) == 1
    ax = axes(ax, figsize=(7.5, 3.2) if is_flat else (7.5, 6))
    names = [str(cloud.points.dims[0]) for cloud in clouds]
    handles, captions = [], []
    for row, (cloud, (color, marker)) in enumerate(zip(clouds, _STYLES, strict=True)):
        xy = cloud.points.values
        is_crowd = len(xy) > _CROWD
        if is_flat:
            xy = np.column_stack([xy, _jitter(len(xy), 0.3 if len(xy) > 8 else 0) - row])
        size, alpha = (4, 0.3) if is_crowd else (26, 1)
        x, y = xy.T
        ax.scatter(x, y, s=size, c=color, marker=marker, alpha=alpha, lw=0, rasterized=is_crowd)
        if cloud.outline is not None:
            shown = np.argsort(-cloud.importance, kind="stable")[: max(n_labels, 1)]
            _outline(ax, xy[shown], cloud.outline[shown], color)
        handles.append(ax.scatter([], [], c=color, marker=marker, lw=0))
        captions.append(_captions(cloud, xy, color))

    ax.axvline(0, color="0.8", lw=0.8, zorder=0)
    ax.set_xlabel(titles[0], **PLAIN)
    # Room for labels. Margins would not do: an equal aspect is free to use them up.
    ax.update_datalim(ax.dataLim.expanded(1.15, 1.12).get_points())
    ax.autoscale_view()
    if is_flat:
        label_ticks(ax.yaxis, [0, -1], names)
        ax.set_ylim(-1.6, 0.6)
    else:
        ax.axhline(0, color="0.8", lw=0.8, zorder=0)
        ax.set_ylabel(titles[1], **PLAIN)
        ax.set_aspect("equal", adjustable="datalim")  # distances and angles mean something here
        legend(ax, handles, names)

    in_turn = (caption for caption in chain.from_iterable(zip_longest(*captions)) if caption)
    fits_all = sum(len(cloud.points) for cloud in clouds) <= n_labels
    annotate(ax, islice(in_turn, 4 * n_labels), most=n_labels, crowd=fits_all)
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


def _jitter(n_points: int, reach: float) -> np.ndarray:
    """Spread points evenly and repeatably, by the golden-ratio sequence."""
    return reach * (2 * (np.arange(n_points) * 0.6180339887 % 1) - 1)
