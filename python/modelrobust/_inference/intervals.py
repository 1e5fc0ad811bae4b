"""Standard errors and intervals, from the core's variances."""

import weakref
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
lazy from scipy.special import stdtr, stdtrit

from modelrobust._inference.family_intervals import adapt_interval_columns, compute_mean_bounds
from modelrobust._inference.sample import Sample
from modelrobust._inference.simultaneous import compute_simultaneous_quantile
from modelrobust._results.curves import constrain_intervals, mask_covariance_root
from modelrobust._results.family import select_interval_df
from modelrobust._results.fit_result import FitResult
from modelrobust._specification.settings import check_level
from modelrobust._types import Flags, Floats, Integers


class Prediction(NamedTuple):
    """The core's results for each row. Variances are infinite where it is not estimable."""

    model_part: Floats
    smooth_part: Floats
    supported: Flags
    relative_variance: Floats  # the sampling variance over the fit's error variance
    sampling_variance: Floats
    total_variance: Floats  # with the expected squared biases
    df: Floats  # of total_variance; NaN stands for the residual degrees of freedom
    error_variance: Floats  # at the mean training weight
    noise_variance: Floats  # what a new observation of that weight adds, at the confidence level


class Inference:
    """Inference for one fit. Get it from `get_inference`, which caches it with the fit."""

    def __init__(self, fitted: FitResult) -> None:
        self.fitted = fitted
        self.sample = Sample(fitted)

    @cached_property
    def edf(self) -> float:
        return float(self.fitted.edf_and_scale[0][0])

    @cached_property
    def scale(self) -> float:
        return float(self.fitted.edf_and_scale[1][0])

    @property
    def residual_df(self) -> float:
        return self.sample.count - self.edf

    @cached_property
    def interval_df(self) -> float:
        """The degrees of freedom of the error variance: `residual_df`, unless that is known."""
        return float(select_interval_df(self.fitted, self.residual_df)[0])

    @cached_property
    def _influence(self) -> tuple[Floats, Floats]:
        return self.fitted.fits.compute_influence(self.fitted.threads)

    @property
    def leverage(self) -> Floats:
        """H_ii for each used row."""
        return self._influence[0]

    @property
    def residual_variance_fraction(self) -> Floats:
        """Each used row's residual variance over its error variance."""
        return self._influence[1]

    def compute_model_leverage(self, columns: Sequence[Floats]) -> Floats:
        """The leverage in the model alone of a row of mean weight, at any point."""
        return self.fitted.fits.compute_model_leverage(columns, self.fitted.threads)

    def compute_relative_variance(self, columns: Sequence[Floats]) -> Floats:
        """The sampling variance of each prediction over the error variance."""
        return self.fitted.fits.compute_relative_variance(columns, self.fitted.threads)

    def compute_error_std(self, columns: Sequence[Floats]) -> Floats:
        """The error's standard deviation at the mean weight: `scale`, unless the spread changes."""
        if family := self.sample.family:
            means = np.add(*self.fitted.fits.predict(columns, None, self.fitted.threads)[:2])
            return self.scale * np.sqrt(family.compute_unit_variances(means))
        ratios = self.fitted.fits.compute_variance_ratios(columns, self.fitted.threads)
        return self.scale * np.sqrt(ratios)

    @cached_property
    def error_std(self) -> Floats:
        """`compute_error_std` at the used rows."""
        return self.compute_error_std(self.sample.columns)

    def find_supported(self, columns: Sequence[Floats]) -> Flags:
        """Whether each point resembles the training rows and has an estimable prediction."""
        return self.fitted.fits.find_supported(columns, self.fitted.threads)

    def quantile(self, level: float) -> float:
        """The t quantile of a two-sided interval, on `interval_df` degrees of freedom."""
        return float(stdtrit(self.interval_df, _get_upper_probability(level)))

    def predict(self, columns: Sequence[Floats], level: float) -> Prediction:
        """The prediction with its support and variances."""
        return _predict_intervals(self.fitted, columns, None, level)[0]

    def compute_band(
        self, columns: Sequence[Floats], prediction: Prediction, level: float
    ) -> dict[str, Floats]:
        """`lower` and `upper`, such that they cover the mean at all the points at once."""
        mean, total = prediction.model_part + prediction.smooth_part, prediction.total_variance
        quantile = self.quantile(level)
        if (rows := np.isfinite(mean) & np.isfinite(total) & (total > 0)).any():
            fractions = prediction.sampling_variance[rows] / total[rows]
            df = float(np.fmin.reduce(prediction.df, initial=self.interval_df))
            points = [column[rows] for column in columns]
            quantile = compute_simultaneous_quantile(self.sample, points, fractions, level, df)
        margin = np.where(np.isinf(total), np.inf, quantile * np.sqrt(total))
        lower, upper = compute_mean_bounds(self.fitted, self.sample.family, mean, margin)
        return {"lower": lower, "upper": upper}

    @cached_property
    def params_root(self) -> Floats:
        """R, with R R' the covariance of the coefficients in the user's units."""
        root = self.fitted.fits.compute_covariance_root(self.fitted.threads)
        return mask_covariance_root(self.fitted, root)

    @property
    def params_se(self) -> Floats:
        return np.asarray(np.hypot.reduce(self.params_root, axis=1, initial=0.0), np.float64)

    def params_columns(self, level: float) -> dict[str, Floats]:
        estimate, se = self.fitted.single.params, self.params_se
        given_df = self.fitted.fits.compute_params_df(self.fitted.threads)
        df = given_df if given_df.size else self.interval_df
        margin = stdtrit(df, _get_upper_probability(level)) * se
        with np.errstate(divide="ignore", invalid="ignore"):
            t = estimate / se
        columns = {
            "estimate": estimate,
            "se": se,
            "t": t,
            "pvalue": 2 * stdtr(df, -np.abs(t)),
            "lower": estimate - margin,
            "upper": estimate + margin,
        } | ({"df": given_df} if given_df.size else {})
        return constrain_intervals(self.fitted, columns)

    def params_table(self, level: float) -> pd.DataFrame:
        terms = pd.Index(self.fitted.design.terms, name="term")
        return pd.DataFrame(self.params_columns(level), index=terms)


def get_inference(fitted: FitResult) -> Inference:
    """The fit's cached `Inference`. It is valid while the fit lives."""
    if "inference" not in vars(fitted):
        vars(fitted)["inference"] = Inference(weakref.proxy(fitted))  # no cycle to collect
    inference: Inference = vars(fitted)["inference"]
    return inference


def compute_batch_intervals(
    fitted: FitResult,
    columns: Sequence[Floats],
    fits: Integers,
    level: float,
    weights: Floats | None = None,
) -> dict[str, np.ndarray]:
    """The columns of `predict_frame`, each row by its entry of `fits`; NaN for fit -1."""
    prediction, summary = _predict_intervals(fitted, columns, fits, level)
    _, _, residual_df, weight_unit = np.pad(summary, ((0, 0), (0, 1)), constant_values=np.nan)
    noise = compute_weighted_std(np.sqrt(prediction.noise_variance), weight_unit[fits], weights)
    df = np.append(select_interval_df(fitted, residual_df[:-1]), np.nan)
    result = make_interval_columns(prediction, noise, level, df, fits)
    new_weights = weight_unit[fits] if weights is None else weights
    return adapt_interval_columns(
        fitted, result, fits, prediction.total_variance, new_weights, level
    )


def _predict_intervals(
    fitted: FitResult, columns: Sequence[Floats], fits: Integers | None, level: float
) -> tuple[Prediction, Floats]:
    _get_upper_probability(level)
    parts, variances, summary = fitted.fits.predict_intervals(columns, fits, level, fitted.threads)
    variances[:, ~np.isfinite(parts[0] + parts[1])] = np.nan
    return Prediction(*parts, *variances), summary


def compute_weighted_std(
    std: Floats, weight_unit: Floats | float, weights: Floats | None
) -> Floats:
    """The standard deviation at `weights`, from `std` at the weight `weight_unit`."""
    if weights is None:
        return std
    check_new_weights(weights)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(std * np.sqrt(weight_unit / weights))


def check_new_weights(weights: Floats | None) -> None:
    if weights is not None and ((weights < 0).any() or np.isinf(weights).any()):
        raise ValueError("sample_weight must be finite and not negative.")


def _get_upper_probability(level: float) -> float:
    check_level(level)
    return (1 + level) / 2


def make_interval_columns(
    prediction: Prediction,
    noise: Floats,
    level: float,
    residual_df: Floats,
    fits: Integers | int = 0,
) -> dict[str, np.ndarray]:
    """The columns of `predict_frame`. `residual_df` is by fit, and `fits` has each row's index."""
    mean, total = prediction.model_part + prediction.smooth_part, prediction.total_variance
    probability, new_variance = _get_upper_probability(level), total + np.square(noise)
    quantile = new_quantile = stdtrit(residual_df, probability)[fits]
    if (has_df := ~np.isnan(prediction.df)).any():
        df = np.where(has_df, prediction.df, residual_df[fits])
        with np.errstate(invalid="ignore"):
            fraction = np.nan_to_num(total / new_variance)
        new_df = 1 / (fraction**2 / df + (1 - fraction) ** 2 / residual_df[fits])  # Satterthwaite
        quantile = stdtrit(df, probability)
        new_quantile = stdtrit(np.where(has_df, new_df, df), probability)
    margin, new_margin = quantile * np.sqrt(total), new_quantile * np.sqrt(new_variance)
    margin[is_unbounded := np.isinf(total)] = np.inf  # even without residual degrees of freedom
    new_margin[is_unbounded] = np.inf
    return {
        "prediction": mean,
        "model_part": prediction.model_part,
        "smooth_part": prediction.smooth_part,
        "se": np.sqrt(prediction.sampling_variance),
        "lower": mean - margin,
        "upper": mean + margin,
        "new_lower": mean - new_margin,
        "new_upper": mean + new_margin,
        "supported": prediction.supported,
    }
