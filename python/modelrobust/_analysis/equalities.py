"""Linear equalities that all the training rows satisfy, such as a mixture's sum."""

from dataclasses import dataclass

import numpy as np

from modelrobust._analysis.space import VariableSpace
from modelrobust._inference.mean_variance import MeanVarianceFit
from modelrobust._inference.sample import select_spread_indices
from modelrobust._types import Floats


@dataclass(frozen=True)
class EqualityOptions:
    max_rows: int = 2000  # of the subsample
    # A combination of the standardised variables with a smaller deviation is an equality. This
    # admits proportions that were rounded to two digits.
    max_equality_std: float = 0.01
    max_exact_equality_std: float = 1e-6
    equality_iterations: int = 30  # of the reweighting that finds the exact equality
    equality_tolerance: float = 1e-9  # of a row that satisfies it exactly


OPTIONS = EqualityOptions()


def find_equalities(fit: MeanVarianceFit, max_std: float) -> tuple[list[str], Floats, Floats]:
    """The names of a fit's numeric variables, and `find_linear_equalities` of their rows."""
    values = sample_rows(fit)
    names = [name for name, each in VariableSpace(fit).variables.items() if not each.is_factor]
    if not names:
        return names, np.empty((0, 0)), np.empty(0)
    return names, *find_linear_equalities(np.column_stack([values[x] for x in names]), max_std)


def sample_rows(fit: MeanVarianceFit) -> dict[str, Floats]:
    """A subsample of the training rows, with those of the extreme fitted values."""
    space, fitted = VariableSpace(fit), fit.inference.sample.fitted_values
    rows = select_spread_indices(len(fitted), OPTIONS.max_rows)
    rows = np.append(rows, [fitted.argmin(), fitted.argmax()])
    return {name: space.get_training_values(name)[rows] for name in space.variables}


def find_mixture_names(fit: MeanVarianceFit) -> list[str]:
    """The variables whose sum is the same in all rows, if that is their only linear equality."""
    names, normals, _ = find_equalities(fit, OPTIONS.max_equality_std)
    if len(normals) != 1:
        return []
    stds = np.array([sample_rows(fit)[name].std() for name in names])
    is_part = (sizes := np.abs(normals[0]) * stds) > OPTIONS.max_equality_std * sizes.max()
    if not np.allclose(normals[0, is_part], normals[0, is_part][0], rtol=0.05, atol=0):
        return []
    return [name for name, is_kept in zip(names, is_part, strict=True) if is_kept]


def find_linear_equalities(rows: Floats, max_std: float) -> tuple[Floats, Floats]:
    """N (k, d) and c (d,), with N (x - c) = 0 for `rows`, to `max_std` of the columns' spread."""
    centre, scales = rows.mean(axis=0), np.abs(rows - np.median(rows, axis=0)).mean(axis=0)
    scales[is_constant := scales <= 1e-14 * np.abs(centre)] = np.inf
    standardized, weights = (rows - centre) / scales, np.ones(len(rows))
    count = None
    # Least absolute deviations: rounded rows do not move an equality that the others satisfy.
    for _ in range(OPTIONS.equality_iterations):
        shift = np.average(standardized, axis=0, weights=weights)
        centred = standardized - shift
        covariance = centred.T * weights @ centred / weights.sum() + np.diag(is_constant)
        variances, vectors = np.linalg.eigh(covariance)
        count = count or int(np.count_nonzero(variances < max_std**2))
        errors = np.linalg.norm(centred @ vectors[:, :count], axis=1)
        if errors.max() < OPTIONS.equality_tolerance:
            break
        weights = 1 / np.maximum(errors, OPTIONS.equality_tolerance)
    return vectors[:, :count].T / scales, centre + shift * np.where(is_constant, 0, scales)
