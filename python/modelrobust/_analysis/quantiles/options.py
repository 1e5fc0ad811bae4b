"""The tuning constants of `predict_quantiles`. bench/quantiles.py measures their effect."""

from dataclasses import dataclass


@dataclass(frozen=True)
class QuantileOptions:
    min_shape_df: float = 10  # with fewer residual degrees of freedom, the errors are normal
    min_curve_df: float = 20  # with fewer, one distribution serves every x
    max_curve_rows: int = 3072  # the curves use a subsample of this size,
    max_shape_rows: int = 16_384  # and the final shape one of this size
    sampling_fraction: float = 0.01  # both subsamples have at least this fraction of the rows
    max_leverage: float = 0.999  # above it, a row has no leave-one-out error

    min_flexible_leverage: float = 0.1  # the mean above which fitted values depend on their own y

    # A response without negative values keeps its sign if it is this skewed, or if its errors are.
    min_skewness: float = 0.5
    min_log_range: float = 2  # the ratio of the largest y to the least, to try the log scale
    min_log_gain: float = 6  # in deviance, to use it

    # The shape: log dz/dν, where ν is the normal score of the error z.
    score_step: float = 0.25  # the spacing in ν of the order statistics that are smoothed
    min_bin_rows: int = 2
    skew_std: float = 0.4  # the prior standard deviation of the slope in ν
    tail_std: float = 0.5  # that of the coefficient of sqrt(1 + ν²)
    remainder_std: float = 0.25  # that of a Gaussian process, with this length scale in ν:
    remainder_length: float = 1.0
    band_width: float = 0.5  # in standard errors, around the empirical quantile function
    blur: float = 0.06  # of the shape in the scores, as a fraction of the width for |ν| ≤ 1
    max_score: float = 2.3  # rows beyond this |ν| have the influence of a row at it

    # The curves.
    feature_count: int = 4  # the most variables, with the fitted value, that have curves
    knot_count: int = 65
    term_count: int = 16
    term_decay: float = 1.5  # the prior standard deviation of cosine k is k to minus this power
    max_levels: int = 40  # of a factor; rarer levels share the reference value
    # The gain in log marginal likelihood that admits a curve of the spread, location, skew or tail.
    min_gains: tuple[float, ...] = (0.5, 1.5, 1.5, 2.5)
    max_iterations: int = 8  # of Fisher scoring
    selecting_iterations: tuple[int, ...] = (0, 2, 4)  # these select curves and smoothness
    # A step is the largest RMS change in a parameter, in standardised units.
    max_step: float = 0.7
    min_update_step: float = 0.1  # after a smaller step, the information matrix is reused
    tolerance: float = 0.03
    step_size: float = 0.7


OPTIONS = QuantileOptions()
