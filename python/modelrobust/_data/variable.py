"""A variable: a column's type at fit time, and the encoding of new values."""

import datetime
import re
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from modelrobust._data.column import (
    Column,
    Kind,
    NumericColumn,
    as_numbers,
    factorize,
    is_categorical,
)
from modelrobust._data.table import as_table, format_list
from modelrobust._types import Floats

Level = str | int | float | bool | Decimal
SourceType = Literal["boolean", "number", "time", "duration", "other"]

NEW_LEVEL = -1.0

_NUMBER_IN_TEXT = re.compile(r"[\s<>=~≈≤≥$€£¥(+\-−]*[.,]?\d(?!\d*-[^\W\d])")
_DESCRIPTIONS = {"number": "numbers", "time": "dates", "duration": "durations", "factor": "text"}


class Variable(NamedTuple):
    """One input variable.

    Its numbers are the values themselves, seconds (since 1970-01-01 UTC for a time), or for a
    factor the positions in `levels`, of which the first is the reference.
    """

    name: str
    kind: Kind = "number"
    levels: tuple[Level, ...] = ()
    timezone: str | None = None
    absent: tuple[Level, ...] = ()  # levels that other groups of a `fit_many` have, but not this
    source_type: SourceType = "other"  # what the column held, even if it is used as a factor
    is_random: bool = False  # a factor that only groups rows; an unseen level is NEW_LEVEL

    @property
    def is_fixed_factor(self) -> bool:
        return self.kind == "factor" and not self.is_random

    @property
    def is_factor(self) -> bool:
        return self.kind == "factor"

    def read(self, column: Column, allow_unseen: bool = False) -> Floats:
        """Encode a column as float64. An unseen level is an error, or NaN with `allow_unseen`."""
        label = f"Column {self.name!r}"
        if self.kind == "factor":
            codes, values = factorize(column, label)
            return self._encode_levels(values, allow_unseen)[codes]
        numbers = as_numbers(column, label)
        if numbers is None:
            example = find_non_numeric_value(factorize(column, label)[1].tolist())
            raise ValueError(
                f"{label} holds text such as {example!r}, but held {_DESCRIPTIONS[self.kind]} "
                "in the fit: convert it (pandas.to_numeric, pandas.to_datetime)."
            )
        if numbers.kind == self.kind and (numbers.timezone is None) == (self.timezone is None):
            return numbers.values
        if np.isnan(numbers.values).all():  # a column of None has no type to compare
            return numbers.values
        if numbers.kind == self.kind:
            raise ValueError(
                f"{label} had {'a' if self.timezone else 'no'} time zone in the fit but has "
                f"{'one' if numbers.timezone else 'none'} now: use tz_localize to make them agree."
            )
        raise TypeError(
            f"{label} holds {_DESCRIPTIONS[numbers.kind]}, but held {_DESCRIPTIONS[self.kind]} "
            "in the fit: convert it."
        )

    def encode(self, values: Any) -> Floats:
        """Encode one value or a sequence of values as a 1-D float64 array."""
        numbers = self.read(as_table([None] if values is None else values, self.name).column(0))
        return np.nan_to_num(numbers, nan=NEW_LEVEL) if self.is_random else numbers

    def decode(self, numbers: Any) -> Any:
        """The values (a 1-D array or index) for these numbers: the inverse of `encode`."""
        numbers = np.atleast_1d(np.asarray(numbers, dtype=np.float64))
        if self.kind == "number":
            return numbers
        finite = np.isfinite(numbers)
        if self.kind == "factor":
            positions = np.where(finite, numbers, -1).astype(np.int64)
            return np.array([*self.levels, None], dtype=object)[positions]
        microseconds = np.where(finite, np.round(numbers * 1e6), np.nan)
        if self.kind == "duration":
            return pd.TimedeltaIndex(microseconds.astype("timedelta64[us]"))
        times = pd.DatetimeIndex(microseconds.astype("datetime64[us]"))
        return times.tz_localize("UTC").tz_convert(self.timezone) if self.timezone else times

    def _encode_levels(self, values: pd.Index, allow_unseen: bool = False) -> Floats:
        """Each value's index in `levels`, then a NaN for code -1."""
        levels = [normalize_level(value) for value in values]
        known = {
            level: position
            for position, level in enumerate(self.levels)
            if level not in self.absent
        }
        unseen = [level for level in levels if level not in known]
        if unseen and not (allow_unseen or self.is_random):
            raise ValueError(
                f"Column {self.name!r} holds {format_list(unseen)}, which the fit has not seen. "
                f"Its levels are {format_list(list(known))}."
            )
        other = NEW_LEVEL if self.is_random else np.nan
        return np.array([*(known.get(level, other) for level in levels), np.nan], dtype=np.float64)


def infer_variable(name: str, column: Column, as_factor: bool) -> tuple[Variable, Floats]:
    """Infer the variable of a training column, and encode the column."""
    label = f"Column {name!r}"
    numbers = None if as_factor else as_numbers(column, label)
    if numbers is not None:
        source_type = _get_source_type(numbers)
        return Variable(name, numbers.kind, (), numbers.timezone, (), source_type), numbers.values
    codes, values = factorize(column, label)
    levels = tuple(dict.fromkeys(normalize_level(value) for value in values))
    if not as_factor:
        check_factor_levels(name, levels, int((codes >= 0).sum()), is_categorical(column))
    if any(isinstance(level, float) and np.isinf(level) for level in levels):
        raise ValueError(f"{label} holds an infinity: correct it, or make it missing (NaN).")
    source_type = _get_source_type(
        None if is_categorical(column) else as_numbers(pd.Series(values), label)
    )
    variable = Variable(name, "factor", levels, source_type=source_type)
    return variable, variable._encode_levels(values)[codes]


def _get_source_type(numbers: NumericColumn | None) -> SourceType:
    if numbers is None or numbers.kind == "factor":
        return "other"
    return "boolean" if numbers.is_boolean else numbers.kind


def check_factor_levels(name: str, levels: tuple[Level, ...], rows: int, declared: bool) -> None:
    """Reject numbers stored as text and identifiers, which would be read as factors."""
    numeric = sum(_NUMBER_IN_TEXT.match(str(level)) is not None for level in levels)
    if not declared and numeric and 2 * numeric >= len(levels):
        raise ValueError(
            f"Column {name!r} seems to hold numbers or dates stored as text: it has the value "
            f"{find_non_numeric_value(list(levels))!r}. Convert it (pandas.to_numeric or "
            "pandas.to_datetime, with errors='coerce' if some values mean missing), "
            f"or pass factors=[{name!r}] if its values are labels."
        )
    if len(levels) > max(2, rows / 2):
        raise ValueError(
            f"Column {name!r} seems to be an identifier: it has {len(levels)} different values, "
            f"such as {levels[0]!r}, in {rows} rows. Drop it, or pass factors=[{name!r}] to fit "
            "a term for each value."
        )


def normalize_level(value: Any) -> Level:
    """A factor's value as a Python scalar that is independent of the source dtype."""
    if isinstance(value, (bool, np.bool_)):
        return bool(value)
    if isinstance(value, (datetime.timedelta, np.timedelta64)):
        return str(pd.Timedelta(value))
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Decimal) and value.is_finite():
        if value == int(value):
            return int(value)
        if value not in (Decimal.from_float(float(value)), Decimal(repr(float(value)))):
            return Decimal(f"{value:f}".rstrip("0"))  # float64 would merge it with its neighbours
    if isinstance(value, (Real, Decimal)):
        return int(float(value)) if float(value).is_integer() else float(value)
    if isinstance(value, (datetime.date, np.datetime64)):
        timestamp = pd.Timestamp(value)
        return str(timestamp.tz_convert("UTC") if timestamp.tz else timestamp).removesuffix(
            " 00:00:00"
        )
    return str(value)


def find_non_numeric_value(values: list[Any]) -> Any:
    """The first value that `float` rejects, else the first value; for error messages."""
    for value in values:
        try:
            float(value)
        except TypeError, ValueError:
            return value
    return values[0] if values else None
