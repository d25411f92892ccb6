"""Labels of any type to plain netCDF variables, and back.

Each index is stored as one variable or a few, with a JSON description of its type. Nothing is
pickled, and nothing is guessed when reading.
"""

import datetime as dt
import json
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
import xarray as xr

from ..core.messages import listing
from .days import cftime_date, cftime_parts, is_cftime
from .indexes import is_missing

Spec = dict[str, Any]
Variables = dict[str, xr.Variable]

_CF_UNITS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
# The JSON that readers of format 1 do not know. No text label matches, as its quotes are escaped.
_FORMAT_2_MARKS = ('{"kind": "cftime"', '{"cftime": ', '{"offset": ')


def encode_labels(labels: pd.Index, key: str, name: str) -> Variables:
    """Store `labels` under `key`, or refuse them if they would not come back the same."""
    variables: Variables = {}
    try:
        spec = _encode(labels, key, key, variables)
        spec |= {"format": 2} if _needs_format_2(spec, variables) else {}
        variables[key].attrs["label_type"] = json.dumps(spec)
        if not _same(labels, decode_labels(xr.Dataset(variables), key)):
            raise ValueError("they would not read back the same")
    # A zone that has no name gives a KeyError, and some Arrow types a NotImplementedError.
    except (KeyError, NotImplementedError, OverflowError, TypeError, ValueError) as error:
        raise TypeError(
            f"The labels of {name!r} ({listing(labels, 3)}) cannot be saved: {error}. Convert "
            "them to text or numbers. Nothing was written."
        ) from None
    return variables


def decode_labels(group: xr.Dataset, key: str) -> pd.Index:
    """Read the labels stored under `key`."""
    return _decode(json.loads(group[key].attrs["label_type"]), key, group)


def label_format(variable: xr.Variable) -> int:
    """Return the format version that a stored variable's labels need; 1 if it holds none."""
    return json.loads(variable.attrs.get("label_type", "{}")).get("format", 1)


def _needs_format_2(spec: Spec, variables: Variables) -> bool:
    text = json.dumps(spec)
    if '"kind": "json"' in text:
        text += "".join("".join(v.values) for v in variables.values() if v.dtype.kind not in "iuf")
    return any(mark in text for mark in _FORMAT_2_MARKS)


def _encode(labels: pd.Index, key: str, dim: str, out: Variables) -> Spec:
    def store(values: Any, **attrs: str) -> None:
        out[key] = xr.Variable(dim, values, attrs)

    dtype = labels.dtype
    if isinstance(labels, pd.MultiIndex | pd.CategoricalIndex | pd.IntervalIndex | pd.PeriodIndex):
        # These are stored in parts. The text gives a reader with plain xarray something to look at.
        store(np.array([str(label).encode("unicode_escape").decode() for label in labels], object))
    if isinstance(labels, pd.MultiIndex):
        levels = [
            _encode(labels.get_level_values(i), f"{key}_level_{i}", dim, out)
            for i in range(labels.nlevels)
        ]
        return {"kind": "multi", "names": list(labels.names), "levels": levels}
    if isinstance(labels, pd.CategoricalIndex):
        out[f"{key}_codes"] = xr.Variable(dim, labels.codes.astype(np.int32))
        categories = _encode(labels.categories, f"{key}_categories", f"{key}_categories", out)
        return {"kind": "categorical", "ordered": bool(labels.ordered), "categories": categories}
    if isinstance(labels, pd.IntervalIndex):
        left = _encode(labels.left, f"{key}_left", dim, out)
        right = _encode(labels.right, f"{key}_right", dim, out)
        return {"kind": "interval", "closed": labels.closed, "left": left, "right": right}
    if isinstance(labels, pd.PeriodIndex):
        out[f"{key}_ordinals"] = xr.Variable(dim, labels.array.asi8)
        return {"kind": "period", "frequency": labels.freqstr}
    if isinstance(labels, pd.DatetimeIndex):
        units = f"{_CF_UNITS[labels.unit]} since 1970-01-01"
        store(labels.array.asi8, units=units, calendar="proleptic_gregorian")
        return {
            "kind": "datetime",
            "unit": labels.unit,
            "zone": _to_json(_portable_zone(labels.tz)),
        }
    if isinstance(labels, pd.TimedeltaIndex):
        store(labels.array.asi8, units=_CF_UNITS[labels.unit])
        return {"kind": "timedelta", "unit": labels.unit}
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        store(labels.to_numpy(np.int8 if dtype.kind == "b" else dtype))
        return {"kind": "number", "dtype": dtype.name}

    values = labels.tolist()
    if values and all(map(is_cftime, values)):
        offsets, calendars, year_zeros = zip(*map(cftime_parts, values), strict=True)
        if len(set(calendars)) == len(set(year_zeros)) == 1:
            units = "microseconds since 1970-01-01"
            store(np.array(offsets, np.int64), units=units, calendar=calendars[0])
            is_index = isinstance(labels, xr.CFTimeIndex)
            return {"kind": "cftime", "has_year_zero": year_zeros[0], "cftime_index": is_index}
    # HDF5 strings are UTF-8 and end at a NUL, so anything unprintable goes through JSON.
    if all(isinstance(value, str) and value.isprintable() for value in values):
        store(np.array(list(map(str, values)), object))
        return {"kind": "text", "dtype": _dtype_name(dtype)}
    store(np.array([json.dumps(_to_json(value)) for value in values], object))
    return {"kind": "json", "dtype": _dtype_name(dtype)}


def _decode(spec: Spec, key: str, group: xr.Dataset) -> pd.Index:
    values = group.variables[key].values
    match spec["kind"]:
        case "multi":
            levels = [_decode(s, f"{key}_level_{i}", group) for i, s in enumerate(spec["levels"])]
            return pd.MultiIndex.from_arrays(levels, names=spec["names"])
        case "categorical":
            categories = _decode(spec["categories"], f"{key}_categories", group)
            codes, is_ordered = group[f"{key}_codes"].values, spec["ordered"]
            return pd.CategoricalIndex(pd.Categorical.from_codes(codes, categories, is_ordered))
        case "interval":
            left, right = (_decode(spec[end], f"{key}_{end}", group) for end in ("left", "right"))
            return pd.IntervalIndex.from_arrays(left, right, spec["closed"])
        case "period":
            ordinals = group[f"{key}_ordinals"].values
            return pd.PeriodIndex.from_ordinals(ordinals, freq=spec["frequency"])
        case "datetime":
            times = pd.DatetimeIndex(values.view(f"datetime64[{spec['unit']}]"))
            zone = _from_json(spec["zone"])
            return times.tz_localize("UTC").tz_convert(zone) if zone else times
        case "cftime":
            calendar = group.variables[key].attrs["calendar"], spec["has_year_zero"]
            dates = [cftime_date(offset, *calendar) for offset in values.tolist()]
            return xr.CFTimeIndex(dates) if spec["cftime_index"] else pd.Index(dates, dtype=object)
        case "timedelta":
            return pd.TimedeltaIndex(values.view(f"timedelta64[{spec['unit']}]"))
        case "number":
            return pd.Index(values.astype(spec["dtype"]))
        case "text":
            return pd.Index(values.astype(object), dtype=_dtype(spec["dtype"]))
        case "json":
            objects = np.fromiter((_from_json(json.loads(v)) for v in values), object, len(values))
            return pd.Index(objects, dtype=_dtype(spec["dtype"]), tupleize_cols=False)
    raise ValueError(f"labels of the unknown kind {spec['kind']!r}")


def _dtype_name(dtype: Any) -> str:
    # The storage of text is not saved, since the reader may not have PyArrow.
    if dtype.kind == "U":
        return "string"
    try:
        pd.api.types.pandas_dtype(str(dtype))
    except (NotImplementedError, TypeError):  # such as Arrow's decimals, which keep their values
        return "object"
    return str(dtype)


def _dtype(name: str) -> Any:
    return None if name == "str" else name  # pandas 2 has no such type, and pandas 3 infers it


def _same(before: pd.Index, after: pd.Index) -> bool:
    present = ~is_missing(before)
    has_same_gaps = np.array_equal(present, ~is_missing(after))
    return has_same_gaps and before[present].tolist() == after[present].tolist()


def _portable_zone(zone: dt.tzinfo | None) -> str | dt.timezone | None:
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


def _timestamp(text: str, zone: str | dt.timezone | None) -> pd.Timestamp:
    return pd.Timestamp(text).tz_convert(zone) if zone else pd.Timestamp(text)


def _period(ordinal: int, frequency: str) -> pd.Period:
    return pd.Period(ordinal=ordinal, freq=frequency)


# Types that JSON lacks, as {tag: [arguments]}. A subclass comes before its base.
_TAGGED: dict[str, tuple[type, Callable[[Any], list[Any]], Callable[..., Any]]] = {
    "na": (type(pd.NA), lambda _: [], lambda: pd.NA),
    "nat": (type(pd.NaT), lambda _: [], lambda: pd.NaT),
    "tuple": (tuple, list, lambda *items: items),
    "bytes": (bytes, lambda v: [v.hex()], bytes.fromhex),
    "decimal": (Decimal, lambda v: [str(v)], Decimal),
    "uuid": (UUID, lambda v: [str(v)], UUID),
    "interval": (pd.Interval, lambda v: [v.left, v.right, v.closed], pd.Interval),
    "period": (pd.Period, lambda v: [v.ordinal, v.freqstr], _period),
    "timestamp": (pd.Timestamp, lambda v: [v.isoformat(), _portable_zone(v.tz)], _timestamp),
    "datetime": (dt.datetime, lambda v: [v.isoformat()], dt.datetime.fromisoformat),
    "date": (dt.date, lambda v: [v.isoformat()], dt.date.fromisoformat),
    "time": (dt.time, lambda v: [v.isoformat()], dt.time.fromisoformat),
    "duration": (pd.Timedelta, lambda v: [v.isoformat()], pd.Timedelta),
    "timedelta": (dt.timedelta, lambda v: [v.days, v.seconds, v.microseconds], dt.timedelta),
    "offset": (dt.timezone, lambda v: [v.utcoffset(None), v.tzname(None)], dt.timezone),
}


def _to_json(label: Any) -> Any:
    if isinstance(label, np.bool_ | np.integer | np.floating | np.str_):
        label = label.item()
    if label is None or type(label) in (bool, int, float, str):
        return label
    if is_cftime(label):
        return {"cftime": list(cftime_parts(label))}
    for tag, (kind, take_apart, _) in _TAGGED.items():
        if isinstance(label, kind):
            return {tag: [_to_json(part) for part in take_apart(label)]}
    raise TypeError(f"netCDF has no form for a {type(label).__name__}")


def _from_json(item: Any) -> Any:
    if not isinstance(item, dict):
        return item
    ((tag, parts),) = item.items()
    build = cftime_date if tag == "cftime" else _TAGGED[tag][2]
    return build(*map(_from_json, parts))
