"""The labels of several variables on one map."""

from collections.abc import Iterator, Sequence
from itertools import chain, cycle, islice, zip_longest
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.patches import Ellipse, FancyArrowPatch

from ..fit.regions import ellipse_arrays, interval_of
from .colors import Coloring
from .text import PLAIN, Caption, annotate, axes, label_ticks, legend, short

_COLORS = ("C0", "C3", "C2", "C1", "C4", "C5", "C6", "C9", "C8", "C7")
_KEY_COLORS = ("k", "#004d40", "#4a148c", "#5d4037")
_MARKERS = "o^sDvPX"  # 7 markers and 10 colours make 70 different marks
# With more labels than this, points are small, faint, and rasterised in vector output.
_CROWD = 200
# More variables than this cannot be told apart by their marks, so labels name them.
_MOST_IN_LEGEND = 10
# The longest arrow reaches this share of the way to the outermost points.
_ARROW_REACH = 0.85


class Cloud(NamedTuple):
    """Points over (label, mode), of which those with the most `importance` are labelled first.

    An `outline` gives each its interval on one mode, or its half-axes and angle on two. The points
    of a path are in order, and a line joins those that are not passive.

    A cloud that `is_key` explains the others, and has all its labels written first. If its points
    `are_arrows`, only their directions and relative lengths have a meaning.
    """

    points: xr.DataArray
    importance: np.ndarray
    outline: np.ndarray | None = None
    is_hollow: bool = False
    is_path: bool = False
    is_passive: np.ndarray | None = None
    is_key: bool = False
    are_arrows: bool = False
    has_text: bool = True
    coloring: Coloring | None = None

    @property
    def is_crowd(self) -> bool:
        """Whether there are too many points to mark each."""
        return len(self.points) > _CROWD

    @property
    def is_active(self) -> np.ndarray:
        """Whether each point is of a label that is not passive."""
        return np.ones(len(self.points), bool) if self.is_passive is None else ~self.is_passive

    @property
    def labels(self) -> pd.Index:
        """The label of each point."""
        return self.points.get_index(self.points.dims[0])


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
    coloring = next((cloud.coloring for cloud in clouds if cloud.coloring), None)
    reach = max(np.quantile(abs(cloud.points.values), 0.99) for cloud in clouds if not cloud.is_key)
    handles, captions, keys, key_colors = [], [], [], cycle(_KEY_COLORS)
    for row, (cloud, color, marker) in enumerate(zip(clouds, cycle(_COLORS), cycle(_MARKERS))):
        xy = cloud.points.values
        if cloud.are_arrows:
            xy = xy * (_ARROW_REACH * reach / abs(xy).max())
        if is_flat:  # the golden-ratio sequence spreads points evenly and repeatably
            jitter = 2 * (np.arange(len(xy)) * 0.6180339887 % 1) - 1
            is_spread = len(xy) > 8 or cloud.are_arrows
            xy = np.column_stack([xy, jitter * (0.3 if is_spread else 0) - row])
        color = next(key_colors) if cloud.is_key else "0.35" if coloring else color
        if cloud.are_arrows:
            handles.append(_draw_arrows(ax, xy, color, is_flat))
        else:
            handles.append(_draw_points(ax, cloud, xy, color, marker))
        if cloud.is_path and not is_flat:
            ax.plot(*xy[cloud.is_active].T, color=color, lw=0.8, alpha=0.6)
        if cloud.outline is not None:
            shown = np.argsort(-cloud.importance, kind="stable")[: max(n_labels, 1)]
            _outline(ax, xy[shown], cloud.outline[shown], color)
        if cloud.is_key:
            keys += list(_captions(cloud, xy, color)) * (n_labels > 0)
        elif cloud.has_text:
            captions.append(_captions(cloud, xy, color))

    _frame(ax, titles)
    if is_flat:
        label_ticks(ax.yaxis, -np.arange(len(names)), names)
        ax.set_ylim(0.4 - len(names), 0.6)
    elif len(clouds) > _MOST_IN_LEGEND:
        order = np.argsort([-cloud.importance.max() for cloud in clouds], kind="stable")
        captions = [_with_name(names[i], captions[i]) for i in order]
    else:
        legend(ax, handles, names)
    if coloring:
        coloring.draw_key(ax)

    in_turn = (caption for caption in chain.from_iterable(zip_longest(*captions)) if caption)
    n_written = sum(len(cloud.points) for cloud in clouds if cloud.has_text and not cloud.is_key)
    in_order = chain(keys, islice(in_turn, 4 * n_labels))
    annotate(
        ax, in_order, most=n_labels + len(keys), keep_all=n_written <= n_labels, n_kept=len(keys)
    )
    return ax


def _draw_points(ax: Axes, cloud: Cloud, xy: np.ndarray, color: str, marker: str) -> Artist:
    """Return the mark for a legend."""
    size: dict[str, Any] = {"s": 4, "alpha": 0.3} if cloud.is_crowd else {"s": 26, "alpha": 1}
    hollow: dict[str, Any] = {"marker": marker, "facecolors": "none", "edgecolors": color}
    style = hollow if cloud.is_hollow else {"marker": marker, "c": color, "lw": 0}
    active, passive = xy[cloud.is_active], xy[~cloud.is_active]
    own = size | style
    if cloud.coloring:
        own |= {"c": cloud.coloring.colors, "s": np.clip(8000 / len(xy), 3, 26), "alpha": 0.9}
        own["zorder"] = 2  # above the other variable's points
    ax.scatter(active[:, 0], active[:, 1], rasterized=cloud.is_crowd, **own)
    if len(passive):
        ax.scatter(passive[:, 0], passive[:, 1], **size, **hollow)
    return ax.scatter([], [], **style)


def _draw_arrows(ax: Axes, tips: np.ndarray, color: str, is_flat: bool) -> Artist:
    """Return the mark for a legend."""
    style: dict[str, Any] = {"arrowstyle": "->", "mutation_scale": 12, "shrinkA": 0, "shrinkB": 0}
    for x, y in tips:
        ax.add_patch(FancyArrowPatch((0, y * is_flat), (x, y), color=color, lw=1.1, **style))
    ax.update_datalim(tips)
    return ax.scatter([], [], marker=">", c=color, lw=0)


def item_map(
    clouds: Sequence[Cloud], titles: Sequence[str], n_labels: int, ax: Axes | None
) -> Axes:
    """Draw questions that share their answers: a colour for each answer, and the questions' names.

    A path is named at its last point, and any other cloud at the points that contribute most.
    """
    ax, answers = axes(ax, figsize=(8, 7)), shared_answers(clouds)
    shades = mpl.colormaps["coolwarm"](np.linspace(0, 1, len(answers)))[:, :3] * 0.85
    is_ordered = answers.dtype.kind in "iuf" or all(c.is_path for c in clouds if not c.is_hollow)
    palette = list(map(to_hex, shades)) if is_ordered else list(_COLORS)
    hollow: dict[str, Any] = {"facecolors": "none", "edgecolors": "0.5", "s": 22, "lw": 0.7}
    captions: list[tuple[float, Caption]] = []
    for cloud in clouds:
        xy, name, is_active = cloud.points.values, str(cloud.points.dims[0]), cloud.is_active
        places = np.where(is_active & (not cloud.is_hollow), answers.get_indexer(cloud.labels), -1)
        colors = np.array([*palette, "0.3"])[places]
        (x, y), is_answer = xy.T, places >= 0
        ax.scatter(x[is_answer], y[is_answer], c=colors[is_answer].tolist(), s=22, lw=0, zorder=3)
        ax.scatter(x[~is_answer], y[~is_answer], **hollow)
        if cloud.is_path:
            ax.plot(*xy[is_active].T, color="0.7", lw=0.7, zorder=1)
        if cloud.outline is not None:
            for color in set(colors):
                _outline(ax, xy[colors == color], cloud.outline[colors == color], color)
        if cloud.is_path and not cloud.is_hollow:
            last = np.flatnonzero(is_active)[-1]
            captions.append((np.inf, Caption(name, tuple(xy[last]), "0.1")))
            continue
        for i, label in enumerate(cloud.labels):
            text = name if is_answer[i] else f"{name}: {short(label)}"
            captions.append((cloud.importance[i], Caption(text, tuple(xy[i]), colors[i])))
    _frame(ax, titles)
    handles = [ax.scatter([], [], color=color, s=22) for color in palette[: len(answers)]]
    if has_passive := not all(cloud.is_active.all() for cloud in clouds):
        handles.append(ax.scatter([], [], **hollow))
    legend(ax, handles, [*answers, *["passive"] * has_passive], n_columns=7)
    captions.sort(key=lambda pair: -pair[0])
    in_order = [caption for _, caption in captions[: 2 * n_labels]]
    annotate(ax, in_order, most=n_labels, keep_all=len(captions) <= n_labels)
    return ax


def shared_answers(clouds: Sequence[Cloud]) -> pd.Index:
    """Return the labels of the active clouds, in order, if one of them has them all; else none."""
    lists = [cloud.labels[cloud.is_active] for cloud in clouds if not cloud.is_hollow]
    answers = max(lists, key=len, default=pd.Index([]))
    is_shared = len(answers) <= len(_COLORS) and all(own.isin(answers).all() for own in lists)
    return answers if is_shared else answers[:0]


def _frame(ax: Axes, titles: Sequence[str]) -> None:
    ax.axvline(0, color="0.8", lw=0.8, zorder=0)
    ax.set_xlabel(titles[0], **PLAIN)
    # Room for labels. Margins would not do: an equal aspect is free to use them up.
    ax.update_datalim(ax.dataLim.expanded(1.15, 1.12).get_points())
    ax.autoscale_view()
    if len(titles) == 2:
        ax.axhline(0, color="0.8", lw=0.8, zorder=0)
        ax.set_ylabel(titles[1], **PLAIN)
        ax.set_aspect("equal", adjustable="datalim")  # distances and angles mean something here


def _with_name(name: str, captions: Iterator[Caption]) -> Iterator[Caption]:
    return (c._replace(label=f"{short(name, 10)}: {short(c.label, 12)}") for c in captions)


def _outline(ax: Axes, xy: np.ndarray, outline: np.ndarray, color: str) -> None:
    if outline.shape[1] == 2:
        ax.hlines(xy[:, 1], *outline.T, color=color, alpha=0.4, lw=3)
        return
    for centre, (major, minor, angle) in zip(xy, outline, strict=True):
        colors = {"edgecolor": (color, 0.6), "facecolor": (color, 0.12)}
        ax.add_patch(Ellipse(centre, 2 * major, 2 * minor, angle=angle, lw=0.8, **colors))


def _captions(cloud: Cloud, xy: np.ndarray, color: str) -> Iterator[Caption]:
    labels = cloud.labels
    for i in np.argsort(-cloud.importance, kind="stable"):
        yield Caption(labels[i], (xy[i, 0], xy[i, 1]), color, not (cloud.coloring or cloud.is_key))
