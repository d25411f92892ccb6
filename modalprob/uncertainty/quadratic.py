"""Tests whose statistic is a sum of squared covariances: their features, and their p-value."""

import numpy as np

from ..core.deferred import scipy
from ..inference.design import Design

# A continuous variable takes part through so many polynomials of its rank.
DEGREE = 4


def rank_scales(decay: float = 0.6) -> np.ndarray:
    """Make each polynomial count for less than the last, since simple dependence is commonest."""
    return np.sqrt(2 * np.arange(1, DEGREE + 1) + 1) * decay ** np.arange(DEGREE)


def mid_ranks(mass: np.ndarray) -> np.ndarray:
    """Return the ranks, between −1 and 1, of rising values that have this `mass`."""
    return (2 * np.cumsum(mass) - mass) / mass.sum() - 1


def legendre(ranks: np.ndarray, degree: int = DEGREE) -> np.ndarray:
    """Return Legendre's polynomials, less the constant, over (record, degree)."""
    return np.polynomial.legendre.legvander(ranks, degree)[:, 1:]


def within_strata(sums: np.ndarray, design: Design) -> np.ndarray:
    """Take out of the units' sums what strata differ in by design."""
    return design.centred(sums.T).T + sums.mean(axis=0) if len(design.strata) > 1 else sums


def tail_of_flips(statistic: float, *sums: np.ndarray) -> float:
    """Return the chance that ‖Σ ±sums‖² passes `statistic`, from its first three moments.

    `sums` has a row for each independent unit. With several such matrices, given in turn or
    stacked, each has units of its own, and their squared norms add.
    """
    mean, second, third = np.sum([_cumulants(part) for part in sums], axis=0)
    if not second > 1e-12 * mean**2:
        return 1.0
    df = second**3 / max(third, 1e-3 * second**1.5) ** 2
    shifted = (statistic - mean) * np.sqrt(df / second) + df
    return float(scipy.special.chdtrc(df, max(shifted, 0)))


def _cumulants(sums: np.ndarray) -> tuple[float, float, float]:
    """Return the first three cumulants of ‖Σ ±sums‖², over 1, 2 and 8."""
    squares = np.einsum("...j,...j", sums, sums)
    if sums.shape[-2] < sums.shape[-1]:
        gram = sums @ sums.mT
        paths = np.einsum("...j,...j", gram, gram)
    else:
        gram = sums.mT @ sums
        paths = np.einsum("...j,...j", sums @ gram, sums)
    # A unit's product with itself has no sign, so it adds to the mean alone.
    second = np.vdot(gram, gram) - np.vdot(squares, squares)
    third = np.vdot(gram @ gram, gram) - 3 * np.vdot(squares, paths) + 2 * np.sum(squares**3)
    return squares.sum(), second, third
