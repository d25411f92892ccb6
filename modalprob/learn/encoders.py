"""scikit-learn transformers. A label that the fit did not have gets zero, each feature's mean."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.model_selection import KFold, check_cv
from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d
from sklearn.utils.validation import _check_feature_names_in, check_is_fitted, validate_data

from ..api.decompose import fit_smooth_pair
from ..api.many import decompose_many
from ..bases.builtin import BasisArgument, as_basis
from ..core.arguments import as_integer, as_number
from ..core.arrays import ratio
from ..core.containers import as_pandas
from ..fit.modes import ModesFit
from ..fit.sides import Side
from ..fit.tables import TableRecipe
from ..fit.transform import features_of_values
from ..inputs.columns import as_column
from ..inputs.frames import frame_inputs
from ..inputs.pairs import with_pair_names
from ..inputs.reader import read_in_memory
from ..inputs.variables import Input, Missing
from ..labels.encoding import positions_in
from ..results.base import fit_of
from ..results.modes import Modes
from ..solvers.solve import Settings
from ..sums.crosstab import Crosstab


class _Encoder(TransformerMixin, BaseEstimator):
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _columns(self, X: Any, *, reset: bool) -> dict[Hashable, Any]:
        """Return the columns by name or position, each with its own type and without an index."""
        if isinstance(X := as_pandas(X), pd.DataFrame):
            columns = [column.array for _, column in X.items()]
        else:
            is_mixed = isinstance(X, list) and np.asarray(X).dtype.kind == "U"
            options = {"ensure_all_finite": "allow-nan", "ensure_min_samples": 1 + reset}
            columns = list(check_array(X, dtype=object if is_mixed else None, **options).T)
        validate_data(self, X, reset=reset, skip_check_array=True)
        return dict(
            zip(getattr(self, "feature_names_in_", range(len(columns))), columns, strict=True)
        )


class ManyModesEncoder(_Encoder):
    """The modes that the columns have among themselves, as features.

    Parameters
    ----------
    n_modes, method, per_pair, bases, seed
        See `modalprob.decompose_many`.
    missing : {"category", "drop", "raise"}
        What the fit does with missing values. One that it did not count is transformed to zero.

    Attributes
    ----------
    modes_ : ManyModes or PairModes
        The output is their ``transform``.

    Examples
    --------
    >>> columns = mp.datasets.penguins().to_dataframe()[["species", "island"]]
    >>> encoder = mp.learn.ManyModesEncoder(n_modes=2)
    >>> encoder.fit_transform(columns).shape, encoder.get_feature_names_out().tolist()
    ((344, 2), ['mode_1', 'mode_2'])
    """

    def __init__(
        self,
        n_modes: int | None = None,
        *,
        method: Literal["joint", "pairs"] = "joint",
        per_pair: int | None = None,
        bases: Any = None,
        missing: Missing = "category",
        seed: int = 0,
    ) -> None:
        self.n_modes = n_modes
        self.method = method
        self.per_pair = per_pair
        self.bases = bases
        self.missing = missing
        self.seed = seed

    def fit(self, X: Any, y: Any = None) -> Self:
        """Decompose the columns of `X`. `y` is not used."""
        columns = self._columns(X, reset=True)
        if len(columns) == 1:
            raise ValueError("Modes need two columns or more; got 1 feature(s).")
        modes = decompose_many(columns, **self.get_params())
        self.modes_ = type(modes)(replace(fit_of(modes), kept_records=None))
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return the features of each record, over (record, mode)."""
        check_is_fitted(self)
        return fit_of(self.modes_).scores(self._columns(X, reset=False), "zero", missing=0.0).values

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return ``mode_1``, ``mode_2``, …; for pairs, with the two columns' names in front."""
        check_is_fitted(self)
        names = dict(
            zip(self.modes_.variables, _check_feature_names_in(self, input_features), strict=True)
        )
        return np.array(
            [
                f"{names[row['x']]}_{names[row['y']]}_mode_{mode}" if "x" in row else f"mode_{mode}"
                for mode, row in self.modes_.summary().to_dict("index").items()
            ],
            object,
        )


class ModalEncoder(_Encoder):
    """Replace each column with the few features of it that say most about the target.

    They are σf = E[g(target) | value], so this is target encoding for targets with any number of
    classes, or continuous ones. As in scikit-learn's ``TargetEncoder``, `fit_transform` encodes
    each record's labels from the other folds, lest a later step learn to trust rare ones.

    Parameters
    ----------
    n_modes : int
        The most features for each column. A constant column gets none.
    regularize : float
        Shrinks a rare label's features, as if it had this multiple of the mean count in further
        records that say nothing.
    bases : dict or basis, optional
        For the columns; see `modalprob.decompose_many`.
    y_basis : basis, optional
        For the target. By default, floats get splines and anything else is categorical.
    cv : int, splitter or list of splits
        The folds of `fit_transform`. A number means shuffled folds.
    seed : int

    Attributes
    ----------
    modes_ : dict
        The `Modes` of each column with the target. Missing values are left out, and give zero.

    Examples
    --------
    >>> penguins = mp.datasets.penguins().to_dataframe()
    >>> encoder = mp.learn.ModalEncoder().fit(penguins[["island"]], penguins["species"])
    >>> encoder.get_feature_names_out().tolist()
    ['island_mode_1', 'island_mode_2']
    """

    def __init__(
        self,
        n_modes: int = 2,
        *,
        regularize: float = 1.0,
        bases: Any = None,
        y_basis: BasisArgument = None,
        cv: Any = 5,
        seed: int = 0,
    ) -> None:
        self.n_modes = n_modes
        self.regularize = regularize
        self.bases = bases
        self.y_basis = y_basis
        self.cv = cv
        self.seed = seed

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """Decompose each column of `X` with the target."""
        columns, y = self._columns(X, reset=True), _target(X, y)
        if pd.Series(y).nunique() < 2:
            raise ValueError("The target has only one class, so nothing can depend on it.")
        target = Input(y, "y", "target", as_basis("y_basis", self.y_basis), ("y_basis=", ""))
        fits = {
            name: self._decompose(column, target)
            for name, column in zip(columns, frame_inputs(columns, self.bases, ()), strict=True)
        }
        self.modes_ = {name: Modes(fit) for name, fit in fits.items() if fit is not None}
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return the features of each column in turn, for records that the fit did not have."""
        check_is_fitted(self)
        columns = self._columns(X, reset=False)
        return _beside(
            columns, [_encoded(columns[name], fit) for name, fit in self._fits().items()]
        )

    def fit_transform(self, X: Any, y: Any) -> np.ndarray:
        """Fit, and return features to which no record's own target adds through its labels."""
        columns, y = self.fit(X, y)._columns(X, reset=False), _target(X, y)
        splitter = self.cv
        if isinstance(splitter, int | np.integer):
            splitter = KFold(min(splitter, len(y)), shuffle=True, random_state=self.seed)
        folds = list(check_cv(splitter).split(X, np.asarray(y)))
        if not np.array_equal(np.sort(np.concatenate([t for _, t in folds])), np.arange(len(y))):
            raise ValueError("The test folds of cv must hold each record exactly once.")
        blocks = [
            _encoded(columns[name], fit)
            if fit.sides[0].curves
            else _cross_fitted(columns[name], y, fit, folds)
            for name, fit in self._fits().items()
        ]
        return _beside(columns, blocks)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return each column's name with ``_mode_1``, ``_mode_2``, …."""
        check_is_fitted(self)
        keys = getattr(self, "feature_names_in_", range(self.n_features_in_))
        names = dict(zip(keys, _check_feature_names_in(self, input_features), strict=True))
        return np.array(
            [f"{names[k]}_mode_{i + 1}" for k, m in self.modes_.items() for i in range(m.n_modes)],
            object,
        )

    def _fits(self) -> dict[Hashable, ModesFit]:
        return {name: fit_of(modes) for name, modes in self.modes_.items()}

    def _decompose(self, column: Input, target: Input) -> ModesFit | None:
        recipe = TableRecipe(
            n_modes=as_integer("n_modes", self.n_modes),
            settings=Settings(seed=self.seed),
            regularize=(as_number("regularize", self.regularize), 0.0),
            allows_fewer_modes=True,
        )
        if pd.Series(column.data).nunique() < 2:
            return None
        records = with_pair_names(read_in_memory([column, target], None, "drop"))
        if any(variable.curves for variable in records.variables):
            fit = fit_smooth_pair(records, recipe, (column.basis, target.basis))
            return replace(fit, kept_records=None)
        crosstab = Crosstab.of(records)
        return recipe.solve(crosstab) if crosstab.table.most_modes else None


def _target(X: Any, y: Any) -> Any:
    if y is None:
        raise ValueError("ModalEncoder requires y to be passed, but the target y is None.")
    y = y.array if isinstance(y, pd.Series) else column_or_1d(y, warn=True)
    check_consistent_length(X, y)
    return y


def _beside(columns: dict[Hashable, Any], blocks: list[np.ndarray]) -> np.ndarray:
    return np.hstack([np.empty((len(next(iter(columns.values()))), 0)), *blocks])


def _features(column: Any, side: Side) -> np.ndarray:
    return features_of_values(as_column(column, side.alphabet.name).values, side, "zero")


def _encoded(column: Any, fit: ModesFit) -> np.ndarray:
    return np.nan_to_num(_features(column, fit.sides[0]) * fit.sigma)


def _cross_fitted(column: Any, y: Any, fit: ModesFit, folds: list[Any]) -> np.ndarray:
    """Average the target's features by label in the other folds. Shared g keeps folds aligned."""
    own, other = fit.sides
    codes = positions_in(own.alphabet, as_column(column, own.alphabet.name).values, None)
    targets = _features(y, other)
    known = np.flatnonzero((codes >= 0) & ~np.isnan(targets[:, 0]))
    shape = len(codes), len(own.alphabet)
    indicators = sparse.csr_array((np.ones(len(known)), (known, codes[known])), shape)
    prior_count = own.regularize * len(known) / np.count_nonzero(own.marginal)
    encoded = np.zeros(targets.shape)
    for train, test in folds:
        by_label = indicators[train].T
        sizes = by_label.sum(axis=1)[:, None] + prior_count * len(train) / len(codes)
        encoded[test] = ratio(by_label @ targets[train], sizes)[codes[test]] * (
            codes[test, None] >= 0
        )
    return encoded
