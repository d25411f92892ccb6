"""Measure every cell of aligned inputs, and label the results."""

import math
from typing import Any

import numpy as np
import xarray as xr

from ..bases.distribution import default_bins
from ..core.options import n_threads
from ..inputs.columns import describe_position
from ..labels.alphabet import mode_axis
from .cells import Cells, InfiniteValues, Job, measure
from .doubts import Doubts, infinite_values
from .inputs import PAIR_DIMS, Inputs

_DESCRIPTIONS = {
    "sigma": ("maximal correlation", "1"),
    "information": ("mutual information", "nat"),
    "n": ("number of complete pairs", "1"),
    "p_value": ("permutation p-value of σ₁", "1"),
    "noise_floor": ("95th percentile of σ₁ under permutation", "1"),
    "block": ("length of the permuted blocks", "1"),
    "score": ("maximal correlation, corrected for its noise floor", "1"),
}


def measure_map(inputs: Inputs, doubts: Doubts, *, n_modes: int, **options: Any) -> xr.Dataset:
    """Return the fields of `Cells`. Lazy chunks give their own warnings, when computed."""
    x, y, weights, dims, names = inputs
    is_ranking = options.get("ranking_seed") is not None
    is_symmetric = options.get("permutations") is None and not is_ranking
    if x.values.size < y.values.size and is_symmetric:
        x, y = y, x  # a lone series is binned only once as y
    threads, found = (1, None) if inputs.is_lazy else (n_threads(), doubts)
    try:
        arrays = xr.apply_ufunc(
            measure,
            *(x.values, y.values, x.rule, y.rule, x.number, y.number, *weights),
            kwargs={"job": Job(names, len(dims), n_modes, threads, found, **options)},
            input_core_dims=[dims, dims, [], [], [], [], *([dims] * len(weights))],
            output_core_dims=[["mode"], *[[]] * (len(Cells._fields) - 1)],
            dask="parallelized",
            output_dtypes=[float] * len(Cells._fields),
            dask_gufunc_kwargs={"output_sizes": {"mode": n_modes}},
            keep_attrs="override",  # for the coordinates; the results get attributes of their own
        )
    except InfiniteValues as error:
        raise ValueError(_locate_infinite(inputs, error.args[1])) from None

    by_name = dict(zip(Cells._fields, arrays, strict=True))
    if not is_ranking:  # a plain map may have a coordinate of that name
        del by_name["score"]
    result = xr.Dataset(by_name | {"n": by_name["n"].astype(np.int64)})
    for name in by_name:
        long_name, units = _DESCRIPTIONS[name]
        result[name].attrs = {"long_name": long_name, "units": units}
    n = math.prod(x.values.sizes[name] for name in dims)
    floor = min(2 * np.sqrt((default_bins(n) - 1) / n), 1)
    result["sigma"].attrs["comment"] = (
        f"Independent series of {n:,} floats give up to about {floor:.2f} with the default bins; "
        "more with autocorrelation, more bins or gaps. mp.dependence(permutations=...) tests it."
    )
    if not inputs.is_lazy:
        _note_incomplete(inputs, result["n"].values, doubts)
    order = dict.fromkeys([*inputs.x.values.dims, *inputs.y.values.dims, ..., "mode"])
    result = result.transpose(*(name for name in order if name not in dims))
    return result.assign_coords(mode_axis(n_modes).coords)


def _locate_infinite(inputs: Inputs, number: int) -> str:
    if inputs.x.number.ndim:
        values = inputs.x.values.isel({PAIR_DIMS[0]: number}, drop=True)
    else:
        values = (inputs.x, inputs.y)[number].values
    where = describe_position(values, np.argmax(np.isinf(values.values)))
    return infinite_values(inputs.names[number], f", the first at {where}")


def _note_incomplete(inputs: Inputs, n_complete: np.ndarray, doubts: Doubts) -> None:
    """Name the columns whose gaps cost a pair most of its records. In a grid, gaps are usual."""
    x, y, weights, dims, names = inputs
    if len(dims) > 1 or n_complete.ndim > x.number.ndim + y.number.ndim:
        return
    if names[0] in doubts.unusable:  # a ranked column that was not measured at all
        return
    is_counted = weights[0] > 0 if weights else xr.DataArray(True)
    half = (is_counted.sum().item() if weights else x.values.sizes[dims[0]]) / 2
    if (is_short := n_complete < half).any():
        columns = [x] if x.number.ndim else [x, y]
        n_present = np.hstack([(c.values.notnull() & is_counted).sum(dims) for c in columns])
        is_sparse = n_present < half
        # Where neither of a pair has so many gaps alone, both are to blame.
        is_joint = is_short & ~is_sparse[:, None] & ~is_sparse
        if not x.number.ndim:
            np.fill_diagonal(is_joint, False)
        doubts.incomplete += [names[i] for i in np.flatnonzero(is_sparse | is_joint.any(axis=1))]
