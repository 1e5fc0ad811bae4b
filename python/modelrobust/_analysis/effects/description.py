"""The summary's account of which variables matter, and how."""

from collections.abc import Sequence

import numpy as np

from modelrobust._analysis.effects.decomposition import Decomposition
from modelrobust._analysis.effects.interactions import find_interacting_pairs
from modelrobust._analysis.effects.options import OPTIONS
from modelrobust._analysis.effects.reported import get_reported_decomposition
from modelrobust._data.variable import Variable
from modelrobust._inference.mean_variance import MeanVarianceFit
from modelrobust._results.family import get_family
from modelrobust._types import Floats


def describe_effects(fit: MeanVarianceFit) -> tuple[tuple[str, ...], tuple[tuple[str, ...], ...]]:
    """The sentences and the table of the summary's section."""
    decomposition, names = get_reported_decomposition(fit), fit.mean.design.names
    fractions, ranked = decomposition.fractions, decomposition.rank_variables()
    if not fractions.any():
        suffix = ", apart from the random effects" if decomposition.random_indices else ""
        return (f"None: the fit is constant{suffix}.",), ()
    is_reported = decomposition.variances > decomposition.min_variance
    relevant = [index for index in ranked if is_reported[index]]
    listed = relevant[: OPTIONS.max_listed_variables]
    family = get_family(fit.mean)
    sentences = [f"On the {family.link_name} scale."] if family else []
    if groups := decomposition.random_indices:
        sentences.append(f"Without the random effects of {_join_names(names, groups)}.")
    if parts := decomposition.part_indices:
        sentences.append(
            f"The sum of {_join_names(names, parts)} is constant. Each one's effect is through the "
            "mean blend, with the others changing in proportion. Interactions are not measured."
        )
    elif (
        decomposition.variances.sum()
        > OPTIONS.max_inflation * decomposition.sample_predictions.var()
    ):
        sentences.append(
            "The effects of correlated variables largely cancel, so they may mislead one at a time."
        )
    if is_reported[-1]:
        pairs = [f"{names[j]} with {names[k]}" for j, k in find_interacting_pairs(decomposition)]
        strongest = f" Strongest: {'; '.join(pairs)}." if pairs else ""
        sentences.append(
            f"Interactions make {format_fraction(fractions[-1])} of the variation.{strongest}"
        )
    elif len(ranked) > 1 and not parts:
        sentences.append(f"Interactions make under {OPTIONS.min_fraction:.0%} of the variation.")
    if smaller := relevant[len(listed) :]:
        total = format_fraction(fractions[smaller].sum())
        sentences.append(f"Smaller effects, {total} in all: {_join_names(names, smaller)}.")
    if negligible := sorted(ranked[len(relevant) :]):
        label = f"Little or no effect alone (under {OPTIONS.min_fraction:.0%} each)"
        sentences.append(f"{label}: {_join_names(names, negligible)}.")

    grids = [
        _make_grid(decomposition, index) if index in listed else np.empty(0)
        for index in range(len(names))
    ]
    curves = decomposition.evaluate_terms(grids)
    rows = [
        (
            names[index],
            format_fraction(fractions[index]),
            f"{np.ptp(curves[index]):.4g}",
            describe_shape(decomposition.variables[index], grids[index], curves[index]),
        )
        for index in listed
    ]
    header = ("variable", "variation", "range", "shape")
    return tuple(sentences), (header, *rows) if rows else ()


def format_fraction(fraction: float) -> str:
    return f"{fraction:.0%}" if fraction > 0.005 else "<1%"


def describe_shape(variable: Variable, grid: Floats, curve: Floats) -> str:
    """A term's shape in words, from its values `curve` at the ascending `grid`."""
    if variable.is_factor:
        highest, lowest = variable.decode(grid[[curve.argmax(), curve.argmin()]])
        return f"highest at {highest}, lowest at {lowest}"
    extrema = _find_extrema(curve)
    is_rising = curve[extrema[1]] > curve[extrema[0]]
    if not (turns := extrema[1:-1]):
        return "rising" if is_rising else "falling"
    kinds = ("peak", "trough") if is_rising else ("trough", "peak")
    trend = curve[-1] - curve[0]
    min_trend = OPTIONS.min_trend if len(turns) > 1 else OPTIONS.min_single_turn_trend
    if abs(trend) > min_trend * np.ptp(curve):
        turn = f"a {kinds[0]} near {_format_value(variable, grid, turns[0])}"
        detail = f"{len(turns)} turns" if len(turns) > 1 else turn
        return f"{'rising' if trend > 0 else 'falling'} overall, with {detail}"
    if len(turns) > 2:
        peak = _format_value(variable, grid, int(curve.argmax()))
        return f"{len(turns)} turns, highest near {peak}"
    return ", ".join(
        f"{kind} near {_format_value(variable, grid, index)}"
        for kind, index in zip(kinds, turns, strict=False)
    )


def _find_extrema(curve: Floats) -> list[int]:
    """The indices of alternating extrema, both ends included, ignoring small reversals."""
    threshold = OPTIONS.min_reversal * np.ptp(curve)
    excursion = np.maximum.accumulate(curve) - np.minimum.accumulate(curve)
    start = int(np.argmax(excursion > threshold))
    direction = 1 if curve[start] > curve[0] else -1
    extrema = [0, start]
    for index in range(start + 1, len(curve)):
        change = direction * (curve[index] - curve[extrema[-1]])
        if change > 0:
            extrema[-1] = index
        elif change < -threshold:
            extrema.append(index)
            direction = -direction
    return extrema


def _make_grid(decomposition: Decomposition, index: int) -> Floats:
    """The knots, and for a numeric variable equal steps too, without its extreme tails."""
    knots, column = decomposition.knots[index], decomposition.sorted_columns[index]
    if decomposition.variables[index].is_factor or len(knots) <= 2:
        return knots
    tail_count = int(OPTIONS.shape_tail * len(column))
    lower, upper = column[tail_count], column[-1 - tail_count]
    if lower == upper:
        return knots
    return np.union1d(np.linspace(lower, upper, OPTIONS.shape_points), knots.clip(lower, upper))


def _format_value(variable: Variable, grid: Floats, index: int) -> str:
    """`grid[index]` in the user's units, rounded to the grid's spacing there."""
    step = (grid[min(index + 1, len(grid) - 1)] - grid[max(index - 1, 0)]) / 2
    if variable.kind == "number":
        return f"{round(grid[index], -int(np.floor(np.log10(step)))) + 0.0:.12g}"
    value = variable.decode(grid[index])[0]
    if variable.kind == "time" and step >= 86_400:
        return str(value.date())
    return str(variable.decode(np.round(grid[index]))[0] if step >= 1 else value)


def _join_names(names: tuple[str, ...], indices: Sequence[int]) -> str:
    limit = OPTIONS.max_listed_variables
    text = ", ".join(names[index] for index in indices[:limit])
    return f"{text} and {len(indices) - limit} more" if len(indices) > limit else text
