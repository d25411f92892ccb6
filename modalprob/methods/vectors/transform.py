"""The features of new records of a view, less what their controls predict."""

from functools import partial
from typing import Any, get_args

import numpy as np
import xarray as xr

from ...core.arguments import check_choice
from ...core.containers import is_chunked
from ...core.options import check_dense
from ...fit.transform import (
    Unseen,
    apply_to_columns,
    by_record,
    features_of,
    remedy_for,
    subtract_by_record,
)
from ...inputs.chunks import lazy_features
from ...inputs.fields import stack_fitted_variables
from ...inputs.layout import Layout, check_alignment
from ...inputs.variables import Variable
from ...inputs.vectors import read_vector_like
from ...labels.arrays import by_mode
from .fit import VectorFit
from .reading import joined, values_like
from .sides import VectorSide


def features_of_view(fit: VectorFit, view: int, data: Any, given: Any, unseen: Unseen) -> Any:
    """Return the labelled features. What Dask holds stays lazy."""
    check_choice("unseen", unseen, get_args(Unseen))
    side, name = fit.sides[view], "fg"[view] if len(fit.sides) == 2 else "f"
    like = by_mode(np.ones(fit.n_modes), name, f"feature of {fit.recipe.names[view]}")
    if isinstance(side, VectorSide):
        features = _of_vectors(side, data, unseen, like)
    else:
        features = features_of(data, side, unseen, like)
    if fit.controls is None:
        if given is not None:
            raise TypeError("given= is for a fit that has controls.")
        return features
    values = fit.controls.values_in(given, data)
    features = subtract_by_record(features, fit.controls.predicted(view, values, like))
    if not fit.joint:
        return features
    task = partial(_joint_effect, fit.joint[view], fit.controls.variables)
    return subtract_by_record(features, apply_to_columns(task, values, values, like, "{}"))


def mean_over_views(features: dict[str, Any]) -> Any:
    """Average the features of the same records. Those that have one dimension go by its place."""
    first, *_ = features.values()
    if not all(isinstance(own, xr.DataArray) for own in features.values()):
        return sum(features.values()) / len(features)
    for name, own in features.items():
        if own.ndim == first.ndim == 2:
            features[name] = own.rename({own.dims[0]: first.dims[0]})
    check_alignment(features)
    return first.copy(
        data=sum(own.transpose(*first.dims).data for own in features.values()) / len(features)
    )


def _of_vectors(side: VectorSide, data: Any, unseen: Unseen, like: xr.DataArray) -> Any:
    task, grid = partial(_in_memory, side, unseen, like), side.vector.grid
    if not is_chunked(data):
        return task({"data": data})
    if isinstance(data, xr.Dataset):
        data = stack_fitted_variables(data, grid)
    return lazy_features(task, {"data": data}, like, grid.dims)


def _in_memory(side: VectorSide, unseen: Unseen, like: xr.DataArray, given: Any) -> xr.DataArray:
    values, rows = read_vector_like(given["data"], side.vector, remedy_for(unseen))
    check_dense("The transformed records", (len(values), like.size), "Transform them in pieces")
    features = side.at(values)
    if unseen == "nan":
        features[side.vector.with_values(values).has_new_label()] = np.nan
    return by_record(features, rows, like)


def _joint_effect(side: VectorSide, controls: list[Variable], layout: Layout) -> np.ndarray:
    read = [
        control.with_values(layout.spread(role, values_like(column.values, control)))
        for (role, column), control in zip(layout.columns.items(), controls, strict=True)
    ]
    return side.at(joined(read).values)
