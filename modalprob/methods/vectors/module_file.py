"""A network in a file: its weights as plain arrays. Its code is ours, or is passed to `load`."""

import json
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from ...core.deferred import import_torch
from ...files.sides import Trusted
from .encoding import Encoding
from .outputs import Outputs, default_module


@dataclass(frozen=True, eq=False)
class _AbsentModule:
    """Stands in for a module that cannot be built, and keeps what was saved of it."""

    group: xr.Dataset

    def __call__(self, inputs: Any) -> Any:
        raise ValueError(
            f"Features of new records need your {self.group.attrs['module_class']}, whose code "
            "is not in the file. Pass such a module when loading: mp.load(path, bases=[module])."
        )


def module_group(outputs: Outputs, meaning: Any) -> xr.Dataset:
    """Store the module's state, and its answers to some probes, by which it is known again."""
    if isinstance(outputs.module, _AbsentModule):
        return outputs.module.group
    state = {name: value.numpy() for name, value in outputs.module.state_dict().items()}
    arrays: Any = {
        f"state_{i}": (f"entry_{i}", own.ravel() * 1) for i, own in enumerate(state.values())
    }
    probes = _probes(outputs.encoding, meaning.spreads)
    arrays["probes"] = ("probe", "input"), probes
    arrays["answers"] = ("probe", "output"), outputs.unchecked_rows(probes)
    if outputs.places is not None:
        arrays["places"] = "place", outputs.places
    layout = {"state": {name: own.shape for name, own in state.items()}, "input": outputs.shape}
    attrs = {"module_class": type(outputs.module).__name__, "layout": json.dumps(layout)}
    return xr.Dataset(arrays, attrs=attrs)


def read_outputs(group: xr.Dataset, encoding: Encoding, trusted: Trusted) -> Outputs:
    """Undo `module_group`. Without its code, a network can do all but transform."""
    layout, name = json.loads(group.attrs["layout"]), group.attrs["module_class"]
    places = group["places"].values if "places" in group else None
    unloaded = Outputs(
        encoding, _AbsentModule(group), group.sizes["output"], tuple(layout["input"]), places
    )
    try:
        torch, shapes = import_torch(), layout["state"]
    except ImportError:
        return unloaded
    arrays = (group[f"state_{i}"].values.reshape(shape) for i, shape in enumerate(shapes.values()))
    state = dict(zip(shapes, map(torch.tensor, arrays), strict=True))
    with torch.random.fork_rng(devices=[]):
        if places is None:
            candidates = [default_module(encoding.width, shapes["0.weight"][0], unloaded.width)]
        else:
            candidates = list(trusted.modules)
            candidates += [_built(trusted.classes[name])] if name in trusted.classes else []
    for candidate in candidates:
        outputs = replace(unloaded, module=deepcopy(candidate).cpu().float().eval())
        if _takes_state(outputs, state, group["probes"].values, group["answers"].values):
            return outputs
    if candidates:  # as a ValueError, it would be taken for damage to the file
        raise TypeError(
            f"No module in bases= is the {name} that was saved: their layers or sizes differ."
        )
    return unloaded


def _built(kind: Any) -> Any:
    try:
        return kind()
    except TypeError as error:
        raise TypeError(
            f"{kind.__name__} needs arguments, so pass an instance in bases=."
        ) from error


def _takes_state(
    outputs: Outputs, state: dict[str, Any], probes: np.ndarray, answer: np.ndarray
) -> bool:
    """Load the weights, and say whether the module then answers as the saved one did."""
    try:
        outputs.module.load_state_dict(state)
        found = outputs.unchecked_rows(probes)
    except (RuntimeError, ValueError):
        return False
    slack = 1e-3 * np.nanmax(np.abs(answer), initial=0)
    return found.shape == answer.shape and np.allclose(found, answer, 0, slack, equal_nan=True)


def _probes(encoding: Encoding, spreads: np.ndarray) -> np.ndarray:
    """Make up a few records that reach well out along every input."""
    steps = np.random.default_rng(0).normal(size=(8, len(encoding.numeric)))
    values = np.zeros((len(steps), encoding.owners.max() + 1))
    values[:, encoding.numeric] = encoding.centre + 2 * steps * spreads[: len(encoding.numeric)]
    return values
