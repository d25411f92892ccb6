"""The ridge CCA of the columns of two views or more, with any controls held fixed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import combinations
from operator import add
from typing import Any

import numpy as np

from ...bases.columns import Columns
from ...core.arrays import dense, ratio, runs
from ...inputs.records import Records
from ...solvers import whitening
from ...solvers.regression import Regression
from ...sums.moments import SampleMoments
from .bumps import Bumps

# Records are expanded in batches of about this many numbers, so memory does not grow with them.
_BATCH = 2**23
# A component with less than this share of a view's variance is rounding error.
_NEGLIGIBLE = 1e-11
_TRACE_OF_RIDGE = 1e-5


def batches(n_records: int, width: int) -> list[slice]:
    """Cut the records into runs that are small enough to expand to this `width`."""
    step = max(_BATCH // max(width, 1), 16)
    return [slice(start, start + step) for start in range(0, n_records, step)]


def sum_columns(
    columns: Sequence[Columns], records: Records[Any], rows: np.ndarray | None = None
) -> SampleMoments:
    """Sum the products of the columns of all variables, for some `rows` or for all."""
    rows, masses = np.arange(len(records)) if rows is None else rows, records.masses
    values = [variable.values for variable in records.variables]

    def sum_batch(taken: np.ndarray) -> SampleMoments:
        matrix = np.hstack([dense(c.rows(v[taken])) for c, v in zip(columns, values, strict=True)])
        weights = masses[taken]
        matrix -= (mean := weights @ matrix / weights.sum())
        if records.is_weighted:
            matrix *= np.sqrt(weights)[:, None]
        return SampleMoments(weights.sum(), mean, matrix.T @ matrix)

    width = sum(max(c.width, v[0].size) for c, v in zip(columns, values, strict=True))
    return reduce(add, (sum_batch(rows[batch]) for batch in batches(len(rows), width)))


@dataclass(frozen=True, eq=False)
class Components:
    """What the controls leave of a view, along the `axes` on which its penalty is the identity.

    The `variances` are shares of that of the whole view, so a ridge has no units. `slopes` are
    those of the components on the controls' columns. `varies` is True unless the view is constant.
    """

    axes: np.ndarray
    variances: np.ndarray
    slopes: np.ndarray
    varies: bool

    @classmethod
    def of(
        cls, columns: Columns, covariance: np.ndarray, given: Regression | None = None
    ) -> Components:
        """Decompose columns that have this `covariance`, less their regression on the controls."""
        root = np.eye(columns.width)
        whitener, loadings = given or (np.zeros((0, 0)), np.zeros((columns.width, 0)))
        if isinstance(columns, Bumps):
            root = np.linalg.inv(np.linalg.cholesky(columns.penalty())).T
            covariance, loadings = root.T @ covariance @ root, root.T @ loadings
        whole = np.trace(covariance) if np.trace(covariance) > 1e-20 else np.inf
        variances, axes = np.linalg.eigh((covariance - loadings @ loadings.T) / whole)
        axes = axes[:, is_kept := variances > _NEGLIGIBLE] / np.sqrt(whole)
        return cls(root @ axes, variances[is_kept], whitener @ (loadings.T @ axes), whole < np.inf)


@dataclass(frozen=True, eq=False)
class RidgeProblem:
    """The `views`, and the covariances `between` the components of each pair of them."""

    views: list[Components]
    between: dict[tuple[int, int], np.ndarray]
    n_controls: int

    @classmethod
    def of(cls, columns: Sequence[Columns], n_views: int, sums: SampleMoments) -> RidgeProblem:
        """Decompose the sums of the columns. Those that follow the views are controls."""
        places, covariance = runs(c.width for c in columns[:n_views]), sums.products / sums.n
        given = slice(places[-1].stop, None)
        whitener = _whiten_controls(covariance[given, given])
        loadings = [covariance[own, given] @ whitener for own in places]
        views = [
            Components.of(columns[i], covariance[own, own], Regression(whitener, loadings[i]))
            for i, own in enumerate(places)
        ]
        between = {
            (a, b): views[a].axes.T
            @ (covariance[places[a], places[b]] - loadings[a] @ loadings[b].T)
            @ views[b].axes
            for a, b in combinations(range(n_views), 2)
        }
        return cls(views, between, whitener.shape[1])

    @property
    def n_available(self) -> int:
        """The number of modes in which two views or more can take part."""
        return sorted(len(view.variances) for view in self.views)[-2]

    def solve(self, ridges: np.ndarray, n_modes: int) -> tuple[np.ndarray, list[np.ndarray]]:
        """Return σ, and each view's features in its components. They have unit variance."""
        shrink = [
            (v.variances + ridge) ** -0.5 for v, ridge in zip(self.views, ridges, strict=True)
        ]
        blocks = {(a, b): shrink[a][:, None] * c * shrink[b] for (a, b), c in self.between.items()}
        is_pair = len(self.views) == 2
        sigma, vectors = _of_pair(blocks[0, 1], n_modes) if is_pair else _of_many(blocks, n_modes)
        features = []
        for view, factors, own in zip(self.views, shrink, vectors, strict=True):
            white = own * (factors * np.sqrt(view.variances))[:, None]
            if is_pair:  # a ridge leaves the features correlated, so that one could count twice
                white, triangle = np.linalg.qr(white)
                white *= np.where(np.diag(triangle) < 0, -1, 1)
            features.append(
                ratio(white, np.linalg.norm(white, axis=0)) / np.sqrt(view.variances)[:, None]
            )
        return sigma, features

    def correlations(self, features: Sequence[np.ndarray]) -> np.ndarray:
        """Return each mode's correlation in the sums, averaged over the pairs of views."""
        pairs = self.between.items()
        return np.mean([np.sum(features[a] * (c @ features[b]), 0) for (a, b), c in pairs], axis=0)


def leading_components(
    columns: Columns,
    records: Records[Any],
    position: int,
    most: int | None,
    *,
    whitens: bool = False,
) -> np.ndarray:
    """Return one variable's scores on its `most` important components, which may be made white."""
    values = (variable := records.variables[position]).values
    sums = sum_columns([columns], replace(records, variables=[variable]))
    found = Components.of(columns, sums.products / sums.n)
    mix = found.axes / np.sqrt(found.variances + _TRACE_OF_RIDGE) if whitens else found.axes
    mix = mix[:, ::-1][:, :most]
    parts = (dense(columns.rows(values[run])) for run in batches(len(values), columns.width))
    return np.vstack([(rows - sums.mean) @ mix for rows in parts])


def standardised(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Give scores over (…, record, mode) mean 0 and variance 1. What is constant becomes 0."""
    shares = weights / weights.sum()
    centred = scores - (shares @ scores)[..., None, :]
    spreads = np.sqrt(shares @ centred**2)[..., None, :]
    return ratio(centred, spreads * (spreads > 1e-9))


def mean_products(scores: np.ndarray) -> np.ndarray:
    """Average the products of scores over (view, …), over the pairs of views."""
    n_views = len(scores)
    return (scores.sum(axis=0) ** 2 - np.sum(scores**2, axis=0)) / (n_views * (n_views - 1))


def mean_correlations(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Average the correlations of scores over (view, record, mode), over the pairs of views."""
    return weights @ mean_products(standardised(scores, weights)) / weights.sum()


def _whiten_controls(covariance: np.ndarray) -> np.ndarray:
    """Leave out the directions in which bumps and splines all but repeat each other."""
    spreads = np.sqrt(np.diag(covariance))
    scales = ratio(1.0, spreads * (spreads > 1e-10))[:, None]
    return scales * whitening.whitener(scales * covariance * scales.T, rtol=1e-8)[0]


def _of_pair(cross: np.ndarray, n_modes: int) -> tuple[np.ndarray, list[np.ndarray]]:
    """Take the top singular triples from the smaller Gram matrix, which is several times faster."""
    if cross.shape[0] > cross.shape[1]:
        sigma, vectors = _of_pair(cross.T, n_modes)
        return sigma, vectors[::-1]
    left = np.linalg.eigh(cross @ cross.T)[1][:, : -n_modes - 1 : -1]
    sigma = np.linalg.norm(right := cross.T @ left, axis=0)
    return sigma, [left, right]


def _of_many(
    blocks: dict[tuple[int, int], np.ndarray], n_modes: int
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Maximise the sum of the covariances of all pairs: Carroll's generalised CCA."""
    sizes = [len(blocks[0, 1]), *(block.shape[1] for (a, _), block in blocks.items() if a == 0)]
    places, matrix = runs(sizes), np.zeros((sum(sizes), sum(sizes)))
    for (a, b), block in blocks.items():
        matrix[places[a], places[b]] = block
    values, vectors = np.linalg.eigh(matrix, "U")
    top = slice(None, -n_modes - 1, -1)
    return values[top].clip(0) / (len(sizes) - 1), [vectors[own, top] for own in places]
