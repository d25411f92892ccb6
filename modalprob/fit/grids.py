"""Each variable as a linear image of white noise, which needs no p × p matrix."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..inputs.fields import Grid
from ..solvers.whitening import COLLINEAR, inverse_root
from ..sums.cdm import ratio


@dataclass(frozen=True, eq=False)
class Space:
    """x = mean + loadings @ z, where z = whitener.T @ (x − mean) has identity covariance."""

    grid: Grid
    mean: np.ndarray
    loadings: np.ndarray
    whitener: np.ndarray

    def __post_init__(self) -> None:
        # BLAS rounds by the order in memory. In a file's order, a loaded fit agrees to the bit.
        for name in ("loadings", "whitener"):
            object.__setattr__(self, name, np.ascontiguousarray(getattr(self, name)))

    @classmethod
    def of_covariance(cls, grid: Grid, mean: np.ndarray, covariance: np.ndarray) -> Self:
        """Whiten a covariance."""
        whitener = inverse_root(
            covariance, invariant=True, noise=_rounding(grid, mean, np.sqrt(np.diag(covariance)))
        )
        return cls(grid, mean, covariance @ whitener, whitener)

    @classmethod
    def of_samples(
        cls, grid: Grid, mean: np.ndarray, centred: np.ndarray
    ) -> tuple[Self, np.ndarray]:
        """Whiten samples by their SVD. Also returns their z, divided by √(n − 1)."""
        lengths = np.linalg.norm(centred, axis=0)
        axes, sizes, scores = np.linalg.svd(ratio(centred, lengths).T, full_matrices=False)
        spread = lengths[:, None] / np.sqrt(len(centred) - 1)
        noise = ratio(_rounding(grid, mean, spread[:, 0]), spread[:, 0])
        real = sizes**2 > np.maximum(COLLINEAR * sizes[0] ** 2, noise**2 @ axes**2)
        axes, sizes = axes[:, real], sizes[real]
        return cls(grid, mean, axes * sizes * spread, ratio(axes / sizes, spread)), scores[real].T

    @property
    def rank(self) -> int:
        """The number of independent features."""
        return self.loadings.shape[1]

    def ridged(self, ridge: float, areas: np.ndarray | None) -> np.ndarray:
        """Return weights W that span all useful features, with Wᵀ(Λ + ridge / areas)W = I."""
        if ridge == 0:
            return self.whitener
        roots = 1.0 if areas is None else np.sqrt(areas)[:, None]
        axes, sizes, _ = np.linalg.svd(roots * self.loadings, full_matrices=False)
        return roots * axes / np.sqrt(sizes**2 + ridge)


def _rounding(grid: Grid, mean: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Return the rounding error of float32 features, which may be anomalies of larger values."""
    return grid.is_single * float(np.finfo(np.float32).eps) * (np.abs(mean) + 300 * spread)
