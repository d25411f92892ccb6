"""The null of a table of independent records: tables drawn from the joint cut to r modes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...core.arrays import batch_counts
from ...core.options import check_dense
from ...inference.flips import DRAWS_PER_STEP, Null
from ...inference.resampling import multinomial
from ...inference.study import Study
from ...solvers.solve import Settings
from ...sums.crosstab import Crosstab
from .batched import count_modes_above, tables_per_batch
from .floors import noise_floor_of

# |X| × |Y| × the smaller, which is the work of one simulated table: about a fifth of a second.
_MOST_WORK = 5e9
# The independent and null tables, and a simulated one as counts, as a CDM and as its Gram matrix.
_COPIES = 5


@dataclass(frozen=True, eq=False)
class SimulatedTables(Null):
    """Draws tables of `n` records. `joint` is the one that was observed."""

    joint: Crosstab
    n: float

    @classmethod
    def of(cls, study: Study, n_modes: int, rng: np.random.Generator) -> Self:
        """Decompose the study's table, if it is small enough to simulate."""
        joint = study.sums.without_empty_labels()
        shape = joint.table.shape
        if shape[0] * shape[1] * min(shape) > _MOST_WORK:
            raise ValueError(
                f"A table of {shape[0]:,} × {shape[1]:,} labels is too large for the rank test. "
                "Prune rare labels, or use mp.uncertainty.cross_validate."
            )
        check_dense("The rank test", (_COPIES, *shape), "Prune rare labels")
        fit = replace(study.recipe_for(n_modes), settings=Settings("direct")).solve(joint)
        return cls(fit, rng, study.sums, study.n)

    def exceedances(self, rank: int, n_draws: int) -> Iterator[np.ndarray]:
        (x, y), sigma = self.fit.sides, self.fit.sigma
        left, right = (side.metric[:, None] * side.features[:, :rank] for side in (x, y))
        null = np.maximum(np.outer(x.marginal, y.marginal) + left * sigma[:rank] @ right.T, 0)
        for count in batch_counts(n_draws, min(tables_per_batch(null.size), DRAWS_PER_STEP)):
            tables = multinomial(round(self.n), null, count, self.rng)
            n_stronger = count_modes_above(tables, sigma[rank] * (1 - 1e-9), self.fit.regularize)
            yield (n_stronger > rank) | (sigma[rank] < 1e-7)

    def noise_floor(self) -> float:
        return noise_floor_of(self.joint, self.n, self.fit.regularize, self.rng)
