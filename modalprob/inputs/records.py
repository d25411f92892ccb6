"""What any input becomes: records of some variables, in memory or in chunks."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import attrgetter, methodcaller
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np

from ..bases.distribution import Distribution
from ..core.messages import byte_size, plural
from ..labels.alphabet import Alphabet
from .chunks import Chunks, sum_delayed
from .fields import Field
from .origin import Origin
from .sample import Sample
from .variables import NO_CODES, Variable

T = TypeVar("T")
V = TypeVar("V", Variable, Field)

# A fit keeps its records for resampling if they take no more memory than this.
MOST_BYTES_KEPT = 32_000_000


@dataclass(frozen=True, eq=False)
class Records(Generic[V]):
    """Records in memory, less the `n_missing` that were dropped.

    Samples of a `Field` may still have gaps: summing drops those, which spares a pass over them.
    With `has_unused_codes`, the alphabets also hold integers that no record has.
    """

    variables: Sequence[V]
    weights: np.ndarray | None = None
    n_missing: int = 0
    has_unused_codes: bool = False
    n_gaps: Any = 0  # for each variable, the number of records that were dropped and lacked it
    origin: Origin | None = None

    def __len__(self) -> int:
        return len(self.variables[0].values)

    @property
    def sample(self) -> Sample:
        """The numbers of records."""
        return Sample.of_records(len(self), self.weights, self.n_missing)

    @property
    def is_weighted(self) -> bool:
        """Whether the records have weights."""
        return self.weights is not None

    @property
    def total(self) -> float:
        """The sum of the weights."""
        return float(len(self) if self.weights is None else self.weights.sum())

    @property
    def masses(self) -> np.ndarray:
        """The weight of each record, which is 1 if they have none."""
        return np.ones(len(self)) if self.weights is None else self.weights

    def summary(self, position: int) -> Any:
        """Return the `Tally`, `Distribution` or `Gaps` of one variable."""
        return self.variables[position].summary(self.weights)

    def add_up(self, task: Callable[[Records[V]], T]) -> T:
        """Run `task`. Chunked records do so for each chunk, and add the results."""
        return task(self)

    def first_variables(self, n_variables: int) -> Records[V]:
        """Leave out the further variables, such as groups and strata."""
        return replace(self, variables=self.variables[:n_variables])

    def select(self, rows: np.ndarray) -> Records[V]:
        """Return a copy of some records."""
        variables = [variable.with_values(variable.values[rows]) for variable in self.variables]
        weights = None if self.weights is None else self.weights[rows]
        origin = self.origin and self.origin.select(rows)
        return replace(self, variables=variables, weights=weights, origin=origin)

    def head(self, most: int) -> Records[V]:
        """Return the first records."""
        return self if len(self) <= most else self.select(np.arange(most))

    def to_keep(self) -> Records[V] | None:
        """Return a copy that changes to the user's data cannot reach, unless it would be large."""
        if sum(variable.values.nbytes for variable in self.variables) > MOST_BYTES_KEPT:
            return None
        variables = [variable.with_values(variable.values.copy()) for variable in self.variables]
        origin = self.origin and self.origin.detached()
        return replace(self, variables=variables, weights=copy(self.weights), origin=origin)

    def reweighted(self, factors: np.ndarray) -> Records[V]:
        """Count each record so many times."""
        if factors.shape != (len(self),) or not factors.any():
            raise ValueError(
                f"The fit has {plural(len(self), 'record')}, and needs a weight for each, not all "
                f"zero; got {plural(factors.size, 'weight')} that sum to {factors.sum():g}."
            )
        weights = factors if self.weights is None else factors * self.weights
        variables = [variable.reweighted(weights) for variable in self.variables]
        return replace(self, variables=variables, weights=weights)

    def recoded(self: Records[Variable], position: int, alphabet: Alphabet) -> Records[Variable]:
        """Move one variable to another alphabet, dropping the records of labels that it lacks."""
        variables = list(self.variables)
        codes = alphabet.find(variables[position].alphabet.labels)[variables[position].values]
        variables[position] = Variable(codes, alphabet)
        return replace(self, variables=variables).select(codes >= 0)


@dataclass(frozen=True, eq=False)
class Census:
    """What a first pass finds: each variable's summary, and the numbers of records. They add."""

    summaries: Sequence[Any]
    sample: Sample
    total: float
    n_gaps: Any = 0

    @classmethod
    def of(cls, records: Records[Any]) -> Census:
        """Summarise one chunk, in a size that does not grow with its length."""
        found = map(records.summary, range(len(records.variables)))
        summaries = [s.coarsened() if isinstance(s, Distribution) else s for s in found]
        return cls(summaries, records.sample, records.total, records.n_gaps)

    def __add__(self, other: Census) -> Census:
        summaries = list(map(operator.add, self.summaries, other.summaries))
        sample, total = self.sample + other.sample, self.total + other.total
        return Census(summaries, sample, total, self.n_gaps + other.n_gaps)


@dataclass(frozen=True, eq=False)
class ChunkedRecords(Generic[V]):
    """`Records` that Dask holds. The `variables` have no values; `load` gives them a chunk's."""

    variables: Sequence[V]
    census: Census
    chunks: Chunks
    load: Callable[[Any], Records[V]]
    is_recoded: bool = False

    def __len__(self) -> int:
        return self.sample.n_records or 0

    @property
    def n_missing(self) -> int:
        """The number of records that were dropped."""
        return self.census.sample.n_missing

    @property
    def is_weighted(self) -> bool:
        """Whether the records have weights."""
        return self.census.sample.weighted

    @property
    def total(self) -> float:
        """The sum of the weights, before any recoding."""
        return self.census.total

    @property
    def n_gaps(self) -> Any:
        """See `Records`."""
        return self.census.n_gaps

    @cached_property
    def sample(self) -> Sample:
        """The numbers of records. After recoding, which may drop some, that takes a pass."""
        if not self.is_recoded:
            return self.census.sample
        return replace(self.add_up(attrgetter("sample")), n_missing=self.n_missing)

    def summary(self, position: int) -> Any:
        """Return what the first pass found of one variable."""
        return self.census.summaries[position]

    def map(self, task: Callable[[Records[V]], Any]) -> list[Any]:
        """Delay `task` for each chunk; None for a chunk without a complete record."""
        return self.chunks.map(partial(_on_records, self.load, task))

    def add_up(self, task: Callable[[Records[V]], T]) -> T:
        """Return the sum of `task` over the chunks."""
        return sum_delayed(self.map(task))

    def then(self, change: Callable[[Records[V]], Records[V]], **fields: Any) -> ChunkedRecords[V]:
        """Apply `change` to each chunk when it is loaded, and replace the `fields` it alters."""
        return replace(self, load=partial(read_then, self.load, change), **fields)

    def first_variables(self, n_variables: int) -> ChunkedRecords[V]:
        """See `Records.first_variables`."""
        change = methodcaller("first_variables", n_variables)
        return self.then(change, variables=self.variables[:n_variables])

    def too_large_to_load(self, what: str) -> str:
        """Say that a method cannot work on sums, and what loading the records would take."""
        width = sum(len(v.grid.used) if isinstance(v, Field) else 1 for v in self.variables)
        return (
            f"{what} needs the records in memory, but Dask holds them: {len(self):,} records of "
            f"{plural(width, 'column')}, or about {byte_size(8 * len(self) * width)}. Call "
            ".compute() on them, or on a sample of them."
        )

    def to_keep(self) -> None:
        """Keep nothing, since the graph would hold on to the workers' memory."""

    def recoded(self: ChunkedRecords[Variable], position: int, alphabet: Alphabet) -> AnyRecords:
        """See `Records.recoded`. The summaries of the other variables stay as they were."""
        variables, summaries = list(self.variables), list(self.census.summaries)
        codes = alphabet.find(variables[position].alphabet.labels)
        variables[position] = Variable(NO_CODES, alphabet)
        summaries[position] = Variable(codes, alphabet).summary(summaries[position].mass)
        census = replace(self.census, summaries=summaries)
        change = methodcaller("recoded", position, alphabet)
        return self.then(change, variables=variables, census=census, is_recoded=True)


AnyRecords: TypeAlias = Records[Variable] | ChunkedRecords[Variable]
AnySamples: TypeAlias = Records[Field] | ChunkedRecords[Field]


def _on_records(load: Callable[[Any], Any], task: Callable[[Any], T], chunk: Any) -> T | None:
    return task(records) if len(records := load(chunk)) else None


def read_then(read: Callable[[Any], Any], task: Callable[[Any], T], chunk: Any) -> T:
    """Read a chunk's records and apply `task`. Unlike a closure, a partial of this pickles."""
    return task(read(chunk))
