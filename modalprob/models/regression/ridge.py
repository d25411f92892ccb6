"""The closed form of an effect: a ridge regression of the response on the levels' features."""

from typing import Literal, NamedTuple, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit, rel_entr

Family = Literal["gaussian", "bernoulli", "poisson"]

_MOST_ROUNDS = 30


class Ridge(NamedTuple):
    """The effect's weights and residuals, their scales, and the noise of one record.

    All are on the scale of the linear predictor, as is the `intercept`.
    """

    z: np.ndarray
    residuals: np.ndarray
    scale: float
    residual_scale: float
    noise: float
    intercept: float = 0.0


class Response(NamedTuple):
    """Each level's records and mean response, the scatter about those, and families that fit."""

    sizes: np.ndarray
    means: np.ndarray
    scatter: float
    families: tuple[Family, ...]

    @classmethod
    def of(cls, levels: np.ndarray, values: np.ndarray) -> Self:
        """Sum a response by level."""
        sizes = np.bincount(levels)
        means = values[0] + np.bincount(levels, values - values[0]) / sizes
        are_counts = values.min() >= 0 and not (values % 1).any()
        n_families = 1 + are_counts + (are_counts and values.max() == 1)
        families: tuple[Family, ...] = ("gaussian", "poisson", "bernoulli")
        return cls(sizes, means, np.sum((values - means[levels]) ** 2), families[:n_families])

    @property
    def mean(self) -> float:
        """The mean over all records."""
        return float(np.average(self.means, weights=self.sizes))


def fit_ridge(features: np.ndarray, response: Response, family: Family, residual: bool) -> Ridge:
    """Fit intercept + features[level] @ z + residual[level], with normal z and residuals.

    The scales maximise the marginal likelihood. For a logit or a log link, that is the likelihood
    of the working response, which is iterated: penalised quasi-likelihood.
    """
    (sizes, means, scatter, _), mean = response, response.mean
    if family == "gaussian":
        unit = np.sqrt((scatter + sizes @ (means - mean) ** 2) / sizes.sum())
        ridge = _fit_normal(features, sizes, (means - mean) / unit, residual, scatter / unit**2)
        return Ridge._make(unit * value for value in ridge)

    predictor = np.full(len(sizes), logit(mean) if family == "bernoulli" else np.log(mean))
    for _ in range(_MOST_ROUNDS):
        expected = expit(predictor) if family == "bernoulli" else np.exp(predictor)
        variance = np.maximum(expected * (1 - expected * (family == "bernoulli")), 1e-12)
        working = predictor + (means - expected) / variance
        ridge = _fit_normal(features, sizes * variance, working, residual, None)
        step = ridge.intercept + features @ ridge.z + ridge.residuals - predictor
        predictor += step.clip(-2, 2)  # a linear step overshoots a large count by far
        if np.abs(step).max() < 1e-3:
            break
    return ridge._replace(noise=np.average(variance, weights=sizes) ** -0.5)


def divergences(exact: np.ndarray, local: np.ndarray, family: Family, noise: float) -> np.ndarray:
    """Return the KL divergence of one record's distribution, for two linear predictors."""
    if family == "gaussian":
        return (exact - local) ** 2 / (2 * noise**2)
    if family == "poisson":
        return np.exp(exact) * (exact - local - 1) + np.exp(local)
    return rel_entr(expit(exact), expit(local)) + rel_entr(expit(-exact), expit(-local))


def _fit_normal(
    features: np.ndarray,
    sizes: np.ndarray,
    means: np.ndarray,
    residual: bool,
    scatter: float | None,
) -> Ridge:
    """Fit means of so many normal records. Without their `scatter`, the noise is 1."""
    design = np.column_stack([features, np.ones(len(features))])

    def solve(logs: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        prior, level_variance, noise = np.exp(2 * logs * [1, 1, scatter is not None])
        level_variance *= residual
        precision = 1 / (level_variance + noise / sizes)
        penalty = np.append(np.full(features.shape[1], 1 / prior), 0)
        information = design.T * precision @ design + np.diag(penalty)
        weights = np.linalg.solve(information, design.T @ (precision * means))
        misfit = means - design @ weights
        deviance = precision @ misfit**2 + penalty @ weights**2 + (scatter or 0) / noise
        deviance += np.linalg.slogdet(information)[1] - np.log(precision).sum()
        deviance += features.shape[1] * np.log(prior) + (sizes.sum() - len(sizes)) * np.log(noise)
        return deviance, weights, level_variance * precision * misfit

    start = np.log([0.3, 0.3, 0.8])
    best = minimize(lambda logs: solve(logs)[0], start, method="Nelder-Mead", bounds=[(-7, 4)] * 3)
    _, weights, residuals = solve(best.x)
    scale, residual_scale, noise = np.exp(best.x)
    return Ridge(weights[:-1], residuals, scale, residual_scale, noise, weights[-1])
