"""Read ``lags=``: at lag k, x at step t + k is paired with y at step t."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...core.containers import index_of_records
from ...core.messages import listing, quote
from ...labels.days import as_timeline

LAG_DIM = "lag"
# Months differ by a tenth, and a missing step doubles the distance.
_MOST_STEP_RATIO = 1.5
_TIME_INDEXES = pd.DatetimeIndex, pd.TimedeltaIndex, pd.PeriodIndex


def read_lags(lags: Any, dim: Hashable, n_steps: int) -> xr.DataArray:
    """Return the lags along their dimension, or a scalar zero if there are none."""
    if lags is None:
        return xr.DataArray(0)
    if isinstance(lags, range):  # its ends are checked before it takes any memory
        _check_lengths(np.array([*lags[:1], *lags[1:][-1:]], object), dim, n_steps)
    values = np.atleast_1d(lags)
    if not values.size:
        raise ValueError("lags= is empty. Give at least one lag, or None.")
    if values.ndim > 1 or values.dtype.kind not in "iu":
        raise TypeError(
            f"lags= must be whole numbers of steps, such as range(13); got {listing(values, 3)}."
        )
    _check_lengths(values, dim, n_steps)
    index = pd.Index(values.astype(np.int64))
    if index.has_duplicates:
        raise ValueError(f"lags= repeats {listing(index[index.duplicated()].unique())}.")
    attrs = {"long_name": "steps by which y leads x", "units": "1"}
    return xr.DataArray(index.to_numpy(copy=True), {LAG_DIM: (LAG_DIM, index, attrs)}, LAG_DIM)


def _check_lengths(lags: np.ndarray, dim: Hashable, n_steps: int) -> None:
    """Raise if a lag is as long as the series."""
    if (too_long := lags[(lags >= n_steps) | (lags <= -n_steps)]).size:
        raise ValueError(
            f"lags= has {listing(too_long)}, but there are only {n_steps:,} steps along {dim!r}."
        )


def index_of_times(*given: Any) -> pd.Index | None:
    """Return the time index of pandas input, unless an xarray input supplies the coordinate."""
    if any(isinstance(data, xr.DataArray | xr.Dataset) for data in given):
        return None
    found = (as_timeline(index) for index in map(index_of_records, given) if index is not None)
    return next((times for times in found if times is not None), None)


def are_times(index: pd.Index | None) -> bool:
    """Say whether an index holds times in order."""
    times = None if index is None else as_timeline(index)
    return times is not None and times.is_monotonic_increasing


def describe_uneven_steps(index: pd.Index | None) -> str | None:
    """Describe the first uneven step of the times, where a lag is not a fixed duration."""
    if index is None or len(index) < 2:
        return None
    index = index if (times := as_timeline(index)) is None else times
    if isinstance(index, (xr.CFTimeIndex, *_TIME_INDEXES)):
        steps = np.diff(index.asi8)
    elif index.dtype.kind in "iuf":
        steps = np.diff(index.to_numpy(float))
    else:
        return None
    shortest = steps.min(initial=steps.max(), where=steps > 0)
    is_odd = (steps <= 0) | (steps > _MOST_STEP_RATIO * shortest)
    if not is_odd.any():
        return None
    before, after = index[is_odd.argmax() :][:2]
    name = "the index" if index.name is None else quote(index.name)
    return (
        f"lags= counts steps, but {name} does not rise evenly: {quote(after)} follows "
        f"{quote(before)}. Sort it, and fill the missing steps with NaN by reindex or resample."
    )
