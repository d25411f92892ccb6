"""How the inertia is shared among the modes and the symbols."""

import numpy as np
import pandas as pd

from ..core.arrays import ratio
from ..fit.modes import ZERO_SIGMA, ModesFit


def squared_correlations(fit: ModesFit, axis: int) -> np.ndarray:
    """Return each mode's share of each symbol's inertia, over (symbol, mode)."""
    side, inertias = fit.sides[axis], fit.inertias[axis]
    inertias = np.where(inertias > ZERO_SIGMA**2 * side.metric, inertias, 0)
    return ratio(side.contributions() * fit.sigma**2, inertias[:, None], np.nan)


def table_of_modes(fit: ModesFit) -> pd.DataFrame:
    """Tabulate the modes."""
    share = fit.inertia_shares(fit.sigma**2)
    columns = {"sigma": fit.sigma, "inertia": fit.sigma**2, "share": share}
    columns |= {"cumulative_share": np.cumsum(share), "tied": fit.tied}
    return pd.DataFrame(columns, pd.RangeIndex(1, fit.n_modes + 1, name="mode"))


def table_of_symbols(fit: ModesFit, axis: int) -> pd.DataFrame:
    """Tabulate the symbols of one variable."""
    side, cos2 = fit.sides[axis], squared_correlations(fit, axis)
    shares = fit.inertia_shares(fit.inertias[axis])
    columns = {"mass": side.marginal, "inertia_share": shares, "quality": cos2.sum(axis=1)}
    principal = side.features * fit.sigma
    parts = {"principal": principal, "contribution": side.contributions(), "cos2": cos2}
    for i in range(fit.n_modes):
        columns |= {f"{name}_{i + 1}": part[:, i] for name, part in parts.items()}
    return pd.DataFrame(columns, side.alphabet.coords.indexes[side.alphabet.name])
