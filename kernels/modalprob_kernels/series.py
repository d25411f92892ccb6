"""Turn many series at once into small codes. A series is a row, and NaN is a missing value."""

import numpy as np

from .jit import kernel
from .levels import CATEGORICAL, MOST_LEVELS

_TILE = 8


@kernel
def gather(source: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """Copy rows in tiles, which is quick whichever way `source` lies in memory."""
    length = source.shape[1]
    for start in range(0, length, _TILE):
        stop = min(start + _TILE, length)
        for i in range(len(rows)):
            row = rows[i]
            for t in range(start, stop):
                out[i, t] = source[row, t]


@kernel
def drop_incomplete(x: np.ndarray, y: np.ndarray, weights: np.ndarray, counts: np.ndarray) -> None:
    """Put NaN in both rows where either has it, or the weight is zero, and count the rest.

    `weights` has a row for each series, or none at all. An infinite value makes the count −1.
    """
    for i in range(len(x)):
        a, b, n_present, n_infinite = x[i], y[i], 0, 0
        if len(weights):
            for t in range(len(a)):
                a[t] = a[t] if weights[i, t] > 0 else np.nan
        for t in range(len(a)):
            is_present = (a[t] == a[t]) & (b[t] == b[t])
            n_present += is_present
            n_infinite += (abs(a[t]) == np.inf) | (abs(b[t]) == np.inf)
        if n_present < len(a):
            for t in range(len(a)):
                if np.isnan(a[t]) or np.isnan(b[t]):
                    a[t] = b[t] = np.nan
        counts[i] = -1 if n_infinite else n_present


@kernel
def quantise(
    values: np.ndarray,
    ordered: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
    n_bins: np.ndarray,
    most_codes: np.ndarray,
    codes: np.ndarray,
    n_levels: np.ndarray,
) -> None:
    """Give each value its quantile bin, or −1. `ordered` and `weights` are sorted by value.

    A series of at most `most_codes` different whole numbers is categorical, whatever its `n_bins`.
    More than `MOST_LEVELS` levels are reported as `n_levels` of −1.
    """
    edges = np.empty(MOST_LEVELS)
    for i in range(len(values)):
        row, run, out = values[i], ordered[i, : counts[i]], codes[i]
        if n_bins[i] == CATEGORICAL:
            n_edges = _distinct_edges(run, MOST_LEVELS, False, edges)
        else:
            n_edges = _distinct_edges(run, most_codes[i], True, edges)
            if n_edges < 0 and len(weights):
                n_edges = _weighted_edges(run, weights[i], n_bins[i], edges)
            elif n_edges < 0:
                n_edges = _quantile_edges(run, n_bins[i], edges)
        n_levels[i] = n_edges + 1 if n_edges >= 0 else -1
        # Comparing with every edge vectorises, where a binary search would mispredict.
        for t in range(len(row)):
            out[t] = -(row[t] != row[t])
        for edge in edges[: max(n_edges, 0)]:
            for t in range(len(row)):
                out[t] += row[t] > edge


@kernel
def _distinct_edges(run: np.ndarray, most: int, only_whole: bool, edges: np.ndarray) -> int:
    n_edges = 0
    for t in range(len(run)):
        if only_whole and run[t] != np.floor(run[t]):
            return -1
        if t > 0 and run[t] > run[t - 1]:
            if n_edges + 1 >= most:
                return -1
            edges[n_edges] = run[t - 1]
            n_edges += 1
    return n_edges


@kernel
def _quantile_edges(run: np.ndarray, n_bins: int, edges: np.ndarray) -> int:
    """Cut between distinct values, sending equal ones where the middle of their run falls."""
    n, n_edges = len(run), 0
    for cut in range(1, n_bins):
        start = stop = cut * n // n_bins
        while start > 0 and run[start - 1] == run[stop]:
            start -= 1
        while stop < n and run[stop] == run[start]:
            stop += 1
        n_below = start if (start + stop) * n_bins >= 2 * cut * n else stop
        if 0 < n_below < n and (n_edges == 0 or run[n_below - 1] > edges[n_edges - 1]):
            edges[n_edges] = run[n_below - 1]
            n_edges += 1
    return n_edges


@kernel
def _weighted_edges(run: np.ndarray, weights: np.ndarray, n_bins: int, edges: np.ndarray) -> int:
    bins_per_weight = n_bins / weights[: len(run)].sum()
    n_edges, previous, below, start = 0, 0, 0.0, 0
    while start < len(run):
        stop, mass = start, 0.0
        while stop < len(run) and run[stop] == run[start]:
            mass += weights[stop]
            stop += 1
        current = min(int((below + mass / 2) * bins_per_weight + 1e-9), n_bins - 1)
        if start > 0 and current > previous:
            edges[n_edges] = run[start - 1]
            n_edges += 1
        previous, below, start = current, below + mass, stop
    return n_edges
