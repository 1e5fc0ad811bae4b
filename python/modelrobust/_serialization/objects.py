"""Estimators and fits as JSON and arrays, by the schema. Reading validates and executes nothing."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import numpy as np

from modelrobust._batch.result import ManyFits
from modelrobust._formula.terms import get_formula
from modelrobust._results.arrays import BatchFitArrays
from modelrobust._results.fit_result import FitResult, get_fit_result
from modelrobust._serialization import schema
from modelrobust._serialization.codecs import (
    Codec,
    Field,
    check_keys,
    make_codec,
    make_optional_codec,
    read_fields,
    write_fields,
)
from modelrobust._serialization.labels import ArrayIO, read_index, write_index
from modelrobust._specification.nonlinear import build_nonlinear_spec
from modelrobust._specification.spec import Spec
from modelrobust.estimators._base import Estimator
from modelrobust.estimators._dual import DualModel


@contextmanager
def wrap_read_errors(prefix: str) -> Iterator[None]:
    """Report any failure to read untrusted data as a ValueError that starts with `prefix`."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{prefix}: {str(error).rstrip('.')}.") from None
    except Exception as error:
        reason = f"it is truncated, damaged or not a saved model ({error!r})"
        raise ValueError(f"{prefix}: {reason}.") from None


def write_object(model: Any, store: ArrayIO) -> dict[str, Any]:
    if isinstance(model, ManyFits):
        return {
            "class": "ManyFits",
            "estimator": write_estimator(model._estimator),
            "keys": write_index(model._keys, store),
            "fit": _write_fit(model._all, store),
        }
    result = get_fit_result(model)
    if not isinstance(model, DualModel):
        return write_estimator(model) | {"fit": _write_fit(result, store)}
    return write_estimator(model) | {
        "fits": write_fields(_DUAL_FITS, model, store),
        "numbers": write_fields(schema.DUAL_NUMBERS, model, store),
    }


def read_object(data: dict[str, Any], fetch: ArrayIO) -> Any:
    if data["class"] == "ManyFits":
        keys = read_index(data["keys"], fetch)
        result = _read_fit(data["fit"], fetch, len(keys))
        return ManyFits(read_estimator(data["estimator"]), result, keys)
    model = read_estimator(data)
    if not isinstance(model, DualModel):
        return model._with_fit(_read_fit(data["fit"], fetch))
    model.__dict__.update(read_fields(_DUAL_FITS, data["fits"], fetch))
    model.__dict__.update(read_fields(schema.DUAL_NUMBERS, data["numbers"], fetch))
    return model


def write_estimator(estimator: Estimator) -> dict[str, Any]:
    """The class name and the constructor's parameters."""
    names = {cls: name for name, cls in schema.ESTIMATORS.items()}
    if type(estimator) not in names:
        raise TypeError(
            f"{type(estimator).__name__} cannot be saved: a file stores no code, so the class must "
            f"be one of {', '.join(schema.ESTIMATORS)}, not a subclass. Use pickle for a subclass."
        )
    parameters = estimator.get_params(deep=False)
    if not isinstance(estimator, DualModel):
        normalized = estimator._settings()._asdict()
        del normalized["smoother_params"], normalized["input_transform"]  # stored as dicts
        for name, value in parameters.items():
            if not (value is None or isinstance(value, str)):
                parameters[name] = normalized.get(name, value)
    fields = _get_parameter_fields(type(estimator))
    data = write_fields(fields, SimpleNamespace(parameters), _reject_array)
    return {"class": names[type(estimator)], "parameters": data}


def read_estimator(data: dict[str, Any]) -> Estimator:
    cls = schema.ESTIMATORS[data["class"]]
    parameters = read_fields(_get_parameter_fields(cls), data["parameters"], _reject_array)
    estimator: Estimator = cls(**parameters)
    if not isinstance(estimator, DualModel):
        estimator._settings()
    return estimator


def write_metadata(result: FitResult) -> dict[str, Any]:
    """Everything about a fit except its arrays and row labels."""
    return write_fields(schema.FIT, result, _reject_array)


def get_arrays(result: FitResult) -> dict[str, Any]:
    """The fit's arrays by schema key."""
    return {field.key: getattr(result.state, field.name) for field in schema.list_arrays()}


def build_fit_result(metadata: dict[str, Any], stored: Mapping[str, Any], index: Any) -> FitResult:
    """The inverse of `write_metadata` and `get_arrays`. Checks that the parts are consistent."""
    fields = schema.list_arrays()
    check_keys(stored, {field.key: field.default for field in fields})
    arrays: dict[str, Any] = {}
    for field in fields:
        array = stored[field.key] if field.key in stored else field.default(arrays)
        arrays[field.key] = np.ascontiguousarray(array, field.dtype)
    state = BatchFitArrays(**{field.name: arrays[field.key] for field in fields})
    attributes = read_fields(schema.FIT, metadata, _reject_array)
    encoder, spec = attributes["design"], attributes.pop("spec")
    get_formula(encoder.model)
    for column in encoder.derived:
        for name in column.list_variables():  # parses each expression against the allowlist
            encoder.get_variable(name)
    spec["powers"] = spec["powers"].reshape(len(encoder.terms), len(encoder.column_names))
    spec["nonlinear"] = build_nonlinear_spec(encoder.model, encoder.variables)
    if spec["nonlinear"] and spec["nonlinear"].terms != encoder.terms:
        raise ValueError("the terms are not those of the nonlinear model")
    result = FitResult(spec=Spec(**spec), state=state, index=index, **attributes)
    result.fits  # noqa: B018 - the core checks the arrays against each other and the spec
    if index is not None and len(index) != arrays["columns"].shape[1]:
        raise ValueError("the number of row labels differs from the number of rows")
    return result


def _write_fit(result: FitResult, store: ArrayIO) -> dict[str, Any]:
    index = None
    if result.index is not None:
        try:
            index = write_index(result.index, store)
        except TypeError:  # row labels are only displayed, so their text is sufficient
            index = write_index(result.index.map(str), store)
    state = {key: store(array) for key, array in get_arrays(result).items()}
    return write_metadata(result) | {"index": index, "state": state}


def _read_fit(data: dict[str, Any], fetch: ArrayIO, fit_count: int = 1) -> FitResult:
    metadata = dict(data)
    arrays = {key: fetch(name) for key, name in metadata.pop("state").items()}
    index = metadata.pop("index")
    if len(arrays["status"]) != fit_count:
        raise ValueError(f"it has {len(arrays['status'])} fits, not the expected {fit_count}")
    return build_fit_result(metadata, arrays, index and read_index(index, fetch))


def _get_parameter_fields(cls: Any) -> list[Field]:
    return [_PARAMETERS[name] for name in cls._get_param_names()]


def _reject_array(_: Any) -> Any:
    raise ValueError("parameters and metadata cannot refer to arrays")


_ESTIMATOR = make_optional_codec(make_codec(write_estimator, read_estimator))
_PARAMETERS = {field.name: field for field in schema.PARAMETERS}
_PARAMETERS |= {key: Field(key, codec=_ESTIMATOR) for key in schema.ESTIMATOR_PARAMETERS}
_DUAL_FITS = [field._replace(codec=Codec(_write_fit, _read_fit)) for field in schema.DUAL_FITS]
