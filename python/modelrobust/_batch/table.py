"""A row per fit: its status, selected hyperparameters and coefficients."""

from typing import Any

import numpy as np
import pandas as pd

from modelrobust._results.arrays import is_used
from modelrobust._results.curves import STATUS_MESSAGES, get_curve_status
from modelrobust._results.failures import format_failure
from modelrobust._results.family import compute_dispersions
from modelrobust._results.fit_result import FitResult
from modelrobust._results.variance_components import get_effect_variances
from modelrobust._types import Integers


def make_results_table(
    fitted: FitResult, keys: pd.Index, reserved_names: tuple[Any, ...] = ()
) -> pd.DataFrame:
    """A coefficient is named for its term, with "params_" in front if that name is taken."""
    state, design = fitted.state, fitted.design
    failed = state.status != 0
    status = np.array(STATUS_MESSAGES, dtype=object)[get_curve_status(fitted)]
    for fit in np.flatnonzero(failed):
        status[fit] = format_failure(design, state.status[fit], state.status_detail[fit])
    edf, scale = fitted.edf_and_scale
    columns: dict[str, Any] = {
        "status": status,
        "rows": np.where(failed, 0, _count_used_rows(fitted)),
        "converged": state.converged & ~failed,
        "edf": edf,
        "scale": scale,
    }
    if fitted.spec.family not in ("auto", "gaussian"):
        columns |= {"dispersion": compute_dispersions(fitted), "separated": state.separated}
    if fitted.smooth_names:
        columns |= {"mixing": state.mixing, "passes": np.where(failed, np.nan, state.passes)}
    for name, bandwidth in zip(fitted.smooth_names, state.bandwidth.T, strict=True):
        columns[f"bandwidth_{name}"] = bandwidth
    if fitted.spec.autocorrelation != "none":
        columns["autocorrelation"] = state.autocorrelation
    columns |= {f"variance_{name}": each for name, each in get_effect_variances(fitted).items()}
    for term, estimates in zip(design.terms, state.params.T, strict=True):
        while term in columns or term in reserved_names:
            term = f"params_{term}"
        columns[term] = estimates
    return pd.DataFrame(columns, index=keys, copy=True)


def _count_used_rows(fitted: FitResult) -> Integers:
    state = fitted.state
    used = is_used(state.row_status)
    if not state.groups.size:
        return np.asarray(used.sum(axis=1))
    return np.bincount(state.groups[used[0]] + 1, minlength=len(state.status) + 1)[1:]
