"""What the summary says about random effects and correlated errors."""

from collections.abc import Iterator

import numpy as np

from modelrobust._analysis.diagnostics.options import OPTIONS
from modelrobust._analysis.report import Section
from modelrobust._fitting.run import run_core
from modelrobust._inference.intervals import Inference
from modelrobust._inference.sample import Sample
from modelrobust._results.variance_components import get_effect_variances
from modelrobust._specification.spec import Spec
from modelrobust._types import Floats

MAX_TESTED_ROWS = 1000  # the first rows, to which AR(1) errors in row order are fitted


def build_error_section(inference: Inference) -> Section:
    """The section of a fit with random effects or AR(1) errors."""
    fitted = inference.fitted
    sentences = ["Estimated by REML; intervals use Satterthwaite's degrees of freedom."]
    if inference.sample.is_autocorrelated:
        sentences.append(
            f"The errors are AR(1) along {fitted.design.names[fitted.spec.time_column]}, with "
            f"correlation {fitted.single.autocorrelation:.3g} at the median step."
        )
    variances = [(name, each[0]) for name, each in get_effect_variances(fitted).items()]
    if not variances:
        return Section("Errors", tuple(sentences))
    variances.append(("residual", inference.scale**2))
    rows = ((name, f"{value:.5g}", f"{value**0.5:.4g}") for name, value in variances)
    return Section("Errors", tuple(sentences), (("source", "variance", "std. deviation"), *rows))


def check_autocorrelation(inference: Inference, residuals: Floats) -> Iterator[str]:
    """Yield a caution if the errors of successive rows are correlated and the fit ignores it."""
    sample = inference.sample
    if sample.is_autocorrelated:
        return
    # One-sided, since fitting biases the correlation downwards.
    correlation = _compute_lag_correlation(residuals)
    limit = max(OPTIONS.min_z_score / len(residuals) ** 0.5, OPTIONS.min_autocorrelation)
    # A smooth that changes slowly from row to row can have absorbed correlated errors.
    if (
        sample.mixing > 0
        and _compute_lag_correlation(sample.model_residuals - sample.residuals) > 0.5
    ):
        correlation = max(correlation, _estimate_row_autocorrelation(sample))
    if correlation > limit:
        alternative = "" if sample.has_smooth else ", or a trend that the model misses"
        yield (
            f"Residuals of successive rows are correlated ({correlation:.2f}). With correlated "
            f"errors{alternative}, the intervals are too narrow: name the column that orders the "
            "rows in autocorrelation."
        )


def _compute_lag_correlation(values: Floats) -> float:
    return float(values[1:] @ values[:-1] / (values @ values or 1.0))


def _estimate_row_autocorrelation(sample: Sample) -> float:
    """φ in row order, estimated jointly with a smooth; 0 if the test rejects AR(1) errors."""
    spec, rows = sample.fitted.spec, slice(MAX_TESTED_ROWS)
    columns = [column[rows] for column in sample.columns]
    columns.append(np.arange(len(columns[0]), dtype=np.float64))
    # The fixed local smooth is only a cheap result for when the test rejects.
    spec = Spec(
        powers=np.zeros((1, len(columns)), np.int64),
        smooth_columns=spec.smooth_columns,
        screened_columns=(),
        hatlink=False,
        loss=spec.loss,
        tuning_constant=spec.tuning_constant,
        scale_rule=spec.scale_rule,
        degree=0,
        kernel="gaussian",
        span=None,
        bandwidth=(1.0,) * len(spec.smooth_columns),
        shared_bandwidth=False,
        mixing=1.0,
        passes=1,
        criterion="auto",
        smooth_tol=spec.smooth_tol,
        autocorrelation="tested",
        time_column=len(columns) - 1,
    )
    response, weights = sample.model_residuals[rows], sample.weights[rows]
    state = run_core(spec, columns, [response], weights, n_jobs=1, progress=False)
    return float(np.nan_to_num(state.autocorrelation[0]))
