"""Select the training columns, infer their types and convert them to float64."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from modelrobust._data.table import Table, format_list
from modelrobust._data.variable import Variable, infer_variable
from modelrobust._formula.terms import NAMED_MODELS, get_formula
from modelrobust._specification.error_structure import (
    count_combinations,
    find_grouping_names,
    list_structure_names,
)
from modelrobust._specification.settings import Settings
from modelrobust._types import Flags, Floats


class TrainingColumns(NamedTuple):
    variables: tuple[Variable, ...]
    numbers: list[Floats]  # one per variable
    responses: list[Floats]
    weights: Floats | None

    def get_usable_mask(self, stop: int | None = None) -> Flags:
        """A mask of the rows before `stop` that have no missing value and a positive weight."""
        missing = np.isnan(self.responses[0][:stop])
        for response in self.responses[1:]:
            missing &= np.isnan(response[:stop])
        for column in self.numbers:
            missing |= np.isnan(column[:stop])
        usable: Flags = ~missing if self.weights is None else ~missing & (self.weights[:stop] > 0)
        return usable


def select_columns(settings: Settings, table: Table) -> tuple[Sequence[int], tuple[str, ...]]:
    """The indices of the columns that the fit needs, and the names declared to be factors."""
    if not table.names:
        raise ValueError(
            f"X has 0 feature(s) (shape=({table.row_count}, 0)) while a minimum of 1 is required."
        )
    formula = get_formula(settings.model)
    if formula and formula.variables == (settings.model,) and settings.model not in table.names:
        raise ValueError(
            f"model must be one of {format_list(NAMED_MODELS)}, a polynomial's degree, or a "
            f"formula of the columns {format_list(table.names)}, not {settings.model!r}."
        )
    names = (
        *(formula.variables if formula else ()),
        *settings.factors,
        *list_structure_names(settings),
    )
    indices = {table.get_position(name) for name in names + (settings.smooth_over or ())}
    if formula:  # a constant model keeps the first column, so that there are rows to count
        return sorted(indices) or [0], settings.factors + formula.factors
    if settings.model is None and settings.smooth_over:
        return sorted(indices), ()
    table.check_distinct_names("X")
    return range(len(table.names)), settings.factors


def read_training(
    settings: Settings, table: Table, responses: list[Floats], weights: Floats | None
) -> TrainingColumns:
    """Read the columns of X that the settings use."""
    indices, factors = select_columns(settings, table)
    if table.row_count == 0:
        raise ValueError("X has no rows, so there is nothing to fit.")
    grouping = find_grouping_names(settings, partial(count_combinations, table))
    variables, numbers = [], []
    for index in indices:
        name = table.names[index]
        variable, column = infer_variable(
            name, table.column(index), name in factors or name in grouping
        )
        variables.append(variable._replace(is_random=True) if name in grouping else variable)
        numbers.append(column)
    training = TrainingColumns(tuple(variables), numbers, responses, weights)
    _check_log_variables(settings, training)
    if table.named:
        _check_response_not_in_x(training)
    if any(variable.levels for variable in variables):
        return _drop_unused_levels(training)
    return training


def _check_response_not_in_x(training: TrainingColumns) -> None:
    for response in training.responses:
        first = response[0]
        for variable, column in zip(training.variables, training.numbers, strict=True):
            if (
                (column[0] == first or first != first)
                and not variable.is_factor
                and np.array_equal(column[:32], response[:32], equal_nan=True)
                and np.array_equal(column, response, equal_nan=True)
                and np.fmin.reduce(column) < np.fmax.reduce(column)
            ):
                raise ValueError(
                    f"X holds the response itself, in column {variable.name!r}: drop it from X."
                )


def _drop_unused_levels(training: TrainingColumns) -> TrainingColumns:
    """Remove the levels that occur only in unusable rows, as if those rows were deleted."""
    usable = training.get_usable_mask()
    if usable.all() or not usable.any():
        return training
    variables, numbers = list(training.variables), list(training.numbers)
    for index, variable in enumerate(variables):
        if variable.is_fixed_factor:
            kept = np.flatnonzero(np.bincount(numbers[index][usable].astype(np.int64)))
            indices = np.full(len(variable.levels) + 1, np.nan)
            indices[kept] = np.arange(len(kept))
            numbers[index] = indices[np.nan_to_num(numbers[index], nan=-1).astype(np.int64)]
            variables[index] = variable._replace(levels=tuple(variable.levels[k] for k in kept))
    return training._replace(variables=tuple(variables), numbers=numbers)


def _check_log_variables(settings: Settings, training: TrainingColumns) -> None:
    for variable, column in zip(training.variables, training.numbers, strict=True):
        if variable.name in (settings.input_transform or ()) and np.any(column < 0):
            raise ValueError(
                f"input_transform takes the logarithm of {variable.name!r}, which holds "
                f"{np.nanmin(column):g}: it needs values of 0 or more."
            )
