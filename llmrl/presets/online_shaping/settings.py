"""Reading the settings under `segments` and `warm_start`."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from llmrl.config.groups import read_group
from llmrl.core.errors import BadInput
from llmrl.core.segments import Demonstrations, Segments
from llmrl.core.trials import Setup
from llmrl.presets.online_shaping.schedule import latest_checkpoint
from llmrl.search.exports import model_file
from llmrl.search.folder import SWEEP_FILE, read_study


def with_segments(setup: Setup, settings: Mapping[str, Any], given: Collection[str]) -> Setup:
    """The setup as it trains in segments, if it does. `given` holds the keys that were typed."""
    segments, sizes = settings.get("segments") or {}, dict(settings.get("warm_start") or {})
    checkpoint, planner = sizes.pop("checkpoint", None), sizes.pop("planner", None)
    if not segments.get("enabled"):
        if checkpoint or planner:
            raise BadInput("A warm start is for segments.\nAdd experiment=online_shaping.")
        return setup
    if setup.training.steps is None:
        raise BadInput("A segment lasts a number of steps.\nSet training.steps.")
    if setup.engine == "compiled":
        raise BadInput("engine=compiled cannot train in segments.\nUse engine=auto.")
    shown = None
    if checkpoint:
        checkpoint = str(_checkpoint_file(Path(checkpoint)))
    elif planner:
        shown = Demonstrations(read_group("warm_start.planner", planner).whole, sizes)
    for name in () if shown else sizes:
        if f"warm_start.{name}" in given:
            raise BadInput(
                f"warm_start.{name} would do nothing: no planner demonstrates here.\nLeave it out."
            )
    return replace(setup, engine="generic", segments=Segments(segments["keep"], checkpoint, shown))


def _checkpoint_file(path: Path) -> Path:
    """A study's folder stands for where its training got to, or else for its winner."""
    if not path.is_dir():
        return path
    if (path / SWEEP_FILE).exists():
        raise BadInput(f"{path} is a sweep.\nGive one of its studies, such as {path / '0'}.")
    record = read_study(path)
    found = latest_checkpoint(path, record) or model_file(path, record.incumbent)
    if not found.exists():
        raise BadInput(
            f"warm_start.checkpoint: {path} has saved no agent.\n"
            "Give a study that trained in segments, or a finished one with a deep agent."
        )
    return found
