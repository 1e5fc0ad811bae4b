"""A nonlinear model as the core reads it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from modelrobust._data.variable import Variable
from modelrobust._formula.contrasts import Contrast
from modelrobust._formula.expression import Instruction, compile_program, parse_expression
from modelrobust._formula.models import BuiltinModel, Nonlinear, NonlinearModel
from modelrobust._formula.terms import check_term_count
from modelrobust._types import Flags, Floats


class NonlinearSpec(NamedTuple):
    """One curve for each of L levels, with p parameters in all. It is rebuilt, never stored."""

    curve: str  # the model's class name
    program: tuple[Instruction, ...]  # empty for a built-in curve
    input_columns: tuple[int, ...]
    has_log_input: bool
    level_column: int  # -1 without `by`
    slots: tuple[tuple[int, ...], ...]  # for each level, the parameter in each slot, or -1
    terms: tuple[str, ...]
    start: Floats  # (p,)
    lower: Floats  # (p,) equal to `upper` for a fixed parameter
    upper: Floats  # (p,)
    is_logarithmic: Flags  # (p,) the core fits the parameter's logarithm

    @property
    def is_fixed(self) -> Flags:
        return np.asarray(self.lower == self.upper)


def build_nonlinear_spec(model: object, variables: Sequence[Variable]) -> NonlinearSpec | None:
    """Bind a model to the variables; None unless it is nonlinear."""
    if not isinstance(model, NonlinearModel):
        return None
    columns = {variable.name: index for index, variable in enumerate(variables)}
    level_column = -1 if model.by is None else columns[model.by]
    levels = (None,) if model.by is None else variables[level_column].levels or (None,)
    terms: list[str] = []
    parameters: list[str] = []  # of each term
    indices: dict[str | None, Sequence[int]] = {None: [-1] * len(levels)}
    for name in model.parameters:
        is_common = model.by is None or name in model.shared or name in model.fixed
        names = [name] if is_common else [f"{name}[{level}]" for level in levels]
        indices[name] = [len(terms) + level * (not is_common) for level in range(len(levels))]
        terms += names
        parameters += [name] * len(names)
    check_term_count(len(terms))

    inputs = [variables[columns[name]] for name in model.variables]
    slots: Sequence[str | None]
    if isinstance(model, Nonlinear):
        slots, start, bounds = model.parameters, model.start, model.bounds
        program = _compile_expression(model, inputs)
    else:
        assert isinstance(model, BuiltinModel)
        _check_numeric(inputs)
        slots, start, program = model.slots, {}, ()
        bounds = dict.fromkeys(model.positive, (1e-150, 1e150))  # so that variances are finite
    start = start | model.fixed
    bounds = bounds | {name: (value, value) for name, value in model.fixed.items()}
    lower, upper = np.array([bounds.get(name, (-math.inf, math.inf)) for name in parameters]).T
    return NonlinearSpec(
        curve=type(model).__name__,
        program=program,
        input_columns=tuple(columns[name] for name in model.variables),
        has_log_input=isinstance(model, BuiltinModel) and model.has_log_input,
        level_column=level_column,
        slots=tuple(zip(*(indices[name] for name in slots), strict=True)),
        terms=tuple(terms),
        start=np.array([start.get(name, 1.0) for name in parameters]),
        lower=lower,
        upper=upper,
        is_logarithmic=np.array([name in model.positive for name in parameters]),
    )


def _compile_expression(model: Nonlinear, inputs: list[Variable]) -> tuple[Instruction, ...]:
    expression = parse_expression(model.expression)
    by_name = {variable.name: variable for variable in inputs}
    _check_numeric([each for each in inputs if each.name in expression.numeric_variables])
    level_indices = {}
    for name, level in expression.level_tests:
        if name not in by_name or not by_name[name].is_factor:
            raise ValueError(f"The model compares {name!r} with a string, but it is numeric.")
        index = Contrast(level=level).find_level_index(by_name[name].levels, model.expression)
        level_indices[name, level] = index
    return compile_program(model.expression, model.variables, model.parameters, level_indices)


def _check_numeric(variables: Sequence[Variable]) -> None:
    for variable in variables:
        if variable.is_factor:
            raise ValueError(
                f"The model computes with {variable.name!r}, which is a factor: convert it to "
                f"numbers, or pass by={variable.name!r} to the model for a curve per level."
            )
