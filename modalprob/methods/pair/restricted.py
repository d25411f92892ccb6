"""The recipe for features that are held to a basis, or have controls: the CCA of two spaces."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from ...core.arrays import dense, ratio
from ...core.options import check_dense, fits_dense
from ...fit.chance import noise_of
from ...fit.controls import DETERMINED, Regressors, Remainder, refuse_determined
from ...fit.determined import check_determined
from ...fit.pipeline import Recipe, finish
from ...fit.spaces import Space
from ...inputs.records import AnyRecords
from ...labels.alphabet import Alphabet
from ...solvers.linear_maps import DenseMap, LabelMap, Updated
from ...solvers.operators import map_of
from ...solvers.regression import Regression
from ...solvers.solve import solve_dense, solve_map
from ...sums.burt import Burt
from ...sums.cdm import Cdm
from ...sums.crosstab import Crosstab
from ...sums.table import Table
from .checks import check_smooth_modes
from .fit import ModesFit
from .whole import Whole, squared_cosines

# Past this many pairs of labels, partial modes are found from the non-zero cells alone.
_MOST_DENSE_CELLS = 1_000_000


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
        free = self._free_space(sums, 0), self._free_space(sums, 1)
        spaces = x, y = self.held(free[0], 0), self.held(free[1], 1)
        for space in spaces:
            if space.rank == 0:
                raise ValueError(describe_constant(space))
        if self.given and isinstance(sums, Burt):
            return self._solve_partial(sums, spaces, free)
        n_modes, matrix = self._count_modes(x.rank, y.rank), _between(sums, x, y)
        found = solve_dense(matrix, n_modes, self.settings, (x.constant, y.constant))
        details: Any = {"known_inertias": (label_inertias(x, matrix), label_inertias(y, matrix.T))}
        if isinstance(sums, Crosstab):
            details["crosstab"] = sums
        elif any(self.side_columns):
            vectors = list(map(_in_free_space, spaces, free, found.vectors))
            details["known_whole"] = _whole(DenseMap(_between(sums, *free)), free, vectors)
        return finish(ModesFit, self, sums, spaces, found, **details)

    def check(self, fit: ModesFit, sums: Crosstab | Burt, records: Any) -> None:
        """See `Recipe`."""
        if isinstance(sums, Burt):
            if self.given:
                check_determined(sums, records, self.given)
            check_smooth_modes(fit, sums)

    def held(self, space: Space, axis: int) -> Space:
        """Hold the features of x or y to any side information."""
        if (columns := self.side_columns[axis]) is None:
            return space
        if (rows := self.side_rows[axis]) is None:
            raise ValueError("This fit was saved without its side information. Fit it again.")
        return space.held_to(columns, rows)

    def _solve_partial(
        self, burt: Burt, spaces: tuple[Space, Space], free: tuple[Space, Space]
    ) -> ModesFit:
        """Decompose what the controls leave of that matrix, between what they leave of each."""
        regressors, (x, y) = Regressors.in_burt(burt, self.given), spaces
        regressions = [regressors.regress(burt, axis) for axis in (0, 1)]
        partial = _Partial.of(burt, spaces, regressions)
        ranks = [s.rank - rest.n_determined for s, rest in zip(spaces, partial.left, strict=True)]
        for space, rank, correlations in zip(spaces, ranks, partial.known, strict=True):
            if rank == 0 or _is_all_explained(space, correlations):
                refuse_determined(space.alphabet.name, self.given)
        n_modes, constants, whole = self._count_modes(*ranks), (x.constant, y.constant), None
        if partial.has_many_labels:
            matrix = partial.as_map()
            noise = noise_of(matrix, spaces, burt)
            found = solve_map(matrix, n_modes, self.settings, constants, noise)
            inertias = tuple(map(Space.spread, spaces, matrix.inertias()))
            whole = _whole(matrix, spaces, found.vectors)
        else:
            found = solve_dense(cells := partial.to_dense(), n_modes, self.settings, constants)
            inertias = _partial_inertias(spaces, partial.left, cells)
        found = found._replace(vectors=list(map(Remainder.whiten, partial.left, found.vectors)))
        if any(self.side_columns):
            unheld = _Partial.of(burt, free, regressions)
            vectors = map(_in_free_space, spaces, free, found.vectors)
            whole = _whole(unheld.as_map(), free, [*map(Remainder.unwhiten, unheld.left, vectors)])
        fit = finish(
            ModesFit, self, burt, spaces, found, known_inertias=inertias, known_whole=whole
        )
        slopes = map(Regression.slopes, regressions, (side.coefficients for side in fit.sides))
        sides = tuple(replace(side, rank=rank) for side, rank in zip(fit.sides, ranks, strict=True))
        return replace(fit, sides=sides, controls=regressors.controls(slopes))

    def _count_modes(self, x_rank: int, y_rank: int) -> int:
        reason = f"since the two variables have {x_rank:,} and {y_rank:,} independent features"
        reason += " beyond those of the controls" * bool(self.given)
        return self.choose_n_modes(min(x_rank, y_rank), reason)

    def _free_space(self, sums: Crosstab | Burt, axis: int) -> Space:
        if isinstance(sums, Burt):
            return Space.of(sums, axis, self.regularize[axis])
        return Space(sums.alphabets[axis], sums.marginal(axis), self.regularize[axis])


def describe_constant(space: Space) -> str:
    """Say that a variable has no feature."""
    return (
        f"{space.alphabet.name!r} is constant, or has a basis that is constant over its records, "
        "so nothing can depend on it."
    )


class _Partial(NamedTuple):
    """Two spaces, their `known` correlations with the controls, and what those have `left`."""

    burt: Burt
    spaces: tuple[Space, Space]
    known: list[np.ndarray]
    left: list[Remainder]

    @classmethod
    def of(cls, burt: Burt, spaces: tuple[Space, Space], regressions: list[Regression]) -> Self:
        known = [s.whitener.T @ r.loadings for s, r in zip(spaces, regressions, strict=True)]
        return cls(burt, spaces, known, list(map(Remainder.of, known)))

    @property
    def has_many_labels(self) -> bool:
        """Whether both are labels, and so many that their table must stay sparse."""
        x, y = self.spaces
        is_large = x.rank * y.rank > _MOST_DENSE_CELLS or not fits_dense(5, x.rank, y.rank)
        return is_large and x.mix is None and y.mix is None

    def to_dense(self) -> np.ndarray:
        matrix = _between(self.burt, *self.spaces) - self.known[0] @ self.known[1].T
        return self.left[1].whiten(self.left[0].whiten(matrix).T).T

    def as_map(self) -> LabelMap:
        if not self.has_many_labels:
            return DenseMap(self.to_dense())
        table = Table.from_scipy(self.burt.block(0, 1)).without_empty_labels()
        cdm = map_of(Cdm(table, (self.spaces[0].regularize, self.spaces[1].regularize)))
        matrix = Updated(cdm, self.known[0], -self.known[1])
        return self.left[1].whiten_map(self.left[0].whiten_map(matrix, 0), 1)


def _in_free_space(space: Space, free: Space, vectors: np.ndarray) -> np.ndarray:
    """Return the coordinates that features of side information have among all features."""
    return vectors if space is free else space.on_labels() @ vectors


def _whole(matrix: LabelMap, free: Sequence[Space], vectors: Sequence[np.ndarray]) -> Whole:
    """Set modes beside the `matrix` between all features, in which they have these `vectors`."""
    projections = matrix.forward(vectors[1]), matrix.backward(vectors[0])
    distances = matrix.inertias()
    cosines = (
        squared_cosines(along, whole, space.marginal) if space.mix is None else None
        for space, along, whole in zip(free, projections, distances, strict=True)
    )
    return Whole(float(distances[0].sum()), 0.0, tuple(cosines))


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


def label_inertias(space: Space, matrix: np.ndarray) -> np.ndarray:
    """Share the total inertia among the labels, or roughly among the grid points."""
    is_wide = matrix.shape[1] > len(matrix)
    thin = np.transpose(np.linalg.qr(matrix.T, mode="r")) if is_wide else matrix.copy()
    shares = np.sum((space.root * space.tabulate(thin)) ** 2, axis=1)
    return ratio(shares * np.sum(matrix**2), shares.sum(keepdims=True))
