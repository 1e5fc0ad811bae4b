"""The call into the core, and the single fit around it."""

from functools import lru_cache
from typing import Any

import numpy as np

from modelrobust import _core
from modelrobust._data.table import as_table
from modelrobust._data.vectors import as_vector_table, read_single_column, read_weights
from modelrobust._fitting.progress import ProgressBar
from modelrobust._results.arrays import BatchFitArrays
from modelrobust._results.fit_result import FitResult, constrain_fitted_values
from modelrobust._specification.plan import (
    build_plan,
    check_model_matrix_size,
    get_quadratic_min_rows,
    select_automatic_model,
)
from modelrobust._specification.settings import Settings
from modelrobust._specification.spec import Spec
from modelrobust._specification.training import TrainingColumns, read_training
from modelrobust._threads import resolve_thread_count
from modelrobust._types import Floats, Integers

_cached_plan = lru_cache(maxsize=32)(build_plan)


def run_core(
    spec: Spec,
    columns: list[Floats],
    responses: list[Floats],
    weights: Floats | None,
    *,
    groups: Integers | None = None,
    fit_count: int = 1,
    n_jobs: int | None,
    progress: str | bool,
) -> BatchFitArrays:
    bar = ProgressBar(automatic=progress == "auto") if progress else None
    fields = None
    try:
        thread_count = resolve_thread_count(n_jobs)
        fields = _core.fit(spec, columns, responses, weights, groups, fit_count, thread_count, bar)
    finally:
        if bar:
            bar.close(finished=fields is not None)
    return BatchFitArrays(**fields)


def fit_one(settings: Settings, X: Any, y: Any, sample_weight: Any) -> FitResult:
    """Fit one response, or raise the reason why that cannot be done."""
    table, response = as_table(X), as_vector_table(y, "y")
    weights, index = read_weights(sample_weight, {"X": table, "y": response})
    training = read_training(settings, table, [read_single_column(response, "y")], weights)
    model = _select_model(settings, training) if settings.model == "auto" else settings.model
    # Levels stay out of the cache, which would take 1 for True, and keep users' data alive.
    planner = build_plan if any(each.levels for each in training.variables) else _cached_plan
    design, spec = planner(settings, model, table.names, table.named, training.variables)
    check_model_matrix_size(design, table.row_count)
    columns = design.expand(training.numbers)
    n_jobs, progress = settings.n_jobs, settings.progress
    state = run_core(spec, columns, training.responses, weights, n_jobs=n_jobs, progress=progress)
    name = response.names[0] if response.named else "y"
    fitted = FitResult(design, spec, state, index, name, n_jobs)
    fitted.require_success()
    return constrain_fitted_values(fitted)


def refit(
    fitted: FitResult,
    *,
    spec: Spec | None = None,
    response: Floats | None = None,
    weights: Floats | None = None,
) -> FitResult:
    """A single fit of the same rows again, with the given arguments replacing the fit's own."""
    single, spec = fitted.single, spec or fitted.spec
    responses = [single.response if response is None else response]
    if weights is None:
        weights = single.sample_weight
    columns = list(single.columns)
    state = run_core(spec, columns, responses, weights, n_jobs=fitted.n_jobs, progress=False)
    result = FitResult(
        fitted.design, spec, state, fitted.index, fitted.response_name, fitted.n_jobs
    )
    result.require_success()
    return constrain_fitted_values(result)


def _select_model(settings: Settings, training: TrainingColumns) -> str:
    """Count usable rows, but only among the first few if those already decide the model."""
    required_rows = get_quadratic_min_rows(settings, training.variables)
    if len(training.responses[0]) < required_rows:
        return "linear"
    row_count = np.count_nonzero(training.get_usable_mask(4 * int(required_rows)))
    if row_count < required_rows:
        row_count = np.count_nonzero(training.get_usable_mask())
    return select_automatic_model(settings, training.variables, float(row_count))
