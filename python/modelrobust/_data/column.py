"""One column of any library, as numbers or as codes for its distinct values.

A column is a 1-D NumPy array, a pandas Series or a narwhals Series.
"""

import datetime
from decimal import Decimal
from numbers import Real
from typing import Any, Literal, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
lazy import pyarrow as pa

from modelrobust._types import Floats, Integers

Column = Any
Kind = Literal["number", "time", "duration", "factor"]

_FLOAT64 = np.dtype(np.float64)
_MAX_PYTHON_STRING_ROWS = 5000  # up to here a Python string per row costs less than a query
_INT128_DTYPES = (nw.Int128, nw.UInt128)  # NumPy has no equivalent
_NUMBER_TYPES = (Real, Decimal, np.bool_)
_DATE_TYPES = (datetime.date, np.datetime64)
_DURATION_TYPES = (datetime.timedelta, np.timedelta64)


class NumericColumn(NamedTuple):
    """A column as float64, NaN where missing. Times are seconds since 1970-01-01 UTC."""

    values: Floats
    kind: Kind = "number"
    timezone: str | None = None
    is_boolean: bool = False


def as_numbers(column: Column, name: str) -> NumericColumn | None:
    """Convert to float64, without a copy if possible; None for text or categories."""
    if isinstance(column, np.ndarray):
        return _convert_array(column, name)
    if isinstance(column, pd.Series):
        return _convert_pandas(column, name)
    return _convert_narwhals(column, name)


def is_categorical(column: Column) -> bool:
    """Whether the column's type declares it to be a factor."""
    dtype = column.dtype
    if isinstance(dtype, pd.ArrowDtype):
        return bool(dtype.type is pd.CategoricalDtype.type)
    return isinstance(dtype, (pd.CategoricalDtype, nw.Categorical, nw.Enum))


def factorize(column: Column, name: str) -> tuple[Integers, pd.Index]:
    """Each row's index (-1 if missing) among the distinct values, and those values.

    The values are sorted, unless the dtype declares an order of categories.
    """
    if isinstance(column, nw.Series):
        return _factorize_narwhals(column, name)
    if isinstance(column.dtype, pd.ArrowDtype) and is_categorical(column):
        return _factorize_dictionary(column.array.__arrow_array__(), name)
    try:
        codes, distinct = pd.factorize(column)
    except TypeError as error:
        raise TypeError(
            f"{name} holds a value that cannot be used ({error}): "
            "each argument must be a string, a number or a date."
        ) from None
    values = pd.Index(distinct, tupleize_cols=False)
    try:
        order = values.argsort()
    except TypeError, NotImplementedError:  # values of mixed types
        order = np.argsort([str(value) for value in values], kind="stable")
    if values.dtype.kind == "f":  # nullable and Arrow dtypes can hold NaN besides null
        order = order[~np.isnan(values.to_numpy(np.float64))[order]]
    return _select_values(codes, values, order)


def _select_values(codes: Integers, values: pd.Index, order: Integers) -> tuple[Integers, pd.Index]:
    """Recode for `values[order]`. Values that `order` omits become missing."""
    new_codes = np.full(len(values) + 1, -1)  # the last entry maps code -1
    new_codes[order] = np.arange(len(order))
    return new_codes[codes], values[order]


def _factorize_narwhals(column: nw.Series[Any], name: str) -> tuple[Integers, pd.Index]:
    dtype = column.dtype
    if is_categorical(column) and column.implementation.is_pyarrow():
        return _factorize_dictionary(column.to_native(), name)
    if is_categorical(column) or (dtype == nw.String and len(column) > _MAX_PYTHON_STRING_ROWS):
        return _factorize_text(column)
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        times = pd.DatetimeIndex(column.to_numpy(), tz="UTC")
        return factorize(times.tz_convert(dtype.time_zone), name)
    if dtype in _INT128_DTYPES or (dtype.is_integer() and column.null_count()):
        return factorize(np.array(column.to_list(), dtype=object), name)  # float64 would round
    codes, values = factorize(column.to_numpy(), name)
    return codes, pd.Index(pd.DatetimeIndex(values).date) if dtype == nw.Date else values


def _factorize_dictionary(array: Any, name: str) -> tuple[Integers, pd.Index]:
    """Factorize a chunked Arrow dictionary array. Each chunk has its own dictionary."""
    entries = pa.chunked_array([chunk.dictionary for chunk in array.chunks], array.type.value_type)
    entry_codes, values = factorize(nw.from_native(entries, series_only=True), name)
    chunk_codes, offset = [], 0
    for chunk in array.chunks:
        lookup = pa.array(entry_codes[offset : offset + len(chunk.dictionary)])
        chunk_codes.append(lookup.take(chunk.indices))
        offset += len(lookup)
    codes = pa.chunked_array(chunk_codes, pa.int64()).fill_null(-1).to_numpy()
    order = pd.unique(entry_codes) if array.type.ordered else np.arange(len(values))
    return _select_values(codes, values, order[np.isin(order, codes) & (order >= 0)])


def _factorize_text(column: nw.Series[Any]) -> tuple[Integers, pd.Index]:
    """Factorize in the column's own library, so that no Python string is created per row."""
    text = column.cast(nw.String)
    present = set(text.unique().drop_nulls().to_list())
    is_ordered = isinstance(column.dtype, nw.Enum)
    categories = column.cat.get_categories().to_list() if is_ordered else sorted(present)
    values = [value for value in categories if value in present]
    if not values:
        return np.full(len(column), -1), pd.Index([])
    codes = text.replace_strict(values, list(range(len(values))), return_dtype=nw.Int64)
    return codes.fill_null(-1).to_numpy(), pd.Index(values)


def _convert_array(array: Any, name: str) -> NumericColumn | None:
    if array.dtype == _FLOAT64 and array.flags.aligned:
        return NumericColumn(array)
    kind = array.dtype.kind
    if kind in "fiub":
        return NumericColumn(array.astype(np.float64), is_boolean=kind == "b")
    if kind == "M":
        return NumericColumn(_to_seconds(array, "datetime64[s]"), "time")
    if kind == "m":
        return NumericColumn(_to_seconds(array, "timedelta64[s]"), "duration")
    if kind == "c":
        raise ValueError(f"Complex data not supported: split {name} into two real parts.")
    return _convert_objects(array, name) if kind == "O" else None


def _convert_pandas(series: pd.Series[Any], name: str) -> NumericColumn | None:
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return _convert_array(series.values, name)
    if is_categorical(series) or pd.api.types.is_string_dtype(dtype):
        return None
    if isinstance(dtype, pd.PeriodDtype):
        return _convert_pandas(series.dt.to_timestamp(), name)
    if isinstance(dtype, pd.DatetimeTZDtype):
        seconds = _to_seconds(series.dt.tz_convert(None).to_numpy(), "datetime64[s]")
        return NumericColumn(seconds, "time", get_timezone_name(dtype.tz))
    if isinstance(dtype, pd.ArrowDtype):
        return _convert_narwhals(
            nw.from_native(series.array.__arrow_array__(), series_only=True), name
        )
    if dtype.kind in "fiub":
        values = series.to_numpy(dtype=np.float64, na_value=np.nan)
        return NumericColumn(values, is_boolean=dtype.kind == "b")
    return _convert_objects(series.to_numpy(dtype=object), name)


def _convert_narwhals(series: nw.Series[Any], name: str) -> NumericColumn | None:
    dtype = series.dtype
    if dtype == nw.Float64:
        return NumericColumn(series.to_numpy())
    if dtype.is_numeric() or dtype == nw.Boolean:
        if dtype.is_integer() and dtype not in _INT128_DTYPES:  # Arrow cannot cast beyond 2**53
            return _convert_array(series.to_numpy(), name)
        return NumericColumn(series.cast(nw.Float64).to_numpy(), is_boolean=dtype == nw.Boolean)
    if dtype in (nw.String, nw.Categorical, nw.Enum):
        return None
    if isinstance(dtype, nw.Datetime):
        return NumericColumn(
            _to_seconds(series.to_numpy(), "datetime64[s]"), "time", dtype.time_zone
        )
    return _convert_array(series.to_numpy(), name)


def _convert_objects(array: Any, name: str) -> NumericColumn | None:
    present = ~pd.isna(array)
    objects = array[present]
    types = set(map(type, objects))
    values = np.full(len(array), np.nan)
    if types and all(issubclass(each, _DURATION_TYPES) for each in types):
        values[present] = _to_seconds(pd.to_timedelta(objects).to_numpy(), "timedelta64[s]")
        return NumericColumn(values, "duration")
    if all(issubclass(each, _NUMBER_TYPES) for each in types):
        values[present] = objects.astype(np.float64)
        return NumericColumn(values, is_boolean=bool(types) and types <= {bool, np.bool_})
    if all(issubclass(each, _DATE_TYPES) for each in types):
        zones = [getattr(timestamp, "tzinfo", None) for timestamp in objects]
        if len({zone is None for zone in zones}) > 1:
            raise ValueError(f"{name} mixes times with and without a time zone: give all a zone.")
        timestamps = pd.to_datetime(objects, utc=True).tz_convert(None).to_numpy()
        values[present] = _to_seconds(timestamps, "datetime64[s]")
        return NumericColumn(values, "time", zones[0] and get_timezone_name(zones[0]))
    return None


def get_timezone_name(zone: datetime.tzinfo) -> str:
    """The zone's key in the tz database, else its fixed offset such as "+02:00", else "UTC"."""
    if key := getattr(zone, "key", None) or getattr(zone, "zone", None):
        return str(key)
    offset = zone.utcoffset(None)
    if not offset or offset.total_seconds() % 60:
        return "UTC"
    return datetime.timezone(offset).tzname(None).removeprefix("UTC")


def _to_seconds(array: Any, seconds_dtype: str) -> Floats:
    """Whole seconds plus the fraction, so that every unit gives the same float."""
    seconds_floor = array.astype(seconds_dtype)
    seconds: Floats = seconds_floor.astype(np.int64) + (array - seconds_floor) / np.timedelta64(
        1, "s"
    )
    return seconds
