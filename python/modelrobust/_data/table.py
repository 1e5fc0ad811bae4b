"""Arrays and the tables of pandas, Polars and Arrow, behind one interface."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
lazy import pyarrow as pa

from modelrobust._data.column import Column
from modelrobust._data.sklearn_callers import is_relabelled_by_sklearn


class Table(NamedTuple):
    """Named columns of one length, fetched lazily."""

    names: tuple[str, ...]
    column: Callable[[int], Column]
    row_count: int
    named: bool  # False for an array, whose names are generated
    is_1d: bool = False  # given as a single column
    row_labels: pd.Index | None = None  # a pandas input's index

    def get_position(self, name: str) -> int:
        """The index of the only column called `name`."""
        count = self.names.count(name)
        if count == 0:
            hint = " For the constant, write np.pi." if name == "pi" else ""
            raise ValueError(
                f"X has no column {name!r}; its columns are {format_list(self.names)}.{hint}"
            )
        if count > 1:
            raise ValueError(f"X has {count} columns named {name!r}: rename or drop the others.")
        return self.names.index(name)

    def select(self, positions: Sequence[int]) -> Table:
        """The table of these columns only."""
        names = tuple(self.names[position] for position in positions)
        return self._replace(names=names, column=lambda position: self.column(positions[position]))

    def check_distinct_names(self, argument: str) -> None:
        if len(set(self.names)) < len(self.names):
            name, count = Counter(self.names).most_common(1)[0]
            raise ValueError(f"{argument} has {count} columns named {name!r}: rename them.")


def format_list(values: Sequence[object], limit: int = 8) -> str:
    """The first few values, for a message."""
    shown = ", ".join(repr(value) for value in values[:limit])
    return shown if len(values) <= limit else f"{shown} and {len(values) - limit} more"


def as_table(data: Any, argument: str = "X") -> Table:
    """View any supported input as a table, without copying it. A single value is one row."""
    if type(data) is np.ndarray and data.ndim and data.dtype.names is None:
        return _wrap_array(data, argument)
    if isinstance(data, pd.DataFrame):
        return _wrap_pandas(data)
    if isinstance(data, pd.Series):
        return _wrap_column(data, data.name, argument, data.index)
    if isinstance(data, (pd.Index, pd.api.extensions.ExtensionArray)):
        return _wrap_column(pd.Series(data), getattr(data, "name", None), argument)
    if data is None:
        raise TypeError(f"{argument} is None: give an array or a table.")
    if hasattr(data, "toarray"):
        raise TypeError(f"{argument} is sparse, which is not supported: pass {argument}.toarray().")
    if isinstance(data, Mapping):
        return _wrap_mapping(data, argument)
    if isinstance(data, np.ndarray) and data.dtype.names:
        return _wrap_mapping({name: data[name] for name in data.dtype.names}, argument)
    if type(data).__module__.startswith("pyarrow"):
        data = _to_chunked(data)
    native = nw.from_native(data, allow_series=True, pass_through=True)
    if isinstance(native, nw.DataFrame):
        names = tuple(native.columns)
        return Table(
            names, lambda position: native.get_column(names[position]), len(native), named=True
        )
    if isinstance(native, nw.Series):
        return _wrap_column(native, native.name or None, argument)
    if isinstance(native, nw.LazyFrame):
        raise TypeError(f"{argument} is a lazy frame: collect it, or use modelrobust.distributed.")
    return _wrap_array(_as_array(data, argument), argument)


def check_row_alignment(tables: Mapping[str, Table]) -> pd.Index | None:
    """Check that row counts and pandas indexes agree, and return the first index, if any."""
    first, *others = tables
    rows, index, index_argument = tables[first].row_count, tables[first].row_labels, first
    for argument in others:
        table = tables[argument]
        if table.row_count != rows:
            raise ValueError(
                f"{first} has {rows} rows but {argument} has {table.row_count}: give one per row."
            )
        if index is None:
            index, index_argument = table.row_labels, argument
        elif not (
            table.row_labels is None
            or index.equals(table.row_labels)
            or is_relabelled_by_sklearn(argument, [index, table.row_labels])
        ):
            raise ValueError(
                f"{index_argument} and {argument} have different indexes, so their rows may not "
                f"belong together. Align them with {argument}.loc[{index_argument}.index], or pass "
                f"{argument}.to_numpy() to pair them by position."
            )
    return index


@lru_cache(maxsize=64)
def _make_default_names(argument: str, count: int) -> tuple[str, ...]:
    return tuple(f"{argument.lower()}{number}" for number in range(1, count + 1))


def _wrap_column(
    column: Column, name: object, argument: str, index: pd.Index | None = None
) -> Table:
    names = _make_default_names(argument, 1) if name is None else (str(name),)
    return Table(names, lambda _: column, len(column), name is not None, True, index)


def _wrap_array(array: Any, argument: str) -> Table:
    if array.ndim == 1:
        return _wrap_column(array, None, argument)
    if array.ndim != 2:
        raise ValueError(
            f"{argument} has {array.ndim} dimensions: give one row per observation, "
            "in an array of one or two dimensions or in a table."
        )
    return Table(
        _make_default_names(argument, array.shape[1]), array.T.__getitem__, len(array), False
    )


def _wrap_pandas(frame: pd.DataFrame) -> Table:
    labels = frame.columns.tolist()
    names = tuple(map(str, labels))
    unique = frame.columns.is_unique
    return Table(
        names,
        lambda position: frame[labels[position]] if unique else frame.iloc[:, position],
        len(frame.index),
        named=True,
        row_labels=frame.index,
    )


def _wrap_mapping(data: Mapping[Any, Any], argument: str) -> Table:
    parts = {f"{argument}[{name!r}]": as_table(column, argument) for name, column in data.items()}
    tables = list(parts.values())
    if not tables or not all(table.is_1d for table in tables):
        raise ValueError(f"{argument} is a dict, so it must map names to 1-D columns.")
    index = check_row_alignment(parts)
    names = tuple(map(str, data))
    return Table(
        names,
        lambda position: tables[position].column(0),
        tables[0].row_count,
        True,
        row_labels=index,
    )


def _to_chunked(data: Any) -> Any:
    """narwhals takes Arrow's tables and chunked arrays, but not their single chunks."""
    if isinstance(data, pa.RecordBatch):
        return pa.Table.from_batches([data])
    return pa.chunked_array([data]) if isinstance(data, pa.Array) else data


def _as_array(data: Any, argument: str) -> Any:
    if isinstance(data, np.ma.MaskedArray):
        if data.dtype.kind in "fiub" and not _exceeds_float_precision(data):
            return np.ma.filled(data.astype(np.float64), np.nan)
        return np.where(np.ma.getmaskarray(data), np.array(None), data.data.astype(object))
    try:
        array = np.asarray(data)
    except ValueError:
        if not all(np.ndim(item) for item in data):  # one column, with some tuples in it
            return np.fromiter(data, dtype=object)
        raise ValueError(f"The rows of {argument} differ in length: make them equal.") from None
    # NumPy promotes a mixed list to one dtype: numbers to text, or wide integers to float64.
    kind = array.dtype.kind
    is_lossy = kind in "US" or (kind == "f" and _exceeds_float_precision(array))
    return np.atleast_1d(np.asarray(data, dtype=object) if is_lossy else array)


def _exceeds_float_precision(array: Any) -> bool:
    """Whether any magnitude reaches 2**53, from where float64 skips integers."""
    return bool(np.count_nonzero(np.abs(array) >= np.float64(2**53)))
