"""A CCA as the groups of a file. docs/files.md describes the layout."""

from dataclasses import replace
from typing import Any

import xarray as xr

from ...files import storage
from ...files.fits import fit_groups, read_controls, read_recipe, read_root
from ...files.sides import Trusted
from ...fit.sides import GridSide, WhitenedField
from ...inputs.sample import Sample
from ...labels.arrays import by_mode
from ...labels.grid import Grid
from .fit import CCAFit, CCARecipe, WhitenedPair


def cca_groups(fit: CCAFit) -> storage.Groups:
    """Lay out the root, the two fields, and their whitened covariance."""
    groups, pair = fit_groups(fit, fit.labelled_sigma()), fit.pair
    if fit.held_out is not None:
        held_out = by_mode(fit.held_out, "", "held-out correlation")
        groups[storage.ROOT]["held_out_correlation"] = held_out
    facts = {"n_missing": pair.sample.n_missing, "known_marginal": int(pair.has_known_marginal)}
    facts |= {} if pair.sample.n_records is None else {"n_samples": pair.sample.n_records}
    facts |= {"weighted": 1} if pair.sample.weighted else {}
    joint = xr.Dataset({"ccm": (("x_component", "y_component"), pair.cross)}, attrs=facts)
    x, y = map(_field_group, "xy", fit.sides)
    return groups | {"joint": joint, "x": x, "y": y}


def read_cca(groups: storage.Groups, trusted: Trusted) -> CCAFit:
    """Undo `cca_groups`."""
    x, y, joint = _read_field(groups, "x"), _read_field(groups, "y"), groups["joint"]
    n = int(joint.attrs["n_samples"]) if "n_samples" in joint.attrs else None
    sample = Sample(n, None, "weighted" in joint.attrs, int(joint.attrs["n_missing"]))
    is_known = bool(joint.attrs["known_marginal"])
    pair = WhitenedPair((x.field, y.field), joint["ccm"].values, sample, is_known)
    root, ridge = groups[storage.ROOT], (x.ridge, y.ridge)
    held_out = root["held_out_correlation"].values if "held_out_correlation" in root else None
    recipe = read_recipe(groups, CCARecipe, ridge=ridge, chooses_ridge=held_out is not None)
    if (controls := read_controls(groups, trusted)) is not None:
        recipe = replace(recipe, given=controls.names, control_variables=controls.variables)
    common: Any = read_root(root) | {"held_out": held_out, "controls": controls}
    return CCAFit(**common, recipe=recipe, sides=(x, y), total=pair.total, sample=sample, pair=pair)


def _field_group(key: str, side: GridSide) -> xr.Dataset:
    """Store a vector variable."""
    arrays = {
        "fg"[key == "y"]: (("used_cell", "mode"), side.weights),
        "centre": ("used_cell", side.field.mean),
        "loadings": (("used_cell", "component"), side.field.loadings),
        "whitener": (("used_cell", "component"), side.field.whitener),
    }
    return side.field.grid.to_group(key).assign(arrays).assign_attrs(ridge=side.ridge)


def _read_field(groups: storage.Groups, key: str) -> GridSide:
    """Undo `_field_group`."""
    group = groups[key]
    arrays = (group[name].values for name in ("centre", "loadings", "whitener"))
    field = WhitenedField(Grid.from_group(group), *arrays)
    return GridSide(field, group["fg"[key == "y"]].values, float(group.attrs["ridge"]))
