"""A trajectories file has one JSON object on a line, for each run of each player.

```json
{"model": "mine", "env": "maze", "states": [0, 1, 5], "actions": [2, 1, 1], "rewards": [0, 0, 1]}
```

Blank lines are skipped. If any line is bad, it is reported by its number and nothing is analyzed.
The limits are 500 MB, 20 players and 20 environments. `llmrl analyze` draws `STEM_action_dist.png`
and `STEM_state_visits.png`, named after the file. States on a grid are drawn as the grid, and
others by two of their numbers.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from llmrl.core.errors import BadInput
from llmrl.core.text import shorten
from llmrl.presets.llm_agent.comparison import TRAJECTORIES_FORMAT
from llmrl.report.formatting import safe_line
from llmrl.storage.files import read_text

MAX_BYTES = 500_000_000
_LARGEST = 1e100  # sums and ranges of such numbers stay finite
_LINES_SHOWN = 10
_ALIASES = {"environment": "env", "env_name": "env", "model_name": "model"}


@dataclass(frozen=True)
class Trajectory:
    """`states` has a row for each step. `width` is the columns of a grid that they number."""

    model: str
    env: str
    states: Any
    actions: Any
    rewards: Any
    available_actions: tuple[int, ...]
    width: int | None
    fallbacks: int
    whole: bool


class _BadLine(Exception):
    pass


def read_trajectories(path: Path) -> list[Trajectory]:
    """Raises `BadInput`, with the number of each line that cannot be read."""
    found, problems = [], []
    sizes: dict[str, int] = {}
    for number, line in enumerate(read_text(path, "analyze", MAX_BYTES).split("\n"), start=1):
        if not line.strip():
            continue
        try:
            run = _trajectory(_fields(line))
            size = run.states.shape[1]
            if len(run.actions) and sizes.setdefault(run.env, size) != size:
                raise _BadLine(f"its states differ in size from earlier ones of {run.env}")
            found.append(run)
        except _BadLine as problem:
            problems.append(f"{path}, line {number}: {problem}.")
            if len(problems) > _LINES_SHOWN:
                problems[-1] = "There are more such lines."
                break
    if problems:
        fix = "Mend or remove each. A line is one run: model, env, states, actions and rewards."
        raise BadInput("\n".join([*problems, fix]))
    if not (found := [run for run in found if len(run.actions)]):
        raise BadInput(f"{path} holds no steps.\nGive the trajectories.jsonl of a study or sweep.")
    return found


def _fields(line: str) -> dict[str, Any]:
    def named(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        fields = {}
        for key, value in pairs:
            name = _ALIASES.get(key.strip().lower(), key.strip().lower())
            if name in fields:
                raise _BadLine(f"it gives {shorten(name, 40)} twice")
            fields[name] = value
        return fields

    try:
        fields = json.loads(line.lstrip("\ufeff"), object_pairs_hook=named)  # files get joined
    except json.JSONDecodeError as error:
        raise _BadLine(f"it is not JSON ({error.msg}, column {error.colno})") from None
    except (ValueError, RecursionError):
        raise _BadLine("it is nested too deeply, or has too long a number") from None
    if not isinstance(fields, dict):
        raise _BadLine("it is not a JSON object")
    version = fields.get("format", TRAJECTORIES_FORMAT)
    if version not in range(1, TRAJECTORIES_FORMAT + 1):
        raise _BadLine(f"it has format {shorten(repr(version), 20)}, which needs a newer llmrl")
    return fields


def _trajectory(fields: Mapping[str, Any]) -> Trajectory:
    if missing := [k for k in ("model", "env", "states", "actions", "rewards") if k not in fields]:
        raise _BadLine(f"it has no {' and no '.join(missing)}")
    for key in ("model", "env"):
        if not (isinstance(fields[key], str) and fields[key].strip()):
            raise _BadLine(f"its {key} is not a name")
    actions, rewards = _numbers(fields, "actions", whole=True), _numbers(fields, "rewards")
    states, steps = _numbers(fields, "states", rows=True), len(actions)
    # A last state, after the last action, is a common way to write a trajectory.
    lengths = {"rewards": len(rewards), "states": len(states) - (len(states) == steps + 1)}
    for key, length in lengths.items():
        if length != steps:
            raise _BadLine(f"it has {steps:,} actions and {length:,} {key}")
    listed = fields.get("available_actions") and _numbers(fields, "available_actions", whole=True)
    width, sources = fields.get("width"), fields.get("sources")
    if width is not None and not (type(width) is int and width > 0):
        raise _BadLine("its width is not a whole number above 0")
    return Trajectory(
        model=safe_line(fields["model"], 200),
        env=safe_line(fields["env"], 200),
        states=states[:steps] if states.ndim == 2 else states[:steps, None],
        actions=actions,
        rewards=rewards,
        available_actions=tuple(listed.tolist()) if isinstance(listed, np.ndarray) else (),
        width=width,
        fallbacks=sources.count("fallback") if isinstance(sources, list) else 0,
        whole=fields.get("whole") is not False,
    )


def _numbers(fields: Mapping[str, Any], key: str, whole: bool = False, rows: bool = False) -> Any:
    kind = "whole numbers" if whole else "finite numbers"
    problem = _BadLine(f"its {key} are not a list of {kind}" + ", or of equal lists of them" * rows)
    try:
        array = np.array(fields[key])
    except ValueError:
        raise problem from None
    if array.dtype.kind not in "biuf" or not 1 <= array.ndim <= 1 + rows or 0 in array.shape[1:]:
        raise problem
    array = array.astype(float)
    if not (np.abs(array) < (2**31 if whole else _LARGEST)).all() or (whole and (array % 1).any()):
        raise problem
    return array.astype(int) if whole else array
