"""The named criteria against brute-force refits, and the search against a fine scan."""

import naive
import numpy as np
import pytest

import modelrobust as mr

CRITERIA = ["press", "press*", "press**", "gcv", "aicc"]
SMOOTHERS = [
    {"bandwidth": 0.5},
    {"bandwidth": 0.3, "degree": 0},
    {"bandwidth": 0.9, "degree": 2},
    {"bandwidth": 1.1, "kernel": "quartic"},
    {"span": 0.8, "kernel": "tricube"},
]


def compute_criteria(fit):
    return {name: mr.selection.criterion_value(fit, name) for name in CRITERIA}


@pytest.mark.parametrize("d", [1, 2, 3])
@pytest.mark.parametrize("smoother", SMOOTHERS)
@pytest.mark.parametrize("estimator", [mr.LocalRegression, mr.MRR, mr.Hatlink])
def test_criteria_match_refits(d, smoother, estimator):
    X, y, w = naive.make_data(d, 70)
    model = {} if estimator is mr.LocalRegression else {"model": "quadratic", "mixing": 0.7}
    fit = estimator(smooth_tol=0, **smoother, **model).fit(X, y, sample_weight=w)
    dense = {"smoother": naive.Smoother(X, **smoother), "hatlink": estimator is mr.Hatlink}
    assert compute_criteria(fit) == pytest.approx(
        naive.compute_criteria(X, y, w, **dense, **model), rel=1e-8
    )


def test_criteria_of_a_linear_model_match_refits():
    X, y, w = naive.make_data(3, 40)
    fit = mr.LinearModel(model="quadratic").fit(X, y, sample_weight=w)
    assert compute_criteria(fit) == pytest.approx(
        naive.compute_criteria(X, y, w, model="quadratic"), rel=1e-8
    )


def test_press_keeps_its_digits_when_rows_fit_themselves():
    """The neighbours' weight is 1e-11 of the row's own: subtracting the row would lose it."""
    X, y = np.linspace(0, 1, 21)[:, None], np.sin(np.arange(21.0))
    smoother = {"bandwidth": 0.01, "degree": 0}
    fit = mr.LocalRegression(smooth_tol=0, **smoother).fit(X, y)
    neighbours = np.r_[y[1], (y[:-2] + y[2:]) / 2, y[-2]]
    expected = np.sum((y - neighbours) ** 2)
    assert mr.selection.criterion_value(fit, "press") == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_named_criterion_selects_the_bandwidth_and_then_the_mixing(criterion):
    X, y, w = naive.make_data(2, 120)
    fit = mr.MRR(model="linear", bandwidth="shared", criterion=criterion, smooth_tol=0)
    fit.fit(X, y, sample_weight=w)
    residuals = y - naive.make_model_matrix(X, "linear") @ fit.params_

    def score(estimator, response):
        estimator.set_params(smooth_tol=0).fit(X, response, sample_weight=w)
        return mr.selection.criterion_value(estimator, criterion)

    def by_bandwidth(bandwidth):
        return score(mr.LocalRegression(bandwidth=bandwidth), residuals)

    def by_mixing(mixing):
        return score(mr.MRR(model="linear", bandwidth=fit.bandwidth_, mixing=mixing), y)

    best = min(map(by_bandwidth, np.geomspace(0.08, 2, 60)))
    assert by_bandwidth(fit.bandwidth_) <= best + 1e-3 * abs(best)
    best = min(map(by_mixing, np.linspace(0, 1, 41)))
    assert by_mixing(fit.mixing_) <= best + 1e-4 * abs(best)
    assert fit.passes_ == 1


@pytest.mark.parametrize("criterion", ["gcv", "press"])
@pytest.mark.parametrize(
    ("d", "frequency", "noise"), [(1, 6, 1), (1, 900, 1), (1, 20, 1e-4), (2, 6, 0.3), (2, 70, 1)]
)
def test_local_search_on_many_rows_finds_the_global_minimum(criterion, d, frequency, noise):
    rng = np.random.default_rng(d)
    X = rng.random((10_500, d))
    y = np.sin(frequency * X[:, 0]) + noise * rng.normal(size=len(X))
    fit = mr.LocalRegression(bandwidth="shared", criterion=criterion).fit(X, y)
    bandwidths = np.geomspace(1e-4 if d == 1 else 5e-3, 2, 30)
    values = mr.selection.profile(fit, X, y, bandwidths=bandwidths)["value"]
    assert mr.selection.criterion_value(fit, criterion) <= values.min() * (1 + 1e-4)


def test_press_refuses_several_passes():
    X, y, _ = naive.make_data(1, 40)
    with pytest.raises(ValueError, match="pass"):
        mr.MRR(criterion="press", passes=2).fit(X, y)
