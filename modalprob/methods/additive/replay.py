"""Solve an additive fit under other weights, with the smoothness of all the records."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from ...core.deferred import scipy
from ...core.options import fits_dense
from ...inference.study import Study
from .fit import AdditiveRecipe, raw_coefficients
from .gram import Levels, sum_products
from .priors import roughness
from .smoothing import Problem
from .terms import is_linear

# With so few records, one product of their dense columns is quicker than a table for each pair.
_FEW_RECORDS = 4096


class Replay:
    """Fits a study's records, and solves resamples in the features and penalties of that `fit`."""

    def __init__(self, study: Study, levels: Sequence[Levels], rng: np.random.Generator) -> None:
        sums, recipe = study.sums, cast(AdditiveRecipe, study.recipe)
        self.fit, problem, smoothness = recipe.solve_in_full(sums)
        self._study, self._problem, self._smoothness, self._rng = study, problem, smoothness, rng
        self._rough = roughness(self.fit.target.columns, sums.block(-1, -1))
        self._target = problem.features[-1] @ problem.solve(smoothness).target * self.fit.scale
        self._to_target_features = problem.features[-1].T @ sums.block(-1, -1)
        self._has_effect = [np.asarray(features.any(axis=1)) for features in problem.features]
        self._levels, self._rows, n = levels, None, len(study.records)
        if n <= _FEW_RECORDS and fits_dense(2, n, len(sums.products)):
            self._rows = np.hstack([own.apply(np.eye(own.width)) for own in levels])

    def solve(self, times: np.ndarray) -> list[np.ndarray]:
        """Solve one resample, which takes each unit so many `times`, over (1, unit).

        Return its σ in itself and in all the records, the importances, and each variable's raw
        coefficients. All are zero if the resample's target is constant.
        """
        weights = self._study.design.weigh(self._study.records, times[0])
        places = self._study.sums.columns
        moments, last = self._moments(weights / weights.sum()), places[-1]
        problem = Problem.of(moments, self._problem.features[:-1], self._rough)
        problem = problem.mixed(self._problem.mix, self._problem.twins)
        if not problem.cross.size:
            return [np.zeros((1, n)) for n in (2, len(places) - 1, *map(len, self._has_effect))]
        overlaps = problem.features[-1].T @ moments[last, last] @ self._target
        found = replace(problem, direction=overlaps).solve(self._smoothness)
        # Every resample is smoothed alike, so their spread leaves out what smoothing gets wrong.
        # Shrinking each towards its own draw from the prior puts that back.
        pull = np.sqrt(self._smoothness.noise * self._smoothness.penalties)
        pull *= self._rng.standard_normal(len(pull))
        pull = scipy.linalg.cho_solve((found.factor, True), pull)
        scale = overlaps @ found.target if is_linear(self.fit.target) else 1
        raw = raw_coefficients(problem, (found.coef + pull) * scale, found.target * scale)
        mass = moments[:, last].sum(axis=1)
        for coef, columns, has_effect in zip(raw, places, self._has_effect, strict=True):
            coef -= has_effect * (mass[columns] @ coef)
        target = self._to_target_features @ raw[-1]
        tested = self._problem.sigma(found._replace(target=target / np.linalg.norm(target)))
        sigma = np.array([problem.sigma(found), tested])
        return [values[None] for values in (sigma, problem.importances(found.coef), *raw)]

    def _moments(self, mass: np.ndarray) -> np.ndarray:
        if self._rows is None:
            return sum_products(self._levels, mass)
        rows = self._rows[taken := np.flatnonzero(mass)]
        rows *= np.sqrt(mass[taken, None])
        return rows.T @ rows  # NumPy sees that this is symmetric, and computes half
