"""Doses from binomial curves. A log-logistic curve from 0 to 1 is the GLM in log(dose)."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import logit

import modelrobust as mr

LOGISTIC = mr.models.LogLogistic4("dose", fixed={"bottom": 0, "top": 1})
X = pd.DataFrame({"dose": [5.0, 10, 20, 30, 40, 50]})
EVENTS, TRIALS = np.array([17, 18, 35, 48, 47, 50]), np.full(6, 50)
BOUNDS = ["estimate", "lower", "upper"]
ROWS = X.loc[X.index.repeat(TRIALS)].reset_index(drop=True)
OUTCOMES = (np.arange(50) < EVENTS[:, None]).ravel()


def fit_proportions(model, cls=mr.LinearModel, **options):
    return cls(model=model, family="binomial", **options).fit(X, EVENTS / TRIALS, TRIALS)


@pytest.mark.parametrize("options", [{"interval": "mean"}, {"sample_weight": 50}])
def test_a_nonlinear_curve_inverts_as_its_glm_does(options):
    curve, glm = fit_proportions(LOGISTIC), fit_proportions("log(dose)")
    assert curve.scale_ == pytest.approx(glm.scale_)
    table, expected = (mr.invert(fit, [0.5, 0.7], **options) for fit in (curve, glm))
    assert list(table["status"]) == ["ok"] * 2
    assert_allclose(table[BOUNDS], expected[BOUNDS], rtol=0.01)


@pytest.mark.parametrize("cls", [mr.LinearModel, mr.ORMRR])
def test_an_overdispersed_curve_with_few_doses_is_not_flat(cls):
    fit = fit_proportions(LOGISTIC, cls, dispersion="auto")
    assert fit.dispersion_ > 3
    row = mr.estimate_effective_dose(fit).iloc[0]
    assert row["status"] == "ok"
    assert row["estimate"] == pytest.approx(fit.params_[2], rel=0.01)


def test_a_probability_below_the_tested_doses_is_extrapolated():
    curve, glm = fit_proportions(LOGISTIC), fit_proportions("log(dose)")
    table, expected = (mr.estimate_effective_dose(fit, [10, 99]) for fit in (glm, curve))
    assert list(table["status"]) == ["extrapolated"] * 2
    assert_allclose(table[BOUNDS], expected[BOUNDS], rtol=1e-3)
    intercept, slope = glm.params_
    assert_allclose(table["estimate"], np.exp((logit([0.1, 0.99]) - intercept) / slope))


def test_a_root_within_the_tested_doses_excludes_extrapolated_ones():
    fit = fit_proportions("log(dose) + I(log(dose)**2)")
    assert fit.predict(pd.DataFrame({"dose": [0.1]}))[0] > 0.5
    row = mr.estimate_effective_dose(fit).iloc[0]
    assert row["status"] == "ok"
    assert 10 < row["estimate"] < 20


@pytest.mark.parametrize("is_rising", [True, False])
def test_the_detection_limit_of_single_outcomes_is_the_ed95(is_rising):
    fit = mr.LinearModel(model=LOGISTIC, family="binomial").fit(ROWS, is_rising == OUTCOMES)
    table = mr.estimate_detection_limits(fit)
    assert list(table["status"]) == ["extrapolated", "ok", "not reached"]
    expected = fit.params_[2] * 19 ** (1 / abs(fit.params_[3]))
    assert_allclose(table["estimate"][:2], [0, expected], rtol=1e-3, atol=1e-9)


def test_poisson_limits_have_the_stated_error_rates():
    doses = np.tile(np.arange(6.0), 500)
    counts = np.random.default_rng(0).poisson(np.exp(0.6 * doses))
    fit = mr.LinearModel(family="poisson").fit(doses, counts)
    table = mr.estimate_detection_limits(fit)[:2]
    critical = stats.poisson.ppf(0.95, fit.predict([0])[0])
    detected = optimize.brentq(lambda mean: stats.poisson.cdf(critical, mean) - 0.05, 1, 50)
    assert list(table["status"]) == ["ok"] * 2
    assert_allclose(table["response"], [critical, detected], rtol=2e-3)


def test_a_fixed_parameter_has_no_pvalue_in_the_summary():
    lines = str(fit_proportions(LOGISTIC).summary()).splitlines()
    top = next(line.split() for line in lines if line.split()[:1] == ["top"])
    assert top == ["top", "1", "0", "fixed", "1", "1"]
