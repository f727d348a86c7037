"""The JSON schemas of replies. A constrained model writes the keys in the order given here.

The explanation comes first, so that it can guide the rest. A change names its direction and the
current value before the new one, because a small model otherwise writes the current value back.
Every allowed value stays open: a schema rules out only what the parser would refuse or ignore.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from llmrl.core.knobs import Knob, Value
from llmrl.core.patch_limits import NO_LIMITS, PatchLimits

Schema = dict[str, Any]

_EXPLANATION, _CODE_EXPLANATION = 240, 600  # characters


def tuning_schema(
    knobs: Mapping[str, Knob],
    values: Mapping[str, Value],
    n: int,
    changes: int,
    may_stop: bool,
    limits: PatchLimits = NO_LIMITS,
) -> Schema:
    """`n` variants, each a list of up to `changes` changes. With code open, fewer will do.

    Where the limits ask for one change in each group and no other, a variant has a key for each.
    """

    def change(names: Iterable[str]) -> Schema:
        return {"anyOf": [o for n in names if n in knobs for o in _changes(knobs[n], values[n])]}

    rewrite = any(knob.kind == "code" for knob in knobs.values())
    if limits.only_groups:
        variant = _object(**{group: change(names) for group, names in limits.groups.items()})
    else:
        variant = _array(change(knobs), limits.changes or 1, limits.changes or changes)
    return _object(
        explanation=_string(_CODE_EXPLANATION if rewrite else _EXPLANATION),
        action=_enum("tune", *["rewrite"] * rewrite, *["stop"] * may_stop),
        variants=_array(variant, 0 if may_stop else 1 if rewrite else n, n),
    )


def advice_schema(
    knobs: Mapping[str, Knob], values: Mapping[str, Value], moves: int, may_stop: bool
) -> Schema:
    """Up to `moves` moves: a direction for a number, or a value to look near."""
    options = [
        _object(**{direction: _enum(*names)})
        for direction in ("raise", "lower")
        if (names := [n for n, knob in knobs.items() if direction in directions(knob, values[n])])
    ]
    options += [_object(set=_enum(name), to=_value(knob)) for name, knob in knobs.items()]
    return _object(
        explanation=_string(_EXPLANATION),
        action=_enum("advise", *["stop"] * may_stop),
        moves=_array({"anyOf": options}, 0 if may_stop else 1, moves),
    )


def short_schema(schema: Schema, knobs: Mapping[str, Knob]) -> Schema:
    """Either schema with one entry for all the knobs, which leaves their ranges to the parser."""
    kinds = {knob.kind: knob for knob in knobs.values()}
    values: list[Schema] = [{"type": name} for name in ("number", "boolean", "string")]
    values += [_value(kinds[kind]) for kind in ("vector", "code", "text") if kind in kinds]
    change = {
        "type": "object",
        "properties": {
            **{verb: _string() for verb in ("raise", "lower", "set")},
            "from": {"type": "number"},
            "to": {"anyOf": values},
        },
        "additionalProperties": False,
    }
    parts = dict(schema["properties"])
    if "moves" in parts:
        parts["moves"] = {**parts["moves"], "items": change}
    else:
        variant = parts["variants"]["items"]
        if "properties" in variant:
            variant = _object(**dict.fromkeys(variant["properties"], change))
        else:
            variant = {**variant, "items": change}
        parts["variants"] = {**parts["variants"], "items": variant}
    return _object(**parts)


def directions(knob: Knob, current: Value) -> list[str]:
    """Those of `raise` and `lower` for which a number has room."""
    if knob.kind not in ("real", "integer"):
        return []
    assert isinstance(current, int | float)
    low, high = _ends(knob)
    return ["raise"] * (current < high) + ["lower"] * (current > low)


def _changes(knob: Knob, current: Value) -> list[Schema]:
    if knob.kind not in ("real", "integer"):
        return [_object(set=_enum(knob.name), to=_value(knob))]
    assert isinstance(current, int | float)
    low, high = _ends(knob)
    if knob.kind == "integer":
        bounds = {
            "raise": {"minimum": current + 1, "maximum": high},
            "lower": {"minimum": low, "maximum": current - 1},
        }
    else:
        bounds = {
            "raise": {"exclusiveMinimum": current, "maximum": high},
            "lower": {"minimum": low, "exclusiveMaximum": current},
        }
    kind = _value(knob)["type"]
    return [
        _object(
            **{way: _enum(knob.name), "from": _enum(current), "to": {"type": kind, **bounds[way]}}
        )
        for way in directions(knob, current)
    ]


def _value(knob: Knob) -> Schema:
    low, high = _ends(knob)
    number = {"type": "number", "minimum": low, "maximum": high}
    match knob.kind:
        case "real":
            return number
        case "integer":
            return {**number, "type": "integer"}
        case "choice":
            return _enum(*knob.choices)
        case "vector":
            return _array(number, knob.size, knob.size)
    edit = _object(find=_string(), replace=_string())
    return {"anyOf": [_object(edits={"type": "array", "items": edit, "minItems": 1}), _string()]}


def _ends(knob: Knob) -> tuple[float, float]:
    if knob.kind == "integer":
        return math.ceil(knob.low), math.floor(knob.high)
    return knob.low, knob.high


def _object(**properties: Schema) -> Schema:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _array(items: Schema, least: int, most: int) -> Schema:
    return {"type": "array", "items": items, "minItems": least, "maxItems": most}


def _string(longest: int | None = None) -> Schema:
    return {"type": "string"} | ({"maxLength": longest} if longest else {})


def _enum(*values: object) -> Schema:
    """Hosted models want a type beside an enum."""
    names = {bool: "boolean", int: "integer", float: "number", str: "string"}
    types = sorted({names[type(value)] for value in values})
    return {"type": types[0] if len(types) == 1 else types, "enum": list(values)}
