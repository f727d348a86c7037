"""Inside a sandbox: running the model's code, and wording a failure for its author to mend.

Nothing here protects anything. The kernel does that, but cannot say on which line.
"""

import json
import numbers
import os
import random
import re
import select
import sys
import traceback
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from types import FrameType, ModuleType, SimpleNamespace
from typing import Any, NoReturn

import numpy as np

from llmrl.core.errors import FailureKind
from llmrl.core.text import shorten
from llmrl.sandbox import wire

_RESERVE = 2**22  # bytes given back to word a MemoryError with
_KINDS: dict[type, FailureKind] = {SystemExit: "exit", PermissionError: "forbidden"}
_MAX_FRAMES = 8
_ADDRESS = re.compile(r"(?: at )?0x[0-9a-fA-F]{6,}")
_PATH = re.compile(r"(?<![\w.)\]])(?:/[\w.+@-]+){2,}")

# Python's audit events, by what they attempt.
_ATTEMPTS = {
    "use the network": "socket.__new__ socket.getaddrinfo socket.gethostbyname",
    "start a process": "os.fork os.forkpty os.exec os.posix_spawn os.system subprocess.Popen",
    "start a thread": "_thread.start_new_thread _thread.start_joinable_thread",
    "signal a process": "os.kill os.killpg signal.pthread_kill",
    "change a limit": "resource.setrlimit resource.prlimit",
    "change a file": "os.chmod os.chown os.link os.mkdir os.remove os.rename os.rmdir os.symlink "
    "os.truncate os.utime os.setxattr os.removexattr",
}
_FORBIDDEN = {event: what for what, events in _ATTEMPTS.items() for event in events.split()}


def serve(requests: int, replies: int, readable: Sequence[Path]) -> NoReturn:
    """Answer calls until the parent hangs up or the code fails."""
    guest = Guest(replies)

    def watch(event: str, arguments: tuple[Any, ...]) -> None:
        if what := _attempt(event, arguments, readable):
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
        summary = _tidy(f"{type(error).__name__}: {error}")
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
            message = _trace(frames, self._name, self._source) + summary
            self._write(wire.frame(wire.FAILURE, [kind, message]))
        finally:
            os._exit(wire.EXIT_MEMORY if kind == "memory" else 1)

    def _write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[os.write(self._replies, rest) :]

    def _as_text(self, value: Any, function: str) -> str:
        try:
            return json.dumps(wire.pack(value))
        except TypeError as error:
            self.fail(
                "exception",
                f"{function} must return numbers, lists, tuples, dicts and arrays: {error}.",
            )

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
        return self._as_text(self._agent.learned(), "Agent.learned")

    def save(self) -> str:
        """Likewise all that its training goes on from."""
        return self._as_text(self._agent.state_dict(), "Agent.state_dict")

    def restore(self, state: str) -> None:
        """Take over the result of `save` from another process, which may have run other code."""
        self._agent.load_state_dict(wire.unpack(json.loads(state)))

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
            return {_tidy(str(name)): _plain(value) for name, value in terms.items()}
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
    return _tidy(repr(value), 60)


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


def _attempt(event: str, arguments: tuple[Any, ...], readable: Sequence[Path]) -> str | None:
    """What an audit event tries to do, if that is forbidden."""
    if event not in ("open", "os.listdir", "os.scandir"):
        return _FORBIDDEN.get(event)
    if isinstance(arguments[0], int):
        return None
    if event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC):
        return "write a file"
    path = os.path.normpath(os.fsdecode(arguments[0] or "."))
    # The second test lets by the search for a module, and a warning's search for a source line.
    if any(f"{path}/".startswith(f"{root}/") for root in readable) or _by_library():
        return None
    return "read a file"


def _by_library() -> bool:
    callers = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None))
    for module in callers:
        if module == "__code__":
            break
        if module == "linecache" or module.startswith("importlib._bootstrap"):
            return True
    return False


def _tidy(text: str, limit: int = 400) -> str:
    """One line with no address or path, so that it reads the same on every machine."""
    return shorten(_PATH.sub("<path>", _ADDRESS.sub("", text[: 4 * limit])), limit)


def _trace(frames: Iterable[tuple[FrameType, int]], name: str, source: str) -> str:
    """A traceback of the frames that are in the code's own file, or nothing if none is."""
    lines = source.splitlines()
    shown: list[str] = []
    for frame, number in frames:
        if frame.f_code.co_filename == name and 0 < (number or 0) <= len(lines):
            line = shorten(lines[number - 1], 160)
            entry = f'  File "{name}", line {number}, in {frame.f_code.co_name}\n    {line}\n'
            if entry not in shown[-_MAX_FRAMES:]:
                shown.append(entry)
    return "Traceback (most recent call last):\n" + "".join(shown[-_MAX_FRAMES:]) if shown else ""
