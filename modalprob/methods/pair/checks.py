"""Warn when the top modes of two variables reflect rare labels or outliers, not the bulk."""

from collections.abc import Sequence

import numpy as np

from ...core.deferred import scipy, sparse
from ...core.messages import DataWarning, DegenerateModesWarning, listing, plural, warn
from ...fit.degeneracy import SCANT_COUNT, SMALL_SHARE, check_few_records
from ...fit.sides import Side
from ...sums.burt import Burt
from ...sums.crosstab import Crosstab
from .fit import ModesFit

_MODES_EXAMINED = 3
# A few rare labels dominate a mode if, on either side, half of it falls on at most this many
# labels, which between them hold a `SMALL_SHARE` of the records, and none of which has so many
# records that its profile is sure.
_FEW_LABELS = 10
_SURE_COUNT = 500
# Of two labels, the rarer always makes the mode, and cannot be pooled or dropped.
_SURE_COUNT_OF_TWO = 50
# Many rare labels do if half of it falls on over 20 labels with under 5 records each.
_MANY_LABELS = 20
_SOME_GROUPS = (
    "σ₁ is 1: the labels fall into unconnected groups, and the first mode only tells them apart."
)
_REMEDY = (
    "To see the bulk of the data, pass {regularize} to shrink rare labels, or min_count= to drop "
    "or pool them."
)
_IF_QUANTITY = (
    " If a variable is really a quantity, pass x_basis='spline' or y_basis='spline': integers are "
    "taken for labels."
)


def check_table_modes(fit: ModesFit) -> None:
    """Name the labels behind unconnected groups, or behind modes that rare labels carry."""
    sides, n_records, finding = fit.sides, (fit.sample and fit.sample.n_records) or 0, None
    if fit.sigma[0] > 1 - 1e-6:
        finding = _SOME_GROUPS if fit.joint is None else _unconnected_groups(fit.joint)
    finding = finding or _few_rare_labels(sides, fit.sigma, n_records)
    finding = finding or _many_rare_labels(sides, n_records)
    if finding:
        penalty = "a larger regularize=" if fit.is_penalised else "regularize=1"
        is_of_records = fit.crosstab is None or fit.crosstab.given_rows is None
        remedy = _REMEDY.format(regularize=penalty) + (_IF_QUANTITY if is_of_records else "")
        warn(f"{finding} {remedy}", DegenerateModesWarning)


def check_smooth_modes(fit: ModesFit, burt: Burt) -> None:
    """Warn of too few records for the curves, and of a first mode that outliers make."""
    x_rank, y_rank = (side.rank for side in fit.sides)
    n_controls = fit.controls.rank if fit.controls else 0
    if x_rank + y_rank + n_controls >= burt.n_with_weight:
        further = f", and {n_controls:,} of the controls" * bool(n_controls)
        warn(
            f"With {plural(burt.n_with_weight, 'record')} for {x_rank} and {y_rank} features"
            f"{further}, σ₁ is 1 whatever the data. Use fewer knots, or 'linear'.",
            DegenerateModesWarning,
        )
    check_few_records(fit, burt, (0, 1))


def check_empty_lines(crosstab: Crosstab) -> None:
    """Warn of rows and columns without records, which a failed merge or filter leaves behind."""
    for alphabet, margin in zip(crosstab.alphabets, crosstab.table.margins, strict=True):
        if not margin.all():
            warn(
                f"The table is empty at {listing(alphabet.labels[margin == 0])} of "
                f"{alphabet.name!r}, whose features are set to 0. Pass min_count= to drop such "
                "labels.",
                DataWarning,
            )


def _unconnected_groups(crosstab: Crosstab) -> str | None:
    table = crosstab.table
    rows, columns, _ = table.cells()
    size = sum(table.shape)
    links = sparse.coo_array((np.ones(len(rows)), (rows, columns + table.shape[0])), (size, size))
    _, group = scipy.sparse.csgraph.connected_components(links, directed=False)
    x_group = group[: table.shape[0]]
    mass = np.bincount(x_group, table.margins[0])
    n_groups = int(np.count_nonzero(mass))
    if n_groups == 1:
        return None
    x = crosstab.alphabets[0]
    outside = x.labels[(x_group != np.argmax(mass)) & (table.margins[0] > 0)]
    return (
        f"The labels fall into {n_groups:,} unconnected groups, which give "
        f"{plural(n_groups - 1, 'mode')} with σ = 1 that only tell the groups apart. Outside the "
        f"largest group, {x.name!r} has {listing(outside)}."
    )


def _few_rare_labels(sides: Sequence[Side], sigma: np.ndarray, n_records: int) -> str | None:
    # The last modes of a small table must fall on its smallest labels, so they say nothing.
    n_labels = min(int(np.count_nonzero(side.marginal)) for side in sides)
    n_examined = min(_MODES_EXAMINED, max(1, n_labels // 10))
    for side in sides:
        sure = _SURE_COUNT if np.count_nonzero(side.marginal) > 2 else _SURE_COUNT_OF_TWO
        for mode, shares in enumerate(side.contributions(slice(n_examined)).T):
            top = np.argpartition(-shares, min(_FEW_LABELS, len(shares)) - 1)[:_FEW_LABELS]
            top = top[np.argsort(-shares[top])]
            running = np.cumsum(shares[top])
            top = top[: np.searchsorted(running, 0.5) + 1]
            mass = side.marginal[top]
            are_rare = mass.sum() <= SMALL_SHARE and mass.max() * n_records < sure
            if sigma[mode] > 1e-9 and running[-1] >= 0.5 and are_rare:
                return (
                    f"Mode {mode + 1} is dominated by a few rare labels of {side.alphabet.name!r}: "
                    f"{running[len(top) - 1]:.0%} of it comes from "
                    f"{listing(side.alphabet.labels[top])}, with {100 * mass.sum():.2g}% of the "
                    "data."
                )
    return None


def _many_rare_labels(sides: Sequence[Side], n_records: int) -> str | None:
    for side in sides:
        counts = side.marginal * n_records
        scant = (counts > 0) & (counts < SCANT_COUNT - 1e-6)
        if not side.regularize and np.count_nonzero(scant) > _MANY_LABELS:
            share = side.contributions([0])[scant].sum()
            if share >= 0.5:
                return (
                    f"Mode 1 is dominated by rare labels of {side.alphabet.name!r}: {share:.0%} of "
                    f"it comes from {np.count_nonzero(scant):,} labels with under {SCANT_COUNT} "
                    "records each, which give a large σ even without any dependence."
                )
    return None
