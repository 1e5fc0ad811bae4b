"""The summary's cautions: each names a violated assumption and its remedy."""

from collections.abc import Iterator

import numpy as np
lazy from scipy.special import chdtrc

from modelrobust._analysis.diagnostics.error_structure import check_autocorrelation
from modelrobust._analysis.diagnostics.options import OPTIONS
from modelrobust._analysis.local_smoother import check_selection
from modelrobust._data.table import format_list
from modelrobust._fitting.fit_warnings import SEPARATION_MESSAGE
from modelrobust._inference.family_intervals import get_training_distribution
from modelrobust._inference.intervals import Inference
from modelrobust._results.arrays import RowStatus
from modelrobust._results.curves import STATUS_MESSAGES, CurveStatus, get_curve_status
from modelrobust._results.fit_result import FitResult
from modelrobust._types import Floats, Integers


def generate_cautions(inference: Inference, studentized: Floats) -> Iterator[str]:
    """Yield the cautions, given the used rows' studentized residuals."""
    fitted = inference.fitted
    if status := get_curve_status(fitted).item():
        yield f"The curve's status is {STATUS_MESSAGES[status]!r}."
    if not fitted.single.converged and status < CurveStatus.UNDETERMINED:
        yield "The robust iteration did not converge: the fit may change with more steps."
    if fitted.single.separated:
        yield f"The data show separation: {SEPARATION_MESSAGE}"
    yield from check_selection(fitted)
    terms = [fitted.design.terms[index] for index in np.flatnonzero(fitted.single.aliased)]
    if terms and not inference.sample.is_model_shrunk:
        yield f"Aliased terms were dropped, since other terms determine them: {format_list(terms)}."
    if inference.interval_df < OPTIONS.min_residual_df:
        yield (
            f"Only {inference.residual_df:.1f} degrees of freedom are left for the error, so "
            "intervals are wide and outliers are hard to see."
        )
    for status, action in ((RowStatus.FAR_DROPPED, "left out"), (RowStatus.FAR_KEPT, "still used")):
        if len(rows := np.flatnonzero(fitted.single.row_status == status)):
            yield f"Far from all others in a regressor, and {action}: {_format_rows(fitted, rows)}."
    yield from _check_leverage(inference)
    if inference.sample.family:
        yield from _check_dispersion(inference)
    elif inference.scale > inference.sample.resolution:
        clipped = np.clip(studentized, -OPTIONS.outlier_limit, OPTIONS.outlier_limit)
        yield from check_autocorrelation(inference, clipped)
        yield from _check_heteroscedasticity(inference, np.abs(clipped))


def get_row_labels(fitted: FitResult, rows: Integers) -> list[str]:
    """Each row's index label, or its position where the input had no index."""
    return [str(label) for label in (rows if fitted.index is None else fitted.index[rows])]


def _format_rows(fitted: FitResult, rows: Integers) -> str:
    labels = get_row_labels(fitted, rows[: OPTIONS.max_named_rows])
    more = f" and {len(rows) - len(labels):,} more" if len(rows) > len(labels) else ""
    return f"row{'s' * (len(rows) > 1)} {', '.join(labels)}{more}"


def _check_dispersion(inference: Inference) -> Iterator[str]:
    """Pearson's test of a dispersion that the user fixed."""
    sample, df = inference.sample, inference.residual_df
    if inference.fitted.spec.dispersion is None or inference.interval_df == df or df < 1:
        return
    weights = get_training_distribution(sample).weights * sample.final_weights**2
    squares = weights @ (
        sample.residuals**2 / sample.family.compute_unit_variances(sample.fitted_values)
    )
    ratio = squares / (df * inference.fitted.single.dispersion)
    if (
        ratio > OPTIONS.min_dispersion_ratio
        and chdtrc(df, ratio * df) < OPTIONS.significance_level
        and not np.isin(sample.response, (0, 1)).all()
    ):
        yield (
            f"The residuals' variance is {ratio:.3g} times what the dispersion allows, so the "
            'intervals are too narrow: pass dispersion="auto".'
        )


def _check_leverage(inference: Inference) -> Iterator[str]:
    fitted, sample = inference.fitted, inference.sample
    if not sample.has_model or fitted.spec.loss == "mm":
        return
    # The model's leverage finds remote rows; the fit's says whether they still pull it.
    model_leverage = inference.compute_model_leverage(sample.columns) * sample.working_weights
    is_remote = model_leverage > max(3 * model_leverage.mean(), OPTIONS.min_leverage)
    # The Sherman-Morrison formula gives each row's leverage at a robust weight of 1.
    fractions = sample.final_weights * (1 - inference.leverage)
    leverage = inference.leverage / np.maximum(inference.leverage + fractions, 1e-300)
    high = np.flatnonzero(is_remote & (leverage > OPTIONS.min_leverage))
    if len(high):
        rows = np.flatnonzero(fitted.used)[high[np.argsort(-leverage[high])]]
        yield (
            f"High leverage at {_format_rows(fitted, rows)}. "
            "A wrong value there pulls the fit towards itself and need not show as an outlier"
            + ("." if sample.family else '; compare with loss="mm", which resists that.')
        )


def _check_heteroscedasticity(inference: Inference, magnitudes: Floats) -> Iterator[str]:
    """Test the correlation of |residual| with each numeric variable."""
    magnitudes, variables = magnitudes - magnitudes.mean(), inference.fitted.design.variables
    limit = max(OPTIONS.min_z_score / len(magnitudes) ** 0.5, OPTIONS.min_variance_correlation)
    name = None
    for variable, column in zip(variables, inference.sample.columns, strict=False):
        x = column - column.mean()
        correlation = abs(x @ magnitudes) / (np.linalg.norm(x) * np.linalg.norm(magnitudes) or 1)
        if correlation > limit and not variable.is_factor:
            limit, name = correlation, variable.name
    if name is not None:
        yield (
            f"The spread of the residuals changes with {name}, more than the intervals allow for. "
            "DualModel fits the spread too."
        )
