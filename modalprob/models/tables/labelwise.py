"""Approximate the posterior of an association label by label, for tables with many labels.

The two variables take Newton steps in turn, and each label gets a normal from its own curvature.
The scales of the modes are estimated along the way, as in EM. A mode then fades just where random
matrix theory says that it cannot be found.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...core.blas import single_threaded_blas
from ...core.deferred import kernels
from ...core.options import check_dense, n_threads
from ...sums.table import Table
from ..building.builder import Arrays, Builder
from ..sampling.approximation import Approximation
from ..sampling.draws import batches
from .label_scores import LabelScores, with_offsets

_LEFT_OUT = (
    "the correlations between labels, and so the errors that all labels share: those in φ and in "
    "the rotation of the modes"
)
_MOST_ROUNDS = 500
_SETTLED = 0.01  # the root-mean-square change in a round, in standard deviations
_WEAK = 1.3  # times the strength at which a mode is lost in the noise
# The records for each effective parameter below which the terms of first order are not enough.
_THIN, _THIN_WITH_FEW_LABELS, _FEW_LABELS = 8, 100, 30


class Factored(NamedTuple):
    """The logits ``x @ y.T + intercept``, each with a first axis of draws."""

    x: np.ndarray
    y: np.ndarray
    intercept: np.ndarray

    def centred(self, px: np.ndarray, py: np.ndarray) -> "Factored":
        """Shift the arrays in place to the closed form's gauge, with the same probabilities."""
        x, y, intercept = self
        y -= (py @ y)[:, None]
        mean = px @ x
        x -= mean[:, None]
        intercept += (y @ mean[..., None])[..., 0]
        intercept -= ((intercept - np.log(py)) @ py)[:, None]
        return self


class LabelwiseFit(NamedTuple):
    """The posterior of each label's scores, and whether the rounds came to an end."""

    x: LabelScores
    y: LabelScores
    is_settled: bool

    def approximation(
        self,
        builder: Builder,
        marginals: tuple[np.ndarray, np.ndarray],
        free_variables: Callable[[Factored], Arrays],
        n_draws: int,
        rng: np.random.Generator,
    ) -> Approximation:
        """Draw a part's variables. `free_variables` gives those besides the scales, by key."""
        shape = 4, n_draws, self.x.scores.size + self.y.scores.size
        check_dense("The draws", shape, "Take fewer draws")

        def variables(factored: Factored) -> Arrays:
            x, y, intercept = factored = factored.centred(*marginals)
            arrays = {"scale": np.tile(self.y.scale, (len(x), 1)), **free_variables(factored)}
            arrays |= {"raw_x": x, "raw_y": y, "intercept": intercept}
            return {builder.full_name(key): values for key, values in arrays.items()}

        best = Factored(*(v[None].copy() for v in (self.x.scores, self.y.scores, self.y.levels)))
        drawn = variables(self.draw(n_draws, rng))
        return Approximation(drawn, variables(best), problem=self.problem, leave_out=_LEFT_OUT)

    @property
    def problem(self) -> str:
        """Why the draws cannot be trusted, if they cannot."""
        if not self.is_settled:
            return f"the scores have not settled after {_MOST_ROUNDS} rounds"
        (x, y), n = self[:2], self.x.sizes.sum()
        squares = np.linalg.eigvals(x.moment_under_marginal() @ y.moment_under_marginal()).real
        n_labels = np.array([np.count_nonzero(side.sizes) for side in (x, y)], float)
        if (n_clear := np.sum(squares > _WEAK**2 * np.sqrt(n_labels.prod()) / n)) < len(squares):
            return (
                f"mode {n_clear + 1} is lost in the noise, and a smaller n_modes would leave it out"
            )
        each = n / (x.effective_parameters() + y.effective_parameters())
        if each < (_THIN if n_labels.min() >= _FEW_LABELS else _THIN_WITH_FEW_LABELS):
            return (
                f"there are only {each:.2g} records for each effective parameter, so φ may be off "
                "by a tenth or more, and the intervals and predictions with it"
            )
        return ""

    def draw(self, n_draws: int, rng: np.random.Generator) -> Factored:
        """Draw the scores, and then each intercept given them."""
        x, y = self.x, self.y
        drawn = Factored(
            x.draw(n_draws, rng), y.draw(n_draws, rng), np.empty((n_draws, len(y.sizes)))
        )
        sizes, (inflation, _) = np.exp(y.log_sizes), y.inflation(x)
        for batch in batches(n_draws, 8 * y.scores.size):
            totals = rng.gamma(sizes, 1 / sizes, drawn.intercept[batch].shape).clip(1e-300)
            rises = y.log_total_change(drawn.y[batch] - y.scores) + inflation
            drawn.intercept[batch] = y.levels - rises + np.log(totals)
        return drawn


def fit_labelwise(
    table: Table, features: np.ndarray, priors: tuple[np.ndarray, np.ndarray], width: float
) -> LabelwiseFit:
    """Fit from the `features` of x, given each label's prior precision and the sd of the scales."""
    (n_x, n_y), k = table.shape, features.shape[1]
    check_dense("The labels' curvatures", (8, n_x + n_y, k, k), "Use fewer modes")
    x = LabelScores(table, priors[0], features / np.sqrt(priors[0] @ features**2 / n_x))
    y = LabelScores(table.transpose(), priors[1], np.zeros((n_y, k)))
    y.scale *= width
    with single_threaded_blas():
        for _ in range(_MOST_ROUNDS):
            before = x.scores, y.scores
            y.improve(x)
            x.improve(y)
            _rescale(x, y, width)
            if max(map(LabelScores.distance, (x, y), before)) < _SETTLED:
                return LabelwiseFit(x, y, True)
    return LabelwiseFit(x, y, False)


def _rescale(x: LabelScores, y: LabelScores, width: float) -> None:
    """Mix the modes, so that the scores of x are standard and those of y uncorrelated."""
    x.centre(y)
    y.centre(x)
    root = np.linalg.cholesky(x.second_moment())
    squares, axes = np.linalg.eigh(root.T @ y.second_moment() @ root)
    mix, squares = root @ axes[:, ::-1], squares[::-1]
    mix *= np.where(np.diag(mix) < 0, -1, 1)
    x.mix(np.linalg.inv(mix).T, y)
    y.mix(mix, x)
    # The mode of each scale, under its half-normal prior.
    y.scale = np.sqrt(2 * squares / (1 + np.sqrt(1 + 4 * squares / (len(y.sizes) * width**2))))


def log_totals(x: np.ndarray, y: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return the log-sum-exp of each row of ``x @ y.T + offsets``."""
    return kernels.association.expectations(
        *with_offsets(x, y, offsets), y[:, :0], threads=n_threads()
    )[0]
