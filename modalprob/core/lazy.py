"""Recognise Dask's collections, without importing Dask."""

from typing import Any

import xarray as xr


def is_chunked(*inputs: Any) -> bool:
    """Say whether Dask holds any of the inputs."""
    return any(
        is_chunked(*data.values())
        if isinstance(data, xr.Dataset)
        else data.chunks is not None
        if isinstance(data, xr.DataArray)
        else type(data).__module__.partition(".")[0] == "dask"
        for data in inputs
    )


def is_dask_frame(data: Any) -> bool:
    """Say whether this is a Dask DataFrame or Series."""
    return type(data).__module__.partition(".")[0] == "dask" and hasattr(data, "divisions")


def as_pandas(data: Any) -> Any:
    """Load a Dask DataFrame or Series, which NumPy would strip of its labels. Pass others on."""
    return data.compute() if is_dask_frame(data) else data
