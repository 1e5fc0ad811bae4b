"""The plot of a smoother's selection criterion."""

from typing import Any

import numpy as np
lazy from matplotlib.figure import Figure

from modelrobust._analysis.local_smoother import profile_criterion
from modelrobust._inference.mean_variance import get_mean_variance_fit
from modelrobust.plot._axes import COLORS, add_legend, get_figure, resolve_axes, set_labels

BANDWIDTH_FACTORS = 2.0 ** np.linspace(-2, 2, 9)  # the middle one is 1


def selection(fit: Any, *, criterion: str | None = None, ax: Any = None) -> Figure:
    """Plot the criterion around the fit's bandwidth, a curve per mixing, and mark the fit's own.

    All the bandwidths are scaled together, with the passes and the robust weights fixed. With a
    span the curve runs over the mixing.

    Parameters
    ----------
    fit : fitted estimator with a smooth
    criterion : str, optional
        As for `selection.criterion_value`. The default is the fit's own.
    ax : matplotlib axes, optional
        The default is a new figure.

    Returns
    -------
    matplotlib.figure.Figure
    """
    result = get_mean_variance_fit(fit).mean
    if not result.smooth_names:
        raise ValueError("This fit has no smooth, so there is no bandwidth or mixing to select.")
    criterion, has_model = criterion or result.spec.criterion, bool(result.design.terms)
    bandwidth, mixing = result.single.bandwidth, result.single.mixing

    if result.spec.span is None:
        mixings = np.union1d([0, 0.5, 1] if has_model else [], [mixing])
        x = BANDWIDTH_FACTORS * bandwidth.min()
        values = profile_criterion(
            result, criterion, np.outer(BANDWIDTH_FACTORS, bandwidth), mixings
        )
        selected = float(bandwidth.min()), values[len(x) // 2, np.searchsorted(mixings, mixing)]
        names, x_label = [f"mixing {value:.3g}" for value in mixings], "bandwidth"
        if np.ptp(bandwidth) != 0:
            x_label += f" of {result.smooth_names[bandwidth.argmin()]} (others in proportion)"
    else:
        x = np.union1d(np.linspace(0 if has_model else 1, 1, 21), [mixing])
        values = profile_criterion(result, criterion, bandwidth[None], x).T
        selected = mixing, values[np.searchsorted(x, mixing), 0]
        names, x_label = [f"span {result.spec.span:g}"], "mixing"

    (ax,) = resolve_axes(ax, 1)
    for curve, name in zip(values.T, names, strict=True):
        ax.plot(x, np.where(np.isfinite(curve), curve, np.nan), ".-", label=name)
    ax.plot(*selected, "o", color=COLORS["outlier"], ms=9, fillstyle="none", label="this fit")
    if result.spec.span is None:
        ax.set_xscale("log")
        ax.set_xticks(x[::2], [f"{value:.2g}" for value in x[::2]])
        ax.minorticks_off()
    add_legend(ax)
    set_labels(ax, x_label, f"criterion ({criterion})")
    return get_figure(ax)
