"""The sums of each layer of some records, taken in one pass."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from ...inputs.records import AnyRecords, Records
from ...inputs.sample import Sample
from ...inputs.variables import Variable
from ...labels.alphabet import Alphabet
from ...sums.burt import Burt
from ...sums.crosstab import Crosstab
from ...sums.table import Table


@dataclass(frozen=True, eq=False)
class Layered:
    """The sums of the layers along `axis` that have records, by position, and of all together."""

    axis: Alphabet
    layers: Mapping[int, Crosstab | Burt]
    pooled: Crosstab | Burt

    @classmethod
    def of(cls, records: AnyRecords, *, as_tables: bool) -> Layered:
        """Sum up records whose last variable is their layer."""
        *variables, by = records.variables
        parts = records.add_up(partial(_sum_up, as_tables)).parts
        pooled = reduce(operator.add, parts.values())
        pooled = replace(pooled, sample=replace(pooled.sample, n_missing=records.n_missing))
        layers = {layer: part.labelled(variables) for layer, part in parts.items()}
        return cls(by.alphabet, layers, pooled.labelled(variables))

    @classmethod
    def of_tables(cls, axis: Alphabet, tables: Mapping[int, Crosstab]) -> Layered:
        """Stack tables that have the same labels."""
        first = next(iter(tables.values()))
        pooled = reduce(_add_tables, (crosstab.table for crosstab in tables.values()))
        sample = reduce(operator.add, (crosstab.sample for crosstab in tables.values()))
        return cls(axis, tables, Crosstab(first.alphabets, pooled, sample))

    def block(self, first: int, second: int) -> object:
        """Return the pooled moments of one variable's columns with another's."""
        return self.pooled.block(first, second)

    def __add__(self, other: Layered) -> Layered:
        return Layered(self.axis, _merged(self.layers, other.layers), self.pooled + other.pooled)  # type: ignore[operator]


def split_by_layer(records: Records[Variable]) -> Iterator[tuple[int, Records[Variable]]]:
    """Yield each layer that has any weight, and its records without their last variable."""
    codes = records.variables[-1].values
    rest = replace(records, variables=records.variables[:-1], n_missing=0)
    order = np.argsort(codes.astype(np.min_scalar_type(codes.max())), kind="stable")
    for layer, rows in enumerate(np.split(order, np.cumsum(np.bincount(codes))[:-1])):
        if len(rows) and (part := rest.select(rows)).total > 0:
            variables = [variable.reweighted(part.masses) for variable in part.variables]
            yield layer, replace(part, variables=variables)


@dataclass(frozen=True, eq=False)
class _Part:
    """Sums without their labels, and the weight at the grid points of continuous variables."""

    sums: Table | Burt
    sample: Sample
    grid_weights: Mapping[int, np.ndarray]

    def __add__(self, other: _Part) -> _Part:
        add: Any = _add_tables if isinstance(self.sums, Table) else operator.add
        grid_weights = _merged(self.grid_weights, other.grid_weights)
        return _Part(add(self.sums, other.sums), self.sample + other.sample, grid_weights)

    def labelled(self, variables: Sequence[Variable]) -> Crosstab | Burt:
        if isinstance(self.sums, Table):
            return Crosstab((variables[0].alphabet, variables[1].alphabet), self.sums, self.sample)
        variables = [variable.with_values(variable.values[:0]) for variable in variables]
        for position, weights in self.grid_weights.items():
            variables[position] = replace(variables[position], grid_mass=weights / weights.sum())
        return replace(self.sums, sample=self.sample, variables=variables)


@dataclass(frozen=True, eq=False)
class _Parts:
    parts: Mapping[int, _Part]

    def __add__(self, other: _Parts) -> _Parts:
        return _Parts(_merged(self.parts, other.parts))


def _sum_up(as_tables: bool, records: Records[Variable]) -> _Parts:
    parts = {}
    for layer, own in split_by_layer(records):
        sums = Crosstab.of(own).table if as_tables else replace(Burt.of(own), variables=())
        masses = {i: v.grid_mass for i, v in enumerate(own.variables) if v.grid_mass is not None}
        parts[layer] = _Part(sums, own.sample, {i: own.total * m for i, m in masses.items()})
    return _Parts(parts)


def _add_tables(first: Table, second: Table) -> Table:
    rows, columns, values = map(np.append, first.cells(), second.cells())
    return Table.from_codes(rows, columns, values, first.shape)


def _merged(first: Mapping[int, Any], second: Mapping[int, Any]) -> dict[int, Any]:
    both = {key: first[key] + second[key] for key in first.keys() & second.keys()}
    return dict(sorted({**first, **second, **both}.items()))
