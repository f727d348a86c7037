"""The full prompt's account of a study: its setup, and every result so far."""

import math
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from llmrl.core.candidates import Candidate, largest_changes, unified_diff
from llmrl.core.evidence import Evidence
from llmrl.core.logged import MOST_SERIES, PARTS, Series, means
from llmrl.core.record import Cycle
from llmrl.core.text import printable, shorten
from llmrl.core.trials import Measurement
from llmrl.core.verdicts import Screened

_MOST_ROWS = 100
_LEADERS = 4
_TRACEBACK, _DIFF, _FULL_DIFF = 1200, 1500, 4000  # characters
# How many seeds would settle a verdict is for the user, who can buy them. A model cannot.
_SEED_COUNTS = re.compile(r"; these seeds could detect[^;]*")
# Settings that say how a trial is run and read, not what is learned.
_PLUMBING = {"type", "knobs", "device", "threads", "file", "entry_point", "layout", "layout_file"}
_PLUMBING |= {"info", "allow_unconfined", "call_seconds", "cpu_seconds", "memory_mb", "output_kb"}


@dataclass(frozen=True)
class Row:
    """A configuration that was tried. The baseline is number 0.

    `changes` lead to it from the row numbered `parent`. `curve` has a mean for each tenth of
    training that it reached.
    """

    number: int
    candidate: Candidate
    measurement: Measurement | None = None
    curve: tuple[float, ...] = ()
    cycle: int = 0
    author: str = ""
    parent: int = 0
    changes: str = ""
    verdict: str = ""
    reason: str = ""
    diff: str = ""
    edited: int = 0  # the row whose code the diff starts from
    traceback: str = ""
    logged: Series = field(default_factory=dict)


class Briefing:
    """`details` are the parts that may be left out to fit a window, the most useful first.

    With `cycles`, only so many of the latest are told of.
    """

    def __init__(self, evidence: Evidence, cycles: int | None) -> None:
        self._evidence, self._sources = evidence, evidence.env_sources
        self._rows = list(_rows(evidence))
        ids = {row.candidate.id: row for row in self._rows}
        self._current = ids.get(evidence.incumbent.id, self._rows[0])
        first = 0 if cycles is None else evidence.cycle - cycles
        others = [row for row in self._rows[1:] if row is not self._current and row.cycle >= first]
        self.details = self._by_use(others)

    def showing(self, details: int) -> dict[str, object]:
        """What the templates need, with the first so many details."""
        evidence, kept = self._evidence, set(self.details[:details])
        kept |= {("row", 0), ("row", self._current.number)}
        rows = [
            row if ("logged", row.number) in kept else replace(row, logged={})
            for row in self._rows
            if ("row", row.number) in kept
        ]
        return {
            "rows": rows,
            "left_out": len(self._rows) - len(rows),
            "current": self._current.number,
            "explanations": self._explanations(rows),
            "sources": {n: text for n, text in self._sources.items() if ("source", n) in kept},
            "documentation": evidence.problem.documentation * (("documentation", 0) in kept),
            "noise": seed_noise(evidence),
            "command": command_line(evidence),
            "curve_apart": _has_a_curve_apart(evidence),
            "fixed": fixed_settings(evidence),
            "steps": evidence.training.steps or _logged_steps(evidence),
        }

    def _by_use(self, others: list[Row]) -> list[tuple[str, int | str]]:
        aim = self._evidence.objective
        merit = {
            row.number: aim.sign * row.measurement.metrics[aim.metric]
            for row in others
            if row.measurement
        }
        ranked = sorted(merit, key=merit.__getitem__, reverse=True)
        newest = others[::-1]
        asked = [row for row in newest if row.author.startswith("llm")]
        latest = [row.number for row in asked if row.cycle == asked[0].cycle]
        telling = list(dict.fromkeys([*ranked[:_LEADERS], *latest, *ranked[-1:]]))
        rest = [row.number for row in (*asked, *newest) if row.number not in telling]
        logs = [("logged", n) for n in (self._current.number, *telling, 0) if self._rows[n].logged]
        details: list[tuple[str, int | str]] = [*(("row", n) for n in telling), *logs[:1]]
        details += [("source", name) for name in self._sources]
        details += [("documentation", 0)] * bool(self._evidence.problem.documentation)
        details += [("row", n) for n in list(dict.fromkeys(rest))[:_MOST_ROWS]]
        return list(dict.fromkeys([*details, *logs]))

    def _explanations(self, rows: Sequence[Row]) -> dict[int, str]:
        """What the model said in its last few cycles."""
        asked = sorted({row.cycle for row in rows if row.author.startswith("llm")})[-3:]
        said = {cycle.number: cycle.proposal.explanation for cycle in self._evidence.history}
        return {number: shorten(said[number], 1000) for number in asked}


def _rows(evidence: Evidence) -> Iterator[Row]:
    runs = {run.candidate.id: run for run in evidence.runs}
    numbers = {evidence.baseline.id: 0}

    def row(number: int, candidate: Candidate, measurement: Measurement | None) -> Row:
        if candidate.id == evidence.incumbent.id:
            measurement = evidence.measurement
        if measurement and measurement.seeds:
            curve = means(measurement.curve, PARTS)
            return Row(number, candidate, measurement, curve, logged=logged(measurement))
        if not (run := runs.get(candidate.id)) or run.state == "running":
            return Row(number, candidate)
        tenths = max(round(run.cost * PARTS), 1)
        curve = means([point.score for point in run.curve], tenths)
        series = {name: means(values, tenths) for name, values in run.logged.items()}
        return Row(number, candidate, curve=curve, logged=series)

    yield row(0, evidence.baseline, evidence.baseline_measurement)
    number = 0
    withdrawn = {c.parent.id: c.verdict.reason for c in evidence.history if c.verdict.rollback}
    for cycle in evidence.history:
        latest = cycle.number >= evidence.cycle - 2  # a race's run may fail after the next question
        # A race's variants compete with all the others, so they share one point of reference.
        parent = evidence.baseline if evidence.trainings else cycle.parent
        for patch, result in zip(cycle.proposal.patches, cycle.verdict.variants, strict=False):
            number, by_model = number + 1, patch.author.startswith("llm")
            numbers[patch.candidate.id] = number
            knobs = evidence.space.knobs_of(patch.candidate)
            if result.verdict == "accepted" and (why := withdrawn.get(patch.candidate.id)):
                result = replace(result, verdict="invalid", reason=f"accepted, but then {why}")
            yield replace(
                row(number, patch.candidate, result.measurement),
                cycle=cycle.number,
                author=patch.author,
                parent=numbers.get(parent.id, 0),
                changes=largest_changes(parent, patch.candidate, knobs),
                verdict=result.verdict,
                reason=shorten(reason_of(result), 400),
                diff=code_diff(evidence, cycle, patch.candidate, result, _FULL_DIFF) * by_model,
                edited=numbers.get(cycle.parent.id, 0),
                traceback=traceback_of(result) if latest else "",
            )


def logged(measurement: Measurement) -> dict[str, tuple[float, ...]]:
    """All that it recorded through training besides the score."""
    # The environment's own reward alone would only repeat the curve.
    terms = [] if list(measurement.terms) == ["native"] else list(measurement.terms.items())
    return {
        **{f"reward term {name}": totals for name, totals in terms[:MOST_SERIES]},
        **measurement.logged,
    }


def seed_noise(evidence: Evidence) -> tuple[float, int] | None:
    """The objective's pooled deviation between seeds, and the configurations that show it."""
    seen = {evidence.baseline.id: evidence.baseline_measurement}
    for cycle in evidence.history:
        for patch, result in zip(cycle.proposal.patches, cycle.verdict.variants, strict=False):
            seen |= {patch.candidate.id: result.measurement} if result.measurement else {}
    metric = evidence.objective.metric
    repeated = [each for each in seen.values() if each.seeds > 1 and metric in each.spread]
    if not repeated:
        return None
    deviations = (each.spread[metric] * math.sqrt(each.seeds - 1) for each in repeated)
    freedom = sum(each.seeds - 1 for each in repeated)
    return math.hypot(*deviations) / math.sqrt(freedom), len(repeated)


def code_diff(
    evidence: Evidence, cycle: Cycle, candidate: Candidate, result: Screened, limit: int = _DIFF
) -> str:
    """Nothing for a variant that was accepted, since the prompt has its code."""
    knobs = evidence.space.knobs_of(cycle.parent)
    code = [name for name, knob in knobs.items() if knob.kind == "code"]
    if not code or result.verdict == "accepted":
        return ""
    old, new = (
        Candidate({name: side.values[name] for name in code}) for side in (cycle.parent, candidate)
    )
    return _clip(unified_diff(old, new), limit)


def reason_of(result: Screened) -> str:
    return _SEED_COUNTS.sub("", result.reason)


def traceback_of(result: Screened) -> str:
    return _clip(result.failure.message, _TRACEBACK) if result.failure else ""


def _clip(text: str, limit: int) -> str:
    text = printable(text.strip())
    if len(text) <= limit:
        return text
    return f"{text[: limit // 3]}\n[...]\n{text[-2 * limit // 3 :]}"


def _has_a_curve_apart(evidence: Evidence) -> bool:
    """Whether a script's curve is another series than its score."""
    script = evidence.setup.agent if evidence.setup and evidence.setup.is_script else {}
    return bool(script.get("evaluate") or isinstance(script.get("curve"), dict))


def command_line(evidence: Evidence) -> str:
    """A script's command with its placeholders, and without this machine's folders."""
    if not (evidence.setup and evidence.setup.is_script):
        return ""
    script = evidence.setup.agent
    program, *arguments = script["command"]
    variables = [f"{name}={value}" for name, value in script["variables"].items() if "{" in value]
    words = [*variables, Path(program).name.replace("{python}", "python"), *arguments]
    words = [word.replace(f"{script['project']}/", "") for word in words]
    words = [Path(word).name if _is_program(word) else word for word in words]
    return shorten(" ".join(shlex.quote(word) if " " in word else word for word in words), 4000)


def _is_program(word: str) -> bool:
    return word.startswith("/") and word.endswith((".py", ".sh"))


def fixed_settings(evidence: Evidence) -> dict[str, object]:
    """What shapes the training, and is not open to this search."""
    setup, values = evidence.setup, evidence.incumbent.values
    knobs = evidence.space.knobs_of(evidence.incumbent)
    closed = knobs.keys() - evidence.space.tunable(evidence.incumbent).keys()
    found: dict[str, object] = {}
    if setup and setup.is_script and (zoo := setup.agent.get("zoo")):
        found = {"algorithm": zoo.get("algorithm"), **zoo["entry"]}
        found = {key: value for key, value in found.items() if f"agent.{key}" not in knobs}
    elif setup and not setup.is_script:
        for group, section in (("env", setup.env), ("agent", setup.agent)):
            found |= {f"{group}.{k}": v for k, v in section.items() if k not in _PLUMBING}
        found.pop("env.wrappers", None)
    found = {name: value for name, value in found.items() if value not in (None, {}, [], "")}
    return found | {n: values[n] for n, knob in knobs.items() if n in closed and knob.is_scalar}


def _logged_steps(evidence: Evidence) -> int | None:
    """How long a script trains, where only its log tells."""
    own = (run for run in evidence.runs if run.candidate.id == evidence.baseline.id)
    steps = next((run.step for run in own if run.outcome), None)
    return steps if evidence.problem.engine == "script" else None
