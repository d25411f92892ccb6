"""The information bottleneck's fixed-point iteration, for many trade-offs at once."""

import numpy as np

from .numerics import entropy, normalised_exp

_RANDOM_STARTS = 2
_MOST_STEPS = 4_000
_STEPS_PER_LOOK = 20
_SETTLED = 1e-11
_TINY = 1e-300


def trace(
    p: np.ndarray, betas: np.ndarray, n_clusters: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return I(U;X) and I(U;Y) of the best U found for each β. `p` has no empty row."""
    # Starting from U = X finds the solutions that no path from the origin leads to.
    sharp = np.eye(n_clusters)[np.arange(len(p)) % n_clusters]
    blurred = rng.dirichlet(np.full(n_clusters, 0.3), (_RANDOM_STARTS, len(p)))
    starts = 0.999 * np.concatenate([sharp[None], blurred]) + 0.001 / n_clusters
    found = [_iterate(p, np.repeat(start[None], len(betas), axis=0), betas) for start in starts]
    rate, relevance = np.hstack([np.zeros((2, 1)), *found])  # a constant U is a candidate too
    best = np.argmax(betas[:, None] * relevance - rate, axis=1)
    return rate[best], relevance[best]


def _iterate(p: np.ndarray, encoders: np.ndarray, betas: np.ndarray) -> np.ndarray:
    """Improve the encoders P(u|x), over (β, x, u), until each one's objective stands still."""
    px = p.sum(axis=1)
    py_given_x = p / px[:, None]
    amounts = np.zeros((2, len(betas)))
    active, objective = np.arange(len(betas)), np.full(len(betas), np.inf)
    for _ in range(_MOST_STEPS // _STEPS_PER_LOOK):
        beta = betas[active]
        for _ in range(_STEPS_PER_LOOK):
            log_pu = np.log(px @ encoders + _TINY)[:, None, :]
            fit = py_given_x @ (np.log(p.T @ encoders + _TINY) - log_pu)
            encoders = normalised_exp(log_pu + beta[:, None, None] * fit)
        rate, relevance = amounts[:, active] = _amounts(p, encoders)
        previous, objective = objective, relevance - rate / beta
        moving = np.abs(objective - previous) * beta > _SETTLED
        active, encoders, objective = active[moving], encoders[moving], objective[moving]
        if not moving.any():
            break
    return amounts


def _amounts(p: np.ndarray, encoders: np.ndarray) -> np.ndarray:
    px, py = p.sum(axis=1), p.sum(axis=0)
    u_entropy = entropy(px @ encoders, axis=1)
    rate = u_entropy - entropy(encoders, axis=2) @ px
    relevance = u_entropy + entropy(py) - entropy(p.T @ encoders, axis=1).sum(axis=1)
    return np.maximum([rate, relevance], 0)
