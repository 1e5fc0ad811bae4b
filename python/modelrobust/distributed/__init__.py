"""`fit_many` over a Dask DataFrame. Dask does all the scheduling, and rows stay on the workers."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
lazy import dask
lazy import dask.dataframe as dd

from modelrobust._analysis.quantiles.prediction import read_levels
from modelrobust._batch.fit import compute_median_size, get_settings
from modelrobust._batch.result import ManyFits
from modelrobust._data.column import as_numbers, is_categorical
from modelrobust._data.table import as_table, format_list
from modelrobust._data.variable import Variable, check_factor_levels, infer_variable
from modelrobust._data.vectors import read_vector
from modelrobust._formula.terms import get_formula
from modelrobust._specification.error_structure import find_grouping_names
from modelrobust._specification.plan import select_automatic_model
from modelrobust._specification.settings import check_level
from modelrobust._specification.training import TrainingColumns, select_columns
from modelrobust.distributed import _partitions as tasks
from modelrobust.distributed._partitions import (
    KEY_HASH,
    ORDER,
    PLAN,
    ROW_HASH,
    STATE,
    FitTask,
    PredictionTask,
)
from modelrobust.estimators._base import Estimator
lazy from modelrobust.distributed._alignment import map_co_aligned

__all__ = ["fit_many", "predict", "predict_frame", "predict_quantiles", "restore"]


def fit_many(
    estimator: Estimator, frame: Any, X: Any, y: Any, groups: Any, *, sample_weight: Any = None
) -> Any:
    """Fit a copy of `estimator` to each group of a Dask DataFrame.

    The call itself reads `frame` only for model="auto", factors, object columns and keys with
    unknown categories.

    Parameters
    ----------
    estimator : ORMRR, MRR, Hatlink, LocalRegression or LinearModel
        The estimator to copy.
    frame : dask.dataframe.DataFrame
        The training rows.
    X, groups : label or list of labels
        The regressor columns, and the key columns.
    y : label
        The response column.
    sample_weight : label, optional
        The column of relative precisions.

    Returns
    -------
    dask.dataframe.DataFrame
        A row per key: the key, the columns of `ManyFits.table`, and the fit as text in `fit_plan`
        and `fit_state`. It can be written to Parquet and read again.
    """
    settings = get_settings(estimator)
    keys, inputs = _check_labels(frame, groups), _check_labels(frame, X)
    if y in inputs:
        raise ValueError(f"X holds the response itself, in column {y!r}: drop it from X.")
    if not get_formula(settings.model):
        inputs = [label for label in inputs if label not in keys]
    indices, factors = select_columns(settings, as_table(frame._meta[inputs]))
    inputs = [inputs[index] for index in indices]
    weights = [] if sample_weight is None else [sample_weight]
    frame = frame[list(dict.fromkeys(_check_labels(frame, [*keys, *inputs, y, *weights])))]
    read_vector(frame._meta[y], "y")
    # Dask runs a task on each core already, so one thread each is the default.
    estimator = clone(estimator)
    estimator.n_jobs, estimator.progress = settings.n_jobs or 1, False
    weight = str(sample_weight) if weights else None
    task = FitTask(estimator, list(map(str, inputs)), str(y), list(map(str, keys)), weight)
    select_usable = partial(tasks.select_usable_rows, task=task)
    usable = frame.map_partitions(select_usable, meta=frame._meta)
    named = usable.rename(columns=str)
    grouping = find_grouping_names(
        settings, lambda names: len(named[list(names)].drop_duplicates())
    )
    variables = tuple(
        _infer_variable(usable[label], str(label) in factors, str(label) in grouping)
        for label in inputs
    )
    model = settings.model
    if model == "auto":
        sizes = _prepare_shuffle(usable[keys], task.keys).groupby(KEY_HASH).size()
        counts = sizes.value_counts().compute()
        row_count = compute_median_size(counts.index.to_numpy(np.int64), counts.to_numpy(np.int64))
        model = select_automatic_model(settings, variables, row_count)
    task = replace(task, variables=variables, model=model)
    meta = _make_result_meta(frame[keys], task)
    shuffled = _prepare_shuffle(frame, task.keys).shuffle(KEY_HASH, ignore_index=True)
    return shuffled.map_partitions(partial(tasks.fit_partition, task=task, meta=meta), meta=meta)


def predict(fits: Any, frame: Any, groups: Any) -> Any:
    """Predict each row of a Dask DataFrame with the fit of its key.

    Parameters
    ----------
    fits : dask.dataframe.DataFrame or pandas.DataFrame
        Rows of a `fit_many` result.
    frame : dask.dataframe.DataFrame
        The rows to predict.
    groups : label or list of labels
        The key columns, which both frames have.

    Returns
    -------
    dask.dataframe.DataFrame
        `frame`, with its index and partitions, plus the column `prediction`.
    """
    return _predict(fits, frame, groups, PredictionTask())


def predict_frame(
    fits: Any, frame: Any, groups: Any, *, level: float = 0.95, simultaneous: bool = False
) -> Any:
    """Predict each row of a Dask DataFrame, with intervals.

    Parameters
    ----------
    fits, frame, groups
        As in `predict`.
    level : float, default 0.95
        The confidence level of the intervals.
    simultaneous : bool, default False
        If true, `lower` and `upper` cover the means of all the rows of one key at once.

    Returns
    -------
    dask.dataframe.DataFrame
        `frame`, with its index and partitions, plus the columns of the estimators' `predict_frame`.
    """
    check_level(level)
    return _predict(fits, frame, groups, PredictionTask(level, simultaneous))


def predict_quantiles(fits: Any, frame: Any, quantiles: Any, groups: Any) -> Any:
    """Predict quantiles of a new observation in each row of a Dask DataFrame.

    Parameters
    ----------
    fits, frame, groups
        As in `predict`.
    quantiles : float or array-like of shape (n_quantiles,)
        Distinct probabilities strictly between 0 and 1.

    Returns
    -------
    dask.dataframe.DataFrame
        `frame`, with its index and partitions, plus a column per quantile, such as `quantile_0.05`.
    """
    task = PredictionTask(quantiles=tuple(read_levels(quantiles).tolist()))
    return _predict(fits, frame, groups, task)


def restore(fits: pd.DataFrame, groups: Any) -> ManyFits:
    """Convert computed rows of a `fit_many` result to fitted estimators.

    Parameters
    ----------
    fits : pandas.DataFrame
        Rows of one `fit_many` result.
    groups : label or list of labels
        The key columns.

    Returns
    -------
    ManyFits
        The mapping that `modelrobust.fit_many` returns.
    """
    if not isinstance(fits, pd.DataFrame):
        raise TypeError("fits must be a pandas DataFrame: select some rows, and compute() them.")
    return tasks.restore_fits(fits, groups if isinstance(groups, list) else [groups])


def _predict(fits: Any, frame: Any, groups: Any, task: PredictionTask) -> Any:
    keys = _check_labels(frame, groups)
    if isinstance(fits, pd.DataFrame):
        with dask.config.set({"dataframe.convert-string": False}):  # keep object keys as they are
            fits = dd.from_pandas(fits.reset_index(drop=True), frame.npartitions)  # type: ignore[no-untyped-call]
    fits = fits[_check_labels(fits, [*keys, PLAN, STATE])]
    columns = task.make_missing_columns(0)
    if duplicates := [name for name in columns if name in frame.columns]:
        raise ValueError(f"frame already has a column {duplicates[0]!r}: rename or drop it.")
    build = partial(_build_predictions, fits=fits, keys=list(map(str, keys)), task=task)
    return map_co_aligned(frame, build, frame._meta.assign(**columns))


def _build_predictions(frame: Any, fits: Any, keys: list[str], task: PredictionTask) -> Any:
    """Shuffle the rows to their fits, and the predictions back to the rows' partitions."""
    fits = fits.optimize(fuse=False)
    encoders = fits.map_partitions(tasks.read_encoders, meta=(None, object))
    encoders = encoders.clear_divisions().repartition(npartitions=1)
    partition_count = max(frame.npartitions, fits.npartitions)
    rows, results = (
        _prepare_shuffle(each, keys).shuffle(KEY_HASH, npartitions=partition_count)
        for each in (frame, fits)
    )
    columns = task.make_missing_columns(0)
    meta = pd.DataFrame(dict.fromkeys([ORDER, ROW_HASH], np.empty(0, np.int64)) | columns)
    predictions = rows.map_partitions(
        tasks.predict_partition, results, encoders, keys, task, meta=meta
    )
    divisions = [number * tasks.PARTITION_STRIDE for number in range(frame.npartitions + 1)]
    predictions = predictions.set_index(ORDER, divisions=divisions).clear_divisions()
    return frame.map_partitions(
        tasks.attach_predictions, predictions, encoders, keys, meta=frame._meta.assign(**columns)
    )


def _check_labels(frame: Any, labels: Any) -> list[Any]:
    """Return one label or several as a list, after checking that `frame` has those columns."""
    if not hasattr(frame, "map_partitions"):
        raise TypeError(f"Expected a Dask DataFrame, not {type(frame).__name__}: see fit_many.")
    label_list = list(labels) if isinstance(labels, (list, tuple, pd.Index)) else [labels]
    for label in label_list:
        if not pd.api.types.is_hashable(label) or label not in frame.columns:
            known = format_list(frame.columns.tolist())
            raise ValueError(f"The frame has no column {label!r}; its columns are {known}.")
    return label_list


def _prepare_shuffle(frame: Any, keys: list[str]) -> Any:
    meta = tasks.prepare_shuffle(frame._meta, keys)
    return frame.clear_divisions().map_partitions(tasks.prepare_shuffle, keys, meta=meta)


def _infer_variable(column: Any, as_factor: bool, is_random: bool) -> Variable:
    """Infer a variable from the dtype or, for factors and objects, from the distinct values."""
    name, sample, as_factor = str(column.name), column._meta, as_factor or is_random
    if as_factor or sample.dtype == object or as_numbers(sample, name) is None:
        distinct = column.map_partitions(tasks.select_distinct_values, is_random, meta=sample)
        sample = distinct.compute()
    is_factor = as_factor or as_numbers(sample, name) is None
    variable = infer_variable(name, sample, is_factor)[0]
    if is_factor and not as_factor:
        check_factor_levels(name, variable.levels, len(column), is_categorical(sample))
    return variable._replace(is_random=is_random)


def _make_result_meta(keys: Any, task: FitTask) -> pd.DataFrame:
    """The result's columns and dtypes, found by fitting one missing row."""
    key_meta = tasks.decode_dictionaries(keys._meta)
    keys = keys.map_partitions(tasks.decode_dictionaries, meta=key_meta)
    categoricals = [keys[label].cat for label in key_meta.select_dtypes("category")]
    if not all(each.known and len(each.categories) for each in categoricals):
        # Parquet's schema needs the type and the number of the categories.
        key_meta = keys.map_partitions(pd.DataFrame.head, 1, meta=key_meta).compute()
    row = np.full(1, np.nan)
    training = TrainingColumns(task.variables, [row] * len(task.variables), [row], None)
    results = tasks.fit_groups(task, training, np.zeros(1, np.int64), 1)
    return pd.concat([key_meta.iloc[:0].reset_index(drop=True), results.iloc[:0]], axis=1)
