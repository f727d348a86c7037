"""What a command and the code that it reaches say about the files that they use.

A program must spell a folder's name somewhere to open it. So its words, and those of the code and
config that they lead to, tell which parts of a large project matter without reading the rest.
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

_LETTERS = re.compile(r"[^\W\d_]+")
_IMPORT = re.compile(r"^[ \t]*(?:from[ \t]+(\w+)[\w.]*[ \t]+import|import[ \t]+([\w., ]+))", re.M)
_FILE_PATH = re.compile(r"(?<![\w./~-])[\w./~-]{2,200}")
_PARENT_FOLDER = re.compile(r"""(?<![.\w])\.\.[/"']|parents\[|parent\.parent|dirname\([\w.]*dirn""")
_UP_AND_NAME = re.compile(r"""\.\.(?:/|["'] *[,/] *["'])([\w-][\w.-]*)""")
# What a path starts from, and its next part: ROOT / "maps", join(ROOT, "maps"), f"{ROOT}/maps"
_JOINED = re.compile(r"""\b(\w+)[\])]*(?: *[,/+] *["']/?|\}/)([\w-][\w.-]*)""")
_ASSIGNED = re.compile(r"\s*(?:self\.)?(\w+)[^=]*=")
_EVERY_FOLDER = re.compile(r"\*\*/|rglob\(|os\.walk\(")
_OUTPUT_FLAG = re.compile(r"(?<![a-z])(out|save|log|result|tensorboard|tb|cache|te?mp|run.?dir)")
_VARIABLE = re.compile(r"\b[A-Z][A-Z\d_]+\b")
_OF_THE_SHELL = re.compile(r"\w*(HOME|PWD)|(PYTHON|LD_LIBRARY_)?PATH|VIRTUAL_ENV|CONDA_\w+|SHELL")


class Mentions:
    """`inputs` and `outputs` are the command's values, by what their flags call them.

    `above` are the names that follow a `..`.
    """

    def __init__(self, arguments: Sequence[str]) -> None:
        self.imports: set[str] = set()
        self.paths: set[str] = set()
        self.above: set[str] = set()
        self.inputs: list[str] = []
        self.outputs: list[str] = []
        self.parent_folders = self.every_folder = False
        self._words: set[str] = set()
        self._variables: set[str] = set()
        self._joined: dict[str, set[str]] = {}  # what each name is joined to
        self._parents: set[str] = set()  # the variables that may hold a parent folder
        for before, word in zip(["", *arguments], arguments, strict=False):
            flag, sign, value = word.rpartition("=")
            flag = flag if sign else before if before.startswith("-") else ""
            (self.outputs if _OUTPUT_FLAG.search(flag.lower()) else self.inputs).append(value)
            if before == "-m":
                self.imports.add(word.partition(".")[0])
        self._add_words(" ".join(arguments) + " ")

    def read(self, code: str) -> None:
        self._add_words(code)
        self._variables.update(_VARIABLE.findall(code))
        self.paths.update(path for path in _FILE_PATH.findall(code) if "." in path or "/" in path)
        for package, modules in _IMPORT.findall(code):
            names = [package] if package else modules.split(",")
            self.imports.update(name.strip().split(".")[0].split(" ")[0] for name in names)

    def read_variables(self, exported: Mapping[str, str], dotenv: Mapping[str, str]) -> None:
        """A path may come from a variable that the code names, or from any in its .env."""
        named = {name: exported[name] for name in self._variables & exported.keys()}
        for name, value in {**dotenv, **named}.items():
            if not (_OF_THE_SHELL.fullmatch(name) or _OUTPUT_FLAG.search(name.lower())):
                self.read(value)

    def names(self, name: str) -> bool:
        """Whether the name could be put together, as `maps_v2` is from f"maps_v{version}"."""
        return self._words.issuperset(_LETTERS.findall(name.lower()))

    def names_file(self, path: Path) -> bool:
        """By its stem, or by its suffix as a pattern would."""
        return self.names(path.stem) or bool(path.suffix and self.names(path.suffix))

    def joins_to_a_parent(self, name: str) -> bool:
        """Whether the code has a path such as ROOT / name, where ROOT is some parent folder."""
        return not self._parents.isdisjoint(self._joined.get(name, ()))

    def _add_words(self, text: str) -> None:
        self._words.update(_LETTERS.findall(text.lower()))
        self.above.update(_UP_AND_NAME.findall(text))
        for start, name in _JOINED.findall(text):
            self._joined.setdefault(name, set()).add(start)
        for line in filter(_PARENT_FOLDER.search, text.splitlines()):
            self.parent_folders = True
            self._parents.update(start for start, _ in _JOINED.findall(line)[:1])
            if variable := _ASSIGNED.match(line):
                self._parents.add(variable[1])
        self.every_folder |= bool(_EVERY_FOLDER.search(text))
