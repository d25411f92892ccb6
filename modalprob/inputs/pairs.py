"""Read the arguments x and y."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar, get_args

import numpy as np
import pandas as pd

from ..bases.builtin import as_basis
from ..core.arguments import check_choice
from ..core.arrays import is_small
from ..core.containers import as_known, is_chunked
from ..core.deferred import kernels
from ..core.messages import DataWarning, warn
from ..core.options import n_threads
from ..labels.alphabet import Alphabet, alphabet_pair
from ..labels.indexes import warn_of_lookalikes
from .columns import name_of
from .doubts import FILL_OR_DROP, check_gaps, check_labels, may_have_too_many_labels
from .layout import Layout
from .origin import Origin
from .reader import read_records
from .records import AnyRecords, Records
from .variables import Input, Missing, Variable

R = TypeVar("R", bound=AnyRecords)


def pair_inputs(
    x: Any, y: Any, bases: tuple[Any, Any] | None = None, *, allows_curves: bool = False
) -> list[Input]:
    """Describe x and y. `bases` is None where the caller takes none, so no error suggests one.

    Totals are left to `count_records`, which finds them more surely in the table.
    """
    inputs, pair = [], [as_known(data, keeps_views=not is_chunked(x, y)) for data in (x, y)]
    if all(map(_is_plain_matrix, pair)):
        warn(
            "x and y are matrices, so each cell of x is paired with the same cell of y, and all "
            "cells are pooled. To treat each row as a vector, pass x_basis='kernel' to "
            "mp.decompose or mp.independence_test, or use mp.cca for linear modes. If pooling is "
            "meant, pass x.ravel() and y.ravel(), or DataArrays.",
            DataWarning,
        )
    for data, side, basis in zip(pair, "xy", bases or (None, None), strict=True):
        title = side if name_of(data) is None else str(name_of(data))
        option = f"{side}_basis=" if bases else "", ""
        basis = as_basis(f"{side}_basis", basis)
        inputs.append(Input(data, side, title, basis, option, allows_curves=allows_curves))
    return [given._replace(warns_of_totals=False) for given in inputs]


def read_pair(inputs: Sequence[Input], weights: Any, missing: Missing) -> AnyRecords:
    """Read two variables, and name them as results do. Any further ones follow them."""
    check_choice("missing", missing, get_args(Missing))
    records = _integers_as_codes(inputs) if weights is None and len(inputs) == 2 else None
    return with_pair_names(records or read_records(inputs, weights, missing))


def read_complete_pairs(inputs: Sequence[Input], weights: Any, *, warns: bool = True) -> AnyRecords:
    """Do as `read_pair` for a call that has no missing=, and so always drops the gaps."""
    records = read_pair([given._replace(warns_of_gaps=False) for given in inputs], weights, "drop")
    if warns and records.n_missing:
        gaps = zip((given.title for given in inputs), records.n_gaps, strict=True)
        check_gaps(gaps, len(records), records.n_missing, FILL_OR_DROP)
    return records


def with_pair_names(records: R) -> R:
    """Give the first two variables the names that results use, and warn of similar labels."""
    x, y, *others = records.variables
    names, labels = (x.alphabet.name, y.alphabet.name), (x.alphabet.labels, y.alphabet.labels)
    named = []
    for variable, alphabet in zip((x, y), alphabet_pair(names, labels), strict=True):
        warn_of_lookalikes(alphabet.labels, alphabet.name)
        named.append(replace(variable, alphabet=replace(alphabet, bins=variable.alphabet.bins)))
    return replace(records, variables=[*named, *others])


def _is_plain_matrix(data: Any) -> bool:
    """Say whether values run along several axes that have no names."""
    if isinstance(data, list) and data and isinstance(data[0], list | np.ndarray):
        return len(data) > 1 and np.asarray(data[0], object).size > 1
    is_plain = isinstance(data, np.ndarray) or hasattr(data, "numblocks")
    return is_plain and sum(length > 1 for length in data.shape) > 1


def _integers_as_codes(inputs: Sequence[Input]) -> Records[Variable] | None:
    """Use long columns of small integers as codes directly. That saves a copy and two passes."""
    for given in inputs:
        dtype = getattr(given.data, "dtype", None)
        is_integer = isinstance(dtype, np.dtype) and dtype.kind in "iu" and given.basis is None
        if not is_integer or np.ma.isMaskedArray(given.data) or is_chunked(given.data):
            return None
        if is_small(np.size(given.data)):
            return None
    layout, variables = Layout({given.role: given.data for given in inputs}), []
    for given in inputs:
        values = layout.columns[given.role].values
        if (size := kernels.encode.size_as_codes(values, n_threads())) is None:
            return None
        alphabet = Alphabet(given.title, pd.Index(np.arange(size).astype(values.dtype)))
        variables.append(Variable(layout.spread(given.role, values), alphabet))
        if may_have_too_many_labels(given, size, n_records := math.prod(layout.shape)):
            used = np.flatnonzero(np.bincount(values.astype(np.intp, copy=False)))
            check_labels([(given, alphabet.labels[used])], n_records)
    return Records(variables, has_unused_codes=True, origin=Origin(layout.template(), layout.shape))
