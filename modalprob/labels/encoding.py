"""One column of labels to integer codes."""

from collections.abc import Iterable, Mapping, Set
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr

from modalprob_kernels.threads import Part, run, split_evenly, worthwhile

from ..core.lazy import as_pandas
from ..core.options import n_threads
from ..sums.table import is_small, recoding
from .alphabet import Alphabet
from .indexes import is_missing, sorting_order

# A flat run of values: an ndarray, a pandas extension array or a MultiIndex.
Values = Any

MISSING = -1
UNSEEN = -2


class Column(NamedTuple):
    """A variable's values, flattened, with the shape they came in."""

    values: Values
    shape: tuple[int, ...]


class Encoded(NamedTuple):
    """Distinct labels, and the position of each value among them, or −1 if it is missing."""

    codes: np.ndarray
    labels: pd.Index

    def without_unused_labels(self) -> Self:
        """Drop the labels that no value has."""
        used = np.flatnonzero(np.bincount(self.codes + 1, minlength=len(self.labels) + 1)[1:])
        return self if len(used) == len(self.labels) else self.keeping(used)

    def keeping(self, positions: np.ndarray) -> Self:
        """Keep the labels at `positions`, in that order; values of the others become missing."""
        codes = recoding(positions, len(self.labels) + 1)  # the spare place takes −1 to −1
        return type(self)(codes[self.codes], self.labels[positions])


def as_column(data: Any, name: str) -> Column:
    """Flatten anything array-like, keeping its labels' type."""
    data = as_pandas(data)
    if hasattr(getattr(getattr(data, "dtype", None), "pyarrow_dtype", None), "index_type"):
        data = pd.Series(data).array.__arrow_array__().to_pandas()  # a dictionary is a categorical
    if type(data) is pd.arrays.NumpyExtensionArray:
        data = np.asarray(data)
    if isinstance(data, pd.DataFrame | xr.Dataset | Mapping | Set):
        raise TypeError(
            f"{name} must be one variable, such as a column or a list; got a {type(data).__name__}."
        )
    if isinstance(data, xr.DataArray):
        if data.dims == (data.name,) and data.name in data.indexes:
            return as_column(data.to_index(), name)
        data = data.values if isinstance(data.dtype, np.dtype) else data.to_series()
    if isinstance(data, pd.MultiIndex | pd.api.extensions.ExtensionArray):
        return Column(data, (len(data),))
    if isinstance(data, pd.Series | pd.Index):
        return Column(
            data.to_numpy() if isinstance(data.dtype, np.dtype) else data.array, data.shape
        )
    if isinstance(data, np.ma.MaskedArray):
        data = np.where(np.ma.getmaskarray(data), np.array(None), data.data.astype(object))
    array = np.asarray(data) if hasattr(data, "__array__") else _objects(data)
    # netCDF-3 and MNIST files are big-endian, which neither pandas nor Numba reads.
    array = array if array.dtype.isnative else array.astype(array.dtype.newbyteorder())
    return Column(array.reshape(-1), array.shape)


def encode(values: Values, name: str) -> Encoded:
    """Encode labels in a categorical's own order, or else sorted."""
    if isinstance(values, pd.Categorical):
        labels = pd.CategoricalIndex(values.categories, dtype=values.dtype)
        return Encoded(values.codes.astype(np.int32, copy=False), labels)
    if isinstance(values, np.ndarray) and not is_small(len(values)):
        from modalprob_kernels.encode import deduplicate, encode_integers, look_up

        kind = values.dtype.kind
        if kind in "iu" and (result := encode_integers(values, n_threads())):
            return Encoded(result[0], pd.Index(result[1]))
        if kind in "iufO" and values.itemsize == 8 and (result := deduplicate(values, n_threads())):
            codes, labels = _encode_by_value(result[1], name)
            return Encoded(look_up(result[0], np.int32(0), codes, n_threads()), labels)
    if getattr(values.dtype, "storage", None) == "pyarrow" and not is_small(len(values)):
        return _encode_in_pieces(values, name)
    return _encode_by_value(values, name)


def positions_in(alphabet: Alphabet, values: Values, remedy: str | None) -> np.ndarray:
    """Return each value's position in `alphabet`, or `MISSING` or `UNSEEN`.

    Given a `remedy` to suggest, unseen labels are an error.
    """
    codes, labels = encode(values, alphabet.name).without_unused_labels()
    positions = alphabet.find(labels) if remedy is None else alphabet.require(labels, remedy)
    positions[positions < 0] = UNSEEN
    return np.append(positions, alphabet.position_of_missing)[codes]


def as_index(labels: Any, name: str) -> pd.Index:
    """Read one label or several, in the order given."""
    values = as_column(labels, name).values
    return values if isinstance(values, pd.Index) else _index(values)


def _objects(data: Any) -> np.ndarray:
    """Box Python values as they are, where NumPy would turn [1, "a"] into text."""
    if isinstance(data, str | bytes) or not isinstance(data, Iterable):
        return np.array(data, object)
    items = data if isinstance(data, list) else list(data)
    if items and isinstance(items[0], list | np.ndarray):
        return np.array(items, object)
    return np.fromiter(items, object, len(items))


def _encode_in_pieces(values: Values, name: str) -> Encoded:
    """Let Arrow, which releases the GIL, hash a piece on each thread."""
    from modalprob_kernels.encode import look_up

    def recode(part: Part) -> None:
        own = np.append(np.int32(MISSING), merged[starts[part.number] : starts[part.number + 1]])
        codes[part.span] = look_up(found[part.number][0], np.int64(MISSING), own, threads=1)

    parts = split_evenly(len(values), worthwhile(n_threads(), len(values)))
    found = run(lambda part: _factorize(values[part.span], name), parts)
    first, *rest = distinct = [labels for _, labels in found]
    merged, labels = _encode_by_value(first.append(rest).array, name)
    starts, codes = np.cumsum([0, *map(len, distinct)]), np.empty(len(values), np.int32)
    run(recode, parts)
    return Encoded(codes, labels)


def _encode_by_value(values: Values, name: str) -> Encoded:
    codes, labels = _factorize(values, name)
    order = sorting_order(labels)
    return Encoded(codes, labels).keeping(order[~is_missing(labels)[order]])


def _factorize(values: Values, name: str) -> tuple[np.ndarray, pd.Index]:
    if isinstance(values, pd.MultiIndex):
        codes, labels = values.factorize()
        return codes, labels.set_names(values.names)
    if values.dtype.kind in "cV":
        raise TypeError(f"{name!r} has values of type {values.dtype}, which cannot be labels.")
    if isinstance(values, np.ndarray) and values.dtype.kind in "STU":
        values = values.astype(object)
    try:
        codes, labels = pd.factorize(values)
    except TypeError as error:
        raise TypeError(
            f"The values of {name!r} cannot be labels ({error}). If a record holds a list of "
            "labels, give each its own record with explode()."
        ) from None
    return codes, _index(labels)


def _index(labels: Values) -> pd.Index:
    if labels.dtype == np.float16:
        labels = labels.astype(np.float32)
    return pd.Index(labels, tupleize_cols=False).infer_objects()
