"""Every row that a fit leaves out is reported by a warning, unless its weight is 0."""

import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import ESTIMATORS, assert_close, make_estimator, make_regression_data
from statsmodels.robust.norms import HuberT, TukeyBiweight
from statsmodels.robust.robust_linear_model import RLM

import modelrobust as mr

ROBUST_ESTIMATORS = [kind for kind in ESTIMATORS if kind is not mr.MRR]
FAR_ROW_DROPPED = "very far from all the others in row 7, which the robust fit left out"


def make_data_with_far_row():
    X, y = make_regression_data(120)
    X.loc[7, "b"] = 4000.0
    return X, y


@pytest.mark.parametrize("kind", ROBUST_ESTIMATORS)
@pytest.mark.parametrize("loss", ["huber", "bisquare"])
def test_a_robust_fit_names_the_far_row_that_it_drops(kind, loss):
    X, y = make_data_with_far_row()
    estimator = make_estimator(kind, loss=loss, bandwidth=0.3)
    with pytest.warns(mr.ModelRobustWarning, match=FAR_ROW_DROPPED):
        actual = estimator.fit(X, y).predict(X[8:])
    assert_close(actual, estimator.fit(X.drop(7), y.drop(7)).predict(X[8:]))


@pytest.mark.parametrize(("loss", "norm"), [("huber", HuberT()), ("bisquare", TukeyBiweight())])
def test_the_mad_scale_keeps_a_far_row_as_statsmodels_does(loss, norm):
    X, y = make_data_with_far_row()
    with pytest.warns(mr.ModelRobustWarning, match="row 7, which dominates the fit"):
        fit = mr.LinearModel(loss=loss, scale_rule="mad").fit(X, y)
    expected = RLM(y, X.assign(intercept=1.0), norm).fit(conv="coefs", tol=1e-12, maxiter=500)
    assert_close(fit.fitted_, expected.fittedvalues, 1e-4)


def test_fit_many_names_a_far_row():
    X, y = make_data_with_far_row()
    with pytest.warns(mr.ModelRobustWarning, match=FAR_ROW_DROPPED):
        mr.fit_many(mr.ORMRR(), X, y, X.index % 2)
    with pytest.warns(mr.ModelRobustWarning, match=FAR_ROW_DROPPED):
        mr.fit_many(mr.ORMRR(), X, pd.DataFrame({"y": y, "z": -y}))


def test_fit_many_counts_the_rows_without_a_key():
    X, y = make_regression_data()
    with pytest.warns(mr.ModelRobustWarning, match="3 of 60 rows"):
        mr.fit_many(mr.LinearModel(), X, y, np.where(X.index < 3, np.nan, X.index % 2))


def test_a_row_of_weight_zero_needs_no_warning():
    X, y = make_data_with_far_row()
    y[3] = np.nan
    weights = 1.0 * ~X.index.isin([3, 7])
    with warnings.catch_warnings(action="error"):
        assert mr.ORMRR().fit(X, y, weights).score(X, y, weights) > 0.9


@pytest.mark.parametrize("weighted", [False, True])
def test_a_dual_model_leaves_out_rows_that_only_its_variance_lacks(weighted):
    X, y = make_regression_data(120)
    X.loc[:4, "b"] = np.nan
    weights = np.linspace(1, 3, 120) if weighted else None
    estimator = mr.DualModel(mean=mr.LinearModel(model="a"), variance=mr.LinearModel(model="b"))
    with pytest.warns(mr.ModelRobustWarning, match="5 of 120 rows .* of the variance") as caught:
        actual = estimator.fit(X, y, weights).predict_frame(X[5:])
    assert len(caught) == 1
    assert estimator.converged_
    expected = estimator.fit(X[5:], y[5:], weights[5:] if weighted else None).predict_frame(X[5:])
    assert_close(actual.astype(float), expected.astype(float))


@pytest.mark.filterwarnings("ignore:The variance did not converge")
def test_a_dual_model_names_a_far_row_of_either_fit():
    X, y = make_data_with_far_row()
    plain, robust = mr.LinearModel(model="a"), mr.LinearModel(model="b", loss="huber")
    with pytest.warns(mr.ModelRobustWarning, match=f"^X .*{FAR_ROW_DROPPED}"):
        mr.DualModel(mean=robust, variance=plain).fit(X, y)
    with pytest.warns(mr.ModelRobustWarning, match=f"^In the variance fit: .*{FAR_ROW_DROPPED}"):
        mr.DualModel(mean=plain, variance=robust).fit(X, y)
