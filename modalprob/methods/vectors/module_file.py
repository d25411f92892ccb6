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


def module_group(outputs: Outputs) -> xr.Dataset:
    """Store the module's state, and its answer to a probe, by which its code is known again."""
    if isinstance(outputs.module, _AbsentModule):
        return outputs.module.group
    state = {name: value.numpy() for name, value in outputs.module.state_dict().items()}
    arrays = {f"state_{i}": (f"entry_{i}", own.ravel() * 1) for i, own in enumerate(state.values())}
    arrays["answer"] = "output", _answer(outputs)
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
            candidates = [own for own in trusted.modules if type(own).__name__ == name]
            candidates += [_built(trusted.classes[name])] if name in trusted.classes else []
    for candidate in candidates:
        outputs = replace(unloaded, module=deepcopy(candidate).cpu().float().eval())
        if _takes_state(outputs, state, group["answer"].values):
            return outputs
    if candidates:  # as a ValueError, it would be taken for damage to the file
        raise TypeError(
            f"No {name} in bases= is the module that was saved: its layers or their sizes differ."
        )
    return unloaded


def _built(kind: Any) -> Any:
    try:
        return kind()
    except TypeError as error:
        raise TypeError(
            f"{kind.__name__} needs arguments, so pass an instance in bases=."
        ) from error


def _takes_state(outputs: Outputs, state: dict[str, Any], answer: np.ndarray) -> bool:
    """Load the weights, and say whether the module then answers as the saved one did."""
    try:
        outputs.module.load_state_dict(state)
        found = _answer(outputs)
    except RuntimeError:
        return False
    slack = 1e-3 * np.nanmax(np.abs(answer), initial=0)
    return found.shape == answer.shape and np.allclose(found, answer, 0, slack, equal_nan=True)


def _answer(outputs: Outputs) -> np.ndarray:
    """Return the outputs for a record near the mean of all."""
    encoding = outputs.encoding
    values = np.zeros((1, encoding.owners.max() + 1))
    values[0, encoding.numeric] = encoding.centre + np.sin(encoding.numeric + 1) ** 2
    return outputs.unchecked_rows(values)[0]
