"""`fit_many`: read the table once, and run the loop over groups in the core."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from modelrobust._batch.keys import encode_keys, make_key_table
from modelrobust._batch.result import ManyFits
from modelrobust._data.column import factorize
from modelrobust._data.table import Table, as_table
from modelrobust._data.vectors import (
    as_vector_table,
    read_numeric_column,
    read_single_column,
    read_weights,
)
from modelrobust._fitting.fit_warnings import emit_fit_warnings
from modelrobust._fitting.run import run_core
from modelrobust._formula.terms import get_formula
from modelrobust._results.fit_result import FitResult, constrain_fitted_values
from modelrobust._specification.plan import (
    build_plan,
    check_model_matrix_size,
    select_automatic_model,
)
from modelrobust._specification.settings import Settings
from modelrobust._specification.training import TrainingColumns, read_training
from modelrobust._types import Integers
from modelrobust._warnings import warn
from modelrobust.estimators._base import Estimator


def fit_many(
    estimator: Estimator, X: Any, y: Any, groups: Any = None, sample_weight: Any = None
) -> ManyFits:
    """Fit a copy of `estimator` to each group of rows, or to each column of a 2-D `y`.

    Parameters
    ----------
    estimator : ORMRR, MRR, Hatlink, LocalRegression or LinearModel
        The estimator to copy. model="auto" is resolved once, for the median group size, so that
        coefficients are comparable.
    X : array or table of shape (n, d)
        The regressors.
    y : array or table of shape (n,), or (n, m) without `groups`
        The response, or a column per response.
    groups : array, table, str or list of str, optional
        Each row's key, in one column or several, or the names of those columns of `X`.
    sample_weight : array of shape (n,), optional
        Relative precisions.

    Returns
    -------
    ManyFits
        The fits by key. A failed fit does not stop the others: `table()` gives its `status`.
    """
    settings = get_settings(estimator)
    table, response = as_table(X), as_vector_table(y, "y")
    codes: Integers | None = None
    if groups is None:
        weights, index = read_weights(sample_weight, {"X": table, "y": response})
        keys = _get_response_keys(y, response)
        responses = [read_numeric_column(response, position, "y") for position in range(len(keys))]
    else:
        columns = make_key_table(groups, table)
        arguments = {"X": table, "y": response, "groups": columns}
        weights, index = read_weights(sample_weight, arguments)
        if len(response.names) != 1:
            raise ValueError("With groups, y must be one column: call fit_many for each response.")
        codes, keys = encode_keys(columns)
        responses = [read_single_column(response, "y")]
        table = _drop_key_columns(settings, table, columns)
    level_weights = weights
    if codes is not None and (codes < 0).any():  # rows without a key contribute no factor levels
        level_weights = np.where(codes < 0, 0.0, 1.0 if weights is None else weights)
    training = read_training(settings, table, responses, level_weights)._replace(weights=weights)
    if not len(keys):
        raise ValueError("Every key in groups is missing, so there is nothing to fit.")
    estimator = clone(estimator)
    model = settings.model
    if model == "auto":
        row_count = _count_median_rows(training, codes)
        model = select_automatic_model(settings, training.variables, row_count)
    name = response.names[0] if response.named else "y"
    fitted = fit_batch(
        estimator, model, table._replace(row_labels=index), training, codes, len(keys), name
    )
    emit_fit_warnings(fitted)
    if failed := np.count_nonzero(fitted.state.status):
        warn(f"{failed:,} of {len(keys):,} fits failed: the status column of table() says why.")
    return ManyFits(estimator, fitted, keys)


def get_settings(estimator: Estimator) -> Settings:
    if not isinstance(estimator, Estimator):
        raise TypeError(
            "estimator must be an instance of ORMRR, MRR, Hatlink, LocalRegression or LinearModel, "
            f"such as ORMRR(), not {estimator!r}."
        )
    return estimator._settings()


def fit_batch(
    estimator: Estimator,
    model: Any,
    table: Table,
    training: TrainingColumns,
    codes: Integers | None,
    fit_count: int,
    response_name: str,
) -> FitResult:
    """Run all the fits of an estimator. `model` is its own, with "auto" resolved."""
    settings = estimator._settings()
    design, spec = build_plan(settings, model, table.names, table.named, training.variables)
    check_model_matrix_size(
        design, table.row_count if codes is None else int(np.bincount(codes + 1).max())
    )
    state = run_core(
        spec,
        design.expand(training.numbers),
        training.responses,
        training.weights,
        groups=codes,
        fit_count=fit_count,
        n_jobs=settings.n_jobs,
        progress=settings.progress,
    )
    fitted = FitResult(design, spec, state, table.row_labels, response_name, settings.n_jobs)
    return constrain_fitted_values(fitted)


def compute_median_size(sizes: Integers, counts: Integers | None = None) -> float:
    """The lower median of the sizes above 0, each of which occurs `counts` times."""
    positive_sizes = np.sort(np.repeat(sizes, 1 if counts is None else counts))
    positive_sizes = positive_sizes[positive_sizes > 0]
    return float(positive_sizes[(len(positive_sizes) - 1) // 2]) if positive_sizes.size else 0.0


def _count_median_rows(training: TrainingColumns, codes: Integers | None) -> float:
    """The usable rows of the median fit."""
    if codes is not None:
        return compute_median_size(np.bincount(codes[training.get_usable_mask() & (codes >= 0)]))
    complete = training._replace(responses=[np.zeros(len(training.numbers[0]))]).get_usable_mask()
    sizes = [np.count_nonzero(complete & ~np.isnan(each)) for each in training.responses]
    return compute_median_size(np.array(sizes))


def _get_response_keys(y: Any, response: Table) -> pd.Index:
    if response.is_1d or not response.names:
        raise ValueError("fit_many needs groups, or a y with a column per response.")
    response.check_distinct_names("y")
    if isinstance(y, pd.DataFrame):
        return y.columns
    return pd.Index(response.names) if response.named else pd.RangeIndex(len(response.names))


def _drop_key_columns(settings: Settings, table: Table, keys: Table) -> Table:
    """Drop the columns of X that are the key itself, and so constant within each group."""
    if not (table.named and keys.named) or get_formula(settings.model):
        return table

    def is_key(position: int) -> bool:
        name = table.names[position]
        if name not in keys.names:
            return False
        x_column, key_column = table.column(position), keys.column(keys.names.index(name))
        if len(x_column) > 10_000:  # enough to tell the key from a column that only shares its name
            step = len(x_column) // 10_000
            x_column, key_column = x_column[::step], key_column[::step]
        return np.array_equal(factorize(x_column, name)[0], factorize(key_column, name)[0])

    return table.select([position for position in range(len(table.names)) if not is_key(position)])
