"""Additive ACE as a scikit-learn regressor."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from ..bases.builtin import BasesArgument, BasisArgument
from ..core.messages import warns_once
from ..core.types import ColumnLike, FieldLike
from ..inputs.variables import Missing
from ..methods.additive.entry import fit_additive
from ..methods.additive.result import ACE
from .estimator import FrameEstimator, read_sample_weight


@dataclass(eq=False, repr=False, kw_only=True)
class ACERegressor(RegressorMixin, FrameEstimator):
    """Additive ACE on raw columns, which may hold text, dates, gaps and labels not seen in `fit`.

    Parameters
    ----------
    bases, missing
        See `modalprob.ace`.
    y_basis : {"spline", "linear"} or Spline
        Whether the target is transformed too. Predictions are on its own scale either way.

    Attributes
    ----------
    ace_ : ACE
        The fit, with its terms, importances and pictures.

    Examples
    --------
    >>> penguins = mp.datasets.penguins().to_dataframe().dropna(subset="body_mass_g")
    >>> X, y = penguins.drop(columns="body_mass_g"), penguins["body_mass_g"]
    >>> is_past = X["year"] < 2009
    >>> model = mp.learn.ACERegressor().fit(X[is_past], y[is_past])
    >>> model.score(X[~is_past], y[~is_past]) > 0.8
    True
    """

    bases: BasesArgument = "dtype"
    y_basis: BasisArgument = "spline"
    missing: Missing = "category"

    _fitted_attribute = "ace_"

    @warns_once
    def fit(self, X: FieldLike, y: ColumnLike, sample_weight: ColumnLike | None = None) -> Self:
        """Fit the terms.

        Weights that are all whole numbers count repeats of their records, as elsewhere in
        scikit-learn. Of any others, only the ratios matter.
        """
        columns = self._read_columns(X, reset=True)
        if self.y_basis == "categorical":
            raise ValueError("A regressor's target is a quantity. For classes, use mp.ace.")
        y = self._read_target(columns, y)
        y = check_array(y, ensure_2d=False, dtype=float, input_name="y")
        weights = read_sample_weight(columns, sample_weight)
        are_counts = weights is not None and not (weights % 1).any()
        options = self.bases, self.y_basis, weights, self.missing
        fit = fit_additive(columns, y, *options, weights_are_counts=are_counts)
        self.ace_ = ACE(replace(fit, kept_records=None))
        return self

    def predict(self, X: FieldLike) -> np.ndarray:
        """Return the expected target of each record."""
        check_is_fitted(self)
        return self.ace_.predict(self._read_columns(X, reset=False)).values
