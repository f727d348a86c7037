"""Training that begins in easier versions of an environment."""

from collections import deque
from collections.abc import Collection, Sequence
from typing import Any, SupportsFloat

import gymnasium

from llmrl.envs.interface import Env, has_fired

WINDOW = 10  # episodes, over which success is measured
_LAST_SHARE = 0.25  # of the episodes, which are the real thing whatever happens


class Curriculum(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Moves to the next of `stages` once enough recent episodes reach the goal.

    The last stage is the training environment itself. `episodes_in` counts those of each.
    `final` are the world's `final_signals`.
    """

    def __init__(
        self, stages: Sequence[Env], advance_at: float, episodes: int, final: Collection[str] = ()
    ) -> None:
        super().__init__(stages[0])
        self.episodes_in = [0] * len(stages)
        self._stages, self._stage, self._advance_at = stages, 0, advance_at
        self._easy_episodes = episodes * (1 - _LAST_SHARE)
        self._recent: deque[bool] = deque(maxlen=WINDOW)
        self._seed: int | None = None
        self._final = final

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self._seed = self._seed if seed is None else seed
        stage, last = self._stage, len(self._stages) - 1
        if sum(self.episodes_in) >= self._easy_episodes:
            stage = last
        elif len(self._recent) == WINDOW and sum(self._recent) >= self._advance_at * WINDOW:
            stage = min(stage + 1, last)
        if stage != self._stage:
            self._stage, self.env = stage, self._stages[stage]
            self._recent.clear()
            seed = None if self._seed is None else self._seed + stage
        self._recent.append(False)
        self.episodes_in[stage] += 1
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        result = self.env.step(action)
        signals = result[4].get("signals", {})
        self._recent[-1] = has_fired("goal", signals, self._recent[-1], self._final)
        return result
