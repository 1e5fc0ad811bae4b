"""Constraints such as ``0 <= a + b <= 1``, as expressions of the formula language."""

import ast
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from modelrobust._formula.expression import AliasTable, Expression, parse_expression


class Comparison(NamedTuple):
    """``excess <= 0``, or ``excess == 0`` for an equality."""

    excess: Expression
    is_equality: bool


def parse_comparisons(text: str) -> list[Comparison]:
    """Split a comparison, a chain of them, or several joined by &. Nothing is executed."""
    aliases = AliasTable()
    try:
        tree = ast.parse(aliases.encode(text).strip(), mode="eval").body
        return list(_generate_comparisons(tree, aliases))
    except SyntaxError, RecursionError, OverflowError, MemoryError:
        raise ValueError(
            f"The constraint {text!r} must compare expressions with <=, >= or ==, "
            "as in 'a + b <= 1'."
        ) from None
    except ValueError as error:
        raise ValueError(f"In the constraint {text!r}: {error}") from None


def _generate_comparisons(node: ast.expr, aliases: AliasTable) -> Iterator[Comparison]:
    match node:
        case ast.BinOp(left, ast.BitAnd(), right):
            yield from _generate_comparisons(left, aliases)
            yield from _generate_comparisons(right, aliases)
        case ast.Compare(first, operators, others):
            for operator, (left, right) in zip(operators, pairwise([first, *others]), strict=True):
                if isinstance(operator, (ast.Gt, ast.GtE)):
                    left, right = right, left
                elif not isinstance(operator, (ast.Lt, ast.LtE, ast.Eq)):
                    raise SyntaxError
                difference = aliases.decode(ast.unparse(ast.BinOp(left, ast.Sub(), right)))
                yield Comparison(parse_expression(difference), isinstance(operator, ast.Eq))
        case _:
            raise SyntaxError
