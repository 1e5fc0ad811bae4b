"""The statements of docs/coming-from-r.md, checked against R."""

import subprocess

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import modelrobust as mr

# Each formula is run in both programs; in R, ** is a synonym of ^.
FORMULAS = [
    "a * b + I(a**2)",
    "a - 1",
    "0 + a + g",
    "on/a",
    "a:on",
    "0 + on + g",
    "a * on",
    "b:I(a > 0.5)",
    "I(on * a) + I((a > 0.5) + (b > 0.5))",
    "key + factor(key):a",
    "as.factor(key) + log(key):a",
    "a + relevel(g, ref='v')",
    "relevel(g, 3)",
    "relevel(factor(key), ref='5')",
    "C(g, base=2)",
    "C(g, contr.treatment, base=3)",
    "C(g, contr.treatment(3, base=2))",
    "a * C(g, contr.sum)",
    "C(g, sum) * on",
    "0 + C(g, contr.sum)",
    "(a + b + g)**2",
    "g:on",
    "a:I(g == 'v') + I((g != 'u') * b)",
    "b:I((a > 0.5) & on) + I((a < 0.1) | (on == TRUE))",
]
PROGRAM = """
data <- read.csv('data.csv', stringsAsFactors = TRUE); data$on <- data$on == 'True'
new <- data[1:5, ]; set.seed(1)
linear <- lm(y ~ a * b + I(a^2), data); weighted <- lm(y ~ a + b, data, weights = w)
local <- loess(y ~ a + b, data, span = 0.5, surface = 'direct', normalize = FALSE)
additive <- mgcv::gam(y ~ te(a, b), data = data)
gaps <- data; gaps$a[3] <- NA
"""
EXPRESSIONS = {
    "coef": "coef(linear)",
    "vcov": "vcov(linear)",
    "confint": "t(confint(linear))",
    "pvalue": "coef(summary(linear))[, 4]",
    "resid": "resid(linear)",
    "sigma": "sigma(linear)",
    "confidence": "t(predict(linear, new, interval = 'confidence'))",
    "prediction": "t(predict(linear, new, interval = 'prediction'))",
    "hatvalues": "hatvalues(linear)",
    "rstandard": "rstandard(linear)",
    "weighted_sigma": "sigma(weighted) / sqrt(mean(data$w))",
    "weighted_rstandard": "rstandard(weighted)",
    "weighted_prediction": "t(predict(weighted, new, interval = 'prediction', weights = new$w))",
    "r_squared": "summary(lm(y ~ 0 + a, data))$r.squared",
    "loess": "fitted(local)",
    "trace_hat": "update(local, statistics = 'exact')$trace.hat",
    "loess_outside": "predict(loess(y ~ a, data), data.frame(a = 2))",
    "huber": "coef(MASS::rlm(y ~ a + b, data, acc = 1e-12, maxit = 200))",
    "bisquare": "coef(MASS::rlm(y ~ a + b, data, psi = MASS::psi.bisquare, acc=1e-9, maxit=99))",
    "lmList": "t(coef(nlme::lmList(y ~ a | g, data)))",
    "na_exclude": "fitted(lm(y ~ a, gaps, na.action = na.exclude))",
    "anova": "anova(lm(y ~ key, data), lm(y ~ factor(key), data))[2, 5:6]",
    "gam": "fitted(additive)",
    "scat": "fitted(mgcv::gam(y ~ te(a, b), family = mgcv::scat(), data = data))",
    "gaulss": "fitted(mgcv::gam(list(y ~ te(a, b), ~ a + b), mgcv::gaulss(), data))[, 1]",
    "symmetric": "fitted(loess(y ~ a + b, data, span = 0.5, family = 'symmetric'))",
    "lowess": "lowess(data$a, data$y, f = 0.5)$y[rank(data$a)]",
}
EXPRESSIONS |= {f"coef {each}": f"coef(lm(y ~ {each}, data))" for each in FORMULAS}
EXPRESSIONS |= {f"fitted {each}": f"fitted(lm(y ~ {each}, data))" for each in FORMULAS}
NOISE = 0.2


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.random(200), "b": rng.random(200)})
    X = (X - X.min()) / (X.max() - X.min())
    return X.assign(
        y=np.sin(6 * X.a * X.b) + rng.normal(scale=NOISE, size=200),
        w=rng.uniform(1, 9, 200),
        g=rng.choice(["u", "v", "w"], 200),
        key=rng.choice([2, 5, 11], 200),
        on=rng.random(200) < 0.5,
    )


@pytest.fixture(scope="module")
def expected(rscript, data, tmp_path_factory):
    directory = tmp_path_factory.mktemp("r")
    data.to_csv(directory / "data.csv", index=False)
    lines = [
        f"writeBin(as.double({expression}), '{index}.bin')"
        for index, expression in enumerate(EXPRESSIONS.values())
    ]
    (directory / "program.R").write_text("\n".join([PROGRAM, *lines]))
    subprocess.run([rscript, "program.R"], cwd=directory, check=True)
    return {name: np.fromfile(directory / f"{index}.bin") for index, name in enumerate(EXPRESSIONS)}


@pytest.mark.filterwarnings("ignore::modelrobust.ModelRobustWarning")
@pytest.mark.parametrize("formula", FORMULAS)
def test_formula_matches_lm(data, expected, formula):
    fit = mr.LinearModel(model=formula).fit(data, data.y)
    assert_allclose(fit.fitted_, expected[f"fitted {formula}"], atol=1e-10)
    coefficients = np.nan_to_num(expected[f"coef {formula}"])
    assert_allclose(np.sort(fit.params_), np.sort(coefficients), atol=1e-10)


def test_accessors_match_lm(data, expected):
    fit = mr.LinearModel(model="a * b + I(a**2)").fit(data, data.y)
    weighted = mr.LinearModel(model="a + b").fit(data, data.y, data.w)
    new, bounds = data.head(), ["prediction", "new_lower", "new_upper"]
    actual = {
        "coef": fit.params_,
        "vcov": fit.params_cov_,
        "confint": fit.params_table()[["lower", "upper"]],
        "pvalue": fit.params_table().pvalue,
        "resid": fit.residuals_,
        "sigma": fit.scale_,
        "confidence": fit.predict_frame(new)[["prediction", "lower", "upper"]],
        "prediction": fit.predict_frame(new)[bounds],
        "hatvalues": fit.diagnostics().leverage,
        "rstandard": fit.diagnostics().standardized,
        "weighted_sigma": weighted.scale_,
        "weighted_rstandard": weighted.diagnostics().standardized,
        "weighted_prediction": weighted.predict_frame(new, sample_weight=new.w)[bounds],
        "lmList": mr.fit_many(mr.LinearModel(model="a"), data, data.y, "g").table()[
            ["Intercept", "a"]
        ],
    }
    for name, values in actual.items():
        assert_allclose(np.ravel(values), expected[name], atol=1e-9, err_msg=name)


def test_r_squared_without_intercept_is_uncentred(data, expected):
    summary = mr.LinearModel(model="0 + a").fit(data, data.y).summary()
    assert f"{expected['r_squared'][0]:.4g}" in str(summary)


def test_pure_error_matches_anova(data, expected):
    result = mr.lack_of_fit(mr.LinearModel(model="key").fit(data, data.y)).pure_error
    assert_allclose([result.statistic, result.pvalue], expected["anova"], 1e-8)


def test_missing_rows_match_na_exclude(data, expected):
    with pytest.warns(mr.ModelRobustWarning):
        fit = mr.LinearModel(model="a").fit(data.assign(a=data.a.mask(data.index == 2)), data.y)
    assert_allclose(fit.fitted_, expected["na_exclude"], atol=1e-10)


@pytest.mark.parametrize("loss", ["huber", "bisquare"])
def test_mad_scale_matches_rlm(data, expected, loss):
    fit = mr.LinearModel(model="a + b", loss=loss, scale_rule="mad").fit(data, data.y)
    assert_allclose(fit.params_, expected[loss], atol=1e-4)


def test_local_regression_matches_loess(data, expected):
    estimator = mr.LocalRegression(kernel="tricube", span=0.5, degree=2)
    fit = estimator.fit(data[["a", "b"]], data.y)
    assert_allclose(fit.fitted_, expected["loess"], atol=1e-8)
    assert_allclose(fit.edf_, expected["trace_hat"], 1e-8)
    outside = estimator.fit(data[["a"]], data.y).predict_frame({"a": [2.0]})
    assert np.isnan(expected["loess_outside"][0])
    assert np.isfinite(outside.prediction[0])
    assert not outside.supported[0]


@pytest.mark.parametrize(
    ("name", "estimator"),
    [
        ("gam", mr.MRR()),
        ("scat", mr.ORMRR()),
        ("gaulss", mr.DualModel()),
        ("symmetric", mr.LocalRegression(kernel="tricube", span=0.5, degree=2, loss="bisquare")),
        (
            "lowess",
            mr.LocalRegression(kernel="tricube", span=0.5, loss="bisquare", smooth_over="a"),
        ),
    ],
)
def test_other_methods_agree_within_half_the_noise(data, expected, name, estimator):
    difference = estimator.fit(data[["a", "b"]], data.y).fitted_ - expected[name]
    assert np.sqrt(np.mean(difference**2)) < NOISE / 2
