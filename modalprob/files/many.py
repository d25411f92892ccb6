"""Modes of many variables to the groups of a saved file, and back."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..labels.codec import decode_labels, encode_labels
from ..results.many import Fit, ManyModes, PairModes
from . import storage
from .modes import read_report, read_side, root_group, side_group


def to_groups(modes: Any) -> storage.Groups:
    """Lay out a root group, one for the variables' names, and one for each variable."""
    sides, total, sample = modes._fit
    names = pd.Index(list(sides), tupleize_cols=False)
    listed = xr.Dataset(encode_labels(names, "label", "The variables' names"))
    if isinstance(modes, ManyModes):
        root = root_group(modes._report, modes.inertia, modes.tied)
        root.attrs["total_burt_inertia"] = modes._total_burt_inertia
        listed["n_features"] = "label", [modes._ranks.get(name, -1) for name in sides]
    else:
        root = root_group(modes._report, modes.sigma).assign(pair=(("mode", "side"), modes._pairs))
    return {
        storage.ROOT: root.assign_attrs(total=total),
        "records": xr.Dataset(attrs=storage.sample_attrs(sample)),
        "names": listed,
        **{f"variable_{i}": side_group(side, "f", "px") for i, side in enumerate(sides.values())},
    }


def many_from_groups(groups: storage.Groups) -> ManyModes:
    """Undo `to_groups`."""
    root, fit = groups[storage.ROOT], _read_fit(groups)
    ranks = zip(fit.sides, groups["names"]["n_features"].values.tolist(), strict=True)
    return ManyModes(
        fit,
        read_report(root),
        root["inertia"].values,
        root["tied"].values.astype(bool),
        {name: rank for name, rank in ranks if rank >= 0},
        float(root.attrs["total_burt_inertia"]),
    )


def pairs_from_groups(groups: storage.Groups) -> PairModes:
    """Undo `to_groups`."""
    root = groups[storage.ROOT]
    pairs = np.asarray(root["pair"])
    return PairModes(_read_fit(groups), read_report(root), root["sigma"].values, pairs)


def _read_fit(groups: storage.Groups) -> Fit:
    names = decode_labels(groups["names"], "label").tolist()
    sides = {name: read_side(groups[f"variable_{i}"], "f", "px") for i, name in enumerate(names)}
    return Fit(
        sides, float(groups[storage.ROOT].attrs["total"]), storage.read_sample(groups["records"])
    )
