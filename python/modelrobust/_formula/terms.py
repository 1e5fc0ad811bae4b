"""The terms of a named model or a formula, as powers of the core's columns."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import combinations, combinations_with_replacement, product
from math import comb, prod
from operator import add
from typing import Any

import numpy as np
import pandas as pd

from modelrobust._data.variable import Variable
from modelrobust._formula.contrasts import Contrast
from modelrobust._formula.encoder import DerivedColumn
from modelrobust._formula.expression import parse_expression
from modelrobust._formula.formula import Formula, TermPart, make_variable_part, parse_formula
from modelrobust._formula.models import Model, NonlinearModel
from modelrobust._types import Integers

NAMED_MODELS = ("auto", "linear", "interaction", "quadratic")
MAX_TERMS = 2000
MAX_DEGREE = 100

_Monomial = tuple[int, ...]  # the columns multiplied, sorted, with repeats for powers


def get_formula(model: Model | None) -> Formula | None:
    """The parsed formula, unless the model is a named one or absent; no terms if nonlinear."""
    if isinstance(model, NonlinearModel):
        factors = () if model.by is None else (model.by,)
        return Formula(False, (), model.variables + factors, factors)
    return parse_formula(model) if isinstance(model, str) and model not in NAMED_MODELS else None


def count_terms(model: str | int, variables: Sequence[Variable]) -> int:
    """The number of terms of a named model."""
    numeric = sum(not variable.is_factor for variable in variables)
    levels = sum(len(variable.levels[1:]) for variable in variables if not variable.is_random)
    squares = numeric if model == "interaction" else 0
    return comb(numeric + _get_degree(model), numeric) - squares + levels


class TermBuilder:
    """Builds a model's terms and the derived columns that they use."""

    def __init__(self, model: Model | None, variables: Sequence[Variable], factors: set[str]):
        self.names: list[str] = []
        self.derived: list[DerivedColumn] = []
        self._variables = {variable.name: variable for variable in variables}
        self._indices = {variable.name: index for index, variable in enumerate(variables)}
        self._monomials: list[_Monomial] = []
        self._declared_factors = factors
        if formula := get_formula(model):
            fixed = factors - {each.name for each in variables if each.is_random}
            added = [name for name in self._variables if name in fixed - set(formula.variables)]
            terms = [*formula.terms, *((make_variable_part(name),) for name in added)]
            self._add_formula(formula.intercept, terms)
        elif isinstance(model, (str, int)):
            self._add_polynomial(model)

    def build_powers(self) -> Integers:
        powers = np.zeros((len(self.names), len(self._variables) + len(self.derived)), np.int64)
        for row, monomial in zip(powers, self._monomials, strict=True):
            np.add.at(row, list(monomial), 1)
        return powers

    def add_term(self, name: str, monomial: _Monomial) -> None:
        self.names.append(name)
        self._monomials.append(monomial)

    def _add_polynomial(self, model: str | int) -> None:
        variables = list(self._variables.values())
        check_term_count(count_terms(model, variables))
        numeric = [index for index, variable in enumerate(variables) if not variable.is_factor]
        choose = combinations if model == "interaction" else combinations_with_replacement
        self.add_term("Intercept", ())
        for degree in range(1, _get_degree(model) + 1 if numeric else 0):
            for monomial in sorted(choose(numeric, degree), key=lambda each: -len(set(each))):
                names = [
                    variables[index].name + (f"^{power}" if power > 1 else "")
                    for index, power in Counter(monomial).items()
                ]
                self.add_term(":".join(names), monomial)
        for variable in variables:
            if variable.is_fixed_factor:
                self._add_columns((make_variable_part(variable.name),), [True])

    def _add_formula(self, intercept: bool, terms: list[tuple[TermPart, ...]]) -> None:
        if intercept:
            self.add_term("Intercept", ())
        monomials = [self._get_monomial(term) for term in terms]
        known = {monomial for monomial in monomials if monomial} | {()}
        spanned: set[frozenset[tuple[str, bool]]] = {frozenset()} if intercept else set()
        for term, monomial in zip(terms, monomials, strict=True):
            keys = [(part.expression, self._is_factor(part)) for part in term]
            margins = [frozenset(keys) - {key} for key in keys if key[1]]
            # The core centres columns, which preserves the span only if all divisors are terms.
            if monomial and (
                (len(monomial) == 1 and not margins)
                or (intercept and _has_divisors(monomial, known))
            ):
                names = (part.text + "[T.True]" * self._is_factor(part) for part in term)
                self.add_term(":".join(names), monomial)
            else:
                # As in R, a factor is coded by contrasts if the term without it is spanned.
                self._add_columns(term, [frozenset(keys) - {key} in spanned for key in keys])
            spanned |= {frozenset(keys), *margins}
            check_term_count(len(self.names))

    def _is_number(self, variable: Variable) -> bool:
        """Whether arithmetic may use the variable. C() in another term does not prevent that."""
        return not variable.is_factor or (
            variable.source_type != "other" and variable.name not in self._declared_factors
        )

    def _is_factor(self, part: TermPart) -> bool:
        expression = parse_expression(part.expression)
        if part.contrast or expression.is_comparison:
            return True
        if expression.identity is None:
            return False
        variable = self._variables[expression.identity]
        return variable.source_type == "boolean" or not self._is_number(variable)

    def _get_monomial(self, term: tuple[TermPart, ...]) -> _Monomial | None:
        """The term as a product of numeric variables, if it is one."""
        powers = [self._get_powers(part) for part in term]
        if None in powers:
            return None
        names = [name for each in powers for name in Counter(each).elements()]
        return tuple(sorted(self._indices[name] for name in names))

    def _get_powers(self, part: TermPart) -> dict[str, int] | None:
        expression = parse_expression(part.expression)
        variables = [self._variables[name] for name in expression.variables]
        for variable in variables:
            is_operand = not part.variable and variable.name in expression.numeric_variables
            if is_operand and not self._is_number(variable):
                raise ValueError(
                    f"The formula computes {part.text}, but {variable.name!r} is a factor: "
                    "use it as a term of its own, in a product with ':', or as in I(g == 'level')."
                )
        if any(variable.is_factor for variable in variables):
            return None
        powers = expression.powers
        return powers if powers and sum(powers.values()) <= MAX_DEGREE else None

    def _add_columns(self, term: tuple[TermPart, ...], is_reduced: list[bool]) -> None:
        """A derived column for each combination of the columns of the term's parts."""
        part_columns = [list(self._code_part(*each)) for each in zip(term, is_reduced, strict=True)]
        check_term_count(len(self.names) + prod(map(len, part_columns)))
        for selection in product(*part_columns):
            column = reduce(_multiply_columns, selection)
            self.add_term(column.name, (len(self._variables) + len(self.derived),))
            self.derived.append(column)

    def _code_part(self, part: TermPart, is_reduced: bool) -> Iterator[DerivedColumn]:
        """The columns of one part. A reduced factor has one fewer than it has levels."""
        variable = self._variables[part.variable] if part.variable else None
        is_factor = self._is_factor(part)
        if is_factor and variable and variable.is_factor:
            for name, level, omitted in _code_levels(part, variable.levels, is_reduced):
                if omitted is not None:
                    yield DerivedColumn(name, contrasts=((variable.name, level, omitted),))
                else:
                    yield DerivedColumn(name, indicators=((variable.name, level),) * (level >= 0))
            return
        operands = self._bind_factors(part)
        if not is_factor:
            yield operands._replace(expressions=(part.expression,))
            return
        # Linear in a boolean, so that the surface is defined between its two values.
        indicators = f"(1 - ({part.expression}))", f"({part.expression})", "1"
        for name, level, omitted in _code_levels(part, (False, True), is_reduced):
            text = indicators[level] + ("" if omitted is None else f" - {indicators[omitted]}")
            yield operands._replace(name=name, expressions=(text,))

    def _bind_factors(self, part: TermPart) -> DerivedColumn:
        """A column with the values and indices of the levels that the part's expression uses."""
        expression = parse_expression(part.expression)
        used = (self._variables[name] for name in sorted(expression.numeric_variables))
        values = tuple((each.name, _get_level_values(each)) for each in used if each.is_factor)
        tests = []
        for name, level in expression.level_tests:
            if not self._variables[name].is_factor:
                raise ValueError(f"{part.text} compares {name!r} with a string, but it is numeric.")
            index = Contrast(level=level).find_level_index(self._variables[name].levels, part.text)
            tests.append((name, level, index))
        return DerivedColumn(part.text, level_values=values, level_tests=tuple(tests))


def _multiply_columns(left: DerivedColumn, right: DerivedColumn) -> DerivedColumn:
    return DerivedColumn(f"{left.name}:{right.name}", *map(add, left[1:], right[1:], strict=True))


def _code_levels(
    part: TermPart, levels: Sequence[Any], is_reduced: bool
) -> Iterator[tuple[str, int, int | None]]:
    """Each column's name, the level that it codes as 1 (-1 for all), and the level coded as -1."""
    contrast = part.contrast or Contrast()
    omitted = contrast.find_level_index(levels, part.text)
    if not is_reduced and contrast.is_sum and contrast.is_patsy:
        is_reduced = True
        yield f"{part.text}[mean]", -1, None
    for index, level in enumerate(levels):
        if not is_reduced:
            yield f"{part.text}[{level}]", index, None
        elif index != omitted and contrast.is_sum:
            yield f"{part.text}[S.{level}]", index, omitted
        elif index != omitted:
            yield f"{part.text}[T.{level}]", index, None


def _get_level_values(variable: Variable) -> tuple[float, ...]:
    """The numbers that the factor's levels would have as a numeric column."""
    levels: Any = list(variable.levels)
    if variable.source_type == "time":
        levels = pd.to_datetime(levels, utc=True, format="ISO8601") - pd.Timestamp(0, tz="UTC")
    if variable.source_type in ("time", "duration"):
        levels = pd.to_timedelta(levels) / pd.Timedelta(seconds=1)
    return tuple(map(float, levels))


def _get_degree(model: str | int) -> int:
    return model if isinstance(model, int) else 1 if model == "linear" else 2


def _has_divisors(monomial: _Monomial, known: set[_Monomial]) -> bool:
    """Whether the monomial and all its divisors are in `known`."""
    level = {monomial}
    while level and level <= known:
        level = {each[:index] + each[index + 1 :] for each in level for index in range(len(each))}
    return not level


def check_term_count(count: int) -> None:
    if count > MAX_TERMS:
        raise ValueError(
            f"The model has at least {count:,} terms, and the limit is {MAX_TERMS:,}: "
            "use a simpler model, fewer columns or fewer factor levels."
        )
