"""Intervals and residuals of binomial, Poisson and Gamma fits."""

from typing import NamedTuple

import numpy as np
lazy from scipy.special import ndtri

from modelrobust._inference.distribution import ResponseDistribution
from modelrobust._inference.sample import Sample
from modelrobust._results.family import Family, get_family
from modelrobust._results.fit_result import FitResult
from modelrobust._types import Floats, Integers

MAX_NORMAL_SCORE = 7  # beyond it a distribution function rounds to 1
RESIDUAL_SEED = 0x5D1C_E27A_93B4  # not a usual one, which simulated regressors could share


def compute_mean_bounds(
    fitted: FitResult, family: Family, means: Floats, margins: Floats
) -> tuple[Floats, Floats]:
    """The interval whose half-width by the delta method is `margins`.

    It is symmetric on the link scale. A nonlinear curve of counts or proportions may touch an end
    of the range, where that would cover everything, so it gets Wilson's score interval.
    """
    if family == Family.GAUSSIAN:
        return means - margins, means + margins
    widths = margins / family.compute_slopes(means)
    if fitted.spec.nonlinear and family != Family.GAMMA:
        widths = 2 * np.arcsinh(widths / 2)  # Wilson's interval, on the logit or log scale
    centres = family.apply_link(means)
    lower, upper = (family.apply_inverse_link(centres + sign * widths) for sign in (-1, 1))
    return np.minimum(lower, means), np.maximum(upper, means)


def adapt_interval_columns(
    fitted: FitResult,
    columns: dict[str, np.ndarray],
    fits: Integers | int,
    variances: Floats,
    weights: Floats | float,
    level: float,
) -> dict[str, np.ndarray]:
    """Replace the symmetric intervals in the rows whose fit is not Gaussian.

    `variances` are those of the means, and `weights` those of the new observations.
    """
    if not fitted.state.family.any():
        return columns
    means = columns["prediction"]
    fit_indices, weights = np.broadcast_arrays(fits, weights, means)[:2]
    codes = np.where(fit_indices < 0, 0, fitted.state.family[fit_indices])
    for family in map(Family, set(np.unique(fitted.state.family).tolist()) - {Family.GAUSSIAN}):
        rows = codes == family
        margins = (columns["upper"][rows] - columns["lower"][rows]) / 2
        lower, upper = compute_mean_bounds(fitted, family, means[rows], margins)
        distribution = ResponseDistribution.build(
            family, means[rows], weights[rows], fitted.state.dispersion[fit_indices[rows]]
        ).add_mean_variance(variances[rows])
        columns["lower"][rows], columns["upper"][rows] = lower, upper
        columns["new_lower"][rows] = np.minimum(
            distribution.compute_quantiles((1 - level) / 2), lower
        )
        columns["new_upper"][rows] = np.maximum(
            distribution.compute_quantiles((1 + level) / 2), upper
        )
    return columns


class QuantileResiduals(NamedTuple):
    """Standard normal under the fitted distribution (Dunn and Smyth). One per used row."""

    randomized: Floats  # at a seeded random point of the jump of the distribution function
    least_extreme: Floats  # at the point of that jump that is nearest to the median


def get_training_distribution(sample: Sample) -> ResponseDistribution:
    """The fitted distribution of each used row. The weights of a 0/1 response are frequencies."""
    family, weights = get_family(sample.fitted), sample.weights * sample.weight_unit
    if family == Family.BINOMIAL and np.isin(sample.response, (0, 1)).all():
        weights = np.ones(sample.count)
    dispersion = sample.fitted.single.dispersion
    return ResponseDistribution.build(family, sample.fitted_values, weights, dispersion)


def compute_quantile_residuals(sample: Sample) -> QuantileResiduals:
    distribution = get_training_distribution(sample)
    below, up_to = distribution.compute_probability_range(sample.response)
    drawn = below + (up_to - below) * np.random.default_rng(RESIDUAL_SEED).random(sample.count)
    roots = np.sqrt(distribution.compute_deviances(sample.response))

    def convert_to_scores(probabilities: Floats) -> Floats:
        scores = ndtri(probabilities)
        extreme = np.copysign(np.maximum(roots, MAX_NORMAL_SCORE), scores)
        return np.where(np.abs(scores) < MAX_NORMAL_SCORE, scores, extreme)

    return QuantileResiduals(*map(convert_to_scores, (drawn, np.clip(0.5, below, up_to))))
