"""The `monotone` constraint, against isotonic regression of the unconstrained fit."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.isotonic import IsotonicRegression

import modelrobust as mr

INCREASING = {"dose": "increasing"}


def make_data(row_count=80, seed=0):
    """A curve that rises with a dip in the middle."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"dose": np.sort(rng.uniform(0, 1, row_count))})
    return X, X["dose"] + 0.2 * np.sin(12 * X["dose"]) + 0.03 * rng.normal(size=row_count)


def predict_along(fit, doses, **others):
    return fit.predict(pd.DataFrame({"dose": doses} | others))


@pytest.mark.parametrize(
    "estimator",
    [
        mr.ORMRR(),
        mr.MRR(model="dose + I(dose**2)"),
        mr.Hatlink(),
        mr.LocalRegression(bandwidth=0.02),
        mr.LocalRegression(span=0.1, kernel="tricube"),
        mr.LocalRegression(bandwidth=0.05, kernel="uniform"),
    ],
    ids=repr,
)
@pytest.mark.parametrize(("direction", "sign"), [("increasing", 1), ("decreasing", -1)])
def test_the_curve_is_the_isotonic_regression_of_the_free_one(estimator, direction, sign):
    X, y = make_data()
    free = clone(estimator).fit(X, sign * y)
    fit = clone(estimator).set_params(monotone={"dose": direction}).fit(X, sign * y)
    doses = np.linspace(-3, 4, 7001)
    assert np.diff(sign * predict_along(free, doses)).min() < -1e-4
    assert np.diff(sign * predict_along(fit, doses)).min() > -1e-12
    expected = IsotonicRegression(increasing=sign > 0).fit_transform(X["dose"], free.fitted_)
    assert_allclose(fit.fitted_, expected, atol=0.015)

    frame = fit.predict_frame(X)
    for values in (fit.predict(X), frame["prediction"], sign * y - fit.residuals_):
        assert_allclose(values, fit.fitted_, atol=1e-5)
    assert_allclose(frame["model_part"] + frame["smooth_part"], frame["prediction"])
    assert_allclose((frame["lower"] + frame["upper"]) / 2, frame["prediction"])
    roots = mr.invert(fit, sign * np.linspace(0.25, 0.75, 20))
    assert list(roots["reading"]) == list(range(20))
    assert_allclose(predict_along(fit, roots["estimate"]), roots["y"], atol=1e-8)


def test_a_monotone_fit_is_unchanged_over_many_decades():
    X = pd.DataFrame({"dose": np.geomspace(1e-4, 1e3, 30)})
    y = np.log(X["dose"]) + 0.01 * np.random.default_rng(0).normal(size=30)
    free = mr.MRR(model="log(dose)", mixing=0).fit(X, y)
    fit = clone(free).set_params(monotone=INCREASING).fit(X, y)
    doses = np.geomspace(1e-7, 1e6, 200)
    assert_allclose(predict_along(fit, doses), predict_along(free, doses), atol=1e-12)


def test_two_constraints_hold_at_once_for_every_level():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(size=(60, 2)), columns=["dose", "temp"])
    X["lot"] = rng.choice(["p", "q"], 60)
    y = np.sin(3 * X["dose"]) + np.cos(5 * X["temp"]) + (X["lot"] == "q")
    y += 0.05 * rng.normal(size=60)
    monotone = {"dose": "increasing", "temp": "decreasing"}
    fit = mr.MRR(bandwidth=0.3, mixing=1, monotone=monotone).fit(X, y)
    doses, temps = np.meshgrid(*[np.linspace(-0.2, 1.2, 29)] * 2)
    for lot in "pq":
        surface = predict_along(fit, doses.ravel(), temp=temps.ravel(), lot=lot).reshape(29, 29)
        assert np.diff(surface, axis=1).min() > -1e-12
        assert np.diff(surface, axis=0).max() < 1e-12
    assert_allclose(fit.fitted_, fit.predict(X), atol=1e-5)
    assert np.corrcoef(fit.fitted_, y)[0, 1] > 0.85


def test_batches_files_and_dual_models_keep_the_constraint(tmp_path):
    parts = [make_data(30 + 10 * seed, seed) for seed in range(3)]
    tables = [X.assign(y=y, plate=plate) for plate, (X, y) in enumerate(parts)]
    table = pd.concat(tables, ignore_index=True)
    estimator = mr.MRR(model="linear", monotone=INCREASING)
    singles = [clone(estimator).fit(X, y) for X, y in parts]
    expected = np.concatenate([fit.fitted_ for fit in singles])
    fits = mr.fit_many(estimator, table[["dose"]], table["y"], table["plate"])
    mr.save(fits, tmp_path / "fits")
    for each in (fits, mr.load(tmp_path / "fits"), pickle.loads(pickle.dumps(fits))):
        assert_allclose(each.fitted_, expected)
        assert_allclose(each.predict(table, "plate"), expected, atol=1e-5)
        assert_allclose(each.predict_frame(table, "plate")["prediction"], expected, atol=1e-5)
        assert_allclose(each[1].predict(parts[1][0]), singles[1].fitted_, atol=1e-5)
        assert each[1].monotone == INCREASING

    dual = mr.DualModel(mean=estimator).fit(*parts[2])
    assert dual.converged_
    assert np.diff(dual.fitted_).min() > -1e-12
    assert_allclose(dual.predict(parts[2][0]), dual.fitted_, atol=1e-5)

    frame = pytest.importorskip("dask.dataframe").from_pandas(table, 2)
    results = mr.distributed.fit_many(estimator, frame, "dose", "y", "plate")
    predicted = mr.distributed.predict(results, frame, "plate").compute(scheduler="sync")
    assert_allclose(predicted["prediction"], expected, atol=1e-5)


def test_missing_rows_and_failed_groups_stay_missing():
    X, y = make_data(40)
    y[3] = np.nan
    groups = np.minimum(np.arange(40)[::-1], 1)
    with pytest.warns(mr.ModelRobustWarning):
        fits = mr.fit_many(mr.MRR(model="linear", monotone=INCREASING), X, y, groups)
    assert list(np.flatnonzero(np.isnan(fits.fitted_))) == [3, 39]
    assert np.isnan(fits.predict(pd.DataFrame({"dose": [np.nan, 0.5]}), [1, 0])).all()


@pytest.mark.parametrize(
    ("monotone", "message"),
    [
        ("increasing", "monotone must be"),
        ({"dose": "up"}, "monotone must be"),
        ({"dosis": "increasing"}, "not a variable"),
        ({"lot": "increasing"}, "factor"),
    ],
)
def test_invalid_constraints_raise(monotone, message):
    X, y = make_data(20)
    with pytest.raises(ValueError, match=message):
        mr.MRR(monotone=monotone).fit(X.assign(lot=["p", "q"] * 10), y)


@pytest.mark.parametrize(
    "estimator",
    [
        mr.ORMRR(),
        mr.MRR(model="linear", smoother="local"),
        mr.ORMRR(model=mr.models.LogLogistic4("dose")),
        mr.MRR(model="linear", family="gamma"),
    ],
    ids=repr,
)
def test_a_reversed_direction_warns_and_keeps_the_parameter_table(estimator):
    X = pd.DataFrame({"dose": np.repeat(2.0 ** np.arange(8), 3)})
    y = 2 + 8 / (1 + (X["dose"] / 10) ** 2) + np.random.default_rng(0).normal(0, 0.3, 24)
    with pytest.warns(mr.ModelRobustWarning, match="'increasing' for 'dose'.* decreasing overall"):
        fit = clone(estimator).set_params(monotone=INCREASING).fit(X, y)
    assert_allclose(fit.params_table(), clone(estimator).fit(X, y).params_table(), rtol=1e-3)


def test_only_reversed_fits_warn_in_batches_and_dual_models():
    X, y = make_data(40)
    estimator = mr.MRR(model="linear", monotone=INCREASING)
    noise = np.random.default_rng(1).normal(size=(40, 10))
    with pytest.warns(mr.ModelRobustWarning, match="decreasing overall in 1 of 12 fits"):
        mr.fit_many(estimator, X, np.column_stack([y, -y, noise]))
    with pytest.warns(mr.ModelRobustWarning, match="decreasing overall"):
        mr.DualModel(mean=estimator).fit(X, -y)


@pytest.mark.parametrize("options", [{}, {"span": 0.4, "kernel": "tricube"}])
def test_prediction_does_not_depend_on_other_rows_beyond_the_data(options):
    rng = np.random.default_rng(8)
    X = pd.DataFrame({"dose": rng.uniform(1, 2, 150), "age": rng.random(150)})
    y = np.sin(5 * X["dose"]) + X["age"] + 0.1 * rng.normal(size=150)
    fit = mr.MRR(monotone=INCREASING, **options).fit(X, y)
    beyond = pd.DataFrame({"dose": [0.01, 30], "age": 0.5})
    together = fit.predict(pd.concat([X, beyond]))
    assert_allclose(fit.predict(X), together[:-2], atol=1e-3 * y.std())
    assert_allclose(fit.predict(beyond), together[-2:], atol=1e-3 * y.std())
