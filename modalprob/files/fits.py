"""What the files of all methods share. docs/files.md describes the layout."""

from collections.abc import Hashable, Sequence
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import xarray as xr

from ..fit.controls import Controls
from ..fit.pipeline import Fit, Recipe
from ..labels.arrays import by_mode
from ..labels.codec import decode_labels, encode_labels
from ..solvers.signs import tied_modes
from ..solvers.solve import Report, Settings
from . import storage
from .sides import Trusted, read_side, side_groups
from .tables import read_sample, sample_attrs

R = TypeVar("R", bound=Recipe)


def root_group(fit: Fit[Any], strengths: xr.DataArray) -> xr.Dataset:
    """Store a fit's `strengths` under its own name for them, and how the solver fared."""
    report = fit.report
    attrs = {"solver": report.solver, "residual": report.residual, "n_iter": report.n_iter}
    attrs["converged"] = int(report.converged)
    root = xr.Dataset({fit.strength_name: strengths}, attrs=attrs)
    if fit.rough.any() or not report.converged:
        root["rough"] = by_mode(fit.rough.astype(np.int8), "", "mode is only roughly solved")
    return root if (history := report.labelled_history()) is None else root.assign(history=history)


def fit_groups(fit: Fit[Any], strengths: xr.DataArray) -> storage.Groups:
    """Lay out the root with the ties, the recipe, and any controls."""
    symbol = fit.strength_name.replace("sigma", "σ")
    tied = by_mode(fit.tied.astype(np.int8), "", f"{symbol} equals that of another mode")
    root = root_group(fit, strengths).assign(tied=tied)
    groups = {storage.ROOT: root, "recipe": _recipe_group(fit.recipe)}
    return groups if fit.controls is None else groups | _controls_groups(fit.controls)


def with_records(fit: Fit[Any], groups: storage.Groups) -> storage.Groups:
    """Add the total weight of the records, and their numbers."""
    groups[storage.ROOT].attrs["total"] = fit.total
    if fit.sample is None:
        return groups
    return groups | {"records": xr.Dataset(attrs=sample_attrs(fit.sample))}


def names_group(names: Sequence[Hashable]) -> xr.Dataset:
    """Store the names of variables, with their types."""
    labels = pd.Index(list(names), tupleize_cols=False)
    return xr.Dataset(encode_labels(labels, "label", "The variables' names"))


def read_names(group: xr.Dataset) -> tuple[Hashable, ...]:
    """Undo `names_group`."""
    return tuple(decode_labels(group, "label").tolist())


def view_keys(n_views: int) -> list[str]:
    """Name the groups of the variables that the modes are of."""
    return ["x", "y"] if n_views == 2 else [f"view_{i}" for i in range(n_views)]


def _controls_groups(controls: Controls) -> storage.Groups:
    attrs = {"n_features": controls.rank, storage.NEEDS_FORMAT: 2}
    groups = {"controls": names_group(controls.names).assign_attrs(attrs)}
    for letter, effects in zip(view_keys(len(controls.effects)), controls.effects, strict=True):
        for i, side in enumerate(effects):
            groups |= side_groups(f"control_{i}_on_{letter}", side)
    return groups


def read_controls(groups: storage.Groups, trusted: Trusted, n_views: int = 2) -> Controls | None:
    """Read the controls, if the fit has any."""
    if (group := groups.get("controls")) is None:
        return None
    names = read_names(group)
    effects = tuple(
        tuple(read_side(groups, f"control_{i}_on_{letter}", trusted) for i in range(len(names)))
        for letter in view_keys(n_views)
    )
    return Controls(names, int(group.attrs["n_features"]), effects)


def read_root(root: xr.Dataset) -> dict[str, Any]:
    """Return the fields of a fit that the root holds."""
    attrs, sigma = root.attrs, root["sigma" if "sigma" in root else "inertia"].values
    history = tuple(root["history"].values.tolist()) if "history" in root else None
    outcome = float(attrs["residual"]), bool(attrs["converged"]), int(attrs["n_iter"])
    tied = root["tied"].values.astype(bool) if "tied" in root else tied_modes(sigma, -np.inf)
    report = Report(attrs["solver"], *outcome, history)
    rough = root["rough"].values > 0 if "rough" in root else np.full(len(sigma), not outcome[1])
    return {"sigma": sigma, "tied": tied, "rough": rough, "report": report}


def read_common(groups: storage.Groups) -> dict[str, Any]:
    """Return the fields of a fit that the root holds, and those that `with_records` stored."""
    root, records = groups[storage.ROOT], groups.get("records", groups.get("joint"))
    sample = None if records is None else read_sample(records)
    return read_root(root) | {"total": float(root.attrs["total"]), "sample": sample}


def _recipe_group(recipe: Recipe) -> xr.Dataset:
    """Store the options that no other group has. A seed is kept if it is a number."""
    settings = recipe.settings
    options = {name: getattr(recipe, name) for name in recipe.saved_counts}
    max_iter = min(int(settings.max_iter), np.iinfo(np.int64).max)
    attrs: Any = {"solver": settings.solver, "tol": float(settings.fine_tol), "max_iter": max_iter}
    if settings.tol == "sampling":
        attrs |= {"tol": settings.tol, storage.NEEDS_FORMAT: 3}
    if not isinstance(settings.seed, np.random.Generator):
        attrs["seed"] = str(settings.seed)  # it may be longer than netCDF's integers
    arrays = {
        f"{side}_{name}": ([f"{side}_{name}_{axis}" for axis in range(array.ndim)], array)
        for name in recipe.saved_arrays
        for side, array in zip("xy", getattr(recipe, name), strict=True)
        if array is not None
    }
    return xr.Dataset(arrays, attrs=attrs | {k: v for k, v in options.items() if v is not None})


def read_recipe(groups: storage.Groups, kind: type[R], **options: Any) -> R:
    """Undo `_recipe_group`, given the `options` that other groups hold. Early files lack it."""
    if (group := groups.get("recipe")) is None:
        return kind(**options)
    attrs = group.attrs
    options |= {name: int(attrs[name]) for name in kind.saved_counts if name in attrs}
    for name in kind.saved_arrays:
        keys = f"x_{name}", f"y_{name}"
        if any(key in group for key in keys):
            options[name] = tuple(group[key].values if key in group else None for key in keys)
    tol: Any = attrs["tol"] if isinstance(attrs["tol"], str) else float(attrs["tol"])
    settings = Settings(attrs["solver"], tol, int(attrs["max_iter"]), int(attrs.get("seed", 0)))
    return kind(settings=settings, **options)
