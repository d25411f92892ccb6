"""The independent units behind a table, through which its cells are resampled or held out."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from ...core.deferred import sparse
from ...inference.design import Design
from ...inference.resampling import multinomial, resample_units
from ...inference.study import Study
from ...inputs.records import Records
from ...sums.crosstab import Crosstab
from ...sums.table import Table

_TRIALS = 40


@dataclass(frozen=True, eq=False)
class TableUnits:
    """The units behind a table, of which `n` is the effective number of records.

    `weights` is sparse, over (unit, non-zero cell), and None if the units are the records of each
    cell.
    """

    joint: Crosstab
    n: float
    design: Design
    weights: Any = None

    @classmethod
    def of(cls, study: Study, rng: np.random.Generator) -> Self:
        """Sum up each unit's cells. Records that are alike in everything are merged."""
        assert study.table is not None
        if study.raw is None:
            return cls(study.table, study.n, study.design)
        table, design = study.table.table, None
        if study.sampling.kind == "record" and not study.is_chunked:
            design = study.design.merged(*_cells_and_weights(table, study.records))
        design, weights = study.sum_by_unit(partial(_sum_cells, table), rng, design)
        return cls(study.table, study.n, design, sparse.csr_array(weights))

    def resample(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """Return the cells of bootstrap tables, over (draw, cell)."""
        if self.weights is None:
            return multinomial(round(self.n), self.design.counts, size, rng)
        return (self.weights.T @ resample_units(self.design, size, rng).T).T

    def effective_size(self, rng: np.random.Generator) -> float:
        """Return how many independent records would leave the CDM as noisy, up to `n`."""
        if self.weights is None:
            return self.n
        table = self.joint.table
        rows, columns, values = table.cells()
        p, scale = values / table.total, 1 / (table.margins[0][rows] * table.margins[1][columns])
        trials = (self.resample(1, rng)[0] for _ in range(_TRIALS))
        noise = np.mean([(cells / (cells.sum() or 1) - p) ** 2 @ scale for cells in trials])
        return min(self.n, p * (1 - p) @ scale / noise) if noise else self.n

    def cells_of(self, times: np.ndarray) -> np.ndarray:
        """Return the cells of the table that takes each unit so many times."""
        return times.astype(float) if self.weights is None else times @ self.weights

    def with_cells(self, values: np.ndarray) -> Crosstab:
        """Return the joint with other values in its cells."""
        return replace(self.joint, table=self.joint.table.with_values(values))


def _cells_and_weights(table: Table, records: Records[Any]) -> tuple[np.ndarray, np.ndarray]:
    x, y = records.variables
    # A record of weight zero may have no cell, but it stays in the design, as in a subpopulation.
    return table.find_cells(x.values, y.values).clip(0), records.masses


def _sum_cells(table: Table, records: Records[Any], unit: np.ndarray, n_units: int) -> Any:
    cells, weights = _cells_and_weights(table, records)
    return sparse.csr_array((weights, (unit, cells)), (n_units, table.n_cells))
