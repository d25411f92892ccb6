"""The independent units behind a table, which the bootstrap and cross-validation share out."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..api.count import count_records
from ..core.arguments import NumberOrPair, as_pair
from ..core.deferred import sparse
from ..core.messages import ApproximationWarning, listing, plural, warn
from ..core.options import check_dense
from ..inputs.pairs import pair_inputs, with_pair_names
from ..inputs.reader import read_in_memory
from ..inputs.records import Records
from ..inputs.sample import SampleSize
from ..inputs.variables import Input, Missing, Variable
from ..results.sources import as_free_crosstab, fit_behind
from ..sums.crosstab import Crosstab
from .batched import check_drawable, multinomial

# Weights are as good as equal if the effective sample size is this share of the records.
_EVEN_SHARE = 0.95
_TRIALS = 40


@dataclass(frozen=True, eq=False)
class Units:
    """Records or clusters to resample, sorted by stratum. Identical ones are merged.

    `sizes` counts those that were merged. `weights` is sparse, over (merged unit, non-zero cell),
    and None if the units are the records of each cell. `n` is the effective number of records.
    """

    joint: Crosstab
    n: float
    sizes: np.ndarray
    weights: Any = None
    strata: tuple[slice, ...] = ()
    is_grouped: bool = False

    def resample(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """Return the cells of bootstrap tables, over (draw, cell)."""
        if self.weights is None:
            return multinomial(round(self.n), self.sizes, size, rng)
        # Rao and Wu: one unit fewer than a stratum has, scaled up, gives an unbiased variance.
        check_dense("Resampling", (2, size, len(self.sizes)), "Use fewer and larger groups")
        times = np.empty((size, len(self.sizes)))
        for stratum in self.strata:
            n = int(self.sizes[stratum].sum())
            times[:, stratum] = multinomial(n - 1, self.sizes[stratum], size, rng) * (n / (n - 1))
        return (self.weights.T @ times.T).T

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

    def folds(
        self, n_folds: int, rng: np.random.Generator
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the cells to fit on, and those held out."""
        check_drawable(self.sizes.sum())
        remaining = sizes = np.rint(self.sizes).astype(np.int64)
        if self.weights is None and not np.allclose(sizes, self.sizes, rtol=0, atol=1e-6):
            raise ValueError("Cross-validation needs records, or a table of whole counts.")
        if sizes.sum() < n_folds:
            raise ValueError(f"{n_folds} folds need as many groups or records; got {sizes.sum()}.")
        order = rng.permutation(len(sizes)) % n_folds
        for fold in range(n_folds):
            share = 1 / (n_folds - fold)
            held = 1 * (order == fold) if self.is_grouped else rng.binomial(remaining, share)
            remaining = remaining - held
            yield self._cells(sizes - held), self._cells(held)

    def with_cells(self, values: np.ndarray) -> Crosstab:
        """Return the joint with other values in its cells."""
        return replace(self.joint, table=self.joint.table.with_values(values))

    def _cells(self, counts: np.ndarray) -> np.ndarray:
        return counts.astype(float) if self.weights is None else counts @ self.weights


def read_units(
    x: Any, y: Any, *, groups: Any, strata: Any, weights: Any, n: SampleSize, missing: Missing
) -> Units:
    """Read a table, whose records are the units; or records, perhaps in groups and strata."""
    design = {role: v for role, v in (("strata", strata), ("groups", groups)) if v is not None}
    if y is None:
        if design or weights is not None:
            raise TypeError("groups=, strata= and weights= can only be used with records.")
        joint = as_free_crosstab(x, "Resampling")
        size = sample_size_of(joint, n)
        return Units(joint, size, joint.table.csr.values * (size / joint.total))
    if n is not None:
        raise TypeError("n= is for a table. Records are their own sample.")
    labels = [Input(data, role, role, optional=True) for role, data in design.items()]
    records = with_pair_names(read_in_memory(pair_inputs(x, y) + labels, weights, missing))
    joint = count_records(records, (0, 0), "drop")
    if not design and weights is None:
        return Units(joint, joint.total, joint.table.csr.values)
    return _units_of_records(joint, records)


def read_regularize(regularize: NumberOrPair | None, source: Any) -> tuple[float, float]:
    """Read ``regularize=``; by default that of `source` if it is modes, or else 0."""
    if regularize is None:
        return source.regularize if fit_behind(source) else (0.0, 0.0)
    return as_pair("regularize", regularize)


def sample_size_of(joint: Crosstab, n: SampleSize) -> float:
    """Return the number of records that a table stands for."""
    size = joint.sample.size(joint.total, n)
    if size < 2:
        raise ValueError(f"Inference needs two records or more; got {size:g}.")
    n_records, squares = joint.sample.n_records, joint.sample.sum_squared_weights
    if n_records and squares and joint.total * (joint.total / squares) < _EVEN_SHARE * n_records:
        warn(
            "The records' weights are uneven, and one sample size for all cells is too optimistic "
            "if they go with x or y, as after raking. Test independence before such weighting, and "
            "take intervals from mp.bootstrap(x, y, weights=...).",
            ApproximationWarning,
        )
    return size


def _units_of_records(joint: Crosstab, records: Records[Variable]) -> Units:
    (x, y, *labels), table = records.variables, joint.table
    design = {variable.alphabet.name: variable for variable in labels}
    for role, variable in design.items():
        if n_gaps := np.count_nonzero(variable.values < 0):
            raise ValueError(f"{role} is missing for {plural(n_gaps, 'complete record')}.")
    weights = np.ones(len(records)) if records.weights is None else records.weights
    # A record of weight zero may have no cell, but it stays in the design, as in a subpopulation.
    cell = table.find_cells(x.values, y.values).clip(0)
    frame = pd.DataFrame({"strata": 0, "cell": cell, "weight": weights})
    frame = frame.assign(**{role: variable.values for role, variable in design.items()})
    is_grouped = "groups" in frame
    # Records that are alike in everything need not be told apart.
    alike = frame.groupby(["strata", "groups"] if is_grouped else ["strata", "cell", "weight"])
    unit, counts = alike.ngroup().to_numpy(), alike.size()
    sizes = np.ones(len(counts)) if is_grouped else counts.to_numpy(float)
    matrix = sparse.csr_array((weights / sizes[unit], (unit, cell)), (len(sizes), table.n_cells))

    codes, starts = np.unique(counts.index.get_level_values("strata"), return_index=True)
    if (is_single := np.add.reduceat(sizes, starts) < 2).any():
        where = "The data has"
        if "strata" in design:
            where = f"The strata {listing(design['strata'].alphabet.labels[codes[is_single]])} have"
        noun = "group" if is_grouped else "record"
        raise ValueError(f"{where} only 1 {noun}, but it takes two to estimate a variance.")
    strata = tuple(map(slice, starts, [*starts[1:], None]))
    n_effective = joint.sample.size(joint.total, "effective")
    return Units(joint, n_effective, sizes, matrix, strata, is_grouped)
