"""What a confined command may read besides its own folder: the system, Python and linked data."""

import json
import os
import shutil
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

from llmrl.execution.interpreter import ask, python_of
from llmrl.execution.inventory import is_study
from llmrl.execution.snapshot import Snapshot
from llmrl.keys.redaction import is_secret_file

_SYSTEM = """
    bin sbin lib* usr sys nix/store gnu/store opt/cuda* opt/nvidia opt/rocm* opt/amdgpu opt/intel
    etc/ld.so.* etc/passwd etc/group etc/nsswitch.conf etc/hosts etc/localtime etc/timezone
    etc/*-release etc/debian_version etc/mime.types etc/locale.alias etc/alternatives etc/fonts
    etc/ssl/certs etc/ssl/openssl.cnf etc/python* etc/matplotlibrc etc/OpenCL etc/vulkan etc/glvnd
    etc/nvidia var/cache/fontconfig
"""
# Not a whole prefix, which may be the project's folder or ~/.local.
_OF_A_PREFIX = ("bin", "lib", "lib64", "libexec", "include", "targets", "pyvenv.cfg")
_OF_PYENV = ("shims", "libexec", "plugins", "pyenv.d", "version")
_WHERE = "import json, sys; print(json.dumps([[sys.prefix, sys.base_prefix], sys.path]))"
_LLMRL = Path(__file__).resolve().parents[1]


def readable_paths(
    snapshot: Snapshot, command: Sequence[str], variables: Mapping[str, str]
) -> tuple[list[Path], list[Path]]:
    """The real paths that it may read, and the folders of which it may only see the names."""
    data = [snapshot.live / path for path in snapshot.manifest.watched]
    hidden = [*private_folders(snapshot), *(snapshot.live / p for p in snapshot.manifest.key_files)]
    hidden += [secret for path in data for secret in _secrets_in(path)]
    pythons = {sys.executable, python_of(command)}
    pythons.update(str(snapshot.live / path / "bin/python") for path in snapshot.environments)
    wanted = [*data, *_installed(command[0], variables)]
    wanted += [path for python in pythons for path in _of_python(python)]
    whole, around = _without(wanted, {path.resolve() for path in hidden})
    return whole, [*around, _LLMRL.parent]  # Python lists a folder to find a package in it


def private_folders(snapshot: Snapshot) -> list[Path]:
    """The project, the home folder, the study and the studies beside it."""
    study = snapshot.folder.parent
    return [snapshot.live / snapshot.manifest.project, Path.home(), study, study.parent]


def _installed(program: str, variables: Mapping[str, str]) -> set[Path]:
    paths = {_LLMRL, *(path for pattern in _SYSTEM.split() for path in Path("/").glob(pattern))}
    for name in (program, "python", "python3"):
        if found := shutil.which(name, path=variables.get("PATH", os.defpath)):
            paths.add(path := Path(found))
            if path.parent.name == "shims":
                paths.update(path.parents[1] / each for each in _OF_PYENV)
            if name != program:  # a shell script may start it
                paths |= _of_python(found)
    paths |= _libraries(variables.get("PYTHONPATH", "").split(os.pathsep))
    paths.update(map(Path, variables.get("LD_LIBRARY_PATH", "").split(os.pathsep)))
    return {path for path in paths if path.is_absolute()}


@cache
def _of_python(python: str) -> set[Path]:
    own = [sys.prefix, sys.base_prefix], sys.path
    is_own = Path(python).parent == Path(sys.executable).parent and Path(python).samefile(
        sys.executable
    )
    prefixes, folders = own if is_own else json.loads(ask(python, _WHERE) or "[[], []]")
    inside = {Path(prefix, name) for prefix in prefixes for name in _OF_A_PREFIX}
    return inside | _libraries(folders)


def _libraries(folders: Iterable[str]) -> set[Path]:
    """Any other folder on Python's path is the user's own, of which the snapshot has a copy."""
    return {path for path in map(Path, folders) if path.name.endswith("-packages")}


def _secrets_in(data: Path) -> Iterator[Path]:
    """Key files and studies among linked data."""
    if data.is_file() and (is_secret_file(data.name) or is_secret_file(data.resolve().name)):
        yield data
    for parent, folders, names in os.walk(data):
        if is_study(Path(parent)):
            folders.clear()
            yield Path(parent)
        else:
            yield from (Path(parent, name) for name in names if is_secret_file(name))


def _without(paths: Iterable[Path], hidden: Collection[Path]) -> tuple[list[Path], list[Path]]:
    """Landlock has no exceptions, so a folder that holds something hidden gives way to entries."""
    parents = {parent for path in hidden for parent in path.parents}
    waiting = sorted({path.resolve() for path in paths if os.access(path, os.R_OK)})
    whole, around = [], []
    while waiting:
        if (path := waiting.pop()) in hidden:
            continue
        if path in parents:
            around.append(path)
            waiting += [entry for entry in path.iterdir() if not entry.is_symlink()]
        else:
            whole.append(path)
    return whole, around
