"""The CDM of a table whose rows have batches or controls, which is never made dense."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ....core.arrays import is_small, ratio
from ....core.deferred import sparse
from ....core.options import check_dense
from ....fit.spaces import Space
from ....inputs.variables import Variable
from ....solvers.linear_maps import DenseMap, LabelMap, SparseMap, Updated
from ....solvers.operators import map_of
from ....sums.cdm import Cdm
from ....sums.crosstab import Crosstab
from ....sums.table import Table
from .regression import RowRegression


@dataclass(frozen=True, eq=False)
class RowTable:
    """A table with the `controls` of its rows, of which the last is the batch if it `has_batch`.

    Its matrices are over the rows and columns that have mass.
    """

    crosstab: Crosstab
    regularize: tuple[float, float]
    controls: Mapping[Hashable, Variable]
    has_batch: bool

    @cached_property
    def spaces(self) -> list[Space]:
        """All functions of the rows, and of the columns."""
        marginals = map(self.crosstab.marginal, (0, 1))
        return list(map(Space, self.crosstab.alphabets, marginals, self.regularize))

    @cached_property
    def counts(self) -> Table:
        """The rows and columns that have mass."""
        return self.crosstab.table.without_empty_labels()

    @cached_property
    def cdm(self) -> Cdm:
        """The CDM of the table as it is."""
        return Cdm(self.counts, self.regularize)

    @cached_property
    def regression(self) -> RowRegression:
        """The regression on the controls and the batches."""
        return RowRegression(self.controls, self.spaces[0].root[:, 0] ** 2)

    @property
    def batch(self) -> Variable | None:
        """The batch of each row."""
        return [*self.controls.values()][-1] if self.has_batch else None

    @cached_property
    def batch_profiles(self) -> np.ndarray | None:
        """Each batch's distribution over all the columns."""
        if (batch := self.batch) is None:
            return None
        table, n_batches = self.crosstab.table, len(batch.alphabet)
        check_dense(
            "The batches", (6, n_batches, table.shape[1]), "Merge batches, or prune columns"
        )
        margins = table.margins_by_batch(batch.values.clip(0), n_batches)  # gaps have no cells
        return ratio(margins, margins.sum(axis=1, keepdims=True))

    def inertia_between_batches(self) -> float:
        """Return what the batches would take from the plain CDM, as controls."""
        if self.batch is None or self.batch_profiles is None:
            return 0.0
        x, y = self.spaces
        codes, n_batches = self.batch.values[x.support], len(self.batch_profiles)
        mass, metric = (
            np.bincount(codes, own, n_batches)
            for own in (self.cdm.marginals[0], self.cdm.metrics[0])
        )
        distances = (self.batch_profiles - y.marginal)[:, y.support] ** 2 @ (
            1 / self.cdm.metrics[1]
        )
        return float(ratio(mass**2, metric) @ distances)

    @cached_property
    def centred(self) -> LabelMap:
        """The CDM or, with batches, (N − E) / √(nE), where E is from each batch's own margins."""
        if self.batch is None or self.batch_profiles is None:
            return map_of(self.cdm)
        (x, y), cdm = self.spaces, self.cdm
        batch, profiles = self.batch.values[x.support], self.batch_profiles[:, y.support]
        column_scales = ratio(1.0, np.sqrt(profiles + (cdm.metrics[1] - cdm.marginals[1])))
        row_scale = cdm.metrics[0] ** -0.5 / self.crosstab.total
        tops = [space.root[space.support] for space in self.spaces]
        scaled = SparseMap(self.counts.scaled_by_batch(batch, row_scale, column_scales), tops)
        cells = cdm.roots[0], batch, np.arange(len(batch) + 1)
        roots = sparse.csr_array(cells, (len(batch), len(profiles)))
        means = (profiles * column_scales).T
        # Unless the rows are shrunk, each batch's sums are its means times its mass.
        sums = None if x.regularize else means * np.bincount(batch, cdm.marginals[0], len(profiles))
        matrix = Updated(scaled, roots, -means, sums)
        return DenseMap(matrix.to_dense()) if is_small(len(batch) * len(y.support)) else matrix

    @property
    def remainder(self) -> LabelMap:
        """What the controls leave of that."""
        return self._regressed[0]

    @property
    def column_slopes(self) -> np.ndarray:
        """The slopes of the columns of `centred`, as `RowRegression.slopes` orders them."""
        return self._regressed[1]

    @cached_property
    def _regressed(self) -> tuple[LabelMap, np.ndarray]:
        if len(self.controls) > self.has_batch:
            return self.regression.remove_from(self.centred)
        width = len(self.regression.regressors.means) + 1  # the batches are centred already
        return self.centred, np.zeros((width, self.centred.shape[1]))
