"""Softmax and Gaussian-mixture classifiers from moments, and what features are worth."""

from typing import Any, Literal

import numpy as np
import xarray as xr

from ..core.messages import warns_once
from ..core.options import check_dense
from ..core.types import ColumnLike, FieldLike
from ..fit.chance import Chance
from ..fit.transform import on_frame
from ..inputs.features import Dims, Rows, frame_of, read_like
from ..labels.alphabet import Alphabet
from ..labels.arrays import dataset, labelled, scalar
from ..methods.pair.chance import cells_of_table, chance_of_table, check_all_modes
from ..methods.pair.sources import as_crosstab, fit_behind
from ..methods.pair.tables import plain_modes
from ..sums.cdm import Cdm
from .examples import Examples, read_examples
from .moments import ClassMoments, Logits, best_softmax, moments_of
from .numerics import entropy, normalised_exp
from .results import verdict
from .types import JointLike

# Past this many rows × classes, the exact fit takes seconds.
_MOST_LOGITS = 10_000_000
# A lower efficiency claims too little to be worth a warning.
_LEAST_CLAIMED = 0.1


@warns_once
def softmax(
    features: FieldLike,
    labels: JointLike,
    *,
    dim: Dims = None,
    weights: ColumnLike | None = None,
    missing: Literal["drop", "raise"] = "drop",
    check: bool | None = None,
) -> xr.Dataset:
    """Fit P(y|s) ∝ exp(sᵀw(y) + b(y)) in closed form, from the moments of the features s.

    w(y) = Λ⁺(μ_y − μ) and b(y) = log P(y) − μᵀw(y), so that Σ P(y) w(y) = 0 (Proposition 56).

    Parameters
    ----------
    features : DataArray, Dataset, DataFrame, Series or array
        A row for each record, such as measurements or a network's embedding. Beside a table, a row
        for each label of one of its variables, matched by label.
    labels : labels, Joint, Modes or table
        A class for each record; or a table, whose other variable is then the class.
    dim : str or list of str, optional
        The dimensions of the records. By default, those that `features` shares with `labels`.
    weights : array-like, optional
        A weight for each record.
    missing : {"drop", "raise"}
        What to do with a record that misses a feature or its label.
    check : bool, optional
        Whether to fit the exact weights too, which takes up to 30 more passes over the data. By
        default that is done for up to ten million rows × classes.

    Returns
    -------
    Dataset
        ``coef`` and ``intercept``; ``h_score``, which is ½ Σ P(y) (μ_y − μ)ᵀΛ⁺(μ_y − μ); and
        ``h_score_bound``, the most that as many features could score: ½ Σσᵢ² for a table.
        ``local_cross_entropy`` is H(Y) − ``h_score``, and ``cross_entropy`` is what these weights
        really reach, which the best weights can only lower. ``relative_gap`` is the distance to
        those, and ``applies`` says whether it is at most 10%. Without `check`, these last three are
        NaN, NaN and False.

    Examples
    --------
    >>> modes = mp.decompose(mp.datasets.caith(), n_modes=2)
    >>> fit = mp.local.softmax(modes.f, modes.joint)
    >>> bool(abs(fit.coef - modes.sigma * modes.g).max() < 1e-12), round(fit.h_score.item(), 4)
    (True, 0.1147)
    """
    examples = read_examples(features, labels, dim, weights, missing)
    moments = moments_of(examples.rows, examples.table)
    if check is None:
        check = len(examples.rows) * len(examples.classes) <= _MOST_LOGITS
    cross_entropy = gap = np.nan
    if check:
        rows, mass = examples.rows, examples.mass
        best, cross_entropy = best_softmax(rows, mass, moments, tol=1e-3, most_steps=30)
        gap = moments.gap(moments.softmax().coef, best)
    _check_score(examples, moments, "The H-score")
    local = entropy(moments.py) - moments.h_score
    return dataset(
        *_linear_arrays(moments.softmax(), examples),
        scalar(moments.h_score, "h_score", "H-score", "nat"),
        scalar(_h_score_bound(examples, moments, labels), "h_score_bound", "best H-score", "nat"),
        scalar(local, "local_cross_entropy", "least cross-entropy, by the local form", "nat"),
        scalar(cross_entropy, "cross_entropy", "cross-entropy of these weights", "nat"),
        *verdict(gap),
    ).assign_attrs(n_missing=examples.sample.n_missing)


@warns_once
def h_score(
    features: FieldLike,
    labels: JointLike,
    *,
    dim: Dims = None,
    weights: ColumnLike | None = None,
    missing: Literal["drop", "raise"] = "drop",
) -> float:
    """Return the H-score alone: about how many nats a softmax on these features can save.

    The data are given as to `softmax`. On the records that it is computed from, k features of pure
    noise score about k (classes − 1) / 2n, and a score that is mostly noise gets a warning.

    Examples
    --------
    >>> modes = mp.decompose(mp.datasets.caith(), n_modes=2)
    >>> round(mp.local.h_score(modes.f, modes.joint), 4)
    0.1147
    """
    examples = read_examples(features, labels, dim, weights, missing)
    moments = moments_of(examples.rows, examples.table)
    _check_score(examples, moments, "The H-score")
    return moments.h_score


@warns_once
def gaussian_mixture(
    features: FieldLike,
    labels: JointLike,
    *,
    dim: Dims = None,
    weights: ColumnLike | None = None,
    missing: Literal["drop", "raise"] = "drop",
) -> xr.Dataset:
    """Fit Gaussian classes with one covariance Λ_w, and give the softmax that they imply.

    w(y) = Λ_w⁻¹(μ_y − μ) and b(y) = log P(y) − ½(μ_y + μ)ᵀw(y), exactly. The data are given as to
    `softmax`.

    Returns
    -------
    Dataset
        ``coef``, ``intercept``, ``weights``, ``means`` and ``covariance``, by maximum likelihood.
        ``relative_gap`` is the distance to the weights of `softmax`, which take the total
        covariance for Λ_w, and ``applies`` says whether it is at most 10%.

    Examples
    --------
    >>> penguins = mp.datasets.penguins()
    >>> sizes = penguins[["bill_length_mm", "flipper_length_mm"]]
    >>> fit = mp.local.gaussian_mixture(sizes, penguins.species)
    >>> fit.means.sel(species="Gentoo").values.round(1)
    array([ 47.5, 217.2])
    >>> fit.applies.item()  # the species differ far too much for the local softmax
    False
    """
    examples = read_examples(features, labels, dim, weights, missing)
    moments = moments_of(examples.rows, examples.table)
    exact = moments.gaussian_mixture()
    axis, classes = examples.features, examples.classes
    twin = axis.as_second_axis()
    return dataset(
        *_linear_arrays(exact, examples),
        labelled(moments.py, [classes], "weights", "probability of the class"),
        labelled(moments.means, [classes, axis], "means", "mean of the class", "feature"),
        labelled(moments.within, [axis, twin], "covariance", "covariance in a class", "feature²"),
        *verdict(moments.gap(moments.softmax().coef, exact.coef)),
    ).assign_attrs(n_missing=examples.sample.n_missing)


def class_probabilities(fit: xr.Dataset, features: FieldLike) -> xr.DataArray:
    """Return P(y|s) for new rows of features.

    Parameters
    ----------
    fit : Dataset
        From `softmax` or `gaussian_mixture`.
    features : DataArray, Dataset, DataFrame, Series or array
        Its columns are matched by label. A row with a missing value gives NaN.

    Returns
    -------
    DataArray
        Over the rows' dimensions and the classes.

    Examples
    --------
    >>> modes = mp.decompose(mp.datasets.caith(), n_modes=2)
    >>> fit = mp.local.softmax(modes.f, modes.joint)
    >>> hair = mp.local.class_probabilities(fit, modes.f)
    >>> hair.sel(eye="blue").values.round(2)
    array([0.47, 0.06, 0.31, 0.15, 0.01])
    """
    if not (isinstance(fit, xr.Dataset) and {"coef", "intercept"} <= set(fit)):
        raise TypeError("fit must be a result of mp.local.softmax or mp.local.gaussian_mixture.")
    coef = fit["coef"].transpose(..., *fit["intercept"].dims)
    axis, classes = (Alphabet(str(dim), coef.get_index(dim)) for dim in coef.dims)
    new = read_like(features, axis, "features")
    check_dense("The probabilities", (len(new.values), len(classes)), "Predict in pieces")
    logits = new.values @ coef.values + fit["intercept"].values
    return by_row(normalised_exp(logits), new.rows, classes)


def unknown_task(features: FieldLike, joint: JointLike) -> xr.Dataset:
    """Say how much features of X capture of an attribute of Y that is not known in advance.

    The attribute's information vector is uniform on the sphere (Proposition 27).

    Parameters
    ----------
    features : DataArray, DataFrame, Series or array
        A row for each label of one variable, matched by label. Only their span matters.
    joint : Joint, Modes or table

    Returns
    -------
    Dataset
        ``captured`` is the mean share, ‖ΞᵀB̃‖² / (|Y| − 1). ``optimum`` is that of as many top
        modes, Σσᵢ² / (|Y| − 1), and ``efficiency`` is their ratio. All three are exact.

    Examples
    --------
    >>> is_dark = {"blue": 0, "light": 0, "medium": 0, "dark": 1}
    >>> round(mp.local.unknown_task(is_dark, mp.datasets.caith()).efficiency.item(), 2)
    0.83
    """
    examples = read_examples(features, table := as_crosstab(joint, "The unknown task"))
    moments = moments_of(examples.rows, examples.table)
    best = _h_score_bound(examples, moments, joint)
    if moments.h_score > _LEAST_CLAIMED * best:
        _check_score(examples, moments, "What the features capture")
    else:
        check_all_modes(table, "What there is to capture")
    return task_dataset(2 * moments.h_score, 2 * best, int(np.count_nonzero(moments.py)) - 1)


def task_dataset(captured: float, best: float, n_directions: int) -> xr.Dataset:
    """Label the Σσ² of some features and of as many top modes, as means over the directions."""
    return dataset(
        scalar(captured / n_directions, "captured", "mean share captured"),
        scalar(best / n_directions, "optimum", "mean share captured by the top modes"),
        scalar(min(captured / best, 1.0) if best else np.nan, "efficiency", "share of the optimum"),
    )


def by_row(probabilities: np.ndarray, rows: Rows, classes: Alphabet) -> xr.DataArray:
    """Label class probabilities, of shape (rows, classes), like the features that they are for."""
    frame = frame_of(rows).drop_vars(classes.name, errors="ignore")  # the rows' true classes
    classes = classes.renamed_to_avoid({*frame.dims, *frame.coords}, "y")
    return on_frame(probabilities, frame, [classes], "probability", "probability of the class")


def _linear_arrays(linear: Logits, examples: Examples) -> tuple[xr.DataArray, xr.DataArray]:
    axes = examples.features, examples.classes
    coef = labelled(linear.coef, axes, "coef", "softmax weight", "1/feature")
    return coef, labelled(linear.intercept, axes[1:], "intercept", "softmax bias")


def _check_score(examples: Examples, moments: ClassMoments, what: str) -> None:
    if examples.joint is not None and chance_of_table(examples.joint) is None:
        return
    ranks = moments.whitening.rank, int(np.count_nonzero(moments.py)) - 1
    # Features may stand for labels, so any record may be a cell of its own.
    n_cells = np.inf if examples.joint is None else cells_of_table(examples.joint)
    if chance := Chance.of(examples.sample, examples.table.total, *ranks, n_cells=n_cells):
        chance.check_inertia(what, 2 * moments.h_score)


def _h_score_bound(examples: Examples, moments: ClassMoments, source: Any) -> float:
    n_features = min(moments.whitening.rank, int(np.count_nonzero(moments.py)) - 1)
    if examples.joint is None or n_features == 0:
        return n_features / 2  # every σ is at most 1
    if n_features >= examples.table.most_modes:
        return max(Cdm(examples.joint.table).total_inertia() / 2, moments.h_score)
    fit = fit_behind(source)
    if not fit or fit.n_modes < n_features or any(s.regularize or s.formula for s in fit.sides):
        fit = plain_modes(examples.joint, n_features)
    return max(float(np.sum(fit.sigma[:n_features] ** 2)) / 2, moments.h_score)
