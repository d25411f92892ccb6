"""Tell the counts of a table in long form from survey weights.

Weights look like counts if they are whole numbers, and each record has a cell of labels to itself.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..core.messages import DataWarning, plural, warn
from .records import AnyRecords, Records


def are_counts(records: AnyRecords) -> bool:
    """Say whether the weights of these records look like counts."""
    if not records.is_weighted or records.total % 1:
        return False
    n_cells = math.prod(len(variable.alphabet) for variable in records.variables)
    return len(records) <= n_cells and not records.add_up(_are_not_counts)


def are_counts_by_series(weights: np.ndarray, labels: Sequence[np.ndarray]) -> np.ndarray:
    """Say so of many series. The arrays are over (series, record), and a gap has NaN labels."""
    codes = np.array(labels)
    in_order = np.take_along_axis(codes, np.lexsort(codes)[None], axis=-1)
    is_repeat = (in_order[..., 1:] == in_order[..., :-1]).all(axis=0)
    return ~(weights % 1).any(axis=1, where=~np.isnan(codes[0])) & ~is_repeat.any(axis=1)


def are_distinct_cells(records: Records[Any]) -> bool:
    """Say whether no two records have the same labels. Quantities have no cells."""
    if any(variable.is_quantity for variable in records.variables):
        return False
    cells = pd.DataFrame({i: variable.values for i, variable in enumerate(records.variables)})
    return not cells.duplicated().any()


def warn_of_counts(records: Records[Any]) -> None:
    """Warn if what a tool takes for survey weights looks like counts."""
    if are_counts(records) and np.ptp(records.masses):
        warn(
            f"The weights look like counts: they are whole numbers, one for each cell. Here they "
            f"are survey weights, so the sample is {plural(len(records), 'record')}, not "
            f"{records.total:,.0f}. Pass counts as a table, or repeat each record.",
            DataWarning,
        )


def _are_not_counts(records: Records[Any]) -> int:
    return int((records.masses % 1).any() or not are_distinct_cells(records))
