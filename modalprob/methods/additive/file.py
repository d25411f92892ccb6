"""An additive fit as the groups of a file. docs/files.md describes the layout."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...files import storage
from ...files.sides import Trusted, read_side, side_groups
from ...files.tables import read_sample, sample_attrs
from ...labels.arrays import by_mode
from ...labels.codec import decode_labels, encode_labels
from ...solvers.solve import Report
from .calibration import Calibration
from .fit import AdditiveFit, AdditiveRecipe, Term

_NUMBERS_OF_A_TERM = Term._fields[1:]


def additive_groups(fit: AdditiveFit) -> storage.Groups:
    """Lay out the root, the recipe, a group for each predictor, and the target as ``y``."""
    recipe, report = fit.recipe, fit.report
    attrs = {"total": fit.total, "scale": fit.scale, "offset": fit.offset, storage.NEEDS_FORMAT: 2}
    attrs |= {"residual": report.residual, "n_iter": report.n_iter}
    root = xr.Dataset({"sigma": by_mode(fit.sigma, "", "multiple correlation")}, attrs=attrs)
    root.attrs |= {"solver": report.solver, "converged": int(report.converged)}
    options = xr.Dataset(
        {"places_knots": ("variable", np.array(recipe.places_knots, np.int8))},
        attrs={"missing": recipe.missing, "record_weight": recipe.record_weight},
    )
    groups = {storage.ROOT: root, "recipe": options} | side_groups("y", fit.target)
    groups |= {"names": _names_group(recipe.names), "y_name": _names_group([recipe.target_name])}
    if recipe.left_out:
        groups["left_out"] = _names_group(recipe.left_out)
    if fit.sample is not None:
        groups["records"] = xr.Dataset(attrs=sample_attrs(fit.sample))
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
    root, options, names = groups[storage.ROOT], groups["recipe"], _read_names(groups["names"])
    recipe = AdditiveRecipe(
        names=names,
        target_name=_read_names(groups["y_name"])[0],
        places_knots=tuple(map(bool, options["places_knots"].values)),
        left_out=_read_names(groups["left_out"]) if "left_out" in groups else (),
        missing=options.attrs["missing"],
        record_weight=float(options.attrs["record_weight"]),
    )
    keys, attrs, table = [f"variable_{i}" for i in range(len(names))], root.attrs, None
    if "calibration" in groups:
        table = Calibration(*(groups["calibration"][name].values for name in Calibration._fields))
    outcome = float(attrs["residual"]), bool(attrs["converged"]), int(attrs["n_iter"])
    numbers: Any = {name: float(attrs[name]) for name in ("total", "scale", "offset")}
    return AdditiveFit(
        recipe=recipe,
        sigma=root["sigma"].values,
        tied=np.zeros(1, bool),
        sides=tuple(read_side(groups, key, trusted) for key in [*keys, "y"]),
        report=Report(attrs["solver"], *outcome, None),
        sample=read_sample(groups["records"]) if "records" in groups else None,
        terms=tuple(_read_term(groups[key]) for key in keys),
        calibration=table,
        **numbers,
    )


def _read_term(group: xr.Dataset) -> Term:
    return Term(group["se"].values, *(float(group.attrs[name]) for name in _NUMBERS_OF_A_TERM))


def _names_group(names: Sequence[Hashable]) -> xr.Dataset:
    labels = pd.Index(list(names), tupleize_cols=False)
    return xr.Dataset(encode_labels(labels, "label", "The variables' names"))


def _read_names(group: xr.Dataset) -> tuple[Hashable, ...]:
    return tuple(decode_labels(group, "label").tolist())
