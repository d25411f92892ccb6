"""The labels that lie nearest to one label on the map."""

from collections.abc import Hashable
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from ...core.arguments import as_integer, check_choice
from ...core.arrays import ratio
from ...core.messages import quote
from ...fit.sides import Side
from ...labels.arrays import labelled

Metric = Literal["euclidean", "cosine"]
OneLabel: TypeAlias = Hashable | xr.DataArray


def nearest(label: Any, side: Side, sigma: np.ndarray, n: int, metric: Metric) -> xr.DataArray:
    """Rank the other labels of a variable by their distance in principal coordinates."""
    check_choice("metric", metric, ("euclidean", "cosine"))
    n = as_integer("n", n)
    label = label.values[()] if isinstance(label, xr.DataArray) else label
    if pd.api.types.is_list_like(label) and not isinstance(label, tuple):
        raise TypeError("nearest takes one label. Call it once for each.")
    (origin,) = side.alphabet.require(pd.Index([label], tupleize_cols=False))
    if side.marginal[origin] == 0:
        raise ValueError(
            f"{quote(label)} has no records, so it has no coordinates and no neighbours."
        )

    points = side.features * sigma
    if metric == "cosine":
        directions = ratio(points, np.linalg.norm(points, axis=1, keepdims=True))
        distances = np.maximum(1 - directions @ directions[origin], 0)
    else:
        distances = np.linalg.norm(points - points[origin], axis=1)
    others = np.flatnonzero((side.marginal > 0) & (np.arange(len(points)) != origin))
    best = others[np.argsort(distances[others], kind="stable")[:n]]
    long_name = f"{metric} distance from {quote(label)}"
    return labelled(distances[best], [side.alphabet.take(best)], "distance", long_name)
