"""Dataclasses to JSON data and back."""

from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from pydantic import TypeAdapter

T = TypeVar("T")


@cache
def _adapter(kind: Any) -> "TypeAdapter[Any]":
    from pydantic import TypeAdapter

    return TypeAdapter(kind)


def encode(value: object) -> Any:
    """The JSON data of a dataclass."""
    return _adapter(type(value)).dump_python(value, mode="json")  # type: ignore[arg-type]


def decode(kind: type[T], data: object) -> T:
    """The dataclass that `encode` was given. Raises `ValueError` if the data does not fit."""
    decoded: T = _adapter(kind).validate_python(data)  # type: ignore[arg-type]
    return decoded
