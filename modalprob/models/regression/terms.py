"""Turn the columns of a frame into features: numbers as they are, labels and curves as several."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from operator import call
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from pandas.api.types import is_list_like

from ...bases.builtin import Linear
from ...core.containers import as_pandas
from ...core.messages import listing, quote
from ...core.options import check_dense
from ...fit.sides import Formula, Side
from ...inputs.columns import as_column, as_times, read_quantities_like
from ...inputs.doubts import check_classes
from ...inputs.features import as_numbers
from ...inputs.frames import columns_of, frame_inputs
from ...inputs.variables import Input, fit_basis, read_variable, with_basis_by_dtype
from ...labels.alphabet import Alphabet
from ...labels.encoding import positions_in
from ...labels.indexes import warn_of_lookalikes
from ..building.priors import plain_labels
from ..saving import State
from .pooling import Pooling
from .weights import BlockIndex

_UNSEEN = "To predict for a level with no records, fit on a categorical that has it as a category."


@dataclass(frozen=True, eq=False)
class Terms:
    """For each column: None if it is one feature, and else its levels or its curves.

    The features of one column sum to 1. They are called ``column[level]`` or ``column[number]``.
    After the features come the positions of the levels of any pooled columns.
    """

    sides: Mapping[Hashable, Side | None]
    pooling: Pooling

    @classmethod
    def fit(cls, data: Any, bases: Any, pooled: Any) -> Self | None:
        """Choose each column's features. Returns None if all are numbers to take as they are."""
        pooled = [] if pooled is None else list(pooled) if is_list_like(pooled) else [pooled]
        if (frame := _as_frame(data)) is None:
            if bases is not None or pooled:
                option = "pooled" if pooled else "bases"
                raise TypeError(f"{option}= needs the features in a DataFrame, Dataset or Series.")
            return None
        columns = columns_of(frame)
        if unknown := [name for name in pooled if name not in columns]:
            raise ValueError(f"pooled has {listing(unknown)}, but features has {listing(columns)}.")
        if both := [name for name in pooled if isinstance(bases, Mapping) and name in bases]:
            raise ValueError(f"{listing(both)} cannot be pooled and have a basis too.")
        pooling = Pooling.fit({name: columns[name] for name in pooled})
        columns = {name: column for name, column in columns.items() if name not in pooled}
        sides = dict(zip(columns, map(_side_of, frame_inputs(columns, bases, ())), strict=True))
        return cls(sides, pooling) if pooled or any(sides.values()) else None

    @property
    def blocks(self) -> BlockIndex:
        """The positions of the features of each column that has several."""
        widths = [1 if side is None else _width(side) for side in self.sides.values()]
        pieces = np.split(np.arange(sum(widths)), np.cumsum(widths, dtype=int))[:-1]
        return {k: p for (k, side), p in zip(self.sides.items(), pieces, strict=True) if side}

    def encode(self, data: Any, takes_new_levels: bool = False) -> pd.DataFrame | xr.DataArray:
        """Return the features, in a container with the records' index or dimensions."""
        readers = {name: partial(_features, name, side) for name, side in self.sides.items()}
        readers |= {
            name: partial(self.pooling.positions, name, takes_new_levels)
            for name in self.pooling.levels
        }
        if isinstance(data, pd.Series | dict) and (len(readers) > 1 or isinstance(data, dict)):
            data = pd.DataFrame([data])  # one row
        if (frame := _as_frame(data)) is None:
            raise TypeError(
                f"features must be a frame with the columns {listing(list(readers))}; got a "
                f"{type(data).__name__}."
            )
        if lacking := [name for name in readers if name not in frame]:
            raise ValueError(f"features lacks {listing(lacking)}, which the fit had.")
        columns, names = [frame[name] for name in readers], self.names
        columns = list(xr.broadcast(*columns)) if isinstance(frame, xr.Dataset) else columns
        check_dense("The features", (3, columns[0].size, len(names)), "Name a column in pooled=")
        values = np.hstack(list(map(call, readers.values(), columns)))
        if isinstance(frame, pd.DataFrame):
            return pd.DataFrame(values, frame.index, names)
        dims, values = (*columns[0].dims, "feature"), values.reshape(*columns[0].shape, -1)
        return xr.DataArray(values, columns[0].coords, dims).assign_coords(feature=names)

    def state(self) -> State:
        """Return what a file holds of the terms."""
        names = pd.Index(list(self.sides), tupleize_cols=False)
        sides = {f"term_{i}": side for i, side in enumerate(self.sides.values())}
        return {"columns": Alphabet("column", names), **sides, **self.pooling.state()}

    @classmethod
    def restore(cls, state: State) -> Self | None:
        """Undo `state`."""
        if "columns" not in state:
            return None
        sides = {name: state[f"term_{i}"] for i, name in enumerate(state["columns"].labels)}
        return cls(sides, Pooling.restore(state))

    @property
    def names(self) -> pd.Index:
        """The labels of the columns that `encode` returns."""
        names: list[Hashable] = []
        for name, side in self.sides.items():
            names += [name] if side is None else [f"{name}[{label}]" for label in _suffixes(side)]
        return pd.Index([*names, *self.pooling.levels], tupleize_cols=False)


def _as_frame(data: Any) -> pd.DataFrame | xr.Dataset | None:
    data = as_pandas(data)
    if isinstance(data, pd.Series):
        return data.to_frame("feature" if data.name is None else data.name)
    return data if isinstance(data, pd.DataFrame | xr.Dataset) else None


def _side_of(given: Input) -> Side | None:
    values = as_column(given.data, given.role).values
    if given.basis is None or isinstance(given.basis, Linear):
        try:
            as_numbers(given.data, given.role)
        except TypeError:
            is_time = given.basis is not None or as_times(values) is not None
            is_time &= not isinstance(values.dtype, pd.CategoricalDtype)
            given = given._replace(basis=Linear() if is_time else "categorical")
        else:
            return None
    given = with_basis_by_dtype(given)
    variable = read_variable(values, given)
    if variable.is_quantity:
        variable = fit_basis(given, variable.summary(None))
    alphabet, columns = variable.alphabet, variable.columns
    if not variable.is_smooth and alphabet.bins is None:
        check_classes(given.title, alphabet.labels, len(values))
        warn_of_lookalikes(alphabet.labels, given.title)
    width = columns.width if variable.is_smooth else 1
    formula = Formula(columns, np.eye(width), np.zeros(width)) if variable.is_smooth else None
    # The features are indicators, or come from the formula, so the side holds only their sum.
    total = np.ones((len(alphabet), width))
    return Side(alphabet, total, np.full(len(alphabet), 1 / max(len(alphabet), 1)), 0.0, formula)


def has_order(side: Side | None) -> bool:
    """Say whether a column is a quantity, whose features are curves or bins, and not labels."""
    return side is None or side.formula is not None or side.alphabet.bins is not None


def _width(side: Side) -> int:
    return len(side.alphabet) if side.formula is None else len(side.formula.coef)


def _suffixes(side: Side) -> Sequence[Any]:
    return range(_width(side)) if has_order(side) else plain_labels(side.alphabet.labels)


def _features(name: Hashable, side: Side | None, column: Any) -> np.ndarray:
    """Return one column's features over (record, feature), with NaN where it is missing."""
    role = f"Column {quote(name)} of features"
    if side is None:
        return as_numbers(column, role).reshape(-1, 1)
    values = as_column(column, role).values
    if side.formula is not None:
        return side.formula.apply(read_quantities_like(values, side.alphabet))
    codes = positions_in(side.alphabet, values, _UNSEEN)[:, None]
    return np.where(codes < 0, np.nan, codes == np.arange(len(side.alphabet)))
