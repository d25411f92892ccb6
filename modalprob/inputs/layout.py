"""Line up the inputs that describe the same records."""

from collections.abc import Hashable
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..core.lazy import is_dask_frame
from ..core.messages import DataWarning, listing, plural, quote, warn
from ..core.options import check_dense
from ..labels.encoding import Column, Values

NUMBERS = (
    "integer",
    "floating",
    "mixed-integer-float",
    "integer-na",
    "decimal",
    "boolean",
    "empty",
)


class Layout:
    """How inputs line up: DataArrays by dimension name, anything else value by value."""

    def __init__(self, inputs: dict[str, Any], columns: dict[str, Column]) -> None:
        self._arrays = {k: data for k, data in inputs.items() if isinstance(data, xr.DataArray)}
        self._sizes = broadcast_sizes(self._arrays)
        check_pairing(self._arrays)
        shapes = {role: column.shape for role, column in columns.items()}
        shapes.update(dict.fromkeys(self._arrays, tuple(self._sizes.values())))
        roles = [role for role in inputs if role != "weights"]
        for role in inputs:
            if shapes[role] == ():
                raise TypeError(
                    f"{role} must hold a value for each record; got {inputs[role]!r}. For a column "
                    "of a DataFrame or Dataset, pass the column itself, not its name."
                )
        if len(set(shapes.values())) > 1:
            found = ", ".join(f"{k} has {' × '.join(map(str, s)) or 1}" for k, s in shapes.items())
            raise ValueError(f"The records must have equal lengths, but {found}.")
        self.shape = shapes[roles[0]]
        if 0 in self.shape:
            raise ValueError(f"Nothing is left to count: the records of {roles[0]} are empty.")
        _check_indexes(inputs)
        if any(array.size < np.prod(self.shape, dtype=float) for array in self._arrays.values()):
            check_dense("Broadcasting the records", self.shape, "Count in pieces and add them up")

    def template(self, inputs: dict[str, Any]) -> Any:
        """Return one of the inputs, broadcast, whose dimensions and index the records have."""
        if self._arrays:
            arrays = sorted(self._arrays.values(), key=lambda array: -array.ndim)
            is_whole = arrays[0].dims == tuple(self._sizes)
            return arrays[0] if is_whole else xr.broadcast(*arrays)[0].transpose(*self._sizes)
        return next((data for data in inputs.values() if isinstance(data, pd.Series)), None)

    def spread(self, role: str, flat: np.ndarray) -> np.ndarray:
        """Repeat one input's values to give one for each record."""
        if role not in self._arrays or self._arrays[role].dims == tuple(self._sizes):
            return flat
        array = self._arrays[role]
        variable = xr.Variable(array.dims, flat.reshape(array.shape))
        return variable.set_dims(self._sizes).values.reshape(-1)


def check_alignment(inputs: dict[str, Any]) -> None:
    """Require equal lengths and indexes, without reading any values."""
    arrays = {role: data for role, data in inputs.items() if isinstance(data, xr.DataArray)}
    broadcast_sizes(arrays)
    lengths = {
        role: len(data) for role, data in inputs.items() if role not in arrays and np.ndim(data)
    }
    if len(set(lengths.values())) > 1:
        found = ", ".join(f"{role} has {length}" for role, length in lengths.items())
        raise ValueError(f"The records must have equal lengths, but {found}.")
    _check_indexes(arrays or inputs)


def broadcast_sizes(arrays: dict[str, xr.DataArray]) -> dict[Hashable, int]:
    """Return the records' dimensions in order, led by those of the array that has the most."""
    sizes: dict[Hashable, int] = {}
    for role, array in sorted(arrays.items(), key=lambda item: -item[1].ndim):
        for dim, size in array.sizes.items():
            if sizes.setdefault(dim, size) != size:
                raise ValueError(
                    f"The records must have equal lengths, but {role} has {size} along {dim!r} "
                    f"where another input has {sizes[dim]}."
                )
    return sizes


def check_pairing(arrays: dict[str, xr.DataArray]) -> None:
    """Catch dimensions that were meant to be the same, and would broadcast instead."""
    sizes = broadcast_sizes(arrays)
    roles = {frozenset(a.dims): role for role, a in reversed(arrays.items()) if a.ndim}
    dims = {role: set(arrays[role].dims) for role in arrays if role in roles.values()}
    for first, second in combinations(dims, 2):
        a, b = dims[first], dims[second]
        third = [names for role, names in dims.items() if role not in (first, second)]
        found = (
            f"{first} has dimensions {arrays[first].dims} and {second} has {arrays[second].dims}"
        )
        if not a & b and not any(a & names and b & names for names in third):
            raise ValueError(
                f"{found}: with none in common, every value of one would be paired with every "
                "value of the other. Rename one to match the other."
            )
        for mine, theirs in product(a - b, b - a):
            if sizes[mine] == sizes[theirs] > 1 and not any({mine, theirs} <= n for n in third):
                warn(
                    f"{found}, so every {mine!r} is paired with every {theirs!r}. They have the "
                    "same length: if they are the same dimension, rename one.",
                    DataWarning,
                )


def _check_indexes(inputs: dict[str, Any]) -> None:
    dims = {dim for data in inputs.values() if isinstance(data, xr.DataArray) for dim in data.dims}
    seen: dict[Hashable, tuple[str, pd.Index]] = {}
    for role, data in inputs.items():
        if isinstance(data, xr.DataArray):
            indexes = {dim: data.indexes[dim] for dim in data.dims if dim in data.indexes}
        else:  # the shapes agree, so beside a Series there is one dimension at most
            indexes = {next(iter(dims), None): data.index} if isinstance(data, pd.Series) else {}
        for dim, index in indexes.items():
            other_role, other = seen.setdefault(dim, (role, index))
            if not index.equals(other):
                at = np.argmax(index.to_numpy(object) != other.to_numpy(object))
                raise ValueError(
                    f"The indexes of {other_role} and {role} disagree"
                    f"{'' if dim is None else f' along {dim!r}'}: at position {at}, {other_role} "
                    f"has {quote(other[at])} and {role} has {quote(index[at])}. Align them first, "
                    "or pass .to_numpy() to pair them by position."
                )


def name_of(data: Any) -> Hashable:
    """Return the name that a variable carries, or None."""
    is_series = isinstance(data, pd.Series | pd.Index) or is_dask_frame(data)
    return data.name if isinstance(data, xr.DataArray) or (is_series and data.ndim == 1) else None


def place(data: Any, column: Column, flat_position: Any) -> str:
    """Say where a value is, in the user's own terms."""
    where = tuple(map(int, np.unravel_index(flat_position, column.shape)))
    if isinstance(data, xr.DataArray) and where:
        pairs = zip(data.dims, where, strict=True)
        return ", ".join(f"{dim}={quote(data.get_index(dim)[i])}" for dim, i in pairs)
    if isinstance(data, pd.Series):
        return f"index {quote(data.index[where[0]])}"
    return f"position {where[0] if len(where) == 1 else where}"


def as_floats(values: Values) -> np.ndarray:
    """Convert numbers of any type, with NaN for those that are missing."""
    if isinstance(values, np.ndarray) and values.dtype != object:
        return values.astype(float, copy=False)
    return pd.Series(values).to_numpy(float, na_value=np.nan)


def read_quantities(values: Values, title: str) -> np.ndarray:
    """Require real numbers, each finite or missing."""
    plain = values.categories if isinstance(values, pd.Categorical) else values
    if pd.api.types.infer_dtype(plain) not in NUMBERS:
        raise TypeError(
            f"{title!r} must hold numbers to be continuous; got {listing(values, 3)}. Turn dates "
            "into a number first, such as the day of the year."
        )
    numbers = as_floats(values)
    if (n_infinite := np.count_nonzero(np.isinf(numbers))) > 0:
        raise ValueError(
            f"{title!r} has {plural(n_infinite, 'infinite value')}, the first at position "
            f"{np.argmax(np.isinf(numbers))}. Replace them with NaN to drop them."
        )
    return numbers


def read_weights(column: Column, data: Any) -> np.ndarray:
    """Require finite numbers that are not negative."""
    if pd.api.types.infer_dtype(column.values) not in NUMBERS:
        raise TypeError(
            f"weights must be numbers, one for each record; got {listing(column.values, 3)}."
        )
    weights = as_floats(column.values)
    if not (weights.min() >= 0 and weights.max() < np.inf):
        bad = np.flatnonzero(~np.isfinite(weights) | (weights < 0))
        raise ValueError(
            f"weights must be finite and not negative, but the one at "
            f"{place(data, column, bad[0])} is {weights[bad[0]]} ({len(bad):,} such in all)."
        )
    return weights
