"""Mutual information, and weakening a dependence until the local results hold."""

from typing import Any

import numpy as np
import xarray as xr

from ..core.arguments import as_number
from ..labels.alphabet import labelled, mode_axis
from ..results.joint import Joint
from ..sums.table import Table
from .results import as_joint, as_modes, dataset, rounded_down, scalar, side_by_side


def mutual_information(modes: Any) -> xr.Dataset:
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
    modes = as_modes(modes, "The local mutual information")
    exact = as_joint(modes, "The exact mutual information")._table.mutual_information()
    axes = [mode_axis(modes.n_modes)]
    return dataset(
        *side_by_side(modes.total_inertia / 2, exact, "mutual information"),
        labelled(modes._sigma**2 / 2, axes, "by_mode", "local information of the mode", "nat"),
        scalar(np.sqrt(modes.total_inertia), "epsilon", "size of the dependence, ‖B̃‖"),
    )


def scale_dependence(joint: Any, scale: float) -> Joint:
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
    joint, scale = as_joint(joint, "Scaling the dependence"), as_number("scale", scale)
    joint._check_dense("The scaled table")
    counts = scaled_counts(joint._table.to_dense(), scale)
    return Joint(joint._alphabets, Table.from_dense(counts), joint._sample)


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
