"""The optimum of a fitted surface."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from modelrobust._analysis.report import Report, Section, format_table
from modelrobust._analysis.surfaces import search
from modelrobust._analysis.surfaces.objective import SurfaceObjective, check_goal
from modelrobust._analysis.surfaces.point_interval import compute_point_interval
from modelrobust._analysis.surfaces.region import FeasibleRegion
from modelrobust._inference.mean_variance import get_mean_variance_fit
from modelrobust._types import Floats
from modelrobust._warnings import warn


@dataclass(frozen=True)
class OptimumOptions:
    target_tolerance: float = 1e-6  # as a fraction of the surface's range
    target_penalty: float = 20.0  # log variance per unit of that fraction, in a search for a target


OPTIONS = OptimumOptions()


@dataclass(frozen=True, eq=False, repr=False)
class Optimum(Report):
    """The result of `optimize`.

    Attributes
    ----------
    point : pandas.Series
        The value of every variable, fixed ones included.
    value : float
        The prediction at `point`.
    interval : (float, float)
        The confidence interval for the mean at `point`.
    std : float
        The error's standard deviation at `point`.
    on_boundary : bool
        True if `point` is on the boundary of the search region: a better one may lie outside.
    supported : bool
        True if the data support the prediction at `point`.
    """

    point: pd.Series[Any]
    value: float
    interval: tuple[float, float]
    std: float
    on_boundary: bool
    supported: bool
    _level: float
    _notes: tuple[str, ...]
    _compute_point_interval: Callable[[], pd.DataFrame]

    @cached_property
    def point_interval(self) -> pd.DataFrame:
        """`lower` and `upper` for each free variable, which together cover the true optimum.

        It allows for a wrong model. An end is infinite if the optimum may lie beyond the data on
        that side, as on a ridge; on a log scale such a lower end is 0. For a target it bounds the
        points whose mean may be on target. It is computed on first use.
        """
        return self._compute_point_interval()

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the interval, not the fit that it needs."""
        interval = self.point_interval
        return vars(self) | {"_compute_point_interval": None, "point_interval": interval}

    def _build_sections(self) -> tuple[Section, ...]:
        lower, upper = self.interval
        sentences = (
            f"Prediction {self.value:.6g}, with a {100 * self._level:g}% interval of {lower:.6g} "
            f"to {upper:.6g}. Error standard deviation {self.std:.4g}.",
            *describe_location(self),
            *self._notes,
        )
        table = self.point.dropna().to_frame("point").join(self.point_interval)
        return (Section("Optimum", sentences, format_table(table, "variable")),)


def describe_location(result: Any) -> list[str]:
    """Sentences for a result's `on_boundary` and `supported`."""
    boundary = "The point is on the boundary of the search region: a better one may lie outside."
    unsupported = "The data do not support it."
    return [boundary] * result.on_boundary + [unsupported] * (not result.supported)


def optimize(
    fit: Any,
    goal: str | float,
    *,
    bounds: Any = None,
    fixed: Mapping[Any, Any] | None = None,
    constraints: Any = None,
    level: float = 0.95,
) -> Optimum:
    """Find the point where the whole fitted surface is at its maximum, its minimum or a target.

    Parameters
    ----------
    fit : fitted estimator
    goal : {"max", "min"} or float
        A number is a target. Of the points that reach it, a `DualModel` gives the one with the
        smallest error variance, and any other fit one with a small prediction variance.
    bounds : mapping of name to (lower, upper), optional
        Search this whole box; other variables keep the data's range. The default is the region
        that the data support, except where the model's variance exceeds that of a single run.
        Either way, linear equalities that all the rows satisfy, such as a mixture's, are kept.
        A boolean is 0 or 1, and so is a column of only 0 and 1 unless `bounds` names it.
    fixed : mapping of name to value, optional
        Variables that do not vary. A factor that is omitted is fixed at its first level.
    constraints : str or sequence of str, optional
        Comparisons in the formula language, such as ``["a + b <= 1", "2 <= a * b <= 5"]``.
    level : float, default 0.95
        The confidence level of the result's `interval` and `point_interval`.

    Returns
    -------
    Optimum
        With `point`, `point_interval`, `value`, `interval`, `std`, `on_boundary` and `supported`.
    """
    goal, fit = check_goal(goal), get_mean_variance_fit(fit)
    region = FeasibleRegion([fit], bounds, fixed, constraints)
    surface = SurfaceObjective(fit, region)
    region.require_feasible(surface.candidate_means)
    point = surface.find_extremum(goal) if isinstance(goal, str) else _find_target(surface, goal)

    values = region.get_values(point[None])
    row = {key: column[0] for key, column in fit.predictions(values, level).items()}
    return Optimum(
        point=region.space.decode_point(values),
        value=float(row["prediction"]),
        interval=(float(row["lower"]), float(row["upper"])),
        std=float(fit.std(values)[0]),
        on_boundary=bool(np.isnan(surface.predict_feasible(region.get_neighbours(point))).any()),
        supported=bool(row["supported"]),
        _level=level,
        _notes=region.space.describe_defaults(fixed),
        _compute_point_interval=partial(compute_point_interval, surface, goal, point, level),
    )


def _find_target(surface: SurfaceObjective, target: float) -> Floats:
    """The feasible point with the smallest variance cost among those found at `target`."""
    variance_cost, region = surface.compute_variance_cost, surface.region
    starts, scale = region.candidates, surface.scale

    def compute_error(points: Floats) -> Floats:
        return np.abs(surface.predict_feasible(points) - target) / scale

    def compute_deviation(points: Floats) -> Floats:
        return (surface.predict(points) - target) / scale

    points = search.find_local_minima(compute_error, region, starts)
    if compute_error(points[:1])[0] > OPTIONS.target_tolerance:
        is_below = compute_deviation(points[:1])[0] < 0
        best = surface.find_extremum("max" if is_below else "min", points)
        # A binary variable can skip the target, and then the extremum is not the nearest point.
        best = min(best, points[0], key=lambda point: compute_error(point[None])[0])
        if compute_error(best[None])[0] > OPTIONS.target_tolerance:
            warn(f"The fit does not reach {target:g} in the region: returning the nearest point.")
        return best
    if surface.fit.spread:
        minima = search.find_local_minima(
            lambda x: variance_cost(x) + OPTIONS.target_penalty * compute_error(x), region, starts
        )
        refined = (
            search.refine_minimum(variance_cost, region, x, compute_deviation) for x in minima
        )
        points = np.vstack([points, minima, *refined])
    points = points[compute_error(points) <= OPTIONS.target_tolerance]
    return np.asarray(points[variance_cost(points).argmin()])
