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
    types = sorted({names[type(value)] for value in values})
    return {"type": types[0] if len(types) == 1 else types, "enum": list(values)}
