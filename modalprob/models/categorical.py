"""What the models of a class given features share: data, likelihood and prediction."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from scipy.special import log_softmax, rel_entr

from ..core.containers import as_pandas
from ..core.messages import plural
from ..core.options import check_dense
from ..inputs.columns import describe_position
from ..inputs.features import Features, Rows, read_like
from ..inputs.layout import Layout
from ..inputs.sample import SampleSize
from ..labels.alphabet import Alphabet
from ..labels.encoding import positions_in
from ..local.classifiers import by_row
from ..local.examples import Examples, read_examples
from ..local.moments import ClassMoments, Linear
from ..local.numerics import normalised_exp
from ..solvers.whitening import Whitening
from .building.builder import Axis, Builder, Tensor
from .diagnostics.loo import Pointwise, check_room
from .part import Assessment, Part
from .sampling.draws import Draws, Quantity, batches
from .saving import NOT_SAVED, State

# The logits over (draw, row, class), for some of the draws.
Logits = Callable[[slice], np.ndarray]

CLASS_KEYS = ("counts", "rows", "labels", "observed")
_DRAWS_FOR_KL = 400


class Counted(NamedTuple):
    """Rows of features or of positions, and their `counts` over (row, class).

    The records come in runs: `repeats` of them in each of the flat `cells` of the counts.
    """

    rows: np.ndarray
    counts: np.ndarray
    cells: np.ndarray
    repeats: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, n_classes: int, cells: np.ndarray, repeats: np.ndarray) -> Self:
        """Add up the runs."""
        check_dense("The model", (len(rows), n_classes), "Pool rare classes")
        counts = np.bincount(cells, repeats, len(rows) * n_classes).reshape(-1, n_classes)
        return cls(rows, counts, cells, repeats)

    def each_record(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the row and the class of each record."""
        (cells,) = repeated(self.repeats, self.cells)
        rows, labels = np.divmod(cells, self.counts.shape[1])
        return rows.astype(np.int32), labels.astype(np.int32)

    def pointwise(self, logits: Logits, draws: Draws) -> Pointwise:
        """Return the log-likelihood of a record in each cell that has any."""
        used, cells = np.unique(self.cells, return_inverse=True)
        check_room(draws, len(used))
        logs = np.empty((len(draws), len(used)))
        for batch in batches(len(draws), self.counts.size):
            logs[batch] = log_softmax(logits(batch), axis=-1).reshape(-1, self.counts.size)[:, used]
        return Pointwise(logs, cells, self.repeats)

    def replicates(
        self, logits: Logits, draws: Draws, rng: np.random.Generator
    ) -> Iterator[np.ndarray]:
        """Draw new counts for each draw."""
        if not are_counts(self.counts):
            raise ValueError("check replicates records, so it needs whole counts, not weights.")
        sizes = self.counts.sum(axis=1).astype(int)
        for batch in batches(len(draws), self.counts.size):
            yield from rng.multinomial(sizes, normalised_exp(logits(batch)))


@dataclass(frozen=True, eq=False, repr=False)
class ClassifierPart(Part):
    """A part whose canonical quantities include the ``coef`` and ``intercept`` of a softmax."""

    _axes: tuple[Alphabet, Alphabet]
    _examples: Examples | None  # a loaded part has none
    _moments: ClassMoments

    def predict(self, idata: Any, features: Any, *, average: bool = False) -> xr.DataArray:
        """Return the class probabilities of new rows of features.

        Parameters
        ----------
        idata : InferenceData, DataTree or Dataset
        features : DataArray, Dataset, DataFrame, Series or array
            Its columns are matched by label. A row with a missing value gives NaN.
        average : bool
            Whether to return the mean over the draws, which takes far less memory.

        Returns
        -------
        DataArray
            Over ``chain``, ``draw``, the rows' dimensions and the classes.
        """
        draws = Draws(idata, self._builder)
        new = read_like(features, self._axes[0], "features")
        logits = linear_logits(new.values, self._canonical(draws))
        return predict_classes(logits, draws, new.rows, self._axes[1], average)

    def _first_examples(self, what: str) -> Examples:
        self._require_first_records(what)
        assert self._examples is not None
        return self._examples

    def _state(self) -> State:
        moments = self._moments
        arrays = moments.whitening._asdict() | {"py": moments.py, "shifts": moments.shifts}
        return {"features": self._axes[0], "classes": self._axes[1], **arrays}

    def _softmax_quantities(self, linear: Linear) -> dict[str, Quantity]:
        axes, local = self._axes, self._moments.softmax()
        return {
            "coef": Quantity(linear.coef, axes, "softmax weight", local.coef),
            "intercept": Quantity(linear.intercept, axes[1:], "softmax bias", local.intercept),
        }

    def _assess(self, draws: Draws, quantities: dict[str, Quantity]) -> Assessment:
        examples, moments = self._first_examples("compare"), self._moments
        rows = examples.rows
        local, logits = moments.softmax(), linear_logits(rows, quantities)
        local_logits = rows @ local.coef + local.intercept
        divergence = predictive_kl(logits, len(draws), local_logits, examples.mass)
        gap = moments.gap(local.coef, quantities["coef"].values.mean(axis=0))
        feature_sd = np.repeat(np.sqrt(np.diag(moments.whitening.covariance)), len(moments.py))
        caveats = self._caveats(quantities)
        return Assessment("weights", ("coef",), gap, divergence, caveats, feature_sd)

    @abstractmethod
    def _caveats(self, quantities: dict[str, Quantity]) -> tuple[str, ...]: ...


def restore_moments(state: State) -> ClassMoments:
    """Undo `ClassifierPart._state`."""
    whitening = Whitening(state["mean"], state["covariance"], state["matrix"])
    return ClassMoments(whitening, state["py"], state["shifts"])


def complete(new: Features) -> np.ndarray:
    """Return new rows of features, which may have no gaps."""
    if (gaps := np.isnan(new.values).any(axis=1)).any():
        raise ValueError(
            f"features has a missing value in {plural(int(gaps.sum()), 'record')}, the first at "
            f"{describe_position(new.rows, np.argmax(gaps))}. Drop those records."
        )
    return new.values


def read_labels(
    new: Features, labels: Any, weights: Any, classes: Alphabet, *, may_lack: bool = False
) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
    """Return rows of features, and the row, fitted class and count of each new record or cell."""
    values, labels = complete(new), as_pandas(labels)
    if new.rows.ndim == 1 and np.ndim(labels) != 1 and np.shape(labels)[1:] != (1,):  # a table
        name, index = new.row_axis
        by_symbol: Any = xr.DataArray(values, dims=(name or "symbol", new.columns.name))
        by_symbol = values if index is None else by_symbol.assign_coords({name or "symbol": index})
        examples = read_examples(by_symbol, labels, None, weights).without_empty_classes()
        values, (rows, codes, mass) = examples.rows, examples.table.cells()
        codes = classes.require(examples.classes.labels)[codes]
    else:
        labels = labels.iloc[:, 0] if isinstance(labels, pd.DataFrame) else labels
        layout = Layout({"features": new.rows, "labels": labels, "weights": weights})
        rows = layout.spread("features", layout.columns["features"].values)
        codes = layout.spread("labels", positions_in(classes, layout.columns["labels"].values, ""))
        mass = np.ones(len(rows)) if (given := layout.weights()) is None else given
    if (codes < 0).any() and not may_lack:
        gaps = plural(np.count_nonzero(codes < 0), "missing value")
        raise ValueError(f"labels has {gaps}. Drop those records.")
    require_counts(mass)
    return values, (rows[mass > 0], codes[mass > 0], mass[mass > 0])


def require_counts(mass: np.ndarray) -> None:
    """Refuse new data whose weights say nothing of the sample size."""
    if not (are_counts(mass) and mass.any()):
        raise ValueError(
            "set_data takes whole counts of records, and at least one. For other weights, build "
            "the model again with n=."
        )


def at_sample_size(examples: Examples, weights: Any, n: SampleSize) -> Examples:
    """Scale the weights to sum to the sample size. Whole `weights` count repeats of a record."""
    total = float(examples.mass.sum())
    if n is None and weights is not None and are_counts(examples.mass):
        return examples
    return examples.scaled(examples.sample.size(total, n) / total)


def are_counts(values: np.ndarray) -> bool:
    """Say whether these are whole numbers that PyMC's integers can hold."""
    return bool(values.sum() < 2**31 and np.array_equal(values, np.floor(values)))


def repeated(values: np.ndarray, *columns: np.ndarray) -> list[np.ndarray]:
    """Repeat each entry of the columns as often as `values` says."""
    if not are_counts(values):
        raise ValueError("per_record=True needs whole counts of records, not weights.")
    check_dense("per_record=True", (int(values.sum()), 8), "Pass per_record=False")
    return [np.repeat(column, values.astype(int), axis=0) for column in columns]


def as_data(counts: np.ndarray) -> np.ndarray:
    """Return counts as PyMC's integers, and weights as they are."""
    return counts.astype(np.int32) if are_counts(counts) else counts


def unknown_counts(sizes: np.ndarray, n_classes: int) -> np.ndarray:
    """Return counts with these sums, for prediction. They are impossible, so none fits them."""
    counts = np.zeros((*sizes.shape, n_classes), np.int32)
    counts[..., 0], counts[..., 1] = sizes + 1, -1
    return counts


def observe_counts(builder: Builder, logits: Tensor, counts: np.ndarray, *axes: Axis) -> str:
    """Add one multinomial for each row of `logits`. Returns words for the repr."""
    data, rows = builder.data("counts", counts, *axes), plural(counts[..., 0].size, "row")
    if counts.dtype.kind == "f":
        builder.potential("observed", pt.sum(data * pt.special.log_softmax(logits, axis=-1)))
        return f"weights in {rows}, with no observed variable"
    p = pt.special.softmax(logits, axis=-1)
    builder.observe("observed", pm.Multinomial, data, *axes, n=data.sum(axis=-1), p=p)
    return f"counts in {rows}"


def observe_labels(builder: Builder, logits: Tensor, labels: np.ndarray) -> str:
    """Add one categorical for each row of `logits`. Returns words for the repr."""
    data = builder.data("labels", labels.astype(np.int32), "record")
    builder.observe("observed", pm.Categorical, data, "record", logit_p=logits)
    return "a label for each record"


def describe_records(total: float, n_missing: int) -> str:
    """Say how many records a model stands on."""
    return f"{total:,.0f}" + (f"; {n_missing:,} dropped for missing values" if n_missing else "")


def describe_examples(examples: Examples | None) -> str:
    """Do as `describe_records`, for a part that may have been loaded."""
    if examples is None:
        return NOT_SAVED
    latent = examples.unlabelled.sum()
    words = describe_records(examples.mass.sum(), examples.sample.n_missing)
    return words + (f"; {latent:,.0f} without a label" if latent else "")


def in_gauge(coef: Any, intercept: Any, py: np.ndarray) -> Linear:
    """Shift arrays or tensors so that Σ Py w = 0 and Σ Py (b − log Py) = 0."""
    level = ((intercept - np.log(py)) * py).sum(axis=-1, keepdims=True)
    return Linear(coef - (coef * py).sum(axis=-1, keepdims=True), intercept - level)


def linear_logits(rows: np.ndarray, quantities: dict[str, Quantity]) -> Logits:
    """Return the logits of `rows` under each draw of a softmax."""
    coef, intercept = quantities["coef"].values, quantities["intercept"].values
    return lambda batch: rows @ coef[batch] + intercept[batch, None]


def predict_classes(
    logits: Logits, draws: Draws, new: Rows, classes: Alphabet, average: bool
) -> xr.DataArray:
    """Return labelled class probabilities for each draw, or their mean."""
    shape = new.size, len(classes)
    if average:
        return by_row(_mean_probabilities(logits, len(draws), shape, 1), new, classes)
    result = draws.expand(by_row(np.broadcast_to(0.0, shape), new, classes), *shape)
    return result.copy(data=normalised_exp(logits(slice(None))).reshape(result.shape))


def predictive_kl(logits: Logits, n_draws: int, local: np.ndarray, mass: np.ndarray) -> float:
    """Return the mean KL divergence of the closed form's logits from the posterior predictive."""
    posterior = _mean_probabilities(logits, n_draws, local.shape, -(-n_draws // _DRAWS_FOR_KL))
    return float(mass @ divergences(posterior, normalised_exp(local)) / mass.sum())


def divergences(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    """Return KL(p‖q) along the last axis."""
    return np.maximum(rel_entr(p, q).sum(axis=-1), 0)


def _mean_probabilities(
    logits: Logits, n_draws: int, shape: tuple[int, ...], thin: int
) -> np.ndarray:
    check_dense("The predictions", shape, "Predict in pieces")
    total, n_used = np.zeros(shape), -(-n_draws // thin)
    for batch in batches(n_used, shape[0] * shape[1]):
        thinned = slice(batch.start * thin, batch.stop * thin, thin)
        total += normalised_exp(logits(thinned)).sum(axis=0)
    return total / n_used
