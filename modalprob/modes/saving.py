"""Modes to the groups of a saved file, and back."""

import numpy as np
import xarray as xr

from ..data import storage
from ..data.joint import Joint
from ..solvers.solve import Report
from .parts import Side, Whole
from .result import Modes

_NAMES = (("x", "f", "px"), ("y", "g", "py"))


def to_groups(modes: Modes, *, with_joint: bool) -> storage.Groups:
    """Lay modes out as a root group, a group for each variable, and one for the table."""
    groups = storage.alphabet_groups(modes._alphabets)
    for (key, features, marginal), side, inertia in zip(
        _NAMES, modes._sides, modes._whole.inertias, strict=True
    ):
        groups[key][features] = ("label", "mode"), side.features
        groups[key][marginal] = "label", side.marginal
        groups[key]["inertia"] = "label", inertia
        groups[key].attrs["regularize"] = side.regularize
    root = xr.Dataset(
        {"sigma": modes.sigma, "tied": modes.tied.astype(np.int8)},
        attrs={
            "total": modes._whole.total,
            "solver": modes.solver,
            "residual": modes.residual,
            "converged": int(modes.converged),
            "n_iter": modes.n_iter,
        },
    )
    groups[storage.ROOT] = root if modes.history is None else root.assign(history=modes.history)
    if with_joint and modes.joint is not None:
        groups["joint"] = storage.table_group(modes.joint._table, modes.joint._sample)
    return groups


def from_groups(groups: storage.Groups) -> Modes:
    """Undo `to_groups`."""
    root = groups[storage.ROOT]
    joint = Joint._from_groups(groups) if "joint" in groups else None
    alphabets = storage.read_alphabets(groups) if joint is None else joint._alphabets
    x, y = (
        Side(
            alphabet,
            groups[key][features].values,
            groups[key][marginal].values,
            float(groups[key].attrs["regularize"]),
        )
        for (key, features, marginal), alphabet in zip(_NAMES, alphabets, strict=True)
    )
    report = Report(
        root.attrs["solver"],
        float(root.attrs["residual"]),
        bool(root.attrs["converged"]),
        int(root.attrs["n_iter"]),
        tuple(root["history"].values.tolist()) if "history" in root else None,
    )
    inertias = groups["x"]["inertia"].values, groups["y"]["inertia"].values
    source = Whole(float(root.attrs["total"]), inertias) if joint is None else joint
    return Modes(root["sigma"].values, root["tied"].values.astype(bool), (x, y), report, source)
