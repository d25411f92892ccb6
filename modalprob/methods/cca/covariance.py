"""The first two moments of two vector variables, with their labels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...core.arguments import as_integer
from ...core.containers import index_of_records
from ...core.display import Described, Description
from ...core.types import ColumnLike, TableLike
from ...inputs.fields import read_field
from ...inputs.sample import Sample
from ...inputs.squares import as_matrix, check_definite, read_square, read_vector
from ...labels.grid import Grid
from ...sums.moments import SampleMoments


@dataclass(frozen=True, eq=False, repr=False)
class Covariance(Described):
    """The first two moments of x and y, from `covariance` or `from_matrices`.

    ``a + b`` and ``sum(covariances)`` pool samples of the same features.
    """

    _moments: SampleMoments

    @classmethod
    def from_matrices(
        cls,
        xx: TableLike,
        yy: TableLike,
        xy: TableLike,
        *,
        n: int | None = None,
        x_mean: ColumnLike | None = None,
        y_mean: ColumnLike | None = None,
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
        values = np.asarray(cross, float)
        by_row = values if index_of_records(cross) is None else cross
        x, y = read_field(by_row.T, "xy", None).grid, read_field(cross, "xy", None).grid
        x_block, y_block = read_square(xx, x, "xx"), read_square(yy, y, "yy")
        matrix = np.block([[x_block, values], [values.T, y_block]])
        check_definite(matrix, "Together, xx, yy and xy")
        x_means = np.zeros(len(x.used)) if x_mean is None else read_vector(x_mean, x, "x_mean")
        y_means = np.zeros(len(y.used)) if y_mean is None else read_vector(y_mean, y, "y_mean")
        n = None if n is None else as_integer("n", n, least=2)
        products = matrix * (n - 1 if n else 1)
        return cls(SampleMoments(n, np.append(x_means, y_means), products, (x, y)))

    @property
    def n_samples(self) -> int | None:
        """The number of complete samples, if it is known."""
        return self._moments.n

    def __add__(self, other: Covariance) -> Covariance:
        if not isinstance(other, Covariance):
            return NotImplemented
        mine, theirs = self._moments, other._moments
        x, y = map(_positions, "xy", mine.grids, theirs.grids)
        order = np.append(x, len(x) + y)
        mean, products = theirs.mean[order], theirs.products[np.ix_(order, order)]
        reordered = SampleMoments(theirs.n, mean, products, mine.grids, theirs.n_missing)
        return Covariance(mine + reordered)

    def __radd__(self, other: int) -> Covariance:
        return self if isinstance(other, int) and other == 0 else NotImplemented  # for sum()

    def _describe(self) -> Description:
        facts = describe_samples(self._moments.grids, self._moments.sample)
        return Description("of x and y", facts)


def moments_in(covariance: Covariance) -> SampleMoments:
    """Return the sums that a covariance is a view of."""
    return covariance._moments


def describe_samples(grids: Sequence[Grid], sample: Sample) -> dict[str, str]:
    """Give the lines of a repr that introduce two fields and their samples."""
    samples = replace(sample, weighted=False).describe(0) + "; weighted" * sample.weighted
    return {"x": grids[0].describe(), "y": grids[1].describe(), "samples": samples}


def _positions(side: str, wanted: Grid, given: Grid) -> np.ndarray:
    """Find the features of one grid in another, which must have the same."""
    if wanted.dims == given.dims and len(wanted.used) == len(given.used):
        positions = given.labels.get_indexer(wanted.labels)
        if (positions >= 0).all():
            return positions
    raise ValueError(
        f"Only covariances of the same features can be added, but those of {side} differ in their "
        "dimensions, their labels, or which of them are all NaN."
    )
