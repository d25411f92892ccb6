"""Solve additive ACE from its sums, and choose the smoothness of every term."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import runs
from ...core.deferred import scipy
from ...core.progress import Progress
from ...solvers.solve import Report
from ...solvers.whitening import whitener
from .gram import Gram
from .priors import Prior, roughness

# Smoothness has been chosen once no part's degrees of freedom move by more than this in a step.
_TOLERANCE, _MOST_STEPS = 0.01, 200
# With very few records the residual variance can swing for ever, so later steps go half way.
_UNDAMPED_STEPS = 50
_MOST_FOR_PLAIN_STEPS, _LONGEST_STRIDE = 256, 8
# The weight of a prior that keeps each part's variance off zero, where its band would vanish.
_OFF_ZERO = 0.4
_MOST_VARIANCE = 100.0
_LEAST_PENALTY = 1e-11
_RANK_TOLERANCE = 1e-11
_SMALL_TRIANGLE = 128


class Coefficients(NamedTuple):
    """The coefficients of the predictors' features and of the target's, which has variance 1.

    The lower triangle of `factor` is Cholesky's, of the penalised moments. `rivals` are the
    coefficients that go with the target's other transformations, `rival_targets`, and `excess` is
    how much greater their loss is. `baseline` is the loss of the transformation that has no
    penalty, or 1 if there is none.
    """

    coef: np.ndarray
    target: np.ndarray
    factor: np.ndarray
    rivals: np.ndarray
    rival_targets: np.ndarray
    excess: np.ndarray
    baseline: float


class Smoothness(NamedTuple):
    """The ridge on each predictor's features, the target's, and the variance of a mean residual."""

    penalties: np.ndarray
    target_penalty: float
    noise: float


@dataclass(frozen=True, eq=False)
class Problem:
    """The covariances of the predictors' features with each other and with the target's.

    `features` holds each variable's, over (raw column, feature). The target's come last, and are
    orthonormal. The loss is the mean squared residual, plus the penalties.

    Where predictors repeat each other, the coefficients are those of mixed features, and `mix`
    turns them into each term's own. `covariance` and `cross` are then of the mixed features, while
    `of_terms` and `cross_of_terms` stay those of the terms' own. Predictors that have the same
    number in `twins` have one smoothness.
    """

    features: Sequence[np.ndarray]
    covariance: np.ndarray
    cross: np.ndarray
    target_roughness: np.ndarray
    direction: np.ndarray
    of_terms: np.ndarray
    cross_of_terms: np.ndarray
    twins: np.ndarray
    mix: Any = None

    @classmethod
    def of(
        cls,
        moments: np.ndarray,
        predictors: Sequence[np.ndarray],
        rough: np.ndarray,
    ) -> Problem:
        """Take the `moments` of the raw columns to the features."""
        width = rough.shape[1]
        own = moments[-width:, -width:]
        features = [*predictors, orthonormal_features(own, rough)]
        half = in_features(features, moments)
        whole = in_features(features, half.T).T
        means = half[:, -width:].sum(axis=1)  # not zero under other weights than the features' own
        whole -= np.outer(means, means)
        p, bends = len(whole) - features[-1].shape[1], rough @ features[-1]
        rising = features[-1].T @ own @ np.arange(width)
        blocks = whole[:p, :p], whole[:p, p:]
        return cls(features, *blocks, bends.T @ bends, rising, *blocks, np.arange(len(predictors)))

    def mixed(self, mix: Any, twins: np.ndarray) -> Problem:
        """Return the problem of the features that a sparse matrix mixes, if there is one."""
        if mix is None:
            return self
        covariance, cross = mix.T @ (mix.T @ self.of_terms).T, mix.T @ self.cross_of_terms
        return replace(self, covariance=covariance, cross=cross, twins=twins, mix=mix)

    def apart_from(self, target: np.ndarray) -> Problem:
        """Return the problem of the transformations that are uncorrelated with one `target`."""
        rest = scipy.linalg.null_space(target[None])
        return replace(
            self,
            features=[*self.features[:-1], self.features[-1] @ rest],
            cross=self.cross @ rest,
            cross_of_terms=self.cross_of_terms @ rest,
            target_roughness=rest.T @ self.target_roughness @ rest,
            direction=self.direction @ rest,
        )

    def raw_coefficients(self, coef: np.ndarray) -> list[np.ndarray]:
        """Turn coefficients, which run down the rows, into those of each term's raw columns."""
        coef = self.by_term(coef)
        return [own @ coef[at] for own, at in zip(self.features, self.places, strict=False)]

    def by_term(self, coef: np.ndarray) -> np.ndarray:
        """Turn coefficients, which run down the rows, into those of the terms' own features."""
        return coef if self.mix is None else self.mix @ coef

    @cached_property
    def places(self) -> list[slice]:
        """Where each predictor's features are."""
        return runs([part.shape[1] for part in self.features[:-1]])

    @cached_property
    def _unpenalised_target(self) -> np.ndarray:
        values, vectors = np.linalg.eigh(self.target_roughness)
        return vectors[:, 0] * (values[0] < 1e-3)

    def solve(self, smoothness: Smoothness) -> Coefficients:
        """Find the limit of alternating conditional expectations, as an eigenvector."""
        factor = penalised_factor(self.covariance, smoothness.penalties)
        slopes = scipy.linalg.cho_solve((factor, True), self.cross, check_finite=False)
        explained, plain = self.cross.T @ slopes, self._unpenalised_target
        values, vectors = np.linalg.eigh(
            smoothness.target_penalty * self.target_roughness - explained
        )
        target = vectors[:, 0] * (-1 if vectors[:, 0] @ self.direction < 0 else 1)
        rivals = slopes @ vectors[:, 1:], vectors[:, 1:], values[1:] - values[0]
        baseline = 1 - plain @ explained @ plain
        return Coefficients(slopes @ target, target, factor, *rivals, baseline)

    def explained(self, found: Coefficients) -> tuple[float, float]:
        """Return the variance of the sum of terms, and its covariance with the target."""
        return found.coef @ self.covariance @ found.coef, found.coef @ self.cross @ found.target

    def sigma(self, found: Coefficients) -> float:
        """Return the correlation of the sum of terms with the transformed target."""
        variance, covariance = self.explained(found)
        return min(covariance / np.sqrt(variance), 1.0) if variance > 0 else 0.0

    def importances(self, coef: np.ndarray) -> np.ndarray:
        """Return the standard deviation of each term, for coefficients that run down the rows."""
        coef = self.by_term(coef)
        variances = [np.sum(self.of_terms[at, at] @ coef[at] * coef[at], 0) for at in self.places]
        return np.sqrt(np.maximum(variances, 0))


def in_features(features: Sequence[np.ndarray], sums: np.ndarray) -> np.ndarray:
    """Turn sums over (raw column, …) into sums over (feature, …), variable by variable."""
    places = runs([len(own) for own in features])
    return np.vstack([own.T @ sums[rows] for own, rows in zip(features, places, strict=True)])


def pose(sums: Gram) -> tuple[Problem, list[Prior]]:
    """Return the problem of some sums, and the priors of its predictors."""
    *predictors, target = sums.variables
    priors = [Prior.of(v.columns, sums.block(i, i)) for i, v in enumerate(predictors)]
    rough = roughness(target.columns, sums.block(-1, -1))
    problem = Problem.of(sums.products / sums.total, [prior.features for prior in priors], rough)
    if not problem.cross.shape[1]:
        raise ValueError(
            f"The target {target.alphabet.name!r} is constant, so nothing can predict it."
        )
    if not len(problem.cross):
        raise ValueError("Every predictor is constant over the records that have weight.")
    return problem, priors


def choose_smoothness(
    problem: Problem, priors: Sequence[Prior], n: float, progress: Progress
) -> tuple[Smoothness, Report]:
    """Maximise the marginal likelihood of `n` records, by Fellner and Schall's updates.

    Those crawl where the likelihood is flat. So, where steps are costly, a variance that keeps
    moving the same way takes longer strides, which lead to the same place in a third of the steps.
    """
    part_of, is_chosen = number_parts(priors, problem.twins)
    variances, residual, baseline = np.where(is_chosen, 0.1 / len(priors), 1.0), 0.5, 0.5
    freedom, n_steps, change = np.full(len(is_chosen), np.inf), 0, np.inf
    pull, strides = np.zeros(len(is_chosen)), np.ones(len(is_chosen))
    while change > _TOLERANCE and n_steps < _MOST_STEPS:
        penalties = np.maximum(residual / n / variances, _LEAST_PENALTY)[part_of]
        # Were the target's penalty to shrink with the residual, a spike would excuse itself.
        smoothness = Smoothness(penalties, max(baseline, residual) / n, residual / n)
        found = problem.solve(smoothness)
        baseline = found.baseline
        previous, freedom = freedom, np.bincount(part_of, freedom_left(found.factor, penalties))
        change, n_steps = np.max(np.abs(freedom - previous) / strides), n_steps + 1
        progress.step()

        wanted = updated_variances(variances, np.bincount(part_of, found.coef**2), freedom)
        last_pull, pull = pull, np.log(wanted / variances) * is_chosen
        if len(part_of) > _MOST_FOR_PLAIN_STEPS and n_steps > 2:
            strides = np.where(pull * last_pull > 0, np.minimum(1.5 * strides, _LONGEST_STRIDE), 1)
        variances *= np.exp(pull + np.clip((strides - 1) * pull, -1, 1))
        variance, covariance = problem.explained(found)
        n_left = max(n - freedom.sum() - len(found.target), n / 100)
        left = np.clip((1 - 2 * covariance + variance) * n / n_left, _LEAST_PENALTY, 1)
        residual = left if n_steps < _UNDAMPED_STEPS else np.sqrt(left * residual)
    return smoothness, Report("direct", float(change), change <= _TOLERANCE, n_steps, None)


def updated_variances(
    variances: np.ndarray, squares: np.ndarray, freedom: np.ndarray
) -> np.ndarray:
    """Take Fellner and Schall's step, from each part's squared coefficients and its freedom."""
    wanted = (squares + _OFF_ZERO * variances) / np.maximum(freedom, 1e-12)
    return np.minimum(wanted, _MOST_VARIANCE)


def penalised_factor(matrix: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """Add a ridge to a symmetric matrix. The result's lower triangle is Cholesky's factor."""
    # LAPACK wants it by columns, so the transpose can spare a slow copy.
    matrix = (matrix if matrix.flags.f_contiguous else matrix.T).copy("F")
    matrix[np.diag_indices_from(matrix)] += penalties
    return scipy.linalg.cho_factor(matrix, lower=True, overwrite_a=True, check_finite=False)[0]


def error_root(found: Coefficients, smoothness: Smoothness) -> np.ndarray:
    """Return R such that RᵀR is the posterior covariance of the coefficients.

    Its last rows are for the uncertainty of the target's transformation.
    """
    turns = found.rivals / np.sqrt(np.maximum(found.excess, smoothness.noise))
    return np.sqrt(smoothness.noise) * np.vstack([inverse_factor(found.factor), turns.T])


def freedom_left(factor: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """Return the share of each feature that its penalty leaves, given the `penalised_factor`."""
    root = inverse_factor(factor)
    return np.maximum(1 - penalties * np.einsum("ij,ij->j", root, root), 0)


def inverse_factor(factor: np.ndarray) -> np.ndarray:
    """Return R such that RᵀR is the inverse of the matrix that has this `penalised_factor`."""
    return _invert_lower(factor, np.zeros(factor.shape, order="F"))


def _invert_lower(factor: np.ndarray, out: np.ndarray) -> np.ndarray:
    """Invert a lower triangle into zeros, by halves: twice as fast as OpenBLAS on one thread."""
    if len(factor) <= _SMALL_TRIANGLE:
        out[:] = np.tril(scipy.linalg.lapack.dtrtri(factor, lower=True)[0])
        return out
    h, multiply = len(factor) // 2, scipy.linalg.blas.dtrmm
    first, second = (_invert_lower(factor[at, at], out[at, at]) for at in runs([h, len(out) - h]))
    corner = multiply(1, first, factor[h:, :h], side=True, lower=True)
    out[h:, :h] = multiply(-1, second, corner, lower=True, overwrite_b=True)
    return out


def number_parts(priors: Sequence[Prior], twins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the part of each feature, and whether each part's variance is chosen."""
    numbers: dict[tuple[int, int | None], int] = {}
    part_of = []
    for i, prior in enumerate(priors):
        for j, part in enumerate(prior.parts):
            key = (twins[i], None) if part.is_chosen else (i, j)
            part_of += [numbers.setdefault(key, len(numbers))] * part.features.shape[1]
    return np.array(part_of), np.array([j is None for _, j in numbers])


def orthonormal_features(moments: np.ndarray, rough: Any = ()) -> np.ndarray:
    """Return centred features of unit variance, which are smoothest where no record holds them."""
    mass = moments.sum(axis=1)
    features, free = whitener(moments - np.outer(mass, mass), atol=_RANK_TOLERANCE * moments.max())
    if len(rough):
        features -= free @ scipy.linalg.pinv(rough @ free, atol=1e-4) @ (rough @ features)
    return features - mass @ features
