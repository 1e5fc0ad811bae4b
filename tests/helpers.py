"""Test data, and adapters that run one test through both `fit` and `fit_many`."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import modelrobust as mr

ESTIMATORS = [mr.ORMRR, mr.MRR, mr.Hatlink, mr.LocalRegression, mr.LinearModel]
MODEL_ESTIMATORS = [each for each in ESTIMATORS if each is not mr.LocalRegression]


def make_regression_data(row_count=60, seed=0):
    """Two regressors and a response with curvature that a quadratic misses."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.uniform(0, 10, row_count), "b": rng.uniform(-3, 3, row_count)})
    y = X.a + 0.5 * X.b**2 + 2 * np.sin(X.a) + rng.normal(0, 0.2, row_count)
    return X, y.rename("y")


def make_estimator(kind, **parameters):
    """An estimator with those of the parameters that it has."""
    known = kind().get_params()
    return kind(**{name: value for name, value in parameters.items() if name in known})


def assert_close(actual, expected, tolerance=1e-7):
    expected = np.asarray(expected)
    assert np.isfinite(expected).any()
    np.testing.assert_allclose(actual, expected, 0, tolerance * np.nanmax(np.abs(expected)))


@dataclass
class FitAdapter:
    """One estimator, fitted by `fit` or as the only group of `fit_many`."""

    kind: type
    is_batch: bool

    def fit(self, X, y, sample_weight=None, **parameters):
        estimator = make_estimator(self.kind, **parameters)
        if not self.is_batch:
            return estimator.fit(X, y, sample_weight)
        return mr.fit_many(estimator, X, y, np.zeros(len(y), int), sample_weight)

    def predict(self, fit, X):
        return fit.predict(X, 0) if self.is_batch else fit.predict(X)

    def get_single_fit(self, fit):
        return fit[0] if self.is_batch else fit

    def assert_fails(self, message, X, y, sample_weight=None, **parameters):
        """Invalid values are an error of `fit`, and a status of `fit_many`."""
        if not self.is_batch:
            with pytest.raises(ValueError, match=message):
                self.fit(X, y, sample_weight, **parameters)
            return
        with pytest.warns(mr.ModelRobustWarning, match="1 of 1 fits failed"):
            fits = self.fit(X, y, sample_weight, **parameters)
        assert fits.table().status.str.contains(message).all()
        assert np.isnan(fits.fitted_).all()


def parametrize_adapters(kinds):
    adapters = [FitAdapter(kind, is_batch) for kind in kinds for is_batch in (False, True)]
    names = [f"{adapter.kind.__name__}{'-many' * adapter.is_batch}" for adapter in adapters]
    return pytest.mark.parametrize("adapter", adapters, ids=names)


all_adapters = parametrize_adapters(ESTIMATORS)
model_adapters = parametrize_adapters(MODEL_ESTIMATORS)
all_estimators = pytest.mark.parametrize("kind", ESTIMATORS)
