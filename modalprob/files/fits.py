"""Each kind of fit as the groups of a file. docs/files.md describes the layout."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd
import xarray as xr

from ..fit.controls import Controls
from ..fit.pipeline import Fit, Recipe
from ..inputs.sample import Sample
from ..labels.arrays import by_mode
from ..labels.codec import decode_labels, encode_labels
from ..methods.cca.fit import CCAFit, CCARecipe, WhitenedPair
from ..methods.many.fit import FrameFit, ManyFit, ManyRecipe, PairsFit, PairsRecipe
from ..methods.pair.fit import Alignment, ModesFit
from ..methods.pair.marginals import KnownMarginalsRecipe
from ..methods.pair.restricted import BasisRecipe
from ..methods.pair.tables import TableRecipe
from ..solvers.signs import tied_modes
from ..solvers.solve import Report, Settings
from . import storage
from .sides import Trusted, grid_side_group, read_grid_side, read_side, side_groups
from .tables import read_crosstab, read_sample, sample_attrs, table_group

R = TypeVar("R", bound=Recipe)

# The fields of recipes that hold an array or None for each of x and y.
_ARRAYS = "side_rows", "marginals", "areas", "covariances"


def fit_groups(fit: Fit[Any]) -> storage.Groups:
    """Lay out a root group, one for the recipe, and those of this kind of fit."""
    report = fit.report
    attrs = {"solver": report.solver, "residual": report.residual, "n_iter": report.n_iter}
    root = xr.Dataset(attrs=attrs | {"converged": int(report.converged)})
    if (history := report.labelled_history()) is not None:
        root["history"] = history
    groups = {storage.ROOT: root, "recipe": _recipe_group(fit.recipe)}
    if fit.controls is not None:
        groups |= _controls_groups(fit.controls)
    if not isinstance(fit, PairsFit):
        root["tied"] = by_mode(fit.tied.astype(np.int8), "", "σ equals that of another mode")
    if isinstance(fit, CCAFit):
        return groups | _cca_groups(fit, root)
    root.attrs["total"] = fit.total
    if fit.sample is not None:
        groups["records"] = xr.Dataset(attrs=sample_attrs(fit.sample))
    if isinstance(fit, ModesFit):
        return groups | _modes_groups(fit, root)
    return groups | _frame_groups(cast(FrameFit, fit), root)


def read_modes(groups: storage.Groups, trusted: Trusted) -> ModesFit:
    """Read the fit of two variables."""
    x, y = read_side(groups, "x", trusted), read_side(groups, "y", trusted)
    has_known_marginals = any("marginals" in str(name) for name in groups.get("recipe", ()))
    options: Any = {"regularize": (x.regularize, y.regularize)}
    kind: type[Recipe] = KnownMarginalsRecipe if has_known_marginals else TableRecipe
    if (controls := _read_controls(groups, trusted)) is not None:
        options["given"] = controls.names
    if x.formula or y.formula or controls:
        kind, options["side_columns"] = BasisRecipe, (x.side_columns, y.side_columns)
    common: Any = _read_common(groups) | {"recipe": _read_recipe(groups, kind, **options)}
    common["controls"] = controls
    if "own_position" in (root := groups[storage.ROOT]):
        common["alignment"] = Alignment(root["own_position"].values, root["own_sign"].values)
    crosstab = read_crosstab(groups) if "joint" in groups else None
    inertias = groups["x"]["inertia"].values, groups["y"]["inertia"].values
    return ModesFit(**common, sides=(x, y), crosstab=crosstab, known_inertias=inertias)


def read_cca(groups: storage.Groups, trusted: Trusted) -> CCAFit:
    """Read the fit of two fields."""
    x, y, joint = read_grid_side(groups, "x"), read_grid_side(groups, "y"), groups["joint"]
    n = int(joint.attrs["n_samples"]) if "n_samples" in joint.attrs else None
    sample = Sample(n, None, "weighted" in joint.attrs, int(joint.attrs["n_missing"]))
    is_known = bool(joint.attrs["known_marginal"])
    pair = WhitenedPair((x.field, y.field), joint["ccm"].values, sample, is_known)
    root, ridge = groups[storage.ROOT], (x.ridge, y.ridge)
    held_out = root["held_out_correlation"].values if "held_out_correlation" in root else None
    recipe = _read_recipe(groups, CCARecipe, ridge=ridge, chooses_ridge=held_out is not None)
    if (controls := _read_controls(groups, trusted)) is not None:
        recipe = replace(recipe, given=controls.names, control_variables=controls.variables)
    common: Any = _read_root(root) | {"held_out": held_out, "controls": controls}
    return CCAFit(**common, recipe=recipe, sides=(x, y), total=pair.total, sample=sample, pair=pair)


def read_many(groups: storage.Groups, trusted: Trusted) -> ManyFit:
    """Read the joint fit of many variables."""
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
    }
    return ManyFit(
        **common, recipe=_read_recipe(groups, ManyRecipe, **options), ranks=ranks, **details
    )


def read_pairs(groups: storage.Groups, trusted: Trusted) -> PairsFit:
    """Read the fit of many variables pair by pair."""
    common = _read_frame(groups, trusted)
    recipe = _read_recipe(groups, PairsRecipe, names=common["names"])
    return PairsFit(**common, recipe=recipe, pairs=groups[storage.ROOT]["pair"].values)


def _modes_groups(fit: ModesFit, root: xr.Dataset) -> storage.Groups:
    root["sigma"] = fit.labelled_sigma()
    if fit.alignment is not None:
        root["own_position"], root["own_sign"] = (("mode", part) for part in fit.alignment)
        root.attrs[storage.NEEDS_FORMAT] = 2
    groups = side_groups("x", fit.sides[0]) | side_groups("y", fit.sides[1])
    for key, inertias in zip("xy", fit.inertias, strict=True):
        groups[key]["inertia"] = "label", inertias
    return groups if fit.joint is None else groups | {"joint": table_group(fit.joint)}


def _cca_groups(fit: CCAFit, root: xr.Dataset) -> storage.Groups:
    root["sigma"], pair = fit.labelled_sigma(), fit.pair
    if fit.held_out is not None:
        root["held_out_correlation"] = by_mode(fit.held_out, "", "held-out correlation")
    facts = {"n_missing": pair.sample.n_missing, "known_marginal": int(pair.has_known_marginal)}
    facts |= {} if pair.sample.n_records is None else {"n_samples": pair.sample.n_records}
    facts |= {"weighted": 1} if pair.sample.weighted else {}
    joint = xr.Dataset({"ccm": (("x_component", "y_component"), pair.cross)}, attrs=facts)
    x, y = map(grid_side_group, "xy", fit.sides)
    return {"joint": joint, "x": x, "y": y}


def _frame_groups(fit: FrameFit, root: xr.Dataset) -> storage.Groups:
    groups = {"names": _names_group(fit.names)}
    if isinstance(fit, ManyFit):
        root["inertia"] = by_mode(fit.sigma, "", "indicator inertia")
        root["tied"].attrs["long_name"] = "inertia equals that of another mode"
        root["variance"] = ("active_variable", "mode"), fit.variances
        for name in "total_inertia", "total_burt_inertia", "own_burt_inertia":
            root.attrs[name] = getattr(fit, name)
        groups["names"]["n_features"] = "label", [fit.ranks.get(name, -1) for name in fit.names]
    elif isinstance(fit, PairsFit):
        root["sigma"] = by_mode(fit.sigma, "", "modal correlation")
        root["pair"] = ("mode", "side"), fit.pairs
    for i, side in enumerate(fit.sides):
        groups |= side_groups(f"variable_{i}", side)
    if fit.associations is not None:
        groups["pairs"] = xr.Dataset({"cramers_v": (("first", "second"), fit.associations)})
    if isinstance(fit.recipe, ManyRecipe):
        _note_passive_and_ordinal(fit, fit.recipe, root, groups)
    return groups


def _note_passive_and_ordinal(
    fit: FrameFit, recipe: ManyRecipe, root: xr.Dataset, groups: storage.Groups
) -> None:
    if recipe.passive or recipe.are_gaps_passive or recipe.ordinal:
        root.attrs |= {storage.NEEDS_FORMAT: 2, "n_scored_modes": recipe.n_scored}
        root.attrs |= {"gaps_are_passive": 1} if recipe.are_gaps_passive else {}
    for i, (name, side) in enumerate(zip(fit.names, fit.sides, strict=True)):
        group = groups[f"variable_{i}"]
        group.attrs |= {"ordinal": 1} if name in recipe.ordinal else {}
        if (is_passive := recipe.is_passive(name, side.alphabet)).any():
            group["passive"] = "label", is_passive.astype(np.int8)


def _names_group(names: tuple[Hashable, ...]) -> xr.Dataset:
    labels = pd.Index(list(names), tupleize_cols=False)
    return xr.Dataset(encode_labels(labels, "label", "The variables' names"))


def _controls_groups(controls: Controls) -> storage.Groups:
    attrs = {"n_features": controls.rank, storage.NEEDS_FORMAT: 2}
    groups = {"controls": _names_group(controls.names).assign_attrs(attrs)}
    for letter, effects in zip("xy", controls.effects, strict=True):
        for i, side in enumerate(effects):
            groups |= side_groups(f"control_{i}_on_{letter}", side)
    return groups


def _read_controls(groups: storage.Groups, trusted: Trusted) -> Controls | None:
    if (group := groups.get("controls")) is None:
        return None
    names = tuple(decode_labels(group, "label").tolist())
    effects = tuple(
        tuple(read_side(groups, f"control_{i}_on_{letter}", trusted) for i in range(len(names)))
        for letter in "xy"
    )
    return Controls(names, int(group.attrs["n_features"]), effects)


def _read_root(root: xr.Dataset) -> dict[str, Any]:
    attrs, sigma = root.attrs, root["sigma" if "sigma" in root else "inertia"].values
    history = tuple(root["history"].values.tolist()) if "history" in root else None
    outcome = float(attrs["residual"]), bool(attrs["converged"]), int(attrs["n_iter"])
    tied = root["tied"].values.astype(bool) if "tied" in root else tied_modes(sigma, -np.inf)
    return {"sigma": sigma, "tied": tied, "report": Report(attrs["solver"], *outcome, history)}


def _read_common(groups: storage.Groups) -> dict[str, Any]:
    root, records = groups[storage.ROOT], groups.get("records", groups.get("joint"))
    sample = None if records is None else read_sample(records)
    return _read_root(root) | {"total": float(root.attrs["total"]), "sample": sample}


def _read_frame(groups: storage.Groups, trusted: Trusted) -> dict[str, Any]:
    names = tuple(decode_labels(groups["names"], "label").tolist())
    sides = tuple(read_side(groups, f"variable_{i}", trusted) for i in range(len(names)))
    associations = groups["pairs"]["cramers_v"].values if "pairs" in groups else None
    return _read_common(groups) | {"names": names, "sides": sides, "associations": associations}


def _recipe_group(recipe: Recipe) -> xr.Dataset:
    """Store the options that no other group has. A seed is kept if it is a number."""
    settings = recipe.settings
    options = {"n_modes": recipe.n_modes, "per_pair": getattr(recipe, "per_pair", None)}
    max_iter = min(int(settings.max_iter), np.iinfo(np.int64).max)
    attrs: Any = {"solver": settings.solver, "tol": float(settings.tol), "max_iter": max_iter}
    if not isinstance(settings.seed, np.random.Generator):
        attrs["seed"] = str(settings.seed)  # it may be longer than netCDF's integers
    arrays = {
        f"{side}_{name}": ([f"{side}_{name}_{axis}" for axis in range(array.ndim)], array)
        for name in _ARRAYS
        for side, array in zip("xy", getattr(recipe, name, ()), strict=False)
        if array is not None
    }
    return xr.Dataset(arrays, attrs=attrs | {k: v for k, v in options.items() if v is not None})


def _read_recipe(groups: storage.Groups, kind: type[R], **options: Any) -> R:
    """Undo `_recipe_group`, given the `options` that other groups hold. Early files lack it."""
    if (group := groups.get("recipe")) is None:
        return kind(**options)
    attrs = group.attrs
    options |= {name: int(attrs[name]) for name in ("n_modes", "per_pair") if name in attrs}
    for name in _ARRAYS:
        keys = f"x_{name}", f"y_{name}"
        if any(key in group for key in keys):
            options[name] = tuple(group[key].values if key in group else None for key in keys)
    limits = float(attrs["tol"]), int(attrs["max_iter"])
    return kind(settings=Settings(attrs["solver"], *limits, int(attrs.get("seed", 0))), **options)
