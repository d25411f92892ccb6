"""Intervals and ellipses from draws."""

from typing import Any

import numpy as np
import xarray as xr

from ..labels.alphabet import axis_of
from ..labels.arrays import dataset
from ..plot.regions import check_draws, ellipse_arrays, interval_of


def intervals(draws: xr.Dataset, *, prob: float = 0.9) -> xr.Dataset:
    """Return equal-tailed intervals. For σ and information they are bias-corrected by default.

    Parameters
    ----------
    draws : Dataset
        From `modalprob.posterior` or `modalprob.bootstrap`.
    prob : float

    Returns
    -------
    Dataset
        ``sigma``, ``f``, ``g`` and ``information``, over ``bound``: "lower" and "upper".

    Examples
    --------
    >>> draws = mp.posterior(mp.datasets.caith(), n_modes=2)
    >>> mp.uncertainty.intervals(draws, prob=0.8).sigma.sel(mode=1).values.round(2)
    array([0.43, 0.46])
    """
    check_draws(draws, variables=())
    bounds = dataset(*(interval_of(array, prob) for array in draws.values()))
    return bounds.assign_attrs(draws.attrs, prob=prob)


def ellipses(
    draws: xr.Dataset, variable: str, *, modes: Any = (1, 2), prob: float = 0.9
) -> xr.Dataset:
    """Return a confidence ellipse for each symbol's principal coordinates on two modes.

    Each has the covariance of the draws, and belongs around the symbol's estimate.

    Parameters
    ----------
    draws : Dataset
        From `modalprob.posterior` or `modalprob.bootstrap`.
    variable : str
        A dimension's name, "x" or "y".
    modes : (int, int)
    prob : float

    Returns
    -------
    Dataset
        The half-axes ``major`` and ``minor``, and the ``angle`` of the first from the first mode.

    Examples
    --------
    The rarest hair colour has the least certain place:

    >>> draws = mp.posterior(mp.datasets.caith(), n_modes=2)
    >>> mp.uncertainty.ellipses(draws, "hair").major.to_series().idxmax()
    'black'
    """
    check_draws(draws)
    dims = str(draws["f"].dims[2]), str(draws["g"].dims[2])
    n_drawn = draws.sizes["mode"]
    if np.shape(modes) != (2,) or not set(modes) <= set(draws["mode"].values):
        raise ValueError(f"modes must be two of those drawn, 1 to {n_drawn}; got {modes}.")
    points = (draws["fg"[axis_of(variable, dims)]] * draws["sigma"]).sel(mode=list(modes))
    return dataset(*ellipse_arrays(points, prob))
