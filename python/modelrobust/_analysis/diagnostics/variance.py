"""The working response of a variance model.

Each observation s² is a scaled chi-squared variable with mean σ²(x). The fit is of η = log σ², by
Fisher scoring: η + s² / e^η - 1 has the mean η and a constant variance, so any estimator fits it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
lazy from scipy.special import chdtr, chdtri, digamma

from modelrobust._analysis.diagnostics.options import OPTIONS as DIAGNOSTIC_OPTIONS
from modelrobust._inference.intervals import Inference
from modelrobust._inference.sample import Sample, find_replicate_groups
from modelrobust._types import Floats

CHI_SQUARED_MEDIAN = 0.4549  # on one degree of freedom


@dataclass(frozen=True)
class VarianceOptions:
    min_replicated_fraction: float = 0.9  # of the rows, for replicates to replace residuals
    min_row_weight: float = 0.5  # a smaller residual fraction is padded with the typical variance
    tail_probability: float = 1e-4  # s² / σ² is capped at this upper quantile, for a stable step
    robust_tail_probability: float = 1e-2  # the same under a robust loss, against outliers


OPTIONS = VarianceOptions()


class Variances(NamedTuple):
    """Estimates of the variance at weight 1, one per input row; weight 0 where there is none."""

    values: Floats
    weights: Floats
    df: Floats

    def compute_initial_log_variance(self) -> Floats:
        """log s², offset so that a zero stays finite, and corrected for its bias as log σ²."""
        offset = 0.01 * np.median(self.values[self.weights > 0])
        logs: Floats = np.log(self.values + offset) - digamma(self.df / 2) + np.log(self.df / 2)
        return logs

    def compute_ratios(self, log_variance: Floats, robust: bool) -> Floats:
        """s² / σ², capped, and rescaled so that normal errors still give it the mean 1."""
        tail = OPTIONS.robust_tail_probability if robust else OPTIONS.tail_probability
        df, index = np.unique(self.df, return_inverse=True)
        cap = chdtri(df, tail) / df
        mean = chdtr(df + 2, df * cap) + tail * cap
        capped = np.minimum(self.values * np.exp(-log_variance), cap[index])
        ratios: Floats = capped / mean[index]
        return ratios


def estimate_residual_variances(inference: Inference, weights: Floats) -> Variances:
    """Squared residuals, each over the fraction of the error variance that remains in it.

    `weights` are the user's, for all rows. A row's weight is that fraction. A row that is nearly
    interpolated is padded with the typical variance: otherwise a small variance raises its
    leverage, which shrinks its residual, and the variance converges to zero.
    """
    sample, fractions = inference.sample, np.minimum(inference.residual_variance_fraction, 1)
    squares = weights[sample.rows] * sample.residuals**2
    estimates = squares / np.maximum(fractions, DIAGNOSTIC_OPTIONS.min_residual_fraction)
    typical = np.median(estimates) / CHI_SQUARED_MEDIAN
    counts = np.maximum(fractions, OPTIONS.min_row_weight)
    return _expand_rows(sample, (squares + (counts - fractions) * typical) / counts, counts, 1.0)


def estimate_replicate_variances(
    sample: Sample, weights: Floats, columns: list[Floats]
) -> Variances | None:
    """The variance within each set of replicates, on its first row; None if too few have any."""
    groups = find_replicate_groups([column[sample.rows] for column in columns])
    sizes, weights = np.bincount(groups), weights[sample.rows]
    if sizes[sizes > 1].sum() < OPTIONS.min_replicated_fraction * sample.count:
        return None
    means = np.bincount(groups, weights * sample.response) / np.bincount(groups, weights)
    sums = np.bincount(groups, weights * (sample.response - means[groups]) ** 2)
    df = np.zeros(sample.count)
    df[np.unique(groups, return_index=True)[1]] = sizes - 1
    return _expand_rows(sample, sums[groups] / np.maximum(df, 1), df, np.maximum(df, 1))


def _expand_rows(sample: Sample, values: Floats, weights: Floats, df: Floats | float) -> Variances:
    count = len(sample.fitted.used)
    squares = Variances(np.ones(count), np.zeros(count), np.ones(count))
    floor = max(1e-10 * float(np.median(values)), sample.resolution**2, 1e-300)
    squares.values[sample.rows] = np.maximum(values, floor)
    squares.weights[sample.rows] = weights
    squares.df[sample.rows] = df
    return squares
