"""Write users' labels on a figure as plain text: on ticks, in legends and beside points."""

import textwrap
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.colors import to_hex, to_rgb
from matplotlib.patheffects import withStroke

from ..labels.days import are_times
from .captions import CaptionLayout
from .names import LONGEST, fits, short_names
from .names import short as short

# Without these, "$5 to $10" would be typeset as mathematics.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}

MOST_TICKS = 30
# The width of a usual character, and the height of a line, as shares of the font's size.
_CHARACTER, _LINE = 0.62, 1.25
_LIGHTEST_INK = 0.48


class Caption(NamedTuple):
    """A label that belongs at a point.

    Any `variable` is written first, as in "smoker: yes". With `marks_point`, the point is drawn
    with the `marker` if its caption is written.
    """

    label: Any
    point: tuple[float, float]
    color: str
    marks_point: bool = True
    variable: str | None = None
    marker: str = "o"


def axes(ax: Axes | None, **figure: Any) -> Axes:
    """Return `ax`, or the axes of a new figure."""
    return plt.subplots(layout="constrained", **figure)[1] if ax is None else ax


def label_ticks(
    axis: Axis, positions: Iterable[float], labels: Iterable[Any], *, longest: int = LONGEST
) -> None:
    """Put labels on an axis. They are wrapped if they then fit side by side, or else slanted."""
    labels, is_across = list(labels), isinstance(axis, XAxis)
    size = mpl.rcParams["font.size"] * (0.833 if len(labels) > 15 else 1)
    length = axis.axes.bbox.size[0 if is_across else 1] * 72 / axis.axes.figure.dpi
    room = length / max(len(labels), 1) / size
    width = min(int(room / _CHARACTER - 0.5), longest)
    if is_across and all(fits(label, max(width, 2), 3) for label in labels):
        texts, style = short_names(labels, max(width, 2), 3), {}
    else:
        n_lines = 2 if room > (3 if is_across else 2.2) * _LINE else 1
        texts, style = short_names(labels, longest, n_lines), _slant(room) if is_across else {}
    axis.set_ticks(list(positions), texts, size=size, **PLAIN, **style)


def _slant(room: float) -> dict[str, Any]:
    """Return the style of tick labels that stand `room` times their font's size apart."""
    if room < 1.3 * _LINE:
        return {"rotation": 90}
    return {"rotation": 55, "ha": "right", "rotation_mode": "anchor"}


def label_some_ticks(axis: Axis, labels: Sequence[Any]) -> None:
    """Label the positions 0, 1, …. If they are too many, label only evenly spaced ones."""
    step = -(-len(labels) // MOST_TICKS)
    label_ticks(axis, range(0, len(labels), step), labels[::step])


def wrapped_title(title: str, ax: Axes) -> str:
    """Wrap the title of a vertical axis or a colour bar, so that it is no longer than the axes."""
    height = ax.bbox.height * 72 / ax.figure.dpi / mpl.rcParams["font.size"]
    return textwrap.fill(title, max(int(height / 0.55), 20), break_long_words=False)


def legend(
    ax: Axes,
    handles: Sequence[Artist],
    labels: Iterable[Any],
    n_columns: int = 4,
    mark_size: float = 0,
) -> None:
    """Add a legend above the axes, where it hides nothing. Long labels get fewer columns.

    `mark_size` makes room for marks of that width, in points.
    """
    place: dict[str, Any] = {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderaxespad": 0}
    gaps: dict[str, Any] = {"handlelength": 1.5, "handletextpad": 0.5, "columnspacing": 1.2}
    if (width := mark_size / mpl.rcParams["font.size"]) > 1:
        gaps |= {"handlelength": max(width, 1.5), "borderpad": width / 2}
    texts = short_names(labels, n_lines=2)
    counts = {-(-len(texts) // n_rows) for n_rows in range(1, len(texts) + 1)}  # even rows
    for count in sorted((count for count in counts if count <= n_columns), reverse=True):
        box = ax.legend(handles, texts, ncols=count, frameon=False, **place, **gaps)
        for text in box.get_texts():
            text.set(**PLAIN)
        if box.get_window_extent().width <= 1.1 * ax.bbox.width:
            break


def annotate(
    ax: Axes, captions: Iterable[Caption], *, most: int, keep_all: bool, n_kept: int = 0
) -> None:
    """Write up to `most` captions, in order, where they cover no mark and no other caption.

    A caption that stands away from its point gets a leader line. One that finds no room nearby is
    left out. The first `n_kept` captions, or all with `keep_all`, look for room much further away.
    In a crowd of points, text covers as few as it can, and never one that is named.
    """
    if not (captions := list(captions)):
        return
    figure = ax.get_figure(root=True)
    assert figure is not None
    figure.draw_without_rendering()  # settles the layout, so that text can be measured
    style: dict[str, Any] = {"size": 9, "ha": "center", "va": "center", "in_layout": False}
    style["path_effects"] = [withStroke(linewidth=2, foreground=ax.get_facecolor())]
    notes = [
        ax.annotate(text, caption.point, (0, 0), textcoords="offset points", **PLAIN, **style)
        for caption, text in zip(captions, _texts_of(captions), strict=True)
    ]
    for caption, note in zip(captions, notes, strict=True):
        note.set_color(_ink(caption.color))
    ax.add_artist(CaptionLayout(ax, notes, len(notes) if keep_all else n_kept, most))
    for caption, note in zip(captions, notes, strict=True):
        if caption.marks_point and note.get_visible():
            mark: dict[str, Any] = {"marker": caption.marker, "ms": 4, "mew": 0, "ls": "none"}
            ax.plot(*caption.point, color=caption.color, scalex=False, scaley=False, **mark)


def _ink(color: str) -> str:
    """Darken a colour as far as text on white paper needs."""
    channels = np.array(to_rgb(color))
    lightness = channels @ [0.299, 0.587, 0.114]
    return to_hex(tuple(channels * _LIGHTEST_INK / max(lightness, _LIGHTEST_INK)))


def _texts_of(captions: Sequence[Caption]) -> list[str]:
    labels = short_names([caption.label for caption in captions], 24, n_lines=2)
    variables = short_names([caption.variable or "" for caption in captions], 24, n_lines=2)
    texts = []
    for variable, label in zip(variables, labels, strict=True):
        gap = " " if len(variable) + len(label) <= 24 else "\n"
        texts.append(f"{variable}:{gap}{label}" if variable else label)
    return texts


def unit_of_axis(labels: pd.Index) -> str:
    """Return the unit for an axis's title. Durations and cftime's dates are drawn as days."""
    if not are_times(labels) or labels.dtype.kind == "M":
        return ""
    return " (days)" if labels.dtype.kind == "m" else " (days since 1970)"
