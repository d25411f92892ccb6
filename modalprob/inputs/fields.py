"""Vector variables, whose features may lie on a grid of any dimensions."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..core.containers import as_pandas
from ..core.messages import listing, quote
from ..labels.alphabet import Alphabet
from ..labels.grid import Grid
from ..labels.indexes import check_unique
from .columns import describe_position, is_single
from .features import Dims, Rows, as_numbers, read_features, read_like, record_dims, rows_like
from .text import not_numbers

_SINGLES = "modalprob_float32"


@dataclass(frozen=True, eq=False)
class Gaps:
    """The number of samples that lack each place on the grid of a `field`, which has no values.

    A place `is_empty` if no sample with weight has it.
    """

    counts: np.ndarray
    is_empty: np.ndarray
    field: Field

    def __add__(self, other: Gaps) -> Gaps:
        return Gaps(self.counts + other.counts, self.is_empty & other.is_empty, self.field)


@dataclass(frozen=True, eq=False)
class Field:
    """Samples as rows of real numbers, with a column for every place on the grid."""

    values: np.ndarray
    rows: Rows
    grid: Grid
    title: str

    def refuse_infinities(self) -> None:
        """Raise if any value is infinite, and say where the first one is."""
        if len(found := np.argwhere(np.isinf(self.values))):
            row, column = found[0]
            sample = describe_position(self.rows, row)
            raise ValueError(
                f"{self.title} has {len(found):,} infinite values, the first at {sample} in "
                f"feature {quote(self.grid.using(np.array([column])).labels[0])}. Make them NaN."
            )

    def refuse_huge_values(self, limit: float) -> None:
        """Raise if any value is so large that its square would overflow, and say where it is."""
        sizes = np.nan_to_num(np.abs(self.values, dtype=float))
        row, column = np.unravel_index(np.argmax(sizes), sizes.shape)
        if sizes[row, column] > limit:
            raise ValueError(
                f"{self.title} has the value {self.values[row, column]:g} at "
                f"{describe_position(self.rows, row)} in feature "
                f"{quote(self.grid.using(np.array([column])).labels[0])}, which is too large to "
                "square. If it is a fill value, make it NaN; otherwise use larger units."
            )

    def summary(self, weights: np.ndarray | None) -> Gaps:
        """Count the samples that each feature lacks."""
        self.refuse_infinities()
        counts = np.isnan(self.values).sum(axis=0)
        return Gaps(counts, self._is_empty(weights), self.with_values(np.empty(0)))

    def with_values(self, values: np.ndarray) -> Field:
        """Return the same variable with other samples."""
        return Field(values, np.arange(len(values)), self.grid, self.title)

    def reweighted(self, weights: np.ndarray) -> Field:
        """Return the variable itself, since nothing in it depends on the weights."""
        return self

    def without_empty_features(self, weights: np.ndarray | None = None) -> Field:
        """Mark the features that no sample with weight has, such as land cells, as unused."""
        return self.without_features(self._is_empty(weights))

    def without_features(self, is_empty: np.ndarray) -> Field:
        """Mark these features as unused."""
        if is_empty.all():
            raise ValueError(f"{self.title} is NaN throughout.")
        return replace(self, grid=self.grid.using(np.flatnonzero(~is_empty)))

    def take(self, rows: slice | np.ndarray = slice(None)) -> np.ndarray:
        """Return some samples of the used features; a view, if that is all of them."""
        values, used = self.values[rows], self.grid.used
        return values if len(used) == values.shape[1] else values[:, used]

    def _is_empty(self, weights: np.ndarray | None) -> np.ndarray:
        has_weight = np.ones(len(self.values), bool) if weights is None else weights > 0
        if not has_weight.any():
            return np.ones(self.values.shape[1], bool)
        is_empty = np.isnan(self.values[has_weight.argmax()])
        is_empty[is_empty] = np.isnan(self.values[:, is_empty])[has_weight].all(axis=0)
        return is_empty


def read_field(data: Any, title: str, dim: Dims) -> Field:
    """Read a DataArray whose samples run along `dim`, or else anything with a row for each."""
    data = as_pandas(data)
    if isinstance(data, xr.Dataset):
        data = stack_variables(data, dim)
    if isinstance(data, xr.DataArray):
        field = _from_dataarray(data, title, dim)
    elif type(data) is np.ndarray and data.ndim == 2 and data.dtype.kind == "f":
        template = xr.DataArray(np.ones(data.shape[1], bool), dims="feature")
        field = Field(data, np.arange(len(data)), Grid(template), title)  # spares a pass over it
    else:
        values, rows, axis = read_features(data, title)
        coords, name = (axis.coords, axis.name) if axis else (None, "feature")
        template = xr.DataArray(np.ones(values.shape[1], bool), coords, [name])
        field = Field(values, rows, Grid(template), title)
    if 0 in field.values.shape:
        raise ValueError(f"{title} is empty: it has {field.values.shape} samples and features.")
    if "mode" in field.grid.dims or "mode" in field.grid.template.coords:
        field = replace(field, grid=field.grid.suffixed({"mode"}, title[0]))
    template, attrs = field.grid.template, getattr(data, "attrs", {})
    singles: Any = is_single(data)
    if isinstance(data, pd.DataFrame):
        singles = [is_single(column) for _, column in data.items()]
    elif _SINGLES in attrs and "feature" in template.dims:
        singles = xr.Variable("feature", attrs[_SINGLES]).set_dims(template.sizes).values
    singles, units = np.broadcast_to(singles, template.shape).ravel(), attrs.get("units")
    return replace(field, grid=Grid(template, units and str(units), singles))


def stack_variables(data: xr.Dataset, dim: Dims) -> xr.DataArray:
    """Stack variables along ``feature``, and note which of them were in float32."""
    for name, variable in data.items():
        if variable.dtype.kind in "mMSU":
            if variable.dtype.kind in "SU" and variable.chunks is None:
                raise not_numbers(f"The variable {name!r}", variable.values.ravel())
            raise TypeError(f"The variable {name!r} must hold numbers; it has {variable.dtype}.")
    singles = [is_single(variable) for variable in data.values()]
    stacked = data.to_dataarray("feature").assign_attrs({_SINGLES: singles})
    # By default the samples run along the first dimension, which must not be the new one.
    return stacked.transpose(*stacked.dims[1:2], ...) if dim is None else stacked


def stack_fitted_variables(data: xr.Dataset, grid: Grid) -> xr.DataArray:
    """Take the variables that a fit had for its features."""
    names = [name for name in data if name in grid.labels] or list(data)
    return data[names].to_dataarray(grid.dims[0])


def read_on_grid(data: Any, grid: Grid, title: str) -> Field:
    """Read new samples of a fitted variable, matching its features by label."""
    data, fitted = as_pandas(data), grid.template
    if isinstance(data, xr.Dataset):
        data = stack_fitted_variables(data, grid)
    if not isinstance(data, xr.DataArray) and fitted.ndim > 1:
        values = as_numbers(data, title)
        lead = ["record"] * (values.ndim > fitted.ndim)
        if values.shape[len(lead) :] != fitted.shape:
            raise ValueError(
                f"{title} must end in shape {fitted.shape}, for the fit's dimensions "
                f"{fitted.dims}; got {values.shape}."
            )
        data = xr.DataArray(values, dims=[*lead, *fitted.dims])
    if not isinstance(data, xr.DataArray) or (fitted.size == 1 and fitted.dims[0] not in data.dims):
        axis = Alphabet(str(fitted.dims[0]), fitted.get_index(fitted.dims[0]))
        values, rows, _ = read_like(data, axis, title)
        return Field(values, rows, grid, title)

    if "mode" in data.dims and "mode" not in fitted.dims and f"mode_{title[0]}" in fitted.dims:
        data = data.rename(mode=f"mode_{title[0]}")
    for dim in fitted.dims:
        if dim not in data.dims:
            raise ValueError(f"{title} lacks the dimension {dim!r} of the fit; it has {data.dims}.")
        size = data.sizes[dim]
        if dim in data.indexes and dim in fitted.indexes:
            check_unique(data.indexes[dim], str(dim))
            wanted = fitted.indexes[dim]
            positions = Alphabet(str(dim), data.indexes[dim]).find(wanted)
            if (positions < 0).any():
                raise ValueError(f"{title} lacks {listing(wanted[positions < 0])} along {dim!r}.")
            if not np.array_equal(positions, np.arange(size)):
                data = data.isel({dim: positions})
        elif size != fitted.sizes[dim]:
            raise ValueError(f"{title} has {size} along {dim!r}, not {fitted.sizes[dim]}.")
    along = [dim for dim in data.dims if dim not in fitted.dims]
    return replace(_from_dataarray(data.transpose(*along, *fitted.dims), title, along), grid=grid)


def _from_dataarray(data: xr.DataArray, title: str, dim: Dims) -> Field:
    along = record_dims(data, title, dim)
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
