"""Global minimisation over a feasible region, of a function that takes many points at once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
lazy from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint, minimize

from modelrobust._analysis.surfaces.region import FeasibleRegion, compute_jacobians
from modelrobust._types import Flags, Floats

# From points (m, d) to values (m,), which are not finite where infeasible. It should vary by about
# 1 over the region.
type Objective = Callable[[Floats], Floats]


@dataclass(frozen=True)
class SearchOptions:
    """Distances are in the unit box."""

    max_starts: int = 16  # of the pattern search
    initial_step: float = 0.05  # also the minimum distance between starts, in the maximum norm
    min_step: float = 1e-7  # the pattern search has converged
    max_iterations: int = 200  # of the pattern search
    max_gain: float = 20  # per unit of step: a start that trails the best by more is abandoned
    min_gain: float = 1e-3  # per unit of step: after a smaller improvement the step shrinks
    refined_count: int = 4  # local minima that SLSQP refines
    min_separation: float = 1e-2  # of those minima, in the maximum norm


OPTIONS = SearchOptions()


def evaluate_cost(objective: Objective, points: Floats) -> Floats:
    """The objective's values, with +inf at infeasible points."""
    values = objective(points)
    return np.where(np.isfinite(values), values, np.inf)


def find_local_minima(objective: Objective, region: FeasibleRegion, points: Floats) -> Floats:
    """Run a pattern search from the best well-separated points; return the minima, best first.

    It needs no derivatives, so it also follows the boundary of the feasible region. The result is
    empty if no point is feasible.
    """
    values, dimension = evaluate_cost(objective, points), points.shape[1]
    starts: list[Floats] = []
    while len(starts) < OPTIONS.max_starts and np.isfinite(values).any():
        starts.append(points[values.argmin()])
        values[np.abs(points - starts[-1]).max(axis=1) < OPTIONS.initial_step] = np.inf
    if not starts:
        return np.empty((0, dimension))

    best, rng = np.array(starts), np.random.default_rng(0)
    best_values, steps = evaluate_cost(objective, best), np.full(len(best), OPTIONS.initial_step)
    for _ in range(OPTIONS.max_iterations):
        is_competitive = best_values - best_values.min() < OPTIONS.max_gain * steps
        if not len(active := np.flatnonzero(is_competitive & (steps > OPTIONS.min_step))):
            break
        directions = region.generate_directions(rng)
        switches = np.tile(region.binary_moves, (len(active), 1, 1))
        moves = np.hstack([steps[active, None, None] * directions, switches])
        moves = np.hstack([moves, -moves])
        trials = region.project((best[active, None] + moves).reshape(-1, dimension))
        values = evaluate_cost(objective, trials).reshape(len(active), -1)
        gains = best_values[active] - values.min(axis=1)
        improved = gains > 0
        best[active[improved]] = trials.reshape(moves.shape)[improved, values[improved].argmin(1)]
        best_values[active[improved]] = values[improved].min(axis=1)
        steps[active] *= np.where(gains > OPTIONS.min_gain * steps[active], 1.0, 0.25)
    return best[np.argsort(best_values, kind="stable")]


def find_minimum(
    objective: Objective, refine: Callable[[Floats], Floats], region: FeasibleRegion, points: Floats
) -> Floats:
    """The best of the pattern search's minima and of their images under `refine`."""
    minima = find_local_minima(objective, region, points)[: OPTIONS.refined_count]
    distances = np.abs(minima[:, None] - minima).max(axis=2)
    is_repeated = np.tril(distances < OPTIONS.min_separation, -1).any(axis=1)
    points = np.vstack([*map(refine, minima[~is_repeated]), minima])
    return np.asarray(points[evaluate_cost(objective, points).argmin()])


def refine_minimum(
    objective: Objective,
    region: FeasibleRegion,
    start: Floats,
    equality: Objective | None = None,
    inequality: Objective | None = None,
    tolerance: float = 1e-12,
) -> Floats:
    """Minimise a smooth objective from `start` by SLSQP, with `equality` 0 and `inequality` <= 0.

    It keeps the region's box and constraints and the binary variables' values, but may leave its
    support. `start` may end with auxiliary variables in [0, 1], which the result omits.
    """
    dimension = len(region.names)
    if region.is_binary.all():
        return start[:dimension]
    normals, offsets = region.get_continuous_equalities(start[:dimension])
    is_fixed = np.pad(region.is_binary, (0, len(start) - dimension))
    limits: list[tuple[Objective | None, Any]] = [(equality, 0), (inequality, -np.inf)]
    limits += [
        (partial(_compute_excess, region, selected), lower)
        for selected, lower in ((region.is_equality, 0), (~region.is_equality, -np.inf))
        if selected.any()
    ]
    constraints: list[Any] = [
        NonlinearConstraint(partial(_evaluate_point, f), lower, 0, partial(_differentiate, f))
        for f, lower in limits
        if f
    ]
    if len(offsets):
        normals = np.pad(normals, ((0, 0), (0, len(start) - dimension)))
        constraints.append(LinearConstraint(normals, offsets, offsets))
    result = minimize(
        partial(_evaluate_point, objective),
        start,
        jac=partial(_compute_gradient, objective),
        method="SLSQP",
        bounds=Bounds(np.where(is_fixed, start, 0), np.where(is_fixed, start, 1)),
        constraints=constraints,
        options={"ftol": tolerance, "maxiter": 100},
    )
    point = result.x if np.isfinite(result.x).all() else start
    return np.asarray(region.project(point[None, :dimension])[0])


def _compute_excess(region: FeasibleRegion, selected: Flags, points: Floats) -> Floats:
    return region.compute_excess(points[:, : len(region.names)])[:, selected]


def _evaluate_point(function: Objective, point: Floats) -> Any:
    return function(point[None])[0]


def _compute_gradient(function: Objective, point: Floats) -> Floats:
    return _differentiate(function, point).ravel()


def _differentiate(function: Objective, point: Floats) -> Floats:
    return np.asarray(compute_jacobians(function, point[None])[0])
