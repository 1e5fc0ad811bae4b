"""The `monotone` constraint: each curve along the variable is replaced by its isotonic regression.

That projection equals the curve, or is constant. So with G its values at the nodes of a grid, the
prediction between nodes k and k + 1 is the unconstrained one clamped to [G_k, G_k+1].
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
lazy from scipy.optimize import isotonic_regression

from modelrobust import _core
from modelrobust._formula.encoder import FeatureEncoder
from modelrobust._results.arrays import BatchFitArrays
from modelrobust._results.grids import list_used_rows, make_grids
from modelrobust._specification.spec import Spec
from modelrobust._types import Flags, Floats, Integers

MIN_CELLS = 64
MAX_BATCH_NODES = 2**20  # limits memory when each row has its own curve
EMPTY_NODE_WEIGHT = 1e-3  # a node's weight is this plus the number of training rows nearest to it
OUTER_STEPS = 4.0 ** np.arange(-3, 11)  # of the nodes beyond the data, in units of the range
ZERO_STEPS = np.append(4.0 ** -np.arange(1, 14), 0)  # of those below a positive minimum

# Maps the variables' numbers (variables, m), each row's fit and a thread count to predictions.
type Predictor = Callable[[Floats, Integers, int], Floats]


class MonotoneFits(_core.Fits):
    """The core's fits, with the change that the constraints make added to the smooth part."""

    def __init__(self, spec: Spec, state: BatchFitArrays, design: FeatureEncoder) -> None:
        super().__init__(spec, state)
        self._spec, self._state, self._variable_count = spec, state, len(design.variables)
        unconstrained = _core.Fits(spec, state)  # a reference to self would be a cycle

        def predict_sum(numbers: Floats, fits: Integers, threads: int) -> Floats:
            columns = design.expand(list(numbers))
            return np.asarray(np.add(*unconstrained.predict(columns, fits, threads)[:2]))

        # A projection preserves order, so it keeps the constraints of the earlier ones.
        self._projections: list[Projection] = []
        for column, sign in spec.monotone:
            source = self._projections[-1].predict if self._projections else predict_sum
            self._projections.append(Projection(spec, state, column, sign, source))
        self.predict_unconstrained = predict_sum

    @cached_property
    def _unconstrained_fits(self) -> _core.Fits:
        """The fits with their own residuals: `state.fitted` includes the constraints' misfit."""
        state, fitted = self._state, self._state.fitted.copy()
        fits, rows = list_used_rows(state)
        numbers = state.columns[: self._variable_count, rows]
        fitted[0 if state.groups.size else fits, rows] = self.predict_unconstrained(
            numbers, fits, 1
        )
        return _core.Fits(self._spec, replace(state, fitted=fitted))

    def compute_covariance_root(self, threads: int, /) -> Floats:
        return self._unconstrained_fits.compute_covariance_root(threads)

    def compute_params_df(self, threads: int, /) -> Floats:
        return self._unconstrained_fits.compute_params_df(threads)

    def predict(
        self, columns: Sequence[Floats], fits: Integers | None, threads: int, /
    ) -> tuple[Floats, Floats, Flags]:
        parts = super().predict(columns, fits, threads)
        self._constrain_parts(parts, columns, fits, threads)
        return parts

    def predict_intervals(
        self, columns: Sequence[Floats], fits: Integers | None, level: float, threads: int, /
    ) -> Any:
        result = super().predict_intervals(columns, fits, level, threads)
        self._constrain_parts(result[0], columns, fits, threads)
        return result

    def _constrain_parts(
        self, parts: Any, columns: Sequence[Floats], fits: Integers | None, threads: int
    ) -> None:
        model_part, smooth_part = parts[:2]
        rows = np.flatnonzero(np.isfinite(model_part + smooth_part))
        numbers = np.array([column[rows] for column in columns[: self._variable_count]])
        fits = np.zeros(len(rows), np.int64) if fits is None else fits[rows]
        values = original = model_part[rows] + smooth_part[rows]
        for projection in self._projections:
            values = projection.apply(values, numbers, fits, threads)
        smooth_part[rows] += values - original


class Projection:
    """Makes `source` increasing (sign 1) or decreasing (sign -1) in one column."""

    def __init__(
        self, spec: Spec, state: BatchFitArrays, column: int, sign: int, source: Predictor
    ) -> None:
        self._column, self._sign, self._source = column, sign, source
        self._grids = make_grids(spec, state, column, MIN_CELLS)
        # These smooths have kinks or jumps inside any cell, so their nodes are interpolated.
        self._is_rough = spec.span is not None or spec.kernel != "gaussian"
        self._cached_tables: dict[int, tuple[Integers, Floats, Floats]] = {}  # by cell count

        node_counts = self._grids.cell_counts + 1
        self._weight_offsets = np.cumsum(node_counts) - node_counts
        fits, rows = list_used_rows(state)
        fits, rows = (array[node_counts[fits] > 1] for array in (fits, rows))
        nearest = self._grids.find_nearest_nodes(fits, state.columns[column, rows])
        row_counts = np.bincount(self._weight_offsets[fits] + nearest, minlength=node_counts.sum())
        self._weights = row_counts + EMPTY_NODE_WEIGHT

    def predict(self, numbers: Floats, fits: Integers, threads: int) -> Floats:
        return self.apply(self._source(numbers, fits, threads), numbers, fits, threads)

    def apply(self, values: Floats, numbers: Floats, fits: Integers, threads: int) -> Floats:
        """The projection at each row, given the source's `values` there."""
        result, cell_counts = values.copy(), self._grids.cell_counts[fits]
        for cell_count in set(pd.unique(cell_counts).tolist()) - {0}:
            rows = np.flatnonzero(cell_counts == cell_count)
            if len(numbers) == 1:
                all_fits, *table = self._get_cached_table(cell_count, threads)
                curve_ids = np.searchsorted(all_fits, fits[rows])
                result[rows] = self._clamp(values[rows], numbers[0, rows], curve_ids, *table)
                continue
            keys = np.vstack([fits[rows], np.delete(numbers[:, rows], self._column, axis=0)])
            order = np.lexsort(keys)
            rows, keys = rows[order], keys[:, order]
            is_first = np.append(True, (keys[:, 1:] != keys[:, :-1]).any(axis=0))
            starts = np.flatnonzero(is_first)[:: max(MAX_BATCH_NODES // cell_count, 1)]
            for begin, end in zip(starts, [*starts[1:], len(rows)], strict=True):
                batch, is_new = rows[begin:end], is_first[begin:end]
                first = batch[is_new]
                x, curve_ids = numbers[self._column, batch], np.cumsum(is_new) - 1
                is_beyond = (x < self._grids.lower[fits[batch]]) | (
                    x > self._grids.upper[fits[batch]]
                )
                table = list(
                    self._tabulate(
                        numbers[:, first], fits[first], cell_count, threads, is_beyond.any()
                    )
                )
                result[batch] = self._clamp(values[batch], x, curve_ids, *table)
        return result

    def _get_cached_table(self, cell_count: int, threads: int) -> tuple[Integers, Floats, Floats]:
        """With one variable each fit has one curve. Returns the fits, and their `_tabulate`."""
        if cell_count not in self._cached_tables:
            fits = np.flatnonzero(self._grids.cell_counts == cell_count)
            table = self._tabulate(np.empty((1, len(fits))), fits, cell_count, threads, True)
            self._cached_tables[cell_count] = fits, *table
        return self._cached_tables[cell_count]

    def _tabulate(
        self, numbers: Floats, fits: Integers, cell_count: int, threads: int, has_outer_nodes: bool
    ) -> tuple[Floats, Floats]:
        """Each curve's nodes, and the sign times its projection there: both (curves, nodes)."""
        inner = self._grids.make_nodes(fits, cell_count)
        lower, upper = inner[:, :1], inner[:, -1:]
        step_count = None if has_outer_nodes else 1  # one, so that `upper` starts a cell
        steps = (upper - lower) * OUTER_STEPS[:step_count]
        near_zero = np.minimum(lower * ZERO_STEPS[:step_count], lower)
        below = np.sort(np.hstack([lower - steps, near_zero]))
        nodes = np.hstack([below, inner, upper + steps])
        points = np.repeat(numbers, nodes.shape[1], axis=1)
        points[self._column] = nodes.ravel()
        values = self._source(points, np.repeat(fits, nodes.shape[1]), threads)
        values = self._sign * np.where(np.isfinite(values), values, np.nan).reshape(nodes.shape)

        first, last = below.shape[1], below.shape[1] + cell_count
        for curve in np.flatnonzero((np.diff(values[:, first : last + 1]) < 0).any(axis=1)):
            y, offset = values[curve, first : last + 1], self._weight_offsets[fits[curve]]
            is_defined, weights = ~np.isnan(y), self._weights[offset : offset + len(y)]
            y[is_defined] = isotonic_regression(y[is_defined], weights=weights[is_defined]).x
        # Beyond the data the curve is followed only where it keeps the direction.
        values[:, first:] = np.fmax.accumulate(values[:, first:], axis=1)
        values[:, first::-1] = np.fmin.accumulate(values[:, first::-1], axis=1)
        return nodes, values

    def _clamp(
        self, values: Floats, x: Floats, curve_ids: Integers, nodes: Floats, projected: Floats
    ) -> Floats:
        left, right = np.zeros(len(x), np.int64), np.full(len(x), nodes.shape[1] - 1)
        for _ in range(nodes.shape[1].bit_length()):
            middle = (left + right) // 2
            is_beyond = (nodes[curve_ids, middle] <= x) | (middle == left)
            left, right = np.where(is_beyond, middle, left), np.where(is_beyond, right, middle)
        low, high = projected[curve_ids, left], projected[curve_ids, right]
        values = self._sign * values
        if self._is_rough:
            a, b = nodes[curve_ids, left], nodes[curve_ids, right]
            values = low + (high - low) * (x - a) / (b - a)
        return self._sign * np.clip(values, low, high)
