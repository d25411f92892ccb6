"""The labels of several variables on one map."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.patches import Ellipse, FancyArrowPatch

from .clouds import Cloud as Cloud
from .clouds import outlines as outlines
from .names import in_full
from .ranking import FEW_LABELS, TRIES, Candidate, candidates_of, unclear_labels, write_captions
from .text import PLAIN, Caption, axes, label_ticks, legend

_COLORS = ("C0", "C3", "C2", "C1", "C4", "C5", "C6", "C9", "C8", "C7")
_KEY_COLORS = ("k", "#004d40", "#4a148c", "#5d4037")
_SUPPLEMENTARY_COLORS = ("#00695c", "#6a1b9a", "#8d5a00", "k", "#827717")
_MARKERS = "o^sDvPX"  # 7 markers and 10 colours make 70 different marks
# More variables than this cannot be told apart by their marks, so labels name them.
_MOST_IN_LEGEND = 10
# The longest arrow reaches this share of the way to the outermost points.
_ARROW_REACH = 0.85
_HOLLOW: dict[str, Any] = {"facecolors": "none", "edgecolors": "0.45", "s": 22, "lw": 0.7}


def biplot(clouds: Sequence[Cloud], titles: Sequence[str], n_labels: int, ax: Axes | None) -> Axes:
    """Draw clouds on two modes at equal scale, or on one mode with a strip for each cloud."""
    is_flat = len(titles) == 1
    ax = axes(ax, figsize=_figure_size(clouds, n_labels, is_flat))
    names = [cloud.name for cloud in clouds]
    coloring = next((cloud.coloring for cloud in clouds if cloud.coloring), None)
    reach = max(np.quantile(abs(cloud.points.values), 0.99) for cloud in clouds if not cloud.is_key)
    handles, candidates, keys, key_colors = [], [], [], cycle(_KEY_COLORS)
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
        if cloud.is_key and n_labels:
            keys += [own.caption for own in candidates_of(cloud, xy, color, marker, len(xy))]
        elif cloud.has_text:
            candidates += candidates_of(cloud, xy, color, marker, TRIES * n_labels)

    _frame(ax, titles)
    has_legend = not is_flat and len(clouds) <= _MOST_IN_LEGEND
    if is_flat:
        label_ticks(ax.yaxis, -np.arange(len(names)), names)
        ax.set_ylim(0.4 - len(names), 0.6)
    if has_legend:
        _add_legend(ax, handles, names, [cloud for cloud in clouds if not cloud.is_hollow])
    else:
        _add_legend(ax, [], [], clouds)
    if coloring:
        coloring.draw_key(ax)

    is_clear = is_flat or sum(not cloud.is_key for cloud in clouds) <= 2
    unclear = set() if is_clear else unclear_labels(clouds, has_legend)
    if not is_flat:
        unclear |= {(c.name, in_full(v)) for c in clouds if c.is_quantity for v in c.labels}
    candidates = [own.with_variable_if(unclear) for own in candidates]
    write_captions(ax, candidates, n_labels, [caption._replace(variable=None) for caption in keys])
    return ax


def _figure_size(clouds: Sequence[Cloud], n_labels: int, is_flat: bool) -> tuple[float, float]:
    """Give a map more room if it has many labels to write, or a key of colours beside it."""
    n_written = min(n_labels, sum(len(cloud.points) for cloud in clouds if cloud.has_text))
    width = (8.5 if n_written > FEW_LABELS else 7.5) + 1.5 * any(cloud.coloring for cloud in clouds)
    if is_flat:
        return width, 1.7 + 0.5 * len(clouds) + 0.06 * n_written
    return width, 7.5 if n_written > FEW_LABELS else 6


def _add_legend(ax: Axes, handles: list[Artist], names: list[Any], clouds: Sequence[Cloud]) -> None:
    """Add a legend, with an entry for any hollow marks of the `clouds`."""
    tiers = {tier for cloud in clouds for tier in np.unique(cloud.tiers)}
    if kinds := [kind for tier, kind in ((1, "supplementary"), (2, "passive")) if tier in tiers]:
        handles = [*handles, ax.scatter([], [], **_HOLLOW)]
        names = [*names, " or ".join(kinds)]
    if handles:
        legend(ax, handles, names, n_columns=8)


def _draw_points(ax: Axes, cloud: Cloud, xy: np.ndarray, color: str, marker: str) -> Artist:
    """Draw a cloud's points, and return their mark for a legend."""
    size: dict[str, Any] = {"s": 4, "alpha": 0.3} if cloud.is_crowd else {"s": 26, "alpha": 1}
    hollow: dict[str, Any] = {"marker": marker, "facecolors": "none", "edgecolors": color}
    style = hollow if cloud.is_hollow else {"marker": marker, "c": color, "lw": 0}
    if cloud.is_key:  # a frame, since a species of one level's sites lies on their centroid
        size, style = {"s": 70}, hollow | {"lw": 1.2}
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
    """Draw arrows from the origin, and return their mark for a legend."""
    style: dict[str, Any] = {"arrowstyle": "->", "mutation_scale": 12, "shrinkA": 0, "shrinkB": 0}
    for x, y in tips:
        ax.add_patch(FancyArrowPatch((0, y * is_flat), (x, y), color=color, lw=1.1, **style))
    ax.update_datalim(tips)
    return ax.scatter([], [], marker=">", c=color, lw=0)


def item_map(
    clouds: Sequence[Cloud], titles: Sequence[str], n_labels: int, ax: Axes | None
) -> Axes:
    """Draw questions that share their answers, with a colour for each answer.

    A point is named as "question: answer". A path through more than two answers is named only
    once, at its last point. Each supplementary variable has a hollow mark of its own.
    """
    ax, answers = axes(ax, figsize=(8, 7)), shared_answers(clouds)
    shades = mpl.colormaps["coolwarm"](np.linspace(0, 1, len(answers)))[:, :3] * 0.85
    is_ordered = answers.dtype.kind in "iuf" or all(c.is_path for c in clouds if not c.is_hollow)
    palette = list(map(to_hex, shades)) if is_ordered else list(_COLORS)
    candidates, others = [], {}
    looks = zip(cycle(_MARKERS[1:]), cycle(_SUPPLEMENTARY_COLORS))
    for cloud in clouds:
        xy, name, is_active = cloud.points.values, cloud.name, cloud.is_active
        places = np.where(is_active & (not cloud.is_hollow), answers.get_indexer(cloud.labels), -1)
        ink, hollow = "0.3", _HOLLOW
        if cloud.is_hollow:
            marker, ink = next(looks)
            hollow = _HOLLOW | {"marker": marker, "edgecolors": ink}
            others[name] = hollow
        colors = np.array([*palette, ink])[places]
        (x, y), is_answer = xy.T, places >= 0
        ax.scatter(x[is_answer], y[is_answer], c=colors[is_answer].tolist(), s=22, lw=0, zorder=3)
        ax.scatter(x[~is_answer], y[~is_answer], **hollow)
        if cloud.is_path:
            ax.plot(*xy[is_active].T, color="0.7", lw=0.7, zorder=1)
        if cloud.outline is not None:
            for color in set(colors):
                _outline(ax, xy[colors == color], cloud.outline[colors == color], color)
        if cloud.is_path and not cloud.is_hollow and len(answers) > 2:
            caption = Caption(name, tuple(xy[is_active][-1]), "0.1", False)
            candidates.append(Candidate(0, (-np.inf,), caption))
            continue
        for i, (label, tier) in enumerate(zip(cloud.labels, cloud.tiers, strict=True)):
            caption = Caption(label, tuple(xy[i]), colors[i], False, name)
            candidates.append(Candidate(tier, (-cloud.importance[i],), caption))
    _frame(ax, titles)
    handles: list[Artist] = [ax.scatter([], [], color=c, s=22) for c in palette[: len(answers)]]
    if len(others) <= _MOST_IN_LEGEND:
        handles += [ax.scatter([], [], **style) for style in others.values()]
        _add_legend(ax, handles, [*answers, *others], [c for c in clouds if not c.is_hollow])
    else:
        _add_legend(ax, handles, list(answers), clouds)
    write_captions(ax, candidates, n_labels)
    return ax


def shared_answers(clouds: Sequence[Cloud]) -> pd.Index:
    """Return the answers that the active clouds share, or none if no cloud has them all."""
    lists = [cloud.labels[cloud.is_active] for cloud in clouds if not cloud.is_hollow]
    answers = max(lists, key=len, default=pd.Index([]))
    is_shared = len(answers) <= len(_COLORS) and all(own.isin(answers).all() for own in lists)
    return answers if is_shared else answers[:0]


def _frame(ax: Axes, titles: Sequence[str]) -> None:
    ax.axvline(0, color="0.8", lw=0.8, zorder=0)
    ax.set_xlabel(titles[0], **PLAIN)
    # Leave room for labels. An equal aspect could use up ordinary margins.
    ax.update_datalim(ax.dataLim.expanded(1.15, 1.12).get_points())
    ax.autoscale_view()
    if len(titles) == 2:
        ax.axhline(0, color="0.8", lw=0.8, zorder=0)
        ax.set_ylabel(titles[1], **PLAIN)
        ax.set_aspect("equal", adjustable="datalim")  # distances and angles mean something here


def _outline(ax: Axes, xy: np.ndarray, outline: np.ndarray, color: str) -> None:
    if outline.shape[1] == 2:
        ax.hlines(xy[:, 1], *outline.T, color=color, alpha=0.4, lw=3)
        return
    for centre, (major, minor, angle) in zip(xy, outline, strict=True):
        colors = {"edgecolor": (color, 0.6), "facecolor": (color, 0.12)}
        ax.add_patch(Ellipse(centre, 2 * major, 2 * minor, angle=angle, lw=0.8, **colors))
