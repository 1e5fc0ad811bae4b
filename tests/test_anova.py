"""The analysis of variance, against rsm and statsmodels."""

import io
import itertools
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.stats.anova import anova_lm

import modelrobust as mr


@pytest.fixture
def runs():
    rows = itertools.product([10, 20, 40], [1.0, 2, 3, 4], "uvw")
    data = pd.DataFrame(list(rows) * 2, columns=["a", "b", "g"]).drop([0, 5, 7])
    rng = np.random.default_rng(0)
    y = data.eval("0.1 * a + 0.3 * b**2 + 0.02 * a * b") + (data["g"] == "v")
    return data.assign(y=y + rng.normal(size=len(y)), w=rng.uniform(1, 5, len(y)))


def test_chemreact_has_the_published_table(shared_data):
    data = pd.read_csv(shared_data / "real" / "chemreact.csv")
    fit = mr.LinearModel(model="quadratic", factors=["Block"]).fit(data.iloc[:, 1:], data["y"])
    table = mr.compute_anova(fit)
    sources = ["Block", "linear", "interaction", "quadratic", "residual"]
    assert table.index.tolist() == [*sources, "lack_of_fit", "pure_error"]
    assert table["df"].tolist() == [1, 2, 1, 2, 7, 3, 4]
    expected = [69.53143, 9.62562, 0.0625, 17.79119, 0.1864, 0.05307, 0.13333]
    assert_allclose(table["sum_sq"], expected, atol=1e-5)
    assert table.loc["lack_of_fit", "pvalue"] == pytest.approx(0.68509, abs=1e-5)


def test_the_table_equals_rsms(runs, tmp_path):
    rscript = shutil.which("Rscript")
    if (
        not rscript
        or subprocess.run([rscript, "-e", "library(rsm)"], capture_output=True).returncode
    ):
        pytest.skip("R's rsm is not installed")
    runs.to_csv(tmp_path / "runs.csv")
    code = "write.csv(summary(rsm::rsm(y ~ g + SO(a, b), read.csv('runs.csv')))$lof)"
    command = [rscript, "-e", "library(rsm)", "-e", code]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    fit = mr.LinearModel(model="quadratic").fit(runs[["a", "b", "g"]], runs["y"])
    expected = pd.read_csv(io.StringIO(output.stdout), index_col=0)
    assert_allclose(mr.compute_anova(fit), expected, rtol=1e-7)


@pytest.mark.parametrize(
    "formula", ["g * a + np.log(b)", "I(a**2) + a + a:b", "0 + g + a", "C(a) * g + b"]
)
def test_a_weighted_formula_equals_statsmodels(runs, formula):
    table = mr.compute_anova(mr.LinearModel(model=formula).fit(runs, runs["y"], runs["w"]))
    terms = table.index[: table.index.get_loc("residual")].tolist()
    assert len(terms) == len(anova_lm(smf.ols(f"y ~ {formula}", runs).fit())) - 1
    start = "0" if formula.startswith("0") else "1"
    fits = [
        smf.wls(f"y ~ {' + '.join([start, *terms[:count]])}", runs, weights=runs["w"]).fit()
        for count in range(1, len(terms) + 1)
    ]
    assert_allclose(table["sum_sq"].iloc[1 : len(terms)], -np.diff([x.ssr for x in fits]))
    assert_allclose(table.loc["residual"].iloc[:2], [fits[-1].df_resid, fits[-1].ssr])
    assert table.loc[terms[-1], "pvalue"] == pytest.approx(fits[-1].compare_f_test(fits[-2])[1])


def test_the_table_does_not_depend_on_origins_or_names(runs):
    X, model = runs[["a", "b", "g"]], mr.LinearModel(model="quadratic")
    expected = mr.compute_anova(model.fit(X, runs["y"]))
    moved = X.assign(a=X["a"] + 1e9).set_axis(["a [s]", "b:c", "residual"], axis=1)
    table = mr.compute_anova(model.fit(moved, runs["y"]))
    assert table.index[0] == "residual_"
    assert_allclose(table, expected, rtol=1e-6)


def test_the_smooth_takes_the_lack_of_fit():
    x = np.repeat(np.linspace(0, 1, 30), 2)
    y = x + np.sin(12 * x) + np.random.default_rng(0).normal(0, 0.1, 60)
    fit = mr.MRR(model="linear").fit(x, y)
    table = mr.compute_anova(fit)
    assert_allclose(table.loc[:"residual", ["df", "sum_sq"]].sum(), [59, 60 * y.var()])
    assert table.loc["residual", "sum_sq"] == pytest.approx(fit.residuals_ @ fit.residuals_)
    assert table.loc["smooth", "pvalue"] < 1e-10
    assert table.loc["lack_of_fit", "pvalue"] > 0.01


def test_a_robust_fit_leaves_out_its_outlier(runs):
    X, y = runs[["a", "b", "g"]], runs["y"] + 30 * (runs.index == 9)
    with pytest.warns(mr.ModelRobustWarning, match="outliers in rows '?9"):
        table = mr.compute_anova(mr.LinearModel(model="quadratic", loss="huber").fit(X, y))
    assert_allclose(
        table, mr.compute_anova(mr.LinearModel(model="quadratic").fit(X.drop(9), y.drop(9)))
    )


def test_a_mixture_tests_the_differences_of_its_parts():
    rng = np.random.default_rng(0)
    X, y = rng.dirichlet([1, 1, 1], 20), 100 + rng.normal(size=20)
    table = mr.compute_anova(mr.LinearModel(model="0 + x1 + x2 + x3 + x1:x2").fit(X, y))
    expected = mr.compute_anova(mr.LinearModel(model="x1 * x2").fit(X, y))
    assert table.index.tolist() == ["linear", "x1:x2", "residual"]
    assert_allclose(table.iloc[0, :2], expected.iloc[:2, :2].sum())
    assert_allclose(table.iloc[1:], expected.iloc[2:])


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (mr.LocalRegression(smooth_over=["a"]), "needs a model"),
        (mr.LinearModel(model=mr.models.MichaelisMenten("a")), "linear in its parameters"),
        (mr.LinearModel(model="a", random_effects=["g"]), "independent errors"),
    ],
)
def test_other_fits_raise(runs, estimator, message):
    with pytest.raises(ValueError, match=message):
        mr.compute_anova(estimator.fit(runs[["a", "b", "g"]], runs["y"]))
