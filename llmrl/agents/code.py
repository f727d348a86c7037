"""An agent whose learning algorithm is a file that the model may rewrite, run in a sandbox.

- `Agent(observation_space, action_space, seed)` starts a training. The spaces are `Discrete`,
  `Box`, `MultiDiscrete` or `MultiBinary`, or for observations a `Tuple` of those. They have
  Gymnasium's attributes, but no methods such as `sample`.
- `act(observation)` returns an action for training, which is not clipped.
- `observe(observation, action, reward, next_observation, terminated, truncated)` learns.
- `learned()` returns what `best_action` needs: numbers, strings, containers and arrays, up to 16 MB
  once encoded.
- `best_action(learned, observation)` returns the action that is scored, for any observation.

The file may have 100,000 bytes, and its `__main__` block is not run.
"""

import hashlib
import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from llmrl.agents.states import is_countable
from llmrl.core.errors import BadInput, BadValue, TrialError
from llmrl.core.learning import Agent, Policy
from llmrl.core.text import shorten
from llmrl.sandbox import wire
from llmrl.sandbox.affinity import Placement
from llmrl.sandbox.option import CodeOption, starter_text
from llmrl.sandbox.process import Sandbox
from llmrl.sandbox.source import AGENT, SAVEABLE_AGENT, check_source

_QUICK_ACTIONS = 256  # replies that are recognised without parsing
_PLACE_EVERY = 4000  # steps
_pack_step = wire.STEP_FRAME.pack
MAX_TABLE = 20_000
ACTION_SPACES = (spaces.Discrete, spaces.Box, spaces.MultiDiscrete, spaces.MultiBinary)


@dataclass(frozen=True)
class CodeAgent(CodeOption):
    """`agent=code`."""

    interface = AGENT

    def check_spaces(self, observation_space: Any, action_space: Any) -> None:
        """Refuse spaces that cannot be sent to the code, or that the shipped code cannot learn."""
        if describe(observation_space) is None or not isinstance(action_space, ACTION_SPACES):
            raise BadInput(
                f"agent=code cannot take observations in {observation_space} with actions in "
                f"{action_space}.\nUse Discrete, Box, MultiDiscrete or MultiBinary spaces."
            )
        numbered = isinstance(action_space, spaces.Discrete) and action_space.start == 0
        if self._text() == self._starter() and not (numbered and is_countable(observation_space)):
            raise BadInput(
                "agent=code starts from tabular Q-learning, which needs discrete observations "
                f"and actions from 0, not {observation_space} and {action_space}.\n"
                "Start from your own code with agent.file=FILE: see docs/editing.md."
            )

    def make(self, observation_space: Any, action_space: Any, seed: int) -> Agent:
        """Start the code in a new process. It gets a hash of the seed, never the seed."""
        return _SandboxedAgent(self._launch(seed), observation_space, action_space)

    def _launch(self, seed: int) -> Callable[[str], Sandbox]:
        program = self._program()

        def start(use: str) -> Sandbox:
            hashed = hashlib.sha256(f"code agent {seed} {use}".encode()).digest()
            return self._sandbox(program, int.from_bytes(hashed[:4]) >> 1)

        return start


@dataclass(frozen=True)
class SaveableCodeAgent(CodeAgent):
    """In segments, each segment makes a new `Agent` in a new process, so it needs two more methods.

    - `state_dict()` gives all that training goes on from, in the types and the size of `learned`. A
      deque comes back as a list. Leave out the values of `KNOBS`, or tuning them does nothing. Each
      segment has a new seed, so keep whatever was drawn from the first.
    - `load_state_dict(state)` follows `__init__` in every segment but the first. In a rewrite's
      first segment, the state is that of the code that it replaces. It must accept both.

    The state travels as JSON, and nothing is pickled. A segment's last step is `truncated`. Steps
    that the code has stored keep their rewards when a variant changes the reward.

    Before a rewrite is tried, it trains two short segments: one from its parent's state, and one
    from its own. If it fails, or loading leaves it untrained, the error goes back to the model. If
    an accepted rewrite fails later, it is withdrawn: its parent trains those segments again, and
    the final test leaves it out.

    `warm_start.checkpoint=DIR agent.file=DIR/best_agent.py` trains a study's winner further.
    """

    def make(self, observation_space: Any, action_space: Any, seed: int) -> Agent:
        return _SaveableAgent(self._launch(seed), observation_space, action_space)

    def _check(self, source: str) -> None:
        super()._check(source)
        try:
            check_source(source, SAVEABLE_AGENT)
        except BadValue as error:
            raise BadValue(
                f"{error.problem} Training in segments needs it.",
                "Add state_dict and load_state_dict, as docs/reference.md says.",
            ) from None

    def _starter(self) -> str:
        before, learned, after = super()._starter().partition("    def learned(")
        return before + starter_text("state_dict.py.txt") + learned + after


class _SandboxedAgent:
    """A step costs one round trip: each `observe` waits, and travels with the next `act`."""

    def __init__(self, start: Callable[[str], Sandbox], observations: Any, actions: Any) -> None:
        self._start, self._observations, self._actions = start, observations, actions
        self._waiting: Any = None
        self._policy: _Table | _FreshEachEpisode | None = None
        self._tabular = isinstance(observations, spaces.Discrete) and isinstance(
            actions, spaces.Discrete
        )
        self._legal = range(0)
        if self._tabular:
            self._legal = range(actions.start, actions.start + actions.n)
        self._frames = {wire.frame(wire.RESULT, a): a for a in self._legal[:_QUICK_ACTIONS]}
        self._steps, self._apart = 0, False
        self._sandbox = start("training")
        self._sandbox.call("start", wire.pack(describe(observations)), wire.pack(describe(actions)))
        self._placement = Placement(self._sandbox.pid)

    def act(self, observation: Any) -> Any:
        waiting, self._waiting = self._waiting, None
        if self._tabular and waiting:
            if not self._steps % _PLACE_EVERY:
                self._apart = self._placement.spread_if_idle()
            self._steps += 1
            request = _pack_step(wire.STEP, *waiting, observation, self._apart)
            action = self._sandbox.step(request, self._frames, self._apart)
            if type(action) is int and action in self._legal:
                return action
        else:
            action = self._sandbox.call("step", waiting, wire.pack(observation))
        return checked_action(action, self._actions, "Agent.act")

    def observe(
        self,
        observation: Any,
        action: Any,
        reward: float,
        next_observation: Any,
        terminated: bool,
        truncated: bool,
    ) -> None:
        if self._waiting:
            self._flush()
        step = observation, action, reward, next_observation, terminated, truncated
        # Packing copies arrays, which an environment may write over before they are sent.
        self._waiting = step if self._tabular else wire.pack(step)

    def policy(self) -> Policy:
        """Take what was learned, and kill the process that learned it."""
        if self._policy is None:
            self._flush()
            observations = every_observation(self._observations)
            self._policy = (
                self._handed_over() if observations is None else self._table(observations)
            )
            self._sandbox.close()
        return self._policy

    def close(self) -> None:
        self._placement.close()
        self._sandbox.close()
        if isinstance(self._policy, _FreshEachEpisode):
            self._policy.reset()

    def _flush(self) -> None:
        waiting, self._waiting = self._waiting, None
        self._sandbox.call("observe", wire.pack(waiting) if self._tabular else waiting)

    def _table(self, observations: list[Any]) -> "_Table":
        self._placement.close()
        rows = self._sandbox.call("table", wire.pack(observations), limit=wire.MAX_LEARNED)
        if not isinstance(rows, list) or len(rows) != len(observations):
            self._sandbox.garbled()
        actions = [checked_action(row, self._actions, "best_action") for row in rows]
        return _Table(dict(zip(observations, actions, strict=True)))

    def _handed_over(self) -> "_FreshEachEpisode":
        self._placement.close()
        learned = self._sandbox.call("learned", limit=wire.MAX_LEARNED)
        if not isinstance(learned, str):
            self._sandbox.garbled()
        return _FreshEachEpisode(self._start, learned, self._actions)


class _SaveableAgent(_SandboxedAgent):
    """Its state is JSON text, which only a sandbox ever parses."""

    capacity = 0  # any steps that the code stores are its own
    _state = ""

    def policy(self) -> Policy:
        self.snapshot()  # while the process lives, and before it is asked about any observation
        return super().policy()

    def snapshot(self) -> dict[str, Any]:
        if self._policy is None:
            self._cut_episode()
            state = self._sandbox.call("save", limit=wire.MAX_LEARNED)
            if not (isinstance(state, str) and state.isascii()):
                self._sandbox.garbled()
            self._state = state
        return {"state": np.frombuffer(self._state.encode(), np.uint8)}

    def restore(self, arrays: Mapping[str, Any]) -> None:
        self._sandbox.call("restore", arrays["state"].tobytes().decode())

    def repay(self, rewards: Any) -> None:
        """With no capacity, there is nothing to pay again."""

    def _cut_episode(self) -> None:
        """The next segment begins a new episode, so traces and n-step returns must end here."""
        if waiting := self._waiting:
            *step, terminated, truncated = waiting if self._tabular else wire.unpack(waiting)
            self._waiting = None
            self._sandbox.call(
                "observe", wire.pack((*step, terminated, truncated or not terminated))
            )


@dataclass(frozen=True)
class _Table:
    """Every answer was taken beforehand, so no model code runs during evaluation."""

    actions: Mapping[Any, Any]

    def reset(self) -> None:
        """There is nothing to forget."""

    def act(self, observation: Any) -> Any:
        return self.actions[observation]


class _FreshEachEpisode:
    """Each episode has a process of its own, which is told no reward and leaves nothing behind."""

    def __init__(self, start: Callable[[str], Sandbox], learned: str, actions: Any) -> None:
        self._start, self._learned, self._actions = start, learned, actions
        self._sandbox: Sandbox | None = None
        self._episodes = 0

    def reset(self) -> None:
        if self._sandbox is not None:
            self._placement.close()
            self._sandbox.close()
            self._sandbox = None

    def act(self, observation: Any) -> Any:
        if self._sandbox is None:
            self._episodes += 1
            self._sandbox = self._start(f"episode {self._episodes}")
            self._placement = Placement(self._sandbox.pid)
            self._sandbox.call("recall", self._learned)
        action = self._sandbox.call("best", wire.pack(observation))
        return checked_action(action, self._actions, "best_action")


def describe(space: Any) -> dict[str, Any] | None:
    """The attributes that the code may read. None for a space that it cannot be given."""
    if isinstance(space, spaces.Discrete):
        return {"n": int(space.n), "start": int(space.start), "shape": ()}
    if isinstance(space, spaces.Box):
        return {"shape": space.shape, "low": space.low, "high": space.high}
    if isinstance(space, spaces.MultiDiscrete):
        return {"shape": space.shape, "nvec": space.nvec, "start": space.start}
    if isinstance(space, spaces.MultiBinary):
        return {"shape": space.shape, "n": space.n}
    if isinstance(space, spaces.Tuple):
        parts = [describe(part) for part in space.spaces]
        return None if None in parts else {"spaces": parts}
    return None


def every_observation(space: Any) -> list[Any] | None:
    """All the observations of a space that is small enough for a table."""
    if not is_countable(space):
        return None
    several = isinstance(space, spaces.Tuple)
    ranges = [range(part.start, part.start + part.n) for part in (space if several else [space])]
    if math.prod(map(len, ranges)) > MAX_TABLE:
        return None
    return list(itertools.product(*ranges) if several else ranges[0])


def checked_action(data: Any, space: Any, function: str) -> Any:
    """Untrusted JSON data as an action of the space. Raises `TrialError` if it is none."""
    if isinstance(space, spaces.Discrete):
        if type(data) is int and int(space.start) <= data < int(space.start + space.n):
            return data
        wanted = f"an int from {space.start} to {space.start + space.n - 1}"
    else:
        wanted = f"an array in {space}"
    returned = f"{function} returned {shorten(data if isinstance(data, str) else repr(data), 80)}"
    try:
        array = np.array(data)
    except ValueError:
        array = np.array(None)
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise TrialError("not_finite", f"{returned}, which is not finite. It must be {wanted}.")
    if array.dtype.kind in "if" and not isinstance(space, spaces.Discrete):
        with np.errstate(all="ignore"):
            action = array.astype(space.dtype)
        kept = np.isfinite(action).all() if action.dtype.kind == "f" else (action == array).all()
        if kept and space.contains(action):
            return action
    raise TrialError("illegal_action", f"{returned}. An action must be {wanted}.")
