"""The distribution of binomial, Poisson and Gamma observations."""

from dataclasses import dataclass

import numpy as np
lazy from scipy.special import betainc, gammainc, gammaincinv, ndtri, pdtr, xlogy

from modelrobust._results.family import Family
from modelrobust._types import Floats, Integers

MAX_COUNT = 2.0**52  # integers up to here have a successor
MIN_EXCESS_DISPERSION = 1e-6


@dataclass(frozen=True)
class ResponseDistribution:
    """One observation per entry, with the variance ``dispersions * V(means) / weights``.

    An overdispersed count is negative binomial. An overdispersed proportion has the distribution
    function of a binomial one with fewer trials.
    """

    family: Family
    means: Floats
    weights: Floats  # trials, exposures or precisions
    dispersions: Floats

    @classmethod
    def build(
        cls, family: Family, means: Floats, weights: Floats | float, dispersion: Floats | float
    ) -> ResponseDistribution:
        """Broadcast the arguments, and round trials to whole numbers."""
        if family == Family.BINOMIAL:
            weights = np.maximum(np.round(weights), 1)
        return cls(family, *np.broadcast_arrays(family.clip_means(means), weights, dispersion))

    def add_mean_variance(self, variances: Floats) -> ResponseDistribution:
        """The predictive distribution, when the means have these variances themselves."""
        counts = self.weights - (self.family == Family.BINOMIAL)
        with np.errstate(invalid="ignore"):
            excess = counts * variances / self.family.compute_unit_variances(self.means)
        dispersions = self.dispersions + np.where(counts == 0, 0, excess)
        return ResponseDistribution(self.family, self.means, self.weights, dispersions)

    def compute_probability_range(self, y: Floats) -> tuple[Floats, Floats]:
        """P(Y < y) and P(Y <= y)."""
        if self.family == Family.GAMMA:
            shapes = self.weights / self.dispersions
            return (probabilities := gammainc(shapes, shapes * y / self.means)), probabilities
        counts, rows = y * self.weights, np.arange(len(y))
        return self._compute_cdf(counts - 1, rows), self._compute_cdf(counts, rows)

    def compute_deviances(self, y: Floats) -> Floats:
        """Each observation's deviance over the dispersion."""
        means = self.means
        if self.family == Family.GAMMA:
            half = y / means - 1 - np.log(y / means)
        elif self.family == Family.POISSON:
            half = xlogy(y, y / means) - y + means
        else:
            half = xlogy(y, y / means) + xlogy(1 - y, (1 - y) / (1 - means))
        return np.asarray(2 * self.weights * np.maximum(half, 0) / self.dispersions)

    def compute_quantiles(self, level: float) -> Floats:
        """The smallest y with P(Y <= y) >= level; an end of the range at infinite variance."""
        quantiles = np.full(len(self.means), self.family.upper_limit if level > 0.5 else 0.0)
        quantiles[np.isnan(self.means + self.weights + self.dispersions)] = np.nan
        rows = np.flatnonzero(np.isfinite(self.means + self.dispersions) & (self.weights > 0))
        weights = self.weights[rows]
        if self.family == Family.GAMMA:
            shapes = weights / self.dispersions[rows]
            quantiles[rows] = self.means[rows] * gammaincinv(shapes, level) / shapes
        else:
            quantiles[rows] = self._search_counts(level, rows) / weights
        return quantiles

    def _search_counts(self, level: float, rows: Integers) -> Floats:
        """Doubling steps from the normal approximation, and then bisection."""
        means, weights = self.means[rows], self.weights[rows]
        variances = weights * self.dispersions[rows] * self.family.compute_unit_variances(means)
        probes = np.round(weights * means + ndtri(level) * np.sqrt(variances))
        lower = np.full(len(rows), -1.0)
        upper = np.minimum(weights * self.family.upper_limit, MAX_COUNT)
        is_exact = probes < MAX_COUNT / 2
        upper[~is_exact] = probes[~is_exact]
        active, step = np.flatnonzero(is_exact), 1.0
        while len(active):
            low, high = lower[active], upper[active]
            counts = np.clip(probes[active], low + 1, high - 1)
            is_reached = self._compute_cdf(counts, rows[active]) >= level
            low, high = np.where(is_reached, low, counts), np.where(is_reached, counts, high)
            lower[active], upper[active] = low, high
            steps = np.minimum(step, np.floor((high - low) / 2))
            probes[active] = np.where(is_reached, counts - steps, counts + steps)
            active, step = active[high - low > 1], 2 * step
        return upper

    def _compute_cdf(self, counts: Floats, rows: Integers) -> Floats:
        """P(count <= counts) at these entries."""
        means, weights, dispersions = self.means[rows], self.weights[rows], self.dispersions[rows]
        is_below, counts = counts < -0.5, np.maximum(counts + 1e-9, 0)
        if self.family == Family.BINOMIAL:
            dispersions = np.clip(dispersions, 1, weights)
            events = (counts + 0.5) / dispersions + 0.5
            failures = weights / dispersions + 1 - events
            cdf = np.where(counts < weights - 0.5, betainc(failures, events, 1 - means), 1)
        else:
            cdf = pdtr(counts, weights * means)
            wide = np.flatnonzero(dispersions > 1 + MIN_EXCESS_DISPERSION)
            sizes = (weights * means)[wide] / (dispersions[wide] - 1)
            cdf[wide] = betainc(sizes, counts[wide] + 1, 1 / dispersions[wide])
        return np.where(is_below, 0.0, cdf)
