"""Nonlinear mean models, for the `model` parameter of an estimator."""

from modelrobust._formula.models import (
    BrainCousens,
    ExponentialDecay,
    Gompertz,
    LogLogistic4,
    LogLogistic5,
    MichaelisMenten,
    Nonlinear,
    Weibull,
)

__all__ = [
    "BrainCousens",
    "ExponentialDecay",
    "Gompertz",
    "LogLogistic4",
    "LogLogistic5",
    "MichaelisMenten",
    "Nonlinear",
    "Weibull",
]
