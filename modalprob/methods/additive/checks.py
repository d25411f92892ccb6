"""Warn of what is doubtful in an additive fit, such as a predictor that gives the target away."""

from typing import Any

import numpy as np

from ...core.arrays import ratio
from ...core.messages import ConvergenceWarning, DataWarning, listing, quote, warn
from ...fit.degeneracy import Summand, check_owners
from ...inputs.records import AnyRecords, Records
from .gram import Gram
from .search import pair_name
from .smoothing import orthonormal_features

# A predictor determines the target if it leaves less than this share of its variance.
_UNEXPLAINED = 1e-3
_FEWEST_SPARE_RECORDS = 10
_FEWEST_IN_CLASS = 1.5


def check_leaks(fit: Any, sums: Gram, records: AnyRecords) -> None:
    """Warn of a predictor that determines the target; refuse it if it has the target's name."""
    scores = _scores_of_target(fit, sums)
    leaks = [
        name
        for position, name in enumerate(fit.recipe.names)
        if _is_copy(records, position) or _determines(fit, sums, position, scores)
    ]
    target = fit.recipe.target_name
    if target in leaks:
        raise ValueError(
            f"The target {quote(target)} is among its own predictors. Drop that column, or pass "
            "its name as the target."
        )
    if leaks:
        warn(
            f"The target {quote(target)} is determined by {listing(leaks)} alone, almost exactly. "
            "If that is a copy of the target or was computed from it, leave it out.",
            DataWarning,
        )


def check_spread(fit: Any, sums: Gram, records: AnyRecords) -> None:
    """Warn if a few records make half of the variance of the sum of the terms."""
    if fit.is_mostly_noise:  # then it does not matter which records make it
        return
    pairs = zip(fit.sides, fit.terms, strict=False)
    terms = dict(enumerate(Summand(side, gap=term.gap_effect) for side, term in pairs))
    coef = np.concatenate([np.append(t.side.coefficients, t.gap) for t in terms.values()])
    variance = coef @ sums.products[: len(coef), : len(coef)] @ coef / sums.total
    check_owners("The sum of the terms", terms, variance, records)


def check_pairs(fit: Any) -> None:
    """Warn of the pairs that were listed, but left out."""
    recipe = fit.recipe
    if isinstance(recipe.interactions, int):
        return
    kept, names = [pair.positions for pair in recipe.pairs], recipe.names
    lost = [pair_name(names[i], names[j], ()) for i, j in recipe.interactions if (i, j) not in kept]
    if lost:
        warn(
            f"These pairs did not help on held-out records, and are left out: {listing(lost, 30)}.",
            DataWarning,
        )


def check_classes(fit: Any, records: AnyRecords) -> None:
    """Warn of classes whose probabilities the records cannot settle."""
    if (classes := fit.classes) is None:
        return
    labels, counts = fit.target.alphabet.labels, fit.target.marginal * fit.n
    if not fit.recipe.has_counts:
        counts = np.minimum(counts, records.add_up(_count_classes))
    if (is_lone := (counts > 0) & (counts < _FEWEST_IN_CLASS)).any():
        warn(
            "These classes have only one record, or no more weight than one, so their "
            f"probabilities are little more than guesses: {listing(labels[is_lone])}. Merge them "
            "with other classes, or leave their records out.",
            DataWarning,
        )
    if (is_separated := classes.is_separated & ~is_lone).any():
        warn(
            f"The predictors separate these classes perfectly: {listing(labels[is_separated])}. "
            "So the prior, and not the data, decides how near 0 and 1 their probabilities are. If "
            "you did not expect this, look for a column that gives the class away.",
            DataWarning,
        )
    if not classes.converged:
        warn("The softmax of the classes had not settled when it stopped.", ConvergenceWarning)


def _count_classes(records: Records[Any]) -> np.ndarray:
    target = records.variables[-1]
    return np.bincount(target.values, records.masses > 0, len(target.alphabet))


def _is_copy(records: AnyRecords, position: int) -> bool:
    """Compare the values, since a spline leaves out the outliers that may rule a linear target."""
    if not isinstance(records, Records) or not records.variables[-1].is_quantity:
        return False
    mine, target = records.variables[position].values, records.variables[-1].values
    return np.array_equal(mine[:100], target[:100]) and np.array_equal(mine, target)


def _scores_of_target(fit: Any, sums: Gram) -> np.ndarray:
    """Return the transformed target, or every score of classes, over (raw column, score)."""
    if fit.target.is_smooth:
        return np.vstack([fit.target.coefficients / fit.scale, 0])
    return orthonormal_features(sums.block(-1, -1))


def _determines(fit: Any, sums: Gram, position: int, scores: np.ndarray) -> bool:
    """Regress the target's `scores` on one predictor's raw columns, without a penalty."""
    cross = sums.block(position, -1) @ scores
    own = sums.block(position, position)
    if not fit.sides[position].is_smooth:
        slopes, rank = ratio(cross, own.diagonal()[:, None]), np.count_nonzero(own.diagonal())
    else:
        slopes, _, rank, _ = np.linalg.lstsq(own, cross, 1e-12)
    n_spare = fit.n - rank
    is_tight = (1 - np.sum(cross * slopes, axis=0).min()) * fit.n < _UNEXPLAINED * n_spare
    return bool(is_tight and n_spare >= _FEWEST_SPARE_RECORDS)
