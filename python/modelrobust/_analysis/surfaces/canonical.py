"""Canonical analysis of a quadratic model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from modelrobust._analysis.coding import read_coding
from modelrobust._analysis.report import Report, Section, format_table
from modelrobust._analysis.space import VariableSpace
from modelrobust._analysis.surfaces.blocks import resolve_fixed_with_blocks
from modelrobust._inference.mean_variance import MeanVarianceFit, get_mean_variance_fit
from modelrobust._inference.sample import evaluate_model
from modelrobust._results.family import get_family
from modelrobust._types import Floats

LINK_RESOLUTION = 1e-10  # of a linear predictor that is recovered from its mean
CURVATURE_TOLERANCE = 1e-9  # of the model's range over the data: below it, rounding error


@dataclass(frozen=True, eq=False, repr=False)
class Canonical(Report):
    """The quadratic model as `value` + Σ eigenvalue_k z_k², with z_k along eigenvector k.

    Attributes
    ----------
    point : pandas.Series
        The stationary point, coded if a coding was given. On a ridge, the stationary point
        nearest to the centre of the data.
    value : float
        The model's value at `point`.
    eigenvalues : ndarray of shape (d,)
        In descending order.
    eigenvectors : ndarray of shape (d, d)
        A column for each eigenvalue, and a row for each entry of `point`.
    kind : {"maximum", "minimum", "saddle", "ridge"}
    settings : pandas.Series
        `point` in the user's units, with the fixed variables.
    inside : bool
        True if the point lies within the range of every variable.
    """

    point: pd.Series[Any]
    value: float
    eigenvalues: Floats
    eigenvectors: Floats
    kind: str
    settings: pd.Series[Any]
    inside: bool

    def _build_sections(self) -> tuple[Section, ...]:
        side = "within" if self.inside else "outside"
        sentence = f"A {self.kind} with the value {self.value:.6g}, {side} the data's range."
        points = pd.DataFrame({"settings": self.settings, "point": self.point}, self.settings.index)
        axes = pd.DataFrame(
            np.vstack([self.eigenvalues, self.eigenvectors]),
            ["eigenvalue", *self.point.index],
            np.arange(1, len(self.point) + 1),
        )
        return (
            Section("Stationary point", (sentence,), format_table(points, "variable")),
            Section("Principal axes", table=format_table(axes, "axis")),
        )


def canonical(
    fit: Any, *, fixed: Mapping[Any, Any] | None = None, coding: Mapping[Any, Any] | None = None
) -> Canonical:
    """Find the stationary point and principal axes of a fit's quadratic model, without its smooth.

    Parameters
    ----------
    fit : fitted estimator
    fixed : mapping of name to value, optional
        Variables that do not vary. An omitted factor is at its first level, a boolean at False.
    coding : mapping of name to (centre, half_width), optional
        Report the point and the axes in these coded units.

    Returns
    -------
    Canonical
        With `point`, `value`, `eigenvalues`, `eigenvectors`, `kind`, `settings` and `inside`.
    """
    fit = MeanVarianceFit(get_mean_variance_fit(fit).mean, None)
    sample, space = fit.inference.sample, VariableSpace(fit)
    family = get_family(fit.mean)
    if not sample.has_model:
        raise ValueError("canonical needs a quadratic model, and this fit has none: use optimize.")
    fixed_values = space.get_boolean_defaults() | resolve_fixed_with_blocks(space, fixed)
    names = space.get_free_names(fixed_values)
    lower, upper = space.resolve_bounds(names, None)
    centre, radius = (lower + upper) / 2, (upper - lower) / 2

    def predict_model(points: Floats) -> Floats:
        values = fixed_values | dict(zip(names, (centre + radius * points).T, strict=True))
        return family.apply_link(evaluate_model(fit.mean, fit.mean.design.encode_values(values)))

    slope, matrix, tolerance = _extract_quadratic(
        predict_model, len(names), LINK_RESOLUTION if family else sample.resolution
    )
    curvatures, axes = np.linalg.eigh(matrix)
    is_curved = np.abs(curvatures) > tolerance
    if not is_curved.any():
        raise ValueError(
            'The model has no curvature, so no stationary point: fit model="quadratic", '
            "or use optimize."
        )
    stationary = -axes[:, is_curved] @ (slope @ axes[:, is_curved] / (2 * curvatures[is_curved]))
    natural = dict(zip(names, centre + radius * stationary, strict=True))

    origin, unit = read_coding(space, names, coding, (0 * centre, np.ones(len(names))))
    eigenvalues, eigenvectors = np.linalg.eigh(matrix * np.outer(unit / radius, unit / radius))
    eigenvectors *= np.sign(eigenvectors[np.abs(eigenvectors).argmax(axis=0), range(len(names))])
    coded = pd.Series((centre - origin + radius * stationary) / unit, index=names)
    kind = "maximum" if curvatures.max() < 0 else "minimum" if curvatures.min() > 0 else "saddle"
    return Canonical(
        point=space.decode_point(natural) if coding is None else coded,
        value=float(family.apply_inverse_link(predict_model(stationary[None]))[0]),
        eigenvalues=eigenvalues[::-1],
        eigenvectors=eigenvectors[:, ::-1],
        kind=kind if is_curved.all() else "ridge",
        settings=space.decode_point(fixed_values | natural),
        inside=bool((np.abs(stationary) <= 1).all()),
    )


def _extract_quadratic(
    model: Callable[[Floats], Floats], dimension: int, resolution: float
) -> tuple[Floats, Floats, float]:
    """b and B of c + b'u + u'Bu on [-1, 1]^dimension, and their rounding tolerance.

    Differences are exact for a quadratic, however its formula was written.
    """
    axes = np.eye(dimension)
    middle, forward, backward = model(np.zeros_like(axes[:1]))[0], model(axes), model(-axes)
    corners = model((axes[:, None] + axes[None]).reshape(-1, dimension)).reshape(axes.shape)
    slope = (forward - backward) / 2
    matrix = (corners - forward[:, None] - forward[None] + middle) / 2

    points = np.random.default_rng(0).uniform(-1, 1, (32, dimension))
    observed = model(points)
    expected = middle + points @ slope + np.sum(points @ matrix * points, axis=1)
    tolerance = float(CURVATURE_TOLERANCE * np.ptp(observed) + dimension * resolution)
    if not np.abs(observed - expected).max() <= 1000 * tolerance:
        raise ValueError(
            "canonical needs a model that is quadratic in the variables that are not fixed: "
            'fit model="quadratic", or use optimize.'
        )
    return slope, matrix, tolerance
