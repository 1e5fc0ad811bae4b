"""Residual plots."""

from typing import Any

import numpy as np
lazy from matplotlib.figure import Figure
lazy from scipy.special import ndtri

from modelrobust._analysis.diagnostics.diagnostic_messages import get_row_labels
from modelrobust.plot._axes import OPTIONS, draw_points, get_figure, resolve_axes, set_labels
from modelrobust.plot._view import FitView


def residuals(fit: Any, *, ax: Any = None) -> Figure:
    """Plot studentized residuals against fitted values, normal quantiles, row and leverage.

    The dotted lines are the limit beyond which `diagnostics` can flag an outlier.

    Parameters
    ----------
    fit : fitted estimator
    ax : matplotlib axes, or a sequence of them, optional
        Fewer than four get the first panels. The default is a new figure.

    Returns
    -------
    matplotlib.figure.Figure
    """
    view = FitView(fit)
    studentized, _, outlier_limit = view.outlier_test
    sample, rows, y = view.sample, view.rows, studentized[view.rows]
    order, ranks = np.argsort(y, kind="stable"), np.empty(len(rows))
    ranks[order] = np.maximum(np.searchsorted(np.sort(studentized), y[order]), range(len(y)))
    positions, fitted = np.flatnonzero(sample.fitted.used)[rows], sample.fitted_values[rows]
    abscissas = {
        f"fitted {view.response_name}": fitted,
        "normal quantile": ndtri((ranks + 0.5) / sample.count),
        "row": positions,
        "leverage": view.fit.inference.leverage[rows],
    }
    axes = resolve_axes(ax, len(abscissas))
    for panel, (name, x) in zip(axes, abscissas.items(), strict=False):
        draw_points(panel, view.is_outlier, x, y)
        if name == "normal quantile":
            diagonal = np.linspace(x.min(), x.max())
            panel.plot(diagonal, diagonal, color="grey", linewidth=0.8)
        else:
            for limit in outlier_limit * np.array([-1, 0, 1]):
                panel.axhline(limit, color="grey", linewidth=0.8, linestyle=":" if limit else "-")
        if max(np.abs(y).max(), outlier_limit) > 2 * OPTIONS.linear_range:
            panel.set_yscale("symlog", linthresh=OPTIONS.linear_range, linscale=3)
        set_labels(panel, name, "studentized residual")
    flagged = np.flatnonzero(view.is_outlier)
    largest = flagged[np.argsort(-np.abs(y[flagged]))[: OPTIONS.labelled_outliers]]
    style = {"textcoords": "offset points", "fontsize": "small", "parse_math": False}
    for index, text in zip(largest, get_row_labels(sample.fitted, positions[largest]), strict=True):
        axes[0].annotate(text, (fitted[index], y[index]), (4, 2), **style)
    return get_figure(axes[0])
