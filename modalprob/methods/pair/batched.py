"""Draw and decompose many dense tables at once, over a first axis."""

from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import numpy as np

from ...core.arrays import ratio
from ...core.blas import single_threaded_blas
from ...core.deferred import kernels

_BATCH = 2**18
# Past this many columns, LAPACK on the Gram matrix beats Jacobi's rotations.
_MOST_FOR_JACOBI = 12
# LAPACK finishes this many such tables before Numba has loaded.
_MOST_WITHOUT_KERNEL = 2000
# Up to this many rows and columns, BLAS's threads gain nothing and do not change the rounding.
_MOST_FOR_ONE_THREAD = 80
# Below this σ, a vector may be the constant's.
_LEAST_SIGMA = 1e-7
# Smaller tables are done before Numba has loaded, and larger ones need LAPACK's blocking.
_FEWEST_FOR_PIVOTS, _MOST_FOR_PIVOTS = 40, 400


class TableModes(NamedTuple):
    """σ over (draw, mode), features over (draw, label, mode), and each table's information."""

    sigma: np.ndarray
    f: np.ndarray
    g: np.ndarray
    information: np.ndarray


def tables_per_batch(n_cells: int) -> int:
    """Return how many tables of this size stay in the cache together."""
    return max(_BATCH // n_cells, 1)


def blas_for_batches(shape: tuple[int, int]) -> AbstractContextManager[None]:
    """Hold BLAS to one thread while LAPACK decomposes batches of small tables of this shape.

    On busy cores its threads wait for each other at every table, and Ctrl-C is not heard until the
    whole batch is done.
    """
    is_small = min(shape) > _MOST_FOR_JACOBI and max(shape) <= _MOST_FOR_ONE_THREAD
    return single_threaded_blas() if is_small else nullcontext()


def count_modes_above(
    tables: np.ndarray, sigma: float, regularize: tuple[float, float]
) -> np.ndarray:
    """Return how many modes of each table are stronger than `sigma`."""
    cdm = _cdm(*_margins(tables), regularize)[0]
    gram = cdm.mT @ cdm if cdm.shape[1] >= cdm.shape[2] else cdm @ cdm.mT
    if not _FEWEST_FOR_PIVOTS <= gram.shape[1] <= _MOST_FOR_PIVOTS:
        return np.count_nonzero(np.linalg.eigvalsh(gram) > sigma**2, axis=1)
    counts = np.empty(len(gram), np.int64)
    kernels.spectra.count_above(gram, sigma**2, counts)
    return counts


def decompose_all(
    tables: np.ndarray, n_modes: int, regularize: tuple[float, float], n_in_job: int = 0
) -> TableModes:
    """Return the top modes of each table. A label that a table lacks has f = 0 there.

    `n_in_job` counts the tables of all batches, which says whether a kernel is worth loading.
    """
    if tables.shape[1] < tables.shape[2]:
        sigma, g, f, information = decompose_all(
            tables.mT.copy(), n_modes, regularize[::-1], n_in_job
        )
        return TableModes(sigma, f, g, information)
    if tables.shape[2] <= _MOST_FOR_JACOBI and n_in_job > _MOST_WITHOUT_KERNEL:
        return _by_rotations(tables, n_modes, regularize)
    p, px, py = _margins(tables)
    information = np.maximum(_negentropy(p) - _negentropy(px) - _negentropy(py), 0)
    cdm, x_scale, y_scale = _cdm(p, px, py, regularize)
    squares, axes = np.linalg.eigh(cdm.mT @ cdm)
    top = slice(None, -n_modes - 1, -1)
    sigma, right = np.sqrt(np.maximum(squares[:, top], 0)), axes[..., top].copy()
    is_real = sigma > _LEAST_SIGMA
    f = cdm @ right * ratio(is_real, sigma)[:, None] * x_scale
    return TableModes(sigma, f, right * is_real[:, None] * y_scale.mT, information)


def _by_rotations(tables: np.ndarray, n_modes: int, regularize: tuple[float, float]) -> TableModes:
    (n, n_x, n_y), lifts = tables.shape, np.empty(tables.shape)
    out = np.empty((n, n_modes)), np.empty((n, n_x, n_modes)), np.empty((n, n_y, n_modes))
    kernels.jacobi.modes_of_tables(tables, tuple(map(float, regularize)), _LEAST_SIGMA, out, lifts)
    cells, logs = tables.reshape(n, -1), np.log(lifts, out=lifts).reshape(n, -1)  # vectorised here
    information = ratio(np.einsum("di,di->d", cells, logs), np.einsum("di->d", cells))
    return TableModes(*out, np.maximum(information, 0))


def _margins(tables: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return P, Px and Py, shaped to broadcast. Products with ones are quicker than short sums."""
    rows = tables.reshape(-1, tables.shape[2]) @ np.ones(tables.shape[2])
    rows = rows.reshape(len(tables), -1)
    scale = ratio(1.0, rows @ np.ones(rows.shape[1]))[:, None, None]
    return tables * scale, rows[..., None] * scale, np.einsum("dxy->dy", tables)[:, None] * scale


def _cdm(
    p: np.ndarray, px: np.ndarray, py: np.ndarray, regularize: tuple[float, float]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the CDMs, in place of `p`, and 1/√Q of the rows and of the columns."""
    p -= px * py
    scales = []
    for marginal, amount in zip((px, py), regularize, strict=True):
        if amount:
            present = marginal > 0
            marginal = marginal + present * amount / present.sum(axis=(1, 2), keepdims=True)
        scales.append(ratio(1.0, np.sqrt(marginal)))
        p *= scales[-1]
    return p, scales[0], scales[1]


def _negentropy(p: np.ndarray) -> np.ndarray:
    flat = p.reshape(len(p), -1)
    return np.einsum("di,di->d", flat, np.log(flat + 1e-300))
