"""One variable's features and basis as groups of a file."""

import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, takewhile
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ..bases.columns import Columns, LinearColumns
from ..bases.curves import BSplines, CustomCurves
from ..bases.learned import Network
from ..bases.protocol import FittedBasis
from ..fit.sides import Formula, Side
from ..inputs.side_information import SideColumns, levels_of
from ..labels.codec import decode_labels, encode_labels
from ..labels.days import are_times
from . import storage
from .tables import alphabet_group, read_alphabet


class Trusted(NamedTuple):
    """What the caller of `load` trusts: the `classes` of bases by name, and PyTorch `modules`."""

    classes: Mapping[str, type[FittedBasis]]
    modules: Sequence[Any]


# Every group shares the root's dimensions, so a user's basis stores these names under others.
_STORED_AS = {name: f"modalprob_{name}" for name in ("mode", "side", "sweep")}


def trust(bases: Collection[Any]) -> Trusted:
    """Read the ``bases=`` of a call that loads a file."""
    module = getattr(sys.modules.get("torch.nn"), "Module", ())
    if isinstance(bases, Collection) and not isinstance(bases, module):
        given = [own.module if isinstance(own, Network) else own for own in bases]
        if all(isinstance(own, (type, module)) for own in given):
            classes = {own.__name__: own for own in given if isinstance(own, type)}
            return Trusted(classes, [own for own in given if isinstance(own, module)])
    raise TypeError(f"bases must be a list of classes or PyTorch modules; got {bases!r}.")


@dataclass(frozen=True, eq=False)
class _Unloaded:
    """Stands in for a user's basis whose class was not given, and keeps what was saved of it."""

    name: str
    dataset: xr.Dataset

    def evaluate(self, values: np.ndarray) -> Any:
        raise ValueError(
            f"Features at new values need the basis {self.name}, whose code is not in the file. "
            f"Pass its class when loading: mp.load(path, bases=[{self.name}])."
        )

    def to_dataset(self) -> xr.Dataset:
        return self.dataset


def side_groups(key: str, side: Side) -> storage.Groups:
    """Store a variable under `key`. A user's basis gets a second group."""
    features, marginal = _array_names(key)
    arrays = {features: (("label", "mode"), side.features), marginal: ("label", side.marginal)}
    group = alphabet_group(side.alphabet).assign(arrays).assign_attrs(regularize=side.regularize)
    if side.formula is None:
        return {key: group}
    basis, coef, centre = side.formula.basis, side.formula.coef, side.formula.centre
    group = group.assign(coef=(("column", "mode"), coef), centre=("column", centre))
    if (names := side.side_columns) is not None:
        group = group.assign(encode_labels(names.labels, "column", names.name))
        group.attrs |= {"basis": "side information", "column_name": names.name}
        return {key: group} | {
            f"{key}_levels_{i}": alphabet_group(levels).assign_attrs({storage.NEEDS_FORMAT: 3})
            for i, levels in enumerate(levels_of(names))
        }
    if are_times(side.alphabet.labels):  # earlier readers would take the days for numbers
        group.attrs[storage.NEEDS_FORMAT] = 2
    if isinstance(basis, BSplines):
        return {key: group.merge(basis.to_dataset(), combine_attrs="no_conflicts")}
    assert isinstance(basis, CustomCurves)
    if not hasattr(basis.basis, "to_dataset"):
        raise TypeError(f"The basis {basis.kind} needs a method to_dataset to be saved.")
    group = group.assign(basis_mean=("function", basis.mean), basis_scale=("function", basis.scale))
    group.attrs |= {"basis": "custom", "basis_class": basis.kind, storage.NEEDS_FORMAT: 2}
    return {key: group, f"{key}_basis": _renamed(basis.basis.to_dataset(), _STORED_AS)}


def read_side(groups: storage.Groups, key: str, trusted: Trusted) -> Side:
    """Undo `side_groups`."""
    group, formula = groups[key], None
    if "basis" in group.attrs:
        basis = _read_basis(groups, key, trusted)
        formula = Formula(basis, group["coef"].values, group["centre"].values)
    features, marginal = (group[name].values for name in _array_names(key))
    return Side(read_alphabet(group), features, marginal, float(group.attrs["regularize"]), formula)


def _array_names(key: str) -> tuple[str, str]:
    return ("g", "py") if key == "y" else ("f", "px")


def _read_basis(groups: storage.Groups, key: str, trusted: Trusted) -> Columns:
    group = groups[key]
    if group.attrs["basis"] == "side information":
        keys = takewhile(groups.__contains__, (f"{key}_levels_{i}" for i in count()))
        levels = tuple(read_alphabet(groups[own]) for own in keys)
        name, labels = group.attrs["column_name"], decode_labels(group, "column")
        return LinearColumns(SideColumns(name, labels, levels=levels))
    if group.attrs["basis"] != "custom":
        return BSplines.from_dataset(group)
    name = group.attrs["basis_class"]
    saved = xr.decode_cf(groups[f"{key}_basis"].drop_vars(groups[storage.ROOT].coords))
    saved = _renamed(saved, {stored: given for given, stored in _STORED_AS.items()})
    try:
        kind = trusted.classes.get(name)
        basis = _Unloaded(name, saved) if kind is None else kind.from_dataset(saved)
    except Exception as error:  # as a ValueError, it would be taken for damage to the file
        raise TypeError(f"{name}.from_dataset could not read the saved basis: {error}") from error
    return CustomCurves(name, basis, group["basis_mean"].values, group["basis_scale"].values)


def _renamed(dataset: xr.Dataset, names: Mapping[str, str]) -> xr.Dataset:
    present = {*dataset.variables, *dataset.dims}
    return dataset.rename({old: new for old, new in names.items() if old in present})
