"""Tell the counts of a table in long form from survey weights."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..core.messages import DataWarning, plural, warn
from .records import AnyRecords, Records

# Longer data is not searched. What Dask holds must be loaded for it.
_MOST_ROWS, _MOST_LOADED = 2_000_000, 100_000
# A variable with more different values for each row is a quantity or an identifier.
_MOST_VALUES_PER_ROW = 0.75
_FEWEST_CELLS = 4
# Rows that all differ say little, unless sampled ones would have so many pairs in the same cell.
_FEWEST_COINCIDENCES = 5


def look_like_counts(weights: np.ndarray, columns: Sequence[Any]) -> bool:
    """Say whether the weights are whole, and the rows fill the cells as no sample would.

    A long table has one row for each cell or, if it has further variables, the same number.
    """
    n_rows = len(weights)
    if n_rows > _MOST_ROWS or (weights % 1).any() or any(np.shape(c) != (n_rows,) for c in columns):
        return False
    codes = [pd.factorize(pd.Series(each), use_na_sentinel=False)[0] for each in columns]
    sizes = [int(each.max()) + 1 for each in codes]
    n_cells = math.prod(sizes)
    is_crowded = n_cells <= max(2 * n_rows, n_rows**2 / (2 * _FEWEST_COINCIDENCES))
    if not is_crowded or max(sizes) > _MOST_VALUES_PER_ROW * n_rows:
        return False
    cells = np.zeros(n_rows, np.int64)
    for each, size in zip(codes, sizes, strict=True):
        cells = cells * size + each
    listed, filled = (np.bincount(pd.factorize(each)[0]) for each in (cells, cells[weights > 0]))
    is_even = len(listed) >= _FEWEST_CELLS and (np.ptp(listed) == 0 or np.ptp(filled) == 0)
    return bool(filled.max() == 1 or is_even)


def are_counts(records: AnyRecords) -> bool:
    """Say whether the weights of these records look like counts."""
    most = _MOST_ROWS if isinstance(records, Records) else _MOST_LOADED
    if not records.is_weighted or records.total % 1 or len(records) > most:
        return False
    weights, *columns = map(np.concatenate, zip(*records.add_up(_as_arrays), strict=True))
    return look_like_counts(weights, columns)


def are_counts_by_series(weights: np.ndarray, labels: Sequence[np.ndarray]) -> np.ndarray:
    """Mark the series that have whole weights, and one record for each combination of labels.

    The arrays are over (series, record), and a gap has NaN labels.
    """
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
    if are_counts(records) and (finding := describe_counts(records.masses)):
        warn(finding, DataWarning)


def describe_counts(weights: np.ndarray) -> str | None:
    """Say what is lost if these counts are taken for survey weights. A mask loses nothing."""
    if not np.ptp(counts := weights[weights > 0]):
        return None
    return (
        f"The weights look like counts of a table in long form, but here they are survey weights, "
        f"so the sample is {plural(len(counts), 'record')}, not {counts.sum():,.0f}. If they are "
        "counts, repeat the rows instead, as in frame.loc[frame.index.repeat(counts)]."
    )


def _as_arrays(records: Records[Any]) -> list[list[np.ndarray]]:
    return [[records.masses, *(variable.values for variable in records.variables)]]
