"""Arithmetic inside a formula, interpreted from an allowlist and never executed as Python."""

import ast
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

Values = Mapping[Any, Any]  # numbers by variable name, and indicators by (factor name, level)
Evaluator = Callable[[Values], Any]

_NUMPY_FUNCTIONS = (
    "abs arccos arcsin arctan cbrt ceil cos cosh exp expm1 floor log log10 log1p log2 "
    "maximum minimum power sign sin sinh sqrt square tan tanh"
)
FUNCTIONS: dict[str, np.ufunc] = {"I": np.positive}
FUNCTIONS |= {name: getattr(np, name) for name in _NUMPY_FUNCTIONS.split()}

_OPERATORS: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.UAdd: np.positive,
    ast.USub: np.negative,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.BitAnd: np.logical_and,
    ast.BitOr: np.logical_or,
}
_TOKEN = re.compile(
    r"`(?P<quoted>[^`]*)`"
    r"|(?<=[=!]=)\s*(?P<boolean>True|TRUE|False|FALSE)(?![\w.])"
    r"|(?<![\w.])(?P<name>[^\W\d][\w.]*)(?![\w.]|\s*\()"
    r"""|(?P<string>'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*")"""
)
_ALIAS = re.compile(r"\b_[vs]\d+\b")
_PI = "np.pi"


class Expression(NamedTuple):
    """A row-wise function of some variables."""

    variables: tuple[str, ...]
    evaluate: Evaluator
    powers: dict[str, int] | None  # if it is a product of integer powers of variables
    is_comparison: bool
    identity: str | None  # the variable, if the expression is only that: ``I(a)``
    level_tests: tuple[tuple[str, str], ...]  # the factor and the level of each ``g == 'level'``
    numeric_variables: frozenset[str]  # those that are used outside level tests


class Instruction(NamedTuple):
    """One step of a program for cpp/mean_models/expression_curve.hpp, which describes it."""

    operation: str
    left: int = 0
    right: int = 0
    constant: float = 0.0


class AliasTable:
    """Identifiers that replace column names and strings, so that no parser sees a user's text."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self.strings: dict[str, str] = {}  # by alias

    def encode(self, text: str) -> str:
        return _TOKEN.sub(self._encode_token, text)

    def decode(self, text: str) -> str:
        return _ALIAS.sub(lambda match: self._decode_alias(match[0]), text)

    def get_name(self, alias: str) -> str:
        if alias in self.strings:
            raise ValueError(
                f"The formula cannot use the string {self.strings[alias]!r} here: a string only "
                "names a level, in a contrast or after == or !=. Put column names in backticks."
            )
        if not _ALIAS.fullmatch(alias):
            raise ValueError(f"The formula cannot use {alias!r}: put column names in backticks.")
        return self.names[int(alias[2:])]

    def _decode_alias(self, alias: str) -> str:
        if alias in self.strings:
            return repr(self.strings[alias])
        return quote_name(self.get_name(alias))

    def _encode_token(self, match: re.Match[str]) -> str:
        if match["name"] == _PI:
            return _PI
        if match["boolean"]:
            return " " + match["boolean"].title()
        if match["string"]:
            value = re.sub(r"\\(.)", r"\1", match["string"][1:-1])
            known = (alias for alias, string in self.strings.items() if string == value)
            alias = next(known, f"_s{len(self.strings)}")
            self.strings[alias] = value
            return alias
        name = match["name"] or match["quoted"]
        if name not in self.names:
            self.names.append(name)
        return f"_v{self.names.index(name)}"


def quote_name(name: str) -> str:
    """The column name, in backticks unless it is an identifier."""
    return name if re.fullmatch(r"[^\W\d]\w*", name) else f"`{name}`"


@lru_cache(maxsize=256)
def parse_expression(text: str) -> Expression:
    """Check an expression such as ``log(x + 1)``. Syntax outside the allowlist is a ValueError."""
    aliases = AliasTable()
    try:
        tree = ast.parse(aliases.encode(text).strip(), mode="eval").body
        evaluate, powers = _compile_node(tree, aliases), _get_powers(tree, aliases)
        while isinstance(tree, ast.Call) and ast.unparse(tree.func) == "I":
            tree = tree.args[0]
        identity = aliases.get_name(tree.id) if isinstance(tree, ast.Name) else None
        is_comparison = isinstance(tree, ast.Compare) or _is_logical_operation(tree)
        nodes = list(ast.walk(tree))
        tests = tuple(filter(None, (_match_level_test(node, aliases) for node in nodes)))
        uses = Counter(aliases.decode(node.id) for node in nodes if isinstance(node, ast.Name))
        uses -= Counter(quote_name(name) for name, _ in tests)
        names = tuple(aliases.names)
        numeric = frozenset(name for name in names if uses[quote_name(name)])
        return Expression(names, evaluate, powers, is_comparison, identity, tests, numeric)
    except SyntaxError, RecursionError, OverflowError, MemoryError:
        raise ValueError(f"The formula's term {text!r} is not valid arithmetic.") from None


def compile_program(
    text: str,
    inputs: Sequence[str],
    slots: Sequence[str],
    level_indices: Mapping[tuple[str, str], int],
) -> tuple[Instruction, ...]:
    """Translate an expression of inputs and parameters (`slots`), with each distinct step once."""
    parse_expression(text)
    aliases = AliasTable()
    steps: dict[Instruction, int] = {}

    def emit(operation: str, left: int = 0, right: int = 0, constant: float = 0.0) -> int:
        return steps.setdefault(Instruction(operation, left, right, constant), len(steps))

    def visit(node: ast.expr) -> int:
        if isinstance(node, ast.Name):
            name = aliases.get_name(node.id)
            if name in slots:
                return emit("slot", slots.index(name))
            return emit("input", inputs.index(name))
        function, arguments = _get_operation(node)
        if function is None:
            return emit("constant", constant=_compile_node(node, aliases)({}))
        if test := _match_level_test(node, aliases):
            operands = [visit(arguments[0]), emit("constant", constant=level_indices[test])]
        elif function is np.power and getattr(arguments[1], "value", None) == 2:
            function, operands = np.square, [visit(arguments[0])]
        else:
            operands = [visit(argument) for argument in arguments]
        return emit(function.__name__, operands[0], operands[-1])

    visit(ast.parse(aliases.encode(text).strip(), mode="eval").body)
    return tuple(steps)


def _compile_node(node: ast.expr, aliases: AliasTable) -> Evaluator:
    if isinstance(node, ast.Name):
        name = aliases.get_name(node.id)
        return lambda values: values[name]
    if isinstance(node, ast.Constant) and isinstance(node.value, (int, float)):
        number = float(node.value)
        return lambda _: number
    if isinstance(node, ast.Attribute) and ast.unparse(node) == _PI:
        return lambda _: np.pi
    function, arguments = _get_operation(node)
    if test := _match_level_test(node, aliases):
        return lambda values: 1.0 * (values[test] == (function is np.equal))
    if isinstance(node, ast.Compare) and any(map(_is_logical_operation, arguments)):
        raise ValueError(
            "In a formula, parenthesize comparisons around & and |: (a > 0) & (b > 0)."
        )
    if function is None or function.nin != len(arguments):
        raise ValueError(_format_unsupported_message(node, aliases))
    operands = [_compile_node(argument, aliases) for argument in arguments]
    return lambda values: np.asarray(function(*(each(values) for each in operands)), np.float64)


def _is_logical_operation(node: ast.expr) -> bool:
    return isinstance(node, ast.BinOp) and isinstance(node.op, (ast.BitAnd, ast.BitOr))


def _match_level_test(node: ast.AST, aliases: AliasTable) -> tuple[str, str] | None:
    match node:
        case ast.Compare(ast.Name(name), [ast.Eq() | ast.NotEq()], [ast.Name(level)]):
            if level in aliases.strings:
                return aliases.get_name(name), aliases.strings[level]
    return None


def _get_operation(node: ast.expr) -> tuple[np.ufunc | None, list[ast.expr]]:
    if isinstance(node, ast.BinOp):
        return _OPERATORS.get(type(node.op)), [node.left, node.right]
    if isinstance(node, ast.UnaryOp):
        return _OPERATORS.get(type(node.op)), [node.operand]
    if isinstance(node, ast.Compare):
        return _OPERATORS.get(type(node.ops[0])), [node.left, *node.comparators]
    if isinstance(node, ast.Call) and not node.keywords:
        return FUNCTIONS.get(ast.unparse(node.func).removeprefix("np.")), node.args
    return None, []


def _format_unsupported_message(node: ast.expr, aliases: AliasTable) -> str:
    text = aliases.decode(ast.unparse(node))
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitXor):
        fixed = aliases.decode(ast.unparse(node).replace(" ^ ", "**"))
        return f"In a formula ^ is not a power: write I({fixed}) in place of {text}."
    return (
        f"{text} is not allowed in a formula. Use numbers, columns, arithmetic, comparisons, "
        f"C(column) and the functions {', '.join(FUNCTIONS)}."
    )


def _get_powers(node: ast.expr, aliases: AliasTable) -> dict[str, int] | None:
    if isinstance(node, ast.Name):
        return {aliases.get_name(node.id): 1}
    function, arguments = _get_operation(node)
    left = _get_powers(arguments[0], aliases) if arguments else None
    if left is None or function is np.positive:
        return left
    last = arguments[-1]
    if function is np.multiply and (right := _get_powers(last, aliases)):
        return {name: left.get(name, 0) + right.get(name, 0) for name in left | right}
    if function is np.power and isinstance(last, ast.Constant) and last.value in range(1, 100):
        return {name: power * int(float(str(last.value))) for name, power in left.items()}
    return None
