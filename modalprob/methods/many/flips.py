"""The null of many variables: flips of signs, with a sign of its own for each variable."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import combinations

import numpy as np
import xarray as xr

from ...core.arrays import runs
from ...core.deferred import scipy
from ...core.options import check_dense
from ...inference.flips import DRAWS_PER_STEP, FLOOR_DRAWS, FLOOR_QUANTILE, Flips
from ...labels.arrays import by_mode
from .replay import scales_of

# The tolerance for the scorings of a flip. Its inertia is far more exact than they are.
_ROUGH_ENOUGH = 1e-3


class ManyFlips(Flips):
    """The statistic is the top eigenvalue of the whitened Burt matrix, less its diagonal blocks.

    Each variable of a unit gets a sign of its own, since the eigenvalue is not symmetric in a sign
    that all of them share.
    """

    @property
    def strengths(self) -> xr.DataArray:
        return by_mode(self.fit.sigma, "inertia", "indicator inertia")

    def exceedances(self, rank: int, n_draws: int) -> Iterator[np.ndarray]:
        """The matrix is taken in the directions after the first `rank`."""
        values, vectors = self._spectrum
        later = vectors[:, rank:]
        for start in range(0, n_draws, DRAWS_PER_STEP):
            null = later.T @ self._flipped(start, min(start + DRAWS_PER_STEP, n_draws)) @ later
            yield (np.linalg.eigvalsh(null)[:, -1] >= values[rank] - 1e-9) | (values[rank] < 1e-7)

    def noise_floor(self) -> float:
        """It is an indicator inertia."""
        tops = np.linalg.eigvalsh(self._flipped(0, FLOOR_DRAWS))[:, -1]
        return float(1 + np.quantile(tops, FLOOR_QUANTILE)) / len(self._features)

    @cached_property
    def _features(self) -> list[np.ndarray]:
        active = [i for i, columns in enumerate(self.expansion.variables) if columns.is_active]
        return [self.residuals(self.expansion.features(i)) for i in active]

    @cached_property
    def _spectrum(self) -> tuple[np.ndarray, np.ndarray]:
        features = np.hstack(self._features)
        values, vectors = np.linalg.eigh(features.T @ self.moments @ features)
        return values[::-1] - 1, vectors[:, ::-1]

    @cached_property
    def _drawn(self) -> list[np.ndarray]:
        return []

    def _flipped(self, start: int, stop: int) -> np.ndarray:
        """Return some of the flipped matrices. All ranks share them."""
        places = runs(features.shape[1] for features in self._features)
        size = places[-1].stop
        while len(self._drawn) < stop:
            count = max(stop - len(self._drawn), 7 * len(self._drawn) // 2)
            check_dense("The rank test", (2, stop + count, size, size), "Take fewer draws")
            signs = [self.design.signs(count, self.rng).astype(np.int8) for _ in self._features]
            upper = np.zeros((count, size, size))
            for (a, x), (b, y) in combinations(enumerate(self._features), 2):
                block = self.products.cross(x, y)(signs[a] * signs[b] / self.total)
                upper[:, places[a], places[b]] = block
            self._drawn.extend(upper + upper.mT)
        return np.array(self._drawn[start:stop])


class OrdinalFlips(ManyFlips):
    """Scorings are found anew for each flip, since they make the most of noise too.

    Every mode is set beside the first of the flips, which errs on the safe side for later ones.
    """

    def exceedances(self, rank: int, n_draws: int) -> Iterator[np.ndarray]:
        for start in range(0, n_draws, DRAWS_PER_STEP):
            stop = min(start + DRAWS_PER_STEP, n_draws)
            yield self._first_inertias(start, stop) >= self.fit.sigma[rank]

    def noise_floor(self) -> float:
        """It is an indicator inertia."""
        return float(np.quantile(self._first_inertias(0, FLOOR_DRAWS), FLOOR_QUANTILE))

    @cached_property
    def _found(self) -> list[float]:
        return []

    def _first_inertias(self, start: int, stop: int) -> np.ndarray:
        if len(self._found) < stop:
            own = scipy.linalg.block_diag(*(f.T @ self.moments @ f for f in self._features))
            matrices, expansion = own + self._flipped(len(self._found), stop), self.expansion
            pairs = zip(expansion.variables, expansion.places, strict=True)
            roots = np.hstack([c.roots(self.moments[None, :, p]) for c, p in pairs if c.is_active])
            settings = replace(self.fit.recipe.settings, tol=_ROUGH_ENOUGH)
            recipe = replace(self.fit.recipe, settings=settings)
            roots = roots.repeat(len(matrices), axis=0)
            found = recipe.score(scales_of(self.fit, expansion), matrices, roots)
            values = np.linalg.eigvalsh(found.scorings.mT @ matrices @ found.scorings)
            self._found.extend(values[:, -1] / len(self._features))
        return np.array(self._found[start:stop])
