"""Outlier flags, and the agreement of the summary with the lack-of-fit test."""

import itertools

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import modelrobust as mr

CUBE = np.array(list(itertools.product([-1.0, 1.0], repeat=3)))
FACTORIAL = np.vstack([CUBE[:4, 1:], np.zeros((3, 2))])
COMPOSITE = np.vstack([CUBE, 1.68 * np.eye(3), -1.68 * np.eye(3), np.zeros((6, 3))])
all_smoothers = pytest.mark.parametrize("smoother", ["gp", "local"])


@pytest.mark.parametrize("row_count", [12, 300])
def test_least_squares_gives_the_externally_studentized_residuals(row_count):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(row_count, 3)), rng.uniform(0.5, 2, row_count)
    y, roots = X.sum(axis=1) + rng.normal(size=row_count), np.sqrt(weights)
    expected = sm.OLS(roots * y, roots[:, None] * sm.add_constant(X)).fit().get_influence()
    actual = mr.LinearModel().fit(X, y, weights).diagnostics()["studentized"]
    assert_allclose(actual, expected.resid_studentized_external)


def test_a_robust_fit_predicts_each_outlier_from_the_clean_rows():
    rng = np.random.default_rng(0)
    x = np.linspace(0, 1, 20)
    y = x + rng.uniform(-0.1, 0.1, 20) + 2.0 * np.isin(np.arange(20), [3, 4, 15])
    rows = mr.LinearModel(loss="huber").fit(x, y).diagnostics()
    flags = rows["outlier"].to_numpy()
    assert np.flatnonzero(flags).tolist() == [3, 4, 15]
    clean = sm.OLS(y[~flags], sm.add_constant(x[~flags])).fit()
    prediction = clean.get_prediction(sm.add_constant(x[flags]))
    expected = (y[flags] - prediction.predicted) / prediction.se_obs
    assert_allclose(rows["studentized"][flags], expected)


@all_smoothers
@pytest.mark.parametrize("misfit", [0, 4, 30])
@pytest.mark.parametrize(("X", "model"), [(FACTORIAL, "linear"), (COMPOSITE, "quadratic")])
def test_clean_runs_of_a_design_are_rarely_flagged(X, model, misfit, smoother):
    rng, estimator = np.random.default_rng(0), mr.ORMRR(model=model, smoother=smoother)
    mean = 5 * X.sum(axis=1) + misfit * X[:, 0] ** (2 if model == "linear" else 3)
    fits = (estimator.fit(X, mean + rng.normal(size=len(X))) for _ in range(50))
    assert np.mean([fit.diagnostics()["outlier"].mean() for fit in fits]) < 0.02


@all_smoothers
def test_a_six_sigma_outlier_of_a_design_is_usually_found(smoother):
    rng, found = np.random.default_rng(0), []
    for row in list(range(20)) * 5:
        y = 5 * COMPOSITE.sum(axis=1) + rng.normal(size=20) + 6 * (np.arange(20) == row)
        fit = mr.ORMRR(model="quadratic", smoother=smoother).fit(COMPOSITE, y)
        found.append(fit.diagnostics()["outlier"][row])
    assert np.mean(found) > 0.5


@all_smoothers
def test_rows_are_judged_by_the_local_spread(smoother):
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 300)
    y = np.sin(6 * x) + (0.03 + x**2) * rng.normal(size=300)
    y[30] += 0.5
    flags = mr.ORMRR(smoother=smoother).fit(x, y).diagnostics()["outlier"]
    assert flags[30]
    assert flags.sum() <= 5


@all_smoothers
@pytest.mark.parametrize("curvature", [0, 3, 30])
def test_the_summary_agrees_with_the_test_on_seven_runs(curvature, smoother):
    rng, conflicts = np.random.default_rng(0), []
    for _ in range(30):
        y = 5 * FACTORIAL.sum(axis=1) + curvature * FACTORIAL[:, 0] ** 2 + rng.normal(size=7)
        fit = mr.ORMRR(model="linear", smoother=smoother).fit(FACTORIAL, y)
        test, text = mr.lack_of_fit(fit), " ".join(str(fit.summary()).split())
        assert f"(p = {test.pvalue:.2g})" in text
        assert f"F = {test.pure_error.statistic:.3g} on 2 and 2" in text
        assert ("Not significant" in text) == (test.pvalue >= 0.05)
        assert ("no clear departure" if test.pvalue < 0.05 else "misses part") not in text
        conflicts.append(test.pvalue > 0.2 if fit.mixing_ > 0 else test.pvalue < 0.01)
    assert np.mean(conflicts) < 0.05


@pytest.mark.parametrize("outlier_count", [1, 3])
def test_remote_outliers_are_neither_an_omitted_term_nor_a_noisy_region(outlier_count):
    rng, found = np.random.default_rng(0), []
    for _ in range(10):
        X = rng.normal(size=(40, 2))
        y = X.sum(axis=1) + rng.normal(0, 0.3, 40)
        X[:outlier_count, 0] += 20
        fit = mr.ORMRR(model="linear").fit(X, y)
        rows = fit.diagnostics()[:outlier_count]
        if rows["weight"].max() < 0.01:  # the smooth can follow rows that agree
            found.append(rows["outlier"].all())
        frame = fit.predict_frame(X[outlier_count:])
        assert (frame["new_upper"] - frame["new_lower"]).max() < 3
    assert len(found) >= 8
    assert all(found)
