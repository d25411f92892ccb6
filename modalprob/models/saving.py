"""A part and its draws as a netCDF file, which holds numbers and labels and no code."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from ..core.messages import ModalprobWarning, listing, warn
from ..files import storage
from ..files.sides import Trusted, read_side, side_groups
from ..files.tables import alphabet_group, read_alphabet
from ..fit.sides import Side
from ..labels.alphabet import Alphabet
from ..methods.cca.file import cca_groups, read_cca
from ..methods.pair.file import modes_groups, read_modes

KIND = "Part"
DRAW_GROUPS = ("posterior", "sample_stats", "optimum")
# Arrays, alphabets, sides, anything that JSON holds, and a fit under the key "fit".
State = dict[str, Any]


def write(path: storage.PathLike, state: State, draws: Mapping[str, xr.Dataset]) -> None:
    """Save what rebuilds a part under ``part``, beside the groups that ArviZ reads."""
    groups, plain, kinds = {name: _storable(group) for name, group in draws.items()}, {}, {}
    for key, value in state.items():
        if isinstance(value, np.ndarray):
            dims = [f"axis_{i}" for i in range(value.ndim)]
            kinds[key], inner = "array", {storage.ROOT: xr.Dataset({"values": (dims, value)})}
        elif isinstance(value, Alphabet):
            kinds[key], inner = "alphabet", {storage.ROOT: alphabet_group(value)}
        elif isinstance(value, Side):
            kinds[key], inner = "side", {storage.ROOT: xr.Dataset(), **side_groups("x", value)}
        elif key == "fit":
            kinds[key] = "cca" if state["class"] == "CCAPart" else "modes"
            inner = cca_groups(value) if kinds[key] == "cca" else modes_groups(value)
        else:
            plain[key], inner = value, {}
        groups |= {f"part/{key}/{name}".rstrip("/"): group for name, group in inner.items()}
    # Readers of format 2 would drop an optimum, and take an approximation for a chain.
    is_new = "pooled" in state or "row_starts" in state or "pareto_k" in draws["posterior"].attrs
    attrs = {
        "options": json.dumps(plain),
        "kinds": json.dumps(kinds),
        storage.NEEDS_FORMAT: 2 + is_new,
    }
    storage.write(path, KIND, {"part": xr.Dataset(attrs=attrs)} | groups)


def read(path: storage.PathLike, trusted: Trusted) -> tuple[State, dict[str, xr.Dataset]]:
    """Undo `write`."""
    kind, groups = storage.read(path)
    if kind != KIND:
        raise ValueError(f"{path} holds a {kind}, not a part of a model. Open it with mp.load.")
    readers: dict[str, Any] = {
        "array": lambda inner: xr.decode_cf(inner[storage.ROOT])["values"].values,
        "alphabet": lambda inner: read_alphabet(inner[storage.ROOT]),
        "side": lambda inner: read_side(inner, "x", trusted),
        "modes": lambda inner: read_modes(inner, trusted),
        "cca": lambda inner: read_cca(inner, trusted),
    }
    with storage.reporting_damage(path):
        state = json.loads(groups["part"].attrs["options"])
        for key, form in json.loads(groups["part"].attrs["kinds"]).items():
            prefix = f"part/{key}/"
            inside = [name for name in groups if f"{name}/".startswith(prefix)]
            state[key] = readers[form]({name[len(prefix) :]: groups[name] for name in inside})
        return state, {name: xr.decode_cf(groups[name]) for name in DRAW_GROUPS if name in groups}


def restore_fields(cls: Any, state: State, prefix: str = "") -> Any:
    """Rebuild a named tuple whose fields are in a state."""
    return cls._make(state[prefix + field] for field in cls._fields)


def warn_of_unsaved_code(state: State) -> None:
    """Name the user's own priors, offset and variables, which a file cannot hold."""
    priors, variables, has_offset = state["own_priors"], state["variables"], state.get("has_offset")
    lost = [f"the priors for {listing(priors)}"] if priors else []
    lost += ["the offset"] if has_offset else []
    lost += [f"the variables {listing(variables)}"] if variables else []
    if lost:
        options = (", priors=..." if priors else "") + (", offset=..." if has_offset else "")
        warn(
            "The draws are saved, and the loaded part will predict, but a file cannot hold the "
            f"code of {' or '.join(lost)}. To get the whole model back, write that code again "
            f"inside `with pm.Model():`, and call mp.models.load(path{options}) there.",
            ModalprobWarning,
        )


def _storable(group: xr.Dataset) -> xr.Dataset:
    """Leave out what samplers note that netCDF cannot hold, such as their warnings."""
    group = group[[name for name, array in group.items() if array.dtype.kind in "biuf"]]
    for name, index in group.indexes.items():
        if name in group.dims and index.nlevels > 1:
            group = group.reset_index(name)
    attrs = {key: value for key, value in group.attrs.items() if type(value) in (str, int, float)}
    return group.drop_attrs().drop_encoding().assign_attrs(attrs)
