"""A fit as an intercept, a term per variable and a remainder, from its predictions alone.

With f the prediction and a the anchor, a central training row, the term of variable k is

    t_k(x) = f(a with variable k at x) - f(a) + c_k(x) - m_k.

The correction c_k turns that slice into the partial dependence over the background rows. It is
tabulated at knots and interpolated, and is constant for an additive fit, whose terms are therefore
exact. m_k centres the term over the training rows. Nothing depends on the order of the rows.
"""

import weakref
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from modelrobust._analysis.effects.options import OPTIONS
from modelrobust._inference.mean_variance import evaluate
from modelrobust._inference.sample import Sample
from modelrobust._results.family import get_family
from modelrobust._results.fit_result import FitResult
from modelrobust._types import Floats, Integers


class Decomposition:
    """Get it from `get_decomposition`. Sets of rows are arrays of shape (variables, rows)."""

    part_indices: tuple[int, ...] = ()  # the variables whose sum every point keeps
    random_indices: tuple[int, ...] = ()  # the grouping variables that are left out

    def __init__(self, fitted: FitResult) -> None:
        self.fitted, self.variables = fitted, fitted.design.variables
        columns = Sample(fitted).columns[: len(self.variables)]
        self.sorted_columns = [np.sort(column) for column in columns]
        order = _sort_rows(columns, fitted.design.names)
        rows = order[select_midpoints(len(order), OPTIONS.sample_rows)]
        self.sample = np.array([column[rows] for column in columns])
        self.anchor = self._select_anchor()
        self.knots = [self._select_knots(index) for index in range(len(columns))]
        self._tabulate_dependence()

        # The terms are evaluated at the sample's values, and interpolated at other training rows.
        nodes = [np.union1d(*pair) for pair in zip(self.knots, self.sample, strict=True)]
        self._means = np.zeros(len(columns))
        curves = list(zip(nodes, self.evaluate_terms(nodes), strict=True))
        self._means = np.array(
            [np.interp(x, *xy).mean() for x, xy in zip(self.sorted_columns, curves, strict=True)]
        )
        terms = np.array([np.interp(x, *xy) for x, xy in zip(self.sample, curves, strict=True)])
        self.sample_terms = terms - self._means[:, None]
        self.sample_predictions = self.predict_rows(self.sample)
        self._remainder = self.sample_predictions - self.sample_terms.sum(axis=0)
        self.intercept = float(self._remainder.mean())

    @cached_property
    def variances(self) -> Floats:
        """The variance of each term, then of the remainder; 0 where it is rounding error."""
        deviations = np.append(self.sample_terms.std(axis=1), self._remainder.std())
        deviations[deviations <= Sample(self.fitted).resolution] = 0.0
        return np.asarray(deviations**2, np.float64)

    @property
    def fractions(self) -> Floats:
        """`variances` over their sum."""
        return np.asarray(self.variances / (self.variances.sum() or 1.0))

    @property
    def min_variance(self) -> float:
        """The smallest variance that is reported. Terms that cancel must not hide the others."""
        total = min(self.variances.sum(), self.sample_predictions.var())
        fraction = min(OPTIONS.min_fraction, OPTIONS.min_relative_fraction / len(self.variables))
        return fraction * float(total)

    def rank_variables(self) -> list[int]:
        """The variables' indices, in descending order of their terms' variances."""
        order = np.argsort(-self.variances[:-1], kind="stable")
        return [int(index) for index in order if index not in self.random_indices]

    def predict_rows(self, rows: Floats) -> Floats:
        """The predictions on the link scale; NaN where a term of the formula is undefined."""
        values = dict(zip(self.fitted.design.names, rows, strict=True))
        prediction = get_family(self.fitted).apply_link(evaluate(self.fitted, values)[0])
        return np.where(np.isfinite(prediction), prediction, np.nan)

    def substitute_values(self, points: Floats, indices: Integers, values: Floats) -> None:
        """For each i, set variable `indices[i]` of row i of `points` to `values[i]`, in place."""
        points[indices, np.arange(len(values))] = values

    def predict_substituted(
        self, base: Floats, rows: Integers, indices: Integers, values: Floats
    ) -> Floats:
        """For each i, predict row `rows[i]` of `base` with variable `indices[i]` at `values[i]`."""
        prediction = np.empty(len(values))
        step = max(OPTIONS.chunk_size // len(self.fitted.design.column_names), 1)
        for start in range(0, len(values), step):
            chunk = slice(start, start + step)
            points = base.take(rows[chunk], axis=1)
            self.substitute_values(points, indices[chunk], values[chunk])
            prediction[chunk] = self.predict_rows(points)
        return prediction

    def evaluate_terms(self, values: Sequence[Floats]) -> list[Floats]:
        """Each variable's term at its own array of `values`, which may be empty."""
        terms = []
        for index, change in enumerate(self._compute_changes(self.anchor, values)):
            x, knots = values[index], self.knots[index]
            term = change[:, 0] + np.interp(x, knots, self._corrections[index])
            if (undefined := np.isnan(term)).any():  # as log(a - b) can be at the anchor's b
                term[undefined] = np.interp(x[undefined], knots, self._dependence[index])
            terms.append(term - self._means[index])
        return terms

    def _compute_changes(self, base: Floats, values: Sequence[Floats]) -> list[Floats]:
        """For each variable, the change in the prediction by value (axis 0) and row of `base`."""
        counts, row_count = [len(each) for each in values], base.shape[1]
        prediction = self.predict_substituted(
            base,
            np.tile(np.arange(row_count), sum(counts)),
            np.repeat(np.arange(len(values)), np.multiply(counts, row_count)),
            np.repeat(np.concatenate(values), row_count),
        )
        changes = prediction.reshape(-1, row_count) - self.predict_rows(base)
        return np.split(changes, np.cumsum(counts)[:-1])

    def _tabulate_dependence(self) -> None:
        """Tabulate the partial dependence, and its difference from the anchor's slice."""
        self._dependence: list[Floats] = []
        self._corrections: list[Floats] = []
        base = np.hstack([self.anchor, self._select_background()])
        for changes in self._compute_changes(base, self.knots):
            is_defined = ~np.isnan(changes[:, 1:])
            dependence = np.nansum(changes[:, 1:], axis=1) / is_defined.sum(axis=1).clip(min=1)
            self._dependence.append(dependence)
            self._corrections.append(dependence - changes[:, 0])

    def _select_anchor(self) -> Floats:
        """The sample row nearest to the numeric variables' medians, in ranks."""
        distances = np.zeros(self.sample.shape[1], np.int64)
        for variable, column, x in zip(
            self.variables, self.sorted_columns, self.sample, strict=True
        ):
            below, through = column.searchsorted(x), column.searchsorted(x, side="right")
            if variable.is_factor:  # the most frequent level is the most central
                distances += (len(column) - (through - below)) ** 2
            else:
                distances += (below + through - len(column)) ** 2
        return self.sample[:, [distances.argmin()]]

    def _select_knots(self, index: int) -> Floats:
        """Every level of a factor; otherwise quantiles, and equal steps for sparse tails."""
        column = self.sorted_columns[index]
        distinct = column[np.append(True, column[1:] > column[:-1])]
        if self.variables[index].is_factor or len(distinct) <= 2:
            return np.asarray(distinct)
        if len(distinct) <= OPTIONS.knot_count:  # subdivide, or the term has a kink at each value
            parts = min(OPTIONS.max_subdivisions, -(-OPTIONS.knot_count // len(distinct)))
            inner = np.linspace(distinct[:-1], distinct[1:], parts, endpoint=False)
            return np.union1d(inner, distinct)
        quantiles = column[np.linspace(0, len(column) - 1, OPTIONS.knot_count).astype(np.int64)]
        steps = np.linspace(column[0], column[-1], OPTIONS.knot_count // 4, endpoint=False)
        is_sparse = np.diff(quantiles.searchsorted(steps), append=-1) == 0
        return np.union1d(quantiles, distinct[distinct.searchsorted(steps[is_sparse])])

    def _select_background(self) -> Floats:
        """Sample rows, each value replaced by the quantile of its rank to balance the margins."""
        if len(self.variables) == 1:
            return self.anchor
        rows_in_budget = OPTIONS.background_predictions // sum(map(len, self.knots))
        count = int(np.clip(rows_in_budget, *OPTIONS.background_rows))
        rows = self.sample[:, select_midpoints(self.sample.shape[1], count)]
        for values, column in zip(rows, self.sorted_columns, strict=True):
            values[np.argsort(values, kind="stable")] = column[select_midpoints(len(column), count)]
        return rows


def select_midpoints(count: int, max_count: int) -> Integers:
    """The middle index of each of up to `max_count` equal parts of `range(count)`."""
    part_count = min(count, max_count)
    return (2 * np.arange(part_count) + 1) * count // (2 * part_count)


def _sort_rows(columns: list[Floats], names: Sequence[str]) -> Integers:
    """Order the rows by a projection that ignores units and the order of rows and columns."""
    key = np.zeros(len(columns[0]))
    for rank, index in enumerate(np.argsort(names)):
        column = columns[index]
        key += (column - column.min()) * (np.cos(rank + 1.0) / (np.ptp(column) or 1.0))
    return np.argsort(key)


def get_decomposition(fitted: FitResult) -> Decomposition:
    """The fit's cached `Decomposition`. It is valid while the fit lives."""
    if "decomposition" not in vars(fitted):
        vars(fitted)["decomposition"] = Decomposition(weakref.proxy(fitted))  # no cycle to collect
    decomposition: Decomposition = vars(fitted)["decomposition"]
    return decomposition


def get_term_labels(names: Sequence[str]) -> list[str]:
    """The columns of `predict_terms`. A variable with a reserved name gains underscores."""
    labels = ["intercept", *names, "interaction"]
    for index, name in enumerate(names, start=1):
        if name in ("intercept", "interaction"):
            while name in labels:
                name += "_"
            labels[index] = name
    return labels


def compute_terms(fitted: FitResult, numbers: Sequence[Floats]) -> Floats:
    """The table of `predict_terms`, from each variable's numbers; NaN where the prediction is."""
    prediction = get_family(fitted).apply_link(fitted.predict(fitted.design.expand(numbers), None))
    decomposition, is_known = get_decomposition(fitted), ~np.isnan(prediction)
    distinct = [np.unique(each[is_known], return_inverse=True) for each in numbers]
    curves = decomposition.evaluate_terms([values for values, _ in distinct])
    table = np.full((len(numbers) + 2, len(prediction)), np.nan)
    table[0, is_known] = decomposition.intercept
    for column, curve, (_, inverse) in zip(table[1:-1], curves, distinct, strict=True):
        column[is_known] = curve[inverse]
    table[-1] = prediction - table[:-1].sum(axis=0)
    return table.T
