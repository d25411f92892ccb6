"""A fit's variables as plain columns, whose second moments are all that its recipe depends on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..bases.columns import Columns
from ..core.arrays import dense
from ..core.deferred import scipy, sparse
from ..fit.sides import Side
from ..fit.spaces import Space
from ..inputs.records import Records

# Rows that are fuller than this are multiplied as dense ones.
_DENSE_ENOUGH = 0.4


@dataclass(frozen=True, eq=False)
class ExpandedVariable:
    """One variable, whose features are a constant plus combinations of its columns times `mix`.

    Those are centred and orthonormal as the fit has them. A penalty adds to their moments, and
    `added` holds that, with the constant first. If the marginal `is_known`, it takes their place.
    `on_grid` holds the columns at each label or grid point. The features of all controls are
    orthonormal together, so that the `mix` of each is only its share of them.

    A variable with passive labels or an order is not whitened: its features are the indicators of
    the labels that are `shaping` the modes, each over √P.
    """

    columns: Columns
    mix: np.ndarray
    added: np.ndarray | None = None
    is_known: bool = False
    on_grid: np.ndarray | None = None
    is_active: bool = True
    is_control: bool = False
    shaping: np.ndarray | None = None

    @classmethod
    def of(cls, side: Side, mix: np.ndarray, **details: Any) -> ExpandedVariable:
        """Take the columns of a fitted variable."""
        on_grid = dense(side.columns.rows(side.columns.grid(side.alphabet)))
        return cls(side.columns, mix, on_grid=on_grid, **details)

    def roots(self, own: np.ndarray) -> np.ndarray:
        """Return √P of the shaping labels, over (draw, feature), from the variable's moments."""
        if self.shaping is None:
            return np.zeros((len(own), self.mix.shape[1]))
        return np.sqrt(own[:, 0, 1 + self.shaping].clip(0))

    @cached_property
    def basis(self) -> np.ndarray:
        """`mix`, with the constant first on both axes."""
        return scipy.linalg.block_diag(1.0, self.mix)


@dataclass(frozen=True, eq=False)
class Expansion:
    """A constant column, and then those of each variable. Controls come last."""

    variables: Sequence[ExpandedVariable]

    @cached_property
    def controls(self) -> np.ndarray:
        """The controls' orthonormal features, as combinations of all columns, but not centred."""
        parts = [self.features(i) for i, own in enumerate(self.variables) if own.is_control]
        return np.sum(parts, axis=0) if parts else np.zeros((self.width, 0))

    @cached_property
    def places(self) -> list[np.ndarray]:
        """For each variable, the positions of the constant and of its own columns."""
        ends = np.cumsum([1, *(len(own.mix) for own in self.variables)])
        return [np.r_[0, ends[i] : ends[i + 1]] for i in range(len(self.variables))]

    @property
    def width(self) -> int:
        """The number of columns."""
        return 1 + sum(len(own.mix) for own in self.variables)

    @property
    def cells_per_draw(self) -> int:
        """About the size of a draw's moments. It sets the batches, and so the draws of a seed."""
        return (self.width + sum(own.columns.are_indicators for own in self.variables)) ** 2

    def features(self, position: int) -> np.ndarray:
        """Return one variable's orthonormal features, as combinations of all columns."""
        mix = self.variables[position].mix
        features = np.zeros((self.width, mix.shape[1]))
        features[self.places[position][1:]] = mix
        return features

    def rows(self, records: Records[Any]) -> Any:
        """Return a dense or sparse row for each record, times the root of its weight."""
        pairs = zip(self.variables, records.variables, strict=True)
        blocks: list[Any] = [
            np.ones((len(records), 1)),
            *(own.columns.rows(variable.values) for own, variable in pairs),
        ]
        roots = 1.0 if records.weights is None else np.sqrt(records.weights)[:, None]
        if sum(block.size for block in blocks) >= _DENSE_ENOUGH * len(records) * self.width:
            return np.hstack(list(map(dense, blocks))) * roots
        return sparse.csr_array(sparse.hstack(list(map(sparse.csr_array, blocks)), "csr") * roots)


def centred_mix(space: Space) -> np.ndarray:
    """Return all of a variable's centred, orthonormal features, over (column, feature)."""
    if space.mix is not None:
        return space.mix
    return space.whitener @ scipy.linalg.null_space(space.root[space.support].T)
