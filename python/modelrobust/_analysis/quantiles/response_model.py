"""A fit's response given its prediction: additive errors or, if they fit better, multiplicative."""

from collections.abc import Sequence

import numpy as np

from modelrobust._analysis.quantiles.distribution import ErrorDistribution, ErrorSample
from modelrobust._analysis.quantiles.options import OPTIONS
from modelrobust._inference.intervals import Inference
from modelrobust._inference.sample import select_spread_indices
from modelrobust._types import Floats


class ResponseModel:
    """Estimated from the leave-one-out errors of all used rows, whatever their robust weights."""

    def __init__(self, inference: Inference) -> None:
        sample, variables = inference.sample, inference.fitted.design.variables
        min_count = int(OPTIONS.sampling_fraction * sample.count)
        rows = select_spread_indices(sample.count, max(OPTIONS.max_shape_rows, min_count))
        rows = rows[inference.leverage[rows] < OPTIONS.max_leverage]
        self.distribution: ErrorDistribution | None = None
        if not rows.size or inference.residual_df <= 0:
            return
        leverage, weights = inference.leverage[rows].clip(min=0), sample.weights[rows]
        response = sample.response[rows]
        errors = (response - sample.fitted_values[rows]) / (1 - leverage)
        errors[np.abs(errors) <= sample.resolution] = 0
        # Curves may follow the fitted value, which in a flexible smooth depends on the row's error.
        # Elsewhere the leave-one-out value is worse: less a curve in x, it reveals that error.
        is_flexible = sample.mixing > 0 and leverage.mean() > OPTIONS.min_flexible_leverage
        fitted_values = sample.fitted_values[rows]
        if is_flexible and len(variables) > 1:
            fitted_values = response - errors
        correlation = max(inference.fitted.single.autocorrelation, 0)
        additive = ErrorSample(
            errors,
            np.sqrt(weights * (1 - leverage)),
            [*(column[rows] for column in sample.columns[: len(variables)]), fitted_values],
            [*(each.is_factor for each in variables), False],
            inference.residual_df,
            (1 - correlation) / (1 + correlation),
            max(OPTIONS.max_curve_rows, min_count),
        )
        self.variable_count = len(variables)
        self.max_relative_variance = float(np.max(leverage / (1 - leverage) / weights))
        self.distribution, self.is_log = ErrorDistribution(additive), False
        self.min_response = float(sample.response.min())
        if 0 < OPTIONS.min_log_range * self.min_response < response.max() and errors.any():
            logs = np.log(response)
            log_errors = logs - np.log(_compress_below(response - errors, self.min_response))
            multiplicative = ErrorDistribution(additive._replace(errors=log_errors))
            gain = self.distribution.deviance - multiplicative.deviance - 2 * logs.sum()
            if gain > OPTIONS.min_log_gain:
                self.distribution, self.is_log = multiplicative, True
        self.is_bounded = self.min_response >= 0 and (
            self.is_log
            or _compute_skewness(response) > OPTIONS.min_skewness
            or _compute_skewness(errors) > max(OPTIONS.min_skewness, 2 * np.sqrt(6 / len(errors)))
        )

    def compute_quantiles(
        self, columns: Sequence[Floats], mean: Floats, stds: Floats, levels: Floats
    ) -> list[Floats]:
        """The response's quantiles before `apply_floor`, at points with the prediction `mean`."""
        assert self.distribution is not None
        features = [*columns[: self.variable_count], mean]
        errors = self.distribution.compute_quantiles(features, stds, levels)
        if self.is_log:
            positive_mean = _compress_below(mean, self.min_response)
            return [positive_mean * np.exp(each) for each in errors]
        return [mean + each for each in errors]

    def apply_floor(self, values: Floats) -> Floats:
        return _compress_below(values, self.min_response) if self.is_bounded else values


def _compress_below(values: Floats, floor: float) -> Floats:
    """Map the values below `floor` into [0, floor), in order and with a continuous slope."""
    result, is_below = values.copy(), values < floor
    result[is_below] = floor * (floor / (2 * floor - values[is_below]))
    return result


def _compute_skewness(values: Floats) -> float:
    centred = values - values.mean()
    if not centred.any():
        return 0.0
    centred /= np.abs(centred).max()
    return float(np.mean(centred * centred**2) / np.mean(centred**2) ** 1.5)
