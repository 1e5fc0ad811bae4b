"""The automatic fit on the kinds of data that real tables have."""

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, make_regression_data

import modelrobust as mr

both_estimators = pytest.mark.parametrize("kind", [mr.MRR, mr.ORMRR])
both_smoothers = pytest.mark.parametrize("smoother", ["gp", "local"])
ignore_fit_warnings = pytest.mark.filterwarnings("ignore::modelrobust.ModelRobustWarning")


@pytest.fixture
def rng():
    return np.random.default_rng(11)


def compute_rmse(actual, expected):
    return np.sqrt(np.mean((np.asarray(actual) - expected) ** 2))


def compute_sigmoid(dose, midpoint):
    return 5 + 90 * dose / (dose + midpoint)


def make_grid(level_count):
    return np.indices((level_count, level_count)).reshape(2, -1).T.astype(float)


ROUTES = {
    "many even rows": (lambda rng: rng.uniform(size=(500, 2)), "local"),
    "normal columns": (lambda rng: rng.normal(size=(500, 3)), "local"),
    "full grid": (lambda _: make_grid(7), "local"),
    "few rows": (lambda rng: rng.uniform(size=(499, 1)), "gp"),
    "small grid": (lambda _: make_grid(5), "gp"),
    "four columns": (lambda rng: rng.uniform(size=(500, 4)), "gp"),
    "skewed column": (lambda rng: rng.lognormal(0, 1.5, (500, 1)), "gp"),
    "few levels": (lambda rng: np.c_[rng.uniform(size=500), np.arange(500) % 3], "gp"),
    "replicates": (lambda rng: rng.uniform(size=(125, 2)).repeat(4, axis=0), "gp"),
}


@pytest.mark.parametrize("name", ROUTES)
def test_routing_depends_on_the_design_alone(name, rng):
    make_columns, expected = ROUTES[name]
    X = make_columns(rng)
    y = np.sin(X[:, 0]) + rng.normal(0, 0.3, len(X))
    assert mr.MRR().fit(X, y).smoother_ == expected
    if expected == "local":
        assert mr.MRR().fit(1e3 * X[::-1, ::-1] + 7, y[::-1]).smoother_ == expected


@pytest.mark.parametrize(
    "setting",
    [
        {"bandwidth": 0.3},
        {"bandwidth": "shared"},
        {"span": 0.5},
        {"criterion": "gcv"},
        {"kernel": "tricube"},
        {"degree": 2},
        {"passes": 2},
        {"smoother": "local"},
    ],
)
def test_local_setting_implies_the_local_smoother(setting):
    fit = mr.ORMRR(**setting).fit(*make_regression_data())
    assert (fit.smoother_, fit.smoother_params_) == ("local", None)


@both_estimators
def test_fit_is_invariant_to_order_and_units(kind, rng):
    X = pd.DataFrame(rng.uniform(size=(140, 4)), columns=list("abcd"))
    X["dose"], X["group"] = rng.lognormal(0, 2, 140), rng.choice(list("pqr"), 140)
    y = np.cos(5 * X.a * X.d) + np.log(X.dose) + (X.group == "q") + 0.2 * rng.standard_t(3, 140)
    expected = kind().fit(X, y).fitted_
    order = rng.permutation(140)
    assert_close(kind().fit(X.iloc[order], y.iloc[order]).fitted_, expected[order], 1e-6)
    assert_close(kind().fit(X.iloc[:, ::-1], y).fitted_, expected, 1e-6)
    rescaled = X.assign(a=1e6 * X.a - 3e6, dose=1e-9 * X.dose)
    assert_close((kind().fit(rescaled, 1e5 * y + 40).fitted_ - 40) / 1e5, expected, 1e-6)


def test_dilution_series_is_interpolated_monotonically(rng):
    dose = np.repeat(900 / 3.0 ** np.arange(8), 2)
    fit = mr.ORMRR().fit({"dose": dose}, compute_sigmoid(dose, 20) + rng.normal(0, 0.5, 16))
    grid = np.geomspace(dose.min(), dose.max(), 300)
    prediction = fit.predict({"dose": grid})
    assert fit.input_transform_ == {"dose": "log"}
    assert np.diff(prediction).min() > 0
    assert np.abs(prediction - compute_sigmoid(grid, 20)).max() < 1.5


def test_zero_dose_controls_are_fitted(rng):
    dose = np.repeat([0, *np.geomspace(1e-5, 10, 7)], 10)
    expected = 100 - compute_sigmoid(dose, 1e-4)
    fit = mr.ORMRR().fit(dose, expected + rng.normal(0, 2, len(dose)))
    assert np.abs(fit.fitted_ - expected).max() < 2
    assert fit.robust_weights_[dose == 0].mean() > 0.8


def test_formula_with_a_logarithm_is_inverted_between_doses(rng):
    dose = 4.0 ** np.arange(9)
    y = compute_sigmoid(dose, 200) + rng.normal(0, 0.5, 9)
    fit = mr.ORMRR(model="log(dose)").fit({"dose": dose}, y)
    expected = np.array([35, 130, 600])
    estimates = mr.invert(fit, compute_sigmoid(expected, 200))["estimate"]
    np.testing.assert_allclose(estimates, expected, 0.1)


def test_tail_of_a_skewed_column_is_fitted(rng):
    x = rng.pareto(0.7, 600) + 0.01
    fit = mr.ORMRR().fit(x, np.log(x) + rng.normal(0, 0.2, 600))
    assert np.abs(fit.fitted_ - np.log(x)).max() < 0.4


def test_copied_rows_do_not_shrink_the_scale(rng):
    X = rng.uniform(size=(120, 4))
    y = X[:, 0] - X[:, 1] + rng.normal(0, 0.5, 120)
    rows = np.r_[:120, :50]
    assert mr.ORMRR().fit(X[rows], y[rows]).scale_ == pytest.approx(0.5, rel=0.2)


def test_weights_scale_what_replicates_share(rng):
    x = rng.uniform(size=120).repeat(3)
    std = 0.02 * 30**x
    errors = rng.normal(size=360) + 2 * rng.normal(size=120).repeat(3)
    fit = mr.ORMRR().fit(x[:, None], np.sin(9 * x) + std * errors, sample_weight=std**-2)
    assert fit.scale_ == pytest.approx(np.sqrt(5 / np.mean(std**-2)), rel=0.25)


def test_technical_replicates_are_not_interpolated(rng):
    runs = rng.uniform(size=(80, 3))
    y = np.repeat(2 * runs[:, 0] + rng.normal(0, 0.4, 80), 4) + rng.normal(0, 0.02, 320)
    fit = mr.ORMRR().fit(runs.repeat(4, axis=0), y)
    new = rng.uniform(size=(200, 3))
    assert compute_rmse(fit.predict(new), 2 * new[:, 0]) < 0.15
    assert fit.smoother_params_["replicate_variance"] == pytest.approx(0.4**2, rel=0.4)


def test_factor_effects_are_adjusted_for_the_smooth(rng):
    codes, x = np.arange(240) % 20, rng.uniform(size=240)
    expected = np.cos(10 * x) + rng.normal(size=20)[codes]
    X = pd.DataFrame({"x": x, "plot": pd.Categorical(codes)})
    fit = mr.ORMRR().fit(X, expected + rng.normal(0, 0.1, 240))
    assert compute_rmse(fit.fitted_, expected) < 0.055


@pytest.mark.parametrize("model", ["auto", "linear"])
def test_confounded_factor_without_effect_has_no_coefficient(model, rng):
    is_late = rng.uniform(size=400) < 0.5
    x = rng.uniform(0, 2, 400) + is_late
    X = pd.DataFrame({"x": x, "shift": np.where(is_late, "late", "early")})
    fit = mr.ORMRR(model=model).fit(X, np.cos(4 * x) + rng.normal(0, 0.1, 400))
    assert abs(fit.params_[fit.terms_.index("shift[T.late]")]) < 0.06


def test_each_level_gets_its_own_curve(rng):
    x, codes = rng.uniform(size=240), np.arange(240) % 3
    expected = np.choose(codes, [np.sin(7 * x), 2 * x**2, -np.sin(7 * x)])
    X = pd.DataFrame({"x": x, "variety": pd.Categorical(codes)})
    fit = mr.ORMRR().fit(X, expected + rng.normal(0, 0.2, 240))
    assert compute_rmse(fit.fitted_, expected) < 0.09


def test_rounded_response_keeps_its_slope(rng):
    x = rng.uniform(size=600)
    fit = mr.ORMRR().fit(x, np.round(2.7 + 0.6 * x + rng.normal(0, 0.25, 600)))
    assert fit.scale_ > 0.15
    assert np.diff(fit.predict([0, 1]))[0] > 0.25


def test_error_has_no_jump_where_the_quadratic_starts(rng):
    errors = {"linear": [], "quadratic": []}
    for X in rng.uniform(size=(8, 300, 7)):
        y = 2 * X[:, 0] + rng.normal(0, 0.3, 300)
        for row_count in (44, 45):
            fit = mr.ORMRR().fit(X[:row_count], y[:row_count])
            errors[fit.model_].append(compute_rmse(fit.predict(X[45:]), 2 * X[45:, 0]))
    assert len(errors["linear"]) == len(errors["quadratic"])
    assert np.mean(errors["quadratic"]) < 1.25 * np.mean(errors["linear"])


@pytest.mark.parametrize(("row_count", "cluster_size"), [(250, 5), (900, 11)])
def test_outlier_cluster_does_not_disturb_distant_rows(row_count, cluster_size, rng):
    x = np.sort(rng.uniform(size=row_count))
    y = 1 - x + rng.normal(0, 0.2, row_count)
    y[70 : 70 + cluster_size] -= 8
    distant = np.abs(x - x[72]) > 0.1
    assert compute_rmse(mr.ORMRR().fit(x, y).fitted_[distant], 1 - x[distant]) < 0.05


@pytest.mark.parametrize("model", ["auto", "linear"])
def test_bad_leverage_points_are_flagged(model, rng):
    X = rng.normal(size=(90, 3))
    y = X.sum(axis=1) + rng.normal(0, 0.3, 90)
    X[:8] += 15
    fit = mr.ORMRR(model=model).fit(X, y)
    is_outlier = fit.diagnostics().outlier.to_numpy()
    assert is_outlier[:8].all()
    assert is_outlier[8:].sum() <= 2
    assert compute_rmse(fit.fitted_[8:], X[8:].sum(axis=1)) < 0.15


@both_smoothers
def test_log_transform_equals_a_fit_on_the_logarithm(smoother, rng):
    dose = rng.lognormal(0, 2, 80)
    y = compute_sigmoid(dose, 1) + rng.normal(0, 2, 80)
    settings = {"model": "1", "smooth_over": "dose", "smoother": smoother}
    fit = mr.MRR(input_transform={"dose": "log"}, **settings).fit({"dose": dose}, y)
    expected = mr.MRR(input_transform=None, **settings).fit({"dose": np.log(dose)}, y)
    grid = np.geomspace(dose.min(), dose.max(), 20)
    assert_close(fit.predict({"dose": grid}), expected.predict({"dose": np.log(grid)}), 1e-6)
    assert_close(fit.hat_matrix() @ y, fit.fitted_, 1e-6)


@both_smoothers
def test_automatic_transform_takes_the_skewed_column_alone(smoother, rng, tmp_path):
    X = pd.DataFrame({"dose": rng.lognormal(0, 2, 120), "time": rng.uniform(size=120)})
    X.loc[:3, "dose"] = 0
    y = compute_sigmoid(X.dose, 1) + 10 * X.time + rng.normal(0, 2, 120)
    fit = mr.ORMRR(smoother=smoother).fit(X, y)
    assert fit.input_transform_ == {"dose": "log"}
    assert_close(fit.predict(X), fit.fitted_)
    assert_close(mr.ORMRR(**fit.get_selected_params()).fit(X, y).fitted_, fit.fitted_, 1e-5)
    mr.save(fit, tmp_path / "fit")
    assert_close(mr.load(tmp_path / "fit").predict(X), fit.fitted_)
    assert mr.ORMRR(smoother=smoother, input_transform=None).fit(X, y).input_transform_ == {}
    assert mr.ORMRR(bandwidth=0.3).fit(X, y).input_transform_ == {}


@ignore_fit_warnings
@pytest.mark.parametrize(("row_count", "max_rmse"), [(250, 0.2), (60, 0.4)])
def test_one_hundred_columns(row_count, max_rmse, rng):
    X = rng.uniform(size=(row_count + 200, 100))
    expected = 4 * X[:, 17] - 3 * X[:, 60]
    fit = mr.ORMRR().fit(X[200:], expected[200:] + rng.normal(0, 0.2, row_count))
    frame = fit.predict_frame(X[:200])
    assert compute_rmse(frame.prediction, expected[:200]) < max_rmse
    assert np.isfinite(frame.se).all()


@ignore_fit_warnings
@both_estimators
def test_three_rows(kind):
    fit = kind().fit([1, 2, 4], [1.0, 2.2, 3.9])
    assert np.abs(fit.residuals_).max() < 0.5
    assert np.isfinite(fit.predict([0, 3, 9])).all()


@ignore_fit_warnings
@both_estimators
@pytest.mark.parametrize("model", ["auto", "linear"])
def test_constant_and_duplicated_columns_are_harmless(kind, model):
    X, y = make_regression_data(90)
    expected = kind(model=model).fit(X, y).fitted_
    for extended in (X.assign(constant=3.0), X.assign(twin=X.a)):
        assert compute_rmse(kind(model=model).fit(extended, y).fitted_, expected) < 0.05


@ignore_fit_warnings
@both_estimators
@pytest.mark.parametrize("smoother", ["auto", "gp"])
@pytest.mark.parametrize("value", [0, 7.5])
def test_constant_response_is_reproduced(kind, smoother, value):
    X, _ = make_regression_data()
    fit = kind(smoother=smoother).fit(X, np.full(len(X), value))
    np.testing.assert_allclose(fit.predict(X + 0.1), value, 0, 1e-12)
    assert fit.scale_ < 1e-12


@pytest.mark.parametrize("model", ["auto", "linear"])
def test_wild_responses_have_no_influence(model):
    X, y = make_regression_data(150)
    truth = X.a + 0.5 * X.b**2 + 2 * np.sin(X.a)
    clean_rmse = compute_rmse(mr.ORMRR(model=model).fit(X[3:], y[3:]).predict(X), truth)
    y[:3] = [1e12, -1e12, 1e12]
    fit = mr.ORMRR(model=model).fit(X, y)
    assert compute_rmse(fit.fitted_, truth) < 1.1 * clean_rmse
    assert fit.robust_weights_[:3].max() < 1e-6


@pytest.fixture(scope="module")
def grouped_rows():
    """One group for the local smoother, and two for the Gaussian process, one on a log scale."""
    X, y = make_regression_data(640)
    rows = X.assign(y=y, key=np.repeat([0, 1, 2], [520, 60, 60]))
    rows.loc[rows.key == 2, "a"] = np.exp(rows.a)
    return rows


def test_fit_many_equals_single_fits(grouped_rows):
    X = grouped_rows[["a", "b"]]
    fits = mr.fit_many(mr.ORMRR(), X, grouped_rows.y, grouped_rows.key)
    assert [fits[key].smoother_ for key in fits] == ["local", "gp", "gp"]
    assert fits[2].input_transform_ == {"a": "log"}
    for key, rows in grouped_rows.groupby("key"):
        single = mr.ORMRR().fit(rows[["a", "b"]], rows.y)
        assert np.array_equal(fits[key].fitted_, single.fitted_)
        assert fits[key].smoother_params_ == single.smoother_params_
        assert_close(fits.predict_frame(rows[:5], key).se, single.predict_frame(rows[:5]).se, 1e-10)


def test_dask_equals_fit_many(grouped_rows):
    dd = pytest.importorskip("dask.dataframe")
    frame = dd.from_pandas(grouped_rows, 3)
    results = mr.distributed.fit_many(mr.ORMRR(), frame, ["a", "b"], "y", "key")
    restored = mr.distributed.restore(results.compute(scheduler="synchronous"), "key")
    expected = mr.fit_many(mr.ORMRR(), grouped_rows[["a", "b", "key"]], grouped_rows.y, "key")
    assert_close(restored.predict(grouped_rows, "key"), expected.predict(grouped_rows, "key"))
    assert restored[2].input_transform_ == {"a": "log"}


def test_nearly_collinear_terms_are_not_taken_for_an_exact_model(rng):
    wall, roof, other = rng.uniform(1, 2, 12), rng.uniform(1, 2, 12), rng.uniform(size=300)
    shapes = np.c_[wall, roof, wall + 2 * roof + rng.normal(0, 1e-5, 12), rng.uniform(size=12)]
    X = np.c_[shapes[np.arange(300) % 12], other]
    truth = 10 * X[:, 3] + np.sin(8 * other)
    fit = mr.ORMRR().fit(X, truth + rng.normal(0, 0.1, 300))
    assert fit.smoother_ == "gp"
    assert compute_rmse(fit.fitted_, truth) < 0.05


def test_far_beyond_the_data_only_a_line_that_fits_continues(rng):
    x = rng.uniform(size=150)
    noise = rng.normal(0, 0.05, 150)
    assert mr.ORMRR().fit(x, 3 * x + noise).predict([20]) == pytest.approx(60, rel=0.05)
    bent = mr.ORMRR().fit(x, 3 * x + np.sin(7 * x) + noise)
    assert np.abs(bent.predict([-1e6, -20, 20, 1e6])).max() < 10


def test_factor_coefficients_agree_with_the_predictions(rng):
    X = pd.DataFrame({"x": np.tile(np.linspace(0, 1, 20), 4), "lot": np.repeat(list("pqrs"), 20)})
    shift = np.repeat([0, 1.0, -2, 0.5], 20)
    fit = mr.ORMRR().fit(X, shift + np.sin(6 * X.x + shift) + rng.normal(0, 0.1, 80))
    means = pd.Series(fit.fitted_).groupby(X.lot).mean()
    estimates = fit.params_table().estimate[[f"lot[T.{lot}]" for lot in "qrs"]]
    assert estimates.tolist() == pytest.approx((means[1:] - means["p"]).tolist(), abs=1e-6)


@pytest.mark.parametrize("noise", [1e-4, 1e-2])
@pytest.mark.parametrize(("row_count", "width"), [(150, 0.03), (300, 0.02), (400, 0.01)])
def test_peak_on_a_baseline_is_not_rejected(row_count, width, noise, rng):
    x = np.linspace(0, 1, row_count)
    truth = x + np.exp(-(((x - 0.5) / width) ** 2))
    fit = mr.ORMRR().fit(x, truth + rng.normal(0, noise, row_count))
    assert np.abs(fit.fitted_ - truth).max() < 4 * noise


@pytest.mark.parametrize("row_count", [900, 5000])
def test_gross_outliers_do_not_blur_a_precise_signal(row_count, rng):
    """The errors of a rough signal cluster, so only gross ones lose weight."""
    X = rng.uniform(size=(row_count + 1000, 4))
    truth = np.sin(3 / (0.2 + X[:, 0]) * X[:, 1]) + X[:, 2]
    y = truth[1000:] + rng.normal(0, 0.01, row_count)
    clean = mr.ORMRR().fit(X[1000:], y)
    y[::20] += 10 * y.std() * rng.choice([-1, 1], row_count // 20)
    contaminated = mr.ORMRR().fit(X[1000:], y)
    assert not contaminated.smoother_params_["noise_mixture"]
    errors = [compute_rmse(fit.predict(X[:1000]), truth[:1000]) for fit in (clean, contaminated)]
    assert errors[1] < 1.3 * errors[0]


def test_outliers_among_very_many_replicates_are_rejected(rng):
    x = rng.integers(9, size=60_000) / 8
    y = np.sin(5 * x) + 0.1 * rng.normal(size=len(x))
    is_outlier = rng.random(len(x)) < 0.05
    fit = mr.ORMRR().fit(x[:, None], y + 2 * is_outlier)
    assert compute_rmse(fit.fitted_, np.sin(5 * x)) < 0.004  # the outliers' mean is 0.1
    assert fit.robust_weights_[is_outlier].max() < 0.05
