"""An additive fit as the groups of a file. docs/files.md describes the layout."""

from collections.abc import Sequence
from itertools import count, takewhile
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...core.arrays import runs
from ...files import storage
from ...files.fits import names_group, read_common, read_names, root_group, with_records
from ...files.sides import Trusted, read_side, side_groups
from ...files.tables import alphabet_group, read_alphabet
from ...fit.sides import Formula, Side
from ...labels.alphabet import Alphabet
from ...labels.arrays import by_mode
from .calibration import Calibration
from .classes import Classes, Effects
from .fit import AdditiveFit, AdditiveRecipe
from .inputs import PREDICTOR_SPLINE, TARGET_SPLINE
from .knots import AmpleSpline
from .products import Margin, Pair
from .terms import Term

_NUMBERS_OF_A_TERM = Term._fields[1:]
_FORMAT_3 = {storage.NEEDS_FORMAT: 3}


def additive_groups(fit: AdditiveFit) -> storage.Groups:
    """Lay out the root, the recipe, a group for each term, and the target as ``y``."""
    recipe, root = fit.recipe, root_group(fit, by_mode(fit.sigma, "", "multiple correlation"))
    root.attrs |= {"scale": fit.scale, "offset": fit.offset, storage.NEEDS_FORMAT: 2}
    groups = with_records(fit, {storage.ROOT: root, "recipe": _recipe_group(recipe)})
    groups |= side_groups("y", fit.target)
    groups |= {"names": names_group(recipe.names), "y_name": names_group([recipe.target_name])}
    if recipe.left_out:
        groups["left_out"] = names_group(recipe.left_out)
    if fit.calibration is not None:
        arrays = fit.calibration._asdict()
        groups["calibration"] = xr.Dataset({name: ("point", v) for name, v in arrays.items()})
    if fit.classes is not None:
        groups["classes"] = _classes_group(fit.classes)
    keys = _keys("variable", len(recipe.names)) + _keys("pair", len(recipe.pairs))
    for key, side, term in zip(keys, fit.sides, fit.terms, strict=False):
        groups |= _pair_groups(key, side) if key.startswith("pair") else side_groups(key, side)
        numbers = {name: getattr(term, name) for name in _NUMBERS_OF_A_TERM}
        groups[key] = groups[key].assign(se=("label", term.errors)).assign_attrs(numbers)
    return groups


def read_additive_fit(groups: storage.Groups, trusted: Trusted) -> AdditiveFit:
    """Undo `additive_groups`."""
    root, options, names = groups[storage.ROOT], groups["recipe"], read_names(groups["names"])
    keys = _keys("variable", len(names))
    pair_keys = list(takewhile(groups.__contains__, (f"pair_{i}" for i in count())))
    sides = [read_side(groups, key, trusted) for key in keys]
    sides += [_read_pair(groups, key, sides) for key in pair_keys]
    defaults = [PREDICTOR_SPLINE] * len(names) + [TARGET_SPLINE]
    splines = zip(defaults, options["places_knots"].values, strict=True)
    listed = tuple(map(tuple, options["listed"].values.tolist())) if "listed" in options else ()
    recipe = AdditiveRecipe(
        names=names,
        target_name=read_names(groups["y_name"])[0],
        bases=tuple(spline if is_default else None for spline, is_default in splines),
        left_out=read_names(groups["left_out"]) if "left_out" in groups else (),
        missing=options.attrs["missing"],
        record_weight=float(options.attrs["record_weight"]),
        has_counts=bool(options.attrs.get("has_counts", 0)),
        interactions=listed or int(options.attrs.get("interactions", 0)),
        pairs=tuple(side.columns for side in sides if isinstance(side.columns, Pair)),
    )
    attrs, table = root.attrs, None
    if "calibration" in groups:
        table = Calibration(*(groups["calibration"][name].values for name in Calibration._fields))
    common: Any = read_common(groups) | {name: float(attrs[name]) for name in ("scale", "offset")}
    return AdditiveFit(
        recipe=recipe,
        sides=(*sides, read_side(groups, "y", trusted)),
        terms=tuple(_read_term(groups[key]) for key in keys + pair_keys),
        calibration=table,
        classes=_read_classes(groups["classes"], sides) if "classes" in groups else None,
        **common,
    )


def _keys(kind: str, number: int) -> list[str]:
    return [f"{kind}_{i}" for i in range(number)]


def _recipe_group(recipe: AdditiveRecipe) -> xr.Dataset:
    has_default_knots = [isinstance(basis, AmpleSpline) for basis in recipe.bases]
    group = xr.Dataset(
        {"places_knots": ("variable", np.array(has_default_knots, np.int8))},
        attrs={"missing": recipe.missing, "record_weight": recipe.record_weight},
    )
    if recipe.has_counts:
        group.attrs["has_counts"] = 1
    if not recipe.interactions:
        return group
    if isinstance(recipe.interactions, int):
        most = min(recipe.interactions, np.iinfo(np.int64).max)
        return group.assign_attrs(_FORMAT_3, interactions=most)
    listed = ("pair", "margin"), np.array(recipe.interactions)
    return group.assign(listed=listed).assign_attrs(_FORMAT_3)


def _read_term(group: xr.Dataset) -> Term:
    return Term(group["se"].values, *(float(group.attrs[name]) for name in _NUMBERS_OF_A_TERM))


def _pair_groups(key: str, side: Side) -> storage.Groups:
    """Store the term and the mass at the cells of the margins' grids, row by row."""
    pair = side.columns
    assert isinstance(pair, Pair)
    arrays = {
        "f": (("label", "mode"), side.features),
        "px": ("label", side.marginal),
        "coef": (("column", "mode"), side.coefficients),
        "factors": (("margin", "product"), pair.factors),
        "main_effects": (("feature", "product"), pair.main_effects),
    }
    groups = {key: xr.Dataset(arrays, attrs={"name": pair.name, "dim": side.alphabet.name})}
    for i, margin in enumerate(pair.margins):
        own = alphabet_group(margin.grid).assign_attrs(position=margin.position)
        groups[f"{key}_margin_{i}"] = own.assign(
            features=(("column", "feature"), margin.features), spreads=("feature", margin.spreads)
        )
    return groups


def _read_pair(groups: storage.Groups, key: str, sides: Sequence[Side]) -> Side:
    first, second = (_read_margin(groups[f"{key}_margin_{i}"], sides) for i in (0, 1))
    group, names = groups[key], ("f", "px", "coef", "factors", "main_effects")
    features, mass, coef, *arrays = (group[name].values for name in names)
    by_cell = mass.reshape(len(first.grid), len(second.grid))
    pair = Pair(group.attrs["name"], (first, second), arrays[0], arrays[1], by_cell)
    cells = Alphabet(group.attrs["dim"], pd.RangeIndex(len(mass)))
    return Side(cells, features, mass, formula=Formula(pair, coef, np.zeros(len(coef))))


def _read_margin(group: xr.Dataset, sides: Sequence[Side]) -> Margin:
    position, arrays = int(group.attrs["position"]), group[["features", "spreads"]].values()
    own = sides[position].columns, read_alphabet(group)
    return Margin(position, *own, *(array.values for array in arrays))


def _classes_group(classes: Classes) -> xr.Dataset:
    """Stack the coefficients of all terms. Each term's last row is for its gaps."""
    arrays = {
        "sigma": ("score", classes.sigma),
        "g": (("class", "score"), classes.scores),
        "intercept": ("class", classes.intercepts),
        "separated": ("class", classes.is_separated.astype(np.int8)),
    }
    for name, dim, effects in ("mode", "score", classes.modes), ("logit", "class", classes.logits):
        arrays[f"{name}_coef"] = ("column", dim), np.vstack(effects.raw)
        arrays[f"{name}_importance"] = ("term", dim), effects.importance
    if classes.errors is not None:
        arrays["logit_se"] = "point", np.concatenate(classes.errors)
    return xr.Dataset(arrays, attrs=_FORMAT_3 | {"converged": int(classes.converged)})


def _read_classes(group: xr.Dataset, sides: Sequence[Side]) -> Classes:
    values = {name: array.values for name, array in group.items()}
    places = runs([side.columns.width + 1 for side in sides])
    modes, logits = (
        Effects([values[f"{name}_coef"][at] for at in places], values[f"{name}_importance"])
        for name in ("mode", "logit")
    )
    errors = None
    if "logit_se" in values:
        errors = [values["logit_se"][at] for at in runs([len(s.alphabet) + 1 for s in sides])]
    outcome = values["separated"] > 0, bool(group.attrs["converged"]), errors
    return Classes(values["sigma"], values["g"], modes, values["intercept"], logits, *outcome)
