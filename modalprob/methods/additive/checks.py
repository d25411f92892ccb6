"""Find a predictor that gives the target away, and a fit that rests on a few records."""

from typing import Any

import numpy as np

from ...core.arrays import ratio
from ...core.messages import DataWarning, listing, quote, warn
from ...fit.degeneracy import Summand, check_owners
from ...inputs.records import AnyRecords, Records
from .gram import Gram

# A predictor determines the target if it leaves less than this share of its variance.
_UNEXPLAINED = 1e-3
_FEWEST_SPARE_RECORDS = 10


def check_leaks(fit: Any, sums: Gram, records: AnyRecords) -> None:
    """Warn of a predictor that determines the target; refuse it if it has the target's name."""
    leaks = [
        name
        for position, name in enumerate(fit.names)
        if _is_copy(records, position) or _determines(fit, sums, position)
    ]
    target = fit.recipe.target_name
    if target in leaks:
        raise ValueError(
            f"The target {quote(target)} is among its own predictors. Drop that column, or pass "
            "its name as the target."
        )
    if leaks:
        warn(
            f"The target {quote(target)}, as transformed, is determined by {listing(leaks)} alone. "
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


def _is_copy(records: AnyRecords, position: int) -> bool:
    """Compare the values, since a spline leaves out the outliers that may rule a linear target."""
    if not isinstance(records, Records) or not records.variables[-1].is_quantity:
        return False
    mine, target = records.variables[position].values, records.variables[-1].values
    return np.array_equal(mine[:100], target[:100]) and np.array_equal(mine, target)


def _determines(fit: Any, sums: Gram, position: int) -> bool:
    """Regress the transformed target on one predictor's raw columns, without a penalty."""
    cross = sums.block(position, -1)[:, :-1] @ fit.target.coefficients[:, 0] / fit.scale
    own = sums.block(position, position)
    if not fit.sides[position].is_smooth:
        slopes, rank = ratio(cross, own.diagonal()), np.count_nonzero(own.diagonal())
    else:
        slopes, _, rank, _ = np.linalg.lstsq(own, cross, 1e-12)
    n_spare = fit.n - rank
    is_tight = (1 - cross @ slopes) * fit.n < _UNEXPLAINED * n_spare
    return bool(is_tight and n_spare >= _FEWEST_SPARE_RECORDS)
