"""Give the tools of inference layers, and modes that were lined up with a pooled fit."""

from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import Any, ParamSpec

import numpy as np
import xarray as xr

from ..core.arguments import as_generator
from ..core.containers import as_known
from ..core.messages import about
from ..fit.layers import LayersFit
from ..fit.modes import Alignment
from ..results.base import fit_of
from ..results.layers import Layers, stack_layers
from ..results.modes import Modes
from ..results.sources import fit_behind

P = ParamSpec("P")
Tool = Callable[P, xr.Dataset]

# The attributes of draws that differ from layer to layer, and so become coordinates.
_BY_MODE = "estimate", "tied", "reliable"


def for_each_layer(tool: Tool[P]) -> Tool[P]:
    """Run a tool on each of some `Layers` in turn, and join its results along their dimension."""

    @wraps(tool)
    def run(*args: P.args, **kwargs: P.kwargs) -> xr.Dataset:
        source, options = _bound(tool, args, kwargs)
        if not isinstance(source, Layers):
            return tool(*args, **kwargs)
        fit, results = fit_of(source), {}
        options["seed"] = as_generator(options.get("seed", 0))
        for position, layer in fit.layers.items():
            own = options | _own_data(fit, position, options.get("data"))
            if own.get("n") not in (None, "effective"):
                own["n"] *= layer.total / fit.total
            if own.get("n_modes") is not None and own["n_modes"] <= fit.n_modes:
                own["n_modes"] = min(own["n_modes"], layer.n_modes)
            with about(f"In {fit.describe_layer(position)}"):
                results[position] = _with_attrs_as_coords(tool(Modes(layer), **own))  # type: ignore[arg-type]
        return stack_layers(fit, results).transpose("chain", "draw", ..., missing_dims="ignore")

    return run


def in_pooled_order(draw: Tool[P]) -> Tool[P]:
    """Give the draws of one layer the order and signs that its modes took from the pooled ones."""

    @wraps(draw)
    def run(*args: P.args, **kwargs: P.kwargs) -> xr.Dataset:
        source, options = _bound(draw, args, kwargs)
        if (fit := fit_behind(source)) is None or fit.alignment is None:
            return draw(*args, **kwargs)
        order, signs = (part[: fit.count_leading(options.get("n_modes"))] for part in fit.alignment)
        draws = draw(source, **options | {"n_modes": int(order.max()) + 1})  # type: ignore[arg-type]
        return _rearranged(draws, Alignment(order, signs))

    return run


def _bound(tool: Callable[..., Any], args: Any, kwargs: Any) -> tuple[Any, dict[str, Any]]:
    """Return a call's first argument, and the others by name."""
    arguments = dict(signature(tool).bind(*args, **kwargs).arguments)
    return arguments.pop(next(iter(arguments))), arguments


def _own_data(fit: LayersFit, position: int, data: Any) -> dict[str, Any]:
    if data is None:
        return {}
    data, name = as_known(data), fit.axis.name
    if name not in getattr(data, "columns", ()):
        raise TypeError(
            f"For layers, data= must be a DataFrame with the column {name!r}. Otherwise choose one "
            "layer with sel, and pass its own records."
        )
    label, column = fit.axis.labels[position], data[name]
    is_gap = position == fit.axis.position_of_missing
    return {"data": data[column.isna() if is_gap else column.isin([label])]}


def _with_attrs_as_coords(result: xr.Dataset) -> xr.Dataset:
    attrs = dict(result.attrs)
    moved: dict[str, Any] = {name: ("mode", attrs.pop(name)) for name in _BY_MODE if name in attrs}
    moved |= {name: ((), attrs.pop(name)) for name in ["noise_floor"] if name in attrs}
    return result.assign_coords(moved).drop_attrs(deep=False).assign_attrs(attrs)


def _rearranged(draws: xr.Dataset, alignment: Alignment) -> xr.Dataset:
    order, signs = alignment
    draws = draws.isel(mode=order).assign_coords(mode=np.arange(1, len(order) + 1))
    features = {name: draws[name].copy(data=draws[name].values * signs) for name in "fg"}
    attrs = {name: np.take(draws.attrs[name], order).tolist() for name in _BY_MODE}
    return draws.assign(features).assign_attrs(attrs)
