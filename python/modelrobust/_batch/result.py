"""The result of `fit_many`."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from modelrobust._analysis.effects.decomposition import compute_terms, get_term_labels
from modelrobust._analysis.quantiles.prediction import (
    compute_quantiles,
    make_quantile_frame,
    read_levels,
)
from modelrobust._batch.keys import encode_keys, get_key_names, make_key_table, normalize_key
from modelrobust._batch.levels import SeenLevels
from modelrobust._batch.split import extract_fit_arrays, sort_rows_by_group
from modelrobust._batch.table import make_results_table
from modelrobust._data.table import Table, as_table, check_row_alignment, format_list
from modelrobust._data.vectors import read_weights
from modelrobust._inference.intervals import compute_batch_intervals, get_inference
from modelrobust._inference.mean_variance import MeanVarianceFit
from modelrobust._results.fit_result import FitResult
from modelrobust._results.single_fit import make_read_only
from modelrobust._types import Floats, Integers
from modelrobust._warnings import warn
from modelrobust.estimators._base import Estimator


class ManyFits(Mapping[Hashable, Estimator]):
    """A mapping from each key to its fit. Estimators are built on access.

    A failed fit is included: its estimates are NaN, and `table()` gives the reason.
    """

    def __init__(self, estimator: Estimator, fitted: FitResult, keys: pd.Index) -> None:
        self._estimator, self._all, self._keys = estimator, fitted, keys

    __eq__, __hash__ = object.__eq__, object.__hash__  # a Mapping would build every estimator

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._estimator, self._all, self._keys)

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._keys)

    def __contains__(self, key: Any) -> bool:
        return normalize_key(key) in self._index_by_key

    def __getitem__(self, key: Hashable) -> Estimator:
        return self._estimator._with_fit(self._extract_fit(self._index_by_key[normalize_key(key)]))

    def __repr__(self) -> str:
        failed = np.count_nonzero(self._all.state.status)
        return f"<ManyFits of {self._estimator!r}: {len(self):,} fits, {failed:,} failed>"

    @property
    def fitted_(self) -> Floats:
        """The fitted values, in the order and the shape of y."""
        return self._reshape_like_y(self._all.state.fitted)

    @property
    def residuals_(self) -> Floats:
        """y minus `fitted_`."""
        return self._reshape_like_y(self._all.residuals)

    @property
    def robust_weights_(self) -> Floats:
        """Each row's weight in its fit's last robust stage."""
        return self._reshape_like_y(self._all.robust_weights)

    def table(self) -> pd.DataFrame:
        """Tabulate the fits.

        Returns
        -------
        pandas.DataFrame
            A row per key: `status` ("ok", or the reason for failure), the selected
            hyperparameters, and the coefficients.
        """
        return make_results_table(self._all, self._keys)

    def predict(self, X: Any, groups: Any = None) -> Floats:
        """Predict each row with the fit of its key.

        Parameters
        ----------
        X : array or table of shape (n, d)
            The regressors.
        groups : array, table, str, list of str or key, optional
            As in `fit_many`, or one key for all rows. Optional only after a 2-D `y`.

        Returns
        -------
        numpy.ndarray of shape (n,), or (n, m) without `groups`
            The predictions. An unknown key gives NaN and a warning.
        """
        table = as_table(X)
        fits = self._get_fit_indices(table, groups)
        numbers = self._all.design.read(table)
        columns = self._all.design.expand(numbers)
        if fits is not None:
            return self._all.predict(columns, self._seen_levels.mask_unseen_levels(numbers, fits))
        fit_indices = np.repeat(np.arange(len(self)), table.row_count)
        fit_indices = self._seen_levels.mask_unseen_levels(
            [np.tile(each, len(self)) for each in numbers], fit_indices
        )
        tiled = [np.tile(column, len(self)) for column in columns]
        return self._all.predict(tiled, fit_indices).reshape(len(self), table.row_count).T

    def predict_frame(
        self,
        X: Any,
        groups: Any = None,
        *,
        level: float = 0.95,
        sample_weight: Any = None,
        simultaneous: bool = False,
    ) -> pd.DataFrame:
        """Predict each row with the fit of its key, with intervals.

        Parameters
        ----------
        X, groups
            As in `predict`.
        level : float, default 0.95
            The confidence level of the intervals.
        sample_weight : array of shape (n,), optional
            The relative precisions of the new observations.
        simultaneous : bool, default False
            If true, `lower` and `upper` cover the means of all the rows of one key at once.

        Returns
        -------
        pandas.DataFrame
            The columns of the estimators' `predict_frame`. Without `groups`, a block of rows per
            response, indexed by key and row.
        """
        table = as_table(X)
        fits = self._get_fit_indices(table, groups)
        weights, _ = read_weights(sample_weight, {"X": table})
        numbers = self._all.design.read(table)
        return self._stack_frames(
            table,
            fits,
            lambda each: self._predict_intervals(
                table, numbers, each, level, weights, simultaneous
            ),
        )

    def predict_quantiles(
        self, X: Any, quantiles: Any, groups: Any = None, *, sample_weight: Any = None
    ) -> pd.DataFrame:
        """Predict quantiles of a new observation in each row, with the fit of its key.

        Parameters
        ----------
        X, groups
            As in `predict`.
        quantiles : float or array-like of shape (n_quantiles,)
            Distinct probabilities strictly between 0 and 1.
        sample_weight : array of shape (n,), optional
            The relative precisions of the new observations.

        Returns
        -------
        pandas.DataFrame
            The columns of the estimators' `predict_quantiles`. Without `groups`, a block of rows
            per response, indexed by key and row.
        """
        table, levels, design = as_table(X), read_levels(quantiles), self._all.design
        fits, numbers = self._get_fit_indices(table, groups), design.read(table)
        weights, _ = read_weights(sample_weight, {"X": table})

        def predict_rows(fit_indices: Integers) -> pd.DataFrame:
            result = np.full((table.row_count, len(levels)), np.nan)
            known = self._seen_levels.mask_unseen_levels(numbers, fit_indices)
            design.check_no_infinity([column[known >= 0] for column in design.expand(numbers)])
            for fitted, rows in self._iterate_fits(known):
                values = dict(zip(design.names, (each[rows] for each in numbers), strict=True))
                fit = MeanVarianceFit(fitted, None)
                row_weights = None if weights is None else weights[rows]
                result[rows] = compute_quantiles(fit, values, levels, row_weights)
            return make_quantile_frame(result, table.row_labels, levels)

        return self._stack_frames(table, fits, predict_rows)

    def predict_terms(self, X: Any, groups: Any = None) -> pd.DataFrame:
        """Split each row's prediction, by the fit of its key, into a term per variable.

        Parameters
        ----------
        X, groups
            As in `predict`.

        Returns
        -------
        pandas.DataFrame
            The columns of the estimators' `predict_terms`. Without `groups`, a block of rows per
            response, indexed by key and row.
        """
        table = as_table(X)
        fits, numbers = self._get_fit_indices(table, groups), self._all.design.read(table)
        return self._stack_frames(table, fits, partial(self._predict_terms, table, numbers))

    def _stack_frames(
        self, table: Table, fits: Integers | None, predict: Callable[[Integers], pd.DataFrame]
    ) -> pd.DataFrame:
        """`predict` for each row's fit or, if `fits` is None, a block of rows for every fit."""
        if fits is not None:
            return predict(fits)
        frames = [predict(np.full(table.row_count, fit)) for fit in range(len(self))]
        return pd.concat(frames, keys=list(self._keys))

    def _iterate_fits(self, fits: Integers) -> Iterator[tuple[FitResult, Integers]]:
        """Each successful fit that `fits` names, with the rows that name it."""
        order, bounds = sort_rows_by_group(fits, len(self))
        for fit in np.flatnonzero((np.diff(bounds) > 0) & (self._all.state.status == 0)).tolist():
            yield self._extract_fit(fit), order[bounds[fit] : bounds[fit + 1]]

    def _predict_terms(self, table: Table, numbers: list[Floats], fits: Integers) -> pd.DataFrame:
        fits = self._seen_levels.mask_unseen_levels(numbers, fits)
        labels = get_term_labels(self._all.design.names)
        terms = np.full((table.row_count, len(labels)), np.nan)
        for fitted, rows in self._iterate_fits(fits):
            terms[rows] = compute_terms(fitted, [each[rows] for each in numbers])
        return pd.DataFrame(terms, table.row_labels, labels)

    def _predict_intervals(
        self,
        table: Table,
        numbers: list[Floats],
        fits: Integers,
        level: float,
        weights: Floats | None,
        simultaneous: bool,
    ) -> pd.DataFrame:
        fits = self._seen_levels.mask_unseen_levels(numbers, fits)
        inputs = self._all.design.expand(numbers)
        self._all.design.check_no_infinity([column[fits >= 0] for column in inputs])
        columns = compute_batch_intervals(self._all, inputs, fits, level, weights)
        if simultaneous:
            for fitted, rows in self._iterate_fits(fits):
                inference, points = get_inference(fitted), [column[rows] for column in inputs]
                band = inference.compute_band(points, inference.predict(points, level), level)
                columns["lower"][rows], columns["upper"][rows] = band["lower"], band["upper"]
        return pd.DataFrame(columns, index=table.row_labels, copy=False)

    @property
    def _is_grouped(self) -> bool:
        return bool(self._all.state.groups.size)

    @cached_property
    def _index_by_key(self) -> dict[Hashable, int]:
        return {normalize_key(key): index for index, key in enumerate(self._keys.tolist())}

    @cached_property
    def _sorted_rows(self) -> tuple[Integers, Integers]:
        return sort_rows_by_group(self._all.state.groups, len(self))

    @cached_property
    def _seen_levels(self) -> SeenLevels:
        return SeenLevels(self._all)

    def _reshape_like_y(self, array: Floats) -> Floats:
        return make_read_only(array[0] if self._is_grouped else array.T)

    def _extract_fit(self, fit: int) -> FitResult:
        batch, design = self._all, self._seen_levels.get_encoder(fit)
        if not self._is_grouped:
            state, name = extract_fit_arrays(batch.state, fit, None), str(self._keys[fit])
            return replace(batch, design=design, state=state, response_name=name)
        order, bounds = self._sorted_rows
        rows = order[bounds[fit] : bounds[fit + 1]]
        index = pd.Index(rows) if batch.index is None else batch.index[rows]
        return replace(
            batch, design=design, state=extract_fit_arrays(batch.state, fit, rows), index=index
        )

    def _get_fit_indices(self, table: Table, groups: Any) -> Integers | None:
        """Each row's fit, or -1; None means every fit for every row."""
        if groups is None:
            if self._is_grouped:
                raise ValueError(
                    "groups is missing: give each row's key, the name of the column of X that "
                    "holds it, or one key for all rows."
                )
            return None
        is_single_key = pd.api.types.is_scalar(groups) or (
            pd.api.types.is_hashable(groups) and groups in self
        )
        if is_single_key and not get_key_names(groups, table):
            codes, keys = np.zeros(table.row_count, np.int64), [groups]
        else:
            columns = make_key_table(groups, table)
            check_row_alignment({"X": table, "groups": columns})
            if columns.named and set(columns.names) == set(order := self._keys.names):
                columns = columns.select([columns.get_position(str(name)) for name in order])
            codes, distinct = encode_keys(columns)
            keys = distinct.tolist()
        fits = [self._index_by_key.get(normalize_key(key), -1) for key in keys]
        warn_unknown_keys([key for key, fit in zip(keys, fits, strict=True) if fit < 0])
        return np.array([*fits, -1], dtype=np.int64).take(codes)


def warn_unknown_keys(keys: list[Any]) -> None:
    if keys:
        warn(
            f"There is no fit for the unknown keys {format_list(keys)}, "
            "so their predictions are NaN."
        )
