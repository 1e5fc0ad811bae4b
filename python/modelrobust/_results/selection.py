"""What a fit selected, in the forms that repeat it."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from modelrobust._results.fit_result import FitResult
from modelrobust._specification.settings import MAX_BANDWIDTH
from modelrobust._specification.smoother_choice import (
    MAX_LENGTH_SCALE,
    VARIABLE_KEYS,
    list_shrunk_terms,
)
from modelrobust._specification.spec import Spec

SMOOTHER_NAMES = ("local", "gp")  # by their code in BatchFitArrays.smoother


def get_smoother_name(fit: FitResult) -> str | None:
    return SMOOTHER_NAMES[fit.single.smoother] if fit.smooth_names else None


def get_input_transform(fit: FitResult) -> dict[str, str]:
    return {fit.design.names[column]: "log" for column in _find_log_columns(fit)}


def get_smoother_params(fit: FitResult) -> dict[str, Any] | None:
    """The Gaussian process's hyperparameters by name; None for another smoother."""
    if get_smoother_name(fit) != "gp":
        return None
    params: dict[str, Any] = {}
    for key, values in fit.fits.get_smoother_parameters().items():
        if key in VARIABLE_KEYS or key == "term_variances":
            names = fit.design.names if key in VARIABLE_KEYS else list_shrunk_terms(fit.design)
            params[key] = {n: v for n, v in zip(names, values, strict=False) if not math.isnan(v)}
        else:
            params[key] = bool(values[0]) if key == "noise_mixture" else values[0]
    return params or None  # none with an error structure, or a nonlinear model alone


def get_smooth_arguments(fit: FitResult) -> dict[str, Any]:
    """The constructor arguments that fix the smooth's settings at the fit's."""
    single = fit.single
    arguments: dict[str, Any] = {
        "smoother": get_smoother_name(fit),
        "smoother_params": get_smoother_params(fit),
        "input_transform": get_input_transform(fit),
        "mixing": single.mixing,
    }
    if single.autocorrelation != 0:
        arguments["autocorrelation"] = fit.design.names[fit.spec.time_column]
    if (single.autocorrelation != 0 or fit.spec.random_effects) and single.mixing == 0:
        # A rejected smooth still affects the robust weights and the intervals; mixing=0 has none.
        del arguments["mixing"]
    if arguments["smoother"] == "gp":
        return arguments
    arguments |= {"model": fit.design.model, "passes": single.passes}
    return arguments if fit.spec.span else arguments | {"bandwidth": single.bandwidth.tolist()}


def freeze_spec(fit: FitResult) -> Spec:
    """The fit's spec, with nothing left to select for the smooth."""
    spec, single = fit.spec, fit.single
    smoother = get_smoother_name(fit)
    if smoother is None:
        return spec
    spec = replace(
        spec, smoother=smoother, mixing=single.mixing, log_columns=_find_log_columns(fit)
    )
    if smoother == "gp":
        parameters = fit.fits.get_smoother_parameters().items()
        pairs = ((key, np.nan_to_num(each, nan=MAX_LENGTH_SCALE)) for key, each in parameters)
        return replace(spec, smoother_params=tuple((key, tuple(each)) for key, each in pairs))
    bandwidth = None if spec.span else tuple(single.bandwidth.clip(max=MAX_BANDWIDTH).tolist())
    return replace(spec, bandwidth=bandwidth, passes=single.passes)


def scale_noise(spec: Spec, factor: float) -> Spec:
    """Multiply the error variances among a Gaussian process's fixed hyperparameters."""
    suffixes = ("noise_variance", "replicate_variance")
    parameters = tuple(
        (key, (factor * values[0],) if key.endswith(suffixes) else values)
        for key, values in spec.smoother_params
    )
    return replace(spec, smoother_params=parameters)


def _find_log_columns(fit: FitResult) -> tuple[int, ...]:
    return tuple(np.flatnonzero(fit.single.log_floors > 0).tolist())
