"""The recipe for two vector variables: canonical correlation analysis."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from ..core.options import check_dense
from ..inputs.design import Sampling
from ..inputs.fields import Field
from ..inputs.records import AnySamples, Records
from ..inputs.sample import Sample
from ..labels.arrays import by_mode
from ..labels.grid import Grid
from ..solvers.solve import DEFAULT_SETTINGS, solve_dense
from ..solvers.whitening import inverse_root, whiten_samples
from ..sums.moments import CentredSamples, Moments
from .pipeline import Fit, Recipe, finish
from .ridge import choose_ridge
from .sides import GridSide, WhitenedField
from .spaces import GridSpace


@dataclass(frozen=True, eq=False)
class WhitenedPair:
    """Two fields, and the covariance of their whitened forms: the CCM."""

    fields: Sequence[WhitenedField]
    cross: np.ndarray
    sample: Sample
    has_known_marginal: bool = False

    @classmethod
    def of(
        cls, sums: Moments | CentredSamples, known: Sequence[Any] = (None, None)
    ) -> WhitenedPair:
        """Whiten both fields, by a `known` covariance where there is one."""
        if sums.n is not None and sums.n <= 1:
            raise ValueError(f"This needs at least 2 complete samples; got {sums.n:g}.")
        sample = Sample(sums.n, None, False, sums.n_missing)
        if isinstance(sums, CentredSamples):
            (x, x_scores), (y, y_scores) = _whiten_rows(sums, 0), _whiten_rows(sums, 1)
            return cls((x, y), x_scores.T @ y_scores, sample)
        x, y = _whiten_moments(sums, 0, known[0]), _whiten_moments(sums, 1, known[1])
        cross = x.whitener.T @ sums.block(0, 1) @ y.whitener
        return cls((x, y), cross, sample, any(matrix is not None for matrix in known))

    @property
    def total(self) -> float:
        """The weight of the samples."""
        return self.sample.n_records or np.nan

    @cached_property
    def spectrum(self) -> np.ndarray:
        """Every σ, without ridge. What is 1 but for rounding is 1."""
        sigma = solve_dense(self.cross, min(self.cross.shape), DEFAULT_SETTINGS).sigma
        return np.where(np.abs(sigma - 1) < 1e-13, 1.0, sigma)


@dataclass(frozen=True, eq=False, kw_only=True)
class CCAFit(Fit[GridSide]):
    """The linear modes of a `pair` of fields. A chosen ridge gives `held_out` correlations."""

    pair: WhitenedPair
    held_out: np.ndarray | None = None

    @property
    def ridge(self) -> tuple[float, float]:
        """The ridge of x and of y."""
        return self.sides[0].ridge, self.sides[1].ridge

    @property
    def shared_names(self) -> set[Hashable]:
        """The dimensions and coordinates that both grids have."""
        x, y = ({*field.grid.dims, *field.grid.template.coords} for field in self.pair.fields)
        return x & y

    def distinct_grid(self, axis: int) -> Grid:
        """Return one grid, with ``_x`` or ``_y`` after the names that the other has too."""
        return self.pair.fields[axis].grid.suffixed(self.shared_names, "xy"[axis])

    def labelled_sigma(self) -> xr.DataArray:
        """Return σ, with a name that says what it is."""
        meaning = "regularised canonical covariance" if any(self.ridge) else "canonical correlation"
        return by_mode(self.sigma, "sigma", meaning)

    def labelled_patterns(self, axis: int) -> xr.DataArray:
        """Return the covariance of x or y with its features."""
        side = self.sides[axis]
        return side.on_grid(side.patterns, f"{'xy'[axis]}_patterns", "canonical pattern", "{}")

    def require_no_ridge(self, what: str) -> None:
        """Refuse a penalty."""
        if any(self.ridge):
            raise ValueError(f"{what} needs a fit without ridge; this has ridge={self.ridge}.")


@dataclass(frozen=True, eq=False, kw_only=True)
class CCARecipe(Recipe):
    """Each field's `ridge`, the `areas` of its used cells, and any known `covariances` of them."""

    ridge: tuple[float, float] = (0.0, 0.0)
    areas: tuple[np.ndarray | None, ...] = (None, None)
    covariances: tuple[np.ndarray | None, ...] = (None, None)
    chooses_ridge: bool = False

    default_modes = 100, 16

    def needs_samples(self, samples: AnySamples) -> bool:
        """Say whether samples are so wide that they stand in for their moments, or refuse them."""
        n_features = sum(len(field.grid.used) for field in samples.variables)
        if n_features <= len(samples) or any(matrix is not None for matrix in self.covariances):
            return False
        check_dense("The fit", (5, len(samples), n_features), "Coarsen the grid")
        return True

    def with_chosen_ridge(
        self, samples: Records[Field], sampling: Sampling, rng: np.random.Generator
    ) -> tuple[CCARecipe, np.ndarray]:
        """Cross-validate the ridge. Also return the held-out correlations, of many modes."""
        most = self.n_modes or self.default_modes[0]
        ridge, correlations = choose_ridge(samples, self.areas, most, sampling, rng)
        return replace(self, ridge=ridge, chooses_ridge=True), correlations

    def sums(self, records: AnySamples) -> Moments | CentredSamples:
        """Sum up the complete samples, or only centre those that are wide."""
        if isinstance(records, Records) and self.needs_samples(records):
            return CentredSamples.of(records)
        return Moments.of(records)

    def solve(self, sums: Moments | CentredSamples | WhitenedPair) -> CCAFit:
        """Decompose the CCM, shrunk by the ridge."""
        pair = sums if isinstance(sums, WhitenedPair) else WhitenedPair.of(sums, self.covariances)
        ranks = pair.cross.shape
        if 0 in ranks:
            raise ValueError(f"Every feature of {'xy'[ranks.index(0)]} is constant.")
        reason = f"since x and y have {ranks[0]:,} and {ranks[1]:,} independent features"
        n_modes = self.choose_n_modes(min(ranks), reason)
        spaces = x, y = list(map(GridSpace, pair.fields, self.ridge, self.areas))
        found = solve_dense(x.shrink(y.shrink(pair.cross.T).T), n_modes, self.settings)
        may_pass_one = pair.has_known_marginal
        return finish(CCAFit, self, pair, spaces, found, may_pass_one=may_pass_one, pair=pair)


def _whiten_moments(moments: Moments, axis: int, known: np.ndarray | None) -> WhitenedField:
    grid, mean = moments.grids[axis], moments.mean[moments.halves[axis]]
    covariance = moments.block(axis, axis) if known is None else known
    noise = _rounding_error(grid, mean, np.sqrt(np.diag(covariance)))
    whitener = inverse_root(covariance, invariant=True, noise=noise)
    return WhitenedField(grid, mean, covariance @ whitener, whitener)


def _whiten_rows(samples: CentredSamples, axis: int) -> tuple[WhitenedField, np.ndarray]:
    grid, split = samples.grids[axis], len(samples.grids[0].used)
    columns = slice(split, None) if axis else slice(split)
    mean, rows = samples.mean[columns], samples.rows[:, columns] / np.sqrt(samples.n - 1)
    noise = _rounding_error(grid, mean, np.linalg.norm(rows, axis=0))
    whitener, loadings, scores = whiten_samples(rows, noise)
    return WhitenedField(grid, mean, loadings, whitener), scores


def _rounding_error(grid: Grid, mean: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Return the rounding error of float32 features, which may be anomalies of larger values."""
    singles = False if grid.singles is None else grid.singles[grid.used]
    return singles * float(np.finfo(np.float32).eps) * (np.abs(mean) + 300 * spread)
