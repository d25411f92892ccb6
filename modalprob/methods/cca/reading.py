"""Read a CCA's samples, and fit its controls' bases to those that are complete and have weight."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from ...core.containers import as_known, is_chunked, is_dask_frame
from ...fit.sides import GridSide, WhitenedField
from ...fit.transform import field_features
from ...inputs.columns import as_column, read_weights
from ...inputs.controls import coordinate_named, fit_control_bases
from ...inputs.features import Dims, shaped_like
from ...inputs.records import AnySamples, Records
from ...inputs.samples import mark_counted, read_samples, read_samples_in_memory, with_controls
from ...inputs.variables import Input, Variable
from ...labels.grid import Grid
from .controls import ControlColumns
from .fit import CCARecipe


def read_for_fit(
    x: Any,
    y: Any,
    dim: Dims,
    controls: dict[Hashable, Input],
    weights: Any,
    recipe: CCARecipe,
    covariances: tuple[Any, Any],
) -> tuple[AnySamples, CCARecipe]:
    """Read the samples, whose third field has the values of any controls. Wide ones are loaded."""
    inputs, given = list(controls.values()), {name: own.data for name, own in controls.items()}
    variables: Sequence[Variable] = ()
    values: Any = None
    if not controls:
        samples = read_samples(x, y, dim, None, weights)
    elif not is_chunked(x, y):
        loaded = read_samples_in_memory(x, y, dim, weights)
        variables = fit_control_bases(inputs, mark_counted(loaded, weights))
        if is_chunked(values := ControlColumns(variables).read(given)):
            samples = read_samples(x, y, dim, values, weights)
        else:
            samples = with_controls(loaded, values)
    else:
        # Most data has neither gaps nor weights, so a pass to look for them first is spared.
        if weights is None:
            values = ControlColumns(variables := fit_control_bases(inputs, None)).read(given)
        samples = read_samples(x, y, dim, values, weights)
        if weights is not None or _has_gaps(samples):
            grids = [field.grid for field in samples.variables[:2]]
            markers = list(map(_gap_marker, (x, y), grids, (0, 1)))
            variables = fit_control_bases(inputs, _has_weight(weights, [x, y]), markers)
            values = ControlColumns(variables).read(given)
            samples = read_samples(x, y, dim, values, weights)
    recipe = replace(recipe, given=tuple(controls), control_variables=variables)
    is_wide = replace(recipe, covariances=covariances).needs_samples(samples)
    if is_wide and not isinstance(samples, Records):
        x, y, values = (v.compute() if is_chunked(v) else v for v in (x, y, values))
        samples = read_samples(x, y, dim, values, weights)
    return samples, recipe


def _has_gaps(samples: AnySamples) -> bool:
    return any(samples.summary(i).counts[samples.variables[i].grid.used].any() for i in (0, 1))


def _gap_marker(data: Any, grid: Grid, axis: int) -> Input:
    """Return a lazy variable that is NaN for each sample with a gap, and otherwise 0."""
    zeros = np.zeros((len(grid.used), 1))
    side = GridSide(WhitenedField(grid, zeros[:, 0], zeros, zeros), zeros, 0.0)
    feature = field_features(data := as_known(data), side, axis)
    if is_dask_frame(feature):
        marker = feature[1]
    elif isinstance(data, xr.DataArray | xr.Dataset):
        marker = feature.isel(mode=0, drop=True)
    else:
        marker = feature.data[..., 0]
    return Input(marker, "xy"[axis], "xy"[axis], is_checked=False)


def _has_weight(weights: Any, holders: Sequence[Any]) -> Any:
    """Return 1 for each sample that has any weight and 0 for the others, laid out as given."""
    if isinstance(weights, str):
        weights = coordinate_named(weights, holders, "weights")
    if weights is None or is_chunked(weights):
        return None if weights is None else (weights > 0) * 1.0
    values = read_weights(weights := as_known(weights))
    return shaped_like(weights, np.sign(values).reshape(as_column(weights, "weights").shape))
