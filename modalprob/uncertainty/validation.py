"""Cross-validation: fit on some of the units, and score the modes on the others."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..core.arguments import Seed, as_generator, as_integer, as_n_modes, as_number
from ..core.messages import ApproximationWarning, warn, warns_once
from ..core.options import check_dense
from ..core.types import ColumnLike, ColumnOrName, RecordsLike
from ..inference.design import Lonely, Sampling
from ..inference.folds import LEAST_CLAIMED, NEEDS_COUNTS, Scores
from ..inference.protocol import Inference
from ..inputs.variables import Missing
from ..labels.alphabet import Alphabet, mode_axis
from ..labels.arrays import dataset, labelled, scalar
from ..methods.layers.tools import for_each_layer, in_own_order
from ..methods.pair.joint import Joint
from ..methods.pair.rereading import has_survey_records
from ..methods.pair.sources import as_crosstab, fit_behind
from ..methods.result import Result
from .studies import Subject, read_inference

_USUAL_AMOUNTS = (0, 0.3, 1, 3, 10)
# The long name and the units of each score of a predicted target.
_OF_TARGET = {
    "r_squared": ("R², on the target's own scale", "1"),
    "log_loss": ("log loss", "nat"),
    "baseline_log_loss": ("log loss of the classes' shares alone", "nat"),
    "accuracy": ("accuracy", "1"),
}


@warns_once
@for_each_layer
@in_own_order
def cross_validate(
    x: Subject,
    y: ColumnLike | None = None,
    *,
    n_modes: int | None = None,
    regularize: float | Collection[float] | None = _USUAL_AMOUNTS,
    ridge: float | Collection[float] | None = None,
    n_folds: int = 5,
    groups: ColumnOrName | None = None,
    strata: ColumnOrName | None = None,
    weights: ColumnOrName | None = None,
    block: int | None = None,
    lonely: Lonely = "raise",
    data: RecordsLike | Joint | None = None,
    missing: Missing = "drop",
    seed: Seed = 0,
) -> xr.Dataset:
    """Choose `n_modes` and a penalty by the `held_out` H-score.

    Each fold places its own knots and, for ``ridge="cv"``, chooses its own ridge. An additive fit
    chooses its own smoothness and its own pairs in each.

    Parameters
    ----------
    x, y : Modes, Layers, CCA, ManyModes, ACE, Joint or table of counts; or values for each record
    n_modes : int, optional
        The most modes to try. For a table, the default is that of `modalprob.decompose`, and
        otherwise the fit's own number.
    regularize : float or list of float
        The values to try, if there are two variables and one has labels that can be shrunk. None
        keeps the fit's own.
    ridge : float or list of float, optional
        The values to try, for a CCA. By default, its own.
    n_folds : int
    groups : labels, optional
        Records that are not independent, such as one person's, and so stay in one fold. For a
        table, the name of the dimension that was sampled. A held-out row is then placed by its side
        information, or else by half of its columns, and is scored on the others.
    strata : labels, optional
        Each stratum's groups or blocks are shared evenly among the folds.
    block : int, optional
        For a series: the folds are runs of it, and this many steps on either side are not fitted.
    weights, lonely, data, missing
        See `modalprob.bootstrap`.
    seed : int or Generator

    Returns
    -------
    Dataset
        Over ``mode``, and ``regularize`` or ``ridge`` if they were tried: the folds' mean
        ``correlation`` and ``h_score``, and the standard error ``h_score_se``. The highest score
        is at ``best_n_modes``, which is 0 if no score is positive, and at ``best_regularize`` or
        ``best_ridge``. For many variables, both scores are averages over their pairs. An additive
        fit of a quantity also has ``r_squared`` on the target's own scale, and one of classes has
        ``accuracy``, ``log_loss``, and the ``baseline_log_loss`` of predicting without any column.
        Each comes with a standard error, such as ``log_loss_se``.

    Warns
    -----
    ApproximationWarning
        If the records are an autocorrelated series with a time index and no `block`, if they
        drift, or if they have too few independent spells for the correlation to mean much.

    Examples
    --------
    >>> scores = mp.uncertainty.cross_validate(mp.datasets.caith(), regularize=0)
    >>> scores.correlation.values.round(1)
    array([[0.4, 0.2, 0. ]])
    """
    sampling, rng = Sampling(weights, groups, strata, block, lonely), as_generator(seed)
    if y is None and data is None and not sampling.given:
        _require_whole_counts(x)
    inference = read_inference("Cross-validation", x, y, sampling, data=data, missing=missing)
    n_folds = as_integer("n_folds", n_folds, least=2)
    name, amounts = _read_penalties(inference, regularize, ridge)
    k = inference.count_modes(as_n_modes(n_modes))
    shape = 2, n_folds, len(amounts) or 1, k
    check_dense("Cross-validation", shape, "Use fewer folds, modes or values of regularize")
    changes = [{name: (amount, amount)} for amount in amounts]
    scores, of_targets = np.zeros(shape), []
    for fold, found in enumerate(inference.cross_validate(changes, k, n_folds, rng)):
        for i, (correlation, h_score, of_target) in enumerate(found):
            # A mode that a fold lacks adds nothing.
            scores[0, fold, i, : len(correlation)] = np.nan_to_num(correlation)
            scores[1, fold, i] = np.pad(h_score, (0, k - len(h_score)), "edge")
            of_targets += [] if of_target is None else [of_target]
    inference.check_design()
    best = scores[0, ..., 0].mean(axis=0).max()
    if best > LEAST_CLAIMED and (reason := inference.autocorrelation_warning(held_out=best)):
        warn(f"The held-out scores may be too high, since {reason}.", ApproximationWarning)
    return _label_scores(scores, of_targets, name, amounts).assign_attrs(inference.study.attrs)


def _require_whole_counts(source: Any) -> None:
    if (fit := fit_behind(source)) is not None:
        table = None if has_survey_records(fit) or fit.recipe.has_sampled_rows else fit.crosstab
    else:
        table = None if isinstance(source, Result) else as_crosstab(source, "Cross-validation")
    if table is not None and table.sample.weighted:
        raise ValueError(NEEDS_COUNTS)


def _read_penalties(inference: Inference, regularize: Any, ridge: Any) -> tuple[str, list[float]]:
    """Return the name of the penalty that varies, and its values; none if the fit's own stays."""
    if ridge is not None and inference.penalty != "ridge":
        raise TypeError("ridge= is for a CCA.")
    name = inference.penalty or "ridge"
    values = regularize if name == "regularize" else ridge
    if name == "ridge" and regularize is not None and regularize is not _USUAL_AMOUNTS:
        inference.regularised(float(np.max(regularize, initial=0)))  # raises unless it is 0
    if values is None:
        return name, []
    if not (amounts := [as_number(name, value) for value in np.ravel(values).tolist()]):
        raise ValueError(f"{name} is empty. Pass at least one value to try.")
    return name, list(dict.fromkeys(amounts))


def _label_scores(
    scores: np.ndarray, of_targets: list[dict[str, float]], name: str, amounts: list[float]
) -> xr.Dataset:
    mean = Scores(*scores.mean(axis=1))
    # With all modes the penalty changes nothing, so the first of equal scores is taken.
    is_best = np.isclose(mean.h_score, best := mean.h_score.max(), rtol=1e-9, atol=0)
    row, column = np.unravel_index(np.argmax(is_best), is_best.shape)
    axes = Alphabet(name, pd.Index(amounts or [0.0])), mode_axis(scores.shape[-1])
    arrays = [
        *mean.labelled(axes),
        labelled(_error(scores[1]), axes, "h_score_se", "standard error of the H-score", "nat"),
        scalar(axes[0].labels[row], f"best_{name}", f"{name} of the highest score"),
        scalar((column + 1) * (best > 0), "best_n_modes", "n_modes of the highest score"),
    ]
    for key, by_fold in pd.DataFrame(of_targets).items():
        title, units = _OF_TARGET[key]
        arrays += [
            scalar(by_fold.mean(), key, f"held-out {title}", units),
            scalar(_error(by_fold.to_numpy()), f"{key}_se", f"standard error of {title}", units),
        ]
    result = dataset(*arrays)
    return result if amounts else result.squeeze(name, drop=True).drop_vars(f"best_{name}")


def _error(by_fold: Any) -> np.ndarray:
    return np.std(by_fold, axis=0, ddof=1) / np.sqrt(len(by_fold))
