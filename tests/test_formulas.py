"""Named models and formulas: terms, fitted values and input validation."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, make_regression_data

import modelrobust as mr

pytestmark = pytest.mark.filterwarnings("error::modelrobust.ModelRobustWarning")


@pytest.fixture
def data():
    X, y = make_regression_data(90)
    return X.assign(g=np.resize(["p", "q", "r"], 90), block=np.repeat([1, 2], 45)), y


@pytest.mark.parametrize(
    ("model", "terms"),
    [
        ("linear", "x1 x2 x3"),
        ("interaction", "x1 x2 x3 x1:x2 x1:x3 x2:x3"),
        ("quadratic", "x1 x2 x3 x1:x2 x1:x3 x2:x3 x1^2 x2^2 x3^2"),
        (0, ""),
    ],
)
def test_named_model_terms(model, terms):
    X = np.random.default_rng(0).normal(size=(30, 3))
    assert mr.LinearModel(model=model).fit(X, X[:, 0] ** 3).terms_ == ["Intercept", *terms.split()]


def test_cubic_coefficients_match_term_names():
    X, _ = make_regression_data()
    fit = mr.LinearModel(model=3).fit(X, 1 + 2 * X.a**2 * X.b - 3 * X.b**3)
    expected = {"Intercept": 1, "a^2:b": 2, "b^3": -3}
    assert len(fit.terms_) == 10
    assert_close(fit.params_, [expected.get(term, 0) for term in fit.terms_])


@pytest.mark.parametrize(("usable", "model"), [(8, "linear"), (9, "quadratic")])
def test_the_automatic_model_counts_usable_rows(usable, model):
    X, y = make_regression_data(200)
    assert mr.MRR().fit(X, y, np.arange(200) >= 200 - usable).model_ == model


@pytest.mark.parametrize(
    "formula",
    [
        "a + I(a**2) + C(block)",
        "a*b + I(a**2):b + I(a**2)",
        "I(a**2) + a:b",
        "(a + b + g)**2",
        "a:g",
        "g + g:a",
        "g*C(block)",
        "g - 1",
        "0 + a + g + C(block)",
        "g/a",
        "np.log(a) + np.sqrt(a):b + np.sin(2*np.pi*b) + I(1/(a + 1))",
        "np.maximum(b - 1, 0) + I(1.0*(b > 0))",
        "a*b - a:b",
        "1",
    ],
)
def test_formulas_agree_with_statsmodels(data, formula):
    smf = pytest.importorskip("statsmodels.formula.api")
    X, y = data
    fit, expected = (
        mr.LinearModel(model=formula).fit(X, y),
        smf.ols(f"y ~ {formula}", X.assign(y=y)).fit(),
    )
    assert_close(np.sort(fit.params_), np.sort(expected.params))
    new = X[5:9].assign(a=3.0)
    assert_close(fit.predict(new), expected.predict(new))


def test_formula_term_names(data):
    fit = mr.LinearModel(model="a + I(a**2) + log(a):g + C(block)").fit(*data)
    slopes = [f"log(a):g[{level}]" for level in "pqr"]
    assert fit.terms_ == ["Intercept", "a", "I(a**2)", "C(block)[T.2]", *slopes]


@pytest.mark.parametrize(
    ("formula", "terms"),
    [
        ("a*on", ["a", "on[T.True]", "a:on[T.True]"]),
        ("a:on", ["a:on[False]", "a:on[True]"]),
        ("I(a > 3)", ["I(a > 3)[T.True]"]),
        ("C(g, contr.treatment('q'))", [f"C(g, contr.treatment('q'))[T.{each}]" for each in "pr"]),
        ("C(g, contr.sum)", ["C(g, contr.sum)[S.p]", "C(g, contr.sum)[S.q]"]),
        ("C(block, contr.treatment(base=2))", ["C(block, contr.treatment(base=2))[T.1]"]),
        ("block + C(block):a", ["block", "C(block)[1]:a", "C(block)[2]:a"]),
    ],
)
def test_factor_term_names(data, formula, terms):
    X, y = data
    assert mr.LinearModel(model=formula).fit(X.assign(on=X.b > 0), y).terms_[1:] == terms


@pytest.mark.parametrize(
    "level", ["a ~ b | c", "it's", 'x "`y`" ** 2', "_v0", "温", "back\\slash", ""]
)
def test_reference_level_is_any_string(data, level):
    X, y = data
    X = X.assign(g=X.g.replace("q", level))
    fit = mr.LinearModel(model=f"C(g, Treatment({level!r}))", factors="g").fit(X, y)
    assert_close(fit.params_[0], y[X.g == level].mean())


@pytest.mark.parametrize(
    "values",
    [
        [Decimal("0.5"), Decimal("1.25"), Decimal(4)],
        pd.to_datetime(["2024-01-01 00:00", "2024-01-02 06:00", "2024-03-01 00:00"]),
        pd.date_range("2024-03-30", periods=3, tz="Europe/Paris"),
        pd.to_timedelta([-1, 2, 7], "h"),
    ],
)
def test_a_column_is_a_number_outside_its_factor_term(data, values, tmp_path):
    X, y = data
    X = X.assign(key=pd.Series(values).take(np.arange(90) % 3).array)
    expected = mr.LinearModel(model="key + C(g, Sum):a").fit(X, y).fitted_
    mr.save(mr.LinearModel(model="key + a + C(key, Sum):a").fit(X, y), tmp_path / "fit")
    assert_close(mr.load(tmp_path / "fit").predict(X), expected)


def test_the_factors_parameter_applies_to_every_term(data):
    fit = mr.LinearModel(model="block + C(block):a", factors="block").fit(*data)
    assert fit.terms_[1] == "block[T.2]"


def test_groups_code_factors_like_single_fits(data):
    dd = pytest.importorskip("dask.dataframe")
    X, y = data
    X = X.assign(on=X.b > 0, key=np.resize([2, 5, 11], 90))
    estimator = mr.LinearModel(model="on/a + key + b + C(key, contr.sum):b")
    expected = estimator.fit(X[X.block == 2], y[X.block == 2])
    frame = dd.from_pandas(X.assign(y=y), 2)
    results = mr.distributed.fit_many(estimator, frame, ["a", "b", "on", "key"], "y", "block")
    restored = mr.distributed.restore(results.compute(), "block")
    for fits in (mr.fit_many(estimator, X, y, "block"), restored):
        assert fits[2].terms_ == expected.terms_
        assert_close(fits[2].predict(X), expected.predict(X))


def test_polynomial_formula_is_translation_invariant():
    X, y = make_regression_data()
    X = (X * 1024).round()
    estimator = mr.LinearModel(model="a*b + I(a**2)")
    assert_close(estimator.fit(X + 1e9, y).fitted_.copy(), estimator.fit(X, y).fitted_)


def test_formula_selects_smoothing_variables(data):
    X, y = data
    X["note"], X["Air.Flow"] = [f"run {k}" for k in range(len(X))], X.b
    assert mr.MRR(model="log(a) + Air.Flow + C(block)").fit(X, y).smooth_over_ == ["a", "Air.Flow"]
    fit = mr.MRR(model="b", smooth_over="a", factors="block").fit(X, y)
    assert (fit.terms_, fit.smooth_over_) == (["Intercept", "b", "block[T.2]"], ["a"])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("a + a^2", r"write I\(a\*\*2\)"),
        ("a + a**2", r"write I\(a\*\*2\)"),
        ("log(a)**2", r"write I\(log\(a\)\*\*2\)"),
        ("a + I(a^2)", r"write I\(a\*\*2\)"),
        ("a + a*a", r"write I\(a\*\*2\)"),
        ("y ~ a", "right-hand side"),
        ("a + c", "no column 'c'"),
        ("a + (b", "not a valid formula"),
        ("a b", "backticks"),
        ("0", "no terms"),
        ("log(g)", "'g' is a factor"),
        ("log(b)", r"log\(b\) is infinite or undefined"),
        ("(a + b + g + block)**40", "limit"),
        ("I(a * 9**9**9**9)", "infinite"),
        ("center(a)", "not allowed"),
        ("log(a, b)", "not allowed"),
        ("I(a - a.mean())", "not allowed|not valid"),
        ("I(a[0])", "not allowed"),
        ("C(g, levels=[1])", "not allowed|not valid"),
        ("C()", "not allowed"),
        ("C(g, contr.poly)", "not allowed.*contr.sum"),
        ("C(g, contr.sum('p'))", "not allowed"),
        ("C(g, Sum, base=2)", "not allowed"),
        ("C(g, Treatment('z'))", "'z' is not a level.*'p', 'q', 'r'"),
        ("C(g, contr.treatment(1))", "1 is not a level"),
        ("C(g, Treatment(3))", "3 is not a level"),
        ("relevel(g, 0)", "from 1 to 3"),
        ("C(C(g, Sum), Treatment)", "two contrasts"),
        ("C(floor(a))", "column or a comparison"),
        ("I(g > 'p')", "string 'p'"),
        ("I(g == 'z')", "'z' is not a level"),
        ("I(a == 'p')", "'a' with a string"),
        ("I((g == 'p') * g)", "'g' is a factor"),
        ("I(a & b > 0)", "parenthesize"),
        ("a | g", "fit_many"),
        ("a + (1 | g)", "random_effects="),
        ("(a || g)", "random_effects="),
        (".", "model='linear'"),
        ("(. - a)**2", "model='linear'"),
        ("a + 'b'", "string 'b'"),
    ],
)
def test_invalid_formulas_are_rejected(data, formula, message):
    with pytest.raises(ValueError, match=message):
        mr.LinearModel(model=formula).fit(*data)


def test_an_undefined_term_at_a_new_row_is_an_error(data):
    X, y = data
    with pytest.raises(ValueError, match=r"log\(a\)"):
        mr.LinearModel(model="log(a)").fit(X, y).predict(X.assign(a=-1.0))


@pytest.mark.parametrize("template", ["{}", "I({})", "log(a + {})", "C({})", "{{{}}}"])
def test_formula_executes_no_code(data, tmp_path, template):
    marker = tmp_path / "marker"
    with pytest.raises(ValueError, match="formula"):
        mr.LinearModel(model="a + " + template.format(f"open({str(marker)!r}, 'w')")).fit(*data)
    assert not marker.exists()
