"""The sums of two vector variables: their means and covariances."""

from __future__ import annotations

import operator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from modalprob_kernels.threads import Part, run, split_evenly

from ..core.arrays import runs
from ..core.blas import single_threaded_blas
from ..core.options import check_dense, threads_for
from ..inputs.fields import Field
from ..inputs.records import AnySamples, Records
from ..inputs.sample import Sample
from ..labels.grid import Grid

# Samples are summed in runs of about this many numbers, which stay in the cache.
_BATCH = 2**17
_LEAST_ROWS = 512
# Sums of squares must leave room for a ridge, and for those of other chunks.
_MOST_SQUARES = 1e305


@dataclass(frozen=True, eq=False)
class SampleMoments:
    """The number `n` of samples, their mean, and the sum of their outer products about it.

    x's features come first, then y's, and then the columns of any controls. A weighted sample
    counts so many times. If `n` is None, `products` is the covariance itself.
    """

    n: Any
    mean: np.ndarray
    products: np.ndarray
    grids: tuple[Grid, ...] = ()
    n_missing: int = 0

    @classmethod
    def of(cls, samples: AnySamples) -> SampleMoments:
        """Sum up the complete samples."""
        grids = tuple(field.grid for field in samples.variables)
        width = sum(len(grid.used) for grid in grids)
        check_dense(
            "The covariance",
            (3, width, width),
            "Coarsen the grid, or pass the samples to mp.cca directly",
        )
        return replace(samples.add_up(_sum_up), grids=grids)

    @property
    def sample(self) -> Sample:
        """The numbers of samples."""
        return Sample(self.n, None, False, self.n_missing)

    @property
    def places(self) -> list[slice]:
        """Where the features of each field are."""
        return runs(len(grid.used) for grid in self.grids)

    def block(self, first: int, second: int) -> np.ndarray:
        """Return Λx, Λxy or Λy, with n − 1 for the divisor."""
        divisor = self.n - 1 if self.n and self.n > 1 else 1
        return self.products[self.places[first], self.places[second]] / divisor

    def products_with(self, columns: slice) -> np.ndarray:
        """Return some columns of the `products`."""
        return self.products[:, columns]

    def __add__(self, other: SampleMoments) -> SampleMoments:
        if self.n is None or other.n is None:
            raise ValueError("Covariances can be added only if each has its n.")
        n_missing = self.n_missing + other.n_missing
        if not (self.n and other.n):
            return replace(self if self.n else other, n_missing=n_missing)
        n, gap = self.n + other.n, other.mean - self.mean
        products = self.products + other.products
        products += np.outer(gap, gap * (self.n * other.n / n))
        return SampleMoments(n, self.mean + gap * (other.n / n), products, self.grids, n_missing)


@dataclass(frozen=True, eq=False)
class CentredSamples:
    """Rows whose outer products would sum to `SampleMoments`. For wide data they are smaller."""

    n: Any
    mean: np.ndarray
    rows: np.ndarray
    n_missing: int
    grids: tuple[Grid, ...] = ()

    @classmethod
    def of(cls, samples: Records[Field]) -> CentredSamples:
        """Centre all complete samples."""
        origin = _first_counted(samples)
        centred = _centre(samples, slice(None), origin)
        _check_squares(samples, np.einsum("ij,ij", centred.rows, centred.rows))
        grids = tuple(field.grid for field in samples.variables)
        return replace(centred, mean=origin + centred.mean, grids=grids)

    @property
    def places(self) -> list[slice]:
        """Where the features of each field are."""
        return runs(len(grid.used) for grid in self.grids)

    def products_with(self, columns: slice) -> np.ndarray:
        """Return some columns of the sum of the rows' outer products."""
        return self.rows.T @ self.rows[:, columns]


def _sum_up(samples: Records[Field]) -> SampleMoments:
    """Sum the samples in runs, each about its own mean."""
    origin = _first_counted(samples)
    n_given, width = len(samples), len(origin)
    step = max(_BATCH // width, _LEAST_ROWS, 2 * width)

    def sum_run(span: slice) -> SampleMoments:
        centred = _centre(samples, span, origin)
        products = centred.rows.T @ centred.rows
        return SampleMoments(centred.n, centred.mean, products, n_missing=centred.n_missing)

    def sum_part(part: Part) -> SampleMoments:
        with np.errstate(over="ignore", invalid="ignore"):  # `_check_squares` names the cause
            return reduce(operator.add, map(sum_run, part.batches(step)))

    parts = split_evenly(n_given, min(threads_for(n_given * width, width**2), n_given))
    with single_threaded_blas(), np.errstate(over="ignore", invalid="ignore"):
        moments = reduce(operator.add, run(sum_part, parts))
        _check_squares(samples, moments.products.trace())
    return replace(moments, mean=origin + moments.mean)


def _centre(samples: Records[Field], span: slice, origin: np.ndarray) -> CentredSamples:
    """Centre the complete samples of all fields, side by side. The mean is less `origin`."""
    parts = [field.take(span) for field in samples.variables]
    n_given, start = len(parts[0]), 0
    rows = np.empty((n_given, len(origin)))
    weights = np.ones(n_given) if samples.weights is None else samples.weights[span]
    for part in parts:
        columns = slice(start, start := start + part.shape[1])
        np.subtract(part, origin[columns], out=rows[:, columns])
    with np.errstate(invalid="ignore"):
        sums = weights @ rows
    if not (np.isfinite(sums).all() and weights.all()):
        if np.isinf(rows).any():
            for field in samples.variables:
                field.refuse_infinities()
        is_complete = ~np.isnan(rows).any(axis=1)
        rows, weights = rows[is_complete], weights[is_complete]
        sums = weights @ rows
    n = len(rows) if samples.weights is None else float(weights.sum())
    mean = sums / (n or 1)
    rows -= mean
    if samples.weights is not None:
        rows *= np.sqrt(weights)[:, None]
    return CentredSamples(n, mean, rows, n_given - len(rows))


def _first_counted(samples: Records[Field]) -> np.ndarray:
    """Return a complete sample with weight, to subtract before summing. This limits rounding."""
    width = sum(len(field.grid.used) for field in samples.variables)
    for start in range(0, len(samples), step := 1 + _BATCH // (8 * width)):
        span = slice(start, start + step)
        rows = np.hstack([field.take(span) for field in samples.variables])
        is_counted = np.isfinite(rows).all(axis=1)
        is_counted &= samples.weights is None or samples.weights[span] > 0
        if is_counted.any():
            return rows[is_counted.argmax()].astype(float)
    return np.zeros(width)


def _check_squares(samples: Records[Field], sum_of_squares: float) -> None:
    if not sum_of_squares < _MOST_SQUARES:
        for field in samples.variables:
            field.refuse_huge_values(np.sqrt(_MOST_SQUARES / field.values.size) / 4)
