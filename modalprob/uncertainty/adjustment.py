"""Regress any smooth function of some controls out of the features of records.

Each combination of the controls' labels is a layer. A large layer has a regression of its own, and
the small ones share one, in which each keeps its own mean.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

from ..bases.curves import BSplines
from ..core.arrays import ratio
from ..core.deferred import scipy, sparse
from ..core.options import check_dense
from ..inputs.variables import Variable
from ..solvers.whitening import inverse_root
from .quadratic import legendre, mid_ranks

# A layer is large if it has this many records for each continuous control.
_LARGE_LAYER = 100
# The limits keep the time linear in the number of records.
_MOST_KNOTS, _MOST_BUMPS, _MOST_SLOPES = 40, 300, 200
_RECORDS_PER_SLOPE = 10
_BATCH = 2**13
# Past this many units, each has so little leverage that their mean will do.
_MOST_WITH_OWN_LEVERAGE = 2**15

# Given some of a regression's records, by position, it returns their columns.
Term = Callable[[slice], np.ndarray]


def ranks_of(values: np.ndarray) -> np.ndarray:
    """Return each value's rank, between −1 and 1. Equal values share theirs."""
    _, place, counts = np.unique(values, return_inverse=True, return_counts=True)
    return mid_ranks(counts)[place]


def normal_scores(values: np.ndarray) -> np.ndarray:
    """Return the standard normal quantile at each value's rank."""
    return scipy.special.ndtri((ranks_of(values) + 1) / 2)


def adder(keys: np.ndarray, weights: np.ndarray, n_keys: int) -> Any:
    """Return the sparse matrix that sums weighted rows by their key."""
    return sparse.csc_array((weights, keys, np.arange(len(keys) + 1)), (n_keys, len(keys)))


@dataclass(frozen=True, eq=False)
class Adjustment:
    """The `layer` of each record, and the regressions among which the records are shared."""

    layer: np.ndarray
    regressions: Sequence[_Regression]

    @classmethod
    def of(
        cls, controls: Sequence[Variable], weights: np.ndarray, rng: np.random.Generator
    ) -> Adjustment:
        """Choose the terms, for records whose `weights` are positive."""
        layer = np.zeros(len(weights), np.int64)
        for control in controls:
            if not control.is_quantity:
                keys = layer * len(control.alphabet) + control.values
                layer = np.unique(keys, return_inverse=True)[1]
        n_smooth = sum(control.is_quantity for control in controls)
        is_large = (np.bincount(layer) >= _LARGE_LAYER * n_smooth) & (n_smooth > 0)
        part = np.where(is_large[layer], layer, -1)
        order, regressions = np.argsort(part, kind="stable"), []
        for rows in np.split(order, np.flatnonzero(np.diff(part[order])) + 1):
            terms = _terms([c.with_values(c.values[rows]) for c in controls], rng)
            own_layer = np.unique(layer[rows], return_inverse=True)[1]
            regressions.append(_Regression(rows, own_layer, weights[rows], terms))
        return cls(layer, regressions)

    @property
    def n_layers(self) -> int:
        """The number of layers that have records."""
        return int(self.layer.max()) + 1

    def residuals(self, features: np.ndarray) -> np.ndarray:
        """Return what the controls leave of features, over (record, feature)."""
        residuals = np.empty_like(features)
        for regression in self.regressions:
            residuals[regression.rows] = regression.residuals(features[regression.rows])
        return residuals

    def leverages(self, unit: np.ndarray, totals: np.ndarray) -> np.ndarray:
        """Return the share of a shift of each unit, of this total weight, that the fit takes up."""
        explained = np.zeros(len(totals))
        for regression in self.regressions:
            present, own_unit = np.unique(unit[regression.rows], return_inverse=True)
            explained[present] += regression.explained(own_unit, len(present))
        return ratio(explained, totals)


@dataclass(frozen=True, eq=False)
class _Regression:
    """Weighted least squares, for the records at `rows`, on their `layer` and some `terms`."""

    rows: np.ndarray
    layer: np.ndarray
    weights: np.ndarray
    terms: Sequence[Term]

    def residuals(self, features: np.ndarray) -> np.ndarray:
        features = features - (self._averager @ features)[self.layer]
        if self.terms:
            weighted = features * self.weights[:, None]
            sums = sum(columns.T @ weighted[span] for span, columns in self._centred_batches())
            slopes = self._whitener @ (self._whitener.T @ sums)
            for span, columns in self._centred_batches():
                features[span] -= columns @ slopes
        return features

    def explained(self, unit: np.ndarray, n_units: int) -> np.ndarray:
        """Return the weighted sum of squares of the fit to each unit's indicator."""
        cells = sparse.csr_array((self.weights, (unit, self.layer)))
        explained = (cells * cells) @ (1 / self._layer_weights)
        if self.terms and n_units > _MOST_WITH_OWN_LEVERAGE:
            totals = np.bincount(unit, self.weights)
            return explained + totals * (self._whitener.shape[1] / n_units)
        if self.terms:
            sums = sum(
                adder(unit[span], self.weights[span], n_units) @ columns
                for span, columns in self._centred_batches()
            )
            explained += np.sum((sums @ self._whitener) ** 2, axis=1)
        return explained

    @cached_property
    def _layer_weights(self) -> np.ndarray:
        return np.bincount(self.layer, self.weights)

    @cached_property
    def _averager(self) -> Any:
        totals = self._layer_weights
        return adder(self.layer, self.weights / totals[self.layer], len(totals))

    @cached_property
    def _spans(self) -> list[slice]:
        return [slice(start, start + _BATCH) for start in range(0, len(self.rows), _BATCH)]

    def _columns(self, span: slice) -> np.ndarray:
        return np.hstack([term(span) for term in self.terms])

    @cached_property
    def _means(self) -> np.ndarray:
        shape = 2, len(self._layer_weights), self._columns(slice(1)).shape[1]
        check_dense("The controls", shape, "Use fewer controls, or pool their rare labels")
        parts = (self._averager[:, span] @ self._columns(span) for span in self._spans)
        return reduce(np.add, parts)

    @cached_property
    def _only_batch(self) -> np.ndarray:
        columns = self._columns(slice(None))
        return columns - (self._averager @ columns)[self.layer]

    def _centred_batches(self) -> Iterator[tuple[slice, np.ndarray]]:
        for span in self._spans:
            if len(self._spans) == 1:
                yield span, self._only_batch
            else:
                yield span, self._columns(span) - self._means[self.layer[span]]

    @cached_property
    def _whitener(self) -> np.ndarray:
        gram: Any = 0
        for span, columns in self._centred_batches():
            weighted = columns * np.sqrt(self.weights[span])[:, None]
            gram += weighted.T @ weighted
        # No column is much above 1, so one that is constant in each layer leaves only rounding.
        noise = np.full(len(gram), 1e-12 * np.sqrt(self.weights.sum()))
        return inverse_root(gram, invariant=True, noise=noise)


def _terms(controls: Sequence[Variable], rng: np.random.Generator) -> list[Term]:
    """Return the terms for the continuous controls, in a number that suits that of the records."""
    terms: list[Term] = [partial(_curves, c.curves, c.values) for c in controls if c.curves]
    free = [c.values for c in controls if c.is_quantity and not c.curves and np.ptp(c.values)]
    if not free:
        return terms
    n, d = len(free[0]), len(free)
    scores = np.column_stack(list(map(normal_scores, free)))
    plain = np.column_stack([(values - values.min()) / np.ptp(values) for values in free])
    terms.append(plain.__getitem__)
    n_knots = min(round(n**0.4 / np.sqrt(d)), _MOST_KNOTS)
    for column in scores.T:
        knots = np.unique(np.quantile(column, np.linspace(0, 1, n_knots + 2)))
        terms.append(partial(_curves, BSplines("spline", knots), column))
    if d > 1:
        centres = scores[
            rng.choice(n, min(round(2.5 * np.sqrt(n)), n // 4 + 2, _MOST_BUMPS), False)
        ]
        distances = scipy.spatial.distance.pdist(centres, "sqeuclidean")
        terms.append(partial(_bumps, scores, centres, np.median(distances) or 1))
    return terms + _slopes([control for control in controls if not control.is_quantity], scores)


def _curves(curves: Any, values: np.ndarray, span: slice) -> np.ndarray:
    return curves.evaluate(values[span]).toarray()


def _bumps(scores: np.ndarray, centres: np.ndarray, width: float, span: slice) -> np.ndarray:
    """Return Gaussian bumps, which take up the interactions of the controls."""
    exponents = scipy.spatial.distance.cdist(scores[span], centres, "sqeuclidean")
    exponents *= -1 / width
    return np.exp(exponents, out=exponents)


def _slopes(labelled: Sequence[Variable], scores: np.ndarray) -> list[Term]:
    """Give each of the commonest labels a slope and a bend of its own in every score."""
    found = []
    for control in labelled:
        counts = np.bincount(control.values)
        is_common = (counts >= _RECORDS_PER_SLOPE * 2 * scores.shape[1]) & (counts < len(scores))
        found += [(counts[code], control.values, code) for code in np.flatnonzero(is_common)]
    found = sorted(found, key=lambda label: -label[0])[: _MOST_SLOPES // (2 * scores.shape[1])]
    if not found:
        return []
    polynomials = np.hstack([legendre(column / 3, 2) for column in scores.T])
    return [partial(_for_label, polynomials, codes, code) for _, codes, code in found]


def _for_label(columns: np.ndarray, codes: np.ndarray, code: np.integer, span: slice) -> np.ndarray:
    return columns[span] * (codes[span] == code)[:, None]
