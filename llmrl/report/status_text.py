"""A study's status in words, for `llmrl status` and the live display alike."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from pathlib import Path

from llmrl.core.text import count, duration
from llmrl.report.commands import short
from llmrl.report.formatting import figure, interval, safe_line
from llmrl.report.status import BestSoFar, Status, Training

_UNITS = {"env_steps": "env steps", "llm_calls": "model calls", "usd": "dollars"}
_MOST_TRAININGS = 8


def status_rows(status: Status) -> list[tuple[str, str]]:
    state = ": ".join(filter(None, [status.state, status.activity.removeprefix("running ")]))
    return [("state", state), *fact_rows(status), *status.requests]


def fact_rows(status: Status) -> list[tuple[str, str]]:
    """All but the state and the requests, which the live display shows in its own way."""
    rows = [("budget", _budget(status)), ("time", _time(status))]
    lines = [_training(each) for each in status.training[:_MOST_TRAININGS]]
    if more := status.training[_MOST_TRAININGS:]:
        lines.append(f"and {len(more)} more")
    rows += [("" if place else "training", line) for place, line in enumerate(lines)]
    if status.best:
        rows.append(("best so far", _best(status.best)))
        rows += [("", status.best.changes)] * bool(status.best.changes)
    return [*rows, ("result", status.result)] if status.result else rows


def status_line(status: Status) -> str:
    """For a log."""
    parts = [status.activity, _budget(status), _time(status)]
    return "; ".join([*parts, f"best so far: {_best(status.best)}"] if status.best else parts)


def sweep_table(studies: Mapping[Path, Status]) -> list[list[str]]:
    """A row of heads, and one for each study."""
    rows = [["study", "state", "budget used", "time left", "best so far"]]
    for folder, status in studies.items():
        left = "-" if status.seconds_left is None else duration(status.seconds_left)
        state = "waiting" if status.activity.startswith("waiting for its turn") else status.state
        best = f"gain {interval(status.gain)}" if status.gain else "-"
        if status.best and status.best.score is not None:
            best = f"{status.best.metric} {figure(status.best.score)}, unproven"
        rows.append([short(folder), state, _budget(status).partition(", ")[0], left, best])
    return rows


def _budget(status: Status) -> str:
    def amount(name: str, value: float) -> str:
        return f"{value:,.2f}" if name == "usd" else f"{value:,.1f}".removesuffix(".0")

    return ", ".join(
        f"{amount(name, used)} of {amount(name, cap)} {_UNITS.get(name, name)}"
        for name, (used, cap) in status.budget.items()
    )


def _time(status: Status) -> str:
    if status.state != "running":
        return f"{duration(status.seconds)} {'in all' if status.state == 'finished' else 'so far'}"
    so_far = f"{duration(status.seconds)} so far"
    if status.seconds_left is None:
        return f"{so_far}; it is too early to tell when it will end"
    now = datetime.now().astimezone()
    end = now + timedelta(seconds=status.seconds_left)
    days = (end.date() - now.date()).days
    day = "" if not days else " tomorrow" if days == 1 else f" on {end:%d %b}"
    left = duration(max(status.seconds_left, 1))
    return f"{so_far}; it should end in about {left}, at {end:%H:%M}{day}"


def _training(each: Training) -> str:
    if each.run is None:
        return safe_line(each.subject, 200)
    parts = [duration(each.seconds) if each.share is None else f"{each.share:.0%}"]
    parts += [] if each.score is None else [f"at {figure(each.score)}"]
    return f"run {each.run}, {', '.join(parts)}: {safe_line(each.subject, 200)}"


def _best(best: BestSoFar) -> str:
    seen = ""
    if best.score is not None:
        seen = f", with {best.metric} {figure(best.score)} on {count(best.seeds, 'seed')}"
    if not best.variant:
        return f"the baseline{seen}"
    before = "" if best.baseline_score is None else f" (baseline {figure(best.baseline_score)})"
    return f"variant #{best.variant}, unproven{seen}{before}"
