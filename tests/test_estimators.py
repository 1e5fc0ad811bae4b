"""The estimators' own interface, and their compatibility with scikit-learn."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from helpers import ESTIMATORS, all_estimators, assert_close, make_estimator, make_regression_data
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_html_repr
from sklearn.utils.estimator_checks import check_estimator

import modelrobust as mr
from modelrobust import _core

CHECKS_THAT_CANNOT_APPLY = {
    "check_fit1d": "A 1-D X is accepted, as one column.",
    "check_sample_weight_equivalence_on_dense_data": "Weights are precisions, not counts.",
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [*ESTIMATORS, mr.DualModel])
def test_scikit_learns_checks(kind):
    results = check_estimator(kind(), expected_failed_checks=CHECKS_THAT_CANNOT_APPLY, on_fail=None)
    failed = {
        each["check_name"]: each["exception"] for each in results if each["status"] == "failed"
    }
    assert not failed
    assert sum(each["status"] == "passed" for each in results) > 45


@all_estimators
def test_pickle_and_clone(kind):
    X, y = make_regression_data()
    fit = make_estimator(kind, bandwidth=[0.2, 0.4]).fit(X, y)
    expected = fit.predict_frame(X)  # so that the core's objects exist by now
    stored = pickle.dumps(fit)
    assert b"modelrobust._core" not in stored  # which would tie it to one CPU's build
    assert pickle.loads(stored).predict_frame(X).equals(expected)
    cloned = clone(fit)
    with pytest.raises(NotFittedError):
        cloned.predict(X)
    assert np.array_equal(cloned.fit(X, y).fitted_, fit.fitted_)


def test_a_pickle_predicts_at_the_narrowest_vector_level():
    X, y = make_regression_data(20_000)
    fits = [mr.ORMRR(bandwidth=0.2).fit(X[:rows], y[:rows]) for rows in (60, 20_000)]
    expected = [fit.predict(X[:9]) for fit in fits]
    code = (
        "import pickle, sys; fits, X = pickle.load(sys.stdin.buffer);"
        "pickle.dump([fit.predict(X) for fit in fits], sys.stdout.buffer)"
    )
    environment = os.environ | {"MODELROBUST_SIMD": _core.available_levels()[-1]}
    given = pickle.dumps((fits, X[:9]))
    output = subprocess.check_output([sys.executable, "-c", code], input=given, env=environment)
    assert_close(pickle.loads(output), expected, 1e-10)


def test_a_pipeline_in_a_grid_search():
    X, y = make_regression_data(120)
    pipeline = make_pipeline(StandardScaler(), mr.ORMRR(mixing=1))
    search = GridSearchCV(pipeline, {"ormrr__bandwidth": [0.15, 5.0]}, cv=3).fit(X, y)
    assert search.best_params_ == {"ormrr__bandwidth": 0.15}
    assert_close(search.predict(X), mr.ORMRR(mixing=1, bandwidth=0.15).fit(X, y).fitted_)


@pytest.mark.parametrize("output", ["pandas", "polars"])
def test_a_pipeline_with_table_output(output):
    X, y = make_regression_data()
    X.index = y.index = X.index[::-1]
    pipeline = make_pipeline(StandardScaler(), mr.MRR(bandwidth=0.3)).set_output(transform=output)
    assert list(pipeline.fit(X, y)[-1].feature_names_in_) == ["a", "b"]
    assert_close(pipeline.predict(X), mr.MRR(bandwidth=0.3).fit(X, y).fitted_)


@pytest.mark.parametrize("kind", [*ESTIMATORS, mr.DualModel])
def test_a_subclass_before_and_after_fit(kind):
    X, y = make_regression_data()
    estimator = type("Subclass", (kind,), {})()
    assert "fit" in dir(estimator)
    assert not [name for name in dir(estimator) if name.endswith("_") and name[0] != "_"]
    assert "Not fitted" in estimator_html_repr(estimator)
    with pytest.raises(NotFittedError, match="Subclass"):
        estimator.predict(X)
    assert np.array_equal(clone(estimator).fit(X, y).fitted_, kind().fit(X, y).fitted_)
    assert "params_se_" in dir(estimator.fit(X, y))
    assert "edf_" in estimator_html_repr(estimator)


def test_a_subclass_with_its_own_parameters_inherits_the_other_defaults():
    class Subclass(mr.ORMRR):
        def __init__(self, bandwidth=0.3, label="run"):
            self.bandwidth, self.label = bandwidth, label

    X, y = make_regression_data()
    assert np.array_equal(Subclass().fit(X, y).fitted_, mr.ORMRR(bandwidth=0.3).fit(X, y).fitted_)


@all_estimators
def test_a_failed_group_can_be_inspected_and_displayed(kind):
    X, y = make_regression_data()
    with pytest.warns(mr.ModelRobustWarning, match="1 of 2 fits failed"):
        failed = mr.fit_many(kind(), X, y, np.minimum(X.index, 1))[0]
    assert "predict" in dir(failed)
    assert not hasattr(failed, "params_cov_")
    assert kind.__name__ in estimator_html_repr(failed)
    with pytest.raises(ValueError, match="Too few rows"):
        _ = failed.params_se_


@all_estimators
def test_fitted_attributes_cannot_change_the_fit(kind):
    X, y = make_regression_data()
    fit = kind().fit(X, y)
    expected = fit.predict_frame(X)
    for name in ("params_", "bandwidth_", "fitted_", "residuals_", "robust_weights_"):
        with pytest.raises(ValueError, match="read-only"):
            getattr(fit, name)[:] = 0
    fit.terms_.append("extra")
    assert "extra" not in fit.terms_
    assert fit.predict_frame(X).equals(expected)


@all_estimators
def test_score_leaves_out_incomplete_rows(kind):
    X, y = make_regression_data()
    fit = kind().fit(X, y)
    expected = 1 - np.sum(fit.residuals_[2:] ** 2) / np.sum((y[2:] - y[2:].mean()) ** 2)
    X.loc[0, "a"] = y.loc[1] = np.nan
    with pytest.warns(mr.ModelRobustWarning, match="2 of 60 rows .* not scored"):
        assert fit.score(X, y) == pytest.approx(expected)


@all_estimators
def test_the_hat_matrix_has_a_row_and_a_column_per_input_row(kind):
    X, y = make_regression_data()
    X.loc[3, "a"] = np.nan
    with pytest.warns(mr.ModelRobustWarning, match="1 of 60"):
        fit = make_estimator(kind, bandwidth=0.3, mixing=0.7).fit(X, y, np.arange(60) != 8)
    hat = fit.hat_matrix()
    assert_close(hat @ y, fit.fitted_, 1e-6)
    assert not np.delete(hat[:, [3, 8]], 3, axis=0).any()
    assert np.nansum(np.diag(hat)) == pytest.approx(fit.edf_)


def test_kernel_weights_follow_the_formula():
    X, _ = make_regression_data()
    X.loc[0, "a"] = np.nan
    targets = X[:4] + 0.3
    offsets = (targets.to_numpy()[:, None] - X.to_numpy()) / (X[1:].max() - X[1:].min()).to_numpy()
    kernel = np.nan_to_num(np.exp(-np.sum((offsets / [0.2, 0.5]) ** 2, axis=2)))[1:]
    with pytest.warns(mr.ModelRobustWarning, match="1 of 60 rows"):
        weights = mr.kernel_weights(X, targets[["b", "a"]], [0.2, 0.5])
    assert np.isnan(weights[0]).all()
    assert_close(weights[1:], kernel / kernel.sum(axis=1, keepdims=True))


def test_a_profile_holds_the_criterion_of_each_fixed_fit():
    X, y = make_regression_data()
    estimator = mr.MRR(criterion="gcv")
    for bandwidths in ([0.2, 0.5], [(0.2, 0.4), (0.5, 0.1)]):
        table = mr.selection.profile(estimator, X, y, bandwidths=bandwidths, mixings=[0, 0.5, 1])
        assert len(table) == 6
        for *bandwidth, mixing, value in table.itertuples(index=False):
            fit = mr.MRR(bandwidth=np.resize(bandwidth, 2), mixing=mixing).fit(X, y)
            assert value == pytest.approx(60 * np.sum(fit.residuals_**2) / (60 - fit.edf_) ** 2)
            assert value == pytest.approx(mr.selection.criterion_value(fit, "gcv"))
    assert not hasattr(estimator, "params_")


@pytest.mark.parametrize("estimator", [mr.ORMRR(), mr.LocalRegression(), mr.Hatlink(span=0.5)])
def test_the_default_profile_has_a_minimum(estimator):
    table = mr.selection.profile(estimator, *make_regression_data())
    assert list(table) == ["bandwidth", "mixing", "value"]
    assert table.value.notna().all()
    assert table.value.min() < table.value.max()
