"""The features of records that nothing was learned on, from which all tests and intervals come."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ...bases.columns import Columns
from ...core.arrays import adder, dense
from ...core.deferred import scipy
from ...core.messages import listing, plural
from ...core.options import check_dense
from ...inference.design import Design, UnitKind
from ...inference.flips import block_correction
from ...inputs.records import Records
from .ridge import mean_products, standardised

_ENOUGH_SPARE = 30
_UPPER_DECILE = 1.2816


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

    def require_room(self, names: Sequence[Hashable], purpose: str) -> None:
        """Raise if the controls leave so little of the records that any correlation is chance."""
        n_records, rank = self.axes.shape
        if names and n_records - rank < min(n_records / 2, _ENOUGH_SPARE):
            raise ValueError(
                f"There are too few records for the controls {listing(names)}, which expand to "
                f"{rank} columns, against the {plural(n_records, 'record')} {purpose}. Use more "
                "records or fewer controls, or pool rare labels. If a control has few records for "
                "each label, pass it to the fit as groups= too."
            )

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
    `codes` are over (view, record), and −1 unless the view is of labels. Any `doubt`
    applies to all inference.
    """

    scores: np.ndarray
    weights: np.ndarray
    leverages: np.ndarray
    unit: np.ndarray
    probe: np.ndarray
    codes: np.ndarray
    kind: UnitKind = "record"
    doubt: str = ""

    @classmethod
    def of(
        cls, features: np.ndarray, span: ControlSpan, unit: np.ndarray, kind: UnitKind
    ) -> HeldOutScores:
        """Take the controls out of some records' features, and number their units from 0."""
        weights, unit = span.weights / span.weights.mean(), pd.factorize(unit, kind == "block")[0]
        scores, codes = (
            standardised(span.residuals(features), weights),
            np.full(features.shape[:2], -1),
        )
        return cls(scores, weights, span.leverages, unit, features[:, 0, 0], codes, kind)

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
        first = self.scores[..., 0]
        if self.kind == "record":
            return _UPPER_DECILE * self._error_if_independent(first)
        return _UPPER_DECILE * float(np.linalg.norm(self._null_terms(first, self.correlations[0])))

    def _null_terms(self, scores: np.ndarray, mean: float = 0.0) -> np.ndarray:
        """Sum the products by unit, and widen them to at least what independent records would give.

        Rare large values seldom meet in one record, so their products look steadier than they are.
        """
        n_units, left = len(self.design), np.maximum(1 - self.leverages, 0.05)
        terms = self.by_unit((mean_products(scores) - mean) / np.sqrt(left))
        if self.kind != "record":
            terms *= np.sqrt(n_units / max(n_units - 1, 1))
        if self.kind == "block" and n_units > 2:
            terms *= block_correction(terms)
        error = np.linalg.norm(terms)
        return terms * max(self._error_if_independent(scores) / error, 1) if error else terms

    def _error_if_independent(self, scores: np.ndarray) -> float:
        """Return the standard error of the mean product, were all records and views independent."""
        n_pairs, shares = len(scores) * (len(scores) - 1) / 2, self.weights / self.weights.sum()
        variance = mean_products(scores**2 @ shares) / n_pairs * (shares @ shares)
        return float(np.sqrt(max(variance, 0) / max(1 - shares @ self.leverages, 0.05)))
