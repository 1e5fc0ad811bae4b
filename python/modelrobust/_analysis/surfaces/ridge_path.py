"""The best setting at each distance from the centre of a design."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from modelrobust._analysis.coding import infer_coding, read_coding
from modelrobust._analysis.surfaces.constraints import Constraint
from modelrobust._analysis.surfaces.objective import SurfaceObjective
from modelrobust._analysis.surfaces.region import FeasibleRegion
from modelrobust._inference.mean_variance import get_mean_variance_fit
from modelrobust._types import Floats

DEFAULT_RADIUS_COUNT = 11
BOX_MARGIN = 1.05  # the half-width of the searched box over the radius


def compute_ridge_path(
    fit: Any,
    goal: str,
    radii: Any = None,
    coding: Mapping[Any, Any] | None = None,
    *,
    fixed: Mapping[Any, Any] | None = None,
    level: float = 0.95,
) -> pd.DataFrame:
    """Find the best setting of the whole fitted surface at each distance from the centre.

    For a linear model this is the path of steepest ascent or descent.

    Parameters
    ----------
    fit : fitted estimator
    goal : {"max", "min"}
    radii : sequence of float, optional
        Distances in coded units. Their spheres are searched whole, within the data or beyond. By
        default, 11 distances up to the farthest run's are searched where the data support the fit.
    coding : mapping of name to (centre, half_width), optional
        The default puts the design's centre at 0 and its factorial levels at -1 and 1.
    fixed : mapping of name to value, optional
        Variables that do not vary. An omitted factor is at its first level, a boolean at False.
    level : float, default 0.95
        The confidence level of `lower` and `upper`.

    Returns
    -------
    DataFrame with a row per radius
        `radius`, the variables in the user's units, `prediction`, `lower`, `upper` and
        `supported`. A column gets a trailing underscore if a variable has its name.
    """
    if not (isinstance(goal, str) and goal in ("max", "min")):
        raise ValueError(f'goal must be "max" or "min", not {goal!r}.')
    fit = get_mean_variance_fit(fit)
    region = FeasibleRegion([fit], None, fixed, is_continuous=True)
    space, names = region.space, region.names
    centres, widths = read_coding(space, names, coding, infer_coding(space, names))
    is_mixed = region.find_equality_variables()
    if is_mixed.any():
        point = (centres - region.lower) / (region.upper - region.lower)
        values = region.get_values(region.project(point[None]))
        centres = np.where(is_mixed, [values[name][0] for name in names], centres)
    compute_excess = partial(_compute_radius_excess, names, centres, widths)

    requires_support = radii is None
    if requires_support:
        rows = {name: space.get_training_values(name) for name in names}
        radii = np.linspace(0, compute_excess(0, rows).max(), DEFAULT_RADIUS_COUNT)
    path = []
    for radius in _check_radii(radii):
        values = {x: np.array([value]) for x, value in zip(names, centres, strict=True)}
        values |= {name: np.array([value]) for name, value in region.fixed.items()}
        if radius > 0:
            lower = np.where(is_mixed, region.lower, centres - BOX_MARGIN * radius * widths)
            upper = np.where(is_mixed, region.upper, centres + BOX_MARGIN * radius * widths)
            sides = upper - lower
            project = partial(_scale_to_sphere, (centres - lower) / sides, radius * widths / sides)
            constraint = Constraint(partial(compute_excess, radius), True, project)
            sphere = region.replace_box(lower, upper, [constraint], requires_support)
            surface = SurfaceObjective(fit, sphere)
            if np.isnan(surface.candidate_means).all():
                if requires_support:
                    continue
                raise ValueError(
                    f"No feasible point lies at the radius {radius:g}: use smaller radii."
                )
            values = sphere.get_values(surface.find_extremum(goal)[None])
        path.append((radius, values))

    values = {name: np.concatenate([each[name] for _, each in path]) for name in space.variables}
    table, columns = space.decode_table(values), fit.predictions(values, level)
    table.insert(0, space.make_label("radius"), [radius for radius, _ in path])
    for key in ("prediction", "lower", "upper", "supported"):
        table[space.make_label(key)] = columns[key]
    return table


def _check_radii(radii: Any) -> Floats:
    array = np.atleast_1d(radii)
    is_numeric = array.dtype.kind in "iuf" and array.ndim == 1 and array.size
    if not (is_numeric and (np.isfinite(array) & (array >= 0)).all()):
        raise ValueError(f"radii must be finite distances of 0 or more, not {radii!r}.")
    return np.asarray(array, np.float64)


def _scale_to_sphere(centre: Floats, semi_axes: Floats, points: Floats) -> Floats:
    """In the unit box the sphere is an ellipsoid. Points move along their rays from its centre."""
    offsets = points - centre
    norms = np.linalg.norm(offsets / semi_axes, axis=1, keepdims=True)
    return np.asarray(centre + offsets / np.maximum(norms, 1e-12))


def _compute_radius_excess(
    names: list[str], centres: Floats, widths: Floats, radius: float, values: Mapping[str, Floats]
) -> Floats:
    coded = (np.column_stack([values[name] for name in names]) - centres) / widths
    return np.asarray(np.linalg.norm(coded, axis=1) - radius)
