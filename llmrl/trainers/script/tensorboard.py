"""Reading the scalars in one file of TensorBoard's events."""

import logging
from collections.abc import Collection
from pathlib import Path

from llmrl.trainers.script.series import (
    Log,
    Point,
    Scalar,
    Series,
    is_evaluation,
    is_of_episodes,
    spelled,
    total_steps,
)

_FRAME = 16  # bytes around each event: its length and two checksums
# Stable-Baselines3 and CleanRL log these by environment step. Another tag's step may be anything.
_BY_ENV_STEP = ("rollout/", "time/fps", "eval/mean_reward", "charts/")


def read(path: Path, wanted: Collection[str], running: bool) -> Log:
    from tensorboard.backend.event_processing.event_file_loader import RawEventFileLoader
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.util.tensor_util import make_ndarray

    logging.getLogger("tensorboard").setLevel(logging.ERROR)
    points: dict[str, list[Point]] = {}
    spans: dict[str, tuple[float, float]] = {}
    scalars: list[Scalar] = []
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
            scalars.append(Scalar(event.wall_time, value.tag, event.step))
            spans[value.tag] = spans.get(value.tag, (event.wall_time,))[0], event.wall_time
    missing = "the file of events is cut short or damaged" * (size < path.stat().st_size)
    series = {
        name: Series(points[tag], missing, _is_of_episodes(tag, points[tag]), spans[tag])
        for name in wanted or points
        if (tag := spelled(name, points))
    }
    counted = (each for tag, each in points.items() if tag.startswith(_BY_ENV_STEP))
    steps = max((total_steps(step or 0 for step, _ in each) for each in counted), default=0)
    return Log(series, [*points], steps, started, scalars)


def _is_of_episodes(tag: str, points: list[Point]) -> bool:
    """An evaluation is usually a mean, but CleanRL logs its episodes as steps 0, 1, 2 and so on."""
    if not is_evaluation(tag):
        return is_of_episodes(tag)
    numbered = [point.step for point in points] == [*range(len(points))]
    return numbered and "episodic" in tag and is_of_episodes(tag)
