"""The maximum-likelihood association model, which stands for the posterior in a sweep."""

import numpy as np
from scipy.special import log_softmax

from ..local.optimum import minimise


def best_association(p: np.ndarray, f: np.ndarray, g: np.ndarray) -> np.ndarray:
    """Return the best logits of the rank of ``f @ g.T``, starting there, centred both ways."""
    px, py = p.sum(axis=1), p.sum(axis=0)
    roots = np.sqrt(np.concatenate([px, py]))[:, None]

    def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        x, y = np.split(scaled / roots, [len(p)])
        x[:, -1] = 1  # the last factor carries the intercepts
        logs = log_softmax(x @ y.T + np.log(py), axis=1)
        value, slope = -np.sum(p * logs), px[:, None] * np.exp(logs) - p
        gradient = np.vstack([slope @ y, slope.T @ x]) / roots
        gradient[: len(p), -1] = 0
        return value, gradient

    start = np.column_stack([np.vstack([f, g]), np.zeros(len(roots))]) * roots
    x, y = np.split((minimise(loss, start, 1e-9, 2000) / roots)[:, :-1], [len(p)])
    return (x - px @ x) @ (y - py @ y).T
