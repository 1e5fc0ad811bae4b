"""The Python peers. Each takes one draw and gives the call that is timed."""

from typing import Any

import numpy as np
from implementations import Fit
from workloads import make_weights

CV_SPANS = [0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0]


def fastloess(X: np.ndarray, y: np.ndarray, **options: Any) -> Fit:
    from fastloess import Loess

    flat = X.ravel()
    options |= {"dimensions": X.shape[1], "parallel": False, "boundary_policy": "noboundary"}
    return lambda: Loess(**options).fit(flat, y).y


def fastloess_cv(X: np.ndarray, y: np.ndarray, iterations: int) -> Fit:
    search = {"fractions": CV_SPANS, "method": "kfold", "k": 5}
    return fastloess(X, y, iterations=iterations, cv=search, seed=0)


def scikit_misc(X: np.ndarray, y: np.ndarray, **options: Any) -> Fit:
    from skmisc.loess import loess

    # Version 0.5.3 reads the buffer by columns whatever its layout, and is silently wrong without.
    column_major = X.T.copy().reshape(X.shape)
    options |= {"degree": 1, "normalize": False, "trace_hat": "approximate"}

    def fit() -> np.ndarray:
        model = loess(column_major, y, **options)
        model.fit()
        return np.array(model.outputs.fitted_values)  # a copy: the model owns the buffer

    return fit


def fastlpr(X: np.ndarray, y: np.ndarray, bandwidth: float) -> Fit:
    from fastlpr import cv_fastlpr

    # Its bandwidth is the Gaussian's standard deviation on standardised columns.
    # Given one bandwidth, version 1.0.1 returns zeros.
    h = bandwidth / np.sqrt(2) / X.std(axis=0)
    nodes = [64, 64] if X.shape[1] == 2 else [32, 32, 32]
    options = {"order": 1, "calc_dof": False, "accuracy": 0, "N": nodes}
    return lambda: np.ravel(cv_fastlpr(X, y, np.array([h, 1.01 * h]), dict(options)).yhat)


def lstsq(X: np.ndarray, y: np.ndarray) -> Fit:
    terms = np.asfortranarray(np.column_stack([np.ones(len(y)), X]))
    root = np.sqrt(make_weights(len(y)))
    return lambda: terms @ np.linalg.lstsq(terms * root[:, None], y * root, rcond=None)[0]


def statsmodels_then_fastloess(X: np.ndarray, y: np.ndarray, span: float) -> Fit:
    """ORMRR by hand: Huber's regression on a quadratic, then a robust loess of its residuals."""
    from statsmodels.robust.robust_linear_model import RLM

    terms = np.column_stack([np.ones(len(y)), X, X.prod(axis=1), X**2])

    def fit() -> np.ndarray:
        model = terms @ RLM(y, terms).fit().params
        return model + fastloess(X, y - model, fraction=span, iterations=4)()

    return fit
