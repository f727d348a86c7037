"""Reading the scalars in one file of TensorBoard's events."""

import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from itertools import pairwise
from pathlib import Path

from llmrl.trainers.script.series import (
    Log,
    Point,
    Series,
    is_evaluation,
    is_of_episodes,
    spelled,
    total_steps,
)

_FRAME = 16  # bytes around each event: its length and two checksums
_FEW = 10
# Stable-Baselines3 and CleanRL log these by environment step. Another tag's step may be anything.
_BY_ENV_STEP = ("rollout/", "time/fps", "eval/mean_reward", "charts/")


def read(path: Path, wanted: Collection[str], running: bool) -> Log:
    from tensorboard.backend.event_processing.event_file_loader import RawEventFileLoader
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.util.tensor_util import make_ndarray

    logging.getLogger("tensorboard").setLevel(logging.ERROR)
    points: dict[str, list[Point]] = {}
    spans: dict[str, tuple[float, float]] = {}
    tags: list[str] = []  # of all the points, in the order of their logging
    started, size = None, 0
    for raw in RawEventFileLoader(str(path)).Load():  # it stops silently at a damaged event
        event, size = Event.FromString(raw), size + len(raw) + _FRAME
        started = event.wall_time if started is None else started
        for value in event.summary.value:
            if value.HasField("simple_value"):
                number = value.simple_value
            elif value.HasField("tensor"):
                array = make_ndarray(value.tensor)
                if array.size != 1 or array.dtype.kind not in "fiub":
                    continue
                number = float(array.item())
            else:
                continue
            points.setdefault(value.tag, []).append(Point(event.step, number))
            tags.append(value.tag)
            spans[value.tag] = spans.get(value.tag, (event.wall_time,))[0], event.wall_time
    damaged = "the file of events is cut short or damaged" * (size < path.stat().st_size)
    series = {}
    for name in wanted:
        if tag := spelled(name, points):
            episodes = _is_of_episodes(tag, points[tag])
            missing = damaged or ("" if running else _stopped(tag, episodes, points, tags))
            series[name] = Series(points[tag], missing, episodes, spans[tag])
    counted = (each for tag, each in points.items() if tag.startswith(_BY_ENV_STEP))
    steps = max((total_steps(step or 0 for step, _ in each) for each in counted), default=0)
    return Log(series, [*points], steps, started)


def _is_of_episodes(tag: str, points: list[Point]) -> bool:
    """An evaluation is usually a mean, but CleanRL logs its episodes as steps 0, 1, 2 and so on."""
    if not is_evaluation(tag):
        return is_of_episodes(tag)
    numbered = [point.step for point in points] == [*range(len(points))]
    return numbered and "episodic" in tag and is_of_episodes(tag)


def _stopped(tag: str, episodes: bool, points: Mapping[str, list[Point]], tags: list[str]) -> str:
    """Why the tag's last value is not the run's, if the other tags went on without it.

    They are compared by their order in the file, as two tags may count different kinds of step.
    """
    gaps: dict[str, Counter[int]] = defaultdict(Counter)  # by how many of the tag's came before
    seen = until_last = 0
    for place, each in enumerate(tags, 1):
        if each == tag:
            seen, until_last = seen + 1, place
        else:
            gaps[each][seen] += 1
    own = [int(step or 0) for step, _ in points[tag]]
    for other, counts in gaps.items():
        if not (after := counts.pop(seen, 0)):
            continue
        steps = [int(step or 0) for step, _ in points[other]]
        if len(counts) > 1:  # episodes can grow very long as an agent learns
            long = after > max(2 * max(counts.values()), len(steps) * (0.5 if episodes else 0.1))
            stopped = long or (not (episodes or is_evaluation(other)) and _was_due(own, steps))
        else:  # a closing evaluation or a few totals may follow the score, but no training
            stopped = after > max(2 * until_last, _FEW) and steps[-1] > own[-1]
            stopped &= not is_evaluation(other)
        if stopped:
            return f"it stops at step {own[-1]:,}, while {other} goes on to step {steps[-1]:,}"
    return ""


def _was_due(own: list[int], steps: list[int]) -> bool:
    """Whether a tag that came every so many of these `steps` skipped its next turn."""
    strides = {later - earlier for earlier, later in pairwise(own)}
    if len(own) < 3 or len(strides) > 1 or min(strides) <= 0:
        return False
    return {*own, own[-1] + min(strides)} <= set(steps)
