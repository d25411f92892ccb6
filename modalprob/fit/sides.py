"""The fitted features of one variable."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from ..bases.curves import Curves
from ..labels.alphabet import Alphabet, mode_axis
from ..labels.arrays import by_mode, labelled
from ..labels.grid import Grid
from ..sums.cdm import smoothed


@dataclass(frozen=True, eq=False)
class Formula:
    """Features as ``(columns - centre) @ coef``, where `basis` is curves or labelled columns."""

    basis: Curves | Alphabet
    coef: np.ndarray
    centre: np.ndarray

    def apply(self, inputs: np.ndarray) -> np.ndarray:
        """Return the features of values, or of rows of side information. NaN gives NaN."""
        if isinstance(self.basis, Alphabet):
            return (inputs - self.centre) @ self.coef
        features, present = np.full((len(inputs), self.coef.shape[1]), np.nan), ~np.isnan(inputs)
        if present.any():
            features[present] = self.basis.evaluate(inputs[present]) @ self.coef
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

    @property
    def side_columns(self) -> Alphabet | None:
        """The columns of the side information, if the features are held to any."""
        basis = self.formula.basis if self.formula else None
        return basis if isinstance(basis, Alphabet) else None

    @property
    def curves(self) -> Curves | None:
        """The basis of a continuous variable."""
        basis = self.formula.basis if self.formula else None
        return None if isinstance(basis, Alphabet) else basis

    @property
    def coefficients(self) -> np.ndarray:
        """The features as combinations of the raw columns: the curves, or the indicators."""
        return self.features if self.formula is None or self.curves is None else self.formula.coef

    @property
    def metric(self) -> np.ndarray:
        """The weights Q under which the features are centred and orthonormal."""
        return smoothed(self.marginal, self.regularize)

    def rearranged(self, order: np.ndarray, signs: Any) -> "Side":
        """Take the modes at these positions, times these signs."""
        formula = self.formula and replace(
            self.formula, coef=self.formula.coef.take(order, 1) * signs
        )
        return replace(self, features=self.features.take(order, 1) * signs, formula=formula)

    def contributions(self, modes: slice | list[int] = slice(None)) -> np.ndarray:
        """Return each label's share of each mode, Q f²."""
        return self.metric[:, None] * self.features[:, modes] ** 2

    def by_symbol(self, values: np.ndarray, name: str, long_name: str) -> xr.DataArray:
        """Give coordinates to an array over (label, mode)."""
        return labelled(values, [self.alphabet, mode_axis(values.shape[1])], name, long_name)

    def describe(self) -> str:
        """Give the line of a repr that introduces the variable."""
        if self.curves is not None:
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
