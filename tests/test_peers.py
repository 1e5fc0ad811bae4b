"""Agreement with software that we did not write, and with NIST's certified values."""

import subprocess

import naive
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from statsmodels.nonparametric.kernel_regression import KernelReg

import modelrobust as mr

NORMS = {"huber": sm.robust.norms.HuberT, "bisquare": sm.robust.norms.TukeyBiweight}

# The model of each set, and the digits that its worst coefficient must have.
NIST = {
    "norris": ("linear", 8),
    "pontius": ("quadratic", 8),
    "noint1": ("0 + x", 8),
    "noint2": ("0 + x", 8),
    "longley": ("linear", 8),
    "filip": (10, 6),
    "wampler1": (5, 8),
    "wampler2": (5, 8),
    "wampler3": (5, 8),
    "wampler4": (5, 7),
    "wampler5": (5, 4.5),
}


@pytest.fixture
def evaluate_in_r(rscript, tmp_path):
    """The value of an R expression of the matrix X and the vectors y and w."""

    def evaluate(expression, X, y, w):
        np.savetxt(tmp_path / "data", np.column_stack([y, w, X]))
        program = (
            "set.seed(1); data <- as.matrix(read.table('data')); "
            "y <- data[, 1]; w <- data[, 2]; X <- data[, -(1:2), drop = FALSE]; "
            f"writeBin(as.double({expression}), 'value')"
        )
        subprocess.run([rscript, "-e", program], cwd=tmp_path, check=True)
        return np.fromfile(tmp_path / "value")

    return evaluate


@pytest.mark.parametrize("d", [1, 3, 6])
def test_statsmodels_wls(d):
    X, y, w = naive.make_data(d, 200)
    peer = sm.WLS(y, naive.make_model_matrix(X, "quadratic"), weights=w).fit()
    fit = mr.LinearModel(model="quadratic").fit(X, y, sample_weight=w)
    assert_allclose(fit.params_, peer.params, atol=1e-10)
    assert_allclose(fit.fitted_, peer.fittedvalues, atol=1e-10)


@pytest.mark.parametrize("loss", NORMS)
@pytest.mark.parametrize("n", [150, 50_000])
def test_statsmodels_rlm(loss, n):
    X, y, _ = naive.make_data(3, n, outliers=True)
    peer = sm.RLM(y, sm.add_constant(X), NORMS[loss]()).fit(conv="coefs", tol=1e-12, maxiter=500)
    fit = mr.LinearModel(loss=loss, scale_rule="mad").fit(X, y)
    # statsmodels divides the median by 0.674490, where we use 0.6745.
    assert_allclose(fit.params_, peer.params, atol=1e-5)
    assert_allclose(fit.robust_weights_, peer.weights, atol=1e-4)


@pytest.mark.parametrize("loss", NORMS)
def test_statsmodels_rlm_on_stackloss(loss):
    data = sm.datasets.stackloss.load()
    peer = sm.RLM(data.endog, sm.add_constant(data.exog), NORMS[loss]()).fit()
    fit = mr.LinearModel(loss=loss, scale_rule="mad").fit(data.exog, data.endog)
    assert_allclose(fit.params_, peer.params, atol=1e-3)
    assert fit.scale_ == pytest.approx(peer.scale, abs=1e-3)


@pytest.mark.filterwarnings("ignore::FutureWarning")  # about the seed of a search that is not run
@pytest.mark.parametrize("d", [1, 2, 4])
@pytest.mark.parametrize(("degree", "kind"), [(0, "lc"), (1, "ll")])
def test_statsmodels_kernel_regression(d, degree, kind):
    X, y, _ = naive.make_data(d, 120)
    bandwidth = 0.15 * d
    peer = KernelReg(y, X, "c" * d, kind, bw=bandwidth * np.ptp(X, axis=0) / np.sqrt(2))
    fit = mr.LocalRegression(bandwidth=bandwidth, degree=degree, smooth_tol=0).fit(X, y)
    new = (X[:20] + X[20:40]) / 2
    assert_allclose(fit.fitted_, peer.fit()[0], rtol=0, atol=1e-8)
    assert_allclose(fit.predict(new), peer.fit(new)[0], rtol=0, atol=1e-8)


@pytest.mark.parametrize(
    ("d", "degree", "span"), [(1, 0, 0.2), (1, 1, 0.29), (1, 2, 0.75), (2, 1, 0.25), (2, 2, 0.5),
                              (3, 1, 1.0), (4, 1, 0.4), (4, 2, 0.8)],
)  # fmt: skip
def test_r_loess(evaluate_in_r, d, degree, span):
    X, y, w = naive.make_data(d, 200)
    call = (
        f"fitted(loess(y ~ X, weights = w, span = {span}, degree = {degree}, "
        "surface = 'direct', normalize = FALSE))"
    )
    fit = mr.LocalRegression(span=span, kernel="tricube", degree=degree, smooth_tol=0)
    fit.fit(X, y, sample_weight=w)
    assert_allclose(
        fit.fitted_, evaluate_in_r(call, X / np.ptp(X, axis=0), y, w), rtol=0, atol=1e-8
    )


@pytest.mark.parametrize(("d", "n"), [(1, 60), (3, 100), (5, 400), (3, 5000)])
def test_r_lmrob_with_a_fifth_of_the_rows_bad_leverage_points(evaluate_in_r, d, n):
    rng = np.random.default_rng(d)
    X = rng.normal(size=(n, d))
    y = 1 + X.sum(axis=1) + rng.normal(size=n)
    X[: n // 5, 0] += 10
    y[: n // 5] -= 15
    expected = evaluate_in_r("coef(robustbase::lmrob(y ~ X))", X, y, np.ones(n))
    assert_allclose(mr.LinearModel(loss="mm").fit(X, y).params_, expected, atol=1e-2)


@pytest.mark.parametrize("name", ["hbk", "stackloss"])
def test_r_lmrob_on_real_data(evaluate_in_r, shared_data, name):
    X = pd.read_csv(shared_data / "real" / f"{name}.csv")
    y = X.pop("y")
    expected = evaluate_in_r("coef(robustbase::lmrob(y ~ X))", X, y, np.ones(len(y)))
    assert_allclose(mr.LinearModel(loss="mm").fit(X, y).params_, expected, atol=1e-2)


@pytest.mark.parametrize("name", NIST)
def test_nist_certified_coefficients(shared_data, name):
    model, digits = NIST[name]
    X = pd.read_csv(shared_data / "nist" / f"{name}.csv")
    y = X.pop("y")
    certified = pd.read_csv(shared_data / "nist" / "certified.csv").query("dataset == @name")
    fit = mr.LinearModel(model=model).fit(X, y)
    assert_allclose(fit.params_, certified["estimate"], rtol=10**-digits, atol=0)
