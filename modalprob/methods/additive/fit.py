"""The recipe for additive ACE: the best correlation of g(target) with a sum of terms f(column)."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ...bases.curves import BSplines
from ...core.blas import blas_for_matrices
from ...core.messages import ConvergenceWarning, quietly, warn
from ...core.progress import Progress
from ...fit.pipeline import Fit, Recipe
from ...fit.sides import Side
from ...inputs.records import AnyRecords, Records
from ...inputs.variables import Missing, Variable
from .calibration import Calibration, corrected_means, normal_calibration
from .checks import check_classes, check_leaks, check_pairs, check_spread
from .classes import Classes, FirstMode, fit_classes
from .concurvity import find_overlaps, share, warn_of_overlaps
from .gram import Gram, Levels
from .misfit import Misfit, misfits_of_quantity
from .products import Pair, with_pairs
from .search import Candidates, Positions, sample_in_memory
from .smoothing import (
    Problem,
    Smoothness,
    choose_smoothness,
    pose,
)
from .softmax import Likelihood, fit_softmax
from .terms import Term, describe_terms, is_linear, sides_of

_FEWEST_RECORDS = 2
# The search for pairs starts from a softmax of this many passes.
_ROUGH_PASSES = 3
# Its penalty leaves the spline of a target about this many degrees of freedom.
_TARGET_FREEDOM = 4


@dataclass(frozen=True, eq=False, kw_only=True)
class AdditiveFit(Fit[Side]):
    """`sides` has the predictors and the pairs, each with one of the `terms`, and last the target.

    The transformed target has the standard deviation `scale`. That is 1, unless it is linear: then
    it keeps its own units, and a prediction is `offset` plus the terms. Any other quantity is
    predicted through its `calibration`, and labels through their `classes`. Until that pass over
    the records, the fit holds its `first_mode`. `overlaps` names the sets of terms that share an
    effect, in a fit that was not loaded.
    """

    recipe: AdditiveRecipe
    terms: tuple[Term, ...]
    scale: float
    offset: float
    calibration: Calibration | None
    overlaps: tuple[list[Hashable], ...] = ()
    classes: Classes | None = None
    first_mode: FirstMode | None = None

    @property
    def names(self) -> tuple[Hashable, ...]:
        """The names of the terms."""
        return self.recipe.term_names

    @property
    def raw(self) -> list[np.ndarray]:
        """Each term's coefficients of its raw columns, over (raw column, 1)."""
        pairs = zip(self.sides, self.terms, strict=False)
        return [np.vstack([side.coefficients, term.gap_effect]) for side, term in pairs]

    @property
    def target(self) -> Side:
        """The target's transformation."""
        return self.sides[-1]

    @property
    def n(self) -> float:
        """The number of independent records that the smoothness and the bands assume."""
        return self.total / self.recipe.record_weight

    @property
    def is_mostly_noise(self) -> bool:
        """Whether Fisher's F is under 2, with room for its own noise and for the choice of g."""
        freedom, sigma = sum(term.freedom for term in self.terms), self.sigma[0]
        if self.target.is_smooth:
            of_target = min(self.target.columns.width - 1, _TARGET_FREEDOM)
        else:
            of_target = int(np.count_nonzero(self.target.marginal)) - 1
        chance = (np.sqrt(2 * freedom) + np.sqrt(of_target)) ** 2
        return bool(sigma**2 * (self.n - freedom) < chance * (1 - sigma**2))

    def calibrated(self, records: AnyRecords) -> AdditiveFit:
        """Fit the softmax of classes, or correct the predictions of a transformed quantity."""
        recipe, records = self.recipe, with_pairs(records, self.recipe.pairs)
        if self.first_mode is not None:
            with recipe.progress() as progress:
                sizes = recipe.record_weight, recipe.count(self.total)
                classes = fit_classes(self.first_mode, self.sides, records, *sizes, progress)
            return replace(self, classes=classes, first_mode=None)
        if self.calibration is None:
            return self
        score = partial(_sum_of_terms, [raw[:, 0] for raw in self.raw])
        low, high = self.target.alphabet.numbers()[[0, -1]]
        found = corrected_means(self.calibration, records, score, (low, high), self.n)
        return replace(self, calibration=found)

    def require_classes(self, what: str) -> Classes:
        """Return the softmax and all modes, or say why the fit has none."""
        if self.target.is_smooth:
            raise ValueError(
                f"{what} needs a target of classes, but {self.recipe.target_name!r} is a quantity. "
                "If its numbers are codes, fit again with y_basis='categorical'."
            )
        if self.classes is None:
            raise ValueError(
                f"{what} needs the softmax of the classes, which the release that saved this fit "
                "did not have. Fit it again."
            )
        return self.classes

    def outcomes(self, scores: np.ndarray) -> np.ndarray:
        """Turn sums of terms into numbers or days; in a fit of format 2, also into classes."""
        if self.calibration is None:
            return self.offset + scores
        found = np.interp(scores, *self.calibration)
        if self.target.is_smooth:
            return found
        grid, classes = self.calibration
        nearest = np.searchsorted((grid[1:] + grid[:-1]) / 2, scores)
        return np.where(np.isnan(found), np.nan, classes[nearest])


@dataclass(frozen=True, eq=False, kw_only=True)
class AdditiveRecipe(Recipe):
    """The predictors have these `names`, and `left_out` are those that were of no use.

    So much weight as `record_weight` counts as one record, and with `has_counts` a row stands for
    that many separate records. `bases` has the basis that each fold of cross-validation fits anew
    to each variable, or None to keep the fit's own curves or labels.
    `interactions` is the number of pairs to find, or the pairs to try, and `pairs` are those kept.
    """

    names: tuple[Hashable, ...]
    target_name: Hashable
    bases: tuple[Any, ...]
    left_out: tuple[Hashable, ...] = ()
    missing: Missing = "category"
    record_weight: float = 1.0
    has_counts: bool = False
    interactions: int | tuple[Positions, ...] = 0
    pairs: tuple[Pair, ...] = ()

    @property
    def term_names(self) -> tuple[Hashable, ...]:
        """The names of the predictors, and then of the pairs."""
        return *self.names, *(pair.name for pair in self.pairs)

    def fit(self, records: AnyRecords) -> AdditiveFit:
        """Choose the pairs, and take the records through the pipeline."""
        fit: AdditiveFit = Recipe.fit(self.with_pairs_chosen(records), records)
        check_pairs(fit)
        check_classes(fit, records)
        return fit

    def with_pairs_chosen(self, records: AnyRecords) -> AdditiveRecipe:
        """Find the `pairs` that improve on the main effects, among the `interactions` asked for."""
        if not self.interactions:
            return self
        sample = sample_in_memory(records)
        sums = Gram.of(sample)
        with quietly(), blas_for_matrices(len(sums.products)):
            misfits, twins = replace(self, pairs=())._main_effects(sample, sums)
            candidates = Candidates(sample, sums, self.names)
            if isinstance(self.interactions, tuple):
                pairs = candidates.helpful(self.interactions, misfits)
            else:
                pairs = candidates.best(self.interactions, np.unique(twins).tolist(), misfits)
        return replace(self, pairs=tuple(pairs))

    def sums(self, records: AnyRecords) -> Gram:
        """Count the pairs of levels, and take the counts to the variables' bases."""
        return Gram.of(with_pairs(records, self.pairs))

    def solve(self, sums: Gram) -> AdditiveFit:
        """Choose each term's smoothness, and find the terms and the target's transformation."""
        with blas_for_matrices(len(sums.products)):
            return self.solve_in_full(sums)[0]

    def check(self, fit: AdditiveFit, sums: Gram, records: Any) -> None:
        """See `Recipe`."""
        check_leaks(fit, sums, records)
        warn_of_overlaps(fit.overlaps)
        check_spread(fit, sums, with_pairs(records, self.pairs))

    def count(self, total: float) -> float:
        """Return the number of independent records that have this weight."""
        return max(total / self.record_weight, _FEWEST_RECORDS)

    def progress(self) -> Progress:
        """Return the bar that counts the steps of a long fit."""
        return Progress("modalprob ace", None, self.settings.progress)

    def solve_in_full(self, sums: Gram) -> tuple[AdditiveFit, Problem, Smoothness]:
        """Return the fit, and what it takes to solve other sums with the same smoothness."""
        unshared, priors = pose(sums)
        n = self.count(sums.total)
        overlaps = find_overlaps(unshared, priors, n)
        while True:
            problem = share(unshared, overlaps)
            with self.progress() as progress:
                smoothness, report = choose_smoothness(problem, priors, n, progress)
            found = problem.solve(smoothness)
            harmless = [o for o in overlaps if not o.loses_signal(problem, found, smoothness.noise)]
            if len(harmless) == len(overlaps):
                break
            overlaps = harmless
        if not report.converged:
            warn(f"The smoothness had not settled after {report.n_iter} steps.", ConvergenceWarning)
        offset, scale = _mean_and_spread(sums)
        coefs = raw_coefficients(problem, found.coef * scale, found.target * scale)
        sides = sides_of(sums, coefs, self.term_names)
        fit = AdditiveFit(
            recipe=self,
            sigma=np.array([problem.sigma(found)]),
            tied=np.zeros(1, bool),
            rough=np.array([not report.converged]),
            sides=sides,
            report=report,
            total=sums.total,
            sample=sums.sample,
            terms=describe_terms(sums, sides, problem, smoothness, found, scale),
            scale=scale,
            offset=offset,
            calibration=normal_calibration(sums, sides[-1], *problem.explained(found)),
            overlaps=tuple([self.term_names[i] for i in o.predictors] for o in overlaps),
            first_mode=None if sides[-1].is_smooth else FirstMode(sums, problem, priors, found),
        )
        return fit, problem, smoothness

    def _main_effects(
        self, records: Records[Variable], sums: Gram
    ) -> tuple[list[Misfit], np.ndarray]:
        """Fit without pairs. Also return each predictor's first twin, which stands for them all."""
        weights, target = records.masses / self.record_weight, records.variables[-1]
        copies = weights if self.has_counts else np.ones(len(weights))
        if target.is_smooth:
            _, problem, smoothness = self.solve_in_full(sums)
            misfits = misfits_of_quantity(problem, smoothness, records.variables, weights, copies)
            return misfits, problem.twins
        problem, priors = pose(sums)
        problem = share(problem, find_overlaps(problem, priors, n := self.count(sums.total)))
        likelihood = Likelihood.of(records, sums, problem, self.record_weight)
        with self.progress() as progress:
            coef = fit_softmax(likelihood, priors, n, progress, _ROUGH_PASSES).coef
        levels = map(Levels.of, records.variables[:-1])
        scores = sum(map(Levels.apply, levels, likelihood.raw_coefficients(coef)), coef[-1])
        targets = likelihood.loss.targets(target.values)
        return [Misfit(likelihood.loss, scores, targets, weights, copies)], problem.twins


def weight_of_a_record(records: AnyRecords) -> float:
    """Return Σw²/Σw, under which the records count as Kish's effective number."""
    weight = (records.sample.sum_squared_weights or 0) / records.total
    if not 0 < weight < np.inf:
        raise ValueError("The weights are too large or too small to square. Rescale them.")
    return weight


def raw_coefficients(problem: Problem, coef: np.ndarray, target: np.ndarray) -> list[np.ndarray]:
    """Turn the coefficients of features into those of each variable's raw columns."""
    return [*problem.raw_coefficients(coef), problem.features[-1] @ target]


def _sum_of_terms(coefficients: list[np.ndarray], records: Records[Variable]) -> np.ndarray:
    pairs = zip(records.variables, coefficients, strict=False)
    return sum((Levels.of(variable).apply(coef) for variable, coef in pairs), np.zeros(1))


def _mean_and_spread(sums: Gram) -> tuple[float, float]:
    """Return those of a linear target; for any other, those of its transformation."""
    if not is_linear(target := sums.variables[-1]):
        return 0.0, 1.0
    assert isinstance(target.curves, BSplines)
    (low, high), moments = target.curves.knots, sums.block(-1, -1)
    mean = moments[1].sum()
    return float(low + (high - low) * mean), float((high - low) * np.sqrt(moments[1, 1] - mean**2))
