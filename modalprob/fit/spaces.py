"""The features that one variable may have, in orthonormal coordinates."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..bases.columns import LinearColumns
from ..core.arrays import ratio
from ..core.deferred import sparse
from ..labels.alphabet import Alphabet
from ..solvers.whitening import inverse_root, whitening_of
from ..sums.burt import Burt
from ..sums.cdm import smoothed
from .sides import Formula, GridSide, Side, WhitenedField


@dataclass(frozen=True, eq=False)
class Space:
    """A variable's orthonormal features, as a constant plus ``columns @ mix``.

    Without `mix`, every function of the labels is allowed, and only needs scaling. Every feature is
    0 at a label that `is_passive`, and is then not centred.
    """

    alphabet: Alphabet
    marginal: np.ndarray
    regularize: float = 0.0
    mix: np.ndarray | None = None
    formula: Formula | None = None
    is_passive: np.ndarray | None = None

    @classmethod
    def of(cls, burt: Burt, position: int, regularize: float = 0.0) -> Space:
        """Return all functions of a variable's labels, or the span of its other columns."""
        variable, means = burt.variables[position], burt.marginal(position)
        if variable.grid_mass is None:
            return cls(variable.alphabet, means, regularize)
        moments = burt.block(position, position).toarray()
        covariance = moments - np.outer(means, means)
        varies = np.diag(covariance) > 1e-13 * np.diag(moments)
        mix = inverse_root(covariance * np.outer(varies, varies), invariant=True)
        formula = Formula.centred(variable.columns, mix, means)
        return cls(variable.alphabet, variable.grid_mass, 0.0, formula.coef, formula)

    def held_to(self, columns: Alphabet, rows: np.ndarray) -> Space:
        """Keep the features that are linear in side information, which is NaN where unknown."""
        is_known = ~np.isnan(rows).any(axis=1, keepdims=True)
        rows, metric = np.where(is_known, rows, 0), smoothed(self.marginal, self.regularize)
        whitening = whitening_of(rows, metric, invariant=True)
        coef = whitening.matrix / np.sqrt(metric.sum())
        formula = Formula.centred(LinearColumns(columns), coef, whitening.mean)
        return replace(self, mix=formula.apply(rows) * is_known, formula=formula)

    @cached_property
    def root(self) -> np.ndarray:
        """√Q, as a column."""
        return np.sqrt(smoothed(self.marginal, self.regularize))[:, None]

    @cached_property
    def support(self) -> np.ndarray:
        """The positions of the labels that have any mass, and are not passive."""
        return np.flatnonzero(self.marginal * (1 if self.is_passive is None else ~self.is_passive))

    @property
    def rank(self) -> int:
        """The number of independent features."""
        if self.mix is not None:
            return self.mix.shape[1]
        return len(self.support) - int(len(self.support) == np.count_nonzero(self.marginal))

    @property
    def variances(self) -> np.ndarray:
        """The variance of each coordinate's feature: 1, or what a penalty leaves of that."""
        if self.mix is not None:
            return np.ones(self.rank)
        return self.marginal[self.support] / self.root[self.support, 0] ** 2

    @property
    def constant(self) -> np.ndarray | None:
        """The constant feature as a unit column, if the coordinates can express it."""
        root = self.root[self.support]
        return root / np.linalg.norm(root) if self.mix is None else None

    @property
    def whitener(self) -> Any:
        """The matrix, over (raw column, coordinate), that turns raw columns into features."""
        if self.mix is not None:
            return self.mix
        cells = 1 / self.root[self.support, 0], (self.support, np.arange(len(self.support)))
        return sparse.csr_array(cells, (len(self.marginal), len(self.support)))

    def on_labels(self) -> np.ndarray:
        """Return √Q·f for each feature of side information, at the labels that have mass."""
        return (self.root * self.mix)[self.support]

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Extend values on the labels that have mass, with zeros for the others."""
        return np.bincount(self.support, values, len(self.alphabet))

    def tabulate(self, vectors: np.ndarray) -> np.ndarray:
        """Return the features that have these coordinates, at each label or grid point.

        `vectors` may be overwritten.
        """
        if self.formula is not None and not isinstance(self.formula.basis, LinearColumns):
            return self.formula.apply(self.formula.basis.grid(self.alphabet)) @ vectors
        if self.mix is not None:
            return self.mix @ vectors
        vectors /= self.root[self.support]
        if len(self.support) == len(self.marginal):
            return vectors
        features = np.zeros((len(self.marginal), vectors.shape[1]))
        features[self.support] = vectors
        return features

    def loadings_by_label(self, vectors: np.ndarray) -> tuple[np.ndarray, pd.Index]:
        """Return √Q·f and its labels, by which signs are chosen."""
        if self.mix is None:
            labels = self.alphabet.labels
            return vectors, labels if len(vectors) == len(labels) else labels[self.support]
        return self.root * self.tabulate(vectors), self.alphabet.labels

    def side(self, vectors: np.ndarray, signs: np.ndarray) -> Side:
        """Return the features that have these coordinates, which may be overwritten."""
        vectors = np.ascontiguousarray(vectors)
        vectors *= signs
        formula = self.formula and replace(self.formula, coef=self.formula.coef @ vectors)
        features = self.tabulate(vectors)
        return Side(self.alphabet, features, self.marginal, self.regularize, formula, self.rank)


@dataclass(frozen=True, eq=False)
class GridSpace:
    """The linear features of a vector variable, orthonormal under Λ + ridge / areas."""

    field: WhitenedField
    ridge: float
    areas: np.ndarray | None

    @cached_property
    def whitener(self) -> np.ndarray:
        """Weights over (used cell, coordinate) that span all useful features."""
        if self.ridge == 0:
            return self.field.whitener
        roots = 1.0 if self.areas is None else np.sqrt(self.areas)[:, None]
        spread = roots * np.linalg.norm(self.field.loadings, axis=1, keepdims=True)
        # A cell in far larger units feels no ridge anyway, and would drown the others in the SVD.
        most = 1e7 * max(np.sqrt(self.ridge), spread.min(initial=np.inf, where=spread > 0))
        roots = roots * ratio(spread.clip(0, most), spread, 1.0)
        axes, sizes, _ = np.linalg.svd(roots * self.field.loadings, full_matrices=False)
        return roots * axes / np.sqrt(sizes**2 + self.ridge)

    def shrink(self, rows: np.ndarray) -> np.ndarray:
        """Turn moments of the whitened field, which run down `rows`, into those of the features."""
        return self.whitener.T @ self.field.loadings @ rows if self.ridge else rows

    def loadings_by_label(self, vectors: np.ndarray) -> tuple[np.ndarray, pd.Index]:
        """Return each cell's correlation with each feature, by which signs are chosen."""
        patterns = GridSide(self.field, self.whitener @ vectors, self.ridge).patterns
        spread = np.linalg.norm(self.field.loadings, axis=1, keepdims=True)
        return ratio(patterns, spread), self.field.grid.labels

    def side(self, vectors: np.ndarray, signs: np.ndarray) -> GridSide:
        """Return the features that have these coordinates."""
        return GridSide(self.field, self.whitener @ vectors * signs, self.ridge)
