"""Dates and durations as quantities, which are days: since 1970 in UTC, for dates."""

from typing import Any

import numpy as np
import pandas as pd

_MICROSECONDS_PER_DAY = 86_400e6


def to_days(times: pd.Index) -> np.ndarray:
    """Return the days, with NaN for a missing time."""
    ticks_per_day = pd.Timedelta(days=1) / pd.Timedelta(1, times.unit)
    return np.where(times.isna(), np.nan, times.array.view("i8") / ticks_per_day)


def as_days(points: Any) -> np.ndarray:
    """Read the points of a basis: numbers as they are, and dates or durations as days."""
    values = np.asarray(points)
    kind = pd.api.types.infer_dtype(values) if values.ndim == 1 else ""
    if kind == "period":
        return to_days(pd.PeriodIndex(values).to_timestamp())
    if kind.startswith("date"):
        return to_days(pd.to_datetime(values, utc=True))
    if kind.startswith("timedelta"):
        return to_days(pd.to_timedelta(values))
    return values.astype(float)


def from_days(days: np.ndarray, like: pd.Index) -> pd.Index:
    """Undo `to_days`, to the microsecond, for times of the same kind and zone as `like`."""
    microseconds = np.rint(days * _MICROSECONDS_PER_DAY).astype(np.int64)
    times = pd.Index(microseconds.view(f"{like.dtype.kind}8[us]"))
    zone = getattr(like, "tz", None)
    return times if zone is None else times.tz_localize("UTC").tz_convert(zone)


def describe_kind(values: pd.Index | None) -> str:
    """Name the kind of quantity. Those of different kinds cannot be compared."""
    if values is None or values.dtype.kind not in "mM":
        return "numbers"
    if values.dtype.kind == "m":
        return "durations"
    return "dates without a time zone" if values.tz is None else "dates with a time zone"
