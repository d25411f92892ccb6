"""Means of groups and their differences, with variances under a design by linearisation."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..core.arrays import adder, ratio
from ..core.deferred import scipy, sparse
from ..core.options import check_dense
from .design import Design
from .heavy import heavy_correction

# The design's variance is used unless independence implies over this many times as much. The two
# estimates differ a little by chance, and always taking the larger would make every test cautious.
# With this margin, common labels mostly keep the design's variance, and no standard error is more
# than 11% below that of independence.
_TOLERATED = 1.25


def indicators(codes: np.ndarray, n_labels: int) -> Any:
    """Return a sparse matrix over (record, label). A missing value has a row of zeros."""
    rows = np.flatnonzero(codes >= 0)
    # SciPy checks coordinates against the shape. It does not check compressed indices.
    return sparse.csr_array((np.ones(len(rows)), (rows, codes[rows])), (len(codes), n_labels))


def variance_of_totals(
    design: Design, sums: Any, common: np.ndarray, factors: np.ndarray
) -> np.ndarray:
    """Return the variance of each column's total in ``sums - common @ factors``.

    It is Σₕ nₕ/(nₕ − 1) Σᵤ (tᵤ − t̄ₕ)², where stratum h has nₕ units, whose values tᵤ have the mean
    t̄ₕ. A stratum with one unit takes the mean of all units, and the factor 1 or 0 as ``lonely``
    says. The sparse `sums` are over (unit, column). The difference is dense, so it is never formed:
    the square is expanded into Σ tᵤ² less a term for each stratum.
    """
    n_units = np.bincount(design.stratum)[:, None]
    check_dense("The strata's totals", (3, len(n_units), sums.shape[1]), "Pool rare labels")
    by_stratum = adder(design.stratum, np.ones(len(design)), len(n_units))
    totals = (by_stratum @ sums).toarray() - by_stratum @ common @ factors
    means = np.where(n_units > 1, totals / n_units, totals.sum(axis=0) / len(design))
    between = by_stratum @ design.variance_factors @ (means * (2 * totals / n_units - means))
    return (_squares(sums, common, factors, design.variance_factors) - between).clip(0)


def association_scores(
    quantities: Iterable[np.ndarray], columns: Any, weights: np.ndarray, design: Design | None
) -> np.ndarray:
    """Test each quantity's covariance with each sparse column. Return normal scores over both.

    Without a design the weights must be 0 or 1, and the score is r √(n − 1). With one, it is from
    the t statistic of the mean product. What does not vary gets NaN.
    """
    shares = ratio(weights, weights.sum(keepdims=True))
    means, ones, scores = shares @ columns, np.ones((len(shares), 1)), []
    varies = _squares(columns, ones, means[None], shares) > 1e-12 * means**2
    unit = np.arange(len(shares)) if design is None else design.unit
    null = _Independence(columns, means[None], shares, unit)
    if design is not None:
        sizes = np.bincount(unit, shares, len(design))
        widening = heavy_correction(design, sizes) if sizes.any() else sizes
    for values in quantities:
        shifted = values - float(values[shares.argmax()])  # a constant is exactly zero
        deviations = shares * (shifted - shares @ shifted)
        covariances, variance = deviations @ columns, null.variance(deviations)
        if design is None:
            variance *= weights.sum() / max(weights.sum() - 1, 1)
        else:
            by_unit = adder(unit, deviations * widening[unit], len(design))
            common = np.column_stack([by_unit @ ones, sizes * widening])
            factors = np.array([means, covariances])
            own = variance_of_totals(design, by_unit @ columns, common, factors)
            # A rare label that missed a group leaves only small products, and so a variance that
            # is far too small. The spread of each side alone still tells what it should be.
            variance = np.maximum(own, variance / _TOLERATED)
        scores.append(ratio(covariances, np.sqrt(variance) * varies, np.nan))
    if design is None:
        return np.array(scores)
    return _as_normal(np.array(scores), degrees_of_freedom(design, shares[:, None])[0])


def degrees_of_freedom(design: Design, columns: Any) -> np.ndarray:
    """Return the number of units in which each column has weight, less that of their strata."""
    units = adder(design.unit, np.ones(len(design.unit)), len(design)) @ columns
    strata = adder(design.stratum, np.ones(len(design)), design.stratum[-1] + 1) @ units
    return (units > 0).sum(axis=0) - (strata > 0).sum(axis=0)


class _Independence:
    """The variance of Σ wᵢ xᵢ yᵢ, if each centred column x is independent of the centred y.

    Each variable is taken to be an effect of the unit, of variance B, plus one of the record, of
    variance W. With sᵤ the weight of unit u, the variance is then

        Bx By Σ sᵤ² + (Bx Wy + Wx By + Wx Wy) Σ wᵢ².

    It is estimated as Ux Uy / Σ sᵤ² + (Rx − c Ux)(Ry − c Uy) / ((1 − c) Σ wᵢ²). Here U is the sum
    of the squares of the units' weighted totals, R is that of the records' weighted values, and c
    is the `share` Σ wᵢ² / Σ sᵤ². If each record is a unit, c is 1 and the second term is left out.
    """

    def __init__(
        self, columns: Any, means: np.ndarray, weights: np.ndarray, unit: np.ndarray
    ) -> None:
        self.unit, sizes = unit, np.bincount(unit, weights)
        by_unit = adder(unit, weights, len(sizes)) @ columns
        of_units = _squares(by_unit, sizes[:, None], means, np.ones(len(sizes)))
        of_records = _squares(columns, np.ones((len(weights), 1)), means, weights**2)
        self.share = ratio(weights @ weights, np.array(sizes @ sizes))
        self.between = ratio(of_units, np.array(sizes @ sizes))
        inside = weights @ weights * (1 - self.share) * (self.share < 1 - 1e-9)
        self.within = ratio((of_records - self.share * of_units).clip(0), np.array(inside))

    def variance(self, values: np.ndarray) -> np.ndarray:
        """Add the parts between the units and within them, for weighted and centred `values`."""
        of_units = np.sum(np.bincount(self.unit, values) ** 2)
        inside = max(values @ values - self.share * of_units, 0)
        return of_units * self.between + inside * self.within


def _squares(sums: Any, common: np.ndarray, factors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the weighted sum of squares of each column of ``sums - common @ factors``."""
    weighted = common.T * weights
    rest = np.sum(factors * (weighted @ common @ factors - 2 * (weighted @ sums)), axis=0)
    return (weights @ sums.power(2) + rest).clip(0)


def _as_normal(t: np.ndarray, df: int) -> np.ndarray:
    """Return the normal scores with the tail areas of Student's t; by Wallace if they underflow."""
    if df < 1:
        return np.full(t.shape, np.nan)
    tail = scipy.special.stdtr(df, -abs(t))
    far = np.sqrt((df - 0.5) * np.log1p(t**2 / df))
    return np.sign(t) * np.where(tail > 1e-300, -scipy.special.ndtri(tail), far)
