"""A CCA's controls. The samples hold one value for each, which expands to sparse columns."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from ...bases.columns import Columns
from ...core.arrays import runs
from ...core.containers import is_dask_frame
from ...core.deferred import sparse
from ...core.options import check_dense
from ...fit.transform import apply_to_columns
from ...inputs.columns import read_quantities_like
from ...inputs.fields import Field
from ...inputs.layout import Layout
from ...inputs.records import AnySamples, Records
from ...inputs.samples import is_complete
from ...inputs.variables import Variable
from ...labels.encoding import MISSING, positions_in
from ...labels.grid import Grid
from ...sums.moments import SampleMoments

# The samples are multiplied with the columns in batches of about this many numbers.
_BATCH = 2**20


@dataclass(frozen=True, eq=False)
class ControlColumns(Columns):
    """The columns of all controls, side by side.

    Values run over (sample, control). Each is a quantity or the code of a label. A gap is NaN,
    and a label that the fit lacks has a negative code.
    """

    variables: Sequence[Variable]

    @property
    def width(self) -> int:
        """See `Columns`."""
        return sum(variable.columns.width for variable in self.variables)

    def rows(self, values: np.ndarray) -> sparse.csr_array:
        """See `Columns`."""
        blocks = [
            variable.columns.rows(own if variable.is_smooth else np.fmax(own, -1).astype(int))
            for variable, own in zip(self.variables, values.T, strict=True)
        ]
        return sparse.hstack(list(map(sparse.csr_array, blocks)), "csr")

    def has_new_label(self, values: np.ndarray) -> np.ndarray:
        """Mark the samples that have a label which the fit lacks."""
        codes = values[:, [not variable.is_smooth for variable in self.variables]]
        return np.asarray((codes < 0).any(axis=1))

    def read(self, given: dict[Hashable, Any]) -> Any:
        """Return the values, over (…, ``column``). What Dask holds stays lazy."""
        like, names = xr.DataArray(np.ones(len(given)), dims="mode"), list(map(str, given))
        values = apply_to_columns(self._encode, given, given, like, "{}")
        if is_dask_frame(values):
            return values.rename(columns=dict(enumerate(names, 1))).rename_axis(columns="column")
        return values.rename(mode="column").assign_coords(column=names)

    def expanded(self, samples: Records[Field]) -> Records[Field]:
        """Replace the third field by dense columns, which are small beside wide fields."""
        x, y, controls = samples.variables
        check_dense("The controls", (3, len(samples), self.width), "Pool their rare labels")
        columns = self.rows(controls.values).toarray()
        columns[np.isnan(controls.values).any(axis=1)] = np.nan
        return replace(
            samples, variables=[x, y, replace(controls, values=columns, grid=self._grid)]
        )

    def moments(self, samples: AnySamples) -> SampleMoments:
        """Sum up x, y and the columns of the complete samples."""
        grids = *(field.grid for field in samples.variables[:2]), self._grid
        width = sum(len(grid.used) for grid in grids)
        remedy = "Use fewer features, or pool the controls' rare labels"
        check_dense("The covariance with the controls", (4, width, width), remedy)
        return replace(samples.add_up(partial(_sum_up, self)), grids=grids)

    @property
    def _grid(self) -> Grid:
        return Grid(xr.DataArray(np.ones(self.width, bool), dims="column"))

    def _encode(self, layout: Layout) -> np.ndarray:
        columns = []
        for (role, column), variable in zip(layout.columns.items(), self.variables, strict=True):
            if variable.is_smooth:
                values = read_quantities_like(column.values, variable.alphabet)
            else:
                codes = positions_in(variable.alphabet, column.values, None)
                values = np.where(codes == MISSING, np.nan, codes)
            columns.append(layout.spread(role, values))
        return np.column_stack(columns)


def _sum_up(columns: ControlColumns, samples: Records[Field]) -> SampleMoments:
    x, y, controls = samples.variables
    # The controls' gaps must drop samples too, but the size of their values is of no concern.
    gaps = controls.with_values(0 * controls.values)
    own = SampleMoments.of(replace(samples, variables=[x, y, gaps]))
    n, pair, weights = own.n, slice(own.places[1].stop), samples.masses
    mean, counted = own.mean[pair], np.flatnonzero(weights * is_complete(samples))
    rows = columns.rows(controls.values[counted])
    weighted = sparse.csr_array(rows * weights[counted, None])
    means, cross = weighted.sum(axis=0) / (n or 1), np.zeros((columns.width, len(mean)))
    step = max(_BATCH // len(mean), columns.width)
    for start in range(0, len(counted), step):
        batch = counted[start : start + step]
        centred = np.hstack([x.take(batch), y.take(batch)]) - mean
        cross += weighted[start : start + step].T @ centred
        cross -= np.outer(means, weights[batch] @ centred)
    squares = (weighted.T @ rows).toarray() - n * np.outer(means, means)
    # A control's columns sum to 1. Rounding must not make that sum vary, or it would be whitened.
    for place in runs(variable.columns.width for variable in columns.variables):
        squares[place, place] -= np.diag(squares[place, place].sum(axis=1))
    products = np.block([[own.products[pair, pair], cross.T], [cross, squares]])
    return SampleMoments(n, np.append(mean, means), products, n_missing=own.n_missing)
