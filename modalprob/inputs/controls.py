"""Read ``given=``: the variables that are held fixed."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..core.arguments import as_list
from ..core.containers import as_known, is_chunked
from ..core.messages import quote
from ..labels.indexes import check_unique
from .columns import name_of
from .frames import columns_of, frame_inputs
from .layout import Layout
from .reader import read_records
from .variables import Input, Variable

UNNAMED = "given"


def control_inputs(given: Any, basis: Any, pair: Sequence[Input]) -> list[Input]:
    """Describe one control or several. Text names a coordinate of x or y, such as "time.month"."""
    return list(named_controls(given, basis, [variable.data for variable in pair]).values())


def named_controls(given: Any, basis: Any, holders: Sequence[Any]) -> dict[Hashable, Input]:
    """Describe each control by name. By default, parts of dates are labels and the rest "dtype"."""
    if given is None and basis is not None:
        raise TypeError("given_basis= can only be used with given=.")
    columns = {} if given is None else control_columns(given, holders)
    inputs = {}
    for name, control in zip(columns, frame_inputs(columns, basis, (), "given_basis"), strict=True):
        default = "categorical" if _is_part_of_date(name, control.data) else "dtype"
        chosen = default if control.basis is None else control.basis
        inputs[name] = control._replace(role=f"the control {quote(name)}", basis=chosen)
    return inputs


def fit_control_bases(
    controls: Sequence[Input], is_kept: Any, markers: Sequence[Input] = ()
) -> list[Variable]:
    """Fit the controls' bases, without the samples where `is_kept` is 0 or a marker is missing."""
    quiet = [control._replace(warns_of_gaps=False, warns_of_totals=False) for control in controls]
    if is_kept is not None and not is_chunked(*(own.data for own in [*controls, *markers])):
        Layout({"x": is_kept} | {control.role: control.data for control in controls})  # must agree
    records, variables = read_records([*quiet, *markers], is_kept, "drop"), []
    for position, variable in enumerate(records.variables[: len(controls)]):
        alphabet = variable.alphabet
        if not variable.is_smooth:
            alphabet = alphabet.take(np.flatnonzero(records.summary(position).mass))
        variables.append(replace(variable, alphabet=alphabet, values=variable.values[:0].copy()))
    return variables


def control_columns(given: Any, holders: Sequence[Any]) -> dict[Hashable, Any]:
    """Return the values of each control. Coordinates are looked for in the `holders`."""
    given = as_known(given)
    if isinstance(given, str) or _holds_names(given, holders):
        return {name: coordinate_named(name, holders, "given") for name in as_list(given)}
    if isinstance(given, list | tuple) and all(name_of(column) is not None for column in given):
        names = [name_of(column) for column in given]
        check_unique(pd.Index(names, tupleize_cols=False), "given")
        given = dict(zip(names, given, strict=True))
    # A DataArray is one variable, whose dimensions all run over records.
    is_one = hasattr(given, "dims") and not isinstance(given, Mapping)
    if is_one or not (isinstance(given, Mapping) or getattr(given, "ndim", 1) == 2):
        return {UNNAMED if name_of(given) is None else name_of(given): given}
    return columns_of(given)


def coordinate_named(name: str, holders: Sequence[Any], option: str) -> xr.DataArray:
    """Return a coordinate of x or y, or a part of their dates."""
    for data in holders:
        if is_coordinate(name, [data]):
            try:
                return data[name]
            except (AttributeError, KeyError) as error:
                raise ValueError(f"{option}={name!r} is not a part of a date: {error}.") from None
    raise ValueError(
        f"{option}={name!r} is not a coordinate of x or y. For a column of a DataFrame or Dataset, "
        "pass the column itself, not its name. For a part of a date index, pass its values, as in "
        "index.month_name()."
    )


def is_coordinate(name: Any, holders: Sequence[Any]) -> bool:
    """Say whether this is the name of a coordinate of any holder, or of a part of one."""
    coordinates = {key for data in holders for key in getattr(data, "coords", ())}
    return isinstance(name, str) and not coordinates.isdisjoint([name, name.partition(".")[0]])


def _holds_names(given: Any, holders: Sequence[Any]) -> bool:
    """Say whether a list holds names: those of coordinates, or text that is not one per record."""
    if not (isinstance(given, list | tuple) and all(isinstance(name, str) for name in given)):
        return False
    shapes = [data.shape for data in holders if not is_chunked(data) and hasattr(data, "shape")]
    has_other_length = any(len(given) not in (*shape, np.prod(shape)) for shape in shapes)
    return has_other_length or all(is_coordinate(name, holders) for name in given)


def _is_part_of_date(name: Hashable, data: Any) -> bool:
    """Say whether a control was asked for by a name such as "time.month"."""
    return isinstance(data, xr.DataArray) and str(name).endswith(f".{data.name}")
