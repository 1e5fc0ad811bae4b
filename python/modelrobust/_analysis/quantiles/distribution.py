"""The distribution of a fit's leave-one-out errors, as a function of x."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
lazy from scipy.special import ndtri, stdtrit

from modelrobust._analysis.quantiles.curves import (
    LOCATION,
    Curve,
    CurveSolver,
    evaluate_curves,
    standardize_errors,
)
from modelrobust._analysis.quantiles.features import select_features
from modelrobust._analysis.quantiles.options import OPTIONS
from modelrobust._analysis.quantiles.shape import GRID, Shape
from modelrobust._inference.sample import select_spread_indices
from modelrobust._types import Floats


class ErrorSample(NamedTuple):
    """Leave-one-out errors, with what is known about them."""

    errors: Floats
    multipliers: Floats  # one over each error's standard deviation, up to the spread
    columns: list[Floats]
    is_factor: list[bool]
    residual_df: float
    row_weight: float  # below 1 if the errors are correlated
    max_curve_rows: int


class ErrorDistribution:
    """The curves and the shape that describe an `ErrorSample`."""

    def __init__(self, sample: ErrorSample) -> None:
        errors, count = sample.errors, len(sample.errors)
        self.curves, edf = _fit_curves(sample)
        parameters = evaluate_curves(self.curves, sample.columns)
        z, self.constants, log_slope = standardize_errors(errors, sample.multipliers, parameters)
        self.normal_probability, self.table = 1.0, np.zeros(len(GRID))
        has_shape = sample.residual_df >= OPTIONS.min_shape_df
        self.mean = float(z.mean()) if has_shape else -self.constants.median
        self.std = float(np.sqrt(np.mean((z - self.mean) ** 2)))
        entropy = float(np.log(self.std + 1e-300))
        if has_shape and self.std > 0:
            shape = Shape(z)
            self.normal_probability = shape.normal_probability
            self.table = shape.tabulate_quantiles()
            entropy = shape.entropy
        self.deviance = 2 * (count * (entropy + log_slope) + edf.sum())
        # The curves are closer to these rows than to new ones, and their spread is uncertain.
        curve_count = min(count, sample.max_curve_rows)
        self.inflation = float(np.sqrt(1 + 2 * edf[LOCATION] / curve_count))
        self.curve_variance = 2 * float(edf.sum() - edf[LOCATION]) / curve_count
        self.residual_df = sample.residual_df

    def compute_quantiles(
        self, columns: Sequence[Floats], stds: Floats, levels: Floats
    ) -> list[Floats]:
        """The error's quantiles at each level. `stds` are the rows' inverse multipliers."""
        normal_df = 1 / (1 / self.residual_df + self.curve_variance)
        scores = stdtrit(1 / self.curve_variance, levels) if self.curve_variance else ndtri(levels)
        normal = self.mean + self.std * stdtrit(normal_df, levels)
        general = np.interp(scores, GRID, self.table)
        z = self.inflation * (general + self.normal_probability * (normal - general))
        spread, location, skew, tail = evaluate_curves(self.curves, columns)
        scales = stds * np.exp(spread)
        return [location + scales * self.constants.stretch(each, skew, tail) for each in z]


def _fit_curves(sample: ErrorSample) -> tuple[list[Curve], Floats]:
    """The curves, and the effective degrees of freedom of each parameter."""
    if sample.residual_df < OPTIONS.min_curve_df or not sample.errors.any():
        return [], np.zeros(4)
    rows = select_spread_indices(len(sample.errors), sample.max_curve_rows)
    errors, multipliers = sample.errors[rows], sample.multipliers[rows]
    columns = [column[rows] for column in sample.columns]
    features = select_features(columns, sample.is_factor, errors * multipliers)
    if not features:
        return [], np.zeros(4)
    solver = CurveSolver(errors, multipliers, features, sample.row_weight)
    return solver.fit_curves(), solver.edf
