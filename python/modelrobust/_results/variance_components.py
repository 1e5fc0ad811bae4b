"""The variances of the random effects, by name."""

from modelrobust._results.fit_result import FitResult
from modelrobust._types import Floats


def get_effect_variances(fitted: FitResult) -> dict[str, Floats]:
    """Each random effect's variance in every fit. A tuple's columns are joined by colons."""
    names = (
        ":".join(fitted.design.names[column] for column in effect)
        for effect in fitted.spec.random_effects
    )
    return dict(zip(names, fitted.state.variance_components.T, strict=True))
