"""The pieces of a reply's JSON schema."""

from types import NoneType
from typing import Any

Schema = dict[str, Any]


def object_of(**properties: Schema) -> Schema:
    """Exactly these keys. A constrained model writes them in this order."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def array_of(items: Schema, least: int, most: int) -> Schema:
    return {"type": "array", "items": items, "minItems": least, "maxItems": most}


def string(longest: int | None = None) -> Schema:
    return {"type": "string"} | ({"maxLength": longest} if longest else {})


def one_of(*values: object) -> Schema:
    """Hosted models want a type beside an enum."""
    names = {bool: "boolean", int: "integer", float: "number", str: "string", NoneType: "null"}
    lists = [value for value in values if isinstance(value, tuple)]
    if plain := [value for value in values if not isinstance(value, tuple)]:
        types = sorted({names[type(value)] for value in plain})
        schema = {"type": types[0] if len(types) == 1 else types, "enum": plain}
        return {"anyOf": [schema, one_of(*lists)]} if lists else schema
    items = [*dict.fromkeys(item for each in lists for item in each)] or [0]
    return {"type": "array", "items": one_of(*items), "enum": [list(each) for each in lists]}
