"""The statuses and parameter intervals of F fits of a nonlinear model with L levels."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from modelrobust._results.fit_result import FitResult
from modelrobust._specification.nonlinear import NonlinearSpec
from modelrobust._types import Floats


class CurveStatus(IntEnum):
    """What the data say about a parameter. From UNDETERMINED on, its interval is unbounded."""

    OK = 0
    AT_BOUND = 1
    EXTRAPOLATED = 2
    UNDETERMINED = 3
    NO_PLATEAU = 4
    FLAT = 5
    NOT_CONVERGED = 6


STATUS_MESSAGES = (
    "ok",
    "at bound: a parameter is at one of its bounds",
    "extrapolated: the data cover less than half of the way to a plateau",
    "undetermined: the data do not determine every parameter",
    "no plateau: the data do not bound an asymptote",
    "flat: the curve does not fit significantly better than a constant",
    "not converged: the search reached its step limit; the optimum may be at infinity",
)


def _get_spec(fitted: FitResult) -> NonlinearSpec:
    if fitted.spec.nonlinear is None:
        raise ValueError("The fit's model is not one of modelrobust.models.")
    return fitted.spec.nonlinear


def get_curve_status(fitted: FitResult) -> NDArray[np.uint8]:
    """The worst status (F,) of any parameter; OK for a linear model."""
    return np.asarray(fitted.state.param_status.max(axis=1, initial=0))


def get_level_status(fitted: FitResult) -> NDArray[np.uint8]:
    """The worst status (F, L) of each level's parameters."""
    status = np.pad(fitted.state.param_status, ((0, 0), (0, 1)))
    return np.asarray(status[:, np.array(_get_spec(fitted).slots)].max(axis=2))


def mask_covariance_root(fitted: FitResult, root: Floats) -> Floats:
    """Give the (first) fit's unbounded parameters an infinite variance, and NaN covariances."""
    unbounded = np.flatnonzero(fitted.state.param_status[0] >= CurveStatus.UNDETERMINED)
    root[unbounded] = 0
    root[unbounded, unbounded] = np.inf
    return root


def constrain_intervals(fitted: FitResult, columns: dict[str, Floats]) -> dict[str, Floats]:
    """Adapt the (first) fit's Wald intervals to the logarithmic, bounded and fixed parameters."""
    spec = fitted.spec.nonlinear
    if spec is None:
        return columns
    estimate, positive = columns["estimate"], spec.is_logarithmic
    for name in ("lower", "upper"):
        limit = np.where(positive, columns[name], np.clip(columns[name], spec.lower, spec.upper))
        with np.errstate(over="ignore"):
            limit[positive] = estimate[positive] * np.exp(limit[positive] / estimate[positive] - 1)
        columns[name] = limit
    for name in ("t", "pvalue"):
        columns[name] = np.where(spec.is_fixed, np.nan, columns[name])
    return columns
