"""Calibration, against known roots and Fieller's interval."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import modelrobust as mr


def fit_parabola(upper):
    x = np.linspace(0, upper, 41)
    return mr.ORMRR().fit(x, 0.5 + 2 * x - 0.004 * x**2)


def test_known_roots():
    assert_allclose(mr.invert(fit_parabola(100), 90.5)[["estimate", "lower", "upper"]], 50)
    table = mr.invert(fit_parabola(500), [90.5, 300, np.nan])
    assert list(table["reading"]) == [0, 0, 1, 2]
    assert_allclose(table["estimate"], [50, 450, np.nan, np.nan])
    assert list(table["status"]) == ["several", "several", "not reached", "missing"]
    assert_allclose(mr.invert(fit_parabola(100), [90.5], bounds=(0, 500))["estimate"], [50, 450])


def test_roots_at_the_ends_and_beside_a_peak():
    fit = fit_parabola(431)
    assert_allclose(mr.invert(fit, 0.5)["estimate"], [0], atol=1e-8)
    assert_allclose(mr.invert(fit, 250.5 - 0.004 * 0.01**2)["estimate"], [249.99, 250.01])
    assert_allclose(mr.invert(fit, 250.5 + 1e-12)["estimate"], [250], atol=1e-4)


@pytest.mark.parametrize("interval", ["new", "mean"])
def test_a_line_gives_fiellers_interval(interval):
    x = np.linspace(0, 10, 15)
    y = 2 + 0.7 * x + 0.3 * np.random.default_rng(0).normal(size=15)
    slope, intercept = np.polyfit(x, y, 1)
    margin_squared = stats.t.ppf(0.95, 13) ** 2 * np.sum((y - intercept - slope * x) ** 2) / 13
    readings = [2.4, 5.0, 8.5]
    table = mr.invert(mr.LinearModel().fit(x, y), readings, interval=interval, level=0.9)
    for reading, row in zip(readings, table.itertuples(), strict=True):
        deviation = reading - y.mean()
        constant = deviation**2 - margin_squared * ((interval == "new") + 1 / 15)
        ends = (
            np.roots([slope**2 - margin_squared / (15 * x.var()), -2 * slope * deviation, constant])
            + x.mean()
        )
        assert_allclose([row.lower, row.upper], np.sort(ends), atol=1e-3)
        assert row.estimate == pytest.approx((reading - intercept) / slope)


def test_every_root_of_a_sinusoid_is_found():
    x = np.linspace(0, 1, 800)
    y = np.sin(40 * np.pi * x) + 0.01 * np.random.default_rng(0).normal(size=800)
    fit = mr.LocalRegression(bandwidth=0.003).fit(x, y)
    table = mr.invert(fit, [0.5, -0.5])
    assert list(np.bincount(table["reading"])) == [40, 40]
    assert_allclose(fit.predict(table["estimate"].to_numpy()), table["y"], atol=1e-8)
    assert ((table["lower"] < table["estimate"]) & (table["estimate"] < table["upper"])).all()


def test_intervals_cover_with_settings_that_vary_by_reading():
    rng = np.random.default_rng(0)

    def make_data(row_count, low, high):
        X = pd.DataFrame(rng.uniform(low, high, (row_count, 2)), columns=["dose", "temp"])
        X["lot"] = rng.choice(["p", "q"], row_count)
        mean = np.exp(2 * X["dose"]) + X["temp"] + (X["lot"] == "q")
        return X, mean + 0.05 * rng.normal(size=row_count)

    fit = mr.ORMRR().fit(*make_data(400, 0, 1))
    new, readings = make_data(500, 0.15, 0.85)
    table = mr.invert(fit, readings, fixed=new[["temp", "lot"]])
    assert (table["status"] == "ok").all()
    assert 0.92 < new["dose"].between(table["lower"], table["upper"]).mean() < 0.99


def solve_fieller(x, y, weights, reading, reading_weight):
    """The 95% limits for a weighted line: the roots of (reading - a - b x)² = t² variance(x)."""
    design = np.column_stack([np.ones(len(x)), x])
    covariance = np.linalg.inv(design.T * weights @ design)
    a, b = covariance @ design.T @ (weights * y)
    factor = stats.t.ppf(0.975, len(x) - 2) ** 2 * weights @ (y - a - b * x) ** 2 / (len(x) - 2)
    variance = [covariance[1, 1], 2 * covariance[0, 1], covariance[0, 0] + 1 / reading_weight]
    squares = np.array([b**2, 2 * b * (a - reading), (a - reading) ** 2])
    return np.sort(np.roots(squares - factor * np.array(variance)))


@pytest.mark.parametrize("power", [0, 1, 2])
def test_each_reading_has_its_own_weight_and_replicates(power):
    x = np.repeat(np.geomspace(0.01, 300, 7), 2)
    weights = 7 / x**power
    y = 3 * x + 0.02 * np.random.default_rng(0).normal(size=14) / np.sqrt(weights)
    fit, readings = mr.LinearModel().fit(x, y, weights), np.array([0.2, 4, 600])
    implied = 7 / mr.invert(fit, readings)["estimate"].to_numpy() ** power
    for options, reading_weights in [
        ({}, implied),
        ({"replicates": [1, 4, 9]}, implied * [1, 4, 9]),
        ({"sample_weight": [30, 2, 0.5], "replicates": 3}, [90, 6, 1.5]),
    ]:
        table = mr.invert(fit, readings, **options)
        for row, weight in zip(table.itertuples(), reading_weights, strict=True):
            expected = solve_fieller(x, y, weights, row.y, weight) - row.estimate
            assert_allclose(np.array([row.lower, row.upper]) - row.estimate, expected, rtol=2e-3)


def test_implied_weights_follow_other_variables_and_dual_models():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"dose": np.tile(np.linspace(0, 10, 30), 2), "lot": np.repeat(["p", "q"], 30)})
    weights = np.exp(-0.3 * X["dose"]) * np.where(X["lot"] == "q", 0.04, 1)
    y = X["dose"] + 0.01 * rng.normal(size=60) / np.sqrt(weights)
    for fit in (mr.LinearModel(), mr.DualModel(mean=mr.LinearModel(), variance=mr.LinearModel())):
        options = {"y": [2, 8], "fixed": {"lot": ["p", "q"]}}
        table = mr.invert(fit.fit(X, y, weights), **options)
        given = np.exp(-0.3 * table["estimate"]) * [1, 0.04]
        expected = mr.invert(fit, sample_weight=given, **options)
        assert_allclose(
            table["upper"] - table["lower"], expected["upper"] - expected["lower"], 0.01
        )


def test_roots_and_intervals_are_resolved_over_nine_decades():
    x = np.geomspace(1e-6, 1e3, 40)
    y = (np.log(x) + 11) ** 2 + 0.05 * np.random.default_rng(0).normal(size=40)
    fit = mr.LinearModel(model="log(x1) + I(log(x1)**2)").fit(x, y)
    table = mr.invert(fit, [4, 100])
    assert list(table["status"]) == ["several", "several", "ok"]
    assert_allclose(np.log(table["estimate"]), [-13, -9, -1], atol=0.03)
    on_logs = mr.invert(mr.LinearModel(model=2).fit(np.log(x), y), [4, 100])
    assert_allclose(np.log(table[["lower", "upper"]]), on_logs[["lower", "upper"]], atol=1e-4)


def test_a_batch_inverts_as_its_fits_do():
    rng = np.random.default_rng(0)
    plates = np.append(np.repeat(["a", "b"], 20), "short")
    x = rng.uniform(1, 10, 41) * np.where(plates == "b", 30, 1)
    y = np.log(x) + 0.02 * rng.normal(size=41)
    with pytest.warns(mr.ModelRobustWarning):
        fits = mr.fit_many(mr.MRR(model="linear"), x, y, plates, sample_weight=1 / x)
    table = mr.invert(fits, [1.5, 5.0], replicates=2)
    assert list(table["status"]) == ["ok", *["not reached"] * 2, "ok", *["missing"] * 2]
    for key in "ab":
        expected = mr.invert(fits[key], [1.5, 5.0], replicates=2)
        pd.testing.assert_frame_equal(table.loc[key].reset_index(drop=True), expected)
    paired = mr.invert(fits, [5.0, 1.5], groups=["b", "a"], replicates=2)
    assert_allclose(paired["upper"], table["upper"].iloc[[3, 0]])


def test_a_random_effect_is_at_a_new_level_unless_it_is_fixed():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"dose": np.tile(np.arange(1.0, 9), 6), "plate": np.repeat(list("abcdef"), 8)})
    y = 2 * X["dose"] + np.repeat(rng.normal(size=6), 8) + rng.normal(0, 0.1, 48)
    fit = mr.LinearModel(random_effects=["plate"]).fit(X, y, 1 / X["dose"])
    for fixed, plate in ((None, "unseen"), ({"plate": "c"}, "c")):
        row = mr.invert(fit, 9, fixed=fixed).iloc[0]
        points = pd.DataFrame({"dose": [row["estimate"], row["upper"]], "plate": plate})
        frame = fit.predict_frame(points, sample_weight=[1 / row["estimate"]] * 2)
        assert_allclose([frame["prediction"][0], frame["new_lower"][1]], 9, rtol=1e-3)


def test_no_readings_or_no_roots():
    fit = fit_parabola(100)
    assert mr.invert(fit, []).empty
    assert list(mr.invert(fit, [1e6, np.nan])["status"]) == ["not reached", "missing"]


def test_a_plateau_leaves_the_interval_open():
    x = np.linspace(0, 10, 200)
    y = np.tanh(x) + 0.02 * np.random.default_rng(0).normal(size=200)
    row = mr.invert(mr.LocalRegression(bandwidth=0.05).fit(x, y), 0.975).iloc[0]
    assert (row["status"], row["upper"]) == ("open", np.inf)
    assert 1 < row["lower"] < row["estimate"]


def test_a_date_variable_returns_dates():
    days = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=30, tz="UTC")})
    table = mr.invert(mr.LinearModel().fit(days, np.arange(30.0)), [9.5, 99])
    assert abs(table["estimate"][0] - pd.Timestamp("2024-01-10 12:00Z")) < pd.Timedelta("1ms")
    assert pd.isna(table["estimate"][1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "in fixed"),
        ({"variable": "x1"}, "'x2' in fixed"),
        ({"fixed": {"x2": [1, 2, 3]}}, "each of 2"),
        ({"fixed": {"x2": 1}, "interval": "wide"}, "interval"),
        ({"fixed": {"x2": 1}, "level": 0}, "level"),
        ({"fixed": {"x2": 1}, "replicates": 0}, "replicates"),
        ({"fixed": {"x2": 1}, "sample_weight": [1, 2, 3]}, "sample_weight"),
        ({"fixed": {"x2": 1}, "groups": "a"}, "fit_many"),
    ],
)
def test_invalid_arguments_raise(options, message):
    X = np.random.default_rng(0).uniform(size=(20, 2))
    with pytest.raises(ValueError, match=message):
        mr.invert(mr.LinearModel().fit(X, X.sum(axis=1)), [1, 2], **options)
