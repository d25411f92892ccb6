"""Warn when a few outliers, rare labels or heavy records make a mode."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..core.messages import DegenerateModesWarning, listing, plural, quote, warn
from ..inputs.records import AnyRecords, Records
from ..inputs.variables import Variable
from ..labels.alphabet import Alphabet
from ..labels.days import are_times, from_days
from ..sums.burt import N_EXTREMES, Burt
from .pipeline import Fit
from .sides import Side

# Labels are rare if together they hold at most this share of the records, or each fewer than this.
SMALL_SHARE = 0.01
SCANT_COUNT = 5
# Records are few if they are at most this many, and at most this share of all. Half of a normal
# variable's variance comes from an eighth of its records.
_FEW_RECORDS, _FEW_SHARE = 20, 0.02


class Summand(NamedTuple):
    """One variable's part in the records' scores: a `side`'s feature of one `mode`, less `mean`."""

    side: Side
    mode: int = 0
    gap: float = 0.0
    mean: float = 0.0

    @property
    def reach(self) -> float:
        """The largest size that it has at a label, on the grid or at a gap."""
        values = np.append(self.side.features[:, self.mode], self.gap)
        return float(np.abs(values - self.mean).max())

    def at(self, values: np.ndarray) -> np.ndarray:
        """Evaluate it at codes or quantities."""
        return self.side.rearranged(np.array([self.mode]), 1).at(values, self.gap)[:, 0] - self.mean


class _Owner(NamedTuple):
    """A record's `part` of a sum of squares, and its `value` of the variable that adds the most."""

    part: float
    weight: float
    position: int
    value: Any


def check_few_records(fit: Fit[Side], burt: Burt, active: Iterable[int], mode: int = 0) -> bool:
    """Warn if outliers or rare labels make the mode at this position, and say whether they do."""
    if burt.n_with_weight < 10 * N_EXTREMES or fit.sigma[mode] <= 1e-9:
        return False
    sides = {position: fit.sides[position] for position in active}
    variances = {i: _variance_of_feature(side, mode, burt, i) for i, side in sides.items()}
    found = False
    for i, side in sides.items():
        if variances[i] < 0.5 * max(variances.values()):  # it has little part in the mode
            continue
        if i in burt.extremes:
            squares = burt.total * variances[i]
            found |= _check_outliers(side, mode, burt.extremes[i], squares, burt.total)
        elif not (side.regularize or side.is_smooth):
            found |= _check_labels_of_few_records(side, mode, burt.n_with_weight)
    return found


def check_owners(
    subject: str, terms: Mapping[int, Summand], variance: float, records: AnyRecords
) -> None:
    """Warn if a few records make half of the `variance` of a sum of terms.

    `terms` has one for the variables at some positions. Weights, or answers that are rare only
    together, hide such records from the sums, so this looks at the records themselves.
    """
    n, heaviest = len(records), 1.0
    if isinstance(records, Records) and records.weights is not None:
        n, heaviest = int(np.count_nonzero(records.weights)), records.weights.max()
    elif records.is_weighted:  # the root mean square of the few heaviest is at most this
        heaviest = np.sqrt((records.sample.sum_squared_weights or 0) / _FEW_RECORDS)
    n_few, squares = min(_FEW_RECORDS, int(_FEW_SHARE * n)), records.total * variance
    if n_few * heaviest * sum(term.reach for term in terms.values()) ** 2 <= squares / 2:
        return
    owners = sorted(records.add_up(partial(_largest_parts, terms, n_few)), reverse=True)[:n_few]
    shares = np.cumsum([owner.part for owner in owners]) / squares
    if shares[-1] <= 0.5:
        return
    count = int(np.searchsorted(shares, 0.5, "right")) + 1
    weight = sum(owner.weight for owner in owners[:count]) / records.total
    heavy = f", which have {100 * weight:.2g}% of the weight," * records.is_weighted
    variable = records.variables[owners[0].position]
    warn(
        f"{subject} is dominated by a few records: {count} of the {n:,}{heavy} make "
        f"{min(shares[count - 1], 1):.0%} of it. The most influential has "
        f"{variable.alphabet.name!r} = "
        f"{_show(variable.alphabet, owners[0].value, variable.is_smooth)}. Pool rare labels, "
        f"{'trim large weights, ' * records.is_weighted}or leave such records out.",
        DegenerateModesWarning,
    )


def _largest_parts(
    terms: Mapping[int, Summand], n_few: int, records: Records[Variable]
) -> list[_Owner]:
    def columns(rows: slice | np.ndarray) -> Iterable[np.ndarray]:
        return (term.at(records.variables[i].values[rows]) for i, term in terms.items())

    parts = records.masses * sum(columns(slice(None))) ** 2
    rows = np.argpartition(-parts, min(n_few, len(parts)) - 1)[:n_few]
    # The message quotes one value, so it passes over a term of several columns.
    is_single = [[records.variables[i].values.ndim == 1] for i in terms]
    positions = np.array(list(terms))[np.argmax(np.abs(list(columns(rows))) * is_single, axis=0)]
    values = (records.variables[i].values[row] for i, row in zip(positions, rows, strict=True))
    return list(map(_Owner, parts[rows], records.masses[rows], positions, values))


def _show(alphabet: Alphabet, value: Any, is_quantity: bool) -> str:
    if not is_quantity:
        return quote(alphabet.labels[value]) if value >= 0 else "nan"
    if are_times(alphabet.labels):
        return str(from_days(np.array([value]), alphabet.labels)[0]).removesuffix(" 00:00:00")
    return f"{value:g}"


def _variance_of_feature(side: Side, mode: int, burt: Burt, position: int) -> float:
    if not side.is_smooth:
        return float(side.contributions([mode]).sum())
    coef, means = side.coefficients[:, mode], burt.marginal(position)
    return float(coef @ burt.block(position, position) @ coef - (means @ coef) ** 2)


def _check_outliers(
    side: Side, mode: int, extremes: np.ndarray, sum_of_squares: float, total: float
) -> bool:
    values, weights = extremes[:, ~np.isnan(extremes[0])]
    shares = weights * side.at(values)[:, mode] ** 2 / sum_of_squares
    if (share := np.sort(shares)[-N_EXTREMES:].sum()) > 0.5 and weights.sum() <= 0.2 * total:
        example = _show(side.alphabet, values[np.argmax(shares)], True)
        remedy = "Use the basis 'bins', or take logarithms or ranks first"
        if are_times(side.alphabet.labels):
            remedy = "If those stand for an unknown time, make them NaT; otherwise take ranks first"
        warn(
            f"Mode {mode + 1} is dominated by outliers of {side.alphabet.name!r}: "
            f"{min(share, 1):.0%} of it comes from {plural(N_EXTREMES, 'record')}, such as "
            f"{example}. {remedy}.",
            DegenerateModesWarning,
        )
        return True
    return False


def _check_labels_of_few_records(side: Side, mode: int, n_records: int) -> bool:
    shares = side.contributions([mode])[:, 0]
    order = np.argsort(-shares)
    top = order[: np.searchsorted(np.cumsum(shares[order]), shares.sum() / 2) + 1]
    mass = side.marginal[top].sum()
    if mass <= SMALL_SHARE and round(mass * n_records) < SCANT_COUNT:
        warn(
            f"Mode {mode + 1} is dominated by rare labels of {side.alphabet.name!r}: over half of "
            f"it comes from {listing(side.alphabet.labels[top])}, with {100 * mass:.2g}% of the "
            "data. Pool such labels with others, or leave their records out.",
            DegenerateModesWarning,
        )
        return True
    return False
