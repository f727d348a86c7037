"""From a model's reply to a proposal."""

from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from typing import Any

from llmrl.core.candidates import NO_REASON, Proposal
from llmrl.core.errors import BadReply, BadValue
from llmrl.core.evidence import Evidence
from llmrl.core.knobs import Knob
from llmrl.core.text import shorten
from llmrl.llm.parsing import code_blocks, extract_json
from llmrl.proposers.batch import Batch, Repeat
from llmrl.proposers.edits import new_text

MAX_EXPLANATION = 2000
MAX_VARIANTS = 1000
_SHAPE = '{"action": "tune", "explanation": "...", "variants": [{"KNOB": VALUE}]}'
_VERBS = ("raise", "lower", "set")


class Direction(Enum):
    """Stands for the value in a change that gives none."""

    HIGHER = "raise"
    LOWER = "lower"


def parse_reply(text: str, evidence: Evidence, n: int) -> Proposal:
    """The first `n` new variants. Raises `BadReply` if one is not allowed, or none is new."""
    reply = extract_json(text)
    if "constants" in reply and "variants" not in reply:  # one patch, as patch.json holds it
        reply = {"action": "tune", **reply, "variants": [reply["constants"]]}
    action, explanation = read_header(reply, ("tune", "rewrite", "stop"), _SHAPE)
    if action == "stop":
        return Proposal(stop=True, explanation=explanation)
    batch = Batch(evidence, n)
    blocks = [body for info, body in code_blocks(text) if _is_code(info, body)]
    problems, repeats = [], []
    for number, variant in enumerate(read_variants(reply), start=1):
        try:
            changes = read_changes(variant, evidence, blocks)
            for name, value in changes.items():
                if isinstance(value, Direction):
                    raise BadValue(f'{shorten(name, 60)} needs its new value, under "to".')
            batch.add(changes, explanation=explanation, author="llm")
        except Repeat as repeat:
            repeats.append(f"Variant {number}: {repeat.problem}")
        except BadValue as error:
            problems.append(f"Variant {number}: {error.problem}")
        if batch.full or len(problems) >= n:
            break
    if problems:
        raise BadReply("\n".join(problems))
    if not batch.patches:
        raise BadReply("\n".join([*repeats[:n], "Choose other knobs, or other values."]))
    return batch.proposal(explanation)


def read_header(reply: Mapping[str, Any], actions: Sequence[str], shape: str) -> tuple[str, str]:
    """The reply's action and explanation."""
    action, explanation = reply.get("action"), reply.get("explanation")
    if not isinstance(action, str) or action.strip().lower() not in actions:
        raise BadReply(f'"action" must be one of {", ".join(actions)}, as in {shape}.')
    if not isinstance(explanation, str):
        raise BadReply(f'"explanation" must be a string that says why, as in {shape}.')
    return action.strip().lower(), explanation.strip()[:MAX_EXPLANATION] or NO_REASON


def read_variants(reply: Mapping[str, Any]) -> list[object]:
    variants = reply.get("variants")
    if not isinstance(variants, list) or not 1 <= len(variants) <= MAX_VARIANTS:
        raise BadReply(f'"variants" must be a list of 1 to {MAX_VARIANTS} entries, as in {_SHAPE}.')
    return variants


def read_changes(
    variant: object, evidence: Evidence, blocks: Sequence[str] = ()
) -> dict[str, object]:
    """A variant's values under their full names, with edits applied. Raises `BadValue`.

    A variant is `{"KNOB": VALUE, ...}`, or a list of changes like `{"raise": "KNOB", "to": VALUE}`.
    No schema can keep a list from naming a knob twice, so there its first value stands. Where the
    limits have groups, it may also map each group's name to its change.
    """
    tunable = evidence.space.tunable(evidence.incumbent)
    known = evidence.space.knobs_of(evidence.incumbent)
    groups = {name.partition(".")[0] for name in known}
    changes: dict[str, object] = {}
    if (
        isinstance(variant, dict)
        and variant
        and variant.keys() <= evidence.space.limits.groups.keys()
    ):
        variant = list(variant.values())
    for part in variant if isinstance(variant, list) else [variant]:
        named: dict[str, object] = {}
        for written, value in _entries(part, groups):
            name = _full_name(written, known)
            if name in named:
                raise BadValue(f"{shorten(name, 60)} is given twice.")
            if name in tunable and tunable[name].kind in ("code", "text"):
                value = new_text(name, value, str(evidence.incumbent.values[name]), blocks)
            named[name] = value
        changes |= {name: value for name, value in named.items() if name not in changes}
    return changes


def _entries(part: object, groups: set[str]) -> Iterator[tuple[str, object]]:
    if not isinstance(part, dict):
        raise BadValue('It must be an object such as {"KNOB": VALUE}, or a list of objects.')
    if verb := next((verb for verb in _VERBS if isinstance(part.get(verb), str)), None):
        if set(part) - {verb, "from", "to"} or (verb == "set" and "to" not in part):
            raise BadValue(f'Write each change by itself, as {{"{verb}": "KNOB", "to": VALUE}}.')
        yield part[verb], part["to"] if "to" in part else Direction(verb)
        return
    for key, value in part.items():
        if key in groups and isinstance(value, dict):
            yield from ((f"{key}.{inner}", entry) for inner, entry in value.items())
        else:
            yield key, value


def _full_name(written: str, knobs: Mapping[str, Knob]) -> str:
    """`discount` as `agent.discount`, where no other knob ends that way."""
    matches = [name for name in knobs if name.partition(".")[2] == written]
    if len(matches) > 1:
        raise BadValue(f"{written} is ambiguous. Write {' or '.join(matches)}.")
    return matches[0] if matches else written


def _is_code(info: str, body: str) -> bool:
    return not info.lower().startswith("json") and not body.lstrip().startswith("{")
