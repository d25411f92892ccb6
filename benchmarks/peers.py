"""What one would write without modalprob."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import prince
import pyarrow as pa
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, svds
from sklearn.utils.extmath import randomized_svd

TOLERANCES = (1e-1, 3e-2, 1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 1e-5, 1e-6)


def scipy_count(x: Any, y: Any) -> sparse.csr_array:
    """Count with pandas.factorize, or a categorical's own codes, and COO to CSR."""
    codes = [v.codes if isinstance(v, pd.Categorical) else pd.factorize(v)[0] for v in (x, y)]
    rows, columns = (own.astype(np.int32, copy=False) for own in codes)
    del codes
    return sparse.coo_array((np.ones(len(x)), (rows, columns))).tocsr()


def arrow_count(frame: Any) -> sparse.csr_array:
    """Encode the text of x and y with Arrow, a column on each thread, and count with SciPy."""

    def codes(name: str) -> np.ndarray:
        column = frame[name] if isinstance(frame, pa.Table) else pa.chunked_array(frame[name])
        chunks = column.dictionary_encode().unify_dictionaries().chunks
        return np.concatenate([chunk.indices for chunk in chunks])

    with ThreadPoolExecutor(2) as pool:
        rows, columns = pool.map(codes, "xy")
    return sparse.coo_array((np.ones(len(rows)), (rows, columns))).tocsr()


def polars_count(frame: Any) -> sparse.csr_array:
    """Do the same with Polars' categoricals."""
    frame = frame if isinstance(frame, pl.DataFrame) else pl.DataFrame(frame)
    codes = frame.select(
        pl.col(n).cast(pl.Categorical(pl.Categories.random())).to_physical() for n in "xy"
    )
    rows, columns = (codes[name].to_numpy().view(np.int32) for name in "xy")
    return sparse.coo_array((np.ones(len(rows)), (rows, columns))).tocsr()


TEXT_TO_TABLE = {"Arrow": arrow_count, "Polars": polars_count}
GROUP_BY = {
    "Polars": lambda frame: frame.lazy().group_by("x", "y").len().collect(),
    "DuckDB": lambda frame: (
        duckdb.sql("SELECT x, y, count(*) FROM frame GROUP BY ALL").arrow().read_all()
    ),
}


def dtm(counts: sparse.csr_array, dtype: type = np.float64) -> sparse.csr_array:
    """Divide by the roots of the margins."""
    rows, columns = (counts.sum(axis).astype(float).clip(1) ** -0.5 for axis in (1, 0))
    values = np.repeat(rows.astype(dtype), np.diff(counts.indptr))
    values *= counts.data
    values *= columns.astype(dtype)[counts.indices]
    return sparse.csr_array((values, counts.indices, counts.indptr), counts.shape)


def _operator(counts: sparse.csr_array, dtype: type = np.float64) -> LinearOperator:
    """Wrap the DTM, which spares the solver a copy of it."""
    matrix = dtm(counts, dtype)
    return LinearOperator(matrix.shape, matrix.dot, matrix.T.dot, matrix.dot, dtype, matrix.T.dot)


def scipy_sigma(
    counts: sparse.csr_array, n_modes: int, tol: float, solver: str, dtype: type = np.float64
) -> np.ndarray:
    """Find the modes of the sparse DTM with ``svds``, and drop the constant one."""
    steps = max(20 * n_modes, 300) if solver == "propack" else None
    operator = _operator(counts, dtype)
    _, sigma, _ = svds(operator, n_modes + 1, tol=tol, solver=solver, maxiter=steps, rng=0)
    return np.sort(sigma)[-2::-1]


def scanpy_pca(matrix: sparse.csr_array, n_modes: int, solver: str) -> None:
    """Run scanpy's PCA on a table that has been scaled already."""
    import anndata
    import scanpy

    scanpy.pp.pca(anndata.AnnData(sparse.csr_matrix(matrix)), n_comps=n_modes, svd_solver=solver)


def primme_sigma(counts: sparse.csr_array, n_modes: int, tol: float) -> np.ndarray:
    """Do likewise with PRIMME."""
    import primme

    return np.sort(primme.svds(_operator(counts), n_modes + 1, tol=tol)[1])[-2::-1]


def randomized_sigma(counts: sparse.csr_array, n_modes: int, n_iter: int) -> np.ndarray:
    """Do likewise with scikit-learn's randomised SVD."""
    spare = max(n_modes // 2, 32)
    fit = randomized_svd(dtm(counts), n_modes + 1, n_oversamples=spare, n_iter=n_iter)
    return fit[1][1:]


def prince_sigma(data: Sequence[Any], n_modes: int) -> np.ndarray:
    """Find the modes of a table, or of two columns, with prince's defaults."""
    table = data[0] if len(data) == 1 else pd.crosstab(*data)
    return np.sqrt(prince.CA(n_modes, random_state=0).fit(table).eigenvalues_)


# Each solver takes counts, a number of modes and a setting. Settings run from loose to strict.
SOLVERS: dict[str, tuple[Callable[..., np.ndarray], Sequence[Any]]] = {
    **{
        f"{solver.upper()} in {dtype.__name__}": (
            partial(scipy_sigma, solver=solver, dtype=dtype),
            TOLERANCES,
        )
        for dtype in (np.float32, np.float64)
        for solver in ("arpack", "propack")
    },
    "randomized_svd": (randomized_sigma, (4, 8, 16, 32, 64, 128, 256)),
}
if find_spec("primme"):
    SOLVERS["PRIMME"] = primme_sigma, TOLERANCES[2:]
