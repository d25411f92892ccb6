"""Sum up paired samples, in memory or chunk by chunk."""

from collections.abc import Iterable
from functools import partial, reduce
from typing import Any, Literal, NamedTuple

import numpy as np
import xarray as xr

from modalprob_kernels.threads import Part, run, split_evenly, worthwhile

from ..core.arguments import check_choice
from ..core.blas import single_threaded_blas
from ..core.lazy import is_chunked
from ..core.messages import DataWarning, listing, plural, warn
from ..core.options import check_dense, n_threads
from ..labels.encoding import as_column
from ..sums.moments import Covariance, Scatter, covariance_of
from .chunks import Chunks, Inputs
from .features import Dims
from .fields import Field, Gaps, Grid, read_field
from .layout import Layout

Missing = Literal["drop", "raise"]

_CHUNK = 2**17
_LEAST_ROWS = 512


def covariance(x: Any, y: Any, *, dim: Dims = None, missing: Missing = "drop") -> Covariance:
    """Sum up paired samples, so that batches can be added and then given to `modalprob.cca`.

    Parameters
    ----------
    x, y, dim, missing
        As for `modalprob.cca`.

    Returns
    -------
    Covariance

    Examples
    --------
    >>> x, y = mp.datasets.linnerud()
    >>> both = mp.gaussian.covariance(x[:8], y[:8]) + mp.gaussian.covariance(x[8:], y[8:])
    >>> mp.cca(both).sigma.values.round(3)
    array([0.796, 0.201, 0.073])
    """
    if is_chunked(x, y):
        return ChunkedSamples(x, y, dim).accumulate(missing)
    return accumulate(read_samples(x, y, dim), missing)


def _sample_dims(x: Any, y: Any, dim: Dims) -> Dims:
    """Return `dim`, or else the one dimension that two xarray objects share."""
    if dim is None and all(isinstance(data, xr.DataArray | xr.Dataset) for data in (x, y)):
        dim = [name for name in x.dims if name in y.dims]
        if len(dim) != 1:
            raise ValueError(
                f"x has the dimensions {tuple(x.dims)} and y has {tuple(y.dims)}. Say along which "
                "the samples run, with dim=."
            )
    return dim


def _read_fields(x: Any, y: Any, dim: Dims) -> tuple[Field, Field]:
    """Read two variables whose samples agree."""
    dim = _sample_dims(x, y, dim)
    fields = read_field(x, "x", dim), read_field(y, "y", dim)
    inputs = {field.title: field.rows for field in fields}
    Layout(inputs, {title: as_column(rows, title) for title, rows in inputs.items()})
    return fields


def read_samples(x: Any, y: Any, dim: Dims) -> tuple[Field, Field]:
    """Read two variables, and pass over their features that are all NaN."""
    x, y = _read_fields(x, y, dim)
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
    scatter = _scatter_of(fields, origin)
    check_missing(scatter.n, n_given, map(Field.gaps, fields), missing, least=1)
    grids = fields[0].grid, fields[1].grid
    return covariance_of(grids, scatter._replace(mean=origin + scatter.mean), n_given - scatter.n)


def _scatter_of(fields: tuple[Field, ...], origin: np.ndarray) -> Scatter:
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


class _Survey(NamedTuple):
    n: int
    gaps: list[Gaps]
    largest: list[np.ndarray]  # a value that each feature takes

    def merged(self, other: "_Survey") -> "_Survey":
        pairs = zip(self.gaps, other.gaps, strict=True)
        gaps = [mine._replace(counts=mine.counts + theirs.counts) for mine, theirs in pairs]
        return _Survey(self.n + other.n, gaps, list(map(np.fmax, self.largest, other.largest)))


class ChunkedSamples:
    """Samples that Dask holds. A first pass finds the features that are NaN in all of them."""

    def __init__(self, x: Any, y: Any, dim: Dims) -> None:
        dim = _sample_dims(x, y, dim)
        x, y = (v.to_dataarray("feature") if isinstance(v, xr.Dataset) else v for v in (x, y))
        labelled = {k: v for k, v in {"x": x, "y": y}.items() if isinstance(v, xr.DataArray)}
        if dim is None:
            dim = next((data.dims[0] for data in labelled.values()), "record")
        self._along = list(dim) if isinstance(dim, list | tuple) else [dim]
        for title, data in labelled.items():
            if absent := [name for name in self._along if name not in data.dims]:
                raise ValueError(f"{title} has no dimension {listing(absent)}; it has {data.dims}.")
        self._chunks = Chunks({"x": x, "y": y}, self._along)
        self.n, gaps, largest = self._chunks.fold(partial(_survey, self._along), _Survey.merged)
        self._gaps = [
            g._replace(grid=g.grid.using(np.flatnonzero(g.counts < self.n))) for g in gaps
        ]
        for own in self._gaps:
            if len(own.grid.used) == 0:
                raise ValueError(f"{own.title} is NaN throughout.")
        used = (values[own.grid.used] for values, own in zip(largest, self._gaps, strict=True))
        self._origin = np.concatenate(list(used), dtype=float)

    @property
    def n_features(self) -> int:
        """The number of features of both variables that have values."""
        return len(self._origin)

    def accumulate(self, missing: Missing) -> Covariance:
        """Sum up each chunk, and merge the sums."""
        check_dense("The covariance", (3, self.n_features, self.n_features), "Coarsen the grid")
        grids = self._gaps[0].grid, self._gaps[1].grid
        scatter = self._chunks.fold(
            _chunk_scatter, Scatter.merged, self._along, grids, self._origin
        )
        check_missing(scatter.n, self.n, self._gaps, missing, least=1)
        scatter = scatter._replace(mean=self._origin + scatter.mean)
        return covariance_of(grids, scatter, self.n - scatter.n)


def _survey(dim: Dims, chunk: Inputs) -> _Survey:
    fields = _read_fields(chunk["x"], chunk["y"], dim)
    for field in fields:
        field.refuse_infinities()
    largest = [np.fmax.reduce(field.values) for field in fields]
    return _Survey(len(fields[0].values), [field.gaps() for field in fields], largest)


def _chunk_scatter(
    chunk: Inputs, dim: Dims, grids: tuple[Grid, Grid], origin: np.ndarray
) -> Scatter:
    fields = zip(_read_fields(chunk["x"], chunk["y"], dim), grids, strict=True)
    return _scatter_of(tuple(field._replace(grid=grid) for field, grid in fields), origin)
