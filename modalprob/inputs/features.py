"""Read real-valued features: a row for each record or label, and a column for each feature."""

import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from ..core.arguments import as_list
from ..core.containers import as_pandas, index_of_records
from ..core.messages import listing, quote
from ..labels.alphabet import Alphabet, free_axis, numbered
from ..labels.indexes import check_unique
from .columns import NUMBERS, as_column, as_floats, describe_position
from .layout import blanks_without
from .text import not_numbers

Dims = Hashable | Sequence[Hashable] | None
Rows: TypeAlias = xr.DataArray | pd.Series | np.ndarray


class Features(NamedTuple):
    """A float64 matrix, in which NaN is a missing value.

    `rows` holds the row numbers, in a container with the input's own shape and index, so that they
    line up with other variables as the input would. `axis` is None for a lone feature with no name.
    """

    values: np.ndarray
    rows: Rows
    axis: Alphabet | None

    @property
    def columns(self) -> Alphabet:
        """The features' labels, which are positions if they have none."""
        return self.axis or numbered("feature", self.values.shape[1])

    @property
    def row_axis(self) -> tuple[Hashable, pd.Index | None]:
        """The name and labels of the one dimension that the rows run along."""
        if self.rows.ndim != 1:
            raise ValueError(f"Expected one row for each label, but got shape {self.rows.shape}.")
        if isinstance(self.rows, xr.DataArray):
            return self.rows.dims[0], self.rows.indexes.get(self.rows.dims[0])
        if isinstance(self.rows, pd.Series):
            return self.rows.index.name, self.rows.index
        return None, None


def read_features(data: Any, role: str, dim: Dims = None) -> Features:
    """Read a DataArray, Dataset, DataFrame, Series or array whose rows run along `dim`."""
    data = as_pandas(data)
    if isinstance(data, xr.Dataset):
        for name, variable in data.items():
            as_numbers(variable, f"{role} {name!r}")
        data = data.to_dataarray("feature")
    if isinstance(data, xr.DataArray):
        features = _from_dataarray(data, role, dim)
    elif isinstance(data, pd.DataFrame | pd.Series | dict):
        features = _from_pandas(pd.Series(data) if isinstance(data, dict) else data, role)
    else:
        values = as_numbers(data, role)
        if values.ndim not in (1, 2):
            raise ValueError(f"{role} must have one or two dimensions; got shape {values.shape}.")
        matrix = values[:, None] if values.ndim == 1 else values
        features = Features(matrix, np.arange(len(values)), None)
    if 0 in features.values.shape:
        raise ValueError(f"{role} is empty: its shape is {features.values.shape}.")
    check_unique(features.columns.labels, role)
    if np.isinf(features.values).any():
        row, column = np.argwhere(np.isinf(features.values))[0]
        where = describe_position(features.rows, row)
        raise ValueError(
            f"{role} has an infinite value at {where}, in column "
            f"{quote(features.columns.labels[column])}. Replace it with NaN if it is missing."
        )
    return features


def read_like(data: Any, fitted: Alphabet, role: str) -> Features:
    """Read new rows of the `fitted` features, matching the columns by label where they have any."""
    data, dim = as_pandas(data), None
    if isinstance(data, pd.Series | dict) and len(fitted) > 1:  # one row
        data = pd.DataFrame([data])
    if isinstance(data, xr.Dataset):
        data = data[[name for name in data if name in fitted.labels] or list(data)]
    elif isinstance(data, xr.DataArray) and (fitted.name in data.dims or len(fitted) == 1):
        dim = [name for name in data.dims if name != fitted.name]
    elif isinstance(data, pd.DataFrame) and fitted.labels.isin(data.columns).all():
        data = data[fitted.labels]  # other columns need not be numbers
    values, rows, axis = read_features(data, role, dim)
    by_position = fitted.labels.equals(pd.RangeIndex(len(fitted)))
    if axis is not None:
        positions = axis.find(fitted.labels)
        if (positions >= 0).all():
            return Features(values[:, positions], rows, fitted)
        if not by_position:
            raise ValueError(
                f"{role} lacks {listing(fitted.labels[positions < 0])}, which the fit had; it has "
                f"{listing(axis.labels)}."
            )
    if values.shape[1] != len(fitted):
        raise ValueError(
            f"{role} must have a row for each record and {len(fitted)} columns, for "
            f"{listing(fitted.labels)}; it has {values.shape[1]}."
        )
    return Features(values, rows, fitted)


def rows_like(data: Any, shape: tuple[int, ...]) -> Rows:
    """Return a number for each value of a variable, in a container with its shape and index."""
    return shaped_like(data, np.arange(math.prod(shape)).reshape(shape))


def shaped_like(data: Any, values: np.ndarray) -> Rows:
    """Give `values` the coordinates or the index of `data`, which has their shape."""
    if isinstance(data, xr.DataArray):
        return xr.DataArray(values, data.coords, data.dims)
    return values if index_of_records(data) is None else pd.Series(values, data.index)


def frame_of(rows: Rows) -> xr.DataArray:
    """Give row numbers the dimensions and coordinates that a result by row takes."""
    if isinstance(rows, pd.Series):
        axis = free_axis(rows.index.name, rows.index, "record")
        return xr.DataArray(rows.to_numpy(), axis.coords, [axis.name])
    is_list = isinstance(rows, np.ndarray) and rows.ndim == 1
    return xr.DataArray(rows, dims=["record"] if is_list else None)


def by_label(features: Features, alphabet: Alphabet, role: str) -> np.ndarray:
    """Order the rows like `alphabet`, with NaN for the labels that have none."""
    _, labels = features.row_axis
    if labels is None:
        if len(features.values) != len(alphabet):
            raise ValueError(
                f"{role} has {len(features.values):,} rows and no labels, but {alphabet.name!r} "
                f"has {len(alphabet):,} labels."
            )
        return features.values
    check_unique(labels, role)
    positions = Alphabet(role, labels).find(alphabet.labels)
    return np.where(positions[:, None] >= 0, features.values[positions], np.nan)


def on_support(features: Features, alphabet: Alphabet, mass: np.ndarray, role: str) -> np.ndarray:
    """Order the rows like `alphabet`, and require one for each label that has any mass."""
    values = by_label(features, alphabet, role)
    lacking = np.isnan(values).any(axis=1)
    if (is_needed := lacking & (mass > 0)).any():
        own, gaps = features.row_axis[1], np.isnan(values[is_needed])
        if own is not None and (Alphabet(role, own).find(alphabet.labels[is_needed]) < 0).any():
            cause = f"Its rows are matched by label, and its own labels are {listing(own, 3)}."
        else:
            columns = listing(features.columns.labels[gaps.any(axis=0)])
            cause = f"They have gaps in {columns}. Fill those, or leave the labels out."
        raise ValueError(
            f"{role} has no values for these labels of {alphabet.name!r}: "
            f"{listing(alphabet.labels[is_needed])}. {cause}"
        )
    return np.where(lacking[:, None], 0.0, values)


def as_numbers(data: Any, role: str) -> np.ndarray:
    """Require numbers, and return them as float64 with NaN for those that are missing."""
    values, shape = as_column(data, role)
    if len(values) and pd.api.types.infer_dtype(values) not in NUMBERS:
        remedy = "To use labels as features, turn them into numbers with modes.transform."
        if values.dtype.kind == "M":
            remedy = "To label the samples by these dates, make them the index."
        raise not_numbers(role, values, remedy)
    return as_floats(values).reshape(shape)


def record_dims(data: xr.DataArray, role: str, dim: Dims) -> list[Hashable]:
    """Return the dimensions that the records run along; by default, the first."""
    along = list(data.dims[:1]) if dim is None else as_list(dim)
    if absent := [name for name in along if name not in data.dims]:
        raise ValueError(f"{role} has no dimension {listing(absent)}; it has {data.dims}.")
    return along


def _from_pandas(data: pd.DataFrame | pd.Series, role: str) -> Features:
    rows = rows_like(data, (len(data),))
    if isinstance(data, pd.Series):
        return Features(as_numbers(data, role)[:, None], rows, _lone(data.name))
    values = np.empty(data.shape, order="F")
    for position, (name, column) in enumerate(data.items()):
        values[:, position] = as_numbers(column, f"Column {quote(name)} of {role}")
    return Features(values, rows, Alphabet(str(data.columns.name or "feature"), data.columns))


def _from_dataarray(data: xr.DataArray, role: str, dim: Dims) -> Features:
    if dim is None:
        known: list[Hashable] = [name for name in data.dims if name in ("mode", "feature")]
        across = known[:1] or list(data.dims[1:][-1:])
    else:
        across = [name for name in data.dims if name not in record_dims(data, role, dim)]
    if len(across) > 1:
        raise ValueError(
            f"{role} has the dimensions {tuple(across)} besides those of its records, but can have "
            "only one such dimension. Stack them, or name the records' dimensions with dim=."
        )
    data = data.transpose(..., *across)
    frame = blanks_without(data, across)
    rows = rows_like(frame, frame.shape)
    values = as_numbers(data, role).reshape(rows.size, data.size // max(rows.size, 1))
    axis = Alphabet(str(across[0]), data.get_index(across[0])) if across else _lone(data.name)
    return Features(values, rows, axis)


def _lone(name: Hashable) -> Alphabet | None:
    return None if name is None else Alphabet("feature", pd.Index([name], tupleize_cols=False))
