"""The evidence as a prompt. What stays the same comes first, so that a model can cache it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

from llmrl.core.candidates import Candidate, largest_changes
from llmrl.core.code import REGION_START, is_path
from llmrl.core.evidence import Evidence
from llmrl.core.knobs import Knob, Value
from llmrl.core.monitor import Monitor, summary
from llmrl.core.record import Cycle
from llmrl.core.text import shorten
from llmrl.llm.interface import Message, Question
from llmrl.prompts import render, wording
from llmrl.proposers.briefing import Briefing, code_diff, reason_of, traceback_of
from llmrl.proposers.edits.excerpt import Excerpt
from llmrl.proposers.sampler import scalar_knobs
from llmrl.proposers.schemas import directions

T = TypeVar("T")
Form = Literal["auto", "full", "short"]

# A small model stops whenever it may, so it is asked only after this many cycles with no gain.
IDLE_CYCLES = 3
_CHANGES = 3  # shown of a sampled variant
_EXCHANGE: tuple[Literal["user", "assistant"], ...] = ("user", "assistant")
_NEARLY = 0.02  # of the optimum, or of the episodes
_OFTEN = 0.1  # of the episodes
_VERY_LOW = 0.75  # a success rate
_TREND, _SPREAD = 0.1, 0.4  # of the room to improve


@dataclass(frozen=True)
class Attempt:
    """A past variant in words. `diff` and `traceback` are for the latest cycle only."""

    changes: str
    verdict: str
    reason: str
    diff: str = ""
    traceback: str = ""


def may_stop(evidence: Evidence) -> bool:
    """Whether the prompt offers to stop. The parser takes a stop at any time."""
    # An agent in segments changes, so what was no help may be now. A race spends its budget anyway.
    if evidence.segment or evidence.trainings:
        return False
    recent = evidence.history[-IDLE_CYCLES:]
    idle = len(recent) == IDLE_CYCLES and all(c.verdict.kind != "accepted" for c in recent)
    solved = evidence.objective.metric == "score" and "solved" in symptoms(evidence)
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
    """Asks a small model to write one function, or a few lines, again."""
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
    example = not (code or briefing)  # a model that can write code needs none
    found = symptoms(evidence)
    text = render(
        template,
        evidence=evidence,
        knobs=[knob for knob in knobs.values() if knob.kind != "code"],
        code=code,
        files=[knob.name for knob in code if is_path(knob.name)],
        values=values,
        example=example,
        room={name: directions(knob, values[name]) for name, knob in knobs.items()},
        regions=any(REGION_START in str(values[knob.name]).lower() for knob in code),
        trains_elsewhere=any(f"env.{key}" in knobs for key in evidence.incumbent.of_group("env")),
        symptoms=found,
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


def symptoms(evidence: Evidence) -> dict[str, float]:
    """The symptoms that the incumbent shows, each with the figure that shows it."""
    measurement, optimum = evidence.measurement, evidence.problem.optimum
    if not measurement.seeds:  # a race's opening may come before the baseline's result
        return {}
    metrics, score = measurement.metrics, measurement.metrics["score"]
    if evidence.segment and "success_rate" in metrics:
        return _failures(metrics)
    if optimum is not None and optimum - score <= _NEARLY * abs(optimum):
        return {"solved": optimum}
    # With no known optimum, the way that training has come stands in for the way left to go.
    room = optimum - score if optimum is not None else score - min((score, *measurement.curve))
    found = {}
    if "trend" in metrics:
        found["learning" if metrics["trend"] > _TREND * room else "stalled"] = metrics["trend"]
    discount = evidence.incumbent.values.get("agent.discount")
    if isinstance(discount, float) and (1 - discount) * metrics.get("length", 0.0) > 1:
        found["short_sighted"] = 1 / (1 - discount)
    if "success_rate" in metrics and metrics.get("timeout_rate", 0.0) > _OFTEN:
        found["lost"] = metrics["timeout_rate"]
    if measurement.spread.get("score", 0.0) > _SPREAD * room > 0:
        found["unsteady"] = measurement.spread["score"]
    return found


def _failures(metrics: Mapping[str, float]) -> dict[str, float]:
    """Which way a policy goes wrong more often. One segment is too short to show a trend."""
    timeouts = metrics["timeout_rate"]
    mishaps = metrics.get("collision_rate", metrics.get("trap_rate", 0.0))
    found = {}
    if max(timeouts, mishaps) > _NEARLY:
        found = {"timid": timeouts} if timeouts > mishaps else {"reckless": mishaps}
    if metrics["success_rate"] < _VERY_LOW:
        found["failing"] = metrics["success_rate"]
    return found
