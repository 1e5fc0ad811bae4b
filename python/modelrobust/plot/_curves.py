"""The fit along one variable at a time."""

from typing import Any

import numpy as np
lazy from matplotlib.figure import Figure
lazy from matplotlib.lines import Line2D

from modelrobust._analysis.calibration.fit_set import FitSet
from modelrobust._analysis.calibration.reading_variance import ReadingVariance
from modelrobust._inference.sample import evaluate_model
from modelrobust._specification.settings import check_level
from modelrobust._types import Floats
from modelrobust.plot._axes import (
    COLORS,
    OPTIONS,
    add_legend,
    draw_points,
    get_figure,
    resolve_axes,
    set_labels,
)
from modelrobust.plot._view import FitView


def fit(
    fit: Any, *, variables: Any = None, fixed: Any = None, level: float = 0.95, ax: Any = None
) -> Figure:
    """Plot the fitted curve with its bands and the data, a panel per variable.

    The points are partial residuals: a point's distance from the curve is its row's residual.
    The first factor that is not in `fixed` gets a curve per level, if it has at most 10. A variable
    that the fit takes on a log scale gets a log axis, with its zeros at the left. In a weighted
    fit a new value has the weight that the training rows imply there. The rows of a binomial 0/1
    response are drawn as proportions: by value, or in up to 20 bins.

    Parameters
    ----------
    fit : fitted estimator
    variables : str or sequence of str, optional
        The default is every numeric variable, or the 12 with the largest effects.
    fixed : mapping of name to value, optional
        Values of variables that are not drawn. The default is the median, or the first level.
        The other parts of a mixture share the remainder of its sum.
    level : float, default 0.95
        The confidence level of the bands.
    ax : matplotlib axes, or a sequence of them, optional
        One per panel. The default is a new figure.

    Returns
    -------
    matplotlib.figure.Figure
    """
    view = FitView(fit, fixed)
    check_level(level)
    names = view.select_names(variables, OPTIONS.max_panels if ax is None else np.size(ax))
    axes, factor = resolve_axes(ax, len(names)), view.find_level_factor()
    codes = np.unique(view.space.get_training_values(factor)) if factor else np.zeros(1)
    grids = [view.make_curve_grid(name) for name in names]

    # One call serves all the curves, since each call passes over the training rows.
    slices = [
        view.make_slice({name: grid} | ({factor: np.full(len(grid), code)} if factor else {}))
        for name, grid in zip(names, grids, strict=True)
        for code in codes
    ]
    values = {key: np.concatenate([part[key] for part in slices]) for key in slices[0]}
    weights, mean = None, view.fit.mean
    if mean.single.sample_weight is not None:
        fit_set = FitSet(fit)
        pairs = zip(np.repeat(names, len(codes)).tolist(), slices, strict=True)
        weights = np.concatenate([_compute_weights(fit_set, *pair) for pair in pairs])
    bands = view.fit.predictions(values, level, weights)
    bands["model"] = evaluate_model(mean, mean.design.encode_values(values))
    end, percent = 0, f"{100 * level:g}%"
    for panel, name, grid in zip(axes, names, grids, strict=True):
        rows, x = slice(end, end := end + len(codes) * len(grid)), view.decode(name, grid)
        band = {key: column[rows].reshape(len(codes), -1) for key, column in bands.items()}
        _clip_bands(view, band)
        if factor:
            _draw_levels(panel, view, name, x, band, factor, codes)
        else:
            _draw_curve(panel, view, name, x, {key: band[key][0] for key in band}, percent)
        drawn = [name, factor] if factor else [name]
        set_labels(panel, name, view.response_name, view.describe_slice(drawn))
        view.set_axis_scale(panel, name)
    add_legend(axes[0], _make_level_handles(view, percent) if factor else ())
    return get_figure(axes[0])


def _compute_weights(fit_set: FitSet, name: str, values: dict[str, Floats]) -> Floats:
    """The weights that the training rows imply along a curve."""
    variance, fits = ReadingVariance(fit_set, name), np.zeros(len(values[name]), np.int64)
    return np.asarray(variance.mean_weights[0] / variance.compute_ratios(values, fits))


def _clip_bands(view: FitView, band: dict[str, Any]) -> None:
    """Cut off bands that are so wide that they would hide the data and the curve."""
    y = np.append(view.sample.response[view.rows], band["prediction"])
    lowest, highest = np.nanmin(y), np.nanmax(y)
    margin = OPTIONS.max_band_fraction * (highest - lowest) or 1.0
    for key in ("lower", "upper", "new_lower", "new_upper"):
        band[key] = np.clip(band[key], lowest - margin, highest + margin)


def _draw_curve(
    ax: Any, view: FitView, name: str, x: Any, band: dict[str, Any], level: str
) -> None:
    # The band of a new 0/1 value would fill the panel.
    new_bands = [] if view.has_binary_response else [("new_", 0.1, "a new value")]
    for prefix, alpha, target in (*new_bands, ("", 0.3, "the mean")):
        style = {"color": COLORS["total"], "linewidth": 0, "label": f"{level} for {target}"}
        ax.fill_between(x, band[f"{prefix}lower"], band[f"{prefix}upper"], alpha=alpha, **style)
    if view.has_binary_response:
        _draw_proportions(ax, view, name, {})
    else:
        data = view.decode(name, view.get_data(name))
        draw_points(ax, view.is_outlier, data, view.compute_partial_residuals([name]))
    if view.sample.has_model and view.sample.mixing > 0:
        ax.plot(x, band["model"], "--", color=COLORS["model"], label="model alone")
    ax.plot(x, band["prediction"], color=COLORS["total"], label="fit")


def _draw_levels(
    ax: Any, view: FitView, name: str, x: Any, band: dict[str, Any], factor: str, codes: Any
) -> None:
    """A colour per level: its rows, its curve and the band of its mean."""
    data = view.decode(name, view.get_data(name))
    response = view.compute_partial_residuals([name, factor])
    for k, (code, label) in enumerate(
        zip(codes, view.space.variables[factor].decode(codes), strict=True)
    ):
        color, rows = f"C{k}", view.get_data(factor) == code
        ax.fill_between(x, band["lower"][k], band["upper"][k], alpha=0.2, color=color, linewidth=0)
        if view.has_binary_response:
            _draw_proportions(ax, view, name, {factor: code}, color)
        else:
            draw_points(ax, view.is_outlier[rows], data[rows], response[rows], color=color)
        if view.sample.has_model and view.sample.mixing > 0:
            ax.plot(x, band["model"][k], "--", color=color, linewidth=0.8)
        ax.plot(x, band["prediction"][k], color=color, label=f"{factor.lstrip('_')}={label}")


def _draw_proportions(
    ax: Any, view: FitView, name: str, level: dict[str, float], color: str | None = None
) -> None:
    x, y = view.compute_proportions(name, level)
    is_outlier = np.zeros(len(x), bool)
    draw_points(ax, is_outlier, view.decode(name, x), y, color=color, label="proportions")


def _make_level_handles(view: FitView, percent: str) -> list[Any]:
    """Legend entries for the styles that the levels share."""
    styles: dict[str, dict[str, Any]] = {
        f"{percent} for the mean": {"linewidth": 6, "alpha": 0.3, "solid_capstyle": "butt"}
    }
    if view.sample.has_model and view.sample.mixing > 0:
        styles["model alone"] = {"linestyle": "--", "linewidth": 0.8}
    if view.is_outlier.any() and not view.has_binary_response:
        styles["outlier"] = {"linestyle": "", "marker": "x"}
    return [Line2D([], [], color="grey", label=label, **style) for label, style in styles.items()]
