"""A formula's right-hand side as a list of terms. formulaic parses it, and evaluates nothing."""

import ast
import re
from functools import lru_cache
from typing import Any, NamedTuple

lazy from formulaic import Formula as ParsedFormula
lazy from formulaic.errors import FormulaicError
lazy from formulaic.parser import DefaultFormulaParser
lazy from formulaic.parser.algos.tokenize import tokenize

from modelrobust._formula.contrasts import FACTOR_FUNCTIONS, Contrast, parse_factor_call
from modelrobust._formula.expression import AliasTable, parse_expression, quote_name

_MAX_EXPANSION = 100_000  # products that a formula may ask the parser to form


class TermPart(NamedTuple):
    """One multiplicand of a term."""

    text: str
    variable: str | None  # set for a plain name and for C(name)
    expression: str  # the operand, without C()
    contrast: Contrast | None = None  # set by C()


class Formula(NamedTuple):
    intercept: bool
    terms: tuple[tuple[TermPart, ...], ...]
    variables: tuple[str, ...]
    factors: tuple[str, ...]  # those in C()


@lru_cache(maxsize=256)
def parse_formula(text: str) -> Formula:
    """Check and expand a formula. Anything that is not allowed is a ValueError."""
    aliases = AliasTable()
    terms = _expand_terms(text, aliases)
    intercept = ["1"] in terms
    parts = tuple(
        tuple(_parse_part(code, aliases) for code in term) for term in terms if term != ["1"]
    )
    if not (parts or intercept):
        raise ValueError(f"The formula {text!r} has no terms: write '1' for a constant.")
    factors = [part.variable for term in parts for part in term if part.variable and part.contrast]
    variables = [
        name
        for term in parts
        for part in term
        for name in parse_expression(part.expression).variables
    ]
    return Formula(intercept, parts, tuple(dict.fromkeys(variables)), tuple(factors))


def _expand_terms(text: str, aliases: AliasTable) -> list[list[str]]:
    encoded = aliases.encode(text).replace("as.factor(", "factor(")  # `as` is a Python keyword
    if "~" in encoded or not encoded.strip():
        raise ValueError(
            f"model={text!r} must be a formula's right-hand side alone, such as 'a + I(a**2)'. "
            "Pass the response to fit as y."
        )
    try:
        if any(x.kind == x.Kind.OPERATOR and "|" in x.token for x in tokenize(encoded)):
            raise ValueError(
                "In a formula | is only allowed inside I(). For a random intercept such as "
                "(1 | g), remove it and pass random_effects=['g']. There are no random slopes: "
                "for a slope per group, write x * C(g) or use fit_many."
            )
        _count_products(DefaultFormulaParser().get_ast(encoded), aliases)
        parsed: Any = ParsedFormula(encoded)
    except (FormulaicError, SyntaxError, RecursionError) as error:
        reason = aliases.decode(str(error).partition("\n")[0])
        raise ValueError(
            f"model={text!r} is not a valid formula: {reason} "
            "If a column's name has spaces or symbols, put it in backticks."
        ) from None
    return [[factor.expr for factor in term.factors] for term in parsed]


def _count_products(node: Any, aliases: AliasTable) -> int:
    """An upper bound on a parse tree's term count. Rejects powers that formulaic would ignore."""
    sum_count = 0
    while hasattr(node, "operator") and node.operator.symbol == "+":  # a long sum is a deep tree
        node, *others = node.args
        sum_count += sum(_count_products(other, aliases) for other in others)
    if not hasattr(node, "operator"):
        return sum_count + 1
    counts = [_count_products(argument, aliases) for argument in node.args]
    symbol = node.operator.symbol
    if symbol == ".":
        raise ValueError(
            "A formula cannot use '.' for all columns: write model='linear' for a term per "
            "column, or name the columns, as in 'a + b'."
        )
    if symbol in ("^", "**"):
        base, power = (aliases.decode(str(argument)) for argument in node.args)
        if counts[0] == 1 and not hasattr(node.args[0], "operator"):
            raise ValueError(
                f"In a formula {base}{symbol}{power} is not a power: write I({base}**{power})."
            )
        if counts[0] == 1 or not power.isdecimal():
            raise ValueError(f"In a formula {symbol} is not a power: write powers as I(a**2).")
        count = int(counts[0] ** min(int(power), 64))
    elif symbol in ":*" and counts == [1, 1] and str(node.args[0]) == str(node.args[1]):
        base = aliases.decode(str(node.args[0]))
        raise ValueError(f"In a formula {base}{symbol}{base} is not a square: write I({base}**2).")
    elif symbol == ":":
        count = counts[0] * counts[1]
    elif symbol == "*":
        count = counts[0] * counts[1] + sum(counts)
    else:
        count = sum(counts)
    if count > _MAX_EXPANSION:
        raise ValueError(f"The formula exceeds the limit of {_MAX_EXPANSION:,} products.")
    return sum_count + count


def make_variable_part(name: str) -> TermPart:
    return TermPart(name, name, quote_name(name))


def _parse_part(code: str, aliases: AliasTable) -> TermPart:
    if code.isidentifier():
        return make_variable_part(aliases.get_name(code))
    text = aliases.decode(code.replace(" ** ", "**"))
    call = ast.parse(code, mode="eval").body if code.startswith(FACTOR_FUNCTIONS) else None
    if not (isinstance(call, ast.Call) and ast.unparse(call.func) in FACTOR_FUNCTIONS):
        return TermPart(text, None, text)
    text = re.sub(r"`(contr\.\w+)`", r"\1", text)
    operand, contrast = parse_factor_call(call, aliases)
    inner = _parse_part(ast.unparse(operand), aliases)
    if not (inner.variable or parse_expression(inner.expression).is_comparison):
        raise ValueError(
            f"{text} is not allowed in a formula: the operand must be a column or a comparison. "
            f"Add {inner.text} to X as a column."
        )
    if inner.contrast not in (None, Contrast()):
        raise ValueError(f"{text} is not allowed in a formula: it specifies two contrasts.")
    return inner._replace(text=text, contrast=contrast)
