"""Row labels and group keys as JSON and arrays."""

import datetime
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from modelrobust._data.column import get_timezone_name

ArrayIO = Callable[[Any], Any]  # store: from an array to its name; fetch: the inverse

_FIXED_OFFSET = re.compile(r"(UTC)?[+-]\d\d:?\d\d")
_SIMPLE_DTYPE = re.compile(r"object|str|string|boolean|(U?Int|Float)\d+")  # others are inferred


def write_index(index: pd.Index, store: ArrayIO) -> dict[str, Any]:
    """Raises TypeError for labels of a type that has no JSON representation."""
    if isinstance(index, pd.MultiIndex):
        levels = [write_index(level, store) for level in index.levels]
        return {"levels": levels, "codes": [store(codes) for codes in index.codes]}
    named = {"name": write_value(index.name)}
    if isinstance(index, pd.RangeIndex):
        return named | {"range": [index.start, index.stop, index.step]}
    if isinstance(index, pd.CategoricalIndex):
        categories = write_index(index.categories, store)
        return named | {
            "categories": categories,
            "codes": store(index.codes),
            "ordered": bool(index.ordered),
        }
    if isinstance(index, pd.DatetimeIndex) and index.tz:
        return named | {
            "values": store(index.tz_convert(None)),
            "timezone": get_timezone_name(index.tz),
        }
    if isinstance(index.dtype, np.dtype) and index.dtype.kind != "O":
        return named | {"values": store(index)}
    dtype = index.dtype.name if _SIMPLE_DTYPE.fullmatch(index.dtype.name) else None
    return named | {"items": _write_all(index.tolist()), "dtype": dtype}


def read_index(data: dict[str, Any], fetch: ArrayIO) -> pd.Index:
    if "levels" in data:
        levels: Any = [read_index(level, fetch) for level in data["levels"]]
        codes = [fetch(each) for each in data["codes"]]
        return pd.MultiIndex(levels, codes, names=[level.name for level in levels])
    name = read_value(data["name"])
    if "range" in data:
        return pd.RangeIndex(range(*data["range"]), name=name)
    if "categories" in data:
        dtype = pd.CategoricalDtype(read_index(data["categories"], fetch), data["ordered"])
        values = pd.Categorical.from_codes(fetch(data["codes"]), dtype=dtype)
        return pd.CategoricalIndex(values, name=name)
    if "timezone" in data:
        times = pd.DatetimeIndex(fetch(data["values"]), name=name)
        return times.tz_localize("UTC").tz_convert(check_timezone(data["timezone"]))
    labels = fetch(data["values"]) if "values" in data else list(map(read_value, data["items"]))
    dtype_name = data.get("dtype")
    if dtype_name is not None and not _SIMPLE_DTYPE.fullmatch(dtype_name):
        raise ValueError(f"{dtype_name!r} is not a supported label dtype")
    index: pd.Index = pd.Index(labels, dtype_name, name=name, tupleize_cols=False)
    return index


def check_timezone(name: str) -> str:
    """Accept a fixed offset or a tz database name. pandas would also accept any file's path."""
    if not _FIXED_OFFSET.fullmatch(name):
        ZoneInfo(name)
    return name


def write_value(value: Any) -> Any:
    """A JSON value: the value itself, or {type: contents}."""
    if isinstance(value, (datetime.datetime, np.datetime64)):
        moment = pd.Timestamp(value)
        if moment.tz is None:
            return {"time": [moment.isoformat(), None]}
        return {"time": [moment.tz_convert("UTC").isoformat(), get_timezone_name(moment.tz)]}
    if isinstance(value, (datetime.timedelta, np.timedelta64)):
        return {"duration": pd.Timedelta(value).isoformat()}
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or value is pd.NA:
        return None
    if isinstance(value, float) and not np.isfinite(value):
        return {"float": repr(value)}
    if isinstance(value, (str, int, float)):
        return value
    for name, (kind, write, _) in _TYPES.items():
        if isinstance(value, kind):
            return {name: write(value)}
    raise TypeError(f"A label of type {type(value).__name__} cannot be saved: use text or numbers.")


def read_value(data: Any) -> Any:
    if not isinstance(data, dict):
        return data
    ((name, contents),) = data.items()
    if name == "time":
        moment, zone = pd.Timestamp(contents[0]), contents[1]
        return moment.tz_convert(check_timezone(zone)) if zone else moment
    if name in ("float", "duration"):
        return float(contents) if name == "float" else pd.Timedelta(contents)
    return _TYPES[name][2](contents)


def _write_all(values: Any) -> list[Any]:
    return [write_value(each) for each in values]


_TYPES: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "tuple": (tuple, _write_all, lambda items: tuple(map(read_value, items))),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "date": (datetime.date, str, datetime.date.fromisoformat),
    "clock": (datetime.time, str, datetime.time.fromisoformat),
    "decimal": (Decimal, str, Decimal),
    "uuid": (UUID, str, UUID),
    "period": (
        pd.Period,
        lambda period: [period.ordinal, period.freqstr],
        lambda parts: pd.Period(ordinal=parts[0], freq=parts[1]),
    ),
    "interval": (
        pd.Interval,
        lambda interval: _write_all([interval.left, interval.right, interval.closed]),
        lambda parts: pd.Interval(*map(read_value, parts)),
    ),
}
