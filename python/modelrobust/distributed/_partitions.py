"""The tasks that Dask workers run on one partition, which is a pandas frame."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from modelrobust._batch.fit import fit_batch
from modelrobust._batch.keys import encode_keys
from modelrobust._batch.result import ManyFits, warn_unknown_keys
from modelrobust._batch.table import make_results_table
from modelrobust._data.column import as_numbers, factorize, is_categorical
from modelrobust._data.table import as_table
from modelrobust._data.variable import Variable, normalize_level
from modelrobust._data.vectors import read_vector
from modelrobust._formula.terms import MAX_TERMS
from modelrobust._serialization.records import pack_records, unpack_records
from modelrobust._specification.training import TrainingColumns
from modelrobust._types import Flags, Integers
from modelrobust.estimators._base import Estimator

PLAN, STATE = "fit_plan", "fit_state"
KEY_HASH, ROW_HASH, ORDER = "_modelrobust_key_hash", "_modelrobust_row_hash", "_modelrobust_order"
PARTITION_STRIDE = 2**40  # a row's ORDER is its partition number times this, plus its position


@dataclass(frozen=True)
class FitTask:
    """The settings that all partitions share. Columns are named as in `prepare_shuffle`."""

    estimator: Estimator
    inputs: list[str]
    response: str
    keys: list[str]
    weight: str | None
    variables: tuple[Variable, ...] = ()
    model: Any = None  # the estimator's, with "auto" resolved


@dataclass(frozen=True)
class PredictionTask:
    """`predict_frame` with a `level`, `predict_quantiles` with `quantiles`, or else `predict`."""

    level: float | None = None
    simultaneous: bool = False
    quantiles: tuple[float, ...] = ()

    def make_missing_columns(self, row_count: int) -> dict[str, Any]:
        """The result's columns for rows with no fit."""
        if self.level is None:
            names = [f"quantile_{each}" for each in self.quantiles] or ["prediction"]
            return {name: np.full(row_count, np.nan) for name in names}
        intervals = "prediction model_part smooth_part se lower upper new_lower new_upper"
        columns = {name: np.full(row_count, np.nan) for name in intervals.split()}
        return {**columns, "supported": np.zeros(row_count, dtype=bool)}

    def predict_columns(self, fits: ManyFits, X: Any, groups: Any) -> dict[str, Any]:
        names = self.make_missing_columns(0)
        if self.quantiles:
            frame = fits.predict_quantiles(X, self.quantiles, groups)
            return dict(zip(names, frame.to_numpy().T, strict=True))
        if self.level is None:
            return {"prediction": fits.predict(X, groups)}
        frame = fits.predict_frame(X, groups, level=self.level, simultaneous=self.simultaneous)
        return {name: frame[name].to_numpy() for name in names}


def prepare_shuffle(
    partition: pd.DataFrame, keys: list[str], partition_info: dict[str, Any] | None = None
) -> pd.DataFrame:
    """Add KEY_HASH and ORDER. A cluster's shuffle needs string labels and no Arrow dictionary."""
    partition = decode_dictionaries(partition).rename(columns=str).reset_index(drop=True)
    start = (partition_info["number"] if partition_info else 0) * PARTITION_STRIDE
    order = start + np.arange(len(partition))
    hashes = _hash_keys(partition, keys)
    # Rows without a key are spread out, so that they do not all go to one partition.
    return partition.assign(**{KEY_HASH: np.where(hashes < 0, order, hashes), ORDER: order})


def decode_dictionaries(partition: pd.DataFrame) -> pd.DataFrame:
    """Replace each Arrow dictionary by its values, or by a Categorical if it has an order."""
    partition = partition.copy(deep=False)
    for label, dtype in partition.dtypes.items():
        if isinstance(dtype, pd.ArrowDtype) and is_categorical(partition[label]):
            array, arrow_type = partition[label].array.__arrow_array__(), dtype.pyarrow_dtype
            partition[label] = (
                array.to_pandas().array.as_unordered()  # partitions' categories may differ
                if arrow_type.ordered
                else pd.arrays.ArrowExtensionArray(array.cast(arrow_type.value_type))
            )
    return partition


def select_usable_rows(partition: pd.DataFrame, task: FitTask) -> pd.DataFrame:
    """The rows without a missing value whose weight is positive."""
    named = partition.rename(columns=str)
    names = [*task.inputs, task.response]
    usable = encode_keys(as_table(named[task.keys]))[0] >= 0
    usable &= ~np.any([_is_missing(named[name]) for name in names], axis=0)
    if task.weight is not None:
        usable &= read_vector(named[task.weight], "sample_weight") > 0
    return partition[usable]


def select_distinct_values(column: pd.Series[Any], is_random: bool) -> pd.Series[Any]:
    """The first row of each value; for a fixed factor, at most one more than `MAX_TERMS`."""
    codes = pd.Index(factorize(column, f"Column {column.name!r}")[0])
    return column[~codes.duplicated()].head(len(column) if is_random else MAX_TERMS + 1)


def fit_partition(partition: pd.DataFrame, task: FitTask, meta: pd.DataFrame) -> pd.DataFrame:
    """A row per group: its key, the columns of `table()`, and the serialized fit."""
    partition = partition.sort_values(ORDER)
    codes, keys = encode_keys(as_table(partition[task.keys]))
    if not len(keys):
        return meta
    # The levels come from the usable rows, so only an unusable row can have another.
    numbers = [each.read(partition[each.name], allow_unseen=True) for each in task.variables]
    weights = None if task.weight is None else read_vector(partition[task.weight], "sample_weight")
    training = TrainingColumns(
        task.variables, numbers, [read_vector(partition[task.response], "y")], weights
    )
    results = fit_groups(task, training, codes, len(keys))
    group_rows = np.empty(len(keys) + 1, dtype=np.int64)
    group_rows[codes] = np.arange(len(codes))
    for index, name in enumerate(task.keys):
        column, dtype = partition[name].iloc[group_rows[:-1]], meta.dtypes.iloc[index]
        if isinstance(dtype, pd.CategoricalDtype):
            column = column.cat.set_categories(dtype.categories)
        results.insert(index, meta.columns[index], column.reset_index(drop=True))
    return results


def fit_groups(
    task: FitTask, training: TrainingColumns, codes: Integers, group_count: int
) -> pd.DataFrame:
    """The result columns of `fit_partition`, without the keys."""
    table = as_table(dict.fromkeys(task.inputs, codes))
    fitted = fit_batch(
        task.estimator, task.model, table, training, codes, group_count, task.response
    )
    results = make_results_table(fitted, pd.RangeIndex(group_count), (*task.keys, PLAN, STATE))
    results[PLAN], results[STATE] = pack_records(task.estimator, fitted)
    return results.astype(dict.fromkeys(("status", PLAN, STATE), "string[pyarrow]"))


def restore_fits(results: pd.DataFrame, keys: list[Any]) -> ManyFits:
    """Deserialize rows of `fit_partition`."""
    plans = results[PLAN].unique()
    codes, distinct = encode_keys(as_table(results[keys]))
    if len(plans) != 1 or len(distinct) != len(results):
        raise ValueError(
            "fits must be rows of one call to fit_many: at least one, and one per key."
        )
    states = results[STATE].iloc[np.argsort(codes)].tolist()
    return ManyFits(*unpack_records(plans[0], states), distinct)


def read_encoders(results: pd.DataFrame) -> pd.Series[Any]:
    """The feature encoder that all the fits share; empty for a partition without fits."""
    first = results.head(1)
    records = zip(first[PLAN], first[STATE], strict=True)
    return pd.Series(
        [unpack_records(plan, [state])[1].design for plan, state in records], dtype=object
    )


def predict_partition(
    partition: pd.DataFrame,
    results: pd.DataFrame,
    encoders: pd.Series[Any],
    keys: list[str],
    task: PredictionTask,
) -> pd.DataFrame:
    """Each row's ORDER, ROW_HASH and the columns that `task` asks for."""
    results = results[results[KEY_HASH].isin(partition[KEY_HASH].unique())]
    if len(results):
        columns = task.predict_columns(restore_fits(results, keys), partition, partition[keys])
    else:
        columns = task.make_missing_columns(len(partition))
        warn_unknown_keys(encode_keys(as_table(partition[keys]))[1].tolist())
    hashes = _hash_rows(partition, encoders, keys)
    return pd.DataFrame({ORDER: partition[ORDER].to_numpy(), ROW_HASH: hashes, **columns})


def attach_predictions(
    partition: pd.DataFrame, predictions: pd.DataFrame, encoders: pd.Series[Any], keys: list[str]
) -> pd.DataFrame:
    """Add the columns of `predict_partition`, sorted by ORDER, to their source partition.

    Rows are paired by ROW_HASH, because Dask may evaluate a shuffled or merged frame twice, in
    different orders. The sorts are stable, so equal orders pair by position.
    """
    hashes = _hash_rows(partition.rename(columns=str), encoders, keys)
    order = np.argsort(hashes, kind="stable")
    predictions = predictions.sort_values(ROW_HASH, kind="stable")
    if not np.array_equal(hashes[order], predictions.pop(ROW_HASH)):
        raise ValueError("frame has different rows each time it is computed: persist() it first.")
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order))
    return partition.assign(**{str(name): x.to_numpy()[rank] for name, x in predictions.items()})


def _hash_keys(partition: pd.DataFrame, keys: list[str]) -> Integers:
    """A hash of each row's key that is equal for equal keys of any dtype; -1 if it is missing."""
    codes, distinct = encode_keys(as_table(partition[keys]))
    labels = distinct.tolist() if len(keys) > 1 else [(key,) for key in distinct.tolist()]
    levels = ([normalize_level(value) for value in key] for key in labels)
    texts = [repr([int(x) if isinstance(x, bool) else x for x in key]) for key in levels]
    hashes = pd.util.hash_array(np.array(texts, dtype=object), categorize=False) >> np.uint64(12)
    return np.asarray(np.append(hashes.astype(np.int64), -1)[codes])


def _hash_rows(partition: pd.DataFrame, encoders: pd.Series[Any], keys: list[str]) -> Integers:
    """A hash of the values that determine each row's prediction."""
    columns: list[Any] = [_hash_keys(partition, keys)]
    for encoder in encoders.head(1):
        # Floats are hashed by their bits, and NaN has several bit patterns.
        columns += [np.where(np.isnan(x), np.nan, x) for x in encoder.read(as_table(partition))]
    hashes = pd.util.hash_pandas_object(pd.DataFrame(dict(enumerate(columns))), index=False)
    return np.asarray(hashes).view(np.int64)


def _is_missing(column: pd.Series[Any]) -> Flags:
    name = f"Column {column.name!r}"
    numbers = as_numbers(column, name)
    return factorize(column, name)[0] < 0 if numbers is None else np.isnan(numbers.values)
