"""scikit-learn transformers. A label that the fit did not have gets zero, each feature's mean."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal, Self, get_args

import numpy as np
import pandas as pd
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.model_selection import KFold, LeaveOneOut, check_cv
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.validation import check_is_fitted

from ..bases.builtin import BasesArgument, BasisArgument, as_basis, refuse_learned_basis
from ..core.arguments import Seed, as_integer, as_number, check_choice
from ..core.containers import as_pandas
from ..core.messages import warns_once
from ..core.options import check_dense
from ..core.types import ColumnLike, FieldLike
from ..inputs.columns import as_column
from ..inputs.doubts import FILL_OR_DROP, check_gaps, check_labels, with_many_labels
from ..inputs.frames import frame_inputs
from ..inputs.pairs import with_pair_names
from ..inputs.reader import read_in_memory
from ..inputs.variables import Input, Missing, read_variable, with_basis_by_dtype
from ..methods.decompose_many import decompose_many
from ..methods.pair.result import Modes
from ..methods.result import fit_of
from ..solvers.solve import Settings
from .estimator import FrameEstimator, NamedColumns, count_rows, read_sample_weight
from .seeds import RandomStateLike, as_random_state, choose_seed
from .target_modes import Fold, TargetModes, encode_column

# A variable that may have too few records for each label, its labels, and its number of records.
_Suspect = tuple[Input, pd.Index, int]
# The features of each column that has any, over (record, mode).
_Encoded = dict[Hashable, np.ndarray]


class _Encoder(TransformerMixin, FrameEstimator):
    _fitted_attribute = "modes_"

    def _input_names(self, input_features: Any) -> dict[Hashable, str]:
        """Return the name that each column has in the names of the output."""
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        return dict(zip(self._column_keys(), names, strict=True))


@dataclass(eq=False, repr=False)
class ManyModesEncoder(_Encoder):
    """The modes that the columns have among themselves, as features.

    Parameters
    ----------
    n_modes, method, per_pair, bases
        See `modalprob.decompose_many`.
    missing : {"category", "drop", "raise"}
        What the fit does with missing values. One that it did not count is transformed to zero.
    random_state : int, RandomState or Generator, optional
        Seeds the solver. Without it, `seed` does, so results are always reproducible.
    seed : int or Generator
        The rest of the library's name for `random_state`. Unless it is 0, it takes precedence.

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

    n_modes: int | None = None
    _: KW_ONLY
    method: Literal["joint", "pairs"] = "joint"
    per_pair: int | None = None
    bases: BasesArgument = None
    missing: Missing = "category"
    random_state: RandomStateLike = None
    seed: Seed = 0

    @warns_once
    def fit(
        self, X: FieldLike, y: ColumnLike | None = None, sample_weight: ColumnLike | None = None
    ) -> Self:
        """Decompose the columns of `X`, with a weight for each record if given. `y` is not used."""
        columns = self._read_columns(X, reset=True)
        if len(columns) == 1:
            raise ValueError("Modes need two columns or more; got 1 feature(s).")
        refuse_learned_basis("bases", self.bases)
        options = self.get_params()
        options["seed"] = choose_seed(options.pop("random_state"), self.seed)
        options["weights"] = read_sample_weight(columns, sample_weight)
        modes = decompose_many(columns, **options)
        self.modes_ = type(modes)(replace(fit_of(modes), kept_records=None))
        return self

    def transform(self, X: FieldLike) -> np.ndarray:
        """Return the features of each record, over (record, mode)."""
        check_is_fitted(self)
        columns = self._read_columns(X, reset=False)
        return fit_of(self.modes_).scores(columns, "zero", missing=0.0).values

    def get_feature_names_out(self, input_features: ColumnLike | None = None) -> np.ndarray:
        """Return ``mode_1``, ``mode_2``, …; for pairs, with the two columns' names in front."""
        check_is_fitted(self)
        inputs, names = self._input_names(input_features), []
        for mode, row in self.modes_.summary().to_dict("index").items():
            pair = f"{inputs[row['x']]}_{inputs[row['y']]}_" if "x" in row else ""
            names.append(f"{pair}mode_{mode}")
        return np.array(names, object)


@dataclass(eq=False, repr=False)
class ModalEncoder(_Encoder):
    """Replace each column with the few features of it that say most about the target.

    They are σf = E[g(target) | value], so this is target encoding for targets with any number of
    classes, or continuous ones. As in scikit-learn's ``TargetEncoder``, `fit_transform` encodes
    each record from the other folds, so that a later step does not learn to trust noise.

    Parameters
    ----------
    n_modes : int
        The most modes for each column. A constant column gets none.
    regularize : float or "auto"
        Shrinks a rare label's features, as if it had this multiple of the mean count in further
        records that say nothing. ``"auto"`` estimates it for each column, from the target's
        variance within and between the labels.
    bases : dict or basis, optional
        For the columns; see `modalprob.decompose_many`.
    y_basis : basis, optional
        For the target. By default, floats get splines, unless they are up to a dozen whole numbers.
        Anything else is categorical.
    missing : {"drop", "category", "raise"}
        Whether a column's missing values are left out of its fit and give zero, carry information,
        or are an error in the fit. With ``"category"`` they are a label of their own. A quantity
        has no labels, so it gets a further feature, ``<name>_missing``, which is 1 at its gaps.
        Records without a target are never counted.
    cv : int, splitter or list of splits
        The folds of `fit_transform`. A number means shuffled folds. A splitter such as
        ``GroupKFold`` gets its ``groups`` from `fit_transform`.
    random_state : int, RandomState or Generator, optional
        Seeds the folds and the solver. Without it, `seed` does, so results are always reproducible.
    seed : int or Generator
        The rest of the library's name for `random_state`. Unless it is 0, it takes precedence.

    Attributes
    ----------
    modes_ : dict
        The `Modes` of each column with the target.
    gap_columns_ : list
        The columns that have a feature ``<name>_missing``.

    Examples
    --------
    >>> penguins = mp.datasets.penguins().to_dataframe()
    >>> encoder = mp.learn.ModalEncoder().fit(penguins[["island"]], penguins["species"])
    >>> encoder.get_feature_names_out().tolist()
    ['island_mode_1', 'island_mode_2']
    """

    n_modes: int = 2
    _: KW_ONLY
    regularize: float | Literal["auto"] = 1.0
    bases: BasesArgument = None
    y_basis: BasisArgument = None
    missing: Missing = "drop"
    cv: Any = 5
    random_state: RandomStateLike = None
    seed: Seed = 0

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    @warns_once
    def fit(self, X: FieldLike, y: ColumnLike, sample_weight: ColumnLike | None = None) -> Self:
        """Decompose each column of `X` with the target. Only the ratios of the weights matter."""
        columns = self._read_columns(X, reset=True)
        y, weights = self._read_target(columns, y), read_sample_weight(columns, sample_weight)
        self._fit(columns, y, weights, folds=())
        return self

    def transform(self, X: FieldLike) -> np.ndarray:
        """Return the features of each column in turn, for records that the fit did not have."""
        check_is_fitted(self)
        columns = self._read_columns(X, reset=False)
        _check_output_size(columns, sum(modes.n_modes for modes in self.modes_.values()))
        encoded = {name: encode_column(columns[name], fit_of(m)) for name, m in self.modes_.items()}
        return self._side_by_side(columns, encoded)

    @warns_once
    def fit_transform(
        self, X: FieldLike, y: ColumnLike, sample_weight: ColumnLike | None = None, **params: Any
    ) -> np.ndarray:
        """Fit, and return each record's features as the other folds give them.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.
        **params
            What the splitter `cv` asks for, such as ``groups``.

        Returns
        -------
        ndarray
            Over (record, feature).
        """
        columns = self._read_columns(X := as_pandas(X), reset=True)
        y, weights = self._read_target(columns, y), read_sample_weight(columns, sample_weight)
        encoded = self._fit(columns, y, weights, self._folds(X, y, params))
        return self._side_by_side(columns, encoded)

    def get_feature_names_out(self, input_features: ColumnLike | None = None) -> np.ndarray:
        """Return each column's name with ``_mode_1``, ``_mode_2``, …, and perhaps ``_missing``."""
        check_is_fitted(self)
        names = []
        for key, name in self._input_names(input_features).items():
            n_modes = self.modes_[key].n_modes if key in self.modes_ else 0
            names += [f"{name}_mode_{mode + 1}" for mode in range(n_modes)]
            if key in self.gap_columns_:
                names.append(f"{name}_missing")
        return np.array(names, object)

    def get_metadata_routing(self) -> MetadataRouter:
        """Tell scikit-learn that the encoder takes weights, and passes metadata to its splitter."""
        to_split = MethodMapping().add(caller="fit_transform", callee="split")
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        splitter = self.cv if hasattr(self.cv, "split") else None
        return router.add(splitter=splitter, method_mapping=to_split)

    def _folds(self, X: Any, y: Any, params: dict[str, Any]) -> list[Fold]:
        if params.get("groups") is None:
            params.pop("groups", None)
        elif not hasattr(self.cv, "split"):
            raise TypeError("groups= needs a splitter that uses them, such as cv=GroupKFold().")
        splitter, split_params = self.cv, {}
        if params:
            split_params = process_routing(self, "fit_transform", **params).splitter.split
        if isinstance(splitter, int | np.integer):
            state = as_random_state(choose_seed(self.random_state, self.seed))
            splitter = KFold(min(splitter, len(y)), shuffle=True, random_state=state)
        if isinstance(splitter, KFold | LeaveOneOut):
            check_dense("Listing the folds", (splitter.get_n_splits(y), len(y)), "Use fewer folds")
        splits = check_cv(splitter).split(X, np.asarray(y), **split_params)
        folds = [(np.asarray(train, int), np.asarray(test, int)) for train, test in splits]
        tested = np.concatenate([np.empty(0, int), *(test for _, test in folds)])
        if not np.array_equal(np.sort(tested), np.arange(len(y))):
            raise ValueError("The test folds of cv must hold each record exactly once.")
        return folds

    def _fit(
        self, columns: NamedColumns, y: Any, weights: np.ndarray | None, folds: Sequence[Fold]
    ) -> _Encoded:
        """Fit each column. Given folds, return its cross-fitted features."""
        check_choice("missing", self.missing, get_args(Missing))
        method = TargetModes(
            as_integer("n_modes", self.n_modes),
            _as_regularize(self.regularize),
            Settings(seed=choose_seed(self.random_state, self.seed)),
        )
        target = Input(y, "y", "target", as_basis("y_basis", self.y_basis), ("y_basis=", ""))
        target, has_target = target._replace(prefers_quantity=True), ~_gaps(y)
        counts = has_target if weights is None else has_target & (weights > 0)
        if _is_constant(y[counts]):
            raise ValueError("The target has only one class, so nothing can depend on it.")

        modes, gap_columns, encoded = {}, [], {}
        suspects: dict[str, _Suspect] = {}
        for name, column in zip(columns, frame_inputs(columns, self.bases, ()), strict=True):
            gaps = _gaps(column.data)
            if self.missing == "raise" and (gaps.any() or not has_target.all()):
                read_in_memory([column, target], None, "raise")  # says where the first one is
            present = counts & ~gaps
            is_constant = _is_constant(column.data[present])
            given, kept = counts, present
            if self.missing == "category" and present.any() and gaps[counts].any():
                if is_constant or _is_quantity(column):
                    gap_columns.append(name)
                    given = present  # the gaps are not lost, so the reader need not warn of them
                else:
                    kept = counts
            if is_constant or _is_constant(y[kept]):
                continue
            pair = [v._replace(data=v.data[given], is_checked=False) for v in (column, target)]
            own_weights = None if weights is None else weights[given]
            records = with_pair_names(read_in_memory(pair, own_weights, self.missing))
            for variable, labels in with_many_labels((column, target), records):
                suspects[variable.role] = variable, labels, len(records)
            if (fit := method.fit(records, (column.basis, target.basis))) is None:
                continue
            modes[name] = Modes(fit)
            if folds:
                _check_output_size(columns, sum(found.n_modes for found in modes.values()))
                rows = np.flatnonzero(kept)
                encoded[name] = method.cross_fit(fit, records, rows, column.data, folds)
        n_gaps = int(np.count_nonzero(~has_target))
        check_gaps([(target.title, n_gaps)], len(y) - n_gaps, n_gaps, FILL_OR_DROP)
        if target.role in suspects:  # the target's remedy names a different argument
            _warn_of_rare_labels([suspects.pop(target.role)])
        _warn_of_rare_labels(suspects.values())
        self.modes_, self.gap_columns_ = modes, gap_columns
        return encoded

    def _side_by_side(self, columns: NamedColumns, encoded: _Encoded) -> np.ndarray:
        blocks = [np.empty((count_rows(columns), 0))]
        for name, column in columns.items():
            if name in encoded:
                blocks.append(encoded[name])
            if name in self.gap_columns_:
                blocks.append(_gaps(column)[:, None])
        return np.hstack(blocks)


def _check_output_size(columns: NamedColumns, width: int) -> None:
    """Raise if two copies of the features, by column and stacked, exceed the memory limit."""
    shape = 2, count_rows(columns), width
    check_dense("The encoded records", shape, "Lower n_modes, or transform in pieces")


def _as_regularize(regularize: Any) -> float | Literal["auto"]:
    if not isinstance(regularize, str):
        return as_number("regularize", regularize)
    if regularize != "auto":
        raise ValueError(f"regularize must be a number or 'auto'; got {regularize!r}.")
    return "auto"


def _warn_of_rare_labels(suspects: Collection[_Suspect]) -> None:
    """Check the columns together, since a finding for each would repeat the remedy."""
    for n_records in sorted({n for _, _, n in suspects}, reverse=True):
        variables = [(given, labels) for given, labels, n in suspects if n == n_records]
        check_labels(variables, n_records)


def _gaps(column: Any) -> np.ndarray:
    return np.asarray(pd.isna(as_column(column, "X").values))


def _is_constant(column: Any) -> bool:
    return len(column) == 0 or pd.Series(as_column(column, "X").values).nunique() < 2


def _is_quantity(column: Input) -> bool:
    values = as_column(column.data, column.role).values
    return read_variable(values, with_basis_by_dtype(column)).is_quantity
