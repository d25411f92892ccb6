"""Read the predictors and the target of an additive fit. The target is the last variable."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias, get_args

import numpy as np
import pandas as pd

from ...bases.builtin import Linear, Spline, as_basis
from ...core.arguments import as_integer, check_choice
from ...core.containers import as_known
from ...core.messages import DataWarning, listing, plural, quote, warn
from ...inputs.columns import name_of
from ...inputs.doubts import text_among_numbers
from ...inputs.frames import frame_inputs, is_tuple_name, read_frame, require_names
from ...inputs.records import AnyRecords, Records
from ...inputs.text import look_like_numbers, not_numbers
from ...inputs.variables import NO_CODES, Input, Missing, Variable, with_basis_by_dtype
from ...labels.alphabet import POOL_LABEL, Alphabet
from ...labels.indexes import appended
from .knots import AmpleSpline

# A number of pairs to find, or the pairs of columns to try.
Interactions: TypeAlias = int | Sequence[Sequence[Hashable]]

PREDICTOR_SPLINE, TARGET_SPLINE = AmpleSpline(24), AmpleSpline(10)

# The fit is dense, so a variable keeps this many labels, and pools the rarer ones.
MOST_LABELS = 1000
# A variable is an identifier if it has this many values for each record, in enough records to tell.
_IDENTIFIER_SHARE, _FEWEST_RECORDS = 0.9, 20
# Text that is all numbers is doubted if it has more labels than this.
_MOST_CODES = 30
_CHANCE_REPEATS = 10
_INTERACTIONS = (
    "interactions= takes a number of pairs to find, or a list of pairs of columns such as "
    "[('age', 'sex')]; got {!r}."
)


def split_target(
    columns: dict[Hashable, Any], target: Any
) -> tuple[dict[Hashable, Any], Any, Hashable]:
    """Return the predictors, the target's values and its name. It may be given by that name."""
    if pd.api.types.is_scalar(target) or is_tuple_name(target, columns):
        require_names([target], columns, "target")
        return {k: v for k, v in columns.items() if k != target}, columns[target], target
    name = name_of(target := as_known(target))
    return columns, target, "target" if name is None else name


def additive_inputs(
    predictors: dict[Hashable, Any], target: Any, target_name: Hashable, bases: Any, y_basis: Any
) -> list[Input]:
    """Give each variable its basis. One that a mapping does not name goes by its dtype."""
    if not predictors:
        raise ValueError("There is no predictor: the data has no column but the target.")
    if isinstance(bases, Mapping):
        bases = dict.fromkeys(predictors, "dtype") | dict(bases)
    y_basis = as_basis("y_basis", y_basis)
    if not isinstance(y_basis, str | Spline | Linear | None):
        raise ValueError(
            "y_basis must be 'dtype', 'spline', 'linear', 'categorical' or a Spline; got "
            f"{type(y_basis).__name__}."
        )
    last = Input(target, "the target", str(target_name), y_basis, ("y_basis=", ""))
    inputs = [
        _with_spline(given, PREDICTOR_SPLINE) for given in frame_inputs(predictors, bases, ())
    ]
    return [*inputs, _with_spline(last, TARGET_SPLINE)]


def read_additive(inputs: Sequence[Input], weights: Any, missing: Missing) -> AnyRecords:
    """Read the records. With "category", only one that lacks the target is dropped."""
    check_choice("missing", missing, get_args(Missing))
    *predictors, target = (given._replace(is_checked=False) for given in inputs)
    if missing == "category":
        predictors = [given._replace(optional=True, may_be_blank=True) for given in predictors]
    return read_frame([*predictors, target], weights, "raise" if missing == "raise" else "drop")


def read_interactions(
    interactions: Any, columns: Sequence[Hashable], names: Sequence[Hashable], target: Hashable
) -> int | tuple[tuple[int, int], ...]:
    """Check the argument, and find its pairs among the `names` of the `columns` that are used."""
    if not pd.api.types.is_list_like(interactions):
        if isinstance(interactions, str) or interactions is None:
            raise TypeError(_INTERACTIONS.format(interactions))
        return as_integer("interactions", interactions, least=0)
    pairs: dict[frozenset[Hashable], tuple[int, int]] = {}
    for pair in interactions:
        if not pd.api.types.is_list_like(pair, allow_sets=False) or len(pair) != 2:
            raise TypeError(_INTERACTIONS.format(interactions))
        if target in pair and target not in columns:
            raise ValueError(f"interactions= names the target {quote(target)}. Pair predictors.")
        require_names(pair, columns, "interactions=")
        if len(key := frozenset(pair)) < 2:
            raise ValueError(f"interactions= pairs {listing(key)} with itself. Name two columns.")
        if unused := [name for name in pair if name not in names]:
            raise ValueError(
                f"interactions= names {listing(unused)}, which the fit leaves out as constant, "
                "always missing, or an identifier."
            )
        pairs.setdefault(key, (names.index(pair[0]), names.index(pair[1])))
    return tuple(pairs.values())


def useful_alphabets(inputs: Sequence[Input], records: AnyRecords) -> dict[int, Alphabet]:
    """Choose the variables to fit and their labels, by position. Warn of what is left out."""
    chosen, constants, identifiers, spoilt = {}, [], [], []
    for position, (given, variable) in enumerate(zip(inputs, records.variables, strict=True)):
        is_target, alphabet = position == len(inputs) - 1, variable.alphabet
        if variable.is_smooth:
            chosen[position] = alphabet
            if given.is_checked and not is_target and _is_serial_number(records, position):
                warn(
                    f"{given.title!r} is a different whole number in each record, like an "
                    "identifier. If it is one, leave it out. If it is a quantity, pass "
                    f"{given.format_basis_argument('spline')}.",
                    DataWarning,
                )
            continue
        mass = records.summary(position).mass[: len(alphabet)]
        n_labels, has_gaps = int(np.count_nonzero(mass)), mass.sum() < records.total * (1 - 1e-9)
        is_identifier = n_labels >= max(_IDENTIFIER_SHARE * len(records), _FEWEST_RECORDS)
        labels = alphabet.labels
        if is_target and (is_identifier or n_labels > MOST_LABELS) and text_among_numbers(labels):
            raise not_numbers(f"The target {given.title!r}", labels)
        if is_target:
            _check_classes(given, n_labels, is_identifier)
        if n_labels + has_gaps < 2:
            constants.append(given.title)
        elif is_identifier and text_among_numbers(labels):
            spoilt.append((given.title, labels))
        elif is_identifier:
            identifiers.append(given.title)
        else:
            chosen[position] = _with_commonest_labels(alphabet, mass)
        is_doubted = n_labels > _MOST_CODES and given.is_checked
        # The reader has warned of stray text.
        if is_doubted and look_like_numbers(labels) and not text_among_numbers(labels):
            warn(
                f"The labels of {given.title!r} look like numbers that were read as text. Convert "
                f"them with pd.to_numeric, or pass {given.format_basis_argument('categorical')}.",
                DataWarning,
            )
    if constants:
        names = listing(constants, 30)
        warn(f"Left out for being constant or always missing: {names}.", DataWarning)
    if identifiers:
        warn(
            "Left out for having a different label in nearly every record, like an identifier: "
            f"{listing(identifiers, 30)}.",
            DataWarning,
        )
    if spoilt:
        if len(chosen) < 2:
            raise not_numbers(repr(spoilt[0][0]), spoilt[0][1])
        titles = listing([title for title, _ in spoilt], 30)
        warn(f"Left out for having text among the numbers: {titles}.", DataWarning)
    if len(chosen) < 2:
        raise ValueError(
            f"No predictor is left: each of {listing(constants + identifiers)} is constant, always "
            "missing or an identifier."
        )
    return chosen


def with_alphabets(records: AnyRecords, alphabets: Mapping[int, Alphabet]) -> AnyRecords:
    """Keep the variables at some positions, with these labels. Any other label becomes a gap."""
    variables, tables = {}, {}
    for position, alphabet in alphabets.items():
        variable = records.variables[position]
        if not variable.is_smooth and variable.alphabet is not alphabet:
            tables[position] = np.append(alphabet.find(variable.alphabet.labels), -1)
            variable = Variable(NO_CODES, alphabet)
        variables[position] = replace(variable, values=variable.values[:0])
    recode = partial(_recoded, variables, tables)
    if isinstance(records, Records):
        return recode(records)
    return records.then(recode, variables=list(variables.values()))


def _recoded(
    fitted: Mapping[int, Variable], tables: Mapping[int, np.ndarray], records: Records[Variable]
) -> Records[Variable]:
    variables = []
    for position, variable in fitted.items():
        values = records.variables[position].values
        if position in tables:
            values = tables[position].astype(np.int32)[values]
        variables.append(replace(variable, values=values))
    return replace(records, variables=variables)


def _with_spline(given: Input, spline: AmpleSpline) -> Input:
    """Put `spline` in place of the library's default one. A basis that was named is not doubted."""
    is_by_dtype = given.basis in (None, "dtype")
    basis = "dtype" if is_by_dtype else given.basis
    given = with_basis_by_dtype(given._replace(basis=basis, is_checked=is_by_dtype))
    is_default = type(given.basis) is Spline and given.basis == Spline()
    return given._replace(basis=spline) if is_default else given


def _is_serial_number(records: AnyRecords, position: int) -> bool:
    """Say whether whole numbers never repeat, although chance would make many do so."""
    grid, n = records.variables[position].alphabet.labels.to_numpy(), len(records)
    if grid.dtype.kind != "f" or (grid % 1).any() or n < _FEWEST_RECORDS:
        return False
    span = np.ptp(grid) + 1
    is_crowded = n <= span <= n**2 / (2 * _CHANCE_REPEATS)
    return bool(is_crowded and (span == n or len(records.summary(position).values) == n))


def _check_classes(target: Input, n_labels: int, is_identifier: bool) -> None:
    if n_labels < 2:
        raise ValueError(
            f"The target {target.title!r} is constant, with only one class, so nothing can "
            "predict it."
        )
    if is_identifier or n_labels > MOST_LABELS:
        raise ValueError(
            f"The target {target.title!r} has {n_labels:,} labels, which are too many for classes. "
            "If it is a quantity, convert it with pd.to_numeric."
        )


def _with_commonest_labels(alphabet: Alphabet, mass: np.ndarray) -> Alphabet:
    if len(alphabet) <= MOST_LABELS:
        return alphabet
    by_mass = np.argsort(-mass, kind="stable")[: np.count_nonzero(mass)]
    kept, rare = alphabet.take(np.sort(by_mass[:MOST_LABELS])), np.sort(by_mass[MOST_LABELS:])
    if not len(rare):
        return kept
    warn(
        f"{alphabet.name!r} has {plural(len(by_mass), 'label')}. All but the commonest "
        f"{MOST_LABELS:,} share one effect, as {quote(POOL_LABEL)}; they have "
        f"{mass[rare].sum() / mass.sum():.0%} of the records. If it is an identifier, drop it.",
        DataWarning,
    )
    pool = pd.Index([POOL_LABEL] * (POOL_LABEL not in kept.labels))
    return replace(kept, labels=appended(kept.labels, pool), pooled=alphabet.labels[rare])
