"""Regress any smooth function of some controls out of the features of records.

Each combination of the controls' labels is a layer. A large layer has a regression of its own, and
the small ones share one, in which each keeps its own mean. Long data is cut into regions of similar
controls, with a regression each. So the fit grows finer with the records, in linear time.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..bases.curves import BSplines
from ..core.arrays import adder, dense, ratio
from ..core.deferred import scipy, sparse
from ..core.options import check_dense
from ..inputs.variables import MOST_FLOAT_LEVELS, Variable
from ..solvers.whitening import inverse_root
from .quadratic import legendre, mid_ranks

# A layer is large if it has this many records for each continuous control.
_LARGE_LAYER = 100
_MOST_IN_REGION = 3000
# A mean or a slope that is optional must have this many records to itself.
_RECORDS_PER_TERM = 8
_MOST_SLOPES, _HIGHEST_DEGREE = 200, 4


def ranks_of(values: np.ndarray) -> np.ndarray:
    """Return each value's rank, between −1 and 1. Equal values share theirs."""
    _, place, counts = np.unique(values, return_inverse=True, return_counts=True)
    return mid_ranks(counts)[place]


def normal_scores(values: np.ndarray) -> np.ndarray:
    """Return the standard normal quantile at each value's rank."""
    return scipy.special.ndtri((ranks_of(values) + 1) / 2)


def unit_range(values: np.ndarray) -> np.ndarray:
    """Shift and scale each column of values, which must vary, to run from 0 to 1."""
    return (values - values.min(axis=0)) / np.ptp(values, axis=0)


@dataclass(frozen=True, eq=False)
class Adjustment:
    """The `layer` of each record, the codes of the `labels` that make it, and the quantities.

    Those are `free` to have any smooth effect, or else `restricted` to a basis.
    """

    layer: np.ndarray
    labels: Sequence[np.ndarray]
    free: Sequence[np.ndarray]
    restricted: Sequence[Variable]

    @classmethod
    def of(cls, controls: Sequence[Variable]) -> Adjustment:
        """Sort the controls. A quantity with few values is a label while the records allow it."""
        controls = _without_repeats(controls)
        labels = [control.values for control in controls if not control.is_quantity]
        layer, free = np.zeros(len(controls[0].values), np.int64), []
        for codes in labels:
            layer = _crossed(layer, codes)
        quantities = [c.values for c in controls if c.is_quantity and not c.is_smooth]
        for levels, values in sorted(((np.unique(v), v) for v in quantities), key=_n_levels):
            if len(levels) <= MOST_FLOAT_LEVELS:
                finer = _crossed(layer, codes := np.searchsorted(levels, values))
                if finer.max() <= max(layer.max(), len(layer) / _RECORDS_PER_TERM - 1):
                    layer, labels = finer, [*labels, codes]
                    continue
            free.append(values)
        return cls(layer, labels, free, [control for control in controls if control.is_smooth])

    @property
    def n_layers(self) -> int:
        """The number of layers that have records."""
        return int(self.layer.max()) + 1

    def regressions(
        self, weights: np.ndarray, rng: np.random.Generator
    ) -> Iterator[LocalRegression]:
        """Share out records whose `weights` are positive. One regression is held at a time."""
        n_smooth = len(self.free) + len(self.restricted)
        is_large = (np.bincount(self.layer) >= _LARGE_LAYER * n_smooth) & (n_smooth > 0)
        part = np.where(is_large[self.layer], self.layer, -1)
        order = np.argsort(part, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(part[order])) + 1):
            scores = np.empty((len(rows), len(self.free)))
            for column, values in zip(scores.T, self.free, strict=True):
                column[:] = normal_scores(values[rows])
            for region in _regions(scores, self.layer[rows]):
                own = rows[region]
                layer = np.unique(self.layer[own], return_inverse=True)[1]
                terms = self._terms(own, scores[region], rng)
                yield LocalRegression(own, layer, weights[own], terms)

    def _terms(self, rows: np.ndarray, scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return the columns for the quantities, in a number that suits that of the records."""
        width = sum(control.columns.width for control in self.restricted)
        check_dense("The controls", (4, len(rows), width), "Give them smaller bases, or none")
        terms = [dense(c.columns.rows(c.values[rows])) for c in self.restricted]
        varying = np.flatnonzero(np.ptp(scores, axis=0)).tolist()
        if varying:
            scores = scores[:, varying]
            # Ranks flatten the tails, where an effect that is linear in the values is largest.
            plain = np.column_stack([self.free[i][rows] for i in varying])
            terms += [unit_range(plain), *_main_effects(scores)]
            terms += _slopes([codes[rows] for codes in self.labels], scores)
        if len(varying) > 1:
            terms += [_products(scores), _bumps(scores, rng)]
        return np.hstack([np.empty((len(rows), 0)), *terms])


@dataclass(frozen=True, eq=False)
class LocalRegression:
    """Weighted least squares, for the records at `rows`, on their `layer` and some `terms`."""

    rows: np.ndarray
    layer: np.ndarray
    weights: np.ndarray
    terms: np.ndarray

    def residuals(self, features: np.ndarray) -> np.ndarray:
        """Return what the controls leave of features, over (record, feature)."""
        centred = self._centred(features)
        return centred - self._basis @ (self._basis.T @ (centred * self.weights[:, None]))

    def detrended(self, features: np.ndarray) -> np.ndarray:
        """Do the same with slopes that are shrunk, to zero if they may well be noise.

        Least squares mixes the noise of other records into each residual, which blurs its rank.
        """
        centred, weights = self._centred(features), self.weights[:, None]
        slopes = self._basis.T @ (centred * weights)
        squares = np.sum(((centred - self._basis @ slopes) * weights) ** 2, axis=0)
        noise = squares / max(self.weights @ (1 - self.leverage), self.weights.min())
        return centred - self._basis @ (slopes * (1 - ratio(2 * noise, slopes**2)).clip(0))

    @cached_property
    def leverage(self) -> np.ndarray:
        """The share of each record's own value in its fitted one."""
        squares = np.einsum("ij,ij->i", self._basis, self._basis)
        return self.weights * (1 / self._layer_weights[self.layer] + squares)

    def explained(self, unit: np.ndarray) -> np.ndarray:
        """Return the weighted sum of squares of the fit to each unit's indicator."""
        cells = sparse.csr_array((self.weights, (unit, self.layer)))
        sums = adder(unit, self.weights, cells.shape[0]) @ self._basis
        return (cells * cells) @ (1 / self._layer_weights) + np.sum(sums**2, axis=1)

    @cached_property
    def _layer_weights(self) -> np.ndarray:
        return np.bincount(self.layer, self.weights)

    @cached_property
    def _averager(self) -> Any:
        totals = self._layer_weights
        shares = self.weights / totals[self.layer]
        return shares[None] if len(totals) == 1 else adder(self.layer, shares, len(totals))

    def _centred(self, columns: np.ndarray) -> np.ndarray:
        means = self._averager @ columns
        return columns - (means if len(means) == 1 else means[self.layer])

    @cached_property
    def _basis(self) -> np.ndarray:
        """The terms, less their layers' means, and orthonormal under the weights."""
        centred = self._centred(self.terms)
        weighted = centred * np.sqrt(self.weights)[:, None]
        # No column is much above 1, so one that is constant in each layer leaves only rounding.
        noise = np.full(centred.shape[1], 1e-12 * np.sqrt(self.weights.sum()))
        return centred @ inverse_root(weighted.T @ weighted, invariant=True, noise=noise)


def _without_repeats(controls: Sequence[Variable]) -> list[Variable]:
    """Drop each control that only renames or rescales an earlier one."""

    def repeats(control: Variable, other: Variable) -> bool:
        if control.is_smooth or other.is_smooth or control.is_quantity != other.is_quantity:
            return False
        if control.is_quantity:
            return _is_linear(control.values, other.values)
        return np.array_equal(*(pd.factorize(v.values)[0] for v in (control, other)))

    return [c for i, c in enumerate(controls) if not any(repeats(c, e) for e in controls[:i])]


def _is_linear(a: np.ndarray, b: np.ndarray) -> bool:
    if not (np.ptp(a) and np.ptp(b)):
        return False
    a, b = unit_range(a), unit_range(b)
    return min(np.abs(a - b).max(), np.abs(a + b - 1).max()) < 1e-9


def _n_levels(quantity: tuple[np.ndarray, np.ndarray]) -> int:
    return min(len(quantity[0]), MOST_FLOAT_LEVELS + 1)


def _crossed(layer: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return np.unique(layer * (int(codes.max()) + 1) + codes, return_inverse=True)[1]


def _regions(scores: np.ndarray, layer: np.ndarray) -> Iterator[np.ndarray]:
    """Halve the records along their widest score until few are left. Small layers stay whole."""
    pending = [np.arange(len(scores))]
    while pending:
        rows = pending.pop()
        if len(rows) <= _MOST_IN_REGION or not np.ptp(scores[rows], axis=0).any():
            yield rows
            continue
        if len(rows) < 2 * _RECORDS_PER_TERM * len(np.unique(layer[rows])):
            keys = layer[rows]
        else:
            keys = scores[rows, np.argmax((scores[rows] - scores[rows[0]]).var(axis=0))]
        middle = np.median(keys)
        is_low = min(keys < middle, keys <= middle, key=lambda low: abs(low.mean() - 0.5))
        pending += [rows[~is_low], rows[is_low]]


def _main_effects(scores: np.ndarray) -> Iterator[np.ndarray]:
    """Yield a spline in each score; or, if it has many records for each value, their indicators."""
    n, d = scores.shape
    n_knots = round(n**0.4 / np.sqrt(d))
    ordered = np.sort(scores, axis=0)
    n_levels = 1 + np.count_nonzero(np.diff(ordered, axis=0), axis=0)
    n_tied = max(np.count_nonzero(n_levels <= n / _RECORDS_PER_TERM), 1)
    places = np.linspace(0, n - 1, n_knots + 2).round().astype(int)
    for column, knots, count in zip(scores.T, ordered[places].T, n_levels, strict=True):
        if count <= max(n_knots + 4, n / _RECORDS_PER_TERM / n_tied):
            yield column[:, None] == np.unique(column)
        else:
            yield BSplines("spline", np.unique(knots)).evaluate(column).toarray()


def _products(scores: np.ndarray) -> np.ndarray:
    """Return the product of each two scores, if the records allow. Bumps in many fit them badly."""
    first, second = np.triu_indices(scores.shape[1], 1)
    if len(first) > len(scores) / _RECORDS_PER_TERM:
        return scores[:, :0]
    return scores[:, first] * scores[:, second] / 9


def _bumps(scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return Gaussian bumps about random records, which take up the interactions of the scores."""
    n = len(scores)
    centres = scores[rng.choice(n, min(round(2.5 * np.sqrt(n)), n // 4 + 2), replace=False)]
    width = np.median(scipy.spatial.distance.pdist(centres, "sqeuclidean")) or 1
    exponents = scipy.spatial.distance.cdist(scores, centres, "sqeuclidean")
    exponents *= -1 / width
    return np.exp(exponents, out=exponents)


def _slopes(labels: Sequence[np.ndarray], scores: np.ndarray) -> list[np.ndarray]:
    """Give each common label polynomials of its own in every score, as high as it can afford."""
    n, d = scores.shape
    found = []
    for codes in labels:
        present, counts = np.unique(codes, return_counts=True)
        is_common = (counts >= _RECORDS_PER_TERM * d) & (counts < n)
        common = zip(counts[is_common], present[is_common], strict=True)
        found += [(count, codes == code) for count, code in common]
    found = sorted(found, key=lambda label: -label[0])[: _MOST_SLOPES // d]
    if not found:
        return []
    highest = min(_MOST_SLOPES // (d * len(found)), _HIGHEST_DEGREE)
    powers = np.stack([legendre(column / 3, highest) for column in scores.T], 2).reshape(n, -1)
    return [
        powers[:, : count // (_RECORDS_PER_TERM * d) * d] * has_label[:, None]
        for count, has_label in found
    ]
