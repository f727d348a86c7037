"""`agent=policy` is a fixed policy, given by the vector `agent.params`. It is never trained.

On `Box` observations it is linear. With d numbers observed and k outputs, the vector fills a (d+1)
x k matrix row by row. The first d rows are W and the last is b, and the output is `observation @ W
+ b`. With discrete actions, the first largest output is the action. A continuous output goes to the
environment unclipped, so a cost of effort is charged on all of it.

On discrete observations it is a table: `params[s]` is the action in state s, terminal states
included. A tuple of observations is numbered with its last entry changing fastest.

The vector has at most 5,000 numbers, and one that you give is never rounded. A search must start
inside its range. With `proposer=none`, the numbers may be as large as a million.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from llmrl.agents.states import is_countable, numbering
from llmrl.agents.untrained import Untrained
from llmrl.core.arrays import Floats
from llmrl.core.errors import BadInput
from llmrl.core.knobs import Knob
from llmrl.core.text import shorten, show

PARAMS = "agent.params"
MAX_PARAMS = 5_000
MAX_WEIGHT = 1e6
_MAX_DECIMALS = 12


@dataclass(frozen=True)
class FixedPolicy:
    """conf/agent/policy.yaml says what each setting means."""

    params: list[float] | None
    bias: bool
    param_min: float
    param_max: float
    decimals: int | None

    def __post_init__(self) -> None:
        if not -MAX_WEIGHT <= self.param_min < self.param_max <= MAX_WEIGHT:
            raise BadInput(
                f"agent.param_min={show(self.param_min)} to agent.param_max={show(self.param_max)} "
                f"is not a range.\nPut the first below the second, both within ±{MAX_WEIGHT:,.0f}."
            )
        if self.decimals is None:
            return
        if not 1 <= self.decimals <= _MAX_DECIMALS:
            raise BadInput(
                f"agent.decimals={self.decimals} is outside its range, 1 to {_MAX_DECIMALS}.\n"
                "Choose a value inside it, or null for full precision."
            )
        for name, end in (("param_min", self.param_min), ("param_max", self.param_max)):
            if round(end, self.decimals) != end:
                raise BadInput(
                    f"agent.{name}={end} is finer than agent.decimals={self.decimals}.\n"
                    "Round it, or raise agent.decimals."
                )

    def check_spaces(self, observation_space: Any, action_space: Any) -> None:
        size = self._size(observation_space, action_space)
        if size > MAX_PARAMS:
            raise BadInput(
                f"agent=policy would need {size:,} parameters here, and the limit is "
                f"{MAX_PARAMS:,}.\nChoose another agent or environment."
            )
        if self.params is not None and len(self.params) != size:
            raise BadInput(
                f"{PARAMS} has {len(self.params)} numbers, and this environment needs {size}.\n"
                f"{self._layout(observation_space, action_space)}"
            )

    def fitted_knobs(
        self, observation_space: Any, action_space: Any, searched: bool
    ) -> dict[Knob, Sequence[float]]:
        """The vector's knob and its value. With no search, any vector is in range."""
        self.check_spaces(observation_space, action_space)
        low, high = (self.param_min, self.param_max) if searched else (-MAX_WEIGHT, MAX_WEIGHT)
        decimals, blank = self.decimals, 0
        if is_countable(observation_space):
            blank = low = int(action_space.start)
            high, decimals = low + int(action_space.n) - 1, 0
        size = self._size(observation_space, action_space)
        meaning = self._layout(observation_space, action_space)
        knob = Knob(
            PARAMS, meaning, "vector", float(low), float(high), size=size, decimals=decimals
        )
        return {knob: knob.nearest([blank] * size) if self.params is None else self.params}

    def make(self, observation_space: Any, action_space: Any, seed: int) -> "Linear | Lookup":
        assert self.params is not None
        if is_countable(observation_space):
            return Lookup(
                [int(action) for action in self.params], numbering(observation_space, 2).number
            )
        return Linear(self.matrix(_outputs(action_space)), action_space)

    def matrix(self, outputs: int) -> Floats:
        """A row of weights for each number observed, then the bias, which is zero if unused."""
        assert self.params is not None
        padding = [] if self.bias else [0.0] * outputs
        return np.array([*self.params, *padding], np.float64).reshape(-1, outputs)

    def _size(self, observations: Any, actions: Any) -> int:
        if is_countable(observations) and isinstance(actions, Discrete):
            parts = [observations] if isinstance(observations, Discrete) else observations.spaces
            return math.prod(int(part.n) for part in parts)
        if isinstance(observations, Box) and isinstance(actions, Discrete | Box):
            return (math.prod(observations.shape) + self.bias) * _outputs(actions)
        raise BadInput(
            f"agent=policy cannot map {shorten(str(observations), 80)} to "
            f"{shorten(str(actions), 80)}.\nA linear policy needs Box observations, and a table "
            "needs discrete observations and actions."
        )

    def _layout(self, observations: Any, actions: Any) -> str:
        if is_countable(observations):
            return "params[s] is the action to take in state s."
        inputs, outputs = math.prod(observations.shape), _outputs(actions)
        bias = f" + params[{inputs * outputs} + j]" if self.bias else ""
        weighted = f"the sum over i from 0 to {inputs - 1} of observation[i] * params"
        if outputs == 1 and isinstance(actions, Box):
            return f"The action is ({weighted}[i]){bias.replace(' + j', '')}."
        formula = f"Output j, from 0 to {outputs - 1}, is ({weighted}[{outputs} * i + j]){bias}."
        if isinstance(actions, Discrete):
            return f"{formula} The action is the j of the largest output."
        return f"{formula} The outputs are the action."


def _outputs(actions: Any) -> int:
    return int(actions.n) if isinstance(actions, Discrete) else math.prod(actions.shape)


class Linear(Untrained):
    """observation . W + b, unclipped. With discrete actions, the first largest output wins."""

    def __init__(self, matrix: Floats, actions: Any) -> None:
        self._weights, self._bias, self._shape = matrix[:-1], matrix[-1], actions.shape
        self._first = int(actions.start) if isinstance(actions, Discrete) else None

    def act(self, observation: Any) -> Any:
        # Added row by row, as in the compiled engine: a matrix product rounds ties its own way.
        products = np.asarray(observation).reshape(-1, 1) * self._weights
        output = np.add.reduce(products) + self._bias
        if self._first is None:
            return output.reshape(self._shape)
        return self._first + int(output.argmax())


@dataclass(frozen=True)
class Lookup(Untrained):
    """`number` turns an observation into its state."""

    actions: Sequence[int]
    number: Callable[[Any], int]

    def act(self, observation: Any) -> int:
        return self.actions[self.number(observation)]
