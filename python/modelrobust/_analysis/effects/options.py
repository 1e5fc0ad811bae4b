"""The sample sizes and thresholds of the decomposition and of its description."""

from dataclasses import dataclass


@dataclass(frozen=True)
class EffectOptions:
    knot_count: int = 33  # quantiles at which the partial dependence is tabulated
    max_subdivisions: int = 4  # of each gap, for a variable with fewer distinct values
    background_rows: tuple[int, int] = (8, 64)  # minimum and maximum, for the partial dependence
    background_predictions: int = 12_000  # the target for all variables together
    sample_rows: int = 1024  # at most, for the intercept and the variances
    pair_rows: int = 192  # at most, for the strength of interactions
    pair_variables: int = 6  # the variables whose pairs are measured
    max_pairs: int = 3
    chunk_size: int = 2**20  # rows times columns in one call to the core
    min_fraction: float = 0.01  # of the variation, for a variable or a pair to be reported
    min_relative_fraction: float = 0.25  # the same, of the mean fraction, if that is smaller
    max_inflation: float = 2.0  # the terms' total variance over the fit's, before a caution
    max_listed_variables: int = 10  # in the summary's table
    shape_tail: float = 0.01  # the fraction of rows at each end that a shape ignores
    shape_points: int = 101
    min_reversal: float = 0.1  # of a term's range, for a turning point to count
    min_trend: float = 0.6  # of a term's range, from end to end, for an overall direction
    min_single_turn_trend: float = 0.8  # the same, for a term with one turning point


OPTIONS = EffectOptions()
