"""Read the design of a table whose rows, or columns, were sampled whole."""

import numpy as np

from ..inputs.rows import TableRows
from ..sums.crosstab import Crosstab
from .design import Design, Sampling


def sampled_axis(table: Crosstab, sampling: Sampling) -> int | None:
    """Return the axis whose labels ``groups=`` names or groups, or None if it does neither."""
    if (groups := sampling.groups) is None:
        return None
    if not isinstance(groups, str):
        return 0 if _rows_of(table, 0).can_match(groups) else None
    if groups in table.dims:
        return table.dims.index(groups)
    if _rows_of(table, 0).knows(groups):
        return 0
    return {"x": 0, "y": 1}.get(groups)


def read_row_design(table: Crosstab, axis: int, sampling: Sampling) -> Design:
    """Make a record of each label that has mass, and put those into their groups and strata."""
    if unusable := [name for name in ("weights", "block") if name in sampling.given]:
        raise TypeError(
            f"{unusable[0]}= is for records, and cannot be used when a table's rows are the groups."
            + " For rows in a series, give each run of them one label in groups=."
            * (unusable[0] == "block")
        )
    rows, groups = _rows_of(table, axis), sampling.groups
    is_each_row = isinstance(groups, str) and (groups in table.dims or not rows.knows(groups))
    keys = np.arange(len(rows.used)) if is_each_row else rows.labels(groups, "groups").codes
    strata = None if sampling.strata is None else rows.labels(sampling.strata, "strata")
    return Design.of(sampling, keys, strata)


def describe_choices(table: Crosstab) -> str:
    """Give a sentence on what ``groups=`` may be for a table."""
    x, y = table.dims
    return (
        f"If the table's rows or columns were sampled whole, pass groups={x!r} or groups={y!r}, "
        "or a label for each row."
    )


def _rows_of(table: Crosstab, axis: int) -> TableRows:
    variables = table.row_variables if axis == 0 else None
    used = table.table.support[axis]
    return TableRows(table.alphabets[axis], used, variables, table.sample.n_records)
