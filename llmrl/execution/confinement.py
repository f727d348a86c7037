"""Running edited code: confined to its working copy, and leaving only plain files there.

It may write plain files and folders in that copy, in `{dir}`, and in a new `HOME` and `TMPDIR`, up
to `limits.disk_mb`. It cannot make links or pipes, signal other processes or read their
environments. `.env` is empty, and `agent.pass_keys` and `{env:NAME}` are refused. It may open a
GPU's device files, which is untested. Where users may not make namespaces, as in Docker and Ubuntu
24.04, trainings share the machine's `/dev/shm`, and a script's child processes cannot read
`/proc/self`.
"""

import os
import site
import stat
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from llmrl.core.errors import BadInput, TrialError
from llmrl.core.trials import Setup
from llmrl.execution.commands import STDERR, STDOUT, Command, Status, variables_in
from llmrl.execution.readable import private_folders, readable_paths
from llmrl.execution.snapshot import Snapshot
from llmrl.execution.trial_folders import WORKSPACE
from llmrl.execution.workspace import Workspace
from llmrl.sandbox.wire import UNCONFINED

_MOST_ENTRIES, _DEEPEST, _LONGEST_PATH = 200_000, 60, 3000
_OUTPUT_KEPT = 20_000  # characters of each stream
_GUARD = Path(__file__).parents[1] / "sandbox" / "evaluation"
_CACHES = ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "MPLCONFIGDIR", "TMP", "TEMP")


class Finished(NamedTuple):
    """`output` is the end of what it printed, errors last, with paths from the project's folder."""

    status: Status
    output: str


def run_confined(
    setup: Setup,
    snapshot: Snapshot,
    edits: Mapping[str, str],
    words: Sequence[str],
    seconds: float,
    variables: Mapping[str, str] | None = None,
) -> Finished:
    """Run a command in a copy of the project with these files' texts, and throw the copy away.

    It starts in that copy, so `.` can stand for {project} and {dir}. An absolute path of the
    project's leads there too.
    """
    with tempfile.TemporaryDirectory(prefix="llmrl-") as name:
        folder = Path(name)
        workspace = Workspace(snapshot, folder / WORKSPACE)
        workspace.fill(edits)
        own = {key: workspace.locate(value) for key, value in (variables or {}).items()}
        located = [*map(workspace.locate_argument, words)]
        command = Command(located, variables_in(workspace) | own, workspace.project, seconds)
        try:
            with confined(command, workspace, setup) as (command, check_disk):
                status = command.run(folder, check_disk)
        except TrialError as error:
            return Finished(1, str(error))
        texts = ((folder / each).read_text("utf-8", "replace") for each in (STDOUT, STDERR))
        output = "\n".join(filter(None, (text[-_OUTPUT_KEPT:].strip() for text in texts)))
        return Finished(status, workspace.with_relative_paths(output))


def isolation(setup: Setup) -> str:
    """What confines edited code. Raises `BadInput` if nothing can, unless that is allowed."""
    if not _obstacle():
        return "landlock+seccomp"
    if setup.allow_unconfined:
        return UNCONFINED
    raise BadInput(
        "agent.edit runs model-written code, which cannot be confined on this machine: "
        f"{_obstacle()}.\nUse Linux 5.13 with Landlock on and libseccomp installed, or set "
        "agent.allow_unconfined=true to let that code run with your own rights."
    )


def guard_variables(
    variables: Mapping[str, str], evaluation: Workspace, training: Workspace
) -> dict[str, str]:
    """Those that keep the evaluation's Python from running code that the training left."""
    return {
        "PYTHONPATH": os.pathsep.join([str(_GUARD), variables["PYTHONPATH"]]),
        "LLMRL_TRAINED": str(training.root.resolve()),
        "LLMRL_PROJECT": str(evaluation.root.resolve()),
    }


@contextmanager
def confined(
    command: Command, workspace: Workspace, setup: Setup, reads: Sequence[Path] = ()
) -> Iterator[tuple[Command, Callable[[], float]]]:
    """The command as it may run in a filled workspace, and a check to call while it does.

    Both the check and the block's end raise `TrialError` if it has written too much.
    """
    home = Path(tempfile.mkdtemp(prefix="llmrl-"))  # a socket's path must be short
    writable = [*workspace.writable, home]
    disk = _DiskUse(writable, setup.limits.disk_mb)
    try:
        whole, names = readable_paths(workspace.snapshot, command.words, command.variables)
        private = [path.resolve() for path in private_folders(workspace.snapshot)]
        rules = {
            "readable": [*whole, *(path.resolve() for path in reads)],
            "listable": names,
            "writable": [path.resolve() for path in writable],
            "file_bytes": setup.limits.disk_mb * 2**20,
            "shares_memory": not any(path.is_relative_to("/dev/shm") for path in private),
        }
        variables = {key: value for key, value in command.variables.items() if key not in _CACHES}
        variables |= {"HOME": str(home), "TMPDIR": str(home), "PYTHONUSERBASE": site.getuserbase()}
        free = setup.allow_unconfined and _obstacle()
        yield replace(command, variables=variables, confinement=None if free else rules), disk.check
    finally:
        try:
            disk.keep_plain_files(workspace.is_input)
        finally:
            _remove([home])


@cache
def _obstacle() -> str:
    """Why no command can be confined here, if so. This one must fail to write a file."""
    with tempfile.TemporaryDirectory(prefix="llmrl-") as name:
        rules = {"readable": ["/"], "listable": [], "writable": [], "file_bytes": 2**20}
        words = ["/bin/sh", "-c", "! (: > written)"]
        status = Command(words, {}, Path(name), 60, rules | {"shares_memory": False}).run(
            Path(name)
        )
    if isinstance(status, str):
        return status
    return "the kernel does not enforce Landlock" if status else ""


class _DiskUse:
    """Bounds what a command writes, so that it neither fills the disk nor stalls a reader."""

    def __init__(self, folders: Sequence[Path], megabytes: int) -> None:
        self._folders, self._megabytes = folders, megabytes
        self._most = megabytes * 2**20 + sum(_size(info) for _, info in self._entries())
        self._due = time.monotonic() + 1

    def check(self) -> float:
        """Returns the seconds until it should be called again."""
        if (began := time.monotonic()) >= self._due:
            for _ in self._bounded_entries():
                pass
            self._due = began + max(50 * (time.monotonic() - began), 1)
        return 1.0

    def keep_plain_files(self, is_input: Callable[[Path], bool]) -> None:
        """Once it has ended. Of a command that wrote too much, nothing is kept."""
        try:
            for path, info in self._bounded_entries():
                if not (stat.S_ISREG(info.st_mode) or stat.S_ISDIR(info.st_mode) or is_input(path)):
                    path.unlink()
        except TrialError:
            _remove(self._folders)
            raise

    def _bounded_entries(self) -> Iterator[tuple[Path, os.stat_result]]:
        total = 0
        for count, (path, info) in enumerate(self._entries()):
            if (total := total + _size(info)) > self._most:
                raise TrialError("output", f"It wrote more than limits.disk_mb={self._megabytes}.")
            if (
                count > _MOST_ENTRIES
                or len(path.parts) > _DEEPEST
                or len(bytes(path)) > _LONGEST_PATH
            ):
                raise TrialError("output", "It made too many files, or folders that lie too deep.")
            yield path, info

    def _entries(self) -> Iterator[tuple[Path, os.stat_result]]:
        """Each is made usable by its owner on the way. Links are not followed."""
        waiting = [*self._folders]
        while waiting:
            with suppress(FileNotFoundError, NotADirectoryError):  # it may still be running
                info = (path := waiting.pop()).lstat()
                needed = 0o700 if stat.S_ISDIR(info.st_mode) else 0o600 * stat.S_ISREG(info.st_mode)
                if info.st_mode & needed != needed:
                    _allow(path, info.st_mode | needed)
                yield path, info
                if stat.S_ISDIR(info.st_mode):
                    waiting += path.iterdir()


def _allow(path: Path, mode: int) -> None:
    with suppress(NotImplementedError):  # it has just been swapped for a link
        path.chmod(stat.S_IMODE(mode), follow_symlinks=False)


def _size(info: os.stat_result) -> int:
    """A sparse file is as slow to read as a full one."""
    return max(info.st_size, 512 * info.st_blocks)


def _remove(folders: Sequence[Path]) -> None:
    """Python's own functions fail on a tree that is deep enough."""
    for program in (["chmod", "-R", "u+rwX"], ["rm", "-rf"]):
        subprocess.run([*program, *folders], stderr=subprocess.DEVNULL, check=False)
