"""Take named variables out of a DataFrame, Dataset, mapping or matrix."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..bases.builtin import as_basis, kind_of
from ..core.containers import as_known
from ..core.messages import listing, quote
from ..labels.alphabet import free_axis
from ..labels.indexes import check_unique, warn_of_lookalikes
from .reader import read_records
from .records import AnyRecords
from .variables import Input, Missing


def columns_of(data: Any) -> dict[Hashable, Any]:
    """Return each variable by its name. A matrix has a row for each record."""
    data = as_known(data)
    if isinstance(data, xr.DataArray) and data.ndim == 2:
        names = data.get_index(data.dims[1])
        check_unique(names, str(data.dims[1]))
        return {name: data.isel({data.dims[1]: i}, drop=True) for i, name in enumerate(names)}
    if (isinstance(data, np.ndarray) or hasattr(data, "numblocks")) and data.ndim == 2:
        return dict(enumerate(data.T))
    if isinstance(getattr(data, "columns", None), pd.Index):
        check_unique(data.columns, "The columns")
        return {name: data[name] for name in data.columns}
    if isinstance(data, Mapping):
        return {name: as_known(column) for name, column in data.items()}
    raise TypeError(
        "The variables must come in a DataFrame, a Dataset, a dict of columns, or a matrix with a "
        f"row for each record; got a {type(data).__name__}."
    )


def is_tuple_name(value: Any, columns: Collection[Hashable]) -> bool:
    """Say whether a value is a tuple that names a column, as under a MultiIndex."""
    return isinstance(value, tuple) and pd.api.types.is_hashable(value) and value in columns


def as_names(names: Any, columns: Collection[Hashable] = ()) -> list[Hashable]:
    """Take one name, or several. A tuple is one name if it is among the `columns`."""
    are_several = pd.api.types.is_list_like(names) and not is_tuple_name(names, columns)
    return list(names) if are_several else [names]


def require_names(wanted: Collection[Hashable], columns: Collection[Hashable], option: str) -> None:
    """Raise if the data lacks any of the `wanted` names."""
    if unknown := [name for name in wanted if name not in columns]:
        raise ValueError(
            f"{option} names {listing(unknown)}, but the data has {listing(list(columns), 10)}."
        )


def split_weights(data: Any, weights: Any) -> tuple[dict[Hashable, Any], Any]:
    """Return the variables and the weights, which may be given as the name of a column."""
    columns = columns_of(data)
    if isinstance(weights, str) or is_tuple_name(weights, columns):
        require_names([weights], [*columns, *getattr(data, "coords", ())], "weights=")
        weights = columns.pop(weights) if weights in columns else data[weights]
    return columns, weights


def frame_inputs(
    columns: dict[Hashable, Any],
    bases: Any,
    supplementary: Collection[Hashable],
    argument: str = "bases",
) -> list[Input]:
    """Give each variable its basis: its own from a mapping, or else the one that all share.

    Messages call `bases` by the name of the caller's `argument`.
    """
    if isinstance(bases, Mapping):
        require_names(bases, columns, f"{argument}=")
    inputs = []
    for name, column in columns.items():
        basis = as_basis(argument, bases.get(name) if isinstance(bases, Mapping) else bases)
        if kind_of(basis) == "side information":
            raise TypeError(
                "Side information is for mp.decompose, which takes two variables. Choose another "
                "basis here."
            )
        option = f"{argument}={{{quote(name)}: ", "}"
        role = f"variable {quote(name)}"
        inputs.append(Input(column, role, str(name), basis, option, name in supplementary))
    return inputs


def read_frame(inputs: Sequence[Input], weights: Any, missing: Missing) -> AnyRecords:
    """Read many variables, make their names usable as dimensions, and warn of similar labels."""
    records, variables = read_records(inputs, weights, missing), []
    for variable in records.variables:
        alphabet = variable.alphabet
        warn_of_lookalikes(alphabet.labels, alphabet.name)
        axis = free_axis(alphabet.name, alphabet.labels, "x")
        variables.append(replace(variable, alphabet=replace(axis, bins=alphabet.bins)))
    return replace(records, variables=variables)
