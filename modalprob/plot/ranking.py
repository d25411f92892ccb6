"""Choose which points of a map are named, in what order, and with what words."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import filterfalse
from typing import Any, NamedTuple, Self

import numpy as np
from matplotlib.axes import Axes

from .clouds import Cloud
from .names import in_full
from .text import Caption, annotate

# Some labels find no room, so this many are tried for each that may be written.
TRIES = 4
# On a map with at most this many active labels, or labels in all, a long leader line is better
# than an unnamed point.
_FEW_ACTIVE, FEW_LABELS = 60, 30
# On a fuller map, that holds only for this many of the most important labels.
_FOREMOST = 15
_LONGEST_CODE = 3
_NUMBER = re.compile(r"-?[\d.]+")


class Candidate(NamedTuple):
    """A caption that may be written. Lower tiers come first, and then lower ranks."""

    tier: int
    rank: tuple[float, ...]
    caption: Caption

    def with_variable_if(self, unclear: set[tuple[Any, str]]) -> Self:
        """Keep the variable's name in the caption only if its label is `unclear` without it."""
        if (self.caption.variable, in_full(self.caption.label)) in unclear:
            return self
        return self._replace(caption=self.caption._replace(variable=None))


def candidates_of(
    cloud: Cloud, xy: np.ndarray, color: str, marker: str, most: int
) -> list[Candidate]:
    """Return a cloud's first captions, ranked so that several clouds take turns."""
    labels, tiers, candidates = cloud.labels, cloud.tiers, []
    needs_dot = cloud.is_crowd and not cloud.coloring
    for turn, i in enumerate(np.lexsort((-cloud.importance, tiers))[:most]):
        caption = Caption(labels[i], (xy[i, 0], xy[i, 1]), color, needs_dot, cloud.name, marker)
        candidates.append(Candidate(tiers[i], (turn, -cloud.importance[i]), caption))
    return candidates


def unclear_labels(clouds: Sequence[Cloud], has_legend: bool) -> set[tuple[Any, str]]:
    """Return each variable and label whose caption needs the name of the variable.

    A caption needs it if it is a number, or if another variable has the same label. Without a
    legend, it also needs it unless the label holds that name already. If one short code, such as
    "M", needs it, then so do the variable's other short codes.
    """
    texts = {cloud.name: list(map(in_full, cloud.labels)) for cloud in clouds}
    counts = Counter(text for own in texts.values() for text in own)
    unclear = set()
    for name, own in texts.items():
        codes = {text for text in own if len(text) <= _LONGEST_CODE}
        shared = {text for text in own if counts[text] > 1}
        name_as_word = re.compile(rf"\b{re.escape(name)}\b")
        unnamed = set() if has_legend else set(filterfalse(name_as_word.search, own))
        wanted = shared | unnamed | (codes if codes & shared else set())
        unclear |= {(name, text) for text in own if text in wanted or _NUMBER.fullmatch(text)}
    return unclear


def write_captions(
    ax: Axes, candidates: list[Candidate], n_labels: int, keys: Sequence[Caption] = ()
) -> None:
    """Write the `keys`, and then up to `n_labels` other captions.

    Supplementary and passive points are named only if `n_labels` allows for all the active ones.
    """
    ranked = sorted(candidates, key=lambda own: (own.tier, own.rank))
    n_active = sum(own.tier == 0 for own in ranked)
    if n_active > n_labels:
        ranked = ranked[:n_active]
        n_kept = n_labels if n_active <= _FEW_ACTIVE else _FOREMOST
    else:
        n_kept = len(ranked) if len(ranked) <= min(n_labels, FEW_LABELS) else n_active
    captions = [*keys, *(own.caption for own in ranked[: TRIES * n_labels])]
    annotate(ax, captions, most=n_labels + len(keys), keep_all=False, n_kept=n_kept + len(keys))
