"""What a plot shows of a fit: a slice through its variables, and a subsample of its rows."""

import math
import textwrap
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from modelrobust._analysis.diagnostics.residuals import find_outliers
from modelrobust._analysis.effects.sensitivity import compute_effect_fractions
from modelrobust._analysis.equalities import find_mixture_names
from modelrobust._analysis.local_smoother import get_length_scale
from modelrobust._analysis.log_scale import find_log_scale_fits
from modelrobust._analysis.space import VariableSpace
from modelrobust._inference.mean_variance import get_mean_variance_fit
from modelrobust._inference.sample import select_spread_indices
from modelrobust._results.family import Family
from modelrobust._types import Flags, Floats, Integers
from modelrobust.plot._axes import OPTIONS, set_log_axis

SUM_TOLERANCE = 0.02  # relative; it admits a mixture's parts that were rounded to two digits


def _shift_on_link_scale(family: Family, y: Floats, fitted: Floats, means: Floats) -> Floats:
    """Move `y` as `fitted` moves to `means`. On the link scale it stays within its range."""
    shifts = family.apply_link(means) - family.apply_link(fitted)
    shifted = family.apply_inverse_link(family.apply_link(y) + shifts)
    return np.where((y == 0) | (y == family.upper_limit), y, shifted)


class FitView:
    """Variables that are not drawn are at `fixed`, or else at their median or first level.

    The parts of a mixture that are neither drawn nor fixed share the remainder of its sum.
    """

    def __init__(self, estimator: Any, fixed: Any = None, max_rows: int = OPTIONS.max_rows) -> None:
        self.max_rows = max_rows
        self.fit = get_mean_variance_fit(estimator)
        self.sample = self.fit.inference.sample
        self.response_name = self.fit.mean.response_name
        self.space = VariableSpace(self.fit)
        self.fixed = self.space.resolve_fixed(fixed)
        self._given_names = set(self.space.encode_fixed(fixed))

    @cached_property
    def outlier_test(self) -> tuple[Floats, Flags, float]:
        return find_outliers(self.fit.inference)

    @cached_property
    def rows(self) -> Integers:
        """The indices, among the used rows, of those to draw."""
        if self.sample.count <= self.max_rows:
            return np.arange(self.sample.count)
        extreme = np.argpartition(-np.abs(self.outlier_test[0]), OPTIONS.extreme_rows)
        subsample = select_spread_indices(self.sample.count, self.max_rows)
        return np.union1d(subsample, extreme[: OPTIONS.extreme_rows])

    @cached_property
    def is_outlier(self) -> Flags:
        return self.outlier_test[1][self.rows]

    @cached_property
    def free_names(self) -> list[str]:
        """The variables that may be drawn, in the order of the data."""
        return self.space.get_free_names(self.fixed)

    @cached_property
    def ranked_names(self) -> list[str]:
        """`free_names`, in descending order of their effect on the mean."""
        names = [name for name in self.free_names if name in self.fit.mean.design.names]
        ranked = list(compute_effect_fractions(self.sample, self.fit.predict, names))
        return ranked + [name for name in self.free_names if name not in ranked]

    @cached_property
    def centre(self) -> dict[str, float]:
        medians = {key: float(np.median(self.get_data(key))) for key in self.free_names}
        centre = medians | {key: float(round(medians[key])) for key in self.binary_names}
        centre |= self.fixed
        return centre | {key: float(x) for key, x in self._share_remainder(centre, ()).items()}

    @cached_property
    def binary_names(self) -> list[str]:
        return self.space.find_binary_names(self.free_names, None)

    @cached_property
    def mixture_names(self) -> list[str]:
        return find_mixture_names(self.fit)

    @cached_property
    def mixture_sum(self) -> float:
        return float(np.median(sum(map(self.get_data, self.mixture_names))))

    def find_dependent_parts(self, drawn: Collection[str]) -> list[str]:
        """The mixture's parts that are neither drawn nor fixed."""
        return [name for name in self.mixture_names if name not in {*drawn, *self.fixed}]

    def _compute_remainder(self, values: dict[str, Any], parts: list[str]) -> Any:
        """The mixture's sum, less the minima of `parts` and the values of its other parts."""
        return self.mixture_sum - sum(
            self.space.ranges[name][0] if name in parts else values[name]
            for name in self.mixture_names
        )

    def _share_remainder(self, values: dict[str, Any], drawn: Collection[str]) -> dict[str, Any]:
        """The dependent parts' values. Above their minima they are in the ratio of their means."""
        if not (parts := self.find_dependent_parts(drawn)):
            return {}
        remainder = np.maximum(self._compute_remainder(values, parts), 0)
        minima = {name: self.space.ranges[name][0] for name in parts}
        excess = {x: self.space.get_training_values(x).mean() - minima[x] for x in parts}
        return {x: minima[x] + remainder * excess[x] / sum(excess.values()) for x in parts}

    def select_names(
        self, variables: Any, limit: int, prefers_continuous: bool = False
    ) -> list[str]:
        """The user's `variables`, or else the `limit` with the largest effects."""
        if variables is None:
            names = self.free_names
            if prefers_continuous:
                names = [name for name in names if name not in self.binary_names] or names
            if len(names) > limit:
                names = [name for name in self.ranked_names if name in names][:limit]
            return [name for name in self.free_names if name in names]
        given = [variables] if np.ndim(variables) == 0 else variables
        names = [self.space.get_variable(name, "variables").name for name in given]
        if not 0 < len(set(names)) == len(names) <= limit or set(names) & set(self.fixed):
            raise ValueError(
                f"variables must name up to {limit} different variables that vary, and none that "
                "is a factor or in fixed."
            )
        return names

    def get_data(self, name: str) -> Floats:
        return self.space.get_training_values(name)[self.rows]

    def make_grid(self, name: str, count: int | None = None) -> Floats:
        """A regular grid over a variable's range; by default enough to resolve the smooth."""
        required = OPTIONS.points_per_length_scale / get_length_scale(self.fit.mean, name)
        count = count or int(np.clip(required, *OPTIONS.curve_points))
        lower, upper = self.space.ranges[name]
        if name in self.mixture_names and self._given_names.intersection(self.mixture_names):
            remainder = self._compute_remainder(self.fixed, self.find_dependent_parts(()))
            if not remainder > 0:
                raise ValueError(
                    f"The parts in fixed use up the sum of the mixture, so {name!r} cannot vary."
                )
            upper = min(upper, lower + remainder)
        return np.linspace(lower, upper, count)

    def has_log_axis(self, name: str) -> bool:
        lower, upper = self.space.ranges[name]
        return upper > lower >= 0 and bool(find_log_scale_fits(self.fit.mean, name)[0])

    def make_curve_grid(self, name: str) -> Floats:
        """The points of a curve, equally spaced on its axis."""
        is_binary = self.space.is_binary(name)
        grid = self.make_grid(name, 2 if is_binary else None)
        if is_binary or not self.has_log_axis(name):
            return grid
        x = self.space.get_training_values(name)
        positive = np.geomspace(x[x > 0].min(), grid[-1], len(grid))
        if grid[0] > 0:
            return positive
        return np.concatenate([[0], positive[0] * np.geomspace(1e-3, 1, 40)[:-1], positive])

    def set_axis_scale(self, ax: Any, name: str) -> None:
        if self.has_log_axis(name):
            set_log_axis(ax, self.space.get_training_values(name))

    def find_level_factor(self) -> str | None:
        """The first factor of the mean that is not in `fixed` and has few enough levels."""
        names = [
            variable.name
            for variable in self.fit.mean.design.variables
            if variable.is_factor
            and 1 < len(variable.levels) - len(variable.absent) <= OPTIONS.max_levels
        ]
        return next((name for name in names if name not in self._given_names), None)

    def decode(self, name: str, numbers: Any) -> Any:
        """Encoded values as matplotlib should show them: dates as dates, durations in seconds."""
        variable = self.space.variables[name]
        if variable.kind != "time":
            return numbers
        return variable.decode(numbers).tz_localize(None).to_numpy()

    def make_slice(self, varying: dict[str, Floats]) -> dict[str, Floats]:
        """Every variable's values: those in `varying`, and the others at the centre."""
        count = len(next(iter(varying.values())))
        values = {name: np.full(count, value) for name, value in self.centre.items()} | varying
        return values | self._share_remainder(values, varying)

    def compute_partial_residuals(self, names: Sequence[str]) -> Floats:
        """The fit at the drawn rows' projections onto the slice, plus their residuals.

        It is NaN for a row whose drawn parts, with the fixed ones, exceed a mixture's sum.
        """
        values = self.make_slice({name: self.get_data(name) for name in names})
        sample, means = self.sample, self.fit.predict(values)
        if self._given_names.intersection(self.mixture_names):
            remainder = self._compute_remainder(values, self.find_dependent_parts(names))
            means = np.where(remainder < -SUM_TOLERANCE * abs(self.mixture_sum), np.nan, means)
        if not (family := sample.family):
            return means + sample.residuals[self.rows]
        y, fitted = sample.response[self.rows], sample.fitted_values[self.rows]
        return _shift_on_link_scale(family, y, fitted, means)

    @cached_property
    def has_binary_response(self) -> bool:
        is_binomial = self.sample.family == Family.BINOMIAL
        return is_binomial and bool(np.isin(self.sample.response, (0, 1)).all())

    def compute_proportions(self, name: str, level: dict[str, float]) -> tuple[Floats, Floats]:
        """The values of `name` and the partial residuals of pooled 0/1 rows, at a factor's `level`.

        Rows are pooled by value, or into bins of equal count if the values are many.
        """
        sample, family = self.sample, self.sample.family
        values = {key: self.space.get_training_values(key) for key in (name, *level)}
        rows = np.ones(sample.count, bool)
        for factor, code in level.items():
            rows &= values[factor] == code
        x, weights = values[name][rows], sample.weights[rows]
        if len(edges := np.unique(x)) > OPTIONS.max_proportions:
            bin_count = min(OPTIONS.max_proportions, math.isqrt(len(x)))
            edges = np.quantile(x, np.arange(bin_count) / bin_count)
        bins = np.unique(np.digitize(x, edges), return_inverse=True)[1]
        on_slice = self.fit.predict(self.make_slice({key: values[key][rows] for key in values}))
        x, y, fitted, on_slice = (
            np.bincount(bins, weights * column) / np.bincount(bins, weights)
            for column in (x, sample.response[rows], sample.fitted_values[rows], on_slice)
        )
        return x, _shift_on_link_scale(family, y, fitted, on_slice)

    def describe_slice(self, drawn: Sequence[str], centre: dict[str, float] | None = None) -> str:
        """The values of the variables that are not drawn; `centre` overrides some of them."""
        values = self.centre | (centre or {})
        is_mixed = set(drawn) & set(self.mixture_names)
        dependent = self.find_dependent_parts([*drawn, *(centre or ())]) if is_mixed else []
        omitted = {*drawn, *dependent}
        point = self.space.decode_point({key: values[key] for key in values if key not in omitted})
        parts = [
            f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={value}"
            for name, value in point.dropna().items()
        ]
        if dependent:
            parts.append(f"remainder: {' + '.join(dependent)}")
        if point.isna().any():  # a random effect at a new level
            parts.insert(0, "population mean")
        return textwrap.fill(", ".join(parts), 44, max_lines=3, placeholder=" …")
