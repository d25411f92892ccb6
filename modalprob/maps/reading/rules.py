"""The rule by which a variable's values become the levels of a table, or curves."""

from enum import Enum, IntEnum, auto
from typing import Any

import numpy as np
import pandas as pd

from modalprob_kernels.levels import CATEGORICAL, MOST_LEVELS

from ...bases.builtin import Bins, Linear, Spline, as_basis
from ...bases.distribution import default_bins
from ...inputs.columns import NUMBERS
from ...inputs.doubts import RECORDS_PER_NUMBER
from ...inputs.variables import MOST_FLOAT_LEVELS, holds_floats
from ...labels.encoding import Values
from ..features.functions import CurveBasis

FEW_RECORDS = 5
_BASIS_NAMES = ("categorical", "bins", "spline", "linear")
_DATES = ("datetime64", "datetime", "date", "time", "timedelta64", "timedelta", "period")


class Kind(Enum):
    """What a variable's values are. `DATE` includes durations."""

    REAL = auto()
    INTEGER = auto()
    BOOLEAN = auto()
    DATE = auto()
    OTHER = auto()


class Rule(IntEnum):
    """How to find a variable's levels. Rules are negative, so an array can also hold bin counts."""

    LABELS = -1
    LABELS_BY_DEFAULT = -2  # warns if the labels are too many for the records
    BINS = -3  # the cell's number of records decides how many
    BINS_BY_DEFAULT = -4  # as BINS, but a few distinct whole numbers are labels
    QUANTITY = -5  # as BINS_BY_DEFAULT, if there are enough records for those labels
    DATES_BY_DEFAULT = -6  # labels if there are enough records for them, and otherwise bins
    CURVES = -7  # with the default bins wherever levels are needed


LABEL_RULES = Rule.LABELS, Rule.LABELS_BY_DEFAULT
# A rule, a number of bins, curves, "dtype", or None for the default.
Choice = int | CurveBasis | str | None


def kind_of(values: Values) -> Kind:
    """Classify values by their dtype or, if they are objects, by their contents."""
    if isinstance(values, pd.Categorical):
        return kind_of(values.categories)
    by_code = {"f": Kind.REAL, "iu": Kind.INTEGER, "b": Kind.BOOLEAN, "mM": Kind.DATE}
    for codes, kind in by_code.items():
        if values.dtype.kind in codes:
            return kind
    inferred = pd.api.types.infer_dtype(values)
    if inferred == "boolean":
        return Kind.BOOLEAN
    if inferred in NUMBERS:
        return Kind.REAL if holds_floats(values) else Kind.INTEGER
    if inferred in _DATES:
        return Kind.DATE
    if inferred == "string":
        return Kind.OTHER
    # cftime's dates have a calendar. A column that is all missing passes too, so any basis fits.
    is_cftime = all(hasattr(value, "calendar") for value in values[~pd.isna(values)])
    return Kind.DATE if is_cftime else Kind.OTHER


def read_basis(option: str, basis: Any) -> Choice:
    """Return the rule, number of bins or curves that a basis stands for; or None or "dtype"."""
    if basis is None or (isinstance(basis, str) and basis == "dtype"):
        return basis
    is_other_name = isinstance(basis, str) and basis not in _BASIS_NAMES
    basis = None if is_other_name else as_basis(option, basis)
    if basis == "categorical":
        return Rule.LABELS
    if type(basis) in (Spline, Linear):  # a subclass may have a fit of its own
        return basis
    if not isinstance(basis, Bins) or basis.edges is not None:
        raise ValueError(
            f"In a map, {option} must be 'categorical', 'bins', 'dtype', 'spline', 'linear', "
            "Bins(n_bins=...) or Spline(...). For given edges, bin the variable with np.digitize "
            "first. Other bases are for mp.decompose."
        )
    if (basis.n_bins or 0) > MOST_LEVELS:
        raise ValueError(f"A map takes up to {MOST_LEVELS} bins; got {basis.n_bins}.")
    return basis.n_bins or Rule.BINS


def choose_rule(basis: Choice, kind: Kind, *, is_categorical: bool) -> int:
    """Return the rule for a variable, given what `read_basis` made of its basis."""
    if isinstance(basis, int):
        return basis
    if isinstance(basis, CurveBasis):
        return Rule.CURVES
    if basis == "dtype":
        is_quantity = kind in (Kind.REAL, Kind.INTEGER, Kind.DATE) and not is_categorical
        return Rule.QUANTITY if is_quantity else Rule.LABELS_BY_DEFAULT
    if kind is Kind.DATE and not is_categorical:
        return Rule.DATES_BY_DEFAULT
    return Rule.BINS_BY_DEFAULT if kind is Kind.REAL else Rule.LABELS_BY_DEFAULT


def apply_rules(rules: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each series' number of bins, and how many whole numbers still count as labels."""
    # Most batches have one rule, and this runs for each of them.
    n_bins, most_codes = default_bins(counts), np.ones(len(rules), np.int64)
    for rule in set(rules.tolist()):
        chosen = rules == rule
        if rule > 0:
            n_bins[chosen] = rule
        elif rule in LABEL_RULES:
            n_bins[chosen] = CATEGORICAL
        elif rule == Rule.BINS_BY_DEFAULT:
            most_codes[chosen] = MOST_FLOAT_LEVELS
        elif rule == Rule.QUANTITY:
            most_codes[chosen] = np.clip(counts[chosen] // FEW_RECORDS, 1, MOST_FLOAT_LEVELS)
        elif rule == Rule.DATES_BY_DEFAULT:
            repeated = np.clip(counts[chosen] // 2, 1, MOST_FLOAT_LEVELS)
            most_codes[chosen] = np.clip(
                counts[chosen] // RECORDS_PER_NUMBER, repeated, MOST_LEVELS
            )
    return n_bins, most_codes
