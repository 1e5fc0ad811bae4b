"""Effective doses and relative potency, against SciPy's fits, known truths and drc's results."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import brentq, curve_fit

import modelrobust as mr

pytestmark = pytest.mark.filterwarnings("ignore::modelrobust.ModelRobustWarning")
DOSES = np.repeat(np.append(0, 3.0 ** np.arange(-4, 5)), 3)
X = pd.DataFrame({"dose": DOSES})
BOUNDS = ["estimate", "lower", "upper"]


def compute_logistic(x, start, end, log_ec50, hill):
    return end + (start - end) / (1 + (x / np.exp(log_ec50)) ** hill)


def make_response(seed=0, ec50=1.0, hill=1.3, end=0.0, shape=None):
    noise = np.random.default_rng(seed).normal(0, 3, shape or len(DOSES))
    return (compute_logistic(DOSES, 100, end, np.log(ec50), hill) + noise.T).T


def make_estimator(cls=mr.LinearModel, **options):
    return cls(model=mr.models.LogLogistic4("dose", **options))


def make_two_drugs(hill=1.3):
    table = pd.DataFrame({"dose": np.tile(DOSES, 2), "drug": np.repeat(["new", "old"], len(DOSES))})
    return table, np.append(make_response(1, 0.5, hill), make_response(2, 2.0))


def compute_log_interval(value, variance, df, level=0.95):
    return np.exp(value + np.array([0, -1, 1]) * stats.t.ppf((1 + level) / 2, df) * variance**0.5)


@pytest.mark.parametrize("end", [0, 250])
def test_a_logistic_gives_the_delta_interval_of_the_log_dose(end):
    y, weights = make_response(end=end), np.linspace(1, 3, len(DOSES))
    params, covariance = curve_fit(compute_logistic, DOSES, y, [100, end, 0, 1], weights**-0.5)
    table = mr.estimate_effective_dose(make_estimator().fit(X, y, weights), [10, 50, 80], 0.9)
    assert list(table) == ["percent", *BOUNDS, "status"]
    assert list(table["status"]) == ["ok"] * 3
    for percent, row in table.set_index("percent")[BOUNDS].iterrows():
        logit = np.log(percent / (100 - percent))
        gradient = np.array([0, 0, 1, -logit / params[3] ** 2])
        value, variance = params[2] + logit / params[3], gradient @ covariance @ gradient
        assert_allclose(row, compute_log_interval(value, variance, 26, 0.9), rtol=1e-4)


def test_without_an_asymptote_the_change_ends_at_the_largest_dose():
    x = np.linspace(1, 10, 20)
    fit = mr.LinearModel(model=2).fit(x, 1 + x**2 + np.random.default_rng(0).normal(size=20))
    start, end = fit.predict([0, 10])
    expected = brentq(lambda dose: fit.predict([dose])[0] - (0.7 * start + 0.3 * end), 1, 10)
    row = mr.estimate_effective_dose(fit, 30).iloc[0]
    assert row["estimate"] == pytest.approx(expected)
    assert row["lower"] < 30**0.5 < row["upper"] < 6
    line = mr.LinearModel(model="log(x1)").fit(x, np.log(x))
    assert_allclose(mr.estimate_effective_dose(line)[BOUNDS], 10**0.5)


def test_statuses_of_curves_that_have_no_confident_dose():
    responses = {
        "ok": make_response(),
        "flat": make_response(end=100),
        "incomplete": make_response(ec50=150),
        "failed": np.nan,
    }
    fits = mr.fit_many(make_estimator(), X, pd.DataFrame(responses))
    table = mr.estimate_effective_dose(fits)
    assert list(table["status"]) == list(table.index) == list(responses)
    assert_allclose(table.loc["flat", BOUNDS].astype(float), [np.nan, 0, np.inf])
    assert table.at["incomplete", "upper"] == np.inf
    assert table.loc["failed", BOUNDS].isna().all()
    assert_allclose(table[BOUNDS][:1], mr.estimate_effective_dose(fits["ok"])[BOUNDS])
    assert mr.estimate_effective_dose(fits["ok"], 99.99)["status"][0] == "extrapolated"
    fixed = make_estimator(fixed={"bottom": 0}).fit(X, make_response(ec50=40))
    row = mr.estimate_effective_dose(fixed).iloc[0]
    assert row["status"] == "ok"
    assert 30 < row["lower"] < 40 < row["upper"] < 55


def test_a_step_is_bounded_by_the_doses_beside_it():
    y = make_response(ec50=1.05, hill=9) + 6 * (DOSES == 1 / 3) - 6 * (DOSES == 3)
    row = mr.estimate_effective_dose(make_estimator().fit(X, y))
    assert row["status"][0] == "imprecise"
    assert_allclose(row[["lower", "upper"]], [[1 / 3, 3]])


def test_an_interval_spans_several_crossings():
    x = np.linspace(0, 1, 200)
    y = x + 0.15 * np.sin(6 * np.pi * x) + np.random.default_rng(0).normal(0, 0.005, 200)
    row = mr.estimate_effective_dose(mr.LocalRegression(bandwidth=0.02).fit(x, y)).iloc[0]
    first = brentq(lambda x: x + 0.15 * np.sin(6 * np.pi * x) - 0.5, 0.3, 0.42)
    assert row["status"] == "several"
    assert row["lower"] < first < 1 - first < row["upper"]


@pytest.mark.parametrize("cls", [mr.LinearModel, mr.ORMRR])
def test_intervals_cover_and_flat_or_weak_curves_get_none(cls):
    def estimate_doses(**options):
        y = make_response(shape=(len(DOSES), 300), **options)
        return mr.estimate_effective_dose(mr.fit_many(make_estimator(cls), X, y))

    table = estimate_doses()
    assert 0.91 < ((table["lower"] < 1) & (table["upper"] > 1)).mean() < 0.995
    assert (table["upper"] / table["lower"]).median() < 1.4
    assert (estimate_doses(end=100)["status"] == "flat").mean() > 0.98
    assert (estimate_doses(ec50=200)["status"] == "ok").mean() < 0.03


def test_the_smooth_corrects_the_dose_of_a_wrong_model():
    def compute_truth(x):
        return 35 / (1 + (12 * x) ** 2) + 65 / (1 + (x / 4) ** 2)

    y = compute_truth(DOSES) + np.random.default_rng(0).normal(0, 1, len(DOSES))
    truth = np.array([brentq(lambda x, y: compute_truth(x) - y, 0, 20, y) for y in (80, 50, 20)])
    plain, repaired = (
        mr.estimate_effective_dose(make_estimator(cls).fit(X, y), [20, 50, 80])
        for cls in (mr.LinearModel, mr.MRR)
    )
    assert ((repaired["lower"] < truth) & (truth < repaired["upper"])).all()
    errors = [np.abs(np.log(each["estimate"] / truth)).max() for each in (plain, repaired)]
    assert errors[1] < errors[0] / 4


def test_potency_with_shared_plateaus_matches_a_joint_fit():
    table, y = make_two_drugs(hill=1.8)
    is_new = (table["drug"] == "new").to_numpy()

    def compute_mean(x, start, end, log_ec50, log_ratio, width, extra_width):
        hill = 1 / (width + extra_width * is_new)
        return compute_logistic(x, start, end, log_ec50 + log_ratio * is_new, hill)

    params, covariance = curve_fit(compute_mean, table["dose"].values, y, [100, 0, 0, 0, 1, 0.1])
    fit = make_estimator(by="drug", shared=["bottom", "top"]).fit(table, y)
    potency = mr.estimate_relative_potency(fit, "old")
    assert list(potency.index) == ["new", "old"]
    expected = compute_log_interval(params[3], covariance[3, 3], 54)
    assert_allclose(potency[BOUNDS], [expected, [1, 1, 1]], rtol=1e-4)
    pvalue = stats.f.sf(params[5] ** 2 / covariance[5, 5], 1, 54)
    assert_allclose(potency["parallelism_pvalue"], [pvalue, np.nan], rtol=1e-2)
    assert pvalue < 0.05
    assert list(potency["status"]) == ["not parallel", "ok"]
    assert list(mr.estimate_relative_potency(fit, "old", 1 - pvalue / 2)["status"]) == ["ok"] * 2
    parallel = make_estimator(by="drug", shared=["bottom", "top", "hill"]).fit(table, y)
    assert mr.estimate_relative_potency(parallel, "old")["parallelism_pvalue"].isna().all()


def test_potency_between_fits_and_within_each_fit():
    table, y = make_two_drugs()
    fits = mr.fit_many(make_estimator(), table, y, "drug")
    new, old = (curve_fit(compute_logistic, DOSES, z, [100, 0, 0, 1]) for z in y.reshape(2, -1))
    a, b = new[1][2, 2], old[1][2, 2]
    expected = compute_log_interval(new[0][2] - old[0][2], a + b, 26 * (a + b) ** 2 / (a**2 + b**2))
    assert_allclose(mr.estimate_relative_potency(fits, "old")[BOUNDS].iloc[0], expected, rtol=1e-4)

    noise = np.random.default_rng(0).normal(0, 3, (len(y), 300))
    mean = compute_logistic(
        table["dose"], 100, 0, np.log(np.where(table["drug"] == "new", 0.5, 2)), 1.3
    )
    plates = mr.fit_many(make_estimator(by="drug"), table, mean.to_numpy()[:, None] + noise)
    potency = mr.estimate_relative_potency(plates, "old").xs("new", level="drug")
    assert_allclose(
        potency[BOUNDS].iloc[7], mr.estimate_relative_potency(plates[7], "old")[BOUNDS].iloc[0]
    )
    assert 0.91 < ((potency["lower"] < 0.25) & (potency["upper"] > 0.25)).mean() < 0.99
    assert stats.kstest(potency["parallelism_pvalue"], "uniform").pvalue > 0.01


def test_random_plates_cancel_as_fixed_ones_do():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"dose": np.tile(np.arange(10.0), 6), "plate": np.repeat(list("abcdef"), 10)}
    )
    y = np.sin(table["dose"] / 6) + np.repeat(rng.normal(size=6), 10) + rng.normal(0, 0.05, 60)
    fit = mr.LinearModel(model="dose + I(dose**2)", random_effects=["plate"]).fit(table, y)
    row = mr.estimate_effective_dose(fit).iloc[0]
    fit = mr.LinearModel(model="dose + I(dose**2) + plate").fit(table, y)
    expected = mr.estimate_effective_dose(fit).iloc[0]
    assert row["status"] == "ok"
    assert row["estimate"] == pytest.approx(expected["estimate"])
    assert row["upper"] - row["lower"] == pytest.approx(
        expected["upper"] - expected["lower"], rel=0.2
    )


def test_results_agree_with_drc(shared_data):
    table = pd.read_csv(shared_data / "dose" / "ryegrass.csv")
    fit = mr.LinearModel(model=mr.models.LogLogistic4("conc")).fit(table, table["y"])
    doses = mr.estimate_effective_dose(fit, [10, 50, 90])
    assert_allclose(doses["estimate"], [1.464, 3.058, 6.389], rtol=1e-3)
    table = pd.read_csv(shared_data / "dose" / "s_alba.csv")
    model = mr.models.LogLogistic4("Dose", by="Herbicide", shared=["bottom", "top"])
    fit = mr.LinearModel(model=model).fit(table, table["y"])
    row = mr.estimate_relative_potency(fit, "Glyphosate").loc["Bentazone"]
    assert row["estimate"] == pytest.approx(0.428, abs=1e-3)
    assert row["upper"] - row["lower"] == pytest.approx(0.516 - 0.340, rel=0.05)


def test_invalid_arguments_raise():
    fit = make_estimator().fit(X, make_response())
    for percent in (0, 100, "50", [], [50, np.nan]):
        with pytest.raises(ValueError, match="percent"):
            mr.estimate_effective_dose(fit, percent)
    with pytest.raises(ValueError, match="several curves"):
        mr.estimate_relative_potency(fit, "old")
    with pytest.raises(ValueError, match="reference must be one of"):
        mr.estimate_relative_potency(make_estimator(by="drug").fit(*make_two_drugs()), "older")


def test_few_degrees_of_freedom_separate_clear_curves_from_flat_ones():
    doses = 3.0 ** np.arange(-3, 4)
    noise = np.random.default_rng(0).normal(0, 6, (7, 400))

    def compute_flat_fraction(end):
        y = compute_logistic(doses, 100, end, 0, 1.3)[:, None] + noise
        fits = mr.fit_many(make_estimator(), {"dose": doses}, y)
        return (mr.estimate_effective_dose(fits)["status"] == "flat").mean()

    assert compute_flat_fraction(end=0) < 0.15
    assert compute_flat_fraction(end=100) > 0.985
