"""Every type of number and date, from every library, gives the float64 result."""

import copy
import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from helpers import all_adapters, assert_close, make_regression_data

import modelrobust as mr

pl = pytest.importorskip("polars")
pa = pytest.importorskip("pyarrow")

pytestmark = pytest.mark.filterwarnings("error::modelrobust.ModelRobustWarning")


def make_read_only(array):
    array.flags.writeable = False
    return array


def make_unaligned_records(frame):
    records = np.zeros(len(frame), [("flag", "i1"), ("a", "f8"), ("b", "f8")])
    records["a"], records["b"] = frame.a, frame.b
    return records[["a", "b"]]


NUMBER_FORMS = {
    "int8": lambda X: X.to_numpy(np.int8),
    "int64": lambda X: X.astype("int64"),
    "float32": lambda X: X.to_numpy(np.float32),
    "big-endian": lambda X: X.to_numpy().astype(">f8"),
    "Decimal": lambda X: X.map(Decimal),
    "nullable": lambda X: X.astype({"a": "Int8", "b": "Float32"}),
    "pandas Arrow": lambda X: X.astype({"a": "int8[pyarrow]", "b": "double[pyarrow]"}),
    "Arrow": lambda X: pa.table({"a": X.a.astype("int8"), "b": X.b.map(Decimal)}),
    "Arrow batch": pa.RecordBatch.from_pandas,
    "Polars": lambda X: pl.from_pandas(X).cast({"a": pl.Int8, "b": pl.Decimal(10, 2)}),
    "read-only": lambda X: make_read_only(X.to_numpy().copy(order="C")),
    "Fortran": lambda X: np.asfortranarray(X),
    "strided": lambda X: np.repeat(X.to_numpy()[::-1], 2, axis=1)[::-1, ::2],
    "records": make_unaligned_records,
    "lists": lambda X: X.to_numpy().tolist(),
    "dict": lambda X: X.to_dict("list"),
}


@all_adapters
def test_every_number_type_gives_the_float64_result(adapter):
    X, y = make_regression_data()
    X = (12 * X).round()  # up to 120, whose square overflows int8
    expected = adapter.fit(X, y, model="quadratic").fitted_
    for name, form in NUMBER_FORMS.items():
        given = form(X)
        before = repr(copy.deepcopy(given))
        fit = adapter.fit(given, y.tolist(), model="quadratic")
        assert np.array_equal(fit.fitted_, expected), name
        assert_close(adapter.predict(fit, given), expected)
        assert repr(given) == before, name


@all_adapters
def test_booleans_are_zeros_and_ones(adapter):
    X, y = make_regression_data()
    X["on"] = np.arange(len(X)) % 2 == 0
    expected = adapter.fit(X.astype(float), y, model="linear").fitted_
    for given in (X, X.astype({"on": "boolean"}), X.astype(object), pl.from_pandas(X)):
        assert np.array_equal(adapter.fit(given, y, model="linear").fitted_, expected)


def test_a_formula_does_not_overflow_small_integers():
    x = np.arange(-120, 120, 10, dtype=np.int8)
    fit = mr.LinearModel(model="I(x1**2) - 1").fit(x, 3.0 * x.astype(float) ** 2)
    assert_close(fit.params_, [3])


def test_a_fit_copies_its_input():
    X, y = (each.to_numpy().copy() for each in make_regression_data())
    fit, targets = mr.ORMRR().fit(X, y), X.copy()
    before = fit.predict(targets), fit.fitted_ + 0, y - fit.fitted_
    X[:], y[:] = 0, 0
    assert np.array_equal([fit.predict(targets), fit.fitted_, fit.residuals_], before)


def make_time_series(zone):
    """Hourly readings across a daylight saving transition."""
    times = pd.date_range("2024-03-29", periods=80, freq="h", tz=zone)
    hours, noise = np.arange(80.0), np.random.default_rng(0).normal(0, 0.1, 80)
    return pd.DataFrame({"t": times}), hours, np.sin(hours / 8) + noise


@all_adapters
@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
def test_dates_are_numbers_in_any_unit_or_zone(adapter, zone):
    X, hours, y = make_time_series(zone)
    fit = adapter.fit(X, y)
    assert_close(fit.fitted_, adapter.fit(hours, y).fitted_, 1e-6)
    others = [X.assign(t=X.t.dt.as_unit(unit)) for unit in ("s", "ms", "ns")]
    others += [X.astype(object), pl.from_pandas(X), pa.Table.from_pandas(X)]
    others += [X.convert_dtypes(dtype_backend="pyarrow")]
    if zone:
        others += [X.assign(t=X.t.dt.tz_convert("Asia/Tokyo"))]
        others += [pl.from_pandas(others[-1])]
    for other in others:
        assert np.array_equal(adapter.predict(fit, other), adapter.predict(fit, X))


@all_adapters
def test_a_time_without_its_zone_or_a_bare_number_is_ambiguous(adapter):
    X, hours, y = make_time_series("Europe/Berlin")
    fit = adapter.fit(X, y)
    with pytest.raises(ValueError, match="'t' had a time zone"):
        adapter.predict(fit, X.assign(t=X.t.dt.tz_localize(None)))
    with pytest.raises(TypeError, match="'t' holds numbers, but held dates"):
        adapter.predict(fit, X.assign(t=hours))


def test_days_and_durations_are_counted_in_seconds():
    days = [datetime.date(2024, 1, 1) + datetime.timedelta(k) for k in range(9)] + [None]
    spans = [datetime.timedelta(k) for k in range(9)] + [None]
    periods = pd.Series(pd.PeriodIndex(days, freq="D"))
    y = 86400.0 * np.arange(10)
    forms = (
        list,
        pd.Series,
        pl.Series,
        pa.array,
        lambda values: pd.Series(pl.Series(values).to_numpy()),
    )
    for column in [form(values) for values in (days, spans) for form in forms] + [periods]:
        with pytest.warns(mr.ModelRobustWarning, match="1 of 10 rows"):
            assert_close(mr.LinearModel().fit(column, y).params_[1], 1)


def test_factors_agree_across_libraries():
    X, y = make_regression_data()
    X["batch"] = np.resize(["red", "green", "blue"], len(X))
    expected = mr.MRR().fit(X, y)
    frame, coded = pl.from_pandas(X), pa.Table.from_pandas(X.astype({"batch": "category"}))
    forms = [frame, frame.cast({"batch": pl.Categorical}), pa.Table.from_pandas(X), coded]
    forms += [frame.cast({"batch": pl.Enum(["blue", "unused", "green", "red"])})]
    forms += [
        coded.to_pandas(types_mapper=pd.ArrowDtype),
        X.convert_dtypes(dtype_backend="pyarrow"),
    ]
    for form in forms:
        fit = mr.MRR().fit(form, y)
        assert fit.terms_ == expected.terms_
        assert np.array_equal(fit.params_, expected.params_)
        assert np.array_equal(expected.predict(form), expected.predict(X))


def test_the_first_category_is_the_reference():
    X, y = make_regression_data()
    X["dose"] = pd.Categorical(np.resize(["low", "high"], len(X)), ["low", "high"])
    for form in (X, pl.from_pandas(X).cast({"dose": pl.Enum(["low", "high"])})):
        assert mr.LinearModel().fit(form, y).terms_[-1] == "dose[T.high]"
