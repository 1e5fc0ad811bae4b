"""Standard errors, intervals and gradients, against dense formulas and other software."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import modelrobust as mr

SMOOTHERS = [
    mr.MRR(bandwidth=0.25, mixing=0.7, smooth_tol=0),
    mr.MRR(bandwidth=0.3, mixing=1, degree=2, smooth_tol=0),
    mr.MRR(model="x1 + exp(x2)", span=0.3, kernel="tricube", mixing=0.5, smooth_tol=0),
    mr.Hatlink(bandwidth=0.25, mixing=0.6, smooth_tol=0),
    mr.LocalRegression(bandwidth=0.2, degree=0, smooth_tol=0),
]


def make_data(rows, seed=0, contamination=0.0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(rows, 2))
    errors = rng.normal(size=rows) * np.where(rng.uniform(size=rows) < contamination, 5, 1)
    return X, compute_truth(X) + 0.3 * errors, rng.uniform(0.5, 2, rows)


def compute_truth(X):
    return 2 * X[:, 0] - X[:, 1] ** 2 + np.sin(6 * X[:, 0] * X[:, 1])


@pytest.mark.parametrize("rows", [60, 700])
@pytest.mark.parametrize("estimator", SMOOTHERS, ids=repr)
def test_errors_and_leverages_equal_the_dense_formula(estimator, rows):
    X, y, w = make_data(rows)
    fit = estimator.fit(X, y, w)
    H, w = fit.hat_matrix(), w / w.mean()
    assert_allclose(fit.predict_frame(X)["se"], fit.scale_ * np.sqrt(H**2 @ (1 / w)), rtol=1e-6)
    rows = fit.diagnostics()
    spread = fit.scale_ * np.sqrt((np.eye(len(y)) - H) ** 2 @ (1 / w))
    assert_allclose(rows["leverage"], np.diag(H), atol=1e-7)
    assert_allclose(rows["standardized"], fit.residuals_ / spread, rtol=1e-5)


@pytest.mark.parametrize("passes", [1, 3])
def test_errors_at_new_points_follow_from_refitting_unit_vectors(passes):
    X, y, _ = make_data(40)
    at = np.array([[0.5, 0.5], [0.1, 0.9], [1.5, -1.0]])
    estimator = mr.MRR(bandwidth=0.3, mixing=0.8, passes=passes, smooth_tol=0)
    H = np.column_stack([estimator.fit(X, unit).predict(at) for unit in np.eye(len(y))])
    fit = estimator.fit(X, y)
    assert_allclose(fit.predict_frame(at)["se"], fit.scale_ * np.linalg.norm(H, axis=1), rtol=1e-7)


@pytest.mark.parametrize("passes", [2, 4, 12])
def test_many_rows_and_passes_stay_near_the_dense_formula(passes):
    X, y, _ = make_data(700)
    fit = mr.MRR(bandwidth=0.2, mixing=1, passes=passes).fit(X, y)
    H = fit.hat_matrix()
    ratio = fit.predict_frame(X)["se"] / (fit.scale_ * np.linalg.norm(H, axis=1))
    assert np.abs(ratio - 1).mean() < 0.05
    assert np.abs(fit.diagnostics()["leverage"] / np.diag(H) - 1).mean() < 0.1


def test_weighted_least_squares_equals_statsmodels():
    X, y, w = make_data(30)
    ours, theirs = mr.LinearModel().fit(X, y, w), sm.WLS(y, sm.add_constant(X), w).fit()
    assert_allclose(ours.params_se_, theirs.bse)
    assert_allclose(ours.params_cov_, theirs.cov_params())
    table = ours.params_table(level=0.9)
    assert_allclose(table[["lower", "upper"]], theirs.conf_int(0.1))
    assert_allclose(table["pvalue"], theirs.pvalues)
    frame = ours.predict_frame(X, level=0.9, sample_weight=w)
    expected = theirs.get_prediction(sm.add_constant(X), weights=w).summary_frame(0.1)
    assert_allclose(
        frame[["prediction", "se", "lower", "upper", "new_lower", "new_upper"]], expected
    )


@pytest.mark.parametrize(("loss", "norm"), [("huber", "HuberT"), ("bisquare", "TukeyBiweight")])
def test_robust_errors_are_near_statsmodels(loss, norm):
    X, y, _ = make_data(400, contamination=0.1)
    theirs = sm.RLM(y, sm.add_constant(X), getattr(sm.robust.norms, norm)()).fit()
    ours = mr.LinearModel(loss=loss, scale_rule="mad").fit(X, y)
    assert_allclose(ours.params_se_, theirs.bse, rtol=0.06)


@pytest.mark.parametrize(("loss", "norm"), [("huber", "HuberT"), ("bisquare", "TukeyBiweight")])
def test_robust_errors_equal_the_formula_with_the_derivative_of_psi(loss, norm):
    X, y, _ = make_data(200, contamination=0.1)
    fit, norm = mr.LinearModel(loss=loss).fit(X, y), getattr(sm.robust.norms, norm)()
    P, t = sm.add_constant(X), fit.residuals_ / fit.scale_
    weights, slope = norm.weights(t), np.mean(norm.psi(t + 1e-6) - norm.psi(t - 1e-6)) / 2e-6
    variance = fit.scale_**2 * np.sum(norm.psi(t) ** 2) / (len(y) - 3) / slope**2
    expected = variance * weights.mean() * np.linalg.inv(P.T * weights @ P)
    assert_allclose(fit.params_cov_, expected, rtol=1e-6)


@pytest.mark.parametrize(
    "estimator", [mr.LinearModel(loss="huber"), mr.ORMRR(), *SMOOTHERS[2:]], ids=repr
)
def test_batched_intervals_equal_those_of_single_fits(estimator):
    X, y, w = make_data(700)
    groups = np.repeat([0, 1, 2, 3], [40, 1, 99, 560])  # the fit of group 1 fails
    new, _, new_weights = make_data(12, seed=1)
    new, new_groups = 1.2 * new, np.arange(12) % 4
    new[0, 0] = np.nan
    with warnings.catch_warnings(action="ignore"):
        fits = mr.fit_many(estimator, X, y, groups=groups, sample_weight=w)
    frame = fits.predict_frame(new, new_groups, level=0.9, sample_weight=new_weights)
    assert frame.drop(columns="supported")[new_groups == 1].isna().all(axis=None)
    for group in (0, 2, 3):
        rows, targets = groups == group, new_groups == group
        single = estimator.fit(X[rows], y[rows], w[rows])
        expected = single.predict_frame(new[targets], level=0.9, sample_weight=new_weights[targets])
        assert_allclose(frame[targets].astype(float), expected.astype(float), rtol=1e-9)


NIST = {"norris": 1, "longley": 1, "pontius": 2, "filip": 10, "noint1": "0 + x", "noint2": "0 + x"}
NIST |= {f"wampler{k}": 5 for k in range(1, 6)}


@pytest.mark.parametrize("name", NIST)
def test_nist_certified_standard_errors(shared_data, name):
    data = pd.read_csv(shared_data / "nist" / f"{name}.csv")
    certified = pd.read_csv(shared_data / "nist" / "certified.csv").query("dataset == @name")
    fit = mr.LinearModel(model=NIST[name]).fit(data.drop(columns="y"), data["y"])
    exact = not certified["std_error"].any()
    assert_allclose(fit.params_se_, certified["std_error"], rtol=1e-7, atol=1e-8 * exact)


@pytest.mark.parametrize("rows", [150, 800])
def test_robust_errors_match_the_spread_over_draws(rows):
    X, at = make_data(rows)[0], np.array([[0.3, 0.3], [0.5, 0.7], [0.8, 0.4]])
    rng, frames = np.random.default_rng(1), []
    for _ in range(100):
        errors = rng.normal(size=rows) * np.where(rng.uniform(size=rows) < 0.1, 5, 1)
        fit = mr.ORMRR(bandwidth=0.3, mixing=1).fit(X, compute_truth(X) + errors)
        frames.append(fit.predict_frame(at)[["prediction", "se"]])
    prediction, se = np.array(frames).T
    assert np.mean(se.mean(axis=1) / prediction.std(axis=1)) == pytest.approx(1, abs=0.15)


def test_default_intervals_cover_the_truth():
    at, covered = np.random.default_rng(9).uniform(0.05, 0.95, (100, 2)), []
    for seed in range(30):
        X, y, _ = make_data(150, seed, contamination=0.1)
        frame = mr.ORMRR().fit(X, y).predict_frame(at)
        covered.append(
            (frame["lower"] <= compute_truth(at)) & (compute_truth(at) <= frame["upper"])
        )
    assert 0.9 < np.mean(covered) < 0.99


def test_frame_keeps_the_index_and_marks_missing_and_far_rows():
    X, y, _ = make_data(80)
    fit = mr.ORMRR(bandwidth=0.3, mixing=1).fit(pd.DataFrame(X, columns=["a", "b"]), y)
    new = pd.DataFrame({"b": [0.5, np.nan, 9], "a": [0.5, 0.5, 9]}, index=["in", "gap", "far"])
    frame = fit.predict_frame(new)
    assert list(frame.index) == list(new.index)
    assert list(frame["supported"]) == [True, False, False]
    assert frame.drop(columns="supported").loc["gap"].isna().all()
    assert_allclose(frame["model_part"] + frame["smooth_part"], fit.predict(new))
    ordered = frame.drop("gap")[["new_lower", "lower", "prediction", "upper", "new_upper"]]
    assert (np.diff(ordered, axis=1) > 0).all()
    assert frame.loc["far", "se"] > 10 * frame.loc["in", "se"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"level": 95}, "level"),
        ({"sample_weight": [1.0]}, "rows"),
        ({"sample_weight": -np.ones(20)}, "negative"),
    ],
)
def test_bad_options_are_errors(options, message):
    X, y, _ = make_data(20)
    with pytest.raises(ValueError, match=message):
        mr.LinearModel().fit(X, y).predict_frame(X, **options)


def test_gradient_is_in_the_users_units():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"t": 1e9 + rng.uniform(0, 50, 40), "p": rng.uniform(1e-6, 3e-6, 40)})
    t, p = X["t"] - 1e9, X["p"]
    fit = mr.LinearModel(model="quadratic").fit(X, t**2 + 4e6 * t * p)
    assert_allclose(fit.gradient(X), np.column_stack([2 * t + 4e6 * p, 4e6 * t]), rtol=1e-5)


def test_gradient_follows_the_smooth_to_the_edge_of_the_data():
    x = np.linspace(0, 3, 200)
    fit = mr.LocalRegression(bandwidth=0.03, degree=2).fit(x, np.sin(x))
    assert_allclose(fit.gradient(x)["x1"], np.cos(x), atol=0.02)


def test_beyond_the_data_intervals_allow_for_the_clamped_smooth():
    rng = np.random.default_rng(0)
    x = np.linspace(0, 1.2, 1200)
    y = x + np.sin(100 * x) + 0.1 * rng.normal(size=len(x))
    frame = mr.MRR(model="linear").fit(x[:1000], y[:1000]).predict_frame(x[999:])
    assert ((frame["new_lower"] < y[999:]) & (y[999:] < frame["new_upper"])).mean() > 0.9
    widths = frame["upper"] - frame["lower"]
    assert widths.iloc[1] < 0.25 * widths.iloc[-1]
