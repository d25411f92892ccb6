"""Put the inputs of a vector on one footing: numbers are standardised, and labels expanded."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ...bases.columns import Columns
from ...inputs.vectors import Vector

# So much of each tail is left out of a column's spread, which one wild value must not set.
_TAIL = 0.005
# A nonlinear basis sees no value further out than this many spreads.
_FURTHEST = 8.0
_MOST_LEVELS = 100
# A shared unit is worth trying if at least so many columns still count under it.
_FEWEST_ALIKE = 5
# It changes too little if no column has less than this share of the largest variance.
_MUCH_THE_SAME = 0.5


@dataclass(frozen=True, eq=False)
class Encoding(Columns):
    """The `numeric` inputs, then a mark of the gaps in those that are `gappy`, then indicators.

    A gap among numbers is filled with their `centre`. Each indicator is of one of the `codes`, in
    one of the `labelled` inputs. This is also the basis "linear".
    """

    numeric: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    gappy: np.ndarray
    labelled: np.ndarray
    codes: np.ndarray
    limit: float = np.inf

    @classmethod
    def of(cls, vector: Vector, weights: np.ndarray) -> Encoding:
        """Give each number unit spread. Of an input's labels, the commonest get indicators."""
        values, numeric = vector.values, vector.numeric
        centre, scale = _centres_and_spreads(values[:, numeric].astype(float), weights)
        labelled, codes = [], []
        for i, alphabet in vector.levels.items():
            counts = np.bincount(values[values[:, i] >= 0, i].astype(int), minlength=len(alphabet))
            commonest = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
            codes += (kept := np.sort(commonest[counts[commonest] > 1]).tolist())
            labelled += [i] * len(kept)
        gappy = np.flatnonzero(np.isnan(values).any(axis=0))
        return cls(numeric, centre, scale, gappy, np.array(labelled, int), np.array(codes, int))

    @property
    def width(self) -> int:
        """See `Columns`."""
        return len(self.owners)

    @property
    def owners(self) -> np.ndarray:
        """The input that each column comes from."""
        return np.concatenate([self.numeric, self.gappy, self.labelled])

    def rows(self, values: np.ndarray) -> np.ndarray:
        """See `Columns`."""
        is_all = len(self.numeric) == values.shape[1]
        numbers = (values if is_all else values[:, self.numeric]) - self.centre
        numbers /= self.scale
        np.copyto(numbers, 0.0, where=np.isnan(numbers))
        np.clip(numbers, -self.limit, self.limit, out=numbers)
        if self.width == len(self.numeric):
            return numbers
        marks = np.isnan(values[:, self.gappy]), values[:, self.labelled] == self.codes
        return np.hstack([numbers, *marks])

    def choices(self, limit: float = _FURTHEST) -> list[Encoding]:
        """Return this with outliers pulled in and then, if it makes sense, with one shared unit.

        Pixels and embeddings do better in that unit, since those that vary little are noise.
        """
        own, varies = replace(self, limit=limit), self.scale < np.inf
        largest = self.scale[varies].max(initial=0)
        shares = (self.scale[varies] / (largest or 1)) ** 2
        is_dominated = shares.sum() ** 2 <= _FEWEST_ALIKE * (shares @ shares)
        if len(self.labelled) or is_dominated or shares.min() > _MUCH_THE_SAME:
            return [own]
        return [own, replace(own, scale=np.where(varies, largest, np.inf))]

    def unscaled(self) -> Encoding:
        """Leave the numbers as they are, but fill their gaps."""
        return replace(self, scale=np.ones_like(self.scale), gappy=self.gappy[:0], limit=np.inf)


def _centres_and_spreads(numbers: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's winsorised mean and deviation. That of a constant is infinite."""
    ordered, n_known = np.sort(numbers, axis=0), np.sum(~np.isnan(numbers), axis=0)
    columns, n_cut = np.arange(numbers.shape[1]), np.ceil(_TAIL * n_known).astype(int)
    n_cut *= (
        ordered[n_cut.clip(0, len(numbers) - 1), columns] < ordered[n_known - 1 - n_cut, columns]
    )
    low, high = ordered[n_cut, columns], ordered[n_known - 1 - n_cut, columns]
    shifted = np.nan_to_num(np.clip(numbers, low, high) - low)
    masses = np.maximum(weights @ ~np.isnan(numbers), np.finfo(float).tiny)
    mean = weights @ shifted / masses
    spread = np.sqrt(weights @ np.where(np.isnan(numbers), 0, shifted - mean) ** 2 / masses)
    return np.nan_to_num(low) + mean, np.where(spread > 0, spread, np.inf)
