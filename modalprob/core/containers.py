"""Bring any container into a form that the reader knows: NumPy, pandas, xarray or Dask."""

import sys
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from .arrow import as_categorical, as_uuids, is_encoded, without_runs

_KNOWN_LIBRARIES = frozenset({"builtins", "dask", "modalprob", "numpy", "pandas", "scipy"})


class Positions(pd.RangeIndex):
    """The index of a frame or column that came without one, and so pairs with any by position."""


def is_chunked(*inputs: Any) -> bool:
    """Say whether Dask holds any of the inputs."""
    for data in inputs:
        if isinstance(data, xr.DataArray | xr.Dataset):
            arrays = data.values() if isinstance(data, xr.Dataset) else [data]
            if any(array.chunks is not None for array in arrays):
                return True
        elif _library_of(data) == "dask":
            return True
    return False


def is_dask_frame(data: Any) -> bool:
    """Say whether this is a Dask DataFrame or Series."""
    return _library_of(data) == "dask" and hasattr(data, "divisions")


def is_anndata(data: Any) -> bool:
    """Say whether this is an AnnData, without importing that package."""
    return isinstance(data, getattr(sys.modules.get("anndata"), "AnnData", ()))


def as_pandas(data: Any) -> Any:
    """Do as `as_known`, and load a Dask DataFrame or Series, which NumPy would strip of labels."""
    return data.compute() if is_dask_frame(data) else as_known(data)


def as_known(data: Any, *, keeps_views: bool = False) -> Any:
    """Turn the frames and columns of Polars, Arrow and the like into those of pandas.

    A Dataset loses the variables that it declares to be cell bounds. Anything else is passed on.
    With `keeps_views`, a lone column of Arrow's string views is not copied, though pandas can do
    next to nothing with it.
    """
    if isinstance(data, xr.Dataset):
        described = [variable.encoding | variable.attrs for variable in data.variables.values()]
        bounds = {str(about.get(key)) for about in described for key in ("bounds", "climatology")}
        return data.drop_vars([name for name in data.variables if name in bounds])
    is_labelled = isinstance(data, xr.DataArray | pd.DataFrame | pd.Series)
    if is_labelled or _library_of(data) in _KNOWN_LIBRARIES:
        return data
    if is_anndata(data):  # NumPy would take it apart cell by cell, without end
        raise TypeError(
            "An AnnData is read as a table of counts, as in mp.decompose(adata), and cannot be "
            "used here. Pass a column of adata.obs, or adata.to_df() for its values."
        )
    import narwhals.stable.v2 as nw

    if _library_of(data) == "pyarrow":  # narwhals takes only the chunked forms
        import pyarrow as pa

        data = pa.chunked_array([data]) if isinstance(data, pa.Array) else data
        data = pa.table(data) if isinstance(data, pa.RecordBatch) else data
    found = nw.from_native(data, allow_series=True, pass_through=True)
    found = found.collect() if isinstance(found, nw.LazyFrame) else found
    if isinstance(found, nw.Series):
        return _as_series(found, keeps_views)
    if isinstance(found, nw.DataFrame):
        columns = {column.name: _as_series(column).array for column in found.iter_columns()}
        return pd.DataFrame(columns, Positions(len(found)), copy=False)
    return data


def index_of_records(data: Any) -> pd.Index | None:
    """Return the index of a pandas Series or DataFrame, or None if it came without one."""
    is_indexed = isinstance(data, pd.Series | pd.DataFrame) and type(data.index) is not Positions
    return data.index if is_indexed else None


def unmasked(array: Any) -> Any:
    """Give the masked cells of an array or list the missing value of their type, or else None."""
    if array is np.ma.masked:
        return None
    if isinstance(array, list):
        may_be_masked = any(issubclass(t, list | np.ma.MaskedArray) for t in set(map(type, array)))
        return list(map(unmasked, array)) if may_be_masked else array
    if _library_of(array) == "dask" and not is_dask_frame(array):
        from dask.array.utils import meta_from_array

        is_masked = np.ma.isMaskedArray(blank := meta_from_array(array))
        return array.map_blocks(unmasked, meta=unmasked(blank)) if is_masked else array
    if not np.ma.isMaskedArray(array):
        return array
    if array.dtype.kind in "fmM":
        gap: Any = np.array("nan" if array.dtype.kind == "f" else "NaT", array.dtype)
        return array.filled(gap)
    return np.where(np.ma.getmaskarray(array), np.array(None), array.data.astype(object))


def plain_text(text: Any) -> Any:
    """Return any of Arrow's kinds of text as pandas holds text by default."""
    series = text.cast("large_string").to_pandas()
    return series.to_numpy() if series.dtype == object else series.array


def _library_of(data: Any) -> str:
    return type(data).__module__.partition(".")[0]


def _as_series(column: Any, keeps_views: bool = False) -> pd.Series:
    """Convert one column. NumPy alone would round its integers and forget its categories."""
    import narwhals.stable.v2 as nw

    is_polars, is_arrow = column.implementation.is_polars(), column.implementation.is_pyarrow()
    if is_arrow:
        plain = without_runs(column.to_native())
        column = nw.from_native(plain, series_only=True).alias(column.name)
    dtype, has_arrow = column.dtype, find_spec("pyarrow") is not None
    if is_arrow and is_encoded(plain.type):
        values: Any = as_categorical(plain) if dtype == nw.Categorical else as_uuids(plain)
    elif isinstance(dtype, nw.Enum) and is_polars:
        codes = column.to_native().to_physical().cast(int).fill_null(-1).to_numpy()
        values = pd.Categorical.from_codes(codes, dtype.categories, ordered=True)
    elif isinstance(dtype, nw.Enum):
        values = pd.Categorical(column.cast(nw.String).to_numpy(), dtype.categories, ordered=True)
    elif has_arrow and (dtype == nw.String or (dtype == nw.Categorical and is_polars)):
        import pyarrow as pa

        text = pa.chunked_array(column if dtype == nw.String else column.cast(nw.String))
        is_kept = keeps_views and text.type == pa.string_view()
        values = pd.arrays.ArrowExtensionArray(text) if is_kept else plain_text(text)
    elif dtype.is_nested() or dtype in (nw.Int128, nw.UInt128):  # NumPy has no such types
        values = np.fromiter(column.to_list(), object, len(column))
    elif (dtype.is_integer() or dtype == nw.Boolean) and column.null_count():
        values = pd.array(column.fill_null(False if dtype == nw.Boolean else 0).to_numpy())
        values[column.is_null().to_numpy()] = pd.NA
    elif isinstance(dtype, nw.Datetime) and dtype.time_zone:
        naive = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
        values = pd.array(naive).tz_localize("UTC").tz_convert(dtype.time_zone)
    else:
        values = column.to_numpy()
    return pd.Series(values, Positions(len(column)), name=column.name or None, copy=False)
