"""Paired records: check them and encode them."""

from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from ..core.arguments import check_choice
from ..core.messages import plural
from .alphabet import Alphabet, alphabet_pair
from .bases import Bins, SideInformation, Smooth, Spline, as_basis
from .continuous import Curves, Distribution, fit_bins
from .encoding import Encoded, Values, as_column, encode
from .labels import warn_of_lookalikes, with_missing_label
from .layout import Layout, name_of, place, read_quantities, read_weights

Missing = Literal["drop", "raise", "category"]

# Floats that are all whole are taken for codes if they have at most this many levels.
MOST_FLOAT_LEVELS = 12


class Continuous(NamedTuple):
    """The curves of a smooth variable, and the mass at each point of its grid."""

    curves: Curves
    mass: np.ndarray


class Records(NamedTuple):
    """Complete records, as codes into two alphabets.

    A variable that is `continuous` has its values in place of codes, and a grid for an alphabet.
    """

    alphabets: tuple[Alphabet, Alphabet]
    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None
    n_missing: int
    continuous: tuple[Continuous | None, ...] = (None, None)
    extras: Mapping[str, Encoded] = MappingProxyType({})


class _Quantities(NamedTuple):
    values: np.ndarray
    basis: Bins | Smooth


def read_records(
    x: Any,
    y: Any,
    *,
    weights: Any,
    missing: Missing,
    bases: tuple[Any, Any],
    smooth: bool = False,
    extras: Mapping[str, Any] | None = None,
) -> Records:
    """Encode two variables, and deal with missing values.

    With `smooth`, fractions get splines by default, and many whole floats are ambiguous. Without
    it, fractions need bins, and whole floats are codes. `extras` are further labels of the records,
    which must not be missing.
    """
    check_choice("missing", missing, ("drop", "raise", "category"))
    inputs = {"x": x, "y": y} if weights is None else {"x": x, "y": y, "weights": weights}
    inputs |= extras or {}
    columns = {role: as_column(data, role) for role, data in inputs.items()}
    layout = Layout(inputs, columns)
    if weights is not None:
        weights = layout.spread("weights", read_weights(columns["weights"], inputs["weights"]))

    names = [name_of(x), name_of(y)]
    titles = [side if name is None else str(name) for name, side in zip(names, "xy", strict=True)]
    variables: list[Any] = []
    complete = None
    for side, title, basis in zip("xy", titles, bases, strict=True):
        variable = _read_variable(
            columns[side].values, as_basis(f"{side}_basis", basis), title, side, smooth
        )
        if (absent := _absent(variable)) is not None:
            if missing == "raise":
                raise ValueError(
                    f"{title!r} has {plural(np.count_nonzero(absent), 'missing value')}, the first "
                    f"at {place(inputs[side], columns[side], np.argmax(absent))}. Pass "
                    "missing='drop' to leave them out, or missing='category' to count them."
                )
            if missing == "category" and isinstance(variable, Encoded):
                codes, labels = variable
                variable = Encoded(np.where(absent, len(labels), codes), with_missing_label(labels))
            else:
                present = ~layout.spread(side, absent)
                complete = present if complete is None else complete & present
        variables.append(type(variable)(layout.spread(side, variable[0]), variable[1]))

    n_given = len(variables[0][0])
    if complete is not None:
        variables = _keep(variables, complete, titles)
        weights = None if weights is None else weights[complete]
    if weights is not None and not weights.any():
        raise ValueError("Nothing is left to count: every complete record has weight zero.")
    (x, x_axis, x_curves), (y, y_axis, y_curves) = (
        _settle(variable, weights, title) for variable, title in zip(variables, titles, strict=True)
    )
    named = alphabet_pair(names, [x_axis.labels, y_axis.labels])
    for alphabet in named:
        warn_of_lookalikes(alphabet.labels, alphabet.name)
    alphabets = replace(named[0], bins=x_axis.bins), replace(named[1], bins=y_axis.bins)
    further = {}
    for role in extras or ():
        codes, labels = encode(columns[role].values, role)
        codes = layout.spread(role, codes)[slice(None) if complete is None else complete]
        if codes.min() < 0:
            raise ValueError(
                f"{role} is missing for {plural(np.count_nonzero(codes < 0), 'complete record')}."
            )
        further[role] = Encoded(codes, labels)
    return Records(alphabets, x, y, weights, n_given - len(x), (x_curves, y_curves), further)


def _read_variable(
    values: Values, basis: Any, title: str, side: str, smooth: bool
) -> Encoded | _Quantities:
    if not smooth and isinstance(basis, Smooth | SideInformation):
        raise ValueError(
            f"Counts need {side}_basis='categorical' or bins. Others are for decompose."
        )
    if isinstance(basis, Bins | Smooth):
        return _Quantities(read_quantities(values, title), basis)
    if basis is not None:
        return encode(values, title)

    # Floats are looked at first, before millions of distinct ones are hashed.
    if values.dtype.kind != "f" or (fraction := _first_fraction(values, title)) is None:
        encoded = encode(values, title)
        labels = encoded.labels
        if labels.inferred_type not in ("floating", "mixed-integer-float", "decimal"):
            return encoded
        if (fraction := _first_fraction(labels.array, title)) is None:
            if smooth and len(labels) > MOST_FLOAT_LEVELS:
                raise ValueError(
                    f"{title!r} holds {len(labels):,} different whole numbers as floats, so it may "
                    f"be continuous or a set of codes. Pass {side}_basis='categorical' if they are "
                    f"codes, and {side}_basis='spline' or 'bins' if they are quantities."
                )
            return encoded
    if smooth:
        return _Quantities(read_quantities(values, title), Spline())
    raise ValueError(
        f"{title!r} is continuous: it has values such as {fraction:g}. Pass {side}_basis='bins' to "
        f"count it in bins, or {side}_basis='categorical' if each value is a label."
    )


def _first_fraction(values: Values, title: str) -> float | None:
    numbers = read_quantities(values, title)
    is_fraction = np.floor(numbers) < numbers
    return numbers[np.argmax(is_fraction)] if is_fraction.any() else None


def _absent(variable: Encoded | _Quantities) -> np.ndarray | None:
    if isinstance(variable, Encoded):
        return variable.codes < 0 if variable.codes.min() < 0 else None
    return np.isnan(variable.values) if np.isnan(variable.values.min()) else None


def _keep(variables: list[Any], complete: np.ndarray, titles: list[str]) -> list[Any]:
    if not complete.any():
        raise ValueError(
            f"Nothing is left to count: each of the {plural(len(complete), 'record')} misses "
            f"{titles[0]!r} or {titles[1]!r}."
        )
    kept = [type(variable)(variable[0][complete], variable[1]) for variable in variables]
    # A label seen only beside a missing value goes too, as if the data had come clean.
    return [
        v.without_unused_labels()
        if isinstance(v, Encoded) and not isinstance(v.labels, pd.CategoricalIndex)
        else v
        for v in kept
    ]


def _settle(
    variable: Encoded | _Quantities, weights: np.ndarray | None, title: str
) -> tuple[np.ndarray, Alphabet, Continuous | None]:
    """Fit a basis to the complete records. Returns their codes or values, and their labels."""
    if isinstance(variable, Encoded):
        return variable.codes, Alphabet(title, variable.labels), None
    values, basis = variable
    data = Distribution.of(values, weights)
    if isinstance(basis, Bins):
        bins = fit_bins(basis, data, title)
        return bins.codes(values), Alphabet(title, pd.Index(bins.labels), bins=bins), None
    if len(data.values) == 1:
        raise ValueError(f"{title!r} is constant, at {values[0]:g}, so nothing can depend on it.")
    grid, mass = data.grid()
    return values, Alphabet(title, grid), Continuous(Curves.fit(basis, data), mass)
