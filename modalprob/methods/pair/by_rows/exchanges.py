"""Give the side information of a table's rows to other rows, as the design allows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ....core.arrays import adder
from ....inference.flips import flip
from ....inputs.variables import MOST_FLOAT_LEVELS, Variable
from .units import SampledRows

# A control splits the blocks only while little of the features is left between them, where no draw
# would move it: this share of them all, and this of any one.
_MOST_BETWEEN, _MOST_OF_ONE = 0.1, 0.5
# A quantity is cut into at most so many ranges, of at least so many units.
_MOST_RANGES, _FEWEST_IN_RANGE = 8, 20


@dataclass(frozen=True, eq=False)
class Exchanges:
    """Permutes the units or, for a variable that changes inside groups of rows, flips their signs.

    `features` are what the controls leave of the side information, at the rows that have mass.
    """

    rows: SampledRows
    features: np.ndarray

    @cached_property
    def are_flips(self) -> bool:
        """Whether the side information changes inside some group, which no other then matches."""
        side_rows = self.rows.recipe.side_rows[0]
        assert side_rows is not None
        return self._of_units(side_rows) is None

    def draw(self, values: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return the values that each row has in each draw, over (row, draw, column)."""
        design = self.rows.design
        if self.are_flips:
            (signs,) = flip(design, lambda signs: signs, [count], rng)
            return values[:, None] * signs.T[design.unit, :, None]
        blocks, sources = self._blocks, np.empty((len(design), count), int)
        shuffled = np.argsort(blocks[:, None] + rng.random((len(design), count)), axis=0)
        sources[np.argsort(blocks, kind="stable")] = shuffled
        return _means(values, design.unit, self._weights)[sources[design.unit]]

    @cached_property
    def _blocks(self) -> np.ndarray:
        """Units change places inside their stratum, and among those that have like controls.

        The spread of both the side information and the table may differ with a control. So those
        come first with which the spread of the first differs most.
        """
        design, blocks = self.rows.design, self.rows.design.stratum
        features = _means(self.features, design.unit, self._weights)
        weights, squares = np.bincount(design.unit, self._weights), features**2

        def between(values: np.ndarray, keys: np.ndarray) -> np.ndarray:
            return _means(values, keys, weights)[keys] * np.sqrt(weights)[:, None]

        controls = [(v, self._of_units(v.values)) for v in self.rows.recipe.controls.values()]
        levels = [_levels(control, values) for control, values in controls if values is not None]
        for codes in sorted(levels, key=lambda codes: -np.linalg.norm(between(squares, codes))):
            finer = np.unique(blocks * len(design) + codes, return_inverse=True)[1]
            shares = np.linalg.svd(between(features, finer), compute_uv=False) ** 2
            if shares.mean() <= _MOST_BETWEEN and shares[0] <= _MOST_OF_ONE:
                blocks = finer
        return blocks

    @cached_property
    def _weights(self) -> np.ndarray:
        x = self.rows.table.spaces[0]
        return x.root[x.support, 0] ** 2

    def _of_units(self, by_row: np.ndarray) -> np.ndarray | None:
        """Return each unit's value, or None if the rows of some unit differ."""
        values, unit = by_row[self.rows.table.spaces[0].support], self.rows.design.unit
        first = values[np.unique(unit, return_index=True)[1]]
        return first if np.array_equal(first[unit], values) else None


def _means(values: np.ndarray, keys: np.ndarray, weights: np.ndarray) -> np.ndarray:
    totals = np.bincount(keys, weights)
    return adder(keys, weights, len(totals)) @ values / totals[:, None]


def _levels(control: Variable, values: np.ndarray) -> np.ndarray:
    """Return codes for a control's labels or few values, or else for ranges of it."""
    distinct, codes = np.unique(values, return_inverse=True)
    if not control.is_quantity or len(distinct) <= min(MOST_FLOAT_LEVELS, len(values) // 4):
        return codes
    n_ranges = np.clip(len(values) // _FEWEST_IN_RANGE, 1, _MOST_RANGES)
    ranges = np.searchsorted(np.sort(values), values) * n_ranges // len(values)
    return np.unique(ranges, return_inverse=True)[1]
