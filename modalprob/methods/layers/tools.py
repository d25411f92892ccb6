"""Give the tools of inference layers, and modes that were lined up with a pooled fit."""

from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import Any, ParamSpec

import numpy as np
import xarray as xr

from ...core.arguments import as_generator
from ...core.containers import as_known, as_pandas, is_dask_frame
from ...core.messages import DataWarning, about, plural, warn
from ...inputs.columns import as_column
from ...inputs.layout import check_alignment
from ..pair.fit import Alignment
from ..pair.result import Modes
from ..pair.sources import fit_behind
from ..result import fit_of
from .fit import LayersFit
from .result import Layers, stack_layers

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
        fit, results, errors = fit_of(source), {}, []
        options["seed"] = as_generator(options.get("seed", 0))
        for position, layer in fit.layers.items():
            own = options | _own_records(fit, position, options)
            if own.get("n") not in (None, "effective"):
                own["n"] *= layer.total / fit.total
            if own.get("n_modes") is not None and own["n_modes"] <= fit.n_modes:
                own["n_modes"] = min(own["n_modes"], layer.n_modes)
            try:
                with about(f"In {fit.describe_layer(position)}"):
                    results[position] = _with_attrs_as_coords(tool(Modes(layer), **own))  # type: ignore[arg-type]
            except ValueError as error:
                errors.append(error)
        if not results:
            raise errors[0]
        if errors:
            warn(f"The result is NaN for {plural(len(errors), 'layer')}. {errors[0]}", DataWarning)
        return stack_layers(fit, results).transpose("chain", "draw", ..., missing_dims="ignore")

    return run


def in_pooled_order(tool: Tool[P]) -> Tool[P]:
    """Give a layer's draws or tests the order and signs that it took from the pooled modes."""

    @wraps(tool)
    def run(*args: P.args, **kwargs: P.kwargs) -> xr.Dataset:
        source, options = _bound(tool, args, kwargs)
        if (fit := fit_behind(source)) is None or fit.alignment is None:
            return tool(*args, **kwargs)
        order, signs = (part[: fit.count_leading(options.get("n_modes"))] for part in fit.alignment)
        result = tool(source, **options | {"n_modes": int(order.max()) + 1})  # type: ignore[arg-type]
        return _rearranged(result, Alignment(order, signs))

    return run


def in_own_order(tool: Tool[P]) -> Tool[P]:
    """Call a layer's modes ``own_mode`` in a result that has to take them by their strength."""

    @wraps(tool)
    def run(*args: P.args, **kwargs: P.kwargs) -> xr.Dataset:
        fit, result = fit_behind(_bound(tool, args, kwargs)[0]), tool(*args, **kwargs)
        return result if fit is None or fit.alignment is None else result.rename(mode="own_mode")

    return run


def _bound(tool: Callable[..., Any], args: Any, kwargs: Any) -> tuple[Any, dict[str, Any]]:
    """Return a call's first argument, and the others by name."""
    arguments = dict(signature(tool).bind(*args, **kwargs).arguments)
    return arguments.pop(next(iter(arguments))), arguments


def _own_records(fit: LayersFit, position: int, options: dict[str, Any]) -> dict[str, Any]:
    """Cut ``data=`` down to one layer, and the design that goes with it."""
    if options.get("data") is None:
        return {}
    data, name = as_known(options["data"]), fit.axis.name
    if name not in getattr(data, "columns", ()):
        raise TypeError(
            f"For layers, data= must be a DataFrame with the column {name!r}. Otherwise choose one "
            "layer with sel, and pass its own records."
        )
    label, column = fit.axis.labels[position], data[name]
    is_gap = position == fit.axis.position_of_missing
    is_own = column.isna() if is_gap else column.isin([label])
    own = {"data": data[is_own]}
    for role in "weights", "groups", "strata":
        if is_dask_frame(values := as_known(options.get(role))):
            own[role] = values[is_own]
        elif np.ndim(values):
            check_alignment({"data": (is_own_here := as_pandas(is_own)), role: values})
            own[role] = as_column(values, role).values[is_own_here.to_numpy()]
    return own


def _with_attrs_as_coords(result: xr.Dataset) -> xr.Dataset:
    attrs = dict(result.attrs)
    moved: dict[str, Any] = {name: ("mode", attrs.pop(name)) for name in _BY_MODE if name in attrs}
    moved |= {name: ((), attrs.pop(name)) for name in ["noise_floor"] if name in attrs}
    if "regularize" in attrs:  # the rank test chooses it for each layer
        moved |= dict(zip(["regularize_x", "regularize_y"], attrs.pop("regularize"), strict=True))
    return result.assign_coords(moved).drop_attrs(deep=False).assign_attrs(attrs)


def _rearranged(draws: xr.Dataset, alignment: Alignment) -> xr.Dataset:
    order, signs = alignment
    draws = draws.isel(mode=order).assign_coords(mode=np.arange(1, len(order) + 1))
    features = {
        name: draws[name].copy(data=draws[name].values * signs) for name in "fg" if name in draws
    }
    attrs = {
        name: np.take(draws.attrs[name], order).tolist() for name in _BY_MODE if name in draws.attrs
    }
    return draws.assign(features).assign_attrs(attrs)
