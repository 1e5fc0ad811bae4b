"""mr.distributed on a two-process cluster on loopback gives the local results."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, make_regression_data

import modelrobust as mr

dask = pytest.importorskip("dask")
dd = pytest.importorskip("dask.dataframe")
pa = pytest.importorskip("pyarrow")
distributed = pytest.importorskip("distributed")

pytestmark = pytest.mark.filterwarnings("ignore::modelrobust.ModelRobustWarning")


@pytest.fixture(scope="module", autouse=True)
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    with (
        distributed.LocalCluster(dashboard_address="127.0.0.1:0", **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def rows():
    """Groups that straddle every partition, one of them too small, and some missing values."""
    X, y = make_regression_data(1500)
    rng = np.random.default_rng(2)
    table = X.assign(y=y, row=range(1500), w=rng.uniform(1, 2, 1500))
    table["site"], table["unit"] = rng.choice(["n", "s"], 1500), rng.geometric(0.3, 1500).clip(0, 6)
    table["batch"] = rng.choice(["p", "q"], 1500)
    table.loc[:1, "unit"] = 99
    table.loc[5, "site"], table.loc[6, "a"] = None, np.nan
    table.loc[7, ["batch", "y"]] = "only where y is missing", np.nan
    return table


@pytest.fixture(scope="module")
def frame(rows, tmp_path_factory):
    directory = tmp_path_factory.mktemp("rows")
    dd.from_pandas(rows, npartitions=5).to_parquet(directory)
    return dd.read_parquet(directory)


@pytest.mark.parametrize(
    ("estimator", "columns", "keys"),
    [
        (mr.ORMRR(), ["a", "b", "batch"], ["site", "unit"]),
        (mr.LocalRegression(bandwidth=0.3), ["a"], ["site"]),
        (mr.LinearModel(model="log(a) + b"), ["a", "b", "row"], ["unit"]),
    ],
)
def test_results_equal_the_local_ones(rows, frame, estimator, columns, keys, tmp_path):
    local = mr.fit_many(estimator, rows[columns], rows.y, rows[keys], rows.w)
    lazy = mr.distributed.fit_many(estimator, frame, columns, "y", keys, sample_weight="w")
    lazy.to_parquet(tmp_path, write_index=False)
    stored = dd.read_parquet(tmp_path)
    results = stored.compute()
    assert list(results) == list(lazy)
    table = results.set_index(keys).sort_index().drop(columns=["fit_plan", "fit_state"])
    assert table.index.tolist() == list(local)
    for name, expected in local.table().items():
        np.testing.assert_array_equal(table[name].tolist(), expected.tolist(), name)

    new = rows.drop(index=7).assign(unit=lambda table: table.unit.mask(table.row == 9, 1234))
    targets = dd.from_pandas(new.astype({"unit": "float32"}), npartitions=7)
    actual = mr.distributed.predict(stored, targets, keys).compute()
    assert actual.index.equals(new.index)
    assert_close(actual.prediction, local.predict(new, new[keys]), 1e-12)
    actual = mr.distributed.predict_frame(lazy, targets, keys, level=0.8).compute()
    assert_close(actual.new_upper, local.predict_frame(new, new[keys], level=0.8).new_upper, 1e-12)
    actual = mr.distributed.predict_frame(lazy, targets, keys, simultaneous=True).compute()
    assert_close(actual.upper, local.predict_frame(new, new[keys], simultaneous=True).upper, 1e-6)
    actual = mr.distributed.predict_quantiles(lazy, targets, [0.1, 0.9], keys).compute()
    expected = local.predict_quantiles(new, [0.1, 0.9], new[keys])
    assert_close(actual[["quantile_0.1", "quantile_0.9"]], expected)

    key = next(iter(local))
    assert np.array_equal(mr.distributed.restore(results, keys)[key].params_, local[key].params_)


def test_a_gridded_fit_survives_the_round_trip():
    X, y = make_regression_data(30_000)
    table = X.assign(y=y, key=np.arange(30_000) % 2)
    estimator = mr.LocalRegression(bandwidth=0.2)
    lazy = mr.distributed.fit_many(estimator, dd.from_pandas(table, 4), ["a", "b"], "y", "key")
    restored = mr.distributed.restore(lazy.compute(), "key")
    local = mr.fit_many(estimator, X, y, table.key)
    assert np.array_equal(restored.predict(X, table.key), local.predict(X, table.key))


def write_parquet_files(table, directory, file_count=3):
    """Write files without an index, so that their row labels repeat when read."""
    for number, part in table.groupby(np.arange(len(table)) * file_count // len(table)):
        part.to_parquet(directory / f"{number}.parquet", index=False)
    return directory


FRAME_SOURCES = {
    "duplicate labels": lambda rows, path: dd.read_parquet(path),
    "fused reads": lambda rows, path: dd.read_parquet(path)[["a", "y", "unit", "row"]],
    "one partition": lambda rows, path: dd.read_parquet(path).repartition(npartitions=1),
    "known divisions": lambda rows, path: dd.from_pandas(rows.set_axis(rows.row // 400), 3),
    "empty partitions": lambda rows, path: dd.read_parquet(path).query("row > 1100"),
    "shuffled": lambda rows, path: dd.read_parquet(path).shuffle("batch", ignore_index=True),
    "set_index": lambda rows, path: dd.read_parquet(path).set_index("batch"),
}


@pytest.mark.parametrize(
    ("source", "scheduler"),
    [(source, "threads") for source in FRAME_SOURCES]
    + [("duplicate labels", "cluster"), ("shuffled", "cluster")],
)
def test_predictions_pair_with_their_own_rows(rows, client, source, scheduler, tmp_path):
    rows = rows.dropna().query("unit < 99").assign(row=lambda table: range(len(table)))
    expected = mr.fit_many(mr.LinearModel(), rows[["a"]], rows.y, rows.unit).fitted_
    options = {"scheduler": "threads", "dataframe.shuffle.method": "disk"}
    with dask.config.set(options if scheduler == "threads" else {"scheduler": client}):
        training = dd.read_parquet(write_parquet_files(rows, tmp_path))
        fits = mr.distributed.fit_many(mr.LinearModel(model="a"), training, ["a"], "y", "unit")
        frame = FRAME_SOURCES[source](rows, tmp_path)
        predictions = mr.distributed.predict(fits, frame, "unit")
        assert predictions.divisions == frame.divisions
        assigned = frame.assign(prediction=predictions.prediction)
        for result in (
            assigned.compute(),
            dd.concat([frame.row, predictions.prediction], axis=1).compute(),
            frame.assign(prediction=frame.y - (frame.y - predictions.prediction)).compute(),
        ):
            assert len(result) == len(frame)
            assert_close(result.prediction, expected[result.row])
        for result in (
            frame[predictions.prediction > 8].assign(prediction=8).compute(),
            assigned[assigned.prediction > 8].head(50, npartitions=-1),
        ):
            assert expected[result.row].min() > 8
        for result in (assigned.partitions[-1].compute(), assigned.head(5)):
            np.testing.assert_allclose(result.prediction, expected[result.row])


def test_a_frame_whose_row_order_varies_is_paired_by_value(rows):
    rows = rows.dropna().query("unit < 99")
    local = mr.fit_many(mr.LinearModel(), rows[["a"]], rows.y, rows.unit)
    frame = dd.from_pandas(rows, 3)
    fits = mr.distributed.fit_many(mr.LinearModel(), frame, ["a"], "y", "unit").compute()
    unstable = frame.map_partitions(lambda part: part.sample(frac=1), meta=rows[:0])
    result = mr.distributed.predict(fits, unstable, "unit").partitions[1].compute()
    assert_close(result.prediction, local.predict(result, result.unit))


def make_arrow_column(values, encode=False):
    array = pa.array(values)
    return pd.arrays.ArrowExtensionArray(array.dictionary_encode() if encode else array)


LABEL_COLUMNS = {
    "wide int": lambda codes: 10**18 + codes,
    "nullable": lambda codes: pd.array([None, *(10**18 + codes[1:]).tolist()], "Int64"),
    "Arrow NaN": lambda codes: make_arrow_column([np.nan, *(codes[1:] + 0.5)]),
    "Arrow decimal": lambda codes: make_arrow_column([Decimal(f"0.1{k:024}") for k in codes]),
    "Arrow bytes": lambda codes: make_arrow_column([bytes([255, k]) for k in codes]),
    "Arrow dictionary": lambda codes: make_arrow_column(8 + codes, encode=True),
    "ordered dictionary": lambda codes: make_arrow_column(
        pd.Categorical.from_codes(codes, [30, 10, 20], ordered=True)
    ),
    "categorical": lambda codes: pd.Categorical.from_codes(codes, ["z", "a", "m"]),
    "object text": lambda codes: pd.Series([None, *(f"k{k}" for k in codes[1:])], dtype=object),
    "object date": lambda codes: [datetime.date(2024, 1, 1 + k) for k in codes],
}


@pytest.mark.parametrize("dtype", [*LABEL_COLUMNS, "unknown categories"])
def test_keys_and_levels_of_every_dtype_equal_the_local_ones(dtype):
    make_column = LABEL_COLUMNS.get(dtype, LABEL_COLUMNS["categorical"])
    X, y = make_regression_data(120)
    keys, levels = np.random.default_rng(0).integers(3, size=(2, 120))
    rows = X.assign(y=y.mask(y.index == 5), key=make_column(keys), g=make_column(levels))
    rows["b"] = X.b.map(Decimal)
    rows["a"] = make_arrow_column([*X.a[:-1], np.nan])
    with dask.config.set({"dataframe.convert-string": False}):
        frame = dd.from_pandas(rows, 3)
    if dtype == "unknown categories":
        frame = frame.assign(key=frame.key.cat.as_unknown(), g=frame.g.cat.as_unknown())
    estimator, columns = mr.LinearModel(factors=["g"]), ["a", "b", "g"]
    local = mr.fit_many(estimator, rows[columns], rows.y, rows.key)
    fits = mr.distributed.fit_many(estimator, frame, columns, "y", "key").compute()
    restored = mr.distributed.restore(fits, "key")
    assert list(restored) == list(local)
    pd.testing.assert_frame_equal(restored.table(), local.table(), check_index_type=False)
    actual = mr.distributed.predict(fits, frame, "key").prediction.compute()
    assert_close(actual, local.predict(rows, rows.key), 1e-12)


@pytest.mark.parametrize("keys", [np.arange(900) % 300, [f"k{k % 300}" for k in range(900)]])
def test_many_unknown_categories_can_be_written_to_parquet(keys, tmp_path):
    X, y = make_regression_data(900)
    rows = X.assign(y=y, key=keys)
    frame = dd.from_pandas(rows, 7).astype({"key": "category"})
    mr.distributed.fit_many(mr.LinearModel(model="a"), frame, "a", "y", "key").to_parquet(tmp_path)
    actual = mr.distributed.predict(dd.read_parquet(tmp_path), frame, "key").prediction.compute()
    assert_close(actual, mr.fit_many(mr.LinearModel(model="a"), X, y, keys).fitted_)


def test_integer_column_labels():
    X, y = make_regression_data(120)
    rows = pd.DataFrame({0: np.arange(120) % 3, 1: X.a, 2: y, 3: X.b**2})
    frame = dd.from_pandas(rows, 3)
    fits = mr.distributed.fit_many(mr.LinearModel(), frame, [1], 2, 0, sample_weight=3)
    local = mr.fit_many(mr.LinearModel(), rows[[1]], y, rows[0], rows[3])
    actual = mr.distributed.predict(fits, frame, 0).compute()
    assert list(actual) == [0, 1, 2, 3, "prediction"]
    assert_close(actual.prediction, local.fitted_)
    assert list(mr.distributed.restore(fits.compute(), 0)) == [0, 1, 2]


def test_nothing_is_read_until_the_result_is_computed(rows):
    def raise_on_read(_):
        raise OSError("read")

    frame = dd.from_map(raise_on_read, [0, 1], meta=rows[:0])
    fits = mr.distributed.fit_many(mr.MRR(model="linear"), frame, ["a"], "y", "unit")
    predictions = mr.distributed.predict(fits, frame, "unit")
    with pytest.raises(OSError, match="read"):
        predictions.compute()


def test_invalid_arguments_are_reported_before_any_fit(frame):
    def fit(frame, columns, estimator=None):
        return mr.distributed.fit_many(estimator or mr.MRR(), frame, columns, "y", "unit")

    with pytest.raises(ValueError, match="no column 'c'"):
        fit(frame, ["a", "c"])
    with pytest.raises(ValueError, match="response"):
        fit(frame, ["a", "y"])
    with pytest.raises(ValueError, match="stored as text"):
        fit(frame.astype({"row": str}), ["a", "row"])
    with pytest.raises(ValueError, match="bandwidth has 2 values"):
        fit(frame, ["a"], mr.MRR(bandwidth=[1, 2]))
    with pytest.raises(TypeError, match="Dask DataFrame"):
        fit(pd.DataFrame(), ["a"])
