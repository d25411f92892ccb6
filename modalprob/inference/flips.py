"""Tests that flip the sign of each independent unit's sums of products.

Without a further mode those sums are centred on zero, whatever their spread. So the flips hold
under weights, groups and autocorrelation, where shuffling y against x does not.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any, cast

import numpy as np

from ..core.arrays import ratio
from ..core.deferred import scipy
from ..core.options import check_dense
from ..fit.pipeline import Fit
from ..methods.many.fit import ManyFit, ManyRecipe
from ..uncertainty.floors import FLOOR_QUANTILE
from .design import Design
from .expansion import Expansion, count_columns, expand
from .products import Products, batch_counts, products_of
from .study import Study

_MOST_COLUMNS = 2500
_FLOOR_DRAWS = 40
_MOST_NEIGHBOURS_CELLS = 2**23
# Draws come this many at a time, so that a test can stop once it has failed.
_STEP = 32
# The tolerance for the scorings of a flip. Its inertia is far more exact than they are.
_ROUGH_ENOUGH = 1e-3


@dataclass(frozen=True, eq=False)
class Flips(ABC):
    """The null distributions of a fit's modes, for an effective number `n` of records."""

    expansion: Expansion
    products: Products
    rng: np.random.Generator
    n: float = np.inf

    @staticmethod
    def of(study: Study, fit: Fit[Any], rng: np.random.Generator, what: str) -> Flips:
        """Sum up the products of a study's units, in the columns of its `fit`."""
        check_width(fit, what)
        expansion = expand(fit, study.sums)
        parts = expansion, products_of(study, expansion, rng), rng, study.n
        if not isinstance(fit, ManyFit):
            return PairFlips(*parts)
        return ManyFlips(*parts) if expansion.scales is None else OrdinalFlips(*parts, fit=fit)

    @property
    def design(self) -> Design:
        """The units whose signs are flipped."""
        return self.products.design

    @abstractmethod
    def exceedances(self, rank: int, n_draws: int) -> Iterator[np.ndarray]:
        """Yield, in batches, whether each flip has as strong a mode after the first `rank`."""

    @abstractmethod
    def noise_floor(self) -> float:
        """Return the strength that the first mode of noise passes one time in ten."""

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
        return features - given @ np.linalg.pinv(overlaps @ given, 1e-10) @ (overlaps @ features)

    @cached_property
    def _sums(self) -> np.ndarray:
        return self.products.moments(self.design.counts[None])[0]


class PairFlips(Flips):
    """The statistic is the largest singular value between what is left of two variables."""

    def exceedances(self, rank: int, n_draws: int) -> Iterator[np.ndarray]:
        """See `Flips`. Both variables' first features are regressed out of the later ones."""
        x, y = self._directions
        x, y = (self.residuals(side[:, rank:], x[:, :rank], y[:, :rank]) for side in (x, y))
        observed = _norms((x.T @ self.moments @ y)[None])[0]
        cross, design = self.products.cross(x, y), self.design
        n_units, stretch = design.counts.sum(), self.stretch(1 + 2 * rank)
        if design.kind == "block":
            n_first = int(np.clip(_MOST_NEIGHBOURS_CELLS // (x.shape[1] * y.shape[1]), 8, 256))
            stretch *= stretch_for_neighbours(cross(np.eye(min(n_first, len(design)), len(design))))
        for count in batch_counts(n_draws, len(x) ** 2 + len(design), _STEP):
            signs = design.signs(count, self.rng)
            if len(design.strata) > 1:  # strata may differ from each other by design
                overall = signs.sum(axis=1, keepdims=True) / n_units
                signs = design.centred(signs) + overall * design.counts
            null = _norms(cross(signs * (stretch / self.total)))
            yield (null >= observed * (1 - 1e-9)) | (observed < 1e-7)

    def noise_floor(self) -> float:
        """See `Flips`. The units' sums are centred, which takes any real modes out of them."""
        cross = self.products.cross(*self.centred_features)
        counts = batch_counts(_FLOOR_DRAWS, self.expansion.width**2 + len(self.design))
        signs = (self.design.centred(self.design.signs(count, self.rng)) for count in counts)
        scale = self.stretch(0) / self.total
        null = np.concatenate([_norms(cross(batch * scale)) for batch in signs])
        return float(np.quantile(null, FLOOR_QUANTILE))

    def stretch(self, n_further: int) -> np.ndarray:
        """Return factors that give each unit back the spread which regressions took up.

        Those are on the fit's controls, and on so many further features.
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
        return np.maximum(of_means, controls.shape[1] / self.n)

    @cached_property
    def centred_features(self) -> list[np.ndarray]:
        """All features of x and of y."""
        return [self.residuals(self.expansion.features(axis)) for axis in (0, 1)]

    @cached_property
    def _directions(self) -> tuple[np.ndarray, np.ndarray]:
        x, y = self.centred_features
        left, _, right = np.linalg.svd(x.T @ self.moments @ y)
        return x @ left, y @ right.T


class ManyFlips(Flips):
    """The statistic is the top eigenvalue of the whitened Burt matrix, less its diagonal blocks.

    Each variable of a unit gets a sign of its own, since the eigenvalue is not symmetric in a sign
    that all of them share.
    """

    def exceedances(self, rank: int, n_draws: int) -> Iterator[np.ndarray]:
        """See `Flips`. The matrix is taken in the directions after the first `rank`."""
        values, vectors = self._spectrum
        later = vectors[:, rank:]
        for start in range(0, n_draws, _STEP):
            null = later.T @ self._flipped(start, min(start + _STEP, n_draws)) @ later
            yield (np.linalg.eigvalsh(null)[:, -1] >= values[rank] - 1e-9) | (values[rank] < 1e-7)

    def noise_floor(self) -> float:
        """See `Flips`. It is an indicator inertia."""
        tops = np.linalg.eigvalsh(self._flipped(0, _FLOOR_DRAWS))[:, -1]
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
        ends = np.cumsum([0, *(features.shape[1] for features in self._features)])
        while len(self._drawn) < stop:
            count = max(stop - len(self._drawn), 7 * len(self._drawn) // 2)
            check_dense("The rank test", (2, stop + count, ends[-1], ends[-1]), "Take fewer draws")
            signs = [self.design.signs(count, self.rng).astype(np.int8) for _ in self._features]
            upper = np.zeros((count, ends[-1], ends[-1]))
            for (a, x), (b, y) in combinations(enumerate(self._features), 2):
                block = self.products.cross(x, y)(signs[a] * signs[b] / self.total)
                upper[:, ends[a] : ends[a + 1], ends[b] : ends[b + 1]] = block
            self._drawn.extend(upper + upper.mT)
        return np.array(self._drawn[start:stop])


@dataclass(frozen=True, eq=False, kw_only=True)
class OrdinalFlips(ManyFlips):
    """Scorings are found anew for each flip, since they make the most of noise too.

    Every mode is set beside the first of the flips, which errs on the safe side for later ones.
    """

    fit: ManyFit

    def exceedances(self, rank: int, n_draws: int) -> Iterator[np.ndarray]:
        """See `Flips`."""
        for start in range(0, n_draws, _STEP):
            yield self._first_inertias(start, min(start + _STEP, n_draws)) >= self.fit.sigma[rank]

    def noise_floor(self) -> float:
        """See `Flips`. It is an indicator inertia."""
        return float(np.quantile(self._first_inertias(0, _FLOOR_DRAWS), FLOOR_QUANTILE))

    @cached_property
    def _found(self) -> list[float]:
        return []

    def _first_inertias(self, start: int, stop: int) -> np.ndarray:
        if len(self._found) < stop:
            own = scipy.linalg.block_diag(*(f.T @ self.moments @ f for f in self._features))
            matrices, expansion = own + self._flipped(len(self._found), stop), self.expansion
            pairs = zip(expansion.variables, expansion.places, strict=True)
            roots = np.hstack([c.roots(self.moments[None, :, p]) for c, p in pairs if c.is_active])
            recipe = cast(ManyRecipe, self.fit.recipe)
            recipe = replace(recipe, settings=replace(recipe.settings, tol=_ROUGH_ENOUGH))
            assert expansion.scales is not None
            found = recipe.score(expansion.scales, matrices, roots.repeat(len(matrices), axis=0))
            values = np.linalg.eigvalsh(found.scorings.mT @ matrices @ found.scorings)
            self._found.extend(values[:, -1] / len(self._features))
        return np.array(self._found[start:stop])


def stretch_for_neighbours(sums: np.ndarray) -> float:
    """Return the factor by which correlation between adjacent blocks widens their total.

    Flips leave it out. Among many features the null is so narrow that even a little matters.
    """
    centred = (sums - sums.mean(axis=0)).reshape(len(sums), -1)
    variance = np.sum(centred**2) / (len(sums) - 1)
    covariance = np.sum(centred[1:] * centred[:-1]) / (len(sums) - 1) + variance / len(sums)
    return float(np.sqrt(1 + 2 * max(covariance, 0) / variance)) if variance > 0 else 1.0


def check_width(fit: Fit[Any], what: str) -> None:
    """Refuse a fit whose moments are too large to decompose for every draw."""
    if (width := count_columns(fit)) > _MOST_COLUMNS:
        raise ValueError(
            f"{what} takes at most {_MOST_COLUMNS:,} labels or features in all, but this fit has "
            f"{width:,}. Prune or coarsen them, or use mp.uncertainty.cross_validate."
        )
    check_dense(what, (8, width, width), "Prune or coarsen the variables")


def _norms(matrices: np.ndarray) -> np.ndarray:
    """Return the largest singular value of each."""
    is_tall = matrices.shape[1] >= matrices.shape[2]
    grams = matrices.mT @ matrices if is_tall else matrices @ matrices.mT
    return np.sqrt(np.linalg.eigvalsh(grams)[:, -1].clip(0))
