"""A model's reply: the schema that shapes it, and the parser that turns it into a proposal."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from llmrl.core.candidates import Proposal
from llmrl.core.errors import BadReply, BadValue
from llmrl.core.evidence import Evidence
from llmrl.core.knobs import Knob
from llmrl.core.text import shorten
from llmrl.llm.parsing import code_blocks, extract_json, strip_reasoning
from llmrl.proposers.batch import Batch, Repeat
from llmrl.proposers.edits import new_text

Schema = dict[str, Any]

MAX_EXPLANATION = 2000
_SHAPE = '{"action": "tune", "explanation": "...", "variants": [{"KNOB": VALUE}]}'


def object_schema(properties: Mapping[str, Schema], *, required: bool = True) -> Schema:
    """An object with these keys and no others. A constrained model writes them in this order."""
    return {
        "type": "object",
        "properties": dict(properties),
        "required": list(properties) if required else [],
        "additionalProperties": False,
    }


def value_schema(knob: Knob) -> Schema:
    """Every value that the knob allows."""
    number = {"type": "number", "minimum": knob.low, "maximum": knob.high}
    match knob.kind:
        case "real":
            return number
        case "integer":
            low, high = math.ceil(knob.low), math.floor(knob.high)
            return {"type": "integer", "minimum": low, "maximum": high}
        case "choice":
            return {"enum": list(knob.choices)}
        case "vector":
            return {"type": "array", "items": number, "minItems": knob.size, "maxItems": knob.size}
    edit = object_schema({"find": {"type": "string"}, "replace": {"type": "string"}})
    edits = object_schema({"edits": {"type": "array", "items": edit, "minItems": 1}})
    return {"anyOf": [edits, {"type": "string"}]}


def reply_schema(
    knobs: Mapping[str, Knob], n: int, changes: int, *, may_stop: bool, characters: int
) -> Schema:
    """The schema of a tuning reply. The explanation comes first, so that it can guide the rest."""
    rewrite = any(knob.kind == "code" for knob in knobs.values())
    options = [object_schema({name: value_schema(knob)}) for name, knob in knobs.items()]
    variant = {"type": "array", "items": {"anyOf": options}, "minItems": 1, "maxItems": changes}
    return object_schema(
        {
            "explanation": {"type": "string", "maxLength": characters},
            "action": {"enum": ["tune", *["rewrite"] * rewrite, *["stop"] * may_stop]},
            "variants": {
                "type": "array",
                "items": variant,
                "minItems": 0 if may_stop else n,
                "maxItems": n,
            },
        }
    )


def parse_reply(text: str, evidence: Evidence, n: int) -> Proposal:
    """Raises `BadReply`. Repeats are dropped if another variant is new, as are those past `n`."""
    reply = extract_json(text)
    action, explanation = read_header(reply, ("tune", "rewrite", "stop"), _SHAPE)
    if action == "stop":
        return Proposal(stop=True, explanation=explanation)
    batch = Batch(evidence, n)
    blocks = [body for info, body in code_blocks(strip_reasoning(text)) if _is_code(info, body)]
    problems, repeats = [], []
    for number, variant in enumerate(read_variants(reply), start=1):
        try:
            changes = read_changes(variant, evidence, blocks)
            batch.add(changes, explanation=explanation, author="llm")
        except Repeat as repeat:
            repeats.append(f"Variant {number}: {repeat.problem}")
        except BadValue as error:
            problems.append(f"Variant {number}: {error.problem}")
        if batch.full or len(problems) + len(repeats) > 2 * n:
            break
    if problems:
        raise BadReply("\n".join(problems))
    if not batch.patches:
        raise BadReply("\n".join([*repeats, "Choose other knobs, or other values."]))
    return batch.proposal(explanation)


def read_header(reply: Mapping[str, Any], actions: Sequence[str], shape: str) -> tuple[str, str]:
    """The reply's action and explanation."""
    action, explanation = reply.get("action"), reply.get("explanation")
    if not isinstance(action, str) or action.strip().lower() not in actions:
        raise BadReply(f'"action" must be one of {", ".join(actions)}, as in {shape}.')
    if not isinstance(explanation, str):
        raise BadReply(f'"explanation" must be a string that says why, as in {shape}.')
    return action.strip().lower(), explanation.strip()[:MAX_EXPLANATION] or "No reason was given."


def read_variants(reply: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """Each is an object, or a list of objects in which a knob's first value stands."""
    written = reply.get("variants")
    variants = []
    for variant in written if isinstance(written, list) and written else [None]:
        merged: dict[str, Any] = {}
        for part in variant if isinstance(variant, list) else [variant]:
            if not isinstance(part, dict):
                raise BadReply(f'"variants" must be a list of one or more objects, as in {_SHAPE}.')
            merged |= {key: value for key, value in part.items() if key not in merged}
        variants.append(merged)
    return variants


def read_changes(
    variant: Mapping[str, Any], evidence: Evidence, blocks: Sequence[str] = ()
) -> dict[str, object]:
    """A variant's values under their full names, with edits applied. Raises `BadValue`."""
    tunable = evidence.space.tunable(evidence.incumbent)
    known = evidence.space.knobs_of(evidence.incumbent)
    changes: dict[str, object] = {}
    for written, value in _flatten(variant, {name.partition(".")[0] for name in known}):
        name = full_name(written, known)
        if name in changes:
            raise BadValue(f"{shorten(name, 60)} is given twice.")
        if name in tunable and tunable[name].kind in ("code", "text"):
            value = new_text(name, value, str(evidence.incumbent.values[name]), blocks)
        changes[name] = value
    return changes


def full_name(written: str, knobs: Mapping[str, Knob]) -> str:
    """`discount` as `agent.discount`, where no other knob ends that way."""
    matches = [name for name in knobs if name.partition(".")[2] == written]
    if len(matches) > 1:
        raise BadValue(f"{written} is ambiguous. Write {' or '.join(matches)}.")
    return matches[0] if matches else written


def _flatten(variant: Mapping[str, Any], groups: set[str]) -> Iterator[tuple[str, object]]:
    for key, value in variant.items():
        if key in groups and isinstance(value, dict):
            yield from ((f"{key}.{inner}", entry) for inner, entry in value.items())
        else:
            yield key, value


def _is_code(info: str, body: str) -> bool:
    return info.strip().lower() != "json" and not body.lstrip().startswith("{")
