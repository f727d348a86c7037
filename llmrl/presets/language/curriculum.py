"""`agent.curriculum` lists easier versions of the environment to train in first.

The agent leaves one when `agent.advance_at` of its last ten episodes there reached the goal. The
last quarter of training, and all evaluation, is in the real environment. The learning curve
includes the easier episodes, so its metrics, such as `curve_area`, cannot be the objective of a
search that may add a curriculum.

The grid worlds, `key_door` and `cartpole` declare versions. Yours are settings of `env`, and need
the same observations and actions, and a `goal` signal:

```sh
llmrl experiment=language_guided env=frozenlake \\
    "+language.versions.dry={meaning:The ice does not slip,env:{kwargs:{is_slippery:false}}}"
```
"""

from collections import deque
from collections.abc import Collection, Sequence
from typing import Any, SupportsFloat

import gymnasium

from llmrl.core.type_names import Section
from llmrl.envs.interface import Env, World, has_fired
from llmrl.presets.language.preset import Version
from llmrl.trainers.plan import Key, option

WINDOW = 10  # episodes, over which success is measured
_LAST_SHARE = 0.25  # of the episodes, which are the real thing whatever happens


def easier(env: Section, version: Version) -> World:
    world: World = option(Key.of({**env, **version.settings})).training_world()
    return world


class Schedule:
    """Moves to the next stage once enough recent episodes reach the goal.

    The last stage is the training environment itself. `episodes_in` counts those of each.
    """

    def __init__(self, stages: int, advance_at: float, episodes: int) -> None:
        self.stage, self.episodes_in = 0, [0] * stages
        self.recent: deque[bool] = deque(maxlen=WINDOW)
        self._advance_at, self._easy_episodes = advance_at, episodes * (1 - _LAST_SHARE)

    def advance(self) -> bool:
        """Whether the next episode is in another stage."""
        before, last = self.stage, len(self.episodes_in) - 1
        if sum(self.episodes_in) >= self._easy_episodes:
            self.stage = last
        elif len(self.recent) == WINDOW and sum(self.recent) >= self._advance_at * WINDOW:
            self.stage = min(before + 1, last)
        if self.stage != before:
            self.recent.clear()
        return self.stage != before

    def add_episode(self, succeeded: bool) -> None:
        self.recent.append(succeeded)
        self.episodes_in[self.stage] += 1


class Curriculum(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Plays the one of `stages` that a `Schedule` says. `final` are the world's `final_signals`."""

    def __init__(
        self, stages: Sequence[Env], advance_at: float, episodes: int, final: Collection[str] = ()
    ) -> None:
        super().__init__(stages[0])
        self.schedule = Schedule(len(stages), advance_at, episodes)
        self._stages, self._final = stages, final
        self._seed: int | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self._seed = self._seed if seed is None else seed
        if self.schedule.advance():
            self.env = self._stages[self.schedule.stage]
            seed = None if self._seed is None else self._seed + self.schedule.stage
        self.schedule.add_episode(succeeded=False)
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        result, recent = self.env.step(action), self.schedule.recent
        recent[-1] = has_fired("goal", result[4].get("signals", {}), recent[-1], self._final)
        return result
