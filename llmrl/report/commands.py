"""The command lines that llmrl prints for the user to copy."""

import re
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from llmrl.core.overrides import PROJECT_SCHEME, quote, split
from llmrl.core.spec import Spec
from llmrl.keys.variables import VARIABLE
from llmrl.report.mlflow.uri import default_uri
from llmrl.report.views import Views

# What has no bearing on training one candidate again.
_SEARCH_KEYS = ("proposer", "llm", "budget", "variants", "tune", "notes", "earlier")


def short(path: Path) -> str:
    """The path from the working directory, if it lies below it."""
    path = path.absolute()
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def command(*arguments: str) -> str:
    """`llmrl ARGUMENTS`, spelt so that it runs even if this environment is not activated."""
    program, on_path = Path(sys.executable).with_name("llmrl"), shutil.which("llmrl")
    hidden = program.exists() and not (on_path and program.samefile(on_path))
    return shlex.join([short(program) if hidden else "llmrl", *arguments])


def shell_word(word: str) -> str:
    """Quoted, with each `{env:NAME}` as the variable that it stands for."""
    parts = enumerate(VARIABLE.split(word))
    return "".join(f'"${t}"' if n % 2 else shlex.quote(t) for n, t in parts if t) or "''"


def resume_command(folder: Path) -> str:
    return command("resume", short(folder))


def ui_command(uri: str) -> str:
    default = uri == default_uri()
    return command("ui") if default else command("ui", _override("tracking.uri", uri))


def start_command(spec: Spec, candidate_file: Path, search: bool) -> str:
    """The command that starts a new study from a candidate, or only trains it again."""
    own: dict[str, str | None] = {}
    for views in Views.all(spec.setup):
        own |= views.handed_on(spec, candidate_file.parent)

    def kept(key: str) -> bool:
        if key in ("start", "agent.file", "rewards.file") or key in spec.baseline.values:
            return False
        if key in own:
            return False
        if key.startswith("hydra"):
            return key == "hydra.searchpath"
        if key.partition(".")[0] == "llm" and spec.choices.get("llm") == "replay":
            return False  # a new start asks what no tape holds
        return search or key.partition(".")[0] not in _SEARCH_KEYS

    overrides = [o for o in spec.overrides if kept(split(o)[0]) and o != "proposer=none"]
    overrides += [_override(key, value) for key, value in own.items() if value]
    overrides.append(_override("start", short(candidate_file)))
    return _study_command([*overrides, *([] if search else ["proposer=none"])])


def repeat_command(spec: Spec, replay: Path | None = None) -> str:
    """The command that runs a study again. With `replay`, on the replies in that folder's tape."""
    sides = ["ab", spec.sides.a, spec.sides.b] if spec.sides else []
    dropped = ("hydra", "llm") if replay else ("hydra",)
    overrides = [
        override
        for override in spec.overrides
        if (key := split(override)[0]) == "hydra.searchpath"
        or re.split("[./]", key)[0] not in dropped
    ]
    taped = ["llm=replay", _override("llm.tape", short(replay))] if replay else []
    return _study_command([*overrides, *taped], sides or ["-m"] * (not spec.is_search))


def _study_command(overrides: list[str], first: Sequence[str] = ()) -> str:
    """The search path goes back to being the flag that the user typed."""
    flags, rest = list(first), []
    for override in overrides:
        if found := re.fullmatch(
            rf"hydra\.searchpath=\['{PROJECT_SCHEME}://([^'\\]*)'\]", override
        ):
            flags += ["--config-dir", short(Path(found[1]))]
        else:
            rest.append(re.sub(r"='([^'\"\\]*)'$", r'="\1"', override))  # tidier inside the shell's
    return command(*flags, *rest)


def start_override(candidate_file: Path) -> str:
    return shlex.quote(_override("start", short(candidate_file)))


def _override(key: str, text: str) -> str:
    bare = all(
        (character.isascii() and character.isalnum()) or character in "/:._-" for character in text
    )
    if not bare and not re.search(r'["\\]', text):
        return f'{key}="{text}"'  # these quotes sit tidily inside the shell's
    return f"{key}={text if bare else quote(text)}"
