"""Your own environment, from a file or a module. It needs no registration.

The score is the return of the environment inside `env.wrappers`, so a wrapper that changes rewards
changes the score. Observations and actions are copied, so the environment may reuse its arrays. Its
file is trusted: it is imported from the study's copy of your project, with its neighbours
importable, and is not sandboxed.

To tune one of its arguments, give that a value directly under `env` and a range under `env.knobs`,
and add `env.*` to `tune`. This changes the training environment only, and the score keeps
`env.kwargs`.

For pictures in `llmrl watch` and the report, list `rgb_array` in `metadata["render_modes"]`, and
take `render_mode` as an argument.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, SupportsFloat, cast

import gymnasium

from llmrl.core.arrays import copied
from llmrl.core.errors import BadInput
from llmrl.core.text import shorten
from llmrl.envs.info import KNOWN_KEYS, InfoKeys, probe
from llmrl.envs.interface import BaseWorld, Env, check_step_limit
from llmrl.runtime.loading import load, pinned

USUAL_STEP_LIMIT = 1000
MAX_INFO_KEYS = 30


@dataclass(frozen=True)
class Custom(BaseWorld):
    """conf/env/custom.yaml says what each setting means. `settings` holds the knobs."""

    entry_point: str | None
    kwargs: dict[str, Any]
    wrappers: list[str | dict[str, Any]]
    step_limit: int | None
    info: dict[str, str | dict[str, str] | None]
    settings: Mapping[str, Any] = field(default_factory=dict)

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
        cut, longest, survey = probe(env.bare, env.step_limit, "env.kwargs and env.wrappers")
        # A step limit that cuts no episode that was seen to end.
        found_limit = max(cut, longest) if cut else max(USUAL_STEP_LIMIT, 2 * longest)
        keys = sorted(survey.ways())
        taken = sorted({*keys[:MAX_INFO_KEYS], *KNOWN_KEYS.intersection(keys)})
        return {
            **data,
            "entry_point": env.entry_point,
            "kwargs": kwargs,
            "wrappers": env.wrappers,
            "step_limit": found_limit if limit is None else limit,
            "info": survey.settled(taken, info),
        }

    def world(self) -> "Custom":
        return replace(self, settings={})

    @property
    def references(self) -> list[str]:
        """The user's code that it is made of."""
        return [str(self.entry_point), *(_wrapper(each)["entry_point"] for each in self.wrappers)]

    @property
    def horizon(self) -> int:
        return self.step_limit or USUAL_STEP_LIMIT

    @property
    def signals(self) -> Mapping[str, str]:
        return InfoKeys(self.info).signals

    @property
    def measures(self) -> Mapping[str, str]:
        return InfoKeys(self.info).measures

    @property
    def final_signals(self) -> frozenset[str]:
        return InfoKeys(self.info).final_signals

    def make(self, render: bool = False) -> Env:
        limited = gymnasium.wrappers.TimeLimit(self.bare(render), self.horizon)
        return InfoKeys(self.info).wrap(limited)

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
            # Not beneath the user's own wrappers, which may read the environment's attributes.
            if wrapper["entry_point"].startswith("gymnasium."):
                env = _Copying(env)
            env = load(wrapper["entry_point"], "env.wrappers")(env, **wrapper["kwargs"])
        return cast(Env, env)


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


class _Copying(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Gymnasium's wrappers keep observations, as in a frame stack, and write into `info`."""

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**options)
        return copied(observation), info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return copied(observation), reward, terminated, truncated, dict(info)
