"""A fit's estimates and their intervals, as one table."""

from functools import partial
from typing import Any

import pandas as pd
import xarray as xr

from ..inference.tidy import tabulate_intervals
from ..methods.layers.result import Layers
from ..methods.layers.tools import tabulate_layers
from ..methods.registry import method_of
from ..methods.result import Result, fit_of


def interval_table(fit: Result[Any], draws: xr.Dataset, *, prob: float = 0.9) -> pd.DataFrame:
    """Return a row for each strength and each value of a feature, with its interval.

    Parameters
    ----------
    fit : Modes, Layers, CCA, ManyModes, ACE, VectorModes or ViewModes
    draws : Dataset
        From `modalprob.bootstrap` or `modalprob.posterior` of `fit`.
    prob : float

    Returns
    -------
    DataFrame
        ``quantity``, ``variable``, ``label`` and ``mode`` say what a row is. The quantities are
        "sigma" or "inertia", "feature" in standard coordinates, and a CCA's "weight" and "pattern".
        An additive fit has "sigma", "importance", "term", "gap", and "g" for its target. Then come
        the fit's ``estimate``, its standard error ``se``, the interval's ``lower`` and ``upper``
        ends, and whether the mode's intervals are ``reliable``. Labels without records and empty
        cells are left out. A curve is given at quantiles of its variable. Layers have a further
        column in front, named after them.

    Examples
    --------
    >>> modes = mp.decompose(mp.datasets.caith(), n_modes=1)
    >>> table = mp.uncertainty.interval_table(modes, mp.bootstrap(modes))
    >>> table.round(2).head(3)
      quantity variable  label  mode  estimate    se  lower  upper  reliable
    0    sigma     None   None     1      0.45  0.01   0.43   0.46      True
    1  feature      eye   blue     1     -0.90  0.07  -1.01  -0.78      True
    2  feature      eye  light     1     -0.99  0.04  -1.04  -0.92      True
    """
    if isinstance(fit, Layers):
        return tabulate_layers(partial(interval_table, prob=prob), fit_of(fit), draws)
    if not isinstance(fit, Result) or (kind := method_of(fit).inference) is None:
        kinds = "Modes, Layers, a CCA, ManyModes, ACE or the modes of vectors"
        raise TypeError(f"fit must be {kinds}; got {type(fit).__name__}.")
    return tabulate_intervals(kind.estimates(fit_of(fit), draws), draws, prob)
