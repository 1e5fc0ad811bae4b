"""What one more run is worth, at each of m points."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
lazy from scipy.special import ndtr

from modelrobust._types import Floats


class Moments(NamedTuple):
    """The posterior at the m points and at r reference points, for each of s samples."""

    means: Floats  # (s, m)
    variances: Floats  # (s, m)
    noise: Floats  # (s, m): the error variance of a run
    reference_means: Floats  # (s, r)
    reference_variances: Floats  # (s, r)
    covariances: Floats  # (s, m, r)


type Function = Callable[[Moments], Floats]


def compute_utility(goal: str | float | None, means: Floats) -> Floats:
    """Higher is better."""
    if isinstance(goal, float):
        return -np.abs(means - goal)
    return means if goal == "max" else -means


def compute_variance_reduction(moments: Moments) -> Floats:
    """The fall in the mean variance over the reference points."""
    squares = np.square(moments.covariances).mean(axis=2)
    return np.asarray((squares / (moments.variances + moments.noise)).mean(axis=0))


def compute_improvement(goal: str | float | None, moments: Moments) -> Floats:
    """The expected improvement of the true mean over that at the one reference point."""
    means, variances, noise, reference_means, reference_variances, covariances = moments
    if isinstance(goal, str):
        # The reference is uncertain too, so a replicate of it is no improvement.
        variances = variances + reference_variances - 2 * covariances[:, :, 0]
        stds = np.sqrt(np.maximum(variances, 1e-9 * noise))
        gains = _integrate_gain(compute_utility(goal, means - reference_means), stds)
    else:  # a triangle around the target is a second difference of ramps
        offsets, stds = compute_utility(goal, means), np.sqrt(variances)
        margins = np.maximum(-compute_utility(goal, reference_means), np.sqrt(noise))
        gains = _integrate_gain(offsets + margins, stds) - 2 * _integrate_gain(offsets, stds)
        gains += _integrate_gain(offsets - margins, stds)
        gains *= variances / (variances + noise)  # prefer what a run can still resolve
    return np.asarray(gains.clip(0).mean(axis=0))


def compute_knowledge_gradient(goal: str, moments: Moments) -> Floats:
    """How far each reference point's prediction is expected to overtake the first's, on average.

    This values a run on a peak's flank, which locates the peak better than one at its top.
    """
    contrasts = moments.covariances - moments.covariances[:, :, :1]
    variances = np.square(contrasts) / (moments.variances + moments.noise)[:, :, None]
    stds = np.sqrt(variances.mean(axis=0)) + 1e-9 * np.sqrt(moments.noise.min())
    utilities = compute_utility(goal, moments.reference_means.mean(axis=0))
    return np.asarray(_integrate_gain(utilities - utilities[0], stds).clip(0).mean(axis=1))


def _integrate_gain(means: Floats, stds: Floats) -> Floats:
    """E max(X, 0) for a normal X."""
    z = means / stds
    return np.asarray(means * ndtr(z) + stds * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi))
