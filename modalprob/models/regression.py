"""Softmax regression on given features."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

from ..core.messages import DataWarning, quote, warn
from ..core.options import check_dense
from ..inputs.features import Dims, read_like
from ..inputs.sample import SampleSize
from ..labels.alphabet import Alphabet, numbered
from ..local.examples import Examples, read_examples
from ..local.moments import ClassMoments, Linear, moments_of
from ..local.optimum import best_softmax
from . import classes
from .builder import Builder, Tensor
from .draws import Draws, Quantity
from .part import Assessment, Part
from .priors import PRIOR_SD, Priors, Slot
from .separation import separated_pairs

_KEYS = ("whitened_coef", "level", "features", *classes.CLASS_KEYS)
_MOST_CLASSES = 2_000


def softmax(
    features: Any,
    labels: Any,
    *,
    name: str = "softmax",
    dim: Dims = None,
    weights: Any = None,
    n: SampleSize = None,
    missing: Literal["drop", "raise"] = "drop",
    priors: Priors = None,
    per_record: bool | None = None,
) -> "SoftmaxPart":
    """Add the model P(y|s) ∝ exp(sᵀw(y) + b(y)), for given features s.

    Parameters
    ----------
    features, labels, dim, missing
        As for `modalprob.local.softmax`. There may be 2,000 classes. Empty ones are left out.
    name : str
        The prefix of the variables.
    weights : array-like, optional
        A weight for each record. Whole numbers count repeats of it; any others need `n`.
    n : float or "effective", optional
        The sample size that the weights, or a table that is not of counts, stand for.
    priors : dict, optional
        For ``coef``, over (feature, class), and ``intercept``, in the features' own units. By
        default, the weights of the whitened features and the logits at the mean, less log P(y), are
        normal with sd 2.5 and sum to zero over the classes.
    per_record : bool, optional
        Whether to observe each record's label, as LOO needs, or the counts for each distinct row
        of features. By default, counts are used if they at least halve the rows.

    Returns
    -------
    SoftmaxPart
        With the variables ``coef`` and ``intercept``, in the gauge of the closed form.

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
    """
    examples = read_examples(features, labels, dim, weights, missing)
    records = classes.at_sample_size(examples, weights, n).without_empty_classes()
    if len(records.classes) > _MOST_CLASSES:
        raise ValueError(
            f"The softmax model takes up to {_MOST_CLASSES:,} classes; {records.classes.name!r} "
            f"has {len(records.classes):,}. Pool the rare ones, or use mp.local.softmax."
        )
    examples = records.distinct()
    if per_record is None:
        is_plain = records.joint is None and (records.mass == 1).all()
        per_record = bool(is_plain and 2 * len(examples.rows) > len(records.rows))
    if per_record:
        rows, own, counts = records.table.cells()
        rows, own = classes.repeated(counts, rows, own)
    check_dense("The model", examples.table.shape, "Pool rare classes")
    moments = moments_of(examples.rows, examples.table)
    if moments.whitening.rank == 0:
        raise ValueError("The features are constant, so nothing can depend on them.")

    axes = examples.features, examples.classes
    builder = Builder(name, priors, {"coef": Slot(axes), "intercept": Slot(axes[1:])}, _KEYS)
    coef, level = _parameters(builder, moments, axes)
    mean = moments.whitening.mean
    if per_record:
        centred = builder.data("features", records.rows[rows], "record", axes[0]) - mean
        likelihood = classes.observe_labels(builder, centred @ coef + level, own)
    else:
        logits = (builder.data("features", examples.rows, "row", axes[0]) - mean) @ coef + level
        likelihood = classes.observe_counts(builder, logits, examples.table, "row", axes[1])

    caveats = _separation(examples, moments)
    for caveat in caveats:
        warn(caveat, DataWarning)
    facts = {
        "model": f"{axes[1].name} ({len(axes[1])} classes) given {len(axes[0])} features",
        "records": classes.describe_records(examples.table.total, examples.sample.n_missing),
        "likelihood": likelihood,
    }
    return SoftmaxPart(builder, facts, examples, moments, caveats)


@dataclass(frozen=True, eq=False, repr=False)
class SoftmaxPart(Part):
    """From `softmax`. Its canonical quantities are ``coef`` and ``intercept``."""

    _examples: Examples
    _moments: ClassMoments
    _caveats: tuple[str, ...]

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
        logits = classes.linear_logits(new.values, self._canonical(draws))
        return classes.predict_classes(logits, draws, new.rows, self._examples.classes, average)

    def _canonical(self, draws: Draws) -> dict[str, Quantity]:
        return classes.linear_quantities(Linear(draws["coef"], draws["intercept"]), self._examples)

    def _closed_form(self) -> dict[str, np.ndarray]:
        return self._moments.softmax()._asdict()

    def _assess(self, draws: Draws, quantities: dict[str, Quantity]) -> Assessment:
        assessment = classes.assess_softmax(self._examples, self._moments, quantities)
        return assessment._replace(caveats=self._caveats)

    @property
    def _dependence(self) -> float:
        return float(np.sqrt(2 * self._moments.h_score))

    def _gap_at(self, scale: float) -> float:
        moments, examples = self._moments.scaled(scale), self._examples
        best, _ = best_softmax(examples.rows, examples.mass, moments, tol=1e-8, most_steps=500)
        return moments.gap(moments.softmax().coef, best)


def _parameters(
    builder: Builder, moments: ClassMoments, axes: tuple[Alphabet, Alphabet]
) -> tuple[Tensor, Tensor]:
    """Add the weights and biases. Returns the weights, and the logits at the mean."""
    local, whitening, contrasts = moments.softmax(), moments.whitening, _contrasts(moments.py)
    component, contrast = (
        numbered(f"{builder.name}_{name}", size)
        for name, size in (("component", whitening.rank), ("contrast", len(contrasts)))
    )
    if "coef" in builder.priors:
        coef = builder.given("coef", local.coef, key="raw_coef")
    else:
        start = (contrasts @ moments.shifts).T
        whitened = builder.random(
            "whitened_coef", pm.Normal, component, contrast, sigma=PRIOR_SD, start=start
        )
        coef = pt.dot(pt.dot(whitening.matrix, whitened), contrasts)
    at_mean = pt.dot(whitening.mean, coef)
    if "intercept" in builder.priors:
        level = builder.given("intercept", local.intercept, key="raw_intercept") + at_mean
    else:
        start = np.zeros(len(contrasts))
        level = builder.random("level", pm.Normal, contrast, sigma=PRIOR_SD, start=start)
        level = pt.dot(level, contrasts) + np.log(moments.py)
    gauged = classes.in_gauge(coef, level - at_mean, moments.py)
    builder.derived("coef", gauged.coef, *axes)
    builder.derived("intercept", gauged.intercept, axes[1])
    return coef, level


def _contrasts(py: np.ndarray) -> np.ndarray:
    """Return orthonormal rows that sum to zero, along which the posterior is locally uncorrelated.

    Normal weights on them are a ZeroSumNormal, in the axes that suit a diagonal mass matrix.
    """
    information = np.diag(py) - np.outer(py, py)
    return np.linalg.eigh(information - 1)[1][:, 1:].T  # the constant alone has a negative value


def _separation(examples: Examples, moments: ClassMoments) -> tuple[str, ...]:
    pairs = separated_pairs(moments.whitening.apply(examples.rows), examples.table)
    if not pairs:
        return ()
    labels = examples.classes.labels
    named = ", ".join(f"{quote(labels[a])} from {quote(labels[b])}" for a, b in pairs[:3])
    return (
        f"The classes are separable: the features part {named}"
        f"{' and more' if len(pairs) > 3 else ''}, so only the prior keeps the weights finite.",
    )
