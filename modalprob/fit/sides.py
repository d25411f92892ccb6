"""The fitted features of one variable."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import xarray as xr

from ..bases.columns import Columns, Indicators, LinearColumns, is_gap
from ..bases.curves import Curves
from ..inputs.variables import NO_CODES, Variable
from ..labels.alphabet import Alphabet, mode_axis
from ..labels.arrays import by_mode, labelled
from ..labels.grid import Grid
from ..sums.cdm import smoothed


@dataclass(frozen=True, eq=False)
class Formula:
    """Features as ``(rows - centre) @ coef``, where the rows are those of the `basis`."""

    basis: Columns
    coef: np.ndarray
    centre: np.ndarray

    @classmethod
    def centred(cls, basis: Columns, coef: np.ndarray, means: np.ndarray) -> Self:
        """Give the features mean 0, where the columns have these `means`."""
        if basis.sum_to_one:  # the coefficients take up the constant, as saved files have it
            return cls(basis, coef - means @ coef, np.zeros(len(means)))
        return cls(basis, coef, means)

    def apply(self, values: np.ndarray) -> np.ndarray:
        """Return the features of values, and NaN for a missing one."""
        rows = self.basis.rows(values)
        features = (rows - self.centre if self.centre.any() else rows) @ self.coef
        features[is_gap(values)] = np.nan
        return features


@dataclass(frozen=True, eq=False)
class Side:
    """The features of one variable, over (label, mode), and the marginal that they belong to.

    A continuous variable's labels are a grid of its quantiles, and `formula` gives its features.
    """

    alphabet: Alphabet
    features: np.ndarray
    marginal: np.ndarray
    regularize: float = 0.0
    formula: Formula | None = None
    rank: int = 0  # the number of independent features that the modes were chosen among

    @classmethod
    def of(cls, variable: Variable, formula: Formula, means: np.ndarray) -> Self:
        """Tabulate features of a variable whose columns have these `means`."""
        if variable.grid_mass is None:  # a label without records has f = 0
            return cls(variable.alphabet, formula.coef * (means > 0)[:, None], means)
        features = formula.apply(variable.columns.grid(variable.alphabet))
        return cls(variable.alphabet, features, variable.grid_mass, formula=formula)

    @property
    def side_columns(self) -> Alphabet | None:
        """The columns of the side information, if the features are held to any."""
        basis = self.formula and self.formula.basis
        return basis.names if isinstance(basis, LinearColumns) else None

    @property
    def is_smooth(self) -> bool:
        """Whether the features are a formula of the variable's own values."""
        return self.formula is not None and self.side_columns is None

    @property
    def columns(self) -> Columns:
        """What the variable expands to."""
        return (
            self.formula.basis
            if self.formula and self.is_smooth
            else Indicators(len(self.alphabet))
        )

    @property
    def variable(self) -> Variable:
        """The variable in its fitted basis, without any values."""
        if self.is_smooth:
            return Variable(np.empty(0), self.alphabet, self.curves, self.marginal)
        return Variable(NO_CODES, self.alphabet)

    @property
    def curves(self) -> Curves | None:
        """The basis of a quantity."""
        return self.columns if isinstance(self.columns, Curves) else None

    @property
    def period(self) -> float | None:
        """The period, if the features repeat."""
        return self.curves.period if self.curves else None

    @property
    def coefficients(self) -> np.ndarray:
        """The features as combinations of the `columns`, up to a constant."""
        return self.formula.coef if self.formula and self.is_smooth else self.features

    def at(self, values: np.ndarray, gap: float = np.nan) -> np.ndarray:
        """Return the features of codes or quantities, over (value, mode). A gap gives `gap`."""
        if self.formula and self.is_smooth:
            features = self.formula.apply(values)
        else:
            features = self.features[values.clip(0)]
        features[is_gap(values)] = gap
        return features

    @property
    def metric(self) -> np.ndarray:
        """The weights Q under which the features are centred and orthonormal."""
        return smoothed(self.marginal, self.regularize)

    def rearranged(self, order: np.ndarray, signs: Any) -> Self:
        """Take the modes at these positions, times these signs."""
        formula = self.formula and replace(
            self.formula, coef=self.formula.coef.take(order, 1) * signs
        )
        return replace(self, features=self.features.take(order, 1) * signs, formula=formula)

    def contributions(self, modes: slice | list[int] = slice(None)) -> np.ndarray:
        """Return each label's share of each mode, Q f²."""
        return self.metric[:, None] * self.features[:, modes] ** 2

    def by_label(self, values: np.ndarray, name: str, long_name: str) -> xr.DataArray:
        """Give coordinates to an array over (label, mode)."""
        return labelled(values, [self.alphabet, mode_axis(values.shape[1])], name, long_name)

    def describe(self) -> str:
        """Give the line of a repr that introduces the variable."""
        if self.curves:
            return f"{self.alphabet.name}, {self.curves.describe()}"
        note = f"; side information, {len(self.side_columns)} columns" if self.side_columns else ""
        return self.alphabet.describe() + note


@dataclass(frozen=True, eq=False)
class WhitenedField:
    """x = mean + loadings @ z, where z = whitener.T @ (x − mean) has identity covariance."""

    grid: Grid
    mean: np.ndarray
    loadings: np.ndarray
    whitener: np.ndarray

    def __post_init__(self) -> None:
        # BLAS rounds by the order in memory. In a file's order, a loaded fit agrees to the bit.
        for name in ("loadings", "whitener"):
            object.__setattr__(self, name, np.ascontiguousarray(getattr(self, name)))

    @property
    def rank(self) -> int:
        """The number of independent features."""
        return self.loadings.shape[1]


@dataclass(frozen=True, eq=False)
class GridSide:
    """The linear features of a vector variable, as `weights` over (used cell, mode)."""

    field: WhitenedField
    weights: np.ndarray
    ridge: float

    @property
    def whitened(self) -> np.ndarray:
        """The features as combinations of the whitened variable."""
        return self.field.loadings.T @ self.weights

    @property
    def patterns(self) -> np.ndarray:
        """The covariance of each cell with each feature."""
        return self.field.loadings @ self.whitened

    @property
    def units(self) -> str:
        """The units of the variable."""
        return self.field.grid.units or "1"

    def on_grid(self, values: np.ndarray, name: str, long_name: str, units: str) -> xr.DataArray:
        """Label an array over (used cell, mode). In `units`, {} stands for the variable's own."""
        array = self.field.grid.spread(values, by_mode(values[0], "", "")).rename(name)
        return array.assign_attrs(long_name=long_name, units=units.format(self.units))
