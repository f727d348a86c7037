"""Training on an edited env=custom. It runs confined, and only plain data comes back from it.

The agent stays in the worker, so no edit can touch it, its step limit or its evaluation, and no
saved model has to be loaded.

Edits reach only the environment and its wrappers, and may not change its spaces. Each step costs a
round trip between processes. The study has no `trend`, `curve_area` or `steps_to_threshold`, as
they would come from the edited reward.
"""

import json
import os
import socket
import sys
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import gymnasium

from llmrl.core.candidates import Candidate
from llmrl.core.errors import TrialError
from llmrl.core.text import shorten
from llmrl.core.trials import Setup
from llmrl.envs.custom import Custom
from llmrl.envs.interface import Env
from llmrl.execution.commands import Command, variables_in
from llmrl.execution.confinement import confined
from llmrl.execution.inventory import Sources
from llmrl.execution.snapshot import Snapshot
from llmrl.execution.workspace import Workspace, imported_snapshot
from llmrl.runtime.loading import file_of
from llmrl.sandbox.wire import pack, unpack

_LONGEST_ANSWER = 64 * 2**20  # bytes
_LLMRL_HOME = str(Path(__file__).parents[2])


def edited_world(world: Any, setup: Setup, candidate: Candidate) -> Custom:
    """The world of an env=custom as the candidate's files have it."""
    return _Edited(**_settings(world), setup=setup, edits=setup.edited_files(candidate))


@dataclass(frozen=True, kw_only=True)
class _Edited(Custom):
    setup: Setup
    edits: Mapping[str, str]

    def bare(self, render: bool = False) -> Env:
        with closing(super().bare()) as unedited:
            return _RemoteEnv(self, unedited)


class _RemoteEnv(gymnasium.Env[Any, Any]):
    def __init__(self, world: _Edited, unedited: Env) -> None:
        self.observation_space = unedited.observation_space
        self.action_space = unedited.action_space
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="llmrl-")))
            self._workspace = Workspace(_snapshot(world, folder), folder / "workspace")
            self._workspace.fill(world.edits)
            self._start(world.setup, stack)
            observations, actions = self._call(self._located(world))
            for name, new, old in (
                ("observation", observations, self.observation_space),
                ("action", actions, self.action_space),
            ):
                if new != str(old):
                    raise TrialError(
                        "exception",
                        f"The edit changes the {name} space, so the unedited environment cannot "
                        f"evaluate the agent: {shorten(str(old))} became {shorten(str(new))}.",
                    )
            self._stack = stack.pop_all()

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        return self._call(("reset", seed))

    def step(self, action: Any) -> Any:
        self._check_disk()
        return self._call(("step", action))

    def close(self) -> None:
        self._stack.close()

    def _start(self, setup: Setup, stack: ExitStack) -> None:
        variables = variables_in(self._workspace)
        # The project itself comes last, as it does in the worker.
        paths = [*variables["PYTHONPATH"].split(os.pathsep)[1:], _LLMRL_HOME]
        variables["PYTHONPATH"] = os.pathsep.join(paths)
        words = [sys.executable, "-P", "-m", "llmrl.envs.server"]
        command = Command(words, variables, self._workspace.project, float("inf"))
        command, self._check_disk = stack.enter_context(confined(command, self._workspace, setup))
        self._connection, theirs = socket.socketpair()
        stack.enter_context(self._connection)
        self._lines = stack.enter_context(self._connection.makefile("rb"))
        with theirs, Path(os.devnull).open("wb") as null:
            streams = {"stdin": theirs.fileno(), "stdout": null.fileno(), "stderr": null.fileno()}
            self._reaper = stack.enter_context(command.started(**streams))

    def _located(self, world: Custom) -> dict[str, Any]:
        def located(reference: str) -> str:
            file, _, name = reference.rpartition(":")
            return f"{self._workspace.locate(file)}:{name}"

        entry, *inner = map(located, world.references)
        pairs = zip(world.wrappers, inner, strict=True)
        wrappers = [
            {**w, "entry_point": name} if isinstance(w, dict) else name for w, name in pairs
        ]
        return _settings(world) | {"entry_point": entry, "wrappers": wrappers}

    def _call(self, request: object) -> Any:
        try:
            self._connection.sendall(json.dumps(pack(request)).encode() + b"\n")
            line = self._lines.readline(_LONGEST_ANSWER)
        except ConnectionError:
            line = b""
        if not line:
            raise self._ended()
        try:
            kind, content = json.loads(line)
            if kind == "ok":
                return unpack(content)
        except (ValueError, TypeError, KeyError, RecursionError):
            raise TrialError("protocol", "The edited environment garbled its answer.") from None
        raise TrialError("exception", self._workspace.with_relative_paths(str(content)))

    def _ended(self) -> TrialError:
        assert self._reaper.stdout
        if isinstance(status := json.loads(self._reaper.stdout.readline() or "0"), str):
            return TrialError("exit", f"The edited environment could not start: {status}.")
        return TrialError("exit", f"The edited environment's process ended with status {status}.")


def _settings(world: Custom) -> dict[str, Any]:
    return {field.name: getattr(world, field.name) for field in fields(Custom)}


def _snapshot(world: _Edited, folder: Path) -> Snapshot:
    """Outside a study, it has its own."""
    if snapshot := imported_snapshot():
        return snapshot
    code = tuple(filter(None, map(file_of, world.references)))
    told = [word for each in world.references for word in ("-m", each.rpartition(":")[0])]
    told += [f"{name}={value}" for name, value in world.kwargs.items()]
    return Snapshot.take(Sources(Path.cwd(), code, tuple(told), include=(*world.edits,)), folder)
