"""Read ``by=``: the layer of each record, or the layers of a three-way table."""

from collections.abc import Sequence
from typing import Any

import xarray as xr

from ..core.containers import as_known
from .columns import check_unstored, name_of
from .controls import coordinate_named
from .variables import Input


def layer_input(by: Any, pair: Sequence[Any]) -> Input:
    """Describe each record's layer. Text names a coordinate of x or y, such as "time.season"."""
    data = coordinate_named(by, pair, "by") if isinstance(by, str) else as_known(by)
    if getattr(data, "ndim", 1) == 2 and hasattr(data, "columns"):
        raise TypeError("by= takes one variable. Combine several into one label for each record.")
    title = "layer" if name_of(data) is None else str(name_of(data))
    return Input(data, "by", title, None, allows_curves=False)


def layers_first(table: xr.DataArray, by: str) -> xr.DataArray:
    """Return a three-way table in memory, over (layer, x, y)."""
    if by not in table.dims:
        raise ValueError(f"by={by!r} is not a dimension of the table, which has {table.dims}.")
    check_unstored(table, "the table")
    return table.transpose(by, ...).compute()
