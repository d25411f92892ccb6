"""All modes at once, by LAPACK's SVD of the dense CDM."""

import numpy as np

from ..core.deferred import scipy
from .operators import Operator
from .solution import Solution, Task, Triples, following

# Past this size, it pays to find only the top eigenvectors, one matrix at a time.
_MOST_FOR_ALL_VECTORS = 40


def solve_direct(operator: Operator, task: Task) -> Solution:
    """Take the SVD in coordinates that leave the constant features out.

    A plain SVD may return the constant as a mode with σ = 0. Two reflections move it to the first
    row and column, which are then cut off.
    """
    matrix = operator.to_dense()
    x_mirror, y_mirror = map(_mirror, operator.constants)
    inner = _reflect(y_mirror, _reflect(x_mirror, matrix)[1:].T)[1:].T
    left, sigma, right = np.linalg.svd(inner, full_matrices=False)
    k = task.n_modes
    left, right = _restore(x_mirror, left[:, :k]), _restore(y_mirror, right[:k].T)
    residuals = np.linalg.norm(matrix.T @ left - right * sigma[:k], axis=0)
    return Solution(Triples(sigma[:k], left, right, residuals), following(sigma, k))


def top_eigenpairs(matrices: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the `k` largest eigenvalues of each symmetric matrix, falling, and their vectors."""
    size = matrices.shape[1]
    if size <= _MOST_FOR_ALL_VECTORS or 3 * k > size:
        values, vectors = np.linalg.eigh(matrices)
    else:
        options = {"subset_by_index": (size - k, size - 1), "check_finite": False}
        found = [scipy.linalg.eigh(matrix, **options) for matrix in matrices]
        values, vectors = map(np.array, zip(*found, strict=True))
    return values[:, : -k - 1 : -1], vectors[..., : -k - 1 : -1]


def _mirror(constant: np.ndarray) -> np.ndarray:
    """Return the unit normal of the mirror that takes a positive unit column to the first axis."""
    normal = constant.copy()
    normal[0] += 1
    return normal / np.linalg.norm(normal)


def _reflect(normal: np.ndarray, block: np.ndarray) -> np.ndarray:
    return block - normal * (2 * normal.T @ block)


def _restore(normal: np.ndarray, block: np.ndarray) -> np.ndarray:
    return _reflect(normal, np.vstack([np.zeros(block.shape[1]), block]))
