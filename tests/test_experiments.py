"""Constraints, intervals for an optimum, compromises, ridge paths and next runs."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.axes import Axes
from next_runs import measure_regrets
from numpy.testing import assert_allclose
from scipy.optimize import brentq
from scipy.spatial.distance import cdist, pdist
from sklearn.model_selection import LeaveOneOut, cross_val_predict

import modelrobust as mr

GRID = pd.DataFrame(itertools.product(np.linspace(-2, 2, 7), repeat=2), columns=["a", "b"])
COMPOSITE = pd.DataFrame(
    [*itertools.product([-1, 1], repeat=2), *2**0.5 * np.eye(2), *-(2**0.5) * np.eye(2)]
    + [(0, 0)] * 5,
    columns=["a", "b"],
)
BLENDS = pd.DataFrame(
    np.array([(a, b, 4 - a - b) for a in range(5) for b in range(5 - a)]) / 4, columns=list("abc")
)
SCHEFFE = "0 + (a + b + c)**2"


def fit_surface(expression, X=GRID, noise=0.0, seed=0, estimator=None):
    y = X.eval(expression) + np.random.default_rng(seed).normal(0, noise, len(X))
    return (estimator or mr.LinearModel(model="quadratic")).fit(X, y.rename(f"({expression})"))


@pytest.mark.parametrize(
    ("constraints", "expected"),
    [
        (["a + b <= 1"], [0.5, 0.5]),
        ("a + b < 5", [1, 1]),
        (["-1 <= a - 2 * b <= 3", "(a >= 1.5) & (b > -1)"], [1.5, 1]),
        (["a**2 + b**2 <= 0.5"], [0.5, 0.5]),
        (["a == b + 1"], [1.5, 0.5]),
        (["a * b == 2.25", "a <= 1.25"], [1.25, 1.8]),
        (["log(a) <= -1"], [np.exp(-1), 1]),
        (["0.999 <= a + b <= 1", "abs(a - b) <= 1e-3"], [0.5, 0.5]),
    ],
)
def test_constraints_give_the_nearest_feasible_point(constraints, expected):
    best = mr.optimize(fit_surface("-(a - 1)**2 - (b - 1)**2"), "max", constraints=constraints)
    assert_allclose(best.point, expected, atol=1e-5)
    assert best.on_boundary == (constraints not in ("a + b < 5", ["a == b + 1"]))


def test_constraints_combine_with_mixtures_factors_targets_and_quoted_names():
    blend = fit_surface("a + 2 * b + 3 * c", BLENDS, estimator=mr.LinearModel(model=SCHEFFE))
    assert_allclose(
        mr.optimize(blend, "max", constraints="c <= 3 * a").point, [0.25, 0, 0.75], atol=1e-6
    )
    X = pd.concat([GRID.assign(g=g) for g in "uv"], ignore_index=True)
    fit = mr.LinearModel().fit(X.rename(columns={"a": "a (s)"}), X["a"] + X["b"])
    options = {"constraints": ["`a (s)` <= (g == 'v')", "b <= 0"]}
    assert mr.optimize(fit, "max", **options).value == pytest.approx(0, abs=1e-6)
    assert mr.optimize(fit, "max", fixed={"g": "v"}, **options).value == pytest.approx(1)
    assert_allclose(
        mr.optimize(fit, 0.5, constraints="b == 1.5").point.iloc[:2].astype(float),
        [-1, 1.5],
        atol=1e-5,
    )
    with pytest.raises(ValueError, match="which is a factor"):
        mr.optimize(fit, "max", constraints="g <= 1")


@pytest.mark.parametrize(
    ("constraint", "message"),
    [
        ("a + b", "must compare"),
        ("a = 1", "must compare"),
        ("a != 1", "must compare"),
        ("z <= 1", "'z', which is not a variable"),
        ("a^2 <= 1", "not a power"),
        ("print(a) <= 1", "not allowed"),
        ("a + b >= 5", "No point satisfies the constraints"),
        ("1 > 2", "No point satisfies the constraints"),
        (abs, "must be strings"),
    ],
)
def test_invalid_constraints_raise(constraint, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mr.optimize(fit_surface("2 * a"), "max", constraints=[constraint])


@pytest.mark.parametrize(
    "surface", ["-4 * (a - 0.3)**2 - 4 * (b + 0.2)**2", "9 * exp(-(a - 0.3)**2 - (b + 0.2)**2)"]
)
def test_point_interval_covers_the_optimum_and_is_finite(surface):
    fits = (fit_surface(surface, COMPOSITE, 0.3, seed) for seed in range(8))
    lower, upper = np.array([mr.optimize(fit, "max").point_interval for fit in fits]).T
    assert ((lower.T <= [0.3, -0.2]) & (upper.T >= [0.3, -0.2])).all(axis=1).sum() >= 7
    assert np.median(upper - lower) < 0.8


def test_point_interval_nears_fiellers_for_a_cubic_with_many_rows():
    X = pd.DataFrame({"a": np.linspace(-2, 2, 2000)})
    fit = fit_surface("-(a - 0.5)**2", X, 1.0)
    cubic = fit_surface("-(a - 0.5)**2", X, 1.0, estimator=mr.LinearModel(model=3))

    def compute_margin(x):
        contrast = np.array([0, 1, 2 * x, 3 * x**2])
        return abs(contrast @ cubic.params_) - 1.96 * np.sqrt(
            contrast @ cubic.params_cov_ @ contrast
        )

    best = mr.optimize(fit, "max")
    expected = [brentq(compute_margin, best.point["a"], end) for end in (0, 1)]
    assert 0.9 < np.ptp(best.point_interval.to_numpy()) / np.ptp(expected) < 2.5
    narrow = mr.optimize(fit, "max", level=0.5).point_interval
    assert np.ptp(narrow.to_numpy()) < np.ptp(best.point_interval.to_numpy())


@pytest.mark.parametrize("X", [GRID, COMPOSITE], ids=["grid", "composite"])
def test_point_interval_is_open_along_a_ridge(X):
    interval = mr.optimize(fit_surface("-5 * (b - 0.2)**2", X, 0.2), "max").point_interval
    assert interval.loc["a"].tolist() == [-np.inf, np.inf]
    assert -0.5 < interval.loc["b", "lower"] < 0.2 < interval.loc["b", "upper"] < 0.9
    rising = fit_surface("3 * a - 5 * b**2", X, 0.2)
    assert np.isinf(mr.optimize(rising, "max").point_interval.loc["a"]).tolist() == [False, True]
    for options in ({"bounds": {"a": (-1, 0.5)}}, {"constraints": "a <= 0.5"}):
        interval = mr.optimize(rising, "max", **options).point_interval
        assert interval.loc["a", "upper"] == pytest.approx(0.5)


def test_results_print_and_pickle():
    fit = fit_surface("-a**2 - b**2", noise=0.1)
    fit.fit(GRID.set_axis(["<a>", "b"], axis=1), fit.fitted_ + fit.residuals_)
    for result in (
        mr.optimize(fit, "max"),
        mr.canonical(fit),
        mr.optimize_desirability([mr.Goal(fit, "max")]),
    ):
        assert f"{result.point['<a>']:.6g}" in repr(result)
        assert "<td>&lt;a&gt;</td>" in result._repr_html_()
        assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


def test_a_block_number_is_not_optimised_without_notice():
    X = COMPOSITE.iloc[[0, 1, 2, 3, 8, 9, 4, 5, 6, 7, 10, 11]].assign(day=np.repeat([1, 2], 6))
    y, model = X.eval("day - a**2 - b**2"), "I(a**2) + I(b**2) + {}"
    with pytest.warns(mr.ModelRobustWarning, match="'day' seems to hold block numbers"):
        mr.optimize(mr.LinearModel(model=model.format("day")).fit(X, y), "max")
    fit = mr.LinearModel(model=model.format("Block")).fit(X.rename(columns={"day": "Block"}), y)
    with pytest.warns(mr.ModelRobustWarning, match="fixed at 1"):
        assert_allclose(mr.optimize(fit, "max").point, [0, 0, 1], atol=1e-6)


@pytest.mark.filterwarnings("error")
def test_a_numbered_level_is_not_a_block():
    X = pd.DataFrame(itertools.product([1, 2, 3], [10, 20, 30]), columns=["a", "batch_size"])
    assert mr.optimize(fit_surface("batch_size - (a - 2.2)**2", X), "max").point[
        "a"
    ] == pytest.approx(2.2)


@pytest.mark.parametrize("weight", [1, 3])
def test_the_compromise_beats_a_fine_grid(weight):
    surfaces = "10 - (a - 1)**2 - b**2", "a + b", "a - b"
    high, low, target = map(fit_surface, surfaces)
    goals = [mr.Goal(high, "max", 4, 10, weight), mr.Goal(low, "min", -2, 3)]
    best = mr.optimize_desirability([*goals, mr.Goal(target, 0.5, lower=-1, upper=1)])

    def compute_desirability(X):
        u, v, w = (X.eval(surface) for surface in surfaces)
        parts = np.interp(u, [4, 10], [0, 1]) ** weight * np.interp(v, [-2, 3], [1, 0])
        return (parts * np.interp(w, [-1, 0.5, 1], [0, 1, 0])) ** (1 / (weight + 2))

    dense = pd.DataFrame(itertools.product(np.linspace(-2, 2, 401), repeat=2), columns=["a", "b"])
    assert 0 <= best.desirability - compute_desirability(dense).max() + 1e-9 < 1e-4
    assert best.desirability == pytest.approx(compute_desirability(pd.DataFrame([best.point]))[0])
    assert best.predictions["(a - b)"] == pytest.approx(0.5, abs=1e-7)


def test_a_compromise_matches_variables_and_levels_by_name():
    X = pd.concat([GRID.assign(g=g) for g in "uvw"], ignore_index=True)
    first = mr.LinearModel().fit(X[["a", "g"]], X["a"] + 1)
    part = X.query("g != 'u' and a < 1")
    second = mr.LinearModel().fit(part[["g", "b", "a"]], part["b"] + 10 * (part["g"] == "w"))
    goals = [mr.Goal(first, "max"), mr.Goal(second, "max")]
    best = mr.optimize_desirability(goals, fixed={"g": "w"}, constraints="b <= 1")
    assert_allclose(best.predictions, [5 / 3, 11], atol=1e-6)
    with pytest.raises(ValueError, match="has not seen"):
        mr.optimize_desirability(goals)


def test_a_narrow_acceptable_region_is_found_and_an_empty_one_warns():
    first, second = fit_surface("a + b"), fit_surface("a - b")
    goals = [mr.Goal(first, 1, 0.999, 1.001), mr.Goal(second, 0, -0.001, 0.001)]
    assert_allclose(mr.optimize_desirability(goals).point, [0.5, 0.5], atol=1e-6)
    with pytest.warns(mr.ModelRobustWarning, match=r"fails for \(a \+ b"):
        assert mr.optimize_desirability([mr.Goal(first, "max", 5, 6)]).desirability == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("best",), "goal must"),
        (("max", 2, 1), "below upper"),
        ((5, 0, 1), "between lower and upper"),
        (("max", 0, np.inf), "finite"),
        (("max", 0, 1, 0), "positive"),
    ],
)
def test_invalid_goals_raise(arguments, message):
    with pytest.raises(ValueError, match=message):
        mr.Goal(fit_surface("2 * a"), *arguments)


def test_the_ridge_path_of_heli_is_the_published_one(shared_data):
    data = pd.read_csv(shared_data / "real" / "heli.csv")
    fit = mr.LinearModel(model="quadratic", factors=["block"]).fit(data.iloc[:, 1:], data["y"])
    path = mr.compute_ridge_path(fit, "max", [0, 1, 2, 5])
    # steepest(rsm(ave ~ block + SO(x1, x2, x3, x4), heli)), which rounds to three decimals
    expected = [[0] * 4, [-0.351, 0.538, 0.312, -0.7], [-0.846, 1.007, 0.745, -1.309]]
    assert_allclose(path.iloc[:, 1:5], [*expected, [-2.385, 2.373, 2.086, -3.054]], atol=1e-3)
    assert_allclose(path["prediction"], [372.8, 382.675, 398.485, 484.75], atol=0.03)
    assert path["supported"].tolist() == [True, True, True, False]


def test_the_ridge_path_is_in_coded_units_and_follows_the_smooth():
    X = COMPOSITE * [10, 0.1] + [50, 3]
    fit = mr.LinearModel().fit(X, 3 * COMPOSITE["a"] + 4 * COMPOSITE["b"])
    assert_allclose(mr.compute_ridge_path(fit, "min", 1)[["a", "b"]], [[44, 2.92]], atol=1e-5)
    path = mr.compute_ridge_path(fit, "max", [1], {"a": (40, 40 / 3)})
    assert_allclose(path[["a", "b"]], [[40 + 40 / 3 / 2**0.5, 3 + 0.1 / 2**0.5]], atol=1e-5)

    fit = fit_surface("sin(1.5 * a) * cos(b - 0.5)", estimator=mr.MRR(model="linear"))
    path = mr.compute_ridge_path(fit, "max")
    assert path["supported"].all()
    circle = 1.5 * np.exp(2j * np.pi * np.linspace(0, 1, 2000))
    expected = fit.predict(np.c_[circle.real, circle.imag]).max()
    assert mr.compute_ridge_path(fit, "max", 1.5)["prediction"][0] == pytest.approx(expected, 1e-4)
    with pytest.raises(ValueError, match="radii"):
        mr.compute_ridge_path(fit, "max", [-1])


def test_a_mixtures_ridge_path_and_next_runs_are_mixtures():
    fit = fit_surface("a + 2 * b + 9 * a * c", BLENDS, 0.1, estimator=mr.LinearModel(model=SCHEFFE))
    runs = mr.suggest_runs(fit, 4, "max", constraints="a <= 0.4")
    assert runs["a"].max() <= 0.4
    for table in (runs, mr.suggest_runs(fit, 4), mr.compute_ridge_path(fit, "max")[list("abc")]):
        assert_allclose(table.sum(axis=1), 1)
        assert (table >= 0).all(axis=None)


@pytest.mark.parametrize("estimator", [mr.LinearModel(), mr.ORMRR()], ids=repr)
def test_next_runs_fill_a_gap_that_the_model_alone_would_ignore(estimator):
    X = pd.DataFrame({"a": np.repeat([0, 0.05, 0.95, 1], 3)})
    fit = fit_surface("a", X, 0.05, estimator=estimator)
    assert 0.3 < mr.suggest_runs(fit, 1)["a"][0] < 0.7
    assert mr.suggest_runs(fit, 1, bounds={"a": (0, 3)})["a"][0] > 1.5


def test_next_runs_are_distinct_and_complete_a_factorial():
    X = COMPOSITE.drop(range(4, 8))
    runs = mr.suggest_runs(fit_surface("a - a**2", X, 0.1, estimator=mr.LinearModel()), 4)
    assert min(pdist(runs).min(), cdist(runs, X).min()) > 0.5
    assert (
        not mr.LinearModel(model="quadratic")
        .fit(pd.concat([X, runs]), np.arange(13.0) ** 3)
        .params_.tolist()
        .count(0)
    )


def test_next_runs_choose_levels_unless_fixed_and_seek_a_target():
    X = pd.concat([GRID.assign(g=g, on=g == "u") for g in "uv"], ignore_index=True)
    X["on"] = np.arange(len(X)) % 2 == 0
    fit = fit_surface("a + 5 * (g == 'v') + on", X, 0.2, estimator=mr.LinearModel())
    runs = mr.suggest_runs(fit, 3, "max")
    assert runs[["g", "on"]].to_numpy().tolist() == [["v", True]] * 3
    runs = mr.suggest_runs(fit, 3, 1.5, fixed={"g": "u"})
    assert_allclose(fit.predict(runs), 1.5, atol=0.3)
    with pytest.raises(ValueError, match="run_count"):
        mr.suggest_runs(fit, 0)


def test_next_runs_halve_the_regret_of_space_filling_runs():
    regrets = measure_regrets("Hartmann 3", ["suggest_runs", "space-filling"], range(3), 0.02)
    assert regrets["suggest_runs"] < regrets["space-filling"] / 2


@pytest.mark.parametrize(
    "estimator",
    [
        mr.LocalRegression(),
        mr.Hatlink(),
        mr.DualModel(),
        mr.ORMRR(smoother="gp"),
        mr.LinearModel(model="quadratic", random_effects=["g"]),
        mr.LinearModel(model="quadratic", autocorrelation="a"),
        mr.LinearModel(model=mr.models.Nonlinear("h * exp(-(a - m)**2)", {"h": 1, "m": 0})),
    ],
    ids=repr,
)
def test_every_kind_of_fit_locates_a_peak(estimator):
    X = pd.DataFrame({"a": np.linspace(-1, 1.6, 60)})
    if getattr(estimator, "random_effects", None):
        X["g"] = np.arange(60) % 5
    fit = fit_surface("5 * exp(-(a - 0.3)**2)", X, 0.2, estimator=estimator)
    lower, upper = mr.optimize(fit, "max").point_interval.loc["a"]
    assert 0 < lower < 0.3 < upper < 0.6
    assert_allclose(mr.suggest_runs(fit, 2, "max")["a"][0], 0.3, atol=0.3)
    assert mr.optimize_desirability([mr.Goal(fit, "max", 0, 9)]).point["a"] == pytest.approx(
        0.3, abs=0.15
    )


def test_the_summary_has_adjusted_and_predicted_r_squared_and_coded_coefficients():
    coded = fit_surface("a - 2 * b**2 + a * b", COMPOSITE, 0.5)
    y = coded.fitted_ + coded.residuals_
    X = COMPOSITE * [5, 0.2] + [85, -3]
    text = " ".join(str(mr.LinearModel(model="quadratic").fit(X, y).summary()).split())
    errors = y - cross_val_predict(coded, X, y, cv=LeaveOneOut())
    assert f"Adjusted R² {1 - coded.scale_**2 / y.var(ddof=1):.4f}" in text
    assert f"Predicted R² {1 - np.mean(errors**2) / y.var():.4f}" in text
    assert "Coding: (a - 85) / 5, (b + 3) / 0.2." in text
    for term, row in coded.params_table().iterrows():
        assert f"{term} {row.estimate:.6g} {row.se:.4g} {row.pvalue:.2g}" in text
    assert "coded units" not in coded.summary()
    assert "coded units" not in mr.LinearModel(model="a + I(b**2)").fit(X, y).summary()


@pytest.mark.parametrize(
    ("variance", "expected"),
    [(None, ["a", "b", "lot[T.20]"]), (mr.LinearModel(model="a"), ["a"])],
)
def test_the_variance_model_inherits_the_means_factors(variance, expected):
    X = pd.concat([GRID.assign(lot=lot) for lot in (10, 20)], ignore_index=True)
    y = X["a"] + X["lot"] * np.random.default_rng(0).normal(0, 0.01, len(X))
    fit = mr.DualModel(mean=mr.LinearModel(factors=["lot"]), variance=variance).fit(X, y)
    assert fit.variance_.terms_[1:] == expected
    best = mr.optimize(fit, "max", fixed={"lot": 20})
    assert best.std == pytest.approx(fit.predict_std(pd.DataFrame([best.point]))[0])


@pytest.mark.parametrize("minima", [[0, 0, 0], [10, 20, 30]])
def test_a_mixture_gets_a_ternary_plot(minima, monkeypatch):
    calls, draw = [], Axes.tricontourf
    monkeypatch.setattr(Axes, "tricontourf", lambda *a, **k: calls.append(a) or draw(*a, **k))
    span = 100 - sum(minima)
    fit = fit_surface("a + 3 * b", minima + span * BLENDS, estimator=mr.LinearModel(model=SCHEFFE))
    figure = mr.plot.surface(fit)
    ax, mesh, z = calls[0][:3]
    top = mesh.y / mesh.y.max()
    assert_allclose(
        z, minima[0] + span * top + 3 * (minima[1] + span * (1 - mesh.x - top / 2)), atol=1e-9
    )
    assert f"a = {minima[0] + span}" in [text.get_text() for text in ax.texts]
    pyplot.close(figure)
