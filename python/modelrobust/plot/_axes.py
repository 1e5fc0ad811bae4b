"""Axes, labels, markers and the options that all the plots share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
lazy from matplotlib.figure import Figure
lazy from matplotlib.ticker import MaxNLocator

from modelrobust._types import Flags, Floats

COLORS = {"model": "#e08a1e", "smooth": "#2a9d6f", "total": "#1f5fa8", "outlier": "#d62728"}


@dataclass(frozen=True)
class PlotOptions:
    panel_inches: tuple[float, float] = (4.4, 3.6)  # width and height
    max_columns: int = 3  # of panels in a new figure
    max_panels: int = 12  # of `plot.fit`
    max_rows: int = 3000  # training rows drawn; a larger fit is subsampled
    max_surface_rows: int = 600  # the same on a surface, which more would hide
    extreme_rows: int = 10  # the largest residuals, which every subsample includes
    dense_rows: int = 300  # above this, markers are smaller and more transparent
    labelled_outliers: int = 5  # the largest, in `plot.residuals`
    linear_range: float = 10  # residuals beyond twice this make the axis logarithmic beyond it
    curve_points: tuple[int, int] = (200, 5000)  # minimum and maximum
    points_per_length_scale: int = 4  # of the smooth, along a curve
    grid_points: int = 61  # along each axis of a surface
    max_band_fraction: float = 0.75  # of the range of y: how far beyond it a band is drawn
    max_proportions: int = 20  # points that stand for the 0/1 rows of one curve
    max_levels: int = 10  # of a factor that gets a curve per level
    contour_levels: int = 14  # at most
    slice_quantiles: tuple[float, ...] = (0.1, 0.5, 0.9)  # of a surface's third variable


OPTIONS = PlotOptions()


def create_axes(kinds: list[str]) -> list[Any]:
    """A new figure's axes, one for each projection in `kinds`."""
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("Plots need matplotlib: pip install matplotlib.") from error
    count = len(kinds)
    columns = 2 if count == 4 else min(count, OPTIONS.max_columns)
    rows, zoom = -(-count // columns), 1.4 if count == 1 else 1.0
    size = zoom * columns * OPTIONS.panel_inches[0], zoom * rows * OPTIONS.panel_inches[1]
    figure = pyplot.figure(figsize=size, layout="constrained")
    return [figure.add_subplot(rows, columns, i + 1, projection=kinds[i]) for i in range(count)]


def resolve_axes(ax: Any, count: int) -> list[Any]:
    """Up to `count` of the user's axes, or `count` new ones if `ax` is None."""
    given = create_axes(["rectilinear"] * count) if ax is None else list(np.ravel(ax))
    if not given or not all(hasattr(axes, "plot") for axes in given):
        raise TypeError("ax must be a matplotlib axes, or a sequence of them.")
    return given[:count]


def get_figure(ax: Any) -> Figure:
    return cast("Figure", ax.get_figure(root=True))


def set_labels(ax: Any, x: str, y: str, title: str = "") -> None:
    """Names are the user's text, so dollar signs in them are not parsed as mathematics."""
    ax.set_xlabel(x, parse_math=False)
    ax.set_ylabel(y, parse_math=False)
    if title:
        ax.set_title(title.strip(), parse_math=False, fontsize="medium")


def set_log_axis(ax: Any, x: Floats) -> None:
    """A logarithmic x axis for the data `x`. A zero stands left of the first power of ten."""
    if x.min() > 0:
        ax.set_xscale("log")
        decades = np.log10(x.max() / x.min())
        digits = "123456789" if decades < 0.7 else "25" if decades < 2 else ""
        ax.xaxis.set_minor_formatter(
            lambda tick, _: f"{tick:g}" if f"{tick:e}"[0] in digits else ""
        )
    else:
        first_decade = 10 ** np.floor(np.log10(x[x > 0].min()))
        ax.set_xscale("symlog", linthresh=first_decade, linscale=0.6, subs=range(2, 10))
        ax.set_xlim(-0.2 * first_decade, 1.25 * x.max())
    ax.xaxis.set_major_formatter("{x:g}")


def choose_levels(*surfaces: Floats) -> Floats:
    """Contour levels that cover all the surfaces, even if they are constant."""
    low, high = float(np.nanmin(surfaces)), float(np.nanmax(surfaces))
    if high - low <= 1e-12 * abs(high):
        return np.linspace(high - (abs(high) or 1.0), high + (abs(high) or 1.0), 4)
    return np.asarray(MaxNLocator(OPTIONS.contour_levels).tick_values(low, high))


def draw_colorbar(ax: Any, contours: Any, label: str) -> None:
    contours.axes.figure.colorbar(contours, ax=ax).set_label(label, parse_math=False)


def add_legend(ax: Any, extra_handles: Sequence[Any] = ()) -> None:
    """Put the legend at the top of the axes, and raise the y limit to keep the data below it."""
    handles = [*ax.get_legend_handles_labels()[0], *extra_handles]
    style = {"loc": "upper center", "fontsize": "small", "frameon": False, "columnspacing": 1.0}
    style |= {"handlelength": 1.3, "handletextpad": 0.4, "borderpad": 0.2}
    for column_count in range(min(len(handles), 5), 0, -1):
        legend = ax.legend(handles=handles, ncols=column_count, **style)
        for text in legend.get_texts():
            text.set_parse_math(False)
        legend.set_in_layout(False)
        box = legend.get_window_extent().transformed(ax.transAxes.inverted())
        if box.width <= 1:
            break
    bottom, top = ax.get_ylim()
    ax.set_ylim(bottom, bottom + (top - bottom) / max(box.y0, 0.25))


def draw_points(
    ax: Any, is_outlier: Flags, *coordinates: Any, color: str | None = None, label: str = "data"
) -> None:
    """Draw the data as dots, and the outliers as crosses. With a `color` they have no label."""
    is_dense = len(is_outlier) > OPTIONS.dense_rows
    size, alpha = (2, 0.35) if is_dense else (4, 0.8)
    style = {"markersize": size, "markeredgewidth": 0, "alpha": alpha, "color": color or "#303030"}
    prefix = "_" if color else ""
    ax.plot(*(x[~is_outlier] for x in coordinates), "o", label=prefix + label, zorder=1.8, **style)
    if is_outlier.any():
        style = {"markersize": 1.75 * size, "color": color or COLORS["outlier"]}
        ax.plot(
            *(x[is_outlier] for x in coordinates),
            "x",
            label=f"{prefix}outlier",
            zorder=1.9,
            **style,
        )
