"""The joint distribution of two categorical variables."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from ...core.arguments import NumberOrPair
from ...core.arrays import ratio
from ...core.deferred import sparse
from ...core.display import Described, Description
from ...core.messages import warns_once
from ...core.types import ColumnLike, TableLike
from ...files import storage
from ...files.tables import crosstab_groups
from ...inputs.sample import Sample
from ...labels.alphabet import axis_of
from ...labels.arrays import labelled, marginal_array, probability_array
from ...sums.cdm import Cdm, probabilities_from_dtm
from ...sums.crosstab import Crosstab, check_total
from ...sums.matrices import read_matrix
from ...sums.pruning import Rare, read_pruning
from ...sums.raking import rake, read_marginal
from ...sums.table import Table
from ...sums.totals import Totals, without_totals
from .chance import chance_of_table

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

    _sums: Crosstab

    @classmethod
    @warns_once
    def from_table(
        cls,
        table: TableLike,
        *,
        dims: tuple[Hashable, Hashable] | None = None,
        x_labels: ColumnLike | None = None,
        y_labels: ColumnLike | None = None,
        totals: Totals = "raise",
        layer: str | None = None,
    ) -> Joint:
        """Read a contingency table, whose rows are x and whose columns are y.

        Parameters
        ----------
        table : DataArray, DataFrame, AnnData, array, SciPy sparse matrix or two-level Series
            Counts, weights or probabilities. Whole numbers are taken for counts of records. The
            variables of an AnnData are "cell" and "gene", unless its indexes have names.
        dims : (str, str), optional
            Names for the two variables, in place of the table's own.
        x_labels, y_labels : array-like, optional
            Labels for a table that has none. By default they are its positions.
        totals : {"raise", "drop", "keep"}
            What to do with a row or column that is the sum of the others. With ``"raise"``, both
            together are an error and one alone is a warning.
        layer : str, optional
            The layer of an AnnData that holds the counts, in place of ``X``.

        Returns
        -------
        Joint
        """
        matrix = read_matrix(table, (x_labels, y_labels), layer)
        check_total(matrix.table)
        return cls(Crosstab.of_matrix(without_totals(matrix, totals), dims))

    @classmethod
    def from_dtm(cls, dtm: TableLike, *, px: ColumnLike | None = None) -> Joint:
        """Recover P from its divergence transfer matrix B = P / √(Px Py).

        Parameters
        ----------
        dtm : DataArray, DataFrame or array
            A non-negative matrix of norm 1, with positive singular vectors for that value.
        px : DataArray, Series, dict or array, optional
            The marginal of x. It is needed only when the labels fall into unconnected groups,
            whose masses B does not hold.

        Returns
        -------
        Joint
        """
        matrix = read_matrix(dtm)
        table = Table.from_dense(probabilities_from_dtm(matrix, px))
        return cls(Crosstab.of_matrix(matrix._replace(table=table)))

    @property
    def dims(self) -> tuple[str, str]:
        """The names of x and y."""
        return self._sums.dims

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of labels of x and y."""
        return self._sums.table.shape

    @property
    def n_cells(self) -> int:
        """The number of non-zero cells."""
        return self._sums.table.n_cells

    @property
    def total(self) -> float:
        """The sum of all cells, Σw. For weighted records this is not a sample size."""
        return self._sums.table.total

    @property
    def n_records(self) -> int | None:
        """The number of records counted, or None if the table does not tell."""
        return self._sums.sample.n_records

    @property
    def sum_squared_weights(self) -> float | None:
        """Σw² over the records, or None if the table does not tell."""
        return self._sums.sample.sum_squared_weights

    @property
    def weighted(self) -> bool:
        """Whether the cells are weights or probabilities rather than counts of records."""
        return self._sums.sample.weighted

    @property
    def n_missing(self) -> int:
        """The number of records that were dropped for a missing value."""
        return self._sums.sample.n_missing

    @property
    def px(self) -> xr.DataArray:
        """The marginal distribution of x."""
        return marginal_array(self._sums.marginal(0), self._sums.alphabets, 0)

    @property
    def py(self) -> xr.DataArray:
        """The marginal distribution of y."""
        return marginal_array(self._sums.marginal(1), self._sums.alphabets, 1)

    @property
    def total_inertia(self) -> float:
        """Σσ² over all modes, which is Pearson's χ² divided by the number of records."""
        return Cdm(self._sums.table).total_inertia()

    def counts(self) -> xr.DataArray:
        """Return the table as a dense array over (x, y)."""
        self._sums.check_dense("The table")
        values = self._sums.table.to_dense()
        return labelled(values, self._sums.alphabets, "counts", "count or weight")

    def probabilities(self) -> xr.DataArray:
        """Return P(x, y) as a dense array."""
        return probability_array(self.counts().values / self.total, self._sums.alphabets, None)

    def conditional(self, given: str) -> xr.DataArray:
        """Return the distribution of one variable given the other.

        Parameters
        ----------
        given : str
            The variable to condition on: its name, "x" or "y".

        Returns
        -------
        DataArray
            Over (x, y). It is NaN where the given label has no mass.
        """
        axis = axis_of(given, self.dims)
        margin = np.expand_dims(self._sums.table.margins[axis], 1 - axis)
        values = ratio(self.counts().values, margin, np.nan)
        return probability_array(values, self._sums.alphabets, axis)

    def dtm(self) -> xr.DataArray:
        """Return the divergence transfer matrix B = P / √(Px Py) as a dense array."""
        self._sums.check_dense("The DTM")
        values = Cdm(self._sums.table).uncentred()
        return labelled(values, self._sums.alphabets, "dtm", "divergence transfer matrix")

    def cdm(self) -> xr.DataArray:
        """Return the canonical dependence matrix B̃ = (P − Px Py) / √(Px Py) as a dense array."""
        self._sums.check_dense("The CDM")
        values = Cdm(self._sums.table).to_dense()
        return labelled(values, self._sums.alphabets, "cdm", "canonical dependence matrix")

    def to_sparse(self) -> sparse.csr_array:
        """Return a copy of the table for SciPy, in the order of the labels of `px` and `py`."""
        matrix = self._sums.table.to_scipy()
        matrix.sort_indices()
        return matrix

    def transpose(self) -> Joint:
        """Return the same joint with x and y swapped."""
        return Joint(self._sums.transpose())

    def prune(self, min_count: NumberOrPair, *, rare: Rare = "drop") -> Joint:
        """Drop or pool the labels that are seen too seldom.

        Parameters
        ----------
        min_count : float or (float, float)
            The least count, or total weight, of a label: one number or an (x, y) pair.
        rare : {"drop", "pool"}
            ``"drop"`` removes rare labels with their records, again and again until every label
            left reaches `min_count`. ``"pool"`` merges them into one label, ``"(other)"``, which
            their labels then stand for in ``transform``.

        Returns
        -------
        Joint
        """
        pruned = self._sums.pruned(read_pruning(min_count, rare), rare)
        return self if pruned is self._sums else Joint(pruned)

    def with_marginals(
        self, *, px: ColumnLike | None = None, py: ColumnLike | None = None
    ) -> Joint:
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
        x, px = read_marginal(px, self._sums.alphabets[0], self._sums.table.margins[0], "px")
        y, py = read_marginal(py, self._sums.alphabets[1], self._sums.table.margins[1], "py")
        table = self._sums.table.resized((len(x), len(y)))
        factors, counts = rake(table, [x, y], [px, py]), table.csr.values
        sample = Sample(None, None, True, self.n_missing)
        if not self.weighted:
            n_records, squares = round(counts[factors > 0].sum()), float(counts @ factors**2)
            sample = Sample(n_records, squares, True, self.n_missing)
        return Joint(Crosstab((x, y), table.with_values(counts * factors), sample))

    def __add__(self, other: Joint) -> Joint:
        return Joint(self._sums + other._sums) if isinstance(other, Joint) else NotImplemented

    def __radd__(self, other: int) -> Joint:
        return self if isinstance(other, int) and other == 0 else NotImplemented  # for sum()

    def save(self, path: storage.PathLike) -> None:
        """Write a netCDF-4 file that `modalprob.load` reads.

        Parameters
        ----------
        path : str or path-like
            A file that is there already is replaced only once the new one is complete.
        """
        storage.write(path, "Joint", crosstab_groups(self._sums))

    def _describe(self) -> Description:
        x, y = self._sums.alphabets
        facts = {"x": x.describe(), "y": y.describe()}
        facts["records"] = self._sums.sample.describe(self.total)
        facts["cells"] = f"{self.n_cells:,} non-zero"
        if chance := chance_of_table(self._sums):
            facts |= chance.describe(None, self.total_inertia)
        table = None
        if math.prod(self.shape) <= _MOST_CELLS_SHOWN:
            table = pd.DataFrame(self._sums.table.to_dense(), x.labels, y.labels)
        return Description(" × ".join(self.dims), facts, table)
