"""Paired records: check them and encode them."""

from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from ..core.arguments import check_choice
from ..core.messages import plural
from .alphabet import Alphabet, alphabet_pair
from .encoding import Encoded, Values, as_column, encode
from .labels import warn_of_lookalikes, with_missing_label
from .layout import Layout, as_floats, name_of, place, read_weights

Missing = Literal["drop", "raise", "category"]
Basis = Literal["categorical"] | None


class Records(NamedTuple):
    """Complete records, as codes into two alphabets."""

    alphabets: tuple[Alphabet, Alphabet]
    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None
    n_missing: int


def read_records(
    x: Any,
    y: Any,
    *,
    weights: Any,
    missing: Missing,
    bases: tuple[Basis, Basis],
    most_float_levels: int | None = None,
) -> Records:
    """Encode two variables, and deal with missing values.

    Floats that are all whole pass as codes, unless they have more than `most_float_levels` levels.
    """
    check_choice("missing", missing, ("drop", "raise", "category"))
    inputs = {"x": x, "y": y} if weights is None else {"x": x, "y": y, "weights": weights}
    columns = {role: as_column(data, role) for role, data in inputs.items()}
    layout = Layout(inputs, columns)
    if weights is not None:
        weights = layout.spread("weights", read_weights(columns["weights"], inputs["weights"]))

    names = [name_of(x), name_of(y)]
    titles = [side if name is None else str(name) for name, side in zip(names, "xy", strict=True)]
    variables = []
    for side, title, basis in zip("xy", titles, bases, strict=True):
        check_choice(f"{side}_basis", basis, (None, "categorical"))
        values = columns[side].values
        if basis is None and values.dtype.kind == "f":
            _check_whole(values, title, side)  # before millions of distinct floats are hashed
        codes, labels = encode(values, title)
        if basis is None:
            _check_float_labels(labels, title, side, most_float_levels)
        if missing == "raise" and codes.min() < 0:
            raise ValueError(
                f"{title!r} has {plural(np.count_nonzero(codes < 0), 'missing value')}, the first "
                f"at {place(inputs[side], columns[side], np.argmax(codes < 0))}. Pass "
                "missing='drop' to leave those records out, or missing='category' to count them."
            )
        if missing == "category" and codes.min() < 0:
            codes, labels = np.where(codes < 0, len(labels), codes), with_missing_label(labels)
        variables.append(Encoded(layout.spread(side, codes), labels))

    n_given = len(variables[0].codes)
    if any(variable.codes.min() < 0 for variable in variables):
        variables, weights = _drop_incomplete(variables, weights, titles)
    if weights is not None and not weights.any():
        raise ValueError("Nothing is left to count: every complete record has weight zero.")
    alphabets = alphabet_pair(names, [variable.labels for variable in variables])
    for alphabet in alphabets:
        warn_of_lookalikes(alphabet.labels, alphabet.name)
    x_codes, y_codes = (variable.codes for variable in variables)
    return Records(alphabets, x_codes, y_codes, weights, n_given - len(x_codes))


def _check_whole(values: Values, title: str, side: str) -> None:
    numbers = as_floats(values)
    if np.isinf(numbers).any():
        raise ValueError(f"{title!r} has infinite values. Replace them with NaN to drop them.")
    fractional = np.floor(numbers) < numbers
    if fractional.any():
        raise ValueError(
            f"{title!r} is continuous: it has values such as {numbers[np.argmax(fractional)]:g}. "
            f"Bin it first, for example with pd.qcut, or pass {side}_basis='categorical' if each "
            "value is a label."
        )


def _check_float_labels(labels: pd.Index, title: str, side: str, most: int | None) -> None:
    if labels.inferred_type not in ("floating", "mixed-integer-float"):
        return
    _check_whole(labels.array, title, side)
    if most is not None and len(labels) > most:
        raise ValueError(
            f"{title!r} holds {len(labels):,} different whole numbers as floats, so it may be "
            f"continuous or a set of codes. Pass {side}_basis='categorical' if they are codes; "
            "otherwise bin it first, for example with pd.qcut."
        )


def _drop_incomplete(
    variables: list[Encoded], weights: np.ndarray | None, titles: list[str]
) -> tuple[list[Encoded], np.ndarray | None]:
    complete = (variables[0].codes >= 0) & (variables[1].codes >= 0)
    if not complete.any():
        raise ValueError(
            f"Nothing is left to count: each of the {plural(len(complete), 'record')} misses "
            f"{titles[0]!r} or {titles[1]!r}."
        )
    kept = [Encoded(codes[complete], labels) for codes, labels in variables]
    # A label seen only beside a missing value goes too, as if the data had come clean.
    kept = [
        v if isinstance(v.labels, pd.CategoricalIndex) else v.without_unused_labels() for v in kept
    ]
    return kept, None if weights is None else weights[complete]
