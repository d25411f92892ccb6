"""Warn when the top modes describe accidents of a sparse table rather than its bulk."""

import numpy as np

from ..core.messages import DegenerateModesWarning, listing, plural, warn
from ..results.joint import Joint
from ..results.modes import Modes
from .sides import Side

_MODES_EXAMINED = 3
# A mode sits on a few rare symbols if, on either side, half of it falls on at most this many
# symbols, which between them hold at most this share of the records, and none of them ...
_FEW_SYMBOLS = 10
_SMALL_SHARE = 0.01
# ... has so many records that its profile is sure.
_SURE_COUNT = 500
# It sits on many rare symbols if half of it falls on over 20 symbols with under 5 records each.
_MANY_SYMBOLS = 20
SCANT_COUNT = 5

_SOME_GROUPS = "σ₁ is 1: the symbols fall into unconnected groups, which it only tells apart."
_REMEDY = (
    "To see the bulk of the data, pass {regularize} to shrink rare symbols, or min_count= to drop "
    "or pool them. If a variable is really a quantity, pass x_basis='spline' or y_basis='spline': "
    "integers are taken for labels."
)


def warn_if_degenerate(modes: Modes) -> None:
    """Name the symbols behind unconnected groups, or behind modes that rare symbols carry."""
    sides, sigma, joint = modes._sides, modes._sigma, modes.joint
    sample = modes._whole.sample if joint is None else joint._sample
    n_records, finding = (sample and sample.n_records) or 0, None
    if sigma[0] > 1 - 1e-6:
        finding = _SOME_GROUPS if joint is None else _unconnected_groups(joint)
    finding = finding or _rare_symbols(sides, sigma, n_records) or _scant_symbols(sides, n_records)
    if finding:
        is_plain = not any(side.regularize for side in sides)
        remedy = _REMEDY.format(regularize="regularize=1" if is_plain else "a larger regularize=")
        warn(f"{finding} {remedy}", DegenerateModesWarning)


def _unconnected_groups(joint: Joint) -> str | None:
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    table = joint._table
    rows, columns, _ = table.cells()
    size = sum(table.shape)
    links = sparse.coo_array((np.ones(len(rows)), (rows, columns + table.shape[0])), (size, size))
    _, group = connected_components(links, directed=False)
    x_group = group[: table.shape[0]]
    mass = np.bincount(x_group, table.margins[0])
    n_groups = int(np.count_nonzero(mass))
    if n_groups == 1:
        return None
    x = joint._alphabets[0]
    outside = x.labels[(x_group != np.argmax(mass)) & (table.margins[0] > 0)]
    return (
        f"The symbols fall into {n_groups:,} unconnected groups, which give "
        f"{plural(n_groups - 1, 'mode')} with σ = 1 that only tell the groups apart. Outside the "
        f"largest group, {x.name!r} has {listing(outside)}."
    )


def _rare_symbols(sides: tuple[Side, Side], sigma: np.ndarray, n_records: int) -> str | None:
    # The last modes of a small table must fall on its smallest symbols, so they say nothing.
    n_symbols = min(int(np.count_nonzero(side.marginal)) for side in sides)
    n_examined = min(_MODES_EXAMINED, max(1, n_symbols // 10))
    for side in sides:
        for mode, shares in enumerate(side.contributions(slice(n_examined)).T):
            top = np.argpartition(-shares, min(_FEW_SYMBOLS, len(shares)) - 1)[:_FEW_SYMBOLS]
            top = top[np.argsort(-shares[top])]
            running = np.cumsum(shares[top])
            top = top[: np.searchsorted(running, 0.5) + 1]
            mass = side.marginal[top]
            if (
                sigma[mode] > 1e-9
                and running[-1] >= 0.5
                and mass.sum() <= _SMALL_SHARE
                and mass.max() * n_records < _SURE_COUNT
            ):
                return (
                    f"Mode {mode + 1} sits on a few rare symbols of {side.alphabet.name!r}: "
                    f"{running[len(top) - 1]:.0%} of it is {listing(side.alphabet.labels[top])}, "
                    f"with {100 * mass.sum():.2g}% of the data."
                )
    return None


def _scant_symbols(sides: tuple[Side, Side], n_records: int) -> str | None:
    for side in sides:
        counts = side.marginal * n_records
        scant = (counts > 0) & (counts < SCANT_COUNT - 1e-6)
        if not side.regularize and np.count_nonzero(scant) > _MANY_SYMBOLS:
            share = side.contributions([0])[scant].sum()
            if share >= 0.5:
                return (
                    f"Mode 1 sits on rare symbols of {side.alphabet.name!r}: {share:.0%} of it is "
                    f"{np.count_nonzero(scant):,} symbols with under {SCANT_COUNT} records each, "
                    "which give a large σ even without any dependence."
                )
    return None
