"""Fit a softmax whose logits are sums of terms, and choose the smoothness of every term.

Each reweighted pass sums the curvature of the likelihood, as the pass of a least-squares fit sums
its moments. Only each class's curvature with itself is kept, so the cost grows with the number of
classes and not with its square. Quasi-Newton steps make up the rest, and reach the exact optimum.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np

from ...core.arrays import runs
from ...core.deferred import scipy
from ...core.progress import Progress
from ...inputs.records import AnyRecords, Records
from ...inputs.variables import Variable
from .gram import Gram, Levels, level_points, sum_products
from .priors import Prior
from .smoothing import (
    Problem,
    freedom_left,
    in_features,
    number_parts,
    penalised_factor,
    updated_variances,
)

# With more classes than this, those of like size share one curvature.
_MOST_CURVATURES = 8
# A batch of records has at most this many logits.
_LOGITS_AT_ONCE = 2**23
_INTERCEPT_VARIANCE = 100.0
# The curvature need not be exact, so its splines are rounded to about this many levels.
_COARSE_LEVELS = 96
# Smoothness has been chosen once no part's degrees of freedom, for each class, move by more.
_TOLERANCE, _MOST_PASSES, _UPDATES_PER_PASS = 0.1, 30, 3
# The search for coefficients stops when it expects to gain fewer nats than this for each class:
# between passes, and at the end. With many classes, the second grows towards the first.
_ROUGH_GAIN, _FINE_GAIN = 0.1, 1e-5
_MOST_STEPS, _MEMORY = 200, 10


@dataclass(frozen=True, eq=False)
class LogLoss:
    """The log loss of classes that have these `shares`. Logits are over the classes `seen`."""

    shares: np.ndarray

    @cached_property
    def seen(self) -> np.ndarray:
        """The positions of the classes that have weight, the commonest first."""
        return np.argsort(-self.shares, kind="stable")[: np.count_nonzero(self.shares)]

    @cached_property
    def groups(self) -> list[slice]:
        """The runs of classes that share a curvature. Two classes always have the same."""
        n_groups = 1 if len(self.seen) == 2 else min(len(self.seen), _MOST_CURVATURES)
        return runs(map(len, np.array_split(self.seen, n_groups)))

    def targets(self, codes: np.ndarray) -> np.ndarray:
        """Return the column of each record's own logit."""
        columns = np.zeros(len(self.shares), np.intp)
        columns[self.seen] = np.arange(len(self.seen))
        return columns[codes]

    def losses(self, logits: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each record's loss, and its residuals, which are minus the loss's gradient."""
        logits = np.asfortranarray(logits)  # NumPy is slow to reduce along short rows
        logits = logits - logits.max(axis=1, keepdims=True)
        residuals, own = np.exp(logits), (np.arange(len(targets)), targets)
        totals = residuals.sum(axis=1)
        residuals /= -totals[:, None]
        residuals[own] += 1
        return np.log(totals) - logits[own], residuals

    def curvatures(self, residuals: np.ndarray) -> np.ndarray:
        """Return each record's curvature, over (group, record), for logits that sum to zero."""
        sizes, n_classes = np.abs(residuals), residuals.shape[1]
        variances = sizes * (1 - sizes) * (n_classes / (n_classes - 1))
        return np.array([variances[:, group].mean(axis=1) for group in self.groups])


class RoundedRecords(NamedTuple):
    """Some records. The last of their `levels` is a constant, and `weights` count records."""

    levels: list[Levels]
    coarse_levels: list[Levels]
    targets: np.ndarray
    weights: np.ndarray

    def logits(self, raw: Sequence[np.ndarray]) -> np.ndarray:
        """Add up the terms, given the coefficients of their raw columns."""
        return sum(map(Levels.apply, self.levels, raw), np.zeros(()))


class Softmax(NamedTuple):
    """The `coef` of the features, over (feature, class), with the intercepts in the last row.

    `factor` is Cholesky's, of the penalised curvature of the commonest class.
    """

    coef: np.ndarray
    factor: np.ndarray
    converged: bool


@dataclass(frozen=True, eq=False)
class Likelihood:
    """Sums over the records, as functions of the coefficients of a `problem`'s features."""

    loss: LogLoss
    problem: Problem
    add_up: Callable[[Callable[[RoundedRecords], np.ndarray]], np.ndarray]

    @classmethod
    def of(cls, records: AnyRecords, sums: Gram, problem: Problem, record_weight: float) -> Self:
        """Round records in memory to levels once, and those in Dask in each pass."""
        loss = LogLoss(sums.block(-1, -1).diagonal()[:-1])
        read = partial(_batches, loss, record_weight)
        if isinstance(records, Records):
            batches = read(records)
            return cls(loss, problem, lambda task: sum(map(task, batches), np.zeros(())))
        return cls(loss, problem, lambda task: records.add_up(partial(_sum_chunk, read, task)))

    def raw_coefficients(self, coef: np.ndarray) -> list[np.ndarray]:
        """Return the coefficients of each term's raw columns, and then the intercepts."""
        return [*self.problem.raw_coefficients(coef[:-1]), coef[-1:]]

    def gradient(self, coef: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the loss and its gradient."""
        sums = self.add_up(partial(_sum_residuals, self.loss, self.raw_coefficients(coef)))
        return sums[-1, 0], -self._in_features(sums[:-1])

    def curvatures(self, coef: np.ndarray) -> list[np.ndarray]:
        """Return the curvature of the loss for each group of classes."""
        sums = self.add_up(partial(_sum_curvatures, self.loss, self.raw_coefficients(coef)))
        return [self._in_features(self._in_features(own).T) for own in sums]

    def errors(self, coef: np.ndarray) -> np.ndarray:
        """Return the weight of the records that are wrongly put in or out of each class."""
        return self.add_up(partial(_sum_errors, self.raw_coefficients(coef)))

    def _in_features(self, sums: np.ndarray) -> np.ndarray:
        own = in_features([*self.problem.features[:-1], np.ones((1, 1))], sums)
        if self.problem.mix is not None:
            own[:-1] = self.problem.mix.T @ own[:-1]
        return own


def fit_softmax(
    likelihood: Likelihood,
    priors: Sequence[Prior],
    n: float,
    progress: Progress,
    most_passes: int = _MOST_PASSES,
) -> Softmax:
    """Alternate between the coefficients and the prior variances, for `n` records.

    With the intercepts alone, the curvature is the covariance of the features. So the first step
    needs no pass, and leads to the softmax's local closed form.
    """
    loss, problem = likelihood.loss, likelihood.problem
    part_of, is_chosen = number_parts(priors, problem.twins)
    # The lines and the effects of gaps share one variance. The intercepts come last.
    parts, part_of = np.unique(np.where(is_chosen[part_of], part_of, -1), return_inverse=True)
    part_of = np.append(part_of, len(parts))
    variances = np.append(np.where(parts < 0, 1, 1 / len(priors)), _INTERCEPT_VARIANCE)
    shares, n_free = loss.shares[loss.seen], len(loss.seen) - 1
    coef = np.zeros((len(part_of), len(shares)))
    coef[-1] = np.log(shares) - np.log(shares).mean()
    moments = n * scipy.linalg.block_diag(problem.covariance, 1)
    curvatures = [moments * scale for scale in loss.curvatures(shares[None])[:, 0]]
    point, freedom = _Point(coef, *likelihood.gradient(coef)), np.full(len(variances), np.inf)
    for n_passes in range(1, most_passes + 1):
        previous = freedom
        for _ in range(_UPDATES_PER_PASS):
            newton = _Newton.of(curvatures, loss.groups, 1 / variances[part_of])
            freedom = np.bincount(part_of, newton.freedom())
            ahead = point.coef - newton.solve(point.gradient + newton.penalties * point.coef)
            squares = np.bincount(part_of, np.sum(ahead**2, axis=1)) / n_free
            variances[:-1] = updated_variances(variances, squares, freedom)[:-1]
        progress.step()
        has_settled = np.abs(freedom - previous).max() <= _TOLERANCE
        least_gain = n_free * min(n_free * _FINE_GAIN if has_settled else 1, _ROUGH_GAIN)
        point, is_optimal = _minimise(likelihood, point, newton, least_gain)
        if has_settled or n_passes == most_passes:
            break
        curvatures = likelihood.curvatures(point.coef)
    return Softmax(point.coef, newton.factors[0], bool(has_settled and is_optimal))


class _Point(NamedTuple):
    """Coefficients, and the loss and gradient there, without the penalty."""

    coef: np.ndarray
    loss: float
    gradient: np.ndarray


class _Newton(NamedTuple):
    """The `factors` of each group's curvature plus the `penalties`, which are a column."""

    factors: list[np.ndarray]
    groups: list[slice]
    penalties: np.ndarray

    @classmethod
    def of(cls, curvatures: list[np.ndarray], groups: list[slice], penalties: np.ndarray) -> Self:
        return cls(
            [penalised_factor(own, penalties) for own in curvatures], groups, penalties[:, None]
        )

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        """Divide by the curvature. Adding the same to all logits changes nothing, so centre."""
        solve = partial(scipy.linalg.cho_solve, check_finite=False)
        pairs = zip(self.factors, self.groups, strict=True)
        step = np.hstack([solve((factor, True), gradient[:, group]) for factor, group in pairs])
        return step - step.mean(axis=1, keepdims=True)

    def freedom(self) -> np.ndarray:
        """Return the share of each feature that its penalty leaves, in the mean over classes."""
        shares = [freedom_left(factor, self.penalties[:, 0]) for factor in self.factors]
        return np.average(shares, axis=0, weights=[g.stop - g.start for g in self.groups])


def _minimise(
    likelihood: Likelihood, point: _Point, newton: _Newton, least_gain: float
) -> tuple[_Point, bool]:
    """Run L-BFGS on the penalised loss, from the `newton` curvature. Say whether it converged."""

    def penalised(point: _Point) -> tuple[float, np.ndarray]:
        pull = newton.penalties * point.coef
        return point.loss + np.vdot(pull, point.coef) / 2, point.gradient + pull

    loss, gradient = penalised(point)
    history: list[tuple[np.ndarray, np.ndarray]] = []
    for _ in range(_MOST_STEPS):
        step = -_quasi_newton(gradient, history[-_MEMORY:], newton)
        if -np.vdot(gradient, step) / 2 < least_gain:
            return point, True
        while True:
            ahead = _Point(point.coef + step, *likelihood.gradient(point.coef + step))
            new_loss, new_gradient = penalised(ahead)
            if new_loss <= loss + np.vdot(gradient, step) / 10 + 1e-12 * loss:
                break
            step /= 3
        history.append((step, new_gradient - gradient))
        point, loss, gradient = ahead, new_loss, new_gradient
    return point, False


def _quasi_newton(gradient: np.ndarray, history: list[Any], newton: _Newton) -> np.ndarray:
    """Divide by the curvature, as corrected by each (step, change of gradient) so far."""
    if not history:
        return newton.solve(gradient)
    step, change = history[-1]
    along = np.vdot(step, gradient) / np.vdot(step, change)
    rest = _quasi_newton(gradient - along * change, history[:-1], newton)
    return rest + (along - np.vdot(change, rest) / np.vdot(step, change)) * step


def _batches(
    loss: LogLoss, record_weight: float, records: Records[Variable]
) -> list[RoundedRecords]:
    *predictors, target = records.variables
    constant = Levels(np.zeros(len(records), np.int32), None, 1)
    levels = [*map(Levels.of, predictors), constant]
    coarse = levels.copy()
    for i, variable in enumerate(predictors):
        if level_points(variable) is not None:
            coarse[i] = Levels.of(variable, _COARSE_LEVELS)
    targets, weights = loss.targets(target.values), records.masses / record_weight

    def batch(at: slice) -> RoundedRecords:
        parts = [own.take(at) for own in levels], [own.take(at) for own in coarse]
        return RoundedRecords(*parts, targets[at], weights[at])

    size = _LOGITS_AT_ONCE // len(loss.seen)
    return [batch(slice(start, start + size)) for start in range(0, len(records), size)]


def _sum_chunk(
    read: Callable[[Any], list[RoundedRecords]], task: Callable[[RoundedRecords], Any], chunk: Any
) -> Any:
    return sum(map(task, read(chunk)))


def _sum_residuals(loss: LogLoss, raw: list[np.ndarray], batch: RoundedRecords) -> np.ndarray:
    """Sum the raw columns times the residuals. A last row holds the loss."""
    losses, residuals = loss.losses(batch.logits(raw), batch.targets)
    residuals = np.ascontiguousarray(residuals * batch.weights[:, None])
    total = np.full(residuals.shape[1], batch.weights @ losses)
    return np.vstack([*(levels.sum_up(residuals) for levels in batch.levels), total])


def _sum_curvatures(loss: LogLoss, raw: list[np.ndarray], batch: RoundedRecords) -> np.ndarray:
    curvatures = loss.curvatures(loss.losses(batch.logits(raw), batch.targets)[1])
    return np.array([sum_products(batch.coarse_levels, batch.weights * own) for own in curvatures])


def _sum_errors(raw: list[np.ndarray], batch: RoundedRecords) -> np.ndarray:
    logits = batch.logits(raw)
    predicted, n_classes = logits.argmax(axis=1), logits.shape[1]
    wrong = batch.weights * (predicted != batch.targets)
    return np.bincount(predicted, wrong, n_classes) + np.bincount(batch.targets, wrong, n_classes)
