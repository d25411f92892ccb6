"""Read the variables of a dependence map as floats, with the rule by which each is binned."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ..bases.builtin import Bins, as_basis
from ..core.containers import as_pandas
from ..core.messages import listing
from ..inputs.columns import NUMBERS, as_column, as_floats, name_of
from ..inputs.features import Dims
from ..inputs.layout import check_alignment
from ..labels.encoding import encode
from ..labels.indexes import check_unique
from .cells import Rule

PAIR_DIMS = "variable", "variable_2"
_REALS = ("floating", "mixed-integer-float", "decimal")
_RESULTS = ("mode", "sigma", "information", "n", "p_value", "noise_floor", "block", PAIR_DIMS[1])


class Variable(NamedTuple):
    """Values or codes as floats, and the number of bins or the rule for choosing it."""

    values: xr.DataArray
    bins: xr.DataArray
    title: str


class Inputs(NamedTuple):
    """Two aligned variables, weights if there are any, and the dimensions to reduce."""

    x: Variable
    y: Variable
    weights: list[xr.DataArray]
    dims: list[Hashable]


def read_pair(x: Any, y: Any, weights: Any, dim: Dims, bases: tuple[Any, Any]) -> Inputs:
    """Read two variables, each of which has some of the dimensions to reduce."""
    given = {
        role: as_pandas(data)
        for role, data in {"x": x, "y": y, "weights": weights}.items()
        if data is not None
    }
    like = next((data for data in given.values() if isinstance(data, xr.DataArray)), None)
    if like is None:
        check_alignment(given)
        dim = dim or "record"
    arrays = {role: _as_array(data, role, like, dim) for role, data in given.items()}
    check_alignment(arrays)
    dims = _dims(dim, {role: arrays[role] for role in "xy"})
    first, second = (
        _variable(arrays[side], str(name_of(given[side]) or side), side, basis, dims)
        for side, basis in zip("xy", bases, strict=True)
    )
    return _spread(first, second, arrays.get("weights"), dims)


def read_all(data: Any, weights: Any, dim: Dims, basis: Any) -> Inputs:
    """Read every variable of a Dataset or DataFrame, against every other."""
    data, weights = as_pandas(data), as_pandas(weights)
    if not isinstance(data, pd.DataFrame | xr.Dataset):
        raise TypeError("Give two variables, or a Dataset or DataFrame for all of its pairs.")
    if isinstance(data, pd.DataFrame):
        check_unique(data.columns, "The DataFrame")
    columns = dict(data.items())
    if isinstance(weights, str):
        if weights not in columns and weights not in getattr(data, "coords", ()):
            raise ValueError(f"There is no variable {weights!r} to take the weights from.")
        weights = columns.pop(weights) if weights in columns else data[weights]
    if len(columns) < 2:
        raise ValueError(f"Pairs need two variables; got {listing(columns) or 'none'}.")
    like = next(iter(columns.values()))
    check_alignment({"x": like} | ({} if weights is None else {"weights": weights}))
    if isinstance(data, pd.DataFrame):
        like, dim = None, dim or "record"
    arrays = {
        str(name): _as_array(column, str(name), like, dim) for name, column in columns.items()
    }
    dims = _dims(dim, arrays)
    variables = [_variable(array, name, "x", basis, dims) for name, array in arrays.items()]
    labels = pd.Index(list(columns), tupleize_cols=False)
    values = xr.concat(xr.broadcast(*(v.values for v in variables)), PAIR_DIMS[0], coords="minimal")
    bins = np.array([v.bins for v in variables])
    first, second = (
        Variable(
            values.rename({PAIR_DIMS[0]: name}).assign_coords({name: labels}),
            xr.DataArray(bins, dims=name),
            "A variable",
        )
        for name in PAIR_DIMS
    )
    weights = None if weights is None else _as_array(weights, "weights", like, dim)
    return _spread(first, second, weights, dims)


def _as_array(data: Any, role: str, like: xr.DataArray | None, dim: Dims) -> xr.DataArray:
    """Give a lone series the dimension that it must run along."""
    if isinstance(data, xr.DataArray):  # such as the mode that scores were selected at
        return data.drop_vars([n for n, c in data.coords.items() if n in _RESULTS and not c.ndim])
    values, shape = as_column(data, role)
    name = dim if dim is not None or like is None or like.ndim != 1 else like.dims[0]
    if len(shape) != 1 or not isinstance(name, str):
        raise TypeError(
            f"{role} must be a DataArray, or one series along a single dim=; it has shape {shape}."
        )
    coords = {name: data.index} if isinstance(data, pd.Series) and like is not None else None
    if not isinstance(values, np.ndarray):
        is_real = pd.api.types.is_numeric_dtype(values) and values.dtype.kind == "f"
        values = as_floats(values) if is_real else np.asarray(pd.Series(list(values), dtype=object))
    return xr.DataArray(values, coords, [name])


def _dims(dim: Dims, arrays: dict[str, xr.DataArray]) -> list[Hashable]:
    first, *others = arrays.values()
    if dim is None or dim is Ellipsis:
        dims = [name for name in first.dims if all(name in other.dims for other in others)]
    else:
        dims = list(dict.fromkeys(dim)) if isinstance(dim, list | tuple) else [dim]
    absent = [name for name in dims if not any(name in array.dims for array in arrays.values())]
    for role, array in arrays.items():
        if absent or not set(dims) & set(array.dims):
            raise ValueError(
                f"{role} has the dimensions {array.dims}, and lacks "
                f"{listing(absent or dims) or 'any that the others have'} to reduce over."
            )
        if any(array.sizes.get(name) == 0 for name in dims):
            raise ValueError(f"{role} is empty along {listing(dims)}.")
        if clash := set(_RESULTS) & {*array.dims, *array.coords} - set(dims):
            raise ValueError(f"{role} has {listing(clash)}, which results use. Rename it.")
    # Permutations run along the first, which must be one that both variables vary along.
    return sorted(dims, key=lambda name: any(name not in a.dims for a in arrays.values()))


def _variable(
    array: xr.DataArray, title: str, side: str, basis: Any, dims: list[Hashable]
) -> Variable:
    from modalprob_kernels.series import MOST_LEVELS

    basis = as_basis(f"{side}_basis", basis)
    if not (basis in (None, "categorical") or (isinstance(basis, Bins) and basis.edges is None)):
        raise ValueError(
            f"In a map, {side}_basis must be 'categorical', 'bins' or Bins(n_bins=...). For given "
            "edges, bin the variable with np.digitize first."
        )
    if isinstance(basis, Bins) and (basis.n_bins or 0) > MOST_LEVELS:
        raise ValueError(f"A map takes up to {MOST_LEVELS} bins; got {basis.n_bins}.")
    if array.chunks is not None:  # each series must lie in one chunk
        is_split = any(len(array.chunksizes[name]) > 1 for name in dims if name in array.dims)
        rest = "auto" if is_split and array.dtype != object else None
        array = array.chunk({name: -1 if name in dims else rest for name in array.dims})
    elif array.dtype == object and pd.api.types.infer_dtype(array.values.ravel()) in _REALS:
        array = array.copy(data=as_floats(array.values.ravel()).reshape(array.shape))

    is_real = isinstance(array.dtype, np.dtype) and array.dtype.kind == "f"
    if basis == "categorical" or (basis is None and not is_real):
        rule = Rule.LABELS_BY_DEFAULT if basis is None else Rule.LABELS
        return Variable(_as_codes(array, title), xr.DataArray(int(rule)), title)
    if array.dtype.kind in "mM":
        array = array.astype(np.int64).where(array.notnull())
    if (
        array.dtype.kind not in "iufb"
        and pd.api.types.infer_dtype(array.values.ravel()) not in NUMBERS
    ):
        raise TypeError(f"{title!r} must hold numbers to be binned; its type is {array.dtype}.")
    bins = int(Rule.BINS_BY_DEFAULT if basis is None else basis.n_bins or Rule.BINS)
    is_native = array.dtype in (np.dtype("f4"), np.dtype("f8"))
    return Variable(array if is_native else array.astype(float), xr.DataArray(bins), title)


def _as_codes(array: xr.DataArray, title: str) -> xr.DataArray:
    def codes_of(values: Any) -> np.ndarray:
        flat, shape = as_column(values, title)
        codes = encode(flat, title).codes.reshape(shape) if len(flat) else np.zeros(shape)
        return np.where(codes < 0, np.nan, codes)

    if array.chunks is None:
        return xr.DataArray(codes_of(array), array.coords, array.dims)
    return xr.apply_ufunc(codes_of, array, dask="parallelized", output_dtypes=[float])


def _spread(x: Variable, y: Variable, weights: xr.DataArray | None, dims: list[Hashable]) -> Inputs:
    """Give every input all the dimensions to reduce."""
    sizes = {name: (dict(x.values.sizes) | dict(y.values.sizes))[name] for name in dims}

    def whole(array: xr.DataArray) -> xr.DataArray:
        array = array.expand_dims({name: n for name, n in sizes.items() if name not in array.dims})
        return array if array.chunks is None else array.chunk(dict.fromkeys(dims, -1))

    x, y = x._replace(values=whole(x.values)), y._replace(values=whole(y.values))
    if weights is None:
        return Inputs(x, y, [], dims)
    if weights.dtype.kind not in "iufb":
        raise TypeError(f"weights must be numbers; their type is {weights.dtype}.")
    is_rounding = (weights < 0) & (weights > -1e-7)  # in float32, cos 90° is below 0
    return Inputs(x, y, [whole(weights.astype(float).where(~is_rounding, 0))], dims)
