"""`rewards=code` is a reward in one Python file, which the model may rewrite. It is sandboxed.

```python
KNOBS = {"step_cost": {"value": 0.01, "low": 0, "high": 1, "meaning": "Paid on every step."}}


def reward(observation, action, next_observation, env_reward, signals, terminated):
    return {"task": env_reward, "step": -KNOBS["step_cost"]["value"]}
```

The agent trains on the sum of up to 20 terms, and the model is shown how each moved in training. A
bare number counts as one term. Keep no state between calls: they may come in any order, and the
answer for a discrete step is reused.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from llmrl.core.learning import Reward, Transition
from llmrl.core.text import shorten
from llmrl.sandbox import wire
from llmrl.sandbox.option import CodeOption
from llmrl.sandbox.process import Sandbox
from llmrl.sandbox.source import REWARD

MAX_TERMS = 20
_MAX_KNOWN = 50_000
_LARGEST_TERM = 1e100  # far enough from overflow that no sum of terms reaches it
_TERM_NAME = re.compile(r"\w[\w -]{0,39}", re.ASCII)


@dataclass(frozen=True)
class CodeReward(CodeOption):
    """`rewards=code`."""

    interface = REWARD

    def make(self) -> Reward:
        """Start the code in a new process. Its random numbers are the same in every trial."""
        return _SandboxedReward(self._sandbox(self._program(), seed=0))


class _SandboxedReward:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._names: set[str] = set()
        self._known: dict[tuple[object, ...], Mapping[str, float]] = {}

    def __call__(self, transition: Transition) -> Mapping[str, float]:
        """A reward is a pure function, so a discrete step that repeats needs no round trip."""
        observation, action, reached, reward, signals, terminated = transition
        if not type(observation) is type(action) is type(reached) is int:
            return self._ask(transition)
        key = (observation, action, reached, reward, terminated, *signals.items())
        terms = self._known.get(key)
        if terms is None:
            terms = self._ask(transition)
            if len(self._known) < _MAX_KNOWN:
                self._known[key] = terms
        return terms

    def close(self) -> None:
        self._sandbox.close()

    def _ask(self, transition: Transition) -> Mapping[str, float]:
        result = self._sandbox.call("reward", wire.pack(tuple(transition)))
        terms = result if isinstance(result, dict) else {"reward": result}
        for name, value in terms.items():
            if name not in self._names:
                self._admit(name)
            if type(value) not in (int, float):
                self._sandbox.fail(
                    "exception",
                    f"reward returned {shorten(str(value), 80)}. It must return a dict of named "
                    'numbers, such as {"task": env_reward}.',
                )
            if not abs(value) < _LARGEST_TERM:
                self._sandbox.fail(
                    "not_finite",
                    f"reward returned {shorten(str(value), 30)} for the term {name!r}. "
                    f"Every term must be a finite number below {_LARGEST_TERM:g}.",
                )
        return {name: float(value) for name, value in terms.items()}

    def _admit(self, name: str) -> None:
        if not _TERM_NAME.fullmatch(name):
            self._sandbox.fail(
                "output",
                f"reward named a term {shorten(name, 60)!r}. "
                "Use up to 40 letters, digits and underscores.",
            )
        self._names.add(name)
        if len(self._names) > MAX_TERMS:
            self._sandbox.fail("output", f"reward may name at most {MAX_TERMS} terms in a trial.")
