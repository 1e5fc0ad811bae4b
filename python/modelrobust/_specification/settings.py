"""An estimator's parameters, checked and in one hashable form."""

import math
from collections.abc import Callable, Iterable
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from modelrobust._data.table import format_list
from modelrobust._formula.models import Model, NonlinearModel
from modelrobust._formula.terms import MAX_DEGREE, NAMED_MODELS, get_formula
from modelrobust._specification.smoother_choice import (
    SMOOTHERS,
    SmootherParams,
    check_input_transform,
    check_smoother_params,
)

CRITERIA = ("auto", "press", "press*", "press**", "gcv", "aicc")
MAX_BANDWIDTH = 1e12  # maximum bandwidth; infinity is reserved for inactive variables in a result
KERNELS = ("gaussian", "uniform", "epanechnikov", "quartic", "tricube")
LOSSES = ("squared", "huber", "bisquare", "mm")
FAMILIES = ("auto", "gaussian", "binomial", "poisson", "gamma")
SCALE_RULES = ("adjusted", "mad")
DIRECTION_SIGNS = {"increasing": 1, "decreasing": -1}

_LOCAL_PARAMETERS = ("bandwidth", "span", "criterion", "kernel", "degree", "passes")


class Settings(NamedTuple):
    """Validated parameters. The defaults apply to those that an estimator does not have."""

    has_smooth: bool
    hatlink: bool
    model: Model | None = None
    factors: tuple[str, ...] = ()
    smooth_over: tuple[str, ...] | None = None
    bandwidth: str | float | tuple[float, ...] = "auto"
    mixing: float | None = None
    passes: int | None = None
    criterion: str = "auto"
    loss: str = "squared"
    tuning_constant: float | None = None
    scale_rule: str = "adjusted"
    degree: int = 1
    kernel: str = "gaussian"
    span: float | None = None
    smooth_tol: float = 1e-4
    smoother: str = "auto"  # stays so only where the data decide
    smoother_params: SmootherParams = ()
    input_transform: tuple[str, ...] | None = None  # the variables on a log scale; None: select
    monotone: tuple[tuple[str, str], ...] = ()  # a variable and its direction
    random_effects: tuple[tuple[str, ...], ...] = ()
    autocorrelation: str | None = None
    family: str = "gaussian"
    dispersion: float | None = None
    n_jobs: int | None = None
    progress: str | bool = "auto"


def check_settings(has_smooth: bool, hatlink: bool, **parameters: Any) -> Settings:
    """Check each parameter, and then their combination."""
    checked = {name: _CHECKS[name](value) for name, value in parameters.items()}
    settings = Settings(has_smooth, hatlink, **checked)
    if settings.span is not None and settings.bandwidth != "auto":
        raise ValueError("Both span and bandwidth are given: set only one of them.")
    if settings.loss == "mm" and settings.model is None:
        raise ValueError("loss='mm' needs a model: use 'huber' or 'bisquare', or fit an ORMRR.")
    if isinstance(model := settings.model, NonlinearModel) and (
        unused := [name for name in settings.factors if name not in (*model.variables, model.by)]
    ):
        raise ValueError(
            f"factors adds no terms to a nonlinear model: pass by={unused[0]!r} to the model."
        )
    check_criterion_passes(settings.criterion, settings.passes or 1)
    is_fixed = settings.span is not None or not isinstance(settings.bandwidth, str)
    settings = settings._replace(smoother=_resolve_smoother(settings))
    if settings.family == "auto" and (is_fixed or settings.criterion != "auto"):
        settings = settings._replace(family="gaussian")
    if is_fixed or settings.criterion != "auto" or not has_smooth:  # a textbook fit
        transforms = settings.input_transform or ()
        return settings._replace(passes=settings.passes or 1, input_transform=transforms)
    return settings


def _resolve_smoother(settings: Settings) -> str:
    """A setting of either smoother implies that smoother."""
    defaults = Settings._field_defaults
    local = [name for name in _LOCAL_PARAMETERS if getattr(settings, name) != defaults[name]]
    is_local_estimator = settings.hatlink or settings.model is None or not settings.has_smooth
    if settings.smoother != "gp" and not settings.smoother_params:
        is_model_alone = settings.mixing == 0
        return "local" if local or is_local_estimator or is_model_alone else settings.smoother
    if is_local_estimator:
        raise ValueError("Only MRR and ORMRR have the Gaussian process: leave smoother at 'auto'.")
    if local or settings.smoother == "local":
        raise ValueError(
            f"{local[0] if local else 'smoother=local'} is a setting of the local smoother, and "
            "conflicts with smoother='gp' and smoother_params: set only one of them."
        )
    return "gp"


def check_criterion_passes(criterion: str, passes: int) -> None:
    if criterion.startswith("press") and passes > 1:
        raise ValueError(
            f"criterion={criterion!r} is defined for one pass, not {passes}: "
            "use passes=1, or 'gcv' or 'aicc'."
        )


def check_choice(name: str, value: Any, allowed: tuple[str, ...]) -> str:
    if not (isinstance(value, str) and value in allowed):
        raise _make_parameter_error(name, value, f"one of {format_list(allowed)}")
    return str(value)


def check_level(level: Any) -> None:
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")


def check_bandwidth(value: Any, allowed: str) -> float | tuple[float, ...]:
    """One positive number, or a sequence of them."""
    is_sequence = isinstance(value, (list, tuple, np.ndarray))  # a Series would imply named values
    numbers = list(np.ravel(np.asarray(value, dtype=object))) if is_sequence else [value]
    if not numbers or not all(_is_bandwidth(each) for each in numbers):
        raise _make_parameter_error("bandwidth", value, allowed)
    bandwidths = tuple(min(float(each), MAX_BANDWIDTH) for each in numbers)
    return bandwidths if is_sequence else bandwidths[0]


def _is_bandwidth(value: Any) -> bool:
    return (_is_number(value) and value > 0) or (isinstance(value, float) and value == math.inf)


def _make_parameter_error(name: str, value: Any, allowed: str) -> ValueError:
    return ValueError(f"{name} must be {allowed}, not {value!r}.")


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _is_keyword(value: Any, *allowed: str) -> bool:
    return isinstance(value, str) and value in allowed


def _check_number(name: str, value: Any, is_valid: Callable[[float], bool], allowed: str) -> float:
    if not (_is_number(value) and is_valid(value)):
        raise _make_parameter_error(name, value, allowed)
    return float(value)


def _check_integer(name: str, value: Any, is_valid: Callable[[int], bool], allowed: str) -> int:
    if not (_is_number(value) and isinstance(value, Integral) and is_valid(int(value))):
        raise _make_parameter_error(name, value, allowed)
    return int(value)


def _check_names(name: str, value: Any) -> tuple[str, ...]:
    is_sequence = isinstance(value, Iterable) and not isinstance(value, str)
    if isinstance(value, (set, frozenset)):
        value = sorted(value, key=str)
    names = tuple(map(str, value if is_sequence else [value]))
    if len(set(names)) < len(names):
        raise _make_parameter_error(name, value, "column names without repeats")
    return names


def _check_model(value: Any) -> Model:
    if isinstance(value, NonlinearModel):
        return value
    if isinstance(value, str):
        get_formula(value)
        return str(value)
    allowed = (
        f"one of {format_list(NAMED_MODELS)}, a degree up to {MAX_DEGREE}, a formula, "
        "or an instance of a class of modelrobust.models"
    )
    return _check_integer("model", value, lambda degree: 0 <= degree <= MAX_DEGREE, allowed)


def _check_bandwidth_parameter(value: Any) -> str | float | tuple[float, ...]:
    if _is_keyword(value, "auto", "shared"):
        return str(value)
    return check_bandwidth(value, "'auto', 'shared', a positive number, or a list of them")


def _check_mixing(value: Any) -> float | None:
    if _is_keyword(value, "auto"):
        return None
    return _check_number("mixing", value, lambda x: 0 <= x <= 1, "'auto' or a number from 0 to 1")


def _check_dispersion(value: Any) -> float | None:
    if _is_keyword(value, "auto"):
        return None
    return _check_number(
        "dispersion", value, lambda x: 1e-6 <= x <= 1e12, "'auto' or a number from 1e-6 to 1e12"
    )


def _check_passes(value: Any) -> int | None:
    if _is_keyword(value, "auto"):
        return None
    allowed = "'auto' or an integer from 1 to 100"
    return _check_integer("passes", value, lambda x: 1 <= x <= 100, allowed)


def _check_tuning_constant(value: Any) -> float:
    return _check_number("tuning_constant", value, lambda x: x > 0, "None or a positive number")


def _check_span(value: Any) -> float:
    allowed = "None or a fraction above 0 and up to 1"
    return _check_number("span", value, lambda x: 0 < x <= 1, allowed)


def _check_monotone(value: Any) -> tuple[tuple[str, str], ...]:
    pairs = {} if value is None else value
    if not (
        isinstance(pairs, dict) and all(_is_keyword(x, *DIRECTION_SIGNS) for x in pairs.values())
    ):
        allowed = "None or a dict from variable names to 'increasing' or 'decreasing'"
        raise _make_parameter_error("monotone", value, allowed)
    return tuple((str(name), str(direction)) for name, direction in pairs.items())


def _check_random_effects(value: Any) -> tuple[tuple[str, ...], ...]:
    entries = () if value is None else value if isinstance(value, (list, tuple)) else [value]
    effects = tuple(_check_names("random_effects", entry) for entry in entries)
    if not all(effects) or len(set(map(frozenset, effects))) < len(effects):
        allowed = "None or a list of distinct column names and tuples of them"
        raise _make_parameter_error("random_effects", value, allowed)
    return effects


def _check_autocorrelation(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, (str, Integral)):
        raise _make_parameter_error("autocorrelation", value, "'auto', None or a column name")
    return str(value)


def _check_n_jobs(value: Any) -> int:
    allowed = "None, a count of threads, or -1 for all"
    return _check_integer("n_jobs", value, lambda x: 0 < abs(x) < 2**16, allowed)


def _check_progress(value: Any) -> str | bool:
    if not (isinstance(value, (bool, np.bool_)) or _is_keyword(value, "auto")):
        raise _make_parameter_error("progress", value, "'auto', True or False")
    return "auto" if isinstance(value, str) else bool(value)


def _allow_none(check: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda value: None if value is None else check(value)


_CHECKS: dict[str, Callable[[Any], Any]] = {
    "model": _check_model,
    "factors": lambda value: () if value is None else _check_names("factors", value),
    "smooth_over": _allow_none(lambda value: _check_names("smooth_over", value)),
    "bandwidth": _check_bandwidth_parameter,
    "mixing": _check_mixing,
    "passes": _check_passes,
    "criterion": lambda value: check_choice("criterion", value, CRITERIA),
    "loss": lambda value: check_choice("loss", value, LOSSES),
    "tuning_constant": _allow_none(_check_tuning_constant),
    "scale_rule": lambda value: check_choice("scale_rule", value, SCALE_RULES),
    "degree": lambda value: _check_integer("degree", value, lambda x: 0 <= x <= 2, "0, 1 or 2"),
    "kernel": lambda value: check_choice("kernel", value, KERNELS),
    "span": _allow_none(_check_span),
    "smooth_tol": lambda value: _check_number(
        "smooth_tol", value, lambda x: 0 <= x < 1, "a number from 0 (exact sums) to below 1"
    ),
    "smoother": lambda value: check_choice("smoother", value, SMOOTHERS),
    "smoother_params": check_smoother_params,
    "input_transform": check_input_transform,
    "monotone": _check_monotone,
    "random_effects": _check_random_effects,
    "autocorrelation": _allow_none(_check_autocorrelation),
    "family": lambda value: check_choice("family", value, FAMILIES),
    "dispersion": _check_dispersion,
    "n_jobs": _allow_none(_check_n_jobs),
    "progress": _check_progress,
}
