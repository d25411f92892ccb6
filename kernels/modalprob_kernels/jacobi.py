"""Singular values and vectors of many tiny matrices, by one-sided Jacobi rotations.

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
def right_singular(matrices: np.ndarray, sigma: np.ndarray, vectors: np.ndarray) -> None:
    """Fill the top values, over (matrix, mode), and right vectors, over (matrix, column, mode)."""
    _, n_rows, size = matrices.shape
    # For each column of the matrices: that column, and then that of the rotation so far.
    work, sums = np.empty((size, n_rows + size, _LANES)), np.empty((3, _LANES))
    squares = np.empty(size)
    for start in range(0, len(matrices), _LANES):
        n_lanes = min(_LANES, len(matrices) - start)
        work[:] = 0
        for j in range(size):
            work[j, n_rows + j] = 1
            for i in range(n_rows):
                for lane in range(n_lanes):
                    work[j, i, lane] = matrices[start + lane, i, j]
        for _ in range(_MOST_SWEEPS):
            n_skew = 0
            for p in range(size - 1):
                for q in range(p + 1, size):
                    n_skew += _rotate(work[p], work[q], n_rows, sums)
            if n_skew == 0:
                break
        for lane in range(n_lanes):
            for j in range(size):
                total = 0.0
                for i in range(n_rows):
                    total += work[j, i, lane] ** 2
                squares[j] = total
            for mode in range(sigma.shape[1]):
                top = np.argmax(squares)
                sigma[start + lane, mode], squares[top] = np.sqrt(squares[top]), -1
                for i in range(size):
                    vectors[start + lane, i, mode] = work[top, n_rows + i, lane]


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
