"""Each variable's term, and the strongest interactions."""

from typing import Any

import numpy as np
lazy from matplotlib.figure import Figure

from modelrobust._analysis.effects.decomposition import (
    Decomposition,
    get_decomposition,
    select_midpoints,
)
from modelrobust._analysis.effects.description import format_fraction
from modelrobust._analysis.effects.interactions import find_interacting_pairs
from modelrobust._analysis.effects.reported import get_reported_decomposition
from modelrobust._specification.settings import check_level
from modelrobust._types import Floats
from modelrobust.plot._axes import COLORS, OPTIONS, get_figure, resolve_axes, set_labels
from modelrobust.plot._view import FitView

MAX_RUG_MARKS = 200
MAX_LEVEL_LABELS = 12
MAX_INTERACTION_LEVELS = 6  # curves in an interaction's panel


def effects(fit: Any, *, variables: Any = None, level: float = 0.95, ax: Any = None) -> Figure:
    """Plot each variable's term, the most important first, and the strongest interactions.

    The curves are the columns of `predict_terms`, on one vertical scale. A band has the width of
    the interval for the mean at a central training row, with only that variable changed. An
    interaction's panel shows that row's prediction along one variable, at values of the other.
    A mixture's curves are response traces, which keep the sum of its parts. Random effects are
    left out, unless `variables` names a grouping column or there is no other variable.

    Parameters
    ----------
    fit : fitted estimator
    variables : str or sequence of str, optional
        The terms to draw, without interactions. The default is the most important variables and
        up to three pairs, in at most 12 panels.
    level : float, default 0.95
        The confidence level of the bands.
    ax : matplotlib axes, or a sequence of them, optional
        One per panel. The default is a new figure.

    Returns
    -------
    matplotlib.figure.Figure
    """
    view = FitView(fit)
    check_level(level)
    decomposition, names = _select_decomposition(view, variables), view.fit.mean.design.names
    indices, pairs = _select_panels(decomposition, variables, None if ax is None else np.size(ax))
    axes = resolve_axes(ax, len(indices) + len(pairs))
    grids = [_make_grid(view, decomposition, index) for index in range(len(names))]

    drawn = [grid if index in indices else grid[:0] for index, grid in enumerate(grids)]
    terms = decomposition.evaluate_terms(drawn)
    bands = _compute_bands(view, decomposition, drawn, terms, level)
    limits = _compute_limits([terms[k] for k in indices], [bands[k] for k in indices])
    for panel, index in zip(axes, indices, strict=False):
        x = view.decode(names[index], grids[index])
        band = bands[index].clip(*limits)  # matplotlib would omit an infinite interval
        _draw_term(panel, view, decomposition, index, x, terms[index], band, level)
        title = f"{format_fraction(decomposition.fractions[index])} of the variation"
        title += ",\nat a constant sum" if index in decomposition.part_indices else ""
        set_labels(panel, names[index], f"effect on {_get_scale_name(view)}", title)
        panel.set_ylim(limits)
    for panel, pair in zip(axes[len(indices) :], pairs, strict=True):
        _draw_interaction(panel, view, decomposition, pair, grids[pair[0]])
    for panel, index in zip(axes, indices + [pair[0] for pair in pairs], strict=True):
        _format_x_axis(panel, view, decomposition, index)
    figure = get_figure(axes[0])
    if ax is None and variables is None and len(indices) < len(decomposition.rank_variables()):
        figure.suptitle(f"The {len(indices)} largest effects of {len(names)} variables")
    return figure


def _select_decomposition(view: FitView, variables: Any) -> Decomposition:
    reported, design = get_reported_decomposition(view.fit), view.fit.mean.design
    given = [] if variables is None else [variables] if np.ndim(variables) == 0 else variables
    if any(design.get_variable(name).is_random for name in given) or not reported.rank_variables():
        return get_decomposition(view.fit.mean)
    return reported


def _get_scale_name(view: FitView) -> str:
    family = view.sample.family
    return f"{family.link_name} of {view.response_name}" if family else view.response_name


def _select_panels(
    decomposition: Decomposition, variables: Any, axes_count: int | None
) -> tuple[list[int], list[tuple[int, int]]]:
    """The variables and the pairs to draw. The first of a pair is on the horizontal axis."""
    design = decomposition.fitted.design
    if variables is not None:
        given = [variables] if np.ndim(variables) == 0 else variables
        indices = [design.names.index(design.get_variable(name).name) for name in given]
        if not 0 < len(set(indices)) == len(indices) <= (axes_count or len(indices)):
            raise ValueError("variables must name different variables, and ax have one for each.")
        return indices, []
    limit, ranked = axes_count or OPTIONS.max_panels, decomposition.rank_variables()
    pairs = find_interacting_pairs(decomposition)[: max(limit - len(ranked), limit // 4)]

    def rank_axis(index: int) -> tuple[bool, int, int]:
        is_factor = design.variables[index].is_factor
        count = min(len(np.unique(decomposition.sample[index])), MAX_INTERACTION_LEVELS + 1)
        return is_factor, -count, ranked.index(index)

    oriented = [(j, k) if rank_axis(j) < rank_axis(k) else (k, j) for j, k in pairs]
    return ranked[: limit - len(pairs)], oriented


def _is_discrete(decomposition: Decomposition, index: int) -> bool:
    return decomposition.variables[index].is_factor or len(decomposition.knots[index]) <= 2


def _make_grid(view: FitView, decomposition: Decomposition, index: int) -> Floats:
    knots = decomposition.knots[index]
    if _is_discrete(decomposition, index):
        return knots
    return np.union1d(view.make_curve_grid(decomposition.variables[index].name), knots)


def _compute_bands(
    view: FitView,
    decomposition: Decomposition,
    grids: list[Floats],
    terms: list[Floats],
    level: float,
) -> list[Floats]:
    """Each term's lower and upper limits: the interval along the anchor's slice, shifted to it."""
    counts = [len(grid) for grid in grids]
    points = np.repeat(decomposition.anchor, sum(counts), axis=1)
    indices = np.repeat(np.arange(len(grids)), counts)
    decomposition.substitute_values(points, indices, np.concatenate(grids))
    # A variable of the variance model alone does not change the mean: any value serves.
    values = {name: np.full(sum(counts), lower) for name, (lower, _) in view.space.ranges.items()}
    values.update(zip(view.fit.mean.design.names, points, strict=True))
    columns = view.fit.predictions(values, level)
    link = view.sample.family.apply_link
    offsets = link(np.array([columns["lower"], columns["upper"]])) - link(columns["prediction"])
    return np.split(np.concatenate(terms) + offsets, np.cumsum(counts)[:-1], axis=1)


def _compute_limits(terms: list[Floats], bands: list[Floats]) -> tuple[float, float]:
    """Vertical limits that hold every curve with a band of the median width."""
    width = np.median([np.median(np.nan_to_num(upper - lower, posinf=0)) for lower, upper in bands])
    values = np.concatenate(terms)
    margin = (0.6 * width + 0.08 * np.ptp(values)) or 1.0
    return values.min() - margin, values.max() + margin


def _draw_term(
    ax: Any,
    view: FitView,
    decomposition: Decomposition,
    index: int,
    x: Any,
    term: Floats,
    band: Floats,
    level: float,
) -> None:
    color, label = COLORS["total"], f"{100 * level:g}% for the mean"
    ax.axhline(0, color="0.8", linewidth=0.8, zorder=0)
    if _is_discrete(decomposition, index):
        ax.vlines(x, *band, color=color, label=label)
        ax.plot(x, term, "o", color=color, label="effect")
        return
    ax.fill_between(x, *band, color=color, alpha=0.25, linewidth=0, label=label)
    ax.plot(x, term, color=color, label="effect")
    column = decomposition.sorted_columns[index]
    marks = column[select_midpoints(len(column), MAX_RUG_MARKS)]
    marks = view.decode(decomposition.variables[index].name, marks)
    style = {"color": "#303030", "alpha": 0.4, "transform": ax.get_xaxis_transform()}
    ax.plot(marks, np.full(len(marks), 0.02), "|", label="data", **style)


def _draw_interaction(
    ax: Any, view: FitView, decomposition: Decomposition, pair: tuple[int, int], grid: Floats
) -> None:
    first, second = (decomposition.variables[index] for index in pair)
    column = decomposition.sorted_columns[pair[1]]
    values, counts = np.unique(column, return_counts=True)
    if second.is_factor or len(values) <= MAX_INTERACTION_LEVELS:
        values = np.sort(values[np.argsort(-counts, kind="stable")[:MAX_INTERACTION_LEVELS]])
    else:
        quantiles = np.unique(np.quantile(column, OPTIONS.slice_quantiles, method="nearest"))
        values = quantiles if len(quantiles) > 1 else values[[0, -1]]
    points = np.repeat(decomposition.anchor, len(values) * len(grid), axis=1)
    points[pair, :] = np.tile(grid, len(values)), np.repeat(values, len(grid))
    curves = decomposition.predict_rows(points).reshape(len(values), -1)
    style = "o:" if _is_discrete(decomposition, pair[0]) else "-"
    lines = ax.plot(view.decode(first.name, grid), curves.T, style)
    labels = [f"{x:.4g}" if isinstance(x, float) else str(x) for x in second.decode(values)]
    legend = ax.legend(lines, labels, title=second.name, fontsize="small", loc="best")
    for text in (legend.get_title(), *legend.get_texts()):
        text.set_parse_math(False)
    set_labels(ax, first.name, _get_scale_name(view), f"{first.name} with {second.name}")


def _format_x_axis(ax: Any, view: FitView, decomposition: Decomposition, index: int) -> None:
    variable, knots = decomposition.variables[index], decomposition.knots[index]
    if variable.is_factor:
        ticks = knots[select_midpoints(len(knots), MAX_LEVEL_LABELS)]
        labels = [str(level) for level in variable.decode(ticks)]
        style = {"rotation": 45, "ha": "right"} if len("  ".join(labels)) > 40 else {}
        ax.set_xticks(ticks, labels, parse_math=False, **style)
        ax.set_xlim(knots[0] - 0.5, knots[-1] + 0.5)
    elif variable.kind == "time":
        ax.tick_params(axis="x", labelrotation=30)
    elif _is_discrete(decomposition, index):
        ax.set_xticks(knots)
        ax.margins(x=0.5)
    else:
        ax.locator_params(axis="x", nbins=6)  # long labels overlap at the default count
        view.set_axis_scale(ax, variable.name)
