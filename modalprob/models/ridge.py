"""The closed form of a modal effect: ridge regression, with the penalties that fit best."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize


class Ridge(NamedTuple):
    """The effect's weights and residuals, their scales, and the noise of one record."""

    z: np.ndarray
    residuals: np.ndarray
    scale: float
    residual_scale: float
    noise: float


def fit_ridge(
    features: np.ndarray, levels: np.ndarray, response: np.ndarray, *, residual: bool
) -> Ridge:
    """Fit response = intercept + features[level] @ z + residual[level] + noise.

    Everything is normal, and the three scales maximise the marginal likelihood.
    """
    unit = response.std()
    response = (response - response.mean()) / unit
    sizes = np.bincount(levels)
    means = np.bincount(levels, response) / sizes
    scatter = np.sum((response - means[levels]) ** 2)
    design = np.column_stack([features, np.ones(len(features))])

    def solve(logs: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        prior, level_variance, noise = np.exp(2 * logs) * [1, residual, 1]
        precision = 1 / (level_variance + noise / sizes)
        penalty = np.append(np.full(features.shape[1], 1 / prior), 0)
        information = design.T * precision @ design + np.diag(penalty)
        weights = np.linalg.solve(information, design.T @ (precision * means))
        misfit = means - design @ weights
        deviance = precision @ misfit**2 + penalty @ weights**2 + scatter / noise
        deviance += np.linalg.slogdet(information)[1] - np.log(precision).sum()
        deviance += features.shape[1] * np.log(prior) + (len(levels) - len(sizes)) * np.log(noise)
        return deviance, weights[:-1], level_variance * precision * misfit

    best = minimize(
        lambda logs: solve(logs)[0],
        np.log([0.3, 0.3, 0.8]),
        method="Nelder-Mead",
        bounds=[(-7, 4)] * 3,
    )
    _, z, residuals = solve(best.x)
    return Ridge(unit * z, unit * residuals, *(unit * np.exp(best.x)))
