"""Regress the controls of a table's rows out of any values that those rows have."""

from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from ....bases.columns import is_gap
from ....core.arrays import dense
from ....core.deferred import sparse
from ....core.options import check_dense
from ....fit.controls import FEWER_CONTROLS, Regressors
from ....inputs.variables import Variable
from ....solvers.linear_maps import LabelMap, Updated, backward_in_panels


class RowRegression:
    """Least squares on a constant and the `controls`, in which each row counts by its `metric`.

    Values are over (row, column), and include the rows without mass, which do not pull the fit.
    """

    def __init__(self, controls: Mapping[Hashable, Variable], metric: np.ndarray) -> None:
        self._variables, self._metric = list(controls.values()), metric
        blocks = [sparse.csr_array(v.columns.rows(v.values)) for v in self._variables]
        constant = sparse.csr_array(np.ones((len(metric), 1)))
        self._design = sparse.hstack([*blocks, constant], format="csr")
        check_dense("The controls", (4, *[self._design.shape[1]] * 2), FEWER_CONTROLS)
        self._weighted = self._design.T * (metric / metric.sum())
        moments = dense(self._weighted @ self._design)
        means = moments[-1, :-1]
        covariance = moments[:-1, :-1] - np.outer(means, means)
        self.regressors = Regressors.of(tuple(controls), self._variables, means, covariance)
        # The constant and the controls' features, as combinations of the design's columns.
        whitener = self.regressors.whitener
        self._mix = np.block([[whitener, 0 * means[:, None]], [-means @ whitener, 1]])

    @property
    def rank(self) -> int:
        """The number of independent features that are regressed out, with the constant."""
        return self._mix.shape[1]

    @cached_property
    def is_covered(self) -> np.ndarray:
        """Whether each row has all its controls, and no label that only rows without mass have."""
        is_covered = np.ones(len(self._metric), bool)
        for variable in self._variables:
            is_covered &= ~is_gap(variable.values)
            if not variable.is_smooth:
                is_covered &= np.isin(variable.values, variable.values[self._metric > 0])
        return is_covered

    def slopes(self, values: np.ndarray) -> np.ndarray:
        """Return the coefficients of the controls' columns, and last that of the constant."""
        return self._solve(self._weighted @ values)

    def residuals(self, values: np.ndarray) -> np.ndarray:
        """Subtract what the controls predict. A row that is not covered gets zeros."""
        return (values - self._design @ self.slopes(values)) * self.is_covered[:, None]

    def unit_vectors(self) -> np.ndarray:
        """Return orthonormal vectors √Q·f, on the rows with mass, that span all that is removed."""
        check_dense("The controls", (2, len(self._metric), self.rank), FEWER_CONTROLS)
        return self._rooted @ self._mix / np.sqrt(self._metric.sum())

    def leverages(self) -> np.ndarray:
        """Return the share of its variance that each row with mass loses to the regression."""
        return np.sum(self.unit_vectors() ** 2, axis=1)

    def remove_from(self, matrix: LabelMap) -> tuple[LabelMap, np.ndarray]:
        """Return what is left of a CDM of the rows with mass, and the slopes of its columns."""
        check_dense("The controls", (4, matrix.shape[1], len(self._mix)), FEWER_CONTROLS)
        overlap = backward_in_panels(matrix, self._rooted)
        slopes = self._solve(overlap.T / self._metric.sum())
        return Updated(matrix, self._rooted, -slopes.T, overlap), slopes

    @cached_property
    def _rooted(self) -> Any:
        has_mass = self._metric > 0
        return sparse.csr_array(self._design[has_mass] * np.sqrt(self._metric[has_mass, None]))

    def _solve(self, moments: np.ndarray) -> np.ndarray:
        return self._mix @ (self._mix.T @ moments)
