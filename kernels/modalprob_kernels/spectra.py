"""The eigenvalues of symmetric matrices so small that a call to LAPACK would cost more."""

import numpy as np

from .jit import kernel

_EPS = np.finfo(np.float64).eps
_MOST_STEPS = 60


@kernel
def eigenvalues(matrix: np.ndarray, size: int, values: np.ndarray, links: np.ndarray) -> None:
    """Put the eigenvalues of ``matrix[:size, :size]`` in `values`, largest first.

    Only the lower triangle is read. It is overwritten, and `links` is workspace.
    """
    _tridiagonalise(matrix, size, values, links)
    _diagonalise(values, links, size)
    for i in range(1, size):
        while i > 0 and values[i - 1] < values[i]:
            values[i - 1], values[i] = values[i], values[i - 1]
            i -= 1


@kernel
def _tridiagonalise(a: np.ndarray, size: int, diagonal: np.ndarray, links: np.ndarray) -> None:
    """Reflect each row, from the last, onto its subdiagonal. ``links[i]`` joins i and i + 1."""
    image = diagonal  # its first places are free until their rows' turn
    for row in range(size - 1, 0, -1):
        diagonal[row] = a[row, row]
        normal, length = a[row], 0.0
        for i in range(row):
            length += normal[i] * normal[i]
        link = -np.sqrt(length) if normal[row - 1] > 0 else np.sqrt(length)
        links[row - 1] = link
        if row == 1 or length < 1e-290:
            continue
        scale = 1 / (length - normal[row - 1] * link)
        normal[row - 1] -= link
        for i in range(row):
            total = a[i, i] * normal[i]
            for j in range(i):
                total += a[i, j] * normal[j]
                image[j] += a[i, j] * normal[i]
            image[i] = total
        overlap = 0.0
        for i in range(row):
            overlap += image[i] * normal[i]
        for i in range(row):
            image[i] = scale * (image[i] - scale * overlap / 2 * normal[i])
            for j in range(i + 1):
                a[i, j] -= normal[i] * image[j] + image[i] * normal[j]
    diagonal[0] = a[0, 0]


@kernel
def _diagonalise(diagonal: np.ndarray, links: np.ndarray, size: int) -> None:
    """Run shifted QR steps, which split the eigenvalues off the end one by one."""
    largest = 0.0
    for i in range(size):
        largest = max(largest, abs(diagonal[i]))
    negligible = _EPS * largest
    for last in range(size - 1, 0, -1):
        for _ in range(_MOST_STEPS):
            first = last
            while first > 0 and abs(links[first - 1]) > negligible:
                first -= 1
            if first == last:
                break
            # Wilkinson's shift: the eigenvalue of the last 2 × 2 block that is nearer its corner.
            half, square = (diagonal[last - 1] - diagonal[last]) / 2, links[last - 1] ** 2
            shift = diagonal[last] - square / (half + np.copysign(np.sqrt(half**2 + square), half))
            lead, bulge = diagonal[first] - shift, links[first]
            for i in range(first, last):
                radius = np.sqrt(lead * lead + bulge * bulge)
                cos, sin = lead / radius, bulge / radius
                if i > first:
                    links[i - 1] = radius
                turn = sin * (diagonal[i + 1] - diagonal[i]) + 2 * cos * links[i]
                diagonal[i] += sin * turn
                diagonal[i + 1] -= sin * turn
                lead = links[i] = cos * turn - links[i]
                if i + 1 < last:
                    bulge = sin * links[i + 1]
                    links[i + 1] *= cos


@kernel
def count_above(matrices: np.ndarray, threshold: float, counts: np.ndarray) -> None:
    """Count each symmetric matrix's eigenvalues above a threshold. The matrices are overwritten.

    By Sylvester's law they are as many as the positive pivots of the matrix less the threshold,
    which take a tenth of the time of the eigenvalues.
    """
    size = matrices.shape[1]
    for m in range(len(matrices)):
        a, counts[m] = matrices[m], 0
        for k in range(size - 1, -1, -1):
            pivot = a[k, k] - threshold
            counts[m] += pivot > 0
            pivot = pivot if pivot != 0 else -_EPS * threshold
            line = a[k]
            for i in range(k):
                row, factor = a[i], line[i] / pivot
                for j in range(i + 1):
                    row[j] -= factor * line[j]
