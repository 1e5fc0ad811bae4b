"""Curves of the errors' spread, location, skew and tail weight, around a free shape.

An error is ``location + exp(spread) * stretch(z)``, where z has the median 0. `stretch` is
increasing and piecewise linear: it scales z by exp(±skew) on either side of 0, and by exp(tail)
more beyond the quantiles at ν = ±1. It also shifts z against the skew, so that the mean stays near
the fit.

The curves are fitted by Fisher scoring. The scores come from the estimated shape of z and depend
on a row through its rank, so an outlier has no more influence than any row in the tail.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
lazy from scipy.special import ndtri

from modelrobust._analysis.quantiles.features import Feature
from modelrobust._analysis.quantiles.options import OPTIONS
from modelrobust._analysis.quantiles.shape import GRID, GRID_STEP, Shape
from modelrobust._types import Floats

SPREAD, LOCATION, SKEW, TAIL = range(4)
GOLDEN_RATIO = (1 + 5**0.5) / 2
SHOULDER_LEVEL = 0.1587  # Φ(-1)
PRIOR_VARIANCES = np.geomspace(1e-1, 1e6, 29)  # in units of a curve's least sampling variance


class Curve(NamedTuple):
    parameter: int
    column: int
    knots: Floats
    values: Floats


def evaluate_curves(curves: Sequence[Curve], columns: Sequence[Floats]) -> list[Floats | float]:
    """Each of the four parameters at each row; 0 for a parameter without a curve."""
    parameters: list[Floats | float] = [0.0] * 4
    for curve in curves:
        parameters[curve.parameter] += np.interp(columns[curve.column], curve.knots, curve.values)
    return parameters


class Standardization(NamedTuple):
    """The constants of the map between errors and z."""

    median: float
    deviation: float  # the median absolute deviation
    lower_shoulder: float
    upper_shoulder: float

    def stretch(self, z: float, skew: Floats | float, tail: Floats | float) -> Floats:
        inner = min(max(z, self.lower_shoulder), self.upper_shoulder)
        stretched = (inner + (z - inner) * np.exp(tail)) * np.exp(np.sign(z) * skew)
        return np.asarray(self.median - self.deviation * skew + stretched)


def standardize_errors(
    errors: Floats, multipliers: Floats, parameters: Sequence[Floats | float]
) -> tuple[Floats, Standardization, float]:
    """z, the constants that give it, and the mean of log d(error)/dz."""
    spread, location, skew, tail = parameters
    z = (errors - location) * multipliers * np.exp(-spread)
    deviation = _compute_median(np.abs(z - _compute_median(z))) if np.any(skew) else 0.0
    z += deviation * skew
    z -= (median := _compute_median(z))
    z *= np.exp(-np.sign(z) * skew)
    rank = int(SHOULDER_LEVEL * len(z))
    lower, upper = np.sort(z)[[rank, -1 - rank]]
    inner = np.clip(z, lower, upper)
    log_slope = np.mean(spread + np.sign(z) * skew + (z != inner) * tail)
    constants = Standardization(median, deviation, lower, upper)
    return inner + (z - inner) * np.exp(-tail), constants, float(log_slope)


def _compute_median(values: Floats) -> float:
    """Several times as fast as `np.median` on a few thousand values."""
    ordered = np.sort(values)
    return float(ordered[(len(values) - 1) // 2] + ordered[len(values) // 2]) / 2


class CurveSolver:
    """Selects and fits a block of coefficients for each parameter and feature.

    `multipliers` bring the errors to one variance if the spread is constant. `row_weight` is the
    fraction of an independent row's information that each row has.
    """

    def __init__(
        self, errors: Floats, multipliers: Floats, features: list[Feature], row_weight: float
    ) -> None:
        self.errors, self.multipliers, self.features = errors, multipliers, features
        self.row_weight = row_weight
        self.blur = OPTIONS.blur * ndtri((np.arange(len(errors)) * GOLDEN_RATIO + 0.5) % 1)
        # Each block starts with a constant. Only the location's is identified, by the spread.
        blocks = [np.column_stack([np.ones(len(errors)), each.row_basis]) for each in features]
        self.basis = np.asfortranarray(np.hstack(blocks))
        self.centred_basis = self.basis - self.basis.mean(axis=0)
        self.gram = self.centred_basis.T @ self.centred_basis
        ends = np.cumsum([block.shape[1] for block in blocks])
        self.ranges = np.split(np.arange(ends[-1]), ends[:-1])
        self.coefficients = np.zeros((4, ends[-1]))
        self.variances = np.zeros(self.coefficients.size)  # of the prior; 0 for no curve
        self.edf = np.zeros(4)

    def fit_curves(self) -> list[Curve]:
        """Run Fisher scoring, and return the selected curves. It also sets `edf`."""
        size = np.inf
        for iteration in range(OPTIONS.max_iterations):
            scores, row_information, location_weights = self._compute_scores()
            if size > OPTIONS.min_update_step:
                information = self._compute_information(row_information, location_weights)
            gradient = self._compute_gradient(scores, location_weights)
            working = gradient + information @ self.coefficients.ravel()
            if iteration in OPTIONS.selecting_iterations:
                self._select_variances(information, working, iteration > 0)
            active = np.flatnonzero(self.variances)
            covariance = self._compute_covariance(information, active)
            fractions = 1 - np.diag(covariance) / self.variances[active]
            self.edf = np.bincount(active // self.basis.shape[1], fractions, 4)
            change = -self.coefficients
            change.flat[active] += covariance @ working[active]
            row_changes = change @ self.basis.T
            row_changes[LOCATION] *= location_weights * np.sqrt(row_information[LOCATION, LOCATION])
            size = np.sqrt(np.mean(row_changes**2, axis=1)).max()
            self.coefficients += change * OPTIONS.step_size / max(1, size / OPTIONS.max_step)
            self.coefficients.flat[np.flatnonzero(self.variances == 0)] = 0
            if size < OPTIONS.tolerance and iteration >= OPTIONS.selecting_iterations[1]:
                break
        return [
            Curve(parameter, each.column, each.knots, block[0] + each.knot_basis @ block[1:])
            for parameter, coefficients in enumerate(self.coefficients)
            for each, indices in zip(self.features, self.ranges, strict=True)
            if (block := coefficients[indices]).any()
        ]

    def _compute_scores(self) -> tuple[Floats, Floats, Floats]:
        """The rows' scores (4, n), one row's information (4, 4), and dz/d(location) by row.

        A change D(ν) in the quantile function has the score ν d - d', where d = D / (dz/dν).
        """
        parameters = self.coefficients @ self.basis.T
        z, constants, _ = standardize_errors(self.errors, self.multipliers, list(parameters))
        # The shape is blurred, so that neither a sharp edge nor a point mass dominates the scores.
        order = np.argsort(z)
        ordered = z[order]
        shape = Shape(ordered + (constants.upper_shoulder - constants.lower_shoulder) * self.blur)
        slopes = np.exp(shape.log_slopes)
        quantiles = GRID_STEP * (np.cumsum(slopes) - slopes / 2)
        quantiles -= quantiles[len(GRID) // 2]
        outer = quantiles - np.clip(quantiles, *np.interp([-1, 1], GRID, quantiles))
        skewed = np.abs(quantiles) - _compute_median(np.abs(z))
        changes = [constants.median + quantiles, np.ones(len(GRID)), skewed, outer]
        shifts = np.array(changes) / slopes
        table = GRID * shifts - np.gradient(shifts, GRID_STEP, axis=1)

        def look_up(normal_scores: Floats) -> Floats:
            clipped = normal_scores.clip(-OPTIONS.max_score, OPTIONS.max_score)
            values = table.take(((clipped - GRID[0]) / GRID_STEP + 0.5).astype(np.int64), axis=1)
            return np.asarray(values - values.mean(axis=1, keepdims=True))

        normal_scores = np.empty(len(z))
        normal_scores[order] = np.interp(ordered, shape.sorted, shape.smoother.scores)
        expected = look_up(shape.smoother.scores)
        location_weights = self.multipliers * np.exp(-parameters[SPREAD])
        return look_up(normal_scores), expected @ expected.T / len(z), location_weights

    def _compute_gradient(self, scores: Floats, location_weights: Floats) -> Floats:
        weighted = scores.copy()
        weighted[LOCATION] *= location_weights
        return self.row_weight * np.ravel(weighted @ self.basis)

    def _compute_information(self, row_information: Floats, location_weights: Floats) -> Floats:
        """The Fisher information. Centring the basis allows for the free shape."""
        weighted = self.basis * location_weights[:, None]
        sums, cross = location_weights @ self.basis, self.centred_basis.T @ weighted
        width = len(sums)
        products = np.empty((4, 4, width, width))
        products[:] = self.gram
        products[:, LOCATION], products[LOCATION] = cross, cross.T
        products[LOCATION, LOCATION] = weighted.T @ weighted - np.outer(sums, sums) / len(weighted)
        products *= self.row_weight * row_information[:, :, None, None]
        return products.swapaxes(1, 2).reshape(4 * width, -1)

    def _compute_covariance(self, information: Floats, active: np.ndarray) -> Floats:
        stds = np.sqrt(self.variances[active])
        scales = np.outer(stds, stds)
        scaled = information[np.ix_(active, active)] * scales + np.eye(len(active))
        return np.asarray(np.linalg.inv(scaled) * scales)

    def _select_variances(self, information: Floats, working: Floats, has_spread: bool) -> None:
        """Maximise the marginal likelihood in each block's prior variance, given the others."""
        width = self.basis.shape[1]
        for parameter in range(4 if has_spread else 2):
            for indices in self.ranges:
                block = indices + parameter * width
                self.variances[block] = 0
                active = np.flatnonzero(self.variances)
                cross = information[np.ix_(block, active)]
                projection = cross @ self._compute_covariance(information, active)
                remaining = information[np.ix_(block, block)] - projection @ cross.T
                precisions, vectors = np.linalg.eigh(remaining)
                if precisions[-1] <= 0:
                    continue
                squares = ((working[block] - projection @ working[active]) @ vectors) ** 2
                variances = PRIOR_VARIANCES[:, None] / precisions[-1]
                ratios = 1 + variances * precisions.clip(min=0)
                gains = np.sum(variances * squares / ratios - np.log(ratios), axis=1) / 2
                if gains.max() > OPTIONS.min_gains[parameter] + np.log(len(self.ranges)):
                    self.variances[block] = variances[gains.argmax()]
