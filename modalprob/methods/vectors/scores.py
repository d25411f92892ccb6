"""The features of records that nothing was learned on, from which all tests and intervals come."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ...bases.columns import Columns
from ...core.arrays import adder, dense, ratio
from ...core.deferred import scipy
from ...core.options import check_dense
from ...inference.design import Design, UnitKind
from ...inference.flips import block_correction
from ...inputs.records import Records
from .ridge import mean_products, standardised


@dataclass(frozen=True, eq=False)
class ControlSpan:
    """Orthonormal `axes` of the constant and the controls, over records that have these `weights`.

    Held-out records get a regression of their own. The errors of any other would be shared by all
    views, and so would pass for a correlation.
    """

    axes: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, columns: Sequence[Columns], records: Records[Any]) -> ControlSpan:
        """Expand the controls, which are the last variables, to their `columns`."""
        shape = 3, len(records), 1 + sum(own.width for own in columns)
        check_dense("The controls", shape, "Use fewer controls, or pool their rare labels")
        pairs = zip(columns[::-1], records.variables[::-1], strict=False)
        matrix = np.column_stack(
            [np.ones(len(records)), *(dense(c.rows(v.values)) for c, v in pairs)]
        )
        axes, sizes, _ = np.linalg.svd(matrix * np.sqrt(records.masses)[:, None], False)
        return cls(axes[:, sizes > 1e-7 * sizes[0]], records.masses)

    @property
    def n_spare(self) -> int:
        """The degrees of freedom that are left."""
        return self.axes.shape[0] - self.axes.shape[1]

    @property
    def leverages(self) -> np.ndarray:
        """The share of each record's variance that the regression takes up."""
        return np.sum(self.axes**2, axis=1)

    def residuals(self, scores: np.ndarray) -> np.ndarray:
        """Return what is left of scores over (…, record, mode)."""
        roots = np.sqrt(self.weights)[:, None]
        return scores - self.axes @ (self.axes.T @ (scores * roots)) / roots


@dataclass(frozen=True, eq=False)
class HeldOutScores:
    """Standardised `scores` over (view, record, mode), with each record's weight and `unit`.

    `probe` is each view's first feature of one record, by which the fit's own data is known again.
    Any `doubt` applies to all inference.
    """

    scores: np.ndarray
    weights: np.ndarray
    leverages: np.ndarray
    unit: np.ndarray
    probe: np.ndarray
    kind: UnitKind = "record"
    doubt: str = ""

    @classmethod
    def of(
        cls, features: np.ndarray, span: ControlSpan, unit: np.ndarray, kind: UnitKind
    ) -> HeldOutScores:
        """Take the controls out of some records' features, and number their units from 0."""
        weights, unit = span.weights / span.weights.mean(), pd.factorize(unit, kind == "block")[0]
        scores = standardised(span.residuals(features), weights)
        return cls(scores, weights, span.leverages, unit, features[:, 0, 0], kind)

    @cached_property
    def design(self) -> Design:
        """The independent units."""
        return Design(self.kind, self.unit, np.zeros(self.unit.max() + 1, int))

    @cached_property
    def correlations(self) -> np.ndarray:
        """The correlation of each mode, averaged over the pairs of views."""
        return self.weights @ mean_products(self.scores) / self.weights.sum()

    def by_unit(self, values: np.ndarray) -> np.ndarray:
        """Return each unit's part in the mean of values over (record, …)."""
        return adder(self.unit, self.weights / self.weights.sum(), len(self.design)) @ values

    def evidence(self, rank: int) -> tuple[float, np.ndarray]:
        """Return the covariance that a mode adds to the first `rank`, and the terms of its null.

        A learned feature holds traces of the true modes before it. Elimination takes those out, and
        leaves nothing positive if only `rank` modes are real. The terms' signs are to be flipped.
        """
        scores = self.scores[..., : rank + 1]
        summed, weighted = scores.sum(axis=0), scores * self.weights[:, None]
        between = weighted.sum(axis=0).T @ summed - np.sum(weighted.mT @ scores, axis=0)
        slopes = np.linalg.lstsq(between[:-1, :-1], between[:-1, -1])[0]
        left = scores @ np.append(-slopes, 1)
        return float(self.by_unit(mean_products(left)).sum()), self._null_terms(left)

    def first_p_value(self) -> float:
        """Test the first mode, with a normal tail in place of the flips."""
        observed, terms = self.evidence(0)
        return float(scipy.special.ndtr(-observed / np.linalg.norm(terms))) if terms.any() else 1.0

    def noise_floor(self) -> float:
        """Return the held-out correlation that the first mode of noise passes one time in ten."""
        terms = self._null_terms(self.scores[..., 0], self.correlations[0])
        return 1.2816 * float(np.linalg.norm(terms))

    def _null_terms(self, scores: np.ndarray, mean: float = 0.0) -> np.ndarray:
        """Sum the products by unit, and widen them to at least what independent records would give.

        Rare large values seldom meet in one record, so their products look steadier than they are.
        """
        n_pairs, n_units = len(scores) * (len(scores) - 1) / 2, len(self.design)
        left = np.maximum(1 - self.leverages, 0.05)
        terms = self.by_unit((mean_products(scores) - mean) / np.sqrt(left))
        if self.kind != "record":
            terms *= np.sqrt(n_units / max(n_units - 1, 1))
        if self.kind == "block" and n_units > 2:
            terms *= block_correction(terms)
        shares = self.weights / self.weights.sum()
        variances = scores**2 @ shares
        least = mean_products(variances) / n_pairs * (shares @ shares) / (shares @ left)
        return terms * max(1, float(np.sqrt(ratio(least, np.array(terms @ terms)))))
