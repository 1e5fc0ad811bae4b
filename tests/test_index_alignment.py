"""Indexes that differ are an error, unless scikit-learn's own tools made them differ."""

import numpy as np
import pytest
import sklearn
from helpers import assert_close, make_regression_data
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    cross_val_score,
    permutation_test_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import modelrobust as mr


def make_shuffled_data():
    X, y = make_regression_data()
    order = np.random.default_rng(0).permutation(len(y))
    return X.iloc[order], y.iloc[order]


def make_pandas_pipeline(estimator):
    return make_pipeline(StandardScaler(), estimator).set_output(transform="pandas")


@pytest.mark.parametrize("options", [{}, {"groups": np.arange(60) % 6, "cv": GroupKFold(3)}])
def test_permutation_test_score_equals_that_of_arrays(options):
    X, y = make_regression_data()
    actual, expected = (
        permutation_test_score(mr.LinearModel(), *data, n_permutations=3, **options)[1]
        for data in [(X, y), (X.to_numpy(), y.to_numpy())]
    )
    assert_close(actual, expected)


@pytest.mark.parametrize(
    "estimator", [mr.LinearModel(), GridSearchCV(mr.LinearModel(), {"model": ["linear"]})]
)
def test_set_output_may_renumber_the_rows(estimator):
    X, y = make_shuffled_data()
    pipeline = make_pandas_pipeline(estimator)
    expected = pipeline.fit(X, y).score(X, y)
    assert pipeline.fit(X.to_numpy(), y).score(X.to_numpy(), y) == pytest.approx(expected)
    assert_close(cross_val_score(pipeline, X.to_numpy(), y), cross_val_score(pipeline, X, y))
    nested = make_pipeline(FunctionTransformer(np.asarray), pipeline)
    assert nested.fit(X, y).score(X, y) == pytest.approx(expected)


def test_a_transformed_target_may_be_renumbered():
    X, y = make_shuffled_data()
    estimator = TransformedTargetRegressor(mr.LinearModel(), transformer=StandardScaler())
    with sklearn.config_context(transform_output="pandas"):
        assert_close(estimator.fit(X, y).predict(X), mr.LinearModel().fit(X, y).fitted_)


def test_misaligned_rows_are_rejected_directly_and_through_sklearn():
    X, y = make_regression_data()
    pipeline = make_pandas_pipeline(mr.LinearModel())
    sorting = make_pipeline(FunctionTransformer(lambda X: X.sort_values("a")), mr.LinearModel())
    for call in (
        lambda: mr.LinearModel().fit(X[:50], y[10:]),
        lambda: pipeline.fit(X, y[::-1]),
        lambda: pipeline.fit(X[::-1], y),
        lambda: sorting.fit(X, y),
        lambda: sorting.fit(*make_shuffled_data()),
        lambda: cross_val_score(pipeline, X, y[::-1], error_score="raise"),
        lambda: permutation_test_score(mr.LinearModel(), X, y[::-1], n_permutations=1),
    ):
        with pytest.raises(ValueError, match="different indexes"):
            call()
