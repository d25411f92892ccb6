"""A CCA to the groups of a saved file, and back."""

import xarray as xr

from ..fit.grids import Space
from ..inputs.fields import Grid
from ..results.cca import CCA, Pair
from . import storage
from .modes import read_report, root_group

_NAMES = (("x", "f"), ("y", "g"))


def to_groups(fit: CCA) -> storage.Groups:
    """Lay a fit out as a root group, a group for each variable, and one for the CCM."""
    pair = fit._pair
    facts = {"n_missing": pair.n_missing, "known_marginal": int(pair.has_known_marginal)}
    facts |= {} if pair.n_samples is None else {"n_samples": pair.n_samples}
    groups = {
        storage.ROOT: root_group(fit._report, fit.sigma, fit.tied),
        "joint": xr.Dataset({"ccm": (("x_component", "y_component"), pair.cross)}, attrs=facts),
    }
    for (key, name), space, weights, ridge in zip(
        _NAMES, pair.spaces, fit._weights, fit.ridge, strict=True
    ):
        arrays = {
            name: (("used_cell", "mode"), weights),
            "centre": ("used_cell", space.mean),
            "loadings": (("used_cell", "component"), space.loadings),
            "whitener": (("used_cell", "component"), space.whitener),
        }
        groups[key] = space.grid.to_group(key).assign(arrays).assign_attrs(ridge=ridge)
    return groups


def from_groups(groups: storage.Groups) -> CCA:
    """Undo `to_groups`."""
    root, joint, x, y = (groups[key] for key in (storage.ROOT, "joint", "x", "y"))
    first, second = (
        Space(Grid.from_group(g), g["centre"].values, g["loadings"].values, g["whitener"].values)
        for g in (x, y)
    )
    pair = Pair(
        (first, second),
        joint["ccm"].values,
        int(joint.attrs["n_samples"]) if "n_samples" in joint.attrs else None,
        int(joint.attrs["n_missing"]),
        bool(joint.attrs["known_marginal"]),
    )
    sigma, tied = root["sigma"].values, root["tied"].values.astype(bool)
    ridge = float(x.attrs["ridge"]), float(y.attrs["ridge"])
    return CCA(pair, sigma, tied, (x["f"].values, y["g"].values), ridge, read_report(root))
