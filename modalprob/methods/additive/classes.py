"""What a target of classes has beyond its first mode: the other modes, and the softmax."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...core.blas import blas_for_matrices
from ...core.progress import Progress
from ...fit.sides import Side
from ...inputs.records import AnyRecords
from .gram import Gram
from .priors import Prior
from .smoothing import Coefficients, Problem, choose_smoothness, inverse_factor
from .softmax import Likelihood, fit_softmax
from .terms import standard_errors

# So many modes choose their own smoothness. Any others share that of the last of these.
_MOST_TUNED = 5


class Effects(NamedTuple):
    """Several sums of terms, one for each mode or class.

    `raw` has each term's coefficients, over (raw column, sum). `importance` is over (term, sum).
    """

    raw: Sequence[np.ndarray]
    importance: np.ndarray


class Classes(NamedTuple):
    """All K − 1 `modes`, with their `sigma` and the classes' `scores`, and the softmax's `logits`.

    A class without records has the intercept −∞. A class `is_separated` if the softmax makes no
    error about it on the fitted records. Logits sum to zero over three classes or more. Of two, the
    first has zeros and the second its log odds, whose standard `errors` are known for each term at
    its labels and then at a gap.
    """

    sigma: np.ndarray
    scores: np.ndarray
    modes: Effects
    intercepts: np.ndarray
    logits: Effects
    is_separated: np.ndarray
    converged: bool
    errors: Sequence[np.ndarray] | None


class FirstMode(NamedTuple):
    """The solution that the sums gave, from which a pass over the records goes on."""

    sums: Gram
    problem: Problem
    priors: Sequence[Prior]
    found: Coefficients


def fit_classes(
    first: FirstMode,
    sides: Sequence[Side],
    records: AnyRecords,
    record_weight: float,
    n: float,
    progress: Progress,
) -> Classes:
    """Find the later modes from the sums, and the softmax from the `n` records."""
    sums, problem, priors, _ = first
    with blas_for_matrices(len(sums.products)):
        coef, scores = _all_modes(first, n, progress)
        likelihood = Likelihood.of(records, sums, problem, record_weight)
        softmax = fit_softmax(likelihood, priors, n, progress)
    variances = np.sum(problem.covariance @ coef * coef, axis=0)
    targets = problem.features[-1].T @ sums.block(-1, -1) @ scores
    covariances = np.sum(problem.cross @ targets * coef, axis=0)
    sigma = np.minimum(covariances / np.sqrt(variances.clip(1e-300)), 1).clip(0)
    order = np.append(0, 1 + np.argsort(-sigma[1:], kind="stable"))

    seen, n_classes, errors = likelihood.loss.seen, len(scores) - 1, None
    logits = np.zeros((len(coef) + 1, n_classes))
    logits[-1], logits[:, seen] = -np.inf, softmax.coef
    if len(seen) == 2:  # their difference has twice the variance that the curvature gives
        logits[:, seen] -= logits[:, seen.min(), None]
        errors = standard_errors(
            sides, problem, np.sqrt(2) * inverse_factor(softmax.factor)[:, :-1]
        )

    def effects(coef: np.ndarray) -> Effects:
        return Effects(problem.raw_coefficients(coef), problem.importances(coef))

    return Classes(
        sigma=sigma[order],
        scores=scores[:-1, order] * np.isfinite(logits[-1, :, None]),
        modes=effects(coef[:, order]),
        intercepts=logits[-1],
        logits=effects(logits[:-1]),
        is_separated=np.isin(np.arange(n_classes), seen[likelihood.errors(softmax.coef) == 0]),
        converged=softmax.converged,
        errors=errors,
    )


def _all_modes(first: FirstMode, n: float, progress: Progress) -> tuple[np.ndarray, np.ndarray]:
    """Return each mode's coefficients of the predictors' features, and of the target's columns.

    A term that is flat in one mode may bend in the next, so each chooses its smoothness anew.
    """
    _, problem, priors, found = first
    coef, scores = [found.coef], [problem.features[-1] @ found.target]
    while len(found.target) > 1 and len(coef) < _MOST_TUNED:
        problem = problem.apart_from(found.target)
        found = problem.solve(choose_smoothness(problem, priors, n, progress)[0])
        coef.append(found.coef)
        scores.append(problem.features[-1] @ found.target)
    signs = np.where(problem.direction @ found.rival_targets < 0, -1, 1)
    rest = problem.features[-1] @ found.rival_targets * signs
    return np.column_stack([*coef, found.rivals * signs]), np.column_stack([*scores, rest])
