"""The recipe for features that are held to a basis, or have controls: the CCA of two spaces."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...core.arrays import dense, ratio
from ...core.options import check_dense
from ...fit.controls import DETERMINED, Regressors, Remainder, refuse_determined
from ...fit.determined import check_determined
from ...fit.pipeline import Recipe, finish
from ...fit.spaces import Space
from ...inputs.records import AnyRecords
from ...labels.alphabet import Alphabet
from ...solvers.regression import Regression
from ...solvers.solve import solve_dense
from ...sums.burt import Burt
from ...sums.crosstab import Crosstab
from .checks import check_smooth_modes
from .fit import ModesFit


@dataclass(frozen=True, eq=False, kw_only=True)
class BasisRecipe(Recipe):
    """Curves come with the records. Side information is `side_rows` of `side_columns`."""

    regularize: tuple[float, float] = (0.0, 0.0)
    side_columns: tuple[Alphabet | None, ...] = (None, None)
    side_rows: tuple[np.ndarray | None, ...] = (None, None)

    default_modes, saved_arrays = (100, 100), ("side_rows",)

    def sums(self, records: AnyRecords) -> Crosstab | Burt:
        """Count the pairs or, with a continuous variable or a control, sum up all products."""
        return Crosstab.of(records) if self.needs_only_table(records) else Burt.of(records)

    def needs_only_table(self, records: AnyRecords) -> bool:
        """See `Recipe`."""
        return not (self.given or any(variable.is_smooth for variable in records.variables))

    def solve(self, sums: Crosstab | Burt) -> ModesFit:
        """Decompose the dense matrix between the two spaces."""
        spaces = x, y = self._space(sums, 0), self._space(sums, 1)
        if self.given and isinstance(sums, Burt):
            return self._solve_partial(sums, spaces)
        n_modes, matrix = self._count_modes(x.rank, y.rank), _between(sums, x, y)
        found = solve_dense(matrix, n_modes, self.settings, (x.constant, y.constant))
        inertias = _inertias(x, matrix), _inertias(y, matrix.T)
        table = sums if isinstance(sums, Crosstab) else None
        return finish(ModesFit, self, sums, spaces, found, crosstab=table, known_inertias=inertias)

    def check(self, fit: ModesFit, sums: Crosstab | Burt, records: Any) -> None:
        """See `Recipe`."""
        if isinstance(sums, Burt):
            if self.given:
                check_determined(sums, records, self.given)
            check_smooth_modes(fit, sums)

    def _solve_partial(self, burt: Burt, spaces: tuple[Space, Space]) -> ModesFit:
        """Decompose what the controls leave of that matrix, between what they leave of each."""
        regressors, (x, y) = Regressors.in_burt(burt, self.given), spaces
        regressions = [regressors.regress(burt, axis) for axis in (0, 1)]
        known = [s.whitener.T @ r.loadings for s, r in zip(spaces, regressions, strict=True)]
        left = [Remainder.of(correlations) for correlations in known]
        ranks = [space.rank - rest.n_determined for space, rest in zip(spaces, left, strict=True)]
        for space, rank, correlations in zip(spaces, ranks, known, strict=True):
            if rank == 0 or _is_all_explained(space, correlations):
                refuse_determined(space.alphabet.name, self.given)
        n_modes = self._count_modes(*ranks)
        matrix = left[1].whiten(left[0].whiten(_between(burt, x, y) - known[0] @ known[1].T).T).T
        found = solve_dense(matrix, n_modes, self.settings, (x.constant, y.constant))
        found = found._replace(vectors=list(map(Remainder.whiten, left, found.vectors)))
        inertias = _partial_inertias(spaces, left, matrix)
        fit = finish(ModesFit, self, burt, spaces, found, known_inertias=inertias)
        slopes = map(Regression.slopes, regressions, (side.coefficients for side in fit.sides))
        sides = tuple(replace(side, rank=rank) for side, rank in zip(fit.sides, ranks, strict=True))
        return replace(fit, sides=sides, controls=regressors.controls(slopes))

    def _count_modes(self, x_rank: int, y_rank: int) -> int:
        reason = f"since the two variables have {x_rank:,} and {y_rank:,} independent features"
        reason += " beyond those of the controls" * bool(self.given)
        return self.choose_n_modes(min(x_rank, y_rank), reason)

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


def _between(sums: Crosstab | Burt, x: Space, y: Space) -> np.ndarray:
    """Return the covariances of two spaces' orthonormal features."""
    shape = 5, max(len(x.alphabet), len(y.alphabet)), min(x.rank, y.rank)
    check_dense("The fit", shape, "Use a smaller basis, or prune rare labels")
    # A side with a basis goes first, so that the sparse moments never become dense.
    cross = sums.block(0, 1)
    matrix = x.whitener.T @ (cross @ y.whitener) if x.mix is None else x.mix.T @ cross @ y.whitener
    matrix = dense(matrix)
    matrix -= np.outer(sums.marginal(0) @ x.whitener, sums.marginal(1) @ y.whitener)
    return matrix


def _is_all_explained(space: Space, correlations: np.ndarray) -> bool:
    """Say whether the controls determine a variable whose penalty hides that from its rank."""
    if not space.regularize:
        return False
    if space.mix is None:
        scales = space.root[space.support, 0] ** -2
        variance = space.marginal[space.support] * (1 - space.marginal[space.support]) @ scales
    else:
        variance = np.sum(space.marginal @ space.mix**2 - (space.marginal @ space.mix) ** 2)
    return bool(np.sum(correlations**2) > variance * (1 - DETERMINED))


def _partial_inertias(
    spaces: tuple[Space, Space], left: list[Remainder], matrix: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Share each mode's σ² among the labels, as they share the variance of its feature."""
    x_vectors, sigma, y_vectors = np.linalg.svd(matrix, full_matrices=False)
    inertias = []
    for space, rest, vectors in zip(spaces, left, (x_vectors, y_vectors.T), strict=True):
        squares = (space.root * space.tabulate(rest.whiten(vectors))) ** 2
        inertias.append(ratio(squares, squares.sum(axis=0, keepdims=True)) @ sigma**2)
    return tuple(inertias)


def _inertias(space: Space, matrix: np.ndarray) -> np.ndarray:
    """Share the total inertia among the labels, or roughly among the grid points."""
    is_wide = matrix.shape[1] > len(matrix)
    thin = np.transpose(np.linalg.qr(matrix.T, mode="r")) if is_wide else matrix.copy()
    shares = np.sum((space.root * space.tabulate(thin)) ** 2, axis=1)
    return ratio(shares * np.sum(matrix**2), shares.sum(keepdims=True))
