"""Remove controls from other columns, by least squares."""

from typing import Any, NamedTuple, Self

import numpy as np


class Regression(NamedTuple):
    """The regression of some columns on controls. Both arrays may have a leading axis of draws.

    `whitener` turns the controls into orthonormal features, and `loadings` has the covariances of
    the columns with those, over (column, feature).
    """

    whitener: np.ndarray
    loadings: np.ndarray

    @classmethod
    def of(cls, cross: Any, whitener: np.ndarray) -> Self:
        """Regress columns that have these covariances with the controls, over (column, control)."""
        return cls(whitener, cross @ whitener)

    def slopes(self, features: np.ndarray) -> np.ndarray:
        """Return the controls' effects on some combinations of the columns."""
        return self.whitener @ (self.loadings.mT @ features)

    def residuals(self, columns: np.ndarray, controls: np.ndarray) -> np.ndarray:
        """Subtract what the controls predict, row by row."""
        return columns - controls @ self.whitener @ self.loadings.mT

    def residual_covariance(self, covariance: np.ndarray) -> np.ndarray:
        """Return the covariance of what the controls leave of the columns."""
        return covariance - self.loadings @ self.loadings.mT
