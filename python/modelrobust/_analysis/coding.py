"""Coded units: each variable's distance from the design's centre, in half-widths."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from modelrobust._analysis.space import VariableSpace
from modelrobust._types import Floats


@dataclass(frozen=True)
class CodingOptions:
    centre_tolerance: float = 0.05  # in half ranges: a nearer value is at the centre
    coded_tolerance: float = 0.1  # relative, on the centres and half-widths of coded data
    max_levels: int = 7  # of a variable in a designed experiment


OPTIONS = CodingOptions()


def infer_coding(space: VariableSpace, names: Sequence[str]) -> tuple[Floats, Floats]:
    """The centres and half-widths that put a design's factorial levels at -1 and 1.

    Axial runs, which move one variable alone, do not count. Variables that are centred at 0 with
    equal half-widths are already coded, and get 0 and 1.
    """
    lower, upper = space.resolve_bounds(names, None)
    centres, half_ranges = (lower + upper) / 2, (upper - lower) / 2
    offsets = np.abs(np.column_stack([space.get_training_values(x) for x in names]) - centres)
    is_moved = offsets > OPTIONS.centre_tolerance * half_ranges
    widths = (offsets * is_moved)[is_moved.sum(axis=1) > 1].max(axis=0, initial=0)
    widths = np.where(widths > 0, widths, half_ranges)
    if max(np.abs(centres).max(), np.ptp(widths)) <= OPTIONS.coded_tolerance * widths.max():
        return np.zeros(len(names)), np.ones(len(names))
    return centres, widths


def is_designed(space: VariableSpace, names: Sequence[str]) -> bool:
    """Whether there are several variables, each with few levels that are repeated."""
    columns = map(space.get_training_values, names)
    return len(names) > 1 and all(
        len(np.unique(x)) <= min(OPTIONS.max_levels, len(x) / 1.5) for x in columns
    )


def read_coding(
    space: VariableSpace, names: list[str], coding: Any, default: tuple[Floats, Floats]
) -> tuple[Floats, Floats]:
    """The centres and half-widths of `names`; `default` where the user's `coding` gives none."""
    centres, widths = np.array(default)
    if coding is not None and not hasattr(coding, "items"):
        raise TypeError('coding must map names to (centre, half-width), such as {"time": (85, 5)}.')
    for name, pair in ({} if coding is None else coding).items():
        variable = space.get_variable(name, "coding")
        if np.shape(pair) != (2,) or not 0 < float(pair[1]) < np.inf:
            raise ValueError(f"coding for {name!r} must be a centre and a positive half-width.")
        if variable.name in names:
            index = names.index(variable.name)
            centres[index], widths[index] = variable.encode(pair[0])[0], pair[1]
    return centres, widths
