"""Line up the inputs that describe the same records."""

from collections.abc import Collection, Hashable, Mapping
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..core.containers import as_pandas, index_of_records
from ..core.messages import DataWarning, quote, warn
from ..core.options import check_dense
from .columns import as_column, read_weights

_OF_ROWS = (
    " To treat each row as a vector, give it the basis 'kernel', as in mp.decompose(x, y, "
    "x_basis='kernel')."
)


class Layout:
    """How inputs line up: DataArrays by dimension name, anything else value by value.

    The inputs in `keeps_views` are only to be encoded; see `as_column`.
    """

    def __init__(self, given: Mapping[str, Any], keeps_views: Collection[str] = ()) -> None:
        self.inputs = {role: as_pandas(data) for role, data in given.items() if data is not None}
        self.columns = {
            role: as_column(data, role, keeps_views=role in keeps_views)
            for role, data in self.inputs.items()
        }
        self._arrays = {k: v for k, v in self.inputs.items() if isinstance(v, xr.DataArray)}
        self._sizes = broadcast_sizes(self._arrays)
        check_pairing(self._arrays)
        shapes = {role: column.shape for role, column in self.columns.items()}
        shapes.update(dict.fromkeys(self._arrays, tuple(self._sizes.values())))
        for role, data in given.items():
            if shapes.get(role, None if role == "weights" else ()) == ():
                raise TypeError(
                    f"{role} must hold a value for each record; got {data!r}. For a column "
                    "of a DataFrame or Dataset, pass the column itself, not its name."
                )
        if len(set(shapes.values())) > 1:
            found = ", ".join(f"{k} has {' × '.join(map(str, s)) or 1}" for k, s in shapes.items())
            has_rows = len({shape[:1] for shape in shapes.values()}) == 1
            raise ValueError(
                f"The records must have equal lengths, but {found}.{_OF_ROWS * has_rows}"
            )
        first, self.shape = next(iter(shapes.items()))
        if 0 in self.shape:
            raise ValueError(f"Nothing is left to count: the records of {first} are empty.")
        _check_indexes(self.inputs)
        if any(array.size < np.prod(self.shape, dtype=float) for array in self._arrays.values()):
            check_dense("Broadcasting the records", self.shape, "Count in pieces and add them up")

    def weights(self) -> np.ndarray | None:
        """Return each record's weight, if there is an input "weights"."""
        if "weights" not in self.inputs:
            return None
        return self.spread("weights", read_weights(self.inputs["weights"]))

    def template(self) -> Any:
        """Return one of the inputs, broadcast, whose dimensions and index the records have."""
        if self._arrays:
            arrays = sorted(self._arrays.values(), key=lambda array: -array.ndim)
            is_whole = arrays[0].dims == tuple(self._sizes)
            return arrays[0] if is_whole else xr.broadcast(*arrays)[0].transpose(*self._sizes)
        return next((v for v in self.inputs.values() if index_of_records(v) is not None), None)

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
    others = {role: data for role, data in inputs.items() if role not in arrays}
    lengths = {role: len(data) for role, data in others.items() if np.ndim(data)}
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
    """Raise or warn if dimensions that look like the same one would be broadcast."""
    sizes = broadcast_sizes(arrays)
    roles = {frozenset(a.dims): role for role, a in reversed(arrays.items()) if a.ndim}
    dims = {role: array.dims for role, array in arrays.items() if role in roles.values()}
    for first, second in combinations(dims, 2):
        a, b = set(dims[first]), set(dims[second])
        third = [set(names) for role, names in dims.items() if role not in (first, second)]
        found = f"{first} has dimensions {dims[first]} and {second} has {dims[second]}"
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


def blanks_without(array: xr.DataArray, dropped: Collection[Hashable]) -> xr.DataArray:
    """Return a placeholder over an array's other dimensions, with their coordinates."""
    sizes = {dim: size for dim, size in array.sizes.items() if dim not in dropped}
    gone = [name for name, coord in array.coords.items() if set(coord.dims) & set(dropped)]
    blanks = np.broadcast_to(False, tuple(sizes.values()))
    return xr.DataArray(blanks, array.drop_vars(gone).coords, list(sizes), array.name, array.attrs)


def _check_indexes(inputs: dict[str, Any]) -> None:
    dims = {dim for data in inputs.values() if isinstance(data, xr.DataArray) for dim in data.dims}
    seen: dict[Hashable, tuple[str, pd.Index]] = {}
    for role, data in inputs.items():
        if isinstance(data, xr.DataArray):
            indexes = {dim: data.indexes[dim] for dim in data.dims if dim in data.indexes}
        else:  # the shapes agree, so beside a Series there is one dimension at most
            index = index_of_records(data)
            indexes = {} if index is None else {next(iter(dims), None): index}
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
