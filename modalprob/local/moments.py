"""The moments of features in classes, and the local and exact classifiers that they give."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from ..core.arrays import ratio
from ..core.blas import blas_for_matrices
from ..core.deferred import scipy
from ..core.options import check_dense
from ..solvers.whitening import Whitening, whitening_of
from ..sums.table import Table
from .numerics import log

# A smaller share of the variance within classes counts as zero.
_NO_SPREAD = 1e-10
_CHUNK = 2**17

Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]


class Logits(NamedTuple):
    """The logits ``rows @ coef + intercept``."""

    coef: np.ndarray
    intercept: np.ndarray


@dataclass(frozen=True, eq=False)
class ClassMoments:
    """`shifts` holds each class's mean of the whitened features, and 0 for an empty class."""

    whitening: Whitening
    py: np.ndarray
    shifts: np.ndarray

    @property
    def h_score(self) -> float:
        """Half the variance between classes, in whitened units."""
        return float(self.py @ np.sum(self.shifts**2, axis=1)) / 2

    @property
    def means(self) -> np.ndarray:
        """Each class's mean, in the features' own units."""
        return self.whitening.mean + self._offsets

    @property
    def within(self) -> np.ndarray:
        """The pooled covariance within classes."""
        return self.whitening.covariance - self._offsets.T * self.py @ self._offsets

    @property
    def _offsets(self) -> np.ndarray:
        return self.shifts @ self.whitening.matrix.T @ self.whitening.covariance

    def scaled(self, scale: float) -> Self:
        """Return the moments once the dependence is scaled, which keeps both marginals."""
        return replace(self, shifts=scale * self.shifts)

    def softmax(self) -> Logits:
        """Return the local softmax."""
        coef = self.whitening.matrix @ self.shifts.T
        return Logits(coef, log(self.py) - self.whitening.mean @ coef)

    def gaussian_mixture(self) -> Logits:
        """Return the softmax of Gaussian classes with these moments."""
        within = np.eye(self.whitening.rank) - self.shifts.T * self.py @ self.shifts
        if np.linalg.eigvalsh(within).min(initial=1) < _NO_SPREAD:
            raise ValueError(
                "The classes are separable: some combination of the features is constant within "
                "each, so the shared covariance is singular. Leave a feature out, or use softmax."
            )
        slopes = np.linalg.solve(within, self.shifts.T)
        coef = self.whitening.matrix @ slopes
        level = log(self.py) - np.sum(self.shifts.T * slopes, axis=0) / 2
        return Logits(coef, level - self.whitening.mean @ coef)

    def size(self, coef: np.ndarray) -> float:
        """Return the root-mean-square logit that weights give, which is free of the units."""
        return np.sqrt(max(self.py @ np.sum(coef * (self.whitening.covariance @ coef), axis=0), 0))

    def gap(self, local: np.ndarray, exact: np.ndarray) -> float:
        """Return the relative distance between two sets of weights."""
        return self.size(local - exact) / self.size(exact) if self.size(exact) > 1e-12 else 0.0


def moments_of(rows: np.ndarray, table: Table) -> ClassMoments:
    """Return the moments of `rows`, each of which has a row of class weights in `table`."""
    mass, class_mass = table.margins
    whitening = whitening_of(rows, mass)
    shape = 3, len(class_mass), rows.shape[1]
    check_dense("The classes' means", shape, "Use fewer classes or features")
    sums = table.to_scipy().T @ (rows - whitening.mean)
    shifts = ratio(sums, class_mass[:, None]) @ whitening.matrix
    return ClassMoments(whitening, class_mass / table.total, shifts)


def best_softmax(
    rows: np.ndarray, mass: np.ndarray, moments: ClassMoments, *, tol: float, most_steps: int
) -> tuple[np.ndarray, float]:
    """Return the best weights, with Σ Py w = 0, and the cross-entropy of the closed form.

    The labels enter through `moments` alone. `tol` is relative to the size of the weights.
    """
    present = moments.py > 0
    py = moments.py[present]
    root, mass = np.sqrt(py)[:, None], mass / mass.sum()
    design = np.vstack([moments.whitening.apply(rows).T, np.ones(len(rows))])
    means = np.column_stack([moments.shifts[present], np.ones(len(py))])
    step, values = max(_CHUNK // len(py), 1), []

    # Scaled by √Py, the weights have the identity for their Hessian where the dependence is weak.
    def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        weights = scaled / root
        weights[:, -1] += np.log(py)
        value, slope = -py @ np.sum(weights * means, axis=1), -py[:, None] * means
        for chunk in (slice(start, start + step) for start in range(0, len(rows), step)):
            odds = weights @ design[:, chunk]
            peaks = odds.max(axis=0)
            totals = np.exp(np.subtract(odds, peaks, out=odds), out=odds).sum(axis=0)
            value += mass[chunk] @ (peaks + np.log(totals))
            slope += odds * (mass[chunk] / totals) @ design[:, chunk].T
        values.append(value)
        return value, slope / root

    start = root * np.column_stack([moments.shifts[present], np.zeros(len(py))])
    weights = minimise(loss, start, tol * np.abs(start).max(), most_steps)[:, :-1] / root
    coef = np.zeros((len(moments.whitening.mean), len(present)))
    coef[:, present] = moments.whitening.matrix @ (weights - py @ weights).T
    return coef, values[0]


def minimise(loss: Loss, start: np.ndarray, tol: float, most_steps: int) -> np.ndarray:
    """Run L-BFGS until no partial derivative is above `tol`."""

    def flat(point: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = loss(point.reshape(start.shape))
        return value, gradient.ravel()

    options = {"ftol": 0, "gtol": max(tol, 1e-14), "maxfun": most_steps, "maxiter": most_steps}
    with blas_for_matrices():  # SciPy's steps alternate with NumPy's gradients
        fit = scipy.optimize.minimize(
            flat, start.ravel(), jac=True, method="L-BFGS-B", options=options
        )
    return fit.x.reshape(start.shape)
