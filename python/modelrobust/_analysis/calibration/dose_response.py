"""Effective doses of many curves, linearised in the curves' values at a few doses.

The dose x at which f(x) = (1 - p) f(0) + p f(inf) has, by the delta method,
d log x = ((1 - p) df(0) + p df(inf) - df(x)) / (x f'(x)).
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
lazy from scipy.special import stdtrit

from modelrobust._analysis.calibration.curves import Curves
from modelrobust._analysis.calibration.roots import find_roots
from modelrobust._analysis.calibration.tested_doses import TestedDoses
from modelrobust._results.curves import CurveStatus, get_level_status
from modelrobust._results.family import Family
from modelrobust._types import Flags, Floats, Integers


@dataclass(frozen=True)
class DoseOptions:
    # The two-sided p-value above which a curve is flat. It is small because a nonlinear fit has
    # searched for a step, and because most compounds of a screen are inactive.
    flat_pvalue: float = 0.001
    # At few degrees of freedom that t quantile rejects clear curves (it is 31.6 at 2), so a change
    # of `sufficient_t` standard errors also counts if its p-value is below `max_flat_pvalue`.
    sufficient_t: float = 4
    max_flat_pvalue: float = 0.01
    # A curve is incomplete if the 95% margin of its change beyond the tested doses exceeds this
    # fraction of its whole change.
    max_unseen_fraction: float = 0.25
    far_factor: float = 1e30  # times the largest dose: where the model is at its asymptote
    asymptote_tolerance: float = 1e-3  # of the change up to there: the change that may remain
    min_cells: int = 64
    outer_factors: tuple[float, ...] = (2, 4, 10, 100, 1e4, 1e6, 1e9)  # nodes beyond the doses
    end_factor: float = 3  # between the two doses that give a curve's slope at an end
    step_fraction: float = 0.75  # of the whole change, within two dose steps: the curve is a step
    log_step: float = 1e-3  # of the central difference for the slope


OPTIONS = DoseOptions()
ZERO, LOWEST, HIGHEST, FAR, ANCHOR_COUNT = range(5)  # columns of `DoseResponse.anchors`


class DoseStatus(IntEnum):
    """In ascending order of severity."""

    OK = 0
    EXTRAPOLATED = 1
    SEVERAL = 2
    IMPRECISE = 3
    INCOMPLETE = 4
    FLAT = 5
    FAILED = 6


def format_statuses(statuses: Integers) -> np.ndarray:
    names = np.array([status.name.lower() for status in DoseStatus], dtype=object)
    return np.asarray(names[statuses])


class EffectiveDoses(NamedTuple):
    """One entry per curve."""

    estimate: Floats
    lower: Floats
    upper: Floats
    status: Integers
    interpolation_error: Floats  # of the log dose, from the smooth between two tested doses
    gradient: Floats  # (curves, 5): of the log dose, in the responses at the anchors and the dose


class DoseResponse:
    """Curves from dose 0 to their asymptotes.

    If the model has an asymptote, a curve with a smooth is continued beyond the tested doses by the
    model's change, times a gain from 0 to 1: the curve's slope at that end over the model's.
    """

    def __init__(self, curves: Curves) -> None:
        self.curves, self.ids = curves, np.arange(len(curves))
        self.df = curves.fit_set.residual_df[curves.fits]
        self._tested = TestedDoses(curves)
        self.lowest, self.highest = self._tested.lowest, self._tested.highest
        self._has_smooth = curves.fit_set.fitted.state.mixing[curves.fits] > 0
        self._families = curves.fit_set.fitted.state.family[curves.fits]
        far = OPTIONS.far_factor * self.highest
        doses = np.column_stack([0 * far, self.highest, far, OPTIONS.far_factor * far])
        at_zero, at_highest, at_far, beyond = curves.predict_parts(doses, self.ids[:, None])[0].T
        with np.errstate(invalid="ignore"):
            tolerance = OPTIONS.asymptote_tolerance * np.abs(at_far - at_highest)
            self._has_asymptote = np.isfinite(at_far) & (np.abs(beyond - at_far) <= tolerance)
        zero = np.where(np.isfinite(at_zero), 0, self.lowest)
        far = np.where(self._has_asymptote & (at_far != at_highest), far, self.highest)
        self.anchors = np.column_stack([zero, self.lowest, self.highest, far])
        self._gains = self._estimate_gains()
        self.responses = self.predict(self.anchors, self.ids[:, None])

    def predict(self, doses: Floats, ids: Integers) -> Floats:
        at_clamped, change, gains = self._predict_parts(doses, ids)
        return at_clamped + gains * change

    def compute_covariance(self, doses: Floats, ids: Integers) -> Floats:
        """The covariance (blocks, k, k) of the responses at `doses` (blocks, k) on curves `ids`.

        It is the sampling covariance, plus the rest of each interval's variance, such as the
        smooth's squared bias, as independent errors. A response that is not estimable has NaN.
        """
        curves, fitted, level = self.curves, self.curves.fit_set.fitted, 0.95
        ids = np.broadcast_to(ids, doses.shape)
        clamped = self._get_smooth_doses(doses, ids)
        band = curves.compute_intervals(np.array([clamped, doses]), ids, level)
        is_known = np.isfinite(band["se"]).all(axis=0)
        columns, model_columns = (
            fitted.design.encode_values(curves.get_values(x, ids)[0]) for x in (clamped, doses)
        )
        fits = np.where(is_known, curves.fits[ids], -1).ravel()
        table = fitted.fits.compute_covariances(
            columns, model_columns, fits, doses.shape[1], fitted.threads
        )
        sampling, variance = np.split(table.reshape(*doses.shape, -1), [-1], axis=2)

        has_blocks = any(variable.is_random for variable in fitted.design.variables)
        with np.errstate(all="ignore"):
            # `se` follows a changing spread, but a Gaussian process's includes its bias too, and
            # that of a fit with random effects their variance.
            ratio = np.where(variance[..., 0] > 0, band["se"][0] / np.sqrt(variance[..., 0]), 1)
            ratio = np.where(self._has_smooth[ids] | has_blocks, np.minimum(ratio, 1), ratio)
            width = band["upper"][0] - band["lower"][0]
            total = np.where(
                has_blocks | (self._families[ids] > 0),  # those intervals are not symmetric
                band["se"][0],
                width / (2 * stdtrit(self.df[ids], (1 + level) / 2)),
            )
            bias = np.sqrt(np.maximum(total**2 - ratio**2 * variance[..., 0], 0))
        ratio, bias = np.where(is_known, [ratio, bias], np.nan)
        is_same_curve = ids[..., None] == ids[:, None]
        is_shared = is_same_curve & (clamped[..., None] == clamped[:, None])
        # Random effects shift a whole curve: what its responses have in common is one error.
        shift = has_blocks * np.fmin.reduce(np.where(is_same_curve, bias[:, None], np.nan), axis=2)
        bias = np.sqrt(bias**2 - shift**2)
        _, change, gains = self._predict_parts(doses, ids)
        gain_error = (1 - gains) * change / 2  # a 95% interval then includes the model's own change
        biases = bias[..., None] * bias[:, None] + gain_error[..., None] * gain_error[:, None]
        others = is_shared * biases + is_same_curve * shift[..., None] ** 2
        return np.asarray(sampling * ratio[..., None] * ratio[:, None] + others)

    def estimate_doses(self, fraction: float, level: float) -> EffectiveDoses:
        """The doses at which the curves have made `fraction` of their change.

        For a binomial fit, `fraction` is the probability itself.
        """
        is_relative = self._families != Family.BINOMIAL
        weights = np.array([1 - fraction, 0, 0, fraction])
        targets = np.where(is_relative, self.responses @ weights, fraction)
        doses, last_doses = self._find_roots(targets, is_relative)
        steps = doses[:, None] * np.exp([-OPTIONS.log_step, OPTIONS.log_step])
        slopes = np.diff(self.predict(steps, self.ids[:, None])) / (2 * OPTIONS.log_step)
        points = np.column_stack([self.anchors, doses])
        covariance = self.compute_covariance(points, self.ids[:, None])
        model_status = self._get_model_statuses()
        with np.errstate(all="ignore"):
            gradient = np.append(weights, -1) / slopes
            gradient[~is_relative, :-1] = 0
            variance = np.einsum("ci,cij,cj->c", gradient, covariance, gradient)
            variance = np.where(is_relative, variance, covariance[:, -1, -1] * gradient[:, -1] ** 2)
            margin = stdtrit(self.df, (1 + level) / 2) * np.sqrt(np.maximum(variance, 0))
            error, step_bounds = self._compare_with_tested_doses(doses, targets)
            margin = np.hypot(margin, error)
            is_unbounded = np.isnan(margin) | (model_status >= CurveStatus.UNDETERMINED)
            factor = np.exp(np.where(is_unbounded, np.inf, margin))
            is_imprecise = ~(factor**2 < self.highest / self._tested.smallest_positive)
            lower = np.fmax(doses / factor, np.where(is_imprecise, step_bounds[0], np.nan))
            upper = np.fmin(last_doses * factor, np.where(is_imprecise, step_bounds[1], np.nan))

        is_flat, lacks_start, lacks_end = self._classify(covariance)
        is_flat |= model_status == CurveStatus.FLAT
        lacks_end |= model_status == CurveStatus.NO_PLATEAU
        lacks_start, lacks_end = lacks_start & is_relative, lacks_end & is_relative
        is_failed = np.isnan(self.responses).any(axis=1)
        conditions = {
            DoseStatus.FAILED: is_failed,
            DoseStatus.FLAT: is_flat,
            DoseStatus.INCOMPLETE: lacks_start | lacks_end | np.isnan(doses),
            DoseStatus.IMPRECISE: is_imprecise,
            DoseStatus.SEVERAL: last_doses > doses,
            DoseStatus.EXTRAPOLATED: (doses < self._tested.smallest_positive)
            | (doses > self.highest),
        }
        status = np.select(list(conditions.values()), list(conditions), DoseStatus.OK)
        doses = np.where(is_flat, np.nan, doses)
        lower = np.where(np.isnan(doses) | lacks_start, 0, lower)
        upper = np.where(np.isnan(doses) | lacks_end, np.inf, upper)
        lower[is_failed] = upper[is_failed] = np.nan
        return EffectiveDoses(doses, lower, upper, status, error, gradient)

    def _predict_parts(self, doses: Floats, ids: Integers) -> tuple[Floats, Floats, Floats]:
        """The fit where its smooth is evaluated, the model's change from there, and its gain."""
        ids = np.broadcast_to(ids, doses.shape)
        clamped, change = self._get_smooth_doses(doses, ids), np.zeros(doses.shape)
        model, smooth = self.curves.predict_parts(clamped, ids)
        rows = (clamped != doses) & np.isfinite(doses)
        change[rows] = self.curves.predict_parts(doses[rows], ids[rows])[0] - model[rows]
        return model + smooth, change, self._gains[ids, (doses > clamped).astype(np.int64)]

    def _estimate_gains(self) -> Floats:
        """The gains (curves, 2) below and above the tested doses."""
        ends = np.column_stack([self.lowest, self.highest])
        inner = np.clip(
            ends * [OPTIONS.end_factor, 1 / OPTIONS.end_factor], ends[:, :1], ends[:, 1:]
        )
        parts = self.curves.predict_parts(np.array([ends, inner]), self.ids[:, None])
        model, smooth = (part[0] - part[1] for part in parts)
        gains = 1 + np.divide(smooth, model, out=0 * model, where=model != 0)
        return np.asarray(np.clip(gains, 0, 1))

    def _get_smooth_doses(self, doses: Floats, ids: Integers) -> Floats:
        """Where the smooth is evaluated: at the nearest tested dose, if the model continues it."""
        tested = np.clip(doses, self.lowest[ids], self.highest[ids])
        return np.where(self._has_asymptote[ids] & self._has_smooth[ids], tested, doses)

    def _compare_with_tested_doses(self, doses: Floats, targets: Floats) -> tuple[Floats, Floats]:
        """Each log dose's interpolation error, and bounds (2, curves) that hold if it is on a step.

        Between tested doses a smooth's shape is not observed, so the error is the distance to the
        log-linear interpolant. A step lies between the neighbours of its nearest tested dose; the
        bounds are NaN for other curves.
        """
        indices = self._tested.find_next_indices(doses) + np.arange(-2, 2)[:, None]
        x = self._tested.get_doses(indices)
        y = self.predict(x, self.ids)
        error = np.log(x[1] / doses) + np.log(x[2] / x[1]) * (targets - y[1]) / (y[2] - y[1])
        error = np.where(self._has_smooth & np.isfinite(error), np.abs(error), 0)
        neighbours = np.array([[0], [2]]) + (doses**2 > x[1] * x[2])
        x, y = x[neighbours, self.ids], y[neighbours, self.ids]
        fractions = (y[1] - y[0]) / (self.responses[:, FAR] - self.responses[:, ZERO])
        is_step = (fractions > OPTIONS.step_fraction) & (x[0] < doses) & (doses < x[1])
        return error, np.where(is_step, x, np.nan)

    def _get_model_statuses(self) -> Integers:
        """The `CurveStatus` of each curve's level of a nonlinear model; OK for a linear one."""
        fitted, levels = self.curves.fit_set.fitted, np.zeros(len(self.ids))
        if fitted.spec.nonlinear is None:
            return np.full(len(self.ids), CurveStatus.OK)
        if (column := fitted.spec.nonlinear.level_column) >= 0:
            levels = np.nan_to_num(self.curves.fixed[fitted.design.names[column]])
        return get_level_status(fitted)[self.curves.fits, levels.astype(np.int64)].astype(np.int64)

    def _classify(self, covariance: Floats) -> tuple[Flags, Flags, Flags]:
        """Whether each curve is flat, and whether its start and its end are undetermined."""

        def compute_quantile(pvalue: float) -> Floats:
            return np.asarray(stdtrit(self.df, 1 - pvalue / 2))

        def compute_std(i: int, j: int) -> Floats:
            variance = covariance[:, i, i] + covariance[:, j, j] - 2 * covariance[:, i, j]
            return np.asarray(np.sqrt(np.maximum(variance, 0)))

        y = self.responses.T
        rounding = 256 * np.spacing(np.abs(y[HIGHEST]))
        quantiles = map(compute_quantile, (OPTIONS.max_flat_pvalue, OPTIONS.flat_pvalue))
        critical_t = np.clip(OPTIONS.sufficient_t, *quantiles)
        margin = critical_t * compute_std(LOWEST, HIGHEST) + rounding
        limit = OPTIONS.max_unseen_fraction * np.abs(y[FAR] - y[ZERO]) / compute_quantile(0.05)
        return (
            ~(np.abs(y[HIGHEST] - y[LOWEST]) > margin),
            ~(compute_std(ZERO, LOWEST) < limit),
            ~(compute_std(HIGHEST, FAR) < limit),
        )

    def _find_roots(self, targets: Floats, is_relative: Flags) -> tuple[Floats, Floats]:
        """The first and the last dose at which each curve has its target; NaN if it has none.

        A relative target lies between the anchors. An absolute one may be at any dose, but an
        extrapolated root counts only if there is none within the tested doses.
        """
        first, last = np.full((2, len(targets)), np.nan)
        factors = np.array(OPTIONS.outer_factors)
        for batch, inner in self.curves.generate_grids(OPTIONS.min_cells):
            below, above = inner[:, :1] / factors[::-1], inner[:, -1:] * factors
            nodes = np.hstack([0 * inner[:, :1], below, inner, above])
            clipped = np.clip(nodes, self.anchors[batch, :1], self.anchors[batch, FAR:])
            nodes = np.where(is_relative[batch, None], clipped, nodes)
            table = self.predict(nodes, batch[:, None])
            rows = np.arange(len(batch))
            rows, _, roots = find_roots(self.predict, batch, nodes, table, rows, targets[batch])
            ids = batch[rows]
            is_tested = (self.lowest[ids] <= roots) & (roots <= self.highest[ids])
            keep = is_relative[ids] | is_tested | ~np.isin(ids, ids[is_tested])
            np.fmin.at(first, ids[keep], roots[keep])
            np.fmax.at(last, ids[keep], roots[keep])
        return first, last
