"""Mutual information, and weakening a dependence until the local results hold."""

from dataclasses import replace

import numpy as np
import xarray as xr

from ..core.arguments import as_number
from ..core.options import check_dense
from ..labels.alphabet import mode_axis
from ..labels.arrays import dataset, labelled, scalar
from ..methods.pair.chance import check_all_modes
from ..methods.pair.joint import Joint
from ..methods.pair.sources import as_crosstab, as_plain_fit
from ..sums.table import Table
from .results import rounded_down, side_by_side
from .types import JointLike


def mutual_information(modes: JointLike) -> xr.Dataset:
    """Set the local mutual information, ½Σσᵢ², beside the exact one.

    Parameters
    ----------
    modes : Modes, Joint or table

    Returns
    -------
    Dataset
        ``exact`` and ``local``, both from the whole table, with their ``relative_gap`` and whether
        the local form ``applies``. ``by_mode`` is ½σᵢ² for the kept modes. X and Y are ε-dependent
        for every ε from ``epsilon`` = ‖B̃‖_F upwards.

    Examples
    --------
    >>> info = mp.local.mutual_information(mp.datasets.caith())
    >>> round(info.exact.item(), 4), round(info.local.item(), 4), info.applies.item()
    (0.1131, 0.1151, True)
    """
    fit = as_plain_fit(modes, "The local mutual information")
    exact = fit.require_joint("The exact mutual information").table.mutual_information()
    check_all_modes(fit, "The mutual information")
    axes = [mode_axis(fit.n_modes)]
    return dataset(
        *side_by_side(fit.total_inertia / 2, exact, "mutual information"),
        labelled(fit.sigma**2 / 2, axes, "by_mode", "local information of the mode", "nat"),
        scalar(np.sqrt(fit.total_inertia), "epsilon", "size of the dependence, ‖B̃‖"),
    )


def scale_dependence(joint: JointLike, scale: float) -> Joint:
    """Return PxPy + scale × (P − PxPy), which has the same features and `scale` times every σ.

    Parameters
    ----------
    joint : Joint, Modes or table
    scale : float
        0 gives independence. It may pass 1 for as long as no cell turns negative.

    Returns
    -------
    Joint
        Of expected counts, with the same marginals and number of records.

    Examples
    --------
    >>> weak = mp.local.scale_dependence(mp.datasets.caith(), 0.1)
    >>> mp.decompose(weak).sigma.values.round(4)
    array([0.0446, 0.0173, 0.0029])
    """
    sums, scale = as_crosstab(joint, "Scaling the dependence"), as_number("scale", scale)
    check_dense("The scaled table", (4, *sums.table.shape), "Prune rare labels")
    counts = scaled_counts(sums.table.to_dense(), scale)
    return Joint(replace(sums, table=Table.from_dense(counts)))


def scaled_counts(counts: np.ndarray, scale: float) -> np.ndarray:
    """Scale the dependence of a dense table."""
    independent = np.outer(counts.sum(axis=1), counts.sum(axis=0) / counts.sum())
    shortfall = np.max(1 - counts[independent > 0] / independent[independent > 0])
    if scale * shortfall > 1 + 1e-12:
        raise ValueError(
            f"A scale of {scale:g} would make a cell negative. It can be at most "
            f"{rounded_down(1 / shortfall)}."
        )
    return np.maximum(scale * counts + (1 - scale) * independent, 0)
