"""Whiten real-valued features, whatever their units and rank."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ..core.arrays import ratio
from ..core.options import check_dense

# A direction of the correlation matrix with less variance than this is rounding error.
COLLINEAR = 1e-12
# Rounding counts for at most this share of a feature's spread. Otherwise a few coarse features
# would remove the directions that they share with others.
_MOST_NOISE = 0.1
# Among features of about unit variance, a direction with less variance than this is absent.
ABSENT = 1e-10


def whitener(
    covariance: np.ndarray, *, atol: float = 0.0, rtol: float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """Return W with WᵀΛW = I, and the unit directions that vary too little to be whitened.

    Those have a variance of at most `atol`, plus `rtol` times the greatest. The columns of W are
    the principal axes, weakest first.
    """
    variances, axes = np.linalg.eigh(covariance)
    is_real = variances > atol + rtol * variances.max(initial=0)
    return axes[:, is_real] / np.sqrt(variances[is_real]), axes[:, ~is_real]


def square_whiteners(covariances: np.ndarray) -> np.ndarray:
    """Whiten a stack of covariances quickly. An absent direction gets a column of zeros."""
    with suppress(np.linalg.LinAlgError):  # a draw lacks a label, or has too few distinct records
        factors = np.linalg.cholesky(covariances)
        if np.diagonal(factors, 0, -2, -1).min(initial=1) ** 2 > ABSENT:
            return np.linalg.inv(factors).mT
    variances, axes = np.linalg.eigh(covariances)
    return ratio(axes, np.sqrt(variances * (variances > ABSENT))[..., None, :])


class Whitening(NamedTuple):
    """``(rows - mean) @ matrix`` has identity covariance; ``matrix @ matrix.T`` is Λ⁺."""

    mean: np.ndarray
    covariance: np.ndarray
    matrix: np.ndarray

    @property
    def rank(self) -> int:
        """The number of independent features."""
        return self.matrix.shape[1]

    def apply(self, rows: np.ndarray) -> np.ndarray:
        """Return the whitened rows."""
        return (rows - self.mean) @ self.matrix


def whitening_of(rows: np.ndarray, mass: np.ndarray, *, invariant: bool = False) -> Whitening:
    """Return the whitening of `rows` under weights that need not sum to 1."""
    check_dense("Whitening the features", (4, rows.shape[1], rows.shape[1]), "Use fewer features")
    mass = mass / mass.sum()
    origin = rows[np.argmax(mass)]  # makes a constant column exactly zero, and a large offset small
    centred = rows - origin
    shift = mass @ centred
    centred -= shift
    centred *= np.sqrt(mass)[:, None]
    covariance = centred.T @ centred
    return Whitening(origin + shift, covariance, inverse_root(covariance, invariant=invariant))


def inverse_root(
    covariance: np.ndarray, *, invariant: bool = False, noise: np.ndarray | None = None
) -> np.ndarray:
    """Whiten features in any units, such that WWᵀ is the pseudo-inverse of Λ.

    The rank is judged on the correlations, so that it does not depend on the units. Nor does W
    if `invariant`: it then comes from the pseudo-inverse of the correlations. A direction that
    varies no more than the features' rounding `noise` is left out too.
    """
    spread = np.sqrt(np.diag(covariance))
    varies = np.flatnonzero(spread > (0 if noise is None else noise))
    spread = spread[varies]
    correlations = covariance[np.ix_(varies, varies)] / np.outer(spread, spread)
    root, null = (axes / spread[:, None] for axes in whitener(correlations, rtol=COLLINEAR))
    if noise is not None:
        is_noise = np.minimum(noise[varies], _MOST_NOISE * spread) ** 2 @ root**2 >= 1
        root, null = root[:, ~is_noise], np.hstack([null, root[:, is_noise]])
    if not invariant:
        null, _ = np.linalg.qr(null)
        root -= null @ (null.T @ root)
    matrix = np.zeros((len(covariance), root.shape[1]))
    matrix[varies] = root
    return matrix


def whiten_samples(centred: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, ...]:
    """Do as `inverse_root` by the SVD of rows whose products are Λ, when those are fewer.

    Returns W, ΛW, and the whitened rows.
    """
    spread = np.linalg.norm(centred, axis=0)
    spread = np.where(spread > noise, spread, 0)[:, None]
    axes, sizes, scores = np.linalg.svd(ratio(centred.T, spread), full_matrices=False)
    floor = np.minimum(ratio(noise, spread[:, 0]), _MOST_NOISE) ** 2 @ axes**2
    real = sizes**2 > np.maximum(COLLINEAR * sizes[0] ** 2, floor)
    axes, sizes = axes[:, real], sizes[real]
    return ratio(axes / sizes, spread), axes * sizes * spread, scores[real].T


def symmetric_inverse_root(covariance: np.ndarray) -> np.ndarray:
    """Return the whitening that turns the features least, so that each keeps its meaning."""
    root, _ = whitener(covariance, rtol=1e-14)
    return root @ (root / np.linalg.norm(root, axis=0)).T
