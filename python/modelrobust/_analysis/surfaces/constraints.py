"""The user's constraints, as functions of the encoded variables."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from modelrobust._analysis.space import VariableSpace
from modelrobust._formula.comparisons import parse_comparisons
from modelrobust._formula.contrasts import Contrast
from modelrobust._formula.expression import Expression
from modelrobust._types import Floats


class Constraint(NamedTuple):
    """``compute_excess(values) <= 0``, or ``== 0`` for an equality."""

    compute_excess: Callable[[Mapping[str, Floats]], Floats]
    is_equality: bool
    # Moves points of the region's unit box onto an equality, where that has a closed form.
    project: Callable[[Floats], Floats] | None = None


def read_constraints(space: VariableSpace, constraints: Any) -> list[Constraint]:
    """Parse the argument `constraints`: None, a string or several."""
    is_single = isinstance(constraints, (str, Mapping)) or not isinstance(constraints, Iterable)
    result = []
    for text in [] if constraints is None else [constraints] if is_single else constraints:
        if not isinstance(text, str):
            raise TypeError(f'constraints must be strings such as "a + b <= 1", not {text!r}.')
        for excess, is_equality in parse_comparisons(text):
            for name in excess.variables:
                variable = space.get_variable(name, f"The constraint {text!r}")
                if variable.kind != "number" and name in excess.numeric_variables:
                    raise ValueError(
                        f"The constraint {text!r} computes with {name!r}, which is a "
                        f"{variable.kind}: use fixed or bounds for it."
                    )
            codes = {
                (name, level): Contrast(level=level).find_level_index(
                    space.variables[name].levels, text
                )
                for name, level in excess.level_tests
            }
            result.append(Constraint(partial(_evaluate_excess, excess, codes), is_equality))
    return result


def _evaluate_excess(
    excess: Expression, codes: dict[tuple[str, str], int], values: Mapping[str, Floats]
) -> Floats:
    indicators: dict[Any, Any] = {test: values[test[0]] == code for test, code in codes.items()}
    with np.errstate(all="ignore"):
        result = excess.evaluate({**values, **indicators})
    return np.broadcast_to(np.asarray(result, np.float64), next(iter(values.values())).shape)
