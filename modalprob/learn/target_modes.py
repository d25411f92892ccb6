"""The modes of one column with a target: fit them, choose their shrinkage, and cross-fit them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from ..core.arrays import ratio
from ..fit.sides import Side
from ..fit.spaces import Space
from ..fit.transform import features_of_values
from ..inputs.columns import as_column
from ..inputs.records import Records
from ..inputs.variables import Variable
from ..methods.pair.fit import ModesFit
from ..methods.pair.recipes import recipe_for_records
from ..methods.pair.restricted import BasisRecipe
from ..methods.pair.tables import TableRecipe
from ..solvers.solve import Settings
from ..sums.burt import Burt
from ..sums.crosstab import Crosstab

Fold = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class TargetModes:
    """How to find the modes of records whose variables are a column and the target."""

    n_modes: int
    regularize: float | Literal["auto"]
    settings: Settings

    def fit(self, records: Records[Variable], bases: Sequence[Any]) -> ModesFit | None:
        """Decompose all the records. Return None if either variable is constant."""
        sums = BasisRecipe().sums(records)
        if (regularize := self._choose_regularize(records, sums)) is None:
            return None
        recipe = TableRecipe(n_modes=self.n_modes, settings=self.settings, allows_fewer_modes=True)
        recipe = replace(recipe, regularize=(regularize, 0.0))
        if isinstance(sums, Crosstab):
            return recipe.solve(sums)
        restricted, extended = recipe_for_records(recipe, records, bases)
        return replace(restricted.fit(extended), kept_records=None)

    def cross_fit(
        self,
        fit: ModesFit,
        records: Records[Variable],
        rows: np.ndarray,
        column: Any,
        folds: Sequence[Fold],
    ) -> np.ndarray:
        """Encode each test fold of a `column` by the modes of its training folds alone.

        `fit` is that of all the `records`, which are these `rows` of the column. Its g was chosen
        to agree with the column in the test fold too, so each fold finds a g of its own. It is then
        only rotated and shifted to match, which adds nothing to what the fold's features say.
        """
        if fit.sides[1].side_columns:
            records = records.recoded(1, fit.sides[1].alphabet)
        position = np.full(len(column), -1)
        position[rows] = np.arange(len(rows))
        encoded = np.zeros((len(column), fit.n_modes))
        for train, test in folds:
            training = records.select(position[train][position[train] >= 0])
            if not (len(training) and len(test)):
                continue
            sums = BasisRecipe().sums(training)
            if (regularize := self._choose_regularize(training, sums)) is None:
                continue
            recipe: Any = fit.recipe
            fold = replace(recipe, n_modes=fit.n_modes, regularize=(regularize, 0.0)).solve(sums)
            features, credibility = _encode_fold(column[test], fold, training.variables[0])
            rotation, offset = _align(fold.sides[1], fit.sides[1], sums.block(1, 1))
            encoded[test] = features @ rotation + np.outer(credibility, offset)
        return encoded

    def _choose_regularize(self, records: Records[Variable], sums: Crosstab | Burt) -> float | None:
        """Return the column's penalty, or None if the records have no mode."""
        column, target = _space(sums, 0), _space(sums, 1)
        if column.rank == 0 or target.rank == 0:
            return None
        if self.regularize != "auto":
            return self.regularize
        if records.variables[0].is_smooth:
            return 0.0
        return _estimate_regularize(records, sums, target, min(self.n_modes, column.rank))


def encode_column(column: Any, fit: ModesFit) -> np.ndarray:
    """Return σf of each value, with zero for one that is missing or new."""
    side = fit.sides[0]
    values = as_column(column, side.alphabet.name).values
    return np.nan_to_num(features_of_values(values, side, "zero") * fit.sigma)


def _space(sums: Crosstab | Burt, axis: int) -> Space:
    if isinstance(sums, Burt):
        return Space.of(sums, axis)
    return Space(sums.alphabets[axis], sums.marginal(axis))


def _encode_fold(column: Any, fold: ModesFit, training: Variable) -> tuple[np.ndarray, np.ndarray]:
    """Return σf of each value, and the share of it that comes from records and not the prior."""
    side = fold.sides[0]
    values = as_column(column, side.alphabet.name).values
    if side.formula is None:
        table = np.column_stack([side.features * fold.sigma, ratio(side.marginal, side.metric)])
        found = np.nan_to_num(features_of_values(values, replace(side, features=table), "zero"))
        return found[:, :-1], found[:, -1]
    features, seen = features_of_values(values, side, "zero"), side.formula.apply(training.values)
    # The knots are those of all records, so a curve may swing where this fold has none.
    features = features.clip(seen.min(axis=0), seen.max(axis=0))
    return np.nan_to_num(features * fold.sigma), ~np.isnan(features[:, 0])


def _align(fold: Side, whole: Side, moments: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the rotation and the offset that bring a fold's g nearest to that of all records.

    `moments` are those of the target's indicators or curves in the fold. Without the offset, a
    nearly constant column would have next to no variance, and a scaler would blow up the features
    of its rare labels.
    """
    products = moments @ whole.coefficients
    left, _, right = np.linalg.svd(fold.coefficients.T @ products, full_matrices=False)
    return left @ right, products.sum(axis=0)


def _estimate_regularize(
    records: Records[Variable], sums: Crosstab | Burt, target: Space, n_modes: int
) -> float:
    """Return the empirical Bayes penalty, from a one-way analysis of variance of the target.

    A label's mean is best shrunk by (variance within labels) / (variance between their true means)
    further records. Both are summed over all the target's whitened features, where no choice of g
    has inflated them, and the variance between labels is attributed to the modes that are kept.
    """
    codes, shares = records.variables[0].values, records.masses / records.total
    mass, squares = np.bincount(codes, shares), np.bincount(codes, shares**2)
    used = np.flatnonzero(mass)
    mass, squares = mass[used], squares[used]

    moments = sums.block(0, 1)[used] @ target.whitener
    inertia = ((moments * moments).sum(axis=1) / mass).sum() - (moments.sum(axis=0) ** 2).sum()
    # With equal weights these are 1 / n, and the number of labels over n.
    record_share, fitted_share = squares.sum(), (squares / mass).sum()
    if fitted_share > 1 - 1e-9:  # no label repeats, so the two variances cannot be told apart
        return 1.0
    within = max(target.rank - inertia, 0) / (1 - fitted_share)
    noise = within * (fitted_share - record_share)
    # An excess below its standard error cannot be told from one of that size. Without this floor,
    # the features of a weak column would vanish in some folds and not in others.
    error = noise * np.sqrt(2 / (target.rank * (len(used) - 1)))
    n_kept = min(n_modes, target.rank)
    between = max(inertia - noise, error) / (1 - (mass**2).sum())
    # Each feature that is not kept is taken to have all its unit variance within labels.
    within_kept = max(within - (target.rank - n_kept), 0)
    return float(within_kept / between * record_share * len(used))
