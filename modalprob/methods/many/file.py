"""A fit of many variables as the groups of a file. docs/files.md describes the layout."""

from typing import Any

import numpy as np
import xarray as xr

from ...files import storage
from ...files.fits import (
    fit_groups,
    names_group,
    read_common,
    read_names,
    read_recipe,
    with_records,
)
from ...files.sides import Trusted, read_side, side_groups
from ...labels.arrays import by_mode
from .fit import FrameFit, ManyFit, ManyRecipe, PairsFit, PairsRecipe


def many_groups(fit: ManyFit) -> storage.Groups:
    """Lay out the joint modes, with a group for each variable."""
    groups, recipe = _frame_groups(fit, "indicator inertia"), fit.recipe
    root = groups[storage.ROOT]
    root["variance"] = ("active_variable", "mode"), fit.variances
    for name in "total_inertia", "total_burt_inertia", "own_burt_inertia":
        root.attrs[name] = getattr(fit, name)
    groups["names"]["n_features"] = "label", [fit.ranks.get(name, -1) for name in fit.names]
    if recipe.passive or recipe.are_gaps_passive or recipe.ordinal:
        root.attrs |= {storage.NEEDS_FORMAT: 2, "n_scored_modes": recipe.n_scored}
        root.attrs |= {"gaps_are_passive": 1} if recipe.are_gaps_passive else {}
    for i, variable in enumerate(fit.names):
        group = groups[f"variable_{i}"]
        group.attrs |= {"ordinal": 1} if fit.is_ordinal(variable) else {}
        if variable in fit.answered:
            group.attrs["answered"] = fit.answered[variable]
        if (is_passive := fit.is_passive(variable)).any():
            group["passive"] = "label", is_passive.astype(np.int8)
    return groups


def pairs_groups(fit: PairsFit) -> storage.Groups:
    """Lay out the modes of the pairs. Which modes are tied is not stored."""
    groups = _frame_groups(fit, "modal correlation")
    root = groups[storage.ROOT].drop_vars("tied").assign(pair=(("mode", "side"), fit.pairs))
    return groups | {storage.ROOT: root}


def read_many(groups: storage.Groups, trusted: Trusted) -> ManyFit:
    """Undo `many_groups`."""
    common, n_features = _read_frame(groups, trusted), groups["names"]["n_features"].values.tolist()
    names = common["names"]
    ranks = {name: rank for name, rank in zip(names, n_features, strict=True) if rank >= 0}
    root, sides = groups[storage.ROOT], dict(zip(names, common["sides"], strict=True))
    own = {name: groups[f"variable_{i}"] for i, name in enumerate(names)}
    options: Any = {
        "names": names,
        "supplementary": tuple(name for name in names if name not in ranks),
        "ordinal": tuple(name for name in names if "ordinal" in own[name].attrs),
        "n_scored": int(root.attrs.get("n_scored_modes", 0)),
        "are_gaps_passive": "gaps_are_passive" in root.attrs,
        "passive": {
            name: sides[name].alphabet.labels[group["passive"].values > 0].tolist()
            for name, group in own.items()
            if "passive" in group
        },
    }
    # Early files lack these. They had no passive labels, so the numbers of features give them.
    plain = sum(ranks.values()) / len(ranks)
    variances = [sides[name].contributions().sum(axis=0) for name in ranks]
    details: Any = {
        "variances": root["variance"].values if "variance" in root else np.array(variances),
        "total_inertia": float(root.attrs.get("total_inertia", plain)),
        "total_burt_inertia": float(root.attrs["total_burt_inertia"]),
        "own_burt_inertia": float(root.attrs.get("own_burt_inertia", plain / len(ranks))),
        "answered": {},
    }
    for name in options["supplementary"]:
        side = sides[name]
        if "answered" in own[name].attrs:
            details["answered"][name] = float(own[name].attrs["answered"])
        elif not (side.is_smooth or np.allclose(side.marginal @ side.features, 0, 0, 1e-6)):
            details["answered"][name] = np.nan  # in an early file, only this shows that it has gaps
    recipe = read_recipe(groups, ManyRecipe, **options)
    return ManyFit(**common, recipe=recipe, ranks=ranks, **details)


def read_pairs(groups: storage.Groups, trusted: Trusted) -> PairsFit:
    """Undo `pairs_groups`."""
    common = _read_frame(groups, trusted)
    recipe = read_recipe(groups, PairsRecipe, names=common["names"])
    return PairsFit(**common, recipe=recipe, pairs=groups[storage.ROOT]["pair"].values)


def _frame_groups(fit: FrameFit, meaning: str) -> storage.Groups:
    groups = with_records(fit, fit_groups(fit, by_mode(fit.sigma, "", meaning)))
    groups["names"] = names_group(fit.names)
    for i, side in enumerate(fit.sides):
        groups |= side_groups(f"variable_{i}", side)
    if fit.associations is not None:
        groups["pairs"] = xr.Dataset({"cramers_v": (("first", "second"), fit.associations)})
    return groups


def _read_frame(groups: storage.Groups, trusted: Trusted) -> dict[str, Any]:
    names = read_names(groups["names"])
    sides = tuple(read_side(groups, f"variable_{i}", trusted) for i in range(len(names)))
    associations = groups["pairs"]["cramers_v"].values if "pairs" in groups else None
    return read_common(groups) | {"names": names, "sides": sides, "associations": associations}
