"""Read a matrix of counts, with its labels, from the containers that people keep one in."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ..core.containers import as_pandas, index_of_records, is_anndata, unmasked
from ..core.deferred import sparse
from ..core.messages import DataWarning, listing, quote, warn
from ..core.options import check_dense
from ..inputs.annotated import describe_layers, unpack_anndata
from ..inputs.columns import NUMBERS, as_column, as_index, check_unstored
from ..inputs.text import not_numbers, stray_text
from ..labels.indexes import check_unique
from .table import Table

# So few columns with more rows than this, and no row labels, are more likely records than a table.
_NARROW, _LONG = 4, 50
_MOST_SYMBOLS = 2**31 - 1
_MOVE_LABELS = (
    "make it the index in pandas (set_index, or index_col=0 when reading), or else drop it and "
    "give it to Joint.from_table as x_labels="
)


class Matrix(NamedTuple):
    """A checked table. An axis that came without labels has None.

    `row_variables` has whatever else the container knew of its rows, by their labels.
    """

    table: Table
    names: Sequence[Hashable]
    labels: Sequence[pd.Index | None]
    row_variables: pd.DataFrame | None = None

    def labels_of(self, axis: int) -> pd.Index:
        """Return an axis's labels, or its positions if it has none."""
        labels = self.labels[axis]
        return pd.Index(np.arange(self.table.shape[axis])) if labels is None else labels


def read_matrix(data: Any, labels: Sequence[Any] = (None, None), layer: Any = None) -> Matrix:
    """Read a DataArray, DataFrame, AnnData, two-level Series, array or SciPy sparse matrix.

    `labels` are for the axes that have none of their own. `layer` is one of an AnnData's.
    """
    if is_anndata(data):
        values, names, own_labels = unpack_anndata(data, layer)
        values = values if hasattr(values, "tocoo") else _numbers(values)
    elif layer is not None:
        raise TypeError(f"layer= is for an AnnData; got a {type(data).__name__}.")
    else:
        values, names, own_labels = _unpack(data := as_pandas(data))
    if isinstance(data, pd.DataFrame) and labels[0] is None:
        _warn_of_label_column(data)
    if values.ndim != 2:
        raise ValueError(
            f"A table has two dimensions, but this has shape {values.shape}. For records, pass two "
            "variables; for a larger array, sum over its other dimensions."
        )
    indexes = [
        _axis_labels(own_labels[axis], labels[axis], values.shape[axis], side)
        for axis, side in enumerate("xy")
    ]
    for name, side, index in zip(names, "xy", indexes, strict=True):
        if index is not None:
            check_unique(index, side if name is None else str(name))
    is_sparse = not isinstance(values, np.ndarray)
    if is_sparse and values.format not in ("csr", "coo"):
        values = values.tocoo()
    _check_cells(values, indexes, describe_layers(data) if is_anndata(data) else "")
    table = Table.from_scipy(values) if is_sparse else Table.from_dense(values)
    return Matrix(table, names, indexes, _row_variables(data))


def _row_variables(data: Any) -> pd.DataFrame | None:
    """Return a copy of an AnnData's ``obs``, or of the coordinates along a DataArray's rows."""
    if is_anndata(data):
        return data.obs.copy()
    if not isinstance(data, xr.DataArray):
        return None
    along_rows = {name: c for name, c in data.coords.items() if c.dims == data.dims[:1]}
    columns = {name: c.data for name, c in along_rows.items() if name not in data.indexes}
    return pd.DataFrame(columns, data.get_index(data.dims[0])) if columns else None


def _unpack(data: Any) -> tuple[Any, Sequence[Hashable], Sequence[pd.Index | None]]:
    if isinstance(data, xr.DataArray):
        if hasattr(data.data, "tocsr"):
            _check_sparse_shape(data.shape)
            values = data.data.tocsr()
        else:
            check_unstored(data, "the table")
            values = _numbers(data.values)
        return values, data.dims, [data.indexes.get(dim) for dim in data.dims]
    if isinstance(data, pd.DataFrame):
        values = _frame_values(data)
        return values, [data.index.name, data.columns.name], [index_of_records(data), data.columns]
    if isinstance(data, pd.Series) and data.index.nlevels == 2:
        return _unpack_cells(data)
    if hasattr(data, "tocoo"):
        _check_sparse_shape(data.shape)
        return data, (None, None), (None, None)
    is_array = hasattr(data, "__array__") or isinstance(data, Sequence)
    if not is_array or isinstance(data, xr.Dataset | str):
        is_raw = hasattr(data, "to_adata")
        advice = "Call its to_adata()." if is_raw else "For records, pass two variables."
        raise TypeError(
            "A table must be a DataArray, DataFrame, AnnData, array or SciPy sparse matrix; got a "
            f"{type(data).__name__}. {advice}"
        )
    return _numbers(data), (None, None), (None, None)


def _check_sparse_shape(shape: tuple[int, ...]) -> None:
    """Raise if there is no room for a label and a sum for each row and column, used or not."""
    what = f"A sparse table of shape {' × '.join(f'{n:,}' for n in shape)}"
    remedy = (
        "If its rows and columns are raw ids, count only those in use with "
        "mp.count(cells.row, cells.col, weights=cells.data), where cells is table.tocoo()"
    )
    if max(shape) > _MOST_SYMBOLS:
        raise ValueError(f"{what} has over {_MOST_SYMBOLS:,} labels of a variable. {remedy}.")
    check_dense(what, (2, sum(shape)), remedy)


def _unpack_cells(series: pd.Series) -> tuple[Any, Sequence[Hashable], Sequence[pd.Index]]:
    """Read the result of ``groupby([x, y]).size()`` or ``value_counts()``."""
    check_unique(series.index, "the table")
    rows, x = series.index.get_level_values(0).factorize(sort=True, use_na_sentinel=False)
    columns, y = series.index.get_level_values(1).factorize(sort=True, use_na_sentinel=False)
    values = _frame_values(series.to_frame())[:, 0]
    return sparse.coo_array((values, (rows, columns)), (len(x), len(y))), series.index.names, (x, y)


def _numbers(data: Any) -> np.ndarray:
    check_unstored(data, "the table")
    array = np.asanyarray(unmasked(data) if isinstance(data, list) else data)
    if array.dtype == object and array.ndim == 2:
        return _frame_values(pd.DataFrame(array))
    if array.dtype.kind == "U" and stray_text(array):
        raise not_numbers("A table", array)
    if array.dtype.kind not in "biuf":
        raise TypeError(
            f"A table must hold real numbers, but this holds {array.dtype}. For records of labels, "
            "pass two variables."
        )
    return np.asarray(np.ma.filled(array.astype(float, copy=False), np.nan))


def _frame_values(frame: pd.DataFrame) -> Any:
    dtypes = set(frame.dtypes)
    if any(dtype.kind not in "biuf" for dtype in dtypes):
        columns = {k: as_column(v, str(k)).values for k, v in frame.items()}
        text = [k for k, v in columns.items() if pd.api.types.infer_dtype(v) not in NUMBERS]
        for name in text:
            if stray_text(columns[name]):
                raise not_numbers(f"Column {quote(name)} of the table", columns[name])
        if text:
            raise TypeError(
                f"A table must hold numbers only, but these columns do not: {listing(text)}. If "
                f"one holds the row labels, {_MOVE_LABELS}. If numbers were read as text, convert "
                "them (pandas reads them with thousands= or decimal=). If each row is a record, "
                "pass two columns instead."
            )
    if dtypes and all(isinstance(d, pd.SparseDtype) and d.fill_value == 0 for d in dtypes):
        return frame.sparse.to_coo()
    if all(isinstance(dtype, np.dtype) and dtype.kind != "O" for dtype in dtypes):
        return frame.to_numpy(float)
    return frame.astype("Float64").to_numpy(float, na_value=np.nan)


def _warn_of_label_column(frame: pd.DataFrame) -> None:
    """Warn if a column of numeric labels seems to have been read as counts."""
    if not isinstance(frame.index, pd.RangeIndex) or frame.index.name:
        return
    if frame.shape[1] <= _NARROW and len(frame) > _LONG and frame.columns.inferred_type == "string":
        warn(
            f"The columns {listing(frame.columns)} are read as a table of counts with "
            f"{len(frame):,} rows. If each row is a record, pass both columns of labels. "
            "If they are counts, say so by naming the rows: with rename_axis() in pandas, or else "
            "with x_labels= in Joint.from_table.",
            DataWarning,
        )
    if min(frame.shape) < 3:
        return
    name, first = frame.columns[0], frame.iloc[:, 0]
    steps = np.diff(first.to_numpy(float, na_value=np.nan))
    if isinstance(name, str) and steps[0] > 0 and (steps == steps[0]).all():
        warn(
            f"The column {name!r} runs {listing(first, 3)} like row labels, but is counted as "
            f"data. If it holds labels, {_MOVE_LABELS}.",
            DataWarning,
        )


def _axis_labels(own: pd.Index | None, given: Any, size: int, side: str) -> pd.Index | None:
    if given is None:
        is_arrow = own is not None and isinstance(own.dtype, pd.ArrowDtype)
        return as_index(own, side) if is_arrow else own
    if own is not None:
        raise ValueError(f"{side}_labels is for a table without labels, but this one has its own.")
    labels = as_index(given, f"{side}_labels")
    if len(labels) != size:
        raise ValueError(f"{side}_labels has {len(labels)} labels, but the table has {size}.")
    return labels


def _check_cells(values: Any, labels: Sequence[pd.Index | None], where_counts_are: str) -> None:
    stored = values if isinstance(values, np.ndarray) else values.data
    if stored.dtype.kind not in "biuf":
        raise TypeError(f"A table must hold real numbers, but this holds {stored.dtype}.")
    if stored.min(initial=0) >= 0 and stored.max(initial=0) < np.inf:
        return
    is_bad = ~np.isfinite(stored) | (stored < 0)
    if stored is values:
        cell = tuple(np.argwhere(is_bad)[0])
    else:
        cell = tuple(coordinate[np.argmax(is_bad)] for coordinate in values.tocoo().coords)
    place = tuple(i if index is None else index[i] for i, index in zip(cell, labels, strict=True))
    value = stored[is_bad][0]
    advice = " If an empty cell means no records, use fillna(0)." * bool(np.isnan(value))
    if value < 0:
        advice = " If the values were scaled, centred or logged, pass the raw counts instead."
        advice += where_counts_are
    raise ValueError(
        f"Cells must be finite and not negative, but the one at {quote(place)} is {value} "
        f"({np.count_nonzero(is_bad):,} such in all).{advice}"
    )
