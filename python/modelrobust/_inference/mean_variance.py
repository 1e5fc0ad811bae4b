"""What analysis sees of an estimator: its mean and, for a dual model, its spread."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.special import stdtrit

from modelrobust._data.table import Table
from modelrobust._inference.family_intervals import adapt_interval_columns
from modelrobust._inference.intervals import (
    Inference,
    Prediction,
    compute_weighted_std,
    get_inference,
    make_interval_columns,
)
from modelrobust._results.fit_result import FitResult, get_fit_result
from modelrobust._types import Flags, Floats

Values = Mapping[str, Any]  # each variable's numbers by name: scalars or 1-D arrays

MIN_SPREAD_DF = 3


class LogVarianceModel(NamedTuple):
    """A fit of the log variance, clamped to limits so that it stays positive and finite."""

    fitted: FitResult
    offset: float
    lowest: float
    highest: float
    weight_unit: float  # the mean of the user's weights; the mean's fit holds other weights

    def log_variance(self, values: Values) -> Floats:
        return np.clip(evaluate(self.fitted, values)[0], self.lowest, self.highest) + self.offset

    def compute_df(self, values: Values, level: float) -> Floats:
        """The variance's degrees of freedom: on ν, its logarithm has a variance of about 2 / ν."""
        columns = self.fitted.design.encode_values(values)
        variances = get_inference(self.fitted).predict(columns, level).sampling_variance
        return np.fmax(2 / np.maximum(variances, 1e-12), MIN_SPREAD_DF)


@dataclass(frozen=True)
class MeanVarianceFit:
    mean: FitResult
    spread: LogVarianceModel | None

    @property
    def inference(self) -> Inference:
        return get_inference(self.mean)

    @property
    def fits(self) -> list[FitResult]:
        return [self.mean, self.spread.fitted] if self.spread else [self.mean]

    def read(self, table: Table) -> dict[str, Floats]:
        values: dict[str, Floats] = {}
        for fitted in self.fits:
            numbers = fitted.design.read(table)
            fitted.design.check_no_infinity(fitted.design.expand(numbers))
            values.update(zip(fitted.design.names, numbers, strict=True))
        return values

    def predict(self, values: Values) -> Floats:
        return evaluate(self.mean, values)[0]

    def predict_with_support(self, values: Values) -> tuple[Floats, Flags]:
        mean, is_reached = evaluate(self.mean, values)
        columns = self.mean.design.encode_values(values)
        return mean, is_reached & self.inference.find_supported(columns)

    def std(self, values: Values) -> Floats:
        """The error's standard deviation at the mean training weight."""
        if self.spread:
            return np.exp(self.spread.log_variance(values) / 2)
        return self.inference.compute_error_std(self.mean.design.encode_values(values))

    def compute_noise_std(
        self,
        values: Values,
        level: float,
        weights: Floats | None = None,
        prediction: Prediction | None = None,
    ) -> Floats:
        """The standard deviation that a new observation adds to an interval at `level`.

        It follows the spread and the tails of the errors. `weights` are in the unit of the training
        weights. `prediction` saves time if it is known for these `values` and this `level`.
        """
        if prediction is None:
            prediction = self.inference.predict(self.mean.design.encode_values(values), level)
        noise, error = prediction.noise_variance, prediction.error_variance
        if not self.spread:
            return compute_weighted_std(np.sqrt(noise), self.inference.sample.weight_unit, weights)
        # The variance model gives the spread, and the mean's own errors give the tails.
        tail_factors = np.sqrt(np.divide(noise, error, out=np.ones(len(noise)), where=error > 0))
        # The interval's quantile is on interval_df, as if there were one variance.
        df = np.minimum(self.spread.compute_df(values, level), self.inference.interval_df)
        widening = stdtrit(df, (1 + level) / 2) / self.inference.quantile(level)
        std = tail_factors * widening * self.std(values)
        return compute_weighted_std(std, self.spread.weight_unit, weights)

    def predictions(
        self,
        values: Values,
        level: float,
        weights: Floats | None = None,
        simultaneous: bool = False,
    ) -> dict[str, np.ndarray]:
        """The columns of `predict_frame`. `weights` are in the unit of the training weights."""
        inference, columns = self.inference, self.mean.design.encode_values(values)
        prediction = inference.predict(columns, level)
        noise = self.compute_noise_std(values, level, weights, prediction)
        result = make_interval_columns(prediction, noise, level, np.array([inference.interval_df]))
        new_weights = inference.sample.weight_unit if weights is None else weights
        adapt_interval_columns(self.mean, result, 0, prediction.total_variance, new_weights, level)
        return result | (inference.compute_band(columns, prediction, level) if simultaneous else {})


def get_mean_variance_fit(estimator: Any) -> MeanVarianceFit:
    fitted = get_fit_result(estimator)
    fitted.require_success()
    return MeanVarianceFit(fitted, getattr(estimator, "_log_variance_model", None))


def evaluate(fitted: FitResult, values: Values) -> tuple[Floats, Flags]:
    """The prediction, and whether the smoother reaches the point without being clamped."""
    columns = fitted.design.encode_values(values)
    model, smooth, supported = fitted.fits.predict(columns, None, fitted.threads)
    return model + smooth, supported
