"""Dates and durations as numbers of days. Dates count from 1970 in UTC, in any calendar."""

import re
from datetime import timedelta
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

_MICROSECOND = timedelta(microseconds=1)
_MICROSECONDS_PER_DAY = 86_400e6
_ISO_DATE = re.compile(r"(1[7-9]|2[01])\d\d-\d\d")


def are_times(labels: Any) -> bool:
    """Say whether these are dates or durations, which may be in one of cftime's calendars."""
    return labels.dtype.kind in "mM" or _epoch_of(labels) is not None


def is_timeline(index: pd.Index) -> bool:
    """Say whether an index holds dates or durations, or is called "time"."""
    is_calendar = isinstance(index, pd.PeriodIndex | xr.CFTimeIndex)
    return is_calendar or index.dtype.kind in "mM" or index.name == "time"


def as_timeline(index: pd.Index) -> pd.Index | None:
    """Return an index as times, if it is a timeline, or holds years or dates as ISO text.

    Years and text that repeat are labels, such as those of a panel's waves.
    """
    is_text = len(index) and isinstance(index[0], str) and _ISO_DATE.match(index[0])
    if is_text and index.is_unique:
        dates = pd.to_datetime(index, errors="coerce", format="ISO8601", utc=True)
        if not dates.hasnans:
            return dates.tz_localize(None)
    is_year = str(index.name).lower() == "year" and index.dtype.kind in "iuf"
    is_dated = is_timeline(index) or (is_year and index.is_unique and not index.hasnans)
    return index if is_dated else None


def to_days(times: pd.Index) -> np.ndarray:
    """Return the days, with NaN for a missing time."""
    if (epoch := _epoch_of(times)) is not None:
        days, is_known = np.full(len(times), np.nan), ~times.isna()
        days[is_known] = (times.to_numpy()[is_known] - epoch) / timedelta(days=1)
        return days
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
    if values.ndim == 1 and are_times(values):  # in one of cftime's calendars
        return to_days(pd.Index(values))
    return values.astype(float)


def from_days(days: np.ndarray, like: pd.Index) -> pd.Index:
    """Undo `to_days`, to the microsecond, for times of the same kind and zone as `like`."""
    microseconds = np.rint(days * _MICROSECONDS_PER_DAY).astype(np.int64)
    if (epoch := _epoch_of(like)) is not None:
        return pd.Index(epoch + microseconds.astype("m8[us]").astype(object), object)
    times = pd.Index(microseconds.view(f"{like.dtype.kind}8[us]"))
    zone = getattr(like, "tz", None)
    return times if zone is None else times.tz_localize("UTC").tz_convert(zone)


def describe_kind(values: pd.Index | None) -> str:
    """Name the kind of quantity. Those of different kinds cannot be compared."""
    if values is None or not are_times(values):
        return "numbers"
    if (epoch := _epoch_of(values)) is not None:
        return f"dates in the calendar {epoch.calendar!r}"
    if values.dtype.kind == "m":
        return "durations"
    return "dates without a time zone" if values.tz is None else "dates with a time zone"


def calendar_of(points: Any) -> str | None:
    """Name the calendar of dates, which for NumPy's is "standard". Other values have none."""
    values = np.asarray(points).ravel()
    if (epoch := _epoch_of(values)) is not None:
        return "standard" if epoch.calendar == "proleptic_gregorian" else epoch.calendar
    return "standard" if pd.api.types.infer_dtype(values).startswith(("date", "period")) else None


def _epoch_of(labels: Any) -> Any:
    """Return the start of 1970 in the calendar of cftime's dates, and None for anything else."""
    known = (label for label in labels if pd.isna(label) is not True)
    first = next(known, None) if labels.dtype == object else None
    return cftime_date(0, *cftime_parts(first)[1:]) if is_cftime(first) else None


def is_cftime(label: Any) -> bool:
    """Say whether this is a date of the package cftime, without importing that."""
    return type(label).__module__.partition(".")[0] == "cftime"


def cftime_parts(date: Any) -> tuple[int, str, bool]:
    """Return a date's microseconds since 1970, its calendar, and whether that has a year 0."""
    calendar = date.calendar, date.has_year_zero
    return (date - _epoch(*calendar)) // _MICROSECOND, *calendar


def cftime_date(microseconds: int, calendar: str, has_year_zero: bool) -> Any:
    """Undo `cftime_parts`."""
    return _epoch(calendar, has_year_zero) + microseconds * _MICROSECOND


@cache
def _epoch(calendar: str, has_year_zero: bool) -> Any:
    import cftime

    return cftime.num2date(0, "days since 1970-01-01", calendar, has_year_zero=has_year_zero)
