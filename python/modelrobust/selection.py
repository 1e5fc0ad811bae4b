"""The criteria that select a smoother's bandwidths (or length scales) and the mixing λ."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from modelrobust._analysis.local_smoother import profile_criterion
from modelrobust._results.fit_result import FitResult, get_fit_result
from modelrobust._specification.plan import broadcast_bandwidth
from modelrobust._specification.settings import check_bandwidth
from modelrobust._types import Floats

__all__ = ["criterion_value", "profile"]

_DEFAULT_BANDWIDTHS = np.geomspace(0.02, 5, 25)
_DEFAULT_MIXINGS = np.linspace(0, 1, 11)


def criterion_value(fit: Any, criterion: str) -> float:
    """Evaluate a selection criterion at a fit's own settings.

    Parameters
    ----------
    fit : fitted estimator
    criterion : {"press", "press*", "press**", "gcv", "aicc", "auto"}

    Returns
    -------
    float
        The criterion's value; smaller is better.
    """
    result = get_fit_result(fit)
    result.require_success()
    bandwidths, mixings = result.single.bandwidth[None], np.array([result.single.mixing])
    return profile_criterion(result, criterion, bandwidths, mixings).item()


def profile(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    bandwidths: Any = None,
    mixings: Any = None,
    sample_weight: Any = None,
) -> pd.DataFrame:
    """Evaluate the estimator's criterion for each pair of a bandwidth and a mixing λ.

    Parameters
    ----------
    estimator : estimator with a smooth
        A copy is fitted once; its passes and robust weights then stay fixed.
    X, y : array-like or table
        The training data, as for `fit`.
    bandwidths : sequence, optional
        Each is one number, or one per smoothing variable. The default is 25 values from 0.02 to 5.
    mixings : sequence of float, optional
        Values from 0 to 1. The default is 0, 0.1, ..., 1.
    sample_weight : array-like of shape (n_rows,), optional
        As for `fit`.

    Returns
    -------
    pandas.DataFrame
        The columns `bandwidth` (or `bandwidth_<name>` for each variable), `mixing` and `value`.
    """
    fitted = get_fit_result(clone(estimator).fit(X, y, sample_weight))
    if not fitted.smooth_names:
        raise TypeError(f"{type(estimator).__name__} has no smooth, so nothing to select.")
    grid, lambdas = _resolve_bandwidths(fitted, bandwidths), _resolve_mixings(fitted, mixings)
    values = profile_criterion(fitted, fitted.spec.criterion, grid, lambdas)
    is_shared = bandwidths is None or all(np.ndim(value) == 0 for value in _to_list(bandwidths))
    names = ["bandwidth"] if is_shared else [f"bandwidth_{name}" for name in fitted.smooth_names]
    table = dict(zip(names, np.repeat(grid, len(lambdas), axis=0).T, strict=False))
    return pd.DataFrame({**table, "mixing": np.tile(lambdas, len(values)), "value": values.ravel()})


def _to_list(values: Any) -> list[Any]:
    return list(values) if np.iterable(values) and not isinstance(values, str) else [values]


def _resolve_bandwidths(fitted: FitResult, bandwidths: Any) -> Floats:
    if fitted.spec.span is not None:
        if bandwidths is not None:
            raise ValueError("The estimator has a span, so bandwidths must be None.")
        return fitted.single.bandwidth[None]
    given = _to_list(_DEFAULT_BANDWIDTHS if bandwidths is None else bandwidths)
    if not given:
        raise ValueError("bandwidths is empty: give at least one, or None for the default grid.")
    checked = [check_bandwidth(value, "a positive number, or one per variable") for value in given]
    return np.array([broadcast_bandwidth(value, fitted.smooth_names) for value in checked])


def _resolve_mixings(fitted: FitResult, mixings: Any) -> Floats:
    if not fitted.design.terms:
        if mixings is not None:
            raise ValueError("The estimator has no model to mix with: mixings must be None.")
        return np.array([fitted.single.mixing])
    lambdas = np.array(_to_list(_DEFAULT_MIXINGS if mixings is None else mixings), dtype=np.float64)
    if not (lambdas.ndim == 1 and lambdas.size and np.all((lambdas >= 0) & (lambdas <= 1))):
        raise ValueError(f"mixings must be numbers from 0 to 1, not {mixings!r}.")
    return lambdas
