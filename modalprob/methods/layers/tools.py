"""Run an inference function once per layer, and keep to the order of the pooled modes."""

from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import Any, ParamSpec

import numpy as np
import pandas as pd
import xarray as xr

from ...core.arguments import as_generator, x_or_joint
from ...core.messages import DataWarning, about, plural, warn
from ...core.options import check_dense
from ...inference.design import Sampling
from ...inference.rereading import PartOfData
from ..pair.fit import Alignment
from ..pair.rereading import PairReader
from ..pair.result import Modes
from ..pair.sources import fit_behind
from ..result import fit_of
from .fit import LayersFit, alignment_under
from .rereading import LayersReader
from .result import Layers, stack_layers

P = ParamSpec("P")
Tool = Callable[P, xr.Dataset]

# The attributes of draws that differ from layer to layer, and so become coordinates.
_BY_MODE = "estimate", "tied", "reliable"
_NOTES = *_BY_MODE, "noise_floor"
_SMALLER_RESULT = "Take fewer draws or modes, or choose one layer with sel"


def for_each_layer(tool: Tool[P]) -> Tool[P]:
    """Run a tool on each of some `Layers` in turn, and join its results along their dimension."""

    @wraps(tool)
    def run(*args: P.args, **kwargs: P.kwargs) -> xr.Dataset:
        source, options = _bound(tool, args, kwargs)
        if not isinstance(source, Layers):
            return tool(*args, **kwargs)
        fit, results, errors = fit_of(source), {}, []
        options["seed"] = as_generator(options.get("seed", 0))
        parts: dict[int, PartOfData] = {}
        if options.get("data") is not None:
            reader = LayersReader(fit, tool.__name__)
            parts, sampling = reader.split(options["data"], _sampling_in(options))
            options |= sampling._asdict()
        for position, layer in fit.layers.items():
            own: dict[str, Any] = options | ({"data": parts[position]} if parts else {})
            if own.get("n") not in (None, "effective"):
                own["n"] *= layer.total / fit.total
            if own.get("n_modes") is not None and own["n_modes"] <= fit.n_modes:
                own["n_modes"] = min(own["n_modes"], layer.n_modes)
            try:
                with about(f"In {fit.describe_layer(position)}"):
                    results[position] = _with_attrs_as_coords(tool(Modes(layer), **own))  # type: ignore[arg-type]
            except ValueError as error:
                errors.append(error)
            else:
                shape = len(fit.axis), sum(array.size for array in results[position].values())
                check_dense("The result for all layers", shape, _SMALLER_RESULT)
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
        alignment = fit.alignment
        if options.get("weights") is not None and not fit.is_weighted:
            # The tool fits the layer again with these weights, which may reorder or flip its modes.
            reader = PairReader(fit, tool.__name__)
            alignment = alignment_under(reader.study(_sampling_in(options), options.get("data")))
        order, signs = (part[: fit.count_leading(options.get("n_modes"))] for part in alignment)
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


def tabulate_layers(
    tabulate: Callable[[Modes, xr.Dataset], pd.DataFrame], fit: LayersFit, draws: xr.Dataset
) -> pd.DataFrame:
    """Make a table of each layer's draws, and join them, with the layer in a first column."""
    dim, tables = fit.check_drawn(draws), []
    for position, layer in fit.layers.items():
        own = draws.isel({dim: position, "mode": slice(layer.n_modes)})
        tables.append(table := tabulate(Modes(layer), _with_coords_as_attrs(own, layer.dims)))
        name = fit.axis.renamed_to_avoid(table.columns, "by").name
        table.insert(0, name, [fit.axis.labels[position]] * len(table))
    return pd.concat(tables, ignore_index=True)


def _bound(tool: Callable[..., Any], args: Any, kwargs: Any) -> tuple[Any, dict[str, Any]]:
    """Return a call's first argument, and the others by name."""
    arguments = dict(signature(tool).bind(*args, **kwargs).arguments)
    source = x_or_joint(arguments.pop("x", None), arguments.pop("joint", None))
    return source, arguments


def _sampling_in(options: dict[str, Any]) -> Sampling:
    return Sampling(**{name: options[name] for name in Sampling._fields if name in options})


def _with_attrs_as_coords(result: xr.Dataset) -> xr.Dataset:
    attrs = dict(result.attrs)
    moved: dict[str, Any] = {name: ("mode", attrs.pop(name)) for name in _BY_MODE if name in attrs}
    moved |= {name: ((), attrs.pop(name)) for name in ["noise_floor"] if name in attrs}
    if "regularize" in attrs:  # the rank test chooses it for each layer
        moved |= dict(zip(["regularize_x", "regularize_y"], attrs.pop("regularize"), strict=True))
    # x or y may have one of those names.
    sides = {result[key].dims[-2]: side for key, side in [("f", "x"), ("g", "y")] if key in result}
    result = result.rename({dim: f"{dim}_{side}" for dim, side in sides.items() if dim in moved})
    return result.assign_coords(moved).drop_attrs(deep=False).assign_attrs(attrs)


def _with_coords_as_attrs(draws: xr.Dataset, dims: tuple[str, str]) -> xr.Dataset:
    """Undo `_with_attrs_as_coords` for one layer's draws, whose variables have these `dims`."""
    notes = {name: draws[name].values.tolist() for name in _NOTES if name in draws.coords}
    renamed = {f"{dim}_{side}": dim for dim, side in zip(dims, "xy", strict=True) if dim in notes}
    return draws.drop_vars(notes).assign_attrs(notes).rename(renamed)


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
