"""The modes of many tiny tables, by one-sided Jacobi rotations.

One matrix is a chain of roots and divisions, each waiting for the last. So many matrices are
rotated in step, along a last axis of lanes that vectorises.
"""

import numpy as np

from .jit import kernel

_LANES = 64
_MOST_SWEEPS = 40
# Convergence is quadratic, so a sweep whose cosines are all below this leaves only rounding.
_LAST_SWEEP = 1e-7
# A column of a CDM whose squared length is below this is rounding error.
_VANISHED = 1e-28


@kernel
def modes_of_tables(
    tables: np.ndarray,
    regularize: tuple[float, float],
    least: float,
    out: tuple[np.ndarray, np.ndarray, np.ndarray],
    lifts: np.ndarray,
) -> None:
    """Fill σ, f and g, with zero features where σ ≤ `least`, and P/PxPy, which is 1 where P = 0."""
    (sigma, f, g), (_, n_rows, size) = out, tables.shape
    # For each column of the CDMs: that column, and then that of the rotation so far.
    work, sums = np.empty((size, n_rows + size, _LANES)), np.empty((3, _LANES))
    scales, squares = np.empty((n_rows + size, _LANES)), np.empty((size, _LANES))
    for start in range(0, len(tables), _LANES):
        stop = min(start + _LANES, len(tables))
        _load_cdms(tables[start:stop], regularize, work, scales, lifts[start:stop])
        for _ in range(_MOST_SWEEPS):
            n_skew = 0
            for p in range(size - 1):
                for q in range(p + 1, size):
                    n_skew += _rotate(work[p], work[q], n_rows, sums)
            if n_skew == 0:
                break
        squares[:] = 0
        for j in range(size):
            for i in range(n_rows):
                for lane in range(_LANES):
                    squares[j, lane] += work[j, i, lane] ** 2
        for at in range(start, stop):
            lane = at - start
            for mode in range(sigma.shape[1]):
                top = 0
                for j in range(1, size):
                    top = j if squares[j, lane] > squares[top, lane] else top
                value = sigma[at, mode] = np.sqrt(squares[top, lane])
                squares[top, lane], inverse = -1, 1 / value if value > least else 0.0
                for i in range(n_rows):
                    f[at, i, mode] = work[top, i, lane] * scales[i, lane] * inverse
                for i in range(n_rows, n_rows + size):
                    g[at, i - n_rows, mode] = work[top, i, lane] * scales[i, lane] * (inverse > 0)


@kernel
def _load_cdms(
    tables: np.ndarray,
    regularize: tuple[float, float],
    work: np.ndarray,
    scales: np.ndarray,
    lifts: np.ndarray,
) -> None:
    """Put CDMs over identities in `work`, and 1/√Q of the rows and the columns in `scales`."""
    n_lanes, n_rows, size = tables.shape
    work[:], totals, sums = 0, np.full(_LANES, 1e-300), np.zeros_like(scales)
    for j in range(size):
        work[j, n_rows + j] = 1
        for i in range(n_rows):
            for lane in range(n_lanes):
                work[j, i, lane] = tables[lane, i, j]
            for lane in range(_LANES):
                totals[lane] += work[j, i, lane]
                sums[i, lane] += work[j, i, lane]
                sums[n_rows + j, lane] += work[j, i, lane]
    _normalise(sums[:n_rows], totals, regularize[0], scales[:n_rows])
    _normalise(sums[n_rows:], totals, regularize[1], scales[n_rows:])
    for j in range(size):
        for i in range(n_rows):
            for lane in range(n_lanes):
                p, product = work[j, i, lane] / totals[lane], sums[i, lane] * sums[n_rows + j, lane]
                lifts[lane, i, j] = p / product if p > 0 else 1.0
                work[j, i, lane] = (p - product) * scales[i, lane] * scales[n_rows + j, lane]


@kernel
def _normalise(sums: np.ndarray, totals: np.ndarray, amount: float, scales: np.ndarray) -> None:
    n_present = np.zeros(_LANES)
    for i in range(len(sums)):
        for lane in range(_LANES):
            sums[i, lane] /= totals[lane]
            n_present[lane] += sums[i, lane] > 0
    for i in range(len(sums)):
        for lane in range(_LANES):
            metric = sums[i, lane] + amount / n_present[lane]
            scales[i, lane] = 1 / np.sqrt(metric) if sums[i, lane] > 0 else 0.0


@kernel
def _rotate(a: np.ndarray, b: np.ndarray, n_rows: int, sums: np.ndarray) -> int:
    """Make two columns orthogonal in every lane, and count the lanes that were far from it."""
    sums[:] = 0
    aa, bb, ab = sums[0], sums[1], sums[2]
    for i in range(n_rows):
        for lane in range(len(aa)):
            aa[lane] += a[i, lane] * a[i, lane]
            bb[lane] += b[i, lane] * b[i, lane]
            ab[lane] += a[i, lane] * b[i, lane]
    cos, sin, n_skew = aa, bb, 0
    for lane in range(len(aa)):
        half, square = (bb[lane] - aa[lane]) / 2, ab[lane] * ab[lane]
        is_real = (aa[lane] > _VANISHED) & (bb[lane] > _VANISHED)
        n_skew += is_real & (square > _LAST_SWEEP**2 * aa[lane] * bb[lane])
        tan = (
            ab[lane] * is_real / (half + np.copysign(np.sqrt(half * half + square) + 1e-150, half))
        )
        cos[lane] = 1 / np.sqrt(1 + tan * tan)
        sin[lane] = cos[lane] * tan
    for i in range(len(a)):
        for lane in range(len(aa)):
            first, second = a[i, lane], b[i, lane]
            a[i, lane] = cos[lane] * first - sin[lane] * second
            b[i, lane] = sin[lane] * first + cos[lane] * second
    return n_skew
