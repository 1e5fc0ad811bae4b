"""Check `smoother`, `smoother_params` and `input_transform`, and turn them into spec fields."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

from modelrobust._data.table import format_list
from modelrobust._formula.encoder import FeatureEncoder

SMOOTHERS = ("auto", "local", "gp")
MAX_LENGTH_SCALE = 1e12

# A checked `smoother_params`: each value is a number, or pairs of a name and a number.
type SmootherParams = tuple[tuple[str, float | tuple[tuple[str, float], ...]], ...]

# Each key's default; None if it is required.
SCALAR_KEYS = {
    "noise_variance": None,
    "joint_variance": None,
    "replicate_variance": 0.0,
    "rank_fraction": 0.0,
    "outlier_limit": 0.0,
    "noise_mixture": 1.0,
}
LOCAL_SCALAR_KEYS = ("local_noise_variance", "local_replicate_variance", "local_joint_variance")
VARIABLE_KEYS = {
    "length_scales": MAX_LENGTH_SCALE,
    "curve_variances": 0.0,
    "local_length_scales": MAX_LENGTH_SCALE,
}
_KEYS = (*SCALAR_KEYS, *LOCAL_SCALAR_KEYS, *VARIABLE_KEYS, "term_variances")


def check_smoother_params(value: Any) -> SmootherParams:
    if value is None:
        return ()
    required = {"noise_variance", "joint_variance", "length_scales"}
    if isinstance(value, Mapping) and any(str(key).startswith("local_") for key in value):
        required |= {*LOCAL_SCALAR_KEYS, "local_length_scales"}
    if not (isinstance(value, Mapping) and required <= set(value) <= set(_KEYS)):
        raise ValueError(
            f"smoother_params must be None or a dict with the keys {format_list(sorted(required))} "
            f"and any of {format_list([key for key in _KEYS if key not in required], len(_KEYS))}, "
            f"not {value!r}."
        )
    return tuple(
        (key, tuple((str(name), _check_value(key, each)) for name, each in entry.items()))
        if isinstance(entry, Mapping) and (key in VARIABLE_KEYS or key == "term_variances")
        else (key, _check_value(key, entry))
        for key, entry in value.items()
    )


def _check_value(key: str, value: Any) -> float:
    is_positive = key.endswith(("length_scales", "noise_variance"))
    maximum = 1 if key == "rank_fraction" else math.inf if "length" in key else 1e300
    if not (
        isinstance(value, Real) and 0 <= float(value) <= maximum and (value or not is_positive)
    ):
        allowed = "from 0 to 1" if maximum == 1 else "above 0" if is_positive else "of 0 or more"
        raise ValueError(f"smoother_params[{key!r}] must hold numbers {allowed}, not {value!r}.")
    return min(float(value), MAX_LENGTH_SCALE) if "length" in key else float(value)


def check_input_transform(value: Any) -> tuple[str, ...] | None:
    """The variables whose logarithm is taken; None if they are to be selected."""
    if isinstance(value, str) and value == "auto":
        return None
    transforms = {} if value is None else value
    if not (
        isinstance(transforms, Mapping)
        and all(x is None or (isinstance(x, str) and x == "log") for x in transforms.values())
    ):
        raise ValueError(
            f"input_transform must be 'auto', None or a dict such as {{'dose': 'log'}}, "
            f"not {value!r}."
        )
    return tuple(str(name) for name, transform in transforms.items() if transform)


def list_shrunk_terms(design: FeatureEncoder) -> list[str]:
    """What has a variance under model="auto": each numeric term, then each factor."""
    factors = [variable for variable in design.variables if variable.is_factor]
    indicator_count = sum(len(factor.levels[1:]) for factor in factors)
    numeric_terms = design.terms[1 : len(design.terms) - indicator_count]
    return [*numeric_terms, *(factor.name for factor in factors)]


def encode_smoother_params(
    params: SmootherParams, design: FeatureEncoder, shrinks_terms: bool
) -> tuple[tuple[str, tuple[float, ...]], ...]:
    """The core's form: every key, with a value for each variable or term where it has several."""
    if not params:
        return ()
    given: dict[str, Any] = SCALAR_KEYS | dict(params)
    unshrunk_variance = 1e12 * given["noise_variance"]

    def expand(key: str, names: list[str], default: float) -> tuple[float, ...]:
        entry = given.get(key, default)
        if not isinstance(entry, tuple):
            return (entry,) * len(names)
        if unknown := [name for name, _ in entry if name not in names]:
            raise ValueError(
                f"smoother_params[{key!r}] names {format_list(unknown)}: use {format_list(names)}."
            )
        return tuple(dict(entry).get(name, default) for name in names)

    encoded: dict[str, tuple[float, ...]] = {
        key: (given[key],) for key in (*SCALAR_KEYS, *LOCAL_SCALAR_KEYS) if key in given
    }
    encoded |= {key: expand(key, list(design.names), each) for key, each in VARIABLE_KEYS.items()}
    terms = list_shrunk_terms(design) if shrinks_terms else []
    encoded["term_variances"] = expand("term_variances", terms, unshrunk_variance)
    return tuple(encoded.items())
