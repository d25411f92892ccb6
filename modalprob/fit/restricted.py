"""The recipe for features that are held to a basis: the CCA of the two variables' bases."""

from dataclasses import dataclass

import numpy as np

from ..core.arrays import ratio
from ..core.options import check_dense
from ..inputs.records import AnyRecords
from ..labels.alphabet import Alphabet
from ..solvers.solve import solve_dense
from ..sums.burt import Burt
from ..sums.crosstab import Crosstab
from .modes import ModesFit
from .pipeline import Recipe, finish
from .spaces import Space


@dataclass(frozen=True, eq=False, kw_only=True)
class BasisRecipe(Recipe):
    """Curves come with the records. Side information is `side_rows` of `side_columns`."""

    regularize: tuple[float, float] = (0.0, 0.0)
    side_columns: tuple[Alphabet | None, ...] = (None, None)
    side_rows: tuple[np.ndarray | None, ...] = (None, None)

    default_modes = 100, 100

    def sums(self, records: AnyRecords) -> Crosstab | Burt:
        """Count the pairs or, if a variable is continuous, sum up its curves."""
        is_smooth = any(variable.curves for variable in records.variables)
        return Burt.of(records) if is_smooth else Crosstab.of(records)

    def solve(self, sums: Crosstab | Burt) -> ModesFit:
        """Decompose the dense matrix between the two spaces."""
        spaces = x, y = self._space(sums, 0), self._space(sums, 1)
        n_available = min(x.rank, y.rank)
        reason = f"since the two variables have {x.rank:,} and {y.rank:,} independent features"
        n_modes = self.choose_n_modes(n_available, reason)
        shape = 5, max(len(x.alphabet), len(y.alphabet)), n_available
        check_dense("The fit", shape, "Use a smaller basis")
        # A side with a basis goes first, so that the sparse moments never become dense.
        cross = sums.block(0, 1)
        matrix = x.whitener.T @ (cross @ y.mix) if x.mix is None else x.mix.T @ cross @ y.whitener
        matrix -= np.outer(cross.sum(axis=1) @ x.whitener, cross.sum(axis=0) @ y.whitener)
        found = solve_dense(matrix, n_modes, self.settings, (x.constant, y.constant))
        inertias = _inertias(x, matrix), _inertias(y, matrix.T)
        table = sums if isinstance(sums, Crosstab) else None
        return finish(ModesFit, self, sums, spaces, found, crosstab=table, known_inertias=inertias)

    def _space(self, sums: Crosstab | Burt, axis: int) -> Space:
        if isinstance(sums, Burt):
            space = Space.of(sums, axis, self.regularize[axis])
        else:
            space = Space(sums.alphabets[axis], sums.marginal(axis), self.regularize[axis])
        if (columns := self.side_columns[axis]) is not None:
            if (rows := self.side_rows[axis]) is None:
                raise ValueError("This fit was saved without its side information. Fit it again.")
            space = space.held_to(columns, rows)
        if space.rank == 0:
            raise ValueError(
                f"{space.alphabet.name!r} is constant, or has a basis that is constant over its "
                "records, so nothing can depend on it."
            )
        return space


def _inertias(space: Space, matrix: np.ndarray) -> np.ndarray:
    """Share the total inertia among the symbols, or roughly among the grid points."""
    is_wide = matrix.shape[1] > len(matrix)
    thin = np.transpose(np.linalg.qr(matrix.T, mode="r")) if is_wide else matrix.copy()
    shares = np.sum((space.root * space.tabulate(thin)) ** 2, axis=1)
    return ratio(shares * np.sum(matrix**2), shares.sum(keepdims=True))
