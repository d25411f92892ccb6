"""Give new records their features, keeping the shape and coordinates that they came in."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from functools import partial
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
import pandas as pd
import xarray as xr

from ..core.arguments import check_choice
from ..core.containers import as_pandas, is_chunked, is_dask_frame
from ..core.messages import listing, quote
from ..core.options import check_dense
from ..core.types import FieldLike
from ..inputs.chunks import lazy_features
from ..inputs.columns import as_column, read_quantities_like
from ..inputs.features import Rows, frame_of, rows_like
from ..inputs.fields import read_on_grid, stack_fitted_variables
from ..inputs.frames import columns_of
from ..inputs.layout import Layout, check_alignment
from ..inputs.side_information import read_new_rows
from ..labels.alphabet import Alphabet, check_mode_is_free, mode_axis
from ..labels.arrays import by_mode, coordinates
from ..labels.encoding import UNSEEN, Values, positions_in
from ..labels.grid import Grid
from .sides import GridSide, Side

Unseen = Literal["raise", "zero", "nan"]
Scaling = Literal["standard", "principal"]
# Labels or values of one variable, a single label, or rows of the variable's side information.
ValuesLike: TypeAlias = FieldLike | Hashable
# Given the columns of some records, it returns an array over (record, mode).
_Compute = Callable[[Layout], np.ndarray]


def features_of(data: Any, side: Side, unseen: Unseen, like: xr.DataArray | None = None) -> Any:
    """Return the features of each label, value or row in `data`, along a new last dimension.

    `like` holds a factor for each mode, and the result's name and attributes.
    """
    check_choice("unseen", unseen, get_args(Unseen))
    like = xr.DataArray(np.ones(side.features.shape[1]), dims="mode") if like is None else like
    task = partial(_features_of, side, unseen, like)
    if is_chunked(data) and not holds_side_information(data, side):
        return lazy_features(task, {"data": data}, like)
    return task({"data": as_pandas(data)})


def _features_of(side: Side, unseen: Unseen, like: xr.DataArray, given: Any) -> xr.DataArray:
    data = given["data"]
    alphabet, formula, n_modes = side.alphabet, side.formula, side.features.shape[1]
    if formula and side.side_columns and holds_side_information(data, side):
        new = read_new_rows(data, side.side_columns)
        rows, features = new.rows, formula.apply(new.values)
    else:
        values, shape = as_column(alphabet.wrap_tuple_label(data), alphabet.name)
        check_dense("The transformed records", (*shape, n_modes), "Transform them in pieces")
        rows, features = rows_like(data, shape), features_of_values(values, side, unseen)
    return by_record(features, rows, like)


def remedy_for(unseen: Unseen) -> str | None:
    """Return what the error for a new label should advise, or None if new labels are allowed."""
    return "Pass unseen='zero' or unseen='nan' to allow new ones." if unseen == "raise" else None


def features_of_values(values: Values, side: Side, unseen: Unseen) -> np.ndarray:
    """Return the features of a flat array of labels or quantities, over (value, mode)."""
    if side.is_smooth:
        return side.at(read_quantities_like(values, side.alphabet))
    positions = positions_in(side.alphabet, values, remedy_for(unseen))
    features = side.at(positions)
    features[positions == UNSEEN] = 0 if unseen == "zero" else np.nan
    return features


def sum_of_features(
    data: Any,
    sides: Mapping[Hashable, Side],
    unseen: Unseen,
    missing: float,
    like: xr.DataArray,
    offset: Any = 0.0,
) -> Any:
    """Return `offset` + Σ f(x) over the variables with `sides`, and `missing` for an f of NaN.

    `like` holds a factor for each mode, and the result's name and attributes.
    """
    check_choice("unseen", unseen, get_args(Unseen))
    add_up = partial(_add_features, list(sides.values()), unseen, missing, like.size, offset)
    return apply_to_columns(add_up, data, sides, like, "{}, which the fit had")


def _add_features(
    sides: list[Side], unseen: Unseen, missing: float, n_modes: int, offset: Any, layout: Layout
) -> np.ndarray:
    check_dense("The transformed records", (*layout.shape, n_modes), "Transform them in pieces")
    sums = np.full((n_modes, int(np.prod(layout.shape))), np.reshape(offset, (-1, 1)), float)
    for (role, column), side in zip(layout.columns.items(), sides, strict=True):
        used = np.flatnonzero(side.features.any(axis=0))  # in PairModes, most modes are zero
        if len(used):
            features = features_of_values(column.values, side.rearranged(used, 1), unseen)
            features[np.isnan(features[:, 0])] = missing
            for mode, feature in zip(used, features.T, strict=True):
                sums[mode] += layout.spread(role, feature)
    return sums.T


def apply_to_columns(
    compute: _Compute, data: Any, names: Collection[Hashable], like: xr.DataArray, lacks: str
) -> Any:
    """Run `compute` on the columns that have these `names`, lazily if Dask holds them.

    `lacks` words the error for absent columns, with {} for their names. `by_record` takes `like`.
    """
    columns = columns_of(data)
    if absent := [name for name in names if name not in columns]:
        lacking = lacks.format(listing(absent))
        raise ValueError(f"The data lacks {lacking}; it has {listing(list(columns))}.")
    given = {f"variable {quote(name)}": columns[name] for name in names}
    task = partial(_apply_in_memory, compute, like)
    return lazy_features(task, given, like) if is_chunked(*given.values()) else task(given)


def _apply_in_memory(compute: _Compute, like: xr.DataArray, given: Any) -> xr.DataArray:
    layout = Layout(given)
    return by_record(compute(layout), rows_like(layout.template(), layout.shape), like)


def by_record(features: np.ndarray, rows: Rows, like: xr.DataArray) -> xr.DataArray:
    """Scale features, over (record, mode), by `like` in place, and label them as their records."""
    frame = frame_of(rows)
    check_mode_is_free(frame)
    if (like.values != 1).any():
        features *= like.values
    values, dims = features.reshape(*frame.shape, like.size), (*frame.dims, "mode")
    result = xr.DataArray(values, frame.coords, dims, like.name, like.attrs)
    return result.assign_coords(mode_axis(like.size).coords)


def on_frame(
    values: np.ndarray, frame: xr.DataArray, axes: Sequence[Alphabet], name: str, long_name: str
) -> xr.DataArray:
    """Label values over (record, *axes), where the records are laid out as `frame` is."""
    dims, shape = (*frame.dims, *(axis.name for axis in axes)), (*frame.shape, *map(len, axes))
    array = xr.DataArray(values.reshape(shape), frame.coords, dims, name)
    return array.assign_coords(coordinates(axes)).assign_attrs(long_name=long_name, units="1")


def field_features(data: Any, side: GridSide, axis: int) -> Any:
    """Return the linear features of new samples of x or y."""
    title, grid = "xy"[axis], side.field.grid
    like = by_mode(np.ones(side.weights.shape[1]), "st"[axis], f"canonical feature of {title}")
    task = partial(_field_features, grid, side.field.mean, side.weights, like)
    if not is_chunked(data):
        return task({title: data})
    data = stack_fitted_variables(data, grid) if isinstance(data, xr.Dataset) else data
    return lazy_features(task, {title: data}, like, grid.dims)


def subtract_by_record(features: Any, part: Any) -> Any:
    """Subtract features that were found apart. Records without dimensions go by position."""
    if not isinstance(features, xr.DataArray) or not isinstance(part, xr.DataArray):
        if not (is_dask_frame(features) and is_dask_frame(part)):
            raise TypeError("Take the samples and given= from one Dask DataFrame, or from none.")
        return features - part
    if features.ndim == part.ndim == 2:
        part = part.rename({part.dims[0]: features.dims[0]})
    if extra := [dim for dim in part.dims if dim not in features.dims]:
        raise ValueError(f"given= has the dimension {listing(extra)}, which the samples lack.")
    check_alignment({"the samples": features, "given": part})
    return features.copy(data=(features.variable - part.variable).data)


def read_centred(data: Any, grid: Grid, mean: np.ndarray, title: str) -> tuple[np.ndarray, Rows]:
    """Return new samples of a fitted field, less its mean, and their rows."""
    samples = read_on_grid(data, grid, title)
    samples.refuse_infinities()
    return samples.take() - mean, samples.rows


def _field_features(
    grid: Grid, mean: np.ndarray, weights: np.ndarray, like: xr.DataArray, given: Any
) -> xr.DataArray:
    ((title, data),) = given.items()
    centred, rows = read_centred(data, grid, mean, title)
    check_dense("The transformed samples", (len(centred), like.size), "Transform them in pieces")
    return by_record(centred @ weights, rows, like)


def holds_side_information(data: Any, side: Side) -> bool:
    """Say whether `data` has new rows of a variable's side information, and not its labels."""
    if side.side_columns is None:
        return False
    is_frame = isinstance(data, xr.Dataset) or isinstance(getattr(data, "columns", 0), pd.Index)
    return is_frame or side.side_columns.name in getattr(data, "dims", ())
