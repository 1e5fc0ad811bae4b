"""Factor levels and group keys keep their type, order and exact value in every library."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, make_regression_data

import modelrobust as mr

pl = pytest.importorskip("polars")
pa = pytest.importorskip("pyarrow")

pytestmark = pytest.mark.filterwarnings("ignore:.* rows.*:modelrobust.ModelRobustWarning")

OFFSET = datetime.timezone(-datetime.timedelta(hours=3, minutes=30))
SORTED_VALUES = {
    "text": ["a", "b", "c"],
    "bytes": [b"a", b"b", b"\xff"],
    "int": [2, 10, 100],
    "int64": [10**18, 10**18 + 1, 10**18 + 2],
    "uint64": [2**64 - 3, 2**64 - 2, 2**64 - 1],
    "int128": [-1, 10**30, 10**30 + 1],
    "float": [-0.5, 2.0, 10.25],
    "decimal": [Decimal(f"0.1{k:024}") for k in (0, 1, 2)],
    "whole decimal": [Decimal(10**25 + k) for k in range(3)],
    "date": [datetime.date(2024, 1, day) for day in (1, 2, 3)],
    "time": [datetime.time(hour) for hour in (1, 2, 3)],
    "duration": [datetime.timedelta(days) for days in (2, 10, 100)],
    "offset": [datetime.datetime(2024, 1, day, tzinfo=OFFSET) for day in (1, 2, 3)],
}
CODES = np.resize([2, 0, 1], 30)


def make_columns(kind, values):
    """The same values in each container that can hold them."""
    series = pd.Series(values, dtype=object)
    columns = {"list": values, "object": series, "category": series.astype("category")}
    if kind == "int128":
        return columns | {"polars": pl.Series(values, dtype=pl.Int128)}
    array = pa.array(values, pa.uint64() if kind == "uint64" else None)
    chunks = [array[:2].dictionary_encode(), array[2:].dictionary_encode(null_encoding="encode")]
    columns |= {"arrow": array, "dictionary": pa.chunked_array(chunks)}
    for name in ("arrow", "dictionary"):
        columns[f"pandas {name}"] = pd.Series(pd.arrays.ArrowExtensionArray(columns[name]))
    if kind != "offset":  # Polars has no fixed offsets
        columns["polars"] = pl.from_arrow(array)
    return columns


@pytest.mark.parametrize("has_missing", [False, True])
@pytest.mark.parametrize("kind", SORTED_VALUES)
def test_levels_and_keys_are_exact_and_sorted(kind, has_missing, tmp_path):
    distinct, path = SORTED_VALUES[kind], tmp_path / "fit"
    values = [distinct[code] for code in CODES]
    x, y = np.arange(30.0), 10.0 * CODES + 1
    if has_missing:
        values[5] = None
    expected = np.where(pd.isna(np.array(values, object)), np.nan, y)
    columns = make_columns(kind, values)
    for name, column in columns.items():
        mr.save(mr.LinearModel(factors=["g"]).fit({"g": column}, y), path)
        fit = mr.load(path)
        np.testing.assert_allclose(fit.params_, [1, 10, 20], err_msg=name)
        mr.save(mr.fit_many(mr.LinearModel(model="1"), x, y, column), path)
        fits = mr.load(path)
        assert list(fits) == distinct, name
        for other in columns.values():
            assert_close(fit.predict({"g": other}), expected)
            assert_close(fits.predict(x, other), expected)


@pytest.mark.parametrize("levels", [["low", "mid", "high"], [30, 10, 20], [2.5, 0.5, 1.5]])
def test_ordered_dictionary_keeps_its_order(levels):
    X, y = make_regression_data(30)
    X["dose"] = pd.Categorical.from_codes(CODES + 1, [levels[0] * 2, *levels], ordered=True)
    table = pa.Table.from_pandas(X)
    for data in (table, table.to_pandas(types_mapper=pd.ArrowDtype)):
        assert mr.LinearModel().fit(data, y).terms_[-2:] == [f"dose[T.{x}]" for x in levels[1:]]
        assert list(mr.fit_many(mr.LinearModel(), data, y, "dose")) == levels


def test_nan_in_an_arrow_column_is_a_missing_key():
    keys = pa.array([np.nan, *CODES[1:].astype(float)])
    for column in (keys, keys.dictionary_encode(), pd.arrays.ArrowExtensionArray(keys)):
        fits = mr.fit_many(mr.LinearModel(), *make_regression_data(30), column)
        assert fits.table().rows.to_dict() == {0: 10, 1: 10, 2: 9}


def test_wide_integers_survive_lists_and_masked_arrays():
    X, y = make_regression_data(30)
    keys = 10**18 + CODES
    for column in ([np.nan, *keys[1:].tolist()], np.ma.array(keys, mask=np.arange(30) == 0)):
        assert list(mr.fit_many(mr.LinearModel(), X, y, column)) == SORTED_VALUES["int64"]
    rows = list(zip(X.a, keys.tolist(), strict=True))
    assert len(mr.LinearModel(factors=["x2"]).fit(rows, y).terms_) == 4


def test_fixed_offset_is_kept_for_variables_and_keys(tmp_path):
    times = pd.Series(pd.date_range("2024", periods=30, tz=OFFSET))
    X, y = make_regression_data(30)
    for convert in (pd.Series, pa.array, list):
        mr.save(mr.LinearModel().fit({"t": convert(times)}, np.arange(30.0)), tmp_path / "fit")
        variable = mr.load(tmp_path / "fit")._fitted.design.variables[0]
        assert variable.decode(times[3].timestamp())[0].isoformat() == times[3].isoformat()
        fits = mr.fit_many(mr.LinearModel(), X, y, convert(times[CODES].reset_index(drop=True)))
        mr.save(fits, tmp_path / "fit")
        assert next(iter(mr.load(tmp_path / "fit"))).isoformat() == "2024-01-01T00:00:00-03:30"


def test_rows_without_a_key_contribute_no_level():
    X, y = make_regression_data(30)
    X["batch"] = ["unused", *np.resize(["p", "q"], 29)]
    fits = mr.fit_many(mr.LinearModel(), X, y, [None, *CODES[1:]])
    assert fits[0].terms_ == ["Intercept", "a", "b", "batch[T.q]"]
