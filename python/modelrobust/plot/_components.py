"""The model part, the smooth part and their total."""

from typing import Any

import numpy as np
lazy from matplotlib.figure import Figure

from modelrobust.plot._axes import (
    COLORS,
    OPTIONS,
    add_legend,
    choose_levels,
    draw_colorbar,
    draw_points,
    get_figure,
    resolve_axes,
    set_labels,
)
from modelrobust.plot._surfaces import SurfaceGrid
from modelrobust.plot._view import FitView


def components(fit: Any, *, variables: Any = None, fixed: Any = None, ax: Any = None) -> Figure:
    """Plot the model, the smooth and their total, side by side, over one or two variables.

    The middle panel shows where the model is wrong.

    Parameters
    ----------
    fit : fitted estimator
    variables : str or sequence of str, optional
        The default is the two with the largest effects.
    fixed : mapping of name to value, optional
        Values of variables that are not drawn. The default is the median, or the first level.
    ax : matplotlib axes, or a sequence of three, optional
        A single axes gets the three curves, or the smooth's contours. The default is a new figure.

    Returns
    -------
    matplotlib.figure.Figure
    """
    view = FitView(fit, fixed, OPTIONS.max_surface_rows)
    names = view.select_names(variables, 2, prefers_continuous=True)
    if ax is not None and np.size(ax) not in (1, 3):
        raise ValueError("ax must be one axes or three.")
    axes = resolve_axes(ax, 3)
    if len(names) == 2:
        _draw_contours(SurfaceGrid(view, names), axes)
    else:
        _draw_curves(view, names[0], axes)
    return get_figure(axes[0])


def _draw_contours(grid: SurfaceGrid, axes: list[Any]) -> None:
    model, smooth, _ = grid.view.fit.mean.predict_parts(grid.values)
    _, supported = grid.view.fit.predict_with_support(grid.values)
    parts = {"model": model, "smooth": smooth, "total": model + smooth}
    shared, symmetric = choose_levels(model, parts["total"]), choose_levels(smooth, -smooth)
    for ax, part in zip(axes, parts if len(axes) == 3 else ["smooth"], strict=True):
        style = (symmetric, "RdBu_r") if part == "smooth" else (shared, "viridis")
        contours = grid.draw_contours(ax, parts[part], supported, *style)
        draw_colorbar(ax, contours, grid.view.response_name)
        if part == "total":
            grid.draw_rows(ax)
        set_labels(
            ax, grid.names[0], grid.names[1], f"{part}\n{grid.view.describe_slice(grid.names)}"
        )


def _draw_curves(view: FitView, name: str, axes: list[Any]) -> None:
    grid, data, is_overlaid = view.make_curve_grid(name), view.get_data(name), len(axes) == 1
    model, smooth, _ = view.fit.mean.predict_parts(view.make_slice({name: grid}))
    parts = {"model": model, "smooth": smooth, "total": model + smooth}
    response = view.compute_partial_residuals([name])
    for ax, (part, curve) in zip(axes * 3, parts.items(), strict=False):
        ax.plot(view.decode(name, grid), curve, color=COLORS[part], label=part)
        if part == "total" or not is_overlaid:
            baseline = np.interp(data, grid, model) if part == "smooth" else 0
            draw_points(ax, view.is_outlier, view.decode(name, data), response - baseline)
            title = f"{'' if is_overlaid else part}\n{view.describe_slice([name])}"
            set_labels(ax, name, view.response_name, title)
            view.set_axis_scale(ax, name)
    if is_overlaid:
        add_legend(axes[0])
