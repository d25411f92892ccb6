"""Turn one variable of a map, or its weights, into floats."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ..core.messages import quote
from ..core.options import check_dense
from ..inputs.columns import as_column, as_floats, describe_position, is_constant_as_floats
from ..labels.encoding import Values, encode
from .rules import LABEL_RULES, Kind, Rule, choose_rule, kind_of

BAD_WEIGHTS = "weights must be finite and not negative{}. Fill missing ones with 0."
_NUMERIC = Kind.REAL, Kind.INTEGER, Kind.BOOLEAN
_USE_DASK = "Chunk it with Dask"


class Name(NamedTuple):
    """What messages call a variable, and the argument that gives it a basis."""

    title: Hashable
    option: str

    def __str__(self) -> str:
        return quote(self.title)

    def format_basis_argument(self, basis: str) -> str:
        """Write the argument that would give the variable this basis."""
        if self.option == "bases":
            return f"bases={{{self}: {basis!r}}}"
        return f"{self.option}={basis!r}"


class Source(NamedTuple):
    """A variable as given. `array` has its dimensions, and its values unless `values` does.

    Types that xarray would change, such as nullable integers, stay in `values`, flat.
    """

    array: xr.DataArray
    values: Values | None = None


class Variable(NamedTuple):
    """Values or codes as floats, with a number of bins or a `Rule`, and a place among the names."""

    values: xr.DataArray
    rule: xr.DataArray
    number: xr.DataArray


def read_variable(
    source: Source, name: Name, basis: int | str | None, dims: list[Hashable], number: int
) -> Variable:
    """Return the values of a quantity, or codes in sorted order for labels and dates."""
    array, values = source
    if values is None and array.chunks is not None:
        array = _chunk_by_series(array, dims)
    is_binned = isinstance(basis, int) and basis != Rule.LABELS
    if array.chunks is not None and not (array.dtype == object and is_binned):
        kind = Kind.OTHER if array.dtype.kind in "OSTU" else kind_of(np.zeros(1, array.dtype))
    else:
        values = values if values is not None else _flat_unless_numbers(array, name)
        kind = kind_of(array.data if values is None else values)
    is_categorical = isinstance(values, pd.Categorical)
    if is_categorical and source.values is None and basis is None:
        kind = Kind.OTHER  # a categorical of floats is binned by default only in pandas

    rule = choose_rule(basis, kind, is_categorical=is_categorical)
    if rule not in LABEL_RULES and kind is Kind.OTHER:
        raise TypeError(
            f"{name} must hold numbers or dates to be binned; its type is "
            f"{(array if values is None else values).dtype}. Convert it with pd.to_numeric, or "
            f"pass {name.format_basis_argument('categorical')}."
        )
    if is_categorical:  # by value, since the default block depends on the order of the codes
        values = np.asarray(pd.Series(values).astype(object))
    # Bins depend only on order, which codes keep exactly for any resolution, zone or calendar.
    is_rounded = (
        kind is Kind.INTEGER
        and array.chunks is None
        and is_constant_as_floats(array.data if values is None else values)
    )
    if rule in LABEL_RULES or kind is Kind.DATE or is_rounded:
        floats = _as_codes(array, values, name)
    else:
        floats = _as_numbers(array, values, str(name))
    return Variable(floats, xr.DataArray(int(rule)), xr.DataArray(number))


def read_weights(source: Source, given: Any) -> xr.DataArray:
    """Require finite numbers that are not negative, but for rounding. Dask's are checked later."""
    array, values = source
    if values is None and array.chunks is None:
        values = _flat_unless_numbers(array, Name("weights", ""))
    typed = np.zeros(1, array.dtype) if values is None else values
    if kind_of(typed) not in _NUMERIC or (values is None and array.dtype == object):
        raise TypeError(f"weights must be numbers; their type is {typed.dtype}.")
    weights = _as_numbers(array, values, "weights").astype(float, copy=False)
    is_lazy = weights.chunks is not None
    if is_lazy or (weights < 0).any():
        dtype: Any = getattr(given, "dtype", typed.dtype)
        largest = weights.max()
        rounding = 4 * np.finfo(f"f{dtype.itemsize}").eps if dtype.kind == "f" else 0.0
        # In float32, cos 90° is −4e-8. That outlives a cast, and a polar cap has no large weight.
        tolerance = np.maximum(float(rounding) * largest, np.minimum(1e-7, 1e-4 * largest))
        weights = weights.where((weights >= 0) | ~(weights >= -tolerance), 0)
    if not is_lazy and (is_bad := ~((weights.values >= 0) & (weights.values < np.inf))).any():
        first = np.argmax(is_bad)
        where = describe_position(given, first)
        found = f", but the one at {where} is {weights.values.flat[first]}"
        raise ValueError(BAD_WEIGHTS.format(found))
    return weights


def _chunk_by_series(array: xr.DataArray, dims: list[Hashable]) -> xr.DataArray:
    """Put each series in one chunk."""
    is_split = any(len(array.chunksizes[name]) > 1 for name in dims if name in array.dims)
    rest = "auto" if is_split and array.dtype != object else None
    return array.chunk({name: -1 if name in dims else rest for name in array.dims})


def _flat_unless_numbers(array: xr.DataArray, name: Name) -> Values | None:
    """Flatten the values, but spare a field of numbers the copy that this may take."""
    is_field = isinstance(array.dtype, np.dtype) and array.dtype.kind in "iufb"
    return None if is_field else as_column(array, str(name.title)).values


def _as_numbers(array: xr.DataArray, values: Values | None, title: str) -> xr.DataArray:
    if values is None and array.dtype in (np.dtype("f4"), np.dtype("f8")):
        return array
    if array.chunks is None:
        check_dense(f"Converting {title} to floats", array.shape, _USE_DASK)
    if values is None:
        return array.astype(float)
    return xr.DataArray(as_floats(values).reshape(array.shape), array.coords, array.dims)


def _as_codes(array: xr.DataArray, values: Values | None, name: Name) -> xr.DataArray:
    title = str(name.title)

    def codes_of(flat: Values, shape: tuple[int, ...]) -> np.ndarray:
        check_dense(f"Encoding {name}", (2, *shape), _USE_DASK)
        if not len(flat):
            return np.zeros(shape)
        try:
            codes = encode(flat, title).codes
        except NotImplementedError:  # Arrow cannot hash lists; as objects they get our own message
            codes = encode(np.asarray(flat, object), title).codes
        return np.where(codes < 0, np.nan, codes).reshape(shape)

    def codes_of_chunk(chunk: np.ndarray) -> np.ndarray:
        return codes_of(*as_column(chunk, title))

    if values is None and array.chunks is not None:
        return xr.apply_ufunc(codes_of_chunk, array, dask="parallelized", output_dtypes=[float])
    flat = as_column(array, title).values if values is None else values
    return xr.DataArray(codes_of(flat, array.shape), array.coords, array.dims)
