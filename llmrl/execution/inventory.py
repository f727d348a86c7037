"""Sorting a project's files into those that a snapshot copies, links, or leaves out.

- Code, configs and data files of up to 1 MB are copied, 20 MB in all. So are your own packages that
  are installed with `pip install -e` or on `PYTHONPATH`, and code up to two folders above the
  project that yours names.
- Larger files, folders of over 500 entries and files that may hold a key are read in place, and
  watched: up to 64 MB by their hash, and beyond that by size and time.
- A saved model, or another large file that the command or code names, is copied for each training,
  256 MB in all, so that yours cannot be overwritten.
- Folders of earlier output, such as `runs/` and `wandb/`, are empty but for files that are named.
- Data that neither the command, the code, `.env` nor a variable names is not watched.

A project may be moved along with its studies, which then resume.
"""

import os
import re
import sys
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from itertools import islice
from pathlib import Path

from llmrl.execution.interpreter import find_modules, launcher_text
from llmrl.execution.mentions import Mentions
from llmrl.keys.redaction import holds_secret, is_secret_file, read_dotenv
from llmrl.runtime.loading import import_root

_MB = 2**20
_LARGEST_COPY, _ALL_DATA_COPIES = _MB, 20 * _MB
_ALL_PRIVATE_COPIES = 256 * _MB
_WIDEST_FOLDER = 500  # entries; a wider one is linked whole
_MOST_DATA_ENTRIES, _MOST_ENTRIES = 3_000, 20_000
_PARENT_LEVELS = 2

_PROGRAMS = {".py", ".pyx", ".sh", ".bash", ".jl", ".r", ".js", ".lua", ".c", ".cpp", ".cu"}
_CODE = _PROGRAMS | {".yaml", ".yml", ".toml", ".cfg", ".ini", ".gin", ".conf"}
_MAY_BE_CONFIG = {".json", ".xml", ".urdf"}
_MODELS = {".pt", ".pth", ".ckpt", ".zip", ".pkl", ".safetensors", ".cleanrl_model", ".onnx"}
_OUTPUT_FOLDER = re.compile(
    r"(\w+[_-])?(runs?|logs?|out|outputs?|results?|checkpoints?|ckpts?|videos?|tb|tensorboard)"
    r"|wandb|multirun|mlruns|mlartifacts",
    re.IGNORECASE,
)
_TRAINING_LOGS = ("*monitor.csv", "*.tfevents.*", "progress.csv", "evaluations.npz")
_OUTPUT_FILES = (*_TRAINING_LOGS, "*.log", "nohup.out", "slurm-*.out", "mlflow.db*", "*.pyc")
_NEVER = {"__pycache__", ".git"}
_STUDY_FILES = {".hydra", "journal.jsonl", "sweep.json"}
_ENVIRONMENT_FILES = {"pyvenv.cfg", "conda-meta", "site-packages"}
_KERNEL = ("/proc", "/sys", "/dev")
_SYSTEM = (*_KERNEL, "/etc", "/usr", "/bin", "/lib", "/run", "/var/log", "/var/run")
_LLMRL = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class Sources:
    """What a study runs. `code` are the files that it names, and `arguments` all that it passes.

    `results` are patterns of the files in which a trial leaves its score. `include` and `ignore`
    are the user's own patterns, from the project's folder. `pythons` run the code.
    """

    project: Path
    code: tuple[Path, ...]
    arguments: tuple[str, ...]
    results: tuple[str, ...] = ()
    pythons: tuple[str, ...] = (sys.executable,)
    include: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()


def matches(path: Path, project: Path, patterns: Iterable[str]) -> bool:
    """Whether a user's pattern fits the path, or a folder that holds it."""
    names = [str(path), os.path.relpath(path, project)]
    ends = [
        end for pattern in patterns for end in (pattern.rstrip("/"), pattern.rstrip("/") + "/*")
    ]
    return any(fnmatch(name, pattern) for name in names for pattern in ends)


def is_installed(path: Path) -> bool:
    """Whether it belongs to Python, a library or llmrl, and so is not the user's own work."""
    homes = (_LLMRL, Path(sys.base_prefix, "lib"), Path(sys.prefix, "bin"))
    return bool({"site-packages", "dist-packages"} & {*path.parts}) or any(
        map(path.is_relative_to, homes)
    )


def is_study(folder: Path) -> bool:
    return _holds_study({entry.name for entry in _listing(folder, _WIDEST_FOLDER)})


class Inventory:
    """Every path is absolute. The work is bounded, however much the project holds.

    `private` are linked files that a trial may well overwrite, so that it needs a copy of its own.
    `watched` are those that trials read in place. `outputs` are folders that trials find empty.
    """

    def __init__(self, sources: Sources, study: Path) -> None:
        self.copies: dict[Path, bytes] = {}
        self.folders: set[Path] = set()
        self.links: set[Path] = set()
        self.private: set[Path] = set()
        self.watched: set[Path] = set()
        self.outputs: set[Path] = set()
        self.key_files: set[Path] = set()
        self.python_path: list[Path] = []
        self._sources, self._study, self._project = sources, study, sources.project
        self._mentions = Mentions(sources.arguments)
        for program in sources.arguments[:1]:  # an entry point imports the user's package
            self._mentions.read(launcher_text(program))
        self._unnamed: dict[Path, bool] = {}  # beside the code, and whether each is a folder
        self._bases: set[Path] = set()
        self._own = {self._project}  # the bases that are the user's code, not merely near it
        self._queue: deque[Path] = deque()
        self._looked_up: set[str] = set()
        self._looked_into: set[Path] = set()
        self._entries = self._data_bytes = 0
        self._named_outputs = set(self._existing(self._mentions.outputs)) - {self._project}
        self._named_inputs = set(self._existing(self._mentions.inputs))
        self._take_stock()

    def _take_stock(self) -> None:
        code = [path for path in self._sources.code if path.is_file() and not is_installed(path)]
        homes = {import_root(path) for path in code}
        self._own |= homes
        for base in (self._project, *sorted(homes)):
            self._add_base(base, holds_code=any(home.is_relative_to(base) for home in homes))
        for path in code:
            self._take_file(path)
        for pattern in self._sources.include:
            for path in _glob(self._project, pattern):
                self._take(path)
        known = None
        while known != (known := (len(self.copies), len(self.links), len(self.folders))):
            self._follow_mentions(homes)
            while self._queue:
                self._take_folder(self._queue.popleft())
        self._take_named_paths()
        self.links |= self._unnamed.keys() - self.copies.keys() - self.folders
        self.links = {path for path in self.links - self.folders if path.parent in self.folders}
        self._choose_private()
        if any(path.suffix == ".py" for path in self.key_files):
            # Python follows a link, and then imports from the folder that it finds there.
            self.watched |= {path for path in self.copies if path.suffix == ".py"}

    def _add_base(self, base: Path, holds_code: bool = False) -> None:
        """A folder that paths start from. Its entries are taken once something names them."""
        if base in self._bases:
            return
        self._bases.add(base)
        self._add_folder(base)
        for entry in _listing(base, _MOST_ENTRIES):
            path, is_folder = Path(entry.path), entry.is_dir()
            if self._is_left_out(path) or (not is_folder and self._is_output_file(path)):
                continue
            ours = holds_code and (base.is_relative_to(self._project) or path.suffix in _CODE)
            keys = is_secret_file(path.name) if base in self._own else path.name == ".env"
            if not is_folder and (ours or keys):
                self._take_file(path)
            else:
                self._unnamed[path] = is_folder

    def _follow_mentions(self, homes: set[Path]) -> None:
        mentions = self._mentions
        mentions.read_variables(os.environ, read_dotenv(self._project))
        for home in {self._project, *homes} if mentions.parent_folders else ():
            for parent in home.parents[:_PARENT_LEVELS]:
                self._add_base(parent)
        names = sorted(filter(self._may_be_elsewhere, mentions.imports - self._looked_up))
        self._looked_up |= mentions.imports
        importable = [find_modules(python, names) for python in self._sources.pythons]
        for name in filter(self._may_be_elsewhere, names):
            if package := self._find_package(name, importable):
                self._own.add(package)
                self._add_base(package.parent)
                self._take(package)
                if package.parent not in self.python_path:
                    self.python_path.append(package.parent)
        for path, is_folder in sorted(self._unnamed.items()):
            inside = path.parent == self._project
            if path.parent not in self._own and not path.is_relative_to(self._project):
                self._take_neighbour(path)
                continue
            if is_folder:
                named = mentions.names(path.name) or (inside and mentions.every_folder)
                named |= inside and bool(_OUTPUT_FOLDER.fullmatch(path.name))
            else:
                named = mentions.names_file(path) if inside else mentions.names(path.name)
                named |= path.suffix == ".py" and path.stem in mentions.imports
            if named and path in self._unnamed:
                self._take(path)

    def _take_neighbour(self, path: Path) -> None:
        """What lies around a project may be anything, so only an exact name counts."""
        if path not in self._unnamed or any(map(path.is_relative_to, _SYSTEM)):
            return
        mentions, module = self._mentions, path.name.removesuffix(".py")
        shadowed = _module_in(self._project, module) is not None
        named = path.name in mentions.above or (
            mentions.joins_to_a_parent(path.name) and not shadowed
        )
        if module in mentions.imports and not (shadowed or module in sys.stdlib_module_names):
            self._own.add(path)
            self._take(path)
        elif named and not self._holds_own(path):
            is_code = path.suffix in _CODE or any(
                Path(entry.name).suffix in _CODE for entry in _listing(path, _WIDEST_FOLDER)
            )
            if is_code or _OUTPUT_FOLDER.fullmatch(path.name) or path in self._named_outputs:
                self._take(path)
            else:
                self._link(path, watch=True)

    def _holds_own(self, folder: Path) -> bool:
        return any(path.is_relative_to(folder) for path in (*self._own, self._study))

    def _may_be_elsewhere(self, name: str) -> bool:
        if not name.isidentifier() or name in sys.stdlib_module_names or name == "llmrl":
            return False
        return not any(_module_in(base, name) for base in self._bases)

    def _find_package(self, name: str, importable: Sequence[Mapping[str, Path]]) -> Path | None:
        """A package of the user's that is reached by an editable install or by PYTHONPATH."""
        paths = (found[name] for found in importable if name in found)
        own = (_module_in(path.parent, name) for path in paths if not is_installed(path))
        return _module_in(self._project / "src", name) or next(own, None)

    def _take(self, path: Path) -> None:
        self._unnamed.pop(path, None)
        if path.is_dir():
            self._queue.append(path)
        else:
            self._take_file(path)

    def _take_folder(self, folder: Path) -> None:
        if folder in self._looked_into or folder in self._bases or self._is_left_out(folder):
            return
        self._looked_into.add(folder)
        if _leads_out(folder, self._project):
            return self._link(folder, watch=False)
        entries = _listing(folder, _WIDEST_FOLDER + 1)
        names = {entry.name for entry in entries}
        has_code = any(Path(name).suffix in _PROGRAMS for name in names)
        wanted = matches(folder, self._project, self._sources.include)
        self._entries += len(entries)
        if names & _ENVIRONMENT_FILES or folder.name == "node_modules" or is_installed(folder):
            self._link(folder, watch=False)
        elif _holds_study(names) or folder == self._study:
            return
        elif not (wanted or has_code) and self._is_output_folder(folder, entries):
            self._add_folder(folder)
            self.outputs.add(folder)
        elif folder not in self.folders and (
            len(entries) > _WIDEST_FOLDER
            or self._entries > (_MOST_ENTRIES if has_code else _MOST_DATA_ENTRIES)
            or folder.resolve() in (parent.resolve() for parent in folder.parents)
        ):
            self._link(folder, watch=not self._study.is_relative_to(folder))
        else:
            self._add_folder(folder)
            for entry in entries:
                path = Path(entry.path)
                if entry.is_dir():
                    self._queue.append(path)
                elif wanted or not self._is_output_file(path):
                    self._take_file(path)

    def _take_file(self, path: Path) -> None:
        self._unnamed.pop(path, None)
        if path in self.copies or path in self.links or self._is_left_out(path):
            return
        self._add_folder(path.parent)
        if not (path.is_file() and os.access(path, os.R_OK)) or _leads_out(path, self._project):
            return self._link(path, watch=False)
        size, is_code = path.stat().st_size, path.suffix.lower() in _CODE
        if size > _LARGEST_COPY or (not is_code and self._data_bytes + size > _ALL_DATA_COPIES):
            named = path.parent not in self._bases or self._mentions.names_file(path)
            self._unnamed[path] = False
            return self._link(path, watch=True) if named else None
        content = path.read_bytes()
        text = content.decode(errors="replace")
        if is_code or path.suffix.lower() in _MAY_BE_CONFIG or text.startswith("#!"):
            self._mentions.read(text)
        hidden = any(part.startswith(".") for part in path.parts[len(self._project.parts) :])
        if is_secret_file(path.name) or holds_secret(text):
            self.key_files.add(path)
            self._link(path, watch=path.parent not in self._bases or hidden or self._uses(path))
        elif hidden and not is_code:
            self._link(path, watch=self._mentions.names(path.name))
        else:
            self.copies[path] = content
            self._data_bytes += 0 if is_code else size

    def _uses(self, path: Path) -> bool:
        return path.suffix.lower() in _CODE or self._mentions.names_file(path)

    def _take_named_paths(self) -> None:
        """Inputs among earlier output, such as checkpoints/expert.pt, and absolute paths."""
        mentions = self._mentions
        files = [path for path in mentions.paths if re.search(r"\w\.\w+$", path)]
        for folder in sorted(self.outputs) if len(self.outputs) <= 20 else ():
            files += [str(folder / name) for name in files if "/" not in name]
        for path in self._existing([*mentions.inputs, *files]):
            among_output = any(parent in self.outputs for parent in path.parents)
            if among_output and path.is_dir():
                self._add_folder(path.parent)
                self._link(path, watch=True)
            elif among_output and not self._is_output_file(path):
                self._take_file(path)
        absolute = [path for path in mentions.paths if path.startswith(("/", "~/"))]
        in_code = [p for p in self._existing(absolute) if p.is_file() or self._project in p.parents]
        given = self._existing(word for word in mentions.inputs if word.startswith(("/", "~/")))
        unreached = (path for path in given if path not in self.copies and path not in self.folders)
        for path in (*in_code, *unreached):
            system = any(map(path.is_relative_to, _SYSTEM)) or is_installed(path)
            output = self._is_output_file(path) or _OUTPUT_FOLDER.fullmatch(path.name)
            empty = path.is_file() and not path.stat().st_size  # so it waits to be written
            around = self._study.is_relative_to(path) or self._project.is_relative_to(path)
            special = not (path.is_file() or path.is_dir())  # a socket or a pipe has no content
            if not (system or output or empty or around or special or self._is_left_out(path)):
                self.watched.add(path)

    def _choose_private(self) -> None:
        """Writing through a link would replace the user's own model or table."""
        room = _ALL_PRIVATE_COPIES
        files = [path for path in self.links - self.key_files if path.is_file()]
        for path in sorted(files, key=lambda path: (not self._mentions.names(path.name), path)):
            size, named = path.stat().st_size, self._mentions.names(path.name)
            if (named or path.suffix in _MODELS) and path in self.watched and size <= room:
                self.private.add(path)
                room -= size

    def _link(self, path: Path, watch: bool) -> None:
        self._unnamed.pop(path, None)
        self._add_folder(path.parent)
        self.links.add(path)
        if watch:
            self.watched.add(path)

    def _add_folder(self, folder: Path) -> None:
        """And those between it and a base."""
        self.folders.add(folder)
        if folder.parent not in self.folders and not self._bases.isdisjoint(folder.parents):
            self._add_folder(folder.parent)

    def _is_left_out(self, path: Path) -> bool:
        return path.name in _NEVER or matches(path, self._project, self._sources.ignore)

    def _is_output_file(self, path: Path) -> bool:
        if any(fnmatch(path.name, Path(pattern).name) for pattern in self._sources.results):
            return True
        logged = any(fnmatch(path.name, pattern) for pattern in _OUTPUT_FILES)
        return logged and path not in self._named_inputs

    def _is_output_folder(self, folder: Path, entries: Sequence[os.DirEntry[str]]) -> bool:
        if folder in self._named_inputs and not self._holds_logs(entries):
            return False
        if folder in self._named_outputs or _OUTPUT_FOLDER.fullmatch(folder.name):
            return True
        inner = [entry for entry in entries[:3] if entry.is_dir()]
        runs = inner and all(self._holds_logs(_listing(Path(each.path), 50)) for each in inner)
        return bool(runs and len(entries) > _WIDEST_FOLDER)

    def _holds_logs(self, entries: Iterable[os.DirEntry[str]]) -> bool:
        patterns = (*_TRAINING_LOGS, *(Path(pattern).name for pattern in self._sources.results))
        return any(fnmatch(entry.name, pattern) for entry in entries for pattern in patterns)

    def _existing(self, words: Iterable[str]) -> list[Path]:
        paths = (os.path.normpath(self._project / os.path.expanduser(w)) for w in words if w)  # noqa: PTH111
        return [Path(path) for path in paths if os.path.exists(path)]  # noqa: PTH110


def _listing(folder: Path, most: int) -> list[os.DirEntry[str]]:
    with suppress(OSError), os.scandir(folder) as entries:
        return sorted(islice(entries, most), key=lambda entry: entry.name)
    return []


def _glob(project: Path, pattern: str) -> list[Path]:
    whole = Path(os.path.normpath(project / Path(pattern).expanduser()))
    return sorted(Path(whole.anchor).glob(str(whole.relative_to(whole.anchor))))


def _holds_study(names: set[str]) -> bool:
    return "sweep.json" in names or ("spec.json" in names and bool(names & _STUDY_FILES))


def _leads_out(path: Path, project: Path) -> bool:
    """Whether it is a link to the kernel's files, or to a folder above the project."""
    target = path.resolve()
    above = path.is_symlink() and target in project.resolve().parents
    kernel = any(map(target.is_relative_to, _KERNEL)) and not path.is_relative_to("/dev/shm")
    return above or kernel


def _module_in(folder: Path, name: str) -> Path | None:
    return next((path for path in (folder / name, folder / f"{name}.py") if path.exists()), None)
