"""The fit over three parts of a mixture."""

from typing import Any

import numpy as np
lazy from matplotlib.figure import Figure
lazy from matplotlib.ticker import MaxNLocator
lazy from matplotlib.tri import Triangulation

from modelrobust._types import Floats
from modelrobust.plot._axes import (
    OPTIONS,
    choose_levels,
    draw_colorbar,
    draw_points,
    get_figure,
    resolve_axes,
)
from modelrobust.plot._view import FitView

CORNERS = np.array([[0.5, 3**0.5 / 2], [0, 0], [1, 0]])  # the first part is at the top


def find_ternary_names(view: FitView, variables: Any) -> list[str]:
    """The three parts that `variables` names, or by default the only three that vary; else none."""
    parts = [name for name in view.mixture_names if name in view.free_names]
    if variables is not None and np.size(variables) == 3:
        names = view.select_names(variables, 3)
        return names if set(names) <= set(parts) else []
    return parts if variables is None and len(parts) == 3 else []


def draw_ternary(view: FitView, names: list[str], ax: Any) -> Figure:
    """Contours on the triangle in which each part is at least its minimum in the data."""
    mixture, total = view.mixture_names, view.mixture_sum
    minima = np.array([view.space.ranges[name][0] for name in names])
    span = total - sum(view.centre[name] for name in mixture if name not in names) - minima.sum()
    if not span > 0:
        raise ValueError("The other parts of the mixture leave no room for these: lower fixed.")
    count = OPTIONS.grid_points - 1
    lattice = [(a, b, count - a - b) for a in range(count + 1) for b in range(count + 1 - a)]
    fractions = np.array(lattice) / count
    values = view.make_slice(dict(zip(names, (minima + span * fractions).T, strict=True)))
    z, supported = view.fit.predict_with_support(values)

    (ax,) = resolve_axes(ax, 1)
    mesh = Triangulation(*(fractions @ CORNERS).T)
    mesh.set_mask(~np.isfinite(z)[mesh.triangles].all(axis=1))
    levels = choose_levels(z[np.isfinite(z)])
    contours = ax.tricontourf(mesh, z, levels, cmap="viridis", zorder=0)
    if not supported.all():
        ax.tricontourf(mesh, 1.0 - supported, [0.5, 1.5], colors="white", alpha=0.65, zorder=0.5)
    draw_colorbar(ax, contours, view.response_name)
    rows = np.column_stack([view.get_data(name) for name in names]) - minima
    is_drawn = (sums := rows.sum(axis=1)) > 0
    draw_points(ax, view.is_outlier[is_drawn], *(rows[is_drawn] / sums[is_drawn, None] @ CORNERS).T)
    _draw_frame(ax, names, minima, span)
    ax.set_title(view.describe_slice(names, view.centre), parse_math=False, fontsize="medium")
    return get_figure(ax)


def _draw_frame(ax: Any, names: list[str], minima: Floats, span: float) -> None:
    """Each part's grid lines, with their values on an edge that ends at its corner."""
    style = {"ha": "center", "va": "center", "parse_math": False}
    for index, (name, minimum) in enumerate(zip(names, minima, strict=True)):
        corner, *others = np.roll(CORNERS, -index, axis=0)
        for tick in MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(minimum, minimum + span):
            if 0.02 < (fraction := (tick - minimum) / span) < 0.98:
                start, end = line = fraction * corner + (1 - fraction) * np.array(others)
                ax.plot(*line.T, color="white", linewidth=0.5, alpha=0.6, zorder=1)
                position = end + 0.055 * (end - start) / np.linalg.norm(end - start)
                ax.text(*position, f"{tick:g}", fontsize="small", **style)
        ax.text(
            *(corner + np.array([0, -0.12 if index else 0.07])),
            f"{name} = {minimum + span:.4g}",
            **style,
        )
    ax.fill(*CORNERS.T, fill=False, edgecolor="#303030", linewidth=0.8)
    ax.set(aspect="equal", xlim=(-0.2, 1.2), ylim=(-0.16, 1.0))
    ax.set_axis_off()
