"""Approximate the posterior of an association label by label, for tables with many labels.

Given the scores of y, each label of x has a small concave problem in its own scores, and the other
way round. So the two sides take Newton steps in turn, and each label gets a normal from its own
curvature. The scales of the modes are estimated along the way, as in EM.

Plain alternation would fit each side to the other's noise, and keep modes that are not there. So a
label also pays for the variance of the scores that it meets, as in the TAP equations. A mode then
fades just where random matrix theory says that it cannot be found.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...core.blas import single_threaded_blas
from ...core.deferred import kernels
from ...core.options import check_dense, n_threads
from ...sums.table import Table
from ..building.builder import Arrays, Builder
from ..sampling.approximation import Approximation
from ..sampling.draws import batches

_LEFT_OUT = (
    "the correlations between labels, and so the errors that all labels share: those in φ and in "
    "the rotation of the modes"
)
_MOST_ROUNDS = 300
_SETTLED = 0.01  # the root-mean-square change in a round, in standard deviations
_SAFE_STEP = 1.0  # a Newton step that changes no log-odds by more is sure to improve the fit
_MOST_HALVINGS = 12
_FEWEST_RECORDS = 0.1  # stands for the prior on the intercept of a label with no records
_MOST_FOR_SINGLE = 10_000  # records of a label, up to which float32 errs far less than they do
_WEAK = 1.3  # times the strength at which a mode is lost in the noise


@dataclass
class _Side:
    """One variable's labels. A cell's expected count is exp(both `levels` + scores · scores)."""

    table: Table  # over (label, label of the other side)
    prior: np.ndarray  # the precision of each label's standardised scores
    scores: np.ndarray

    def __post_init__(self) -> None:
        n_labels, k = self.scores.shape
        self.sizes = self.table.margins[0]
        self.log_sizes = np.log(np.maximum(self.sizes, _FEWEST_RECORDS))
        self.levels = self.log_sizes - np.log(self.sizes.sum())
        self.scale = np.ones(k)
        self.variance = np.zeros((n_labels, k, k))
        # The mean and the covariance of the other side's scores, given each label.
        self.met_mean, self.met_spread = np.zeros((n_labels, k)), np.zeros((n_labels, k, k))

    def second_moment(self) -> np.ndarray:
        """Return the mean square of the scores, as their prior weighs them."""
        squares = self.scores.T * self.prior @ self.scores
        return (squares + np.tensordot(self.prior, self.variance, 1)) / len(self.prior)

    def centre(self, other: "_Side") -> None:
        """Move the scores' mean to 0, where their prior has it, without changing any logit."""
        mean = self.prior @ self.scores / self.prior.sum()
        self.scores, other.met_mean = self.scores - mean, other.met_mean - mean
        other.levels = other.levels + other.scores @ mean

    def turn(self, mix: np.ndarray, other: "_Side") -> None:
        """Multiply the scores by a matrix."""
        self.scores, self.variance = self.scores @ mix, mix.T @ self.variance @ mix
        other.met_mean, other.met_spread = other.met_mean @ mix, mix.T @ other.met_spread @ mix

    def doubts(self, other: "_Side") -> tuple[np.ndarray, np.ndarray]:
        """Return A and b of each label's penalty ½ sᵀAs − bᵀs, for the other side's variance."""
        pulls = _times(other.variance, other.met_mean)
        sums, k = self.sums(np.hstack([pulls, _packed(other.variance)])), pulls.shape[1]
        return _unpacked(sums[:, k:], k), sums[:, :k]

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Add up values of the other side's labels, over each label's records."""
        return self.table.forward(np.ones(len(self.sizes)), values)

    def moments(self, other: "_Side") -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each label's log-sum-exp, and its mean and covariance of the other scores."""
        (logs, means), k = _expect(self.scores, self.sizes, other, 2), self.scores.shape[1]
        mean = means[:, :k]
        return logs, mean, _unpacked(means[:, k:], k) - mean[:, :, None] * mean[:, None]

    def improve(self, other: "_Side") -> None:
        """Take a Newton step for every label, halved until it improves the label's fit."""
        log_totals, self.met_mean, self.met_spread = self.moments(other)
        prior = self.prior[:, None, None] * np.diag(self.scale**-2)
        information = self.sizes[:, None, None] * self.met_spread
        penalty, pull = self.doubts(other)
        penalty, pull = penalty + prior, pull + self.sums(other.scores)
        linear = pull - _times(penalty, self.scores)
        slope = linear - self.sizes[:, None] * self.met_mean
        step = np.linalg.solve(information + penalty, slope[..., None])[..., 0]

        rises = self.log_total_change(step)
        reach = np.linalg.norm(other.scores / other.scale, axis=1).max()
        risky = np.flatnonzero(2 * reach * np.linalg.norm(step * other.scale, axis=1) > _SAFE_STEP)
        for _ in range(_MOST_HALVINGS):
            tried = step[risky]
            moved = self.scores[risky] + tried
            rises[risky] = _expect(moved, self.sizes[risky], other, 0)[0] - log_totals[risky]
            gains = np.sum(tried * (linear[risky] - _times(penalty[risky], tried) / 2), axis=1)
            if len(risky := risky[gains < self.sizes[risky] * rises[risky]]) == 0:
                break
            step[risky] /= 2
        step[risky], rises[risky] = 0, 0

        self.scores, self.levels = self.scores + step, self.log_sizes - log_totals - rises
        self.variance = np.linalg.inv(information + prior)

    def distance(self, scores: np.ndarray) -> float:
        """Return the root-mean-square distance from other scores, in standard deviations."""
        steps = (self.scores - scores)[..., None]
        return float(np.sqrt(np.mean(steps * np.linalg.solve(self.variance, steps))))

    def log_total_change(self, steps: np.ndarray) -> np.ndarray:
        """Return how steps of the scores raise each label's log-sum-exp, to second order."""
        by_label = steps.reshape(-1, *self.scores.shape).swapaxes(0, 1)
        slopes = by_label @ (self.met_spread / 2)
        slopes += self.met_mean[:, None]
        return np.einsum("ldm,ldm->dl", by_label, slopes).reshape(steps.shape[:-1])

    def draw(self, n_draws: int, rng: np.random.Generator) -> np.ndarray:
        """Draw the scores, over (draw, label, mode)."""
        (n_labels, k), roots = self.scores.shape, np.linalg.cholesky(self.variance)
        drawn = np.empty((n_draws, n_labels, k))
        for some in batches(n_labels, 16 * n_draws * k):
            standard = rng.standard_normal((len(roots[some]), n_draws, k), np.float32)
            drawn[:, some] = (standard.astype(float) @ roots[some].mT).swapaxes(0, 1)
        drawn += self.scores
        return drawn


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

    x: _Side
    y: _Side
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
        moments = [_moment_under_marginal(side) for side in (self.x, self.y)]
        phi = np.sqrt(np.sort(np.linalg.eigvals(moments[0] @ moments[1]).real)[::-1])
        sizes = [np.count_nonzero(side.sizes) for side in (self.x, self.y)]
        if weak := np.flatnonzero(
            phi < _WEAK * (np.prod(sizes) / self.x.sizes.sum() ** 2) ** 0.25
        ).tolist():
            return (
                f"mode {weak[0] + 1} is lost in the noise, and a smaller n_modes would leave it out"
            )
        return ""

    def draw(self, n_draws: int, rng: np.random.Generator) -> Factored:
        """Draw the scores, and then each intercept given them."""
        x, y = self.x, self.y
        drawn = Factored(
            x.draw(n_draws, rng), y.draw(n_draws, rng), np.empty((n_draws, len(y.sizes)))
        )
        # The noise in the scores of x would add this to each column's expected count.
        penalty, pull = y.doubts(x)
        constant = y.sums(np.sum(x.met_mean * _times(x.variance, x.met_mean), 1, keepdims=True))
        excess = np.sum(y.scores * (_times(penalty, y.scores) - 2 * pull), axis=1) + constant[:, 0]
        sizes = np.exp(y.log_sizes)
        for batch in batches(n_draws, 8 * y.scores.size):
            totals = rng.gamma(sizes, 1 / sizes, drawn.intercept[batch].shape).clip(1e-300)
            rises = y.log_total_change(drawn.y[batch] - y.scores) + excess / (2 * sizes)
            drawn.intercept[batch] = y.levels - rises + np.log(totals)
        return drawn


def fit_labelwise(
    table: Table, features: np.ndarray, priors: tuple[np.ndarray, np.ndarray], width: float
) -> LabelwiseFit:
    """Fit from the `features` of x, given each label's prior precision and the sd of the scales."""
    (n_x, n_y), k = table.shape, features.shape[1]
    check_dense("The labels' curvatures", (8, n_x + n_y, k, k), "Use fewer modes")
    x = _Side(table, priors[0], features / np.sqrt(priors[0] @ features**2 / n_x))
    y = _Side(table.transpose(), priors[1], np.zeros((n_y, k)))
    y.scale *= width
    with single_threaded_blas():
        for _ in range(_MOST_ROUNDS):
            before = x.scores, y.scores
            y.improve(x)
            x.improve(y)
            _rescale(x, y, width)
            if max(map(_Side.distance, (x, y), before)) < _SETTLED:
                return LabelwiseFit(x, y, True)
    return LabelwiseFit(x, y, False)


def with_offsets(
    x: np.ndarray, y: np.ndarray, offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return two factors whose product is ``x @ y.T + offsets``."""
    return np.column_stack([x, np.ones(len(x))]), np.column_stack([y, offsets])


def _rescale(x: _Side, y: _Side, width: float) -> None:
    """Mix the modes, so that the scores of x are standard and those of y uncorrelated."""
    x.centre(y)
    y.centre(x)
    root = np.linalg.cholesky(x.second_moment())
    squares, axes = np.linalg.eigh(root.T @ y.second_moment() @ root)
    mix, squares = root @ axes[:, ::-1], squares[::-1]
    mix *= np.where(np.diag(mix) < 0, -1, 1)
    x.turn(np.linalg.inv(mix).T, y)
    y.turn(mix, x)
    # The mode of each scale, under its half-normal prior.
    y.scale = np.sqrt(2 * squares / (1 + np.sqrt(1 + 4 * squares / (len(y.sizes) * width**2))))


def _expect(
    scores: np.ndarray, sizes: np.ndarray, other: _Side, order: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return some labels' log-sum-exp and, if `order` is 2, two moments of the other scores."""
    met = other.scores
    values = np.hstack([met, _packed(met[:, :, None] * met[:, None])]) if order else met[:, :0]
    (left, right), is_large = with_offsets(scores, met, other.levels), sizes > _MOST_FOR_SINGLE
    logs, means = np.empty(len(scores)), np.empty((len(scores), values.shape[1]))
    for rows, dtype in (is_large, np.float64), (~is_large, np.float32):
        if rows.any():
            a, b, c = (array.astype(dtype) for array in (left[rows], right, values))
            logs[rows], means[rows] = kernels.association.expectations(a, b, c, n_threads())
    return logs, means


def _packed(matrices: np.ndarray) -> np.ndarray:
    return matrices[:, *np.triu_indices(matrices.shape[1])]


def _unpacked(triangles: np.ndarray, k: int) -> np.ndarray:
    places = np.zeros((k, k), int)
    places[np.triu_indices(k)] = np.arange(triangles.shape[1])
    return triangles[:, np.maximum(places, places.T)]


def log_totals(x: np.ndarray, y: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return the log-sum-exp of each row of ``x @ y.T + offsets``."""
    return kernels.association.expectations(*with_offsets(x, y, offsets), y[:, :0], n_threads())[0]


def _moment_under_marginal(side: _Side) -> np.ndarray:
    shares = side.sizes / side.sizes.sum()
    centred = side.scores - shares @ side.scores
    return centred.T * shares @ centred + np.tensordot(shares, side.variance, 1)


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Multiply each label's vector by its own matrix."""
    return np.einsum("lij,lj->li", matrices, vectors)
