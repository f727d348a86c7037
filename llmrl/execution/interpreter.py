"""The Python that runs a user's script, which need not be the one that runs llmrl."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from llmrl.runtime.process import ADDED_VARIABLES

USERS_PYTHONPATH = "LLMRL_USERS_PYTHONPATH"

_PYTHON = re.compile(r"(python|pypy)[\d.]*t?")
_SECONDS = 60
# For any Python 3. It imports none of the modules, and leaves out the standard library's.
_FIND = """
import importlib.util, json, os, sys
sys.path[:] = filter(None, sys.path)
found = {}
for name in sys.argv[1:]:
    try:
        spec = importlib.util.find_spec(name)
        path = list(spec.submodule_search_locations or [spec.origin])[0]
    except Exception:
        continue
    if os.path.dirname(path or "") not in ("", os.path.dirname(os.__file__)):
        found[name] = path
print(json.dumps(found))
"""


def python_of(command: Sequence[str]) -> str:
    """The one that the command names, or its program's first line, or else the one on the PATH."""
    for word in (*command, *launcher_text(command[0]).partition("\n")[0][2:].split(), "python"):
        if word == "{python}":
            break
        if _PYTHON.fullmatch(Path(word).name) and (path := shutil.which(word)):
            return str(Path(path).absolute())
    return sys.executable


def launcher_text(program: str) -> str:
    """The start of a program that is a script, such as a package's entry point."""
    with suppress(OSError, ValueError), Path(program).open("rb") as file:
        if (start := file.read(2000)).startswith(b"#!"):
            return start.decode(errors="replace")
    return ""


def users_variables() -> dict[str, str]:
    """The environment without what llmrl added. A worker's PYTHONPATH may break another Python."""
    added = os.environ.get(ADDED_VARIABLES, "").split()
    own = {k: v for k, v in os.environ.items() if not (k in added or k.startswith("LLMRL_"))}
    return own | {"PYTHONPATH": os.environ.get(USERS_PYTHONPATH, own.get("PYTHONPATH", ""))}


def find_modules(python: str, names: Iterable[str]) -> dict[str, Path]:
    """The file or folder of each top-level module that this Python can import."""
    if not (names := [*names]):
        return {}
    found = json.loads(ask(python, _FIND, *names) or "{}")
    return {name: Path(path) for name, path in found.items()}


def ask(python: str, code: str, *arguments: str) -> str:
    """The last line that the code prints in that Python, or nothing if it fails."""
    with suppress(OSError, subprocess.SubprocessError):
        printed = subprocess.check_output(
            [python, "-c", code, *arguments],
            env=users_variables(),
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=_SECONDS,
            text=True,
        )
        return printed.strip().rpartition("\n")[2]
    return ""
