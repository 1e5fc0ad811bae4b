"""The quantile function of standardised errors, as a function of the normal score ν = Φ⁻¹(p)."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
lazy from scipy.special import digamma, expit, ndtr, ndtri, zeta

from modelrobust._analysis.quantiles.options import OPTIONS
from modelrobust._types import Floats, Integers

GRID = np.linspace(-8, 8, 161)  # of ν
GRID_STEP = GRID[1] - GRID[0]


class SlopeSmoother(NamedTuple):
    """Linear maps from the log slopes between order statistics. They depend on n alone."""

    scores: Floats  # ν of each order statistic
    edges: Integers  # the order statistics that bound the bins
    offsets: Floats  # the expected log spacing of each bin, for standard normal errors
    to_grid: Floats  # gives the posterior mean of log dz/dν on GRID
    gain_form: Floats  # the quadratic form and the constant of the log Bayes factor
    gain_constant: float


@lru_cache(maxsize=64)
def make_slope_smoother(row_count: int) -> SlopeSmoother:
    """A spacing of k order statistics is about Gamma(k), so its logarithm has variance ψ'(k)."""
    scores = ndtri((np.arange(row_count) + 0.625) / (row_count + 0.25))  # Blom's
    targets = np.arange(0, 3.5, OPTIONS.score_step)
    lower = [(row_count - 1) // 2]
    for index in np.searchsorted(scores, -targets).tolist():
        if lower[-1] - index >= OPTIONS.min_bin_rows and index >= OPTIONS.min_bin_rows:
            lower.append(index)
    edges = np.unique([0, *lower, *(row_count - 1 - index for index in lower[1:]), row_count - 1])
    counts, centres = np.diff(edges), (scores[edges[1:]] + scores[edges[:-1]]) / 2
    offsets = np.log(np.diff(scores[edges])) + digamma(counts) - np.log(counts)

    constant_variance = 1e4  # a flat prior on the scale
    normal = np.diag(zeta(2, counts)) + constant_variance
    general = normal + _compute_prior_covariance(centres, centres)
    inverse = np.linalg.inv(general)
    to_grid = (_compute_prior_covariance(GRID, centres) + constant_variance) @ inverse
    gain_constant = (np.linalg.slogdet(normal)[1] - np.linalg.slogdet(general)[1]) / 2
    gain_form = (np.linalg.inv(normal) - inverse) / 2
    return SlopeSmoother(scores, edges, offsets, to_grid, gain_form, float(gain_constant))


def _compute_prior_covariance(first: Floats, second: Floats) -> Floats:
    distances = np.subtract.outer(first, second) / OPTIONS.remainder_length
    covariance: Floats = (
        OPTIONS.skew_std**2 * np.outer(first, second)
        + OPTIONS.tail_std**2 * np.outer(np.hypot(1, first), np.hypot(1, second))
        + OPTIONS.remainder_std**2 * np.exp(-(distances**2) / 2)
    )
    return covariance


class Shape:
    """A smooth estimate of the distribution of `errors`, from the spacings of their order."""

    def __init__(self, errors: Floats) -> None:
        self.sorted = np.sort(errors)
        self.smoother = smoother = make_slope_smoother(len(errors))
        spacings = np.diff(self.sorted[smoother.edges])
        # Ties, as in rounded data, have no spacing: no bin is taken as far denser than is typical.
        typical = np.median(spacings[spacings > 0]) if spacings.any() else 1.0
        self._has_point_mass = not spacings.all()
        self._observed = np.log(np.maximum(spacings, 0.02 * typical)) - smoother.offsets
        self._observed -= (level := self._observed.mean())
        self.log_slopes: Floats = level + smoother.to_grid @ self._observed  # on GRID

    @property
    def normal_probability(self) -> float:
        """The posterior probability that the errors are normal, from even prior odds."""
        if self._has_point_mass:
            return 0.0
        form, constant = self.smoother.gain_form, self.smoother.gain_constant
        return float(expit(-(self._observed @ form @ self._observed + constant)))

    @property
    def entropy(self) -> float:
        """Minus the mean log density, up to a constant."""
        return float(np.interp(self.smoother.scores, GRID, self.log_slopes).mean())

    def tabulate_quantiles(self) -> Floats:
        """The quantile at each ν of GRID.

        It is the smooth estimate, clipped to a band around the empirical quantiles, which carries
        gaps and ties. Beyond the sample it continues along the smooth slope.
        """
        count, slopes = len(self.sorted), np.exp(self.log_slopes)
        smooth = GRID_STEP * (np.cumsum(slopes) - slopes / 2)
        smooth += np.median(self.sorted - np.interp(self.smoother.scores, GRID, smooth))
        # A new error is below order statistic i with probability i / (n + 1).
        levels, ranks = ndtr(GRID), np.arange(1, count + 1)
        margins = OPTIONS.band_width * np.sqrt(count * levels * (1 - levels))
        lower = np.interp((count + 1) * levels - margins, ranks, self.sorted, left=-np.inf)
        upper = np.interp((count + 1) * levels + margins, ranks, self.sorted, right=np.inf)
        inside = np.abs(ndtri(1 / (count + 1))) >= np.abs(GRID)
        shifts = (np.clip(smooth, lower, upper) - smooth)[inside]
        return np.asarray(np.maximum.accumulate(smooth + np.interp(GRID, GRID[inside], shifts)))
