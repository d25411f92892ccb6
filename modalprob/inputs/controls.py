"""Read ``given=``: the variables that are held fixed."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import xarray as xr

from ..core.containers import as_known
from ..core.messages import quote
from .columns import name_of
from .frames import columns_of, frame_inputs
from .variables import Input


def control_inputs(given: Any, basis: Any, pair: Sequence[Input]) -> list[Input]:
    """Describe one control or several. Text names a coordinate of x or y, such as "time.month"."""
    return list(named_controls(given, basis, [variable.data for variable in pair]).values())


def named_controls(given: Any, basis: Any, holders: Sequence[Any]) -> dict[Hashable, Input]:
    """Do the same, by name. By default a part of a date is a label, and else its type decides."""
    columns = control_columns(given, holders)
    inputs = {}
    for name, control in zip(columns, frame_inputs(columns, basis, (), "given_basis"), strict=True):
        default = "categorical" if _is_part_of_date(name, control.data) else "dtype"
        chosen = default if control.basis is None else control.basis
        inputs[name] = control._replace(role=f"the control {quote(name)}", basis=chosen)
    return inputs


def control_columns(given: Any, holders: Sequence[Any]) -> dict[Hashable, Any]:
    """Return the values of each control. Coordinates are looked for in the `holders`."""
    given = as_known(given)
    if isinstance(given, str):
        return {given: coordinate_named(given, holders, "given")}
    if isinstance(given, list | tuple) and all(_is_coordinate(name, holders) for name in given):
        return {name: coordinate_named(name, holders, "given") for name in given}
    # A DataArray is one variable, whose dimensions all run over records.
    is_one = hasattr(given, "dims") and not isinstance(given, Mapping)
    if is_one or not (isinstance(given, Mapping) or getattr(given, "ndim", 1) == 2):
        return {"given" if name_of(given) is None else name_of(given): given}
    return columns_of(given)


def coordinate_named(name: str, holders: Sequence[Any], option: str) -> xr.DataArray:
    """Return a coordinate of x or y, or a part of their dates."""
    for data in holders:
        if _is_coordinate(name, [data]):
            try:
                return data[name]
            except (AttributeError, KeyError) as error:
                raise ValueError(f"{option}={name!r} is no part of a date: {error}.") from None
    raise ValueError(
        f"{option}={name!r} is not a coordinate of x or y. For a column of a DataFrame or Dataset, "
        "pass the column itself, not its name."
    )


def _is_coordinate(name: Any, holders: Sequence[Any]) -> bool:
    coordinates = {key for data in holders for key in getattr(data, "coords", ())}
    return isinstance(name, str) and not coordinates.isdisjoint([name, name.partition(".")[0]])


def _is_part_of_date(name: Hashable, data: Any) -> bool:
    """Say whether a control was named as "time.month" is, and then came back named "month"."""
    return isinstance(data, xr.DataArray) and str(name).endswith(f".{data.name}")
