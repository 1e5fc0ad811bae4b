"""The `model` parameter as JSON. A nonlinear model is read by its constructor, which checks it."""

from typing import Any

from modelrobust import models
from modelrobust._formula.models import Model, NonlinearModel
from modelrobust._serialization.labels import read_value, write_value

_CLASSES = {name: getattr(models, name) for name in models.__all__}


def write_model(model: Model | None) -> Any:
    if not isinstance(model, NonlinearModel):
        return write_value(model)
    return {"nonlinear": type(model).__name__, "arguments": model.get_arguments()}


def read_model(data: Any) -> Any:
    if isinstance(data, dict) and "nonlinear" in data:
        return _CLASSES[data["nonlinear"]](**data["arguments"])
    return read_value(data)
