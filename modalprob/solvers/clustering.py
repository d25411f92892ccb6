"""Weighted k-means, and Gaussian mixtures with one covariance by EM, on plain arrays."""

from typing import NamedTuple

import numpy as np

from ..core.arrays import ratio
from .whitening import whitening_of

_MOST_STEPS = 300
_TOLERANCE = 1e-8
# Added to the covariance, as a share of the total, so that clusters of equal points have a density.
_RIDGE = 1e-9


class Clustering(NamedTuple):
    """Each point's probability of each cluster, and a score that is higher for a better fit."""

    memberships: np.ndarray
    score: float


def best_of_starts(
    points: np.ndarray,
    mass: np.ndarray,
    k: int,
    method: str,
    n_starts: int,
    rng: np.random.Generator,
    n_trials: int = 1,
) -> np.ndarray:
    """Return the best memberships by k-means from random starts or, for a "mixture", then by EM."""

    def attempt() -> Clustering:
        labels = kmeans(points, mass, spread_centres(points, mass, k, points[:0], rng, n_trials))
        memberships = (labels[:, None] == np.arange(k)).astype(float)
        if method == "mixture":
            whitened = whitening_of(points, mass).apply(points)
            return fit_mixture(whitened, mass, np.zeros_like(memberships), memberships)
        misfits = points - centres_of(points, mass, memberships)[labels]
        return Clustering(memberships, -float(np.sum(mass @ misfits**2)))

    return max((attempt() for _ in range(n_starts)), key=lambda found: found.score).memberships


def centres_of(points: np.ndarray, mass: np.ndarray, memberships: np.ndarray) -> np.ndarray:
    """Return the weighted mean of each cluster."""
    return ratio(memberships.T * mass @ points, (mass @ memberships)[:, None])


def spread_centres(
    points: np.ndarray,
    mass: np.ndarray,
    k: int,
    given: np.ndarray,
    rng: np.random.Generator,
    n_trials: int = 1,
) -> np.ndarray:
    """Add to the `given` centres by k-means++: a point's chance grows with its squared distance.

    Each new centre is the best of `n_trials` such draws.
    """
    centres = list(given) or [points[rng.choice(len(points), p=mass / mass.sum())]]
    distances = squared_distances(points, np.array(centres)).min(axis=1)
    while len(centres) < k:
        odds = mass * distances if (mass * distances).any() else mass
        trials = points[rng.choice(len(points), n_trials, p=odds / odds.sum())]
        left = np.minimum(distances, [np.sum((points - trial) ** 2, axis=1) for trial in trials])
        centres.append(trials[best := np.argmin(left @ mass)])
        distances = left[best]
    return np.array(centres)


def kmeans(points: np.ndarray, mass: np.ndarray, centres: np.ndarray, tol: float = 0) -> np.ndarray:
    """Run Lloyd's iteration from `centres`, and return each point's cluster.

    It ends when at most the share `tol` of the points change their cluster.
    scikit-learn's KMeans breaks ties of distance differently, which whole-number data often has.
    """
    centres, clusters = centres.copy(), np.full(len(points), -1)
    for _ in range(_MOST_STEPS):
        previous, clusters = clusters, squared_distances(points, centres).argmin(axis=1)
        if np.mean(previous != clusters) <= tol:
            break
        sizes = np.bincount(clusters, mass, len(centres))
        sums = np.transpose([np.bincount(clusters, mass * p, len(centres)) for p in points.T])
        np.divide(sums, sizes[:, None], out=centres, where=sizes[:, None] > 0)
    return clusters


def squared_distances(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return ‖point − centre‖² over (point, centre)."""
    distances = np.sum(centres**2, axis=-1) - 2 * points @ centres.T
    distances += np.sum(points**2, axis=-1, keepdims=True)
    return np.maximum(distances, 0, out=distances)


def fit_mixture(
    points: np.ndarray, mass: np.ndarray, known: np.ndarray, memberships: np.ndarray
) -> Clustering:
    """Improve `memberships` by EM. The score is the mean log-likelihood, up to a constant.

    Each point has the weight `mass` in a class that is not known, and the weights `known`, over
    (point, class), in classes that are. The points should be whitened.
    """
    total = mass.sum() + known.sum()
    second_moment = points.T * ((mass + known.sum(axis=1)) / total) @ points
    second_moment += _RIDGE * np.eye(points.shape[1])
    score = -np.inf
    for _ in range(_MOST_STEPS):
        shares = (mass[:, None] * memberships + known) / total
        weights = np.maximum(shares.sum(axis=0), 1e-300)
        means = shares.T @ points / weights[:, None]
        covariance = second_moment - means.T * weights @ means
        slopes = np.linalg.solve(covariance, means.T)
        logits = points @ slopes + np.log(weights) - np.sum(means.T * slopes, axis=0) / 2
        peaks = logits.max(axis=1)
        memberships = np.exp(logits - peaks[:, None])
        sums = memberships.sum(axis=1)
        memberships /= sums[:, None]

        fit = (mass @ (peaks + np.log(sums)) + np.sum(known * logits)) / total
        trace = np.trace(np.linalg.solve(covariance, second_moment))
        previous, score = score, fit - (np.linalg.slogdet(covariance)[1] + trace) / 2
        if score - previous < _TOLERANCE:
            break
    return Clustering(memberships, float(score))
