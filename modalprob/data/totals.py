"""Find a table's own row and column of totals, which would silently halve every σ."""

from typing import Literal

import numpy as np

from ..core.arguments import check_choice
from ..core.messages import DataWarning, quote, warn
from .matrices import Matrix
from .table import Table, recoding

Totals = Literal["raise", "drop", "keep"]

_NOISE = 1e-6  # relative; covers tables that were added up in float32
_MOST_ROUNDING = 0.01  # the share by which rounded totals may be off, over the whole row


def without_totals(matrix: Matrix, totals: Totals) -> Matrix:
    """Refuse, drop or keep a row and a column that hold the sums of the others."""
    check_choice("totals", totals, ("raise", "drop", "keep"))
    if totals == "keep":
        return matrix
    found = [_find_totals(matrix.table, axis) for axis in (0, 1)]
    if found == [None, None]:
        return matrix
    if totals == "drop":
        kept = [
            np.delete(np.arange(size), [] if position is None else position)
            for size, position in zip(matrix.table.shape, found, strict=True)
        ]
        table = matrix.table.recode(*map(recoding, kept, matrix.table.shape))
        return Matrix(table, matrix.names, [matrix.labels_of(axis)[kept[axis]] for axis in (0, 1)])
    if _is_independent(matrix.table):  # there, any row with half the mass looks like the totals
        return matrix

    suspects = [
        f"{kind} {quote(matrix.labels_of(axis)[position])}"
        for axis, (kind, position) in enumerate(zip(("row", "column"), found, strict=True))
        if position is not None
    ]
    remedy = "Pass totals='drop' to leave totals out, or totals='keep' if these are real symbols."
    if len(suspects) == 2:
        raise ValueError(
            f"The {suspects[0]} and the {suspects[1]} hold the table's totals, which would halve "
            f"every σ. {remedy}"
        )
    warn(
        f"The {suspects[0]} is the sum of the others, like a table's totals, which would shrink "
        f"every σ. {remedy}",
        DataWarning,
    )
    return matrix


def _find_totals(table: Table, axis: int) -> int | None:
    own, other = table.margins[axis], table.margins[1 - axis]
    position = int(np.argmax(own))
    n_symbols = np.count_nonzero(own)
    if n_symbols < 3 or abs(2 * own[position] / table.total - 1) > _MOST_ROUNDING:
        return None
    *codes, values = table.cells()
    in_line = codes[axis] == position
    line = np.bincount(codes[1 - axis][in_line], values[in_line], len(other))
    excess = np.abs(2 * line - other)
    # Published tables round each cell and each total apart. Such errors add up like √n.
    slack = _NOISE * other + _rounding_unit(values) * np.sqrt(n_symbols)
    matches = (excess <= slack).all() and excess.sum() <= _MOST_ROUNDING * own[position]
    return position if matches else None


def _rounding_unit(values: np.ndarray) -> float:
    for decimals in range(5):
        if np.allclose(values, values.round(decimals), rtol=1e-9, atol=0):
            return 10.0**-decimals
    return 0.0


def _is_independent(table: Table) -> bool:
    rows, columns, values = table.cells()
    expected = table.margins[0][rows] / table.total * table.margins[1][columns]
    return np.allclose(values, expected, rtol=10 * _NOISE, atol=0)
