"""Find values that differ by a hair on a coarse grid, such as prices of 9.99 and 10.00.

An edge between two such values would give the hundredth that parts them the weight of a whole
step of the grid. So bins treat them as equal.
"""

import numpy as np

# Values lie on a grid if there are this many records for each, on average.
_RECORDS_PER_VALUE = 5
# A heap spans at most this share of the values' interquartile range,
_WIDEST = 1 / 200
# and its neighbours are this many times its span away.
_ISOLATION = 10
# A few heaps may be chance, or ordinary values beside a far code, such as 9999. So there must be
# this many, and they must hold this share of the distinct values.
_FEWEST_HEAPS, _LEAST_SHARE = 3, 1 / 3


def merge_heaps(values: np.ndarray, n_records: int) -> np.ndarray:
    """Raise each of the distinct, rising `values` to the largest of its heap, if it is in one."""
    if not 2 * _FEWEST_HEAPS <= len(values) <= n_records / _RECORDS_PER_VALUE:
        return values
    widest = _WIDEST * (values[3 * len(values) // 4] - values[len(values) // 4])
    gaps = np.diff(values, prepend=-np.inf, append=np.inf)
    bounds = np.flatnonzero(gaps > widest)
    starts, stops = bounds[:-1], bounds[1:]
    spans, room = values[stops - 1] - values[starts], np.minimum(gaps[starts], gaps[stops])
    is_heap = (spans > 0) & (spans <= np.minimum(widest, room / _ISOLATION))
    run = np.repeat(np.arange(len(starts)), stops - starts)
    if np.count_nonzero(is_heap) < _FEWEST_HEAPS or is_heap[run].mean() < _LEAST_SHARE:
        return values
    return np.where(is_heap[run], values[stops - 1][run], values)


def merge_heaps_of_rows(ordered: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Merge the heaps of each sorted row, whose first `counts` values are present.

    Most series have none, so quick checks on all rows at once come first.
    """
    if counts.max() < 2 * _FEWEST_HEAPS * _RECORDS_PER_VALUE:
        return ordered
    places = (counts[:, None] - 2).clip(0) * np.arange(1, 8) // 8
    rows = np.arange(len(ordered))[:, None]
    if not (ordered[rows, places] == ordered[rows, places + 1]).any():
        return ordered
    is_first = np.ones(ordered.shape, bool)
    np.greater(ordered[:, 1:], ordered[:, :-1], out=is_first[:, 1:])
    n_values = is_first.sum(axis=1, dtype=np.int32)
    if not (is_grid := n_values * _RECORDS_PER_VALUE <= counts).any():
        return ordered
    values, starts = ordered[is_first], np.cumsum(n_values) - n_values
    widest = _WIDEST * (values[starts + 3 * n_values // 4] - values[starts + n_values // 4])
    gaps = np.diff(values, prepend=0)
    gaps[starts] = np.inf
    chosen = np.flatnonzero(is_grid & (np.minimum.reduceat(gaps, starts) <= widest))
    merged = ordered.copy() if chosen.size else ordered
    for i in chosen.tolist():
        row, is_new = merged[i, : counts[i]], is_first[i, : counts[i]]
        row[:] = merge_heaps(row[is_new], len(row))[np.cumsum(is_new) - 1]
    return merged
