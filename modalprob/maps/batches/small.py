"""The steps of a plain map in NumPy, for jobs that are done before the kernels have compiled.

Each function does what the kernel of its name does, and takes the same arguments.
"""

import sys
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np

from modalprob_kernels.levels import CATEGORICAL, MOST_LEVELS
from modalprob_kernels.threads import batches

from ...core.arrays import ratio
from ...core.deferred import kernels


def steps(is_small: bool) -> Any:
    """Return these functions, or else the kernels."""
    if is_small:
        return sys.modules[__name__]
    return SimpleNamespace(**vars(kernels.series) | vars(kernels.tables))


def gather(source: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """Copy rows."""
    out[:] = source[rows]


def drop_incomplete(x: np.ndarray, y: np.ndarray, weights: np.ndarray, counts: np.ndarray) -> None:
    """Put NaN in both rows where either has it, or the weight is zero, and count the rest."""
    if len(weights):
        x[weights == 0] = np.nan
    has_infinite, is_missing = (np.isinf(x) | np.isinf(y)).any(axis=1), np.isnan(x) | np.isnan(y)
    x[is_missing] = y[is_missing] = np.nan
    counts[:] = np.where(has_infinite, -1, np.sum(~is_missing, axis=1))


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
    """Give each value its quantile bin, or −1. Equal values go where their middle falls."""
    is_present = np.arange(values.shape[1]) < counts[:, None]
    mass = is_present * (weights if len(weights) else 1.0)
    is_step, through = ordered[:, 1:] > ordered[:, :-1], np.cumsum(mass, axis=1)
    is_first, is_last = (np.pad(is_step, [(0, 0), pad]) for pad in [(1, 0), (0, 1)])
    below = np.maximum.accumulate((through - mass) * is_first, axis=1)
    above = np.minimum.accumulate(np.where(is_last, through, through[:, -1:])[:, ::-1], axis=1)
    bins = ratio((below + above[:, ::-1]) / 2 * n_bins[:, None], through[:, -1:]) + 1e-9
    bins = np.minimum(np.floor(bins), n_bins[:, None] - 1)

    are_whole = ~(ordered > np.floor(ordered)).any(axis=1)
    are_labels = (n_bins == CATEGORICAL) | (are_whole & (is_step.sum(axis=1) < most_codes))
    is_first[:, 1:] &= are_labels[:, None] | (np.diff(bins) > 0)
    levels = np.cumsum(is_first, axis=1)
    n_levels[:] = np.where(levels[:, -1] < MOST_LEVELS, levels[:, -1] + 1, -1)
    levels = np.where(is_present, levels * (n_levels[:, None] > 0), -1)
    np.put_along_axis(codes, np.argsort(values, axis=1), levels, axis=1)


def decompose_all(
    x: np.ndarray,
    y: np.ndarray,
    y_rows: np.ndarray,
    weights: np.ndarray,
    shapes: np.ndarray,
    sigma: np.ndarray,
    information: np.ndarray,
    rarest: np.ndarray,
) -> None:
    """Fill `sigma`, the `rarest` level's probability, and `information` unless it is empty."""
    for shape, rows in _by_shape(shapes, x.size):
        tables = _count(x[rows], y[y_rows[rows]], weights[rows] if len(weights) else 1.0, shape)
        p, px, py = _probabilities(tables)
        rarest[rows] = np.minimum(px.min(axis=(1, 2)), py.min(axis=(1, 2)))
        if len(information):
            information[rows] = np.sum(p * np.log(ratio(p, px * py) + (p == 0)), (1, 2)).clip(0)
        found = _spectra(p, px, py)[:, : sigma.shape[1]]
        sigma[rows] = np.nan
        sigma[rows, : found.shape[1]] = found


def decompose_without_rare(
    x: np.ndarray,
    y: np.ndarray,
    y_rows: np.ndarray,
    weights: np.ndarray,
    shapes: np.ndarray,
    chosen: np.ndarray,
    fewest: int,
    most_share: float,
    sigma: np.ndarray,
) -> None:
    """Set σ₁ of the `chosen` tables to what it is without the levels of under `fewest` records."""
    for i in chosen:
        mass, pair = weights[i] if len(weights) else 1.0, (x[[i]], y[y_rows[[i]]])
        table = _count(*pair, mass, shapes[i])
        records = _count(*pair, np.where(mass % 1 == 0, mass, 1), shapes[i])
        least = np.minimum(records.sum(axis=1, keepdims=True), records.sum(axis=2, keepdims=True))
        if (bulk := table * (least >= fewest)).sum() >= (1 - most_share) * table.sum():
            top_sigmas(bulk, sigma[i : i + 1])


def top_sigmas(tables: np.ndarray, sigma: np.ndarray) -> None:
    """Fill `sigma` with σ₁ of each of a stack of tables."""
    sigma[: len(tables)] = np.nan_to_num(_spectra(*_probabilities(tables))[:, 0])


def _by_shape(shapes: np.ndarray, most_cells: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each shape with the rows that have it, as many at a time as have `most_cells`."""
    for shape in np.unique(shapes, axis=0):
        rows = np.flatnonzero((shapes == shape).all(axis=1))
        for part in batches(0, len(rows), max(most_cells // shape.prod(), 1)):
            yield shape, rows[part]


def _count(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray | float, shape: np.ndarray
) -> np.ndarray:
    cells = (np.arange(len(x))[:, None] * shape[0] + x) * shape[1] + y
    mass = np.broadcast_to(weights, x.shape)[x >= 0]
    return np.bincount(cells[x >= 0], mass, len(x) * shape.prod()).reshape(-1, *shape)


def _probabilities(tables: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    p = ratio(tables, tables.sum(axis=(1, 2), keepdims=True))
    return p, p.sum(axis=2, keepdims=True), p.sum(axis=1, keepdims=True)


def _spectra(p: np.ndarray, px: np.ndarray, py: np.ndarray) -> np.ndarray:
    """Return σ over (table, mode), with NaN for the modes that a table does not have."""
    sigma = np.linalg.svd(ratio(p - px * py, np.sqrt(px) * np.sqrt(py)), compute_uv=False)
    n_modes = np.minimum(np.count_nonzero(px, axis=1), np.count_nonzero(py, axis=2)) - 1
    return np.where(np.arange(sigma.shape[1]) < n_modes, sigma.clip(max=1), np.nan)
