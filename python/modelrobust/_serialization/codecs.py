"""The building blocks of the schema: two-way conversions between objects and JSON with arrays."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from modelrobust._serialization.labels import ArrayIO, read_value, write_value

REQUIRED: Any = object()


class Codec(NamedTuple):
    """`write(value, store)` returns JSON data, and `read(data, fetch)` is its inverse."""

    write: Callable[[Any, ArrayIO], Any]
    read: Callable[[Any, ArrayIO], Any]


def make_codec(write: Callable[[Any], Any], read: Callable[[Any], Any]) -> Codec:
    """A codec for values that contain no stored arrays."""
    return Codec(lambda value, _: write(value), lambda data, _: read(data))


def make_nested_codec(container: Callable[[Iterable[Any]], Any]) -> Codec:
    """A codec for scalars and nested sequences of them, which are read into `container`."""

    def write(value: Any) -> Any:
        return list(map(write, value)) if isinstance(value, (tuple, list)) else write_value(value)

    def read(data: Any) -> Any:
        return container(map(read, data)) if isinstance(data, list) else read_value(data)

    return make_codec(write, read)


PLAIN = make_nested_codec(tuple)


def make_mapping_codec() -> Codec:
    """A codec for scalars and nested mappings of them, which are read as dicts with text keys."""

    def write(value: Any) -> Any:
        if isinstance(value, Mapping):
            return [[str(key), write(each)] for key, each in value.items()]
        return write_value(value)

    def read(data: Any) -> Any:
        return (
            {key: read(each) for key, each in data} if isinstance(data, list) else read_value(data)
        )

    return make_codec(write, read)


class Field(NamedTuple):
    """One key of a JSON object."""

    key: str  # part of the file format: never renamed without a migration
    attribute: str = ""  # the Python name, if it differs from `key`
    codec: Codec = PLAIN
    default: Any = REQUIRED  # the attribute's value when an older file lacks `key`

    @property
    def name(self) -> str:
        return self.attribute or self.key


def make_optional_codec(codec: Codec) -> Codec:
    return Codec(
        lambda value, store: None if value is None else codec.write(value, store),
        lambda data, fetch: None if data is None else codec.read(data, fetch),
    )


def make_tuple_codec(codec: Codec) -> Codec:
    return Codec(
        lambda values, store: [codec.write(value, store) for value in values],
        lambda items, fetch: tuple(codec.read(item, fetch) for item in items),
    )


def make_record_codec(constructor: Callable[..., Any], *fields: Field) -> Codec:
    """A codec for objects that `constructor` builds from one keyword per field."""
    return Codec(
        lambda value, store: write_fields(fields, value, store),
        lambda data, fetch: constructor(**read_fields(fields, data, fetch)),
    )


def write_fields(fields: Iterable[Field], value: Any, store: ArrayIO) -> dict[str, Any]:
    return {field.key: field.codec.write(getattr(value, field.name), store) for field in fields}


def read_fields(fields: Iterable[Field], data: Mapping[str, Any], fetch: ArrayIO) -> dict[str, Any]:
    """The values by attribute name. Missing required keys and unknown keys are ValueErrors."""
    by_key = {field.key: field for field in fields}
    check_keys(data, {key: field.default for key, field in by_key.items()})
    return {
        field.name: field.codec.read(data[key], fetch) if key in data else field.default
        for key, field in by_key.items()
    }


def check_keys(data: Mapping[str, Any], defaults: Mapping[str, Any]) -> None:
    if unknown := sorted(data.keys() - defaults.keys()):
        raise ValueError(f"it has the unknown keys {unknown}. If it is newer, upgrade modelrobust")
    if missing := [key for key in defaults if key not in data and defaults[key] is REQUIRED]:
        raise ValueError(f"it lacks the required keys {missing}")
