"""Read a vector or a matrix over the features of one variable."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..core.containers import as_pandas, index_of_records
from ..labels.alphabet import Alphabet
from ..labels.grid import Grid
from ..labels.indexes import lookup
from .features import as_numbers
from .fields import read_on_grid


def read_vector(data: Any, grid: Grid, title: str) -> np.ndarray:
    """Read a number for each used feature, broadcasting a DataArray by dimension name."""
    data = as_pandas(data)
    if isinstance(data, pd.Series) and index_of_records(data) is None:
        data = data.array
    if isinstance(data, xr.DataArray):
        absent = {dim: size for dim, size in grid.template.sizes.items() if dim not in data.dims}
        data = data.expand_dims(absent)
    elif not isinstance(data, pd.Series | dict):
        is_scalar = np.ndim(data) == 0
        data = (np.full(grid.template.shape, data) if is_scalar else as_numbers(data, title))[None]
    values = read_on_grid(data, grid, title).take()
    if len(values) != 1 or not np.isfinite(values).all():
        raise ValueError(f"{title} must have one finite number for each feature, over {grid.dims}.")
    return values[0].astype(float)


def read_square(data: Any, grid: Grid, title: str) -> np.ndarray:
    """Read a covariance of the grid's features: by label, or else in their flat order."""
    matrix, size = as_matrix(data, title), grid.template.size
    has_labels = set(grid.dims) <= set(grid.template.indexes)
    if has_labels and isinstance(matrix, pd.DataFrame):
        matrix = _with_row_labels(matrix, grid.labels)
    if has_labels and isinstance(matrix, pd.DataFrame):
        rows, columns = (Alphabet(title, axis).require(grid.labels) for axis in matrix.axes)
    elif matrix.shape == (size, size):
        rows = columns = grid.used
    else:
        raise ValueError(f"{title} must be {size} × {size}, for {grid.dims}; got {matrix.shape}.")
    values = np.asarray(matrix, float)[np.ix_(rows, columns)]
    check_definite(values, title)
    return values


def check_definite(matrix: np.ndarray, title: str) -> None:
    """Require a finite, symmetric matrix with no negative variance in any direction."""
    spread = np.sqrt(np.abs(np.diag(matrix)))
    scaled = matrix / np.outer(*[np.where(spread > 0, spread, 1)] * 2)
    if not (np.allclose(scaled, scaled.T, atol=1e-7) and np.isfinite(scaled).all()):
        raise ValueError(f"{title} must be finite and symmetric.")
    if (least := np.linalg.eigvalsh(scaled)[0]) < -1e-7:
        raise ValueError(
            f"{title} must be a covariance, but it has a negative eigenvalue: one direction has "
            f"variance {least:.3g}."
        )


def as_matrix(data: Any, title: str) -> pd.DataFrame | np.ndarray:
    """Return a two-dimensional input as a DataFrame if it has labels, or else as an array."""
    data = as_pandas(data)
    if isinstance(data, xr.DataArray) and data.ndim == 2 and len(data.indexes) == 2:
        return data.to_pandas()
    matrix = data if isinstance(data, pd.DataFrame) else np.atleast_2d(as_numbers(data, title))
    if matrix.ndim != 2:
        raise ValueError(f"{title} must have two dimensions; got shape {matrix.shape}.")
    return matrix


def _with_row_labels(frame: pd.DataFrame, features: pd.Index) -> pd.DataFrame | np.ndarray:
    """Give rows that have no labels those of the columns, if these name any of the features."""
    is_numbered = frame.index.equals(pd.RangeIndex(frame.shape[1]))
    has_names = frame.columns.inferred_type == "string"
    if is_numbered and has_names and (lookup(frame.columns.unique(), features) >= 0).any():
        return frame.set_axis(frame.columns)
    return frame if index_of_records(frame) is not None else frame.to_numpy(float)
