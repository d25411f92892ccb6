"""A normal posterior for the scores of each label of one variable, given those of the other.

With the other variable's scores known, each label has a small concave problem. They are not known,
and ignoring that would fit each side to the other's noise. So two terms allow for their variance,
to first order: a penalty over the label's own records, as in the TAP equations, and the rise that
it gives to the expected counts.
"""

from dataclasses import dataclass

import numpy as np

from ...core.deferred import kernels
from ...core.options import n_threads
from ...sums.table import Table
from ..sampling.draws import batches

_SAFE_STEP = 1.0  # a Newton step that changes no log-odds by more is sure to improve the fit
_MOST_HALVINGS = 12
_FEWEST_RECORDS = 0.1  # stands for the prior on the intercept of a label with no records
_MOST_FOR_SINGLE = 10_000  # records of a label, up to which float32 errs far less than they do


@dataclass
class LabelScores:
    """One variable's labels. A cell's expected count is exp(both `levels` + scores · scores)."""

    table: Table  # over (label, label of the other side)
    prior: np.ndarray  # the precision of each label's standardised scores
    scores: np.ndarray

    def __post_init__(self) -> None:
        n_labels, k = self.scores.shape
        self.sizes = self.table.margins[0]
        self.log_sizes = np.log(np.maximum(self.sizes, _FEWEST_RECORDS))
        self.levels = self.log_sizes - np.log(self.sizes.sum())
        self.scale, self.last_step = np.ones(k), np.zeros((n_labels, k))
        self.variance = np.zeros((n_labels, k, k))
        # The mean and the covariance of the other side's scores, given each label.
        self.other_mean, self.other_covariance = np.zeros((n_labels, k)), np.zeros((n_labels, k, k))

    def second_moment(self) -> np.ndarray:
        """Return the mean square of the scores, as their prior weighs them."""
        squares = self.scores.T * self.prior @ self.scores
        return (squares + np.tensordot(self.prior, self.variance, 1)) / len(self.prior)

    def centre(self, other: "LabelScores") -> None:
        """Move the scores' mean to 0, where their prior has it, without changing any logit."""
        mean = self.prior @ self.scores / self.prior.sum()
        self.scores, other.other_mean = self.scores - mean, other.other_mean - mean
        other.levels = other.levels + other.scores @ mean

    def mix(self, matrix: np.ndarray, other: "LabelScores") -> None:
        """Multiply the scores by a matrix."""
        self.scores, self.variance = self.scores @ matrix, matrix.T @ self.variance @ matrix
        other.other_mean = other.other_mean @ matrix
        other.other_covariance = matrix.T @ other.other_covariance @ matrix

    def moment_under_marginal(self) -> np.ndarray:
        """Return the covariance of the scores among the records."""
        shares = self.sizes / self.sizes.sum()
        centred = self.scores - shares @ self.scores
        return centred.T * shares @ centred + np.tensordot(shares, self.variance, 1)

    def effective_parameters(self) -> float:
        """Return the number of scores that the records determine, more than their prior does."""
        return float(self.sizes @ np.sum(self.variance * self.other_covariance, axis=(1, 2)))

    def variance_penalty(self, other: "LabelScores") -> tuple[np.ndarray, np.ndarray]:
        """Return A and b of each label's penalty ½ sᵀAs − bᵀs, for the other side's variance."""
        linear = _times(other.variance, other.other_mean)
        sums, k = self.sums(np.hstack([linear, _packed(other.variance)])), linear.shape[1]
        return _unpacked(sums[:, k:], k), sums[:, :k]

    def inflation(self, other: "LabelScores") -> tuple[np.ndarray, np.ndarray]:
        """Return by how much the other side's variance raises each log-sum-exp, and `other_mean`.

        With the other label's variance V, mean m and covariance S, a cell's expected count rises
        by the share ½ (s − m)ᵀV(s − m) − ½ tr VS. That is a product of terms of the two labels.
        """
        variance, mean, k = other.variance, other.other_mean, self.scores.shape[1]
        linear = _times(variance, mean)
        constant = np.sum(mean * linear, 1) - np.sum(variance * other.other_covariance, (1, 2))
        theirs = np.column_stack([_packed(variance * (2 - np.eye(k))), -2 * linear, constant]) / 2
        own = np.column_stack([_products(self.scores), self.scores, np.ones(len(self.scores))])
        values = np.column_stack([np.ones(len(mean)), other.scores])
        _, means = _expectations(self.scores, self.sizes, other, values, own, theirs)
        return means[:, 0], means[:, 1:] - means[:, :1] * self.other_mean

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Add up values of the other side's labels, over each label's records."""
        return self.table.forward(np.ones(len(self.sizes)), values)

    def moments(self, other: "LabelScores") -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each label's log-sum-exp, and its mean and covariance of the other scores."""
        values, k = np.hstack([other.scores, _products(other.scores)]), self.scores.shape[1]
        logs, means = _expectations(self.scores, self.sizes, other, values)
        mean = means[:, :k]
        return logs, mean, _unpacked(means[:, k:], k) - mean[:, :, None] * mean[:, None]

    def improve(self, other: "LabelScores") -> None:
        """Take a Newton step for every label, halved until it improves the label's fit."""
        log_totals, self.other_mean, self.other_covariance = self.moments(other)
        prior = self.prior[:, None, None] * np.diag(self.scale**-2)
        information = self.sizes[:, None, None] * self.other_covariance
        penalty, linear = self.variance_penalty(other)
        penalty += prior
        linear += self.sums(other.scores) - _times(penalty, self.scores)
        linear -= self.sizes[:, None] * self.inflation(other)[1]
        slope = linear - self.sizes[:, None] * self.other_mean
        step = np.linalg.solve(information + penalty, slope[..., None])[..., 0]
        # The curvature leaves out the inflation, so a label can swing between two points.
        step[np.sum(slope * self.last_step, axis=1) < 0] /= 2
        self.last_step = step

        rises = self.log_total_change(step)
        reach = np.linalg.norm(other.scores / other.scale, axis=1).max()
        risky = np.flatnonzero(2 * reach * np.linalg.norm(step * other.scale, axis=1) > _SAFE_STEP)
        for _ in range(_MOST_HALVINGS):
            tried = step[risky]
            moved = self.scores[risky] + tried
            totals, _ = _expectations(moved, self.sizes[risky], other, other.scores[:, :0])
            rises[risky] = totals - log_totals[risky]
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
        slopes = by_label @ (self.other_covariance / 2)
        slopes += self.other_mean[:, None]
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


def with_offsets(
    x: np.ndarray, y: np.ndarray, offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return two factors whose product is ``x @ y.T + offsets``."""
    return np.column_stack([x, np.ones(len(x))]), np.column_stack([y, offsets])


def _expectations(
    scores: np.ndarray,
    sizes: np.ndarray,
    other: LabelScores,
    values: np.ndarray,
    *factors: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Run the kernel of that name for some labels, each in the precision that it needs."""
    left, right = with_offsets(scores, other.scores, other.levels)
    logs, means = np.empty(len(scores)), np.empty((len(scores), values.shape[1]))
    is_large = sizes > _MOST_FOR_SINGLE
    for rows, dtype in (is_large, np.float64), (~is_large, np.float32):
        if rows.any():
            own = (factors[0][rows], factors[1]) if factors else ()
            arrays = (array.astype(dtype) for array in (left[rows], right, values, *own))
            logs[rows], means[rows] = kernels.association.expectations(*arrays, threads=n_threads())
    return logs, means


def _products(scores: np.ndarray) -> np.ndarray:
    return _packed(scores[:, :, None] * scores[:, None])


def _packed(matrices: np.ndarray) -> np.ndarray:
    return matrices[:, *np.triu_indices(matrices.shape[1])]


def _unpacked(triangles: np.ndarray, k: int) -> np.ndarray:
    places = np.zeros((k, k), int)
    places[np.triu_indices(k)] = np.arange(triangles.shape[1])
    return triangles[:, np.maximum(places, places.T)]


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Multiply each label's vector by its own matrix."""
    return np.einsum("lij,lj->li", matrices, vectors)
