"""Softmax regression on given features."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from pytensor.compile import SharedVariable
from pytensor.graph import graph_inputs

from ...bases.builtin import BasesArgument
from ...core.arguments import Seed, as_generator
from ...core.containers import as_pandas
from ...core.messages import DataWarning, plural, warn, warns_once
from ...core.types import ColumnLike, FieldLike
from ...inputs.features import Dims, Features, Rows, read_like
from ...inputs.layout import Layout
from ...inputs.sample import SampleSize
from ...labels.encoding import encode
from ...local.examples import Examples, read_examples, read_features_along
from ...local.moments import best_softmax, moments_of
from ...local.types import JointLike
from .. import categorical, classifier, likelihood
from ..building.builder import Arrays, Builder, PartOptions, Tensor
from ..building.priors import Priors, Slot
from ..categorical import Counted, Logits
from ..classifier import Training
from ..diagnostics.checks import Statistics
from ..diagnostics.comparison import Assessment
from ..diagnostics.loo import Pointwise, check_room
from ..part import Part
from ..sampling.draws import Draws, DrawsLike, Quantity
from ..saving import State
from . import offsets
from .column_checks import column_families
from .pooling import Pooling
from .separation import separation
from .terms import Terms
from .weights import add_weights

_KEYS = ("whitened_coef", "level", "observed")
_MOST_CLASSES = 2_000


@warns_once
def softmax(
    features: FieldLike,
    labels: JointLike,
    *,
    name: str = "softmax",
    bases: BasesArgument = None,
    pooled: Collection[Hashable] | str | None = None,
    offset: offsets.OffsetLike | None = None,
    observe: bool = True,
    dim: Dims = None,
    weights: ColumnLike | None = None,
    n: SampleSize = None,
    missing: Literal["drop", "raise"] = "drop",
    priors: Priors = None,
    prior_scale: float | None = None,
    per_record: bool | None = None,
) -> "SoftmaxPart":
    """Add the model P(y|s) ∝ exp(sᵀw(y) + b(y)), for given features s.

    Parameters
    ----------
    features, labels, dim, missing
        As for `modalprob.local.softmax`. There may be 2,000 classes. Empty ones are left out. In a
        frame, a column of numbers is one feature, and text or a categorical has one for each level,
        called ``column[level]``. Dates enter linearly.
    name : str
        The prefix of the variables.
    bases : mapping, str or Basis, optional
        Other features for a frame's columns, such as ``{"age": "spline"}``, as for
        `modalprob.decompose_many`. A curve is constant beyond the fitted values.
    pooled : list of column names, optional
        Columns of labels to pool partially. Each level gets a normal effect on the logits, and each
        column a scale: the sd of its levels' log-odds between any two classes.
    offset : tensor or array, optional
        A term of your own to add to the logits, over (record, class), such as ``u[state]``. With
        two classes, it may be the log-odds of the second.
    observe : bool
        Whether to add the likelihood. If not, put ``part.logits`` into one of your own.
    weights : array-like, optional
        A weight for each record. Whole numbers count repeats of it; any others need `n`.
    n : float or "effective", optional
        The sample size that the weights, or a table that is not of counts, stand for.
    priors : dict, optional
        For ``coef``, over (feature, class), and ``intercept``, in the features' own units. By
        default, the logits at the mean, less log P(y), are normal with sd 2.5. The weights are
        normal too, and both sum to zero over the classes. Also for ``{column}_scale`` of a pooled
        column, which is half-normal with sd 1.
    prior_scale : float, optional
        The sd of the default prior on the weights, 2.5 if not given: on those of the numeric
        features once whitened, and on that of each level or curve. A level with no records, or a
        column of zeros, keeps this prior.
    per_record : bool, optional
        Whether to observe each record's label, or the counts for each distinct row of features. By
        default, counts are used if they at least halve the rows.

    Returns
    -------
    SoftmaxPart
        With the variables ``coef`` and ``intercept``, in the gauge of the closed form, and
        ``{column}_effect`` and ``{column}_scale`` for each pooled column.

    Warns
    -----
    DataWarning
        If some classes are separable. Past 600 weights this is not checked.

    Examples
    --------
    >>> modes = mp.decompose(mp.datasets.caith(), n_modes=2)
    >>> part = mp.models.softmax(modes.f, modes.joint)
    >>> list(part.initvals)
    ['softmax_whitened_coef', 'softmax_level']
    >>> idata = part.sample()  # doctest: +SKIP
    >>> penguins = mp.datasets.penguins().to_dataframe()
    >>> part = mp.models.softmax(penguins[["island", "body_mass_g"]], penguins.sex)
    >>> part.model.coords["feature"]
    ('island[Biscoe]', 'island[Dream]', 'island[Torgersen]', 'body_mass_g')
    """
    terms = Terms.fit(features, bases, pooled)
    features = features if terms is None else terms.encode(features)
    examples = read_examples(features, labels, dim, weights, missing)
    records = classifier.at_sample_size(examples, weights, n).without_empty_classes()
    if len(records.classes) > _MOST_CLASSES:
        raise ValueError(
            f"The softmax model takes up to {_MOST_CLASSES:,} classes; {records.classes.name!r} "
            f"has {len(records.classes):,}. Pool the rare ones, or use mp.local.softmax."
        )
    pooling = _pooling_of(terms).avoiding(
        {"row", "record", records.features.name, records.classes.name}
    )
    terms = None if terms is None else replace(terms, pooling=pooling)
    examples, rows, kept = records.distinct(), None, None
    if offset is not None or not observe:
        rows, kept = _given_rows(records, features, labels, dim, weights)
    if per_record is None:
        is_plain = records.joint is None and (records.mass == 1).all()
        per_record = is_plain and (kept is not None or 2 * len(examples.rows) > len(records.rows))
    if offset is not None:
        offset = offsets.read_offset(offset, rows, records.classes)
    form = _Observation(bool(per_record), bool(observe), offset, pooling)
    cells = records.table.cells()
    arrays, counted = form.arrange(records.rows, len(records.classes), cells, rows, kept)
    fixed, _ = pooling.split(examples.rows)
    examples = replace(
        examples, rows=fixed, features=examples.features.take(np.arange(fixed.shape[1]))
    )
    moments = moments_of(examples.rows, examples.table)
    if moments.whitening.rank == 0 and fixed.size:
        raise ValueError("The features are constant, so nothing can depend on them.")

    training = Training(examples.features, examples.classes, moments, examples)
    part = _build(PartOptions(name, priors, prior_scale), training, terms, form, arrays, counted)
    for caveat in part._separation:
        warn(caveat, DataWarning)
    return part


class _CountedRows(NamedTuple):
    """The records, and which row of the offset belongs to each of their rows."""

    counted: Counted
    kept: np.ndarray | None


class _Observation(NamedTuple):
    """How the records enter the model."""

    per_record: bool
    observe: bool
    offset: Tensor | None
    pooling: Pooling

    def arrange(
        self,
        features: np.ndarray,
        n_classes: int,
        cells: tuple[np.ndarray, ...],
        given: Rows | None,
        kept: np.ndarray | None,
    ) -> tuple[Arrays, _CountedRows]:
        """Return the model's data. Rows are merged, unless they must line up with those `given`."""
        rows, labels, repeats = cells
        if self.offset is None and self.observe:
            used, rows = np.unique(rows, return_inverse=True)
            alike = pd.DataFrame(features[used]).groupby([*range(features.shape[1])], sort=False)
            codes = alike.ngroup().to_numpy()
            features, rows = features[used[np.unique(codes, return_index=True)[1]]], codes[rows]
        elif not self.observe and given is not None and len(features) < given.size:
            raise ValueError(
                f"{plural(given.size - len(features), 'record')} would be left out, for a missing "
                "value or no weight, and the logits would not line up with your own likelihood. "
                "With observe=False, drop those records first."
            )
        counted = Counted.of(features, n_classes, rows.astype(int) * n_classes + labels, repeats)
        outcomes = counted.outcomes(self.per_record) if self.observe else {}
        n_given = len(features) if given is None else given.size
        return self._data(outcomes, features, kept, n_given), _CountedRows(counted, kept)

    def without_labels(self, features: np.ndarray, n_classes: int) -> Arrays:
        """Return data to predict for: one record of unknown class for each row."""
        rows = np.arange(size := len(features))
        outcomes = categorical.unknown_outcomes(rows, (size, n_classes), self.per_record)
        return self._data(outcomes if self.observe else {}, features, rows, size)

    def _data(self, outcomes: Arrays, features: np.ndarray, kept: Any, n_given: int) -> Arrays:
        rows = outcomes.pop("rows", np.arange(len(features)))
        arrays = outcomes | self.pooling.data(features[rows])
        if self.offset is not None:
            arrays["offset_rows"] = kept[rows].astype(np.int32)
            arrays["offset_length"] = np.array(n_given, np.int32)
        return arrays


@dataclass(frozen=True, eq=False, repr=False)
class SoftmaxPart(classifier.ClassifierPart):
    """From `softmax`. Its canonical quantities are ``coef`` and ``intercept``.

    A pooled column adds ``{column}_scale``, and ``{column}_effect`` over (level, class).

    `check` counts each class in each level or band of a column, in the cells of pairs of columns,
    and in bands of its predicted probability. It sums the products of numeric columns over each
    class. Where rows repeat, it also takes the dispersion.
    """

    _separation: tuple[str, ...]
    _terms: Terms | None
    _form: _Observation
    _logits: Tensor

    @property
    def logits(self) -> Tensor:
        """The logits over (row, class), with the offset.

        With ``observe=False`` there is a row for each one given. The classes are in the order of
        the last dimension of ``coef``.
        """
        self._require_model()
        return self._logits

    def predict(
        self,
        idata: DrawsLike,
        features: FieldLike,
        *,
        average: bool = False,
        offset: offsets.OffsetLike | None = None,
        seed: Seed = 0,
    ) -> xr.DataArray:
        """Return the class probabilities of new rows of features.

        Parameters
        ----------
        idata : InferenceData, DataTree or Dataset
        features : DataArray, Dataset, DataFrame, Series or array
            As they were given to `softmax`. Columns and levels are matched by label. A row with a
            missing value gives NaN.
        average : bool
            Whether to return the mean over the draws, which takes far less memory.
        offset : DataArray, array, tensor or 0
            The new rows' offset, which a model that has one requires. It may have draws, as
            ``idata.posterior["u"].sel(state=states)`` does.
        seed : int or Generator
            For new levels of a pooled column, whose effects are drawn from their group.

        Returns
        -------
        DataArray
            Over ``chain``, ``draw``, the rows' dimensions and the classes.
        """
        if offset is None and self._form.offset is not None:
            raise TypeError(
                "The model has an offset, so give that of the new rows as offset=, or pass "
                "offset=0 to predict without it."
            )
        draws, new = Draws(idata, self._builder), self._read(features, takes_new_levels=True)
        classes = self._training.classes
        term = None if offset is None else offsets.new_offset(offset, new.rows, classes, draws)
        logits = self._logits_of(draws, new.values, term, seed)
        return categorical.predict_classes(logits, draws, new.rows, classes, average)

    def set_data(
        self,
        features: FieldLike,
        labels: JointLike | None = None,
        *,
        weights: ColumnLike | None = None,
    ) -> None:
        """Give the model other records, whose columns, levels and classes are matched by label.

        Parameters
        ----------
        features : DataArray, Dataset, DataFrame, Series or array
            As for `predict`, with no missing values and no new levels. Set the data of an offset
            yourself.
        labels : labels or table, optional
            As for `softmax`. Without them, the model can only predict.
        weights : array-like, optional
            How many times each record counts.
        """
        self._require_model()
        form, classes = self._form, self._training.classes
        if form.offset is not None and not _has_data(form.offset):
            raise ValueError(
                "The offset is fixed for the old records, so set_data cannot change them. Build "
                "the model with an offset made from pm.Data."
            )
        new = self._read(features)
        if labels is None:
            values = classifier.require_complete(new)
            self._builder.set_data(form.without_labels(values, len(classes)), None)
        else:
            values, cells = classifier.read_labels(new, labels, weights, classes)
            rows = np.arange(len(values))
            self._builder.set_data(*form.arrange(values, len(classes), cells, rows, rows))
        self._builder.lacks_outcomes &= form.observe

    def _read(self, features: Any, takes_new_levels: bool = False) -> Features:
        if self._terms is None:
            return read_like(features, self._training.features, "features")
        columns = replace(self._training.features, labels=self._terms.names)
        return read_like(self._terms.encode(features, takes_new_levels), columns, "features")

    def _logits_of(
        self, draws: Draws, rows: np.ndarray, term: np.ndarray | None, seed: Seed = 0
    ) -> Logits:
        (features, positions), py = self._form.pooling.split(rows), self._training.moments.py
        terms = [classifier.linear_logits(features, self._weights(draws))]
        terms += self._form.pooling.logits(draws, positions, py, as_generator(seed))
        terms += [] if term is None else [term.__getitem__]
        return lambda batch: reduce(np.add, (logits(batch) for logits in terms))

    def _held_logits(self, draws: Draws, held: _CountedRows) -> Logits:
        term = None
        if (offset := self._form.offset) is not None:
            check_room(draws, held.counted.counts.size)
            length = self._builder.arrays[self._builder.full_name("offset_length")]
            if (n_rows := len(next(draws.evaluate([offset]))[0])) != length:
                raise ValueError(f"The offset has {n_rows:,} rows, for {length:,} records.")
            term = np.array([values[held.kept] for (values,) in draws.evaluate([offset])])
        return self._logits_of(draws, held.counted.rows, term)

    def _pointwise(self, draws: Draws, records: _CountedRows, conditional: bool) -> Pointwise:
        if not self._form.observe:
            return likelihood.pointwise(draws, self.model, self._logits)
        return records.counted.pointwise(self._held_logits(draws, records), draws)

    def _replicate(
        self, draws: Draws, records: _CountedRows, rng: np.random.Generator
    ) -> Statistics:
        counted, classes = records.counted, self._training.classes
        logits = self._held_logits(draws, records)
        if self._form.observe:
            tables = counted.replicates(logits, draws, rng)
        else:
            variable, data = likelihood.outcome_of(self.model, self._logits, "check")
            counted = counted._replace(counts=_as_counts(data, counted.counts.shape))
            replicates = likelihood.replicates(draws, variable, rng)
            tables = (_as_counts(values, counted.counts.shape) for values in replicates)
        families = column_families(counted, self._training, self._terms)
        families += counted.fit_families(logits, draws, classes)
        return Statistics(families, counted.counts, tables)

    def _canonical(self, draws: Draws) -> dict[str, Quantity]:
        found = self._weights(draws) | self._form.pooling.quantities(draws, self._training.classes)
        return {key: quantity for key, quantity in found.items() if quantity.values.size}

    def _weights(self, draws: Draws) -> dict[str, Quantity]:
        intercept = draws["intercept"]
        has_features = len(self._training.features) > 0
        return self._softmax_quantities(
            draws["coef"] if has_features else intercept[:, None][:, :0], intercept
        )

    def _caveats(self, quantities: dict[str, Quantity]) -> tuple[str, ...]:
        return self._separation

    def _assess(self, draws: Draws, quantities: dict[str, Quantity]) -> Assessment:
        self._require_closed_form()
        return super()._assess(draws, quantities)

    def _gap_at(self, scale: float) -> float:
        self._require_closed_form()
        self._require_first_records("sweep")
        moments, examples = self._training.moments.scaled(scale), self._training.examples
        assert examples is not None
        best, _ = best_softmax(examples.rows, examples.mass, moments, tol=1e-8, most_steps=500)
        return moments.gap(moments.softmax().coef, best)

    def _require_closed_form(self) -> None:
        if self._form.offset is not None or self._form.pooling.levels:
            option = "pooled" if self._form.offset is None else "offset"
            raise ValueError(
                f"The closed form does not include {option}=, so it cannot be compared with this "
                "model."
            )

    def _state(self) -> State:
        counts = self._builder.variables.get("counts")
        return {
            **super()._state(),
            **({} if self._terms is None else self._terms.state()),
            "per_record": self._form.per_record,
            "observe": self._form.observe,
            "has_offset": self._form.offset is not None,
            "has_weights": counts is not None and counts.dtype == "float64",
        }

    @classmethod
    def _restore(cls, state: State, settings: PartOptions) -> Part:
        training, offset = Training.restore(state), None
        classes = training.classes
        if state["has_offset"]:
            given = np.zeros((1, len(classes))) if state["offset"] is None else state["offset"]
            offset = offsets.read_offset(given, None, classes)
        pooling = _pooling_of(terms := Terms.restore(state))
        form = _Observation(state["per_record"], state["observe"], offset, pooling)
        row = np.pad(training.moments.whitening.mean, (0, len(pooling.levels)))
        arrays = form.without_labels(row[None], len(classes))
        if state["has_weights"]:  # no parameters can fit infinite weights, and pm.Data refuses NaN
            arrays["counts"] = np.full(arrays["counts"].shape, np.inf)
        return _build(settings, training, terms, form, arrays, None)


def _build(
    settings: PartOptions,
    training: Training,
    terms: Terms | None,
    form: _Observation,
    arrays: Arrays,
    records: _CountedRows | None,
) -> SoftmaxPart:
    axes, moments, examples = training[:2], training.moments, training.examples
    row, pooling = "record" if form.per_record or not form.observe else "row", form.pooling
    slots = {"coef": Slot(axes, takes_prior_scale=True)} if len(axes[0]) else {}
    slots |= {"intercept": Slot(axes[1:]), **pooling.slots}
    builder = Builder(settings, slots, [*_KEYS, *pooling.keys], arrays, records)
    predictor = add_weights(builder, training, terms.blocks if terms else {}, row)
    predictor = predictor._replace(levels=pooling.add(builder, row, training))
    if form.offset is not None:
        predictor = predictor._replace(offset=offsets.add_offset(builder, form.offset, row))
    logits, observed = predictor.logits(), "your own"
    if form.observe:
        given = predictor.log_odds() if form.per_record and len(axes[1]) == 2 else logits
        observed = categorical.observe_outcomes(builder, given, row, axes[1])

    model = f"{axes[1].name} ({len(axes[1])} classes) given {len(axes[0])} features"
    model += "".join(f", {len(a):,} pooled levels of {a.name}" for a in pooling.levels.values())
    facts = {
        "model": model + ("" if form.offset is None else " and an offset"),
        "records": training.describe(),
        "likelihood": observed,
    }
    caveats = () if examples is None or not len(axes[0]) else separation(examples, moments)
    return SoftmaxPart(builder, facts, training.dependence, training, caveats, terms, form, logits)


def _pooling_of(terms: Terms | None) -> Pooling:
    return Pooling({}) if terms is None else terms.pooling


def _given_rows(
    records: Examples, features: Any, labels: Any, dim: Dims, weights: Any
) -> tuple[Rows, np.ndarray]:
    """Return the rows as they were given, and which of them each of the `records` is."""
    if records.joint is not None:
        return np.arange(len(records.rows)), np.arange(len(records.rows))
    features, labels = as_pandas(features), as_pandas(labels)
    labels = labels.iloc[:, 0] if isinstance(labels, pd.DataFrame) else labels
    matrix = read_features_along(features, labels, dim)
    layout = Layout({"features": matrix.rows, "labels": labels, "weights": weights})
    order, mass = layout.spread("features", layout.columns["features"].values), layout.weights()
    is_kept = layout.spread("labels", encode(layout.columns["labels"].values, "labels").codes) >= 0
    is_kept &= ~np.isnan(matrix.values).any(axis=1)[order] & (True if mass is None else mass > 0)
    return matrix.rows, order[is_kept]


def _has_data(tensor: Tensor) -> bool:
    shared = (v for v in graph_inputs([tensor]) if isinstance(v, SharedVariable))
    return any(getattr(variable, "ndim", 0) for variable in shared)


def _as_counts(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Read the user's observed variable as a class, or as counts of the classes, for each row."""
    if values.shape == shape[:1] and np.isin(values, np.arange(shape[1])).all():
        return np.eye(shape[1])[values.astype(int)]
    if values.shape != shape:
        raise ValueError(
            "check needs a likelihood whose observed values are each row's class, or each row's "
            "counts of the classes."
        )
    return values
