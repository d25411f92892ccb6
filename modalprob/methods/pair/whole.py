"""How modes that a basis or controls restrict stand beside the whole table."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from ...core.arrays import ratio
from ...fit.sides import Side
from ...solvers.operators import map_of
from ...sums.cdm import Cdm
from ...sums.table import Table

# A σ below this is rounding error, and nothing may be divided by it.
ZERO_SIGMA = 1e-13


class Whole(NamedTuple):
    """The `inertia` without any restriction, and the part that is `conditioned` away.

    `cosines` has, for x and for y, each mode's share of each label's squared distance from the
    origin. It is None for a continuous variable.
    """

    inertia: float
    conditioned: float
    cosines: tuple[np.ndarray | None, ...]

    @classmethod
    def of_table(cls, table: Table, sides: Sequence[Side]) -> Self:
        """Set the features of two categorical variables beside their table."""
        regularize = sides[0].regularize, sides[1].regularize
        cdm = map_of(Cdm(table.without_empty_labels(), regularize))
        (x, y), distances = map(unit_vectors, sides), cdm.inertias()
        projections = cdm.forward(y), cdm.backward(x)
        marginals = (side.marginal for side in sides)
        cosines = map(squared_cosines, projections, distances, marginals)
        return cls(float(distances[0].sum()), 0.0, tuple(cosines))

    @classmethod
    def unknown(cls, sides: Sequence[Side]) -> Self:
        """Stand in where an early file has no table to find it from."""
        cosines = (None if s.is_smooth else np.full(s.features.shape, np.nan) for s in sides)
        return cls(np.nan, 0.0, tuple(cosines))

    def rearranged(self, order: np.ndarray) -> Self:
        """Take the modes at these positions."""
        cosines = (None if own is None else own[:, order] for own in self.cosines)
        return self._replace(cosines=tuple(cosines))


def unit_vectors(side: Side) -> np.ndarray:
    """Return √Q·f at the labels that have mass."""
    return (np.sqrt(side.metric)[:, None] * side.features)[side.marginal > 0]


def squared_cosines(
    projections: np.ndarray, distances: np.ndarray, marginal: np.ndarray
) -> np.ndarray:
    """Return cos² over (label, mode), which is NaN for a label without mass or at the origin.

    `projections` has the lengths along the modes of the rows of a CDM that have mass, and
    `distances` their whole squared lengths.
    """
    cosines = np.full((len(marginal), projections.shape[1]), np.nan)
    distances = np.where(distances > ZERO_SIGMA**2 * marginal[marginal > 0], distances, 0)
    cosines[marginal > 0] = np.minimum(ratio(projections**2, distances[:, None], np.nan), 1)
    return cosines
