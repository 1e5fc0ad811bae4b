"""The fit over two variables at a time."""

from typing import Any

import numpy as np
lazy from matplotlib.figure import Figure

from modelrobust._types import Flags, Floats
from modelrobust.plot import _curves
from modelrobust.plot._axes import (
    OPTIONS,
    choose_levels,
    create_axes,
    draw_colorbar,
    draw_points,
    get_figure,
    resolve_axes,
    set_labels,
)
from modelrobust.plot._ternary import draw_ternary, find_ternary_names
from modelrobust.plot._view import FitView

PROJECTIONS = {"auto": ["rectilinear", "3d"], "contour": ["rectilinear"], "3d": ["3d"]}


def surface(
    fit: Any, *, variables: Any = None, fixed: Any = None, kind: str = "auto", ax: Any = None
) -> Figure:
    """Plot the fitted surface over two variables, with the data and the outliers marked.

    Contours are faded where the data do not support them. One variable gives its curve, and
    three parts of a mixture give a ternary plot.

    Parameters
    ----------
    fit : fitted estimator
    variables : sequence of str, optional
        The default is the two with the largest effects, or a mixture's three parts that vary.
        Booleans and 0/1 columns are omitted if there are others.
    fixed : mapping of name to value, optional
        Values of variables that are not drawn. The default is the median, or the first level.
    kind : {"auto", "contour", "3d"}, default "auto"
        "auto" draws both. With more than two free variables, "auto" and "contour" draw contours
        at a low, a middle and a high value of the next.
    ax : matplotlib axes, or a sequence of them, optional
        One per panel. The default is a new figure.

    Returns
    -------
    matplotlib.figure.Figure
    """
    if kind not in PROJECTIONS:
        raise ValueError(f'kind must be "auto", "contour" or "3d", not {kind!r}.')
    view = FitView(fit, fixed, OPTIONS.max_surface_rows)
    if kind != "3d" and (parts := find_ternary_names(view, variables)):
        return draw_ternary(view, parts, ax)
    names = view.select_names(variables, 2, prefers_continuous=True)
    if len(names) == 1:
        return _curves.fit(fit, variables=names, fixed=fixed, ax=ax)
    grid, slice_count = SurfaceGrid(view, names), len(OPTIONS.slice_quantiles)
    others = set(view.free_names) - set(names)
    if len(dependent := view.find_dependent_parts(names)) == 1:
        others -= set(dependent)  # the mixture's sum determines it
    if others and kind != "3d" and (ax is None or np.size(ax) == slice_count):
        return _draw_slices(grid, next(x for x in view.ranked_names if x in others), ax)

    axes = create_axes(PROJECTIONS[kind]) if ax is None else resolve_axes(ax, 2)
    z, supported = view.fit.predict_with_support(grid.values)
    for panel in axes:
        if panel.name == "3d":
            grid.draw_3d(panel, z)
        elif kind == "3d":
            raise ValueError('kind="3d" needs axes made with projection="3d".')
        else:
            contours = grid.draw_contours(panel, z, supported, choose_levels(z))
            draw_colorbar(panel, contours, view.response_name)
            grid.draw_rows(panel)
        set_labels(panel, names[0], names[1], view.describe_slice(names))
    return get_figure(axes[0])


class SurfaceGrid:
    """A regular grid over two variables, with the others at the view's centre."""

    def __init__(self, view: FitView, names: list[str]) -> None:
        self.view, self.names = view, names
        self.nodes = [view.make_grid(name, OPTIONS.grid_points) for name in names]
        self.mesh = np.array(np.meshgrid(*self.nodes))
        self.values = view.make_slice(dict(zip(names, self.mesh.reshape(2, -1), strict=True)))

    def draw_contours(
        self, ax: Any, z: Floats, supported: Flags, levels: Floats, colormap: str = "viridis"
    ) -> Any:
        x, y = map(self.view.decode, self.names, self.nodes, strict=True)
        contours = ax.contourf(x, y, z.reshape(len(y), -1), levels, cmap=colormap, zorder=0)
        if not supported.all():
            mask = ~supported.reshape(len(y), -1) * 1.0
            ax.contourf(x, y, mask, [0.5, 1.5], colors="white", alpha=0.65, zorder=0.5)
        ax.use_sticky_edges = False  # so that markers on the boundary are not clipped
        ax.margins(0.02)
        return contours

    def draw_rows(self, ax: Any, rows: Flags | slice = slice(None)) -> None:
        coordinates = (self.view.decode(key, self.view.get_data(key)[rows]) for key in self.names)
        draw_points(ax, self.view.is_outlier[rows], *coordinates)

    def draw_3d(self, ax: Any, z: Floats) -> None:
        view, z = self.view, z.reshape(self.mesh[0].shape)
        ax.computed_zorder = False  # the data stay in front of the surface
        ax.plot_surface(*self.mesh, z, cmap="viridis", rcount=30, ccount=30, alpha=0.85, zorder=1)
        if view.sample.count <= view.max_rows:
            response = view.compute_partial_residuals(self.names)
            draw_points(ax, view.is_outlier, *map(view.get_data, self.names), response)
        ax.set_zlabel(view.response_name, parse_math=False)
        ax.set_box_aspect(None, zoom=0.88)
        ax.locator_params(nbins=4)


def _draw_slices(grid: SurfaceGrid, third: str, ax: Any) -> Figure:
    """Draw contours at several values of a third variable, and each row in its nearest slice."""
    view, names = grid.view, grid.names
    cuts = np.quantile(view.get_data(third), OPTIONS.slice_quantiles)
    if third in view.binary_names:
        cuts = np.linspace(0, 1, 2 if ax is None else len(cuts)).round()
    elif len(set(cuts)) < len(cuts):
        cuts = view.make_grid(third, len(cuts))
    axes, mesh = resolve_axes(ax, len(cuts)), {name: grid.values[name] for name in names}
    slices = [
        view.fit.predict_with_support(view.make_slice(mesh | {third: np.asarray(cut)}))
        for cut in cuts
    ]
    levels = choose_levels(*(z for z, _ in slices))
    nearest = np.abs(view.get_data(third)[:, None] - cuts).argmin(axis=1)
    for index, (panel, (z, supported)) in enumerate(zip(axes, slices, strict=True)):
        contours = grid.draw_contours(panel, z, supported, levels)
        grid.draw_rows(panel, nearest == index)
        set_labels(panel, names[0], names[1], view.describe_slice(names, {third: cuts[index]}))
    draw_colorbar(axes, contours, view.response_name)
    return get_figure(axes[0])
