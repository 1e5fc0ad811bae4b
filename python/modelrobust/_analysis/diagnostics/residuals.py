"""Residual diagnostics of the training rows."""

import numpy as np

from modelrobust._analysis.diagnostics.options import OPTIONS
from modelrobust._analysis.diagnostics.outliers import OutlierTest
from modelrobust._inference.family_intervals import compute_quantile_residuals
from modelrobust._inference.intervals import Inference
from modelrobust._results.arrays import RowStatus
from modelrobust._types import Flags, Floats


def standardize_residuals(inference: Inference) -> Floats:
    """Each used row's residual over its own standard deviation, or its quantile residual."""
    sample, fractions = inference.sample, inference.residual_variance_fraction
    if sample.family:
        return compute_quantile_residuals(sample).randomized
    std = np.maximum(inference.scale * np.sqrt(fractions / sample.weights), sample.resolution)
    return np.where(fractions > OPTIONS.min_residual_fraction, sample.residuals / std, 0.0)


def find_outliers(inference: Inference) -> tuple[Floats, Flags, float]:
    """Each used row's studentized residual, whether it is an outlier, and the limit for that."""
    if not inference.sample.family:
        test = OutlierTest(inference)
        return test.studentized, test.is_outlier, float(np.median(test.limits))
    # A count is judged at its least extreme, so that no random draw makes an outlier.
    randomized, least_extreme = compute_quantile_residuals(inference.sample)
    roots = np.sqrt(np.maximum(1 - inference.leverage, OPTIONS.min_residual_fraction))
    studentized = randomized + least_extreme * (1 / roots - 1) * (roots > 0.01)
    is_outlier = np.abs(studentized - randomized + least_extreme) > OPTIONS.outlier_limit
    return studentized, is_outlier, OPTIONS.outlier_limit


def compute_diagnostics(inference: Inference) -> dict[str, np.ndarray]:
    """One value per input row. A row that was predicted but not used has no leverage."""
    single, sample = inference.fitted.single, inference.sample
    status, fitted = single.row_status, single.fitted.copy()
    residual = single.response - fitted
    dropped = status == RowStatus.FAR_DROPPED

    standardized = np.full(len(status), np.nan)
    standardized[sample.rows] = standardize_residuals(inference)
    standardized[dropped] = residual[dropped] / max(inference.scale, sample.resolution)
    studentized, outlier = standardized.copy(), dropped.copy()
    studentized[sample.rows], outlier[sample.rows], _ = find_outliers(inference)
    leverage = np.where(status == RowStatus.MISSING, np.nan, 0.0)
    leverage[sample.rows] = inference.leverage
    return {
        "fitted": fitted,
        "residual": residual,
        "standardized": standardized,
        "studentized": studentized,
        "leverage": leverage,
        "weight": inference.fitted.robust_weights.flatten(),
        "outlier": outlier,
    }
