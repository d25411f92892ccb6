"""Inference for two variables that have labels or curves."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import xarray as xr

from ...bases.columns import Columns
from ...core.arrays import runs
from ...fit.controls import DETERMINED, Regressors
from ...fit.spaces import Space
from ...inference.expansion import ExpandedVariable, Expansion, centred_mix
from ...inference.flips import Null
from ...inference.folds import Scores, score_folds
from ...inference.modal import MOST_TESTED_MODES, ModalInference
from ...inference.resampling import DrawOptions
from ...inference.study import Study, require_modes
from ...inference.tidy import DrawnEstimate
from ...inference.trends import trends_of_run
from ...inputs.records import Records
from ...inputs.variables import Variable
from ...solvers.solve import Settings
from ...solvers.whitening import whitener
from .by_rows.draws import bootstrap_rows
from .by_rows.folds import cross_validate_rows
from .by_rows.nulls import checked_null
from .by_rows.units import SampledRows
from .dispersion import check_dispersion
from .draws import PairLabeller, drawn_features
from .fit import ModesFit
from .floors import is_sparse
from .null import SimulatedTables
from .rereading import PairReader
from .scores import residual_features, score_new_data, score_records, score_table
from .table_draws import bootstrap_table
from .tables import TableRecipe, count_table_modes
from .units import TableUnits


class PairInference(ModalInference):
    """For any basis, controls or known marginals."""

    reader, labeller, is_pairwise = PairReader, PairLabeller, True
    score, held_out = staticmethod(score_records), staticmethod(score_new_data)

    @classmethod
    def of(cls, study: Study) -> PairInference:
        if study.sampled_axis is not None:
            return RowsInference(study)
        return (TableInference if type(study.recipe) is TableRecipe else PairInference)(study)

    @classmethod
    def estimates(cls, fit: ModesFit, draws: xr.Dataset) -> Iterator[DrawnEstimate]:
        yield (strengths := DrawnEstimate.of_strengths(fit, draws))
        for axis, side in enumerate(fit.sides):
            drawn = drawn_features(fit, draws, axis, strengths.modes)
            yield DrawnEstimate.of_features(side.alphabet.name, side, drawn)

    @property
    def penalty(self) -> str | None:
        """Only labels can be shrunk."""
        study = self.study
        is_smooth = study.table is None and all(v.is_smooth for v in study.records.variables[:2])
        return None if is_smooth or study.recipe.has_known_marginals else "regularize"

    def check_design(self) -> None:
        study = self.study
        if study.table is not None and study.sampled_axis is None:
            check_dispersion(study.table, study.n, study.recipe)

    def score_run(self, fit: ModesFit, train: Records[Any], test: Records[Any]) -> Scores:
        return score_records(fit, test, trends_of_run(train.variables[2:], test.variables[2:]))

    def first_features(self, records: Records[Variable]) -> list[np.ndarray]:
        fit = self.study.fit(1)
        return [residual_features(fit, records, axis)[:, 0] for axis in (0, 1)]

    def expand(self, fit: ModesFit) -> Expansion:
        variables = [_expand_side(fit, self.study.sums, axis) for axis in (0, 1)]
        if fit.controls is not None and (mix := fit.controls.whitener) is not None:
            columns = [side.columns for side in fit.controls.effects[0]]
            for own, rows in zip(columns, runs(own.width for own in columns), strict=True):
                variables.append(ExpandedVariable(own, mix[rows], is_control=True))
        return Expansion(variables)


class TableInference(PairInference):
    """For a table with free features, whose draws and folds are tables too."""

    def default_test_regularize(self) -> float | None:
        """On a sparse table, rare labels would drown real modes."""
        if any(cast(TableRecipe, self.study.recipe).regularize):
            return None
        return int(is_sparse(self.study.sums.table.without_empty_labels(), self.study.n))

    def count_modes(self, n_modes: int | None) -> int:
        """The default is that of `modalprob.decompose`."""
        return count_table_modes(self.study.sums, n_modes)

    def bootstrap(self, options: DrawOptions) -> xr.Dataset:
        return bootstrap_table(self.study, options, self.doubts)

    def null(self, n_modes: int | None, level: float, rng: np.random.Generator) -> Null:
        """Signs are flipped only if the records have a design."""
        self.count_modes(n_modes or 1)
        if self.study.raw is None:
            return SimulatedTables.of(self.study, n_modes or MOST_TESTED_MODES + 1, rng)
        return super().null(n_modes, level, rng)

    def cross_validate(
        self, changes: list[dict[str, Any]], n_modes: int, n_folds: int, rng: np.random.Generator
    ) -> list[list[Scores]]:
        """The folds are of cells, so the records may stay in Dask."""
        if self.study.sampling.block:
            self.study.require_in_memory("Cross-validation by blocks")
        units = TableUnits.of(self.study, rng)
        recipe = replace(self.study.recipe_for(n_modes), settings=Settings(tol=1e-3, seed=rng))

        def score(*cells: np.ndarray) -> list[Scores]:
            train, test = map(units.with_cells, cells)
            recipes: list[Any] = [replace(recipe, **change) for change in changes or [{}]]
            fits = (each.solve(train) for each in recipes if train.table.most_modes)
            return [score_table(fit, test) for fit in fits]

        return score_folds(units.design, units.cells_of, score, n_folds, rng)


class RowsInference(PairInference):
    """For a table whose rows were sampled whole, under any side information or controls."""

    def autocorrelation_warning(self, *, held_out: float | None = None) -> None:
        """Rows are taken to be independent, as groups are."""

    def bootstrap(self, options: DrawOptions) -> xr.Dataset:
        return bootstrap_rows(self.study, options)

    def null(self, n_modes: int | None, level: float, rng: np.random.Generator) -> Null:
        fit = self.study.fit(n_modes or MOST_TESTED_MODES + 1)
        require_modes(n_modes or 1, fit)
        return checked_null(self.study, fit, level, rng)

    def cross_validate(
        self, changes: list[dict[str, Any]], n_modes: int, n_folds: int, rng: np.random.Generator
    ) -> list[list[Scores]]:
        return cross_validate_rows(SampledRows.of(self.study), changes, n_modes, n_folds, rng)


@dataclass(frozen=True, eq=False)
class _Lookup(Columns):
    """Columns that have a row of a `table` for each label."""

    table: np.ndarray

    @property
    def width(self) -> int:
        return self.table.shape[1]

    def rows(self, values: np.ndarray) -> np.ndarray:
        return self.table[values]


def _expand_side(fit: ModesFit, sums: Any, axis: int) -> ExpandedVariable:
    side, recipe = fit.sides[axis], cast(Any, fit.recipe)
    space = Space(side.alphabet, side.marginal, side.regularize)
    if side.side_columns is None:
        space = Space.of(sums, axis) if side.is_smooth else space
        variable = ExpandedVariable.of(side, centred_mix(space))
    else:
        table = space.held_to(side.side_columns, recipe.side_rows[axis]).whitener
        variable = ExpandedVariable(_Lookup(table), np.eye(table.shape[1]), on_grid=table)
    mix, on_grid = variable.mix, cast(np.ndarray, variable.on_grid)
    if fit.controls is not None:  # then what they leave of the features is orthonormal
        loadings = Regressors.in_burt(sums, fit.controls.names).regress(sums, axis).loadings
        known = (mix if side.is_smooth else on_grid @ mix).T @ loadings
        mix = mix @ whitener(np.eye(len(known)) - known @ known.T, atol=DETERMINED)[0]
    is_known, added = recipe.has_known_marginals and recipe.marginals[axis] is not None, None
    if is_known or side.regularize:
        features = np.column_stack([np.ones(len(on_grid)), on_grid @ mix])
        added = features.T * (side.marginal if is_known else side.metric - side.marginal) @ features
    return replace(variable, mix=mix, added=added, is_known=is_known)
