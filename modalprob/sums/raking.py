"""Marginals that are known from other data, and iterative proportional fitting to them."""

from typing import Any

import numpy as np

from ..core.arrays import ratio
from ..core.messages import listing
from ..inputs.features import by_label, read_features
from ..labels.alphabet import Alphabet
from .table import Table

_MOST_STEPS = 100_000
_STUCK_AFTER = 1024
_TOLERANCE = 1e-13


def read_marginal(
    data: Any, alphabet: Alphabet, margin: np.ndarray, role: str
) -> tuple[Alphabet, np.ndarray]:
    """Read probabilities or counts by label. Labels that only they have join the alphabet."""
    if data is None:
        return alphabet, margin / margin.sum()
    given = read_features(data, role, list(getattr(data, "dims", ())) or None)
    if given.values.shape[1] > 1 or not ((given.values >= 0).all() and given.values.any()):
        raise ValueError(f"{role} must be one distribution, as probabilities or counts.")
    if (labels := given.row_axis[1]) is not None:
        if alphabet.pooled is not None or alphabet.bins is not None:  # several labels share a code
            values = np.bincount(alphabet.require(labels), given.values[:, 0], len(alphabet))
            return alphabet, values / values.sum()
        alphabet = alphabet.extended(labels[given.values[:, 0] > 0])
    values = by_label(given, alphabet, role)[:, 0]
    if (lacking := np.isnan(values[: len(margin)]) & (margin > 0)).any():
        raise ValueError(
            f"{role} lacks {listing(alphabet.labels[: len(margin)][lacking])}, which have records."
        )
    values = np.nan_to_num(values)
    return alphabet, values / values.sum()


def rake(table: Table, alphabets: list[Alphabet], targets: list[np.ndarray]) -> np.ndarray:
    """Return the factor for each non-zero cell that gives the table these marginals."""
    matrix, (px, py) = table.to_scipy() / table.total, targets
    for axis, sums in enumerate((matrix @ (py > 0), (px > 0) @ matrix)):
        if (is_empty := (targets[axis] > 0) & (sums == 0)).any():
            raise ValueError(
                f"The marginal of {alphabets[axis].name!r} gives mass to "
                f"{listing(alphabets[axis].labels[is_empty])}, but the table has no records there "
                "to scale."
            )
    rows, columns, _ = table.cells()
    sums = matrix @ (py > 0)
    for step in range(1, _MOST_STEPS + 1):
        a = ratio(px, sums)
        b = ratio(py, a @ matrix)
        sums = matrix @ b
        if (np.abs(a * sums - px) <= _TOLERANCE * px).all():
            return a[rows] * b[columns]
        if step >= 8 and step & (step - 1) == 0:  # before the factors can overflow
            _refuse_unreachable(table, alphabets, targets, a, step)
    raise ValueError(
        f"Proportional fitting has not reached the marginals in {_MOST_STEPS:,} steps: the table's "
        "zeros very nearly rule them out. Pool rare labels."
    )


def _refuse_unreachable(
    table: Table, alphabets: list[Alphabet], targets: list[np.ndarray], a: np.ndarray, step: int
) -> None:
    """Raise if the rows that were scaled up most need more mass than their columns have."""
    (x, y), (px, py) = alphabets, targets
    rows, columns, _ = table.cells()
    order = np.argsort(-a, kind="stable")
    rank = np.argsort(order)
    first, last = np.full(table.shape[1], len(a) - 1), np.zeros(table.shape[1], int)
    used = (px[rows] > 0) & (py[columns] > 0)
    np.minimum.at(first, columns[used], rank[rows[used]])
    np.maximum.at(last, columns[used], rank[rows[used]])
    entering, leaving = np.bincount(first, py, len(a)), np.bincount(last, py, len(a))
    needed, offered = np.cumsum(px[order]), np.cumsum(entering)
    # Where the two are equal, other rows that share those columns would lose their cells.
    is_shared = np.cumsum(entering - leaving) > 1e-12
    is_unreachable = needed - offered > np.where(is_shared & (step >= _STUCK_AFTER), -1e-12, 1e-12)
    if is_unreachable.any():
        cut = np.argmax(np.where(is_unreachable, needed - offered, -np.inf))
        reason = "" if needed[cut] > offered[cut] + 1e-12 else ", which leaves none for other cells"
        raise ValueError(
            f"The table's zeros make it impossible to reach these marginals: in {x.name!r}, "
            f"{listing(x.labels[order[: cut + 1]])} should have {needed[cut]:.4g} of the mass, but "
            f"occur only with {listing(y.labels[(first <= cut) & (py > 0)])} of {y.name!r}, which "
            f"have {offered[cut]:.4g}{reason}."
        )
