"""Set a fit's estimates beside their intervals, in one table."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr

from ..fit.draws import drawn_strengths
from ..fit.pipeline import Fit
from ..fit.regions import interval_of, note_of
from ..fit.sides import Side


class DrawnEstimate(NamedTuple):
    """What is estimated of one `variable`: its `values` over (label, mode), and those `drawn`."""

    name: str
    variable: Any
    labels: list[Any]
    values: np.ndarray
    drawn: xr.DataArray

    @classmethod
    def of_strengths(cls, fit: Fit[Any], draws: xr.Dataset) -> Self:
        """Describe σ, or the inertias of many variables."""
        return cls(fit.strength_name, None, [None], fit.estimate[None], drawn_strengths(fit, draws))

    @classmethod
    def of_features(cls, variable: Any, side: Side, drawn: xr.DataArray) -> Self:
        """Describe a variable's features, at the labels that have records."""
        values = np.where(side.marginal[:, None] > 0, side.features, np.nan)
        return cls("feature", variable, side.alphabet.labels.to_list(), values, drawn)

    @property
    def modes(self) -> list[int]:
        """The positions of the modes that were drawn."""
        return list(range(self.drawn.sizes["mode"]))


def tabulate_intervals(
    estimates: Iterable[DrawnEstimate], draws: xr.Dataset, prob: float
) -> pd.DataFrame:
    """Return a row for each value of the estimates that is not NaN."""
    table = pd.concat([_rows(estimate, prob) for estimate in estimates], ignore_index=True)
    table["reliable"] = note_of(draws, "reliable").astype(bool)[table["mode"] - 1]
    return table


def _rows(estimate: DrawnEstimate, prob: float) -> pd.DataFrame:
    quantity, variable, labels, values, drawn = estimate
    k = drawn.sizes["mode"]
    bounds = interval_of(drawn, prob).values.reshape(-1, k, 2)
    errors = drawn.values.std(axis=(0, 1), ddof=1).reshape(-1, k)
    table = pd.DataFrame(
        {
            "quantity": quantity,
            "variable": pd.Series([variable] * (k * len(labels)), dtype=object),
            "label": pd.Series(labels * k, dtype=object),
            "mode": np.arange(1, k + 1).repeat(len(labels)),
            "estimate": values[:, :k].T.ravel(),
            "se": errors.T.ravel(),
            "lower": bounds[..., 0].T.ravel(),
            "upper": bounds[..., 1].T.ravel(),
        }
    )
    return table.dropna(subset="estimate")
