"""What the models of a class given features share: data, likelihood and prediction."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from scipy.special import rel_entr

from ..core.messages import plural
from ..core.options import check_dense
from ..inputs.features import Rows, read_like
from ..inputs.sample import SampleSize
from ..labels.alphabet import Alphabet
from ..local.classifiers import by_row
from ..local.examples import Examples
from ..local.moments import ClassMoments, Linear
from ..local.numerics import normalised_exp
from ..sums.table import Table
from .builder import Axis, Builder, Tensor
from .draws import Draws, Quantity, batches
from .part import Assessment, Part

# The logits over (draw, row, class), for some of the draws.
Logits = Callable[[slice], np.ndarray]

CLASS_KEYS = ("counts", "rows", "labels", "observed")
_DRAWS_FOR_KL = 400


@dataclass(frozen=True, eq=False, repr=False)
class ClassifierPart(Part):
    """A part whose canonical quantities include the ``coef`` and ``intercept`` of a softmax."""

    _examples: Examples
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
        new = read_like(features, self._examples.features, "features")
        logits = _linear_logits(new.values, self._canonical(draws))
        return predict_classes(logits, draws, new.rows, self._examples.classes, average)

    def _softmax_quantities(self, linear: Linear) -> dict[str, Quantity]:
        axes, local = (self._examples.features, self._examples.classes), self._moments.softmax()
        return {
            "coef": Quantity(linear.coef, axes, "softmax weight", local.coef),
            "intercept": Quantity(linear.intercept, axes[1:], "softmax bias", local.intercept),
        }

    def _assess(self, draws: Draws, quantities: dict[str, Quantity]) -> Assessment:
        rows, moments = self._examples.rows, self._moments
        local, logits = moments.softmax(), _linear_logits(rows, quantities)
        local_logits = rows @ local.coef + local.intercept
        divergence = predictive_kl(logits, len(draws), local_logits, self._examples.mass)
        gap = moments.gap(local.coef, quantities["coef"].values.mean(axis=0))
        feature_sd = np.repeat(np.sqrt(np.diag(moments.whitening.covariance)), len(moments.py))
        caveats = self._caveats(quantities)
        return Assessment("weights", ("coef",), gap, divergence, caveats, feature_sd)

    @abstractmethod
    def _caveats(self, quantities: dict[str, Quantity]) -> tuple[str, ...]: ...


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


def observe_counts(
    builder: Builder, logits: Tensor, table: Table, rows: Axis, classes: Alphabet
) -> str:
    """Add one multinomial for each row of `logits`. Returns words for the repr."""
    counts = table.to_dense()
    if not are_counts(counts):
        data = builder.data("counts", counts, rows, classes)
        builder.potential("observed", pt.sum(data * pt.special.log_softmax(logits, axis=-1)))
        return f"weights in {plural(len(counts), 'row')}, with no observed variable"
    data = builder.data("counts", counts.astype(np.int32), rows, classes)
    p = pt.special.softmax(logits, axis=-1)
    builder.observe("observed", pm.Multinomial, data, rows, classes, n=data.sum(axis=-1), p=p)
    return f"counts in {plural(len(counts), 'row')}"


def observe_labels(builder: Builder, logits: Tensor, labels: np.ndarray) -> str:
    """Add one categorical for each row of `logits`. Returns words for the repr."""
    data = builder.data("labels", labels.astype(np.int32), "record")
    builder.observe("observed", pm.Categorical, data, "record", logit_p=logits)
    return "a label for each record"


def describe_records(total: float, n_missing: int) -> str:
    """Say how many records a model stands on."""
    return f"{total:,.0f}" + (f"; {n_missing:,} dropped for missing values" if n_missing else "")


def in_gauge(coef: Any, intercept: Any, py: np.ndarray) -> Linear:
    """Shift arrays or tensors so that Σ Py w = 0 and Σ Py (b − log Py) = 0."""
    level = ((intercept - np.log(py)) * py).sum(axis=-1, keepdims=True)
    return Linear(coef - (coef * py).sum(axis=-1, keepdims=True), intercept - level)


def _linear_logits(rows: np.ndarray, quantities: dict[str, Quantity]) -> Logits:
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
