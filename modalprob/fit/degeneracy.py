"""Warn when a few outliers, or the labels of a few records, make a mode."""

from collections.abc import Iterable

import numpy as np

from ..core.messages import DegenerateModesWarning, listing, plural, warn
from ..labels.days import are_times, from_days
from ..sums.burt import N_EXTREMES, Burt
from .pipeline import Fit
from .sides import Side

# Labels are rare if together they hold at most this share of the records, or each fewer than this.
SMALL_SHARE = 0.01
SCANT_COUNT = 5


def check_few_records(fit: Fit[Side], burt: Burt, active: Iterable[int], mode: int = 0) -> None:
    """Warn if a few outliers, or the labels of a few records, make the mode at this position."""
    if burt.n_with_weight < 10 * N_EXTREMES or fit.sigma[mode] <= 1e-9:
        return
    sides = {position: fit.sides[position] for position in active}
    variances = {i: _variance_of_feature(side, mode, burt, i) for i, side in sides.items()}
    for i, side in sides.items():
        if variances[i] < 0.5 * max(variances.values()):  # it has little part in the mode
            continue
        if i in burt.extremes:
            _check_outliers(side, mode, burt.extremes[i], burt.total * variances[i], burt.total)
        elif not (side.regularize or side.is_smooth):
            _check_labels_of_few_records(side, mode, burt.n_with_weight)


def _variance_of_feature(side: Side, mode: int, burt: Burt, position: int) -> float:
    if not side.is_smooth:
        return float(side.contributions([mode]).sum())
    coef, means = side.coefficients[:, mode], burt.marginal(position)
    return float(coef @ burt.block(position, position) @ coef - (means @ coef) ** 2)


def _check_outliers(
    side: Side, mode: int, extremes: np.ndarray, sum_of_squares: float, total: float
) -> None:
    values, weights = extremes[:, ~np.isnan(extremes[0])]
    shares = weights * side.at(values)[:, mode] ** 2 / sum_of_squares
    if (share := np.sort(shares)[-N_EXTREMES:].sum()) > 0.5 and weights.sum() <= 0.2 * total:
        worst, labels = values[[np.argmax(shares)]], side.alphabet.labels
        example, remedy = f"{worst[0]:g}", "Use the basis 'bins', or take logarithms or ranks first"
        if are_times(labels):
            example = str(from_days(worst, labels)[0]).removesuffix(" 00:00:00")
            remedy = "If those stand for an unknown time, make them NaT; otherwise take ranks first"
        warn(
            f"Mode {mode + 1} sits on outliers of {side.alphabet.name!r}: {min(share, 1):.0%} of "
            f"it is {plural(N_EXTREMES, 'record')}, such as {example}. {remedy}.",
            DegenerateModesWarning,
        )


def _check_labels_of_few_records(side: Side, mode: int, n_records: int) -> None:
    shares = side.contributions([mode])[:, 0]
    order = np.argsort(-shares)
    top = order[: np.searchsorted(np.cumsum(shares[order]), shares.sum() / 2) + 1]
    mass = side.marginal[top].sum()
    if mass <= SMALL_SHARE and round(mass * n_records) < SCANT_COUNT:
        warn(
            f"Mode {mode + 1} sits on rare labels of {side.alphabet.name!r}: over half of it is "
            f"{listing(side.alphabet.labels[top])}, with {100 * mass:.2g}% of the data. Pool such "
            "labels with others, or leave their records out.",
            DegenerateModesWarning,
        )
