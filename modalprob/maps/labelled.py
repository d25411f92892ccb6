"""Measure every cell of aligned inputs, and label the results."""

import math
from typing import Any

import numpy as np
import xarray as xr

from ..bases.distribution import default_bins
from ..inputs.columns import describe_position
from ..labels.alphabet import mode_axis
from .batches.measure import measure
from .batches.reader import InfiniteValues
from .batches.worker import CellResults, Job
from .reading.doubts import Doubts, infinite_values
from .reading.inputs import PAIR_DIMS, MapInputs, check_free_names
from .reading.lags import LAG_DIM, describe_uneven_steps
from .significance.field import DRAW_DIM

_DESCRIPTIONS = {
    "sigma": ("maximal correlation", "1"),
    "information": ("mutual information", "nat"),
    "n": ("number of complete pairs", "1"),
    "p_value": ("permutation p-value of σ₁", "1"),
    "noise_floor": ("95th percentile of σ₁ under permutation", "1"),
    "block": ("length of the permuted blocks", "1"),
    "score": ("maximal correlation, corrected for its noise floor", "1"),
}
_BIAS_OF_FEATURES = (
    "Independent series give more than zero. mp.dependence(permutations=...) tests it."
)
_BIAS_OF_INFORMATION = (
    "Independent series of n records, with r and c levels, give about (r − 1)(c − 1) / 2n. "
    "Information that is not twice as large is mostly noise."
)
_NO_INFORMATION = (
    "NaN wherever x or y has a spline or linear basis, and under given=: mutual information is "
    "estimated only from a table of labels or bins."
)


def measure_map(
    inputs: MapInputs, doubts: Doubts, *, n_modes: int, lags: xr.DataArray, **options: Any
) -> tuple[xr.Dataset, xr.Variable]:
    """Return the results, and the extremes for the field test. Lazy chunks warn when computed."""
    x, y, _, dims, names, controls, groups = inputs
    is_ranking = options.get("is_ranking", False)
    is_tested = options.get("permutations") is not None
    added = (LAG_DIM,) * lags.ndim + ("q_value", "field_p_value") * is_tested
    for array in inputs.arrays:
        check_free_names("The input", array, dims, added)
    if lags.ndim:
        indexes = (array.indexes[dims[0]] for array in inputs.arrays if dims[0] in array.indexes)
        doubts.add_remark(describe_uneven_steps(next(indexes, None)))
    sides = [x] if x.number.ndim else [x, y]
    job = Job(
        names,
        tuple(basis for variable in (*sides, *controls) for basis in variable.curves),
        tuple(control.rule.item() for control in controls),
        len(dims),
        n_modes,
        None if inputs.is_lazy else doubts,
        groups=groups,
        is_all_pairs=bool(x.number.ndim),
        **options,
    )
    if x.values.size < y.values.size and not (is_tested or is_ranking or lags.ndim):
        x, y = y, x  # a single series is binned only once if it is y
    others = inputs.arrays[2:]
    try:
        *arrays, extremes = xr.apply_ufunc(
            measure,
            # The lags go first, so that the cells of a batch share one.
            *(lags, x.values, y.values, x.rule, y.rule, x.number, y.number, *others),
            kwargs={"job": job},
            input_core_dims=[[], dims, dims, [], [], [], [], *([dims] * len(others))],
            output_core_dims=[["mode"], *[[]] * (len(CellResults._fields) - 1), [DRAW_DIM]],
            dask="parallelized",
            output_dtypes=[float] * (len(CellResults._fields) + 1),
            dask_gufunc_kwargs={"output_sizes": {"mode": n_modes, DRAW_DIM: job.n_extremes}},
            keep_attrs="override",  # for the coordinates; the results get their own
        )
    except InfiniteValues as error:
        raise ValueError(_locate_infinite(inputs, error.args[1])) from None
    while doubts.infinite:
        column = doubts.infinite.pop()
        doubts.unusable[column] = _locate_infinite(inputs, names.index(column))

    by_name = dict(zip(CellResults._fields, arrays, strict=True))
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
    result["information"].attrs["comment"] = _BIAS_OF_INFORMATION
    if any(job.curves) or controls:
        result["sigma"].attrs["comment"] = _BIAS_OF_FEATURES
        result["information"].attrs["comment"] = _NO_INFORMATION
    if controls:
        result["sigma"].attrs["long_name"] = "partial maximal correlation"
        result["sigma"].attrs["given"] = ", ".join(str(n.title) for n in names[-len(controls) :])
    if not (inputs.is_lazy or lags.ndim):
        _note_incomplete(inputs, result["n"].values, doubts)
    order = dict.fromkeys([*inputs.x.values.dims, *inputs.y.values.dims, ..., "mode"])
    result = result.transpose(*(name for name in order if name not in dims))
    if lags.ndim:
        result = result.transpose(..., LAG_DIM, "mode")
    return result.assign_coords(mode_axis(n_modes).coords), _largest(extremes.variable)


def note_unusable_in_pairs(inputs: MapInputs, result: xr.Dataset, doubts: Doubts) -> None:
    """Note the columns that have no σ. Raise if the faults of others leave no pair to measure."""
    names = inputs.names[: inputs.x.number.size]
    sigma = result["sigma"]
    has_sigma = sigma.notnull().any([name for name in sigma.dims if name != PAIR_DIMS[0]]).values
    if doubts.unusable and np.count_nonzero(has_sigma) < 2:
        raise ValueError(f"No pair can be measured. {' '.join(doubts.unusable.values())}")
    for i in np.flatnonzero(~has_sigma).tolist():
        n_complete = result["n"].isel({PAIR_DIMS[0]: i}).values
        doubts.add_without_modes(names[i], n_complete, has_target=False)


def _largest(extremes: xr.Variable) -> xr.Variable:
    """Take the maximum over the chunks. All cells of a chunk hold that chunk's maximum."""
    if not extremes.size:
        return xr.Variable(DRAW_DIM, np.full(extremes.shape[-1], -np.inf))
    firsts = dict.fromkeys(extremes.dims[:-1], slice(1)) if extremes.chunks is None else {}
    return extremes[firsts].max(extremes.dims[:-1], skipna=False)


def _locate_infinite(inputs: MapInputs, number: int) -> str:
    if (from_end := number - len(inputs.names)) >= -len(inputs.controls):
        values = inputs.controls[from_end].values
    elif inputs.x.number.ndim:
        values = inputs.x.values.isel({PAIR_DIMS[0]: number}, drop=True)
    else:
        values = (inputs.x, inputs.y)[number].values
    where = describe_position(values, np.argmax(np.isinf(values.values)))
    return infinite_values(inputs.names[number], f", the first at {where}")


def _note_incomplete(inputs: MapInputs, n_complete: np.ndarray, doubts: Doubts) -> None:
    """Note the columns whose gaps drop most of a pair's records. Grids are not checked."""
    x, y, weights, dims, names, controls, _ = inputs
    if len(dims) > 1 or n_complete.ndim > x.number.ndim + y.number.ndim:
        return
    is_counted = weights[0] > 0 if weights else xr.DataArray(True)
    half = (is_counted.sum().item() if weights else x.values.sizes[dims[0]]) / 2
    if (is_short := n_complete < half).any():
        columns = [x] if x.number.ndim else [x, y]
        n_present = np.hstack([(c.values.notnull() & is_counted).sum(dims) for c in columns])
        is_unusable = np.array([name in doubts.unusable for name in names[: len(n_present)]])
        if is_unusable[0] and not x.number.ndim:  # a ranked column that was not measured at all
            return
        is_sparse = (n_present < half) | is_unusable
        for control in controls:
            if (control.values.notnull() & is_counted).sum() < half:
                doubts.incomplete.append(names[control.number.item()])
                is_short = np.zeros_like(is_short)
        # If neither variable of a pair has that many gaps alone, both are named.
        is_joint = is_short & ~is_sparse[:, None] & ~is_sparse
        if not x.number.ndim:
            np.fill_diagonal(is_joint, False)
        doubts.incomplete += [names[i] for i in np.flatnonzero(is_sparse | is_joint.any(axis=1))]
