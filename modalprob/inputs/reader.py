"""Read records: line the inputs up, drop what is incomplete, and fit the bases."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, get_args

import numpy as np
import pandas as pd

from ..bases.builtin import Spline
from ..bases.distribution import Distribution
from ..core.arguments import check_choice
from ..core.containers import is_chunked
from ..core.messages import plural
from ..labels.alphabet import Alphabet
from ..labels.encoding import Encoded
from ..labels.indexes import with_missing_label
from .chunks import Chunks, Inputs, sum_delayed
from .columns import as_column, describe_position, read_quantities, read_weights
from .doubts import check_records
from .features import shaped_like
from .layout import Layout
from .origin import Origin
from .records import AnyRecords, Census, ChunkedRecords, Records, read_then
from .variables import (
    NO_CODES,
    Input,
    Missing,
    Variable,
    are_codes,
    fit_basis,
    holds_floats,
    read_variable,
    with_basis_by_dtype,
)

# Of a chunk's whole floats, this many are enough to tell codes from quantities.
_LEVELS_KEPT = 1000


def read_records(inputs: Sequence[Input], weights: Any, missing: Missing) -> AnyRecords:
    """Read some variables of the same records, leaving them with Dask if it holds any."""
    if is_chunked(weights, *(given.data for given in inputs)):
        return _read_chunked(inputs, weights, missing)
    return read_in_memory(inputs, weights, missing)


def read_in_memory(inputs: Sequence[Input], weights: Any, missing: Missing) -> Records[Variable]:
    """Do as `read_records`, but load what Dask holds."""
    check_choice("missing", missing, get_args(Missing))
    inputs = list(map(with_basis_by_dtype, inputs))
    data = {given.role: given.data for given in inputs} | {"weights": weights}
    records = _complete_records(inputs, missing, data)
    blank = [] if len(records) else [g for g in inputs if not g.optional and _is_blank(g)]
    has_weight = records.weights is None or bool(records.weights.any())
    _check_any_left(blank[:1] or inputs, len(records), records.n_missing, has_weight)
    variables = [
        fit_basis(given, raw.summary(records.weights)).with_values(raw.values)
        if raw.is_quantity and given.needs_basis
        else raw
        for given, raw in zip(inputs, records.variables, strict=True)
    ]
    records = replace(records, variables=variables)
    check_records(inputs, records)
    return records


def take_census(chunks: Chunks, read: Callable[[Inputs], Records[Any]]) -> Census:
    """Make the first pass over chunks, each of which `read` turns into records."""
    return sum_delayed(chunks.map(partial(read_then, read, Census.of)))


def _complete_records(inputs: Sequence[Input], missing: Missing, data: Inputs) -> Records[Variable]:
    """Read the `data` under each input's role. No basis is fitted yet."""
    layout = Layout(data, [given.role for given in inputs if given.basis in (None, "categorical")])
    weights, variables, is_complete = layout.weights(), [], None
    n_gaps = np.zeros(len(inputs), int)
    for position, given in enumerate(inputs):
        variable = read_variable(layout.columns[given.role].values, given)
        if not given.optional and (gaps := variable.gaps()) is not None:
            if missing == "raise":
                where = describe_position(layout.inputs[given.role], np.argmax(gaps))
                raise ValueError(
                    f"{given.title!r} has {plural(np.count_nonzero(gaps), 'missing value')}, the "
                    f"first at {where}. Pass missing='drop' to leave them out, or "
                    "missing='category' to count them."
                )
            if missing == "category" and not variable.is_quantity:
                labels = variable.alphabet.labels
                codes = np.where(gaps, len(labels), variable.values)
                variable = variable.with_labels(Encoded(codes, with_missing_label(labels)))
            else:
                is_present = ~layout.spread(given.role, gaps)
                n_gaps[position] = len(is_present) - np.count_nonzero(is_present)
                is_complete = is_present if is_complete is None else is_complete & is_present
        variables.append(variable.with_values(layout.spread(given.role, variable.values)))
    records = Records(variables, weights, origin=Origin(layout.template(), layout.shape))
    if is_complete is None:
        return records
    kept = records.select(is_complete)
    variables = list(map(without_unused_labels, kept.variables))
    return replace(kept, variables=variables, n_missing=len(records) - len(kept), n_gaps=n_gaps)


def without_unused_labels(variable: Variable) -> Variable:
    """Remove the labels that occur only in dropped records."""
    labels = variable.alphabet.labels
    if variable.is_quantity or isinstance(labels, pd.CategoricalIndex):
        return variable
    return variable.with_labels(Encoded(variable.values, labels).without_unused_labels())


def _check_any_left(inputs: Sequence[Input], n: int, n_missing: int, has_weight: bool) -> None:
    if n == 0:
        titles = [repr(given.title) for given in inputs if not given.optional]
        raise ValueError(
            f"Nothing is left to count: each of the {plural(n_missing, 'record')} is missing "
            f"{' or '.join(titles) if len(titles) <= 2 else 'some variable'}."
        )
    if not has_weight:
        raise ValueError("Nothing is left to count: every complete record has weight zero.")


def _is_blank(given: Input) -> bool:
    values = as_column(given.data, given.role).values
    return not isinstance(values, pd.MultiIndex) and bool(pd.isna(values).all())


def _read_chunked(inputs: Sequence[Input], weights: Any, missing: Missing) -> AnyRecords:
    check_choice("missing", missing, get_args(Missing))
    inputs = list(map(with_basis_by_dtype, inputs))
    if weights is not None and not is_chunked(weights):
        # Whether a negative weight is rounding error depends on the largest one in any chunk.
        values = read_weights(weights).reshape(as_column(weights, "weights").shape)
        weights = shaped_like(weights, values)
    data = {given.role: given.data for given in inputs}
    chunks = Chunks(data if weights is None else data | {"weights": weights})
    decided = _with_default_bases(inputs)
    read = partial(_complete_records, [given._replace(data=None) for given in decided], missing)
    census = take_census(chunks, read)
    sample = census.sample
    _check_any_left(inputs, sample.n_records or 0, sample.n_missing, census.total > 0)
    variables, summaries = zip(*map(_fitted, inputs, decided, census.summaries), strict=True)
    load = partial(_load_chunk, read, variables)
    records = ChunkedRecords(variables, replace(census, summaries=summaries), chunks, load)
    check_records(inputs, records)
    return records


def _fitted(asked: Input, decided: Input, summary: Any) -> tuple[Variable, Any]:
    """Fit a variable from its summary. Return it without values, and its updated summary."""
    if isinstance(summary, Distribution):
        variable = fit_basis(decided, summary)
        if not variable.is_smooth:
            summary = variable.with_values(summary.values).summary(summary.mass)
        return variable, summary
    if asked.basis != decided.basis and not _is_float(asked) and holds_floats(summary.labels):
        raise ValueError(
            f"{asked.title!r} holds numbers as objects, so it may be continuous or a set of codes. "
            f"Convert it to floats, or pass {asked.format_basis_argument('categorical')}."
        )
    return Variable(NO_CODES, Alphabet(asked.title, summary.labels)), summary


def _load_chunk(read: Callable[[Inputs], Any], fitted: Sequence[Variable], chunk: Inputs) -> Any:
    records, variables = read(chunk), []
    for raw, variable in zip(records.variables, fitted, strict=True):
        values = raw.values
        if len(values) and not raw.is_quantity:
            remedy = (
                "The records changed between two passes over them. Dask must give the same records "
                "each time: fix any random seeds, or call persist() first."
            )
            positions = variable.alphabet.require(raw.alphabet.labels, remedy)
            values = np.append(positions, -1).astype(np.int32)[values]
        variables.append(variable.with_values(values))
    return replace(records, variables=variables)


def _is_float(given: Input) -> bool:
    if is_chunked(given.data):
        return pd.api.types.is_float_dtype(getattr(given.data, "dtype", None))
    values = as_column(given.data, given.role).values
    return values.dtype.kind == "f" or holds_floats(values)


def _with_default_bases(inputs: Sequence[Input]) -> list[Input]:
    """Choose each default basis from all chunks, since one chunk may hold only whole numbers."""
    undecided = [given for given in inputs if given.basis is None and given.allows_curves]
    floats = {given.role: given.data for given in undecided if _is_float(given)}
    levels = sum_delayed(Chunks(floats).map(_some_levels), _pooled_levels) if floats else {}
    bases: dict[str, Any] = {}
    for given in undecided:
        values = levels.get(given.role, np.empty(0))
        is_quantity = (values % 1).any() or not are_codes(pd.Index(values), given)
        bases[given.role] = Spline() if is_quantity else "categorical"
    return [given._replace(basis=bases.get(given.role, given.basis)) for given in inputs]


def _some_levels(chunk: Inputs) -> Inputs:
    """Return one fraction of each variable, or else some of its whole numbers."""
    levels = {}
    for role, data in chunk.items():
        values = read_quantities(as_column(data, role).values, role)
        fractions, known = values[np.floor(values) < values], values[~np.isnan(values)]
        levels[role] = np.sort(pd.unique(fractions[:1] if len(fractions) else known)[:_LEVELS_KEPT])
    return levels


def _pooled_levels(first: Inputs, second: Inputs) -> Inputs:
    pooled = {role: np.union1d(first[role], second[role]) for role in first}
    return {r: v[np.argsort(v % 1 == 0)][:_LEVELS_KEPT] for r, v in pooled.items()}
