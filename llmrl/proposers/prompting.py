"""A model gets the full prompt, or the short one if its window is 8,192 tokens or less.

| | Full | Short |
|---|---|---|
| The task, objective, guardrails and `notes` | yes | yes |
| Each setting in `tune`, with its range, meaning and value | yes | yes |
| A script's command, the fixed settings, the gate and the budget left | yes | no |
| What observations, actions and signals mean | yes | for code or `env.*` |
| The source of your environment, and the files of `agent.show` | yes | no |
| Results | all, with their noise | the latest |
| Learning curves and other logged series | yes | no |
| The diagnosis | symptoms | with remedies |
| Opening guesses in a race | up to 6 | up to 4 |

What stays the same comes first, so that a provider can cache it. If the window is too small, the
full prompt keeps the baseline and the current best, and then in this order: the leaders, the
model's latest variants and the worst; the series of the current best; the environment's source; up
to 100 other results; and their series.

Where code may change, a prompt adds the interface, the source, the diff of each attempt and the
latest tracebacks. The short prompt asks for a diff of one line, and outside a race for numbers in
every other cycle.

A stop is offered once the score is within 2% of a known optimum, or when the study has gained
something and then accepts nothing for three cycles. A model whose decoding is not constrained may
stop at any time.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

from llmrl.core.candidates import Candidate, largest_changes
from llmrl.core.code import REGION_START, is_path, is_python
from llmrl.core.evidence import Evidence
from llmrl.core.knobs import Knob, Value
from llmrl.core.monitor import Monitor, summary
from llmrl.core.record import Cycle
from llmrl.core.text import shorten
from llmrl.llm.interface import Message, Question
from llmrl.prompts import render, wording
from llmrl.proposers.briefing import Briefing, code_diff, reason_of, traceback_of
from llmrl.proposers.diagnosis import Symptom, diagnose
from llmrl.proposers.edits.definitions import defines_nothing
from llmrl.proposers.edits.excerpt import Excerpt
from llmrl.proposers.remedies import remedies
from llmrl.proposers.sampler import scalar_knobs
from llmrl.proposers.schemas import directions

T = TypeVar("T")
Form = Literal["auto", "full", "short"]

# A small model stops whenever it may, so it is asked only after this many cycles with no gain.
IDLE_CYCLES = 3
_CHANGES = 3  # shown of a sampled variant
_EXCHANGE: tuple[Literal["user", "assistant"], ...] = ("user", "assistant")
_FINDINGS, _REMEDIES = 4, 2  # in the short form; for each symptom


@dataclass(frozen=True)
class Attempt:
    """A past variant in words. `diff` and `traceback` are for the latest cycle only."""

    changes: str
    verdict: str
    reason: str
    diff: str = ""
    traceback: str = ""


@dataclass(frozen=True)
class Finding:
    """A line of the diagnosis, with the knobs that could be raised, lowered or changed."""

    words: str
    higher: Sequence[str] = ()
    lower: Sequence[str] = ()
    other: Sequence[str] = ()


def may_stop(evidence: Evidence) -> bool:
    """Whether the prompt offers to stop. The parser takes a stop at any time."""
    # An agent in segments changes, so what was no help may be now. A race spends its budget anyway.
    if evidence.segment or evidence.trainings:
        return False
    recent = evidence.history[-IDLE_CYCLES:]
    idle = len(recent) == IDLE_CYCLES and all(c.verdict.kind != "accepted" for c in recent)
    solved = evidence.objective.metric == "score" and "solved" in _figures(diagnose(evidence))
    return solved or (idle and evidence.incumbent != evidence.baseline)


def in_form(form: Form, question: Callable[[bool], Question[T]]) -> Question[T]:
    """`question(full)` in that form. With `auto`, the model that is asked decides."""
    full, short = (replace(question(full), wording=wording()) for full in (True, False))
    return {"auto": replace(full, short=short), "full": full, "short": short}[form]


def tuning_prompt(
    evidence: Evidence, n: int, changes: int, briefing: Briefing | None, history: int
) -> tuple[Message, ...]:
    """Asks for `n` variants of up to `changes` knobs.

    The full form has a `briefing`, and `history` of its details. The short one has so many cycles.
    """
    knobs = evidence.space.reachable(evidence.incumbent)
    if not briefing:  # a small model is asked for code by `excerpt_prompt`
        knobs = {name: knob for name, knob in knobs.items() if knob.kind != "code"} or knobs
    return _prompt("tune", evidence, knobs, briefing, history, n=n, changes=changes)


def excerpt_prompt(evidence: Evidence, excerpt: Excerpt, history: int) -> tuple[Message, ...]:
    """Asks a small model to change one function, or a few lines."""
    knob = evidence.space.knobs_of(evidence.incumbent)[excerpt.knob]
    return _prompt("excerpt", evidence, {knob.name: knob}, None, history, excerpt=excerpt)


def advice_prompt(
    evidence: Evidence,
    moves: int,
    guess: Mapping[str, Value],
    briefing: Briefing | None,
    history: int,
) -> tuple[Message, ...]:
    """Asks for advice. `guess` is what the sampler would try next, if it has a view yet."""
    knobs = scalar_knobs(evidence.space, evidence.incumbent)
    guessed = (
        largest_changes(evidence.incumbent, Candidate(guess), knobs, _CHANGES) if guess else ""
    )
    moves = min(moves, len(knobs))
    return _prompt("advise", evidence, knobs, briefing, history, moves=moves, guess=guessed)


def _prompt(
    template: str,
    evidence: Evidence,
    knobs: Mapping[str, Knob],
    briefing: Briefing | None,
    history: int,
    **extra: object,
) -> tuple[Message, ...]:
    cycles = min(history, len(evidence.history))
    values, limits = evidence.incumbent.values, evidence.space.limits
    shown = evidence.history[len(evidence.history) - cycles :]
    code = [knob for knob in knobs.values() if knob.kind == "code"]
    files = {knob.name: str(values[knob.name]) for knob in code if is_path(knob.name)}
    example = not (code or briefing)  # a model that can write code needs none
    symptoms = diagnose(evidence)
    found = _figures(symptoms)
    plain = [Finding(words) for words in described(evidence, symptoms)]
    text = render(
        template,
        evidence=evidence,
        knobs=[knob for knob in knobs.values() if knob.kind != "code"],
        code=code,
        # The examples name the first.
        files=sorted(files, key=lambda name: is_python(name) and defines_nothing(files[name])),
        values=values,
        example=example,
        room={name: directions(knob, values[name]) for name, knob in knobs.items()},
        regions=any(REGION_START in str(values[knob.name]).lower() for knob in code),
        trains_elsewhere=any(f"env.{key}" in knobs for key in evidence.incumbent.of_group("env")),
        symptoms=found,
        # The short form's remedies are settings, which would lead a question about code astray.
        diagnosis=plain if briefing or code else _short_diagnosis(evidence, symptoms),
        limits=limits,
        segment=_segment_summary(evidence),
        attempts=[a for c in shown for a in _attempts(evidence, c, latest=c is shown[-1])],
        may_stop=may_stop(evidence),
        full=briefing is not None,
        advising=template == "advise",
        **(briefing.showing(history) if briefing else {}),
        **extra,
    )
    groups = list(limits.groups) if limits.only_groups else []
    sample = "example_patch" if limits.restricts_values else "example"
    likeness = {"advising": template == "advise", "groups": groups, "failing": "failing" in found}
    worked = [Message(role, render(sample, role=role, **likeness)) for role in _EXCHANGE if example]
    return (
        Message("system", render("system", json=template != "excerpt")),
        *worked,
        Message("user", text),
    )


def _figures(symptoms: Sequence[Symptom]) -> dict[str, float]:
    return {symptom.name: symptom.figure for symptom in symptoms}


def _segment_summary(evidence: Evidence) -> dict[str, float]:
    """The last segment's figures, less the spreads, and the rates that this task does not have."""
    if evidence.segment is None:
        return {}
    metrics = evidence.problem.metrics
    figures = summary(Monitor.of(evidence.segment.episodes, metrics))
    return {
        name: value
        for name, value in figures.items()
        if name in metrics or not name.endswith(("_rate", "_std"))
    }


def _attempts(evidence: Evidence, cycle: Cycle, latest: bool) -> list[Attempt]:
    knobs = evidence.space.knobs_of(cycle.parent)
    attempts = []
    for patch, result in zip(cycle.proposal.patches, cycle.verdict.variants, strict=False):
        most = None if patch.author == "llm" else _CHANGES
        changes = largest_changes(cycle.parent, patch.candidate, knobs, most)
        if evidence.trainings:  # a race's cycles have different parents, and few variants
            changes = largest_changes(evidence.incumbent, patch.candidate, knobs)
        code = [name for name in patch.changes if name in knobs and knobs[name].kind == "code"]
        if code:
            changes += f" ({shorten(patch.explanation, 160)})"
        diff = code_diff(evidence, cycle, patch.candidate, result) if latest else ""
        traceback = traceback_of(result) if latest else ""
        reason = reason_of(result)
        attempts.append(
            Attempt(changes or "the current values", result.verdict, reason, diff, traceback)
        )
    return attempts or [Attempt("no variant", cycle.verdict.kind, shorten(cycle.verdict.reason))]


def described(evidence: Evidence, symptoms: Sequence[Symptom]) -> list[str]:
    """Each symptom in a sentence."""
    return [render("symptom", symptom=each, limits=evidence.space.limits) for each in symptoms]


def _short_diagnosis(evidence: Evidence, symptoms: list[Symptom]) -> list[Finding]:
    """A small model repeats the diagnosis, so each cycle's has news, and offers other moves."""
    later = bool(evidence.history) and not evidence.segment
    most = None if evidence.segment else _REMEDIES  # a patch may need one for each of its groups
    findings, named = list[Finding](), set[str]()
    offered = remedies(evidence, symptoms).values()
    for symptom, words, moves in zip(symptoms, described(evidence, symptoms), offered, strict=True):
        moves = [move for move in moves if move.knob not in named][:most]
        named |= {move.knob for move in moves}
        higher, lower = ([knob for knob, own in moves if own == way] for way in (1, -1))
        if moves or not later or symptom.name == "solved":
            findings.append(Finding(words, higher, lower))
    if not later:
        return findings[:_FINDINGS]
    last = evidence.history[-1]
    changed = Counter(n for c in evidence.history for p in c.proposal.patches for n in p.changes)
    knobs = scalar_knobs(evidence.space, evidence.incumbent)
    others = sorted((name for name in knobs if name not in named), key=changed.__getitem__)
    helped = last.parent.id != evidence.incumbent.id and not last.verdict.rollback
    words = "The last change helped." if helped else "The last changes did not help."
    news = Finding(words, other=others[: max(_REMEDIES + 1 - len(named), 0)])
    return [news, *findings[: _FINDINGS - 1]]
