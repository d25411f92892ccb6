"""Sum up paired samples, in memory or chunk by chunk."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ..core.messages import listing
from ..core.options import check_dense
from ..data.chunks import Chunks, Inputs, is_chunked
from ..data.features import Dims
from ..data.fields import Gaps, Grid
from .moments import (
    Covariance,
    Missing,
    Scatter,
    accumulate,
    check_missing,
    covariance_of,
    read_fields,
    read_samples,
    sample_dims,
    scatter_of,
)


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
        dim = sample_dims(x, y, dim)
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
        scatter = self._chunks.fold(_scatter, Scatter.merged, self._along, grids, self._origin)
        check_missing(scatter.n, self.n, self._gaps, missing, least=1)
        scatter = scatter._replace(mean=self._origin + scatter.mean)
        return covariance_of(grids, scatter, self.n - scatter.n)


def _survey(dim: Dims, chunk: Inputs) -> _Survey:
    fields = read_fields(chunk["x"], chunk["y"], dim)
    for field in fields:
        field.refuse_infinities()
    largest = [np.fmax.reduce(field.values) for field in fields]
    return _Survey(len(fields[0].values), [field.gaps() for field in fields], largest)


def _scatter(chunk: Inputs, dim: Dims, grids: tuple[Grid, Grid], origin: np.ndarray) -> Scatter:
    fields = zip(read_fields(chunk["x"], chunk["y"], dim), grids, strict=True)
    return scatter_of(tuple(field._replace(grid=grid) for field, grid in fields), origin)
