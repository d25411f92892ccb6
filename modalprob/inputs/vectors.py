"""Vector variables that may mix numbers and labels, and may have gaps."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..core.arguments import as_list
from ..core.containers import Positions, as_pandas, unmasked
from ..core.messages import listing, quote
from ..core.options import check_dense
from ..labels.alphabet import Alphabet
from ..labels.days import to_days
from ..labels.encoding import MISSING, UNSEEN, Values, encode, positions_in
from ..labels.grid import Grid
from ..labels.indexes import check_unique
from .columns import NUMBERS, as_column, as_times, name_of
from .features import Dims, Rows, rows_like
from .fields import Field, read_field, read_on_grid
from .layout import Layout
from .text import look_like_numbers, not_numbers, stray_text

# Squares of larger values overflow.
_LARGEST = 1e150


@dataclass(frozen=True, eq=False)
class Vector:
    """A row of `values` for each record, with a column for each used input on the `grid`.

    The columns in `levels` hold the codes of labels, and those in `times` hold days. A gap is NaN.
    """

    values: np.ndarray
    grid: Grid
    title: str
    levels: Mapping[int, Alphabet] = field(default_factory=dict)
    times: tuple[int, ...] = ()

    @property
    def numeric(self) -> np.ndarray:
        """The positions of the columns that are not labels."""
        return np.setdiff1d(np.arange(self.values.shape[1]), list(self.levels))

    def with_values(self, values: np.ndarray) -> Vector:
        """Return the same variable with other records."""
        return replace(self, values=values)

    def has_new_label(self) -> np.ndarray:
        """Mark the records that have a label which the fit lacked."""
        return np.any(self.values[:, list(self.levels)] == UNSEEN, axis=1)

    def name_of(self, column: int) -> str:
        """Call one input by its label, for a message."""
        label = self.grid.labels[column]
        return label if isinstance(label, str) else f"{self.title}[{quote(label)}]"


def read_vector(data: Any, title: str, dim: Dims) -> tuple[Vector, Rows]:
    """Read a frame, a field whose records run along `dim`, or an array with a row for each."""
    data, rows, levels, times = _unpacked(data, title), None, {}, tuple[int, ...]()
    if isinstance(data, xr.Dataset):
        is_flat = all(set(own.dims) <= set(as_list(dim)) for own in data.values())
        if is_flat and any(own.dtype.kind not in "biuf" for own in data.values()):
            data, rows = _as_frame(data.transpose(*as_list(dim), ...))
    elif not isinstance(data, xr.DataArray) and np.ndim(data) == 1:
        data = _one_column(data)
    elif not isinstance(data, xr.DataArray) and np.ndim(data) > 2:
        dims = ["record", *(f"axis_{i}" for i in range(1, np.ndim(data)))]
        data, dim, rows = xr.DataArray(unmasked(data), dims=dims), "record", np.arange(len(data))
    if isinstance(data, pd.DataFrame):
        check_unique(data.columns, f"The columns of {title}")
        columns = [as_column(column, title).values for _, column in data.items()]
        times = tuple(i for i, values in enumerate(columns) if as_times(values) is not None)
        for i, (name, values) in enumerate(zip(data.columns, columns, strict=True)):
            if i not in times and _holds_labels(values, f"Column {quote(name)} of {title}"):
                levels[i] = Alphabet(str(name), encode(values, str(name)).labels)
        data = _as_numbers(data, levels, times, title, None)
    found = _checked(read_field(unmasked(data), title, dim))
    is_used = ~np.isnan(found.values).all(axis=0)
    found, places = found.without_features(~is_used), np.cumsum(is_used) - 1
    levels = {int(places[i]): alphabet for i, alphabet in levels.items() if is_used[i]}
    times = tuple(int(places[i]) for i in times if is_used[i])
    vector = Vector(found.take(), found.grid, title, levels, times)
    return vector, found.rows if rows is None else rows


def read_vector_like(data: Any, fitted: Vector, remedy: str | None) -> tuple[np.ndarray, Rows]:
    """Read new records, and match their inputs by label. With a `remedy`, new labels are errors."""
    data, grid, rows = _unpacked(data, fitted.title), fitted.grid, None
    if fitted.levels or fitted.times:
        if isinstance(data, xr.Dataset):
            data, rows = _as_frame(data[[name for name in data if name in grid.labels]])
        elif isinstance(data, xr.DataArray) and data.ndim == 2:  # a block of a frame, from Dask
            data = data.to_pandas().infer_objects()
        data = data if isinstance(data, pd.DataFrame) else _one_column(data, grid.labels[0])
        if len(lacking := grid.labels.difference(data.columns, sort=False)):
            raise ValueError(f"{fitted.title} lacks {listing(lacking)}, which the fit had.")
        data = _as_numbers(data[grid.labels], fitted.levels, fitted.times, fitted.title, remedy)
        grid = Grid(grid.template[grid.used])
    found = _checked(read_on_grid(data, grid, fitted.title))
    return found.take(), found.rows if rows is None else rows


def _unpacked(data: Any, title: str) -> Any:
    """Make sparse data dense, and a matrix of a column or list that holds a vector in each cell."""
    data = as_pandas(data.detach().cpu().numpy() if hasattr(type(data), "detach") else data)
    is_sparse = isinstance(data, pd.DataFrame) and any(
        isinstance(own, pd.SparseDtype) for own in data.dtypes
    )
    if is_sparse or hasattr(type(data), "toarray"):
        check_dense(f"A dense copy of {title}", data.shape, "Reduce it first, as by mp.decompose")
        return data.apply(np.asarray) if is_sparse else data.toarray()
    if isinstance(data, pd.Series | list) and isinstance(
        next(iter(data), None), np.ndarray | list | tuple
    ):
        if len({np.shape(row) for row in data}) > 1:
            raise ValueError(
                f"The records of {title} must all have one shape, and none may be missing."
            )
        matrix = np.array(list(data))
        return (
            pd.DataFrame(matrix, data.index)
            if isinstance(data, pd.Series) and matrix.ndim == 2
            else matrix
        )
    return data


def _as_frame(data: xr.Dataset) -> tuple[pd.DataFrame, Rows]:
    """Return the variables as columns, and where their records lie."""
    layout = Layout({str(name): own for name, own in data.items()})
    columns = [layout.spread(role, own.values) for role, own in layout.columns.items()]
    return pd.DataFrame(dict(zip(data, columns, strict=True))), rows_like(
        layout.template(), layout.shape
    )


def _one_column(data: Any, name: Any = None) -> pd.DataFrame:
    column = data if isinstance(data, pd.Series) else as_column(data, "").values
    frame = pd.DataFrame({name if name is not None else name_of(data) or 0: column})
    return frame if isinstance(data, pd.Series) else frame.set_axis(Positions(len(frame)))


def _holds_labels(values: Values, subject: str) -> bool:
    """Say whether a column holds labels. Raise for numbers that text has spoiled."""
    if isinstance(values, pd.Categorical):
        return True
    if pd.api.types.infer_dtype(values) in NUMBERS:
        return False
    if look_like_numbers(values) and stray_text(values):
        raise not_numbers(subject, values)
    return True


def _as_numbers(
    frame: pd.DataFrame,
    levels: Mapping[int, Alphabet],
    times: tuple[int, ...],
    title: str,
    remedy: str | None,
) -> pd.DataFrame:
    """Put codes in place of labels, and days in place of dates."""
    frame = frame.copy(deep=False)
    for i in [*levels, *times]:
        values = as_column(frame.iloc[:, i], title).values
        if i in levels:
            codes = positions_in(levels[i], values, remedy)
            frame.isetitem(i, np.where(codes == MISSING, np.nan, codes))
        elif (dates := as_times(values)) is not None:
            frame.isetitem(i, to_days(dates))
        elif pd.isna(values).all():
            frame.isetitem(i, np.nan)
        else:
            name = quote(frame.columns[i])
            raise TypeError(f"Column {name} of {title} must hold dates or durations, as fitted.")
    return frame


def _checked(found: Field) -> Field:
    values = found.values
    if not max(np.fmax.reduce(values, None), -np.fmin.reduce(values, None)).item() < _LARGEST:
        found.refuse_infinities()
        found.refuse_huge_values(_LARGEST)
    return found
