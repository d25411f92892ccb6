"""Read the design of a table whose rows, or columns, were sampled whole."""

import numpy as np

from ..core.messages import listing
from ..inputs.rows import TableRows
from ..sums.crosstab import Crosstab
from .design import Design, Sampling


def sampled_axis(table: Crosstab, sampling: Sampling) -> int | None:
    """Return the axis whose labels ``groups=`` names or groups, or None if it does neither."""
    if (groups := sampling.groups) is None:
        return None
    if not isinstance(groups, str):
        return 0 if _rows_of(table, 0).can_match(groups) else None
    if (axis := _axis_named(table, groups)) is None:
        return 0 if _rows_of(table, 0).knows(groups) else None
    variables = table.row_variables
    if groups in ("x", "y") or variables is None or groups not in variables:
        return axis
    if axis == 1 or not variables[groups].is_unique:
        raise ValueError(
            f"groups={groups!r} names both a dimension of the table and a variable of its rows. "
            f"For the variable, pass its values. For the dimension, pass groups={'xy'[axis]!r}."
        )
    return axis


def read_row_design(table: Crosstab, axis: int, sampling: Sampling) -> Design:
    """Make a record of each label that has mass, and put those into their groups and strata."""
    if unusable := [name for name in ("weights", "block") if name in sampling.given]:
        raise TypeError(
            f"{unusable[0]}= is for records, and cannot be used when a table's rows are the groups."
            + " For rows in a series, give each run of them one label in groups=."
            * (unusable[0] == "block")
        )
    rows, groups = _rows_of(table, axis), sampling.groups
    is_each_row = isinstance(groups, str) and _axis_named(table, groups) is not None
    keys = np.arange(len(rows.used)) if is_each_row else rows.labels(groups, "groups").codes
    strata = None if sampling.strata is None else rows.labels(sampling.strata, "strata")
    return Design.of(sampling, keys, strata)


def describe_choices(table: Crosstab) -> str:
    """Give a sentence on what ``groups=`` may be for a table."""
    x, y = table.dims
    names = [name for name in _rows_of(table, 0).names if name != x]
    return (
        f"If the table's rows or columns were sampled whole, pass groups={x!r} or groups={y!r}. "
        "For clusters of rows, pass a label for each row"
        + (f", or one of the names {listing(names, 10)}." if names else ".")
    )


def _axis_named(table: Crosstab, name: str) -> int | None:
    """Read a dimension's name, or "x" or "y", which never stand for variables of the rows."""
    return next((names.index(name) for names in (table.dims, ("x", "y")) if name in names), None)


def _rows_of(table: Crosstab, axis: int) -> TableRows:
    return table.rows(table.table.support[axis], axis)
