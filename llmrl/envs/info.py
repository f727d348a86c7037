"""Numbers in a step's `info` become metrics, and signals that a reward can use.

llmrl first plays five random episodes, and takes the numbers that it sees, up to the first 30 by
name. It always takes `move`, `sense` and the keys that give a rate. A key that a step lacks counts
as 0, and `info["costs"]["fuel"]` is named `costs_fuel`. A key with the name of one of llmrl's
metrics gets a prefix, as in `info_score`. Under `env.info`, name any key that random play misses,
or that should be summed up in another way:

```yaml
fuel: sum  # or mean, last, max, or any: the share of episodes in which it is ever above 0
distance: {episode: last, meaning: Metres from the dock.}  # the model reads the meaning
debug_id: null  # leave it out
```

The default is `mean` for a number and `any` for a boolean. It is `last` for a number that comes
only on an episode's last step, such as `episode_r` from `RecordEpisodeStatistics`. For a key that
random play never showed, each episode decides between the two, which the plan calls `auto`.

`is_success`, `success` or a `goal` of 0 or 1 gives `success_rate` and the signal `goal`.
`collision` and `trap` give `collision_rate` and `trap_rate`. A rate counts an episode if any step
has the flag. With `env.info.is_success=last` only the last step counts, as in Stable-Baselines3.

A metric that is NaN or infinite is left out of the results. It fails the trial only if it is the
objective, a guardrail or part of the reward.
"""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, SupportsFloat

import gymnasium
import numpy as np
from gymnasium.wrappers import RecordEpisodeStatistics

from llmrl.core.errors import BadInput, suggest
from llmrl.core.text import shorten
from llmrl.envs.interface import PER_EPISODE, Env
from llmrl.runtime.loading import where_it_failed

Reading = dict[str, str]

SUCCESS_KEYS = ("is_success", "success")
_GOAL_KEYS = ("goal", *SUCCESS_KEYS)
_RATED = ("goal", "trap", "collision")  # these have a rate among the usual metrics
_EVENTS = {*_GOAL_KEYS, *_RATED}
KNOWN_KEYS = {*_EVENTS, "move", "sense"}  # rewards=weighted pays the last two
_TAKEN = (
    "reward",
    "score",
    "length",
    "trend",
    "success_rate",
    "trap_rate",
    "timeout_rate",
    "curve_area",
)
_STEPS, _EPISODES = 5000, 5
_STEP = "(observation, reward, terminated, truncated, info)"


@dataclass(frozen=True)
class InfoKeys:
    """What `env.info` says: the keys that are read, and how."""

    entries: Mapping[str, object]

    @property
    def signals(self) -> Mapping[str, str]:
        own = {name: reading["meaning"] for name, _, reading in self._readings}
        return {"reward": "The environment's own reward.", **own}

    @property
    def measures(self) -> Mapping[str, str]:
        """How each signal that is a metric is taken over an episode."""
        return {name: how["episode"] for name, _, how in self._readings if name not in _RATED}

    @property
    def final_signals(self) -> frozenset[str]:
        return frozenset(name for name, _, how in self._readings if how["episode"] == "last")

    def wrap(self, env: Env) -> Env:
        """`env` must already be cut at its step limit."""
        return _WithSignals(env, {name: key for name, key, _ in self._readings}, self.final_signals)

    @cached_property
    def _readings(self) -> list[tuple[str, str, Reading]]:
        """Each signal's name, its key in `info`, and how it is read."""
        goal = next((key for key in _GOAL_KEYS if key in self.entries), None)
        found, taken = [], (*_TAKEN, *(f"{key}_rate" for key in _RATED if key in self.entries))
        for key, entry in self.entries.items():
            name = "goal" if key == goal else re.sub(r"\W+", "_", key, flags=re.ASCII)
            if entry is not None:
                found.append((f"info_{name}" if name in taken else name, key, _reading(key, entry)))
        return found


class InfoSurvey:
    """The numbers that random play shows in `info`, and the way to sum up each."""

    def __init__(self, env: Env) -> None:
        self._layers = list(_layers(env))
        self._kinds: dict[str, set[type]] = {}
        self._midway: dict[str, set[float]] = {}  # the values before an episode's last step
        self._at_end: dict[str, set[float]] = {}
        self._lasted = False
        self._previous: tuple[object, Mapping[str, Any]] = None, {}

    def see(self, info: Mapping[Any, Any], ended: bool) -> None:
        flat, (earlier, held) = _flat(info), self._previous
        self._previous, self._lasted = (info, flat), self._lasted or not ended
        for key, value in flat.items():
            # A dict that is handed out again still holds what the last episode's end put there.
            stale = info is earlier and held.get(key) is value and key not in self._midway
            if (number := _number(value)) is not None and not stale:
                self._kinds.setdefault(key, set()).add(type(number))
                (self._at_end if ended else self._midway).setdefault(key, set()).add(number)

    def ways(self) -> dict[str, str]:
        """The keys that can be metrics, each with its default way."""
        ways = {key: way for key in self._kinds if (way := self._way(key))}
        for recorder in _recorders(self._layers):
            stats = recorder._stats_key
            ways |= {f"{stats}_r": "last", f"{stats}_l": "last"}
        # RecordEpisodeStatistics and Monitor add the clock's time, which no seed repeats.
        for stats in [key.removesuffix("_r") for key in ways if key.endswith("_r")]:
            if f"{stats}_l" in ways and self._comes_at_end(f"{stats}_t"):
                ways.pop(f"{stats}_t", None)
        # Some report success only when it happens, which it may never do in random play.
        named = any(_names(layer, "is_success") for layer in self._layers)
        if named and not ways.keys() & _GOAL_KEYS:
            ways["is_success"] = "any"
        return ways

    def settled(self, taken: list[str], given: Mapping[Any, object]) -> dict[str, Reading]:
        """`env.info` in full: the `taken` keys of `ways`, and the user's own entries over them."""
        ways, readings = self.ways(), {}
        own = {str(key): entry for key, entry in given.items()}
        for key, entry in ({key: {} for key in taken} | own).items():
            if entry is None:
                continue
            reading = _reading(key, entry, "any" if key in _EVENTS else ways.get(key, "mean"))
            seen = key in self._kinds or (key in ways and key != "is_success")
            if reading["episode"] == "mean" and key not in _EVENTS:
                if not seen:
                    reading["episode"] = "auto"
                elif self._comes_at_end(key):
                    reading["episode"] = "last"
            readings[key] = reading if seen else reading | {"unseen": "yes"}
        return readings

    def _way(self, key: str) -> str | None:
        midway, at_end = self._midway.get(key, set()), self._at_end.get(key, set())
        if key == "TimeLimit.truncated" or not all(map(math.isfinite, at_end)):
            return None
        if key == "goal" and not midway | at_end <= {0, 1}:
            return None  # which goal it is, and not whether it was reached
        if key in _EVENTS or self._kinds[key] == {bool}:
            return "any"
        if self._comes_at_end(key) or (self._lasted and any(at_end) and not any(midway)):
            return "last"
        return "mean" if all(map(math.isfinite, midway)) else None

    def _comes_at_end(self, key: str) -> bool:
        """Before the end it is absent, None or NaN."""
        return self._lasted and all(map(math.isnan, self._midway.get(key, ())))


def _reading(key: str, entry: object, way: str = "mean") -> Reading:
    given = entry if isinstance(entry, dict) else {"episode": entry}
    reading = {"episode": way, "meaning": f"info[{key!r}].", **given}
    if wrong := sorted(reading.keys() - {"episode", "meaning", "unseen"}):
        raise BadInput(f"env.info.{key}.{wrong[0]} is not a setting.\nUse episode and meaning.")
    if (how := str(reading["episode"])) not in PER_EPISODE:
        raise BadInput(
            f"env.info.{key}: {shorten(how, 40)} is not a way to sum up an episode. "
            f"{suggest(how, PER_EPISODE)}"
        )
    return reading


def _flat(info: Mapping[Any, Any]) -> dict[str, Any]:
    """`info["costs"]["fuel"]` is `costs_fuel`. Those under `signals` keep their names."""
    flat = {}
    for key, value in info.items():
        if isinstance(value, dict):
            prefix = "" if key == "signals" else f"{key}_"
            flat.update({f"{prefix}{inner}": number for inner, number in value.items()})
        else:
            flat[str(key)] = value
    return flat


def _number(value: object) -> float | None:
    if hasattr(value, "item") and math.prod(getattr(value, "shape", [0])) == 1:  # also a tensor
        value = value.item()
    return value if isinstance(value, int | float) else None


def _layers(env: Env) -> Iterator[Env]:
    yield env
    if isinstance(env, gymnasium.Wrapper):
        yield from _layers(env.env)


def _recorders(layers: list[Env]) -> list[RecordEpisodeStatistics[Any, Any]]:
    return [layer for layer in layers if isinstance(layer, RecordEpisodeStatistics)]


def _names(env: Env, key: str) -> bool:
    """Whether a method of its class has `key` as a string or a keyword."""
    members = (member for kind in type(env).__mro__ for member in vars(kind).values())
    codes = (member.__code__ for member in members if hasattr(member, "__code__"))
    return any(
        key in (constant if isinstance(constant, tuple) else (constant,))
        for code in codes
        for constant in code.co_consts
    )


class _WithSignals(gymnasium.Wrapper[Any, Any, Any, Any]):
    """A key that a step's `info` lacks is 0. So is a `final` one that is NaN before the end.

    Any other value that is not a finite number is NaN, which fails only what is made from it.
    """

    def __init__(self, env: Env, keys: Mapping[str, str], final: frozenset[str]) -> None:
        super().__init__(env)
        self._keys, self._final = keys, final
        self._recorders = _recorders(list(_layers(env)))

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        flat, signals = _flat(info), {"reward": float(reward)}
        for recorder in self._recorders if truncated else ():
            # It does not hear of a step limit that lies outside it.
            flat.setdefault(f"{recorder._stats_key}_r", recorder.episode_returns)
            flat.setdefault(f"{recorder._stats_key}_l", recorder.episode_lengths)
        for name, key in self._keys.items():
            value = flat.get(key)
            try:
                number = float(value.item() if type(value) is np.ndarray else value or 0)
            except (TypeError, ValueError):
                number = math.nan
            if not math.isfinite(number):
                number = math.nan if terminated or truncated or name not in self._final else 0.0
            signals[name] = number
        return observation, reward, terminated, truncated, {**info, "signals": signals}


class Probe(NamedTuple):
    """`cut` is the environment's own step limit, and `longest` the latest termination. Else 0."""

    cut: int
    longest: int
    info: InfoSurvey


def probe(make: Callable[[], Env], limit: int | None, settings: str) -> Probe:
    """`settings` names those that the user should check if the environment fails."""
    cut = longest = 0
    try:
        with closing(make()) as env:
            survey = InfoSurvey(env)
            for length, terminated, truncated, info in _random_play(env, limit):
                survey.see(info, terminated or truncated)
                cut, longest = max(cut, length * truncated), max(longest, length * terminated)
            return Probe((env.spec and env.spec.max_episode_steps) or cut, longest, survey)
    except BadInput:
        raise
    except (Exception, SystemExit) as error:
        raise BadInput(
            f"Your environment failed in random play.\n{where_it_failed(error)}\n"
            f"Mend that, or check {settings}."
        ) from None


def _random_play(env: Env, limit: int | None) -> Iterator[tuple[int, bool, bool, Any]]:
    """Each step's number in its episode, how it ended, and its info."""
    env.action_space.seed(0)
    left = _STEPS
    for episode in range(_EPISODES):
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
