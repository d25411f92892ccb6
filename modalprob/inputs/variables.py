"""One variable of the records: encode its labels, or fit its basis."""

from __future__ import annotations

import operator
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from ..bases.builtin import Bins, Spline, check_calendar, kind_of
from ..bases.columns import Columns, Indicators, is_gap
from ..bases.curves import Curves, CustomCurves
from ..bases.distribution import Distribution, nearest_shares
from ..core.arrays import read_only
from ..core.containers import is_chunked
from ..labels.alphabet import Alphabet, Binning
from ..labels.days import are_times, to_days
from ..labels.encoding import Encoded, Values, encode
from ..labels.indexes import lookup, union
from .chunks import Chunks, Inputs, sum_delayed
from .columns import NUMBERS, as_column, as_times, check_resolution, read_quantities

Missing = Literal["drop", "raise", "category"]

# Floats that are all whole are taken for codes if they have at most this many levels.
MOST_FLOAT_LEVELS = 12
NO_CODES = np.empty(0, np.int32)


class Input(NamedTuple):
    """One variable as it was given.

    `role` is what messages call the argument, and `title` the variable. `option` is the text round
    its basis in a call, and empty if the call takes none. An `optional` variable may be missing in
    a kept record. Without `allows_curves` it is to be counted, so it needs labels or bins.
    `is_checked` is False where the caller expects many rare labels. A caller that itself looks for
    totals, or reports gaps, turns off `warns_of_totals` or `warns_of_gaps`. Integer-valued floats
    with over a dozen levels are an error by default. They are a quantity if `prefers_quantity` is
    True, and else categorical if `asks_of_whole_floats` is False. If `stays_raw` is True, a
    quantity in memory is not given the default spline. If `may_be_blank` is True, a variable that
    is missing throughout gets an empty alphabet instead of an error.
    """

    data: Any
    role: str
    title: str
    basis: Any = "categorical"
    option: tuple[str, str] = ("", "")
    optional: bool = False
    allows_curves: bool = True
    is_checked: bool = True
    warns_of_totals: bool = True
    warns_of_gaps: bool = True
    asks_of_whole_floats: bool = True
    prefers_quantity: bool = False
    stays_raw: bool = False
    may_be_blank: bool = False

    @property
    def needs_basis(self) -> bool:
        """Whether a basis is to be fitted, if this is a quantity."""
        return not (self.stays_raw and self.basis in (None, Spline()))

    def format_basis_argument(self, basis: str) -> str:
        """Spell out how to ask for a basis."""
        return repr(basis).join(self.option)


@dataclass(frozen=True, eq=False)
class Tally:
    """Labels, and the weight of each."""

    labels: pd.Index
    mass: np.ndarray

    def __add__(self, other: Tally) -> Tally:
        if self.labels.empty or other.labels.empty:
            return other if self.labels.empty else self
        labels = union(self.labels, other.labels)
        mass = np.bincount(lookup(labels, other.labels), other.mass, len(labels))
        mass[lookup(labels, self.labels)] += self.mass
        return Tally(labels, mass)


@dataclass(frozen=True, eq=False)
class Variable:
    """A value for each record: a code into the alphabet, a quantity, or a vector of quantities.

    −1 and NaN are missing. Once its basis is fitted, a quantity has become codes of bins, or has
    `curves`. Its alphabet is then a grid of quantiles, with `grid_mass` nearest to each. `basis`
    chose the curves.
    """

    values: np.ndarray
    alphabet: Alphabet
    curves: Curves | None = None
    grid_mass: np.ndarray | None = None
    basis: Any = None

    @property
    def is_quantity(self) -> bool:
        """Whether the values are numbers rather than codes."""
        return self.values.dtype.kind == "f"

    @property
    def columns(self) -> Columns:
        """What the variable expands to: its curves, or the indicators of its labels."""
        return self.curves or Indicators(len(self.alphabet))

    @property
    def is_smooth(self) -> bool:
        """Whether it expands to anything but indicators."""
        return not self.columns.are_indicators

    def gaps(self) -> np.ndarray | None:
        """Mark the missing values, if there are any."""
        least = self.values.min()
        has_gaps = np.isnan(least) if self.is_quantity else least < 0
        return is_gap(self.values) if has_gaps else None

    def summary(self, weights: np.ndarray | None) -> Any:
        """Return the `Tally` of the codes, or the `Distribution` of the quantities."""
        if not self.is_quantity:
            mass = np.bincount(self.values + 1, weights, len(self.alphabet) + 1)[1:]
            return Tally(self.alphabet.labels, mass.astype(float))
        known: Any = ~np.isnan(self.values) if np.isnan(self.values).any() else slice(None)
        data = Distribution.of(self.values[known], None if weights is None else weights[known])
        labels = self.alphabet.labels
        return replace(data, times=labels[:1]) if are_times(labels) else data

    def with_values(self, values: np.ndarray) -> Variable:
        """Return the same variable with other values. Quantities go into its bins, if any."""
        if values.dtype.kind == "f" and not self.is_quantity:
            bins = self.alphabet.bins  # without any, the quantity is constant
            codes = np.int32(0) if bins is None else bins.codes(values)
            values = np.where(np.isnan(values), np.int32(-1), codes)
        return replace(self, values=values)

    def with_labels(self, encoded: Encoded) -> Variable:
        """Return a variable of the same name with other codes and labels."""
        return Variable(encoded.codes, Alphabet(self.alphabet.name, encoded.labels))

    def reweighted(self, weights: np.ndarray) -> Variable:
        """Recompute `grid_mass` for other weights."""
        if not self.is_smooth or self.values.ndim > 1:
            return self
        grid, known = self.alphabet.numbers(), ~np.isnan(self.values)
        return replace(self, grid_mass=nearest_shares(grid, self.values[known], weights[known]))


def read_variable(values: Values, given: Input) -> Variable:
    """Read labels or quantities, as the basis asks. By default, fractions are quantities."""
    kind, title = kind_of(given.basis), given.title
    if not given.allows_curves and kind not in ("labels", "bins"):
        raise ValueError(
            f"Counting supports the bases 'categorical' and 'bins', but {title!r} has "
            f"{type(given.basis).__name__}. Use mp.decompose for other bases."
        )
    if kind in ("labels", "side information"):
        encoded = encode(values, title) if given.basis is not None else _as_labels(values, given)
        if encoded is not None:
            return Variable(encoded.codes, Alphabet(title, encoded.labels))
    if kind != "bins" and (times := as_times(values)) is not None:
        return Variable(to_days(times), Alphabet(title, times.dropna()[:1]))
    return Variable(read_quantities(values, title), Alphabet(title, pd.Index([])))


def with_basis_by_dtype(given: Input) -> Input:
    """Read the basis "dtype": numbers, dates and durations are quantities, and the rest labels."""
    if given.basis != "dtype":
        return given
    data = {given.role: given.data}
    if not is_chunked(given.data):
        is_quantity = _kinds_in(data) == {"quantities"}
    elif _hides_its_type(given.data.dtype):
        is_quantity = sum_delayed(Chunks(data).map(_kinds_in), operator.or_) == {"quantities"}
    else:
        is_quantity = given.data.dtype.kind in "iufmM"
    basis = Spline() if given.allows_curves else Bins()
    return given._replace(basis=basis if is_quantity else None)


def _hides_its_type(dtype: Any) -> bool:
    """Say whether the dtype is too vague to tell dates and decimals from labels."""
    return dtype.kind == "O" and not isinstance(dtype, pd.StringDtype | pd.CategoricalDtype)


def _kinds_in(chunk: Inputs) -> set[str]:
    """Say whether one variable holds "quantities" or "labels" by type; neither, if only gaps."""
    ((role, data),) = chunk.items()
    values = as_column(data, role).values
    if (kind := pd.api.types.infer_dtype(values)) == "empty":
        return set()
    is_number = kind in NUMBERS and kind != "boolean"
    return {"quantities" if is_number or as_times(values) is not None else "labels"}


def fit_basis(given: Input, data: Distribution) -> Variable:
    """Fit the basis of a quantity, which is a spline by default. The result has no values yet."""
    basis, title = Spline() if given.basis is None else given.basis, given.title
    if len(data.values) == 0:
        if given.may_be_blank:
            return Variable(NO_CODES, Alphabet(title, pd.Index([])))
        raise ValueError(f"{title!r} is missing in every record.")
    if len(data.values) == 1:
        check_resolution(given.data, title, given.format_basis_argument("categorical"))
    if len(data.values) == 1 and kind_of(basis) == "curves":
        return Variable(NO_CODES, Alphabet(title, data.as_labels(data.values)))  # as if a label
    counts = data.mass / (data.mass.sum() / data.n_records)
    check_calendar(basis, data.times, repr(title))
    try:
        fitted = deepcopy(basis).fit(read_only(data.values), counts)
    except ValueError as error:
        raise ValueError(f"The basis of {title!r} cannot be fitted. {error}") from error
    if isinstance(fitted, Binning):  # then a table of counts will do
        return Variable(NO_CODES, Alphabet(title, pd.Index(fitted.labels), bins=fitted))
    curves = fitted if isinstance(fitted, Curves) else CustomCurves.of(fitted, data)
    grid = data.grid()
    alphabet = Alphabet(title, data.as_labels(grid))
    mass = nearest_shares(grid, data.values, data.mass)
    return Variable(np.empty(0), alphabet, curves, mass, deepcopy(basis))


def are_codes(levels: pd.Index, given: Input) -> bool:
    """Say whether integer-valued floats are labels. Raise if the user has to decide."""
    if len(levels) <= MOST_FLOAT_LEVELS or not given.allows_curves:
        return True
    if given.asks_of_whole_floats and not given.prefers_quantity:
        as_codes, as_curves = map(given.format_basis_argument, ("categorical", "spline"))
        raise ValueError(
            f"{given.title!r} holds {len(levels):,} different whole numbers as floats, so it may "
            f"be continuous or a set of codes. Pass {as_codes} if they are codes, and {as_curves} "
            "or 'bins' if they are quantities."
        )
    return not given.prefers_quantity


def _as_labels(values: Values, given: Input) -> Encoded | None:
    """Encode a variable for which no basis was asked, unless it is continuous."""
    # Floats are looked at first, before millions of distinct ones are hashed.
    fraction = _first_fraction(values, given.title) if values.dtype.kind == "f" else None
    if fraction is None:
        encoded = encode(values, given.title)
        if not holds_floats(encoded.labels):
            return encoded
        fraction = _first_fraction(as_column(encoded.labels, given.title).values, given.title)
        if fraction is None:
            return encoded if are_codes(encoded.labels, given) else None
    if given.allows_curves:
        return None
    remedy = "Bin it, for example with pd.qcut, or make it a categorical"
    if any(given.option):
        as_bins, as_codes = map(given.format_basis_argument, ("bins", "categorical"))
        remedy = f"Pass {as_bins} to count it in bins, or {as_codes}"
    raise ValueError(
        f"{given.title!r} is continuous: it has values such as {fraction:g}. {remedy} if each "
        "value is a label."
    )


def holds_floats(labels: pd.Index | Values) -> bool:
    """Say whether labels are of a type that a quantity would have."""
    return pd.api.types.infer_dtype(labels) in ("floating", "mixed-integer-float", "decimal")


def _first_fraction(values: Values, title: str) -> float | None:
    """Return a value that shows numbers to be continuous. A constant is a label, like any other."""
    numbers = read_quantities(values, title)
    is_fraction = np.floor(numbers) < numbers
    if not is_fraction.any():
        return None
    fraction = numbers[np.argmax(is_fraction)]
    return fraction if (numbers > fraction).any() or (numbers < fraction).any() else None
