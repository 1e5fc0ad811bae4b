"""A confidence region for the location of an optimum, and its extent along each variable.

A point is in the region unless another is significantly better. For a quadratic model and nearby
alternatives this is Box and Hunter's test that the gradient is 0. It needs no curvature, so it also
holds on a ridge, on the boundary, and with several peaks.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
lazy from scipy.special import ndtri, stdtrit

from modelrobust._analysis.log_scale import find_log_scale_fits
from modelrobust._analysis.surfaces.objective import SurfaceObjective
from modelrobust._analysis.surfaces.posterior import SurfacePosterior
from modelrobust._analysis.surfaces.sites import Sites
from modelrobust._inference.sample import select_spread_indices
from modelrobust._types import Flags, Floats


@dataclass(frozen=True)
class PointIntervalOptions:
    """Distances are in the unit box."""

    global_count: int = 600  # of the region's candidates
    local_count: int = 200  # new points in each round
    round_count: int = 6
    alternative_count: int = 96  # among the points that are tested
    alternative_step: float = 0.1  # of the way from a point to the best: its nearest alternative
    cubic_ratio: float = 0.17  # see SurfacePosterior; set by bench/point_interval.py
    # A region is open if it comes this near to the edge of the data: a fraction of its own width,
    # within limits.
    edge_fraction: float = 0.1
    edge_limits: tuple[float, float] = (1e-4, 0.02)


OPTIONS = PointIntervalOptions()


def compute_point_interval(
    surface: SurfaceObjective, goal: str | float, point: Floats, level: float
) -> pd.DataFrame:
    """`lower` and `upper` by variable. For a target, the region has the points that may meet it."""
    region, rng = surface.region, np.random.default_rng(0)
    test = OptimalityTest(surface, goal, level)
    feasible = region.candidates[np.isfinite(surface.candidate_means)]
    trials = feasible[select_spread_indices(len(feasible), OPTIONS.global_count)]
    shape = OPTIONS.local_count, len(point)
    steps = rng.normal(size=shape) * np.geomspace(1e-5, 0.3, shape[0])[:, None]
    trials, accepted = np.vstack([trials, point + steps]), point[None]
    for _ in range(OPTIONS.round_count):
        trials = region.project(trials)
        trials = np.vstack([accepted, trials[np.isfinite(surface.predict_feasible(trials))]])
        accepted = np.vstack([point, test.select_points(trials)])
        # Move the extreme points along differences of others, which follow a narrow region.
        extremes = accepted[np.append(accepted.argmin(axis=0), accepted.argmax(axis=0))]
        first, second = accepted[rng.integers(len(accepted), size=(2, shape[0]))]
        steps = first - second + 0.1 * np.ptp(accepted, axis=0) * rng.normal(size=shape)
        trials = np.resize(extremes, shape) + rng.uniform(0, 1, (shape[0], 1)) ** 2 * steps
        accepted = np.vstack([extremes, accepted[select_spread_indices(len(accepted), shape[0])]])

    ends = {}
    for key, sign in (("lower", -1), ("upper", 1)):
        extremes = accepted[(sign * accepted).argmax(axis=0)]
        values = region.get_values(extremes)
        is_open = [_reaches_edge(surface, accepted, k, sign) for k in range(len(point))]
        values = {name: np.array([value]) for name, value in region.fixed.items()} | {
            name: values[name][[k]] for k, name in enumerate(region.names)
        }
        ends[key] = region.space.decode_point(values)
        for name in np.array(region.names)[is_open]:
            ends[key][name] = _get_open_end(surface, name, sign)
    names = [name for name in ends["lower"].index if name in region.names]
    return pd.DataFrame(ends).loc[names].infer_objects().rename_axis("variable")


def _get_open_end(surface: SurfaceObjective, name: str, sign: int) -> Any:
    """The limit of a variable's domain: 0 below one that the fit takes on a log scale."""
    region = surface.region
    if region.space.variables[name].kind != "number":
        return pd.NaT
    is_nonnegative = min(region.space.ranges[name][0], region.lower[region.names.index(name)]) >= 0
    if sign < 0 and is_nonnegative and find_log_scale_fits(surface.fit.mean, name)[0]:
        return 0.0
    return sign * np.inf


def _reaches_edge(surface: SurfaceObjective, points: Floats, index: int, sign: int) -> bool:
    """Whether the points run out of the data along a variable, where no constraint stops them."""
    region = surface.region
    if region.find_equality_variables()[index] or region.is_binary[index]:
        return False
    name, names = region.names[index], region.names
    lower, upper = region.space.resolve_bounds(names, None)
    values = region.get_values(points)
    offsets = (np.column_stack([values[x] for x in names]) - lower) / (upper - lower) - 0.5
    margin = np.clip(OPTIONS.edge_fraction * np.ptp(offsets[:, index]), *OPTIONS.edge_limits)
    # A round edge stops every variable, but concerns those that are far from their centres.
    is_outward = sign * offsets[:, index] >= np.abs(offsets[:, ~region.is_binary]).max(axis=1) / 2
    values[name] = values[name] + sign * margin * (upper - lower)[index]
    is_beyond = sign * offsets[:, index] + margin > 0.5
    if region.requires_support:
        is_beyond |= is_outward & ~region.find_supported(values)
    else:  # the search may go beyond the data, and ends at its own bound
        is_beyond &= sign * (points[:, index] - 0.5) + margin > 0.5
    return bool((is_beyond & region.satisfies_constraints(values)).any())


class OptimalityTest:
    """Tests points at a level that Šidák's rule shares between the free variables."""

    def __init__(self, surface: SurfaceObjective, goal: str | float, level: float) -> None:
        count = max(len(surface.region.names) - len(surface.region.offsets), 1)
        probability = (1 + level ** (1 / count if isinstance(goal, str) else 1)) / 2
        sites = Sites(surface.fit)
        self.surface, self.goal = surface, sites.convert_goal(goal)
        self.quantile = float(stdtrit(sites.df, probability))
        # The size of the cubic terms is assumed, not estimated, so t does not apply to it.
        ratio = OPTIONS.cubic_ratio * ndtri(probability) / self.quantile
        self.posterior = SurfacePosterior(sites, ratio)

    def select_points(self, points: Floats) -> Floats:
        """Those of the points that may be optimal."""
        region, posterior = self.surface.region, self.posterior
        marginals = posterior.evaluate(region.get_values(points))
        means, variances = marginals.means, marginals.variances
        if not isinstance(self.goal, str):
            stds = np.sqrt(variances.mean(axis=0) + means.var(axis=0))
            return np.asarray(
                points[np.abs(means.mean(axis=0) - self.goal) <= self.quantile * stds]
            )

        sign = 1 if self.goal == "max" else -1
        order = np.argsort(-sign * means.mean(axis=0))
        # Rivals: ranks in geometric progression, so that every height of the surface has some.
        ranks = np.unique(np.geomspace(1, len(order), OPTIONS.alternative_count).astype(int) - 1)
        alternatives = marginals.select_points(order[ranks])
        gains = sign * (alternatives.means[:, None] - means[:, :, None])
        errors = variances[:, :, None] + alternatives.variances[:, None]
        errors -= 2 * posterior.compute_covariances(marginals, alternatives)
        is_kept = ~self._is_significant(gains, errors, variances[:, :, None]).any(axis=1)

        points, best = points[is_kept], points[order[0]]
        nearby = region.project(points + OPTIONS.alternative_step * (best - points))
        marginals, alternatives = (
            posterior.evaluate(region.get_values(x)) for x in (points, nearby)
        )
        covariances = np.diagonal(
            posterior.compute_covariances(marginals, alternatives), axis1=1, axis2=2
        )
        errors = marginals.variances + alternatives.variances - 2 * covariances
        gains = sign * (alternatives.means - marginals.means)
        is_worse = self._is_significant(gains, errors, marginals.variances)
        return np.asarray(points[~(is_worse & region.contains(nearby))])

    def _is_significant(self, gains: Floats, variances: Floats, magnitudes: Floats) -> Flags:
        """The first axis holds the samples. `variances` cancel to about 1e-9 of `magnitudes`."""
        total = (variances.clip(0) + 1e-9 * magnitudes).mean(axis=0) + gains.var(axis=0)
        resolution = self.surface.fit.inference.sample.resolution
        return np.asarray(gains.mean(axis=0) > self.quantile * np.sqrt(total) + resolution)
