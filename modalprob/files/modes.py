"""Modes to the groups of a saved file, and back."""

import numpy as np
import xarray as xr

from ..bases.distribution import Curves
from ..fit.sides import Formula, Side, Whole
from ..labels.alphabet import Alphabet
from ..labels.codec import decode_labels, encode_labels
from ..results.joint import Joint
from ..results.modes import Modes
from ..solvers.solve import Report, history_array
from . import storage

_NAMES = (("x", "f", "px"), ("y", "g", "py"))


def to_groups(modes: Modes, *, with_joint: bool) -> storage.Groups:
    """Lay modes out as a root group, a group for each variable, and one for the table."""
    groups = {
        key: side_group(side, *names).assign(inertia=("label", inertia))
        for (key, *names), side, inertia in zip(
            _NAMES, modes._sides, modes._whole.inertias, strict=True
        )
    }
    if modes._whole.sample is not None:
        groups["records"] = xr.Dataset(attrs=storage.sample_attrs(modes._whole.sample))
    root = root_group(modes._report, modes.sigma, modes.tied)
    groups[storage.ROOT] = root.assign_attrs(total=modes._whole.total)
    if with_joint and modes.joint is not None:
        groups["joint"] = storage.table_group(modes.joint._table, modes.joint._sample)
    return groups


def from_groups(groups: storage.Groups) -> Modes:
    """Undo `to_groups`."""
    root = groups[storage.ROOT]
    x, y = (read_side(groups[key], *names) for key, *names in _NAMES)
    joint = None
    if "joint" in groups:
        shape = len(x.alphabet), len(y.alphabet)
        joint = Joint((x.alphabet, y.alphabet), *storage.read_table(groups["joint"], shape))
    inertias = groups["x"]["inertia"].values, groups["y"]["inertia"].values
    records = groups.get("records", groups.get("joint"))
    whole = Whole(
        float(root.attrs["total"]),
        inertias,
        None if records is None else storage.read_sample(records),
    )
    sigma, tied = root["sigma"].values, root["tied"].values.astype(bool)
    return Modes(sigma, tied, (x, y), read_report(root), joint, whole)


def side_group(side: Side, features: str, marginal: str) -> xr.Dataset:
    """Store a variable, with its features and its marginal under these names."""
    arrays = {features: (("label", "mode"), side.features), marginal: ("label", side.marginal)}
    group = storage.alphabet_group(side.alphabet).assign(arrays)
    group.attrs["regularize"] = side.regularize
    return group if side.formula is None else _with_formula(group, side.formula)


def read_side(group: xr.Dataset, features: str, marginal: str) -> Side:
    """Undo `side_group`."""
    return Side(
        storage.read_alphabet(group),
        group[features].values,
        group[marginal].values,
        float(group.attrs["regularize"]),
        _read_formula(group),
    )


def root_group(report: Report, *by_mode: xr.DataArray) -> xr.Dataset:
    """Store arrays over the modes, and how the fit went."""
    root = xr.Dataset(
        {array.name: array.astype(np.int8) if array.dtype == bool else array for array in by_mode},
        attrs={
            "solver": report.solver,
            "residual": report.residual,
            "converged": int(report.converged),
            "n_iter": report.n_iter,
        },
    )
    return root if report.history is None else root.assign(history=history_array(report))


def read_report(root: xr.Dataset) -> Report:
    """Undo `root_group`."""
    return Report(
        root.attrs["solver"],
        float(root.attrs["residual"]),
        bool(root.attrs["converged"]),
        int(root.attrs["n_iter"]),
        tuple(root["history"].values.tolist()) if "history" in root else None,
    )


def _with_formula(group: xr.Dataset, formula: Formula) -> xr.Dataset:
    group = group.assign(coef=(("column", "mode"), formula.coef), centre=("column", formula.centre))
    if isinstance(formula.basis, Curves):
        return group.assign(knots=("knot", formula.basis.knots)).assign_attrs(
            basis=formula.basis.kind
        )
    group = group.assign(encode_labels(formula.basis.labels, "column", formula.basis.name))
    return group.assign_attrs(basis="side information", column_name=formula.basis.name)


def _read_formula(group: xr.Dataset) -> Formula | None:
    if "basis" not in group.attrs:
        return None
    basis = (
        Curves(group.attrs["basis"], group["knots"].values)
        if "knots" in group
        else Alphabet(group.attrs["column_name"], decode_labels(group, "column"))
    )
    return Formula(basis, group["coef"].values, group["centre"].values)
