"""The modes of two variables as the groups of a file. docs/files.md describes the layout."""

from typing import Any

import numpy as np
import xarray as xr

from ...files import storage
from ...files.fits import fit_groups, read_common, read_controls, read_recipe, with_records
from ...files.sides import Trusted, read_side, side_groups
from ...files.tables import read_crosstab, table_group
from ...fit.controls import Controls
from ...fit.pipeline import Recipe
from .fit import Alignment, ModesFit
from .marginals import KnownMarginalsRecipe
from .restricted import BasisRecipe
from .rows.recipe import RowsRecipe
from .tables import TableRecipe
from .whole import Whole


def modes_groups(fit: ModesFit) -> storage.Groups:
    """Lay out the root, x, y and any table."""
    groups = with_records(fit, fit_groups(fit, fit.labelled_sigma()))
    root = groups[storage.ROOT]
    if fit.alignment is not None:
        root["own_position"], root["own_sign"] = (("mode", part) for part in fit.alignment)
        root.attrs[storage.NEEDS_FORMAT] = 2
    groups |= side_groups("x", fit.sides[0]) | side_groups("y", fit.sides[1])
    for key, inertias in zip("xy", fit.inertias, strict=True):
        groups[key]["inertia"] = "label", inertias
    if fit.whole is not None:
        groups["whole"] = _whole_group(fit.whole)
    if isinstance(fit.recipe, RowsRecipe):
        groups["rows"] = _rows_group(fit.recipe, fit.batch_profiles)
    return groups if fit.joint is None else groups | {"joint": table_group(fit.joint)}


def read_modes(groups: storage.Groups, trusted: Trusted) -> ModesFit:
    """Undo `modes_groups`."""
    x, y = read_side(groups, "x", trusted), read_side(groups, "y", trusted)
    has_known_marginals = any("marginals" in str(name) for name in groups.get("recipe", ()))
    options: Any = {"regularize": (x.regularize, y.regularize)}
    kind: type[Recipe] = KnownMarginalsRecipe if has_known_marginals else TableRecipe
    if (controls := read_controls(groups, trusted)) is not None:
        options["given"] = controls.names
    if x.formula or y.formula or controls:
        kind, options["side_columns"] = BasisRecipe, (x.side_columns, y.side_columns)
    common: Any = read_common(groups) | {"controls": controls}
    if controls is not None and (rows := groups.get("rows")) is not None:
        kind, options = RowsRecipe, options | _read_row_options(rows, controls, len(x.alphabet))
        common["batch_profiles"] = (
            rows["batch_profiles"].values if options["batch"] is not None else None
        )
    common["recipe"] = read_recipe(groups, kind, **options)
    if "whole" in groups:
        common["known_whole"] = _read_whole(groups["whole"])
    if "own_position" in (root := groups[storage.ROOT]):
        common["alignment"] = Alignment(root["own_position"].values, root["own_sign"].values)
    crosstab = read_crosstab(groups) if "joint" in groups else None
    inertias = groups["x"]["inertia"].values, groups["y"]["inertia"].values
    return ModesFit(**common, sides=(x, y), crosstab=crosstab, known_inertias=inertias)


def _whole_group(whole: Whole) -> xr.Dataset:
    named = zip("xy", whole.cosines, strict=True)
    arrays = {
        f"{key}_cos2": ((f"{key}_label", "mode"), own) for key, own in named if own is not None
    }
    return xr.Dataset(arrays, attrs={"inertia": whole.inertia, "conditioned": whole.conditioned})


def _read_whole(group: xr.Dataset) -> Whole:
    cosines = tuple(group[key].values if key in group else None for key in ("x_cos2", "y_cos2"))
    return Whole(float(group.attrs["inertia"]), float(group.attrs["conditioned"]), cosines)


def _rows_group(recipe: RowsRecipe, batch_profiles: np.ndarray | None) -> xr.Dataset:
    arrays: Any = {
        f"control_{i}": ("row", v.values) for i, v in enumerate(recipe.controls.values())
    }
    if batch_profiles is not None:
        arrays["batch_profiles"] = ("batch", "column"), batch_profiles
    return xr.Dataset(arrays, attrs={storage.NEEDS_FORMAT: 3})


def _read_row_options(group: xr.Dataset, controls: Controls, n_rows: int) -> dict[str, Any]:
    """Undo `_rows_group`. Kernels check no bounds, so the codes are checked here."""
    variables = {}
    for i, (name, variable) in enumerate(zip(controls.names, controls.variables, strict=True)):
        values = np.require(group[f"control_{i}"].values, variable.values.dtype, ["C", "W"])
        is_known = variable.is_quantity or values.max() < len(variable.alphabet)
        if values.shape != (n_rows,) or not is_known:
            raise ValueError("the controls do not fit the rows")
        variables[name] = variable.with_values(values)
    names = list(controls.names)
    batch = names.pop() if "batch_profiles" in group else None
    return {"controls": variables, "given": tuple(names), "batch": batch}
