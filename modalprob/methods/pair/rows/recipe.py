"""The recipe for a table whose rows have controls or batches: partial ordination."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from ....core.messages import DataWarning, listing, plural, warn
from ....core.options import check_dense
from ....fit.chance import noise_of
from ....fit.controls import DETERMINED
from ....fit.pipeline import Recipe, finish
from ....fit.spaces import Space
from ....inputs.records import AnyRecords
from ....inputs.variables import Variable
from ....solvers.solve import solve_dense, solve_map
from ....solvers.whitening import whitener
from ....sums.crosstab import Crosstab
from ..checks import check_table_modes
from ..fit import ModesFit
from ..restricted import BasisRecipe, describe_constant, label_inertias
from ..whole import Whole, squared_cosines, unit_vectors
from .table import RowTable


class NothingLeft(ValueError):
    """The rows have no feature that their controls leave, as may happen in a draw."""


@dataclass(frozen=True, eq=False, kw_only=True)
class RowsRecipe(BasisRecipe):
    """Regresses the `controls` out of the rows of the CDM, and leaves the columns' scale alone.

    Each control has a value for each row. The last is the `batch`, if that has a name.
    """

    controls: Mapping[Hashable, Variable] = field(default_factory=dict)
    batch: Hashable | None = None

    default_modes, has_sampled_rows = Recipe.default_modes, True

    @classmethod
    def like(cls, recipe: Recipe, **changes: Any) -> Self:
        """Take over the options of any recipe for a table."""
        return cls(**vars(recipe) | changes)

    def transposed(self) -> Self:
        """Swap x and y in a recipe that has no controls."""
        names = "regularize", "side_columns", "side_rows"
        return replace(self, **{name: getattr(self, name)[::-1] for name in names})

    def needs_only_table(self, records: AnyRecords) -> bool:
        """See `Recipe`."""
        return True

    def table(self, crosstab: Crosstab) -> RowTable:
        """Attach the controls to a table of the fit's rows."""
        return RowTable(crosstab, self.regularize, self.controls, self.batch is not None)

    def spaces(self, table: RowTable) -> tuple[Space, Space]:
        """Return the features allowed. Side information keeps only what the controls leave."""
        x, y = (self.held(space, axis) for axis, space in enumerate(table.spaces))
        if x.mix is None or x.formula is None or not self.controls:
            return x, y
        left = table.regression.residuals(x.mix)
        root, _ = whitener((x.root * left).T @ (x.root * left), atol=DETERMINED)
        return replace(
            x, mix=left @ root, formula=replace(x.formula, coef=x.formula.coef @ root)
        ), y

    def solve(self, sums: Any) -> ModesFit:
        """Find the modes, and all that describes them beside the table."""
        table = self.table(sums)
        return _beside_the_whole(self.modes_of(table), table, self.side_rows[0])

    def modes_of(self, table: RowTable) -> ModesFit:
        """Find the modes alone, as draws and folds need them."""
        spaces = x, y = self.spaces(table)
        # Each batch is centred on its own margin, so together they have no constant feature.
        has_constant = table.batch_profiles is None or table.batch_profiles.any(axis=1).sum() == 1
        ranks = (
            x.rank if x.mix is not None else len(x.support) - table.regression.rank,
            y.rank + (y.rank > 0 and y.mix is None and not has_constant),
        )
        if min(ranks) < 1:
            raise NothingLeft(self._describe_nothing_left(table))
        reason = f"since the rows have {plural(ranks[0], 'independent feature')}"
        reason += " beyond the controls" * bool(self.controls) + f", and the columns {ranks[1]:,}"
        n_modes, inertias = self.choose_n_modes(min(ranks), reason), None
        shape = len(x.alphabet) + len(y.alphabet), n_modes
        check_dense("The result", shape, "Ask for fewer modes with n_modes=")
        constants = x.constant, y.constant if has_constant else None
        if x.mix is None and y.mix is None:
            noise = noise_of(table.remainder, spaces, table.crosstab)
            found = solve_map(table.remainder, n_modes, self.settings, constants, noise)
        else:
            matrix = _between(table, x, y)
            found = solve_dense(matrix, n_modes, self.settings, constants)
            inertias = label_inertias(x, matrix), label_inertias(y, matrix.T)
        details: Any = {"crosstab": table.crosstab, "batch_profiles": table.batch_profiles}
        fit = finish(ModesFit, self, table.crosstab, spaces, found, **details)
        sides = tuple(replace(side, rank=rank) for side, rank in zip(fit.sides, ranks, strict=True))
        return replace(fit, sides=sides, known_inertias=inertias)

    def check(self, fit: ModesFit, sums: Any, records: Any) -> None:
        """See `Recipe`."""
        if not any(self.side_columns):
            check_table_modes(fit)
        elif len(determined := self._determined_columns(self.table(sums))):
            warn(
                f"The side information {listing(determined)} is determined by "
                f"{listing(self.controls)}, so it adds nothing to the modes. Leave it out of the "
                "side information, or leave out the control.",
                DataWarning,
            )

    def _determined_columns(self, table: RowTable) -> pd.Index:
        """Return the columns of the rows' side information that vary only with the controls."""
        if (columns := self.side_columns[0]) is None or (rows := self.side_rows[0]) is None:
            return pd.Index([])
        mass, rows = table.spaces[0].marginal, np.nan_to_num(rows)
        rows = rows - rows[np.argmax(mass)]  # which makes a constant column exactly zero
        left, whole = (
            mass @ part**2 for part in (table.regression.residuals(rows), rows - mass @ rows)
        )
        return columns.labels[left < DETERMINED * whole]

    def _describe_nothing_left(self, table: RowTable) -> str:
        for axis, space in enumerate(table.spaces):
            if self.held(space, axis).rank == 0:
                return describe_constant(space)
        x, held = table.spaces[0], listing(self.controls)
        if self.side_columns[0] is not None:
            return (
                f"The side information {listing(self._determined_columns(table))} is determined by "
                f"{held}, so nothing is left of it. Leave out a control, or the batch."
            )
        return (
            f"With {held} held fixed, nothing is left of the {len(x.support):,} rows of "
            f"{x.alphabet.name!r}. Use fewer controls, or given_basis='linear'."
        )


def _between(table: RowTable, x: Space, y: Space) -> np.ndarray:
    """Return the matrix between two spaces, of which one at least is held to side information."""
    shape = 5, max(len(x.alphabet), len(y.alphabet)), min(x.rank, y.rank)
    check_dense("The fit", shape, "Use less side information, or prune rare labels")
    if x.mix is None:
        return table.remainder.forward(y.on_labels())
    matrix = table.centred.backward(x.on_labels()).T  # the controls are out of x already
    return matrix if y.mix is None else matrix @ y.on_labels()


def _beside_the_whole(fit: ModesFit, table: RowTable, side_rows: np.ndarray | None) -> ModesFit:
    """Add the labels' inertias and cosines, and what the controls predict of the features."""
    x, y = fit.sides
    u, v = map(unit_vectors, fit.sides)
    left, whole = table.remainder.inertias(), table.cdm.total_inertia()
    # As in vegan, a column is judged by its whole distance. A row's point is what is left of it.
    is_centred = table.remainder is table.centred
    distances = left[0], left[1] if is_centred else table.centred.inertias()[1]
    if fit.known_inertias is None:
        projections = u * fit.sigma, v * fit.sigma
        inertias = tuple(map(Space.spread, table.spaces, left))
    else:
        projections = table.remainder.forward(v), table.centred.backward(u)
        inertias = fit.known_inertias
    cosines = map(squared_cosines, projections, distances, (x.marginal, y.marginal))
    conditioned = table.inertia_between_batches() + float(distances[1].sum() - left[1].sum())
    beside = Whole(whole, conditioned, tuple(cosines))

    on_y = table.column_slopes @ v
    on_x = np.zeros_like(on_y)  # free features of the rows are residuals already
    if x.formula is not None and side_rows is not None:
        on_x = table.regression.slopes(x.formula.apply(np.nan_to_num(side_rows)))
    controls = table.regression.regressors.controls([on_x[:-1], on_y[:-1]])
    return replace(fit, known_inertias=inertias, known_whole=beside, controls=controls)
