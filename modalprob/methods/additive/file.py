"""An additive fit as the groups of a file. docs/files.md describes the layout."""

from typing import Any

import numpy as np
import xarray as xr

from ...files import storage
from ...files.fits import names_group, read_common, read_names, root_group, with_records
from ...files.sides import Trusted, read_side, side_groups
from ...labels.arrays import by_mode
from .calibration import Calibration
from .fit import AdditiveFit, AdditiveRecipe, Term
from .inputs import PREDICTOR_SPLINE, TARGET_SPLINE
from .knots import AmpleSpline

_NUMBERS_OF_A_TERM = Term._fields[1:]


def additive_groups(fit: AdditiveFit) -> storage.Groups:
    """Lay out the root, the recipe, a group for each predictor, and the target as ``y``."""
    recipe, root = fit.recipe, root_group(fit, by_mode(fit.sigma, "", "multiple correlation"))
    root.attrs |= {"scale": fit.scale, "offset": fit.offset, storage.NEEDS_FORMAT: 2}
    has_default_knots = [isinstance(basis, AmpleSpline) for basis in recipe.bases]
    options = xr.Dataset(
        {"places_knots": ("variable", np.array(has_default_knots, np.int8))},
        attrs={"missing": recipe.missing, "record_weight": recipe.record_weight},
    )
    groups = with_records(fit, {storage.ROOT: root, "recipe": options})
    groups |= side_groups("y", fit.target)
    groups |= {"names": names_group(recipe.names), "y_name": names_group([recipe.target_name])}
    if recipe.left_out:
        groups["left_out"] = names_group(recipe.left_out)
    if fit.calibration is not None:
        arrays = fit.calibration._asdict()
        groups["calibration"] = xr.Dataset({name: ("point", v) for name, v in arrays.items()})
    for i, term in enumerate(fit.terms):
        groups |= side_groups(key := f"variable_{i}", fit.sides[i])
        numbers = {name: getattr(term, name) for name in _NUMBERS_OF_A_TERM}
        groups[key] = groups[key].assign(se=("label", term.errors)).assign_attrs(numbers)
    return groups


def read_additive_fit(groups: storage.Groups, trusted: Trusted) -> AdditiveFit:
    """Undo `additive_groups`."""
    root, options, names = groups[storage.ROOT], groups["recipe"], read_names(groups["names"])
    defaults = [PREDICTOR_SPLINE] * len(names) + [TARGET_SPLINE]
    splines = zip(defaults, options["places_knots"].values, strict=True)
    recipe = AdditiveRecipe(
        names=names,
        target_name=read_names(groups["y_name"])[0],
        bases=tuple(spline if is_default else None for spline, is_default in splines),
        left_out=read_names(groups["left_out"]) if "left_out" in groups else (),
        missing=options.attrs["missing"],
        record_weight=float(options.attrs["record_weight"]),
    )
    keys, attrs, table = [f"variable_{i}" for i in range(len(names))], root.attrs, None
    if "calibration" in groups:
        table = Calibration(*(groups["calibration"][name].values for name in Calibration._fields))
    common: Any = read_common(groups) | {name: float(attrs[name]) for name in ("scale", "offset")}
    return AdditiveFit(
        recipe=recipe,
        sides=tuple(read_side(groups, key, trusted) for key in [*keys, "y"]),
        terms=tuple(_read_term(groups[key]) for key in keys),
        calibration=table,
        **common,
    )


def _read_term(group: xr.Dataset) -> Term:
    return Term(group["se"].values, *(float(group.attrs[name]) for name in _NUMBERS_OF_A_TERM))
