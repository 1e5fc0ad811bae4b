"""Each fit's response family, with its link and variance functions. See cpp/losses/family.hpp."""

from enum import IntEnum

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.special import expit, logit

from modelrobust._results.fit_result import FitResult
from modelrobust._types import Flags, Floats

KNOWN_VARIANCE_DF = 1e12  # stands for infinity, where t quantiles are normal ones
MIN_PROBABILITY = 1e-15
MIN_MEAN = 1e-87


class Family(IntEnum):
    """The codes in `BatchFitArrays.family`."""

    GAUSSIAN = 0
    BINOMIAL = 1
    POISSON = 2
    GAMMA = 3

    @property
    def link_name(self) -> str:
        return ("identity", "logit", "log", "log")[self]

    @property
    def upper_limit(self) -> float:
        return 1.0 if self == Family.BINOMIAL else np.inf

    def clip_means(self, means: Floats) -> Floats:
        """Move the means strictly inside the range, where the link is finite."""
        if self == Family.BINOMIAL:
            return np.clip(means, MIN_PROBABILITY, 1 - MIN_PROBABILITY)
        return np.maximum(means, MIN_MEAN) if self else means

    def apply_link(self, means: Floats) -> Floats:
        if self == Family.GAUSSIAN:
            return means
        return np.asarray((logit if self == Family.BINOMIAL else np.log)(self.clip_means(means)))

    def apply_inverse_link(self, predictors: Floats) -> Floats:
        if self == Family.GAUSSIAN:
            return predictors
        with np.errstate(over="ignore"):
            return np.asarray((expit if self == Family.BINOMIAL else np.exp)(predictors))

    def compute_slopes(self, means: Floats) -> Floats:
        """The derivative of the mean in the linear predictor."""
        means = self.clip_means(means)
        return means * (1 - means) if self == Family.BINOMIAL else means if self else means**0

    def compute_unit_variances(self, means: Floats) -> Floats:
        """V(mean): the variance at weight 1 and dispersion 1."""
        return self.compute_slopes(means) ** (2 if self == Family.GAMMA else 1)


def get_family(fitted: FitResult) -> Family:
    """The (first) fit's family."""
    return Family(fitted.single.family)


def compute_dispersions(fitted: FitResult) -> Floats:
    """Each fit's dispersion; for a Gaussian fit, the error variance at the mean weight."""
    state = fitted.state
    if state.family.all():
        return state.dispersion
    return np.where(state.family, state.dispersion, fitted.edf_and_scale[1] ** 2)


def has_known_dispersion(fitted: FitResult) -> Flags:
    """Whether each fit's dispersion was given, or left at 1, rather than estimated."""
    state = fitted.state
    is_discrete = (state.family == Family.BINOMIAL) | (state.family == Family.POISSON)
    return np.asarray(is_discrete & (state.dispersion == (fitted.spec.dispersion or 1)))


def select_interval_df(fitted: FitResult, residual_df: ArrayLike) -> Floats:
    """The degrees of freedom of each fit's error variance."""
    return np.where(has_known_dispersion(fitted), KNOWN_VARIANCE_DF, residual_df)
