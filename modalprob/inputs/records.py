"""Paired records: check them and encode them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from types import MappingProxyType
from typing import Any, NamedTuple, TypeVar, get_args

import numpy as np
import pandas as pd

from ..bases.builtin import as_basis
from ..core.arguments import check_choice
from ..core.lazy import is_chunked
from ..core.messages import plural
from ..core.options import n_threads
from ..labels.alphabet import Alphabet, alphabet_pair
from ..labels.encoding import Encoded, as_column
from ..labels.indexes import warn_of_lookalikes
from ..sums.partitions import gathered_table
from ..sums.table import Table, is_small
from .census import Census, take_census
from .layout import Layout, name_of
from .sample import Sample
from .variables import Continuous, Input, Missing, Variables, read_variables

T = TypeVar("T")
# None is for a function that has no x_basis= or y_basis=, so that no error suggests them.
Bases = tuple[Any, Any] | None


class Records(NamedTuple):
    """Complete records, as codes into two alphabets.

    A variable that is `continuous` has its values in place of codes, and a grid for an alphabet.
    With `has_gaps`, the alphabets also hold integers that are not in the data, for `count_records`
    to drop.
    """

    alphabets: tuple[Alphabet, Alphabet]
    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None
    n_missing: int
    continuous: tuple[Continuous | None, ...] = (None, None)
    extras: Mapping[str, Encoded] = MappingProxyType({})
    has_gaps: bool = False

    @property
    def sample(self) -> Sample:
        """The numbers of records."""
        return Sample.of_records(len(self.x), self.weights, self.n_missing)

    def add_up(self, task: Callable[["Records"], T]) -> T:
        """Run `task`. Chunked records do so for each chunk, and add the results."""
        return task(self)

    def table(self) -> Table:
        """Count the pairs."""
        shape = len(self.alphabets[0]), len(self.alphabets[1])
        count = Table.from_complete_codes if self.weights is None else Table.from_codes
        return count(self.x, self.y, self.weights, shape)

    def margin(self, axis: int) -> np.ndarray:
        """Return the weight of each symbol of one variable."""
        return np.bincount((self.x, self.y)[axis], self.weights, len(self.alphabets[axis])) * 1.0

    def recoded(self, axis: int, alphabet: Alphabet, codes: np.ndarray) -> "Records":
        """Give one variable's symbols new `codes` in another alphabet, dropping those with −1."""
        values, alphabets = [self.x, self.y], list(self.alphabets)
        values[axis], alphabets[axis] = codes[values[axis]], alphabet
        kept = values[axis] >= 0
        return self._replace(
            alphabets=(alphabets[0], alphabets[1]),
            x=values[0][kept],
            y=values[1][kept],
            weights=None if self.weights is None else self.weights[kept],
        )


@dataclass(frozen=True, eq=False)
class ChunkedRecords:
    """`Records` that Dask holds. `recoded` changes `add_up`, but not the `census`."""

    alphabets: tuple[Alphabet, Alphabet]
    census: Census
    _recodings: tuple[tuple[int, Alphabet, np.ndarray], ...] = ()

    @property
    def continuous(self) -> tuple[Continuous | None, ...]:
        """See `Records`."""
        return tuple(variable.continuous for variable in self.census.variables)

    @property
    def sample(self) -> Sample:
        """The numbers of records."""
        if not self._recodings:
            return self.census.sample
        return replace(self.add_up(attrgetter("sample")), n_missing=self.census.sample.n_missing)

    def add_up(self, task: Callable[[Records], T]) -> T:
        """Return the sum of `task` over the chunks."""
        return self.census.add_up(partial(_on_records, task, self._recodings))

    def table(self) -> Table:
        """Count the pairs."""
        return gathered_table(self.census)

    def margin(self, axis: int) -> np.ndarray:
        """Return the weight of each symbol of one variable."""
        return self.census.masses[axis]

    def recoded(self, axis: int, alphabet: Alphabet, codes: np.ndarray) -> "ChunkedRecords":
        """See `Records.recoded`."""
        alphabets = (self.alphabets[0], alphabet) if axis else (alphabet, self.alphabets[1])
        return ChunkedRecords(alphabets, self.census, (*self._recodings, (axis, alphabet, codes)))


def _on_records(task: Callable[[Records], T], recodings: Any, chunk: Variables) -> T:
    (x, y), weights, n_missing = chunk
    continuous = x.continuous, y.continuous
    records = Records((x.alphabet, y.alphabet), x.values, y.values, weights, n_missing, continuous)
    for recoding in recodings:
        records = records.recoded(*recoding)
    return task(records)


def read_or_survey(
    x: Any, y: Any, *, weights: Any, missing: Missing, bases: Bases = None, smooth: bool = False
) -> Records | ChunkedRecords:
    """Read two variables, leaving them with Dask if it holds any."""
    if not is_chunked(x, y, weights):
        check_choice("missing", missing, get_args(Missing))
        is_plain = weights is None and all(basis is None for basis in bases or ())
        if is_plain and (records := _integers_as_codes(x, y)):
            return records
        return read_records(x, y, weights=weights, missing=missing, bases=bases, smooth=smooth)
    census = take_census(pair_inputs(x, y, bases), weights, missing, smooth=smooth)
    first, second = (variable.alphabet for variable in census.variables)
    return ChunkedRecords(named_pair((name_of(x), name_of(y)), first, second), census)


def _integers_as_codes(x: Any, y: Any) -> Records | None:
    """Take many small integers for their own codes, which saves a copy of each and two passes."""
    given = {"x": x, "y": y}
    for data in given.values():
        dtype = getattr(data, "dtype", None)
        is_integer = isinstance(dtype, np.dtype) and dtype.kind in "iu"
        if not is_integer or np.ma.isMaskedArray(data) or is_small(np.size(data)):
            return None
    from modalprob_kernels.encode import size_as_codes

    columns = {role: as_column(data, role) for role, data in given.items()}
    layout, labels = Layout(given, columns), []
    for values, _ in columns.values():
        if (size := size_as_codes(values, n_threads())) is None:
            return None
        labels.append(pd.Index(np.arange(size).astype(values.dtype)))
    codes = [layout.spread(role, column.values) for role, column in columns.items()]
    alphabets = alphabet_pair((name_of(x), name_of(y)), labels)
    return Records(alphabets, codes[0], codes[1], None, 0, has_gaps=True)


def read_records(
    x: Any,
    y: Any,
    *,
    weights: Any,
    missing: Missing,
    bases: Bases = None,
    smooth: bool = False,
    extras: Mapping[str, Any] | None = None,
) -> Records:
    """Read two variables; see `read_variables`. `extras` are further labels, never missing."""
    extras = extras or {}
    inputs = pair_inputs(x, y, bases) + [
        Input(data, role, role, "categorical", optional=True) for role, data in extras.items()
    ]
    (first, second, *rest), weights, n_missing = read_variables(
        inputs, weights, missing, smooth=smooth
    )
    alphabets = named_pair((name_of(x), name_of(y)), first.alphabet, second.alphabet)
    further = {}
    for role, (codes, alphabet, _) in zip(extras, rest, strict=True):
        if codes.min() < 0:
            raise ValueError(
                f"{role} is missing for {plural(np.count_nonzero(codes < 0), 'complete record')}."
            )
        further[role] = Encoded(codes, alphabet.labels)
    continuous = first.continuous, second.continuous
    return Records(alphabets, first.values, second.values, weights, n_missing, continuous, further)


def pair_inputs(x: Any, y: Any, bases: Bases) -> list[Input]:
    """Describe the arguments x and y."""
    return [
        Input(
            data,
            side,
            side if name_of(data) is None else str(name_of(data)),
            as_basis(f"{side}_basis", basis),
            (f"{side}_basis=" if bases else "", ""),
        )
        for data, side, basis in zip((x, y), "xy", bases or (None, None), strict=True)
    ]


def named_pair(names: tuple[Any, Any], x: Alphabet, y: Alphabet) -> tuple[Alphabet, Alphabet]:
    """Give two alphabets the names that results use, and look their labels over."""
    named = alphabet_pair(names, [x.labels, y.labels])
    for alphabet in named:
        warn_of_lookalikes(alphabet.labels, alphabet.name)
    return replace(named[0], bins=x.bins), replace(named[1], bins=y.bins)
