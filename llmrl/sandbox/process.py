"""One confined process, as its parent sees it. Nothing that it sends is trusted."""

import json
import os
import select
import signal
import time
from collections.abc import Mapping
from typing import Any, NoReturn, get_args

from llmrl.core.errors import FailureKind, TrialError
from llmrl.core.text import printable
from llmrl.sandbox import launcher, wire

_MAX_MESSAGE = 3000
_CHUNK = 65536
_CALLED = {
    "load": "its top level",
    "start": "Agent.__init__",
    "step": "Agent.observe or Agent.act",
    "observe": "Agent.observe",
    "table": "Agent.learned or best_action",
    "learned": "Agent.learned",
    "save": "Agent.state_dict",
    "restore": "Agent.load_state_dict",
    "recall": "loading what was learned",
    "best": "best_action",
    "reward": "reward",
}


class Sandbox:
    """Any problem kills the process and raises `TrialError`. `name` is the knob that it runs."""

    def __init__(self, name: str, limits: Mapping[str, int], call_seconds: float) -> None:
        self._name, self._limits, self._seconds = name, limits, call_seconds
        self._launcher = launcher.shared()
        their_requests, self._requests = os.pipe()
        self._replies, their_replies = os.pipe()
        self._open = True
        try:
            self.pid = self._launcher.spawn(limits, their_requests, their_replies)
        except BaseException:
            self._close_pipes()
            raise
        finally:
            os.close(their_requests)
            os.close(their_replies)
        os.set_blocking(self._requests, False)
        self._readable, self._writable = select.poll(), select.poll()
        self._readable.register(self._replies, select.POLLIN)
        self._writable.register(self._requests, select.POLLOUT)
        self._milliseconds = max(round(call_seconds * 1000), 1)

    def call(self, command: str, *arguments: object, limit: int = wire.MAX_REPLY) -> Any:
        """Run a method of `guest.Guest`. The result is JSON data of any shape."""
        deadline = time.monotonic() + self._seconds
        self._send(wire.frame(wire.CALL, [command, *arguments]), command, deadline)
        return self._result(b"", command, deadline, limit)

    def step(self, request: bytes, expected: Mapping[bytes, Any], busily: bool) -> Any:
        """The quick form of a `step` call. A reply that is in `expected` needs no parsing."""
        try:
            os.write(self._requests, request)
        except OSError:
            self._send(request, "step", time.monotonic() + self._seconds)
        poll = self._readable.poll
        for _ in wire.BUSY_WAIT if busily else ():
            if poll(0):
                break
        else:
            if not poll(self._milliseconds):
                self._time_out("step")
        reply = os.read(self._replies, wire.SMALL_READ)
        if reply in expected:
            return expected[reply]
        return self._result(reply, "step", time.monotonic() + self._seconds, wire.MAX_REPLY)

    def fail(self, kind: FailureKind, message: str) -> NoReturn:
        """End the process and the trial."""
        self.close()
        raise TrialError(kind, message) from None

    def garbled(self) -> NoReturn:
        """Fail for a reply that the sandbox's own code would never send."""
        self.fail(
            "protocol",
            f"{self._name} tampered with the sandbox's messages. Results must be returned from "
            "its functions, and the score is measured outside them.",
        )

    def close(self) -> int | None:
        """Kill the process. The first call returns its exit status."""
        if not self._open:
            return None
        try:
            return self._launcher.end(self.pid)
        finally:
            self._close_pipes()

    def _close_pipes(self) -> None:
        os.close(self._requests)
        os.close(self._replies)
        self._open, self._requests, self._replies = False, -1, -1

    def _send(self, data: bytes, command: str, deadline: float) -> None:
        if not self._open:
            raise RuntimeError("the sandbox is closed")
        rest = memoryview(data)
        while rest:
            try:
                rest = rest[os.write(self._requests, rest) :]
            except BlockingIOError:
                self._wait(self._writable, command, deadline)
            except BrokenPipeError:
                return  # reading will tell why

    def _result(self, start: bytes, command: str, deadline: float, limit: int) -> Any:
        data = bytearray(start)
        self._fill(data, wire.HEADER.size, command, deadline)
        tag, size = wire.HEADER.unpack_from(data)
        if tag not in (wire.RESULT, wire.FAILURE):
            self.garbled()
        if size > limit:
            self.fail("output", f"{self._name}: {_CALLED[command]} returned over {limit:,} bytes.")
        self._fill(data, wire.HEADER.size + size, command, deadline)
        try:
            body = json.loads(data[wire.HEADER.size :].decode())
        except (ValueError, RecursionError):
            self.garbled()
        if len(data) != wire.HEADER.size + size:
            self.garbled()
        if tag == wire.RESULT:
            return body
        match body:
            case [kind, str(message)] if kind in get_args(FailureKind):
                self.fail(kind, printable(message[:_MAX_MESSAGE]) + self._advice(kind))
        self.garbled()

    def _fill(self, data: bytearray, size: int, command: str, deadline: float) -> None:
        while len(data) < size:
            self._wait(self._readable, command, deadline)
            chunk = os.read(self._replies, _CHUNK if data else wire.SMALL_READ)
            if not chunk:
                kind, what = self._cause_of_death(self.close())
                self.fail(kind, f"{self._name} {what}, in {_CALLED[command]}.{self._advice(kind)}")
            data += chunk

    def _wait(self, poll: "select.poll", command: str, deadline: float) -> None:
        if not poll.poll(max(deadline - time.monotonic(), 0) * 1000):
            self._time_out(command)

    def _time_out(self, command: str) -> NoReturn:
        self.fail(
            "timeout",
            f"{self._name} gave no answer within {self._seconds:g} seconds, in "
            f"{_CALLED[command]}. Look for a loop that never ends.",
        )

    def _cause_of_death(self, status: int | None) -> tuple[FailureKind, str]:
        if status == -signal.SIGSYS:
            return "forbidden", "made a system call that the sandbox forbids"
        if status == -signal.SIGXCPU:
            return "timeout", f"used over {self._limits['cpu_seconds']} seconds of processor time"
        if status == -signal.SIGXFSZ:
            return "output", f"printed over {self._limits['output_kb']:,} kB"
        if status == wire.EXIT_MEMORY:
            return "memory", "ran out of memory"
        if status == wire.EXIT_UNCONFINED:
            return "crash", "was not run, since its process could not be confined"
        if status is not None and status >= 0:
            return "exit", f"ended its process with status {status}"
        return "crash", "crashed"

    def _advice(self, kind: str) -> str:
        return {
            "forbidden": "\nThe code may only compute: no files, network, threads or processes.",
            "memory": f"\nThe limit is {self._limits['memory_mb']:,} MB.",
            "output": "\nRemove the print calls: nobody reads them.",
        }.get(kind, "")
