"""Numerically awkward inputs, each with the right result."""

import itertools
import warnings

import numpy as np
import pandas as pd
import pytest

import modelrobust as mr

pytestmark = pytest.mark.filterwarnings("error")

ESTIMATORS = {
    "ORMRR": lambda **options: mr.ORMRR(**options),
    "ORMRR-bisquare": lambda **options: mr.ORMRR(loss="bisquare", **options),
    "robust-Hatlink": lambda **options: mr.Hatlink(loss="huber", **options),
    "RLLR": lambda **options: mr.LocalRegression(loss="huber", **options),
    "MRR": lambda **options: mr.MRR(**options),
    "Hatlink": lambda **options: mr.Hatlink(**options),
    "LocalRegression": lambda **options: mr.LocalRegression(**options),
}


def parametrize_estimators(names):
    return pytest.mark.parametrize(
        "make_estimator", [ESTIMATORS[name] for name in names], ids=list(names)
    )


ROBUST = ["ORMRR", "ORMRR-bisquare", "robust-Hatlink", "RLLR"]
every = parametrize_estimators(ESTIMATORS)
robust = parametrize_estimators(ROBUST)
squared = parametrize_estimators(["MRR", "Hatlink", "LocalRegression"])
with_model = parametrize_estimators(["ORMRR", "ORMRR-bisquare", "robust-Hatlink", "MRR", "Hatlink"])
robust_with_model = parametrize_estimators(ROBUST[:3])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def aliasing_allowed():
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Terms aliased")
        yield


def compute_quadratic(X):
    return 1 + 2 * X[:, 0] - X[:, -1] + 3 * X[:, 0] * X[:, -1]


def compute_true_mean(X):
    return compute_quadratic(X) + np.sin(7 * X[:, 0]) * np.cos(3 * X[:, -1])


def make_data(rng, n=200, d=2, sigma=0.2):
    X = rng.uniform(size=(n, d))
    return X, compute_true_mean(X) + sigma * rng.normal(size=n)


@squared
def test_three_distinct_values_give_the_group_means(make_estimator, rng):
    x = np.repeat([1.0, 2.0, 3.0], 40)
    y = np.repeat([0.0, 5.0, 1.0], 40) + rng.normal(size=120)
    means = y.reshape(3, 40).mean(axis=1)
    fit = make_estimator().fit(x, y)
    # Their standard error is 0.16. The Gaussian process shrinks the quadratic a little.
    tolerance = 0.16 / 4 if fit.smoother_ == "gp" else 0.01
    np.testing.assert_allclose(fit.fitted_, np.repeat(means, 40), atol=tolerance)
    assert np.isfinite(fit.predict(np.linspace(0, 4, 50))).all()


@with_model
@pytest.mark.parametrize("size", [1, 1e12, 1e-12])
@pytest.mark.parametrize("truth", [compute_quadratic, lambda X: np.full(len(X), 0.7)])
def test_an_exact_model_is_left_alone(make_estimator, size, truth, rng):
    X = rng.uniform(size=(60, 2))
    fit = make_estimator().fit(X, size * truth(X))
    assert fit.mixing_ == 0
    assert fit.converged_
    np.testing.assert_allclose(fit.fitted_ / size, truth(X), atol=1e-10)


@every
@pytest.mark.parametrize("value", [0, 0.7, 7e12])
def test_a_constant_is_predicted(make_estimator, value, rng):
    X = rng.uniform(size=(60, 2))
    fit = make_estimator().fit(X, np.full(60, value))
    np.testing.assert_allclose(fit.predict(rng.uniform(size=(20, 2))), value, rtol=1e-10)


@robust_with_model
@pytest.mark.parametrize("size", [1, 1e12, 1e-12])
@pytest.mark.parametrize("wild", [5, 1e6])
def test_an_exact_model_with_one_wild_value(make_estimator, size, wild, rng):
    X = rng.uniform(size=(60, 2))
    y = compute_quadratic(X)
    y[7] += wild
    fit = make_estimator().fit(X, size * y)
    assert fit.mixing_ == 0
    np.testing.assert_allclose(fit.fitted_ / size, compute_quadratic(X), atol=1e-8)
    assert np.flatnonzero(fit.diagnostics()["outlier"]).tolist() == [7]


@every
def test_over_half_of_the_response_identical(make_estimator, rng):
    x = rng.uniform(size=200)
    truth = 5 * np.maximum(x - 0.65, 0)
    fit = make_estimator().fit(x, truth + 0.05 * (truth > 0) * rng.normal(size=200))
    assert np.isfinite(fit.scale_)
    assert np.abs(fit.fitted_ - truth).max() < 0.15


@every
@pytest.mark.parametrize(("n", "d", "width"), [(200, 1, 0.02), (5000, 1, 0.002), (900, 2, 0.07)])
def test_a_narrow_bump_without_noise_is_signal(make_estimator, n, d, width, rng):
    X = np.array(list(itertools.product(np.linspace(0, 1, round(n ** (1 / d))), repeat=d)))
    truth = X[:, 0] + np.exp(-(((X - 0.5) / width) ** 2).sum(axis=1))
    fit = make_estimator().fit(X, truth + 1e-9 * rng.normal(size=n))
    assert np.abs(fit.fitted_ - truth).max() < 0.02


@every
@pytest.mark.parametrize(("n", "cycles"), [(400, 25), (20_000, 700)])
def test_many_cycles_are_resolved(make_estimator, n, cycles, rng):
    x = rng.uniform(size=n)
    truth = np.sin(2 * np.pi * cycles * x)
    fit = make_estimator().fit(x, truth + 0.1 * rng.normal(size=n))
    assert np.sqrt(np.mean((fit.fitted_ - truth) ** 2)) < 0.08


@every
@pytest.mark.parametrize("bandwidth", [0.016, 1e-6])
def test_a_gap_between_clusters(make_estimator, bandwidth, rng):
    x = np.concatenate([rng.uniform(0, 0.1, 50), rng.uniform(0.9, 1, 50)])
    y = np.sin(3 * x) + 0.1 * rng.normal(size=100)
    across = make_estimator(bandwidth=bandwidth).fit(x, y).predict(np.linspace(0, 1, 301))
    assert np.abs(across - np.median(y)).max() < 3


def test_a_huge_bandwidth_gives_the_global_line(rng):
    X, y = make_data(rng)
    terms = np.column_stack([np.ones(len(X)), X])
    line = terms @ np.linalg.lstsq(terms, y, rcond=None)[0]
    np.testing.assert_allclose(mr.LocalRegression(bandwidth=1e6).fit(X, y).fitted_, line, atol=1e-8)


@robust
def test_a_mistyped_regressor_is_flagged_and_ignored(make_estimator, rng):
    X, y = make_data(rng)
    without = make_estimator().fit(X[1:], y[1:])
    X[0, 0] = 1e6
    with pytest.warns(mr.ModelRobustWarning, match="row 0, which the robust fit left out"):
        fit = make_estimator().fit(X, y)
    np.testing.assert_allclose(fit.fitted_[1:], without.fitted_, atol=1e-8)
    assert fit.robust_weights_[0] == 0
    assert fit.diagnostics()["outlier"].iloc[0]


@squared
def test_a_mistyped_regressor_warns_under_the_squared_loss(make_estimator, rng):
    X, y = make_data(rng)
    X[0, 0] = 1e6
    with pytest.warns(mr.ModelRobustWarning) as caught:
        make_estimator().fit(X, y)
    assert any("far from all the others" in str(warning.message) for warning in caught)


@robust
@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("position", [0, 0.5, 1])
def test_one_extreme_response_moves_no_prediction_by_a_sigma(make_estimator, d, position, rng):
    X, y = make_data(rng, d=d, sigma=0.2)
    row = np.abs(X - position).sum(axis=1).argmin()
    without = make_estimator().fit(np.delete(X, row, axis=0), np.delete(y, row))
    y[row] = 1e6
    at = np.vstack([X, rng.uniform(size=(400, d))])
    assert np.abs(make_estimator().fit(X, y).predict(at) - without.predict(at)).max() < 0.2


@robust
def test_a_tenth_of_the_response_is_a_missing_value_code(make_estimator, rng):
    X, y = make_data(rng, n=400)
    y[:40] = -9999
    assert np.abs(make_estimator().fit(X, y).fitted_ - compute_true_mean(X)).max() < 1


@every
@pytest.mark.parametrize(("offset", "units"), [(1e9, [1, 1]), (0, [1e-4, 1e5])])
def test_offsets_and_units_change_nothing(make_estimator, offset, units, rng):
    X, y = make_data(rng)
    X = np.round(X * 1024) / 1024  # so that the offset rounds nothing away
    moved = make_estimator().fit(X * units + offset, y)
    np.testing.assert_allclose(moved.fitted_, make_estimator().fit(X, y).fitted_, atol=1e-6)


@parametrize_estimators(["ORMRR", "MRR", "Hatlink"])
@pytest.mark.parametrize("extra", ["constant", "copy"])
def test_a_redundant_column_is_named_and_changes_nothing(make_estimator, extra, rng):
    X, y = make_data(rng)
    table = pd.DataFrame(X, columns=["a", "b"])
    plain = make_estimator().fit(table, y)
    with pytest.warns(mr.ModelRobustWarning, match=extra):
        fit = make_estimator().fit(
            table.assign(**{extra: 3.0 if extra == "constant" else table["a"]}), y
        )
    np.testing.assert_allclose(fit.fitted_, plain.fitted_, atol=1e-6)


@parametrize_estimators(["ORMRR", "MRR"])
def test_the_square_of_a_two_level_variable_is_dropped(make_estimator, rng):
    X, y = make_data(rng)
    table = pd.DataFrame({"a": X[:, 0], "b": np.sign(X[:, 1] - 0.5)})
    plain = make_estimator(model="a + b + a:b + I(a**2)").fit(table, y)
    with pytest.warns(mr.ModelRobustWarning, match=r"b\^2"):
        fit = make_estimator(model="quadratic").fit(table, y)
    np.testing.assert_allclose(fit.fitted_, plain.fitted_, atol=1e-4)


def make_box_behnken():
    edges = [point for point in itertools.product([-1, 0, 1], repeat=3) if point.count(0) == 1]
    return np.array(edges + 3 * [(0, 0, 0)], dtype=float)


def make_central_composite():
    corners = list(itertools.product([-1, 1], repeat=2))
    return np.vstack([corners, np.sqrt(2) * np.eye(2), -np.sqrt(2) * np.eye(2), [0, 0]])


@parametrize_estimators(["ORMRR", "MRR", "Hatlink"])
@pytest.mark.parametrize("design", [make_box_behnken, make_central_composite])
def test_a_small_designed_experiment(make_estimator, design, rng):
    X = design()
    truth = compute_quadratic(X)
    scales, covered, errors, plain_errors = [], [], [], []
    for _ in range(60):
        y = truth + rng.normal(size=len(X))
        fit = make_estimator(model="quadratic").fit(X, y)
        frame = fit.predict_frame(X)
        plain = mr.LinearModel(model="quadratic").fit(X, y)
        pure_error = y[(X == 0).all(axis=1)].std(ddof=1) if design is make_box_behnken else np.inf
        scales.append(fit.scale_ / min(plain.scale_, pure_error))
        covered.append((frame["lower"] <= truth) & (truth <= frame["upper"]))
        errors.append((fit.fitted_ - truth) ** 2)
        plain_errors.append((plain.fitted_ - truth) ** 2)
    assert min(scales) > 0.1
    assert np.mean(covered) > 0.88
    assert np.mean(errors) < 1.2 * np.mean(plain_errors)


def test_bad_leverage_points(shared_data):
    data = pd.read_csv(shared_data / "real" / "hbk.csv")
    X, y = data.drop(columns="y"), data["y"]
    outliers = mr.LinearModel(loss="mm").fit(X, y).diagnostics()["outlier"]
    assert np.flatnonzero(outliers).tolist() == list(range(10))
    assert "leverage" in str(mr.LinearModel(loss="huber").fit(X, y).summary())


@with_model
@pytest.mark.parametrize("n", [0, 5])
def test_fewer_rows_than_terms_is_an_error(make_estimator, n, rng):
    with pytest.raises(ValueError, match=r"rows|sample"):
        make_estimator(model="quadratic").fit(*make_data(rng, n=n))


@parametrize_estimators(["ORMRR", "MRR"])
def test_far_from_the_data_the_local_smooth_is_clamped(make_estimator, rng):
    X, y = make_data(rng, d=1)
    frame = make_estimator(smoother="local").fit(X, y).predict_frame(np.linspace(0.9, 20, 20_000))
    smooth = frame["smooth_part"].to_numpy()
    assert np.abs(np.diff(smooth)).max() < 0.05
    assert smooth[-1] == pytest.approx(smooth[1000]) != 0
    assert not frame["supported"].iloc[1000:].any()


@parametrize_estimators(["ORMRR", "MRR"])
def test_far_from_the_data_the_gaussian_process_is_linear(make_estimator, rng):
    X, y = make_data(rng, d=1)
    frame = make_estimator(smoother="gp").fit(X, y).predict_frame(np.linspace(0.9, 20, 20_000))
    steps = np.diff(frame["prediction"])
    assert np.abs(steps).max() < 0.05
    assert np.ptp(steps[10_000:]) < 1e-6
    assert not frame["supported"].iloc[1000:].any()


@pytest.mark.usefixtures("aliasing_allowed")
@pytest.mark.parametrize("settings", [{}, {"bandwidth": 0.2}, {"span": 0.3, "kernel": "tricube"}])
def test_a_variable_left_out_of_the_smooth_changes_no_later_answer(settings, rng, tmp_path):
    X, y = make_data(rng)
    padded = np.column_stack([X[:, 0], np.ones(len(X)), X[:, 1], 32 - 1.8 * X[:, 0]])
    plain = mr.ORMRR(model="linear", **settings).fit(X, y)
    mr.save(mr.ORMRR(model="linear", **settings).fit(padded, y), tmp_path / "fit")
    fit = mr.load(tmp_path / "fit")
    assert np.isinf(fit.bandwidth_).tolist() == [False, True, False, True]
    pd.testing.assert_frame_equal(fit.predict_frame(padded), plain.predict_frame(X), atol=1e-6)
    gcv = [mr.selection.criterion_value(each, "gcv") for each in (fit, plain)]
    assert gcv[0] == pytest.approx(gcv[1])
    assert "x2" in str(fit.summary())
    assert not fit.predict_frame(padded + np.array([0, 1, 0, 0]))["supported"].any()


@pytest.mark.usefixtures("aliasing_allowed")
@pytest.mark.parametrize("smoother", ["local", "gp"])
def test_selected_params_repeat_a_fit_although_a_variable_was_left_out(smoother, rng):
    X, y = make_data(rng)
    X = np.column_stack([X, np.ones(len(X))])
    fit = mr.MRR(smoother=smoother).fit(X, y)
    again = mr.MRR(**fit.get_selected_params()).fit(X, y)
    np.testing.assert_allclose(again.fitted_, fit.fitted_)
    assert np.isfinite(mr.DualModel().fit(X, y).predict_std(X)).all()
