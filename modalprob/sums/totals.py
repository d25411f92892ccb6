"""Find a table's own row and column of totals, which would silently halve every σ."""

from typing import Literal

import numpy as np

from ..core.arguments import check_choice
from ..core.arrays import recoding
from ..core.messages import DataWarning, quote, warn
from ..labels.indexes import named_like_totals
from .matrices import Matrix
from .table import Table

Totals = Literal["raise", "drop", "keep"]

_NOISE = 1e-6  # relative; covers tables that were added up in float32
# The share by which rounded totals may be off, over the whole row. Whole percents are far off, but
# so might any row be, so the wide margin needs a second sign: a column to match, or 'drop'.
_NARROW, _WIDE = 0.01, 0.15
# With fewer units of rounding than this in the whole table, a rough match is mere chance.
_FEWEST_UNITS = 300


def without_totals(matrix: Matrix, totals: Totals) -> Matrix:
    """Find a row and a column that hold the sums of the others, and do as `totals` says."""
    check_choice("totals", totals, ("raise", "drop", "keep"))
    if totals == "keep":
        return matrix
    found = [_find_totals(matrix.table, axis, _WIDE) for axis in (0, 1)]
    if found != [None, None] and totals == "raise":
        is_coarse = matrix.table.total < _FEWEST_UNITS * _rounding_unit(matrix.table.csr.values)
        closely = [_find_totals(matrix.table, axis, _NARROW) for axis in (0, 1)]
        if None in found or (is_coarse and closely == [None, None]):
            found = closely
    # In a part of a larger table, the totals exceed the sum of the others. Their names show them.
    named = _with_named_totals(matrix, found)
    is_cut, found = named != found, named
    if found == [None, None]:
        if totals == "drop":
            warn("totals='drop' dropped nothing: no row or column sums the others.", DataWarning)
        return matrix
    if totals == "drop":
        kept = [
            np.delete(np.arange(size), [] if position is None else position)
            for size, position in zip(matrix.table.shape, found, strict=True)
        ]
        table = matrix.table.recode(*map(recoding, kept, matrix.table.shape))
        labels = [matrix.labels_of(axis)[kept[axis]] for axis in (0, 1)]
        return matrix._replace(table=table, labels=labels)
    if _is_independent(matrix.table):  # there, any row with half the mass looks like the totals
        return matrix

    suspects = [
        f"{kind} {quote(matrix.labels_of(axis)[position])}"
        for axis, (kind, position) in enumerate(zip(("row", "column"), found, strict=True))
        if position is not None
    ]
    remedy = (
        "Pass mp.Joint.from_table(table, totals='drop') in place of the table to leave totals out, "
        "or the same with totals='keep' if these are real labels."
    )
    lines = "The " + " and the ".join(suspects)
    if is_cut:
        finding = "look like totals of a larger table"
    elif len(suspects) == 1:
        finding = "is the sum of the others, like a table's totals, which would shrink every σ"
    else:
        raise ValueError(f"{lines} hold the table's totals, which would halve every σ. {remedy}")
    warn(f"{lines} {finding}. {remedy}", DataWarning)
    return matrix


def check_long_form(matrix: Matrix) -> None:
    """Warn of totals among weighted records, which are then a table in long form."""
    found = [_find_totals(matrix.table, axis, _NARROW) for axis in (0, 1)]
    found = [None, None] if None in found else found  # one alone may be chance
    found = _with_named_totals(matrix, found)
    if found != [None, None] and not _is_independent(matrix.table):
        labels = [
            f"{quote(matrix.labels_of(axis)[at])} of {matrix.names[axis]!r}"
            for axis, at in enumerate(found)
            if at is not None
        ]
        warn(
            f"The weights of {' and '.join(labels)} look like totals of the others, which would "
            "shrink every σ. If they are, leave those records out.",
            DataWarning,
        )


def _with_named_totals(matrix: Matrix, found: list[int | None]) -> list[int | None]:
    return [_find_named_totals(matrix, i) if at is None else at for i, at in enumerate(found)]


def _find_named_totals(matrix: Matrix, axis: int) -> int | None:
    """Find a line that has the name of a total, and in each cell at least the sum of the others."""
    margins = matrix.table.margins
    if (labels := matrix.labels[axis]) is None or len(labels) < 3:
        return None
    if margins[axis].max() < (0.5 - _NARROW) * matrix.table.total:
        return None
    position = int(np.argmax(margins[axis]))
    if not len(named_like_totals(labels[[position]])):
        return None
    is_enough = 2 * _line(matrix.table, axis, position) >= (1 - _NARROW) * margins[1 - axis]
    return position if is_enough.all() else None


def _line(table: Table, axis: int, position: int) -> np.ndarray:
    *codes, values = table.cells()
    in_line = codes[axis] == position
    return np.bincount(codes[1 - axis][in_line], values[in_line], table.shape[1 - axis])


def _find_totals(table: Table, axis: int, margin: float) -> int | None:
    sums, other = table.margins[axis], table.margins[1 - axis]
    position = int(np.argmax(sums))
    n_labels = np.count_nonzero(sums)
    if n_labels < 3 or abs(2 * sums[position] / table.total - 1) > margin:
        return None
    excess = np.abs(2 * _line(table, axis, position) - other)
    # Published tables round each cell and each total apart. Such errors add up like √n.
    slack = _NOISE * other + _rounding_unit(table.csr.values) * np.sqrt(n_labels)
    matches = (excess <= slack).all() and excess.sum() <= margin * sums[position]
    return position if matches else None


def _rounding_unit(values: np.ndarray) -> float:
    for decimals in range(5):
        if np.allclose(values, values.round(decimals), rtol=1e-9, atol=0):
            step = np.gcd.reduce(np.rint(np.minimum(values, 1e14) * 10**decimals).astype(np.int64))
            return np.gcd(step, 10**6) / 10**decimals  # such as 1, 5, 10 or 0.5
    return 0.0


def _is_independent(table: Table) -> bool:
    rows, columns, values = table.cells()
    expected = table.margins[0][rows] / table.total * table.margins[1][columns]
    return np.allclose(values, expected, rtol=10 * _NOISE, atol=0)
