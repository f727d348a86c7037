"""Several logs of one trial as one: parallel copies side by side, and phases in time order.

Numbered monitors that were open together, as from `make_vec_env`, are merged in the order in which
their episodes ended. A training's log and an evaluation's are never blended: monitors in the
training's own folder are read without those in an `eval` folder. Event files with the score's tag
at the same time are refused, and so are several JSON or CSV files. Then choose one, as in
`agent.results=eval/monitor.csv`.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from heapq import merge
from itertools import pairwise
from pathlib import PurePath

from llmrl.core.errors import BadInput
from llmrl.core.text import shorten
from llmrl.trainers.script.series import Log, Point, Series, is_evaluation, spelled
from llmrl.trainers.script.stopped_tags import why_stopped

Logs = Mapping[PurePath, Log]


def merged_monitors(logs: Logs, name: str) -> tuple[Series, int] | None:
    """The series of a name and the steps of its files, or None if no file has it."""
    if not any(name in log.series for log in logs.values()):
        return None
    _refuse_blend(logs)
    if len(logs) == 1 or any(_span(log, name) is None for log in logs.values()):
        if len(logs) > 1 and not _is_one_vec_env(logs):
            raise _ambiguous(logs, "do not all say when they were written")
        return _joined([[*logs]], logs, name)
    phases: list[list[PurePath]] = []
    for group in _overlapping({path: _span(log, name) or (0, 0) for path, log in logs.items()}):
        if len({_pattern(path) for path in group}) > 1:
            raise _ambiguous(group, "were open at the same time, and are not numbered copies")
        phases += _in_turn(group, logs, name) or [group]
    return _joined(phases, logs, name)


def merged_events(logs: Logs, name: str) -> tuple[Series, int] | None:
    """As `merged_monitors`. Runs may log different tags, so only those with this one count."""
    spans = {
        path: log.series[name].span or (0, 0) for path, log in logs.items() if name in log.series
    }
    if not spans:
        return None
    _refuse_blend([path.parent for path in spans])
    phases = _overlapping(spans)
    for group in phases:
        if len(group) > 1:
            raise _ambiguous(group, f"logged {name} at the same time")
    (last,) = phases[-1]
    for path, log in logs.items():
        later = path not in spans and (log.started or 0) >= spans[last][1]
        next_run = path.parent != last.parent and _pattern(path.parent) == _pattern(last.parent)
        same_tags = bool(log.names) and set(log.names) <= set(logs[last].names)
        if later and (same_tags or (next_run and not log.names)):
            phases.append([path])
    series, steps = _joined(phases, logs, name)
    # Training and evaluation often have a writer each.
    beside = (p for p in logs if p not in spans and (logs[p].started or 0) <= spans[last][1])
    scalars = [*merge(*(logs[p].scalars for p in (last, *beside)), key=lambda each: each.time)]
    tag = spelled(name, logs[last].names) or name
    return replace(
        series, missing=series.missing or why_stopped(tag, series.episodes, scalars)
    ), steps


def _joined(phases: Sequence[Sequence[PurePath]], logs: Logs, name: str) -> tuple[Series, int]:
    """A phase that counts its steps anew has them added to those before it."""
    points: list[Point] = []
    offset, first, steps = 0.0, None, 0
    last = Series([])
    for phase in phases:
        parts = [logs[path].series[name] for path in sorted(phase) if name in logs[path].series]
        if not parts:
            last = Series([], f"the last log, in {phase[0].parent}/, has none")
            continue
        own, last = [point for part in parts for point in part.points], parts[0]
        if len(phase) > 1:  # copies step together, so this is the order in which episodes ended
            own = [Point((step or 0) * len(phase), value) for step, value in own]
            own.sort(key=lambda point: point.step or 0)
        shown = sum(logs[path].steps for path in phase)
        restarted = first is not None and (_is_monitor(phase[0]) or (own[0].step or 0) <= first)
        if restarted:
            offset = points[-1].step or 0
        if restarted or first is None:
            first, earlier = own[0].step or 0, steps
        steps = earlier + shown
        points += [Point(offset + (step or 0), value) for step, value in own]
    return replace(last, points=points), steps


def _span(log: Log, name: str) -> tuple[float, float] | None:
    """From a monitor's opening to its last episode."""
    if log.started is None:
        return None
    span = log.series[name].span if name in log.series else None
    return log.started, span[1] if span else log.started


def _overlapping(spans: Mapping[PurePath, tuple[float, float]]) -> list[list[PurePath]]:
    """Groups of logs that were written together, oldest first."""
    groups: list[list[PurePath]] = []
    for path in sorted(spans, key=lambda path: spans[path]):
        start, group = spans[path][0], groups[-1] if groups else []
        overlaps = any(start < spans[p][1] or start == spans[p][0] for p in group)
        if overlaps or (group and _is_idle_copy(group, path, spans)):
            groups[-1].append(path)
        else:
            groups.append([path])
    return groups


def _is_idle_copy(
    group: list[PurePath], path: PurePath, spans: Mapping[PurePath, tuple[float, float]]
) -> bool:
    """A copy in which no episode ended has no span, though it ran beside those opened after it."""
    return _is_one_vec_env([*group, path]) and all(spans[p][0] == spans[p][1] for p in group)


def _in_turn(group: list[PurePath], logs: Logs, name: str) -> list[list[PurePath]]:
    """The phases, if these environments were all opened first and then used one after another."""
    series = {path: logs[path].series.get(name) for path in group}
    spans = {path: s.span for path, s in series.items() if s and s.span and len(s.points) > 1}
    order = sorted(spans, key=lambda path: spans[path])
    apart = all(spans[a][1] < spans[b][0] for a, b in pairwise(order))
    return (
        [[p] for p in order]
        if apart and len(order) == len(group) and not _is_one_vec_env(group)
        else []
    )


def _is_one_vec_env(paths: Iterable[PurePath]) -> bool:
    """Whether they are named as `make_vec_env` names the monitors of its copies."""
    paths = [*paths]
    numbered = all(re.fullmatch(r"\d+\.monitor\.csv", path.name) for path in paths)
    return numbered and len({path.parent for path in paths}) == 1


def _is_monitor(path: PurePath) -> bool:
    return path.name.endswith("monitor.csv")


def _pattern(path: PurePath) -> str:
    return re.sub(r"\d+", "0", str(path))


def _refuse_blend(paths: Iterable[PurePath]) -> None:
    """A folder that holds them all, such as test_run, says nothing of any one."""
    paths = sorted(set(paths))
    shared = set.intersection(*(set(path.parts) for path in paths))
    if len({any(map(is_evaluation, set(path.parts) - shared)) for path in paths}) > 1:
        raise _ambiguous(paths, "mix training with evaluation")


def _ambiguous(paths: Iterable[PurePath], why: str) -> BadInput:
    listed = shorten(", ".join(map(str, sorted(paths))), 400)
    return BadInput(
        f"These logs {why}, so it is not clear which gives the score: {listed}.\n"
        "Name a file, a folder or a pattern in agent.results."
    )
