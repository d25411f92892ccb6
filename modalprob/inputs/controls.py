"""Read ``given=``: the variables that are held fixed."""

from collections.abc import Hashable, Mapping
from typing import Any

from ..core.containers import as_known
from ..core.messages import quote
from .columns import name_of
from .frames import columns_of, frame_inputs
from .variables import Input


def control_inputs(given: Any, basis: Any, pair: list[Input]) -> list[Input]:
    """Describe one control or several. Text names a coordinate of x or y, such as "time.month"."""
    columns = _named_columns(as_known(given), pair)
    inputs = zip(columns, frame_inputs(columns, basis, (), "given_basis"), strict=True)
    return [control._replace(role=f"the control {quote(name)}") for name, control in inputs]


def _named_columns(given: Any, pair: list[Input]) -> dict[Hashable, Any]:
    if isinstance(given, str):
        return {given: _coordinate(given, pair)}
    if isinstance(given, list | tuple) and not given:
        return {}
    # A DataArray is one variable, whose dimensions all run over records.
    is_one = hasattr(given, "dims") and not isinstance(given, Mapping)
    if is_one or not (isinstance(given, Mapping) or getattr(given, "ndim", 1) == 2):
        return {"given" if name_of(given) is None else name_of(given): given}
    return columns_of(given)


def _coordinate(name: str, pair: list[Input]) -> Any:
    for variable in pair:
        if name.partition(".")[0] in getattr(variable.data, "coords", ()):
            return variable.data[name]
    raise ValueError(
        f"given={name!r} is not a coordinate of x or y. Pass the control's values, or a frame of "
        "several controls."
    )
