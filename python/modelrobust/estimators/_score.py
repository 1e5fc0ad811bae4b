"""R², which every estimator reports as its score."""

from typing import Any

import numpy as np
lazy from sklearn.metrics import r2_score

from modelrobust._data.table import as_table
from modelrobust._data.vectors import as_vector_table, read_single_column, read_weights
from modelrobust._warnings import warn


def compute_r_squared(estimator: Any, X: Any, y: Any, sample_weight: Any) -> float:
    """The weighted R² of the estimator's predictions, over the complete rows."""
    table = as_vector_table(y, "y")
    weights, _ = read_weights(sample_weight, {"X": as_table(X), "y": table})
    if weights is None:
        weights = np.ones(table.row_count)
    if np.any(weights < 0):
        raise ValueError("sample_weight holds a negative weight: use 0 or more.")
    rows = np.array([read_single_column(table, "y"), estimator.predict(X), weights])
    incomplete = np.isnan(rows).any(axis=0)
    if incomplete.all():
        raise ValueError("There are no complete rows to score: each has a missing value.")
    if missing_count := np.count_nonzero(incomplete & (weights != 0)):
        warn(
            f"{missing_count:,} of {table.row_count:,} rows have a missing value "
            "and were not scored."
        )
    response, prediction, weights = rows[:, ~incomplete]
    return float(r2_score(response, prediction, sample_weight=weights))
