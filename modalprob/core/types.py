"""Names for the kinds of input that public functions take.

They go by what an object can do, so that Polars, Arrow and Dask need not be installed.
"""

from collections.abc import Collection, Hashable, Mapping
from typing import Any, Protocol, TypeAlias


class SupportsArray(Protocol):
    """An array, a column or a frame of NumPy, pandas, xarray, Polars, Arrow or Dask."""

    def __array__(self) -> Any: ...


class ExtensionArray(Protocol):
    """One of pandas' own arrays, such as a Categorical."""

    def isna(self) -> Any:
        """Mark the missing values."""


class HasColumns(Protocol):
    """A frame of any library, which may be lazy."""

    @property
    def columns(self) -> Any:
        """The columns, or their names."""


class SparseMatrix(Protocol):
    """One of SciPy's sparse arrays or matrices."""

    def tocoo(self) -> Any:
        """Return the non-zero cells."""


class Annotated(Protocol):
    """An AnnData."""

    @property
    def obs_names(self) -> Any:
        """The labels of the rows."""


# A value for each record. A list or a tuple will do.
ColumnLike: TypeAlias = SupportsArray | ExtensionArray | Collection[Any]
# Several variables of the same records: a frame, a Dataset, a dict of columns, or a matrix.
FrameLike: TypeAlias = HasColumns | Mapping[Any, Any] | SupportsArray
# A two-way table of counts, weights or probabilities.
TableLike: TypeAlias = ColumnLike | HasColumns | SparseMatrix | Annotated
# Samples of a vector variable: a DataArray or Dataset, or anything with a row for each sample.
FieldLike: TypeAlias = ColumnLike | FrameLike
# A value for each record, or the name of the column or coordinate that holds them.
ColumnOrName: TypeAlias = ColumnLike | Hashable
# One control or several, or the names of the coordinates that hold them.
ControlsLike: TypeAlias = ColumnLike | FrameLike | str
# The records of a fit: a frame, a table, or a tuple such as (x, y).
RecordsLike: TypeAlias = FrameLike | TableLike
