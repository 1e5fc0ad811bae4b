"""Irregular input tables give the result of the clean table, or an error that names the cause."""

import numpy as np
import pandas as pd
import pytest
from helpers import (
    all_adapters,
    all_estimators,
    assert_close,
    make_estimator,
    make_regression_data,
    model_adapters,
)

import modelrobust as mr

pytestmark = pytest.mark.filterwarnings("error::modelrobust.ModelRobustWarning")


@all_adapters
@pytest.mark.parametrize("form", ["nan", "none", "pd.NA", "polars", "arrow", "masked"])
def test_missing_rows_are_dropped(adapter, form):
    X, y = make_regression_data()
    complete = ~X.index.isin([3, 17, 40])
    expected = adapter.fit(X[complete], y[complete]).fitted_
    X.loc[3, "a"] = X.loc[17, "b"] = y.loc[40] = np.nan
    if form == "none":
        X, y = (each.astype(object).where(each.notna(), None) for each in (X, y))
    elif form == "pd.NA":
        X, y = X.astype("Float64"), y.astype("Float64")
    elif form == "polars":
        pl = pytest.importorskip("polars")
        X, y = pl.from_pandas(X), pl.from_pandas(y)
    elif form == "arrow":
        pa = pytest.importorskip("pyarrow")
        X, y = pa.Table.from_pandas(X), pa.array(y)
    elif form == "masked":
        X, y = (np.ma.masked_equal(each.fillna(-999).to_numpy(), -999) for each in (X, y))
    with pytest.warns(mr.ModelRobustWarning, match="3 of 60 rows.*1 in .*1 in y") as caught:
        fit = adapter.fit(X, y)
    assert [each.filename.endswith("helpers.py") for each in caught] == [True]
    assert_close(fit.fitted_[complete], expected)
    for output in (fit.fitted_, fit.residuals_, fit.robust_weights_):
        assert np.array_equal(np.isnan(output), ~complete)
    assert np.flatnonzero(np.isnan(adapter.predict(fit, X))).tolist() == [3, 17]


@all_adapters
def test_infinity_is_named(adapter):
    X, y = make_regression_data()
    fit = adapter.fit(X, y)
    adapter.assert_fails("y holds an infinity", X, y.mask(y.index == 5, -np.inf))
    X.loc[5, "b"] = np.inf
    adapter.assert_fails("'b' holds an infinity", X, y)
    with pytest.raises(ValueError, match="'b' holds an infinity"):
        adapter.predict(fit, X)


@all_adapters
def test_no_rows_and_too_few_rows(adapter):
    X, y = make_regression_data()
    with pytest.raises(ValueError, match="no rows"):
        adapter.fit(X[:0], y[:0])
    adapter.assert_fails("No rows are usable", X, y * np.nan)
    if not adapter.is_batch:
        adapter.assert_fails("Missing values: 60 in 'empty'", X.assign(empty=None), y)
    if adapter.kind is not mr.LocalRegression:
        adapter.assert_fails("5 usable rows .* 6 terms", X[:5], y[:5], model="quadratic")


@model_adapters
@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_text_is_a_factor_that_is_never_smoothed(adapter, dtype):
    X, y = make_regression_data()
    batch = np.resize(["red", "green", "blue"], len(X))
    dummies = X.assign(green=batch == "green", red=batch == "red")
    y = y + 3 * dummies.green - 2 * dummies.red
    X["batch"] = pd.Series(batch).astype(dtype)
    if dtype == "category":
        X["batch"] = X.batch.cat.add_categories("unused")
    fit = adapter.fit(X, y, model="linear", bandwidth=0.3)
    reference = adapter.fit(dummies, y, model="linear", bandwidth=0.3, smooth_over=["a", "b"])
    assert adapter.get_single_fit(fit).terms_ == [
        "Intercept",
        "a",
        "b",
        "batch[T.green]",
        "batch[T.red]",
    ]
    assert_close(adapter.get_single_fit(fit).params_, adapter.get_single_fit(reference).params_)
    assert_close(adapter.predict(fit, X[1:2]), reference.fitted_[1:2])
    with pytest.raises(ValueError, match=r"'batch' holds 'unused'"):
        adapter.predict(fit, X.assign(batch="unused"))


@model_adapters
def test_declared_factors_match_across_number_types(adapter):
    X, y = make_regression_data()
    X["block"] = np.resize([10, 2, 1], len(X))
    fit = adapter.fit(X, y, factors=["block"])
    assert adapter.get_single_fit(fit).terms_[-2:] == ["block[T.2]", "block[T.10]"]
    assert_close(adapter.predict(fit, X.astype(float)), fit.fitted_)


@model_adapters
def test_a_level_that_only_dropped_rows_have_is_unseen(adapter):
    X, y = make_regression_data()
    X["batch"] = ["alone", *np.resize(["p", "q"], len(X) - 1)]
    fit = adapter.fit(X, y, np.arange(len(X)) > 0)
    assert_close(
        adapter.get_single_fit(fit).params_,
        adapter.get_single_fit(adapter.fit(X[1:], y[1:])).params_,
    )
    with pytest.raises(ValueError, match="'alone'"):
        adapter.predict(fit, X)


def test_a_smoother_without_a_model_rejects_text():
    X, y = make_regression_data()
    X["batch"] = np.resize(["p", "q"], len(X))
    with pytest.raises(ValueError, match=r"'batch' is a factor.*smooth_over"):
        mr.LocalRegression().fit(X, y)
    assert mr.LocalRegression(smooth_over=["b", "a"]).fit(X, y).smooth_over_ == ["b", "a"]


@all_adapters
@pytest.mark.parametrize(
    ("column", "expected_value"),
    [
        (["1,5", "2,5", "3,0"] * 20, "1,5"),
        (["12 kg", "15 kg"] * 30, "12 kg"),
        (["1.5", "2.5", "3.5"] * 19 + ["1.5", "2.5", "n/a"], "n/a"),
        ([*np.linspace(0, 1, 59).tolist(), "n/a"], "n/a"),
        ([f"run-{k:02}" for k in range(60)], "run-00"),
        (pd.Categorical([f"run-{k:02}" for k in range(60)]), "run-00"),
    ],
)
def test_numbers_as_text_and_identifiers_are_rejected(adapter, column, expected_value):
    X, y = make_regression_data()
    with pytest.raises(ValueError, match=f"'odd'.*'{expected_value}'"):
        adapter.fit(X.assign(odd=column), y)


@all_adapters
def test_text_in_a_numeric_column_is_rejected(adapter):
    X, y = make_regression_data()
    with pytest.raises(ValueError, match=r"y must hold numbers.*'n/a'"):
        adapter.fit(X, [*y[1:], "n/a"])
    with pytest.raises(ValueError, match=r"'a' holds text such as 'n/a'"):
        adapter.predict(adapter.fit(X, y), X.assign(a="n/a"))


@all_adapters
def test_the_response_in_x_is_rejected(adapter):
    X, y = make_regression_data()
    with pytest.raises(ValueError, match=r"response.*'yield'"):
        adapter.fit(X.assign(**{"yield": y}), y.to_numpy())
    adapter.fit(X, y.rename("a"))  # as from np.sin(X.a): the name alone proves nothing


@all_adapters
def test_columns_are_matched_by_name(adapter):
    X, y = make_regression_data()
    fit = adapter.fit(X, y)
    assert_close(adapter.predict(fit, X.assign(note="text")[["note", "b", "a"]]), fit.fitted_)
    assert_close(adapter.predict(fit, X.to_numpy()), fit.fitted_)
    assert_close(adapter.predict(fit, {"b": X.b[0], "a": X.a[0]}), fit.fitted_[:1])
    with pytest.raises(ValueError, match="no column 'b'"):
        adapter.predict(fit, X.rename(columns={"b": "c"}))
    with pytest.raises(ValueError, match="expecting 2 features"):
        adapter.predict(fit, X.a.to_numpy())
    with pytest.raises(ValueError, match="2 columns named 'a'"):
        adapter.fit(X.set_axis(["a", "a"], axis=1), y)


@all_adapters
@pytest.mark.parametrize("name", ["flow rate (l/min)", "温度", 0, "a+b", "<b>", "_v1", "it's"])
def test_any_name_works(adapter, name):
    X, y = make_regression_data()
    renamed = X.rename(columns={"a": name})
    for model in ("quadratic", "`a` + log(`a`) + b:`a`"):
        expected = adapter.fit(X, y, model=model, smooth_over=["a"])
        model = model.replace("`a`", f"`{name}`")
        fit = adapter.fit(renamed, y, model=model, smooth_over=[name])
        assert_close(adapter.predict(fit, renamed[["b", name]]), expected.fitted_)
        assert adapter.get_single_fit(fit).terms_[1:2] in ([str(name)], [])


@all_adapters
def test_different_indexes_are_never_paired_by_position(adapter):
    X, y = make_regression_data()
    with pytest.raises(ValueError, match="X and y have different indexes"):
        adapter.fit(X, y[::-1])
    with pytest.raises(ValueError, match="X and sample_weight have different indexes"):
        adapter.fit(X, y, y[::-1].abs())
    with pytest.raises(ValueError, match="60 rows but y has 59"):
        adapter.fit(X, y[1:])


@all_adapters
def test_weights(adapter):
    X, y = make_regression_data()
    weights = np.linspace(0.5, 2, len(X))
    assert_close(adapter.fit(X, y, 1000 * weights).fitted_, adapter.fit(X, y, weights).fitted_)
    weights[0], X.loc[0, "a"] = 0, 12.0
    fit, deleted = adapter.fit(X, y, weights), adapter.fit(X[1:], y[1:], weights[1:])
    assert_close(fit.fitted_, adapter.predict(deleted, X))
    weights[0] = -1
    adapter.assert_fails("negative", X, y, weights)


@all_adapters
@pytest.mark.parametrize(
    ("parameter", "value", "allowed"),
    [
        ("bandwidth", -1, "positive number"),
        ("bandwidth", np.nan, "positive number"),
        ("bandwidth", [0.1, 0.2, 0.3], "2 variables"),
        ("mixing", 2, "from 0 to 1"),
        ("loss", "cauchy", "'huber', 'bisquare'"),
        ("model", "quadratc", "'quadratic'"),
        ("model", None, "'quadratic'"),
        ("passes", 1.5, "integer"),
        ("criterion", "bic", "'gcv'"),
        ("kernel", "box", "'tricube'"),
        ("degree", 3, "0, 1 or 2"),
        ("span", 0, "fraction"),
        ("smooth_over", ["c"], "'a', 'b'"),
        ("factors", "c", "'a', 'b'"),
        ("n_jobs", 0, "count"),
    ],
)
def test_a_bad_parameter_lists_what_is_allowed(adapter, parameter, value, allowed):
    if parameter in adapter.kind().get_params():
        with pytest.raises(ValueError, match=allowed):
            adapter.fit(*make_regression_data(), **{parameter: value})
    else:
        with pytest.raises(TypeError, match=parameter):
            adapter.kind(**{parameter: value})


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (mr.ORMRR(span=0.5, bandwidth=0.1), "span and bandwidth"),
        (mr.MRR(criterion="press", passes=2), "one pass"),
        (mr.LocalRegression(loss="mm"), "needs a model"),
        (mr.MRR(model="1"), "no numeric variable"),
    ],
)
def test_incompatible_parameters_are_rejected(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(*make_regression_data())


@all_estimators
def test_an_error_leaves_the_estimator_unchanged(kind):
    X, y = make_regression_data()
    fit = make_estimator(kind).fit(X, y)
    before = fit.predict(X)
    with pytest.raises(ValueError, match="infinity"):
        fit.fit(X.assign(c=np.inf), y)
    assert np.array_equal(fit.predict(X), before)
    assert fit.feature_names_in_.tolist() == ["a", "b"]


def test_a_dual_model_takes_the_same_tables():
    X, y = make_regression_data(120)
    X["batch"] = np.resize(["p", "q", "r"], len(X))
    expected = mr.DualModel().fit(X[1:], y[1:]).predict_std(X[1:])
    X.loc[0, "a"] = np.nan
    with pytest.warns(mr.ModelRobustWarning, match="1 of 120 rows") as caught:
        fit = mr.DualModel().fit(X, y)
    assert len(caught) == 1
    assert_close(fit.predict_std(X[["batch", "b", "a"]]), [np.nan, *expected], 1e-5)
    for bad, message in [(X.assign(y=y), "response"), (X[::-1], "indexes")]:
        with pytest.raises(ValueError, match=message):
            mr.DualModel().fit(bad, y)
