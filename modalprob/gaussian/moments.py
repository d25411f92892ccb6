"""The means and covariances of two vector variables, accumulated in chunks."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from modalprob_kernels.threads import Part, run, split_evenly, worthwhile

from ..core.arguments import as_integer, check_choice
from ..core.blas import single_threaded_blas
from ..core.display import Described, Description
from ..core.messages import DataWarning, plural, warn
from ..core.options import check_dense, n_threads
from ..data.alphabet import Alphabet
from ..data.encoding import as_column
from ..data.features import Dims
from ..data.fields import Field, Gaps, Grid, read_field, read_on_grid
from ..data.layout import Layout

Missing = Literal["drop", "raise"]

_CHUNK = 2**17
_LEAST_ROWS = 512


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


def sample_dims(x: Any, y: Any, dim: Dims) -> Dims:
    """Return `dim`, or else the one dimension that two xarray objects share."""
    if dim is None and all(isinstance(data, xr.DataArray | xr.Dataset) for data in (x, y)):
        dim = [name for name in x.dims if name in y.dims]
        if len(dim) != 1:
            raise ValueError(
                f"x has the dimensions {tuple(x.dims)} and y has {tuple(y.dims)}. Say along which "
                "the samples run, with dim=."
            )
    return dim


def read_fields(x: Any, y: Any, dim: Dims) -> tuple[Field, Field]:
    """Read two variables whose samples agree."""
    dim = sample_dims(x, y, dim)
    fields = read_field(x, "x", dim), read_field(y, "y", dim)
    inputs = {field.title: field.rows for field in fields}
    Layout(inputs, {title: as_column(rows, title) for title, rows in inputs.items()})
    return fields


def read_samples(x: Any, y: Any, dim: Dims) -> tuple[Field, Field]:
    """Read two variables, and pass over their features that are all NaN."""
    x, y = read_fields(x, y, dim)
    return x.without_empty_features(), y.without_empty_features()


def complete_samples(fields: tuple[Field, ...], at: slice, origin: np.ndarray) -> np.ndarray:
    """Return the samples in a range that lack nothing, side by side, less `origin`."""
    parts = [field.take(at) for field in fields]
    rows, start = np.empty((len(parts[0]), len(origin))), 0
    for part in parts:
        columns = slice(start, start := start + part.shape[1])
        np.subtract(part, origin[columns], out=rows[:, columns])
    with np.errstate(invalid="ignore"):
        if np.isfinite(np.ones(len(rows)) @ rows).all():
            return rows
    if np.isinf(rows).any():
        for field in fields:
            field.refuse_infinities()
    return rows[~np.isnan(rows).any(axis=1)]


def some_values(fields: tuple[Field, ...]) -> np.ndarray:
    """Return a value that each feature takes. Less that, a constant is zero and an offset gone."""
    values = []
    for field in fields:
        first = field.take(slice(1))[0].astype(float)
        if len(gaps := np.flatnonzero(~np.isfinite(first))):
            field.refuse_infinities()
            first[gaps] = np.nanmax(field.values[:, field.grid.used[gaps]], axis=0)
        values.append(first)
    return np.concatenate(values)


def check_missing(
    n_kept: int, n_given: int, gaps: Iterable[Gaps], missing: str, least: int = 2
) -> None:
    """Refuse too few complete samples, or any incomplete one if so asked; warn if most are lost."""
    check_choice("missing", missing, ("drop", "raise"))
    is_refused = n_kept < least or (n_kept < n_given and missing == "raise")
    if not is_refused and 2 * n_kept >= n_given:
        return
    if n_kept == n_given:
        raise ValueError(f"It takes {least} samples; got {n_given}.")
    n_gaps, name = max(map(Gaps.most, gaps))
    finding = (
        f"Only {n_kept:,} of {plural(n_given, 'sample')} lack nothing: the feature {name} is NaN "
        f"in {n_gaps:,}. Fill its gaps, or make it NaN throughout, so that it is passed over."
    )
    if is_refused:
        raise ValueError(finding)
    warn(finding, DataWarning)


def accumulate(fields: tuple[Field, Field], missing: str) -> Covariance:
    """Sum up samples that are in memory."""
    origin, n_given = some_values(fields), len(fields[0].values)
    scatter = scatter_of(fields, origin)
    check_missing(scatter.n, n_given, map(Field.gaps, fields), missing, least=1)
    grids = fields[0].grid, fields[1].grid
    return covariance_of(grids, scatter._replace(mean=origin + scatter.mean), n_given - scatter.n)


def scatter_of(fields: tuple[Field, ...], origin: np.ndarray) -> Scatter:
    """Sum the samples, less `origin`, in runs that stay in the cache, each about its own mean."""
    n_given = len(fields[0].values)
    width = len(origin)
    check_dense("The covariance", (3, width, width), "Give the samples to mp.cca at once")
    step = max(_CHUNK // width, _LEAST_ROWS, 2 * width)

    def of_chunk(at: slice) -> Scatter:
        rows = complete_samples(fields, at, origin)
        mean = np.ones(len(rows)) @ rows / max(len(rows), 1)
        rows -= mean
        return Scatter(len(rows), mean, rows.T @ rows)

    def of_part(part: Part) -> Scatter:
        starts = range(part.start, part.stop, step)
        return reduce(
            Scatter.merged, (of_chunk(slice(i, min(i + step, part.stop))) for i in starts)
        )

    parts = split_evenly(n_given, worthwhile(min(n_threads(), n_given), n_given * width, width**2))
    with single_threaded_blas():
        return reduce(Scatter.merged, run(of_part, parts))


def covariance_of(grids: tuple[Grid, Grid], scatter: Scatter, n_missing: int) -> Covariance:
    """Label a scatter."""
    n, mean, products = scatter
    return Covariance(grids, mean, products / max(n - 1, 1), n, n_missing)


def read_vector(data: Any, grid: Grid, title: str) -> np.ndarray:
    """Read a number for each used feature, broadcasting a DataArray by dimension name."""
    if isinstance(data, xr.DataArray):
        data = data.expand_dims(
            {d: n for d, n in grid.template.sizes.items() if d not in data.dims}
        )
    elif not isinstance(data, pd.Series | dict):
        data = (
            np.asarray(data, float)[None]
            if np.ndim(data)
            else np.full((1, *grid.template.shape), data)
        )
    values = read_on_grid(data, grid, title).take(slice(None))
    if len(values) != 1 or not np.isfinite(values).all():
        raise ValueError(f"{title} must have one finite number for each feature, over {grid.dims}.")
    return values[0].astype(float)


def read_square(data: Any, grid: Grid, title: str) -> np.ndarray:
    """Read a covariance of the grid's features: by label, or else in their flat order."""
    matrix, size = as_matrix(data, title), grid.template.size
    if isinstance(matrix, pd.DataFrame) and set(grid.dims) <= set(grid.template.indexes):
        rows, columns = (Alphabet(title, axis).require(grid.labels) for axis in matrix.axes)
    elif matrix.shape == (size, size):
        rows = columns = grid.used
    else:
        raise ValueError(f"{title} must be {size} × {size}, for {grid.dims}; got {matrix.shape}.")
    values = np.asarray(matrix, float)[np.ix_(rows, columns)]
    check_definite(values, title)
    return values


def check_definite(matrix: np.ndarray, title: str) -> None:
    """Require a finite, symmetric matrix with no negative variance in any direction."""
    spread = np.sqrt(np.abs(np.diag(matrix)))
    scaled = matrix / np.outer(*[np.where(spread > 0, spread, 1)] * 2)
    if not (np.allclose(scaled, scaled.T, atol=1e-7) and np.isfinite(scaled).all()):
        raise ValueError(f"{title} must be finite and symmetric.")
    if (least := np.linalg.eigvalsh(scaled)[0]) < -1e-7:
        raise ValueError(f"{title} must be a covariance, but a direction has variance {least:.3g}.")


def as_matrix(data: Any, title: str) -> pd.DataFrame | np.ndarray:
    """Return a two-dimensional input as a DataFrame if it has labels, or else as an array."""
    if isinstance(data, xr.DataArray) and data.ndim == 2 and len(data.indexes) == 2:
        return data.to_pandas()
    matrix = data if isinstance(data, pd.DataFrame) else np.atleast_2d(np.asarray(data, float))
    if matrix.ndim != 2:
        raise ValueError(f"{title} must have two dimensions; got shape {matrix.shape}.")
    return matrix
