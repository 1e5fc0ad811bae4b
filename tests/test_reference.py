"""Every estimator at fixed settings, with exact sums, against the dense version in naive.py."""

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose

import modelrobust as mr

DIMENSIONS = [1, 2, 3, 4, 5, 6]
SMOOTHER_SETTINGS = ("bandwidth", "span", "kernel", "degree")


def assert_close(actual, expected):
    assert_allclose(actual, expected, rtol=0, atol=1e-8)


def make_bandwidths(d, kernel="gaussian"):
    """Unequal, and wide enough for every local fit to be well posed."""
    return 0.22 * d**0.8 * np.linspace(1, 1.3, d) * (1 if kernel == "gaussian" else 2)


def make_dense_estimator(fit, X, y, w):
    """The model's robust weights are found afresh; the smooth's are those that the fit reports."""
    settings = fit.get_params()
    robust = settings.get("loss", "squared") != "squared"
    dense = naive.Estimator(X, hatlink=isinstance(fit, mr.Hatlink))
    if not isinstance(fit, mr.LocalRegression):
        dense.model, dense.model_weights = fit.model, w
        if robust:
            P = naive.make_model_matrix(X, fit.model)
            rule = (fit.loss, fit.scale_rule, fit.tuning_constant)
            dense.model_weights = w * naive.compute_m_weights(P, y, w, *rule)
    if not isinstance(fit, mr.LinearModel):
        dense.smoother = naive.Smoother(X, **{name: settings[name] for name in SMOOTHER_SETTINGS})
        dense.smooth_weights = w * fit.robust_weights_ if robust else w
        dense.mixing = settings.get("mixing", 1)
        dense.passes = 1 if fit.passes == "auto" else fit.passes
    return dense


def assert_matches_dense(estimator, d, *, n=None, weighted=True):
    X, y, w = naive.make_data(d, n or 60 + 20 * d, outliers=True)
    fit = estimator.fit(X, y, sample_weight=w if weighted else None)
    dense = make_dense_estimator(fit, X, y, w if weighted else np.ones(len(y)))
    new = (X[:20] + X[20:40]) / 2
    if dense.smoother:
        is_well_posed = [
            dense.smoother.is_well_posed(at, dense.smooth_weights) for at in [*X, *new]
        ]
        assert all(is_well_posed), "the test case has an ill-posed local fit"
    if dense.model:
        assert_allclose(fit.params_, dense.coefficients(y), rtol=1e-7, atol=1e-8)
    H = dense.hat(X)
    assert_close(fit.fitted_, H @ y)
    assert_close(fit.residuals_, y - H @ y)
    assert_close(fit.predict(X), H @ y)
    assert_close(fit.predict(new), dense.hat(new) @ y)
    assert_close(fit.hat_matrix(), H)
    assert fit.edf_ == pytest.approx(np.trace(H), rel=1e-8)
    assert fit.converged_
    return fit, dense, w


@pytest.mark.parametrize("d", DIMENSIONS)
@pytest.mark.parametrize("model", ["linear", "interaction", "quadratic"])
@pytest.mark.parametrize("weighted", [False, True])
def test_least_squares(d, model, weighted):
    assert_matches_dense(mr.LinearModel(model=model), d, weighted=weighted)


@pytest.mark.parametrize("d", DIMENSIONS)
@pytest.mark.parametrize("loss", ["huber", "bisquare"])
@pytest.mark.parametrize("scale_rule", ["adjusted", "mad"])
def test_m_regression(d, loss, scale_rule):
    fit, dense, w = assert_matches_dense(
        mr.LinearModel(model="quadratic", loss=loss, scale_rule=scale_rule), d
    )
    assert_allclose(fit.robust_weights_, dense.model_weights / w, atol=1e-7)


@pytest.mark.parametrize(("loss", "constant"), [("huber", 2.0), ("bisquare", 3.5)])
def test_tuning_constant(loss, constant):
    assert_matches_dense(mr.LinearModel(loss=loss, tuning_constant=constant), 2)


@pytest.mark.parametrize("d", DIMENSIONS)
@pytest.mark.parametrize("degree", [0, 1, 2])
@pytest.mark.parametrize("kernel", list(naive.KERNELS))
def test_local_polynomial(d, degree, kernel):
    settings = {"bandwidth": make_bandwidths(d, kernel), "kernel": kernel, "degree": degree}
    assert_matches_dense(mr.LocalRegression(**settings, smooth_tol=0), d)


@pytest.mark.parametrize("d", [1, 2, 4, 6])
@pytest.mark.parametrize(
    ("kernel", "degree"),
    [("tricube", 0), ("tricube", 1), ("tricube", 2), ("gaussian", 1), ("quartic", 1)],
)
def test_span(d, kernel, degree):
    assert_matches_dense(
        mr.LocalRegression(span=0.7, kernel=kernel, degree=degree, smooth_tol=0), d
    )


@pytest.mark.parametrize("d", DIMENSIONS)
@pytest.mark.parametrize("passes", [1, 3])
@pytest.mark.parametrize(
    ("estimator", "settings"),
    [
        (mr.LocalRegression, {}),
        (mr.LocalRegression, {"loss": "huber"}),
        (mr.Hatlink, {"model": "quadratic", "mixing": 0.6}),
        (mr.Hatlink, {"model": "linear", "mixing": 0.6, "loss": "huber"}),
        (mr.MRR, {"model": "quadratic", "mixing": 0.6}),
        (mr.ORMRR, {"model": "quadratic", "mixing": 0.6}),
        (mr.ORMRR, {"model": "linear", "mixing": 1, "loss": "bisquare"}),
    ],
)
def test_family(d, passes, estimator, settings):
    assert_matches_dense(
        estimator(bandwidth=make_bandwidths(d), passes=passes, smooth_tol=0, **settings), d
    )


@pytest.mark.parametrize(("d", "bandwidth"), [(1, 0.1), (2, 0.25)])
@pytest.mark.parametrize("loss", ["huber", "bisquare"])
@pytest.mark.parametrize(
    ("estimator", "settings"),
    [
        (mr.LocalRegression, {"passes": 1}),
        (mr.ORMRR, {"model": "linear", "mixing": 1, "passes": 1}),
        (mr.ORMRR, {"model": "quadratic", "mixing": 0.6, "passes": 3}),
        (mr.Hatlink, {"model": "quadratic", "mixing": 0.7, "passes": 2}),
    ],
)
def test_robust_weights_of_the_smooth(d, bandwidth, loss, estimator, settings):
    """The expected weights use nothing from the fit."""
    X, y, w = naive.make_data(d, 100, outliers=True)
    residuals, term_count = y - np.median(y), 0
    if "model" in settings:
        P = naive.make_model_matrix(X, settings["model"])
        coefficients = naive.compute_wls_operator(P, w * naive.compute_m_weights(P, y, w, loss)) @ y
        residuals, term_count = y - P @ coefficients, P.shape[1]
    target = residuals if estimator is mr.ORMRR else y
    options = loss, term_count, settings["passes"], settings.get("mixing", 1)
    smoother = naive.Smoother(X, bandwidth)
    expected = naive.compute_smooth_weights(smoother, target, residuals, w, *options)
    fit = estimator(bandwidth=bandwidth, loss=loss, smooth_tol=0, **settings).fit(X, y, w)
    assert np.any((expected > 0.05) & (expected < 0.8))
    assert_allclose(fit.robust_weights_, expected, atol=2e-3)


@pytest.mark.parametrize(
    "settings",
    [
        {"bandwidth": 0.3, "degree": 0, "passes": 2},
        {"bandwidth": 0.5, "degree": 2, "passes": 4},
        {"bandwidth": 0.7, "kernel": "epanechnikov", "passes": 2},
        {"span": 0.5, "kernel": "tricube", "passes": 2},
    ],
)
@pytest.mark.parametrize("estimator", [mr.MRR, mr.ORMRR, mr.Hatlink])
def test_family_with_other_smoothers(estimator, settings):
    assert_matches_dense(
        estimator(model="linear", mixing=0.8, smooth_tol=0, **settings), 2, weighted=False
    )


@pytest.mark.parametrize(("d", "bandwidth"), [(1, 0.02), (2, 0.12), (5, 0.6)])
def test_rows_that_fill_several_tiles(d, bandwidth):
    assert_matches_dense(
        mr.ORMRR(model="linear", bandwidth=bandwidth, mixing=1, smooth_tol=0), d, n=1031
    )


@pytest.mark.parametrize("estimator", [mr.MRR, mr.ORMRR])
def test_automatic_local_fit_is_the_formula_at_the_reported_settings(estimator):
    X, y, w = naive.make_data(2, 300, outliers=True)
    fit = estimator(model="linear", smoother="local", smooth_tol=0).fit(X, y, sample_weight=w)
    rho = fit.robust_weights_ if estimator is mr.ORMRR else 1
    L = naive.Smoother(X, fit.bandwidth_).rows(X, w * rho, fit.passes_)
    model = naive.make_model_matrix(X, "linear") @ fit.params_
    assert fit.mixing_ > 0
    assert_close(fit.fitted_, model + fit.mixing_ * L @ (y - model))


@pytest.mark.parametrize("d", DIMENSIONS)
def test_kernel_weights(d):
    X = naive.make_data(d, 50)[0]
    at = (X[:7] + X[7:14]) / 2
    expected = np.array([naive.Smoother(X, make_bandwidths(d)).kernel_weights(row) for row in at])
    assert_close(
        mr.kernel_weights(X, at, make_bandwidths(d)), expected / expected.sum(1, keepdims=True)
    )
