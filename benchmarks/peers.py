"""What one would write without modalprob."""

import numpy as np
import pandas as pd
import prince
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, svds


def scipy_count(x: np.ndarray, y: np.ndarray) -> sparse.csr_array:
    """Count with pandas.factorize and COO to CSR."""
    codes = [pd.factorize(labels)[0].astype(np.int32) for labels in (x, y)]
    return sparse.coo_array((np.ones(len(x)), codes)).tocsr()


def scipy_sigma(counts: sparse.csr_array, n_modes: int, solver: str, tol: float) -> np.ndarray:
    """Find the modes of the sparse DTM with ``svds``, and drop the constant one."""
    dtm = counts.copy()
    dtm.data *= np.repeat(counts.sum(axis=1) ** -0.5, np.diff(counts.indptr))
    dtm.data *= (counts.sum(axis=0) ** -0.5)[counts.indices]
    transposed = dtm.T
    operator = LinearOperator(
        dtm.shape, dtm.dot, transposed.dot, dtm.dot, dtm.dtype, transposed.dot
    )  # spares svds a copy of the matrix
    steps = max(10 * n_modes, 300) if solver == "propack" else None
    _, sigma, _ = svds(operator, n_modes + 1, tol=tol, solver=solver, maxiter=steps, rng=0)
    return np.sort(sigma)[-2::-1]


def prince_sigma(x: pd.Series, y: pd.Series, n_modes: int, n_iter: int) -> np.ndarray:
    """Find the modes with pd.crosstab and prince's randomised SVD."""
    fit = prince.CA(n_modes, n_iter=n_iter, random_state=0).fit(pd.crosstab(x, y))
    return np.sqrt(fit.eigenvalues_)
