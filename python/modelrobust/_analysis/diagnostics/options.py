"""The thresholds of diagnostics and of the summary."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DiagnosticOptions:
    outlier_limit: float = 3.0  # on |studentized residual|, unless few degrees of freedom raise it
    outlier_probability: float = 0.01  # the raised limit is this two-sided quantile of t
    exclusion_probability: float = (
        0.001  # beyond it, a robust fit's row is not used to judge others
    )
    min_spare_rows: int = 3  # beyond the model's terms, before half of the rest may be excluded
    min_scale_ratio: float = 0.1  # of the deleted scale to a robust fit's
    replicate_limit: float = 2.0  # an outlier differs from its replicates by more standard errors
    max_design_points: int = 64  # with more distinct settings, the data are not treated as a design
    max_term_variables: int = 10  # with more, no omitted term is searched
    max_omitted_terms: int = 4
    max_refit_operations: float = 1e7  # rows times squared terms, for exact deletion
    significance_level: float = 0.05  # of a lack of fit, or of an omitted term
    min_residual_fraction: float = 1e-10  # of the error variance; below it a row is interpolated
    min_residual_df: float = 5  # fewer get a caution
    min_dispersion_ratio: float = 1.25  # a smaller excess hardly changes an interval
    min_leverage: float = 0.2  # a row above this and three times the mean gets a caution
    min_z_score: float = 3.3  # of a correlation that gets a caution: p is about 0.001
    min_autocorrelation: float = 0.1  # a smaller one gets no caution, however significant
    min_variance_correlation: float = 0.15  # the same, between |residual| and a variable
    min_effect_fraction: float = 0.05  # of the smooth's variation, for a variable to be named
    min_smooth_gain: float = 0.03  # relative fall in the residuals' deviation that counts as help
    max_named_rows: int = 10  # in a caution
    max_listed_shrunk_terms: int = 10  # with more, the summary omits a shrunk model's coefficients
    max_listed_outliers: int = 20  # in the summary's table


OPTIONS = DiagnosticOptions()
