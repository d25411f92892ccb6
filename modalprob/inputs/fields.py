"""Vector variables, whose features may lie on a grid of any dimensions."""

from __future__ import annotations

import json
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ..core.messages import listing, quote
from ..labels.alphabet import Alphabet
from ..labels.codec import decode_labels, encode_labels
from ..labels.encoding import as_column
from ..labels.indexes import check_unique
from .features import Dims, Rows, as_numbers, read_features, read_like, rows_like
from .layout import place


@dataclass(frozen=True, eq=False)
class Grid:
    """Where a variable's features lie. `template` is True at those that are not all NaN."""

    template: xr.DataArray
    units: str | None = None
    is_single: bool = False  # whether the samples were in float32

    @property
    def dims(self) -> tuple[Hashable, ...]:
        """The features' dimensions."""
        return self.template.dims

    @property
    def used(self) -> np.ndarray:
        """The flat positions of the features that have values."""
        return np.flatnonzero(self.template.values)

    @property
    def labels(self) -> pd.Index:
        """A label for each used feature: a tuple, if there are several dimensions."""
        indexes = [self.template.get_index(dim).to_flat_index() for dim in self.dims]
        return (indexes[0] if len(indexes) == 1 else pd.MultiIndex.from_product(indexes))[self.used]

    def using(self, positions: np.ndarray) -> Grid:
        """Mark the features at these flat positions as used, and no others."""
        mask = np.zeros(self.template.size, bool)
        mask[positions] = True
        return replace(self, template=self.template.copy(data=mask.reshape(self.template.shape)))

    def suffixed(self, clashes: Any, suffix: str) -> Grid:
        """Rename the dimensions and coordinates that are among `clashes`."""
        names = {*self.dims, *self.template.coords}
        return replace(
            self, template=self.template.rename({n: f"{n}_{suffix}" for n in names if n in clashes})
        )

    def spread(self, values: np.ndarray, across: xr.DataArray | None = None) -> xr.DataArray:
        """Lay values over (used feature, …) out on the grid, then along the dims of `across`."""
        across = xr.DataArray(0) if across is None else across
        full = np.full((self.template.size, across.size), np.nan)
        full[self.used] = values.reshape(len(values), -1)
        array = xr.DataArray(
            full.reshape(self.template.shape + across.shape), dims=self.dims + across.dims
        )
        return array.assign_coords(self.template.coords).assign_coords(across.coords)

    def to_group(self, title: str) -> xr.Dataset:
        """Store the grid, with its coordinates of any type."""
        variables = {"used": xr.Variable("cell", self.template.values.ravel().astype(np.int8))}
        layout: list[dict[str, Any]] = []
        for name, coord in self.template.coords.items():
            if name in self.dims or name not in self.template.indexes:  # levels go with their index
                labels = coord.to_index() if name in self.dims else pd.Index(coord.values.ravel())
                variables |= encode_labels(labels, f"coord_{len(layout)}", f"{title}'s {name}")
                layout.append({"name": str(name), "dims": list(map(str, coord.dims))})
        texts = {
            str(name): {str(k): v for k, v in coord.attrs.items() if isinstance(v, str)}
            for name, coord in self.template.coords.items()
        }
        sizes = {str(dim): size for dim, size in self.template.sizes.items()}
        return xr.Dataset(
            variables,
            attrs={
                "grid": json.dumps(
                    {"sizes": sizes, "coords": layout, "attrs": texts, "units": self.units}
                )
            },
        )

    @classmethod
    def from_group(cls, group: xr.Dataset) -> Grid:
        """Undo `to_group`."""
        layout = json.loads(group.attrs["grid"])
        sizes = layout["sizes"]
        template = xr.DataArray(group["used"].values.reshape([*sizes.values()]) > 0, dims=[*sizes])
        for i, coord in enumerate(layout["coords"]):
            name, labels = coord["name"], decode_labels(group, f"coord_{i}")
            if name in sizes:
                template = template.assign_coords(Alphabet(name, labels).coords)
            else:
                template[name] = (
                    coord["dims"],
                    labels.to_numpy().reshape([sizes[d] for d in coord["dims"]]),
                )
        for name, attrs in layout["attrs"].items():
            template[name].attrs.update(attrs)
        return cls(template, layout["units"])


class Gaps(NamedTuple):
    """The number of samples that lack each place on a grid."""

    counts: np.ndarray
    grid: Grid
    title: str

    def most(self) -> tuple[int, str]:
        """Return the most samples that one used feature lacks, and that feature's name."""
        counts = self.counts[self.grid.used]
        return int(counts.max()), f"{quote(self.grid.labels[np.argmax(counts)])} of {self.title}"


class Field(NamedTuple):
    """Samples as rows of real numbers, with a column for every place on the grid."""

    values: np.ndarray
    rows: Rows
    grid: Grid
    title: str

    def refuse_infinities(self) -> None:
        """Name the first infinite value, if there is one."""
        if len(found := np.argwhere(np.isinf(self.values))):
            row, column = found[0]
            sample = place(self.rows, as_column(self.rows, self.title), row)
            raise ValueError(
                f"{self.title} has {len(found):,} infinite values, the first at {sample} in "
                f"feature {quote(self.grid.using(np.array([column])).labels[0])}. Make them NaN."
            )

    def gaps(self) -> Gaps:
        """Count the samples that each feature lacks."""
        return Gaps(np.isnan(self.values).sum(axis=0), self.grid, self.title)

    def without_empty_features(self) -> Field:
        """Mark the features that are NaN in every sample, such as land cells, as unused."""
        is_empty = np.isnan(self.values[0])
        is_empty[is_empty] = np.isnan(self.values[:, is_empty]).all(axis=0)
        if is_empty.all():
            raise ValueError(f"{self.title} is NaN throughout.")
        return self._replace(grid=self.grid.using(np.flatnonzero(~is_empty)))

    def take(self, rows: slice | np.ndarray) -> np.ndarray:
        """Return some samples of the used features; a view, if that is all of them."""
        values, used = self.values[rows], self.grid.used
        return values if len(used) == values.shape[1] else values[:, used]


def read_field(data: Any, title: str, dim: Dims) -> Field:
    """Read a DataArray whose samples run along `dim`, or else anything with a row for each."""
    if isinstance(data, xr.Dataset):
        data = data.to_dataarray("feature")
    if isinstance(data, xr.DataArray):
        field = _from_dataarray(data, title, dim)
    elif (
        isinstance(data, np.ndarray)
        and data.ndim == 2
        and data.dtype.kind == "f"
        and type(data) is np.ndarray
    ):
        template = xr.DataArray(np.ones(data.shape[1], bool), dims="feature")
        field = Field(data, np.arange(len(data)), Grid(template), title)  # spares a pass over it
    else:
        values, rows, axis = read_features(data, title)
        template = xr.DataArray(
            np.ones(values.shape[1], bool),
            axis.coords if axis else None,
            [axis.name if axis else "feature"],
        )
        field = Field(values, rows, Grid(template), title)
    if 0 in field.values.shape:
        raise ValueError(f"{title} is empty: it has {field.values.shape} samples and features.")
    if "mode" in field.grid.dims or "mode" in field.grid.template.coords:
        field = field._replace(grid=field.grid.suffixed({"mode"}, title[0]))
    dtypes = data.dtypes if isinstance(data, pd.DataFrame) else [getattr(data, "dtype", None)]
    is_single = any(dtype in ("float32", "Float32") for dtype in map(str, dtypes))
    units = getattr(data, "attrs", {}).get("units")
    return field._replace(grid=Grid(field.grid.template, units and str(units), is_single))


def stacked_variables(data: xr.Dataset, grid: Grid) -> xr.DataArray:
    """Take the variables that a fit had for its features."""
    names = [name for name in data if name in grid.labels] or list(data)
    return data[names].to_dataarray(grid.dims[0])


def read_on_grid(data: Any, grid: Grid, title: str) -> Field:
    """Read new samples of a fitted variable, matching its features by label."""
    own = grid.template
    if isinstance(data, xr.Dataset):
        data = stacked_variables(data, grid)
    if not isinstance(data, xr.DataArray) and own.ndim > 1:
        values = np.asarray(data, float)
        lead = ["record"] * (values.ndim > own.ndim)
        if values.shape[len(lead) :] != own.shape:
            raise ValueError(
                f"{title} must end in the shape {own.shape}, of {own.dims}; got {values.shape}."
            )
        data = xr.DataArray(values, dims=[*lead, *own.dims])
    if not isinstance(data, xr.DataArray) or (own.size == 1 and own.dims[0] not in data.dims):
        axis = Alphabet(str(own.dims[0]), own.get_index(own.dims[0]))
        values, rows, _ = read_like(data, axis, title)
        return Field(values, rows, grid, title)

    if "mode" in data.dims and "mode" not in own.dims and f"mode_{title[0]}" in own.dims:
        data = data.rename(mode=f"mode_{title[0]}")
    for dim in own.dims:
        if dim not in data.dims:
            raise ValueError(f"{title} lacks the dimension {dim!r} of the fit; it has {data.dims}.")
        if dim in data.indexes and dim in own.indexes:
            check_unique(data.indexes[dim], str(dim))
            at = Alphabet(str(dim), data.indexes[dim]).find(own.indexes[dim])
            if (at < 0).any():
                raise ValueError(
                    f"{title} lacks {listing(own.indexes[dim][at < 0])} along {dim!r}."
                )
            data = data if np.array_equal(at, np.arange(data.sizes[dim])) else data.isel({dim: at})
        elif data.sizes[dim] != own.sizes[dim]:
            raise ValueError(f"{title} has {data.sizes[dim]} along {dim!r}, not {own.sizes[dim]}.")
    along = [dim for dim in data.dims if dim not in own.dims]
    return _from_dataarray(data.transpose(*along, *own.dims), title, along)._replace(grid=grid)


def _from_dataarray(data: xr.DataArray, title: str, dim: Dims) -> Field:
    along = (
        list(data.dims[:1])
        if dim is None
        else list(dim)
        if isinstance(dim, list | tuple)
        else [dim]
    )
    if absent := [name for name in along if name not in data.dims]:
        raise ValueError(f"{title} has no dimension {listing(absent)}; it has {data.dims}.")
    if data.size == 0:
        raise ValueError(f"{title} is empty: its sizes are {dict(data.sizes)}.")
    if data.ndim == len(along):
        data = data.expand_dims("feature", -1)
    data = data.transpose(*along, ...)
    for name in data.dims[len(along) :]:
        check_unique(data.get_index(name), str(name))
    frame, template = _corner(data, data.dims[len(along) :]), _corner(data, along)
    values = data.values if data.dtype.kind == "f" else as_numbers(data, title)
    template = template.drop_vars([name for name, c in template.coords.items() if not c.ndim])
    grid = Grid(xr.DataArray(np.ones(template.shape, bool), template.coords, template.dims))
    return Field(values.reshape(frame.size, -1), rows_like(frame, frame.shape), grid, title)


def _corner(data: xr.DataArray, dims: Sequence[Hashable]) -> xr.DataArray:
    """Drop some dimensions, with every coordinate that runs along them."""
    data = data.drop_vars([name for name, c in data.coords.items() if set(c.dims) & set(dims)])
    return data.isel(dict.fromkeys(dims, 0))
