"""Find a predictor that gives the target away."""

from typing import Any

import numpy as np

from ...core.arrays import ratio
from ...core.messages import DataWarning, listing, quote, warn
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
