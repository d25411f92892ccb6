"""The canonical dependence matrix of a table, held in factored form."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core.arrays import is_small, ratio
from .partitions import PartitionedTable
from .table import Table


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
        """1/√Q in the units of the counts, and 0 for an empty symbol."""
        x, y = (ratio(self.table.total**-0.5, np.sqrt(q)) for q in self.metrics)
        return x, y

    @cached_property
    def roots(self) -> tuple[np.ndarray, np.ndarray]:
        """P/√Q."""
        (px, py), (qx, qy) = self.marginals, self.metrics
        return ratio(px, np.sqrt(qx)), ratio(py, np.sqrt(qy))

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
    """Add `regularize` times the mean marginal to each symbol that has any mass."""
    return marginal + (marginal > 0) * (regularize / np.count_nonzero(marginal))


def noise_edge(sizes: tuple[int, int], n: float) -> float:
    """Return about the σ₁ of n independent records, between spaces of these dimensions."""
    return float(np.sqrt(np.divide(sizes, n)).sum())
