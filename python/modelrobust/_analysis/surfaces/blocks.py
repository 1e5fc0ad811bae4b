"""Numeric columns that hold block numbers, which are not settings to optimise."""

import re
from typing import Any

import numpy as np

from modelrobust._analysis.space import VariableSpace
from modelrobust._inference.sample import find_replicate_groups
from modelrobust._warnings import warn

BLOCK_NAME = re.compile(
    r"(block|blk|batch|lot|rep|replicate)s?[\W_]*(id|no|nr|num|number|index)?\W*", re.IGNORECASE
)


def resolve_fixed_with_blocks(
    space: VariableSpace, fixed: Any, bounds: Any = None
) -> dict[str, float]:
    """`space.resolve_fixed`, and a warning for each block number not in `fixed` or `bounds`.

    Consecutive integers with a block's name are fixed at the first, like a factor. Under another
    name they stay free, and get the warning if they number sections of different runs.
    """
    resolved = space.resolve_fixed(fixed)
    names = space.get_free_names(resolved)
    bounded = {str(name) for name, _ in bounds.items()} if hasattr(bounds, "items") else set()
    is_positional = bounds is not None and not hasattr(bounds, "items")
    for name in names:
        if name in bounded or len(names) == 1 or not _has_consecutive_integers(space, name):
            continue
        remedy = f"Fit with factors=[{name!r}], or name it in fixed or bounds."
        if BLOCK_NAME.fullmatch(name) and not is_positional:
            resolved[name] = first = space.ranges[name][0]
            warn(f"Column {name!r} holds block numbers, so it is fixed at {first:g}. {remedy}")
        elif BLOCK_NAME.fullmatch(name) or _is_section_number(space, name, names):
            warn(f"Column {name!r} seems to hold block numbers, but varies continuously. {remedy}")
    return resolved


def _has_consecutive_integers(space: VariableSpace, name: str) -> bool:
    x, (lower, upper) = space.get_training_values(name), space.ranges[name]
    return bool(
        space.variables[name].source_type == "number"
        and lower >= 0
        and upper - lower < len(x) / 2
        and np.array_equal(np.unique(x), np.arange(round(lower), upper + 1))
    )


def _is_section_number(space: VariableSpace, name: str, names: list[str]) -> bool:
    """Whether it counts from 0 or 1 down the rows, and is not crossed with the other variables."""
    x = space.get_training_values(name)
    others = [space.get_training_values(each) for each in names if each != name]
    if x[0] > 1 or (np.diff(x) < 0).any() or any(len(other) != len(x) for other in others):
        return False
    if all(_has_consecutive_integers(space, each) for each in names):
        return False  # a fractional design whose levels are all numbered
    settings = find_replicate_groups(others)
    return set(settings[x == x[0]]) != set(settings)
