"""How the inertia is shared among the modes and the symbols."""

import numpy as np
import pandas as pd

from ..fit.sides import Side
from ..sums.cdm import ratio

# A σ below this is rounding error, and nothing may be divided by it.
ZERO_SIGMA = 1e-13


def shares(inertias: np.ndarray, total: float) -> np.ndarray:
    """Divide by the total inertia, giving NaN if there is none."""
    return inertias / (total if total > ZERO_SIGMA**2 else np.nan)


def squared_correlations(side: Side, sigma: np.ndarray, inertias: np.ndarray) -> np.ndarray:
    """Return each mode's share of the symbols' `inertias`, over (symbol, mode)."""
    inertias = np.where(inertias > ZERO_SIGMA**2 * side.metric, inertias, 0)
    return ratio(side.contributions() * sigma**2, inertias[:, None], np.nan)


def by_mode(sigma: np.ndarray, tied: np.ndarray, total: float) -> pd.DataFrame:
    """Tabulate the modes."""
    share = shares(sigma**2, total)
    columns = {
        "sigma": sigma,
        "inertia": sigma**2,
        "share": share,
        "cumulative_share": np.cumsum(share),
        "tied": tied,
    }
    return pd.DataFrame(columns, pd.RangeIndex(1, len(sigma) + 1, name="mode"))


def by_symbol(side: Side, sigma: np.ndarray, inertias: np.ndarray, total: float) -> pd.DataFrame:
    """Tabulate the symbols of one variable."""
    fit = squared_correlations(side, sigma, inertias)
    columns = {
        "mass": side.marginal,
        "inertia_share": shares(inertias, total),
        "quality": fit.sum(axis=1),
    }
    parts = {"principal": side.features * sigma, "contribution": side.contributions(), "cos2": fit}
    for i in range(len(sigma)):
        columns |= {f"{name}_{i + 1}": part[:, i] for name, part in parts.items()}
    return pd.DataFrame(columns, side.alphabet.coords.indexes[side.alphabet.name])
