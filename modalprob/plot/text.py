"""Write users' labels on a figure as short, plain text that does not overlap."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.patheffects import withStroke
from matplotlib.text import Annotation
from matplotlib.transforms import Bbox

from ..labels.days import are_times

# Without these, "$5 to $10" would be typeset as mathematics.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}

_LONGEST = 24
MOST_TICKS = 30
# Offsets from the point, in typographic points, in the order in which they are tried.
_PLACES = [(0, 4), (0, -4), (5, 0), (-5, 0), (4, 4), (-4, 4), (4, -4), (-4, -4)]
_FAR_PLACES = [(far * across, far * up) for far in (1, 3, 5) for across, up in _PLACES]


class Caption(NamedTuple):
    """A label that belongs at a point."""

    label: Any
    point: tuple[float, float]
    color: str
    marks_point: bool = True


def axes(ax: Axes | None, **figure: Any) -> Axes:
    """Return `ax`, or the axes of a new figure."""
    return plt.subplots(layout="constrained", **figure)[1] if ax is None else ax


def short(label: Any, longest: int = _LONGEST) -> str:
    """Write a label on one short line."""
    text = ", ".join(map(str, label)) if isinstance(label, tuple) else str(label)
    text = f"{label:.6g}" if isinstance(label, float) else " ".join(text.split())
    half = longest // 2  # long labels that are alike tend to differ at one end or the other
    return text if len(text) <= longest else f"{text[: half - 1]}…{text[-half:]}"


def label_ticks(
    axis: Axis, positions: Iterable[float], labels: Iterable[Any], *, longest: int = _LONGEST
) -> None:
    """Put labels on an axis, slanted where they would not fit side by side."""
    texts = [short(label, longest) for label in labels]
    is_crowded = isinstance(axis, XAxis) and len(texts) * max(map(len, texts), default=0) > 50
    slant: dict[str, Any] = {"rotation": 55, "ha": "right", "rotation_mode": "anchor"}
    size = "small" if len(texts) > 15 else "medium"
    axis.set_ticks(list(positions), texts, size=size, **PLAIN, **(slant if is_crowded else {}))


def label_some_ticks(axis: Axis, labels: Sequence[Any]) -> None:
    """Label the positions 0, 1, …; or, if they are too many, evenly spaced ones."""
    step = -(-len(labels) // MOST_TICKS)
    label_ticks(axis, range(0, len(labels), step), labels[::step])


def legend(ax: Axes, handles: Sequence[Artist], labels: Iterable[Any], n_columns: int = 4) -> None:
    """Add a legend above the axes, where it hides nothing."""
    place: dict[str, Any] = {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderaxespad": 0}
    texts = [short(label) for label in labels]
    box = ax.legend(handles, texts, ncols=min(len(handles), n_columns), frameon=False, **place)
    for text in box.get_texts():
        text.set(**PLAIN)


def annotate(
    ax: Axes, captions: Iterable[Caption], *, most: int, keep_all: bool, n_kept: int = 0
) -> None:
    """Write up to `most` captions, in order, each at the first free place round its point.

    One that finds no free place is left out, unless it is among the first `n_kept`, or `keep_all`
    is set. Then captions also keep off each other's points where they can.
    """
    figure = ax.get_figure(root=True)
    assert figure is not None
    figure.draw_without_rendering()  # settles the layout, so that text can be measured
    captions, paper = list(captions), ax.get_facecolor()
    centres = [ax.transData.transform(caption.point) for caption in captions if keep_all]
    taken = [Bbox([centre, centre]).padded(2) for centre in centres]
    for label, point, color, marks_point in captions:
        if len(taken) - len(centres) >= most:
            break
        note = ax.annotate(short(label), point, (0, 0), textcoords="offset points", **PLAIN)
        note.set(color=color, size=9)
        note.set(in_layout=False, path_effects=[withStroke(linewidth=2.5, foreground=paper)])
        for offset in _PLACES:
            box = _move(note, offset)
            is_inside = ax.bbox.contains(*box.min) and ax.bbox.contains(*box.max)
            if is_inside and not box.count_overlaps(taken):
                taken.append(box)
                break
        else:
            if keep_all or len(taken) < n_kept:
                taken.append(_move(note, min(_FAR_PLACES, key=partial(_hidden_area, note, taken))))
            else:
                note.remove()
                continue
        if marks_point:
            ax.plot(*point, ".", color=color, ms=4, scalex=False, scaley=False)


def _hidden_area(note: Annotation, taken: list[Bbox], offset: tuple[int, int]) -> float:
    """Return the area of the note that would be hidden, or outside the axes."""
    box = _move(note, offset)
    assert note.axes is not None
    inside, *hidden = (Bbox.intersection(box, other) for other in (note.axes.bbox, *taken))
    whole, shown, *covered = (b.width * b.height if b else 0 for b in (box, inside, *hidden))
    return round(whole - shown + sum(covered))


def _move(note: Annotation, offset: tuple[int, int]) -> Bbox:
    note.xyann = offset
    across, up = np.sign(offset)
    note.set(ha=("center", "left", "right")[across], va=("center", "bottom", "top")[up])
    return note.get_window_extent().padded(1)


def unit_of_axis(labels: pd.Index) -> str:
    """Name the unit of durations and cftime's dates, for which Matplotlib has no axis."""
    if not are_times(labels) or labels.dtype.kind == "M":
        return ""
    return " (days)" if labels.dtype.kind == "m" else " (days since 1970)"
