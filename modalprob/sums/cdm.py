"""The canonical dependence matrix of a table, held in factored form; and a table from its DTM."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..core.arrays import is_small, ratio
from ..core.messages import listing
from ..core.options import check_dense
from ..labels.indexes import lookup
from .matrices import Matrix
from .partitions import PartitionedTable, ScaledPartitions
from .products import ScaledTable
from .table import Table

_DTM_TOLERANCE = 1e-8


@dataclass(frozen=True, eq=False)
class Cdm:
    """B̃ = (P − Px Py) / √(Qx Qy), where Q is a marginal plus `regularize` times its mean.

    It equals ``diag(scales[0]) @ counts @ diag(scales[1]) - outer(*roots)``. Without
    regularisation the first term is the DTM and the roots are √Px and √Py.
    """

    table: Table | PartitionedTable
    regularize: tuple[float, float] = (0.0, 0.0)

    @cached_property
    def marginals(self) -> list[np.ndarray]:
        """Px and Py."""
        return [margin / self.table.total for margin in self.table.margins]

    @cached_property
    def metrics(self) -> list[np.ndarray]:
        """Qx and Qy."""
        return list(map(smoothed, self.marginals, self.regularize))

    @cached_property
    def scales(self) -> tuple[np.ndarray, np.ndarray]:
        """1/√Q in the units of the counts, and 0 for an empty label."""
        x, y = (ratio(self.table.total**-0.5, np.sqrt(q)) for q in self.metrics)
        return x, y

    @cached_property
    def roots(self) -> tuple[np.ndarray, np.ndarray]:
        """P/√Q."""
        (px, py), (qx, qy) = self.marginals, self.metrics
        return ratio(px, np.sqrt(qx)), ratio(py, np.sqrt(qy))

    def scaled_table(self, is_transposed: bool) -> ScaledTable | ScaledPartitions:
        """Return the first term, for products."""
        if isinstance(self.table, PartitionedTable):
            assert not is_transposed, "Partitions are counted the right way round."
            return ScaledPartitions(self.table, self.scales)
        return ScaledTable(self.table, self.scales, is_transposed)

    def uncentred(self) -> np.ndarray:
        """Return the first term as a dense matrix."""
        matrix = self.table.to_dense()
        matrix *= self.scales[0][:, None]
        matrix *= self.scales[1]
        return matrix

    def to_dense(self) -> np.ndarray:
        """Return B̃."""
        matrix = self.uncentred()
        matrix -= np.outer(*self.roots)
        return matrix

    def total_inertia(self) -> float:
        """Return Σσ²."""
        return float(self.inertias()[0].sum())

    def inertias(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the squared norm of each row and column of B̃. Each set sums to Σσ²."""
        if is_small(self.table.shape[0] * self.table.shape[1] // 16):
            squares = self.to_dense() ** 2
            return squares.sum(axis=1), squares.sum(axis=0)
        return self.table.inertias(self.scales, self.roots)


def smoothed(marginal: np.ndarray, regularize: float) -> np.ndarray:
    """Add `regularize` times the mean marginal to each label that has any mass."""
    return marginal + (marginal > 0) * (regularize / np.count_nonzero(marginal))


def noise_edge(sizes: tuple[int, int], n: float) -> float:
    """Return about the σ₁ of n independent records, between spaces of these dimensions."""
    return float(np.sqrt(np.divide(sizes, n)).sum())


def probabilities_from_dtm(matrix: Matrix, px: Any) -> np.ndarray:
    """Return P = √Px B √Py, where (1, √Px, √Py) is the top singular triple of B."""
    check_dense("The DTM", (4, *matrix.table.shape), "Keep the joint itself")
    dtm = matrix.table.to_dense()
    left, sigma, _ = np.linalg.svd(dtm, full_matrices=False)
    if abs(sigma[0] - 1) > _DTM_TOLERANCE:
        raise ValueError(f"This is not a DTM: its norm is {sigma[0]:.10g}, and must be 1.")
    top = left[:, sigma > 1 - _DTM_TOLERANCE]

    # A group of labels with a smaller norm would end up with no mass, although it has cells.
    stranded = (np.linalg.norm(top, axis=1) < 1e-13) & dtm.any(axis=1)
    if stranded.any():
        raise ValueError(
            "This is not a DTM: no singular vector for the value 1 is positive at "
            f"{listing(matrix.labels_of(0)[stranded])}."
        )
    if px is not None:
        root_x = _root_of_marginal(px, matrix)
        strays = np.linalg.norm(root_x - top @ (top.T @ root_x)) > _DTM_TOLERANCE**0.5
        if strays or not root_x[dtm.any(axis=1)].all():
            raise ValueError("px is not a marginal of any joint with this DTM.")
    elif top.shape[1] > 1:
        raise ValueError(
            f"The labels fall into {top.shape[1]} unconnected groups, and a DTM does not hold "
            "their masses. Pass px=."
        )
    else:
        root_x = np.abs(top[:, 0])
    return root_x[:, None] * dtm * (root_x @ dtm)


def _root_of_marginal(px: Any, matrix: Matrix) -> np.ndarray:
    px = px.to_series() if isinstance(px, xr.DataArray) else px
    px = pd.Series(px) if isinstance(px, dict) else px
    values = np.asarray(px, float)
    if values.shape != matrix.table.shape[:1] or not (values >= 0).all() or not values.any():
        raise ValueError(f"px must hold {matrix.table.shape[0]} probabilities, one for each row.")
    if isinstance(px, pd.Series) and matrix.labels[0] is not None:
        positions = lookup(px.index, matrix.labels_of(0))
        if (positions < 0).any():
            raise ValueError(f"px lacks the labels {listing(matrix.labels_of(0)[positions < 0])}.")
        values = values[positions]
    return np.sqrt(values / values.sum())
