"""Read what is known of each row of a table: its controls, its batch, or its group."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ..bases.builtin import Spline
from ..core.arguments import as_list
from ..core.containers import as_pandas, index_of_records, is_dask_frame
from ..core.messages import listing, plural, quote
from ..labels.alphabet import Alphabet
from ..labels.encoding import Encoded, Values, encode
from ..labels.indexes import check_unique
from .columns import as_column, name_of
from .controls import control_columns, named_controls
from .reader import read_in_memory
from .variables import Input, Variable, with_basis_by_dtype

BATCH = "batch"


class GivenRows(NamedTuple):
    """What is known of the rows of a table that was given as one, and not counted from records.

    `variables` has the columns that ``given=``, ``batch=`` and ``groups=`` may name, by label.
    `has_labels` says whether the rows came with any, and whether the columns did.
    """

    variables: pd.DataFrame | None = None
    has_labels: tuple[bool, bool] = (True, True)


@dataclass(frozen=True, eq=False)
class TableRows:
    """A table's rows, of which those that are `used` need values.

    `variables` are the columns that the table's container had for them. Rows that are not labelled
    pair with any values by position. `n_records` is that of any records that were counted.
    """

    alphabet: Alphabet
    used: np.ndarray
    variables: pd.DataFrame | None = None
    n_records: int | None = None
    are_labelled: bool = True
    allows_gaps: bool = False

    @property
    def names(self) -> list[Hashable]:
        """The names that may stand for a value of each row."""
        labels = self.alphabet.labels
        own = labels.names if isinstance(labels, pd.MultiIndex) else [self.alphabet.name]
        return [*(() if self.variables is None else self.variables.columns), *own]

    def knows(self, name: Any) -> bool:
        """Say whether this is one of the `names`, or a part of a date such as "time.month"."""
        return isinstance(name, str) and not {name, name.partition(".")[0]}.isdisjoint(self.names)

    def named(self, name: str, option: str) -> pd.Series:
        """Return the variable that has this name."""
        if not self.knows(name):
            raise ValueError(
                f"{option}={name!r} is not a variable of the table's rows, which have "
                f"{listing(self.names, 10)}. Pass the values themselves, one for each row."
            )
        if name not in self.names:
            whole, _, part = name.partition(".")
            dates = self.named(whole, option)
            if not hasattr(getattr(dates, "dt", None), part):
                raise ValueError(f"{option}={name!r} is not a part of a date.")
            return getattr(dates.dt, part).astype("category").rename(name)
        if self.variables is not None and name in self.variables:
            return self.variables[name]
        labels = self.alphabet.labels
        values = labels.get_level_values(name) if isinstance(labels, pd.MultiIndex) else labels
        return pd.Series(values, labels, name=name)

    def columns(self, given: Any, option: str) -> dict[Hashable, Any]:
        """Return one variable or several by name. Text stands for the table's own."""
        is_text = isinstance(given, list | tuple) and all(isinstance(g, str) for g in given)
        has_names = is_text and (len(given) != len(self.alphabet) or all(map(self.knows, given)))
        if isinstance(given, str) or has_names:
            return {name: self.named(name, option) for name in as_list(given)}
        if isinstance(given, xr.DataArray) and given.ndim == 2:
            across = given.dims[0 if given.dims[1] == self.alphabet.name else 1]
            given = given.to_dataset(across)
        return control_columns(as_pandas(given), ())

    def values(self, column: Any, title: str) -> Values:
        """Return the value of each used row. They are matched by label if both sides have any."""
        column = pd.Series(column) if isinstance(column, dict) else as_pandas(column)
        values, shape = as_column(column, title)
        if len(shape) != 1:
            raise ValueError(f"{title} must have one value for each row; got the shape {shape}.")
        index, n_rows, name = _index_of(column), len(self.alphabet), self.alphabet.name
        if not self.can_match(column):
            raise ValueError(
                f"{title} has {plural(len(values), 'value')}, but the table has "
                f"{plural(n_rows, 'row')} of {name!r}, and needs one for each."
            )
        is_by_label = index is not None and self.are_labelled
        if index is not None and not is_by_label and _is_shuffled(index):
            raise ValueError(
                f"The table's rows have no labels, and the index of {title} ({listing(index, 3)}) "
                "looks like shuffled row numbers. To match by those numbers, call sort_index() on "
                "it. To match in the order given, call reset_index(drop=True)."
            )
        values = values[self._positions_in(index, title) if is_by_label else self.used]
        if self.allows_gaps or isinstance(values, pd.MultiIndex):
            return values
        if (gaps := np.asarray(pd.isna(values))).any():
            raise ValueError(
                f"{title} is missing for {plural(gaps.sum(), 'row')} of {name!r}: "
                f"{listing(self.alphabet.labels[self.used[gaps]])}. Fill the gaps, or leave those "
                "rows out of the table."
            )
        return values

    def can_match(self, column: Any) -> bool:
        """Say whether a column may be of these rows. One that has labels may have further rows.

        It may not be as long as the records, though, whose positions could pass for labels.
        """
        column = pd.Series(column) if isinstance(column, dict) else column
        size = np.nan if is_dask_frame(column) else np.prod(np.shape(column))
        is_by_label = self.are_labelled and _index_of(column) is not None
        return size == len(self.alphabet) or (is_by_label and size < (self.n_records or np.inf))

    def labels(self, column: Any, option: str) -> Encoded:
        """Encode the label of each used row, which `column` holds or names."""
        column = self.named(column, option) if isinstance(column, str) else column
        return encode(self.values(column, f"{option}="), option).without_unused_labels()

    def _positions_in(self, index: pd.Index, title: str) -> np.ndarray:
        check_unique(index, title)
        positions = Alphabet(title, index).find(labels := self.alphabet.labels[self.used])
        if (positions < 0).any():
            raise ValueError(
                f"{title} has no value for these rows of {self.alphabet.name!r}: "
                f"{listing(labels[positions < 0])}. Its own labels are {listing(index, 3)}. Give "
                "it the table's index or, to match by position, pass it without one."
            )
        return positions


def read_row_controls(
    rows: TableRows, given: Any, basis: Any, batch: Any, has_mass: np.ndarray
) -> dict[Hashable, Variable]:
    """Fit the bases of the controls, and encode the batch, which comes last.

    The used rows' values are put where the fitted table `has_mass`, and its other rows get gaps.
    """
    columns = {} if given is None else rows.columns(given, "given")
    columns = {
        name: rows.values(own, f"The control {quote(name)}") for name, own in columns.items()
    }
    inputs = named_controls(columns if given is not None else None, basis, ())
    variables = {}
    if inputs:
        chosen = [_with_basis_that_suits(own, basis) for own in inputs.values()]
        variables = dict(zip(inputs, read_in_memory(chosen, None, "raise").variables, strict=True))
    if batch is not None:
        name = batch if isinstance(batch, str) else name_of(batch) or BATCH
        if name in variables:
            raise ValueError(
                f"{quote(name)} is both a control and the batch. Leave it out of given=."
            )
        codes, labels = rows.labels(batch, BATCH)
        _require_two_rows(labels, np.bincount(codes))
        variables[name] = Variable(codes, Alphabet(str(name), labels))
    return {name: _for_all_rows(variable, has_mass) for name, variable in variables.items()}


def _is_shuffled(index: pd.Index) -> bool:
    """Say whether an index holds all positions, but out of order."""
    if index.inferred_type != "integer" or index.is_monotonic_increasing:
        return False
    return np.array_equal(np.sort(index), np.arange(len(index)))


def _index_of(column: Any) -> pd.Index | None:
    if isinstance(column, xr.DataArray):
        return column.indexes.get(column.dims[0]) if column.ndim == 1 else None
    return index_of_records(column)


def _with_basis_that_suits(control: Input, basis: Any) -> Input:
    """One basis for all controls is for the numbers among them, so that labels stay labels.

    The default spline is not trimmed, so that it removes at least what a line would.
    """
    by_type = with_basis_by_dtype(control._replace(basis="dtype"))
    if by_type.basis is not None:
        return control._replace(basis=Spline(trim=0)) if control.basis == "dtype" else control
    return control if basis == "categorical" or isinstance(basis, Mapping) else by_type


def _require_two_rows(batches: pd.Index, sizes: np.ndarray) -> None:
    if (sizes < 2).any():
        raise ValueError(
            f"These batches have only one row: {listing(batches[sizes < 2])}. A row is compared "
            "with its batch, so nothing of it would be left. Merge such batches with others, or "
            "leave their rows out."
        )


def _for_all_rows(variable: Variable, has_mass: np.ndarray) -> Variable:
    if not (variable.is_quantity or variable.alphabet.bins):
        encoded = Encoded(variable.values, variable.alphabet.labels)
        variable = variable.with_labels(encoded.without_unused_labels())
    values = np.full(len(has_mass), np.nan if variable.is_quantity else np.int32(-1))
    values[has_mass] = variable.values
    return replace(variable, values=values)
