"""Score modes on data that they were not fitted to."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..core.arguments import Seed, as_generator, as_integer, as_number
from ..core.arrays import ratio
from ..core.messages import warns_once
from ..core.options import check_dense
from ..fit.modes import ModesFit
from ..fit.sides import Side
from ..fit.tables import TableRecipe, count_table_modes, plain_modes
from ..fit.transform import features_of
from ..inputs.pairs import pair_inputs, read_complete_pairs
from ..inputs.variables import Missing
from ..labels.alphabet import Alphabet, mode_axis
from ..labels.arrays import dataset, labelled, scalar
from ..local.moments import moments_of
from ..results.modes import Modes
from ..results.sources import as_crosstab, as_free_crosstab, modes_fit
from ..solvers.solve import Settings
from ..solvers.whitening import symmetric_inverse_root
from ..sums.crosstab import Crosstab
from .units import read_units


@warns_once
def held_out(modes: Modes, x: Any, y: Any = None, *, weights: Any = None) -> xr.Dataset:
    """Score modes on other records. On sparse data this, and not σ, is their honest strength.

    Parameters
    ----------
    modes : Modes
        With any basis or regularisation.
    x, y : Joint or table; or values for each record
        A label that the fit did not have gets the feature 0.
    weights : array-like, optional
        For records.

    Returns
    -------
    Dataset
        Over ``mode``: the ``correlation`` of fᵢ and gᵢ, and the ``h_score`` of the modes up to i.
        That is Cov(L) − ½Var(L) for L = Σ σ f g, with the variance taken as if x and y were
        independent. It is ½Σσ² on the fitted data, and falls once modes are noise. Regularised
        features are first scaled to fit their own data. ``unseen`` is the share of the records
        with a new label.

    Examples
    --------
    >>> birds = mp.datasets.penguins()
    >>> modes = mp.decompose(birds.species[::2], birds.island[::2])
    >>> scores = mp.uncertainty.held_out(modes, birds.species[1::2], birds.island[1::2])
    >>> scores.correlation.values.round(2)
    array([0.81, 0.46])
    """
    fit = modes_fit(modes)
    test = _test_joint(fit, x, y, weights)
    correlation, h_score = _scores(fit, test)
    rows, columns, values = test.table.cells()
    x_known, y_known = map(_is_known, fit.sides, test.alphabets)
    unseen = values[~(x_known[rows] & y_known[columns])].sum() / test.total
    axes = [mode_axis(modes.n_modes)]
    return dataset(
        labelled(correlation, axes, "correlation", "held-out correlation"),
        labelled(h_score, axes, "h_score", "held-out H-score of the modes so far", "nat"),
        scalar(unseen, "unseen", "share of the records with a new label"),
    )


@warns_once
def cross_validate(
    x: Any,
    y: Any = None,
    *,
    n_modes: int | None = None,
    regularize: Any = (0, 0.3, 1, 3, 10),
    n_folds: int = 5,
    groups: Any = None,
    weights: Any = None,
    missing: Missing = "drop",
    seed: Seed = 0,
) -> xr.Dataset:
    """Choose `n_modes` and `regularize` by the `held_out` H-score.

    Parameters
    ----------
    x, y : Joint or table of counts; or labels for each record
    n_modes : int, optional
        The most modes to try; by default, as for `modalprob.decompose`.
    regularize : float or list of float
        The values to try.
    n_folds : int
    groups : labels, optional
        Records that are not independent, such as one person's, and so stay in one fold.
    weights, missing
        For records; see `modalprob.count`.
    seed : int or Generator

    Returns
    -------
    Dataset
        Over (``regularize``, ``mode``): the folds' mean ``correlation`` and ``h_score``, and the
        standard error ``h_score_se``. The highest score is at ``best_regularize`` and
        ``best_n_modes``, which is 0 if no score is positive.

    Examples
    --------
    >>> scores = mp.uncertainty.cross_validate(mp.datasets.caith(), regularize=0)
    >>> scores.correlation.values.round(1)
    array([[0.4, 0.2, 0. ]])
    """
    if y is None and as_free_crosstab(x, "Cross-validation").sample.weighted:
        raise ValueError("Cross-validation needs records, or a table of whole counts.")
    units = read_units(x, y, groups=groups, strata=None, weights=weights, n=None, missing=missing)
    k = count_table_modes(units.joint, n_modes)
    amounts = list(dict.fromkeys(as_number("regularize", value) for value in np.ravel(regularize)))
    if not amounts:
        raise ValueError("regularize is empty. Pass at least one value to try.")
    n_folds, rng = as_integer("n_folds", n_folds, least=2), as_generator(seed)
    shape = 2, n_folds, len(amounts), k
    check_dense("Cross-validation", shape, "Use fewer folds, modes or values of regularize")
    scores, settings = np.zeros(shape), Settings(tol=1e-3, seed=rng)
    for fold, (fitted, tested) in enumerate(units.folds(n_folds, rng)):
        if not (fitted.any() and tested.any()):
            raise ValueError(f"There are too few records for {n_folds} folds.")
        train, test = units.with_cells(fitted), units.with_cells(tested)
        n_found = min(k, train.table.most_modes)  # a mode that a fold lacks adds nothing
        for i, amount in enumerate(amounts if n_found else []):
            recipe = TableRecipe(n_modes=n_found, settings=settings, regularize=(amount, amount))
            correlation, h_score = _scores(recipe.solve(train), test)
            scores[0, fold, i, :n_found] = np.nan_to_num(correlation)
            scores[1, fold, i] = np.pad(h_score, (0, k - n_found), "edge")

    correlation, h_score = scores.mean(axis=1)
    row, column = np.unravel_index(np.argmax(h_score), h_score.shape)
    axes = Alphabet("regularize", pd.Index(amounts)), mode_axis(k)
    error = scores[1].std(axis=0, ddof=1) / np.sqrt(n_folds)
    return dataset(
        labelled(correlation, axes, "correlation", "held-out correlation"),
        labelled(h_score, axes, "h_score", "held-out H-score of the modes so far", "nat"),
        labelled(error, axes, "h_score_se", "standard error of the H-score", "nat"),
        scalar(amounts[row], "best_regularize", "regularize of the highest score"),
        scalar((column + 1) * (h_score.max() > 0), "best_n_modes", "n_modes of the highest score"),
    )


def feature_quality(modes: Modes, truth: Any) -> xr.Dataset:
    """Measure estimated features against a joint that is known (Section VI-B of the paper).

    Parameters
    ----------
    modes : Modes
    truth : Joint or table
        The features are centred and whitened under its marginals.

    Returns
    -------
    Dataset
        ``loss`` is Σσᵢ² − ‖ΞᵀB̃‖², which is what the features of x miss. ``mismatch`` is
        ‖diag(σ) − E[f gᵀ]‖. Both are 0 for the true modes.

    Examples
    --------
    >>> truth = mp.datasets.caith()
    >>> rough = mp.decompose(truth // 10, n_modes=2)
    >>> round(mp.uncertainty.feature_quality(rough, truth).mismatch.item(), 3)
    0.005
    """
    fit = modes_fit(modes)
    joint = _test_joint(fit, truth, None, None)
    ff, gg, fg = _moments(fit, joint)
    sigma = plain_modes(joint, fit.n_modes).sigma
    sigma = np.pad(sigma, (0, fit.n_modes - len(sigma)))
    captured = 2 * moments_of(_features(fit, joint, 0), joint.table).h_score
    cross = symmetric_inverse_root(ff) @ fg @ symmetric_inverse_root(gg)
    return dataset(
        scalar(max(sigma @ sigma - captured, 0), "loss", "inertia that the features miss"),
        scalar(np.linalg.norm(np.diag(sigma) - cross), "mismatch", "distance of E[f gᵀ] from σ"),
    )


def _test_joint(fit: ModesFit, x: Any, y: Any, weights: Any) -> Crosstab:
    if y is not None:  # each value of a continuous variable is a label here
        joint = Crosstab.of(read_complete_pairs(pair_inputs(x, y, ("categorical",) * 2), weights))
    elif weights is not None:
        raise TypeError("weights= can only be used with records: a table holds its own.")
    else:
        joint = as_crosstab(x, "Scoring")
    joint = joint.transpose() if joint.dims == fit.dims[::-1] else joint
    for side, new in zip(fit.sides, joint.alphabets, strict=True):
        if side.curves is None and (side.alphabet.find(new.labels) < 0).all():
            side.alphabet.require(new.labels)
    return joint


def _is_known(side: Side, new: Alphabet) -> np.ndarray:
    """Say for each new label whether the fit has features for it."""
    if side.curves:
        return np.full(len(new), True)
    positions = side.alphabet.find(new.labels)
    return (positions >= 0) & ((side.marginal[positions] > 0) | (side.formula is not None))


def _features(fit: ModesFit, joint: Crosstab, axis: int) -> np.ndarray:
    return np.nan_to_num(features_of(joint.alphabets[axis].labels, fit.sides[axis], "zero").values)


def _moments(fit: ModesFit, joint: Crosstab) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return Cov(f), Cov(g) and Cov(f, g) under another joint."""
    px, py = joint.marginal(0), joint.marginal(1)
    f, g = _features(fit, joint, 0), _features(fit, joint, 1)
    f, g = f - px @ f, g - py @ g
    return f.T * px @ f, g.T * py @ g, f.T @ (joint.block(0, 1) @ g)


def _scores(fit: ModesFit, test: Crosstab) -> tuple[np.ndarray, np.ndarray]:
    ff, gg, fg = _moments(fit, test)
    fitted: list[np.ndarray] = [np.eye(len(ff))] * 2
    for axis, side in enumerate(fit.sides):
        if side.regularize:
            fitted[axis] = np.cov(side.features.T, aweights=side.marginal, ddof=0).reshape(ff.shape)
    h_score = np.empty(fit.n_modes)
    for k in range(1, fit.n_modes + 1):
        top = slice(k), slice(k)
        core = np.linalg.solve(fitted[0][top], np.diag(fit.sigma[:k]))
        core = np.linalg.solve(fitted[1][top], core.T).T
        h_score[k - 1] = np.sum(core * fg[top]) - np.sum(ff[top] @ core * (core @ gg[top])) / 2
    return ratio(np.diag(fg), np.sqrt(np.diag(ff) * np.diag(gg)), np.nan), h_score
