"""Build a result like that of ``pm.sample``, in the same way on ArviZ 0.x and 1.x."""

from collections.abc import Mapping
from typing import Any

import arviz as az
import numpy as np
import pymc as pm
import xarray as xr
from pymc.backends.arviz import find_constants, find_observations

IS_ARVIZ_0 = az.__version__.startswith("0.")


def as_dataset(group: Any) -> xr.Dataset:
    """Return a group of a result of sampling as a Dataset, which on ArviZ 1 it is not."""
    return group.to_dataset() if isinstance(group, xr.DataTree) else group


def as_idata(groups: Mapping[str, xr.Dataset], attrs: Mapping[str, Any] | None = None) -> Any:
    """Gather groups as ``pm.sample`` does."""
    if IS_ARVIZ_0:
        return az.InferenceData(attrs=attrs, **groups)
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=attrs), **groups})


def data_groups(model: pm.Model) -> dict[str, xr.Dataset]:
    """Return the model's present data, as a result of sampling records them."""
    found = {"constant_data": find_constants(model), "observed_data": find_observations(model)}
    return {name: _labelled(model, arrays, ()) for name, arrays in found.items()}


def one_chain(model: pm.Model, draws: Mapping[str, np.ndarray]) -> xr.Dataset:
    """Label draws of the model's variables, which run along the first axis."""
    return _labelled(model, {name: draws[name][None] for name in draws}, ("chain", "draw"))


def _labelled(model: pm.Model, arrays: Mapping[str, Any], leading: tuple[str, ...]) -> xr.Dataset:
    variables = {}
    for name, values in arrays.items():
        given = model.named_vars_to_dims.get(name) or [None] * (np.ndim(values) - len(leading))
        dims = [dim or f"{name}_dim_{axis}" for axis, dim in enumerate(given)]
        variables[name] = (*leading, *dims), values
    group = xr.Dataset(variables)
    labels = {dim: model.coords.get(dim) for dim in group.dims}
    return group.assign_coords(
        {
            dim: np.arange(size) if len(labels[dim] or ()) != size else _index(labels[dim])
            for dim, size in group.sizes.items()
        }
    )


def _index(labels: tuple[Any, ...]) -> np.ndarray:
    """Return labels as an array of one dimension, also if they are tuples."""
    return np.fromiter(labels, object) if isinstance(labels[0], tuple) else np.array(labels)
