"""Warnings about the rows and terms that a successful fit left out, convergence and constraints."""

from collections.abc import Iterator

import numpy as np

from modelrobust._data.table import format_list
from modelrobust._results.arrays import FitStatus, RowStatus
from modelrobust._results.curves import STATUS_MESSAGES, CurveStatus, get_curve_status
from modelrobust._results.fit_result import FitResult
from modelrobust._results.grids import list_used_rows
from modelrobust._results.monotone import MonotoneFits
from modelrobust._types import Flags, Floats, Integers
from modelrobust._warnings import warn

MIN_REVERSAL_F = 25  # the squared change by a reversed constraint, over the error variance
SEPARATION_MESSAGE = (
    "in some region y is always at an end of its range, so the likelihood has no finite maximum. "
    "A penalty keeps the estimates finite, and their size depends on it."
)
_FAR_ROW_ADVICE = {
    RowStatus.FAR_DROPPED: "which the robust fit left out. Correct it if it is mistyped, or "
    "transform the column if it is right.",
    RowStatus.FAR_KEPT: "which dominates the fit. Correct it if it is mistyped, or leave it out.",
}


def emit_fit_warnings(fitted: FitResult) -> None:
    """Issue one warning of each kind, however many fits there are."""
    for message in generate_fit_warnings(fitted):
        warn(message)


def generate_fit_warnings(fitted: FitResult) -> Iterator[str]:
    """Yield the messages of `emit_fit_warnings`."""
    state = fitted.state
    if np.count_nonzero(state.row_status):
        yield from generate_row_warnings(fitted)
    if np.count_nonzero(state.aliased):
        aliased = state.aliased & (state.status == FitStatus.OK)[:, None]
        if fitted.spec.shrinks_terms:  # the user named the columns, but not their products
            aliased &= np.isin(fitted.design.terms, fitted.design.names)
        if names := [fitted.design.terms[term] for term in np.flatnonzero(aliased.any(axis=0))]:
            yield (
                f"Terms aliased with others were dropped{_format_fit_count(aliased.any(axis=1))}: "
                f"{format_list(names, 20)}. "
                "Their coefficients are 0, and the fitted values are unchanged."
            )
    if np.count_nonzero(state.separated):
        yield f"The data show separation{_format_fit_count(state.separated)}: {SEPARATION_MESSAGE}"
    if fitted.spec.nonlinear:
        yield from generate_curve_warnings(fitted)
    if fitted.spec.monotone:
        yield from generate_monotone_warnings(fitted)
    if np.count_nonzero(state.converged) < len(state.converged):
        stopped = ~state.converged & (state.status == FitStatus.OK)
        stopped &= get_curve_status(fitted) < CurveStatus.UNDETERMINED
        if stopped.any():
            yield f"The robust iteration stopped before it converged{_format_fit_count(stopped)}."


def generate_curve_warnings(fitted: FitResult) -> Iterator[str]:
    """Yield the message about nonlinear fits that have a parameter without a finite interval."""
    state = fitted.state
    unbounded = state.param_status >= CurveStatus.UNDETERMINED
    if len(state.status) > 1 and unbounded.any():
        yield (
            f"The data do not determine the curve{_format_fit_count(unbounded.any(axis=1))}: "
            "the status column of table() says why."
        )
    elif unbounded.any():
        names = [fitted.design.terms[term] for term in np.flatnonzero(unbounded[0])]
        yield (
            f"The fit's status is {STATUS_MESSAGES[state.param_status.max()]!r}, so the "
            f"intervals of {format_list(names, 20)} are unbounded."
        )


def generate_monotone_warnings(fitted: FitResult) -> Iterator[str]:
    """Yield a message for each `monotone` direction that the data clearly contradict."""
    if not isinstance(fitted.fits, MonotoneFits):
        return
    state, predict = fitted.state, fitted.fits.predict_unconstrained
    fits, rows = list_used_rows(state)
    entries, fit_count = (0 if state.groups.size else fits, rows), len(state.status)
    weights = state.weights[rows] if state.weights.size else 1.0

    def sum_by_fit(values: Floats) -> Floats:
        return np.asarray(np.bincount(fits, weights * values, fit_count), np.float64)

    numbers = state.columns[: len(fitted.design.variables), rows]
    unconstrained = predict(numbers, fits, fitted.threads)
    change_squares = sum_by_fit((state.fitted[entries] - unconstrained) ** 2)
    residual_squares = sum_by_fit((state.response[entries] - unconstrained) ** 2)
    residual_df = np.bincount(fits, minlength=fit_count) - fitted.edf_and_scale[0]
    is_changed = change_squares * residual_df > MIN_REVERSAL_F * residual_squares
    for column, sign in fitted.spec.monotone if is_changed.any() else ():
        totals = []
        for ends in (state.lower, state.upper):
            points = numbers.copy()
            points[column] = ends[fits, column]
            totals.append(sum_by_fit(predict(points, fits, fitted.threads)))
        if (is_reversed := is_changed & (sign * (totals[1] - totals[0]) < 0)).any():
            given, observed = ("increasing", "decreasing")[::sign]
            yield (
                f"monotone is {given!r} for {fitted.design.names[column]!r}, but the unconstrained "
                f"curve is {observed} overall{_format_fit_count(is_reversed)}, so the constraint "
                "makes it constant over much or all of its range. Check the direction."
            )


def _format_fit_count(fits: Flags) -> str:
    return f" in {np.count_nonzero(fits):,} of {len(fits):,} fits" if len(fits) > 1 else ""


def generate_row_warnings(fitted: FitResult) -> Iterator[str]:
    """Yield the messages about rows with a missing or a far value."""
    state = fitted.state
    succeeded = state.status == FitStatus.OK  # a failed fit is reported by its status
    reported = np.append(succeeded, True)[state.groups] if state.groups.size else succeeded[:, None]
    if state.weights.size:
        reported = reported & (state.weights != 0)

    def find_rows(status: RowStatus) -> Integers:
        return np.flatnonzero(((state.row_status == status) & reported).any(axis=0))

    if missing_count := len(find_rows(RowStatus.MISSING)):
        yield (
            f"{missing_count:,} of {state.row_status.shape[1]:,} rows have a missing value and "
            f"were left out.{fitted.describe_missing_values()}"
        )
    for status, advice in _FAR_ROW_ADVICE.items():
        if len(rows := find_rows(status)):
            labels = format_list((rows if fitted.index is None else fitted.index[rows]).tolist())
            noun = "rows" if len(rows) > 1 else "row"
            yield f"X has a value very far from all the others in {noun} {labels}, {advice}"
