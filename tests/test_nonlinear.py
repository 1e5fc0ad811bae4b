"""Nonlinear models against their formulas, finite differences and SciPy."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import least_squares
from sklearn.base import clone

import modelrobust as mr
from modelrobust._formula.expression import FUNCTIONS
from modelrobust.models import LogLogistic4, Nonlinear

DOSES = np.repeat(np.r_[0, np.geomspace(0.01, 100, 11)], 3)
TIMES = np.linspace(0, 10, 36)
LOGISTIC = "bottom + (top - bottom) / (1 + (ec50 / x)**hill)"
WEIBULL = "bottom + (top - bottom) * exp(-(x / location)**shape)"
FIVE_PARAMETER = "bottom + (top - bottom) / (1 + (location / x)**hill)**asymmetry"
ENDS = {"bottom": 1, "top": 9}
CURVES = [
    ("LogLogistic4", LOGISTIC, DOSES, ENDS | {"ec50": 2, "hill": -1.3}),
    ("LogLogistic4", LOGISTIC, DOSES, ENDS | {"ec50": 0.3, "hill": 0.8}),
    ("LogLogistic5", FIVE_PARAMETER, DOSES, ENDS | {"location": 2, "hill": 1.5, "asymmetry": 0.4}),
    ("LogLogistic5", FIVE_PARAMETER, DOSES, ENDS | {"location": 2, "hill": -1.2, "asymmetry": 3}),
    ("Weibull", WEIBULL, DOSES, ENDS | {"location": 2, "shape": 0.9}),
    ("Weibull", WEIBULL, DOSES, ENDS | {"location": 0.5, "shape": -0.9}),
    (
        "BrainCousens",
        "bottom + (top - bottom + hormesis * x) / (1 + (x / location)**slope)",
        DOSES,
        ENDS | {"hormesis": 12, "location": 1, "slope": 2},
    ),
    ("MichaelisMenten", "vmax * x / (km + x)", TIMES, {"vmax": 9, "km": 1.5}),
    (
        "ExponentialDecay",
        "plateau + (initial - plateau) * exp(-rate * x)",
        TIMES,
        {"plateau": 1, "initial": 9, "rate": 0.6},
    ),
    (
        "Gompertz",
        "asymptote * exp(-exp(-rate * (x - inflection)))",
        TIMES,
        {"asymptote": 9, "rate": 0.8, "inflection": 3},
    ),
]


def evaluate_formula(text, **values):
    with np.errstate(divide="ignore"):
        return eval(text, {"np": np, **FUNCTIONS}, values)


def compute_logistic(x, bottom=1.0, top=9.0, ec50=2.0, hill=-1.3):
    return evaluate_formula(LOGISTIC, x=x, bottom=bottom, top=top, ec50=ec50, hill=hill)


def make_noise(size, scale=0.1, seed=0):
    return np.random.default_rng(seed).normal(0, scale, size)


def fit_curve(model, x, y, sample_weight=None, **settings):
    return mr.LinearModel(model=model, **settings).fit(pd.DataFrame({"x": x}), y, sample_weight)


def solve_with_scipy(compute_residuals, start):
    """The estimates, and their covariance from a Jacobian by central differences."""
    result = least_squares(compute_residuals, start, "3-point", xtol=1e-14, ftol=1e-14, gtol=1e-14)
    variance = 2 * result.cost / (len(result.fun) - len(start))
    return result.x, variance * np.linalg.inv(result.jac.T @ result.jac)


def assert_matches_scipy(fit, text, x, y, start, weights=1.0):
    def compute_residuals(params):
        values = dict(zip(start, params, strict=True))
        return np.sqrt(weights) * (evaluate_formula(text, x=x, **values) - y)

    params, covariance = solve_with_scipy(compute_residuals, list(start.values()))
    assert fit.terms_ == list(start)
    np.testing.assert_allclose(fit.params_, params, rtol=1e-5)
    np.testing.assert_allclose(fit.params_cov_, covariance, rtol=1e-3, atol=1e-5 * covariance.max())
    np.testing.assert_allclose(fit.predict(pd.DataFrame({"x": x})), fit.fitted_, atol=1e-10)


@pytest.mark.parametrize("as_expression", [False, True])
@pytest.mark.parametrize(("name", "text", "x", "truth"), CURVES)
def test_estimates_and_covariance_match_scipy(name, text, x, truth, as_expression):
    weights = np.linspace(0.5, 2, len(x))
    y = evaluate_formula(text, x=x, **truth) + make_noise(len(x))
    model = Nonlinear(text, truth) if as_expression else getattr(mr.models, name)("x")
    fit = fit_curve(model, x, y, weights)
    assert fit.status_ == "ok"
    assert_matches_scipy(fit, text, x, y, truth, weights)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
@pytest.mark.parametrize(("name", "text", "x", "truth"), CURVES)
def test_exact_curves_are_recovered_in_any_unit(name, text, x, truth, unit):
    y = evaluate_formula(text, x=x, **truth)
    fit = fit_curve(getattr(mr.models, name)("x"), x * unit, y / unit)
    assert fit.status_ == "ok"
    np.testing.assert_allclose(fit.fitted_ * unit, y, atol=1e-9)


UNARY = [f"{name}(b * x)" for name, function in FUNCTIONS.items() if function.nin == 1]
STEPWISE = ("floor(b * x)", "ceil(b * x)", "sign(b * x)")
BINARY = ["x / (b - x / 9)", "x**b", "(b + x)**b", "(9 * x) % 2 * b", "-b * x * np.pi"]
BINARY += ["maximum(b * x, 0.4)", "minimum(0.4, b * x)", "b * ((x > 0.3) & (x <= 0.8))"]
BINARY += [
    "b * floor(4 * x) + ceil(3 * x) + sign(x - 0.5) + x // 0.3",
    "b * ((x < 0.3) | (x >= 0.8))",
]


@pytest.mark.parametrize("term", [each for each in UNARY + BINARY if each not in STEPWISE])
def test_derivatives_match_finite_differences(term):
    x, text, start = np.linspace(0.1, 0.95, 150), f"a * x**3 + {term}", {"a": 2, "b": 0.9}
    y = evaluate_formula(text, x=x, **start) + make_noise(len(x), 0.01)
    assert_matches_scipy(fit_curve(Nonlinear(text, start), x, y), text, x, y, start)


def test_fixed_parameters_keep_their_value_and_use_no_degree_of_freedom():
    y = compute_logistic(DOSES) + make_noise(len(DOSES))
    fit = fit_curve(LogLogistic4("x", fixed={"bottom": 1, "ec50": 2}), DOSES, y)
    params, covariance = solve_with_scipy(
        lambda p: compute_logistic(DOSES, top=p[0], hill=p[1]) - y, [9, -1]
    )
    np.testing.assert_allclose(fit.params_, [1, params[0], 2, params[1]], rtol=1e-6)
    se = np.sqrt(np.diag(covariance))
    np.testing.assert_allclose(fit.params_se_, [0, se[0], 0, se[1]], rtol=1e-4)
    assert fit.edf_ == 2
    assert fit.scale_ == pytest.approx(np.sqrt(np.sum(fit.residuals_**2) / (len(DOSES) - 2)))


def test_a_bound_holds_and_is_reported():
    y = compute_logistic(DOSES) + make_noise(len(DOSES))
    start = {"bottom": 3, "top": 8, "ec50": 1, "hill": -1}
    fit = fit_curve(Nonlinear(LOGISTIC, start, {"bottom": (2, None)}), DOSES, y)
    params, _ = solve_with_scipy(lambda p: compute_logistic(DOSES, 2, *p) - y, [8, 1, -1])
    np.testing.assert_allclose(fit.params_, [2, *params], rtol=1e-6)
    assert fit.status_.startswith("at bound")
    assert fit.params_table().loc["bottom", "lower"] == 2


def make_levels():
    X = pd.DataFrame({"x": np.tile(DOSES, 3), "g": np.repeat(["a", "b", "c"], len(DOSES))})
    X = X.sample(frac=1, random_state=0, ignore_index=True)
    codes = pd.factorize(X.g, sort=True)[0]
    y = compute_logistic(X.x.to_numpy(), ec50=np.array([0.2, 2, 30])[codes]) + make_noise(len(X))
    return X, codes, y


@pytest.mark.parametrize("as_expression", [False, True])
def test_levels_share_parameters(as_expression):
    X, codes, y = make_levels()
    options = {"by": "g", "shared": ["bottom", "top", "hill"]}
    start = {"bottom": 0, "top": 8, "ec50": 1, "hill": -1}
    model = Nonlinear(LOGISTIC, start, **options) if as_expression else LogLogistic4("x", **options)
    fit = mr.LinearModel(model=model).fit(X, y)
    params, covariance = solve_with_scipy(
        lambda p: compute_logistic(X.x.to_numpy(), p[0], p[1], p[2:5][codes], p[5]) - y,
        [1, 9, 0.2, 2, 30, -1],
    )
    assert fit.terms_ == ["bottom", "top", "ec50[a]", "ec50[b]", "ec50[c]", "hill"]
    np.testing.assert_allclose(fit.params_, params, rtol=1e-6)
    np.testing.assert_allclose(fit.params_se_, np.sqrt(np.diag(covariance)), rtol=1e-4)


def test_an_expression_can_test_a_level():
    X, _, y = make_levels()
    linear = mr.LinearModel(model="x + I(g == 'b')").fit(X, y)
    model = Nonlinear("a + b * x + c * (g == 'b')", {"a": 0, "b": 0, "c": 0})
    np.testing.assert_allclose(
        mr.LinearModel(model=model).fit(X, y).fitted_, linear.fitted_, atol=1e-7
    )


@pytest.mark.parametrize("loss", ["huber", "bisquare"])
def test_a_linear_expression_gives_the_linear_m_estimate(loss):
    y = 1 + 2 * TIMES + make_noise(len(TIMES))
    y[[3, 20]] += 5
    linear = fit_curve("x", TIMES, y, loss=loss)
    fit = fit_curve(Nonlinear("a + b * x", {"a": 0, "b": 0}), TIMES, y, loss=loss)
    np.testing.assert_allclose(fit.params_, linear.params_, rtol=1e-6)
    np.testing.assert_allclose(fit.params_se_, linear.params_se_, rtol=1e-4)


@pytest.mark.parametrize(("loss", "step"), [("huber", 12), ("bisquare", 12), ("mm", 3)])
def test_robust_losses_resist_outliers(loss, step):
    y = compute_logistic(DOSES) + make_noise(len(DOSES))
    y[1::step] += 20
    fit = fit_curve(LogLogistic4("x"), DOSES, y, loss=loss)
    np.testing.assert_allclose(fit.params_, [1, 9, 2, -1.3], rtol=0.15)
    assert fit.robust_weights_[1::step].max() < 0.02


@pytest.mark.parametrize("loss", ["huber", "mm"])
@pytest.mark.parametrize("model", [LogLogistic4("x"), Nonlinear(LOGISTIC, CURVES[0][3])])
def test_the_size_of_an_outlier_does_not_matter(model, loss):
    y, outlier = compute_logistic(DOSES) + make_noise(len(DOSES)), np.eye(len(DOSES))[20]
    near, far = (fit_curve(model, DOSES, y + size * outlier, loss=loss) for size in (10, 1e9))
    np.testing.assert_allclose(far.params_, near.params_, rtol=1e-3)


def test_many_rows_give_the_same_optimum_on_any_thread_count():
    x = np.tile(DOSES, 600)
    truth = CURVES[0][3]
    y = compute_logistic(x) + make_noise(len(x))
    one, two = (fit_curve(LogLogistic4("x"), x, y, n_jobs=count) for count in (1, 2))
    np.testing.assert_array_equal(one.params_, two.params_)
    assert_matches_scipy(one, LOGISTIC, x, y, truth)


def test_the_interval_of_ec50_is_symmetric_in_its_logarithm():
    y = compute_logistic(DOSES) + make_noise(len(DOSES), 1)
    row = fit_curve(LogLogistic4("x"), DOSES, y).params_table().loc["ec50"]
    margin = stats.t.ppf(0.975, len(DOSES) - 4) * row.se / row.estimate
    np.testing.assert_allclose([row.lower, row.upper], row.estimate * np.exp([-margin, margin]))


@pytest.mark.parametrize("loss", ["squared", "huber"])
@pytest.mark.parametrize(
    ("status", "y"),
    [
        ("flat", 5 + make_noise(len(DOSES))),
        ("flat", np.full(len(DOSES), 5.0)),
        ("no plateau", np.sqrt(DOSES) + make_noise(len(DOSES))),
    ],
)
def test_an_undetermined_curve_has_no_finite_interval(status, y, loss):
    with pytest.warns(mr.ModelRobustWarning, match=status):
        fit = fit_curve(LogLogistic4("x"), DOSES, y, loss=loss)
    assert fit.status_.startswith(status)
    assert fit.params_table().loc["ec50", ["se", "lower", "upper"]].tolist() == [np.inf, 0, np.inf]
    assert status in str(fit.summary())


@pytest.mark.parametrize("estimator", [mr.LinearModel, mr.ORMRR])
def test_a_step_may_lie_anywhere_between_its_doses(estimator):
    x = np.repeat(3.0 ** np.arange(8), 2)
    y = np.repeat([0, 0, 0, -0.3, 10.3, 10, 10, 10], 2) + np.tile([-0.2, 0.2], 8)
    with pytest.warns(mr.ModelRobustWarning, match="undetermined"):
        fit = estimator(model=LogLogistic4("x")).fit(pd.DataFrame({"x": x}), y)
    frame = fit.predict_frame(pd.DataFrame({"x": [28, 47, 80, 9, 243]}))
    assert (frame.lower[:3] < 0).all() and (frame.upper[:3] > 10).all()
    assert ((frame.upper - frame.lower)[3:] < 1).all()
    assert "undetermined" in str(fit.summary())


def test_confounded_parameters_are_reported():
    y = 2 * TIMES + 1 + make_noise(len(TIMES))
    with pytest.warns(mr.ModelRobustWarning, match="undetermined"):
        fit = fit_curve(Nonlinear("a * b * x + c", {"a": 1, "b": 1, "c": 0}), TIMES, y)
    linear = fit_curve("x", TIMES, y)
    factor = np.sqrt((len(TIMES) - 2) / (len(TIMES) - 3))  # each parameter uses a degree of freedom
    np.testing.assert_allclose(fit.params_se_, [np.inf, np.inf, factor * linear.params_se_[0]])


def make_screen():
    curves = {
        "good": compute_logistic(DOSES) + make_noise(len(DOSES)),
        "flat": 5 + make_noise(len(DOSES)),
        "empty": np.full(len(DOSES), np.nan),
        "rising": compute_logistic(DOSES, hill=2) + make_noise(len(DOSES)),
    }
    return pd.concat(
        [pd.DataFrame({"x": DOSES, "y": y, "id": key}) for key, y in curves.items()],
        ignore_index=True,
    )


@pytest.mark.filterwarnings("ignore::modelrobust.ModelRobustWarning")
@pytest.mark.parametrize("estimator", [mr.LinearModel, mr.ORMRR])
def test_a_batch_equals_single_fits_and_survives_bad_curves(estimator, tmp_path):
    data, template = make_screen(), estimator(model=LogLogistic4("x"))
    mr.save(mr.fit_many(template, data, data.y, groups="id"), tmp_path / "fits")
    fits = mr.load(tmp_path / "fits")
    table = fits.table()
    assert table.status["empty"].startswith("No rows")
    assert table.status["flat"].startswith("flat")
    for key in ("good", "rising"):
        single = clone(template).fit(data[data.id == key], data.y[data.id == key])
        assert table.status[key] == fits[key].status_ == "ok"
        np.testing.assert_array_equal(table.loc[key, single.terms_], single.params_)
        np.testing.assert_allclose(
            table.loc[key, ["edf", "scale"]].tolist(), [single.edf_, single.scale_]
        )
        np.testing.assert_allclose(fits[key].params_cov_, single.params_cov_)


@pytest.mark.filterwarnings("ignore::modelrobust.ModelRobustWarning")
def test_a_level_without_rows_has_no_estimate():
    X, _, y = make_levels()
    groups = np.where((X.g == "c") | (X.index % 2 == 0), "all", "some")
    model = LogLogistic4("x", by="g", shared=["bottom", "top"])
    fits = mr.fit_many(mr.LinearModel(model=model), X, y, groups=groups)
    alone = mr.LinearModel(model=model).fit(X[groups == "some"], y[groups == "some"])
    row = fits.table().loc["some"]
    assert np.isnan(row["ec50[c]"])
    np.testing.assert_allclose(
        row[[*alone.terms_, "scale"]].tolist(), [*alone.params_, alone.scale_]
    )


@pytest.mark.filterwarnings("ignore::modelrobust.ModelRobustWarning")
def test_dask_gives_the_batch_results():
    dd = pytest.importorskip("dask.dataframe")
    data, estimator = make_screen(), mr.LinearModel(model=LogLogistic4("x"))
    frame = dd.from_pandas(data, npartitions=2)
    result = mr.distributed.fit_many(estimator, frame, ["x"], "y", "id").compute(scheduler="sync")
    expected = mr.fit_many(estimator, data, data.y, groups="id").table()
    result = result.set_index("id").loc[expected.index]
    assert result.status.tolist() == expected.status.tolist()
    np.testing.assert_allclose(result.ec50[["good", "rising"]], expected.ec50[["good", "rising"]])


def test_a_model_survives_files_pickle_clone_and_repr(tmp_path):
    X, _, y = make_levels()
    start = {"top": 8, "ec50": 1, "hill": -1}
    model = Nonlinear(
        LOGISTIC, start, {"ec50": (0, None)}, fixed={"bottom": 1}, by="g", shared="top"
    )
    fit = mr.LinearModel(model=model).fit(X, y)
    mr.save(fit, tmp_path / "fit")
    assert eval(repr(model)) == model
    for copy in (mr.load(tmp_path / "fit"), pickle.loads(pickle.dumps(fit)), clone(fit).fit(X, y)):
        assert copy.model == copy.model_ == model
        pd.testing.assert_frame_equal(copy.predict_frame(X), fit.predict_frame(X))


def test_a_stored_expression_is_checked_when_read(tmp_path):
    model = Nonlinear("a * x", {"a": 1})
    fit = fit_curve(model, TIMES, TIMES + make_noise(len(TIMES)))
    vars(model)["expression"] = "a * x + __import__('os').getpid()"
    with pytest.raises(ValueError, match=r"would not load.*not allowed"):  # save reads it back
        mr.save(fit, tmp_path / "fit")


@pytest.mark.parametrize(
    ("make_model", "message"),
    [
        (lambda: LogLogistic4("x", fixed={"slope": 1}), "parameters of LogLogistic4 are"),
        (lambda: LogLogistic4("x", fixed={"ec50": 0}), "must be positive"),
        (lambda: LogLogistic4("x", shared=["top"]), "shared needs by"),
        (lambda: LogLogistic4("x"), "negative value"),
        (lambda: LogLogistic4("dose"), "dose"),
        (lambda: LogLogistic4, "an instance"),
        (lambda: Nonlinear("a * x", {"a": 1, "b": 1}), "does not use"),
        (lambda: Nonlinear("a * x", {"a": np.nan}), "finite number"),
        (lambda: Nonlinear("a * x", {"a": 1}, {"a": (2, 3)}), "outside its bounds"),
        (lambda: Nonlinear("a * open(x)", {"a": 1}), "not allowed"),
        (lambda: Nonlinear("log(a * x)", {"a": 1}), "starting values"),
    ],
)
def test_bad_input_names_its_cause(make_model, message):
    with pytest.raises(ValueError, match=message):
        fit_curve(make_model(), TIMES - 1, TIMES)


def make_biphasic(x):
    return (compute_logistic(x, ec50=0.05, hill=-2.5) + compute_logistic(x, ec50=20, hill=-2.5)) / 2


@pytest.mark.parametrize("estimator", [mr.MRR, mr.ORMRR, mr.Hatlink])
def test_a_textbook_smooth_takes_the_residuals_of_the_curve(estimator):
    X, y = pd.DataFrame({"x": TIMES}), compute_logistic(TIMES) + np.sin(2 * TIMES) / 3
    settings = {} if estimator is mr.MRR else {"loss": "squared"}
    fit = estimator(model=LogLogistic4("x"), bandwidth=0.05, mixing=0.7, **settings).fit(X, y)
    model = fit_curve(LogLogistic4("x"), TIMES, y)
    smoother = mr.LocalRegression(bandwidth=0.05)
    if estimator is mr.Hatlink:
        expected = 0.3 * model.fitted_ + 0.7 * smoother.fit(X, y).fitted_
    else:
        expected = model.fitted_ + 0.7 * smoother.fit(X, model.residuals_).fitted_
    np.testing.assert_allclose(fit.predict(X), expected, atol=1e-4)
    np.testing.assert_allclose(fit.params_, model.params_)


def test_a_dual_model_weights_the_curve():
    x = np.tile(DOSES, 10)
    mean = compute_logistic(x)
    X, y = pd.DataFrame({"x": x}), mean * (1 + make_noise(len(x), 0.05))
    with warnings.catch_warnings(action="error"):
        fit = mr.DualModel(mean=mr.LinearModel(model=LogLogistic4("x"))).fit(X, y)
    np.testing.assert_allclose(fit.params_, [1, 9, 2, -1.3], rtol=0.05)
    assert fit.params_se_[0] < 0.6 * fit_curve(LogLogistic4("x"), x, y).params_se_[0]


@pytest.mark.filterwarnings("ignore:The fit's status")
@pytest.mark.parametrize("estimator", [mr.MRR, mr.ORMRR])
def test_the_smooth_repairs_a_wrong_curve(estimator, tmp_path):
    X, y = pd.DataFrame({"x": DOSES}), make_biphasic(DOSES) + make_noise(len(DOSES))
    fit = estimator(model=LogLogistic4("x")).fit(X, y)
    grid = pd.DataFrame({"x": np.geomspace(0.01, 100, 50)})
    truth, frame = make_biphasic(grid.x), fit.predict_frame(grid)
    assert (fit.smoother_, fit.input_transform_) == ("gp", {"x": "log"})
    assert np.std(frame.prediction - truth) < 0.25 * np.std(frame.model_part - truth)
    assert ((frame.lower < truth) & (truth < frame.upper)).mean() > 0.8
    np.testing.assert_allclose(fit.predict(X), fit.fitted_, atol=1e-6)
    repeated = estimator(**fit.get_selected_params()).fit(X, y)
    np.testing.assert_allclose(repeated.fitted_, fit.fitted_, atol=1e-6)
    mr.save(fit, tmp_path / "fit")
    pd.testing.assert_frame_equal(mr.load(tmp_path / "fit").predict_frame(grid), frame)


@pytest.mark.parametrize(("estimator", "loss"), [(mr.MRR, "squared"), (mr.ORMRR, "huber")])
def test_the_smooth_adds_nothing_to_a_right_curve(estimator, loss):
    X = pd.DataFrame({"x": DOSES})
    Y = compute_logistic(DOSES)[:, None] + make_noise((len(DOSES), 100))
    fits = mr.fit_many(estimator(model=LogLogistic4("x")), X, Y)
    alone = mr.fit_many(mr.LinearModel(model=LogLogistic4("x"), loss=loss), X, Y)
    keys = np.flatnonzero(fits.table().mixing == 0)
    assert len(keys) >= 85
    np.testing.assert_array_equal(fits.fitted_[:, keys], alone.fitted_[:, keys])
    fit = fits[keys[0]]
    # An automatic fit's intervals for a new observation follow the errors' own spread and tails.
    frames = (each.predict_frame(X).filter(regex="^(?!new_)") for each in (fit, alone[keys[0]]))
    pd.testing.assert_frame_equal(*frames)
    repeated = estimator(**fit.get_selected_params()).fit(X, Y[:, keys[0]])
    np.testing.assert_array_equal(repeated.fitted_, fit.fitted_)


@pytest.mark.filterwarnings("ignore::modelrobust.ModelRobustWarning")
def test_the_smooth_stays_bounded_between_the_doses_of_a_step():
    Y = ((DOSES > 1) + np.sin(np.log(DOSES + 0.01) * 2) / 5)[:, None] + make_noise(
        (len(DOSES), 40), 0.03
    )
    fits = mr.fit_many(mr.MRR(model=LogLogistic4("x"), mixing=1), pd.DataFrame({"x": DOSES}), Y)
    assert np.abs(fits.predict(pd.DataFrame({"x": np.geomspace(0.01, 100, 200)}))).max() < 1.5


def test_the_smooth_repairs_hormesis_that_makes_the_model_a_step():
    def compute_mean(x):
        return (100 + 400 * x) / (1 + (2.5 * x) ** 2.5)

    x = np.repeat(np.r_[0, 3.0 ** np.arange(-5, 6)], 3)
    y, grid = compute_mean(x) + make_noise(len(x), 3), np.geomspace(x[3], x[-1], 200)
    fit = mr.MRR(model=LogLogistic4("x")).fit(pd.DataFrame({"x": x}), y)
    curve, truth = fit.predict(pd.DataFrame({"x": grid})), compute_mean(grid)
    assert np.abs(np.diff(curve)).max() < 1.5 * np.abs(np.diff(truth)).max()
    assert np.std(curve - truth) < 0.1 * np.std(truth)
