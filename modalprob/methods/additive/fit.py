"""The recipe for additive ACE: the best correlation of g(target) with a sum of terms f(column)."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...bases.curves import BSplines
from ...bases.distribution import nearest_shares
from ...core.blas import blas_for_matrices
from ...core.deferred import scipy
from ...core.messages import ConvergenceWarning, warn
from ...core.progress import Progress
from ...fit.pipeline import Fit, Recipe
from ...fit.sides import Formula, Side
from ...inputs.records import AnyRecords, Records
from ...inputs.variables import Missing, Variable
from ...labels.alphabet import Alphabet
from ...labels.days import are_times, from_days
from .calibration import Calibration, corrected_means, likeliest_classes
from .checks import check_leaks, check_spread
from .concurvity import find_overlaps, share, warn_of_overlaps
from .gram import Gram, Levels, level_points
from .smoothing import (
    Coefficients,
    Problem,
    Smoothness,
    choose_smoothness,
    degrees_of_freedom,
    error_root,
    pose,
)

# Results use these for their own variables and dimensions.
_RESERVED_NAMES = "term", "importance", "gaps", "se", "lower", "upper", "bound"
# Predictions are tabulated at this many sums of terms, out to so many standard deviations.
_N_SCORES, _REACH = 1025, 8
_FEWEST_RECORDS = 2
# Its penalty leaves the spline of a target about this many degrees of freedom.
_TARGET_FREEDOM = 4


class Term(NamedTuple):
    """What is known of one predictor's term, besides the values in its `Side`.

    `errors` are the standard errors of those values. `unique` is the share of the transformed
    target's variance that would be lost without the term.
    """

    errors: np.ndarray
    gap_effect: float
    gap_error: float
    gap_share: float
    importance: float
    unique: float
    freedom: float


@dataclass(frozen=True, eq=False, kw_only=True)
class AdditiveFit(Fit[Side]):
    """`sides` has the predictors, each with one of the `terms`, and then the target.

    The transformed target has the standard deviation `scale`. That is 1, unless it is linear: then
    it keeps its own units, and a prediction is `offset` plus the terms. `overlaps` names the sets
    of predictors that share an effect, in a fit that was not loaded.
    """

    recipe: AdditiveRecipe
    terms: tuple[Term, ...]
    scale: float
    offset: float
    calibration: Calibration | None
    overlaps: tuple[list[Hashable], ...] = ()

    @property
    def names(self) -> tuple[Hashable, ...]:
        """The names of the predictors."""
        return self.recipe.names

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
        """Correct the predictions of a transformed target, in one more pass over the records."""
        if self.calibration is None:
            return self
        gaps = [term.gap_effect for term in self.terms]
        score = partial(
            _sum_of_terms, list(map(np.append, (s.coefficients for s in self.sides), gaps))
        )
        if not self.target.is_smooth:
            found = likeliest_classes(self.calibration, records, score, self.n)
        else:
            low, high = self.target.alphabet.numbers()[[0, -1]]
            found = corrected_means(self.calibration, records, score, (low, high), self.n)
        return replace(self, calibration=found)

    def outcomes(self, scores: np.ndarray) -> np.ndarray:
        """Turn sums of terms into predictions: numbers, days, or the positions of classes."""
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

    So much weight as `record_weight` counts as one record. `bases` has the basis that each fold
    of cross-validation fits anew to each variable, or None to keep the fit's own curves or labels.
    """

    names: tuple[Hashable, ...]
    target_name: Hashable
    bases: tuple[Any, ...]
    left_out: tuple[Hashable, ...] = ()
    missing: Missing = "category"
    record_weight: float = 1.0

    def sums(self, records: AnyRecords) -> Gram:
        """Count the pairs of levels, and take the counts to the variables' bases."""
        return Gram.of(records)

    def solve(self, sums: Gram) -> AdditiveFit:
        """Choose each term's smoothness, and find the terms and the target's transformation."""
        with blas_for_matrices(len(sums.products)):
            return self.solve_in_full(sums)[0]

    def check(self, fit: AdditiveFit, sums: Gram, records: Any) -> None:
        """See `Recipe`."""
        check_leaks(fit, sums, records)
        warn_of_overlaps(fit.overlaps)
        check_spread(fit, sums, records)

    def solve_in_full(self, sums: Gram) -> tuple[AdditiveFit, Problem, Smoothness]:
        """Return the fit, and what it takes to solve other sums with the same smoothness."""
        unshared, priors = pose(sums)
        n = max(sums.total / self.record_weight, _FEWEST_RECORDS)
        overlaps = find_overlaps(unshared, priors, n)
        while True:
            problem = share(unshared, overlaps)
            with Progress("modalprob ace", None, self.settings.progress) as progress:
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
        names = _distinct_names(sums.variables, self.names)
        sides = tuple(_side(sums, i, coef, names[i]) for i, coef in enumerate(coefs))
        fit = AdditiveFit(
            recipe=self,
            sigma=np.array([problem.sigma(found)]),
            tied=np.zeros(1, bool),
            rough=np.array([not report.converged]),
            sides=sides,
            report=report,
            total=sums.total,
            sample=sums.sample,
            terms=_terms(sums, sides, problem, smoothness, found, scale),
            scale=scale,
            offset=offset,
            calibration=_calibration(sums, sides[-1], *problem.explained(found)),
            overlaps=tuple([self.names[i] for i in o.predictors] for o in overlaps),
        )
        return fit, problem, smoothness


def weight_of_a_record(records: AnyRecords) -> float:
    """Return Σw²/Σw, under which the records count as Kish's effective number."""
    weight = (records.sample.sum_squared_weights or 0) / records.total
    if not 0 < weight < np.inf:
        raise ValueError("The weights are too large or too small to square. Rescale them.")
    return weight


def raw_coefficients(problem: Problem, coef: np.ndarray, target: np.ndarray) -> list[np.ndarray]:
    """Turn the coefficients of features into those of each variable's raw columns."""
    coef = problem.by_term(coef)
    pieces = [*(coef[at] for at in problem.places), target]
    return [features @ piece for features, piece in zip(problem.features, pieces, strict=True)]


def tabulate(side: Side, raw: np.ndarray) -> np.ndarray:
    """Evaluate coefficients over (raw column, …) at each of a side's labels, and then at a gap."""
    columns = side.columns
    return np.concatenate([columns.rows(columns.grid(side.alphabet)) @ raw[:-1], raw[-1:]])


def is_linear(variable: Variable | Side) -> bool:
    """Say whether a variable is held to a straight line."""
    return isinstance(variable.curves, BSplines) and variable.curves.kind == "linear"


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


def _distinct_names(variables: Sequence[Variable], names: Sequence[Hashable]) -> list[str]:
    """Name the dimensions so that they can share a Dataset of draws."""
    taken, found = {*_RESERVED_NAMES, *(f"f_{name}" for name in names)}, []
    for variable, suffix in zip(variables, "x" * len(names) + "y", strict=True):
        found.append(variable.alphabet.renamed_to_avoid(taken, suffix).name)
        taken.add(found[-1])
    return found


def _side(sums: Gram, position: int, coef: np.ndarray, name: str) -> Side:
    variable, mass = sums.variables[position], sums.block(position, position).sum(axis=1)[:-1]
    alphabet, coef = replace(variable.alphabet, name=name), coef[:-1, None]
    if not variable.is_smooth:
        return Side(alphabet, coef, mass)
    quantiles, shares = alphabet.numbers(), np.nan_to_num(np.asarray(variable.grid_mass))
    if isinstance(variable.curves, BSplines) and variable.curves.kind == "spline":
        alphabet = _with_knots(alphabet, variable.curves.knots)
    grid = alphabet.numbers()
    formula = Formula(variable.columns, coef, np.zeros(len(coef)))
    marginal = nearest_shares(grid, quantiles, shares) * mass.sum() if shares.any() else 0 * grid
    return Side(alphabet, formula.apply(grid), marginal, formula=formula)


def _with_knots(alphabet: Alphabet, knots: np.ndarray) -> Alphabet:
    """Add the knots to a grid of quantiles, which is too coarse in the tails, and end it there."""
    points = np.union1d(alphabet.numbers().clip(knots[0], knots[-1]), knots)
    is_time = are_times(alphabet.labels)
    labels = from_days(points, alphabet.labels) if is_time else type(alphabet.labels)(points)
    return replace(alphabet, labels=labels.unique())


def _terms(
    sums: Gram,
    sides: Sequence[Side],
    problem: Problem,
    smoothness: Smoothness,
    found: Coefficients,
    scale: float,
) -> tuple[Term, ...]:
    root, freedom = error_root(found, smoothness), degrees_of_freedom(found, smoothness)
    importances, terms = problem.importances(found.coef), []
    own_root, own_coef = problem.by_term(root.T).T, problem.by_term(found.coef)
    for i, at in enumerate(problem.places):
        rows, coef = scale * tabulate(sides[i], problem.features[i]), found.coef[at]
        covariance = own_root[:, at].T @ own_root[:, at]
        errors = np.sqrt(np.sum(rows @ covariance * rows, axis=1).clip(0))
        inverse = root[: len(found.coef), at].T @ root[: len(found.coef), at] / smoothness.noise
        unique = coef @ scipy.linalg.cho_solve(scipy.linalg.cho_factor(inverse), coef)
        gap = rows[-1] @ own_coef[at], errors[-1], sums.block(i, i)[-1, -1]
        terms.append(Term(errors[:-1], *gap, importances[i], unique, freedom[at].sum()))
    return tuple(terms)


def _calibration(sums: Gram, side: Side, variance: float, slope: float) -> Calibration | None:
    """Apply Bayes's rule, with the sum of terms normal about `slope` × g at each target value.

    Unlike the inverse of g, this gives a mean, and needs no g that rises throughout.
    """
    if is_linear(target := sums.variables[-1]):
        return None
    if side.formula is None:
        mass, transformed = side.marginal, side.features[:, 0]
    else:
        mass = sums.target_levels[0]
        transformed = side.formula.apply(np.asarray(level_points(target)))[:, 0]
    seen = np.flatnonzero(mass)
    centres = slope * transformed[seen]
    # However exact the fit, neighbouring levels must blend, or predictions would be steps.
    spread = max(np.sqrt(max(variance - slope**2, 0)), 2 * np.ptp(centres) / _N_SCORES, 1e-100)
    scores = np.linspace(
        centres.min() - _REACH * spread, centres.max() + _REACH * spread, _N_SCORES
    )
    logits = np.log(mass[seen]) - ((scores[:, None] - centres) / spread) ** 2 / 2
    if side.formula is None:
        return Calibration(scores, seen[logits.argmax(axis=1)].astype(float))
    means = (sums.target_levels[1, seen] / mass[seen]).clip(*side.alphabet.numbers()[[0, -1]])
    return Calibration(scores, scipy.special.softmax(logits, axis=1) @ means)
