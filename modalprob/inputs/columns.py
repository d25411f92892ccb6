"""One variable, from any container, as a flat run of labels, quantities or weights."""

import math
from collections.abc import Hashable, Iterable, Mapping, Set
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ..core.arrays import is_small
from ..core.arrow import is_encoded
from ..core.containers import (
    as_known,
    as_pandas,
    index_of_records,
    is_chunked,
    is_dask_frame,
    plain_text,
    unmasked,
)
from ..core.messages import listing, plural, quote
from ..core.options import check_dense
from ..labels.alphabet import Alphabet
from ..labels.days import are_times, describe_kind, to_days
from ..labels.encoding import Values, index_of
from .text import not_numbers, stray_text

_FLOATS = ("floating", "mixed-integer-float", "decimal")
NUMBERS = (*_FLOATS, "integer", "integer-na", "boolean", "empty")
_SORTABLE_IN_ARROW = {"binary_view": "large_binary", "halffloat": "float"}


class Column(NamedTuple):
    """A variable's values, flattened, with the shape they came in."""

    values: Values
    shape: tuple[int, ...]


def as_column(data: Any, name: str, *, keeps_views: bool = False) -> Column:
    """Flatten anything array-like, keeping its labels' type.

    With `keeps_views`, a long Series of string views is not copied. Only `encode` can read that.
    """
    data = as_pandas(data)
    if keeps_views and isinstance(data, pd.Series) and are_views(data) and not is_small(len(data)):
        return Column(data.array, data.shape)
    if type(data) is pd.arrays.NumpyExtensionArray:
        data = np.asarray(data)
    if isinstance(data, pd.DataFrame | xr.Dataset | Mapping | Set):
        raise TypeError(
            f"{name} must be one variable, such as a column or a list; got a {type(data).__name__}."
        )
    check_unstored(data, name)
    if isinstance(data, xr.DataArray):
        if data.dims == (data.name,) and data.name in data.indexes:
            return as_column(data.to_index(), name)
        is_numpy = isinstance(data.dtype, np.dtype)
        data = data.values if is_numpy else as_column(data.data, name).values
    if isinstance(data, pd.MultiIndex):
        return Column(data, (len(data),))
    if isinstance(data, pd.api.extensions.ExtensionArray):
        return Column(_normalized(data), (len(data),))
    if isinstance(data, pd.Series | pd.Index):
        values = data.to_numpy() if isinstance(data.dtype, np.dtype) else _normalized(data.array)
        return Column(values, data.shape)
    array = np.asarray(unmasked(data)) if hasattr(data, "__array__") else _objects(data)
    # netCDF-3 and MNIST files are big-endian, which neither pandas nor Numba reads.
    array = array if array.dtype.isnative else array.astype(array.dtype.newbyteorder())
    return Column(array.reshape(-1), array.shape)


def check_unstored(data: Any, name: str) -> None:
    """Raise if a broadcast view, a range or a Dask array would be too large once stored in full."""
    if isinstance(data, xr.DataArray):
        if isinstance(data.variable, xr.IndexVariable):
            return
        data = data.data
    if isinstance(data, np.ndarray):
        if 0 not in data.strides or data.flags.forc:
            return
        shape = data.shape
    elif isinstance(data, range):
        shape = (len(data),)
    elif is_chunked(data) and hasattr(data, "chunks") and not math.isnan(data.size):
        shape = data.shape
    else:
        return
    check_dense(f"Holding all values of {name or 'the input'}", shape, "Work on it in pieces")


def as_index(labels: Any, name: str) -> pd.Index:
    """Read one label or several, in the order given."""
    values = as_column(labels, name).values
    return values if isinstance(values, pd.Index) else index_of(values)


def name_of(data: Any) -> Hashable:
    """Return the name that a variable carries, or None."""
    data = as_known(data)
    is_series = isinstance(data, pd.Series | pd.Index) or is_dask_frame(data)
    return data.name if isinstance(data, xr.DataArray) or (is_series and data.ndim == 1) else None


def describe_position(data: Any, flat_position: Any) -> str:
    """Say where a value is, in the user's own terms."""
    where = tuple(map(int, np.unravel_index(flat_position, as_column(data, "").shape)))
    if isinstance(data, xr.DataArray) and where:
        pairs = zip(data.dims, where, strict=True)
        return ", ".join(f"{dim}={quote(data.get_index(dim)[i])}" for dim, i in pairs)
    if index_of_records(data) is not None:
        return f"index {quote(data.index[where[0]])}"
    return f"position {where[0] if len(where) == 1 else where}"


def as_floats(values: Values) -> np.ndarray:
    """Convert numbers of any type, with NaN for those that are missing."""
    if isinstance(values, np.ndarray) and values.dtype != object:
        return values.astype(float, copy=False)
    return pd.Series(values).to_numpy(float, na_value=np.nan)


def is_constant_as_floats(values: Values) -> bool:
    """Say whether these are integers that differ, but all round to one float64."""
    if pd.api.types.infer_dtype(values) not in ("integer", "integer-na"):
        return False
    known = np.asarray(values[~gaps] if (gaps := pd.isna(values)).any() else values)
    low, high = (known.min(), known.max()) if known.size else (0, 0)
    return bool(low < high and float(low) == float(high))


def check_resolution(data: Any, title: str, as_labels: str) -> None:
    """Raise if a quantity in memory varies, but becomes constant as float64."""
    if not is_chunked(data) and is_constant_as_floats(as_column(data, title).values):
        raise ValueError(
            f"{title!r} holds integers so large and so close that float64 cannot tell them apart. "
            f"Subtract an offset, such as the smallest, or take them as labels with {as_labels}."
        )


def is_single(data: Any) -> bool:
    """Say whether a variable is held in float32, by NumPy, pandas or Arrow."""
    dtype = getattr(data, "dtype", None)
    is_float = getattr(dtype, "kind", "") == "f"
    return is_float and np.dtype(getattr(dtype, "numpy_dtype", dtype)).itemsize == 4


def as_times(values: Values) -> pd.Index | None:
    """Return dates or durations as an index, or None if the values are something else."""
    if values.dtype.kind in "mMO" and not isinstance(values, pd.Categorical | pd.MultiIndex):
        kind = pd.api.types.infer_dtype(values)
        if kind.startswith("date"):
            return pd.DatetimeIndex(pd.to_datetime(values))
        if kind.startswith("timedelta"):
            return pd.TimedeltaIndex(values)
        if kind == "period":
            return pd.PeriodIndex(values).to_timestamp()
        if are_times(values):
            return pd.Index(values, object)
    return None


def read_quantities(values: Values, title: str) -> np.ndarray:
    """Require real numbers, each finite or missing."""
    plain = values.categories if isinstance(values, pd.Categorical) else values
    if pd.api.types.infer_dtype(plain) not in NUMBERS:
        remedy = (
            "Use the basis 'spline' for dates. To bin them, turn them into numbers, such as days "
            "of the year."
        )
        raise not_numbers(repr(title), values, "" if as_times(values) is None else remedy)
    numbers = as_floats(values)
    if (n_infinite := np.count_nonzero(np.isinf(numbers))) > 0:
        raise ValueError(
            f"{title!r} has {plural(n_infinite, 'infinite value')}, the first at position "
            f"{np.argmax(np.isinf(numbers))}. Replace them with NaN to drop them."
        )
    return numbers


def read_weights(data: Any) -> np.ndarray:
    """Require finite numbers that are not negative."""
    column = as_column(data, "weights")
    if pd.api.types.infer_dtype(column.values) not in NUMBERS:
        if stray_text(column.values):
            raise not_numbers("weights", column.values)
        raise TypeError(
            f"weights must be numbers, one for each record; got {listing(column.values, 3)}."
        )
    weights = as_floats(column.values)
    if weights.min() < 0:  # in float32, cos 90° is just below zero
        slack = np.finfo(np.float32 if is_single(column.values) else float).eps * weights.max()
        weights = np.where((weights < 0) & (weights >= -slack), 0, weights)
    if not (weights.min() >= 0 and weights.max() < np.inf):
        bad = np.flatnonzero(~np.isfinite(weights) | (weights < 0))
        raise ValueError(
            f"weights must be finite and not negative, but the one at "
            f"{describe_position(data, bad[0])} is {weights[bad[0]]} ({len(bad):,} such in all)."
        )
    return weights


def are_views(values: Values) -> bool:
    """Say whether these are Arrow's string views."""
    return str(getattr(getattr(values, "dtype", None), "pyarrow_dtype", None)) == "string_view"


def _normalized(values: Values) -> Values:
    """Recast the extension arrays that pandas cannot sort, or whose gaps it does not all see."""
    arrow_type = getattr(values.dtype, "pyarrow_dtype", None)
    if is_encoded(arrow_type):
        return as_column(values.__arrow_array__(), "").values
    if are_views(values):
        return plain_text(values.__arrow_array__())
    if plain := _SORTABLE_IN_ARROW.get(str(arrow_type)):
        values = pd.arrays.ArrowExtensionArray(values.__arrow_array__().cast(plain))
    if values.dtype.kind == "f" and values.dtype.na_value is pd.NA:
        is_nan = np.isnan(as_floats(values))
        if (is_nan != values.isna()).any():  # NaN beside the nulls
            return values.take(np.where(is_nan, -1, np.arange(len(values))), allow_fill=True)
    return values


def _objects(data: Any) -> np.ndarray:
    """Box Python values as they are, where NumPy would turn [1, "a"] into text."""
    if isinstance(data, str | bytes) or not isinstance(data, Iterable):
        return np.array(data, object)
    items = unmasked(data if isinstance(data, list) else list(data))
    if items and isinstance(items[0], list | np.ndarray):
        return np.array(items, object)
    return np.fromiter(items, object, len(items))


def read_quantities_like(values: Values, grid: Alphabet) -> np.ndarray:
    """Read new values of a continuous variable, which must be of the fitted kind."""
    times, kind = as_times(values), describe_kind(grid.labels)
    if describe_kind(times) != kind and not pd.isna(values).all():
        raise TypeError(f"{grid.name!r} must hold {kind}, as in the fit; got {listing(values, 3)}.")
    return read_quantities(values, grid.name) if times is None else to_days(times)
