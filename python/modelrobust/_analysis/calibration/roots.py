"""Every crossing of many targets by many tabulated curves."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from modelrobust._types import Floats, Integers


@dataclass(frozen=True)
class RootOptions:
    min_cells: int = 128  # across the search range; see _results/grids.py
    margin_cells: int = 32  # on each side: an interval may end one range beyond the search range
    max_batch_nodes: int = 2**19  # limits memory when there are many curves
    range_tolerance: float = 1e-10  # a reading this fraction outside a curve's range reaches it
    root_tolerance: float = 1e-9  # |f(root)|, as a fraction of the change in f over its cell
    max_iterations: int = 60  # of `refine_roots`


OPTIONS = RootOptions()


def find_roots(
    predict: Callable[[Floats, Integers], Floats],
    curve_ids: Integers,
    nodes: Floats,
    table: Floats,
    rows: Integers,
    targets: Floats,
) -> tuple[Integers, Integers, Floats]:
    """Every solution of ``predict(x, curve_ids[rows[i]]) = targets[i]``: its i, its cell and its x.

    `table` holds the curves' values at `nodes`, with a row for each of `curve_ids`.
    """
    index, cells = bracket_roots(table, rows, targets)
    rows, targets, ends = rows[index], targets[index], cells + np.arange(2)[:, None]
    ids, (a, b), residuals = curve_ids[rows], nodes[rows, ends], table[rows, ends] - targets
    roots = refine_roots(lambda x, i: predict(x, ids[i]) - targets[i], a, b, *residuals)
    return index, cells, np.clip(roots, a, b)


def bracket_roots(
    curves: Floats, curve_ids: Integers, targets: Floats
) -> tuple[Integers, Integers]:
    """Find where each `targets[i]` crosses its own curve, `curves[curve_ids[i]]`.

    Returns each crossing's target index and cell, sorted in that order; cell j lies between
    nodes j and j + 1. Each curve is split into monotone runs, and each target is bisected in the
    runs that span it. A NaN splits a curve. Of a stretch equal to a target, only an end counts.
    """
    cell_count = curves.shape[1] - 1
    direction = np.sign(np.diff(curves, axis=1))
    is_start = np.ones(direction.shape, dtype=bool)
    is_start[:, 1:] = direction[:, 1:] != direction[:, :-1]
    starts = np.flatnonzero(is_start)
    lengths = np.diff(starts, append=direction.size)
    is_strict = np.abs(direction.ravel()[starts]) == 1
    run_curve, run_first = np.divmod(starts[is_strict], cell_count)
    run_last, run_sign = run_first + lengths[is_strict], direction.ravel()[starts[is_strict]]

    order = np.lexsort((targets, curve_ids))
    order = order[~np.isnan(targets[order])]
    keys = curve_ids[order] + 1j * targets[order]  # complex numbers sort by the real part first
    ends = curves[run_curve, run_first], curves[run_curve, run_last]
    begin = np.searchsorted(keys, run_curve + 1j * np.minimum(*ends), side="left")
    counts = np.searchsorted(keys, run_curve + 1j * np.maximum(*ends), side="right") - begin
    run = np.repeat(np.arange(len(counts)), counts)
    index = order[np.arange(len(run)) + np.repeat(begin - (np.cumsum(counts) - counts), counts)]

    # A target at a turning point belongs to the run that ends there.
    curve, first, target = run_curve[run], run_first[run], targets[index]
    follows_run = (first > 0) & (np.abs(direction[curve, first - 1]) == 1)
    keep = ~(follows_run & (curves[curve, first] == target))
    curve, first, target, run, index = (array[keep] for array in (curve, first, target, run, index))

    last, sign = run_last[run], run_sign[run]
    for _ in range(cell_count.bit_length()):
        middle = (first + last) // 2
        before = (sign * (curves[curve, middle] - target) < 0) | (middle == first)
        first, last = np.where(before, middle, first), np.where(before, last, middle)
    order = np.argsort(index, kind="stable")
    return index[order], first[order]


def refine_roots(
    function: Callable[[Floats, Integers], Floats], a: Floats, b: Floats, f_a: Floats, f_b: Floats
) -> Floats:
    """The zero of `function(x, i)` in each bracket [a[i], b[i]], by the Illinois method.

    With scipy.optimize.elementwise.find_root, `invert` takes twice as long on 1e5 readings.
    """
    roots, active = np.empty(len(a)), np.arange(len(a))
    tolerance = OPTIONS.root_tolerance * np.abs(f_b - f_a)
    for _ in range(OPTIONS.max_iterations):
        if not len(active):
            break
        roots[active] = x = b - f_b * (b - a) / (f_b - f_a)
        f_x = function(x, active)
        crossed = np.sign(f_x) != np.sign(f_b)
        a, f_a = np.where(crossed, b, a), np.where(crossed, f_b, f_a / 2)
        keep = (np.abs(f_x) > tolerance[active]) & (x != b)
        active = active[keep]
        a, b, f_a, f_b = (array[keep] for array in (a, x, f_a, f_x))
    return roots
