"""Loading a user's class or function, from `file.py:Name` or `package.module:Name`."""

import importlib
import importlib.util
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from llmrl.core.errors import BadInput, suggest
from llmrl.core.text import digest, shorten

_locators: list[Callable[[str], str]] = [str]


@contextmanager
def loading_from(locate: Callable[[str], str], folder: Path) -> Iterator[None]:
    """Load each file from where `locate` puts it, in a `folder` that lasts for this block."""
    _locators.append(locate)
    try:
        yield
    finally:
        _locators.pop()
        _from_file.cache_clear()
        for name, module in list(sys.modules.items()):
            if str(getattr(module, "__dict__", {}).get("__file__")).startswith(f"{folder}/"):
                del sys.modules[name]


def pinned(reference: str) -> str:
    """The reference as it will read from any working directory, and so in any worker."""
    module, _, name = reference.rpartition(":")
    if module.endswith(".py"):
        return f"{Path(module).expanduser().absolute()}:{name}"
    parts = module.split(".")
    if parts[0] != "llmrl" and all(part.isidentifier() for part in parts):
        here = Path(*parts)
        found = [path for path in (here.with_suffix(".py"), here / "__init__.py") if path.is_file()]
        top = importlib.util.find_spec(parts[0]) if found else None
        if found and (top is None or (top.origin and Path.cwd() in Path(top.origin).parents[:2])):
            return f"{found[0].absolute()}:{name}"
    return reference


def file_of(reference: str) -> Path | None:
    module = reference.rpartition(":")[0]
    return Path(module) if module.endswith(".py") else None


def import_root(file: Path) -> Path:
    """The folder from which the file is imported: above its packages, if it is in any."""
    return next(folder for folder in file.parents if not (folder / "__init__.py").exists())


def load(reference: str, setting: str) -> Any:
    """What the reference names. `setting` is the key that gave it, for the error message."""
    source, _, name = pinned(reference).rpartition(":")
    if not (source and name.isidentifier()):
        raise BadInput(
            f"{setting}={shorten(reference, 100)} names no class.\n"
            "Write it as file.py:Name or package.module:Name."
        )
    if source.endswith(".py") and not Path(_locators[-1](source)).is_file():
        raise BadInput(
            f"{setting}: there is no file {source}.\n"
            "Give its path from the folder in which you run llmrl."
        )
    try:
        module = _from_file(source) if source.endswith(".py") else importlib.import_module(source)
    except (Exception, SystemExit) as error:
        raise BadInput(
            f"{setting}={shorten(reference, 200)} cannot be loaded.\n{where_it_failed(error)}\n"
            "Mend that. Code that should not run on import belongs under `if __name__ == "
            '"__main__":`.'
        ) from None
    if not hasattr(module, name):
        own = [key for key, value in vars(module).items() if callable(value) and key[0] != "_"]
        raise BadInput(f"{setting}: {source} has no {name}. {suggest(name, own)}")
    return getattr(module, name)


def where_it_failed(error: BaseException) -> str:
    """An error in a user's code, with the innermost line that is theirs."""
    ours = str(Path(__file__).parents[1])
    theirs = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith((ours, "<", sys.prefix, sys.base_prefix))
    ]
    place = f"{Path(theirs[-1].filename).name}, line {theirs[-1].lineno}: " if theirs else ""
    return f"{place}{type(error).__name__}: {shorten(str(error), 400)}"


@cache
def _from_file(file: str) -> ModuleType:
    """It can import its neighbours, and its own package if it is part of one."""
    path = Path(_locators[-1](file)).resolve()
    root = import_root(path)
    for folder in (str(root), _locators[-1](str(Path.cwd()))):
        if folder not in sys.path:
            sys.path.append(folder)  # last, so that a user's `random.py` hides nothing
    importlib.invalidate_caches()
    parts = path.relative_to(root).with_suffix("").parts
    name = ".".join(parts).removesuffix(".__init__")
    top = importlib.util.find_spec(parts[0]) if parts[0].isidentifier() else None
    if top and top.origin and Path(top.origin).resolve().is_relative_to(root):
        module = importlib.import_module(name)
        if Path(module.__file__ or "").resolve() == path:
            return module
    spec = importlib.util.spec_from_file_location(f"user_{digest(file)}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
