"""Which points the data support, which predictions are estimable, and where optimize searches."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog

import modelrobust as mr

ESTIMATORS = [
    mr.ORMRR(),
    mr.MRR(bandwidth=2),
    mr.LinearModel(),
    mr.DualModel(mean=mr.LinearModel()),
]
all_estimators = pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
ignore_aliasing = pytest.mark.filterwarnings("ignore:.*aliased")


def find_supported(X, points, estimator=ESTIMATORS[2]):
    X = np.reshape(X, (len(X), -1))
    y = X.sum(axis=1) + np.random.default_rng(0).normal(size=len(X))
    fit = estimator.fit(X, y)
    assert fit.predict_frame(X)["supported"].all()
    return fit.predict_frame(points)["supported"].tolist()


def make_simplex_centroid_design(component_count):
    subsets = np.array(list(itertools.product([0.0, 1.0], repeat=component_count))[1:])
    return subsets / subsets.sum(axis=1, keepdims=True)


@all_estimators
def test_correlated_columns_support_only_their_own_combinations(estimator):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 2)) @ [[1, 0, 1], [0, 100, 1]] + 0.03 * rng.normal(size=(150, 3))
    assert find_supported(X, [[0.5, 50, 1], [0.5, 50, 0]], estimator) == [True, False]


@all_estimators
def test_the_hole_of_a_ring_is_not_supported(estimator):
    rng = np.random.default_rng(0)
    z = rng.uniform(0.8, 1, 200) * np.exp(2j * np.pi * rng.uniform(size=200))
    points = [[0.9, 0], [0, 0], [0.9, 0.9]]
    assert find_supported(np.c_[z.real, z.imag], points, estimator) == [True, False, False]


@pytest.mark.parametrize("row_count", [100, 50_000])
def test_a_gap_in_one_variable_is_not_supported(row_count):
    x = np.random.default_rng(0).uniform(0, 0.8, row_count)
    assert find_supported(x + 0.2 * (x > 0.4), [0.2, 0.5, 0.8]) == [True, False, True]


@pytest.mark.parametrize(("row_count", "d"), [(200, 1), (300, 3), (1000, 8), (20_000, 4)])
@pytest.mark.parametrize("distribution", ["uniform", "normal", "exponential"])
def test_new_rows_of_the_same_distribution_are_supported(distribution, row_count, d):
    X = getattr(np.random.default_rng(0), distribution)(size=(row_count + 1000, d))
    assert np.mean(find_supported(X[:row_count], X[row_count:])) > 0.93


@pytest.mark.parametrize(
    "levels",
    [
        [[-1, 1]] * 2,
        [[-1, 1]] * 8,
        [[10, 20, 30], np.arange(60)],
        [[0, 0.001, 0.01, 0.1, 1, 10, 100]],
        [2.0 ** np.arange(14)],
    ],
)
def test_the_interior_of_a_designed_grid_is_supported(levels):
    X = np.array(list(itertools.product(*levels)) * 2)
    points = np.random.default_rng(0).uniform(X.min(axis=0), X.max(axis=0), (300, len(levels)))
    assert all(find_supported(X, points))


def test_near_replicates_leave_no_gaps():
    x = np.repeat(np.arange(6.0), 3) + np.random.default_rng(0).normal(0, 1e-3, 18)
    assert all(find_supported(x, np.linspace(0.1, 4.9, 50)))


@ignore_aliasing
@pytest.mark.parametrize("estimator", [mr.ORMRR(), mr.LinearModel(model="0 + (x1 + x2 + x3)**2")])
def test_a_mixture_supports_only_points_that_sum_to_one(estimator):
    X = np.tile(make_simplex_centroid_design(3), (2, 1))
    points = [[0.2, 0.3, 0.5], [0.2, 0.3, 0.55]]
    assert find_supported(X, points, estimator) == [True, False]


@ignore_aliasing
@pytest.mark.parametrize(
    "estimator",
    [mr.LinearModel(), mr.ORMRR(), mr.MRR(bandwidth=1, mixing=0.5), mr.LinearModel(loss="huber")],
    ids=repr,
)
def test_intervals_are_unbounded_exactly_outside_the_row_space(estimator):
    X = np.array([*itertools.product([-1, 1], repeat=3), *[[0, 0, 0]] * 3] * 2, dtype=float)
    y = X.sum(axis=1) + np.random.default_rng(0).normal(size=len(X))
    points = np.array(list(itertools.product([-1, -0.5, 0, 0.5], repeat=3)))
    is_estimable = np.ptp(points**2, axis=1) == 0  # the design identifies the squares' sum alone
    estimator = estimator.set_params(model="quadratic")
    frame = estimator.fit(X, y).predict_frame(points)
    assert frame["supported"].tolist() == is_estimable.tolist()
    assert np.isfinite(frame["prediction"]).all()
    for column in ("se", "lower", "upper", "new_lower", "new_upper"):
        assert np.isinf(frame[column]).tolist() == (~is_estimable).tolist()
    fits = mr.fit_many(estimator, X, y, groups=np.zeros(len(y), int))
    pd.testing.assert_frame_equal(fits.predict_frame(points, 0), frame)


@ignore_aliasing
def test_an_empty_cell_and_a_constant_column_are_not_estimable():
    X = pd.DataFrame({"f": list("aab") * 3, "g": list("uvu") * 3, "x": 2.0})
    fit = mr.LinearModel(model="f * g + x").fit(X, np.arange(9.0))
    frame = fit.predict_frame({"f": ["b", "b", "b"], "g": ["u", "v", "u"], "x": [2, 2, 3]})
    assert np.isfinite(frame["upper"]).tolist() == frame["supported"].tolist() == [1, 0, 0]


@ignore_aliasing
@pytest.mark.parametrize("model", ["linear", "0 + x1 + x2 + x3 + x4"])
@pytest.mark.parametrize(
    "options", [{}, {"bounds": {"x4": (0, 0.3), "x1": (0.1, 1)}}, {"fixed": {"x2": 0.25}}]
)
def test_the_best_linear_blend_solves_the_linear_program(model, options):
    X, effects = 100 * make_simplex_centroid_design(4), np.array([1.0, 2, 3, 4])
    options = {key: {x: 100 * np.array(v) for x, v in d.items()} for key, d in options.items()}
    limits = options.get("bounds", {}) | {x: (v, v) for x, v in options.get("fixed", {}).items()}
    bounds = [limits.get(f"x{k}", (0, 100)) for k in range(1, 5)]
    expected = linprog(-effects, A_eq=np.ones((1, 4)), b_eq=[100], bounds=bounds).x
    best = mr.optimize(mr.LinearModel(model=model).fit(X, X @ effects), "max", **options)
    assert_allclose(best.point, expected, atol=1e-5)
    assert best.on_boundary


@ignore_aliasing
@pytest.mark.parametrize("digits", [15, 3, 2])
@pytest.mark.parametrize("estimator", [mr.LinearModel(model="0 + (x1 + x2 + x3)**2"), mr.ORMRR()])
def test_an_interior_mixture_optimum_sums_to_one(estimator, digits):
    blends = np.array([(a, b, 4 - a - b) for a in range(5) for b in range(5 - a)]) / 4
    X, peak = np.vstack([blends, np.full(3, 1 / 3)]), [0.5, 0.3, 0.2]
    fit = estimator.fit(X.round(digits), 10 - ((X - peak) ** 2).sum(axis=1))
    best = mr.optimize(fit, "max")
    assert best.point.sum() == pytest.approx(1, abs=1e-6)
    assert_allclose(best.point, peak, atol=0.05 if digits < 15 else 1e-4)
    assert (best.supported, best.on_boundary) == (True, False)
    assert mr.optimize(fit, 9.9).point.sum() == pytest.approx(1, abs=1e-6)
    with pytest.raises(ValueError, match="linear equality"):
        mr.optimize(fit, "max", bounds={"x1": (0.6, 1), "x2": (0.6, 1)})


@ignore_aliasing
def test_rows_that_lie_near_an_equality_by_chance_are_searched():
    rng = np.random.default_rng(0)
    sizes = np.repeat(np.linspace(1, 1.2, 4), 10)
    X = np.column_stack([sizes, 1 / sizes**0.2, rng.uniform(size=40)])
    fit = mr.LinearModel(model="quadratic").fit(X, sizes + X[:, 2] + 0.01 * rng.normal(size=40))
    assert mr.optimize(fit, "max").value >= fit.fitted_.max() - 1e-6


@all_estimators
def test_the_optimum_of_eight_correlated_variables_is_near_the_rows(estimator):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(200, 3)) @ rng.normal(size=(3, 8)) + 0.05 * rng.normal(size=(200, 8))
    y = X @ rng.normal(size=8) + 0.1 * rng.normal(size=200)
    fit = estimator.fit(X, y)
    best = mr.optimize(fit, "max")
    assert best.supported
    assert fit.fitted_.max() - 1e-6 <= best.value < y.max() + 0.25 * np.ptp(y)
