"""Conversion between dataclasses and JSON values, driven by type annotations.

A field with a default that is added to a stored dataclass is serialized without further code.
"""

from collections.abc import Callable
from dataclasses import Field, fields, is_dataclass
from enum import EnumType
from functools import cache
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

Deserializer = Callable[[Any], Any]


def get_stored_key(field: Field[Any]) -> str:
    """Return the JSON key of `field`: its name, unless its metadata pins an earlier one under "key"."""
    return str(field.metadata.get("key", field.name))


def to_json_value(value: Any) -> Any:
    """Convert `value` recursively: dataclasses become dicts, and tuples become lists."""
    if isinstance(value, list | tuple):
        return [to_json_value(item) for item in value]
    if isinstance(value, dict):
        return {key: to_json_value(item) for key, item in value.items()}
    if is_dataclass(value):
        return {get_stored_key(field): to_json_value(getattr(value, field.name)) for field in fields(value)}
    return value


def from_json_value(annotation: Any, value: Any) -> Any:
    """Convert `value` to the type `annotation`; the inverse of `to_json_value`.

    Raises `KeyError`, `TypeError` or `AttributeError` if the structure of `value` does not match.
    """
    return _build_deserializer(annotation)(value)


def _keep_value(value: Any) -> Any:
    return value


@cache
def _build_deserializer(annotation: Any) -> Deserializer:
    """Build the deserializer for `annotation`. It is cached, because a cohort has thousands of records."""
    origin = get_origin(annotation)
    arguments = get_args(annotation)
    if isinstance(annotation, type) and is_dataclass(annotation):
        type_hints = get_type_hints(annotation)
        field_names = {get_stored_key(field): field.name for field in fields(annotation)}
        deserializers = {key: _build_deserializer(type_hints[name]) for key, name in field_names.items()}
        return lambda value: annotation(**{field_names[key]: deserializers[key](item) for key, item in value.items()})
    if isinstance(annotation, EnumType):
        return annotation
    if origin in (UnionType, Union):
        deserialize = _build_deserializer(next(argument for argument in arguments if argument is not NoneType))
        return (
            deserialize if deserialize is _keep_value else lambda value: None if value is None else deserialize(value)
        )
    if origin in (list, tuple):
        deserialize = _build_deserializer(arguments[0])
        return (
            _keep_value
            if origin is list and deserialize is _keep_value
            else lambda value: origin(map(deserialize, value))
        )
    return _keep_value
