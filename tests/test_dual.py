"""The mean and the variance together."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from sklearn.base import clone

import modelrobust as mr

X_TEST = np.linspace(0.02, 0.98, 49)


def make_heteroscedastic_data(rows=500, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=rows)
    return x, np.sin(6 * x) + compute_true_std(x) * rng.normal(size=rows)


def compute_true_std(x):
    return 0.1 + 0.9 * x


def test_a_tenfold_spread_is_recovered_and_sharpens_the_mean():
    errors, std_errors = [], []
    for seed in range(6):
        x, y = make_heteroscedastic_data(seed=seed)
        dual = mr.DualModel().fit(x, y)
        std_errors.append(np.abs(dual.predict_std(X_TEST) / compute_true_std(X_TEST) - 1))
        errors.append(
            [
                (each.predict(X_TEST) - np.sin(6 * X_TEST)) / compute_true_std(X_TEST)
                for each in (dual, mr.MRR().fit(x, y))
            ]
        )
    assert np.mean(std_errors) < 0.12
    weighted, plain = np.mean(np.square(errors), axis=(0, 2))
    assert weighted < plain
    frame = dual.predict_frame(X_TEST)
    assert_allclose(
        (frame["new_upper"] - frame["new_lower"]) / 4, compute_true_std(X_TEST), rtol=0.35
    )


def test_estimated_weighted_least_squares_is_restricted_maximum_likelihood():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=60)
    y, P = 1 + 2 * x + np.exp(2 * x - 2) * rng.normal(size=60), np.vander(x, 2, increasing=True)

    def solve(gamma):
        w = np.exp(-P @ gamma)
        beta = np.linalg.solve(P.T * w @ P, P.T * w @ y)
        deviance = w @ (y - P @ beta) ** 2 - np.log(w).sum() + np.linalg.slogdet(P.T * w @ P)[1]
        return deviance, beta

    gamma = minimize(lambda each: solve(each)[0], [0, 0], tol=1e-10).x
    fit = mr.DualModel(mean=mr.LinearModel(), variance=mr.LinearModel(), tol=1e-8).fit(x, y)
    assert_allclose(fit.params_, solve(gamma)[1], rtol=1e-5)
    assert_allclose(fit.predict_std(x), np.exp(P @ gamma / 2), rtol=1e-5)


def test_replicates_give_the_variance_although_the_mean_is_wrong():
    x = np.repeat(np.linspace(0, 1, 25), 8)
    y = 10 * np.sin(9 * x) + compute_true_std(x) * np.random.default_rng(0).normal(size=len(x))
    fit = mr.DualModel(mean=mr.LinearModel()).fit(x, y)
    assert fit.replicated_
    assert np.abs(fit.predict_std(X_TEST) / compute_true_std(X_TEST) - 1).mean() < 0.2


def test_a_robust_mean_keeps_outliers_out_of_the_variance():
    x, y = make_heteroscedastic_data()
    y[:10] += 1000
    fit = mr.DualModel(mean=mr.ORMRR()).fit(x, y)
    assert np.abs(fit.predict_std(X_TEST) / compute_true_std(X_TEST) - 1).mean() < 0.2
    assert fit.diagnostics()["outlier"][:10].all()


@pytest.mark.parametrize(
    "y", [np.zeros(40), np.arange(40.0), np.r_[np.zeros(20), np.arange(20) % 3]]
)
def test_the_variance_stays_positive_and_finite(y):
    std = mr.DualModel().fit(np.arange(40.0), y).predict_std([-1e9, 0, 20, 1e9])
    assert (std > 0).all()
    assert np.isfinite(std).all()


def test_weights_units_and_missing_rows():
    x, y = make_heteroscedastic_data(150)
    w = np.random.default_rng(1).uniform(0.5, 2, 150)
    model = mr.DualModel(mean=mr.MRR(bandwidth=0.2, mixing=1), variance=mr.LinearModel())
    expected = clone(model).fit(x[2:], y[2:], w[2:]).predict_std(X_TEST)
    y[0], w[1] = np.nan, 0
    with pytest.warns(mr.ModelRobustWarning) as caught:
        model.fit(x, 1e6 * y, 1000 * w)
    assert len(caught) == 1
    assert_allclose(model.predict_std(X_TEST), 1e6 * expected, rtol=1e-4)
    assert_allclose(
        pickle.loads(pickle.dumps(model)).predict_std(X_TEST), model.predict_std(X_TEST)
    )


def test_least_variance_at_a_target_mean():
    """With the mean a + b and the log variance a² + 2b², the best way to 0.9 is (0.6, 0.3)."""
    X = pd.DataFrame(itertools.product(np.linspace(-1, 1, 5), repeat=2), columns=["a", "b"])
    X = X.loc[X.index.repeat(2)].reset_index(drop=True)
    y = X["a"] + X["b"] + np.exp((X["a"] ** 2 + 2 * X["b"] ** 2) / 2) * np.tile([-0.1, 0.1], 25)
    model = mr.DualModel(
        mean=mr.LinearModel(), variance=mr.LinearModel(model="quadratic"), tol=1e-8
    )
    best = mr.optimize(model.fit(X, y), 0.9)
    assert_allclose(best.point, [0.6, 0.3], atol=1e-4)
    assert best.std == pytest.approx(0.1 * np.sqrt(2) * np.exp(0.27), rel=1e-3)
    assert "Spread" in model.summary()


def test_the_variance_may_use_a_column_that_the_mean_does_not():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(size=(400, 2)), columns=["x", "z"])
    y = X["x"] + np.exp(2 * X["z"] - 3) * rng.normal(size=400)
    fit = mr.DualModel(mean=mr.LinearModel(model="x"), variance=mr.LinearModel(model="z")).fit(X, y)
    assert_allclose(fit.predict_std(X), np.exp(2 * X["z"] - 3), rtol=0.2)
    assert_allclose(mr.optimize(fit, 0.5).point, [0.5, 0], atol=0.03)


def test_bad_parts_are_errors():
    with pytest.raises(TypeError, match="mean must be"):
        mr.DualModel(mean="quadratic").fit(*make_heteroscedastic_data(30))
    with pytest.raises(ValueError, match="max_iter"):
        mr.DualModel(max_iter=0).fit(*make_heteroscedastic_data(30))


@pytest.mark.filterwarnings("error::modelrobust.ModelRobustWarning")
def test_a_fit_with_inducing_points_converges():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(3000, 4))
    std = 0.1 + 0.4 * np.sin(3 * X[:, 2]) ** 2
    fit = mr.DualModel().fit(X, np.sin(6 * X[:, 0] * X[:, 1]) + std * rng.normal(size=3000))
    assert fit.converged_
    assert fit.n_iter_ < 15
    assert np.median(np.abs(fit.predict_std(X) / std - 1)) < 0.08


def test_standardized_residuals_have_unit_variance_after_many_rounds(shared_data):
    table = pd.read_csv(shared_data / "real" / "mcycle.csv")
    X = table[["times"]]
    fit = mr.DualModel().fit(X, table["y"])
    squares = ((table["y"] - fit.predict(X)) / fit.predict_std(X)) ** 2
    assert squares.sum() / (len(X) - fit.edf_) == pytest.approx(1, abs=0.15)


def test_held_out_rows_are_covered_where_the_variance_is_uncertain(shared_data):
    y, x = pd.read_csv(shared_data / "real" / "mcycle.csv").to_numpy().T
    is_covered = []
    for seed in range(3):
        folds = np.random.default_rng(seed).permutation(len(y)) % 5
        for is_test in folds == np.arange(5)[:, None]:
            frame = mr.DualModel().fit(x[~is_test], y[~is_test]).predict_frame(x[is_test])
            is_covered += list(
                (frame["new_lower"] < y[is_test]) & (frame["new_upper"] > y[is_test])
            )
    assert np.mean(is_covered) == pytest.approx(0.95, abs=0.02)


def test_the_step_stays_long_while_the_update_grows_without_overshooting():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (80, 2))
    y = np.sin(3 * X[:, 0]) + X.prod(axis=1) + rng.normal(0, 0.05, 80)
    dual = mr.DualModel(mean=mr.LinearModel(model="quadratic"), variance=mr.LinearModel())
    assert dual.fit(X, y).converged_


@pytest.mark.parametrize("seed", [16, 28])
def test_the_rounds_converge_where_a_fixed_step_oscillates_or_stalls(shared_data, seed):
    table = pd.read_csv(shared_data / "real" / "mcycle.csv")
    rows = table.iloc[np.sort(np.random.default_rng(seed).choice(len(table), 106, replace=False))]
    assert mr.DualModel(max_iter=35).fit(rows[["times"]], rows["y"]).converged_
