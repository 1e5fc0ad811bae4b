"""`C(x, ...)` and its synonyms: which operand is a factor, and how its levels are coded."""

import ast
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from modelrobust._data.table import format_list
from modelrobust._formula.expression import AliasTable

FACTOR_FUNCTIONS = ("C", "factor", "relevel")

_BOOLEANS = {"True": True, "TRUE": True, "False": False, "FALSE": False}
_USAGE = (
    "Write C(g), C(g, contr.treatment('level')), C(g, Treatment('level')), C(g, contr.sum), "
    "C(g, Sum) or relevel(g, ref='level')."
)


class Contrast(NamedTuple):
    """A coding that omits one level: by default the first, or the last for sum contrasts."""

    is_sum: bool = False
    is_patsy: bool = False  # an integer that is no level is an index; full sum coding has a mean
    level: Any = None  # the omitted level, by value
    position: int | None = None  # the same by R's 1-based position

    def find_level_index(self, levels: Sequence[Any], text: str) -> int:
        """The index of the selected level. `text` names the term in error messages."""
        if self.position is not None:
            if not 1 <= self.position <= len(levels):
                raise ValueError(f"In {text}, the position must be from 1 to {len(levels)}.")
            return self.position - 1
        if self.level is None:
            return len(levels) - 1 if self.is_sum else 0
        for index, level in enumerate(levels):
            if self.level in (level, str(level)):
                return index
        if self.is_patsy and type(self.level) is int and -len(levels) <= self.level < len(levels):
            return self.level % len(levels)
        raise ValueError(
            f"In {text}, {self.level!r} is not a level of the usable rows: "
            f"use one of {format_list(list(levels))}."
        )


_CONTRASTS = {
    "contr.treatment": Contrast(),
    "treatment": Contrast(),
    "contr.sum": Contrast(is_sum=True),
    "sum": Contrast(is_sum=True),
    "Treatment": Contrast(is_patsy=True),
    "Sum": Contrast(is_sum=True, is_patsy=True),
}


def parse_factor_call(call: ast.Call, aliases: AliasTable) -> tuple[ast.expr, Contrast]:
    """The operand and the contrast of a call to one of `FACTOR_FUNCTIONS`."""
    with suppress(LookupError, TypeError, ValueError):
        operand = call.args[0]
        match ast.unparse(call.func), *_read_arguments(call, aliases, start=1):
            case _, [], []:
                return operand, Contrast()
            case "C", [Contrast() as contrast], []:
                return operand, contrast
            case "C", [] | [Contrast(False, False, None, None)], [("base", int(position))]:
                return operand, Contrast(position=position)
            case ("relevel", [int(position)], []) | ("relevel", [], [("ref", int(position))]):
                return operand, Contrast(position=position)
            case ("relevel", [str(level)], []) | ("relevel", [], [("ref", str(level))]):
                return operand, Contrast(level=level)
    raise ValueError(f"{aliases.decode(ast.unparse(call))} is not allowed in a formula. {_USAGE}")


def _read_arguments(
    call: ast.Call, aliases: AliasTable, start: int = 0
) -> tuple[list[Any], list[tuple[str, Any]]]:
    keywords = [
        (aliases.get_name(keyword.arg or ""), _read_value(keyword.value, aliases))
        for keyword in call.keywords
    ]
    return [_read_value(node, aliases) for node in call.args[start:]], keywords


def _read_value(node: ast.expr, aliases: AliasTable) -> Any:
    """A literal or a `Contrast`."""
    if isinstance(node, ast.Name):
        if node.id in aliases.strings:
            return aliases.strings[node.id]
        return (_BOOLEANS | _CONTRASTS)[aliases.get_name(node.id)]
    if not isinstance(node, ast.Call):
        return ast.literal_eval(node)
    name = ast.unparse(node.func)
    match name, *_read_arguments(node, aliases):
        case (_, [], []) | ("contr.sum", [int()], []):  # R's first argument is the level count
            return _CONTRASTS[name]
        case "contr.treatment", [int()], [("base", int(position))]:
            return Contrast(position=position)
        case (
            ("contr.treatment" | "Treatment" | "Sum", [level], [])
            | ("contr.treatment", [], [("base", level)])
            | ("Treatment", [], [("reference", level)])
            | ("Sum", [], [("omit", level)])
        ):
            return _CONTRASTS[name]._replace(level=level)
    raise ValueError(f"unsupported arguments to {name}")
