"""Responses and weights: columns that must hold plain numbers."""

from typing import Any

import pandas as pd
from sklearn import exceptions

from modelrobust._data.column import as_numbers, factorize
from modelrobust._data.table import Table, as_table, check_row_alignment
from modelrobust._data.variable import find_non_numeric_value
from modelrobust._types import Floats
from modelrobust._warnings import ModelRobustWarning, warn


class DataConversionWarning(ModelRobustWarning, exceptions.DataConversionWarning):  # type: ignore[misc]
    """The warning that scikit-learn expects for a y of shape (n, 1)."""


def as_vector_table(data: Any, argument: str) -> Table:
    """An argument with a value, or several, for each row."""
    if data is None:
        raise ValueError(f"This call requires {argument} to be passed, but the target y is None.")
    if isinstance(data, str):
        raise TypeError(f"{argument} must be the values, not a name: pass table[{data!r}].")
    return as_table(data, argument)


def read_numeric_column(table: Table, position: int, argument: str) -> Floats:
    """One column as float64; text and dates are errors."""
    column = table.column(position)
    numbers = as_numbers(column, argument)
    if numbers is not None and numbers.kind == "number":
        return numbers.values
    description = f"{argument} (column {table.names[position]!r})" if table.named else argument
    if numbers is not None:
        raise TypeError(
            f"{description} holds dates or durations: convert them to numbers of some unit."
        )
    example = find_non_numeric_value(factorize(column, argument)[1].tolist())
    raise ValueError(
        f"{description} must hold numbers, but holds text or categories such as {example!r}: "
        "convert it, for example with pandas.to_numeric."
    )


def read_single_column(table: Table, argument: str) -> Floats:
    """The numbers of a table that must have one column."""
    if len(table.names) != 1:
        hint = " For many responses, use modelrobust.fit_many." if argument == "y" else ""
        raise ValueError(f"{argument} must be one column, but has {len(table.names)}.{hint}")
    if argument == "y" and not (table.is_1d or table.named):
        message = "A column-vector y was passed when a 1d array was expected: pass y.ravel()."
        warn(message, DataConversionWarning)
    return read_numeric_column(table, 0, argument)


def read_vector(data: Any, argument: str) -> Floats:
    """An argument that holds one number per row, as float64."""
    return read_single_column(as_vector_table(data, argument), argument)


def read_weights(
    sample_weight: Any, others: dict[str, Table]
) -> tuple[Floats | None, pd.Index | None]:
    """Check the row alignment of all arguments, and return the weights and the row index."""
    if sample_weight is None:
        return None, check_row_alignment(others)
    table = as_vector_table(sample_weight, "sample_weight")
    index = check_row_alignment({**others, "sample_weight": table})
    return read_single_column(table, "sample_weight"), index
