"""Diagnostics, the summary's statements, and the lack-of-fit test."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.stats import kstest
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression

import modelrobust as mr


def make_data(row_count=200, bump=0.0, seed=0, contamination=0.0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(size=(row_count, 3)), columns=["time", "temp", "inactive"])
    X.index = [f"run{index}" for index in range(row_count)]
    errors = rng.normal(size=row_count) * np.where(
        rng.uniform(size=row_count) < contamination, 5, 1
    )
    return X, X["time"] - X["temp"] ** 2 + bump * np.sin(9 * X["temp"]) + 0.2 * errors


def get_summary_text(fit):
    return " ".join(str(fit.summary()).split())


def test_diagnostics_equal_statsmodels_for_least_squares():
    X, y = make_data(40)
    actual = mr.LinearModel().fit(X, y).diagnostics()
    expected = sm.OLS(y, sm.add_constant(X)).fit().get_influence()
    assert list(actual.index) == list(X.index)
    assert_allclose(actual["leverage"], expected.hat_matrix_diag)
    assert_allclose(actual["standardized"], expected.resid_studentized_internal)


def test_unused_rows_keep_their_index():
    X, y = make_data(60)
    X.loc["run1", "time"], y["run2"] = 1e6, np.nan
    with pytest.warns(mr.ModelRobustWarning):
        fit = mr.ORMRR().fit(X, y, np.arange(60) != 3)
    rows = fit.diagnostics()
    assert list(rows["outlier"][1:4]) == [True, False, False]
    assert rows.drop(columns="outlier").loc["run2"].isna().all()
    assert rows.loc["run3", ["leverage", "weight"]].tolist() == [0, 0]
    assert "left out: row run1" in get_summary_text(fit)


@pytest.mark.parametrize("unit", [1, 1e12, 1e-12])
def test_an_exact_model_flags_only_its_outlier(unit):
    x = np.linspace(0, 1, 30)
    y = unit * (1 + x - 2 * x**2)
    assert not mr.ORMRR().fit(x, y).diagnostics()["outlier"].any()
    assert mr.lack_of_fit(mr.ORMRR().fit(x, y)).pvalue > 0.99
    y[7] += 5 * unit
    fit = mr.ORMRR().fit(x, y)
    assert list(np.flatnonzero(fit.diagnostics()["outlier"])) == [7]
    assert "nan" not in get_summary_text(fit)


def test_bad_leverage_points_are_flagged(shared_data):
    data = pd.read_csv(shared_data / "real" / "hbk.csv")
    X, y = data.drop(columns="y"), data["y"]
    flagged = mr.LinearModel(loss="mm").fit(X, y).diagnostics()["outlier"]
    assert list(np.flatnonzero(flagged)) == list(range(10))
    assert "High leverage" in get_summary_text(mr.LinearModel(loss="huber").fit(X, y))


def test_summary_says_whether_the_smooth_helped_and_where():
    texts = (get_summary_text(mr.ORMRR().fit(*make_data(60, seed=seed))) for seed in range(20))
    assert sum("smooth helped" in text for text in texts) <= 2  # the test's level is 5%
    X, y = make_data(bump=1)
    y["run17"] += 5
    text = get_summary_text(mr.ORMRR().fit(X, y))
    assert "smooth helped" in text
    assert "varies with temp (" in text
    assert "run17" in text
    assert "Cautions" not in text


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    ("formula", "label"),
    [
        ("time", ". R²"),
        ("0 + time + temp", "Uncentred R²"),
        ("0 + lot:time", "Uncentred R²"),
        ("0 + lot + time", ". R²"),  # R's lm is uncentred here, and for the mixture below
        ("0 + time + I(1 - time)", ". R²"),
    ],
)
def test_r_squared_equals_statsmodels(formula, label, is_weighted):
    X, y = make_data(40)
    X, y = X.assign(lot=np.resize(["u", "v", "w"], 40)), y + 1
    weights = np.linspace(0.5, 2, 40) if is_weighted else np.ones(40)
    expected = smf.wls(f"y ~ {formula}", X.assign(y=y), weights=weights).fit().rsquared
    assert f"{label} {expected:.4f}." in get_summary_text(
        mr.LinearModel(model=formula).fit(X, y, weights)
    )


def get_sections(fit):
    return {section.heading: section for section in fit.summary().sections}


def make_collinear_data(row_count=150):
    """`total` is nearly `a + b`, and only `wave` has an effect beyond a quadratic."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(size=(row_count, 3)), columns=["a", "b", "wave"])
    X["total"] = X.a + X.b + rng.normal(0, 0.002, row_count)
    return X, X.a + np.sin(12 * X.wave) + rng.normal(0, 0.1, row_count)


def test_a_shrunk_fit_leads_with_effects_and_omits_a_long_coefficient_table():
    fit = mr.ORMRR().fit(*make_collinear_data())
    sections, text = get_sections(fit), get_summary_text(fit)
    assert list(sections)[1] == "Effects"
    assert "with shrunk terms" in text
    assert f"params_table() has the {len(fit.params_table())} coefficients" in text
    assert not sections["Coefficients"].table
    assert "degrees of freedom" not in sections["Smooth"].sentences[0]
    assert "Predicted R²" not in text


def test_the_smooth_is_not_attributed_to_collinear_variables():
    sentence = get_sections(mr.ORMRR().fit(*make_collinear_data()))["Smooth"].sentences[0]
    match = re.search(r"varies with wave \((\d+)% of its variance\)\.$", sentence)
    assert int(match[1]) > 80


def test_the_gain_of_a_gaussian_process_is_against_least_squares():
    X, y = make_data(100, bump=1)
    fit = mr.MRR(model="linear", smoother="gp").fit(X, y)
    variance = (fit.residuals_**2).sum() / (len(y) - fit.edf_)
    expected = 1 - np.sqrt(variance / sm.OLS(y, sm.add_constant(X)).fit().scale)
    text = get_summary_text(fit)
    assert f"the model's 4, the spread of the residuals is {expected:.0%} lower" in text
    assert "Predicted R²" not in text


def test_the_square_of_a_boolean_is_not_listed():
    X, y = make_data(60)
    fit = mr.ORMRR().fit(pd.DataFrame({"time": X.time, "heavy": X.temp > 0.5}), y)
    terms = [row[0] for row in get_sections(fit)["Coefficients"].table[1:]]
    assert terms == list(fit.params_table().dropna().index)
    assert "nan" not in get_summary_text(fit)


def test_the_leverage_caution_names_only_rows_with_leverage_in_a_shrunk_fit():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 7))
    X[0, 0] = 9
    fit = mr.MRR().fit(X, X[:, 0] + rng.normal(size=200))
    rows = re.search(r"High leverage at rows? ([\d, ]+)", get_summary_text(fit))[1].split(",")
    leverage = fit.diagnostics()["leverage"]
    assert int(rows[0]) == leverage.idxmax() == 0
    assert leverage[[int(row) for row in rows]].min() > 0.2


def test_lack_of_fit_sentences():
    rng, x = np.random.default_rng(0), np.repeat(np.arange(1.0, 9), 20)
    y = np.exp(np.sin(x)) * rng.gamma(1e4, 1e-4, len(x))
    text = get_summary_text(mr.LinearModel().fit(x, y))
    assert text.count("(p < 1e-100)") == 2
    assert "pure error" not in get_summary_text(mr.LinearModel(family="gamma").fit(x, y))
    factors = pd.DataFrame({"lot": np.resize(["u", "v", "w"], len(x))})
    assert "needs a numeric variable" in get_summary_text(mr.LinearModel().fit(factors, y))


def test_the_warning_about_several_far_rows_is_plural():
    X, y = make_data(200)
    X.iloc[7, 0] = X.iloc[188, 1] = 1e6
    with pytest.warns(mr.ModelRobustWarning, match="in rows 'run7', 'run188'"):
        mr.ORMRR().fit(X, y)


def test_an_unfitted_subclass_raises_not_fitted_error():
    class Subclass(mr.ORMRR):
        pass

    with pytest.raises(NotFittedError, match="Subclass is not fitted"):
        Subclass().summary()
    with pytest.raises(TypeError, match="not LinearRegression"):
        mr.lack_of_fit(LinearRegression())


def test_summary_cautions():
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 400)
    correlated_y = x + np.convolve(rng.normal(size=404), np.ones(5), "valid")
    assert "correlated" in get_summary_text(mr.LinearModel().fit(x, correlated_y))
    assert "changes with x1" in get_summary_text(mr.LinearModel().fit(x, x * rng.normal(size=400)))
    assert "degrees of freedom are left" in get_summary_text(
        mr.LinearModel().fit(x[:4], correlated_y[:4])
    )


def test_names_stay_text_in_a_notebook():
    X, y = make_data(30)
    html = mr.MRR().fit(X.rename(columns={"time": "<b>"}), y.rename("<i>")).summary()._repr_html_()
    assert "&lt;b&gt;" in html
    assert "<b>" not in html
    assert "<i>" not in html


@pytest.mark.parametrize(("loss", "contamination"), [("squared", 0), ("huber", 0), ("huber", 0.1)])
def test_pvalues_are_uniform_under_a_correct_model(loss, contamination):
    model = mr.LinearModel(model="quadratic", loss=loss)
    fits = (
        model.fit(*make_data(40, seed=seed, contamination=contamination)) for seed in range(200)
    )
    assert kstest([mr.lack_of_fit(fit).pvalue for fit in fits], "uniform").pvalue > 0.01


def test_a_wrong_model_is_rejected_whatever_the_smooth():
    X, y = make_data(bump=0.4, contamination=0.1)
    automatic = mr.lack_of_fit(mr.ORMRR().fit(X, y))
    assert automatic.pvalue < 1e-4
    assert automatic.pure_error is None
    # The two-stage fits share the model's robust weights; the Gaussian process has its own.
    expected = mr.lack_of_fit(mr.LinearModel(model="auto", loss="huber").fit(X, y))
    assert expected.pvalue < 1e-4
    for other in (mr.ORMRR(bandwidth=5, mixing=0.1), mr.ORMRR(smoother="local")):
        assert mr.lack_of_fit(other.fit(X, y)).statistic == pytest.approx(expected.statistic)


def test_pure_error_equals_the_analysis_of_variance():
    rng = np.random.default_rng(3)
    data = pd.DataFrame({"x": np.repeat(np.arange(6.0), 3), "w": rng.uniform(0.5, 2, 18)})
    data["y"] = np.sqrt(data["x"]) + 0.2 * rng.normal(size=18)
    line, means = (smf.wls(f, data, weights=data["w"]).fit() for f in ("y ~ x", "y ~ C(x)"))
    statistic, pvalue, _ = means.compare_f_test(line)
    test = mr.lack_of_fit(mr.MRR(model="linear").fit(data[["x"]], data["y"], data["w"])).pure_error
    assert_allclose([test.statistic, test.pvalue], [statistic, pvalue])
    assert test.df == (4, 12)


def test_nothing_to_test_is_an_error():
    x = np.repeat([0.0, 1.0, 2.0], 4)
    y = x + np.arange(12) % 2
    with pytest.raises(ValueError, match="nothing to test"):
        mr.lack_of_fit(mr.LinearModel(model="quadratic").fit(x, y))
    with pytest.raises(ValueError, match="has none"):
        mr.lack_of_fit(mr.LocalRegression(bandwidth=0.5).fit(x, y))


@pytest.mark.parametrize("noise_std", [0, 1000])
def test_lack_of_fit_has_its_level_and_power_beside_a_boolean(noise_std):
    """The cosines of `x` times `flag` are nearly collinear, most of all for a threshold."""
    rng, pvalues = np.random.default_rng(0), []
    for _ in range(40):
        x = rng.normal(size=400)
        X = {"x": x, "flag": x + noise_std * rng.normal(size=400) > 0.5}
        y = x + X["flag"] + rng.normal(size=400)
        pvalues.append(mr.lack_of_fit(mr.LinearModel().fit(X, y)).pvalue)
    assert np.count_nonzero(np.array(pvalues) < 0.05) <= 6
    assert min(pvalues) > 1e-4
    assert mr.lack_of_fit(mr.LinearModel().fit(X, y + np.sin(4 * x))).pvalue < 1e-6
