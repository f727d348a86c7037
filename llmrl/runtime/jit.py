"""Compiling with numba, into a cache that can never hold stale code."""

import hashlib
import inspect
import os
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
from numba.extending import register_jitable

# Compiled code allocates nothing, so it needs no reference counts, which cost more than the work.
OPTIONS = {"_nrt": False, "error_model": "numpy"}


def functions_of(module: ModuleType) -> list[Callable[..., Any]]:
    """The functions that a module defines itself."""
    members = inspect.getmembers(module, inspect.isfunction)
    return [function for _, function in members if function.__module__ == module.__name__]


def share(*functions: Callable[..., Any]) -> None:
    """Let compiled code call these plain functions, which Python can go on calling too."""
    for function in functions:
        register_jitable(forceinline=True, **OPTIONS)(function)


def compile_cached(
    function: Callable[..., Any], sources: Iterable[ModuleType], variant: str
) -> Any:
    """`sources` are the other modules whose code or types end up in the compiled function.

    `variant` names the one set of argument types that it will be called with. Two sets must not
    share a folder: processes compiling them at once would give their files the same name.
    """
    files = [inspect.getfile(function), *map(inspect.getfile, sources)]
    folder = cache_folder(map(Path, files), variant)
    usual = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(folder)
    try:
        return numba.njit(cache=folder is not None, nogil=True, **OPTIONS)(function)
    finally:
        numba.config.CACHE_DIR = usual


def cache_folder(sources: Iterable[Path], variant: str) -> Path | None:
    """A folder named by the sources' content, or None if it cannot be written.

    numba itself notices a change only in the file of the outermost function. It replaces cache
    files in one step, so processes may fill the folder at the same time.
    """
    content = b"".join(path.read_bytes() for path in (Path(__file__), *sources))
    try:
        caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        root = Path(os.environ.get("NUMBA_CACHE_DIR") or caches / "llmrl" / "numba")
        folder = root / hashlib.sha256(content).hexdigest()[:16] / variant
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except (OSError, RuntimeError):
        return None
    return folder
