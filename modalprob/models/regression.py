"""Softmax regression on given features."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pytensor.tensor as pt
from scipy import sparse
from scipy.optimize import linprog

from ..core.messages import DataWarning, quote, warn, warns_once
from ..core.options import check_dense, fits_dense
from ..inputs.features import Dims
from ..inputs.sample import SampleSize
from ..labels.alphabet import Alphabet, numbered
from ..local.examples import Examples, read_examples
from ..local.moments import ClassMoments, Linear, best_softmax, moments_of
from ..sums.table import Table
from . import classes
from .builder import Builder, Tensor
from .draws import Draws, Quantity
from .priors import Priors, Slot

_KEYS = ("whitened_coef", "level", "features", *classes.CLASS_KEYS)
_MOST_CLASSES = 2_000
# Past this many weights the linear programme could take longer than the sampling.
_MOST_WEIGHTS = 600
_MOST_ROUNDS = 50
_SLACK = 1e-6


@warns_once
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
        rows, codes, counts = records.table.cells()
        rows, codes = classes.repeated(counts, rows, codes)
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
        likelihood = classes.observe_labels(builder, centred @ coef + level, codes)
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
    return SoftmaxPart(builder, facts, math.sqrt(2 * moments.h_score), examples, moments, caveats)


@dataclass(frozen=True, eq=False, repr=False)
class SoftmaxPart(classes.ClassifierPart):
    """From `softmax`. Its canonical quantities are ``coef`` and ``intercept``."""

    _separation: tuple[str, ...]

    def _canonical(self, draws: Draws) -> dict[str, Quantity]:
        return self._softmax_quantities(Linear(draws["coef"], draws["intercept"]))

    def _caveats(self, quantities: dict[str, Quantity]) -> tuple[str, ...]:
        return self._separation

    def _gap_at(self, scale: float) -> float:
        moments, examples = self._moments.scaled(scale), self._examples
        best, _ = best_softmax(examples.rows, examples.mass, moments, tol=1e-8, most_steps=500)
        return moments.gap(moments.softmax().coef, best)


def _parameters(
    builder: Builder, moments: ClassMoments, axes: tuple[Alphabet, Alphabet]
) -> tuple[Tensor, Tensor]:
    """Add the weights and biases. Returns the weights, and the logits at the mean."""
    local, whitening, contrasts = moments.softmax(), moments.whitening, _contrasts(moments.py)
    component = numbered(f"{builder.name}_component", whitening.rank)
    contrast = numbered(f"{builder.name}_contrast", len(contrasts))
    if "coef" in builder.priors:
        coef = builder.given("coef", local.coef, key="raw_coef")
    else:
        start = (contrasts @ moments.shifts).T
        whitened = builder.whitened("whitened_coef", component, contrast, start=start)
        coef = pt.dot(pt.dot(whitening.matrix, whitened), contrasts)
    at_mean = pt.dot(whitening.mean, coef)
    if "intercept" in builder.priors:
        level = builder.given("intercept", local.intercept, key="raw_intercept") + at_mean
    else:
        level = builder.whitened("level", contrast, start=np.zeros(len(contrasts)))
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
    pairs = _separated_pairs(moments.whitening.apply(examples.rows), examples.table)
    if not pairs:
        return ()
    labels = examples.classes.labels
    named = ", ".join(f"{quote(labels[a])} from {quote(labels[b])}" for a, b in pairs[:3])
    return (
        f"The classes are separable: the features separate {named}"
        f"{' and more' if len(pairs) > 3 else ''}, so only the prior keeps the weights finite.",
    )


def _separated_pairs(whitened: np.ndarray, table: Table) -> list[tuple[int, int]]:
    """Return the pairs of classes between which some direction of the weights can grow for ever.

    Along such a direction no record's own class loses to another, and some gain. A linear programme
    looks for one, taking in records only as they contradict its last answer.
    """
    design = np.column_stack([whitened, np.ones(len(whitened))])
    rows, labels, _ = table.cells()
    n_classes, width = table.shape[1], design.shape[1]
    if n_classes * width > _MOST_WEIGHTS:
        return []
    points = design[rows]
    sums = sparse.csr_array((np.ones(len(labels)), (labels, np.arange(len(labels))))) @ points
    total_gain = (n_classes * sums - sums.sum(axis=0)).ravel() / len(points)
    constraints = np.zeros((0, n_classes * width))
    for _ in range(_MOST_ROUNDS):
        limits = np.zeros(len(constraints))
        best = linprog(-total_gain, sparse.csr_array(constraints), limits, bounds=(-1, 1))
        if not best.success or -best.fun < _SLACK / len(points):
            return []
        logits = points @ best.x.reshape(n_classes, width).T
        margins = logits[np.arange(len(labels)), labels, None] - logits
        if margins.min() > -_SLACK:
            cells, rivals = np.nonzero(margins > 100 * _SLACK)
            low, high = np.sort([labels[cells], rivals], axis=0)
            return [divmod(int(pair), n_classes) for pair in np.unique(low * n_classes + high)]
        broken = np.flatnonzero(margins < -_SLACK)
        broken = broken[np.argsort(margins.flat[broken])]
        stride = max(len(broken) // (8 * len(total_gain)), 1)
        cells, rivals = np.divmod(broken[::stride], n_classes)
        if not fits_dense(3, len(constraints) + len(cells), n_classes * width):
            break  # the search only serves a warning
        new = np.zeros((len(cells), n_classes, width))
        new[np.arange(len(cells)), rivals] = points[cells]
        new[np.arange(len(cells)), labels[cells]] = -points[cells]
        constraints = np.vstack([constraints, new.reshape(len(cells), -1)])
    return []
