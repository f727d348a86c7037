"""A model's reply tunes settings, rewrites code or stops the search.

```json
{"action": "tune", "explanation": "...", "variants": [{"agent.discount": 0.99}, {"replay": 4}]}
{"action": "rewrite", "explanation": "...", "variants": [{"agent.source": {"block": 1}}]}
{"action": "stop", "explanation": "..."}
```

A name may be full, nested, or short where only one setting fits. A variant may also be a list of
changes, as in `[{"raise": "agent.discount", "from": 0.9, "to": 0.99}]`. There only the name and
`to` count, and the first value of a setting stands. The value of code or text is one of these:

- A string is the whole new text.
- `{"edits": [{"find": "...", "replace": "..."}]}` is up to 50 edits, each of which must match once.
- `{"block": 1}` is the reply's first fenced block that is not JSON, with the text or edits of it.

Fewer variants than were asked for are fine, and extra ones and repeats are dropped. A reply goes
back to the model if it is malformed, has a value out of range, names a setting that is not in
`tune`, or has no new variant.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum
from functools import partial
from typing import Any

from llmrl.core.candidates import NO_REASON, Proposal
from llmrl.core.code import is_path
from llmrl.core.errors import BadReply, BadValue
from llmrl.core.evidence import Evidence
from llmrl.core.knobs import Knob
from llmrl.core.text import shorten
from llmrl.llm.parsing import MAX_CHARACTERS, code_blocks, extract_json, strip_reasoning
from llmrl.proposers.batch import Batch, Repeat
from llmrl.proposers.edits import names_file, new_text
from llmrl.proposers.edits.excerpt import Excerpt
from llmrl.proposers.edits.plain import Section, read_sections

MAX_EXPLANATION = 2000
MAX_VARIANTS = 1000
_SHAPE = '{"action": "tune", "explanation": "...", "variants": [{"KNOB": VALUE}]}'
_VERBS = ("raise", "lower", "set")
_JSON_FORM = re.compile(r"""["'](variants|constants)["']\s*:|"action"\s*:\s*"stop\"""")

# A variant's changes, and its own explanation if it has one.
_Variant = tuple[Mapping[str, object], str]


class Direction(Enum):
    """Stands for the value in a change that gives none."""

    HIGHER = "raise"
    LOWER = "lower"


def parse_reply(text: str, evidence: Evidence, n: int) -> Proposal:
    """The first `n` new variants. Raises `BadReply` if one is not allowed, or none is new."""
    if sections := _plain_sections(text, evidence):
        said = dict.fromkeys(section.explanation for section in sections)
        variants = [partial(_read_section, section, evidence) for section in sections]
        return _proposal(variants, _explanation(" ".join(said)), evidence, n)
    reply = extract_json(text)
    if "constants" in reply and "variants" not in reply:  # one patch, as patch.json holds it
        reply = {"action": "tune", **reply, "variants": [reply["constants"]]}
    action, explanation = read_header(reply, ("tune", "rewrite", "stop"), _SHAPE)
    if action == "stop":
        return Proposal(stop=True, explanation=explanation)
    blocks = [body for info, body in code_blocks(text) if _is_code(info, body)]
    variants = [partial(_read_variant, each, evidence, blocks) for each in read_variants(reply)]
    return _proposal(variants, explanation, evidence, n)


def parse_excerpt(text: str, evidence: Evidence, excerpt: Excerpt) -> Proposal:
    """A small model's new version of an excerpt. It may answer in any other form too."""
    sections = read_sections(text)
    if _JSON_FORM.search(text):
        return parse_reply(text, evidence, 1)
    if not (blocks := [block for section in sections for _, block in section.blocks]):
        raise BadReply("It holds no code. Write the code between ```python and ```.")
    try:
        changes = {excerpt.knob: excerpt.rewritten(blocks)}
    except BadValue as error:
        raise BadReply(error.problem) from None
    return _proposal([lambda: (changes, "")], _explanation(sections[0].explanation), evidence, 1)


def open_sources(evidence: Evidence) -> dict[str, str]:
    """The incumbent's text of each code knob that may change."""
    knobs, values = evidence.space.tunable(evidence.incumbent), evidence.incumbent.values
    return {name: str(values[name]) for name, knob in knobs.items() if knob.kind == "code"}


def _proposal(
    variants: Sequence[Callable[[], _Variant]], explanation: str, evidence: Evidence, n: int
) -> Proposal:
    batch = Batch(evidence, n)
    problems, repeats = [], []
    for number, read in enumerate(variants, start=1):
        try:
            changes, own = read()
            for name, value in changes.items():
                if isinstance(value, Direction):
                    raise BadValue(f'{shorten(name, 60)} needs its new value, under "to".')
            batch.add(changes, explanation=own[:MAX_EXPLANATION] or explanation, author="llm")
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


def _plain_sections(text: str, evidence: Evidence) -> list[Section]:
    """The variants of a reply that gives code without the JSON form."""
    if len(text) > MAX_CHARACTERS or not open_sources(evidence):
        return []
    sections = [] if _JSON_FORM.search(strip_reasoning(text)) else read_sections(text)
    return sections if any(section.blocks for section in sections) else []


def _read_section(section: Section, evidence: Evidence) -> _Variant:
    changes = read_changes(section.values(), evidence) | section.texts(open_sources(evidence))
    return changes, section.explanation


def _read_variant(variant: object, evidence: Evidence, blocks: Sequence[str]) -> _Variant:
    own = variant.pop("explanation", "") if isinstance(variant, dict) else ""
    return read_changes(variant, evidence, blocks), own if isinstance(own, str) else ""


def _explanation(text: str) -> str:
    return text.strip()[:MAX_EXPLANATION] or NO_REASON


def read_header(reply: Mapping[str, Any], actions: Sequence[str], shape: str) -> tuple[str, str]:
    """The reply's action and explanation."""
    action, explanation = reply.get("action"), reply.get("explanation")
    if not isinstance(action, str) or action.strip().lower() not in actions:
        raise BadReply(f'"action" must be one of {", ".join(actions)}, as in {shape}.')
    if not isinstance(explanation, str):
        raise BadReply(f'"explanation" must be a string that says why, as in {shape}.')
    return action.strip().lower(), _explanation(explanation)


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
    No schema can keep a list from naming a knob twice, so there its first value stands, though a
    file's edits add up. Where the limits have groups, it may map each group's name to its change.
    """
    tunable = evidence.space.tunable(evidence.incumbent)
    known = evidence.space.knobs_of(evidence.incumbent)
    groups = {name.partition(".")[0] for name in known}
    sources = [name for name in open_sources(evidence) if is_path(name)]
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
                current: object = evidence.incumbent.values[name]
                current = changes.get(name, current) if name in sources else current
                value = new_text(name, value, str(current), blocks)
            named[name] = value
        changes |= {n: v for n, v in named.items() if n not in changes or n in sources}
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
    """`discount` as `agent.discount`, and `dock.py` as `envs/dock.py`, where no other ends so."""
    if written in knobs:
        return written
    files = [name for name, knob in knobs.items() if knob.kind == "code" and is_path(name)]
    matches = [name for name in files if names_file(written, name)]
    for name in (name for name in knobs if name not in files):
        file, _, constant = name.rpartition(":")
        matches += [name] * (written == (constant if file in files else name.partition(".")[2]))
    if len(matches) > 1:
        raise BadValue(f"{written} is ambiguous. Write {' or '.join(matches)}.")
    return matches[0] if matches else written


def _is_code(info: str, body: str) -> bool:
    return not info.lower().startswith("json") and not body.lstrip().startswith("{")
