"""The interfaces of rewards and agents.

A reward's `make()` gives a function from a step to a dict of named terms. A step has `observation`,
`action`, `next_observation`, `reward`, `signals` and `terminated`.

An agent's `check_spaces(observation_space, action_space)` raises `llmrl.core.errors.BadInput` for
spaces that it cannot use. Its `make(observation_space, action_space, seed)` gives an object with:

- `act(observation)`, which gives an action for training
- `observe(observation, action, reward, next_observation, terminated, truncated)`
- `policy()`, which gives what is evaluated: an object with `reset()` and `act(observation)`

An agent may set `learns = False`, so that its episodes are not called training.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol, runtime_checkable


class Transition(NamedTuple):
    """One step as a reward sees it. `reward` is the environment's own."""

    observation: Any
    action: Any
    next_observation: Any
    reward: float
    signals: Mapping[str, float]
    terminated: bool


class Reward(Protocol):
    """A pure function, so on a finite environment it can be worked out once for each transition.

    If it has a `close` method, that is called when it is no longer needed. It may be `vectorized`,
    and take a transition of arrays. options.py has the further methods that it may have.
    """

    def __call__(self, transition: Transition) -> Mapping[str, float]:
        """Named terms. The agent trains on their sum."""


class Policy(Protocol):
    """A trained agent's behaviour, which learns nothing.

    It sets `remembers` if an action depends on earlier steps, so that no map of it is drawn.
    """

    def reset(self) -> None:
        """An evaluation episode is about to begin."""

    def act(self, observation: Any) -> Any: ...


class Agent(Protocol):
    """If it has a `close` method, that is called when its trial ends."""

    def act(self, observation: Any) -> Any:
        """An action during training, exploration included."""

    def observe(
        self,
        observation: Any,
        action: Any,
        reward: float,
        next_observation: Any,
        terminated: bool,
        truncated: bool,
    ) -> None:
        """Learn from a step. A time limit sets `truncated`, and is not a terminal state."""

    def policy(self) -> Policy:
        """End training."""


@runtime_checkable
class Saveable(Agent, Protocol):
    """An agent that can train in segments. `capacity` is how many past steps it can store."""

    capacity: int

    def snapshot(self) -> dict[str, Any]:
        """All that it has learned, as numpy arrays of numbers."""

    def restore(self, arrays: Mapping[str, Any]) -> None:
        """Go on from a snapshot. Raises `ValueError` if that does not fit."""

    def repay(self, rewards: Any) -> None:
        """Replace the rewards of the latest stored steps, which are given oldest first."""


class RewardOption(Protocol):
    """The dataclass behind a file in conf/rewards. `__post_init__` raises `BadValue`.

    A `discount` of None is given the agent's. options.py has the further methods that it may have.
    """

    def make(self) -> Reward: ...


class AgentOption(Protocol):
    """The dataclass behind a file in conf/agent. `__post_init__` raises `BadValue`.

    It may set `learns` to False. options.py has the further methods that it may have.
    """

    def check_spaces(self, observation_space: Any, action_space: Any) -> None:
        """Raise `BadInput` for Gymnasium spaces that this agent cannot work with."""

    def make(self, observation_space: Any, action_space: Any, seed: int) -> Agent: ...


class Observer(Protocol):
    """Watches an evaluation: `begin` comes before each episode, and `see` after each step."""

    def begin(self) -> None: ...

    def see(self, step: Transition) -> None: ...

    def metrics(self) -> dict[str, float]: ...

    def shares(self) -> dict[str, float]:
        """How often each kind of behaviour was seen, by its description."""
