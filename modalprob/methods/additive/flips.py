"""The null of an additive fit: that the target depends on no sum of terms."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self, cast

import numpy as np
import xarray as xr

from ...core.deferred import scipy, sparse
from ...core.options import check_dense
from ...inference.design import Design
from ...inference.flips import FLOOR_QUANTILE, Null, block_correction, flip, spectral_norms
from ...inference.heavy import heavy_correction
from ...inference.rarity import Squares, is_thin, rarity_correction
from ...inference.study import Study
from ...labels.arrays import by_mode
from ...solvers.whitening import square_whiteners, whitener
from .fit import AdditiveRecipe
from .gram import Levels, sum_products
from .priors import Prior
from .smoothing import Problem

# The test shrinks each feature as if by this many records, and takes so many of the target's.
_TEST_RIDGE, _MOST_TARGET_FEATURES = 20.0, 16
# More independent units than this are pooled before their signs are flipped.
_MOST_UNITS = 1000
_FLIPS_AT_ONCE, _FLOOR_DRAWS = 100, 100
# Among more features, the rare products that one misses are made up in others.
_MOST_CORRECTED = 100


@dataclass(frozen=True, eq=False)
class AdditiveFlips(Null):
    """Has each unit's share of the covariance of the predictors' features with the target's.

    The fit's smoothness was chosen to suit the target, so it would flatter the statistic. These
    features have a fixed ridge instead, which leaves more of each curve as the records grow.
    `widening` is the factor by which each unit's flips would be too narrow.
    """

    design: Design
    shares: np.ndarray
    widening: np.ndarray

    hypothesis, stops_early = "no dependence", False

    @classmethod
    def of(cls, study: Study, levels: Sequence[Levels], rng: np.random.Generator) -> Self:
        """Sum up the study's units, given the `levels` of its records."""
        sums, design = study.sums, study.design
        design = design if design.kind == "block" else design.pooled(_MOST_UNITS, rng)
        priors = (Prior.of(v.columns, sums.block(i, i)) for i, v in enumerate(sums.variables))
        *x, y = (prior.features for prior in priors)
        ridge = _TEST_RIDGE * cast(AdditiveRecipe, study.recipe).record_weight / sums.total
        root, _ = whitener(y.T @ sums.block(-1, -1) @ y + ridge * np.eye(y.shape[1]))
        y = y @ root[:, -_MOST_TARGET_FEATURES:]
        shape = len(design), y.shape[1], sum(features.shape[1] for features in x)
        check_dense("The rank test", (3, *shape), "Use longer blocks, or fewer strata")
        shares = np.empty(shape)
        for k, feature in enumerate(y.T):
            amounts = levels[-1].apply(feature) * study.records.masses / sums.total
            by_unit = [_sum_by_unit(v, amounts, design) for v in levels[:-1]]
            shares[:, k] = np.hstack(list(map(np.matmul, by_unit, x)))
        rough = np.empty((0, levels[-1].width))
        covariance = Problem.of(sums.products / sums.total, x, rough).covariance
        root = square_whiteners(covariance + ridge * np.eye(shape[2]))
        shares = (shares.reshape(-1, shape[2]) @ root).reshape(shape)
        weights = np.bincount(design.unit, study.records.masses, len(design))
        widening = heavy_correction(design, weights)
        if shape[2] <= _MOST_CORRECTED:
            features = scipy.linalg.block_diag(*x) @ root, y
            widening *= _rarity_correction(study, design, levels, features, shares)
        if design.kind == "block":
            widening *= block_correction(shares)
        return cls(study.fitted, rng, design, shares, widening)

    @cached_property
    def strengths(self) -> xr.DataArray:
        """The largest singular value of the covariance."""
        return by_mode(self._norms(np.ones((1, len(self.design)))), "sigma", "regularised σ")

    def exceedances(self, rank: int, n_draws: int) -> Iterator[np.ndarray]:
        yield self._flipped(n_draws) >= self.strengths.item() * (1 - 1e-9)

    def noise_floor(self) -> float:
        (norms,) = flip(self.design, self._widened, [_FLOOR_DRAWS], self.rng, centred=True)
        floor = float(np.quantile(norms, FLOOR_QUANTILE))
        if self.design.kind != "block":
            return floor
        # Centring takes out a real link, but also the slow drift that two series share by chance.
        uncentred = float(np.quantile(self._flipped(_FLOOR_DRAWS), FLOOR_QUANTILE))
        return max(floor, uncentred) if self.strengths.item() <= uncentred else floor

    def is_near_noise(self) -> bool:
        """Say whether noise would be as strong one time in a hundred."""
        return bool(self.strengths.item() < np.quantile(self._flipped(_FLOOR_DRAWS), 0.99))

    def _flipped(self, n_draws: int) -> np.ndarray:
        (norms,) = flip(design := self.design, self._widened, [n_draws], self.rng)
        return norms * np.sqrt(len(design) / (len(design) - 1))

    def _widened(self, signs: np.ndarray) -> np.ndarray:
        return self._norms(signs * self.widening)

    def _norms(self, signs: np.ndarray) -> np.ndarray:
        batches = np.array_split(signs, -(-len(signs) // _FLIPS_AT_ONCE))
        return np.concatenate([spectral_norms(np.tensordot(b, self.shares, 1)) for b in batches])


def _rarity_correction(
    study: Study,
    design: Design,
    levels: Sequence[Levels],
    features: tuple[np.ndarray, np.ndarray],
    shares: np.ndarray,
) -> float:
    """Allow for rare labels that missed a rare outcome. The `features` are of the raw columns."""
    (x, y), masses = features, study.records.masses / study.sums.total
    *of_predictors, of_target = (_sum_by_unit(own, masses, design) for own in levels)
    sums = np.hstack(of_predictors) @ x, of_target @ y
    if not is_thin(*(side[design.is_filled] for side in sums)):
        return 1.0
    of_units = Squares.of(*sums, of_target.sum(axis=1))
    if design.kind == "record":  # they may be pooled, which adds only to the weights
        of_units = of_records = of_units._replace(weights=masses @ masses)
    else:
        moments, p = sum_products(levels, masses**2), len(x)
        squares = np.sum(moments[:p, :p] @ x * x), np.sum(moments[p:, p:] @ y * y)
        of_records = Squares(*squares, masses @ masses)
    return rarity_correction(shares, of_units, of_records)


def _sum_by_unit(levels: Levels, amounts: np.ndarray, design: Design) -> np.ndarray:
    """Sum `amounts` times the raw columns, over (unit, raw column)."""
    if levels.codes is None:
        cells = amounts, (design.unit, np.arange(len(amounts)))
        return sparse.coo_array(cells, (len(design), len(amounts))) @ levels.rows
    size = levels.n_levels * len(design)
    table = np.bincount(design.unit * levels.n_levels + levels.codes, amounts, size)
    return levels.to_columns(table.reshape(len(design), -1).T).T
