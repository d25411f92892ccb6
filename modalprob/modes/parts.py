"""The plain arrays that a decomposition is made of."""

from dataclasses import dataclass

import numpy as np

from ..data.alphabet import Alphabet
from ..data.cdm import smoothed


@dataclass(frozen=True, eq=False)
class Side:
    """The features of one variable, over (symbol, mode), and the marginal that they belong to."""

    alphabet: Alphabet
    features: np.ndarray
    marginal: np.ndarray
    regularize: float

    @property
    def metric(self) -> np.ndarray:
        """The weights Q under which the features are centred and orthonormal."""
        return smoothed(self.marginal, self.regularize)

    def contributions(self, modes: slice | list[int] = slice(None)) -> np.ndarray:
        """Return each symbol's share of each mode, Q f²."""
        return self.metric[:, None] * self.features[:, modes] ** 2


@dataclass(frozen=True, eq=False)
class Whole:
    """What modes need from the whole table, so that they can do without its cells."""

    total: float
    inertias: tuple[np.ndarray, np.ndarray]
