"""Encode a table as the core's columns. The encoder is plain data, fixed at fit time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from modelrobust._data.table import Table, as_table, format_list
from modelrobust._data.variable import NEW_LEVEL, Variable
from modelrobust._formula.expression import parse_expression
from modelrobust._formula.models import Model
from modelrobust._types import Floats


class DerivedColumn(NamedTuple):
    """A column computed from the variables: a product of expressions and level indicators."""

    name: str
    expressions: tuple[str, ...] = ()
    indicators: tuple[tuple[str, int], ...] = ()  # a factor's name and a level's index
    # Sum contrasts: a factor's name, the level that is coded 1, and the level that is coded -1.
    contrasts: tuple[tuple[str, int, int], ...] = ()
    # The factors that `expressions` use as numbers, each with the value of every level.
    level_values: tuple[tuple[str, tuple[float, ...]], ...] = ()
    # For each ``g == 'level'`` in `expressions`: the factor's name, the string and its level index.
    level_tests: tuple[tuple[str, str, int], ...] = ()

    def list_variables(self) -> list[str]:
        used = [name for text in self.expressions for name in parse_expression(text).variables]
        return used + [name for name, _ in self.indicators] + [each[0] for each in self.contrasts]

    def evaluate(self, values: Mapping[str, Floats], rows: int) -> Floats:
        """Infinite where undefined, as log(-1) is, to distinguish such rows from missing ones."""
        product = np.ones(rows)
        operands: Mapping[Any, Any] = values
        for name, numbers in self.level_values:
            codes = np.nan_to_num(values[name], nan=-1).astype(np.int64)
            operands = {**operands, name: np.append(numbers, np.nan)[codes]}
        for name, string, level in self.level_tests:
            operands = {**operands, (name, string): values[name] == level}
        with np.errstate(all="ignore"):
            for text in self.expressions:
                product *= parse_expression(text).evaluate(operands)
            for name, level in self.indicators:
                product *= values[name] == level
            for name, level, omitted in self.contrasts:
                product *= 1.0 * (values[name] == level) - (values[name] == omitted)
        undefined = np.isnan(product)
        if undefined.any():
            product[undefined] = np.inf
            for name in self.list_variables():
                product[np.isnan(values[name])] = np.nan
        return product


@dataclass(frozen=True)
class FeatureEncoder:
    """The core's columns are the variables' numbers, in order, and then the derived columns.

    So column k of a state is `variables[k]` (see `Variable` for its numbers).
    """

    inputs: tuple[str, ...]  # every column of the training table, used or not
    named: bool  # False if that was an array
    variables: tuple[Variable, ...]
    derived: tuple[DerivedColumn, ...]
    terms: tuple[str, ...]  # one per row of `Spec.powers`
    model: Model | None  # as the user gave it, with "auto" resolved; None without a model

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The variables' names."""
        return tuple(variable.name for variable in self.variables)

    @cached_property
    def column_names(self) -> tuple[str, ...]:
        return self.names + tuple(column.name for column in self.derived)

    def get_variable(self, name: object) -> Variable:
        if str(name) not in self.names:
            raise ValueError(
                f"{name!r} is not a variable of the fit: use {format_list(self.names)}."
            )
        return self.variables[self.names.index(str(name))]

    def read(self, table: Table) -> list[Floats]:
        """Each variable's numbers. A table is matched by name, and an array by position.

        A missing level of a random effect is a new level, which gets the population mean.
        """
        numbers = self._read_columns(table)
        for index in self._random_indices:
            numbers[index] = np.nan_to_num(numbers[index], nan=NEW_LEVEL)
        return numbers

    @cached_property
    def _random_indices(self) -> list[int]:
        return [index for index, each in enumerate(self.variables) if each.is_random]

    def _read_columns(self, table: Table) -> list[Floats]:
        if table.names == self.inputs and len(self.inputs) == len(self.variables):
            return [each.read(table.column(index)) for index, each in enumerate(self.variables)]
        if not table.named or not (self.named or set(self.inputs) & set(table.names)):
            table = self._assign_input_names(table)
        return [each.read(table.column(table.get_position(each.name))) for each in self.variables]

    def expand(self, numbers: Sequence[Floats]) -> list[Floats]:
        """The core's columns, from each variable's numbers."""
        if not self.derived:
            return list(numbers)
        values, rows = dict(zip(self.names, numbers, strict=True)), len(numbers[0])
        return [*numbers, *(column.evaluate(values, rows) for column in self.derived)]

    def encode(self, X: Any) -> list[Floats]:
        """The core's columns for an array or a table."""
        return self.expand(self.read(as_table(X)))

    def encode_values(self, values: Mapping[str, Any]) -> list[Floats]:
        """The core's columns from numbers by variable name: scalars or 1-D arrays, broadcast."""
        arrays = [np.atleast_1d(np.asarray(values[name], np.float64)) for name in self.names]
        shape = np.broadcast_shapes(*(array.shape for array in arrays))
        return self.expand([np.broadcast_to(array, shape) for array in arrays])

    def format_infinity_message(self, column: int) -> str:
        """The error message for an infinity in one of the core's columns."""
        name = self.column_names[column]
        if column < len(self.variables):
            return f"Column {name!r} holds an infinity: correct it, or make it missing (NaN)."
        return (
            f"The term {name} is infinite or undefined in some rows: "
            "leave them out, or change the formula."
        )

    def check_no_infinity(self, columns: Sequence[Floats]) -> None:
        for index, column in enumerate(columns):
            if np.isinf(column).any():
                raise ValueError(self.format_infinity_message(index))

    def _assign_input_names(self, table: Table) -> Table:
        if len(table.names) != len(self.inputs):
            hint = " Reshape your data: a 1-D array is one column." if table.is_1d else ""
            raise ValueError(
                f"X has {len(table.names)} features, but modelrobust is expecting "
                f"{len(self.inputs)} features as input: {format_list(self.inputs)}.{hint}"
            )
        return table._replace(names=self.inputs)
