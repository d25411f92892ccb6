"""The sums of two categorical variables: a table with its labels."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..core.arrays import recoding
from ..core.deferred import sparse
from ..core.messages import listing
from ..core.options import check_dense
from ..inputs.again import in_alphabets
from ..inputs.records import AnyRecords, ChunkedRecords, Records
from ..inputs.rows import GivenRows, TableRows
from ..inputs.sample import Sample
from ..inputs.variables import Variable
from ..labels.alphabet import Alphabet, alphabet_pair, are_swapped
from ..labels.indexes import lookup, union, warn_of_lookalikes
from .matrices import Matrix
from .partitions import gathered_table
from .pruning import Rare, frequent_core, keep_labels, pool, without_rare_labels
from .table import Table
from .totals import check_long_form


@dataclass(frozen=True, eq=False)
class Crosstab:
    """A table, the alphabets of its rows and columns, and what is known of its records.

    `given_rows` is None if the table was counted from records, or if that is not known.
    """

    alphabets: tuple[Alphabet, Alphabet]
    table: Table
    sample: Sample
    given_rows: GivenRows | None = None

    def __post_init__(self) -> None:
        check_total(self.table)

    @classmethod
    def of(
        cls, records: AnyRecords, min_counts: tuple[float, float] = (0, 0), rare: Rare = "drop"
    ) -> Crosstab:
        """Count the first two variables, and prune their rare labels."""
        x, y = records.variables[:2]
        alphabets = x.alphabet, y.alphabet
        if isinstance(records, ChunkedRecords):
            table = gathered_table(records)
        else:
            count = Table.from_complete_codes if records.weights is None else Table.from_codes
            table = count(x.values, y.values, records.weights, (len(x.alphabet), len(y.alphabet)))
        crosstab = cls(alphabets, table, records.sample)
        if isinstance(records, Records) and records.has_unused_codes:
            crosstab = crosstab.without_empty_labels()
        crosstab = crosstab.pruned(min_counts, rare)
        if crosstab.sample.n_records is not None:
            return crosstab
        # A cell of weights does not know how many records it has, so those left are counted.
        left = records.recoded(0, crosstab.alphabets[0]).recoded(1, crosstab.alphabets[1]).sample
        return replace(crosstab, sample=replace(left, pruned_weight=crosstab.sample.pruned_weight))

    @classmethod
    def of_matrix(cls, matrix: Matrix, dims: tuple[Hashable, Hashable] | None = None) -> Crosstab:
        """Name the variables of a table that was given as such."""
        if dims is not None and (isinstance(dims, str) or len(dims) != 2):
            raise ValueError(f"dims must be two names, for x and y; got {dims!r}.")
        alphabets = alphabet_pair(dims or matrix.names, [matrix.labels_of(0), matrix.labels_of(1)])
        for alphabet in alphabets:
            warn_of_lookalikes(alphabet.labels, alphabet.name)
        rows = GivenRows(
            matrix.row_variables, (matrix.labels[0] is not None, matrix.labels[1] is not None)
        )
        return cls(alphabets, matrix.table, matrix.table.sample(), rows)

    @property
    def dims(self) -> tuple[str, str]:
        """The names of x and y."""
        return self.alphabets[0].name, self.alphabets[1].name

    @property
    def total(self) -> float:
        """The sum of all cells."""
        return self.table.total

    @property
    def row_variables(self) -> pd.DataFrame | None:
        """The variables that came with the rows."""
        return None if self.given_rows is None else self.given_rows.variables

    def rows(self, used: np.ndarray, axis: int = 0) -> TableRows:
        """Return what matches values with the `used` rows or, on `axis` 1, columns."""
        if (given := self.given_rows) is None:
            return TableRows(self.alphabets[axis], used, n_records=self.sample.n_records)
        variables, are_labelled = given.variables if axis == 0 else None, given.has_labels[axis]
        return TableRows(self.alphabets[axis], used, variables, are_labelled=are_labelled)

    def marginal(self, axis: int) -> np.ndarray:
        """Return Px or Py."""
        return self.table.margins[axis] / self.total

    def block(self, first: int, second: int) -> sparse.csr_array:
        """Return P or its transpose; for a variable with itself, its marginal on a diagonal."""
        if first == second:
            return sparse.diags_array(self.marginal(first), format="csr")
        probabilities = self.table.to_scipy() / self.total
        return probabilities if first == 0 else probabilities.T

    def records(self) -> Records[Variable]:
        """Return a record for each non-zero cell, weighted by its count."""
        *codes, counts = self.table.cells()
        return Records(list(map(Variable, codes, self.alphabets)), counts, self.sample.n_missing)

    def transpose(self) -> Crosstab:
        """Swap x and y."""
        rows = self.given_rows and GivenRows(has_labels=self.given_rows.has_labels[::-1])
        return Crosstab(self.alphabets[::-1], self.table.transpose(), self.sample, rows)

    def extended(self, x: Alphabet, y: Alphabet) -> Crosstab:
        """Add empty rows and columns, for alphabets that have further labels at their ends."""
        return replace(self, alphabets=(x, y), table=self.table.resized((len(x), len(y))))

    def in_alphabets(self, alphabets: Sequence[Alphabet]) -> Crosstab:
        """Move to the labels of a fit, which may have pruned, pooled or added some."""
        counted = Crosstab.of(in_alphabets(self.records(), alphabets))
        sample = self.sample_with(counted.table)
        return replace(counted, sample=sample, given_rows=self.given_rows)

    def without_empty_labels(self) -> Crosstab:
        """Drop the rows and columns that have no records."""
        x, y = map(Alphabet.take, self.alphabets, self.table.support)
        return replace(self, alphabets=(x, y), table=self.table.without_empty_labels())

    def pruned(self, min_counts: tuple[float, float], rare: Rare) -> Crosstab:
        """Drop or pool the labels that are seen too seldom."""
        if not any(min_counts):
            return self
        if rare == "pool":
            (x, rows), (y, columns) = map(pool, self.alphabets, self.table.margins, min_counts)
            return replace(self, alphabets=(x, y), table=self.table.recode(rows, columns))
        kept = frequent_core(self.table, min_counts)
        if not all(map(len, kept)):
            most = " and ".join(f"{margin.max():g}" for margin in self.table.margins)
            raise ValueError(
                f"Nothing is left to count with a min_count of {listing(min_counts)}: the most "
                f"frequent labels of x and y have {most} records, but too few remain once the rare "
                "labels are dropped. Lower min_count, or pass rare='pool'."
            )
        table, sample = self.table.recode(*map(recoding, kept, self.table.shape)), self.sample
        if table.n_cells < self.table.n_cells:
            pruned_weight = sample.pruned_weight + self.total - table.total
            sample = replace(self.sample_with(table), pruned_weight=pruned_weight)
        x, y = map(keep_labels, self.alphabets, kept)
        return replace(self, alphabets=(x, y), table=table, sample=sample)

    def sample_with(self, table: Table) -> Sample:
        """Describe the records that would give `table` in the place of this one."""
        sample = Sample(None, None, True) if self.sample.weighted else table.sample()
        return replace(sample, n_missing=self.sample.n_missing)

    def check_dense(self, what: str) -> None:
        """Raise if the dense table would exceed the memory limit."""
        check_dense(what, self.table.shape, "Use to_sparse(), or prune rare labels")

    def __add__(self, other: Crosstab) -> Crosstab:
        if are_swapped(other.dims, self.dims):  # a name such as "mode" has its side's suffix
            other = other.transpose()
            x, y = (replace(a, name=dim) for a, dim in zip(other.alphabets, self.dims, strict=True))
            other = replace(other, alphabets=(x, y))
        if other.dims != self.dims:
            raise ValueError(
                f"Only joints of the same variables can be added; got {self.dims} and {other.dims}."
            )
        if any(alphabet.pooled is not None for alphabet in (*self.alphabets, *other.alphabets)):
            raise ValueError(
                "Joints with pooled labels cannot be added, since a label could then be both "
                "inside and outside the pool. Add the joints first, and prune the sum."
            )
        mine, theirs = self.table.cells(), other.table.cells()
        x, rows = _join(self.alphabets[0], mine[0], other.alphabets[0], theirs[0])
        y, columns = _join(self.alphabets[1], mine[1], other.alphabets[1], theirs[1])
        table = Table.from_codes(rows, columns, np.append(mine[2], theirs[2]), (len(x), len(y)))
        given = self.given_rows and other.given_rows and GivenRows()
        return Crosstab((x, y), table, self.sample + other.sample, given)


def with_pruned_pair(
    records: AnyRecords, min_counts: tuple[float, float], rare: Rare
) -> AnyRecords:
    """Prune the first two variables in the records themselves."""
    if not any(min_counts) or any(variable.is_smooth for variable in records.variables[:2]):
        return without_rare_labels(records, min_counts, rare)
    x, y = Crosstab.of(records, min_counts, rare).alphabets
    return records.recoded(0, x).recoded(1, y)


def check_total(table: Table) -> None:
    """Raise if a table is empty, or if its sum overflows."""
    if table.n_cells == 0:
        raise ValueError("Nothing is left to count: the table has no positive cell.")
    if not math.isfinite(table.total):
        raise ValueError("The cells add up to more than a float can hold. Scale them down.")


def _join(
    first: Alphabet, first_codes: np.ndarray, second: Alphabet, second_codes: np.ndarray
) -> tuple[Alphabet, np.ndarray]:
    """Return the union of two alphabets, and the codes of both in it, one run after the other."""
    added = second.labels
    if first.bins or second.bins:  # the same bins may have other medians for labels
        if not (first.bins and second.bins and np.array_equal(first.bins.edges, second.bins.edges)):
            raise ValueError(
                f"The joints have different bins of {first.name!r}. Count both with the same "
                "mp.bases.Bins(edges=...)."
            )
        added = pd.Index(first.bins.labels[first.bins.codes(added.to_numpy())])
    labels = union(first.labels, added)
    if len(labels) > len(first):
        warn_of_lookalikes(labels, first.name)
    codes = lookup(labels, first.labels)[first_codes], lookup(labels, added)[second_codes]
    return replace(first, labels=labels), np.concatenate(codes, dtype=np.int32)


def count_records(
    records: AnyRecords, min_counts: tuple[float, float] = (0, 0), rare: Rare = "drop"
) -> Crosstab:
    """Count a user's records, and warn if they are a table in long form with its totals."""
    crosstab = Crosstab.of(records, min_counts, rare)
    if crosstab.sample.weighted:
        labels = [alphabet.labels for alphabet in crosstab.alphabets]
        check_long_form(Matrix(crosstab.table, crosstab.dims, labels))
    return crosstab
