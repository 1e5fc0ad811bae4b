"""Nonlinear fits against NIST's certified values, and against R's drc and nls."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import modelrobust as mr
from modelrobust.models import BrainCousens, LogLogistic4, MichaelisMenten, Nonlinear

NIST_SETS = (
    "Bennett5 BoxBOD Chwirut1 Chwirut2 DanWood ENSO Eckerle4 Gauss1 Gauss2 Gauss3 Hahn1 Kirby2 "
    "Lanczos1 Lanczos2 Lanczos3 MGH09 MGH10 MGH17 Misra1a Misra1b Misra1c Misra1d Nelson Rat42 "
    "Rat43 Roszman1 Thurber"
)


def read_nist_file(path):
    """The expression; the starts, certified values and standard errors by parameter; X and y."""
    text = path.read_text()
    response, expression = re.search(r"^ +(y|log\[y\]) += (.*?)\+ +e$", text, re.M | re.S).groups()
    expression = " ".join(expression.translate(str.maketrans("[]", "()")).split())
    rows = re.findall(r"^ +(b\d+) += (.*)$", text, re.M)
    values = pd.DataFrame({name: map(float, numbers.split()) for name, numbers in rows})
    header, *lines = text.rpartition("Data:")[2].strip().splitlines()
    data = pd.DataFrame(np.loadtxt(lines), columns=header.split())
    y = data.pop("y")
    return expression.replace("pi", "np.pi"), values, data, y if response == "y" else np.log(y)


@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize("name", NIST_SETS.split())
def test_nist_certified_values(shared_data, name, start):
    expression, values, X, y = read_nist_file(shared_data / "nist_nonlinear" / f"{name}.dat")
    fit = mr.LinearModel(model=Nonlinear(expression, values.loc[start].to_dict())).fit(X, y)
    assert fit.status_ == "ok"
    assert_allclose(fit.params_, values.loc[2], rtol=1e-6)
    if name != "Lanczos1":  # its residuals are rounding errors
        assert_allclose(fit.params_se_, values.loc[3], rtol=1e-4)


@pytest.fixture
def fit_assay(shared_data):
    def fit(name, model, query="y == y"):
        data = pd.read_csv(shared_data / "dose" / f"{name}.csv").query(query)
        result = mr.LinearModel(model=model).fit(data, data.y)
        assert result.status_ == "ok"
        return result, np.sum(result.residuals_**2)

    return fit


def test_ryegrass_matches_drc(fit_assay):
    fit, rss = fit_assay("ryegrass", LogLogistic4("conc"))
    assert_allclose(fit.params_, [0.4814, 7.793, 3.058, -2.982], rtol=1e-3)
    assert rss == pytest.approx(5.40021, abs=1e-5)


def test_dnase_matches_drc(fit_assay):
    fit, rss = fit_assay("dnase", LogLogistic4("conc"), "Run == 1")
    assert_allclose(fit.params_, [-0.0079, 2.378, 4.52, 0.941], rtol=2e-3)
    assert rss == pytest.approx(0.0047073, abs=1e-7)


def test_shared_asymptotes_match_drc(fit_assay):
    fit, rss = fit_assay("s_alba", LogLogistic4("Dose", by="Herbicide", shared=["bottom", "top"]))
    estimates = fit.params_table().estimate
    assert_allclose(estimates[["ec50[Bentazone]", "ec50[Glyphosate]"]], [28.63, 66.89], rtol=1e-3)
    assert 8.511 < rss <= 8.51145  # drc stops early


def test_hormesis_matches_drc(fit_assay):
    fit, rss = fit_assay("lettuce", BrainCousens("conc", fixed={"bottom": 0}))
    assert rss == pytest.approx(0.124975, abs=1e-6)
    assert fit.predict(pd.DataFrame({"conc": [0.599]})) == pytest.approx(1.181, abs=1e-3)


def test_puromycin_matches_nls(fit_assay):
    fit, _ = fit_assay("puromycin", MichaelisMenten("conc"), "state == 'treated'")
    assert_allclose(fit.params_, [212.6837, 0.0641212], rtol=1e-5)
    assert_allclose(fit.params_se_, [6.94715, 0.00828094], rtol=1e-5)
