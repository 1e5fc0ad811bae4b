"""The kernel's weights, on their own."""

from typing import Any

import numpy as np

from modelrobust import _core
from modelrobust._data.table import as_table
from modelrobust._data.variable import infer_variable
from modelrobust._formula.encoder import FeatureEncoder
from modelrobust._specification.plan import broadcast_bandwidth
from modelrobust._specification.settings import KERNELS, check_bandwidth, check_choice
from modelrobust._types import Floats
from modelrobust._warnings import warn

MAX_WEIGHTS = 400_000_000  # 3.2 GB


def kernel_weights(X: Any, at: Any, bandwidth: Any, *, kernel: str = "gaussian") -> Floats:
    """Compute the normalised kernel weights of the rows of X at each target.

    Parameters
    ----------
    X : array or table of shape (n_samples, n_features)
        As in a fit, each variable is scaled to [0, 1] by its range here.
    at : array or table of shape (n_targets, n_features)
        The targets.
    bandwidth : float, or a float per variable
        As a fraction of each variable's range.
    kernel : {"gaussian", "uniform", "epanechnikov", "quartic", "tricube"}, default "gaussian"

    Returns
    -------
    ndarray of shape (n_targets, n_samples)
        Each row sums to 1. A row of X with a missing value has weight 0, and a target with one
        gives NaN.
    """
    check_choice("kernel", kernel, KERNELS)
    table = as_table(X)
    table.check_distinct_names("X")
    inferred = [infer_variable(name, table.column(k), False) for k, name in enumerate(table.names)]
    encoder = FeatureEncoder(
        table.names, table.named, tuple(each for each, _ in inferred), (), (), None
    )
    for variable in encoder.variables:
        if variable.is_factor:
            raise ValueError(f"Column {variable.name!r} is a factor, which has no distances.")
    checked = check_bandwidth(bandwidth, "a positive number, or one per variable")
    bandwidths = np.array(broadcast_bandwidth(checked, encoder.names))
    points = _stack_columns(encoder, [numbers for _, numbers in inferred])
    targets = _stack_columns(encoder, encoder.read(as_table(at, "at")))
    if len(points) * len(targets) > MAX_WEIGHTS:
        raise ValueError(
            f"{len(targets):,} targets by {len(points):,} rows is past the limit of "
            f"{MAX_WEIGHTS:,} weights: ask for fewer targets at a time."
        )
    complete_rows, complete_targets = ~np.isnan(points).any(axis=1), ~np.isnan(targets).any(axis=1)
    if not complete_rows.any():
        raise ValueError("X has no complete rows, so there is nothing to weight.")
    if missing_count := np.count_nonzero(~complete_rows):
        warn(f"{missing_count:,} of {len(points):,} rows of X have a missing value and weight 0.")
    lower, extent = points[complete_rows].min(axis=0), np.ptp(points[complete_rows], axis=0)
    extent[extent == 0] = np.inf  # a constant column adds no distance
    scaled = (
        (points[complete_rows] - lower) / extent,
        (targets[complete_targets] - lower) / extent,
    )
    dense = _core.kernel_weights(*scaled, bandwidths, kernel)
    if complete_rows.all() and complete_targets.all():
        return dense
    weights = np.zeros((len(targets), len(points)))
    weights[~complete_targets] = np.nan
    weights[np.ix_(complete_targets, complete_rows)] = dense
    return weights


def _stack_columns(encoder: FeatureEncoder, columns: list[Floats]) -> Floats:
    if not columns:
        raise ValueError("X has no columns.")
    encoder.check_no_infinity(columns)
    return np.column_stack(columns)
