"""The tests of a table by whole rows."""

import numpy as np
import xarray as xr

from ....core.messages import ApproximationWarning, warn
from ....inference.design import USUAL_LEVEL, check_enough_units
from ....inference.flips import Null, sequential_p_value
from ....inference.study import Study
from ....labels.arrays import dataset, scalar
from ..fit import ModesFit
from .cell_flips import CellFlips
from .permutations import RowPermutations
from .units import SampledRows

# The draws of the overall test, which takes fewer where each visits over so many cells.
_DRAWS, _FEWER_DRAWS, _MANY_CELLS = 999, 199, 1_000_000


def null_of(
    rows: SampledRows, fit: ModesFit, rng: np.random.Generator
) -> RowPermutations | CellFlips:
    """Return the null for the modes of side information, or else for free ones."""
    return (RowPermutations if rows.is_constrained else CellFlips)(fit, rng, rows)


def checked_null(study: Study, fit: ModesFit, level: float, rng: np.random.Generator) -> Null:
    """Do as `null_of` for a test, which needs enough groups for their signs to be flipped."""
    null = null_of(rows := SampledRows.of(study), fit, rng)
    if rows.are_clustered and (isinstance(null, CellFlips) or null.exchanges.are_flips):
        check_enough_units(rows.design, level)
    return null


def overall_test(study: Study, rng: np.random.Generator) -> xr.Dataset:
    """Test all the side information of the rows together, or else the first free mode."""
    null = checked_null(study, fit := study.fit(1), USUAL_LEVEL, rng)
    table = study.sums.table
    if isinstance(null, RowPermutations):
        n_draws = _DRAWS if table.n_cells <= _MANY_CELLS else _FEWER_DRAWS
        exceedances = null.overall_exceedances(n_draws)
        statistic = scalar(fit.total_inertia, "statistic", "constrained inertia")
        method = "flips of groups of rows" if null.exchanges.are_flips else "permutations of rows"
    else:
        n_draws = _DRAWS if table.shape[0] * table.shape[1] <= _MANY_CELLS // 10 else _FEWER_DRAWS
        exceedances, method = null.exceedances(0, n_draws), "flips of cells"
        statistic = scalar(fit.sigma[0], "statistic", "σ₁")
    p_value = sequential_p_value(exceedances, n_draws, USUAL_LEVEL)
    if doubt := null.doubt(int(p_value <= USUAL_LEVEL)):
        warn(doubt, ApproximationWarning)
    result = dataset(scalar(p_value, "p_value", "p-value of independence"), statistic)
    return result.assign_attrs(method=method)
