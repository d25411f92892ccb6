"""Paired records: line them up, check them, and encode them."""

from collections.abc import Hashable
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ..core.arguments import check_choice
from ..core.messages import listing, plural, quote
from ..core.options import check_dense
from .alphabet import Alphabet, alphabet_pair
from .encoding import Column, Encoded, Values, as_column, encode
from .labels import warn_of_lookalikes, with_missing_label

Missing = Literal["drop", "raise", "category"]
Basis = Literal["categorical"] | None


class Records(NamedTuple):
    """Complete records, as codes into two alphabets."""

    alphabets: tuple[Alphabet, Alphabet]
    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None
    n_missing: int


def read_records(
    x: Any,
    y: Any,
    *,
    weights: Any,
    missing: Missing,
    bases: tuple[Basis, Basis],
    most_float_levels: int | None = None,
) -> Records:
    """Encode two variables, and deal with missing values.

    Floats that are all whole pass as codes, unless they have more than `most_float_levels` levels.
    """
    check_choice("missing", missing, ("drop", "raise", "category"))
    inputs = {"x": x, "y": y} if weights is None else {"x": x, "y": y, "weights": weights}
    columns = {role: as_column(data, role) for role, data in inputs.items()}
    layout = _Layout(inputs, columns)
    if weights is not None:
        weights = layout.spread("weights", _read_weights(columns["weights"], inputs["weights"]))

    names = [_name_of(x), _name_of(y)]
    titles = [side if name is None else str(name) for name, side in zip(names, "xy", strict=True)]
    variables = []
    for side, title, basis in zip("xy", titles, bases, strict=True):
        check_choice(f"{side}_basis", basis, (None, "categorical"))
        values = columns[side].values
        if basis is None and values.dtype.kind == "f":
            _check_whole(values, title, side)  # before millions of distinct floats are hashed
        codes, labels = encode(values, title)
        if basis is None:
            _check_float_labels(labels, title, side, most_float_levels)
        if missing == "raise" and codes.min() < 0:
            raise ValueError(
                f"{title!r} has {plural(np.count_nonzero(codes < 0), 'missing value')}, the first "
                f"at {_place(inputs[side], columns[side], np.argmax(codes < 0))}. Pass "
                "missing='drop' to leave those records out, or missing='category' to count them."
            )
        if missing == "category" and codes.min() < 0:
            codes, labels = np.where(codes < 0, len(labels), codes), with_missing_label(labels)
        variables.append(Encoded(layout.spread(side, codes), labels))

    n_given = len(variables[0].codes)
    if any(variable.codes.min() < 0 for variable in variables):
        variables, weights = _drop_incomplete(variables, weights, titles)
    if weights is not None and not weights.any():
        raise ValueError("Nothing is left to count: every complete record has weight zero.")
    alphabets = alphabet_pair(names, [variable.labels for variable in variables])
    for alphabet in alphabets:
        warn_of_lookalikes(alphabet.labels, alphabet.name)
    x_codes, y_codes = (variable.codes for variable in variables)
    return Records(alphabets, x_codes, y_codes, weights, n_given - len(x_codes))


class _Layout:
    """How inputs line up: DataArrays by dimension name, anything else value by value."""

    def __init__(self, inputs: dict[str, Any], columns: dict[str, Column]) -> None:
        self._arrays = {k: data for k, data in inputs.items() if isinstance(data, xr.DataArray)}
        self._sizes = _broadcast_sizes(self._arrays)
        shapes = {role: column.shape for role, column in columns.items()}
        shapes.update(dict.fromkeys(self._arrays, tuple(self._sizes.values())))
        for role in "xy":
            if shapes[role] == ():
                raise TypeError(
                    f"{role} must hold a value for each record; got {inputs[role]!r}. For a column "
                    "of a DataFrame or Dataset, pass the column itself, not its name."
                )
        if len(set(shapes.values())) > 1:
            found = ", ".join(f"{k} has {' × '.join(map(str, s)) or 1}" for k, s in shapes.items())
            raise ValueError(f"The records must have equal lengths, but {found}.")
        if 0 in shapes["x"]:
            raise ValueError("Nothing is left to count: x and y are empty.")
        _check_indexes(inputs)
        if any(array.size < np.prod(shapes["x"], dtype=float) for array in self._arrays.values()):
            check_dense("Broadcasting the records", shapes["x"], "Count in pieces and add them up")

    def spread(self, role: str, flat: np.ndarray) -> np.ndarray:
        """Repeat one input's values to give one for each record."""
        if role not in self._arrays or self._arrays[role].dims == tuple(self._sizes):
            return flat
        array = self._arrays[role]
        variable = xr.Variable(array.dims, flat.reshape(array.shape))
        return variable.set_dims(self._sizes).values.reshape(-1)


def _broadcast_sizes(arrays: dict[str, xr.DataArray]) -> dict[Hashable, int]:
    sizes: dict[Hashable, int] = {}
    for role, array in sorted(arrays.items(), key=lambda item: -item[1].ndim):
        for dim, size in array.sizes.items():
            if sizes.setdefault(dim, size) != size:
                raise ValueError(
                    f"The records must have equal lengths, but {role} has {size} along {dim!r} "
                    f"where another input has {sizes[dim]}."
                )
    if "x" in arrays and "y" in arrays:
        x, y = set(arrays["x"].dims), set(arrays["y"].dims)
        weights = set(arrays["weights"].dims) if "weights" in arrays else set()
        if x and y and not x & y and not (x & weights and y & weights):
            raise ValueError(
                f"x has dimensions {arrays['x'].dims} and y has {arrays['y'].dims}: with none in "
                "common, every x would be paired with every y. Rename one to match the other."
            )
    return sizes


def _check_indexes(inputs: dict[str, Any]) -> None:
    dims = {dim for data in inputs.values() if isinstance(data, xr.DataArray) for dim in data.dims}
    seen: dict[Hashable, tuple[str, pd.Index]] = {}
    for role, data in inputs.items():
        if isinstance(data, xr.DataArray):
            indexes = {dim: data.indexes[dim] for dim in data.dims if dim in data.indexes}
        else:  # the shapes agree, so beside a Series there is one dimension at most
            indexes = {next(iter(dims), None): data.index} if isinstance(data, pd.Series) else {}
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


def _name_of(data: Any) -> Hashable:
    return data.name if isinstance(data, xr.DataArray | pd.Series | pd.Index) else None


def _place(data: Any, column: Column, flat_position: Any) -> str:
    """Say where a value is, in the user's own terms."""
    where = tuple(map(int, np.unravel_index(flat_position, column.shape)))
    if isinstance(data, xr.DataArray) and where:
        pairs = zip(data.dims, where, strict=True)
        return ", ".join(f"{dim}={quote(data.get_index(dim)[i])}" for dim, i in pairs)
    if isinstance(data, pd.Series):
        return f"index {quote(data.index[where[0]])}"
    return f"position {where[0] if len(where) == 1 else where}"


def _as_floats(values: Values) -> np.ndarray:
    if isinstance(values, np.ndarray) and values.dtype != object:
        return values.astype(float, copy=False)
    return pd.Series(values).to_numpy(float, na_value=np.nan)


def _read_weights(column: Column, data: Any) -> np.ndarray:
    kind = pd.api.types.infer_dtype(column.values)
    if kind not in ("integer", "floating", "mixed-integer-float", "decimal", "boolean"):
        raise TypeError(
            f"weights must be numbers, one for each record; got {listing(column.values, 3)}."
        )
    weights = _as_floats(column.values)
    if not (weights.min() >= 0 and weights.max() < np.inf):
        bad = np.flatnonzero(~np.isfinite(weights) | (weights < 0))
        raise ValueError(
            f"weights must be finite and not negative, but the one at "
            f"{_place(data, column, bad[0])} is {weights[bad[0]]} ({len(bad):,} such in all)."
        )
    return weights


def _check_whole(values: Values, title: str, side: str) -> None:
    numbers = _as_floats(values)
    if np.isinf(numbers).any():
        raise ValueError(f"{title!r} has infinite values. Replace them with NaN to drop them.")
    fractional = np.floor(numbers) < numbers
    if fractional.any():
        raise ValueError(
            f"{title!r} is continuous: it has values such as {numbers[np.argmax(fractional)]:g}. "
            f"Bin it first, for example with pd.qcut, or pass {side}_basis='categorical' if each "
            "value is a label."
        )


def _check_float_labels(labels: pd.Index, title: str, side: str, most: int | None) -> None:
    if labels.inferred_type not in ("floating", "mixed-integer-float"):
        return
    _check_whole(labels.array, title, side)
    if most is not None and len(labels) > most:
        raise ValueError(
            f"{title!r} holds {len(labels):,} different whole numbers as floats, so it may be "
            f"continuous or a set of codes. Pass {side}_basis='categorical' if they are codes; "
            "otherwise bin it first, for example with pd.qcut."
        )


def _drop_incomplete(
    variables: list[Encoded], weights: np.ndarray | None, titles: list[str]
) -> tuple[list[Encoded], np.ndarray | None]:
    complete = (variables[0].codes >= 0) & (variables[1].codes >= 0)
    if not complete.any():
        raise ValueError(
            f"Nothing is left to count: each of the {plural(len(complete), 'record')} misses "
            f"{titles[0]!r} or {titles[1]!r}."
        )
    kept = [Encoded(codes[complete], labels) for codes, labels in variables]
    # A label seen only beside a missing value goes too, as if the data had come clean.
    kept = [
        v if isinstance(v.labels, pd.CategoricalIndex) else v.without_unused_labels() for v in kept
    ]
    return kept, None if weights is None else weights[complete]
