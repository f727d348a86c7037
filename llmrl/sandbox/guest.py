"""Inside a sandbox: loading the model's code and answering the parent's calls."""

import json
import numbers
import os
import random
import select
import sys
import traceback
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, NoReturn

import numpy as np

from llmrl.core.errors import FailureKind
from llmrl.sandbox import failures, wire

_RESERVE = 2**22  # bytes given back to word a MemoryError with
_KINDS: dict[type, FailureKind] = {SystemExit: "exit", PermissionError: "forbidden"}


def serve(requests: int, replies: int, readable: Sequence[Path]) -> NoReturn:
    """Answer calls until the parent hangs up or the code fails."""
    guest = Guest(replies)

    def watch(event: str, arguments: tuple[Any, ...]) -> None:
        if what := failures.attempt(event, arguments, readable):
            frames = reversed(list(traceback.walk_stack(sys._getframe())))
            guest.fail("forbidden", f"It tried to {what}.", frames)

    reserve = bytes(_RESERVE)
    sys.addaudithook(watch)
    try:
        guest.answer_calls(requests)
    except MemoryError as error:
        del reserve
        guest.fail("memory", "MemoryError", traceback.walk_tb(error.__traceback__))
    except BaseException as error:
        kind = _KINDS.get(type(error), "exception")
        summary = failures.tidy(f"{type(error).__name__}: {error}")
        if isinstance(error, ImportError):
            summary += "\nUse only the standard library and numpy."
        guest.fail(kind, summary, traceback.walk_tb(error.__traceback__))
    os._exit(0)


class Guest:
    """The methods from `load` on are the parent's commands."""

    def __init__(self, replies: int) -> None:
        self._replies = replies
        self._name = self._source = ""
        self._code: Any = ModuleType("__code__")
        self._agent: Any = None
        self._learned: Any = None
        self._seed = 0

    def answer_calls(self, requests: int) -> None:
        """The main loop. Its first branch runs once for each step of a tabular trial."""
        read, write, unpack_step = os.read, os.write, wire.STEP_FRAME.unpack
        step_tag, small, replies = wire.STEP[0], wire.SMALL_READ, self._replies
        frames: dict[int, bytes] = {}
        incoming = select.poll()
        incoming.register(requests, select.POLLIN)
        while data := read(requests, small):
            if data[0] == step_tag:
                _, state, action, reward, reached, ended, cut, now, busily = unpack_step(data)
                self._agent.observe(state, action, reward, reached, ended, cut)
                action = self._agent.act(now)
                if type(action) is not int:
                    action = _plain(action)
                    if type(action) is not int:
                        self._write(wire.frame(wire.RESULT, action))
                        continue
                if action not in frames:
                    frames[action] = wire.frame(wire.RESULT, action)
                write(replies, frames[action])
                if busily:
                    for _ in wire.BUSY_WAIT:
                        if incoming.poll(0):
                            break
            else:
                body = bytearray(data[wire.HEADER.size :])
                size = wire.HEADER.unpack_from(data)[1]
                while len(body) < size:
                    body += read(requests, size - len(body)) or os._exit(0)
                command, *arguments = json.loads(body)
                self._write(wire.frame(wire.RESULT, getattr(self, command)(*arguments)))

    def fail(self, kind: FailureKind, summary: str, frames: Any = ()) -> NoReturn:
        """Report and exit, so that no `except` in the code can carry on."""
        try:
            message = failures.trace(frames, self._name, self._source) + summary
            self._write(wire.frame(wire.FAILURE, [kind, message]))
        finally:
            os._exit(wire.EXIT_MEMORY if kind == "memory" else 1)

    def _write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[os.write(self._replies, rest) :]

    def load(self, name: str, source: str, seed: int) -> None:
        """Run the file's top level."""
        self._name, self._source, self._seed = name, source, seed
        _seed_everything(seed)
        sys.modules[self._code.__name__] = self._code  # dataclasses look their module up
        exec(compile(source, name, "exec", dont_inherit=True), vars(self._code))

    def start(self, observation_space: Any, action_space: Any) -> None:
        """Make the agent."""
        spaces = _space(wire.unpack(observation_space)), _space(wire.unpack(action_space))
        self._agent = self._code.Agent(*spaces, self._seed)

    def observe(self, transition: Any) -> None:
        """Learn from a step, if there is one."""
        if transition is not None:
            self._agent.observe(*wire.unpack(transition))

    def step(self, transition: Any, observation: Any) -> Any:
        """Learn from the last step, then act."""
        self.observe(transition)
        return _plain(self._agent.act(wire.unpack(observation)))

    def table(self, observations: Any) -> list[Any]:
        """The best action for each observation."""
        learned = self._agent.learned()
        return [_plain(self._code.best_action(learned, each)) for each in wire.unpack(observations)]

    def learned(self) -> str:
        """What the agent learned, as text that the parent passes on unread."""
        learned = self._agent.learned()
        try:
            return json.dumps(wire.pack(learned))
        except TypeError as error:
            self.fail(
                "exception",
                f"Agent.learned must return numbers, lists, tuples, dicts and arrays: {error}.",
            )

    def recall(self, learned: str) -> None:
        """Take over the result of `learned` from another process."""
        self._learned = wire.unpack(json.loads(learned))

    def best(self, observation: Any) -> Any:
        """An action for evaluation."""
        return _plain(self._code.best_action(self._learned, wire.unpack(observation)))

    def reward(self, arguments: Any) -> Any:
        """The terms of one step."""
        terms = self._code.reward(*wire.unpack(arguments))
        if isinstance(terms, Mapping):
            return {failures.tidy(str(name)): _plain(value) for name, value in terms.items()}
        return _plain(terms)


def _plain(value: Any) -> Any:
    """Numbers and lists as JSON data. Anything else is described, for the parent to refuse."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, int):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value)
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return failures.tidy(repr(value), 60)


def _space(fields: dict[str, Any]) -> SimpleNamespace:
    if "spaces" in fields:
        fields["spaces"] = tuple(map(_space, fields["spaces"]))
    return SimpleNamespace(**fields)


def _seed_everything(seed: int) -> None:
    """Seed the global generators, and those that the code makes without a seed."""
    random.seed(seed)
    np.random.seed(seed)
    entropy, plain_seed = random.Random(f"entropy {seed}"), random.Random.seed

    def reseed(self: random.Random, a: Any = None, version: int = 2) -> None:
        plain_seed(self, entropy.getrandbits(64) if a is None else a, version)

    random.Random.seed = reseed  # type: ignore[method-assign]
    random.seed = random._inst.seed  # type: ignore[attr-defined]
    os.urandom = random._urandom = entropy.randbytes  # type: ignore[attr-defined,assignment]
