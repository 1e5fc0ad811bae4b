"""Away from the data the smooth is clamped, continuously, while the model extrapolates."""

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose

import modelrobust as mr

SMOOTHERS = [
    {"bandwidth": 0.15},
    {"bandwidth": 0.25, "degree": 2, "passes": 3},
    {"bandwidth": 0.35, "kernel": "epanechnikov"},
    {"span": 0.3, "kernel": "tricube"},
]


def predict_smooth_part(fit, X):
    return fit.predict(X) - naive.make_model_matrix(X, fit.model) @ fit.params_


def assert_continuous(function, start, end):
    """Close in on the largest steps: a jump keeps its height, and a slope does not."""
    path = np.linspace(start, end, 2001)
    for step in np.argsort(np.abs(np.diff(function(path))))[-5:]:
        low, high = path[step], path[step + 1]
        for _ in range(3):
            points = np.linspace(low, high, 101)
            rises = np.abs(np.diff(function(points)))
            low, high = points[rises.argmax()], points[rises.argmax() + 1]
        assert rises.max() < 1e-3, f"a jump of {rises.max():.3g} at {low}"


@pytest.mark.parametrize("smoother", SMOOTHERS)
@pytest.mark.parametrize("n", [150, 5000])
def test_one_variable_holds_the_value_at_the_edge(smoother, n):
    X, y, _ = naive.make_data(1, n)
    fit = mr.MRR(model="quadratic", mixing=1, **smoother).fit(X, y)
    for edge, outwards in [(X.min(), -1), (X.max(), 1)]:
        ray = edge + outwards * np.array([[0], [1e-9], [0.01], [1], [1e3]])
        clamped = predict_smooth_part(fit, ray)
        assert abs(clamped[0]) > 0.01
        assert_allclose(clamped, clamped[0], atol=1e-4)
        assert fit.predict_frame(ray)["supported"].tolist() == [True] + 4 * [False]


@pytest.mark.parametrize("smoother", SMOOTHERS)
@pytest.mark.parametrize(("d", "n"), [(2, 200), (2, 3000), (3, 400)])
def test_the_way_out_is_continuous_and_the_smooth_stays_bounded(smoother, d, n):
    X, y, _ = naive.make_data(d, n)
    fit = mr.ORMRR(model="linear", mixing=1, **smoother).fit(X, y)
    centre, largest = X.mean(axis=0), np.abs(predict_smooth_part(fit, X)).max()
    for direction in np.random.default_rng(0).normal(size=(3, d)):
        direction *= np.ptp(X, axis=0) / np.linalg.norm(direction)
        assert_continuous(fit.predict, centre, centre + 2 * direction)
        far = centre + np.outer([2, 10, 1e4], direction)
        assert np.abs(predict_smooth_part(fit, far)).max() < 3 * largest
        assert not fit.predict_frame(far)["supported"].any()


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("n", [200, 5000])
def test_a_gap_is_crossed_continuously_and_is_not_supported(d, n):
    rng = np.random.default_rng(0)
    side = np.arange(n) % 2
    X = 0.15 * rng.random((n, d)) + 0.85 * side[:, None]
    y = 3 * side + 10 * (X[:, 0] % 0.85) + 0.05 * rng.normal(size=n)
    fit = mr.LocalRegression(bandwidth=0.04).fit(X, y)
    ends = np.full(d, 0.07), np.full(d, 0.93)
    assert_continuous(fit.predict, *ends)
    path = np.linspace(*ends, 101)
    assert np.all(np.abs(fit.predict(path) - y.mean()) < np.ptp(y))
    distance = np.array([np.linalg.norm((X - at) / np.ptp(X, axis=0), axis=1).min() for at in path])
    supported = fit.predict_frame(path)["supported"]
    assert supported[distance < 0.002].all()
    assert not supported[distance > 2 * 0.04].any()
