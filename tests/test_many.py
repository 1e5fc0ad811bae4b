"""fit_many: each fit equals the single fit, for any key type and despite failed groups."""

import datetime
import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import all_estimators, assert_close, make_estimator, make_regression_data
from sklearn.base import clone

import modelrobust as mr

pytestmark = pytest.mark.filterwarnings("error::modelrobust.ModelRobustWarning")


def make_grouped_data(sizes=(25, 90, 40, 300, 33)):
    """Uneven groups in shuffled order, each with its own range and level."""
    X, y = make_regression_data(sum(sizes))
    groups = np.random.default_rng(1).permutation(np.repeat(np.arange(len(sizes)), sizes))
    return X.add(groups, axis=0), y + 5 * groups, groups


def assert_same_fit(fit, single):
    for name in ("fitted_", "params_", "bandwidth_", "robust_weights_", "mixing_", "passes_"):
        np.testing.assert_array_equal(getattr(fit, name), getattr(single, name), name)


@all_estimators
@pytest.mark.parametrize("settings", [{}, {"criterion": "press**"}, {"span": 0.5, "loss": "huber"}])
@pytest.mark.parametrize("n_jobs", [1, 3])
def test_each_group_equals_its_single_fit(kind, settings, n_jobs):
    X, y, groups = make_grouped_data()
    weights, new = np.linspace(1, 2, len(y)), X + 0.1
    fits = mr.fit_many(make_estimator(kind, n_jobs=n_jobs, **settings), X, y, groups, weights)
    table, predictions = fits.table(), fits.predict(new, groups)
    frame = fits.predict_frame(new, groups, level=0.9, sample_weight=weights)
    assert list(fits) == table.index.tolist() == [0, 1, 2, 3, 4]
    for key, fit in fits.items():
        rows = groups == key
        single = make_estimator(kind, n_jobs=1, **settings).fit(X[rows], y[rows], weights[rows])
        assert_same_fit(fit, single)
        assert np.array_equal(fits.fitted_[rows], single.fitted_)
        assert_close(predictions[rows], single.predict(new[rows]), 1e-12)
        assert frame[rows].equals(single.predict_frame(new[rows], 0.9, weights[rows]))
        assert fit.diagnostics().equals(single.diagnostics())
        actual = table.loc[key, ["rows", "edf", "scale", *single.terms_]].tolist()
        assert actual == pytest.approx([rows.sum(), single.edf_, single.scale_, *single.params_])


def test_large_groups_beside_small_ones_equal_their_single_fits():
    X, y, groups = make_grouped_data((30, 20_000, 50, 9000))
    fits = mr.fit_many(mr.ORMRR(bandwidth=0.2), X, y, groups)
    for key, fit in fits.items():
        single = clone(fit).fit(X[groups == key], y[groups == key])
        assert_same_fit(fit, single)
        assert_close(fit.predict(X[:50]), single.predict(X[:50]), 1e-12)
        assert_close(fits.predict(X[:50], key), single.predict(X[:50]), 1e-12)


@all_estimators
def test_each_response_equals_its_single_fit(kind):
    X, y = make_regression_data()
    Y = pd.DataFrame({"p": y, "q": y**2, "gap": y.mask(y.index == 7), "empty": np.nan})
    with pytest.warns(mr.ModelRobustWarning, match="1 of 60 rows|1 of 4 fits failed"):
        fits = mr.fit_many(kind(), X, Y)
    assert fits.fitted_.shape == fits.predict(X).shape == (60, 4)
    assert np.isnan(fits.predict(X)[:, 3]).all()
    for index, name in enumerate(["p", "q", "gap"]):
        rows = Y[name].notna()
        single = kind().fit(X[rows], Y[name][rows])
        assert_close(fits.fitted_[rows, index], single.fitted_, 1e-9)
        assert_close(fits.predict(X)[:, index], single.predict(X), 1e-9)
        assert_close(fits.predict(X, name), fits[name].predict(X), 1e-12)
        assert_close(fits.predict_frame(X).loc[name].upper, single.predict_frame(X).upper)


def test_the_automatic_model_is_that_of_the_median_group():
    for sizes, model in [((6, 7, 300), "linear"), ((7, 40, 40), "quadratic")]:
        fits = mr.fit_many(mr.MRR(), *make_grouped_data(sizes))
        assert {fit.model_ for fit in fits.values()} == {model}


def test_bad_groups_among_20000_do_not_stop_the_rest():
    groups = np.repeat(np.arange(20_000), 10)[8:]  # the first group has 2 rows
    X, y = make_regression_data(len(groups))
    weights = np.where(groups == 3, -1.0, 1.0)
    y[groups == 1], X.loc[groups == 2, "b"] = np.nan, np.inf
    with pytest.warns(mr.ModelRobustWarning, match="4 of 20,000 fits failed") as caught:
        fits = mr.fit_many(mr.MRR(model="linear", bandwidth=1, mixing=1), X, y, groups, weights)
    assert len(caught) == 1
    table = fits.table()
    for key, reason in enumerate(["2 usable rows", "No rows", "'b' holds an infinity", "negative"]):
        assert reason in table.status[key]
        assert np.isnan(fits[key].params_).all()
        with pytest.raises(ValueError, match=reason):
            fits[key].summary()
    assert (table.status[4:] == "ok").all()
    assert table[:4][["edf", "scale", "mixing", "a"]].isna().all(axis=None)
    assert np.array_equal(np.isnan(fits.fitted_), groups < 4)
    assert np.isnan(fits.predict(X[:2], [0, 4])).tolist() == [True, False]
    assert fits.predict_frame(X[:2], [0, 4]).upper.isna().tolist() == [True, False]


KEYS = [
    ["e", "b", "温", "", "a"],
    [b"\xff", b"b", b"c", b"d", b"e"],
    [2**62 + k for k in range(5)],
    [0.5, -1.0, 3.0, 1e300, 0.0],
    [datetime.date(2024, 1, day) for day in (5, 4, 3, 2, 1)],
    list(pd.date_range("2024-01-01", periods=5, tz="Asia/Tokyo")),
    [1, "1", 2.5, (1, 2), datetime.date(2024, 1, 1)],
]


@pytest.mark.parametrize("keys", KEYS)
def test_keys_of_any_type(keys, tmp_path):
    pl, pa = pytest.importorskip("polars"), pytest.importorskip("pyarrow")
    X, y, groups = make_grouped_data()
    expected = mr.fit_many(mr.LinearModel(), X, y, groups)
    labels = [keys[group] for group in groups]
    forms = [labels, pd.Series(labels), pd.Series(labels, dtype="category")]
    if len(set(map(type, keys))) == 1:
        forms += [pl.Series(labels), pa.array(labels)]
    for form in forms:
        mr.save(mr.fit_many(mr.LinearModel(), X, y, form), tmp_path / "fits")
        fits = mr.load(tmp_path / "fits")
        for group, key in enumerate(keys):
            assert np.array_equal(fits[key].params_, expected[group].params_)
        for other in forms:
            assert_close(fits.predict(X, other), expected.fitted_)


def test_keys_of_several_columns():
    X, y, groups = make_grouped_data()
    expected = mr.fit_many(mr.MRR(), X, y, groups)
    keys = pd.DataFrame({"site": np.array(["north", "south"])[groups % 2], "line": groups // 2})
    table, pairs = X.join(keys), list(keys.itertuples(index=False, name=None))
    forms = [(X, keys), (table, keys), (table, ["site", "line"]), (X, pairs)]
    forms += [(X, [keys.site, keys.line])]
    for given, form in [*forms, (X, pd.MultiIndex.from_frame(keys))]:
        fits = mr.fit_many(mr.MRR(), given, y, form)
        assert list(fits) == [("north", 0), ("north", 1), ("north", 2), ("south", 0), ("south", 1)]
        assert_same_fit(fits["south", 1], expected[3])
        assert_close(fits.predict(given, form), expected.fitted_)
        assert_close(fits.predict(X, ("south", 1)), expected[3].predict(X))


def test_key_columns_are_matched_by_name_at_predict_time():
    X, y, groups = make_grouped_data()
    keys = pd.DataFrame({"rack": groups % 2, "slot": groups // 2})
    fits = mr.fit_many(mr.LinearModel(), X, y, keys)
    assert_close(fits.predict(X, keys[["slot", "rack"]]), fits.fitted_)


def test_a_missing_key_drops_its_row():
    X, y, groups = make_grouped_data()
    keys = pd.DataFrame({"p": pd.array(groups), "q": "same"})
    keys.loc[0, "p"], keys.loc[1, "q"] = None, None
    with pytest.warns(mr.ModelRobustWarning, match="2 of 488 rows"):
        fits = mr.fit_many(mr.MRR(), X, y, keys)
    expected = mr.fit_many(mr.MRR(), X[2:], y[2:], groups[2:])
    np.testing.assert_array_equal(fits.fitted_, [np.nan, np.nan, *expected.fitted_])


def test_an_unknown_key_gives_nan_and_one_warning():
    X, y, groups = make_grouped_data()
    fits = pickle.loads(pickle.dumps(mr.fit_many(mr.MRR(), X, y, groups)))
    for predict in (fits.predict, lambda *args: fits.predict_frame(*args).prediction):
        with pytest.warns(mr.ModelRobustWarning, match="keys 8, 9") as caught:
            assert np.isnan(predict(X[:4], [9, 1, 8, 9])).tolist() == [True, False, True, True]
        assert len(caught) == 1
    assert 9 not in fits
    with pytest.raises(KeyError):
        fits[9]


def test_a_group_does_not_predict_a_level_that_only_others_have():
    X, y, groups = make_grouped_data()
    X["batch"] = np.where((X.index % 3 == 0) & (groups != 1), "p", np.resize(["q", "r"], len(X)))
    with pytest.warns(mr.ModelRobustWarning, match="aliased.* in 1 of 5 fits"):
        fits = mr.fit_many(mr.LinearModel(), X, y, groups)
    assert_close(fits[1].fitted_, mr.LinearModel().fit(X[groups == 1], y[groups == 1]).fitted_)
    new = X[:2].assign(batch="p")
    with pytest.warns(mr.ModelRobustWarning, match="'batch' holds 'p'"):
        assert np.isnan(fits.predict(new, [0, 1])).tolist() == [False, True]
    with pytest.raises(ValueError, match="'batch' holds 'p'"):
        fits[1].predict(new)


def test_a_term_cannot_displace_a_column_of_the_table():
    X, y, groups = make_grouped_data()
    fits = mr.fit_many(mr.LinearModel(), X.set_axis(["status", "scale"], axis=1), y, groups)
    row = fits.table().loc[0]
    assert (row.status, row.params_scale) == ("ok", fits[0].params_[2])


def test_invalid_arguments_are_rejected():
    X, y, groups = make_grouped_data()
    with pytest.raises(ValueError, match="needs groups"):
        mr.fit_many(mr.MRR(), X, y)
    with pytest.raises(ValueError, match="one column"):
        mr.fit_many(mr.MRR(), X, np.c_[y, y], groups)
    with pytest.raises(ValueError, match="groups have different indexes"):
        mr.fit_many(mr.MRR(), X, y, pd.Series(groups)[::-1])
    with pytest.raises(ValueError, match="groups is missing"):
        mr.fit_many(mr.MRR(), X, y, groups).predict(X)
    for estimator in (mr.DualModel(), mr.MRR):
        with pytest.raises(TypeError, match=r"DualModel|instance"):
            mr.fit_many(estimator, X, y, groups)


def test_a_response_does_not_depend_on_those_before_it_when_sums_are_approximate():
    rng = np.random.default_rng(0)
    X = rng.random((8000, 5))
    Y = np.column_stack([X[:, 0], rng.normal(size=(len(X), 127))])  # enough to share a design
    estimator = mr.LocalRegression(bandwidth=1)
    together = mr.fit_many(estimator, X, Y).fitted_
    assert_close(together[:, 1], estimator.fit(X, Y[:, 1]).fitted_, 1e-12)
