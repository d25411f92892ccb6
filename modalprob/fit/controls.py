"""Hold controls fixed: regress their columns out of the sums, and remember what they predict.

The controls enter additively, labels by their indicators and quantities by their curves.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ..core.arrays import ratio, runs
from ..core.messages import listing
from ..core.options import check_dense
from ..inputs.controls import UNNAMED, control_columns, is_coordinate
from ..inputs.variables import Variable
from ..solvers.linear_maps import LabelMap, Updated
from ..solvers.regression import Regression
from ..solvers.whitening import inverse_root
from ..sums.burt import Burt
from .sides import Formula, Side
from .transform import Unseen, features_of, subtract_by_record, sum_of_features

# A feature of which the controls leave less than this share of the variance is determined by them.
DETERMINED = 1e-9
FEWER_CONTROLS = "Use fewer controls, or pool their rare labels"


@dataclass(frozen=True, eq=False)
class Controls:
    """The controls of a fit, which have `rank` independent features.

    `effects` has, for x and for y, the part of the features that each control predicts. A fit that
    was not loaded also has the `whitener` of the controls' columns.
    """

    names: tuple[Hashable, ...]
    rank: int
    effects: tuple[tuple[Side, ...], ...]
    whitener: np.ndarray | None = None

    @property
    def variables(self) -> list[Variable]:
        """The controls' fitted bases, without any values."""
        return [side.variable for side in self.effects[0]]

    def describe(self) -> str:
        """Give the line of a repr."""
        return "; ".join(side.describe().partition(":")[0] for side in self.effects[0])

    def values_in(self, given: Any, *holders: Any) -> dict[Hashable, Any]:
        """Return each control's new values: from `given`, or else the `holders`' coordinates."""
        found = [name for name in self.names if is_coordinate(name, holders)]
        columns = control_columns(found if given is None else given, holders)
        if len(columns) == len(self.names) == 1 and may_be_the_same([*columns, *self.names]):
            return dict(zip(self.names, columns.values(), strict=True))
        if lacking := [name for name in self.names if name not in columns]:
            raise ValueError(
                f"This fit holds {listing(lacking)} fixed, so it needs their values too. Pass them "
                "as given=. If the call takes data=, include them there, as columns or as data=(x, "
                "y, given)."
            )
        return {name: columns[name] for name in self.names}

    def predicted(self, axis: int, values: Any, like: xr.DataArray) -> Any:
        """Return what the controls' `values` predict of the features of x or y."""
        sides = dict(zip(self.names, self.effects[axis], strict=True))
        if any(getattr(value, "ndim", None) != 0 for value in values.values()):
            return sum_of_features(values, sides, "raise", np.nan, like)
        one_record = {name: np.ravel(value) for name, value in values.items()}
        return sum_of_features(one_record, sides, "raise", np.nan, like)[0]

    def residual_features(
        self, axis: int, side: Side, data: Any, given: Any, unseen: Unseen, like: xr.DataArray
    ) -> Any:
        """Return the features of labels or values, less what the controls predict of them."""
        values = self.values_in(given, data)
        if side.side_columns is not None:  # which may come as rows, and not as one column
            features = features_of(data, side, unseen, like)
            return subtract_by_record(features, self.predicted(axis, values, like))
        own = next(name for name in ("xy"[axis], f"{'xy'[axis]} itself") if name not in values)
        negated = self.rearranged(np.arange(like.size), -1).effects[axis]
        sides = {own: side} | dict(zip(self.names, negated, strict=True))
        return sum_of_features({own: data} | values, sides, unseen, np.nan, like)

    def rearranged(self, order: np.ndarray, signs: Any) -> Controls:
        """See `Side.rearranged`."""
        effects = tuple(tuple(s.rearranged(order, signs) for s in own) for own in self.effects)
        return replace(self, effects=effects)

    def coefficients(self, axis: int) -> np.ndarray:
        """Return the `effects` on x or y as one matrix, over (raw column, mode)."""
        return np.vstack([side.coefficients for side in self.effects[axis]])


class Regressors(NamedTuple):
    """The controls' `variables`, the `means` of their raw columns, and what whitens those."""

    names: tuple[Hashable, ...]
    variables: Sequence[Variable]
    means: np.ndarray
    whitener: np.ndarray

    @classmethod
    def of(
        cls,
        names: tuple[Hashable, ...],
        variables: Sequence[Variable],
        means: np.ndarray,
        covariance: np.ndarray,
    ) -> Regressors:
        """Whiten all controls together."""
        varies = np.diag(covariance) > 1e-13 * means**2 + 1e-24
        covariance = covariance * np.outer(varies, varies)
        return cls(names, variables, means, inverse_root(covariance, invariant=True))

    @classmethod
    def in_burt(cls, burt: Burt, names: tuple[Hashable, ...]) -> Regressors:
        """Whiten the variables that follow x and y."""
        columns = _after_the_pair(burt)
        check_dense("The controls", (4, len(columns), len(columns)), FEWER_CONTROLS)
        means = burt.sums[columns] / burt.total
        covariance = burt.moments[columns][:, columns].toarray() - np.outer(means, means)
        return cls.of(names, burt.variables[2:], means, covariance)

    def regress(self, burt: Burt, position: int) -> Regression:
        """Regress the columns of x or y on the controls. Their moments stay sparse."""
        moments = burt.moments[burt.columns[position]]
        check_dense("The controls", (3, moments.shape[0], self.whitener.shape[1]), FEWER_CONTROLS)
        products = moments[:, _after_the_pair(burt)] @ self.whitener
        means = np.outer(burt.marginal(position), self.means @ self.whitener)
        return Regression(self.whitener, products - means)

    def controls(self, slopes: Iterable[np.ndarray]) -> Controls:
        """Tabulate the effects, given the slopes of x's and y's features on the columns."""
        effects = tuple(map(self._effects, slopes))
        return Controls(self.names, self.whitener.shape[1], effects, self.whitener)

    def _effects(self, slopes: np.ndarray) -> tuple[Side, ...]:
        sides = []
        for variable, rows in zip(self.variables, _places(self.variables), strict=True):
            formula = Formula.centred(variable.columns, slopes[rows], self.means[rows])
            sides.append(Side.of(variable, formula, self.means[rows]))
        return tuple(sides)


class Remainder(NamedTuple):
    """What the controls leave of an orthonormal space: this share of the variance along each axis.

    Along any other direction they leave all of it.
    """

    axes: np.ndarray
    shares: np.ndarray

    @classmethod
    def of(cls, correlations: np.ndarray) -> Remainder:
        """Decompose the correlations of the space with the whitened controls."""
        axes, sizes, _ = np.linalg.svd(correlations, full_matrices=False)
        return cls(axes, np.where(1 - sizes**2 > DETERMINED, 1 - sizes**2, 0))

    @property
    def n_determined(self) -> int:
        """The number of features of which nothing is left."""
        return int(np.count_nonzero(self.shares == 0))

    def whiten(self, rows: np.ndarray) -> np.ndarray:
        """Stretch coordinates, which run down `rows`, so that what is left has unit variance."""
        return rows + self._stretches @ (self.axes.T @ rows)

    def unwhiten(self, rows: np.ndarray) -> np.ndarray:
        """Undo `whiten`."""
        return rows + self.axes * (np.sqrt(self.shares) - 1) @ (self.axes.T @ rows)

    def whiten_map(self, matrix: LabelMap, axis: int) -> LabelMap:
        """Whiten the rows (axis 0) or the columns of a matrix, without forming it."""
        if axis == 0:
            return Updated(matrix, self._stretches, matrix.backward(self.axes))
        return Updated(matrix, matrix.forward(self.axes), self._stretches)

    @property
    def _stretches(self) -> np.ndarray:
        return self.axes * (ratio(np.ones_like(self.shares), np.sqrt(self.shares)) - 1)


def refuse_determined(name: str, controls: Sequence[Hashable]) -> None:
    """Raise, since the controls leave nothing of a variable."""
    raise ValueError(
        f"{name!r} is determined by {listing(controls)}: with that held fixed it is constant, so "
        "nothing can depend on it. Leave out a control."
    )


def may_be_the_same(pair: list[Hashable]) -> bool:
    """Say whether either control has no name, or they are named as "month" and "time.month"."""
    names = [str(name).rpartition(".")[2] for name in pair]
    return UNNAMED in names or names[0] == names[1]


def _after_the_pair(burt: Burt) -> np.ndarray:
    return np.r_[tuple(burt.columns[2:])]


def _places(variables: Sequence[Variable]) -> list[slice]:
    """Say where each control's columns are, among those of all."""
    return runs(variable.columns.width for variable in variables)
