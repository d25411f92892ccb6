"""Inference for any recipe whose modes depend only on the second moments of some columns."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import numpy as np
import xarray as xr

from ..core.blas import single_threaded_blas
from ..core.options import check_dense
from ..sums.cdm import noise_edge
from .design import check_enough_units
from .expansion import Expansion
from .flips import Flips, Null, PairFlips
from .labelling import Correction, Labeller, Noise
from .products import draws_per_batch, products_of
from .protocol import Inference
from .replay import replay, solve_pair
from .resampling import DrawOptions, as_one_draw, resample_and_solve, resample_units
from .study import require_modes

DEFAULT_DRAWN_MODES = 2
# Modes after the kept ones that are followed too, since a tie may reach into them.
SPARE_MODES = 3
MOST_TESTED_MODES = 32
# With more labels than this, a sparse fit of each draw is quicker than their dense moments.
_MOST_DENSE_COLUMNS = 400
_MOST_COLUMNS = 2500


class ModalInference(Inference):
    """Sums each unit's products of columns once. A draw then weighs them, or flips their signs.

    The defaults are for two variables with labels or grids.
    """

    labeller: ClassVar[type[Labeller[Any]]]
    solve_moments = staticmethod(solve_pair)

    @abstractmethod
    def expand(self, fit: Any) -> Expansion:
        """Express a fit of the study's sums in plain columns."""

    def flips_class(self, fit: Any) -> type[Flips]:
        """Return the kind of flips that test the fit."""
        return PairFlips

    def count_columns(self, fit: Any) -> int:
        """Say about how wide the expansion of the fit's own variables would be."""
        return sum(s.rank + 2 if s.formula else len(s.alphabet) + 1 for s in fit.sides)

    def count_drawn_rows(self, fit: Any) -> int:
        """Say how many numbers one mode of one draw takes."""
        return sum(len(side.alphabet) for side in fit.sides)

    def rough_noise_floor(self, fit: Any) -> float:
        """Return the edge of the spectrum of independent records."""
        return noise_edge((fit.sides[0].rank, fit.sides[1].rank), self.study.n)

    def refits_each_draw(self, fit: Any) -> bool:
        """Say whether that is quicker than replaying the draws from dense moments."""
        return not self.study.is_chunked and self._width(fit) > _MOST_DENSE_COLUMNS

    def check_width(self, fit: Any, what: str) -> None:
        """Raise if the fit's moments are too large to decompose for every draw."""
        if (width := self._width(fit)) > _MOST_COLUMNS:
            raise ValueError(
                f"{what} takes at most {_MOST_COLUMNS:,} labels or features in all, but this fit "
                f"has {width:,}. Prune or coarsen them, or use mp.uncertainty.cross_validate."
            )
        check_dense(what, (8, width, width), "Prune or coarsen the variables")

    def flips(self, fit: Any, what: str, rng: np.random.Generator) -> Flips:
        """Sum up the products of the study's units, in the columns of `fit`."""
        self.check_width(fit, what)
        expansion = self.expand(fit)
        products = products_of(self.study, expansion, rng)
        return self.flips_class(fit)(fit, rng, expansion, products, self.study)

    def null(self, n_modes: int | None, level: float, rng: np.random.Generator) -> Null:
        """See `Inference`."""
        fit = self.study.fit(n_modes or MOST_TESTED_MODES + 1)
        require_modes(n_modes or 1, fit)
        flips = self.flips(fit, "The rank test", rng)
        check_enough_units(flips.design, level)
        return flips

    def bootstrap(self, options: DrawOptions) -> xr.Dataset:
        """See `Inference`."""
        n_modes, n_draws, debias, rng, progress = options
        fit = self.study.fit((n_modes or DEFAULT_DRAWN_MODES) + SPARE_MODES)
        k = require_modes(n_modes or min(DEFAULT_DRAWN_MODES, fit.n_modes), fit)
        shape = 2, n_draws, self.count_drawn_rows(fit), fit.n_modes
        check_dense("The draws", shape, "Take fewer draws or modes")
        if self.refits_each_draw(fit):
            design, solve, batch_size = self.study.design, partial(self._refit, fit), 1
            noise_floor: Callable[[], float] = partial(self.rough_noise_floor, fit)
        else:
            flips = self.flips(fit, "The bootstrap", rng)
            design, noise_floor = flips.design, flips.noise_floor
            solve = partial(self._replay, flips)
            batch_size = draws_per_batch(flips.expansion.cells_per_draw + len(design))
        resample = partial(resample_units, design, rng=rng)
        drawn = resample_and_solve(resample, solve, n_draws, batch_size, progress)
        noise = Noise(self.study.n, noise_floor(), self.doubts(fit, design))
        correction = Correction(fit.sigma, is_by_fisher=True) if debias else None
        return self.labeller(fit).label(drawn, k, noise, correction, "bootstrap")

    def _width(self, fit: Any) -> int:
        return self.count_columns(fit) + (len(fit.controls.coefficients(0)) if fit.controls else 0)

    def _replay(self, flips: Flips, times: np.ndarray) -> list[np.ndarray]:
        sums = flips.products.moments(times)
        with single_threaded_blas():  # its threads would wait for each other at every small matrix
            return replay(flips.fit, flips.expansion, self.solve_moments, sums)

    def _refit(self, fit: Any, times: np.ndarray) -> list[np.ndarray]:
        records = self.study.records.reweighted(self.study.design.by_record(times[0]))
        recipe = self.study.recipe_for(fit.n_modes)
        return as_one_draw(recipe.solve(recipe.sums(records)), fit.n_modes)
