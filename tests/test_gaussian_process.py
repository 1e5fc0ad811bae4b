"""The Gaussian process against dense references, and its large-data path against itself."""

import dataclasses
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from dense_process import DenseProcess
from helpers import assert_close
from sklearn.base import clone
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

import modelrobust as mr
from modelrobust import _core

PARAMS = {
    "noise_variance": 0.05,
    "joint_variance": 0.8,
    "length_scales": {"a": 0.4, "b": 0.9},
    "curve_variances": {"a": 0.3, "b": 0.02},
}
FEATURES = ["plain", "weights", "replicates", "factor", "weights replicates factor"]


def make_data(features="plain", row_count=70, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.uniform(0, 10, row_count), "b": rng.uniform(-3, 3, row_count)})
    if "factor" in features:
        X["group"] = np.resize(["p", "q", "r"], row_count)
    if "replicates" in features:
        X = X.iloc[rng.integers(row_count // 2, size=row_count)].reset_index(drop=True)
    y = X.a + np.sin(X.a + X.b) + rng.normal(0, 0.2, row_count)
    if "factor" in features:
        y += (X.group == "q") * np.cos(X.a)
    weights = rng.uniform(0.5, 4, row_count) if "weights" in features else None
    return X, y.to_numpy(), weights


def make_params(features):
    params = PARAMS | {"replicate_variance": 0.03 * ("replicates" in features)}
    if "factor" in features:
        params["length_scales"] = params["length_scales"] | {"group": 1.7}
    return params


def make_linear_terms(X):
    return np.c_[np.ones(len(X)), pd.get_dummies(X, drop_first=True).to_numpy(float)]


@pytest.fixture(scope="module", params=FEATURES)
def exact(request):
    """A fit at fixed hyperparameters, its dense reference, the response and new rows."""
    X, y, weights = make_data(request.param)
    params = make_params(request.param)
    fit = mr.MRR(model="linear", smoother_params=params, input_transform=None).fit(X, y, weights)
    new = make_data(request.param, 30, seed=1)[0]
    new.loc[0, "a"] = 11  # beyond the data
    return fit, DenseProcess(X, make_linear_terms(X), params, weights), y, new


def test_predictions_equal_the_dense_process(exact):
    fit, dense, y, new = exact
    assert_close(fit.fitted_, dense.predict(y, dense.X, dense.terms), 1e-8)
    assert_close(fit.predict(new), dense.predict(y, new, make_linear_terms(new)), 1e-8)


def test_standard_errors_equal_the_dense_process(exact):
    fit, dense, _, new = exact
    expected = np.sqrt(dense.compute_variances(new, make_linear_terms(new)))
    assert_close(fit.predict_frame(new).se, expected, 1e-8)


def test_hat_matrix_equals_the_dense_process(exact):
    fit, dense, y, _ = exact
    expected = dense.predict(np.eye(len(y)), dense.X, dense.terms)
    assert_close(fit.hat_matrix(), expected, 1e-8)
    assert_close(fit.diagnostics().leverage, expected.diagonal(), 1e-8)
    assert fit.edf_ == pytest.approx(expected.trace(), rel=1e-8)


def test_coefficients_equal_the_dense_process(exact):
    """A factor has its generalised least-squares estimate; the other terms fit what that leaves."""
    fit, dense, y, _ = exact
    smoothed, indicators = np.hsplit(dense.terms, [3])
    inverse_gram = np.linalg.inv(smoothed.T * dense.weights @ smoothed)
    projection = inverse_gram @ smoothed.T * dense.weights
    effects = dense.coefficient_map[3:] @ y
    assert_close(fit.params_, np.r_[projection @ (y - indicators @ effects), effects], 1e-8)

    loadings = np.r_[-projection @ indicators, np.eye(len(effects))]
    covariance = loadings @ dense.coefficient_covariance[3:, 3:] @ loadings.T
    error_variance = dense.params["noise_variance"] + dense.params["replicate_variance"]
    covariance[:3, :3] += error_variance * inverse_gram
    assert_close(fit.params_se_, np.sqrt(covariance.diagonal()), 1e-8)


@pytest.mark.parametrize("features", FEATURES[3:])
def test_shrunk_terms_equal_the_dense_process(features):
    X, y, weights = make_data(features)
    params = make_params(features) | {"term_variances": {"a": 2, "b": 0.01, "group": 0.2}}
    fit = mr.MRR(smoother_params=params, input_transform=None).fit(X, y, weights)
    dense = DenseProcess(X, np.ones((len(X), 1)), params, weights)
    new = make_data(features, 30, seed=1)[0]
    assert_close(fit.predict(new), dense.predict(y, new, np.ones((30, 1))), 1e-8)


def test_mixing_multiplies_the_variances_of_the_smooth():
    X, y, _ = make_data()
    fit = mr.MRR(model="linear", smoother_params=PARAMS, mixing=0.5).fit(X, y)
    halved = PARAMS | {"joint_variance": 0.4, "curve_variances": {"a": 0.15, "b": 0.01}}
    terms = make_linear_terms(X)
    assert_close(fit.fitted_, DenseProcess(X, terms, halved).predict(y, X, terms), 1e-8)


def test_joint_term_equals_scikit_learn():
    """scikit-learn has no flat intercept, so kriging the constant 1 supplies it."""
    X, y, _ = make_data()
    new = make_data(row_count=30, seed=1)[0]
    fit = mr.MRR(model="1", smooth_over=["a", "b"], smoother_params=PARAMS | {"curve_variances": 0})
    frame = fit.fit(X, y).predict_frame(new)
    kernel = 0.8 * Matern([0.4, 0.9] * np.ptp(X.to_numpy(), axis=0), nu=2.5)
    peer = GaussianProcessRegressor(kernel, alpha=0.05, optimizer=None)
    means, deviations = peer.fit(X, np.c_[y, np.ones(len(y))]).predict(new, return_std=True)
    response_sum, precision = peer.alpha_.sum(axis=0)
    remainder = 1 - means[:, 1]
    assert_close(frame.prediction, means[:, 0] + remainder * response_sum / precision, 1e-8)
    assert_close(frame.se, np.sqrt(deviations[:, 0] ** 2 + remainder**2 / precision), 1e-8)


def make_likelihood(X, y, weights, **parameters):
    """The core's likelihood and gradient, as a function of the hyperparameters."""
    result = mr.MRR(smoother="gp", input_transform=None, **parameters).fit(X, y, weights)._fitted
    weights = np.ones(len(y)) if weights is None else weights / weights.mean()
    columns = list(result.state.columns)
    return lambda values: _core._module.compute_gp_likelihood(
        result.spec, columns, y, weights, values
    )


@pytest.mark.parametrize("has_smooth", [True, False])
@pytest.mark.parametrize(
    ("features", "model", "size"),
    [("plain", "linear", 7), ("plain", "auto", 12), (FEATURES[-1], "auto", 14)],
)
def test_likelihood_gradient_equals_finite_differences(features, model, size, has_smooth):
    evaluate = make_likelihood(*make_data(features), model=model)
    values = np.random.default_rng(0).uniform(0.05, 1, size)
    values[2] *= has_smooth  # the joint variance
    expected = [
        (evaluate(values * np.exp(step))[0] - evaluate(values / np.exp(step))[0]) / 2e-4
        for step in 1e-4 * np.eye(size)
    ]
    assert np.count_nonzero(expected) == size if has_smooth else np.count_nonzero(expected) < size
    np.testing.assert_allclose(evaluate(values)[1], expected, 1e-6, 1e-6)


def test_likelihood_equals_the_dense_process_up_to_a_constant():
    X, y, weights = make_data(FEATURES[-1])
    evaluate = make_likelihood(X, y, weights, model="linear")
    terms = make_linear_terms(X)
    # The search sees the model's standardised residuals, and orthonormal terms of variance 300.
    projection = terms @ np.linalg.solve(terms.T * (weights / weights.sum()) @ terms, terms.T)
    response = y - projection @ (y * weights / weights.sum())
    response /= np.sqrt(np.average(response**2, weights=weights))
    differences = []
    for values in np.random.default_rng(0).uniform(0.05, 1, (3, 8)):
        params = {
            "noise_variance": values[0],
            "replicate_variance": values[1],
            "joint_variance": values[2],
            "length_scales": dict(zip(X, values[3:6], strict=True)),
            "curve_variances": dict(zip("ab", values[6:8], strict=True)),
        }
        covariance = DenseProcess(X, terms, params, weights).covariance + 300 * projection
        deviance = np.linalg.slogdet(covariance)[1] + response @ np.linalg.solve(
            covariance, response
        )
        differences.append(evaluate(values)[0] - deviance / 2)
    assert np.ptp(differences) < 1e-8


def compute_truth(X, frequency):
    return np.sin(frequency * X.a) * np.cos(frequency * X.b) + X.a


@pytest.fixture(scope="module", params=[3, 50], ids=["inducing", "experts"])
def large(request):
    """Just over the 2,000 distinct rows of the exact path. Short waves need the local experts."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(size=(2100, 2)), columns=["a", "b"])
    y = (compute_truth(X, request.param) + rng.normal(0, 0.05, len(X))).to_numpy()
    fit = mr.ORMRR(model="linear", smoother="gp", n_jobs=1).fit(X, y)
    assert ("local_joint_variance" in fit.smoother_params_) == (request.param == 50)
    return fit, X, y, request.param


def test_large_fit_is_consistent_with_its_hat_matrix(large):
    fit, X, y, _ = large
    hat = fit.hat_matrix()
    assert_close(fit.predict(X), fit.fitted_, 1e-10)
    assert_close(hat @ y, fit.fitted_, 1e-7)
    assert fit.edf_ == pytest.approx(hat.trace(), rel=0.1)


def test_large_fit_has_the_leverage_of_its_hat_matrix(large):
    expected = large[0].hat_matrix().diagonal()
    assert np.abs(large[0].diagnostics().leverage - expected).mean() < 0.1 * expected.mean()


def test_large_fit_is_accurate_and_continuous(large):
    fit, _, _, frequency = large
    position = np.linspace(0.02, 0.98, 20_000)
    line = pd.DataFrame({"a": position, "b": 1 - position**1.5})
    errors = fit.predict(line) - compute_truth(line, frequency)
    assert errors.std() < (0.1 if frequency == 50 else 0.01)
    # A jump between experts would be of the errors' size.
    assert np.abs(np.diff(errors)).max() < 0.05 * errors.std()


def test_large_fit_is_saved_and_loaded(large, tmp_path):
    fit, X, _, _ = large
    mr.save(fit, tmp_path / "fit")
    loaded = mr.load(tmp_path / "fit")
    assert loaded.smoother_params_ == fit.smoother_params_
    new = X.head(20) * 0.99
    pd.testing.assert_frame_equal(loaded.predict_frame(new), fit.predict_frame(new), rtol=1e-12)


def test_large_fit_does_not_depend_on_the_thread_count(large):
    fit, X, y, _ = large
    threaded = mr.ORMRR(**fit.get_params() | {"n_jobs": 2}).fit(X, y)
    assert np.array_equal(threaded.fitted_, fit.fitted_)


def test_selected_params_approximate_a_large_fit(large):
    """The inducing points are selected again, so the repetition is not exact."""
    fit, X, y, _ = large
    repeated = mr.ORMRR(**fit.get_selected_params()).fit(X, y)
    assert np.std(repeated.fitted_ - fit.fitted_) < 0.2 * 0.05


@pytest.mark.parametrize("kind", [mr.MRR, mr.ORMRR])
@pytest.mark.parametrize("model", ["auto", "linear"])
@pytest.mark.parametrize("features", ["plain", FEATURES[-1]])
def test_selected_params_repeat_an_exact_fit(kind, model, features):
    X, y, weights = make_data(features, 90)
    X["b"] = 5**X.b
    y = y + 8 * (np.arange(len(y)) == 3)
    fit = kind(model=model).fit(X, y, weights)
    repeated = kind(**fit.get_selected_params()).fit(X, y, weights)
    assert fit.smoother_ == "gp"
    assert_close(repeated.fitted_, fit.fitted_, 1e-8)
    assert_close(repeated.params_, fit.params_, 1e-8)
    assert repeated.input_transform_ == fit.input_transform_


def test_fit_with_given_parameters_is_saved_and_loaded(tmp_path):
    X, y, _ = make_data()
    params = PARAMS | {"noise_variance": np.float32(0.25), "noise_mixture": True}
    fit = mr.ORMRR(smoother_params=params, input_transform={"a": "log"}).fit(X, y)
    mr.save(fit, tmp_path / "fit")
    loaded = mr.load(tmp_path / "fit")
    assert loaded.get_params() == fit.get_params()
    assert np.array_equal(loaded.predict(X), fit.predict(X))


def test_robust_fit_without_an_outlier_rule_equals_the_plain_fit():
    X, y, _ = make_data()
    plain = mr.MRR(model="linear").fit(X, y)
    robust = mr.ORMRR(model="linear", smoother_params=plain.smoother_params_).fit(X, y)
    assert_close(robust.fitted_, plain.fitted_)


def test_selected_params_repeat_a_fit_without_a_smooth():
    X, _, _ = make_data()
    y = X.a + np.random.default_rng(1).normal(size=len(X))
    fit = mr.ORMRR().fit(X, y)
    assert fit.mixing_ == 0
    assert_close(mr.ORMRR(**fit.get_selected_params()).fit(X, y).fitted_, fit.fitted_, 1e-8)


def test_profile_equals_the_dense_deviance():
    """It is -2 log likelihood against the model alone, with a common variance factor profiled."""
    X, y, _ = make_data()
    estimator = mr.MRR(model="linear", smoother_params=PARAMS)
    table = mr.selection.profile(estimator, X, y, bandwidths=[0.1, 0.5], mixings=[0, 0.5, 1])
    terms = make_linear_terms(X)

    def compute_deviance(length, mixing):
        params = PARAMS | {
            "joint_variance": 0.8 * mixing,
            "length_scales": dict.fromkeys(X, length),
            "curve_variances": {"a": 0.3 * mixing, "b": 0.02 * mixing},
        }
        dense = DenseProcess(X, terms, params)
        residuals = y - terms @ dense.coefficient_map @ y
        return (
            np.linalg.slogdet(dense.covariance)[1]
            - np.linalg.slogdet(dense.coefficient_covariance)[1]
            + (len(y) - 3) * np.log(residuals @ np.linalg.solve(dense.covariance, residuals))
        )

    expected = [compute_deviance(*row) - compute_deviance(1, 0) for row in table.to_numpy()[:, :2]]
    # The core's prior on the terms is wide, not flat.
    np.testing.assert_allclose(table.value, expected, 0, 0.1)


def test_criterion_value_equals_its_definition():
    X, y, _ = make_data()
    fit = mr.MRR(model="linear", smoother_params=PARAMS).fit(X, y)
    left_out = fit.residuals_ / (1 - fit.hat_matrix().diagonal())
    assert mr.selection.criterion_value(fit, "press") == pytest.approx(left_out @ left_out)
    table = mr.selection.profile(fit, X, y, bandwidths=[fit.bandwidth_], mixings=[1])
    assert mr.selection.criterion_value(fit, "auto") == pytest.approx(table.value.item())


LONG_FIT = """
import os, signal, threading, time
import numpy as np, modelrobust as mr
signal.signal(signal.SIGINT, signal.default_int_handler)
X = np.random.default_rng(0).uniform(size=(500_000, 8))
y = np.sin(9 * X[:, :4] * X[:, 4:]).sum(axis=1)
estimator = mr.ORMRR(smoother="gp", n_jobs=2)
def interrupt():
    global start
    start = time.process_time()
    os.kill(os.getpid(), signal.SIGINT)
threading.Timer(1, interrupt).start()
try:
    estimator.fit(X, y)
except KeyboardInterrupt:
    print(time.process_time() - start, hasattr(estimator, "params_"))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_stops_a_large_fit():
    run = subprocess.run([sys.executable, "-c", LONG_FIT], capture_output=True, timeout=120)
    assert run.stdout, run.stderr
    cpu_seconds, is_fitted = run.stdout.decode().split()
    assert is_fitted == "False"
    assert float(cpu_seconds) < 3


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"smoother": "spline"}, "smoother must be"),
        ({"smoother": "gp", "bandwidth": 0.3}, "bandwidth is a setting of the local smoother"),
        ({"smoother": "local", "smoother_params": PARAMS}, "conflicts with"),
        ({"smoother_params": 0.3}, "must be None or a dict"),
        ({"smoother_params": {"noise_variance": 1}}, "joint_variance"),
        ({"smoother_params": PARAMS | {"noise": 1}}, "must be None or a dict"),
        ({"smoother_params": PARAMS | {"local_joint_variance": 1}}, "local_length_scales"),
        ({"smoother_params": PARAMS | {"noise_variance": 0}}, "'noise_variance'.* above 0"),
        ({"smoother_params": PARAMS | {"noise_variance": {"a": 1}}}, "'noise_variance'"),
        ({"smoother_params": PARAMS | {"joint_variance": -1}}, "'joint_variance'.* 0 or more"),
        ({"smoother_params": PARAMS | {"joint_variance": np.nan}}, "'joint_variance'"),
        ({"smoother_params": PARAMS | {"joint_variance": np.inf}}, "'joint_variance'"),
        ({"smoother_params": PARAMS | {"rank_fraction": 2}}, "from 0 to 1"),
        ({"smoother_params": PARAMS | {"length_scales": {"a": "1"}}}, "'length_scales'"),
        ({"smoother_params": PARAMS | {"length_scales": {"z": 1}}}, "names 'z'"),
        ({"input_transform": "log"}, "input_transform must be"),
        ({"input_transform": {"a": "sqrt"}}, "input_transform must be"),
        ({"input_transform": {"a": np.ones(2)}}, "input_transform must be"),
        ({"input_transform": {"z": "log"}}, "input_transform names 'z'"),
        ({"input_transform": {"b": "log"}}, "'b'.* values of 0 or more"),
    ],
)
def test_invalid_parameters_are_rejected(parameters, message):
    with pytest.raises(ValueError, match=message):
        mr.ORMRR(**parameters).fit(*make_data())


def test_zero_term_variance_removes_the_term():
    X, y, _ = make_data()
    params = {"noise_variance": 1, "joint_variance": 0, "length_scales": 1}
    fit = mr.MRR(smoother_params=params | {"term_variances": {"a": 1e9, "b": 0}}).fit(X, y)
    assert_close(fit.fitted_, np.polyval(np.polyfit(X.a, y, 1), X.a))


def predict_with_state(fit, X, values):
    result = fit._fitted
    offsets = np.array([0, len(values)])
    state = dataclasses.replace(
        result.state, smoother_states=values, smoother_state_offsets=offsets
    )
    return clone(fit)._with_fit(dataclasses.replace(result, state=state)).predict_frame(X)


def test_truncated_or_non_finite_state_is_rejected(large):
    fit, X, _, _ = large
    values = fit._fitted.state.smoother_states
    for index in np.linspace(0, len(values) - 1, 12, dtype=int):
        for corrupted in (
            values[:index],
            np.where(np.arange(len(values)) == index, np.nan, values),
        ):
            with pytest.raises(ValueError, match="not valid"):
                predict_with_state(fit, X.head(2), corrupted)


def test_out_of_range_index_in_the_state_is_rejected():
    """Every integer of the state is tried. Those that are no size or index may change a result."""
    X, y, _ = make_data("factor", 12)
    fit = mr.MRR(smoother_params=make_params("factor")).fit(X, y)
    values = fit._fitted.state.smoother_states
    rejected_count = 0
    for index in np.flatnonzero((values == values.round()) & (values != 0)):
        for replacement in (-2, 1e9):
            corrupted = values.copy()
            corrupted[index] = replacement
            try:
                predict_with_state(fit, X.head(2), corrupted)
            except ValueError:
                rejected_count += 1
    assert rejected_count >= 2 * 2 * (len(X) - 1)  # the rows of the sites and of the centres
