"""Maximum-likelihood fits, which stand for the posterior when there is no time to sample."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax


def best_softmax(whitened: np.ndarray, p: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Return the best weights of whitened features for the joint `p`, with Σ Py w = 0."""
    py = p.sum(axis=0)
    design, root = np.column_stack([whitened, np.ones(len(p))]), np.sqrt(py)

    def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        value, slope = _cross_entropy(design @ (scaled / root) + np.log(py), p)
        return value, design.T @ slope / root

    weights = _minimise(loss, np.vstack([start, np.zeros(len(py))]) * root)[:-1] / root
    return weights - (weights @ py)[:, None]


def best_association(p: np.ndarray, f: np.ndarray, g: np.ndarray) -> np.ndarray:
    """Return the best logits of the rank of ``f @ g.T``, starting there, centred both ways."""
    px, py = p.sum(axis=1), p.sum(axis=0)
    roots = np.sqrt(np.concatenate([px, py]))[:, None]

    def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        x, y = np.split(scaled / roots, [len(p)])
        x[:, -1] = 1  # the last factor carries the intercepts
        value, slope = _cross_entropy(x @ y.T + np.log(py), p)
        gradient = np.vstack([slope @ y, slope.T @ x]) / roots
        gradient[: len(p), -1] = 0
        return value, gradient

    start = np.column_stack([np.vstack([f, g]), np.zeros(len(roots))]) * roots
    x, y = np.split((_minimise(loss, start) / roots)[:, :-1], [len(p)])
    return (x - px @ x) @ (y - py @ y).T


def _cross_entropy(logits: np.ndarray, p: np.ndarray) -> tuple[float, np.ndarray]:
    logs = log_softmax(logits, axis=1)
    return -float(np.sum(p * logs)), p.sum(axis=1, keepdims=True) * np.exp(logs) - p


def _minimise(
    loss: Callable[[np.ndarray], tuple[float, np.ndarray]], start: np.ndarray
) -> np.ndarray:
    def flat(point: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = loss(point.reshape(start.shape))
        return value, gradient.ravel()

    options = {"ftol": 0, "gtol": 1e-9, "maxiter": 2000}
    best = minimize(flat, start.ravel(), jac=True, method="L-BFGS-B", options=options)
    return best.x.reshape(start.shape)
