"""Quantiles of a new observation: the prediction plus the quantiles of its error."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
lazy from scipy.special import stdtrit

from modelrobust._analysis.quantiles.response_model import ResponseModel
from modelrobust._inference.distribution import ResponseDistribution
from modelrobust._inference.intervals import (
    Inference,
    Prediction,
    check_new_weights,
    compute_weighted_std,
)
from modelrobust._inference.mean_variance import MeanVarianceFit, Values
from modelrobust._types import Floats


def read_levels(quantiles: Any) -> Floats:
    """The argument `quantiles` as a vector of distinct probabilities."""
    levels = np.atleast_1d(np.asarray(quantiles))
    is_vector = levels.dtype.kind == "f" and levels.ndim == 1 and levels.size > 0
    if not (is_vector and ((levels > 0) & (levels < 1)).all()):
        raise ValueError(
            "quantiles must be one or more numbers strictly between 0 and 1, such as "
            f"[0.05, 0.5, 0.95], not {quantiles!r}."
        )
    if len(np.unique(levels)) < len(levels):
        raise ValueError(f"quantiles must be distinct, but {quantiles!r} repeats a value.")
    return levels.astype(np.float64)


def make_quantile_frame(quantiles: Floats, index: pd.Index | None, levels: Floats) -> pd.DataFrame:
    return pd.DataFrame(quantiles, index, pd.Index(levels, name="quantile"), copy=False)


def compute_quantiles(
    fit: MeanVarianceFit, values: Values, levels: Floats, weights: Floats | None
) -> Floats:
    """A row per point and a column per level. `weights` are in the unit of the training weights."""
    inference, columns = fit.inference, fit.mean.design.encode_values(values)
    if inference.sample.family:
        return _compute_family_quantiles(inference, columns, levels, weights)
    if "response_model" not in vars(fit.mean):
        vars(fit.mean)["response_model"] = ResponseModel(inference)
    model: ResponseModel = vars(fit.mean)["response_model"]
    prediction = inference.predict(columns, 0.95)
    mean = prediction.model_part + prediction.smooth_part
    if model.distribution is None:
        return np.full((len(mean), len(levels)), np.nan)

    # The fit's uncertainty is in the leave-one-out errors up to their largest relative variance.
    # Any excess, from extrapolation or an unseen random effect, is Student's t.
    total = prediction.total_variance
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        relative = _compute_relative_variance(prediction)
        included = np.fmin(relative, model.max_relative_variance)
        excess = np.where(relative > included, total * (1 - included / relative), 0.0)
        excess[np.isinf(total)] = np.inf
        stds = np.sqrt(_compute_relative_noise(fit, values, weights) ** 2 + included)
        median, *quantiles = model.compute_quantiles(columns, mean, stds, np.append(0.5, levels))
        if (rows := np.flatnonzero(excess > 0)).size:
            df = np.nan_to_num(prediction.df[rows], nan=inference.residual_df)
            _add_variance(quantiles, median, levels, rows, excess[rows], df)
        return model.apply_floor(np.column_stack(quantiles))


def _compute_family_quantiles(
    inference: Inference, columns: Sequence[Floats], levels: Floats, weights: Floats | None
) -> Floats:
    sample, prediction = inference.sample, inference.predict(columns, 0.95)
    check_new_weights(weights)
    distribution = ResponseDistribution.build(
        sample.family,
        prediction.model_part + prediction.smooth_part,
        sample.weight_unit if weights is None else weights,
        sample.fitted.single.dispersion,
    ).add_mean_variance(prediction.total_variance)
    return np.column_stack([distribution.compute_quantiles(level) for level in levels])


def _compute_relative_variance(prediction: Prediction) -> Floats:
    """The total variance of the prediction over the error variance near it."""
    sampling = prediction.sampling_variance
    ratios = np.where(sampling > 0, prediction.total_variance / sampling, 1.0)
    return prediction.relative_variance * ratios


def _compute_relative_noise(
    fit: MeanVarianceFit, values: Values, weights: Floats | None
) -> Floats | float:
    """One over the root of each new observation's weight, where the fit's weights have mean 1."""
    unit, spread = fit.inference.sample.weight_unit, fit.spread
    if spread is None:
        return compute_weighted_std(np.ones(1), unit, weights)
    precisions = np.exp(spread.lowest + spread.offset - spread.log_variance(values))
    return compute_weighted_std(np.sqrt(unit / precisions), spread.weight_unit, weights)


def _add_variance(
    quantiles: Sequence[Floats],
    median: Floats,
    levels: Floats,
    rows: np.ndarray,
    variances: Floats,
    df: Floats,
) -> None:
    """Add in quadrature to each quantile's distance from the median, which keeps their order."""
    distinct_df, inverse = np.unique(df, return_inverse=True)
    for quantile, level in zip(quantiles, levels, strict=True):
        if level != 0.5:
            margins = stdtrit(distinct_df, level)[inverse] * np.sqrt(variances)
            distances = np.hypot(quantile[rows] - median[rows], margins)
            quantile[rows] = median[rows] + np.sign(level - 0.5) * distances
