"""The means and covariances of two vector variables, which add up over batches."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..core.arguments import as_integer
from ..core.display import Described, Description
from ..inputs.fields import Grid, read_field
from ..inputs.squares import as_matrix, check_definite, read_square, read_vector


class Scatter(NamedTuple):
    """A number of samples, their mean, and the sum of their outer products about it."""

    n: int
    mean: np.ndarray
    products: np.ndarray

    def merged(self, other: Scatter) -> Scatter:
        """Pool two sets of samples."""
        if not (self.n and other.n):
            return self if self.n else other
        n, gap = self.n + other.n, other.mean - self.mean
        products = self.products + other.products
        products += np.outer(gap, gap * (self.n * other.n / n))
        return Scatter(n, self.mean + gap * (other.n / n), products)


@dataclass(frozen=True, eq=False, repr=False)
class Covariance(Described):
    """The first two moments of x and y, from `covariance` or `from_matrices`.

    ``a + b`` and ``sum(covariances)`` pool samples of the same features.
    """

    _grids: tuple[Grid, Grid]
    _mean: np.ndarray
    _matrix: np.ndarray
    _n_samples: int | None
    _n_missing: int = 0

    @classmethod
    def from_matrices(
        cls,
        xx: Any,
        yy: Any,
        xy: Any,
        *,
        n: int | None = None,
        x_mean: Any = None,
        y_mean: Any = None,
    ) -> Covariance:
        """Take covariances that are known.

        Parameters
        ----------
        xx, yy, xy : DataFrame, two-dimensional DataArray or array
            Λx, Λy and Λxy, whose rows are x. The first two match the last by label.
        n : int, optional
            The number of samples behind them, which tests need.
        x_mean, y_mean : Series, DataArray or array, optional
            Zero by default.

        Returns
        -------
        Covariance

        Examples
        --------
        >>> moments = mp.gaussian.Covariance.from_matrices([[4]], [[1]], [[1.2]])
        >>> mp.cca(moments).sigma.values.round(3)
        array([0.6])
        """
        cross = as_matrix(xy, "xy")
        x, y = (
            read_field(side, title, None).grid for side, title in ((cross.T, "xy"), (cross, "xy"))
        )
        values = np.asarray(cross, float)
        matrix = np.block(
            [[read_square(xx, x, "xx"), values], [values.T, read_square(yy, y, "yy")]]
        )
        check_definite(matrix, "Together, xx, yy and xy")
        means = [
            np.zeros(len(grid.used)) if mean is None else read_vector(mean, grid, title)
            for mean, grid, title in ((x_mean, x, "x_mean"), (y_mean, y, "y_mean"))
        ]
        n = None if n is None else as_integer("n", n, least=2)
        return cls((x, y), np.concatenate(means), matrix, n)

    @property
    def n_samples(self) -> int | None:
        """The number of complete samples, if it is known."""
        return self._n_samples

    def __add__(self, other: Covariance) -> Covariance:
        if not isinstance(other, Covariance):
            return NotImplemented
        order, offset = [], 0
        for side, mine, theirs in zip("xy", self._grids, other._grids, strict=True):
            at = (
                theirs.labels.get_indexer(mine.labels)
                if mine.dims == theirs.dims
                else np.array([-1])
            )
            if (at < 0).any() or len(at) != len(theirs.used):
                raise ValueError(
                    f"Only covariances of the same features can be added, but those of {side} "
                    "differ in their dimensions, their labels, or which of them are all NaN."
                )
            order.append(offset + at)
            offset += len(at)
        at = np.concatenate(order)
        moved = replace(other, _mean=other._mean[at], _matrix=other._matrix[np.ix_(at, at)])
        return covariance_of(
            self._grids, self._scatter.merged(moved._scatter), self._n_missing + other._n_missing
        )

    def __radd__(self, other: int) -> Covariance:
        return self if isinstance(other, int) and other == 0 else NotImplemented  # for sum()

    @property
    def _scatter(self) -> Scatter:
        if self._n_samples is None:
            raise ValueError("Covariances can be added only if each has its n.")
        return Scatter(self._n_samples, self._mean, self._matrix * (self._n_samples - 1))

    def _describe(self) -> Description:
        return Description("of x and y", describe(self._grids, self._n_samples, self._n_missing))


def describe(grids: tuple[Grid, Grid], n_samples: int | None, n_missing: int) -> dict[str, str]:
    """Give the lines of a repr that introduce the variables and samples."""
    facts = {}
    for side, grid in zip("xy", grids, strict=True):
        n_empty = grid.template.size - len(grid.used)
        facts[side] = " × ".join(f"{dim} ({size:,})" for dim, size in grid.template.sizes.items())
        facts[side] += f"; {n_empty:,} all NaN" if n_empty else ""
    facts["samples"] = "unknown" if n_samples is None else f"{n_samples:,}"
    facts["samples"] += f"; {n_missing:,} dropped for missing values" if n_missing else ""
    return facts


def covariance_of(grids: tuple[Grid, Grid], scatter: Scatter, n_missing: int) -> Covariance:
    """Label a scatter."""
    n, mean, products = scatter
    return Covariance(grids, mean, products / max(n - 1, 1), n, n_missing)
