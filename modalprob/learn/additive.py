"""Additive ACE as a scikit-learn regressor and classifier."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import check_array
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from ..bases.builtin import BasesArgument, BasisArgument
from ..core.containers import unmasked
from ..core.messages import plural, warns_once
from ..core.types import ColumnLike, FieldLike
from ..inputs.variables import Missing
from ..methods.additive.entry import fit_additive
from ..methods.additive.inputs import Interactions
from ..methods.additive.result import ACE
from .estimator import FrameEstimator, NamedColumns, read_sample_weight


@dataclass(eq=False, repr=False, kw_only=True)
class _AdditiveEstimator(FrameEstimator):
    bases: BasesArgument = "dtype"
    missing: Missing = "category"
    interactions: Interactions = 0

    _fitted_attribute = "ace_"

    def _fit(self, columns: NamedColumns, y: Any, y_basis: BasisArgument, weights: Any) -> Self:
        weights = read_sample_weight(columns, weights)
        are_counts = weights is not None and not (weights % 1).any()
        options = self.bases, y_basis, weights, self.missing, self.interactions
        fit = fit_additive(columns, y, *options, weights_are_counts=are_counts)
        self.ace_ = ACE(replace(fit, kept_records=None))
        return self

    def _new_columns(self, X: FieldLike) -> NamedColumns:
        check_is_fitted(self)
        return self._read_columns(X, reset=False)


@dataclass(eq=False, repr=False, kw_only=True)
class ACERegressor(RegressorMixin, _AdditiveEstimator):
    """Additive ACE on raw columns, which may hold text, dates, gaps and labels not seen in `fit`.

    Parameters
    ----------
    bases, missing, interactions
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

    y_basis: BasisArgument = "spline"

    @warns_once
    def fit(self, X: FieldLike, y: ColumnLike, sample_weight: ColumnLike | None = None) -> Self:
        """Fit the terms.

        Weights that are all whole numbers count repeats of their records, as elsewhere in
        scikit-learn. Of any others, only the ratios matter.
        """
        columns = self._read_columns(X, reset=True)
        if self.y_basis == "categorical":
            raise ValueError("A regressor's target is a quantity. For classes, use ACEClassifier.")
        y = self._read_target(columns, y)
        y = check_array(y, ensure_2d=False, dtype=float, input_name="y")
        return self._fit(columns, y, self.y_basis, sample_weight)

    def predict(self, X: FieldLike) -> np.ndarray:
        """Return the expected target of each record."""
        columns = self._new_columns(X)
        return self.ace_.predict(columns).values


@dataclass(eq=False, repr=False, kw_only=True)
class ACEClassifier(ClassifierMixin, _AdditiveEstimator):
    """An additive softmax on raw columns, which may hold text, dates, gaps and new labels.

    Parameters
    ----------
    bases, missing, interactions
        See `modalprob.ace`.

    Attributes
    ----------
    ace_ : ACE
        The fit, with its terms, importances and pictures.
    classes_ : array
        The classes, sorted, in the order of the columns of `predict_proba`.

    Examples
    --------
    >>> voters = mp.datasets.anes96()
    >>> X, y = voters[["selfLR", "ClinLR", "DoleLR", "age"]], voters["vote"]
    >>> model = mp.learn.ACEClassifier(interactions=2).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.8
    True
    """

    @warns_once
    def fit(self, X: FieldLike, y: ColumnLike, sample_weight: ColumnLike | None = None) -> Self:
        """Fit the terms. Weights are read as `ACERegressor.fit` reads them."""
        columns = self._read_columns(X, reset=True)
        labels = pd.Series(unmasked(self._read_target(columns, y))).astype(object).infer_objects()
        if n_gaps := labels.isna().sum():
            raise ValueError(f"y contains NaN for {plural(n_gaps, 'record')}. Leave those out.")
        labels = check_array(labels.to_numpy(), ensure_2d=False, dtype=None, input_name="y")
        check_classification_targets(labels)
        self.classes_ = np.unique(labels)
        return self._fit(columns, labels, "categorical", sample_weight)

    def predict_proba(self, X: FieldLike) -> np.ndarray:
        """Return the probabilities, over (record, class)."""
        columns = self._new_columns(X)
        return self.ace_.predict_proba(columns).sel({"class": self.classes_}).values

    def predict(self, X: FieldLike) -> np.ndarray:
        """Return the likeliest class of each record."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]
