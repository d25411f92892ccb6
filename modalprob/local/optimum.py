"""The maximum-likelihood softmax, against which the closed form is measured."""

from collections.abc import Callable

import numpy as np

from .moments import ClassMoments

Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]

_CHUNK = 2**17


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
        for at in (slice(start, start + step) for start in range(0, len(rows), step)):
            odds = weights @ design[:, at]
            peaks = odds.max(axis=0)
            totals = np.exp(np.subtract(odds, peaks, out=odds), out=odds).sum(axis=0)
            value += mass[at] @ (peaks + np.log(totals))
            slope += odds * (mass[at] / totals) @ design[:, at].T
        values.append(value)
        return value, slope / root

    start = root * np.column_stack([moments.shifts[present], np.zeros(len(py))])
    weights = minimise(loss, start, tol * np.abs(start).max(), most_steps)[:, :-1] / root
    coef = np.zeros((len(moments.whitening.mean), len(present)))
    coef[:, present] = moments.whitening.matrix @ (weights - py @ weights).T
    return coef, values[0]


def minimise(loss: Loss, start: np.ndarray, tol: float, most_steps: int) -> np.ndarray:
    """Run L-BFGS until no slope is above `tol`."""
    from scipy.optimize import minimize

    def flat(point: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = loss(point.reshape(start.shape))
        return value, gradient.ravel()

    options = {"ftol": 0, "gtol": max(tol, 1e-14), "maxfun": most_steps, "maxiter": most_steps}
    best = minimize(flat, start.ravel(), jac=True, method="L-BFGS-B", options=options)
    return best.x.reshape(start.shape)
