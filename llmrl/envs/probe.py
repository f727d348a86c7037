"""A few episodes of random play, to learn what an environment does not declare."""

from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any, NamedTuple

from llmrl.core.errors import BadInput
from llmrl.envs.info import InfoSurvey
from llmrl.envs.interface import Env
from llmrl.runtime.loading import where_it_failed

_STEPS, _EPISODES = 5000, 5
_STEP = "(observation, reward, terminated, truncated, info)"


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
