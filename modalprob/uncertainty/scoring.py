"""Score modes on data that they were not fitted to."""

from typing import Any, cast

import numpy as np
import xarray as xr

from ..core.messages import warns_once
from ..core.types import ColumnLike, ControlsLike, FieldLike, TableLike
from ..inference.protocol import Inference
from ..labels.alphabet import mode_axis
from ..labels.arrays import dataset, scalar
from ..local.moments import moments_of
from ..methods.cca.result import CCA
from ..methods.pair.joint import Joint
from ..methods.pair.result import Modes
from ..methods.pair.scores import covariances_under, features_under, read_test_table
from ..methods.pair.sources import modes_fit
from ..methods.pair.tables import plain_modes
from ..methods.result import Result, fit_of
from ..methods.vectors.result import VectorModes
from ..solvers.whitening import symmetric_inverse_root
from .studies import inference_class


@warns_once
def held_out(
    modes: Modes | CCA | VectorModes,
    x: Joint | TableLike | FieldLike,
    y: FieldLike | None = None,
    *,
    given: ControlsLike | None = None,
    weights: ColumnLike | None = None,
) -> xr.Dataset:
    """Score modes on other records. On sparse data this, and not σ, is their honest strength.

    Parameters
    ----------
    modes : Modes, CCA or VectorModes
        With any basis, penalty or controls.
    x, y : Joint or table; or values for each record
        A label that the fit did not have gets the feature 0. A CCA takes samples of its features.
    given : values, frame or str, optional
        For a fit with controls, those of the same records. The scores are then of what the fitted
        effects of the controls leave of the features. A new label of a control has no effect.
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
    kind = inference_class(modes, "Scoring") if isinstance(modes, Result) else Inference
    if not kind.is_pairwise:
        raise TypeError(
            f"modes must come from mp.decompose or mp.cca; got {type(modes).__name__}. For other "
            "fits, use mp.uncertainty.cross_validate, or the held_out_correlation of many views. "
            "For an additive fit, compare its predict or predict_proba with the new targets."
        )
    fit = fit_of(cast(Result[Any], modes))
    if fit.controls is None and given is not None:
        raise TypeError("given= is for a fit that has controls.")
    scores, unseen = kind.held_out(fit, x, y, given, weights)
    return dataset(
        *scores.labelled([mode_axis(fit.n_modes)]),
        scalar(unseen, "unseen", "share of the records with a new label"),
    )


def feature_quality(modes: Modes, truth: Joint | TableLike) -> xr.Dataset:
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
    fit.require_no_controls("Scoring")
    joint = read_test_table(fit, truth, None, None)
    ff, gg, fg = covariances_under(fit, joint)
    sigma = plain_modes(joint, fit.n_modes).sigma
    sigma = np.pad(sigma, (0, fit.n_modes - len(sigma)))
    captured = 2 * moments_of(features_under(fit, joint, 0), joint.table).h_score
    cross = symmetric_inverse_root(ff) @ fg @ symmetric_inverse_root(gg)
    return dataset(
        scalar(max(sigma @ sigma - captured, 0.0), "loss", "inertia that the features miss"),
        scalar(np.linalg.norm(np.diag(sigma) - cross), "mismatch", "distance of E[f gᵀ] from σ"),
    )
