"""Find free places for text among the marks of a figure.

All lengths are in typographic points, and a box is (left, bottom, right, top).
"""

from copy import copy
from typing import NamedTuple

import numpy as np

# The gaps that are tried between a mark and its text. All but the first get a leader line.
_GAPS = np.array([1.0, 9, 15, 22, 31, 42, 56])
_WIDE_GAPS = np.array([72.0, 90, 115, 145, 180, 230])
_ANGLES = np.radians(np.arange(0, 360, 15))
_DIRECTIONS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
# Text reads best straight above its mark, then straight below or beside it.
_DIRECTION_COSTS = 2 * np.abs(np.sin(2 * _ANGLES)) ** 0.25 + 0.5 * (1 - np.sin(_ANGLES))

# The costs of a place, each as the length of a leader line that would be as bad.
_LEADER, _ALONG_AXIS, _AMBIGUITY = 4, 4, 30
_OVER_CROWD, _OVER_LINE, _RUNS_ON = 24, 12, 30
_THROUGH_MARK, _THROUGH_LEADER, _THROUGH_TEXT = 12, 20, 150
_MOST_COST = 85

# Texts on one line read as one if they are closer than this.
_WORD_GAP = 9.0
# A leader line seems to end at any mark that is this close to its text's end.
_LEADER_CLEARANCE = 5.0

_LINE_STEP = 2.0
# Texts that must be written are placed in several orders, up to this many placements in all.
_MOST_ORDERS, _MOST_PLACEMENTS = 8, 400
_LEFT_OUT = 1000


class Place(NamedTuple):
    """The centre of a text, and the ends of its leader line if it needs one."""

    centre: np.ndarray
    leader: np.ndarray | None
    cost: float


class Page:
    """What lies on the axes, and the text that has been placed so far.

    Text never covers `marks`, which are rows of (x, y, radius). Where it can, it also keeps off
    the points of a `crowd`, and off `lines`, which are over (segment, end, coordinate).
    """

    def __init__(
        self, size: np.ndarray, marks: np.ndarray, crowd: np.ndarray, lines: np.ndarray
    ) -> None:
        self._size, self._marks = size, marks
        self._crowd, self._lines = _Counter(crowd, size), _Counter(_dots_along(lines, size), size)
        self._texts, self._leaders = np.empty((0, 4)), np.empty((0, 2, 2))

    def place(self, point: np.ndarray, extent: np.ndarray, *, must: bool) -> Place | None:
        """Reserve the best place for a text of this width and height, if there is a good one.

        A text that `must` be written takes any free place, however far from its `point`.
        """
        spot = _boxes(point[None], 2.0)
        is_inside = (point >= 0).all() and (point <= self._size).all()
        if not is_inside or _overlaps(spot, self._texts).any():
            return None
        distances = np.hypot(*(self._marks[:, :2] - point).T)
        is_own = distances < 1.5
        radius = self._marks[is_own, 2].max(initial=2)
        gaps = np.append(_GAPS, _WIDE_GAPS) if must else _GAPS
        turns = np.tile(np.arange(len(_ANGLES)), len(gaps))
        gaps, directions = np.repeat(gaps, len(_ANGLES)), _DIRECTIONS[turns]
        ends = point + directions * (radius + gaps[:, None])
        centres = ends + directions / np.abs(directions).max(axis=1, keepdims=True) * extent / 2
        boxes = _boxes(centres, extent / 2)
        leaders = np.stack([point + directions * radius, ends], axis=1)
        others = self._marks[~is_own & (distances < gaps[-1] + np.hypot(*extent) + 20)]

        if not len(free := np.flatnonzero(self._are_free(boxes, others))):
            return None
        is_far = gaps[free] > _GAPS[0]
        costs = gaps[free] + _DIRECTION_COSTS[turns[free]] + self._cost_of_covering(boxes[free])
        costs[is_far] += self._cost_of_leaders(leaders[free[is_far]], others)
        # Without a leader, a text seems to name any other mark that is as close as its own.
        rivals = _boxes(others[:, :2], others[:, 2:] + 2.5)
        costs[~is_far] += _AMBIGUITY * _overlaps(boxes[free[~is_far]], rivals).any(axis=1)
        if costs.min() > _MOST_COST and not must:
            return None

        best = free[costs.argmin()]
        self._texts = np.vstack([self._texts, boxes[best]])
        self._marks = np.vstack([self._marks, [*point, radius]])
        if gaps[best] == _GAPS[0]:
            return Place(centres[best], None, costs.min())
        self._leaders = np.concatenate([self._leaders, leaders[[best]]])
        return Place(centres[best], leaders[best], costs.min())

    def _are_free(self, boxes: np.ndarray, marks: np.ndarray) -> np.ndarray:
        is_inside = (boxes[:, :2] >= 1).all(axis=1) & (boxes[:, 2:] <= self._size - 1).all(axis=1)
        taken = np.vstack([self._texts + np.array([-2, 0, 2, 0]), _boxes_of_marks(marks)])
        is_crossed = _passes_through(self._leaders, boxes).any(axis=0)
        return is_inside & ~is_crossed & ~_overlaps(boxes, taken).any(axis=1)

    def _cost_of_covering(self, boxes: np.ndarray) -> np.ndarray:
        n_points, n_dots = self._crowd.count(boxes), self._lines.count(boxes)
        crowd = _OVER_CROWD * (n_points > 0) + 5 * np.log2(np.maximum(n_points, 1))
        runs_on = _overlaps(boxes, self._texts + np.array([-_WORD_GAP, 3, _WORD_GAP, -3]))
        lines = _OVER_LINE * np.sqrt(np.minimum(n_dots, 40) / 6)
        return crowd + lines + _RUNS_ON * runs_on.any(axis=1)

    def _cost_of_leaders(self, leaders: np.ndarray, marks: np.ndarray) -> np.ndarray:
        n_marks = _passes_through(leaders, _boxes_of_marks(marks)).sum(axis=1)
        to_marks = np.linalg.norm(leaders[:, 1, None] - marks[:, :2], axis=2) - marks[:, 2]
        return (
            _LEADER
            + _AMBIGUITY * (to_marks < _LEADER_CLEARANCE).any(axis=1)
            + _ALONG_AXIS * np.isclose(leaders[:, 0], leaders[:, 1]).any(axis=1)
            + _THROUGH_MARK * np.sqrt(n_marks)
            + _THROUGH_LEADER * _cross(leaders, self._leaders).sum(axis=1)
            + _THROUGH_TEXT * _passes_through(leaders, self._texts).sum(axis=1)
        )


def place_all(
    page: Page, points: np.ndarray, extents: np.ndarray, n_kept: int, most: int
) -> list[Place | None]:
    """Place up to `most` texts, in order. The first `n_kept` take any free place."""
    page, places = _place_kept(page, points[: min(n_kept, most)], extents)
    n_placed = sum(place is not None for place in places)
    for i in range(len(places), len(points)):
        places.append(page.place(points[i], extents[i], must=False) if n_placed < most else None)
        n_placed += places[-1] is not None
    return places


def _place_kept(
    page: Page, points: np.ndarray, extents: np.ndarray
) -> tuple[Page, list[Place | None]]:
    """Try several orders, each starting with the texts that have fared worst, and keep the best."""
    trials, blame = [], np.zeros(len(points))
    for _ in range(np.clip(_MOST_PLACEMENTS // max(len(points), 1), 1, _MOST_ORDERS)):
        filled, places = copy(page), list[Place | None]([None] * len(points))
        for i in np.argsort(-blame, kind="stable"):
            places[i] = filled.place(points[i], extents[i], must=True)
        costs = np.array([_LEFT_OUT if place is None else place.cost for place in places])
        trials.append((costs.sum(), filled, places))
        if (costs < _GAPS[1]).all():
            break
        blame += costs
    return min(trials, key=lambda trial: trial[0])[1:]


class _Counter:
    """Counts the points in a box, in a time that does not grow with their number."""

    def __init__(self, points: np.ndarray, size: np.ndarray) -> None:
        self._shape = np.ceil(size).astype(int) + 1
        cells = points[((points >= 0) & (points <= size)).all(axis=1)].astype(int)
        counts = np.bincount(cells @ [self._shape[1], 1], minlength=self._shape.prod())
        self._sums = np.pad(counts.reshape(self._shape).cumsum(0).cumsum(1), (1, 0))

    def count(self, boxes: np.ndarray) -> np.ndarray:
        left, bottom = np.clip(np.floor(boxes[:, :2]) - 1, 0, self._shape).astype(int).T
        right, top = np.clip(np.ceil(boxes[:, 2:]) + 1, 0, self._shape).astype(int).T
        sums = self._sums
        return sums[right, top] - sums[left, top] - sums[right, bottom] + sums[left, bottom]


def _boxes(centres: np.ndarray, reach: np.ndarray | float) -> np.ndarray:
    return np.hstack([centres - reach, centres + reach])


def _boxes_of_marks(marks: np.ndarray) -> np.ndarray:
    return _boxes(marks[:, :2], marks[:, 2:])


def _dots_along(lines: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Return evenly spaced points on segments."""
    starts, steps = lines[:, 0], lines[:, 1] - lines[:, 0]
    counts = np.ceil(np.minimum(np.hypot(*steps.T), size.sum()) / _LINE_STEP).astype(int)
    which = np.repeat(np.arange(len(lines)), counts)
    shares = (np.arange(len(which)) - (np.cumsum(counts) - counts)[which]) / counts[which]
    return starts[which] + shares[:, None] * steps[which]


def _overlaps(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Say which boxes overlap, over (box, other box)."""
    left, bottom, right, top = boxes.T[:, :, None]
    return (
        (left < others[:, 2])
        & (right > others[:, 0])
        & (bottom < others[:, 3])
        & (top > others[:, 1])
    )


def _passes_through(segments: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Say which segments enter which boxes, over (segment, box)."""
    spans = np.hstack([segments.min(axis=1), segments.max(axis=1)])
    normals = (segments[:, 1] - segments[:, 0])[:, ::-1] * [1, -1]
    centres, halves = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]) / 2
    offsets = normals @ centres.T - (normals * segments[:, 0]).sum(axis=1, keepdims=True)
    return _overlaps(spans, boxes) & (np.abs(offsets) < np.abs(normals) @ halves.T)


def _cross(segments: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Say which segments cross, over (segment, other segment)."""
    return _separates(segments, others) & _separates(others, segments).T


def _separates(segments: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Say whether the ends of each other segment lie on opposite sides of each segment's line."""
    normals = (segments[:, 1] - segments[:, 0])[:, ::-1] * [1, -1]
    levels = (normals * segments[:, 0]).sum(axis=1, keepdims=True)
    return (normals @ others[:, 0].T - levels) * (normals @ others[:, 1].T - levels) < 0
