"""Read the arguments X, y and sample_weight of the scikit-learn estimators."""

from collections.abc import Hashable
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d
from sklearn.utils.validation import validate_data

from ..core.containers import as_pandas, unmasked
from ..core.messages import plural
from ..inputs.columns import as_column, read_weights

NamedColumns = dict[Hashable, Any]


class FrameEstimator(BaseEstimator):
    """An estimator of raw columns, which may hold text and missing values."""

    # What `fit` sets when it succeeds. It sets ``n_features_in_`` even when it fails.
    _fitted_attribute: ClassVar[str]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, self._fitted_attribute)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _read_columns(self, X: Any, *, reset: bool) -> NamedColumns:
        """Return the columns by name or position, each with its own type and without an index."""
        if reset:  # an earlier fit must not answer for the new columns
            self.__dict__.pop(self._fitted_attribute, None)
        if isinstance(X := as_pandas(X), pd.DataFrame):
            columns = [as_column(column, "X").values for _, column in X.items()]
        elif np.ma.isMaskedArray(X):  # check_array would drop the mask
            check_array(X.data, dtype=None, ensure_all_finite=False, ensure_min_samples=1 + reset)
            columns = list(X.T)
        else:
            X = unmasked(X)
            is_mixed = isinstance(X, list) and np.asarray(X).dtype.kind == "U"
            options = {"ensure_all_finite": "allow-nan", "ensure_min_samples": 1 + reset}
            columns = list(check_array(X, dtype=object if is_mixed else None, **options).T)
        validate_data(self, X, reset=reset, skip_check_array=True)
        return dict(zip(self._column_keys(), columns, strict=True))

    def _column_keys(self) -> Any:
        return getattr(self, "feature_names_in_", range(self.n_features_in_))

    def _read_target(self, columns: NamedColumns, y: Any) -> Any:
        if y is None:
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None.")
        if isinstance(y := as_pandas(y), pd.Series):
            y = as_column(y, "y").values
        elif np.ma.isMaskedArray(y):
            y = np.ma.array(column_or_1d(y.data, warn=True), mask=np.ma.getmaskarray(y).ravel())
        else:
            y = column_or_1d(unmasked(y), warn=True)
        check_consistent_length(range(count_rows(columns)), y)
        return y


def count_rows(columns: NamedColumns) -> int:
    """Return the number of records."""
    return len(next(iter(columns.values())))


def read_sample_weight(columns: NamedColumns, sample_weight: Any) -> np.ndarray | None:
    """Require a weight for each record, and some that are not zero."""
    if sample_weight is None:
        return None
    n_records, shape = count_rows(columns), as_column(sample_weight, "sample_weight").shape
    if shape != (n_records,):
        raise ValueError(
            f"sample_weight needs one number for each of the {plural(n_records, 'record')}; got "
            f"the shape {shape}."
        )
    if not (weights := read_weights(sample_weight)).any():
        raise ValueError("Nothing is left to count: every sample_weight is zero.")
    return weights
