"""The plain arrays that a decomposition is made of."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..bases.distribution import Curves
from ..inputs.sample import Sample
from ..labels.alphabet import Alphabet
from ..results.joint import describe_alphabet
from ..solvers.signs import canonical_signs
from ..sums.cdm import smoothed


@dataclass(frozen=True, eq=False)
class Formula:
    """Features as ``(columns - centre) @ coef``, of curves or of labelled side information."""

    basis: Curves | Alphabet
    coef: np.ndarray
    centre: np.ndarray

    def apply(self, inputs: np.ndarray) -> np.ndarray:
        """Return the features of values, or of rows of side information. NaN gives NaN."""
        if isinstance(self.basis, Alphabet):
            return (inputs - self.centre) @ self.coef
        features, present = np.full((len(inputs), self.coef.shape[1]), np.nan), ~np.isnan(inputs)
        if present.any():
            features[present] = self.basis.design(inputs[present]) @ self.coef
        return features


@dataclass(frozen=True, eq=False)
class Side:
    """The features of one variable, over (symbol, mode), and the marginal that they belong to.

    A continuous variable's symbols are a grid of its quantiles, and `formula` gives its features.
    """

    alphabet: Alphabet
    features: np.ndarray
    marginal: np.ndarray
    regularize: float
    formula: Formula | None = None

    @property
    def curves(self) -> Curves | None:
        """The basis of a continuous variable."""
        return (
            self.formula.basis if self.formula and isinstance(self.formula.basis, Curves) else None
        )

    def describe(self) -> str:
        """Give the line of a repr that introduces the variable."""
        if self.curves is not None:
            return f"{self.alphabet.name}, {self.curves.describe()}"
        note = f"; side information, {len(self.formula.basis)} columns" if self.formula else ""
        return describe_alphabet(self.alphabet) + note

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
    sample: Sample | None


def sides_of(
    vectors: Sequence[np.ndarray],
    alphabets: Sequence[Alphabet],
    marginals: Sequence[np.ndarray],
    regularize: tuple[float, float],
) -> tuple[Side, Side]:
    """Turn unit vectors over the symbols that have mass into features with canonical signs.

    The vectors may be overwritten.
    """
    support = [np.flatnonzero(marginal) for marginal in marginals]
    signs = canonical_signs(
        vectors, [a.labels[at] for a, at in zip(alphabets, support, strict=True)]
    )
    sides = []
    for own, alphabet, marginal, amount in zip(
        vectors, alphabets, marginals, regularize, strict=True
    ):
        signed = np.ascontiguousarray(own)
        signed *= signs
        sides.append(Side(alphabet, to_features(signed, marginal, amount), marginal, amount))
    return sides[0], sides[1]


def to_features(vectors: np.ndarray, marginal: np.ndarray, regularize: float) -> np.ndarray:
    """Turn √Q·f over the symbols that have mass into f over all. `vectors` is overwritten."""
    present = np.flatnonzero(marginal)
    vectors /= np.sqrt(smoothed(marginal, regularize)[present, None])
    if len(present) == len(marginal):
        return vectors
    features = np.zeros((len(marginal), vectors.shape[1]))
    features[present] = vectors
    return features
