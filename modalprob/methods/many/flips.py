"""The null of many variables: flips of signs, with a sign of its own for each variable."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import combinations

import numpy as np
import xarray as xr

from ...core.arrays import ratio, runs
from ...core.deferred import scipy
from ...core.options import check_dense
from ...inference.flips import DRAWS_PER_STEP, FLOOR_DRAWS, FLOOR_QUANTILE, Flips, block_correction
from ...inference.heavy import heavy_correction
from ...labels.arrays import by_mode
from .replay import scales_of

# The tolerance for the scorings of a flip. Its inertia is far more exact than they are.
_ROUGH_ENOUGH = 1e-3
# With more variables than this, the errors from rare labels average out over the pairs.
_MOST_CORRECTED = 6
# The correlation between adjacent blocks is taken from the first so many.
_MOST_BLOCKS = 64
# Among more groups or blocks, estimating the means narrows the flips by under 2%.
_FEW_UNITS = 30


class ManyFlips(Flips):
    """The statistic is the top eigenvalue of the whitened Burt matrix, less its diagonal blocks.

    Each variable of a unit gets a sign of its own, since the eigenvalue is not symmetric in a sign
    that all of them share.
    """

    @property
    def strengths(self) -> xr.DataArray:
        return by_mode(self.fit.sigma, "inertia", "indicator inertia")

    def exceedances(self, rank: int, n_draws: int) -> Iterator[np.ndarray]:
        """Compare with the flipped matrices, after projecting out the first `rank` modes."""
        values, vectors = self._spectrum
        later = vectors[:, rank:]
        for start in range(0, n_draws, DRAWS_PER_STEP):
            null = later.T @ self._flipped(start, min(start + DRAWS_PER_STEP, n_draws)) @ later
            yield (np.linalg.eigvalsh(null)[:, -1] >= values[rank] - 1e-9) | (values[rank] < 1e-7)

    def noise_floor(self) -> float:
        """Return the noise floor, as an indicator inertia."""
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
    def _widening(self) -> dict[tuple[int, int], float]:
        """The factor by which the flips of each pair of variables are too narrow."""
        factors, n_units = {}, len(self.design)
        for (a, x), (b, y) in combinations(enumerate(self._features), 2):
            is_corrected = len(self._features) <= _MOST_CORRECTED and x.size and y.size
            factors[a, b] = self.rarity_correction(x, y) if is_corrected else 1.0
            if self.design.kind == "block":
                first_blocks = np.eye(min(n_units, _MOST_BLOCKS), n_units)
                factors[a, b] *= block_correction(self.products.cross(x, y)(first_blocks))
            if self.design.kind != "record" and (n_filled := self.design.n_filled) <= _FEW_UNITS:
                factors[a, b] *= np.sqrt(1 + self._share_of_means(x, y) / (n_filled - 1))
        return factors

    def _share_of_means(self, x: np.ndarray, y: np.ndarray) -> float:
        """Return the share of the units' squared products that comes from the units' means.

        That share loses one degree of freedom to the overall means. In a series the share is taken
        to be 1, since autocorrelation across blocks makes the blocks' means understate it.
        """
        if self.design.kind == "block":
            return 1.0
        x_sizes, y_sizes = (np.sum((self._means_by_unit @ side) ** 2, axis=1) for side in (x, y))
        of_means = ratio(x_sizes * y_sizes, self.products.weights**2).sum() * self.total**4
        whole = np.sum(self.products.by_unit(x, y) ** 2)
        return float(min(of_means / whole, 1)) if whole else 0.0

    @cached_property
    def _drawn(self) -> list[np.ndarray]:
        return []

    def _flipped(self, start: int, stop: int) -> np.ndarray:
        """Return some of the flipped matrices. All ranks share them."""
        places = runs(features.shape[1] for features in self._features)
        size = places[-1].stop
        scale = heavy_correction(self.design, self.products.weights) / self.total
        while len(self._drawn) < stop:
            count = max(stop - len(self._drawn), 7 * len(self._drawn) // 2)
            check_dense("The rank test", (2, stop + count, size, size), "Take fewer draws")
            signs = [self.design.signs(count, self.rng).astype(np.int8) for _ in self._features]
            upper = np.zeros((count, size, size))
            for (a, x), (b, y) in combinations(enumerate(self._features), 2):
                block = self.products.cross(x, y)(signs[a] * signs[b] * scale)
                upper[:, places[a], places[b]] = block * self._widening[a, b]
            self._drawn.extend(upper + upper.mT)
        return np.array(self._drawn[start:stop])


class OrdinalFlips(ManyFlips):
    """Scorings are found anew for each flip, since they also adapt to noise.

    The modes before the one that is tested are added to the flips. They hold the scorings of their
    own variables in place, as they do in the data.
    """

    def exceedances(self, rank: int, n_draws: int) -> Iterator[np.ndarray]:
        for start in range(0, n_draws, DRAWS_PER_STEP):
            stop = min(start + DRAWS_PER_STEP, n_draws)
            yield self._inertias(rank, start, stop) >= self.fit.sigma[rank]

    def noise_floor(self) -> float:
        """Return the noise floor, as an indicator inertia."""
        return float(np.quantile(self._inertias(0, 0, FLOOR_DRAWS), FLOOR_QUANTILE))

    @cached_property
    def _found(self) -> defaultdict[int, list[float]]:
        return defaultdict(list)

    def _inertias(self, rank: int, start: int, stop: int) -> np.ndarray:
        """Return the inertia that follows the first `rank` modes, in some of the flips."""
        if len(found := self._found[rank]) < stop:
            matrices = self._without_later_modes(rank) + self._flipped(len(found), stop)
            scorings = self._scorings(matrices)
            values = np.linalg.eigvalsh(scorings.mT @ matrices @ scorings)
            found.extend(values[:, -1 - rank] / len(self._features))
        return np.array(found[start:stop])

    def _without_later_modes(self, rank: int) -> np.ndarray:
        """Return the whitened Burt matrix in which every mode after `rank` has the inertia 1/Q."""
        own = scipy.linalg.block_diag(*(f.T @ self.moments @ f for f in self._features))
        if not rank:
            return own
        features = np.hstack(self._features)
        whole = features.T @ self.moments @ features
        (scorings,) = self._scorings(whole[None])
        values, vectors = np.linalg.eigh(scorings.T @ whole @ scorings)
        earlier = scorings @ vectors[:, -rank:]
        return own + earlier * (values[-rank:] - 1).clip(0) @ earlier.T

    def _scorings(self, matrices: np.ndarray) -> np.ndarray:
        expansion, recipe = self.expansion, self.fit.recipe
        pairs = zip(expansion.variables, expansion.places, strict=True)
        roots = np.hstack([c.roots(self.moments[None, :, p]) for c, p in pairs if c.is_active])
        rough = replace(recipe, settings=replace(recipe.settings, tol=_ROUGH_ENOUGH))
        scales = scales_of(self.fit, expansion)
        return rough.score(scales, matrices, roots.repeat(len(matrices), axis=0)).scorings
