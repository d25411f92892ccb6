"""What a fit leaves unexplained, and whether further functions explain it on held-out records."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...core.deferred import scipy
from ...inputs.variables import Variable
from .gram import Levels, level_points
from .smoothing import Problem, Smoothness
from .softmax import LogLoss

# The ridges to try, as multiples of the mean curvature of one record.
_RIDGES = np.geomspace(1e-3, 1e3, 7)
# Even an exact fit is taken to leave this share of the target's variance.
_LEAST_NOISE = 1e-6
_NEWTON_STEPS = 40
# In short data the main effects have overfitted, and tiny gains look steady. So the error of a gain
# counts as at least this many nats, and as twice its size in this many records.
_LEAST_ERROR, _FEW_RECORDS = 1.5, 25


class SquaredLoss(NamedTuple):
    """The loss of a quantity whose residuals have this `variance`. See `LogLoss`."""

    variance: float
    groups: Sequence[slice] = (slice(0, 1),)

    def losses(self, scores: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each record's loss, and its residual in a column."""
        errors = targets[:, None] - scores
        return errors[:, 0] ** 2 / (2 * self.variance), errors / self.variance

    def curvatures(self, residuals: np.ndarray) -> np.ndarray:
        """Return each record's curvature, in a row."""
        return np.full(residuals.T.shape, 1 / self.variance)


@dataclass(frozen=True, eq=False)
class Misfit:
    """The `scores` of a fit so far, over (record, class), and the `targets` that they miss.

    Each row stands for so many `copies` of a record, which share its weight.
    """

    loss: LogLoss | SquaredLoss
    scores: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    copies: np.ndarray

    @cached_property
    def _losses_and_residuals(self) -> tuple[np.ndarray, np.ndarray]:
        return self.loss.losses(self.scores, self.targets)

    @cached_property
    def pulls(self) -> np.ndarray:
        """The weighted residuals."""
        return self._losses_and_residuals[1] * self.weights[:, None]

    @cached_property
    def curvatures(self) -> np.ndarray:
        """The weighted curvatures of the loss, over (group of classes, record)."""
        return self.loss.curvatures(self._losses_and_residuals[1]) * self.weights

    def improved(self, functions: np.ndarray, n_errors: float) -> Misfit | None:
        """Add a ridge regression on some functions, if it lowers the held-out loss clearly."""
        if not (size := np.sqrt(self.weights @ functions**2 / self.weights.sum()).sum()) > 1e-9:
            return None
        best, most, n = None, 0.0, self.copies.sum()
        for fitted, held_out in self._steps(functions / size):
            losses, _ = self.loss.losses(self.scores + held_out, self.targets)
            gains = self.weights * (self._losses_and_residuals[0] - losses)
            if gains.sum() > most:
                best, most = fitted, gains.sum()
                error = np.sqrt(self.copies @ (gains / self.copies - most / n) ** 2)
        if best is None or most <= n_errors * max(error, _LEAST_ERROR) * (1 + _FEW_RECORDS / n):
            return None
        return replace(self, scores=self.scores + best)

    def _steps(self, functions: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each ridge's Newton step at the records: as fitted, and without each record."""
        rotated, ridges = [], _RIDGES * self.curvatures.mean(axis=0).sum() / self.copies.sum()
        for curvature in self.curvatures:
            strengths, axes = np.linalg.eigh(functions.T * curvature @ functions)
            shrinkage = 1 / (strengths.clip(0)[:, None] + ridges)
            rotated.append(
                (own := functions @ axes, shrinkage, own**2 @ shrinkage / self.copies[:, None])
            )
        for i in range(len(_RIDGES)):
            fitted, held_out = np.empty((2, *self.scores.shape))
            parts = zip(self.loss.groups, self.curvatures, rotated, strict=True)
            for group, curvature, (own, shrinkage, variances) in parts:
                pulls, variance = self.pulls[:, group], variances[:, i, None]
                fitted[:, group] = step = own @ (own.T @ pulls * shrinkage[:, i, None])
                held_out[:, group] = (step - variance * pulls) / (1 - variance * curvature[:, None])
            yield fitted, held_out


def misfits_of_quantity(
    problem: Problem,
    smoothness: Smoothness,
    variables: Sequence[Variable],
    weights: np.ndarray,
    copies: np.ndarray,
) -> list[Misfit]:
    """Return the misfit on each scale of the target on which a pair has to help.

    ACE's transformation has the highest correlation, and so bends even where the target is additive
    as it stands. Pairs would fit that bend, so they must also help on the target's own scale, and
    on the one that a normal likelihood prefers.
    """
    found, features = problem.solve(smoothness), problem.features[-1]
    slopes = scipy.linalg.cho_solve((found.factor, True), problem.cross)
    levels, targets, misfits = list(map(Levels.of, variables)), [found.target], []
    if (points := level_points(variables[-1])) is not None and len(found.target) > 1:
        mass = np.bincount(levels[-1].codes, weights, levels[-1].n_levels) / weights.sum()
        unexplained = np.eye(len(found.target)) - problem.cross.T @ slopes
        seen = np.flatnonzero(mass)
        rows, mass = levels[-1].rows[seen] @ features, mass[seen]
        line = mass * (points[seen] - points[0]) / np.ptp(points) @ rows
        line /= np.linalg.norm(line)
        targets = [_likeliest_scale(unexplained, rows, mass, line), line, found.target]
    for target in targets:
        terms = map(Levels.apply, levels, problem.raw_coefficients(slopes @ target[:, None]))
        scores, values = sum(terms, np.zeros(())), levels[-1].apply(features @ target)
        noise = max(np.average((values - scores[:, 0]) ** 2, weights=weights), _LEAST_NOISE)
        misfits.append(Misfit(SquaredLoss(noise), scores, values, weights, copies))
    return misfits


def _likeliest_scale(
    unexplained: np.ndarray, rows: np.ndarray, mass: np.ndarray, target: np.ndarray
) -> np.ndarray:
    """Maximise the normal likelihood of a rising transformation, as Box and Cox do.

    That is Σ mass × log(rise) − residual variance / 2, where `rows` has the target's features at
    its levels, in order. `target` is a transformation that rises throughout.
    """
    rises, mass = np.diff(rows, axis=0), (mass[1:] + mass[:-1]) / 2
    is_usable = rises @ target > 0  # rounding may leave two levels alike
    rises, mass = rises[is_usable], mass[is_usable]
    for _ in range(_NEWTON_STEPS):
        relative = rises / (rises @ target)[:, None]
        curvature = unexplained + relative.T * mass @ relative
        step = np.linalg.lstsq(curvature, mass @ relative - unexplained @ target)[0]
        target = target + step / max(1, -2 * np.min(relative @ step))  # no rise may reach zero
    return target / np.linalg.norm(target)
