"""The JSON schemas of replies. A constrained model writes the keys in the order given here.

The explanation comes first, so that it can guide the rest. A change names its direction and the
current value before the new one, because a small model otherwise writes the current value back.
Every allowed value stays open: a schema rules out only what the parser would refuse or ignore.
"""

import json
from collections.abc import Iterable, Mapping

from llmrl.core.knobs import Knob, Value
from llmrl.core.patch_limits import NO_LIMITS, PatchLimits
from llmrl.llm.json_schema import Schema, array_of, object_of, one_of, string

_EXPLANATION, _CODE_EXPLANATION = 240, 600  # characters
_LEVELS = 50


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
        reachable = [knobs[name] for name in names if name in knobs]
        return {"anyOf": [way for knob in reachable for way in _changes(knob, values[knob.name])]}

    rewrite = any(knob.kind == "code" for knob in knobs.values())
    if limits.only_groups:
        variant = object_of(**{group: change(names) for group, names in limits.groups.items()})
    else:
        variant = array_of(change(knobs), limits.changes or 1, limits.changes or changes)
    return object_of(
        explanation=string(_CODE_EXPLANATION if rewrite else _EXPLANATION),
        action=one_of("tune", *["rewrite"] * rewrite, *["stop"] * may_stop),
        variants=array_of(variant, 0 if may_stop else 1 if rewrite else n, n),
    )


def advice_schema(
    knobs: Mapping[str, Knob], values: Mapping[str, Value], moves: int, may_stop: bool
) -> Schema:
    """Up to `moves` moves: a direction for a number, or a value to look near."""
    options = [
        object_of(**{direction: one_of(*names)})
        for direction in ("raise", "lower")
        if (names := [n for n, knob in knobs.items() if direction in directions(knob, values[n])])
    ]
    options += [object_of(set=one_of(name), to=_value(knob)) for name, knob in knobs.items()]
    return object_of(
        explanation=string(_EXPLANATION),
        action=one_of("advise", *["stop"] * may_stop),
        moves=array_of({"anyOf": options}, 0 if may_stop else 1, moves),
    )


def short_schema(schema: Schema, knobs: Mapping[str, Knob]) -> Schema:
    """Either schema with one entry for all the knobs, which leaves their ranges to the parser."""
    kinds = {knob.kind: knob for knob in knobs.values()}
    values: list[Schema] = [{"type": name} for name in ("number", "boolean", "string")]
    values += [_value(kinds[kind]) for kind in ("vector", "code", "text") if kind in kinds]
    values += [{"type": "null"}] * any(None in knob.choices for knob in knobs.values())
    change = {
        "type": "object",
        "properties": {
            **{verb: string() for verb in ("raise", "lower", "set")},
            "from": {"type": "number"},
            "to": {"anyOf": values},
        },
        "additionalProperties": False,
    }
    parts = {**schema["properties"], "explanation": string()}
    if "moves" in parts:
        parts["moves"] = {**parts["moves"], "items": change}
    else:
        variant = parts["variants"]["items"]
        if "properties" in variant:
            variant = object_of(**dict.fromkeys(variant["properties"], change))
        else:
            variant = {**variant, "items": change}
        parts["variants"] = {**parts["variants"], "items": variant}
    return object_of(**parts)


def directions(knob: Knob, current: Value) -> list[str]:
    """Those of `raise` and `lower` for which a number has room."""
    if knob.kind not in ("real", "integer"):
        return []
    assert isinstance(current, int | float)
    low, high = _ends(knob)
    return ["raise"] * (current < high) + ["lower"] * (current > low)


def _changes(knob: Knob, current: Value) -> list[Schema]:
    if knob.kind not in ("real", "integer"):
        return [object_of(set=one_of(knob.name), to=_value(knob))]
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
    kind, levels = _value(knob)["type"], _levels(knob)

    def to(way: str) -> Schema:
        beyond = [n for n in levels if (n > current if way == "raise" else n < current)]
        return one_of(*beyond) if beyond else {"type": kind, **bounds[way]}

    return [
        object_of(**{way: one_of(knob.name), "from": one_of(current), "to": to(way)})
        for way in directions(knob, current)
    ]


def _levels(knob: Knob) -> list[float]:
    """A stepped number's values, if they are few enough to list."""
    listed = knob.is_stepped and len(knob.levels) <= _LEVELS
    return [knob.level(index) for index in knob.levels] if listed else []


def _value(knob: Knob) -> Schema:
    if levels := _levels(knob):
        return one_of(*levels)
    low, high = _ends(knob)
    number = {"type": "number", "minimum": low, "maximum": high}
    match knob.kind:
        case "real":
            return number
        case "integer":
            return {**number, "type": "integer"}
        case "choice":
            # Hosted models take no list in an enum, and the knob takes a list's text.
            return one_of(*(json.dumps(c) if isinstance(c, tuple) else c for c in knob.choices))
        case "vector":
            return array_of(number, knob.size, knob.size)
    edit = object_of(find=string(), replace=string())
    return {"anyOf": [object_of(edits={"type": "array", "items": edit, "minItems": 1}), string()]}


def _ends(knob: Knob) -> tuple[float, float]:
    if levels := knob.levels:
        return knob.level(levels[0]), knob.level(levels[-1])
    return knob.low, knob.high
