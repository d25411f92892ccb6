"""Records in chunks: one pass finds their labels and fits their bases, and later ones add up."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar, get_args

import numpy as np
import pandas as pd

from ..bases.builtin import Spline
from ..bases.distribution import Distribution
from ..core.arguments import check_choice
from ..labels.alphabet import Alphabet
from ..labels.encoding import Encoded, as_column
from ..labels.indexes import lookup, union
from .chunks import Chunks, Inputs
from .layout import read_quantities
from .sample import Sample
from .variables import (
    Input,
    Missing,
    Variable,
    Variables,
    check_few_floats,
    check_something_left,
    complete_records,
    distribution_of,
    fit_quantity,
    holds_floats,
)

T = TypeVar("T")

_LEVELS_KEPT = 1000


class Tally(NamedTuple):
    """Labels, and the weight of each."""

    labels: pd.Index
    mass: np.ndarray

    def merged(self, other: "Tally") -> "Tally":
        """Pool two chunks."""
        if self.labels.empty or other.labels.empty:
            return other if self.labels.empty else self
        labels = union(self.labels, other.labels)
        mass = np.bincount(lookup(labels, other.labels), other.mass, len(labels))
        mass[lookup(labels, self.labels)] += self.mass
        return Tally(labels, mass)


class _Findings(NamedTuple):
    summaries: list[Any]  # a Tally or a Distribution for each variable
    sample: Sample
    total: float

    def merged(self, other: "_Findings") -> "_Findings":
        summaries = [a.merged(b) for a, b in zip(self.summaries, other.summaries, strict=True)]
        return _Findings(summaries, self.sample + other.sample, self.total + other.total)


@dataclass(frozen=True)
class _Reader:
    """How to read a chunk. The inputs hold no data."""

    inputs: list[Input]
    missing: Missing
    smooth: bool

    def complete(self, chunk: Inputs) -> tuple[list[Any], np.ndarray | None, int]:
        inputs = [own._replace(data=chunk[own.role]) for own in self.inputs]
        return complete_records(inputs, chunk.get("weights"), self.missing, smooth=self.smooth)

    def survey(self, chunk: Inputs) -> _Findings:
        read, weights, n_missing = self.complete(chunk)
        summaries = [
            Tally(v.labels, np.bincount(v.codes + 1, weights, len(v.labels) + 1)[1:] * 1.0)
            if isinstance(v, Encoded)
            else distribution_of(v.values, weights, own).coarsened()
            for v, own in zip(read, self.inputs, strict=True)
        ]
        n = len(read[0][0])
        total = float(n if weights is None else weights.sum())
        return _Findings(summaries, Sample.of_records(n, weights, n_missing), total)

    def apply(self, task: Callable[[Variables], T], chunk: Inputs, fitted: list[Variable]) -> Any:
        read, weights, n_missing = self.complete(chunk)
        if len(read[0][0]) == 0:
            return None
        variables = []
        for new, old in zip(read, fitted, strict=True):
            if isinstance(new, Encoded):
                at = old.alphabet.require(new.labels, "The records changed between two passes.")
                variables.append(old._replace(values=np.append(at, -1).astype("i4")[new.codes]))
            else:
                variables.append(old.holding(new.values))
        return task(Variables(variables, weights, n_missing))


@dataclass(frozen=True, eq=False)
class Census:
    """Chunked records, with the `variables` that they would have in memory, less their values."""

    variables: list[Variable]
    masses: list[np.ndarray]
    sample: Sample
    total: float
    _chunks: Chunks
    _reader: _Reader

    def map(self, task: Callable[[Variables], Any]) -> list[Any]:
        """Delay `task` for each chunk; None for a chunk without a complete record."""
        return self._chunks.map(partial(self._reader.apply, task), self.variables)

    def add_up(self, task: Callable[[Variables], T]) -> T:
        """Return the sum of `task` over the chunks."""
        return self._chunks.fold(partial(self._reader.apply, task), operator.add, self.variables)


def take_census(inputs: Sequence[Input], weights: Any, missing: Missing, *, smooth: bool) -> Census:
    """Do for chunked records what `read_variables` does for those in memory."""
    check_choice("missing", missing, get_args(Missing))
    given = {own.role: own.data for own in inputs}
    chunks = Chunks(given if weights is None else given | {"weights": weights})
    settled = _with_bases_for_floats(inputs) if smooth else inputs
    reader = _Reader([own._replace(data=None) for own in settled], missing, smooth)
    summaries, sample, total = chunks.fold(reader.survey, _Findings.merged)
    check_something_left(inputs, sample.n_records or 0, sample.n_missing, total > 0)
    variables, masses = zip(*map(_fitted, inputs, settled, summaries), strict=True)
    return Census(list(variables), list(masses), sample, total, chunks, reader)


def _fitted(given: Input, own: Input, summary: Tally | Distribution) -> tuple[Variable, np.ndarray]:
    if isinstance(summary, Distribution):
        variable = fit_quantity(own.basis, summary, own.title)
        if (bins := variable.alphabet.bins) is None:
            return variable, np.empty(0)
        return variable, np.bincount(bins.codes(summary.values), summary.mass, len(bins.labels))
    if given.basis != own.basis and not _is_float(own) and holds_floats(summary.labels):
        raise ValueError(
            f"{own.title!r} holds numbers as objects, so it may be continuous or a set of codes. "
            f"Convert it to floats, or pass {own.passing('categorical')}."
        )
    return Variable(np.empty(0), Alphabet(own.title, summary.labels), None), summary.mass


def _is_float(own: Input) -> bool:
    return pd.api.types.is_float_dtype(getattr(own.data, "dtype", None))


def _with_bases_for_floats(inputs: Sequence[Input]) -> list[Input]:
    """Settle each basis for all chunks alike: one may hold only whole numbers, and the next not."""
    floats = {own.role: own.data for own in inputs if own.basis is None and _is_float(own)}
    levels = Chunks(floats).fold(_some_levels, _pooled_levels) if floats else {}

    def basis(own: Input) -> Any:
        values = levels.get(own.role, np.empty(0))
        if (values % 1).any():
            return Spline()
        check_few_floats(pd.Index(values), own)
        return "categorical" if own.basis is None else own.basis

    return [own._replace(basis=basis(own)) for own in inputs]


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
