"""Keep the captions of points clear of what is drawn on the axes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.patches import Ellipse, FancyArrowPatch
from matplotlib.text import Annotation, Text
from matplotlib.transforms import Affine2D, Transform

from .placement import Page, place_all

# A set of more points than this is a crowd: too many to mark each, or to keep all text off them.
CROWD = 200
_PADDING = 1.0


class CaptionLayout(Artist):
    """Places captions, and draws their leader lines.

    The captions are placed again whenever their points have moved on the page, as they do when a
    figure is resized or gets another panel. That stops once the user has moved or hidden one.
    """

    zorder = 2.5  # below text, so that the captions are in place before they are drawn

    def __init__(self, ax: Axes, notes: Sequence[Annotation], n_kept: int, most: int) -> None:
        """Place up to `most` of the `notes`, and remove the others from the axes.

        The first `n_kept` take any free place, however far from their points.
        """
        super().__init__()
        self._ax, self._notes, self._n_kept = ax, list(notes), n_kept
        self.leaders = LineCollection([], linewidths=0.5, alpha=0.8, transform=ax.transData)
        self.set_in_layout(False)
        self._arrange(most, None)
        for note in notes:
            if not note.get_visible():
                note.remove()
        self._notes = [note for note in notes if note.get_visible()]
        self._n_kept = len(self._notes)
        self._placed = self._current_places()

    def draw(self, renderer: RendererBase) -> None:
        """Place the captions again if need be, and draw the leader lines."""
        places = self._current_places()
        unedited = [note for note in self._notes if places[note] == self._placed[note]]
        has_moved = not np.allclose(self._current_view(), self._view, rtol=0, atol=0.25)
        if has_moved and len(unedited) == len(self._notes):
            self._arrange(len(self._notes), renderer)
            self._placed = self._current_places()
        led = [note for note in unedited if note in self._leader_ends]
        self.leaders.set_segments([self._leader_ends[note] for note in led])
        self.leaders.set_color([note.get_color() for note in led])
        self.leaders.set_figure(self._ax.figure)
        self.leaders.draw(renderer)

    def _arrange(self, most: int, renderer: RendererBase | None) -> None:
        """Move the notes to their places, and hide those that get none."""
        to_page = _to_page(self._ax)
        to_points = self._ax.transData + to_page
        points = to_points.transform(np.reshape([note.xy for note in self._notes], (-1, 2)))
        extents = np.empty_like(points)
        for i, note in enumerate(self._notes):
            note.set_visible(True)
            extents[i] = Text.get_window_extent(note, renderer).transformed(to_page).size
        page = _read_page(self._ax, to_page, points[:most])
        places = place_all(page, points, extents + _PADDING, self._n_kept, most)
        self._leader_ends = {}
        for note, point, place in zip(self._notes, points, places, strict=True):
            note.set_visible(place is not None)
            if place is not None:
                note.xyann = tuple(place.centre - point)
                if place.leader is not None:
                    self._leader_ends[note] = to_points.inverted().transform(place.leader)
        self._view = self._current_view()

    def _current_view(self) -> np.ndarray:
        """Return the size of the axes, and the span of the data, on the page."""
        ax, to_page = self._ax, _to_page(self._ax)
        corners = (ax.transData + to_page).transform(ax.dataLim.get_points())
        return np.append(ax.bbox.transformed(to_page).size, corners)

    def _current_places(self) -> dict[Annotation, Any]:
        return {note: (note.xyann, note.get_visible(), note.axes) for note in self._notes}


def _to_page(ax: Axes) -> Transform:
    """Return the transform from pixels to typographic points from the corner of the axes."""
    return Affine2D().translate(-ax.bbox.x0, -ax.bbox.y0).scale(72 / ax.figure.dpi)


def _read_page(ax: Axes, to_page: Transform, named: np.ndarray) -> Page:
    """Collect the marks and lines on the axes. The `named` points are marks even in a crowd."""
    sets: list[tuple[np.ndarray, Any]] = []
    paths: list[Any] = []
    for dots in ax.collections:
        if isinstance(dots, PathCollection) and len(offsets := np.asarray(dots.get_offsets())):
            sizes = np.sqrt(dots.get_sizes().max(initial=0))
            sets.append((dots.get_offset_transform().transform(offsets), sizes))
        elif isinstance(dots, LineCollection):
            paths += [
                dots.get_transform().transform(ends) for ends in dots.get_segments() if len(ends)
            ]
    for line in ax.lines:
        pixels = line.get_transform().transform(np.asarray(line.get_xydata()))
        if line.get_marker() not in ("None", "none", "", " "):
            sets.append((pixels, line.get_markersize() / (1 + (line.get_marker() == "."))))
        if line.get_linestyle() != "None" and line.get_zorder() > 0:  # not the axes through zero
            paths.append(pixels)
    for patch in ax.patches:
        if isinstance(patch, FancyArrowPatch | Ellipse):
            paths += patch.get_path().to_polygons(patch.get_transform(), closed_only=False)

    marks, crowd = [np.column_stack([named, np.full(len(named), 2.0)])], [np.empty((0, 2))]
    for pixels, width in sets:
        points = to_page.transform(pixels)
        if len(points) > CROWD:
            crowd.append(points)
        else:
            marks.append(np.column_stack([points, np.full(len(points), width / 2 + 0.5)]))
    ends = [np.stack([path[:-1], path[1:]], axis=1) for path in map(to_page.transform, paths)]
    lines = np.concatenate([np.empty((0, 2, 2)), *ends])
    size = np.array(ax.bbox.transformed(to_page).size)
    return Page(size, np.vstack(marks), np.vstack(crowd), lines[np.isfinite(lines).all((1, 2))])
