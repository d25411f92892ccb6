"""The bootstrap of whole rows."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import xarray as xr

from ....core.arrays import ratio
from ....core.blas import single_threaded_blas
from ....core.options import check_dense
from ....fit.degeneracy import SCANT_COUNT
from ....inference.labelling import Correction, Noise, too_few_units
from ....inference.modal import DEFAULT_DRAWN_MODES, SPARE_MODES
from ....inference.resampling import DrawOptions, as_one_draw, resample_and_solve, resample_units
from ....inference.study import Study, require_modes
from ..draws import PairLabeller
from ..rows.recipe import NothingLeft, RowsRecipe
from ..whole import ZERO_SIGMA
from .nulls import null_of
from .units import SampledRows


@dataclass(frozen=True, eq=False)
class _RowsLabeller(PairLabeller):
    """The counts are no sample size here, so σ has no known error, and rarity goes by rows."""

    rows: SampledRows

    @property
    def are_correlations(self) -> bool:
        return False

    def rare_shares(self, n: float) -> np.ndarray:
        table, (_, side) = self.rows.crosstab.table, self.rows.in_fitted_order(self.fit.sides)
        is_rare = np.bincount(table.cells()[1], minlength=table.shape[1]) < SCANT_COUNT
        return side.contributions()[is_rare & (side.formula is None)].sum(axis=0)


def bootstrap_rows(study: Study, options: DrawOptions) -> xr.Dataset:
    """Resample the rows, or their groups, and fit each resample. The table stays sparse."""
    n_modes, n_draws, debias, rng, progress = options
    rows, fit = SampledRows.of(study), study.fit((n_modes or DEFAULT_DRAWN_MODES) + SPARE_MODES)
    k = require_modes(n_modes or min(DEFAULT_DRAWN_MODES, fit.n_modes), fit)
    shape = 2, n_draws, sum(rows.crosstab.table.shape), fit.n_modes
    check_dense("The draws", shape, "Take fewer draws or modes, or prune rare labels")
    solve = partial(_solve_draw, rows, rows.rough_recipe(fit.n_modes, rng), fit.n_modes)
    resample = partial(resample_units, rows.design, rng=rng)
    with single_threaded_blas():  # its threads would wait for each other at every small matrix
        sigma, *features = resample_and_solve(resample, solve, n_draws, 1, progress)
    noise = Noise(study.n, null_of(rows, fit, rng).noise_floor(), too_few_units(rows.design))
    drawn, correction = [sigma, *rows.in_fitted_order(features)], Correction(fit.sigma)
    return _RowsLabeller(fit, rows).label(
        drawn, k, noise, correction if debias else None, "bootstrap"
    )


def _solve_draw(
    rows: SampledRows, recipe: RowsRecipe, n_modes: int, times: np.ndarray
) -> list[np.ndarray]:
    """Every row is placed in every draw, whether it was drawn or not."""
    try:
        fit, drawn = rows.refit(rows.by_row(times[0]), recipe)
    except NothingLeft:
        shapes = (), *((size,) for size in rows.crosstab.table.shape)
        return [np.zeros((1, *shape, n_modes)) for shape in shapes]
    sigma, f, g = as_one_draw(fit, n_modes)
    if not rows.is_constrained:
        averages = rows.averages(fit, drawn, g[0]) * (rows.crosstab.marginal(0) > 0)[:, None]
        f = ratio(averages[None], sigma * (sigma > ZERO_SIGMA))
    return [sigma, f, g]
