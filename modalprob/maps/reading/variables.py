"""Turn one variable of a map, or its weights, into floats."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from modalprob_kernels.levels import MOST_LEVELS

from ...bases.builtin import Spline, check_calendar
from ...core.messages import quote
from ...core.options import check_dense
from ...inputs.columns import (
    as_column,
    as_floats,
    as_times,
    describe_position,
    is_constant_as_floats,
)
from ...inputs.doubts import check_stray_text, text_among_numbers
from ...inputs.text import not_numbers, stray_text
from ...labels.days import to_days
from ...labels.encoding import Values, encode
from ..features.functions import CurveBasis
from .rules import LABEL_RULES, Choice, Kind, Rule, choose_rule, kind_of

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
        if self.option in ("bases", "given_basis"):
            return f"{self.option}={{{self}: {basis!r}}}"
        return f"{self.option}={basis!r}"


class RawVariable(NamedTuple):
    """A variable as given. `array` has its dimensions, and its values unless `values` does.

    Types that xarray would change, such as nullable integers, stay in `values`, flat.
    """

    array: xr.DataArray
    values: Values | None = None


class MapVariable(NamedTuple):
    """Values or codes as floats, with a number of bins or a `Rule`, and the index of its name.

    `curves` has the basis of each variable that it stacks, or None for one that has levels.
    """

    values: xr.DataArray
    rule: xr.DataArray
    number: xr.DataArray
    curves: tuple[CurveBasis | None, ...]


def read_variable(
    raw: RawVariable, name: Name, basis: Choice, dims: list[Hashable], number: int
) -> MapVariable:
    """Return the values of a quantity, or codes in sorted order for labels and binned dates."""
    array, values = raw
    if values is None and array.chunks is not None:
        array = _chunk_by_series(array, dims)
    is_control = name.option == "given_basis"
    may_be_quantity = isinstance(basis, int | CurveBasis) and basis != Rule.LABELS
    may_be_quantity |= is_control and basis == "dtype"
    if array.chunks is not None and not (array.dtype == object and may_be_quantity):
        kind = Kind.OTHER if array.dtype.kind in "OSTU" else kind_of(np.zeros(1, array.dtype))
    else:
        values = values if values is not None else _flat_unless_numbers(array, name)
        kind = kind_of(array.data if values is None else values)
    is_categorical = isinstance(values, pd.Categorical)
    if is_categorical and raw.values is None and basis is None:
        kind = Kind.OTHER  # a categorical of floats is binned by default only in pandas

    rule = choose_rule(basis, kind, is_categorical=is_categorical)
    if is_control and rule == Rule.QUANTITY:
        basis, rule = Spline(), Rule.CURVES
    curves = basis if isinstance(basis, CurveBasis) else None
    if rule not in LABEL_RULES and kind is Kind.OTHER:
        if values is not None and stray_text(values):
            raise not_numbers(str(name), values)
        use = "to have curves" if curves else "to be binned"
        raise TypeError(
            f"{name} must hold numbers or dates {use}; its type is "
            f"{(array if values is None else values).dtype}. Convert it with pd.to_numeric, or "
            f"pass {name.format_basis_argument('categorical')}."
        )
    may_be_numbers = rule == Rule.LABELS_BY_DEFAULT and kind is Kind.OTHER and not is_categorical
    if is_categorical:  # by value, since the default block depends on the order of the codes
        values = np.asarray(pd.Series(values).astype(object))
    # Bins depend only on order, which codes keep exactly for any resolution, zone or calendar.
    is_rounded = (
        kind is Kind.INTEGER
        and array.chunks is None
        and is_constant_as_floats(array.data if values is None else values)
    )
    if curves and is_rounded:
        raise TypeError(
            f"{name} holds integers that all round to one float64. Subtract the smallest of them."
        )
    if curves and kind is Kind.DATE:
        floats = _convert(array, values, name, lambda flat: _days_of(flat, name, curves))
    elif rule in LABEL_RULES or kind is Kind.DATE or is_rounded:
        floats = _convert(array, values, name, lambda flat: _codes_of(flat, name, may_be_numbers))
    else:
        floats = _as_numbers(array, values, str(name))
    return MapVariable(floats, xr.DataArray(int(rule)), xr.DataArray(number), (curves,))


def read_weights(raw: RawVariable, given: Any) -> xr.DataArray:
    """Require finite weights that are not negative beyond rounding. Lazy ones are checked later."""
    array, values = raw
    if values is None and array.chunks is None:
        values = _flat_unless_numbers(array, Name("weights", ""))
    typed = np.zeros(1, array.dtype) if values is None else values
    if kind_of(typed) not in _NUMERIC or (values is None and array.dtype == object):
        if stray_text(typed):
            raise not_numbers("weights", typed)
        raise TypeError(f"weights must be numbers; their type is {typed.dtype}.")
    weights = _as_numbers(array, values, "weights").astype(float, copy=False)
    is_lazy = weights.chunks is not None
    if is_lazy or (weights < 0).any():
        dtype: Any = getattr(given, "dtype", typed.dtype)
        largest = weights.max()
        rounding = 4 * np.finfo(f"f{dtype.itemsize}").eps if dtype.kind == "f" else 0.0
        # In float32, cos 90° is −4e-8. A cast keeps that error, and all weights may be small.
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
    """Flatten the values, or return None for numbers, which flattening might copy."""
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


def _convert(
    array: xr.DataArray, values: Values | None, name: Name, convert: Callable[[Values], np.ndarray]
) -> xr.DataArray:
    """Turn flat values into floats, chunk by chunk if they are lazy."""
    title = str(name.title)

    def floats_of(flat: Values, shape: tuple[int, ...]) -> np.ndarray:
        check_dense(f"Encoding {name}", (2, *shape), _USE_DASK)
        return convert(flat).reshape(shape) if len(flat) else np.zeros(shape)

    def floats_of_chunk(chunk: np.ndarray) -> np.ndarray:
        return floats_of(*as_column(chunk, title))

    if values is None and array.chunks is not None:
        return xr.apply_ufunc(floats_of_chunk, array, dask="parallelized", output_dtypes=[float])
    flat = as_column(array, title).values if values is None else values
    return xr.DataArray(floats_of(flat, array.shape), array.coords, array.dims)


def _codes_of(values: Values, name: Name, may_be_numbers: bool) -> np.ndarray:
    try:
        codes, labels = encode(values, str(name.title))
    except NotImplementedError:  # Arrow cannot hash lists; as objects they get our own message
        codes, labels = encode(np.asarray(values, object), str(name.title))
    if may_be_numbers and text_among_numbers(labels):
        if len(labels) > MOST_LEVELS:
            raise not_numbers(str(name), labels)
        check_stray_text(name.title, labels, name.format_basis_argument("categorical"))
    return np.where(codes < 0, np.nan, codes)


def _days_of(values: Values, name: Name, basis: CurveBasis) -> np.ndarray:
    if (times := as_times(values)) is not None:
        check_calendar(basis, times.dropna()[:1], str(name))
        return to_days(times)
    if not pd.isna(values).all():
        raise TypeError(f"{name} holds times of day. Turn them into numbers, such as hours.")
    return np.full(len(values), np.nan)
