"""The region in which settings are searched: a box, constraints and the data's support."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from modelrobust._analysis.equalities import OPTIONS as EQUALITY_OPTIONS
from modelrobust._analysis.equalities import find_equalities, sample_rows
from modelrobust._analysis.space import VariableSpace
from modelrobust._analysis.surfaces.blocks import resolve_fixed_with_blocks
from modelrobust._analysis.surfaces.constraints import Constraint, read_constraints
from modelrobust._inference.mean_variance import MeanVarianceFit
from modelrobust._types import Flags, Floats


@dataclass(frozen=True)
class RegionOptions:
    candidate_count: int = 4096  # random interior points
    equality_tolerance: float = 1e-9  # in the unit box
    boundary_distance: float = 1e-4  # the same
    difference_step: float = 1e-6  # the same, for derivatives
    newton_iterations: int = 12  # of the projection onto the user's constraints


OPTIONS = RegionOptions()


class FeasibleRegion:
    """The allowed settings of some fits' free variables. Points (m, d) are in their unit box.

    The linear equalities that all training rows satisfy, such as a mixture's, always hold. Without
    `bounds`, a point must also be supported, and its model variance at most that of a single run.

    Attributes
    ----------
    names : list of str
        The d free variables; `fixed` has the encoded values of the others.
    lower, upper : ndarray of shape (d,)
        The encoded values that 0 and 1 stand for.
    is_binary : ndarray of shape (d,)
        The variables that take only the values 0 and 1. With `is_continuous` there are none:
        booleans are fixed, and 0/1 numbers vary continuously.
    normals, offsets : ndarray of shape (k, d) and (k,)
        The equalities, ``points @ normals.T == offsets``, with orthonormal rows.
    """

    def __init__(
        self,
        fits: Sequence[MeanVarianceFit],
        bounds: Any,
        fixed: Any,
        constraints: Any = None,
        *,
        requires_support: bool = True,
        is_continuous: bool = False,
    ) -> None:
        self.fits, self.space = fits, VariableSpace(*fits)
        self.fixed = resolve_fixed_with_blocks(self.space, fixed, bounds)
        if is_continuous:
            self.fixed = self.space.get_boolean_defaults() | self.fixed
        self.names = self.space.get_free_names(self.fixed)
        self.lower, self.upper = self.space.resolve_bounds(self.names, bounds)
        self.binary_names = (
            [] if is_continuous else self.space.find_binary_names(self.names, bounds)
        )
        self.requires_support = requires_support and bounds is None
        self.constraints: list[Constraint] = []
        self._equalities = [find_equalities(fit, EQUALITY_OPTIONS.max_equality_std) for fit in fits]
        self._reset()
        if len(self.offsets) and self.requires_support and not self.contains(self.row_points).any():
            # The rows lie near an equality by chance, and moving them onto it leaves the support.
            max_std = EQUALITY_OPTIONS.max_exact_equality_std
            self._equalities = [find_equalities(fit, max_std) for fit in fits]
        self.constraints = read_constraints(self.space, constraints)
        self._reset()

    def replace_box(
        self, lower: Floats, upper: Floats, constraints: list[Constraint], requires_support: bool
    ) -> FeasibleRegion:
        """A region with the same variables and linear equalities."""
        region = copy.copy(self)
        region.lower, region.upper, region.constraints = lower, upper, constraints
        region.requires_support = requires_support
        region._reset()
        return region

    def fix_values(self, values: dict[str, float]) -> FeasibleRegion:
        """The part of the region with these encoded values."""
        region, is_free = copy.copy(self), [name not in values for name in self.names]
        region.fixed = self.fixed | values
        region.names = self.space.get_free_names(region.fixed)
        region.lower, region.upper = self.lower[is_free], self.upper[is_free]
        region._reset()
        return region

    def get_values(self, points: Floats) -> dict[str, Floats]:
        """Every variable's encoded values at the points."""
        natural = np.clip(self.lower * (1 - points) + self.upper * points, self.lower, self.upper)
        fixed = {name: np.full(len(points), value) for name, value in self.fixed.items()}
        return fixed | dict(zip(self.names, natural.T, strict=True))

    def find_equality_variables(self) -> Flags:
        """The free variables that a linear equality of the rows involves."""
        return np.asarray(np.linalg.norm(self.normals, axis=0) > EQUALITY_OPTIONS.max_equality_std)

    def compute_excess(self, points: Floats) -> Floats:
        """The constraints' values (m, c), in about the unit of distance."""
        return self._evaluate_constraints(self.get_values(points)) / self._constraint_scales

    def satisfies_constraints(self, values: dict[str, Floats]) -> Flags:
        """Whether the values satisfy the user's inequalities."""
        excess = self._evaluate_constraints(values) / self._constraint_scales
        return np.asarray((excess[:, ~self.is_equality] <= OPTIONS.equality_tolerance).all(axis=1))

    def find_supported(self, values: dict[str, Floats]) -> Flags:
        """Whether every fit supports the values, with a model variance below a single run's."""
        inside = np.ones(len(values[self.names[0]]), bool)
        for fit, limit in zip(self.fits, self._max_leverages, strict=True):
            columns = fit.mean.design.encode_values(self.space.recode_values(values, fit))
            inside &= fit.inference.find_supported(columns)
            leverage = fit.inference.compute_model_leverage([x[inside] for x in columns])
            inside[inside] = leverage <= limit
        return inside

    def contains(self, points: Floats) -> Flags:
        """Whether each point is in the region."""
        inside = self._is_allowed(points)
        if self.requires_support:
            inside[inside] = self.find_supported(self.get_values(points[inside]))
        return inside

    def require_feasible(self, results: Floats) -> None:
        """Raise ValueError with the cause unless one of the candidates' `results` is finite."""
        if np.isfinite(results).any():
            return
        box = self.replace_box(self.lower, self.upper, [], False)
        if not box.contains(box.candidates).any():
            raise ValueError(
                "The training rows satisfy a linear equality, such as a mixture's sum, that no "
                "point within bounds and fixed satisfies: widen bounds, or change fixed."
            )
        if not self._is_allowed(self.candidates).any():
            raise ValueError(
                "No point satisfies the constraints within the variables' ranges: change "
                "constraints or fixed, or give wider bounds."
            )
        raise ValueError(
            "The fit is unsupported or undefined everywhere in the region: choose fixed values and "
            "constraints near the data, or give bounds to search away from them."
        )

    def project(self, points: Floats, equalities_only: bool = False) -> Floats:
        """Nearby points in the box that, where possible, satisfy the equalities and constraints.

        Each Newton step spreads the error over the coordinates that no earlier step has clipped,
        and keeps to the boundary of each inequality that the point has violated.
        """
        for constraint in self.constraints:
            points = constraint.project(points) if constraint.project else points
        points = np.where(self.is_binary, points.round(), points).clip(0, 1) + 0.0  # never -0
        is_free = np.tile(~self.is_binary, (len(points), 1))
        count = len(self.offsets)
        is_active = np.tile(np.append(np.ones(count, bool), self.is_equality), (len(points), 1))
        rows = np.arange(len(points) if is_active.size else 0)
        for _ in range(len(self.names) + 1 + OPTIONS.newton_iterations * bool(self.constraints)):
            errors = self._compute_errors(points[rows])
            is_active[rows] |= (errors > 0) & (not equalities_only)
            errors[:, count:] += 2e-13 * ~self.is_equality  # ends inside, despite rounding
            errors = np.where(is_active[rows], errors, 0)
            is_moved = np.isfinite(errors.sum(1)) & (np.abs(errors).max(1, initial=0) > 1e-13)
            if not len(rows := rows[is_moved]):
                break
            normals = np.broadcast_to(self.normals, (len(rows), *self.normals.shape))
            if self.constraints:
                slopes = compute_jacobians(self.compute_excess, points[rows])
                normals = np.hstack([normals, np.nan_to_num(slopes, posinf=0, neginf=0)])
            normals = normals * is_free[rows, None] * is_active[rows, :, None]
            gram = normals @ normals.mT
            gram += 1e-14 * (1 + gram) * np.eye(errors.shape[1])
            steps = (np.linalg.solve(gram, errors[is_moved, :, None]) * normals).sum(axis=1)
            moved = points[rows] - steps
            points[rows] = moved.clip(0, 1)
            is_free[rows] &= points[rows] == moved
        return np.asarray(points)

    @cached_property
    def interior_points(self) -> Floats:
        """Random points of the box, moved onto the equalities."""
        return self.project(self._random_points, equalities_only=True)

    @cached_property
    def row_points(self) -> Floats:
        """A subsample of the training rows, moved into the region where possible."""
        return self.project(self._rows)

    @cached_property
    def candidates(self) -> Floats:
        """Random points in the box, on its faces and at its corners, and training rows."""
        interior = self._random_points
        subset = interior[: len(interior) // 4]
        return self.project(np.vstack([interior, 1.6 * subset - 0.3, subset.round(), self._rows]))

    def generate_directions(self, rng: np.random.Generator) -> Floats:
        """Directions of about unit length that keep the equalities: the axes, and random ones.

        Half of the random ones join two training rows, so they follow a narrow support.
        """
        count = len(self.names) // 2 + 2
        first, second = self._rows[rng.integers(len(self._rows), size=(2, count))]
        isotropic = rng.normal(size=first.shape)
        random = np.vstack([isotropic, first - second + 0.01 * isotropic[::-1]]) @ self._projector
        norms = np.linalg.norm(random, axis=1, keepdims=True)
        return np.vstack([self._projector, random / np.maximum(norms, 1e-6)])

    @cached_property
    def binary_moves(self) -> Floats:
        """Moves that switch a binary variable, or exchange two that share an equality."""
        axes = np.eye(len(self.names))
        pairs = combinations(axes[self.is_binary & self.find_equality_variables()], 2)
        return np.vstack([axes[self.is_binary], *(first - second for first, second in pairs)])

    def get_continuous_equalities(self, point: Floats) -> tuple[Floats, Floats]:
        """`normals` and `offsets` with the binary variables fixed at their values in `point`."""
        if not self.is_binary.any():
            return self.normals, self.offsets
        offsets = self.offsets - self.normals @ (point * self.is_binary)
        return _orthonormalize(self.normals * ~self.is_binary, offsets)

    def get_neighbours(self, point: Floats) -> Floats:
        """Points a short step away that keep the equalities; at a boundary, some are outside."""
        steps = OPTIONS.boundary_distance * self._projector
        points = np.vstack([point + steps, point - steps])
        if self.is_equality.any() and (np.abs(points - 0.5) <= 0.5).all():
            return self.project(points, equalities_only=True)
        return points

    def _reset(self) -> None:
        """Drop the caches, and express the equalities in the unit box of the free variables."""
        for name, member in vars(FeasibleRegion).items():
            if isinstance(member, cached_property):
                vars(self).pop(name, None)
        self.is_equality = np.array([each.is_equality for each in self.constraints], bool)
        self.is_binary: Flags = np.isin(self.names, self.binary_names)
        self.is_binary &= (self.lower == 0) & (self.upper == 1)
        origins = dict(zip(self.names, self.lower, strict=True)) | self.fixed
        widths = {name: upper - lower for name, (lower, upper) in self.space.ranges.items()}
        widths |= zip(self.names, self.upper - self.lower, strict=True)
        rows = [np.empty((0, len(self.names) + 1))]
        for names, normals, centre in self._equalities:
            scaled = normals * [widths[name] for name in names]
            free = scaled @ (np.array(names)[:, None] == self.names)
            offsets = normals @ (centre - [origins[name] for name in names])
            rows.append(np.column_stack([free, offsets]) / np.linalg.norm(scaled, axis=1)[:, None])
        system = np.vstack(rows)
        self.normals, self.offsets = _orthonormalize(system[:, :-1], system[:, -1])

    def _evaluate_constraints(self, values: dict[str, Floats]) -> Floats:
        columns = [each.compute_excess(values) for each in self.constraints]
        return np.column_stack(columns) if columns else np.empty((len(values[self.names[0]]), 0))

    def _compute_errors(self, points: Floats) -> Floats:
        """The values of the linear equalities, and then of the constraints."""
        errors = points @ self.normals.T - self.offsets
        return np.hstack([errors, self.compute_excess(points)]) if self.constraints else errors

    def _is_allowed(self, points: Floats) -> Flags:
        errors = self._compute_errors(points)
        is_signed = np.append(np.zeros(len(self.offsets), bool), ~self.is_equality)
        errors = np.hstack(
            [np.where(is_signed, errors, np.abs(errors)), np.abs(points - 0.5) - 0.5]
        )
        return np.asarray((errors <= OPTIONS.equality_tolerance).all(axis=1))

    @cached_property
    def _constraint_scales(self) -> Floats:
        """Each constraint's median slope in the unit box; 1 if that is 0."""
        slopes = compute_jacobians(
            lambda points: self._evaluate_constraints(self.get_values(points)),
            self._random_points[:64],
        )
        scales = np.median(np.nan_to_num(np.linalg.norm(slopes, axis=2), posinf=0), axis=0)
        return np.where(scales > 0, scales, 1.0)

    @cached_property
    def _random_points(self) -> Floats:
        # Not scipy.stats.qmc: its import takes far longer than a small search.
        return np.random.default_rng(0).uniform(size=(OPTIONS.candidate_count, len(self.names)))

    @cached_property
    def _projector(self) -> Floats:
        normals, _ = self.get_continuous_equalities(np.zeros(len(self.names)))
        return np.asarray(np.diag(~self.is_binary) - normals.T @ normals)

    @cached_property
    def _rows(self) -> Floats:
        """The fits' subsampled rows, with a variable that a fit lacks at the middle of the box."""
        middle, parts = (self.lower + self.upper) / 2, []
        for values in map(sample_rows, self.fits):
            columns = (values.get(name, x) for name, x in zip(self.names, middle, strict=True))
            parts.append(np.column_stack(np.broadcast_arrays(*columns)))
        return np.asarray((np.vstack(parts) - self.lower) / (self.upper - self.lower))

    @cached_property
    def _max_leverages(self) -> list[float]:
        """The limit on each model's leverage: 1, or the training rows' maximum if greater."""
        leverages = (
            x.inference.compute_model_leverage(x.inference.sample.columns) for x in self.fits
        )
        return [1.001 * float(each.max(initial=1.0)) for each in leverages]


def _orthonormalize(normals: Floats, offsets: Floats) -> tuple[Floats, Floats]:
    """The same equalities with orthonormal rows, less those that bind fixed variables alone."""
    left, singular_values, right = np.linalg.svd(normals, full_matrices=False)
    kept = singular_values > EQUALITY_OPTIONS.max_equality_std
    return right[kept], (left.T @ offsets)[kept] / singular_values[kept]


def compute_jacobians(function: Callable[[Floats], Floats], points: Floats) -> Floats:
    """(m, c, d), by central differences within the unit box, for a function to (m,) or (m, c)."""
    (count, dimension), points = points.shape, points[:, None]
    steps = OPTIONS.difference_step * np.eye(dimension)
    nodes = np.array([np.minimum(points + steps, 1), np.maximum(points - steps, 0)])
    values = function(nodes.reshape(-1, dimension))
    forward, backward = values.reshape(2, count, dimension, values[0].size)
    with np.errstate(invalid="ignore"):
        return np.asarray((forward - backward).mT / (nodes[0] - nodes[1]).sum(axis=2)[:, None])
