"""The modes of vectors as the groups of a file. docs/files.md describes the layout."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from ...files import storage
from ...files.fits import (
    fit_groups,
    names_group,
    read_common,
    read_controls,
    read_names,
    read_recipe,
    view_keys,
    with_records,
)
from ...files.sides import Trusted, read_side, side_groups
from ...files.tables import alphabet_group, read_alphabet
from ...inputs.vectors import Vector
from ...labels.arrays import by_mode
from ...labels.grid import Grid
from .bumps import Bumps
from .encoding import Encoding
from .fit import VectorFit, VectorRecipe
from .module_file import module_group, read_outputs
from .outputs import Outputs
from .scores import HeldOutScores
from .sides import Meaning, VectorColumns, VectorSide

# The dimensions of each array that is stored under the name of its field.
_ENCODING = {
    **dict.fromkeys(("numeric", "centre", "scale"), ("number",)),
    "gappy": ("gap",),
    **dict.fromkeys(("labelled", "codes"), ("indicator",)),
}
_BUMPS = {"projection": ("encoded", "axis"), "centres": ("column", "axis")}
_FORMULA = {"coef": ("column", "mode"), "offset": ("mode",)}
_MEANING = {
    "sensitivity": ("input", "mode"),
    "covariances": ("pattern", "mode"),
    "spreads": ("pattern",),
}
_SCORES = {
    "scores": ("view", "record", "mode"),
    **dict.fromkeys(("weights", "leverages", "unit"), ("record",)),
    "probe": ("view",),
    "codes": ("view", "record"),
}


def vector_groups(fit: VectorFit) -> storage.Groups:
    """Lay out the root, each view, any controls, and the held-out scores."""
    groups, held_out = with_records(fit, fit_groups(fit, fit.labelled_sigma())), fit.held_out
    root = groups[storage.ROOT]
    root["held_out_correlation"] = by_mode(fit.estimate, "", "held-out correlation")
    root["correlation"] = by_mode(fit.correlation, "", "correlation on the learning records")
    root.attrs["n_learned"] = fit.n_learned
    views = names_group(fit.recipe.names).assign(ridge=("view", fit.ridges))
    groups["views"] = views.assign_attrs({storage.NEEDS_FORMAT: 3})
    attrs = {"units": held_out.kind} | ({"doubt": held_out.doubt} if held_out.doubt else {})
    groups["held_out"] = xr.Dataset(_arrays(held_out, _SCORES), attrs=attrs)
    keys = view_keys(len(fit.sides))
    for key, side in zip(keys, fit.sides, strict=True):
        groups |= (_vector_groups if isinstance(side, VectorSide) else side_groups)(key, side)
    for key, side in zip(keys, fit.joint, strict=False):
        groups |= _vector_groups(f"controls_on_{key}", side)
    return groups


def read_vector_fit(groups: storage.Groups, trusted: Trusted) -> VectorFit:
    """Undo `vector_groups`."""
    root, stored, names = groups[storage.ROOT], groups["held_out"], read_names(groups["views"])
    keys, controls = view_keys(len(names)), read_controls(groups, trusted, len(names))
    sides = [
        (_read_vector if "grid" in groups[key].attrs else read_side)(groups, key, trusted)
        for key in keys
    ]
    joint = [own for key in keys if (own := f"controls_on_{key}") in groups]
    described = {"kind": stored.attrs["units"], "doubt": stored.attrs.get("doubt", "")}
    return VectorFit(
        **read_common(groups),
        recipe=read_recipe(
            groups, VectorRecipe, names=names, given=controls.names if controls else ()
        ),
        sides=tuple(sides),
        controls=controls,
        correlation=root["correlation"].values,
        ridges=groups["views"]["ridge"].values,
        n_learned=int(root.attrs["n_learned"]),
        joint=tuple(_read_vector(groups, key, trusted) for key in joint),
        held_out=HeldOutScores(**_values(stored, _SCORES), **described),
    )


def _vector_groups(key: str, side: VectorSide) -> storage.Groups:
    vector, columns = side.vector, side.columns
    arrays = _arrays(side, _FORMULA) | _arrays(side.encoding, _ENCODING)
    arrays |= {} if side.meaning is None else _arrays(side.meaning, _MEANING)
    arrays |= {"dated": ("date", np.array(vector.times, int))}
    attrs, groups = {"name": vector.title, "limit": side.encoding.limit, "basis": "linear"}, {}
    if isinstance(columns, Bumps):
        arrays, attrs["basis"] = arrays | _arrays(columns, _BUMPS), "kernel"
    elif isinstance(columns, Outputs):
        groups[f"{key}_module"], attrs["basis"] = module_group(columns, side.meaning), "network"
    groups[key] = vector.grid.to_group(key).assign(arrays).assign_attrs(attrs)
    return groups | {f"{key}_levels_{i}": alphabet_group(own) for i, own in vector.levels.items()}


def _read_vector(groups: storage.Groups, key: str, trusted: Trusted) -> VectorSide:
    group, grid = groups[key], Grid.from_group(groups[key])
    inputs = range(len(grid.used))
    levels = {
        i: read_alphabet(groups[own]) for i in inputs if (own := f"{key}_levels_{i}") in groups
    }
    times = tuple(group["dated"].values.tolist())
    vector = Vector(np.empty((0, len(inputs))), grid, group.attrs["name"], levels, times)
    encoding = Encoding(**_values(group, _ENCODING), limit=float(group.attrs["limit"]))
    columns: VectorColumns = encoding
    if group.attrs["basis"] == "kernel":
        columns = Bumps(encoding, **_values(group, _BUMPS))
    elif group.attrs["basis"] == "network":
        columns = read_outputs(groups[f"{key}_module"], encoding, trusted)
    side = VectorSide(vector, columns, **_values(group, _FORMULA))
    return (
        replace(side, meaning=Meaning(**_values(group, _MEANING))) if "spreads" in group else side
    )


def _arrays(source: Any, dims: dict[str, Any]) -> dict[str, Any]:
    return {name: (own, getattr(source, name)) for name, own in dims.items()}


def _values(group: xr.Dataset, dims: dict[str, Any]) -> dict[str, Any]:
    return {name: group[name].values for name in dims}
