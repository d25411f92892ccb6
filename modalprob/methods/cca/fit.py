"""The recipe for two vector variables: canonical correlation analysis."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from ...bases.columns import is_gap
from ...core.options import check_dense
from ...fit.chance import Chance
from ...fit.controls import Regressors, refuse_determined
from ...fit.pipeline import Fit, Recipe, finish
from ...fit.sides import GridSide, WhitenedField
from ...fit.spaces import GridSpace
from ...fit.transform import field_features, subtract_by_record
from ...inference.design import Sampling
from ...inputs.fields import Field
from ...inputs.records import AnySamples, Records
from ...inputs.sample import Sample
from ...inputs.variables import Variable
from ...labels.arrays import by_mode
from ...labels.grid import Grid
from ...solvers.regression import Regression
from ...solvers.solve import DEFAULT_SETTINGS, solve_dense
from ...solvers.whitening import inverse_root, whiten_samples
from ...sums.moments import CentredSamples, SampleMoments
from .controls import ControlColumns
from .ridge import RidgeSearch

# Subtracting moments leaves an error of about this share of the spread that was subtracted.
_ERROR_OF_CONTROLS = 1e-6


@dataclass(frozen=True, eq=False)
class WhitenedPair:
    """Two fields, and the covariance of their whitened forms: the CCM.

    With `regressors`, the fields are what those leave, and `slopes` has the covariances of each
    field's cells with the whitened controls.
    """

    fields: Sequence[WhitenedField]
    cross: np.ndarray
    sample: Sample
    has_known_marginal: bool = False
    regressors: Regressors | None = None
    slopes: Sequence[np.ndarray] = ()

    @classmethod
    def of(
        cls, sums: SampleMoments | CentredSamples, recipe: CCARecipe | None = None
    ) -> WhitenedPair:
        """Whiten both fields, by the recipe's known covariances or less its controls."""
        if sums.n is not None and sums.n <= 1:
            raise ValueError(f"This needs at least 2 complete samples; got {sums.n:g}.")
        sample = Sample(sums.n, None, False, sums.n_missing)
        known, regressors = recipe.covariances if recipe else (None, None), None
        slopes = [np.zeros((len(grid.used), 0)) for grid in sums.grids[:2]]
        if recipe and recipe.given:
            sums, regressors, slopes = _without_controls(sums, recipe)
        if isinstance(sums, CentredSamples):
            (x, s), (y, t) = (_whiten_rows(sums, axis, slopes[axis]) for axis in (0, 1))
            return cls((x, y), s.T @ t, sample, False, regressors, slopes)
        x, y = (_whiten_moments(sums, axis, known[axis], slopes[axis]) for axis in (0, 1))
        cross = x.whitener.T @ sums.block(0, 1) @ y.whitener
        is_known = any(matrix is not None for matrix in known)
        return cls((x, y), cross, sample, is_known, regressors, slopes)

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

    recipe: CCARecipe
    pair: WhitenedPair
    held_out: np.ndarray | None = None

    has_patterns = True

    @property
    def ridge(self) -> tuple[float, float]:
        """The ridge of x and of y."""
        return self.sides[0].ridge, self.sides[1].ridge

    @property
    def penalties(self) -> dict[str, list[float]]:
        """See `Fit`."""
        return {"ridge": list(self.ridge)}

    @property
    def n_control_features(self) -> int:
        """The degrees of freedom that the controls take."""
        return self.controls.rank if self.controls else 0

    @property
    def chance(self) -> Chance | None:
        """What independent samples would show, where that has a closed form."""
        if self.is_penalised or self.pair.has_known_marginal:
            return None
        p, q = self.pair.cross.shape
        return Chance.of(self.pair.sample, self.pair.total, p, q, self.n_control_features)

    def first_features(self, samples: Records[Field]) -> list[np.ndarray]:
        """Return the first feature of x and of y for each sample."""
        return [self.scores(samples, axis, 1)[:, 0] for axis in (0, 1)]

    def scores(self, samples: Records[Field], axis: int, n_modes: int | None = None) -> np.ndarray:
        """Return the first features of x or y, for samples that are read as the fit's were."""
        side, fields = self.sides[axis], samples.variables
        scores = (fields[axis].take() - side.field.mean) @ side.weights[:, :n_modes]
        if self.controls is not None:
            columns = self.recipe.control_columns.rows(fields[2].values)
            scores -= columns @ self.controls.coefficients(axis)[:, :n_modes]
            scores[is_gap(fields[2].values)] = np.nan
        return scores

    def whitened(self, samples: Records[Field], axis: int) -> np.ndarray:
        """Return x or y, less what the controls predict and whitened, for the fit's own samples."""
        field, regressors = self.pair.fields[axis], self.pair.regressors
        rows = (samples.variables[axis].take() - field.mean) @ field.whitener
        if regressors is None:
            return rows
        slopes = Regression(regressors.whitener, self.pair.slopes[axis]).slopes(field.whitener)
        columns = self.recipe.control_columns.rows(samples.variables[2].values)
        return rows - columns @ slopes + regressors.means @ slopes

    def space(self, axis: int) -> GridSpace:
        """Return the features that x or y could have."""
        return GridSpace(self.sides[axis].field, self.ridge[axis], self.recipe.areas[axis])

    def transform(self, axis: int, data: Any, given: Any = None) -> Any:
        """Return the labelled features of new samples, less what their controls predict."""
        features = field_features(data, self.sides[axis], axis)
        if self.controls is None:
            if given is not None:
                raise TypeError("given= is for a CCA that was fitted with controls.")
            return features
        like = by_mode(np.ones(self.n_modes), "", "")
        predicted = self.controls.predicted(axis, self.controls.values_in(given, data), like)
        return subtract_by_record(features, predicted)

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
        return by_mode(self.sigma, "sigma", "partial " * bool(self.controls) + meaning)

    def labelled_patterns(self, axis: int) -> xr.DataArray:
        """Return the covariance of x or y with its features."""
        side = self.sides[axis]
        return side.on_grid(side.patterns, f"{'xy'[axis]}_patterns", "canonical pattern", "{}")

    def require_no_ridge(self, what: str) -> None:
        """Raise if the fit has a penalty."""
        if any(self.ridge):
            raise ValueError(f"{what} needs a fit without ridge; this has ridge={self.ridge}.")


@dataclass(frozen=True, eq=False, kw_only=True)
class CCARecipe(Recipe):
    """Each field's `ridge`, the `areas` of its used cells, and any known `covariances` of them.

    The samples have a third field if there are controls: the values of `control_variables`.
    """

    ridge: tuple[float, float] = (0.0, 0.0)
    areas: tuple[np.ndarray | None, ...] = (None, None)
    covariances: tuple[np.ndarray | None, ...] = (None, None)
    chooses_ridge: bool = False
    control_variables: Sequence[Variable] = ()

    default_modes, saved_arrays = (100, 16), ("areas", "covariances")

    @property
    def control_columns(self) -> ControlColumns:
        """What the third field expands to."""
        return ControlColumns(self.control_variables)

    def needs_samples(self, samples: AnySamples) -> bool:
        """Say whether samples are so wide that they stand in for their moments, or refuse them."""
        n_features = sum(len(field.grid.used) for field in samples.variables[:2])
        if n_features <= len(samples) or any(matrix is not None for matrix in self.covariances):
            return False
        check_dense("The fit", (5, len(samples), n_features), "Coarsen the grid")
        return True

    def ridge_search(
        self, samples: Records[Field], sampling: Sampling, rng: np.random.Generator
    ) -> RidgeSearch:
        """Prepare to cross-validate the ridge."""
        return RidgeSearch.of(samples, self.control_columns, self.areas, sampling, rng)

    def sums(self, records: AnySamples) -> SampleMoments | CentredSamples:
        """Sum up the complete samples, or only centre those that are wide."""
        columns = self.control_columns
        if isinstance(records, Records) and self.needs_samples(records):
            return CentredSamples.of(columns.expanded(records) if self.given else records)
        return columns.moments(records) if self.given else SampleMoments.of(records)

    def count_modes(self, pair: WhitenedPair) -> int:
        """Return the number of modes to find, or raise if a field has nothing that varies."""
        ranks = pair.cross.shape
        if 0 in ranks:
            if self.given and pair.slopes[ranks.index(0)].any():
                refuse_determined("xy"[ranks.index(0)], self.given)
            raise ValueError(f"Every feature of {'xy'[ranks.index(0)]} is constant.")
        reason = f"since x and y have {ranks[0]:,} and {ranks[1]:,} independent features"
        return self.choose_n_modes(min(ranks), reason)

    def solve(self, sums: SampleMoments | CentredSamples | WhitenedPair) -> CCAFit:
        """Decompose the CCM, shrunk by the ridge."""
        pair = sums if isinstance(sums, WhitenedPair) else WhitenedPair.of(sums, self)
        n_modes = self.count_modes(pair)
        spaces = x, y = list(map(GridSpace, pair.fields, self.ridge, self.areas))
        found = solve_dense(x.shrink(y.shrink(pair.cross.T).T), n_modes, self.settings)
        may_pass_one = pair.has_known_marginal
        fit = finish(CCAFit, self, pair, spaces, found, may_pass_one=may_pass_one, pair=pair)
        if pair.regressors is None:
            return fit
        regressions = (Regression(pair.regressors.whitener, loadings) for loadings in pair.slopes)
        slopes = map(Regression.slopes, regressions, (side.weights for side in fit.sides))
        return replace(fit, controls=pair.regressors.controls(slopes))


def _without_controls(
    sums: SampleMoments | CentredSamples, recipe: CCARecipe
) -> tuple[SampleMoments | CentredSamples, Regressors, list[np.ndarray]]:
    """Regress the third field out of the others. Also return it, and their loadings on it."""
    x, y, z = sums.places
    pair, divisor = slice(y.stop), sums.n - 1
    covariance = sums.products_with(z) / divisor
    regressors = Regressors.of(recipe.given, recipe.control_variables, sums.mean[z], covariance[z])
    regression = Regression.of(covariance[pair], regressors.whitener)
    sums = replace(sums, mean=sums.mean[pair], grids=sums.grids[:2])
    if isinstance(sums, SampleMoments):
        left = divisor * regression.residual_covariance(sums.products[pair, pair] / divisor)
        np.fill_diagonal(left, np.diag(left).clip(0))
        sums = replace(sums, products=left)
    else:
        sums = replace(sums, rows=regression.residuals(sums.rows[:, pair], sums.rows[:, z]))
    return sums, regressors, [regression.loadings[x], regression.loadings[y]]


def _whiten_moments(
    moments: SampleMoments, axis: int, known: np.ndarray | None, slopes: np.ndarray
) -> WhitenedField:
    grid, mean = moments.grids[axis], moments.mean[moments.places[axis]]
    covariance = moments.block(axis, axis) if known is None else known
    noise = _rounding_error(grid, mean, np.sqrt(np.diag(covariance)), slopes)
    whitener = inverse_root(covariance, invariant=True, noise=noise)
    return WhitenedField(grid, mean, covariance @ whitener, whitener)


def _whiten_rows(
    samples: CentredSamples, axis: int, slopes: np.ndarray
) -> tuple[WhitenedField, np.ndarray]:
    grid, columns = samples.grids[axis], samples.places[axis]
    mean, rows = samples.mean[columns], samples.rows[:, columns] / np.sqrt(samples.n - 1)
    noise = _rounding_error(grid, mean, np.linalg.norm(rows, axis=0), slopes)
    whitener, loadings, scores = whiten_samples(rows, noise)
    return WhitenedField(grid, mean, loadings, whitener), scores


def _rounding_error(
    grid: Grid, mean: np.ndarray, spread: np.ndarray, slopes: np.ndarray
) -> np.ndarray:
    """Return the rounding error of float32 features, which may be anomalies of larger values.

    Taking the controls' part away leaves an error too, which grows with that part.
    """
    singles = False if grid.singles is None else grid.singles[grid.used]
    predicted = np.linalg.norm(slopes, axis=1)
    size = np.abs(mean) + 300 * spread + predicted
    return singles * float(np.finfo(np.float32).eps) * size + _ERROR_OF_CONTROLS * predicted
