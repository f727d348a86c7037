"""A language model as an ordinary agent, which sees bare numbers and its own past.

It takes up to 100 discrete actions, and up to 128 numbers in a state. When the history passes the
window or `agent.memory`, its older half is dropped at once. Until then each prompt begins with the
one before, so a server's prompt cache works, and the local model reads only the last lines. Tokens
grow with the square of a run's length, unless `agent.memory` bounds them.

`2`, `Action: 2` and a paragraph that ends in one clear choice are all read as an action. Any other
reply, such as `Avoid 3`, is sent back with the reason, and the step counts as repaired if a later
reply is legal. Otherwise `agent.fallback` acts. The report counts both, and warns where the
fallback took over 5% of the steps. The local model can only write a legal action. With
`llm=scripted`, every run starts again at the first reply.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from gymnasium import spaces
from gymnasium.spaces import Discrete

from llmrl.core.errors import BadInput, BadReply, NoValidReply, TrialError
from llmrl.core.text import digest, shorten
from llmrl.llm.conversation import Conversation
from llmrl.llm.interface import ATTEMPTS, Message, Question
from llmrl.llm.parsing import MAX_CHARACTERS, strip_reasoning
from llmrl.presets.llm_agent.preset import Observation, Source
from llmrl.prompts import render

MAX_ACTIONS = 100

_NUMBER = r"(?<![\w.])[-+]?\d{1,9}(?:\.\d{1,9})?(?!\w|\.\d)"
_ALONE = re.compile(rf"[\W_]*?({_NUMBER})[\W_]*")
_ACTION = r"""\baction(?: is)?[\s:=*`"'#({\[]{0,8}"""
_CHOICE = r"(?:\b(?:choose|chosen|select|pick|take|try|answer|final)\b(?: is)?[\s:*`]{0,8})"
_NOT_A_LIST = r"(?!\s*(?:,|/|or|and)\s*(?:action )?[-+]?\d)"
_ENDS = r"""(?=[ *`"']*(?:$|[\n.!:;(){}\]]|- |,\s*["']|(?:is|seems|looks) (?:the )?best))"""
# In order of trust: a stated choice, an action that is named and not talked about, a first word.
_MENTIONS = (
    re.compile(rf"{_CHOICE}(?:{_ACTION})?({_NUMBER}){_NOT_A_LIST}", re.IGNORECASE),
    re.compile(rf"{_ACTION}({_NUMBER}){_ENDS}", re.IGNORECASE),
    re.compile(rf"\A[\s*`]*({_NUMBER}){_ENDS}"),
)
# From a refusal to the end of its clause.
_REFUSED = re.compile(
    r"(?:\b(?:not|never|cannot|avoid\w*|instead of|rather than)|n['\u2019]t)\b(?:[^.,;!?\n]|\.\d)*",
    re.IGNORECASE,
)
_LONGEST_LINE = 80

MAX_NUMBERS = 128


@dataclass(frozen=True)
class LlmAgent:
    """conf/agent/llm.yaml says what each setting means."""

    history: Literal["run", "episode"]
    memory: int | None
    describe: bool
    decimals: int
    attempts: int
    fallback: Literal["random", "first"]

    def __post_init__(self) -> None:
        for name, low, high in (
            ("memory", 0, 10**6),
            ("decimals", 0, 15),
            ("attempts", 1, ATTEMPTS),
        ):
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                raise BadInput(
                    f"agent.{name}={value} is outside its range, {low} to {high:,}.\n"
                    "Choose a value inside it."
                )

    def check_spaces(self, observation_space: Any, action_space: Any) -> None:
        if not isinstance(action_space, Discrete) or action_space.n > MAX_ACTIONS:
            raise BadInput(
                f"The model chooses among up to {MAX_ACTIONS} discrete actions, and this "
                f"environment's are {shorten(str(action_space), 80)}.\nChoose another env."
            )
        check_numbers(observation_space)

    def make(
        self,
        observation_space: Any,
        action_space: Any,
        seed: int,
        conversation: Conversation | None = None,
        description: str = "",
    ) -> "Player":
        """Without a conversation, it can show its questions but not act."""
        first = int(action_space.start)
        actions = range(first, first + int(action_space.n))
        return Player(self, actions, seed, conversation, description if self.describe else "")


class Player:
    """A step is a question on the tape, so playing again from the start resumes a run for free.

    Each prompt begins with the one before, up to its last lines, for the sake of prompt caches.
    So when the history no longer fits, its older half goes at once, and not a step at a time.
    """

    def __init__(
        self,
        option: LlmAgent,
        actions: range,
        seed: int,
        conversation: Conversation | None,
        description: str,
    ) -> None:
        self.source: Source = "agent"  # of the last action
        self._option, self._actions, self._seed = option, actions, seed
        self._conversation, self._description = conversation, description
        self._history: list[str] = []
        self._last_reward = "none"
        self._steps, self._episode_reward = 0, 0.0

    def question(self, observation: Any) -> Question[int]:
        """What the model is asked at this step."""
        state, schema = self._state(observation), {"type": "integer", "enum": [*self._actions]}

        past, reward = [*self._history], self._last_reward

        def prompt(items: int) -> tuple[Message, ...]:
            text = render(
                "act",
                description=self._description,
                history="".join(_latest(past, items)),
                state=state,
                reward=reward,
                actions=self._actions,
            )
            return (Message("user", text),)

        return Question(
            cycle=self._steps + 1,
            render=prompt,
            history=len(self._history),
            parse=lambda reply: parse_action(reply, self._actions),
            schema=schema if self._conversation and self._conversation.holds_to(schema) else None,
            seed=int(digest([self._seed, self._steps]), 16) % 2**31,
            attempts=self._option.attempts,
        )

    def act(self, observation: Any) -> int:
        assert self._conversation is not None
        question = self.question(observation)
        try:
            action = self._conversation.ask(question)
            repaired = self._conversation.was_sent_back(question.cycle)
            self.source = "repaired" if repaired else "agent"
        except NoValidReply:
            drawn = np.random.default_rng(question.seed).choice(self._actions)
            action = int(drawn) if self._option.fallback == "random" else self._actions[0]
            self.source = "fallback"
        self._history = _latest(self._history, self._conversation.history_shown(question.cycle))
        return action

    def observe(
        self,
        observation: Any,
        action: Any,
        reward: float,
        next_observation: Any,
        terminated: bool,
        truncated: bool,
    ) -> None:
        item = f"{self._seen(observation)}Action: {action}\n\n"
        self._steps += 1
        self._episode_reward += reward
        self._last_reward = _reward(reward)
        if terminated or truncated:
            item += self._seen(next_observation)
            item += f"Episode over. Total reward: {_reward(self._episode_reward)}\n\n"
            self._last_reward, self._episode_reward = "none", 0.0
        self._history.append(item)
        if (terminated or truncated) and self._option.history == "episode":
            self._history = []
        elif self._option.memory is not None and len(self._history) > self._option.memory:
            self._history = _latest(self._history, self._option.memory)

    def _seen(self, observation: Any) -> str:
        return f"State: {self._state(observation)}\nLast reward: {self._last_reward}\n"

    def _state(self, observation: Any) -> str:
        def written(number: float) -> str:
            if isinstance(number, int):
                return str(number)
            return f"{round(number, self._option.decimals) + 0.0:.{self._option.decimals}f}"

        state = numbers(observation)
        return f"[{', '.join(map(written, state))}]" if isinstance(state, tuple) else written(state)


def parse_action(reply: str, actions: range) -> int:
    """The one action that a reply chooses. Raises `BadReply` if it is unclear or not available."""
    advice = f"Reply with one of {', '.join(map(str, actions))} and nothing else."
    text = strip_reasoning(reply[-MAX_CHARACTERS:]).replace("\u2212", "-")
    lines = [line for line in text.splitlines() if re.search(r"\w", line)]
    ends = [_ALONE.fullmatch(line) for line in lines[:1] + lines[-1:] if len(line) <= _LONGEST_LINE]
    text = _REFUSED.sub("", text)
    mentions = [[found[1] for found in ends if found], *(one.findall(text) for one in _MENTIONS)]
    chosen = next(({float(number) for number in found} for found in mentions if found), set())
    if len(chosen) != 1:
        raise BadReply(f"It chooses {'several actions' if chosen else 'no action'}. {advice}")
    (number,) = chosen
    if not number.is_integer() or int(number) not in actions:
        raise BadReply(f"{number:g} is not an available action. {advice}")
    return int(number)


def _latest(history: list[str], items: int) -> list[str]:
    """The whole history, or else half of `items` from its end."""
    return history if items >= len(history) else history[len(history) - (items + 1) // 2 :]


def _reward(reward: float) -> str:
    return f"{reward + 0.0:.6g}"


def check_numbers(space: Any) -> None:
    """Refuse a space whose observations could not be written out at every step."""
    if _size(space) > MAX_NUMBERS:
        raise BadInput(
            f"The model reads states of up to {MAX_NUMBERS} numbers, and this environment's are "
            f"{shorten(str(space), 80)}.\nChoose another env."
        )


def numbers(observation: Any) -> Observation:
    """A lone number stays one. Integers stay integers."""
    flat = _flat(observation)
    if not all(map(math.isfinite, flat)):
        raise TrialError("not_finite", f"The environment's observation is {shorten(str(flat))}.")
    return flat[0] if len(flat) == 1 else tuple(flat)


def _flat(observation: Any) -> list[int | float]:
    if isinstance(observation, Mapping):
        observation = tuple(observation[key] for key in sorted(observation))
    if isinstance(observation, tuple | list):
        return [number for part in observation for number in _flat(part)]
    array = np.ravel(observation)
    # By way of text, so that a float32 does not gain nine digits of noise.
    return [float(str(x)) if array.dtype.kind == "f" else int(x) for x in array]


def _size(space: Any) -> float:
    if isinstance(space, spaces.Dict):
        return sum(map(_size, space.values()))
    if isinstance(space, spaces.Tuple):
        return sum(map(_size, space))
    known = (spaces.Discrete, spaces.Box, spaces.MultiDiscrete, spaces.MultiBinary)
    return math.prod(space.shape or ()) if isinstance(space, known) else math.inf
