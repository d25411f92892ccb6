"""Tests whose statistic is a sum of squared covariances: their features, and their p-value."""

from typing import Any

import numpy as np

from ..core.deferred import scipy
from ..inputs.design import Design

# A continuous variable takes part through so many polynomials of its rank. Each counts for less
# than the one before, since simple dependence is the commonest.
DEGREE = 4
RANK_SCALES = np.sqrt(2 * np.arange(1, DEGREE + 1) + 1) * 0.6 ** np.arange(DEGREE)


def mid_ranks(mass: np.ndarray) -> np.ndarray:
    """Return the ranks, between −1 and 1, of rising values that have this `mass`."""
    return (2 * np.cumsum(mass) - mass) / mass.sum() - 1


def legendre(ranks: np.ndarray, degree: int = DEGREE) -> np.ndarray:
    """Return Legendre's polynomials, less the constant, over (record, degree)."""
    return np.polynomial.legendre.legvander(ranks, degree)[:, 1:]


def within_strata(sums: np.ndarray, design: Design) -> np.ndarray:
    """Take out of the units' sums what strata differ in by design."""
    return design.centred(sums.T).T + sums.mean(axis=0) if len(design.strata) > 1 else sums


def tail_of_flips(statistic: float, sums: Any) -> float:
    """Return the chance that ‖Σ ±sums‖² passes `statistic`, from its first three moments.

    `sums` is dense or sparse, with a row for each independent unit.
    """
    squares = (sums * sums).sum(axis=1)
    if sums.shape[0] < sums.shape[1] and isinstance(sums, np.ndarray):
        gram = sums @ sums.T
        paths = (gram * gram).sum(axis=1)
    else:
        gram = sums.T @ sums
        paths = (sums @ gram * sums).sum(axis=1)
    # A unit's product with itself has no sign, so it adds to the mean alone.
    second = (gram * gram).sum() - squares @ squares
    third = (gram @ gram * gram).sum() - 3 * squares @ paths + 2 * np.sum(squares**3)
    if not second > 1e-12 * squares.sum() ** 2:
        return 1.0
    df = second**3 / max(third, 1e-3 * second**1.5) ** 2
    shifted = (statistic - squares.sum()) * np.sqrt(df / second) + df
    return float(scipy.special.chdtrc(df, max(shifted, 0)))
