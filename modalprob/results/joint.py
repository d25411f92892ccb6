"""The joint distribution of two categorical variables."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from ..core.arguments import NumberOrPair
from ..core.display import Described, Description
from ..core.messages import listing, plural
from ..core.options import check_dense
from ..files import storage
from ..inputs.sample import Sample
from ..labels.alphabet import Alphabet, alphabet_pair, axis_of, labelled
from ..labels.indexes import lookup, union, warn_of_lookalikes
from ..sums.cdm import Cdm, ratio
from ..sums.dtm import probabilities_from_dtm
from ..sums.matrices import Matrix, read_matrix
from ..sums.pruning import Rare, frequent_core, keep_symbols, pool, read_pruning
from ..sums.raking import rake, read_marginal
from ..sums.table import Table, recoding
from ..sums.totals import Totals, without_totals

if TYPE_CHECKING:
    from scipy import sparse

_MOST_CELLS_SHOWN = 2_500


@dataclass(frozen=True, eq=False, repr=False)
class Joint(Described):
    """Counts of the pairs (x, y), stored sparsely, with their labels.

    Make one with `modalprob.count`, `Joint.from_table` or `Joint.from_dtm`. ``a + b`` and
    ``sum(joints)`` merge joints by label, whatever their alphabets.

    Examples
    --------
    >>> joint = mp.Joint.from_table(mp.datasets.caith())
    >>> joint.dims, joint.shape, joint.n_records
    (('eye', 'hair'), (4, 5), 5387)
    >>> float(joint.conditional(given="eye").sel(eye="dark", hair="dark").round(3))
    0.518
    """

    _alphabets: tuple[Alphabet, Alphabet]
    _table: Table
    _sample: Sample

    def __post_init__(self) -> None:
        _check_total(self._table)

    @classmethod
    def from_table(
        cls,
        table: Any,
        *,
        dims: tuple[Hashable, Hashable] | None = None,
        x_labels: Any = None,
        y_labels: Any = None,
        totals: Totals = "raise",
    ) -> Joint:
        """Read a contingency table, whose rows are x and whose columns are y.

        Parameters
        ----------
        table : DataArray, DataFrame, array, SciPy sparse matrix or Series with two index levels
            Counts, weights or probabilities. Whole numbers are taken for counts of records.
        dims : (str, str), optional
            Names for the two variables, in place of the table's own.
        x_labels, y_labels : array-like, optional
            Labels for a table that has none. By default they are its positions.
        totals : {"raise", "drop", "keep"}
            What to do with a row or column that is the sum of the others. With ``"raise"``, both
            together are an error and one alone is a warning.

        Returns
        -------
        Joint
        """
        matrix = read_matrix(table, (x_labels, y_labels))
        _check_total(matrix.table)
        return cls._from_matrix(without_totals(matrix, totals), dims)

    @classmethod
    def from_dtm(cls, dtm: Any, *, px: Any = None) -> Joint:
        """Recover P from its divergence transfer matrix B = P / √(Px Py).

        Parameters
        ----------
        dtm : DataArray, DataFrame or array
            A non-negative matrix of norm 1, with positive singular vectors for that value.
        px : DataArray, Series, dict or array, optional
            The marginal of x. It is needed only when the symbols fall into unconnected groups,
            whose masses B does not hold.

        Returns
        -------
        Joint
        """
        matrix = read_matrix(dtm)
        table = Table.from_dense(probabilities_from_dtm(matrix, px))
        return cls._from_matrix(matrix._replace(table=table), None)

    @classmethod
    def _from_matrix(cls, matrix: Matrix, dims: tuple[Hashable, Hashable] | None) -> Joint:
        if dims is not None and (isinstance(dims, str) or len(dims) != 2):
            raise ValueError(f"dims must be two names, for x and y; got {dims!r}.")
        alphabets = alphabet_pair(dims or matrix.names, [matrix.labels_of(0), matrix.labels_of(1)])
        for alphabet in alphabets:
            warn_of_lookalikes(alphabet.labels, alphabet.name)
        return cls(alphabets, matrix.table, Sample.of_table(matrix.table))

    @property
    def dims(self) -> tuple[str, str]:
        """The names of x and y."""
        return self._alphabets[0].name, self._alphabets[1].name

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of symbols of x and y."""
        return self._table.shape

    @property
    def n_cells(self) -> int:
        """The number of non-zero cells."""
        return self._table.n_cells

    @property
    def total(self) -> float:
        """The sum of all cells, Σw. For weighted records this is not a sample size."""
        return self._table.total

    @property
    def n_records(self) -> int | None:
        """The number of records counted, or None if the table does not tell."""
        return self._sample.n_records

    @property
    def sum_squared_weights(self) -> float | None:
        """Σw² over the records, or None if the table does not tell."""
        return self._sample.sum_squared_weights

    @property
    def weighted(self) -> bool:
        """Whether the cells are weights or probabilities rather than counts of records."""
        return self._sample.weighted

    @property
    def n_missing(self) -> int:
        """The number of records that were dropped for a missing value."""
        return self._sample.n_missing

    @property
    def px(self) -> xr.DataArray:
        """The marginal distribution of x."""
        return marginal_array(self._table.margins[0] / self.total, self._alphabets, 0)

    @property
    def py(self) -> xr.DataArray:
        """The marginal distribution of y."""
        return marginal_array(self._table.margins[1] / self.total, self._alphabets, 1)

    @property
    def total_inertia(self) -> float:
        """Σσ² over all modes, which is Pearson's χ² divided by the number of records."""
        return float(Cdm(self._table).inertias()[0].sum())

    def counts(self) -> xr.DataArray:
        """Return the table as a dense array over (x, y)."""
        self._check_dense("The table")
        return labelled(self._table.to_dense(), self._alphabets, "counts", "count or weight")

    def probabilities(self) -> xr.DataArray:
        """Return P(x, y) as a dense array."""
        return probability_array(self.counts().values / self.total, self._alphabets, None)

    def conditional(self, given: str) -> xr.DataArray:
        """Return the distribution of one variable given the other.

        Parameters
        ----------
        given : str
            The variable to condition on: its name, "x" or "y".

        Returns
        -------
        DataArray
            Over (x, y). It is NaN where the given symbol has no mass.
        """
        axis = axis_of(given, self.dims)
        margin = np.expand_dims(self._table.margins[axis], 1 - axis)
        values = ratio(self.counts().values, margin, np.nan)
        return probability_array(values, self._alphabets, axis)

    def dtm(self) -> xr.DataArray:
        """Return the divergence transfer matrix B = P / √(Px Py) as a dense array."""
        self._check_dense("The DTM")
        values = Cdm(self._table).uncentred()
        return labelled(values, self._alphabets, "dtm", "divergence transfer matrix")

    def cdm(self) -> xr.DataArray:
        """Return the canonical dependence matrix B̃ = (P − Px Py) / √(Px Py) as a dense array."""
        self._check_dense("The CDM")
        values = Cdm(self._table).to_dense()
        return labelled(values, self._alphabets, "cdm", "canonical dependence matrix")

    def to_sparse(self) -> sparse.csr_array:
        """Return a copy of the table for SciPy, in the order of the labels of `px` and `py`."""
        matrix = self._table.to_scipy()
        matrix.sort_indices()
        return matrix

    def transpose(self) -> Joint:
        """Return the same joint with x and y swapped."""
        return Joint(self._alphabets[::-1], self._table.transpose(), self._sample)

    def prune(self, min_count: NumberOrPair, *, rare: Rare = "drop") -> Joint:
        """Drop or pool the symbols that are seen too seldom.

        Parameters
        ----------
        min_count : float or (float, float)
            The least count, or total weight, of a symbol: one number or an (x, y) pair.
        rare : {"drop", "pool"}
            ``"drop"`` removes rare symbols with their records, again and again until every symbol
            left reaches `min_count`. ``"pool"`` merges them into one symbol, ``"(other)"``, which
            their labels then stand for in ``transform``.

        Returns
        -------
        Joint
        """
        min_counts = read_pruning(min_count, rare)
        if not any(min_counts):
            return self
        if rare == "pool":
            (x, rows), (y, columns) = map(pool, self._alphabets, self._table.margins, min_counts)
            return Joint((x, y), self._table.recode(rows, columns), self._sample)

        kept = frequent_core(self._table, min_counts)
        if not all(map(len, kept)):
            most = " and ".join(f"{margin.max():g}" for margin in self._table.margins)
            raise ValueError(
                f"Nothing is left to count with min_count={min_count}: the most frequent symbols "
                f"of x and y start with {most}, and lose the records they share with rare ones. "
                "Lower min_count, or pass rare='pool'."
            )
        table = self._table.recode(*map(recoding, kept, self.shape))
        sample = self._sample
        if table.n_cells < self.n_cells:  # a cell of weights does not know how many records it has
            sample = replace(
                Sample(None, None, True) if self.weighted else Sample.of_table(table),
                n_missing=sample.n_missing,
                pruned_weight=sample.pruned_weight + self.total - table.total,
            )
        x, y = map(keep_symbols, self._alphabets, kept)
        return Joint((x, y), table, sample)

    def with_marginals(self, *, px: Any = None, py: Any = None) -> Joint:
        """Scale the rows and columns to marginals known from other data, keeping the odds ratios.

        This is iterative proportional fitting, or raking. Zero cells stay zero.

        Parameters
        ----------
        px, py : DataArray, Series, dict or array, optional
            Probabilities or counts, matched by label. One that is left out stays as it is.

        Returns
        -------
        Joint
            Of weighted records, with the same total.

        Examples
        --------
        >>> joint = mp.Joint.from_table(mp.datasets.caith()).with_marginals(px=[1, 1, 1, 1])
        >>> joint.px.values.round(3)
        array([0.25, 0.25, 0.25, 0.25])
        """
        (x, px), (y, py) = map(
            read_marginal, (px, py), self._alphabets, self._table.margins, ("px", "py")
        )
        table = self._table.resized((len(x), len(y)))
        factors, counts = rake(table, [x, y], [px, py]), table.csr.values
        sample = Sample(None, None, True, self.n_missing)
        if not self.weighted:
            n_records, squares = round(counts[factors > 0].sum()), float(counts @ factors**2)
            sample = Sample(n_records, squares, True, self.n_missing)
        return Joint((x, y), table.with_values(counts * factors), sample)

    def __add__(self, other: Joint) -> Joint:
        if not isinstance(other, Joint):
            return NotImplemented
        if other.dims == self.dims[::-1]:
            other = other.transpose()
        if other.dims != self.dims:
            raise ValueError(
                f"Only joints of the same variables can be added; got {self.dims} and {other.dims}."
            )
        if any(a.pooled is not None for a in (*self._alphabets, *other._alphabets)):
            raise ValueError(
                "A joint with pooled symbols cannot be added to, since a label could then be both "
                "inside and outside the pool. Add the joints first, and prune the sum."
            )
        alphabets, codes = [], []
        *my_codes, my_values = self._table.cells()
        *their_codes, their_values = other._table.cells()
        for axis, (mine, theirs) in enumerate(zip(self._alphabets, other._alphabets, strict=True)):
            known = _in_terms_of(mine, theirs)
            labels = union(mine.labels, known)
            if len(labels) > len(mine):
                warn_of_lookalikes(labels, mine.name)
            alphabets.append(replace(mine, labels=labels))
            moved = (
                lookup(labels, mine.labels)[my_codes[axis]],
                lookup(labels, known)[their_codes[axis]],
            )
            codes.append(np.concatenate(moved, dtype=np.int32))
        x, y = alphabets
        values = np.concatenate([my_values, their_values])
        table = Table.from_codes(codes[0], codes[1], values, (len(x), len(y)))
        return Joint((x, y), table, self._sample + other._sample)

    def __radd__(self, other: int) -> Joint:
        return self if isinstance(other, int) and other == 0 else NotImplemented  # for sum()

    def save(self, path: storage.PathLike) -> None:
        """Write a netCDF-4 file that `modalprob.load` reads.

        Parameters
        ----------
        path : str or path-like
            A file that is there already is replaced only once the new one is complete.
        """
        groups = dict(zip("xy", map(storage.alphabet_group, self._alphabets), strict=True))
        groups["joint"] = storage.table_group(self._table, self._sample)
        storage.write(path, "Joint", groups)

    @classmethod
    def _from_groups(cls, groups: storage.Groups) -> Joint:
        x, y = (storage.read_alphabet(groups[side]) for side in "xy")
        return cls((x, y), *storage.read_table(groups["joint"], (len(x), len(y))))

    def _without_empty_symbols(self) -> Joint:
        x, y = map(Alphabet.take, self._alphabets, self._table.support)
        return Joint((x, y), self._table.without_empty_symbols(), self._sample)

    def _check_dense(self, what: str) -> None:
        check_dense(what, self.shape, "Use to_sparse(), or prune rare symbols")

    def _describe(self) -> Description:
        facts = dict(zip("xy", map(describe_alphabet, self._alphabets), strict=True))
        facts["records"] = self._sample.describe(self.total)
        facts["cells"] = f"{self.n_cells:,} non-zero"
        table = None
        if math.prod(self.shape) <= _MOST_CELLS_SHOWN:
            table = pd.DataFrame(self._table.to_dense(), *(a.labels for a in self._alphabets))
        return Description(" × ".join(self.dims), facts, table)


def marginal_array(
    values: np.ndarray, alphabets: tuple[Alphabet, Alphabet], axis: int
) -> xr.DataArray:
    """Label Px or Py."""
    return labelled(values, [alphabets[axis]], ("px", "py")[axis], "marginal probability")


def probability_array(
    values: np.ndarray, alphabets: tuple[Alphabet, Alphabet], given_axis: int | None
) -> xr.DataArray:
    """Label a joint or a conditional distribution."""
    kind = "joint" if given_axis is None else "conditional"
    name = {None: "pxy", 0: "py_given_x", 1: "px_given_y"}[given_axis]
    return labelled(values, alphabets, name, f"{kind} probability")


def describe_alphabet(alphabet: Alphabet) -> str:
    """Give the line of a repr that introduces a variable."""
    name, labels, pooled, bins = alphabet.name, alphabet.labels, alphabet.pooled, alphabet.bins
    if bins is not None:
        return f"{name}, {plural(len(labels), 'bin')}, from {bins.edges[0]:g} to {bins.edges[-1]:g}"
    note = "" if pooled is None else f" ({len(pooled):,} pooled)"
    return f"{name}, categorical, {plural(len(labels), 'symbol')}: {listing(labels, 4)}{note}"


def _in_terms_of(mine: Alphabet, theirs: Alphabet) -> pd.Index:
    """Return their labels; for bins, as we label the same bins."""
    if mine.bins is None and theirs.bins is None:
        return theirs.labels
    if not (mine.bins and theirs.bins and np.array_equal(mine.bins.edges, theirs.bins.edges)):
        raise ValueError(
            f"The joints have different bins of {mine.name!r}. Count both with the same "
            "mp.bases.Bins(edges=...)."
        )
    return pd.Index(mine.bins.labels[mine.bins.codes(theirs.labels.to_numpy())])


def _check_total(table: Table) -> None:
    if table.n_cells == 0:
        raise ValueError("Nothing is left to count: the table has no positive cell.")
    if not math.isfinite(table.total):
        raise ValueError("The cells add up to more than a float can hold. Scale them down.")
