"""What a fit leaves unexplained, and whether further functions explain it on held-out records."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .softmax import LogLoss

# The ridges to try, as multiples of the mean curvature of one record.
_RIDGES = np.geomspace(1e-3, 1e3, 7)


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
    """The `scores` of a fit so far, over (record, class), and the `targets` that they miss."""

    loss: LogLoss | SquaredLoss
    scores: np.ndarray
    targets: np.ndarray
    weights: np.ndarray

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
        best, most = None, 0.0
        for fitted, held_out in self._steps(functions / size):
            losses, _ = self.loss.losses(self.scores + held_out, self.targets)
            gains = self.weights * (self._losses_and_residuals[0] - losses)
            if gains.sum() > most:
                best, most, error = fitted, gains.sum(), gains.std() * np.sqrt(len(gains))
        if best is None or most <= n_errors * error:
            return None
        return replace(self, scores=self.scores + best)

    def _steps(self, functions: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each ridge's Newton step at the records: as fitted, and without each record."""
        rotated = []
        for curvature in self.curvatures:
            strengths, axes = np.linalg.eigh(functions.T * curvature @ functions)
            shrinkage = 1 / (strengths.clip(0)[:, None] + _RIDGES * self.curvatures.mean())
            rotated.append((own := functions @ axes, shrinkage, own**2 @ shrinkage))
        for i in range(len(_RIDGES)):
            fitted, held_out = np.empty((2, *self.scores.shape))
            parts = zip(self.loss.groups, self.curvatures, rotated, strict=True)
            for group, curvature, (own, shrinkage, variances) in parts:
                pulls, variance = self.pulls[:, group], variances[:, i, None]
                fitted[:, group] = step = own @ (own.T @ pulls * shrinkage[:, i, None])
                held_out[:, group] = (step - variance * pulls) / (1 - variance * curvature[:, None])
            yield fitted, held_out
