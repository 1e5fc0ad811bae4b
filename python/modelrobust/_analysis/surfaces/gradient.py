"""Derivatives of the fitted surface."""

import numpy as np

from modelrobust._inference.mean_variance import evaluate
from modelrobust._results.fit_result import FitResult
from modelrobust._types import Floats

RELATIVE_STEP = 1e-5  # of the variable's range: near the cube root of the rounding error


def compute_gradient(fit: FitResult, values: dict[str, Floats]) -> dict[str, Floats]:
    """The derivative in each variable that is not a factor; per second for a time."""
    return {
        variable.name: _compute_derivative(fit, values, variable.name)
        for variable in fit.design.variables
        if not variable.is_factor
    }


def _compute_derivative(fit: FitResult, values: dict[str, Floats], name: str) -> Floats:
    """The slope of the parabola through three close points."""
    x, (lower, upper) = values[name], fit.get_range(name)
    step = RELATIVE_STEP * np.maximum(upper - lower or 1.0, np.abs(x - lower))
    if lower > 0 and fit.design.derived:  # log(x) and 1/x change on the scale of x itself
        step = np.where(x > 0, np.minimum(step, 10 * RELATIVE_STEP * x), step)
    step = np.maximum(step, 4 * np.spacing(np.abs(x)))

    # The smooth is clamped outside the data's range, so at its ends all three points stay inside.
    inside = (x >= lower) & (x <= upper) & (upper - lower > 2 * step)
    shift = inside * ((x - step < lower).astype(np.float64) - (x + step > upper))
    a, b, c = (x + (shift + offset) * step for offset in (-1, 0, 1))
    fa, fb, fc = (evaluate(fit, {**values, name: node})[0] for node in (a, b, c))
    left, right = (fb - fa) / (b - a), (fc - fb) / (c - b)
    slope: Floats = left + (right - left) / (c - a) * ((x - a) + (x - b))
    return slope
