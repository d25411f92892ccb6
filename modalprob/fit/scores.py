"""Add up the features of a record's variables."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from ..core.arguments import check_choice
from ..core.lazy import is_chunked
from ..core.messages import listing, quote
from ..core.options import check_dense
from ..inputs.chunks import lazy_features
from ..inputs.features import rows_like
from ..inputs.frames import columns_of
from ..inputs.layout import Layout
from .sides import Side
from .transform import Unseen, by_record, features_of_values


def sum_of_features(
    data: Any, sides: Mapping[Hashable, Side], unseen: Unseen, missing: float, like: xr.DataArray
) -> Any:
    """Return Σ f(x) over the variables that have `sides`, with `missing` for an f that is NaN.

    `like` holds a factor for each mode, and the result's name and attributes.
    """
    check_choice("unseen", unseen, ("raise", "zero", "nan"))
    given = columns_of(data)
    if lacking := [name for name in sides if name not in given]:
        raise ValueError(
            f"The data lacks {listing(lacking)}, which the fit had; it has {listing(list(given))}."
        )
    given, task = {name: given[name] for name in sides}, partial(_sum, sides, unseen, missing, like)
    return lazy_features(task, given, like) if is_chunked(*given.values()) else task(given)


def _sum(
    sides: Mapping[Hashable, Side], unseen: Unseen, missing: float, like: xr.DataArray, given: Any
) -> xr.DataArray:
    layout = Layout({f"variable {quote(name)}": given[name] for name in sides})
    n_modes = next(iter(sides.values())).features.shape[1]
    check_dense("The transformed records", (*layout.shape, n_modes), "Transform them in pieces")

    sums = np.zeros((n_modes, int(np.prod(layout.shape))))
    for (role, column), side in zip(layout.columns.items(), sides.values(), strict=True):
        used = np.flatnonzero(side.features.any(axis=0))  # of pairs, most modes are other pairs'
        if len(used):
            features = features_of_values(column.values, _with_modes(side, used), unseen)
            features[np.isnan(features[:, 0])] = missing
            for mode, feature in zip(used, features.T, strict=True):
                sums[mode] += layout.spread(role, feature)
    return by_record(sums.T, rows_like(layout.template(), layout.shape), like)


def _with_modes(side: Side, modes: np.ndarray) -> Side:
    formula = side.formula and replace(side.formula, coef=side.formula.coef[:, modes])
    return replace(side, features=side.features[:, modes], formula=formula)
