"""Time zones, and dates in the calendars of climate models, as plain values."""

import datetime as dt
import re
from functools import cache
from typing import Any

_MICROSECOND = dt.timedelta(microseconds=1)


def portable_zone(zone: dt.tzinfo | None) -> str | dt.timezone | None:
    """Return a name that pandas knows the zone by, or else the fixed offset that it stands for."""
    if zone is None:
        return None
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):  # zoneinfo, pytz
        return name
    # dateutil shows only the file that it read the zone from.
    if found := re.fullmatch(r"tzfile\('(?:.*zoneinfo[^/]*/)?([^/].*)'\)", repr(zone)):
        return f"dateutil/{found[1]}"
    offset = zone.utcoffset(None)
    if offset is None:
        return str(zone)
    unnamed = dt.timezone(offset)
    name = zone.tzname(None) or str(unnamed)
    is_plain = name == str(unnamed) and not offset % dt.timedelta(minutes=1)
    return name if is_plain else dt.timezone(offset, name)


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
