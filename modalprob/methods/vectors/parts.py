"""Split the records into those to train on, those to choose by, and those to judge by."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...core.messages import DataWarning, plural, warn
from ...inference.design import Design
from ...inputs.records import Records
from ...inputs.vectors import Vector
from .ridge import batches

FEWEST_RECORDS = 30
_FEWEST_UNITS = {"record": FEWEST_RECORDS, "group": 5, "block": 8}
# A fifth is held out. Of few units it is up to a third, until there are enough for a test.
_ENOUGH = {"record": 60, "group": 15, "block": 15}
# Past so many held-out records, or a fiftieth of all, more are of greater use for learning.
_PLENTY, _PLENTY_TO_CHOOSE_BY = 5000, 4000
# Large groups or halves may hold out far more. A sample of so many of them is scored.
_MOST_JUDGED = 50_000


class Parts(NamedTuple):
    """The positions of the records in each part. `learn` has both `train` and `validate`.

    They are in a random order, so the first few of any part are a sample of it.
    """

    train: np.ndarray
    validate: np.ndarray
    learn: np.ndarray
    held: np.ndarray


class Shuffled(NamedTuple):
    """The `rows` that have weight, in a random order, and the `rank` of each one's unit.

    Blocks are ranked by time, and other units at random.
    """

    rows: np.ndarray
    rank: np.ndarray
    kind: str

    @classmethod
    def of(cls, records: Records[Any], design: Design, rng: np.random.Generator) -> Shuffled:
        """Shuffle the records after sorting them, so that the order they came in plays no part."""
        rows = np.flatnonzero(records.masses > 0)
        if len(rows) < FEWEST_RECORDS:
            raise ValueError(
                f"There are too few records to hold any out: a vector needs {FEWEST_RECORDS}, and "
                f"only {len(rows)} are complete and have weight. For linear modes of so few "
                "records, use mp.cca."
            )
        first, second = np.array([_keys(own, rows) for own in records.variables]).swapaxes(0, 1)
        keys = design.unit[rows], second.sum(axis=0), records.masses[rows], first.sum(axis=0)
        order = np.lexsort(keys)
        if design.kind == "record":
            is_vector = [isinstance(own, Vector) for own in records.variables]
            _check_repeats(second[is_vector], second.sum(axis=0))
        rows = rows[rng.permutation(order)]
        rank, units = pd.factorize(design.unit[rows], sort=design.kind == "block")
        if len(units) < (fewest := _FEWEST_UNITS[design.kind]):
            raise ValueError(
                f"There are too few {design.kind}s to hold any out: a vector needs {fewest}, and "
                f"has {len(units)}." + " Use a shorter block." * (design.kind == "block")
            )
        if design.kind == "group":  # so far, large groups tend to come first
            rank = rng.permutation(len(units))[rank]
        return cls(rows, rank, design.kind)

    @property
    def n_units(self) -> int:
        """The number of records, groups or blocks."""
        return int(self.rank.max()) + 1

    def parts(self) -> Parts:
        """Hold the last units out."""
        n, plenty = self.n_units, max(_PLENTY / len(self.rows), 1 / 50)
        n_held = round(max(n * min(1 / 5, plenty), min(n / 3, _ENOUGH[self.kind])))
        return self._parts(self.rank, n - n_held)

    def halves(self) -> list[Parts]:
        """Hold out the last half of the units, and then the first."""
        n = self.n_units
        return [self._parts(self.rank, n - n // 2), self._parts(n - 1 - self.rank, n // 2)]

    def _parts(self, rank: np.ndarray, first_held: int) -> Parts:
        """Validate on the first units. In a series, leave a block out between the parts."""
        gap, n_records = int(self.kind == "block"), np.count_nonzero(rank < first_held)
        n_validating = max(round(first_held * min(1 / 5, _PLENTY_TO_CHOOSE_BY / n_records)), 1)
        is_learned = rank < first_held - gap
        return Parts(
            train=self.rows[is_learned & (rank >= n_validating + gap)],
            validate=self.rows[rank < n_validating][:_PLENTY_TO_CHOOSE_BY],
            learn=self.rows[is_learned],
            held=self.rows[rank >= first_held][:_MOST_JUDGED],
        )


def _keys(variable: Any, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return two numbers to sort records by. The first ignores units, signs and labels' names."""
    values = variable.values.reshape(len(variable.values), -1)
    labelled = variable.levels if isinstance(variable, Vector) else [0] * (not variable.is_quantity)
    runs = [rows[run] for run in batches(len(rows), 8 * values.shape[1])]
    low = np.fmin.reduce([np.fmin.reduce(values[run]) for run in runs]).astype(float)
    high = np.fmax.reduce([np.fmax.reduce(values[run]) for run in runs]).astype(float)

    def scaled(run: np.ndarray) -> np.ndarray:
        found = (values[run] - (low + high) / 2) / np.where(high > low, high - low, np.inf)
        np.copyto(found, 0.0, where=np.isnan(found))
        return found

    signs = np.where(sum(scaled(run).sum(axis=0) for run in runs) < -1e-6, -1, 1)
    signs[list(labelled)], mix, first, second = 0, np.sqrt(np.arange(len(low)) + np.pi), [], []
    for own in map(scaled, runs):  # unlike BLAS, these sums round alike wherever a row stands
        first.append(np.sum(np.sqrt(own * signs + 1), axis=1))
        second.append(np.sum(own * mix, axis=1))
    codes = (pd.factorize(values[rows, i], use_na_sentinel=False)[0] for i in labelled)
    shares = sum(np.sqrt(np.bincount(own)[own] / len(rows)) for own in codes)
    return np.concatenate(first) + shares, np.concatenate(second)


def _check_repeats(of_vectors: np.ndarray, of_all: np.ndarray) -> None:
    """Warn of copies of whole records, which a feature can learn by heart."""
    n_distinct = len(pd.unique(of_all))
    if not (len(of_vectors) and FEWEST_RECORDS <= n_distinct < 0.9 * len(of_all)):
        return
    if min(len(pd.unique(keys)) for keys in of_vectors) > 0.95 * n_distinct:
        warn(
            f"{plural(len(of_all) - n_distinct, 'record')} of {len(of_all):,} repeat others in "
            "every view. If they are copies, the held-out correlations are too high: drop them, or "
            "keep them together with groups=.",
            DataWarning,
        )
