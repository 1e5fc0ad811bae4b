"""The best compromise between several responses, by Derringer and Suich's desirability."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from modelrobust._analysis.report import Report, Section, format_table
from modelrobust._analysis.surfaces import search
from modelrobust._analysis.surfaces.objective import SurfaceObjective, check_goal
from modelrobust._analysis.surfaces.optimum import describe_location
from modelrobust._analysis.surfaces.region import FeasibleRegion
from modelrobust._inference.mean_variance import get_mean_variance_fit
from modelrobust._types import Floats
from modelrobust._warnings import warn

MIN_DESIRABILITY = 1e-12  # keeps SLSQP's logarithms finite


@dataclass(frozen=True, eq=False)
class Goal:
    """One response's goal, which maps its prediction to a desirability from 0 to 1.

    Parameters
    ----------
    fit : fitted estimator
    goal : {"max", "min"} or float
        For "max" the desirability rises linearly from 0 at `lower` to 1 at `upper`, and for "min"
        it falls. A number is a target: the desirability is 1 there, and 0 at both limits.
    lower, upper : float, optional
        The default is the range of the response, without the rows that are outliers.
    weight : float, default 1
        The relative weight in the geometric mean.
    """

    fit: Any
    goal: str | float
    lower: float | None = None
    upper: float | None = None
    weight: float = 1

    def __post_init__(self) -> None:
        for name in ("lower", "upper", "weight"):
            value = getattr(self, name)
            is_finite = isinstance(value, Real) and np.isfinite(float(value))
            if not (is_finite or (value is None and name != "weight")):
                raise ValueError(f"{name} must be a finite number, not {value!r}.")
        if self.weight <= 0:
            raise ValueError(f"weight must be positive, not {self.weight!r}.")
        goal, (lower, upper) = check_goal(self.goal), self._resolve_limits()
        if not lower < upper:
            raise ValueError(f"lower must be below upper, not {lower:g} and {upper:g}.")
        if not (isinstance(goal, str) or lower < goal < upper):
            raise ValueError(
                f"The target {goal:g} must lie between lower and upper, {lower:g} and {upper:g}."
            )

    def _resolve_limits(self) -> tuple[float, float]:
        sample = get_mean_variance_fit(self.fit).inference.sample
        response = sample.response[sample.final_weights >= sample.final_weights.max() / 2]
        response = np.append(response, sample.fitted_values)
        return (
            float(response.min() if self.lower is None else self.lower),
            float(response.max() if self.upper is None else self.upper),
        )

    def _get_ramps(self) -> tuple[Floats, Floats]:
        """Where each of two lines is 0 and 1. The desirability is their minimum, clipped."""
        lower, upper = self._resolve_limits()
        if isinstance(self.goal, str):
            zero, one = (lower, upper) if self.goal == "max" else (upper, lower)
            return np.full(2, zero), np.full(2, one)
        return np.array([lower, upper]), np.full(2, float(self.goal))


@dataclass(frozen=True, eq=False, repr=False)
class Compromise(Report):
    """The result of `optimize_desirability`.

    Attributes
    ----------
    point : pandas.Series
        The value of every variable, fixed ones included.
    desirability : float
        The weighted geometric mean of the goals' desirabilities.
    predictions : pandas.Series
        Each goal's prediction at `point`, by the name of its response.
    table : pandas.DataFrame
        For each goal, `prediction`, `lower` and `upper` for the mean, `new_lower` and `new_upper`
        for a confirmation run, and `desirability`.
    on_boundary, supported : bool
        As for `optimize`; `supported` concerns all the fits.
    """

    point: pd.Series[Any]
    desirability: float
    predictions: pd.Series[float]
    table: pd.DataFrame
    on_boundary: bool
    supported: bool
    _notes: tuple[str, ...]

    def _build_sections(self) -> tuple[Section, ...]:
        sentences = f"Desirability {self.desirability:.4g}.", *describe_location(self)
        sentences += self._notes
        return (
            Section(
                "Compromise",
                sentences,
                format_table(self.point.dropna().to_frame("point"), "variable"),
            ),
            Section("Responses", table=format_table(self.table, "response")),
        )


def optimize_desirability(
    goals: Iterable[Goal],
    *,
    bounds: Any = None,
    fixed: Mapping[Any, Any] | None = None,
    constraints: Any = None,
    level: float = 0.95,
) -> Compromise:
    """Find the point with the highest weighted geometric mean of several desirabilities.

    Parameters
    ----------
    goals : sequence of Goal
        Their fits may differ in rows and variables, which are matched by name.
    bounds, fixed, constraints
        As in `optimize`. Without `bounds`, every fit's data must support the point.
    level : float, default 0.95
        The confidence level of the intervals in the result's `table`.

    Returns
    -------
    Compromise
        With `point`, `desirability`, `predictions`, `table`, `on_boundary` and `supported`.
    """
    goals = list(goals) if isinstance(goals, Iterable) else [goals]
    if not (goals and all(isinstance(goal, Goal) for goal in goals)):
        raise TypeError('goals must be one or more Goal objects, such as [Goal(fit, "max")].')
    fits = [get_mean_variance_fit(goal.fit) for goal in goals]
    region = FeasibleRegion(fits, bounds, fixed, constraints)
    objective = DesirabilityObjective(goals, [SurfaceObjective(fit, region) for fit in fits])
    region.require_feasible(objective.compute_cost(region.candidates))
    point = search.find_minimum(
        objective.compute_cost, objective.refine_point, region, region.candidates
    )[None]

    names = pd.Series([fit.mean.response_name for fit in fits])
    labels = names.where(~names.duplicated(keep=False), names + "[" + names.index.astype(str) + "]")
    rows = [each.fit.predictions(each.get_values(point), level) for each in objective.surfaces]
    frame = pd.concat(map(pd.DataFrame, rows)).set_axis(labels.tolist())
    table = frame[["prediction", "lower", "upper", "new_lower", "new_upper"]].assign(
        desirability=objective.compute_ramps(point).min(axis=2)[0].clip(0, 1)
    )
    if unmet := table.index[table["desirability"] == 0].tolist():
        warn(
            "No point in the region is acceptable for every goal: returning the nearest one, "
            f"which fails for {', '.join(unmet)}. Widen lower and upper."
        )
    return Compromise(
        point=region.space.decode_point(region.get_values(point)),
        desirability=float(np.prod(table["desirability"].to_numpy() ** objective.weights)),
        predictions=table["prediction"],
        table=table,
        on_boundary=bool(np.isnan(objective.compute_cost(region.get_neighbours(point[0]))).any()),
        supported=bool(frame["supported"].all()),
        _notes=region.space.describe_defaults(fixed),
    )


class DesirabilityObjective:
    """The overall desirability of the points of a region."""

    def __init__(self, goals: list[Goal], surfaces: list[SurfaceObjective]) -> None:
        self.surfaces, self.region = surfaces, surfaces[0].region
        self.weights = np.array([float(goal.weight) for goal in goals])
        self.weights /= self.weights.sum()
        self._zeros, self._ones = np.array([goal._get_ramps() for goal in goals]).swapaxes(0, 1)

    def compute_ramps(self, points: Floats) -> Floats:
        """Each goal's two lines, (m, goals, 2)."""
        means = np.column_stack([surface.predict(points) for surface in self.surfaces])
        return np.asarray((means[:, :, None] - self._zeros) / (self._ones - self._zeros))

    def compute_cost(self, points: Floats) -> Floats:
        """Minus the desirability; where that is 0, the distance from the acceptable values."""
        inside, costs = self.region.contains(points), np.full(len(points), np.nan)
        ramps = self.compute_ramps(points[inside]).min(axis=2)
        distances = np.log1p(np.maximum(-ramps, 0) @ self.weights)
        costs[inside] = distances - np.prod(ramps.clip(0, 1) ** self.weights, axis=1)
        return costs

    def refine_point(self, point: Floats) -> Floats:
        """Run SLSQP without the kinks: each desirability is a variable, below its goal's lines."""
        d = len(point)

        def compute_log_cost(x: Floats) -> Floats:
            return np.asarray(-np.log(x[:, d:].clip(MIN_DESIRABILITY)) @ self.weights)

        def compute_excess(x: Floats) -> Floats:
            return (x[:, d:, None] - self.compute_ramps(x[:, :d])).reshape(len(x), -1)

        start = np.append(point, self.compute_ramps(point[None])[0].min(axis=1).clip(1e-3, 1))
        return search.refine_minimum(
            compute_log_cost, self.region, start, inequality=compute_excess
        )
