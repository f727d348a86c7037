"""How a study is doing. Until its final test has ended, no held-out score is read here.

| Key of `llmrl status --json` | Holds |
|---|---|
| `state`, `activity` | `running`, `stopped` or `finished`, and what it is doing or why it stopped |
| `seconds`, `seconds_left` | the time so far, and an estimate of the rest, or null |
| `budget` | for each cap, what is used and the cap |
| `training` | each training that is under way in a race, or each variant of the cycle |
| `best` | the best so far, with the search's scores. It is null once there is a `result` |
| `result`, `gain` | the final test's claim and its interval, or null |
| `requests` | the user's notes, variants and request to finish, each with what came of it |

A sweep of several studies has `state`, and each of these under `studies`. The time left assumes
that the rest goes at the pace so far. In a race, the best so far is the variant that would be
tested now. That allows for noise, so it need not have the highest score.
"""

import contextlib
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Literal

from llmrl.core.candidates import describe_changes
from llmrl.core.record import Record
from llmrl.core.text import count
from llmrl.core.verdicts import Interval
from llmrl.report import race_text, request_text, study_text
from llmrl.search.current_best import current_best
from llmrl.search.folder import PROGRESS_FILE, is_complete, is_locked, read_study
from llmrl.search.inbox import Inbox

State = Literal["running", "stopped", "finished"]


@dataclass(frozen=True)
class Progress:
    """What only the study's own process knows. `seconds` counts over all its resumptions."""

    activity: str = "starting"
    done: int = 0
    total: int = 0
    seconds: float = 0.0
    workers: int = 1


@dataclass(frozen=True)
class Training:
    """A cycle's variant, or a race's `run`, with its `share` of a training and its latest score."""

    subject: str
    run: int | None = None
    seconds: float = 0.0
    share: float | None = None
    score: float | None = None


@dataclass(frozen=True)
class BestSoFar:
    """The search chose it for these scores, so they flatter it."""

    variant: int | None
    changes: str
    metric: str
    score: float | None
    seeds: int
    baseline_score: float | None
    proven: bool = False


@dataclass(frozen=True)
class Status:
    """`budget` has what is used of each cap, and the cap. `result` is the final test's claim."""

    state: State
    activity: str
    seconds: float
    budget: Mapping[str, tuple[float, float]]
    seconds_left: float | None
    training: Sequence[Training]
    best: BestSoFar | None
    result: str | None
    gain: Interval | None
    requests: Sequence[tuple[str, str]]


def read_status(folder: Path, sweep: Path | None) -> Status:
    """From another process than the study's own. `sweep` is the one that it belongs to."""
    running, record = is_locked(folder), read_study(folder)
    in_running_sweep = sweep is not None and is_locked(sweep)
    home = folder if record.spec.is_search else sweep or folder
    running = running or (in_running_sweep and home == sweep)
    if running:
        return status_of(folder, record, _read_progress(home))
    if in_running_sweep and not (record.finished or record.paused not in ("", "KeyboardInterrupt")):
        found = status_of(folder, record, None)
        return replace(found, state="running", activity="waiting for its turn in the sweep")
    return status_of(folder, record, None)


def status_of(folder: Path, record: Record, progress: Progress | None) -> Status:
    """`progress` is None unless the study is running."""
    spec, state = record.spec, "running" if progress else "stopped"
    if not progress and is_complete(folder, record):
        state = "finished"
    seconds = max(record.seconds, progress.seconds if progress else 0.0)
    training = (_runs(folder, record) if spec.is_race else _variants(record)) if progress else []
    budget = _budget(record, seconds)
    return Status(
        state=state,  # type: ignore[arg-type]
        activity=_activity(record, progress) if state != "finished" else "",
        seconds=round(seconds, 1),
        budget=budget,
        seconds_left=_seconds_left(record, progress, budget, training) if progress else None,
        training=training,
        best=None if record.test or spec.sides else _best_so_far(record),
        result=study_text.claim(record) if record.test else None,
        gain=record.test.tested_gain if record.test else None,
        requests=request_text.request_rows(record, Inbox(folder).unread(record)),
    )


def _best_so_far(record: Record) -> BestSoFar | None:
    spec = record.spec
    old = record.latest.get(spec.baseline.id, record.baseline_measurement)
    metric = spec.objective.metric
    before = old.metrics.get(metric) if old else None
    if not (best := current_best(record)):
        return BestSoFar(0, "", metric, before, old.seeds, before) if old else None
    seen, trains_on = best.measurement, spec.test_length(record.budget) > 1
    return BestSoFar(
        variant=record.variant_number(best.candidate),
        changes=describe_changes(spec.baseline, best.candidate),
        metric=metric,
        score=seen.metrics[metric] if seen else None,
        seeds=seen.seeds if seen else 0,
        baseline_score=None if trains_on else before,  # or it would be of an earlier segment
    )


def _activity(record: Record, progress: Progress | None) -> str:
    if progress is None:
        if record.paused == "KeyboardInterrupt":
            return "it was interrupted"
        if record.paused:
            return f"it ended with an error ({record.paused})"
        if cut_off := sum(run.state == "running" for run in record.race.runs):
            return f"its process was killed, with {count(cut_off, 'run')} under way"
        return "its process was killed" if record.seconds else "it has trained nothing yet"
    activity = progress.activity or "working"
    if record.proposal and not record.stopped:
        activity = f"cycle {len(record.cycles) + 1}: {activity}"
    if progress.total and not (record.spec.is_race and activity == "searching"):
        activity += f" ({progress.done:,} of {progress.total:,})"
    return activity + "; the model is being asked" * bool(record.race.asking and not record.stopped)


def _budget(record: Record, seconds: float) -> dict[str, tuple[float, float]]:
    spec = record.spec
    used = {"trainings": record.spent.trainings, "cycles": len(record.cycles)}
    used |= {**vars(record.spent), "minutes": seconds / 60, "episodes": record.episodes}
    caps = {name: cap for name, cap in vars(record.budget).items() if cap is not None}
    if spec.is_race or not spec.is_search:  # which these do not size
        del caps["cycles"]
    runs = {} if spec.is_search else {"runs": (record.spent.trials, spec.test_seeds)}
    return runs | {name: (round(used[name], 4), caps[name]) for name in used if name in caps}


def _variants(record: Record) -> list[Training]:
    patches = record.proposal.patches if record.proposal and not record.stopped else ()
    return [
        Training(f"#{number} {patch.author}: {describe_changes(record.incumbent, patch.candidate)}")
        for number, patch in enumerate(patches, start=record.variants_proposed + 1)
    ]


def _runs(folder: Path, record: Record) -> list[Training]:
    from llmrl.search.race.progress import Length
    from llmrl.search.race.trainings import as_logged

    length, found = Length.of(record.spec, record.race.runs), []
    for run in (run for run in record.race.runs if run.state == "running"):
        run = as_logged(folder, run)
        share = None
        if length.seconds or (length.steps and run.step):
            share = min(length.cost(run), 0.99)
        score = run.curve[-1].score if run.curve and not run.sealed else None
        found.append(
            Training(
                race_text.subject(record, run), run.number, round(run.seconds, 1), share, score
            )
        )
    return found


def _seconds_left(
    record: Record,
    progress: Progress,
    budget: Mapping[str, tuple[float, float]],
    training: Sequence[Training],
) -> float | None:
    """At the pace so far. None until there is one."""
    if not record.spec.is_search:
        done, total = progress.done, progress.total
        left = progress.seconds * (total - done) / done if done and total else math.inf
    elif record.spec.is_race:
        left = _race_seconds(record, progress.workers, training)
    else:
        left = _cycle_seconds(record, progress, budget)
    if (minutes := record.budget.minutes) is not None:
        left = min(left, minutes * 60 - progress.seconds)
    return round(max(left, 0.0), 1) if left < math.inf else None


def _race_seconds(record: Record, workers: int, training: Sequence[Training]) -> float:
    from llmrl.search.race.budget import ablation_trainings, planned_trainings
    from llmrl.search.race.split import FEWEST_TRAININGS, split

    spec, race = record.spec, record.race
    times = [run.seconds for run in race.runs if run.outcome]
    times = times or [each.seconds / each.share for each in training if each.share]
    planned = planned_trainings(spec, record.budget)
    if record.test:
        later: float = 0 if record.finished else ablation_trainings(spec)
    elif test := record.pending_test:
        later = test.trainings(spec.baseline) - _tested(record) + ablation_trainings(spec)
    elif planned is None:
        return math.inf
    else:
        later = planned - record.spent.trainings - len(training)
        if record.finishing:
            seeds = spec.gate["test_seeds"] or split(max(planned, FEWEST_TRAININGS)).test_seeds
            later = min(later, 2 * seeds - _tested(record) + ablation_trainings(spec))
    rests = [1 - (each.share or 0.0) for each in training]
    turns = max((max(later, 0) + sum(rests)) / workers, max(rests, default=0) + (later >= 1))
    return turns * fmean(times) if times else math.inf


def _tested(record: Record) -> int:
    """The runs of the coming test that have begun. Those of `llmrl ab` carry over."""
    first = 0 if record.spec.sides else len(record.tests)
    return sum(run.sealed and run.counts and run.round >= first for run in record.race.runs)


def _cycle_seconds(
    record: Record, progress: Progress, budget: Mapping[str, tuple[float, float]]
) -> float:
    spec, cycles = record.spec, record.cycles
    if not record.spent.trials:
        return math.inf
    trial = record.trial_seconds / record.spent.trials / progress.workers
    length = spec.test_length(record.budget)
    changed = len(record.incumbent.changes_from(spec.baseline))
    ablation = (changed + 2) * spec.ablation_seeds * length * bool(changed)
    if record.stopped and progress.total:
        return trial * ((progress.total - progress.done) * length + ablation * (not record.test))
    ending = trial * (spec.test_trials(record.budget) * (1 + bool(changed)) + ablation)
    if record.stopped or record.finishing or not record.budget.cycles:
        return ending
    if not cycles:
        return math.inf
    share = max(used / cap for used, cap in budget.values() if cap)
    return max(cycles[-1].seconds / share - progress.seconds, 0.0) + ending


def _read_progress(folder: Path) -> Progress:
    with contextlib.suppress(OSError, ValueError, TypeError):
        return Progress(**json.loads((folder / PROGRESS_FILE).read_text()))
    return Progress()
