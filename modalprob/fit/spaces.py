"""The features that a variable may have, in orthonormal coordinates."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..bases.builtin import SideInformation
from ..bases.distribution import Curves
from ..inputs.features import by_symbol, on_support
from ..labels.alphabet import Alphabet
from ..labels.indexes import appended
from ..solvers.whitening import inverse_root, whitening_of
from ..sums.cdm import smoothed
from .sides import Formula, Side, to_features


@dataclass(frozen=True, eq=False)
class Space:
    """A variable's centred, orthonormal features, as ``columns @ mix`` of its raw columns.

    The raw columns are indicators of its symbols, or its curves; their means are `means`. Without
    `mix`, every function of the symbols is allowed, and only needs scaling.
    """

    alphabet: Alphabet
    marginal: np.ndarray
    means: np.ndarray
    regularize: float = 0.0
    mix: np.ndarray | None = None
    formula: Formula | None = None

    @property
    def root(self) -> np.ndarray:
        """√Q, as a column."""
        return np.sqrt(smoothed(self.marginal, self.regularize))[:, None]

    @property
    def rank(self) -> int:
        """The number of independent features."""
        return int(np.count_nonzero(self.marginal)) - 1 if self.mix is None else self.mix.shape[1]

    @property
    def constant(self) -> np.ndarray | None:
        """The constant feature as a unit column, if the coordinates can express it."""
        root = self.root[self.marginal > 0]
        return root / np.linalg.norm(root) if self.mix is None else None

    @property
    def whitener(self) -> Any:
        """The sparse matrix, over (raw column, coordinate), that `whiten` applies."""
        from scipy import sparse

        if self.mix is not None:
            return sparse.csr_array(self.mix)
        present = np.flatnonzero(self.marginal)
        cells = 1 / self.root[present, 0], (present, np.arange(len(present)))
        return sparse.csr_array(cells, (len(self.marginal), len(present)))

    def whiten(self, rows: Any) -> np.ndarray:
        """Turn moments of the raw columns, which run down `rows`, into those of the features."""
        if self.mix is not None:
            return (rows.T @ self.mix).T
        return rows[self.marginal > 0] / self.root[self.marginal > 0]

    def tabulate(self, vectors: np.ndarray) -> np.ndarray:
        """Return the features that have these coordinates, at each symbol or grid point."""
        if self.mix is None:
            return to_features(vectors.copy(), self.marginal, self.regularize)
        if self.formula is not None and isinstance(self.formula.basis, Curves):
            return self.formula.basis.design(self.alphabet.labels.to_numpy()) @ self.mix @ vectors
        return self.mix @ vectors

    def side(self, vectors: np.ndarray) -> Side:
        """Return the features that have these coordinates."""
        formula = self.formula and replace(self.formula, coef=self.formula.coef @ vectors)
        return Side(self.alphabet, self.tabulate(vectors), self.marginal, self.regularize, formula)


def symbol_space(alphabet: Alphabet, marginal: np.ndarray, basis: Any, regularize: float) -> Space:
    """Return all functions of the symbols, or those linear in their side information."""
    if not isinstance(basis, SideInformation):
        return Space(alphabet, marginal, marginal, regularize)
    known = basis._read(alphabet.name)
    if (labels := known.row_axis[1]) is not None:
        labels = labels[~np.isnan(known.values).any(axis=1)]
        if len(extra := labels[alphabet.find(labels) < 0]):
            alphabet = replace(alphabet, labels=appended(alphabet.labels, extra))
            marginal = np.pad(marginal, (0, len(alphabet) - len(marginal)))
    rows = on_support(known, alphabet, marginal, "The side information")
    metric = smoothed(marginal, regularize)
    whitening = whitening_of(rows, metric, invariant=True)
    coef = whitening.matrix / np.sqrt(metric.sum())
    is_known = ~np.isnan(by_symbol(known, alphabet, "The side information")).any(axis=1)
    mix = (rows - whitening.mean) @ coef * is_known[:, None]
    return Space(
        alphabet, marginal, marginal, regularize, mix, Formula(known.columns, coef, whitening.mean)
    )


def curve_space(grid: Alphabet, curves: Curves, mass: np.ndarray, second: np.ndarray) -> Space:
    """Return the span of some curves, given their `second` moments."""
    means = second.sum(axis=0)  # since the curves sum to 1
    covariance = second - np.outer(means, means)
    varies = np.diag(covariance) > 1e-13 * np.diag(second)
    mix = inverse_root(covariance * np.outer(varies, varies), invariant=True)
    mix -= means @ mix
    return Space(grid, mass, means, 0.0, mix, Formula(curves, mix, np.zeros(len(means))))
