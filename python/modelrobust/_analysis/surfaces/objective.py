"""A fitted surface as a function of the points of a region, and its extrema."""

from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from modelrobust._analysis.surfaces import search
from modelrobust._analysis.surfaces.region import FeasibleRegion
from modelrobust._inference.mean_variance import MeanVarianceFit, evaluate
from modelrobust._types import Floats


def check_goal(goal: Any) -> str | float:
    """Return "max", "min" or a target."""
    if isinstance(goal, str) and goal in ("max", "min"):
        return goal
    if isinstance(goal, Real) and not isinstance(goal, bool) and np.isfinite(float(goal)):
        return float(goal)
    raise ValueError(f'goal must be "max", "min" or a finite number, not {goal!r}.')


class SurfaceObjective:
    """One of a region's fits."""

    def __init__(self, fit: MeanVarianceFit, region: FeasibleRegion) -> None:
        self.fit, self.region = fit, region

    def get_values(self, points: Floats) -> dict[str, Floats]:
        return self.region.space.recode_values(self.region.get_values(points), self.fit)

    def predict(self, points: Floats) -> Floats:
        return self.fit.predict(self.get_values(points))

    def predict_feasible(self, points: Floats) -> Floats:
        """The prediction, or NaN outside the region or where its smooth is clamped."""
        means, inside = np.full(len(points), np.nan), self.region.contains(points)
        mean, is_reached = evaluate(self.fit.mean, self.get_values(points[inside]))
        means[inside] = np.where(is_reached | (not self.region.requires_support), mean, np.nan)
        return means

    def compute_variance_cost(self, points: Floats) -> Floats:
        """The error's log variance for a dual model, and otherwise the prediction's variance."""
        values = self.get_values(points)
        if self.fit.spread:
            return self.fit.spread.log_variance(values)
        return self.fit.inference.compute_relative_variance(
            self.fit.mean.design.encode_values(values)
        )

    @cached_property
    def candidate_means(self) -> Floats:
        return self.predict_feasible(self.region.candidates)

    @cached_property
    def scale(self) -> float:
        """The range of the prediction over the region."""
        means = self.candidate_means
        return float(max(np.nanmax(means) - np.nanmin(means), self.fit.inference.sample.resolution))

    def find_extremum(self, goal: str, starts: Floats | None = None) -> Floats:
        """The feasible point with the highest prediction for "max", and otherwise the lowest."""
        origin, scale = np.nanmean(self.candidate_means), self.scale * (-1 if goal == "max" else 1)

        def compute_cost(points: Floats) -> Floats:
            return np.asarray((self.predict_feasible(points) - origin) / scale)

        def refine_point(point: Floats) -> Floats:
            return search.refine_minimum(
                lambda points: (self.predict(points) - origin) / scale, self.region, point
            )

        starts = self.region.candidates if starts is None else starts
        return search.find_minimum(compute_cost, refine_point, self.region, starts)
