"""A git revision's files, read without touching the working tree, the index or a branch.

A side of `llmrl ab` is the working tree with that revision's version of every tracked file, the
config included. Untracked and ignored files are the same for both sides, as are the installed
packages. Submodules, links and files that hold a key cannot differ.
"""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from llmrl.core.errors import BadInput
from llmrl.core.text import shorten
from llmrl.keys.redaction import holds_secret, is_secret_file

_ABSENT, _PLAIN, _EXECUTABLE = "000000", "100644", "100755"  # git's modes


@dataclass(frozen=True)
class File:
    content: bytes
    executable: bool

    def write(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(self.content)
        path.chmod(0o755 if self.executable else 0o644)


# By absolute path. None stands for a file that the revision lacks.
Differences = dict[Path, File | None]


def differences(revision: str) -> Differences:
    """The tracked files in which a revision differs from the working tree, as it has them."""
    name = shorten(revision, 60)
    try:
        root = Path(os.fsdecode(_git(Path(), "rev-parse", "--show-toplevel")).strip())
        wanted = "--verify", "--end-of-options", f"{revision}^{{commit}}"
        commit = _git(root, "rev-parse", *wanted).decode().strip()
    except (subprocess.CalledProcessError, FileNotFoundError):
        raise BadInput(
            f"{name} is no git revision in {Path.cwd()}.\nGive a branch, tag or commit, . for the "
            'working tree, or overrides, as in "agent.lr=0.001 agent.gamma=0.9".'
        ) from None
    fields = _git(root, "diff-index", "-z", "--no-renames", commit).split(b"\0")
    found: Differences = {}
    for status, entry in zip(fields[::2], map(os.fsdecode, fields[1::2]), strict=False):
        mode, path = status[1:7].decode(), root / entry
        if mode == _ABSENT:
            found[path] = None
        elif mode in (_PLAIN, _EXECUTABLE):
            content = _git(root, "cat-file", "--filters", f"{commit}:{entry}")
            # The index may only be out of date.
            if not (path.is_file() and path.read_bytes() == content):
                found[path] = File(content, mode == _EXECUTABLE)
                _refuse_keys(name, entry, content)
        else:
            raise BadInput(
                f"{entry} is a submodule or a link, and is not as {name} has it.\n"
                "Make it the same on both sides: only plain files can differ."
            )
    return found


def _refuse_keys(revision: str, name: str, content: bytes) -> None:
    if is_secret_file(Path(name).name) or holds_secret(content.decode(errors="replace")):
        raise BadInput(
            f"{name} may hold a key in {revision}, so that version cannot be copied into a "
            "study.\nCompare revisions in which that file is as in the working tree."
        )


def _git(folder: Path, *arguments: str) -> bytes:
    return subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=True).stdout
