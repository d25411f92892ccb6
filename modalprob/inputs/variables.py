"""The variables of a set of records: encode them, or fit their bases, and drop what is missing."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
import pandas as pd

from ..bases.builtin import Bins, SideInformation, Smooth, Spline
from ..bases.distribution import Curves, Distribution, fit_bins
from ..core.arguments import check_choice
from ..core.lazy import as_pandas
from ..core.messages import plural
from ..labels.alphabet import Alphabet
from ..labels.encoding import Encoded, Values, as_column, encode
from ..labels.indexes import with_missing_label
from .layout import Layout, place, read_quantities, read_weights

Missing = Literal["drop", "raise", "category"]

# Floats that are all whole are taken for codes if they have at most this many levels.
MOST_FLOAT_LEVELS = 12


class Input(NamedTuple):
    """One variable as it was given.

    `role` is what messages call the argument, and `title` the variable. `option` is the text round
    its basis in a call, and empty if the call takes none. An `optional` variable may be missing in
    a kept record.
    """

    data: Any
    role: str
    title: str
    basis: Any
    option: tuple[str, str] = ("", "")
    optional: bool = False

    def passing(self, basis: str) -> str:
        """Spell out how to ask for a basis."""
        return repr(basis).join(self.option)


class Continuous(NamedTuple):
    """The curves of a smooth variable, and the mass at each point of its grid."""

    curves: Curves
    mass: np.ndarray


class Variable(NamedTuple):
    """Codes into an alphabet; or, if `continuous`, values and a grid. −1 and NaN are missing."""

    values: np.ndarray
    alphabet: Alphabet
    continuous: Continuous | None

    def holding(self, quantities: np.ndarray) -> "Variable":
        """Give a fitted basis its values."""
        if (bins := self.alphabet.bins) is not None:
            quantities = np.where(np.isnan(quantities), np.int32(-1), bins.codes(quantities))
        return self._replace(values=quantities)


class Variables(NamedTuple):
    """The complete records, and how many others there were."""

    variables: list[Variable]
    weights: np.ndarray | None
    n_missing: int


class _Quantities(NamedTuple):
    values: np.ndarray
    basis: Bins | Smooth


def read_variables(
    inputs: Sequence[Input], weights: Any, missing: Missing, *, smooth: bool
) -> Variables:
    """Line the inputs up, and read each.

    With `smooth`, fractions get splines by default, and many whole floats are ambiguous. Without
    it, fractions need bins, and whole floats are codes.
    """
    check_choice("missing", missing, get_args(Missing))
    read, weights, n_missing = complete_records(inputs, weights, missing, smooth=smooth)
    n = len(read[0][0])
    blank = [] if n else [own for own in inputs if not own.optional and _is_blank(own)]
    check_something_left(blank[:1] or inputs, n, n_missing, weights is None or weights.any())
    variables = [
        Variable(v.codes, Alphabet(own.title, v.labels), None)
        if isinstance(v, Encoded)
        else fit_quantity(v.basis, distribution_of(v.values, weights, own), own.title).holding(
            v.values
        )
        for v, own in zip(read, inputs, strict=True)
    ]
    return Variables(variables, weights, n_missing)


def complete_records(
    inputs: Sequence[Input], weights: Any, missing: Missing, *, smooth: bool
) -> tuple[list[Any], np.ndarray | None, int]:
    """Return the complete records' codes or quantities and weights, and the number of others."""
    given = {own.role: as_pandas(own.data) for own in inputs}
    given |= {} if weights is None else {"weights": (weights := as_pandas(weights))}
    columns = {role: as_column(data, role) for role, data in given.items()}
    layout = Layout(given, columns)
    if weights is not None:
        weights = layout.spread("weights", read_weights(columns["weights"], weights))

    read: list[Any] = []
    complete = None
    for own in inputs:
        variable = _read(columns[own.role].values, own, smooth)
        if (absent := _absent(variable)) is not None and not own.optional:
            if missing == "raise":
                raise ValueError(
                    f"{own.title!r} has {plural(np.count_nonzero(absent), 'missing value')}, the "
                    f"first at {place(given[own.role], columns[own.role], np.argmax(absent))}. "
                    "Pass missing='drop' to leave them out, or missing='category' to count them."
                )
            if missing == "category" and isinstance(variable, Encoded):
                codes, labels = variable
                variable = Encoded(np.where(absent, len(labels), codes), with_missing_label(labels))
            else:
                present = ~layout.spread(own.role, absent)
                complete = present if complete is None else complete & present
        read.append(type(variable)(layout.spread(own.role, variable[0]), variable[1]))

    n_given = len(read[0][0])
    if complete is not None:
        read, weights = _keep(read, complete), None if weights is None else weights[complete]
    return read, weights, n_given - len(read[0][0])


def check_something_left(inputs: Sequence[Input], n: int, n_missing: int, has_weight: Any) -> None:
    """Refuse records that are all incomplete, or all weightless."""
    if n == 0:
        titles = [repr(own.title) for own in inputs if not own.optional]
        raise ValueError(
            f"Nothing is left to count: each of the {plural(n_missing, 'record')} misses "
            f"{' or '.join(titles) if len(titles) <= 2 else 'some variable'}."
        )
    if not has_weight:
        raise ValueError("Nothing is left to count: every complete record has weight zero.")


def _is_blank(own: Input) -> bool:
    values = as_column(own.data, own.role).values
    return not isinstance(values, pd.MultiIndex) and bool(pd.isna(values).all())


def _read(values: Values, own: Input, smooth: bool) -> Encoded | _Quantities:
    basis, title = own.basis, own.title
    if not smooth and isinstance(basis, Smooth | SideInformation):
        raise ValueError(
            f"Counts need {own.passing('categorical')} or bins. Others are for decompose."
        )
    if isinstance(basis, Bins | Smooth):
        return _Quantities(read_quantities(values, title), basis)
    if basis is not None:
        return encode(values, title)

    # Floats are looked at first, before millions of distinct ones are hashed.
    if values.dtype.kind != "f" or (fraction := _first_fraction(values, title)) is None:
        encoded = encode(values, title)
        labels = encoded.labels
        if not holds_floats(labels):
            return encoded
        if (fraction := _first_fraction(as_column(labels, title).values, title)) is None:
            if smooth:
                check_few_floats(labels, own)
            return encoded
    if smooth:
        return _Quantities(read_quantities(values, title), Spline())
    remedy = (
        f"Pass {own.passing('bins')} to count it in bins, or {own.passing('categorical')}"
        if any(own.option)
        else "Bin it, for example with pd.qcut, or make it a categorical"
    )
    raise ValueError(
        f"{title!r} is continuous: it has values such as {fraction:g}. {remedy} if each value is "
        "a label."
    )


def holds_floats(labels: pd.Index) -> bool:
    """Say whether labels are of a type that a quantity would have."""
    return labels.inferred_type in ("floating", "mixed-integer-float", "decimal")


def check_few_floats(labels: pd.Index, own: Input) -> None:
    """Refuse to guess what many whole floats are."""
    if len(labels) > MOST_FLOAT_LEVELS:
        raise ValueError(
            f"{own.title!r} holds {len(labels):,} different whole numbers as floats, so it may be "
            f"continuous or a set of codes. Pass {own.passing('categorical')} if they are codes, "
            f"and {own.passing('spline')} or 'bins' if they are quantities."
        )


def _first_fraction(values: Values, title: str) -> float | None:
    numbers = read_quantities(values, title)
    is_fraction = np.floor(numbers) < numbers
    return numbers[np.argmax(is_fraction)] if is_fraction.any() else None


def _absent(variable: Encoded | _Quantities) -> np.ndarray | None:
    if isinstance(variable, Encoded):
        return variable.codes < 0 if variable.codes.min() < 0 else None
    return np.isnan(variable.values) if np.isnan(variable.values.min()) else None


def _keep(variables: list[Any], complete: np.ndarray) -> list[Any]:
    kept = [type(variable)(variable[0][complete], variable[1]) for variable in variables]
    # A label seen only beside a missing value goes too, as if the data had come clean.
    return [
        v.without_unused_labels()
        if isinstance(v, Encoded) and not isinstance(v.labels, pd.CategoricalIndex)
        else v
        for v in kept
    ]


def distribution_of(values: np.ndarray, weights: np.ndarray | None, own: Input) -> Distribution:
    """Sum up the quantities of complete records."""
    known: Any = ~np.isnan(values) if own.optional else slice(None)
    return Distribution.of(values[known], None if weights is None else weights[known])


def fit_quantity(basis: Bins | Smooth, data: Distribution, title: str) -> Variable:
    """Fit a basis. The variable holds no values yet."""
    if len(data.values) == 0:
        raise ValueError(f"{title!r} is missing in every record.")
    if isinstance(basis, Bins):
        bins = fit_bins(basis, data, title)
        return Variable(np.empty(0), Alphabet(title, pd.Index(bins.labels), bins=bins), None)
    if len(data.values) == 1:
        raise ValueError(
            f"{title!r} is constant, at {data.values[0]:g}, so nothing can depend on it."
        )
    grid, mass = data.grid()
    return Variable(np.empty(0), Alphabet(title, grid), Continuous(Curves.fit(basis, data), mass))
