"""The recipe for two categorical variables, whose table is its own operator."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.arguments import as_n_modes
from ...core.arrays import recoding
from ...core.messages import listing
from ...core.options import check_dense
from ...fit.chance import noise_of
from ...fit.pipeline import Recipe, finish
from ...fit.spaces import Space
from ...inputs.records import AnyRecords, ChunkedRecords
from ...inputs.variables import Variable
from ...labels.alphabet import Alphabet
from ...solvers.operators import TableOperator
from ...solvers.solve import Decomposition, solve
from ...sums.cdm import Cdm
from ...sums.crosstab import Crosstab
from ...sums.partitions import PartitionedTable
from ...sums.pruning import pool
from .checks import check_table_modes
from .fit import ModesFit


@dataclass(frozen=True, eq=False, kw_only=True)
class TableRecipe(Recipe):
    """Correspondence analysis, with `regularize` added to the marginals of the CDM."""

    regularize: tuple[float, float] = (0.0, 0.0)

    def sums(self, records: AnyRecords) -> Crosstab:
        """Count the pairs."""
        return Crosstab.of(records)

    def needs_only_table(self, records: AnyRecords) -> bool:
        """See `Recipe`."""
        return True

    def solve(self, sums: Crosstab, start: ModesFit | None = None) -> ModesFit:
        """Decompose a table. The iterative solvers begin near the modes of `start`."""
        spaces = self.spaces(sums.alphabets, sums.table.margins)
        n_modes, table = self.count_modes(spaces), sums.table.without_empty_labels()
        is_iterative = self.settings.choose(table.shape, n_modes) != "direct"
        is_flipped = is_iterative and table.shape[0] < table.shape[1]
        operator = TableOperator(Cdm(table, self.regularize), is_flipped)
        found = self._decompose(operator, sums, is_flipped, spaces, n_modes, start)
        return finish(ModesFit, self, sums, spaces, found, crosstab=sums)

    def check(self, fit: ModesFit, sums: Any, records: Any) -> None:
        """See `Recipe`."""
        check_table_modes(fit)

    def solve_partitioned(
        self,
        records: ChunkedRecords[Variable],
        n_parts: int,
        min_counts: tuple[float, float],
        start: ModesFit | None,
    ) -> ModesFit:
        """Decompose a table that stays on Dask's workers. Rare labels are pooled."""
        masses = [records.summary(axis).mass for axis in (0, 1)]
        unpooled = [variable.alphabet for variable in records.variables]
        alphabets, codes = zip(*map(pool, unpooled, masses, min_counts), strict=True)
        spaces = x, y = self.spaces(alphabets, list(map(np.bincount, codes, masses)))
        n_modes, is_flipped = self.count_modes(spaces), x.rank < y.rank
        compact = [recoding(s.support, len(s.alphabet))[codes[i]] for i, s in enumerate(spaces)]
        table = PartitionedTable.count(records, compact, int(is_flipped), n_parts)
        cdm = Cdm(table, self.regularize[::-1] if is_flipped else self.regularize)
        operator = TableOperator(cdm)
        found = self._decompose(operator, records.census, is_flipped, spaces, n_modes, start)
        inertias = tuple(map(Space.spread, spaces, cdm.inertias()[:: -1 if is_flipped else 1]))
        return finish(ModesFit, self, records.census, spaces, found, known_inertias=inertias)

    def spaces(self, alphabets: Sequence[Alphabet], masses: Sequence[np.ndarray]) -> list[Space]:
        """Return all functions of each variable's labels, given their weights."""
        total = masses[0].sum()
        return list(map(Space, alphabets, (mass / total for mass in masses), self.regularize))

    def count_modes(self, spaces: Sequence[Space]) -> int:
        """Choose the number of modes, or check that a table over these spaces has so many."""
        for space in spaces:
            if space.rank == 0:
                raise ValueError(
                    f"{space.alphabet.name!r} is constant: only one label has any records, "
                    f"{listing(space.alphabet.labels[space.support])}, so nothing can depend on it."
                )
        x, y = spaces
        sizes = f"{x.rank + 1:,} × {y.rank + 1:,}"
        reason = f"one less than the smaller number of labels with any records ({sizes})"
        n_modes = self.choose_n_modes(min(x.rank, y.rank), reason)
        shape = len(x.alphabet) + len(y.alphabet), n_modes
        check_dense("The result", shape, "Ask for fewer modes with n_modes=")
        return n_modes

    def _decompose(
        self,
        operator: TableOperator,
        sums: Any,
        is_flipped: bool,
        spaces: list[Space],
        n_modes: int,
        start: ModesFit | None,
    ) -> Decomposition:
        """Solve a CDM that has no empty labels, and whose rows are y if it `is_flipped`."""
        guess, dims = None, (spaces[0].alphabet.name, spaces[1].alphabet.name)
        if start is not None:
            if start.dims != dims:
                raise ValueError(f"start has the variables {start.dims}, but the data has {dims}.")
            old, new = (start.sides[0], spaces[0]) if is_flipped else (start.sides[1], spaces[1])
            known = old.alphabet.find(new.alphabet.labels[new.support])
            guess = old.features[known, :n_modes] * (new.root[new.support] * (known[:, None] >= 0))
        noise = noise_of(operator, spaces, sums)
        found = solve(operator, n_modes, self.settings, guess, noise)
        return found._replace(vectors=found.vectors[::-1]) if is_flipped else found


def count_table_modes(crosstab: Crosstab, n_modes: int | None) -> int:
    """Read ``n_modes=`` as `modalprob.decompose` would for this table."""
    recipe = TableRecipe(n_modes=as_n_modes(n_modes))
    return recipe.count_modes(recipe.spaces(crosstab.alphabets, crosstab.table.margins))


def plain_modes(crosstab: Crosstab, n_modes: int | None) -> ModesFit:
    """Fit up to `n_modes` modes for the library's own use, without remarks on the data."""
    return TableRecipe(n_modes=n_modes, allows_fewer_modes=True).solve(crosstab)
