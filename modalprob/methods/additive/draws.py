"""Name the bootstrap draws of an additive fit, and check that they belong to it."""

import numpy as np
import xarray as xr

from ...fit.regions import check_draws
from .fit import AdditiveFit


def names_of_draws(fit: AdditiveFit) -> list[str]:
    """Name the draws of each predictor's term, and then those of the target's transformation."""
    return [*(f"f_{name}" for name in fit.names), "g"]


def check_drawn(fit: AdditiveFit, draws: xr.Dataset) -> None:
    """Raise if the draws are of another fit."""
    check_draws(draws)
    if not {"importance", *names_of_draws(fit)} <= set(draws.data_vars):
        raise ValueError("The draws are not of this fit: they have other variables.")
    if not np.allclose(draws.attrs.get("estimate", np.nan), fit.sigma, rtol=1e-6, atol=1e-9):
        raise ValueError("The draws are not of this fit: their data, bases or weights differ.")
