"""A categorical outcome, given rows of logits: its data, likelihood and prediction."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from scipy.special import log_softmax, rel_entr

from ..core.messages import plural
from ..core.options import check_dense
from ..inputs.features import Rows
from ..labels.alphabet import Alphabet
from ..local.classifiers import by_row
from ..local.numerics import normalised_exp
from .building.builder import Arrays, Axis, Builder, Tensor
from .building.labels import BinaryLabels, Labels
from .diagnostics.checks import CheckFamily
from .diagnostics.counts import Predictions, calibration, dispersion
from .diagnostics.loo import Pointwise, check_room
from .sampling.draws import Draws, batches

# The logits over (draw, row, class), for some of the draws.
Logits = Callable[[slice], np.ndarray]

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

    def outcomes(self, per_record: bool) -> Arrays:
        """Return the model's data: the row and the label of each record, or the counts."""
        if not per_record:
            is_whole = are_counts(self.counts)
            return {"counts": self.counts.astype(np.int32) if is_whole else self.counts}
        (cells,) = repeated(self.repeats, self.cells)
        rows, labels = np.divmod(cells, self.counts.shape[1])
        return {"rows": rows.astype(np.int32), "labels": labels.astype(np.int32)}

    def pointwise(self, logits: Logits, draws: Draws) -> Pointwise:
        """Return the log-likelihood of a record in each cell that has any."""
        used, cells = np.unique(self.cells, return_inverse=True)
        check_room(draws, len(used))
        logs = np.empty((len(draws), len(used)))
        for batch in batches(len(draws), self.counts.size):
            logs[batch] = log_softmax(logits(batch), axis=-1).reshape(-1, self.counts.size)[:, used]
        labels = self.cells % self.counts.shape[1]
        return Pointwise(lambda some: logs[:, some], cells, self.repeats, [labels])

    def fit_families(self, logits: Logits, draws: Draws, classes: Alphabet) -> list[CheckFamily]:
        """Return the statistics that set the counts beside their probabilities."""

        @lru_cache(maxsize=1)
        def of_draw(draw: int) -> np.ndarray:
            return normalised_exp(logits(slice(draw, draw + 1))[0])

        mean = _mean_probabilities(logits, len(draws), self.counts.shape, 1)
        predictions = Predictions(mean, of_draw if draws.have_seen_records else None)
        sizes = self.counts.sum(axis=1)
        return [calibration(predictions, classes.labels, sizes), dispersion(predictions, sizes)]

    def replicates(
        self, logits: Logits, draws: Draws, rng: np.random.Generator
    ) -> Iterator[np.ndarray]:
        """Draw new counts for each draw."""
        require_replicable(self.counts)
        sizes = self.counts.sum(axis=1).astype(int)
        for batch in batches(len(draws), self.counts.size):
            yield from rng.multinomial(sizes, normalised_exp(logits(batch)))


def require_counts(mass: np.ndarray) -> None:
    """Raise unless new data are whole counts, since other weights give no sample size."""
    if not (are_counts(mass) and mass.any()):
        raise ValueError(
            "set_data takes whole counts of records, and at least one. For other weights, build "
            "the model again with n=."
        )


def require_replicable(mass: np.ndarray) -> None:
    """Raise if the records have fractional weights, which a check cannot replicate."""
    if not are_counts(mass):
        raise ValueError("check replicates records, so it needs whole counts, not weights.")


def are_counts(values: np.ndarray) -> bool:
    """Say whether these are whole numbers that PyMC's integers can hold."""
    return bool(values.sum() < 2**31 and np.array_equal(values, np.floor(values)))


def repeated(values: np.ndarray, *columns: np.ndarray) -> list[np.ndarray]:
    """Repeat each entry of the columns as often as `values` says."""
    if not are_counts(values):
        raise ValueError("per_record=True needs whole counts of records, not weights.")
    check_dense("per_record=True", (int(values.sum()), 8), "Pass per_record=False")
    return [np.repeat(column, values.astype(int), axis=0) for column in columns]


def unknown_outcomes(rows: np.ndarray, shape: tuple[int, int], per_record: bool) -> Arrays:
    """Do as `Counted.outcomes` for records in these rows whose class is to be predicted.

    The labels and counts are impossible ones, so that the model cannot be fitted to them.
    """
    if per_record:
        return {"rows": rows.astype(np.int32), "labels": np.full(len(rows), -1, np.int32)}
    counts = np.zeros(shape, np.int32)
    counts[:, 0], counts[:, 1] = np.bincount(rows, minlength=shape[0]) + 1, -1
    return {"counts": counts}


def observe_outcomes(builder: Builder, logits: Tensor, *axes: Axis) -> str:
    """Add the likelihood of the labels, or of counts over `axes`. Returns words for the repr.

    For labels of two classes, `logits` may be the log-odds of the second.
    """
    if "labels" in builder.inputs:
        labels = builder.data("labels", "record")
        distribution = Labels if logits.ndim == 2 else BinaryLabels
        builder.observe("observed", distribution, labels, "record", logit_p=logits)
        return "a label for each record"
    data, rows = builder.data("counts", *axes), plural(builder.inputs["counts"][..., 0].size, "row")
    if builder.inputs["counts"].dtype.kind == "f":
        builder.potential("observed", pt.sum(data * pt.special.log_softmax(logits, axis=-1)))
        return f"weights in {rows}, with no observed variable"
    p = pt.special.softmax(logits, axis=-1)
    builder.observe("observed", pm.Multinomial, data, *axes, n=data.sum(axis=-1), p=p)
    return f"counts in {rows}"


def describe_records(total: float, n_missing: int) -> str:
    """Say how many records a model has."""
    return f"{total:,.0f}" + (f"; {n_missing:,} dropped for missing values" if n_missing else "")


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
