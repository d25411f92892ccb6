"""A study of a table by whole rows, turned so that the sampled labels are the rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ....inference.design import Design
from ....inference.study import Study
from ....solvers.solve import Settings
from ....sums.crosstab import Crosstab
from ..averages import average_features
from ..fit import ModesFit
from ..rows.recipe import RowsRecipe
from ..rows.table import RowTable


@dataclass(frozen=True, eq=False)
class SampledRows:
    """The `design` has a record for each row with mass. If `is_transposed`, those were columns."""

    recipe: RowsRecipe
    crosstab: Crosstab
    design: Design
    is_transposed: bool

    @classmethod
    def of(cls, study: Study) -> Self:
        """Refuse what cannot be sampled in that way."""
        assert study.table is not None
        if study.recipe.has_known_marginals:
            raise TypeError(
                "A table's rows cannot be the groups= of a fit that has known marginals (px or py)."
            )
        recipe, crosstab = RowsRecipe.like(study.recipe_for(None)), study.table
        if study.sampled_axis == 0:
            return cls(recipe, crosstab, study.design, False)
        if recipe.controls:
            raise ValueError(
                f"This fit has controls or batches for {crosstab.dims[0]!r}, so those rows are the "
                f"sampled units, and {crosstab.dims[1]!r} cannot be. Leave groups= out, or "
                "transpose the table."
            )
        return cls(recipe.transposed(), crosstab.transpose(), study.design, True)

    @cached_property
    def table(self) -> RowTable:
        """The table as it was observed."""
        return self.recipe.table(self.crosstab)

    @property
    def is_constrained(self) -> bool:
        """Whether the rows' features are held to side information."""
        return self.recipe.side_columns[0] is not None

    @property
    def are_clustered(self) -> bool:
        """Whether some rows share a group."""
        return len(self.design) < len(self.design.unit)

    @cached_property
    def counts(self) -> Any:
        """The table, for SciPy."""
        return self.crosstab.table.to_scipy()

    def in_fitted_order(self, pair: Any) -> Any:
        """Turn what is of the rows and the columns into what is of x and y, or back."""
        return pair[::-1] if self.is_transposed else pair

    def by_row(self, times: np.ndarray) -> np.ndarray:
        """Turn how often each unit is taken into a factor for each row."""
        return self.table.spaces[0].spread(self.design.by_record(times))

    def refit(self, factors: np.ndarray, recipe: RowsRecipe) -> tuple[ModesFit, RowTable]:
        """Fit the table in which each row counts so many times."""
        table = self.crosstab.table
        values = table.csr.values * np.repeat(factors, np.diff(table.csr.indptr))
        drawn = recipe.table(replace(self.crosstab, table=table.with_values(values)))
        fit = recipe.modes_of(drawn)
        profiles, observed = fit.batch_profiles, self.table.batch_profiles
        if profiles is not None and observed is not None:  # a batch that is left out keeps its own
            is_drawn, observed = profiles.sum(axis=1) > 0, observed * (fit.sides[1].marginal > 0)
            fit = replace(fit, batch_profiles=np.where(is_drawn[:, None], profiles, observed))
        return fit, drawn

    def rough_recipe(self, n_modes: int, rng: np.random.Generator, **changes: Any) -> RowsRecipe:
        """Return the recipe for draws and folds. The error of σ is about the tolerance squared."""
        settings = Settings(tol=1e-3, seed=rng, progress=False)
        options = {name: self.in_fitted_order(pair) for name, pair in changes.items()}
        return replace(self.recipe, n_modes=n_modes, settings=settings, **options)

    def averages(
        self, fit: ModesFit, drawn: RowTable, features: np.ndarray, is_used: Any = True
    ) -> np.ndarray:
        """Average `features` over each row's used columns, less what its controls predict."""
        positions = np.where(is_used, np.arange(len(features)), -1)
        batches = None if drawn.batch is None else drawn.batch.values
        averages = average_features(fit, 0, self.counts, positions, batches, features)
        return drawn.regression.residuals(averages)
