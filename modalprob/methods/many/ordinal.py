"""Monotone scorings of ordinal variables, by the alternating least squares of Gifi's PRINCALS.

Each ordinal variable gets one scoring, which all modes share. Together the scorings maximise the
sum of the first few inertias. The functions take a stack of matrices, one for each draw.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...core.arrays import ratio
from ...core.deferred import scipy
from ...core.messages import listing
from ...inputs.text import not_numbers, stray_text
from ...labels.alphabet import Alphabet
from ...labels.indexes import is_missing
from ...solvers.direct import top_eigenpairs

_NUMBERS = "integer", "floating", "mixed-integer-float", "decimal"
_TIMES = "datetime64", "datetime", "date", "time", "timedelta64", "timedelta"


def levels_of(alphabet: Alphabet, is_passive: np.ndarray) -> np.ndarray:
    """Return the rank of each label on the scale, and NaN for passive and missing labels."""
    labels, levels = alphabet.labels, np.full(len(alphabet), np.nan)
    placed = np.flatnonzero(~(is_passive | is_missing(labels)))
    values = pd.Index(labels[placed].tolist(), tupleize_cols=False)
    if getattr(labels, "ordered", False):
        placed = placed[labels.codes[placed].argsort()]
    elif values.inferred_type in ("boolean", "interval", "period", *_NUMBERS, *_TIMES):
        placed = placed[values.argsort()]
    elif len(placed) > 2:  # for two, either order will do
        if stray_text(values):
            raise not_numbers(repr(alphabet.name), values)
        raise ValueError(
            f"{alphabet.name!r} has the basis 'ordinal', but its labels have no order: "
            f"{listing(values)}. Order them with pd.Categorical(values, categories=[...], "
            "ordered=True), and list any that are not on the scale in passive=. Or give this "
            "variable the basis 'categorical'."
        )
    levels[placed] = np.arange(len(placed))
    return levels


class Scored(NamedTuple):
    """Scorings over (draw, coordinate, reduced coordinate), and how the iteration ended."""

    scorings: np.ndarray
    n_steps: int
    change: float


@dataclass(frozen=True, eq=False)
class Scales:
    """The orders of the ordinal variables, among the coordinates √P·f of all variables.

    `column` is each coordinate's place once every ordinal variable is reduced to one. `levels` are
    the starting scores, and `chain` has the coordinates that must rise, variable by variable.
    """

    column: np.ndarray
    is_ordinal: np.ndarray
    levels: np.ndarray
    chain: np.ndarray

    @classmethod
    def of(cls, widths: Sequence[int], levels: Sequence[np.ndarray | None]) -> Scales:
        """Lay out variables with `widths` coordinates each. Those with `levels` are ordinal."""
        is_ordinal = np.repeat([own is not None for own in levels], widths)
        is_first = np.isin(np.arange(sum(widths)), np.cumsum([0, *widths]))
        column = np.cumsum(is_first | ~is_ordinal) - 1
        pairs = zip(widths, levels, strict=True)
        scores = np.hstack([np.full(width, np.nan) if own is None else own for width, own in pairs])
        placed = np.flatnonzero(~np.isnan(scores))
        return cls(column, is_ordinal, scores, placed[np.lexsort((scores[placed], column[placed]))])

    def optimise(
        self, matrices: np.ndarray, roots: np.ndarray, n_modes: int, tol: float, max_iter: int
    ) -> Scored:
        """Find the scorings, given whitened Burt matrices and each coordinate's √P."""
        is_placed = ~np.isnan(self.levels)
        levels, mass = np.nan_to_num(self.levels), roots**2 * is_placed
        mean = ratio(self._totals(mass * levels), self._totals(mass))
        units = self._standardised(roots * np.where(is_placed, levels - mean, 0), roots)
        todo, n_steps, change = np.arange(len(matrices)), 0, np.zeros(1)
        ahead, streak = units.copy(), np.zeros((len(matrices), 1))
        while len(todo) and n_steps < max_iter:
            found, n_steps = self._step(matrices, roots, ahead, n_modes), n_steps + 1
            move, change = found - units[todo], np.abs(found - ahead).max(axis=1)
            # Weak modes converge slowly. Nesterov's momentum runs ahead, until it overshoots.
            streak = (streak + 1) * (np.sum((found - ahead) * move, axis=1, keepdims=True) > 0)
            units[todo] = found
            ahead = self._standardised(found + streak / (streak + 4) * move, roots)
            if not (goes_on := change > tol).all():
                todo, matrices, roots = todo[goes_on], matrices[goes_on], roots[goes_on]
                ahead, streak = ahead[goes_on], streak[goes_on]
        return Scored(self._as_matrices(units), n_steps, float(change.max()))

    def _step(
        self, matrices: np.ndarray, roots: np.ndarray, units: np.ndarray, n_modes: int
    ) -> np.ndarray:
        """Find the modes of these scorings, and then the scorings that are nearest to those."""
        scorings = self._as_matrices(units)
        half = matrices @ scorings
        _, vectors = top_eigenpairs(scorings.mT @ half, min(n_modes, scorings.shape[2]))
        wanted = np.sum(half @ vectors * vectors[:, self.column], axis=2)
        found = self._standardised(self._monotone(wanted, roots), roots)
        # A variable that has no part in the modes keeps the scoring that it has.
        has_part = (self._totals(wanted**2) > 1e-24) & (self._totals(found**2) > 0)
        return np.where(has_part, found, units)

    def _as_matrices(self, units: np.ndarray) -> np.ndarray:
        scorings = np.zeros((*units.shape, self.column[-1] + 1))
        scorings[:, np.arange(len(self.column)), self.column] = units
        return scorings

    def _totals(self, values: np.ndarray) -> np.ndarray:
        """Give each coordinate the sum over its variable."""
        return np.add.reduceat(values, self._starts, axis=1)[:, self.column]

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.flatnonzero(np.diff(self.column, prepend=-1))

    def _standardised(self, vectors: np.ndarray, roots: np.ndarray) -> np.ndarray:
        """Give each scoring mean 0 and variance 1. Other variables keep their coordinates."""
        centred = vectors - roots * ratio(self._totals(roots * vectors), self._totals(roots**2))
        squares = self._totals(centred**2)
        squares *= squares > 1e-24 * self._totals(vectors**2)
        return np.where(self.is_ordinal, ratio(centred, np.sqrt(squares)), 1)

    def _monotone(self, vectors: np.ndarray, roots: np.ndarray) -> np.ndarray:
        """Return the nearest vectors whose scores rise along the chain."""
        draws, links = np.nonzero(roots[:, self.chain])
        places = draws, self.chain[links]
        vectors = ratio(vectors, np.sqrt(self._totals(vectors**2)))
        scores = vectors[places] / roots[places]
        # Each variable of each draw is lifted above the last, so that one regression does all.
        keys = draws * len(self.column) + self.column[places[1]]
        lift = np.cumsum(np.diff(keys, prepend=-1) > 0) * (np.ptp(scores) + 1 if len(keys) else 0)
        fitted = scipy.optimize.isotonic_regression(scores + lift, weights=roots[places] ** 2)
        # The lift loses precision, so only the pooled runs are used, and their means recomputed.
        starts, mass = fitted.blocks[:-1], roots[places] ** 2
        means = np.add.reduceat(mass * scores, starts) / np.add.reduceat(mass, starts)
        vectors[places] = np.repeat(means, np.diff(fitted.blocks)) * roots[places]
        return vectors
