"""Warn of doubtful input, which could be intended but more often gives a wrong answer."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..core.messages import DataWarning, listing, plural, quote, warn
from ..labels.indexes import named_like_totals
from .records import AnyRecords, Records
from .text import FIX_STRAY_TEXT, look_like_numbers, stray_text, words_for_gaps
from .variables import MOST_FLOAT_LEVELS, Input

# Fewer records for each label than this, on average, are doubtful. The first is for numbers and
# dates, which may be quantities. The second is for other labels, which may be identifiers.
RECORDS_PER_NUMBER, _RECORDS_PER_LABEL = 10, 3
_FEWEST_RECORDS = 30
_MOST_NAMED = 30
# Records are the cells of a table if they fill this share of it, or if none repeats where chance
# would make this many do so.
_FULL_TABLE, _CHANCE_REPEATS = 0.9, 5
_GAPS_REMEDY = "Fill the gaps, or leave out the worst variables"
FILL_OR_DROP = "Fill the gaps, or drop those records first"
_REMEDIES = {
    "quantity": "Integers and dates are taken for labels: for a quantity, pass {} or 'dtype', and "
    "leave an identifier out.",
    "text": "The labels look like numbers that were read as text: convert them with "
    "pd.to_numeric, or read the file again with decimal= or na_values=.",
    "identifier": "Leave an identifier out, or pool rare labels.",
}


def check_records(inputs: Sequence[Input], records: AnyRecords) -> None:
    """Warn of dropped records, counted totals, stray text, and labels with few records each."""
    if records.n_missing and inputs[0].warns_of_gaps:
        worst = records.variables[int(np.argmax(records.n_gaps))]
        option = "" if worst.is_quantity or worst.alphabet.bins else ", or pass missing='category'"
        gaps = zip((given.title for given in inputs), records.n_gaps, strict=True)
        check_gaps(gaps, len(records), records.n_missing, _GAPS_REMEDY + option)
    for position, given, labels in _labelled_variables(inputs, records):
        if records.is_weighted and given.warns_of_totals and len(named_like_totals(labels)):
            mass = records.summary(position).mass
            if finding := describe_total(given.title, labels, mass, may_be_cut=len(inputs) > 2):
                warn(finding, DataWarning)
    for given, variable in zip(inputs, records.variables, strict=True):
        if given.basis is None:
            option = given.format_basis_argument("categorical") if any(given.option) else ""
            labels = variable.alphabet.labels
            check_stray_text(given.title, labels, option, may_be_codes=not given.allows_curves)
    suspects = with_many_labels(inputs, records)
    if suspects and not (records.is_weighted and _are_cells(inputs, records)):
        check_labels(suspects, len(records))


def text_among_numbers(labels: pd.Index) -> list[str]:
    """Return the stray text for which a column of numbers was taken for labels."""
    if labels.dtype == "category":
        return []
    if len(labels) <= MOST_FLOAT_LEVELS + 1:
        return words_for_gaps(labels)
    if not look_like_numbers(labels):
        return []
    are_ids = labels.inferred_type == "string" and labels.str.isdecimal().all()  # quick to see
    return [] if are_ids else stray_text(labels)


def check_stray_text(
    title: Any, labels: pd.Index, option: str = "", *, may_be_codes: bool = False
) -> None:
    """Warn of `text_among_numbers`, unless they `may_be_codes` and are all whole.

    `option` is the argument that asks for labels, if the call has one.
    """
    stray = text_among_numbers(labels)
    if stray and not (may_be_codes and not _has_fractions(labels)):
        warn(
            f"{quote(title)} has the text {listing(stray, 3)} among its numbers, so each of its "
            f"{len(labels):,} values is taken for a label. {FIX_STRAY_TEXT}. If labels are meant, "
            f"{f'pass {option}' if option else 'make it a categorical'}.",
            DataWarning,
        )


def _has_fractions(labels: pd.Index) -> bool:
    numbers = pd.to_numeric(labels.to_numpy(object), errors="coerce")
    return bool((np.floor(numbers) < numbers).any())


def with_many_labels(inputs: Sequence[Input], records: AnyRecords) -> list[tuple[Input, pd.Index]]:
    """Return the variables that `check_labels` should see, with their labels that have weight."""
    return [
        (given, labels[records.summary(position).mass > 0])
        for position, given, labels in _labelled_variables(inputs, records)
        if may_have_too_many_labels(given, len(labels), len(records))
    ]


def _labelled_variables(
    inputs: Sequence[Input], records: AnyRecords
) -> Iterator[tuple[int, Input, pd.Index]]:
    for position, (given, variable) in enumerate(zip(inputs, records.variables, strict=True)):
        if not (variable.is_quantity or variable.alphabet.bins or given.optional):
            yield position, given, variable.alphabet.labels


def has_too_few_records(n_labels: Any, n_records: Any, per_label: int) -> Any:
    """Say whether there are over a dozen labels with few records each. Arrays broadcast."""
    return (n_labels > MOST_FLOAT_LEVELS) & (n_records < per_label * n_labels)


def describe_total(
    title: Any, labels: pd.Index, mass: np.ndarray, *, may_be_cut: bool = False
) -> str | None:
    """Describe a label that is named like a total and has half the weight, or more if cut."""
    if len(labels) < 3 or not len(named_like_totals(heaviest := labels[[np.argmax(mass)]])):
        return None
    if not 0.49 * mass.sum() <= mass.max() <= (1 if may_be_cut else 0.51) * mass.sum():
        return None
    return (
        f"The label {listing(heaviest)} of {quote(title)} has half of the weight, like a total of "
        "the others. If it is one, leave its records out."
    )


def _are_cells(inputs: Sequence[Input], records: AnyRecords) -> bool:
    """Say whether weighted records are the cells of a table in long form, not a sample."""
    variables = [records.variables[i] for i, given in enumerate(inputs) if not given.optional]
    n_records = len(records)
    if not isinstance(records, Records):  # finding repeats would take another pass
        n_cells = math.prod(len(variable.alphabet) for variable in variables)
        return not any(variable.is_quantity for variable in variables) and 2 * n_records >= n_cells
    frame = pd.DataFrame({i: variable.values for i, variable in enumerate(variables)})
    sizes, n_distinct = frame.nunique().tolist(), n_records - int(frame.duplicated().sum())
    n_cells = math.prod(sizes)
    if n_distinct == n_records > max(sizes) and n_records**2 >= 2 * _CHANCE_REPEATS * n_cells:
        return True
    return n_distinct / _FULL_TABLE >= n_cells


def may_have_too_many_labels(given: Input, n_labels: int, n_records: int) -> bool:
    """Say, without a pass over the records, whether `check_labels` could warn of a variable."""
    is_default = given.basis is None and given.allows_curves and given.is_checked
    return is_default and _FEWEST_RECORDS <= n_records < RECORDS_PER_NUMBER * n_labels


def check_labels(variables: Sequence[tuple[Input, pd.Index]], n_records: int) -> None:
    """Warn of variables that were taken for labels by default, and have few records for each."""
    by_cause = defaultdict(list)
    for given, labels in variables:
        cause = _likely_cause(labels)
        least = _RECORDS_PER_LABEL if cause == "identifier" else RECORDS_PER_NUMBER
        if has_too_few_records(len(labels), n_records, least) and not text_among_numbers(labels):
            by_cause[cause].append((given, len(labels)))
    for cause, found in by_cause.items():
        names = ", ".join(f"{given.title!r} ({n:,} labels)" for given, n in found[:_MOST_NAMED])
        names += f" and {len(found) - _MOST_NAMED:,} more" if len(found) > _MOST_NAMED else ""
        example = found[0][0].format_basis_argument
        remedy = _REMEDIES[cause].format(example("spline"))
        warn(
            f"{n_records:,} records are too few for each label of {names}, which gives strong "
            f"modes even without any dependence. {remedy} If each value is meant as a label, pass "
            f"{example('categorical')}.",
            DataWarning,
        )


def check_classes(title: Any, labels: pd.Index, n_records: int) -> None:
    """Warn of stray text, or labels with very few records each, in a call that takes no basis."""
    is_checked = n_records >= _FEWEST_RECORDS and labels.dtype != "category"
    if text_among_numbers(labels):
        check_stray_text(title, labels)
    elif is_checked and has_too_few_records(len(labels), n_records, _RECORDS_PER_LABEL):
        warn(
            f"{n_records:,} records are too few for each label of {quote(title)} ({len(labels):,} "
            "labels), which shows a dependence even where there is none. If it is a quantity, bin "
            "it, for example with pd.qcut. If each value is meant as a label, make it a "
            "categorical.",
            DataWarning,
        )


def check_gaps(
    n_gaps: Iterable[tuple[Any, Any]], n_kept: int, n_missing: int, remedy: str = _GAPS_REMEDY
) -> None:
    """Warn if most records were dropped. `n_gaps` pairs each name with its number of gaps."""
    if n_missing <= n_kept:
        return
    gappy = sorted(((name, n) for name, n in n_gaps if n), key=lambda pair: -pair[1])
    worst = ", ".join(f"{quote(name)} ({n:,})" for name, n in gappy[:5])
    more = f" and {plural(len(gappy) - 5, 'other variable')}" if len(gappy) > 5 else ""
    warn(
        f"Only {n_kept:,} of {n_kept + n_missing:,} records are complete; the others were dropped "
        f"for gaps in {worst}{more}. {remedy}.",
        DataWarning,
    )


def _likely_cause(labels: pd.Index) -> str:
    if labels.inferred_type in ("integer", "datetime64", "timedelta64", "date", "datetime"):
        return "quantity"
    return "text" if look_like_numbers(labels) else "identifier"
