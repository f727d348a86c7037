"""A user's own environment, from a file or a module. It needs no registration."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any, SupportsFloat, cast

import gymnasium
import numpy as np

from llmrl.core.errors import BadInput, TrialError, suggest
from llmrl.core.text import shorten
from llmrl.envs.interface import PER_EPISODE, Env, check_step_limit
from llmrl.runtime.loading import load, pinned, where_it_failed

USUAL_STEP_LIMIT = 1000
MAX_INFO_KEYS = 30

_PROBE_STEPS, _PROBE_EPISODES = 5000, 5
_GOAL_KEYS = ("goal", "is_success", "success")
_RATED = ("goal", "trap", "collision")  # these have a rate among the usual metrics
_KNOWN = {*_GOAL_KEYS, *_RATED, "move", "sense"}  # rewards=weighted pays the last two
_TAKEN = ("reward", "score", "length", "trend", "success_rate", "trap_rate", "timeout_rate")
_NUMBERS = (bool, int, float, np.bool_, np.integer, np.floating)
_STEP = "(observation, reward, terminated, truncated, info)"


@dataclass(frozen=True)
class Custom:
    """conf/env/custom.yaml says what each setting means. `settings` holds the knobs."""

    entry_point: str | None
    kwargs: dict[str, Any]
    wrappers: list[str | dict[str, Any]]
    step_limit: int | None
    info: dict[str, str | dict[str, str] | None]
    settings: Mapping[str, Any] = field(default_factory=dict)

    table = port = None
    gauges = ()
    reusable = False

    def __post_init__(self) -> None:
        if not self.entry_point:
            raise BadInput(
                "env.entry_point is not set.\n"
                "Name your class, as in env.entry_point=my_env.py:MyEnv."
            )
        check_step_limit(self.step_limit)

    @classmethod
    def expanded(cls, data: Mapping[str, Any]) -> Mapping[str, Any]:
        """The config with its paths pinned, and with what a few random episodes show."""
        kwargs, wrappers, info = (data.get(key) or {} for key in ("kwargs", "wrappers", "info"))
        if not (isinstance(kwargs, dict) and isinstance(info, dict)):
            raise BadInput("env.kwargs and env.info are maps.\nWrite env.kwargs.NAME=VALUE.")
        limit = data.get("step_limit")
        env = cls(
            pinned(str(data.get("entry_point") or "")),
            kwargs,
            [
                _wrapper(each)
                for each in (wrappers if isinstance(wrappers, list) else [wrappers])
                if each
            ],
            limit if isinstance(limit, int) else None,
            {},
        )
        found_limit, found = env._probe()
        own = {str(key): _reading(str(key), entry) for key, entry in info.items()}
        own |= {
            key: {**entry, "unseen": "yes"}
            for key, entry in own.items()
            if entry and key not in found
        }
        return {
            **data,
            "entry_point": env.entry_point,
            "kwargs": kwargs,
            "wrappers": env.wrappers,
            "step_limit": found_limit if limit is None else limit,
            "info": {key: entry for key, entry in (found | own).items() if entry},
        }

    def world(self) -> "Custom":
        return replace(self, settings={})

    def training_world(self) -> "Custom":
        return self

    @property
    def references(self) -> list[str]:
        """The user's code that it is made of."""
        return [str(self.entry_point), *(_wrapper(each)["entry_point"] for each in self.wrappers)]

    @property
    def horizon(self) -> int:
        return self.step_limit or USUAL_STEP_LIMIT

    @property
    def signals(self) -> Mapping[str, str]:
        own = {name: reading["meaning"] for name, _, reading in self._readings()}
        return {"reward": "The environment's own reward.", **own}

    @property
    def measures(self) -> Mapping[str, str]:
        """How each signal that is a metric is taken over an episode."""
        return {name: how["episode"] for name, _, how in self._readings() if name not in _RATED}

    def make(self, render: bool = False) -> Env:
        keys = {name: key for name, key, _ in self._readings()}
        return _WithSignals(gymnasium.wrappers.TimeLimit(self.bare(render), self.horizon), keys)

    def bare(self, render: bool = False) -> Env:
        """The environment in the user's wrappers, and none of ours."""
        maker, kwargs = (
            load(str(self.entry_point), "env.entry_point"),
            self.kwargs | dict(self.settings),
        )
        if render and "rgb_array" in getattr(maker, "metadata", {}).get("render_modes", ()):
            try:
                env = maker(**kwargs | {"render_mode": "rgb_array"})
            except TypeError:
                env = maker(**kwargs)
        else:
            env = maker(**kwargs)
        if not isinstance(env, gymnasium.Env):
            raise BadInput(
                f"env.entry_point gave a {type(env).__name__}, which is not a gymnasium.Env.\n"
                "Subclass gymnasium.Env. One for the old gym package needs its API brought up "
                "to date."
            )
        for wrapper in map(_wrapper, self.wrappers):
            env = load(wrapper["entry_point"], "env.wrappers")(env, **wrapper["kwargs"])
        return cast(Env, env)

    def explain_spaces(self) -> tuple[str, str]:
        return "", ""

    def draw(self, act: Callable[[Any], Any]) -> str:
        return ""

    def _readings(self) -> Iterator[tuple[str, str, Mapping[str, str]]]:
        """Each signal's name, its key in `info`, and how it is read."""
        goal = next((key for key in _GOAL_KEYS if key in self.info), None)
        for key, entry in self.info.items():
            name = "goal" if key == goal else re.sub(r"\W+", "_", key, flags=re.ASCII)
            if reading := _reading(key, entry):
                yield (f"info_{name}" if name in _TAKEN else name), key, reading

    def _probe(self) -> tuple[int, dict[str, dict[str, str] | None]]:
        """A step limit that cuts no episode that was seen to end, and the numbers in `info`."""
        kinds: dict[str, str] = {}
        cut = longest = 0
        try:
            with closing(self.bare()) as env:
                for length, terminated, truncated, info in _random_play(env, self.step_limit):
                    numbers = {k: v for k, v in _flat(info).items() if isinstance(v, _NUMBERS)}
                    for key, value in numbers.items():
                        kinds[key] = "any" if isinstance(value, bool | np.bool_) else "mean"
                    cut, longest = max(cut, length * truncated), max(longest, length * terminated)
                cut = (env.spec and env.spec.max_episode_steps) or cut
        except BadInput:
            raise
        except (Exception, SystemExit) as error:
            raise BadInput(
                f"Your environment failed in random play.\n{where_it_failed(error)}\n"
                "Mend that, or check env.kwargs and env.wrappers."
            ) from None
        kinds.pop("TimeLimit.truncated", None)
        kept = {*sorted(kinds)[:MAX_INFO_KEYS], *(_KNOWN & kinds.keys())}
        found = {key: _reading(key, kinds[key]) for key in sorted(kept)}
        return max(cut, longest) if cut else max(USUAL_STEP_LIMIT, 2 * longest), found


def _random_play(env: Env, limit: int | None) -> Iterator[tuple[int, bool, bool, Any]]:
    """Each step's number in its episode, how it ended, and its info."""
    env.action_space.seed(0)
    left = _PROBE_STEPS
    for episode in range(_PROBE_EPISODES):
        start = env.reset(seed=episode)
        if not (isinstance(start, tuple) and len(start) == 2 and isinstance(start[1], dict)):
            raise BadInput(
                "Your environment's reset does not give (observation, info).\nReturn both."
            )
        for length in range(1, min(limit or left, left) + 1):
            step = env.step(env.action_space.sample())
            if not (isinstance(step, tuple) and len(step) == 5 and isinstance(step[4], dict)):
                raise BadInput(f"Your environment's step does not give {_STEP}.\nReturn all five.")
            left -= 1
            yield length, bool(step[2]), bool(step[3]), step[4]
            if step[2] or step[3]:
                break


def _flat(info: Mapping[Any, Any]) -> Mapping[str, Any]:
    """`info["costs"]["fuel"]` is `costs_fuel`. Those under `signals` keep their names."""
    flat = {}
    for key, value in info.items():
        if type(value) is dict:
            prefix = "" if key == "signals" else f"{key}_"
            flat.update({f"{prefix}{inner}": number for inner, number in value.items()})
        else:
            flat[str(key)] = value
    return flat


def _wrapper(entry: object) -> dict[str, Any]:
    whole = {"entry_point": entry} if isinstance(entry, str) else entry
    if isinstance(whole, dict) and isinstance(whole.get("entry_point"), str):
        kwargs = whole.get("kwargs") or {}
        if isinstance(kwargs, dict) and whole.keys() <= {"entry_point", "kwargs"}:
            return {"entry_point": pinned(whole["entry_point"]), "kwargs": kwargs}
    raise BadInput(
        f"env.wrappers: {shorten(str(entry), 80)} is not a wrapper.\n"
        "Write file.py:Name, or {entry_point: file.py:Name, kwargs: {...}}."
    )


def _reading(key: str, entry: object) -> dict[str, str] | None:
    if entry is None:
        return None
    given = entry if isinstance(entry, dict) else {"episode": entry}
    reading = {"episode": "mean", "meaning": f"info[{key!r}].", **given}
    if wrong := sorted(reading.keys() - {"episode", "meaning", "unseen"}):
        raise BadInput(f"env.info.{key}.{wrong[0]} is not a setting.\nUse episode and meaning.")
    if (how := str(reading["episode"])) not in PER_EPISODE:
        raise BadInput(
            f"env.info.{key}: {shorten(how, 40)} is not a way to sum up an episode. "
            f"{suggest(how, PER_EPISODE)}"
        )
    return reading


class _WithSignals(gymnasium.Wrapper[Any, Any, Any, Any]):
    """A key that a step's `info` lacks is 0."""

    def __init__(self, env: Env, keys: Mapping[str, str]) -> None:
        super().__init__(env)
        self._keys = keys

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        flat, signals = _flat(info), {"reward": float(reward)}
        for name, key in self._keys.items():
            try:
                signals[name] = float(flat.get(key) or 0)
            except (TypeError, ValueError):
                signals[name] = math.nan
            if not math.isfinite(signals[name]):
                raise TrialError(
                    "not_finite",
                    f"info[{key!r}] is {shorten(repr(flat[key]), 60)}, not a finite number. "
                    f"To leave it out, set env.info.{key}=null.",
                )
        return observation, reward, terminated, truncated, {**info, "signals": signals}
