"""The check of doubtful input: what could be meant, but more often gives a wrong answer."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from ..core.messages import DataWarning, listing, plural, quote, warn
from ..labels.indexes import named_like_totals
from .records import AnyRecords
from .variables import MOST_FLOAT_LEVELS, Input

# Labels are doubted if they have fewer records each than this, on average: numbers and dates, which
# may be quantities, and other labels, which may be identifiers.
_RECORDS_PER_NUMBER, _RECORDS_PER_LABEL = 10, 3
_FEWEST_RECORDS = 30
_LABELS_EXAMINED = 200
_MOST_NAMED = 30
_REMEDIES = {
    "quantity": "Integers and dates are taken for labels: for a quantity, pass {} or 'dtype', and "
    "leave an identifier out.",
    "text": "The labels look like numbers that were read as text: convert them with "
    "pd.to_numeric, or give the reader decimal= or na_values=.",
    "identifier": "Leave an identifier out, or pool rare labels.",
}
_NUMBER_AS_TEXT = re.compile(r"\s*[-+−]?[$€£]?\s?\d[\d.,' \xa0]*(e[-+]?\d+)?\s?[%$€£]?\s*", re.I)


def check_records(inputs: Sequence[Input], records: AnyRecords) -> None:
    """Warn of dropped records, of labels that have few records each, and of counted totals."""
    n_records, doubted = len(records), []
    if records.n_missing:
        n_gaps = dict(zip((given.title for given in inputs), records.n_gaps, strict=True))
        check_gaps(n_gaps, n_records, records.n_missing, ", or pass missing='category'")
    are_cells = False
    if records.is_weighted:  # then the records may be the cells of a table, with their counts
        n_cells = math.prod(len(variable.alphabet) for variable in records.variables)
        are_cells = len(inputs) == 2 and 2 * n_records >= n_cells
        n_records = max(n_records, round(records.total)) if records.total % 1 == 0 else n_records
    for position, (given, variable) in enumerate(zip(inputs, records.variables, strict=True)):
        if variable.curves or variable.alphabet.bins or given.optional:
            continue
        labels = variable.alphabet.labels
        if not are_cells and may_have_too_many_labels(given, len(labels), n_records):
            doubted.append((given, labels[records.summary(position).mass > 0]))
        named: Any = named_like_totals(labels) if records.is_weighted and len(inputs) > 2 else []
        if len(named) and records.summary(position).mass[named].max() >= 0.49 * records.total:
            warn(
                f"The label {listing(labels[named])} of {given.title!r} has half of the weight, "
                "like a total of the others. If it is one, leave its records out.",
                DataWarning,
            )
    check_labels(doubted, n_records)


def may_have_too_many_labels(given: Input, n_labels: int, n_records: int) -> bool:
    """Say, without a pass over the records, whether `check_labels` could warn of a variable."""
    is_default = given.basis is None and given.allows_curves and given.is_checked
    return is_default and _FEWEST_RECORDS <= n_records < _RECORDS_PER_NUMBER * n_labels


def check_labels(variables: Sequence[tuple[Input, pd.Index]], n_records: int) -> None:
    """Warn of variables that were taken for labels by default, and have few records for each."""
    by_cause = defaultdict(list)
    for given, labels in variables:
        cause = _likely_cause(labels)
        least = _RECORDS_PER_LABEL if cause == "identifier" else _RECORDS_PER_NUMBER
        if len(labels) > MOST_FLOAT_LEVELS and n_records < least * len(labels):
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


def check_gaps(n_gaps: Mapping[Any, Any], n_kept: int, n_missing: int, remedy: str = "") -> None:
    """Warn if most records were dropped, and name the variables that have the most gaps."""
    if n_missing <= n_kept:
        return
    names = sorted((name for name in n_gaps if n_gaps[name]), key=lambda name: -n_gaps[name])
    worst = ", ".join(f"{quote(name)} ({n_gaps[name]:,})" for name in names[:5])
    more = f" and {plural(len(names) - 5, 'other variable')}" if len(names) > 5 else ""
    warn(
        f"Only {n_kept:,} of {n_kept + n_missing:,} records are complete; the others were dropped "
        f"for gaps in {worst}{more}. Fill the gaps, or leave out the worst variables{remedy}.",
        DataWarning,
    )


def _likely_cause(labels: pd.Index) -> str:
    if labels.inferred_type in ("integer", "datetime64", "timedelta64", "date", "datetime"):
        return "quantity"
    some = labels[:: len(labels) // _LABELS_EXAMINED + 1]
    matches = [isinstance(label, str) and _NUMBER_AS_TEXT.fullmatch(label) for label in some]
    return "text" if sum(map(bool, matches)) >= 0.8 * len(some) else "identifier"
