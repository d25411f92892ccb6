"""What the softmax and the Gaussian mixture share, as models of classes with features."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr

from ..core.containers import as_pandas
from ..core.messages import plural
from ..core.types import FieldLike
from ..inputs.columns import describe_position
from ..inputs.features import Features, read_like
from ..inputs.layout import Layout
from ..inputs.sample import SampleSize
from ..labels.alphabet import Alphabet
from ..labels.encoding import positions_in
from ..local.examples import Examples, read_examples
from ..local.moments import ClassMoments
from ..solvers.whitening import Whitening
from . import categorical
from .diagnostics.comparison import Assessment
from .part import Part
from .sampling.draws import Draws, DrawsLike, Quantity
from .saving import State, restore_fields


class Training(NamedTuple):
    """The features, classes and moments of a classifier's records. A file holds no `examples`."""

    features: Alphabet
    classes: Alphabet
    moments: ClassMoments
    examples: Examples | None = None

    @classmethod
    def restore(cls, state: State) -> Self:
        """Undo `ClassifierPart._state`."""
        moments = ClassMoments(restore_fields(Whitening, state), state["py"], state["shifts"])
        return cls(state["features"], state["classes"], moments)

    @property
    def dependence(self) -> float:
        """√Σσ² of the features and the classes."""
        return float(np.sqrt(2 * self.moments.h_score))

    def describe(self) -> str:
        """Say how many records there are."""
        if (examples := self.examples) is None:
            return ""
        latent = examples.unlabelled.sum()
        words = categorical.describe_records(examples.mass.sum(), examples.sample.n_missing)
        return words + (f"; {latent:,.0f} without a label" if latent else "")


@dataclass(frozen=True, eq=False, repr=False)
class ClassifierPart(Part):
    """A part whose canonical quantities include the ``coef`` and ``intercept`` of a softmax."""

    _training: Training

    def predict(
        self, idata: DrawsLike, features: FieldLike, *, average: bool = False
    ) -> xr.DataArray:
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
        new = read_like(features, self._training.features, "features")
        logits = linear_logits(new.values, self._canonical(draws))
        return categorical.predict_classes(logits, draws, new.rows, self._training.classes, average)

    def _state(self) -> State:
        features, classes, moments, _ = self._training
        arrays = moments.whitening._asdict() | {"py": moments.py, "shifts": moments.shifts}
        return {"features": features, "classes": classes, **arrays}

    def _softmax_quantities(self, coef: np.ndarray, intercept: np.ndarray) -> dict[str, Quantity]:
        axes, local = self._training[:2], self._training.moments.softmax()
        return {
            "coef": Quantity(coef, axes, "softmax weight", local.coef),
            "intercept": Quantity(intercept, axes[1:], "softmax bias", local.intercept),
        }

    def _assess(self, draws: Draws, quantities: dict[str, Quantity]) -> Assessment:
        *_, moments, examples = self._training
        assert examples is not None  # compare refuses a loaded part
        local, logits = moments.softmax(), linear_logits(examples.rows, quantities)
        local_logits = examples.rows @ local.coef + local.intercept
        divergence = categorical.predictive_kl(logits, len(draws), local_logits, examples.mass)
        gap = moments.gap(local.coef, quantities["coef"].values.mean(axis=0))
        feature_sd = np.repeat(np.sqrt(np.diag(moments.whitening.covariance)), len(moments.py))
        caveats = self._caveats(quantities)
        return Assessment("weights", ("coef",), gap, divergence, caveats, feature_sd)

    @abstractmethod
    def _caveats(self, quantities: dict[str, Quantity]) -> tuple[str, ...]: ...


def require_complete(new: Features) -> np.ndarray:
    """Return the values of new rows of features, and raise if any is missing."""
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
    values, labels = require_complete(new), as_pandas(labels)
    if new.rows.ndim == 1 and np.ndim(labels) != 1 and np.shape(labels)[1:] != (1,):  # a table
        name, index = new.row_axis
        by_label: Any = xr.DataArray(values, dims=(name or "symbol", new.columns.name))
        by_label = values if index is None else by_label.assign_coords({name or "symbol": index})
        examples = read_examples(by_label, labels, None, weights).without_empty_classes()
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
    categorical.require_counts(mass)
    return values, (rows[mass > 0], codes[mass > 0], mass[mass > 0])


def at_sample_size(examples: Examples, weights: Any, n: SampleSize) -> Examples:
    """Scale the weights to sum to the sample size. Whole `weights` count repeats of a record."""
    total = float(examples.mass.sum())
    if n is None and weights is not None and categorical.are_counts(examples.mass):
        return examples
    return examples.scaled(examples.sample.size(total, n) / total)


def linear_logits(rows: np.ndarray, quantities: dict[str, Quantity]) -> categorical.Logits:
    """Return the logits of `rows` under each draw of a softmax."""
    coef, intercept = quantities["coef"].values, quantities["intercept"].values
    return lambda batch: rows @ coef[batch] + intercept[batch, None]
