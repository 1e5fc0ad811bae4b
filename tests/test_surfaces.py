"""Canonical analysis and optimisation, against known answers and fine grids."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import modelrobust as mr

GRID = pd.DataFrame(itertools.product(np.linspace(-2, 2, 7), repeat=2), columns=["a", "b"])
QUADRATIC = GRID.eval("80 + 2*a + 3*b - 2*a**2 - 3*b**2 + a*b")
MAXIMUM = [15 / 23, 14 / 23]


@pytest.mark.parametrize(
    "estimator",
    [
        mr.ORMRR(),
        mr.Hatlink(bandwidth=0.3, mixing=0.5),
        mr.LinearModel(model="a*b + I(a**2) + I((b-1)**2)"),
    ],
    ids=repr,
)
def test_canonical_known_answer(estimator):
    result = mr.canonical(estimator.fit(GRID, QUADRATIC))
    assert_allclose(result.point, MAXIMUM)
    assert result.value == pytest.approx(81.5652, abs=1e-4)
    assert_allclose(result.eigenvalues, [-1.7929, -3.2071], atol=1e-4)
    vectors = result.eigenvectors
    assert_allclose(vectors * result.eigenvalues @ vectors.T, [[-2, 0.5], [0.5, -3]])
    assert (result.kind, result.inside) == ("maximum", True)


def test_canonical_coding_and_fixed():
    natural = pd.DataFrame({"a": 85 + 5 * GRID["a"], "b": 1e9 + 100 * GRID["b"]})
    fit = mr.MRR().fit(natural, QUADRATIC)
    result = mr.canonical(fit, coding={"a": (85, 5), "b": (1e9, 100)})
    assert_allclose(result.point, MAXIMUM, atol=1e-7)
    assert_allclose(result.eigenvalues, [-1.7929, -3.2071], atol=1e-4)
    assert result.settings["a"] == pytest.approx(85 + 5 * MAXIMUM[0])
    assert_allclose(mr.canonical(fit, fixed={"b": 1e9}).point, [87.5])


@pytest.mark.parametrize(
    ("surface", "kind"), [("a**2 + b**2", "minimum"), ("a*b", "saddle"), ("-(a-b)**2", "ridge")]
)
def test_canonical_classifies_the_stationary_point(surface, kind):
    assert mr.canonical(mr.MRR().fit(GRID, GRID.eval(surface))).kind == kind


@pytest.mark.parametrize(("model", "message"), [("linear", "no curvature"), (3, "is quadratic")])
def test_canonical_needs_a_quadratic(model, message):
    with pytest.raises(ValueError, match=message):
        mr.canonical(mr.LinearModel(model=model).fit(GRID, QUADRATIC + GRID["a"] ** 3))


def test_chemreact_as_rsm_reports_it(shared_data):
    data = pd.read_csv(shared_data / "real" / "chemreact.csv")
    fit = mr.LinearModel(model="quadratic", factors=["Block"]).fit(
        data.drop(columns="y"), data["y"]
    )
    result = mr.canonical(fit, coding={"Time": (85, 5), "Temp": (175, 5)})
    # rsm(Yield ~ Block + SO(x1, x2), coded.data(ChemReact, x1 ~ (Time-85)/5, x2 ~ (Temp-175)/5))
    assert_allclose(result.point, [0.3722954, 0.3343802], atol=1e-6)
    assert_allclose(result.eigenvalues, [-0.9233027, -1.3186949], atol=1e-6)
    assert mr.lack_of_fit(fit).pure_error.pvalue == pytest.approx(0.6851, abs=1e-4)


def test_optimize_known_answer():
    best = mr.optimize(mr.ORMRR().fit(GRID, QUADRATIC), "max")
    assert_allclose(best.point, MAXIMUM, atol=1e-6)
    assert best.value == pytest.approx(81.5652, abs=1e-4)
    assert (best.on_boundary, best.supported) == (False, True)


def test_bounds_and_fixed():
    fit = mr.MRR().fit(GRID, QUADRATIC)
    best = mr.optimize(fit, "max", bounds={"a": (None, 0)})
    assert_allclose(best.point, [0, 0.5], atol=1e-6)
    assert best.on_boundary
    assert_allclose(mr.optimize(fit, "max", fixed={"b": 2}).point, [1, 2], atol=1e-6)
    minimum = mr.optimize(fit, "min", bounds=[(-5, 5), (-5, 5)])
    assert_allclose(minimum.point, [5, -5])
    assert not minimum.supported


def test_optimize_finds_the_global_optimum():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(600, 2))
    y = np.sin(14 * X[:, 0]) * np.sin(11 * X[:, 1]) * (2 - np.hypot(*(X - 0.6).T))
    fit = mr.MRR(bandwidth=0.06, mixing=1).fit(X, y + 0.05 * rng.normal(size=600))
    dense = fit.predict(np.array(list(itertools.product(*np.linspace(X.min(0), X.max(0), 200).T))))
    best = mr.optimize(fit, "max")
    assert dense.max() <= best.value <= dense.max() + 0.01
    assert best.interval[0] < best.value < best.interval[1]
    assert mr.optimize(fit, "min").value <= dense.min()


def test_the_search_stays_near_the_data_unless_given_bounds():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(300, 1)) + 0.02 * rng.normal(size=(300, 2))
    fit = mr.MRR(model="linear", bandwidth=0.05, mixing=1).fit(X, X[:, 0] - X[:, 1])
    default, bounded = mr.optimize(fit, "max"), mr.optimize(fit, "max", bounds={"x1": (0, 1)})
    assert default.supported
    assert default.on_boundary
    assert default.value < 0.3 < 0.9 < bounded.value
    with pytest.raises(ValueError, match="unsupported"):
        mr.optimize(fit, "max", fixed={"x1": 50})


def test_the_empty_corners_of_a_composite_design_are_not_searched():
    X = np.vstack(
        [
            list(itertools.product([-1, 1], repeat=4)),
            2 * np.eye(4),
            -2 * np.eye(4),
            np.zeros((4, 4)),
        ]
    )
    fit = mr.ORMRR().fit(X, X.sum(axis=1) + 0.1 * np.random.default_rng(0).normal(size=len(X)))
    best = mr.optimize(fit, "max")
    assert 2 <= np.linalg.norm(best.point) < 2.5
    assert best.on_boundary


def test_optimize_reaches_a_target_or_warns():
    fit = mr.MRR().fit(GRID, QUADRATIC + np.random.default_rng(0).normal(size=49))
    assert mr.optimize(fit, 75).value == pytest.approx(75, abs=1e-4)
    with pytest.warns(mr.ModelRobustWarning, match="does not reach"):
        nearest = mr.optimize(fit, 1000)
    assert nearest.value == pytest.approx(mr.optimize(fit, "max").value)


def test_factors_are_fixed():
    X = pd.concat([GRID.assign(line="east"), GRID.assign(line="west")], ignore_index=True)
    fit = mr.MRR().fit(X, np.concatenate([QUADRATIC, QUADRATIC + 4]))
    first, west = mr.optimize(fit, "max"), mr.optimize(fit, "max", fixed={"line": "west"})
    assert (first.point["line"], west.point["line"]) == ("east", "west")
    assert west.value - first.value == pytest.approx(4)
    assert_allclose(fit.predict(pd.DataFrame([west.point])), west.value)


@pytest.mark.parametrize(
    ("goal", "options", "message"),
    [
        ("best", {}, "goal"),
        (np.nan, {}, "goal"),
        ("max", {"fixed": {"c": 1}}, "'c'"),
        ("max", {"fixed": {"a": 1, "b": 1}}, "left to vary"),
        ("max", {"bounds": {"a": (1, 0)}}, "lower < upper"),
        ("max", {"bounds": {"a": (0, 1)}, "fixed": {"a": 1}}, "is fixed"),
    ],
)
def test_invalid_arguments_raise(goal, options, message):
    with pytest.raises(ValueError, match=message):
        mr.optimize(mr.MRR().fit(GRID, QUADRATIC), goal, **options)


def make_switch_data(dtype):
    """A peak at a = 0.7 if `on`, and a lower one at a = 0.3 if not."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.uniform(size=60), "on": (np.arange(60) % 2).astype(dtype)})
    return X, 0.5 * X.on - 4 * (X.a - 0.3 - 0.4 * X.on) ** 2 + 0.01 * rng.normal(size=60)


@pytest.mark.parametrize("dtype", [bool, int])
def test_a_binary_variable_is_0_or_1(dtype):
    X, y = make_switch_data(dtype)
    fit = mr.LinearModel(model="a * on + I(a**2)").fit(X, y)
    result = mr.optimize(fit, "max")
    assert result.point["on"] == 1
    assert result.point["a"] == pytest.approx(0.7, abs=0.01)
    assert not result.on_boundary
    assert result.point_interval.loc["on"].tolist() == [1, 1]
    for target in (0.25, -0.2):
        result = mr.optimize(fit, target)
        assert result.point["on"] in (0, 1)
        assert result.value == pytest.approx(target, abs=1e-5)
    compromise = mr.optimize_desirability([mr.Goal(fit, 0.25)])
    assert compromise.point["on"] in (0, 1)
    assert set(mr.suggest_runs(fit, 3)["on"]) <= {0, 1}


def test_bounds_make_a_0_1_number_continuous():
    fit = mr.LinearModel(model="a + on").fit(X := make_switch_data(int)[0], X.a + 2 * X.on)
    result = mr.optimize(fit, 1.5, bounds={"on": (0, 1)}, fixed={"a": 0.5})
    assert result.point["on"] == pytest.approx(0.5)
    with pytest.warns(mr.ModelRobustWarning, match="does not reach"):
        assert mr.optimize(fit, 1.6, fixed={"a": 0.5}).point["on"] == 1


def test_continuous_analyses_fix_a_boolean():
    fit = mr.LinearModel(model="a * on + I(a**2)").fit(*make_switch_data(bool))
    assert_allclose(mr.canonical(fit).settings[["a", "on"]], [0.3, 0], atol=0.01)
    assert set(mr.compute_ridge_path(fit, "max", [0, 0.5])["on"]) == {0}


def test_optimize_searches_many_switches_and_one_hot_columns():
    rng = np.random.default_rng(0)
    switches, one_hot = rng.integers(2, size=(300, 16)), np.eye(3)[np.arange(300) % 3]
    X = np.column_stack([switches, one_hot, rng.uniform(size=300)])
    slopes = np.append(rng.normal(size=16), [0, 2, 1, 1])
    with pytest.warns(mr.ModelRobustWarning, match="aliased"):
        fit = mr.LinearModel().fit(X, X @ slopes)
    result = mr.optimize(fit, "max", bounds={"x20": (0, 1)})
    assert_allclose(result.point, [*(slopes[:16] > 0), 0, 1, 0, 1], atol=1e-9)


def test_the_printed_optimum_names_a_factor_that_was_not_optimised():
    X = GRID.assign(kind=np.resize(["p", "q"], len(GRID)))
    fit = mr.LinearModel(model="quadratic").fit(X, QUADRATIC + (X.kind == "q"))
    assert "kind is fixed at its first level" in repr(mr.optimize(fit, "max"))
    assert "first level" not in repr(mr.optimize(fit, "max", fixed={"kind": "q"}))


def test_the_interval_of_a_dose_is_not_negative():
    dose = np.geomspace(0.1, 100, 20)
    y = -np.log(dose) + 0.1 * np.random.default_rng(0).normal(size=20)
    fit = mr.LinearModel(model="log(dose)").fit({"dose": dose}, y)
    assert mr.optimize(fit, "max").point_interval.loc["dose", "lower"] == 0
