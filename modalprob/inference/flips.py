"""Tests that flip the sign of each independent unit's sums of products.

Without a further mode those sums are centred on zero, whatever their spread. So the flips hold
under weights, groups and autocorrelation, where shuffling y against x does not.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np
import xarray as xr

from ..core.arrays import batch_counts, ratio
from ..labels.arrays import by_mode
from ..solvers.regression import Regression
from ..solvers.whitening import ABSENT, whitener
from .design import Design
from .expansion import Expansion
from .products import CrossSums, Products, draws_per_batch, squared_moments
from .rarity import Squares, is_thin, rarity_correction
from .study import Study
from .unlinking import unlinked_products

FLOOR_QUANTILE, FLOOR_DRAWS = 0.9, 40
_MOST_UNIT_CELLS = 2**23
# Draws come this many at a time, so that a test can stop once it has failed.
DRAWS_PER_STEP = 32
# Once this many simulated σ pass the observed one, its p-value is known to about a quarter.
_ENOUGH_HITS = 16
# A correlation r widens the flips by up to √(1 + r²), which matters past these values.
_STRONG_LINK, _CLEARLY_WIDER = 0.5, 1.1
# The flips of fewer blocks than this may understate the noise floor, by up to this factor.
_FEW_BLOCKS, _MOST_UNDERSTATED = 50, 2.0


@dataclass(frozen=True, eq=False)
class Null(ABC):
    """The distributions of a fit's modes, if there were no more than those before them."""

    fit: Any
    rng: np.random.Generator

    hypothesis: ClassVar[str] = "fewer modes"
    stops_early: ClassVar[bool] = True

    @property
    def strengths(self) -> xr.DataArray:
        """The statistic of each mode."""
        return by_mode(self.fit.sigma, "sigma", "regularised σ" if self.fit.is_penalised else "σ")

    @abstractmethod
    def exceedances(self, rank: int, n_draws: int) -> Iterator[np.ndarray]:
        """Yield, in batches, whether each draw has as strong a mode after the first `rank`."""

    @abstractmethod
    def noise_floor(self) -> float:
        """Return the strength that the first mode of noise passes one time in ten."""

    def doubt(self, n_real: int) -> str | None:
        """Give any reason why the fit's first modes may not be the `n_real` that were found."""
        return None


def sequential_p_value(
    exceedances: Iterable[np.ndarray],
    n_draws: int,
    level: float,
    step: Callable[[], None] = lambda: None,
    *,
    stops_early: bool = True,
) -> float:
    """Return Besag and Clifford's p-value, which stops drawing once the test has clearly failed."""
    enough = max(_ENOUGH_HITS, int(np.ceil(level * (n_draws + 1))))
    exceeds = np.zeros(0, bool)
    for batch in exceedances:
        exceeds = np.append(exceeds, batch)
        step()
        if stops_early and exceeds.sum() >= enough:
            return enough / (np.flatnonzero(exceeds)[enough - 1] + 1)
    return (exceeds.sum() + 1) / (n_draws + 1)


def flip(
    design: Design,
    statistic: Callable[[np.ndarray], np.ndarray],
    batches: Iterable[int],
    rng: np.random.Generator,
    *,
    centred: bool = False,
) -> Iterator[np.ndarray]:
    """Yield the `statistic` of the units' random signs, over (draw, unit), for each batch of draws.

    Signs are centred within strata, which may differ from each other by design. If `centred` is
    True they also sum to zero overall, which takes any real dependence out of the statistic.
    """
    for count in batches:
        signs = design.signs(count, rng)
        if centred:
            signs = design.centred(signs)
        elif len(design.strata) > 1:
            overall = signs.sum(axis=1, keepdims=True) / design.counts.sum()
            signs = design.centred(signs) + overall * design.counts
        yield statistic(signs)


@dataclass(frozen=True, eq=False)
class Flips(Null):
    """Flips of the `products` of a fit's columns, which are summed over the units of a `study`."""

    expansion: Expansion
    products: Products
    study: Study

    @property
    def design(self) -> Design:
        """The units whose signs are flipped."""
        return self.products.design

    @cached_property
    def moments(self) -> np.ndarray:
        """The means of the products over all records."""
        return self._sums / self.total

    @property
    def total(self) -> float:
        """The weight of all records."""
        return float(self._sums[0, 0])

    def residuals(self, features: np.ndarray, *controls: np.ndarray) -> np.ndarray:
        """Regress the constant, the fit's controls and any further ones out of some features."""
        given = np.column_stack([np.eye(len(features), 1), self.expansion.controls, *controls])
        overlaps = given.T @ self.moments
        root, _ = whitener(overlaps @ given, rtol=ABSENT)
        return Regression.of((overlaps @ features).T, root).residuals(features, given)

    def rarity_correction(self, x: np.ndarray, y: np.ndarray) -> float:
        """Return the factor by which flips of the products of these features are too narrow."""
        if len(self.design) * x.shape[1] * y.shape[1] > _MOST_UNIT_CELLS:
            return 1.0  # among so many features, what is missed in one is made up in others
        sides = x, y, np.eye(len(x), 1)
        sums = [self._means_by_unit @ side for side in sides]
        if not is_thin(*(side[self.design.is_filled] for side in sums[:2])):
            return 1.0
        of_units = Squares.of(*sums)
        if self.design.kind == "record":  # they may be pooled, which adds only to the weights
            of_units = of_records = of_units._replace(weights=1 / self.study.n)
        else:
            of_records = Squares(*(np.sum(self._squared_moments @ side * side) for side in sides))
        return rarity_correction(self.products.by_unit(x, y) / self.total, of_units, of_records)

    @cached_property
    def _means_by_unit(self) -> np.ndarray:
        """Each unit's part in the mean of every column."""
        columns = np.eye(self.expansion.width)
        return self.products.by_unit(columns[:, :1], columns)[:, 0] / self.total

    @cached_property
    def _squared_moments(self) -> np.ndarray:
        """The sums of the products under the squares of weights that sum to 1."""
        if not self.study.records.is_weighted:
            return self.moments / self.total
        return self.study.records.add_up(partial(squared_moments, self.expansion, self.total))

    @cached_property
    def _sums(self) -> np.ndarray:
        return self.products.moments(self.design.counts[None])[0]


class PairFlips(Flips):
    """The statistic is the largest singular value between what is left of two variables."""

    def exceedances(self, rank: int, n_draws: int) -> Iterator[np.ndarray]:
        """See `Null`. Both variables' first features are regressed out of the later ones."""
        x, y = self._directions
        x, y = (self.residuals(side[:, rank:], x[:, :rank], y[:, :rank]) for side in (x, y))
        observed = spectral_norms((x.T @ self.moments @ y)[None])[0]
        cross, design = self.products.cross(x, y), self.design
        factors = self.leverage_correction(1 + 2 * rank) * self.rarity_correction(x, y)
        if design.kind == "block":
            n_first = int(np.clip(_MOST_UNIT_CELLS // (x.shape[1] * y.shape[1]), 8, 256))
            factors *= block_correction(cross(np.eye(min(n_first, len(design)), len(design))))
        for null in self._norms(cross, factors, n_draws, DRAWS_PER_STEP, centred=False):
            yield (null >= observed * (1 - 1e-9)) | (observed < 1e-7)

    def noise_floor(self) -> float:
        """See `Null`. The units' sums are centred, which takes the mean of any real modes out.

        A strong mode also widens their spread, and a few blocks understate a series' memory. Then
        the floor is checked with the link broken.
        """
        cross = self.products.cross(*(features := self.centred_features))
        factors = self.leverage_correction(0)
        null = self._norms(cross, factors, FLOOR_DRAWS, FLOOR_DRAWS, centred=True)
        floor = float(np.quantile(np.concatenate(list(null)), FLOOR_QUANTILE))
        (xx, xy), (_, yy) = self._first_moments()
        is_short = self.design.kind == "block" and len(self.design) < _FEW_BLOCKS
        if not (is_short or xy**2 > _STRONG_LINK**2 * xx * yy):
            return floor
        rng = deepcopy(self.rng)  # which leaves the later draws of a seed as they are
        drawn = unlinked_products(self.study, self.expansion, self.products, features, rng)
        if drawn is None:
            return floor
        unlinked = float(np.quantile(norms := spectral_norms(drawn), FLOOR_QUANTILE))
        if is_short:  # a far higher floor means that shifts have not broken a shared cycle
            return unlinked if unlinked < _MOST_UNDERSTATED * floor else floor
        return unlinked if abs(xy) > norms.max() and floor > _CLEARLY_WIDER * unlinked else floor

    def _first_moments(self) -> np.ndarray:
        pair = np.column_stack([side[:, 0] for side in self._directions])
        return pair.T @ self.moments @ pair

    def _norms(
        self, cross: CrossSums, factors: np.ndarray, n_draws: int, most: int, *, centred: bool
    ) -> Iterator[np.ndarray]:
        size = draws_per_batch(self.expansion.cells_per_draw + len(self.design), most)
        scale, batches = factors / self.total, batch_counts(n_draws, size)

        def norms(signs: np.ndarray) -> np.ndarray:
            return spectral_norms(cross(signs * scale))

        return flip(self.design, norms, batches, self.rng, centred=centred)

    def leverage_correction(self, n_further: int) -> np.ndarray:
        """Return each unit's leverage correction.

        It is for the regression on the fit's controls, and on `n_further` more features.
        """
        n_units = self.design.counts.sum()
        # A heavy unit loses the most, and among many features it sets the norm nearly alone.
        left = 1 - n_further * self.products.weights / self.total - self._leverages
        return np.maximum(left, max((1 - n_further / n_units) / 4, 1 / n_units)) ** -0.5

    @cached_property
    def _leverages(self) -> np.ndarray | float:
        """The share of each unit's spread that the fit's controls take up."""
        constant, controls = np.eye(self.expansion.width, 1), self.expansion.controls
        if not controls.size:
            return 0.0
        centred = controls - constant * (self.moments[0] @ controls)
        sums = self.products.by_unit(constant, centred)[:, 0]
        of_means = ratio(np.sum(sums**2, axis=1), self.products.weights * self.total)
        # A control that is even within each unit, as the season is, still costs every record.
        return np.maximum(of_means, controls.shape[1] / self.study.n)

    @cached_property
    def centred_features(self) -> list[np.ndarray]:
        """All features of x and of y."""
        return [self.residuals(self.expansion.features(axis)) for axis in (0, 1)]

    @cached_property
    def _directions(self) -> tuple[np.ndarray, np.ndarray]:
        x, y = self.centred_features
        left, _, right = np.linalg.svd(x.T @ self.moments @ y)
        return x @ left, y @ right.T


def block_correction(sums: np.ndarray) -> float:
    """Return the factor by which correlation between adjacent blocks widens their total.

    Flips leave it out. Among many features the null is so narrow that even a little matters.
    """
    centred = (sums - sums.mean(axis=0)).reshape(len(sums), -1)
    variance = np.sum(centred**2) / (len(sums) - 1)
    covariance = np.sum(centred[1:] * centred[:-1]) / (len(sums) - 1) + variance / len(sums)
    return float(np.sqrt(1 + 2 * max(covariance, 0) / variance)) if variance > 0 else 1.0


def spectral_norms(matrices: np.ndarray) -> np.ndarray:
    """Return the largest singular value of each."""
    is_tall = matrices.shape[1] >= matrices.shape[2]
    grams = matrices.mT @ matrices if is_tall else matrices @ matrices.mT
    return np.sqrt(np.linalg.eigvalsh(grams)[:, -1].clip(0))
