"""Running a command under a reaper, in a working copy of the snapshot."""

import errno
import json
import os
import subprocess
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from llmrl.core.errors import Cancelled
from llmrl.execution.interpreter import users_variables
from llmrl.execution.output import OutputFile, save_until
from llmrl.execution.workspace import Workspace
from llmrl.keys.patterns import is_secret

STDOUT, STDERR = "stdout.txt", "stderr.txt"

# The exit status, which is negative for a signal; `timeout`; or why it could not start.
Status = int | str


@dataclass(frozen=True)
class Command:
    """`confinement` has the fields of a `Confinement`, in llmrl/sandbox/command.py."""

    words: Sequence[str]
    variables: Mapping[str, str]
    cwd: Path
    seconds: float
    confinement: Mapping[str, Any] | None = None

    @contextmanager
    def started(self, **streams: int) -> Iterator["subprocess.Popen[str]"]:
        """Its reaper, which prints the status. All that it started ends with this block."""
        orders = {
            "command": self.words,
            "variables": self.variables,
            "cwd": self.cwd,
            "streams": streams,
            "seconds": self.seconds,
            "confinement": self.confinement,
        }
        reaper = subprocess.Popen(
            [sys.executable, "-P", "-m", "llmrl.execution.reaper"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
            pass_fds=[*streams.values()],
        )
        try:
            print(json.dumps(orders, default=str), file=reaper.stdin, flush=True)
            yield reaper
        finally:
            reaper.communicate()  # which closes its input, and so ends the command

    def run(self, folder: Path, meanwhile: Callable[[], float] = lambda: 1.0) -> Status:
        """What it prints is saved in `folder`. See `save_until` for `meanwhile`."""
        with ExitStack() as stack:
            pipes, ends = {}, {}
            for stream, name in (("stdout", STDOUT), ("stderr", STDERR)):
                source, ends[stream] = os.pipe()
                stack.callback(os.close, source)
                stack.callback(os.close, ends[stream])
                pipes[source] = stack.enter_context(closing(OutputFile(folder / name)))
            reaper = stack.enter_context(self.started(**ends))
            assert reaper.stdin and reaper.stdout
            try:
                save_until(reaper.stdout, pipes, meanwhile)
            except Cancelled:
                with suppress(BrokenPipeError):  # the reaper ends the command at any further input
                    os.write(reaper.stdin.fileno(), b"\n")
                save_until(reaper.stdout, pipes, lambda: 1.0)
                raise
            said = reaper.stdout.read()
        if not said:
            raise OSError(errno.EINTR, "the script was ended by a signal to its supervisor")
        status: Status = json.loads(said)
        return status


def variables_in(workspace: Workspace, pass_keys: Collection[str] = ()) -> dict[str, str]:
    """The user's own, less their keys, with the working copy first on Python's path."""
    kept = {
        name: value
        for name, value in users_variables().items()
        if name in pass_keys or not is_secret(name, value)
    }
    users = kept.get("PYTHONPATH", "").split(os.pathsep)
    paths = [str(workspace.project), *workspace.python_path, *map(workspace.locate, users)]
    kept |= {"PYTHONPATH": os.pathsep.join(filter(None, paths)), "PYTHONUNBUFFERED": "1"}
    return kept | {"PWD": str(workspace.project)}
