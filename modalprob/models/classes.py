"""What the models of a class given features share: data, likelihood and prediction."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from scipy.special import rel_entr

from ..core.messages import plural
from ..core.options import check_dense
from ..inputs.features import Rows
from ..inputs.sample import SampleSize
from ..labels.alphabet import Alphabet
from ..local.classifiers import by_row
from ..local.examples import Examples
from ..local.moments import ClassMoments, Linear
from ..local.numerics import normalised_exp
from ..sums.table import Table
from .builder import Axis, Builder, Tensor
from .draws import Draws, Quantity, batches
from .part import Assessment

# The logits over (draw, row, class), for some of the draws.
Logits = Callable[[slice], np.ndarray]

CLASS_KEYS = ("counts", "rows", "labels", "observed")
_DRAWS_FOR_KL = 400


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


def linear_quantities(linear: Linear, examples: Examples) -> dict[str, Quantity]:
    """Name the draws of a softmax."""
    return {
        "coef": Quantity(linear.coef, (examples.features, examples.classes), "softmax weight"),
        "intercept": Quantity(linear.intercept, (examples.classes,), "softmax bias"),
    }


def linear_logits(rows: np.ndarray, quantities: dict[str, Quantity]) -> Logits:
    """Return the logits of `rows` under each draw of a softmax."""
    coef, intercept = quantities["coef"].values, quantities["intercept"].values
    return lambda at: rows @ coef[at] + intercept[at, None]


def predict_classes(
    logits: Logits, draws: Draws, new: Rows, classes: Alphabet, average: bool
) -> xr.DataArray:
    """Return labelled class probabilities for each draw, or their mean."""
    shape = new.size, len(classes)
    if average:
        return by_row(_mean_probabilities(logits, len(draws), shape, 1), new, classes)
    check_dense("The predictions", (len(draws), *shape), "Pass average=True")
    result = draws.expand(by_row(np.zeros(shape), new, classes))
    return result.copy(data=normalised_exp(logits(slice(None))).reshape(result.shape))


def assess_softmax(
    examples: Examples, moments: ClassMoments, quantities: dict[str, Quantity]
) -> Assessment:
    """Set draws of a softmax beside the local one."""
    rows, local, coef = examples.rows, moments.softmax(), quantities["coef"].values
    own = rows @ local.coef + local.intercept
    divergence = predictive_kl(linear_logits(rows, quantities), len(coef), own, examples.mass)
    gap = moments.gap(local.coef, coef.mean(axis=0))
    feature_sd = np.repeat(np.sqrt(np.diag(moments.whitening.covariance)), len(moments.py))
    return Assessment("weights", ("coef",), gap, divergence, feature_sd=feature_sd)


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
    n_used = -(-n_draws // thin)
    parts = (
        slice(b.start * thin, b.stop * thin, thin) for b in batches(n_used, shape[0] * shape[1])
    )
    return sum((normalised_exp(logits(at)).sum(axis=0) for at in parts), np.zeros(shape)) / n_used
