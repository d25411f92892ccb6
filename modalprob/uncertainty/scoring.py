"""Score modes on data that they were not fitted to."""

from typing import Any

import numpy as np
import xarray as xr

from ..core.arrays import ratio
from ..core.messages import warns_once
from ..fit.sides import Side
from ..fit.transform import features_of
from ..inputs.pairs import pair_inputs, read_complete_pairs
from ..labels.alphabet import Alphabet, mode_axis
from ..labels.arrays import dataset, labelled, scalar
from ..local.moments import moments_of
from ..methods.pair.fit import ModesFit
from ..methods.pair.result import Modes
from ..methods.pair.sources import as_crosstab, modes_fit
from ..methods.pair.tables import plain_modes
from ..solvers.whitening import symmetric_inverse_root
from ..sums.crosstab import Crosstab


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
    correlation, h_score = scores_on_table(fit, test)
    rows, columns, values = test.table.cells()
    x_known, y_known = map(_is_known, fit.sides, test.alphabets)
    unseen = values[~(x_known[rows] & y_known[columns])].sum() / test.total
    axes = [mode_axis(modes.n_modes)]
    return dataset(
        labelled(correlation, axes, "correlation", "held-out correlation"),
        labelled(h_score, axes, "h_score", "held-out H-score of the modes so far", "nat"),
        scalar(unseen, "unseen", "share of the records with a new label"),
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
    fit.require_no_controls("Scoring")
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


def scores_on_table(fit: ModesFit, test: Crosstab) -> tuple[np.ndarray, np.ndarray]:
    """Return each mode's correlation and H-score under another joint."""
    fitted: list[np.ndarray] = [np.eye(fit.n_modes)] * 2
    for axis, side in enumerate(fit.sides):
        if side.regularize:
            fitted[axis] = np.atleast_2d(np.cov(side.features.T, aweights=side.marginal, ddof=0))
    return scores_of_moments(fit.sigma, fitted, *_moments(fit, test))


def scores_of_moments(
    sigma: np.ndarray, fitted: list[np.ndarray], ff: np.ndarray, gg: np.ndarray, fg: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Do the same from the features' covariances: as they were `fitted`, and on other records."""
    h_score = np.empty(len(sigma))
    for k in range(1, len(sigma) + 1):
        top = slice(k), slice(k)
        core = np.linalg.solve(fitted[0][top], np.diag(sigma[:k]))
        core = np.linalg.solve(fitted[1][top], core.T).T
        h_score[k - 1] = np.sum(core * fg[top]) - np.sum(ff[top] @ core * (core @ gg[top])) / 2
    return ratio(np.diag(fg), np.sqrt(np.diag(ff) * np.diag(gg)), np.nan), h_score
