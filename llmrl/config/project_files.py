"""agent.edit and agent.show: the files of the project that the model may change, and may read."""

import glob
import os
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from llmrl.core.code import declared_knobs, fixed_lines, is_path
from llmrl.core.errors import BadInput, BadValue
from llmrl.core.knobs import MAX_TEXT, Knob
from llmrl.core.text import shorten
from llmrl.core.type_names import CUSTOM_ENV, SCRIPT, Section
from llmrl.execution.inventory import is_installed, is_study, matches
from llmrl.keys.redaction import holds_secret, is_secret_file, redact
from llmrl.keys.variables import VARIABLE
from llmrl.runtime.components import has_field
from llmrl.runtime.loading import file_of, pinned
from llmrl.storage.files import read_text
from llmrl.trainers.script.command import arguments, placeholders

MAX_FILES = 50
_MOST_SOURCE = 24_000  # characters of a file that the user did not ask to show


@dataclass(frozen=True)
class ProjectFiles:
    """Each file's text by its path from the project's folder. An edited one is kept exactly."""

    edited: Mapping[str, str]
    shown: Mapping[str, str]
    allow_unconfined: bool = False
    test: tuple[str, ...] = ()

    @property
    def knobs(self) -> tuple[Knob, ...]:
        return tuple(Knob(path, "A file of the project.", "code") for path in self.edited)


def read_project_files(settings: Mapping[str, Any]) -> tuple[dict[str, Any], ProjectFiles]:
    """The agent's other settings, and the files that these two name."""
    agent = dict(settings["agent"])
    script = agent.get("type") == SCRIPT
    project = Path((script and agent.get("project")) or Path.cwd())
    edit, show = (_patterns(agent, key) for key in ("edit", "show"))
    if edit and not script and settings["env"].get("type") != CUSTOM_ENV:
        raise BadInput(
            "agent.edit needs code of your own to run.\nUse it with agent=script or env=custom. "
            "For a built-in environment, use agent=code or rewards=code."
        )
    if edit and script and not agent.get("evaluate"):
        raise BadInput(
            "agent.edit needs agent.evaluate, or an edit could report any score it liked.\n"
            "Give a second command that scores what the training saved: see docs/editing.md."
        )
    if edit:
        _refuse_keys(agent, settings["env"])
    edited = {
        _knob_name(path): _editable_text(project, path, settings["snapshot"]["ignore"])
        for path in _without_evaluator(project, edit, agent if script else {})
    }
    shown = {
        path: redact(read_text(project / path, "agent.show", MAX_TEXT))
        for path in _find(project, show, "agent.show")
        if _knob_name(path) not in edited
    }
    key = "allow_unconfined"
    unconfined = key in agent and (agent[key] if has_field(agent, key) else agent.pop(key))
    if not isinstance(unconfined, bool):
        raise BadInput(f"agent.{key}={shorten(str(unconfined), 60)} is neither true nor false.")
    return agent, ProjectFiles(edited, shown, unconfined, _test_command(agent, bool(edit)))


def _test_command(agent: dict[str, Any], edits: bool) -> tuple[str, ...]:
    if not ((given := _taken(agent, "test")) and edits):
        return ()
    words = arguments(given, "agent.test")
    if unknown := sorted(placeholders(words) - {"python", "project"}) or VARIABLE.findall(
        str(words)
    ):
        raise BadInput(
            f"agent.test cannot hold {unknown[0]}.\nIt may hold only {{python}} and {{project}}."
        )
    return tuple(words)


def _taken(agent: dict[str, Any], key: str) -> Any:
    """Takes the key out, unless the agent has a setting or a knob of that name itself."""
    if key in (agent.get("knobs") or ()) and agent.get(key) not in (None, []):
        return None
    return None if has_field(agent, key) else agent.pop(key, None)


def _refuse_keys(agent: Mapping[str, Any], env: Mapping[str, Any]) -> None:
    told = [env.get("kwargs"), *(agent.get(key) for key in ("command", "evaluate", "variables"))]
    found = VARIABLE.search(str(told))
    if found or agent.get("pass_keys"):
        raise BadInput(
            f"{found[0] if found else 'agent.pass_keys'} would hand a key to the code that the "
            "model edits.\nLeave it out: with agent.edit a trial has no network, and so no use "
            "for a key."
        )


def _without_evaluator(project: Path, patterns: list[str], agent: Mapping[str, Any]) -> list[str]:
    """A file that both trains and evaluates may be edited, as the evaluation runs it unedited."""
    scoring, training = (_programs(project, agent.get(key)) for key in ("evaluate", "command"))
    own = scoring - training
    found = [path for path in _find(project, patterns, "agent.edit") if project / path not in own]
    named = [each for each in patterns if Path(os.path.normpath(project / each)) in own]
    if named or (patterns and not found):
        raise BadInput(
            f"agent.edit: {(named or patterns)[0]} is the evaluator, which no edit may change.\n"
            "Leave it out. To let the model read it, name it in agent.show."
        )
    return found


def _programs(project: Path, command: object) -> set[Path]:
    """The programs that a command's words could name, as paths or as modules."""
    words = command if isinstance(command, list) else str(command or "").split()
    words = [str(word).strip("'\"").removeprefix("{project}/") for word in words]
    modules = [word.replace(".", "/") for before, word in pairwise(words) if before == "-m"]
    words += [module + end for module in modules for end in (".py", "/__main__.py")]
    return {Path(os.path.normpath(project / word)) for word in words}


def env_sources(env: Section, files: ProjectFiles) -> dict[str, str]:
    """The files of the user's environment and wrappers, if they are not on show already."""
    named = [env["type"], env.get("entry_point"), env.get("id")]
    if env["type"] == CUSTOM_ENV:
        named += [each["entry_point"] for each in env["wrappers"]]
    paths = [file_of(pinned(each)) for each in map(str, named) if ":" in each]
    found, project = {}, Path.cwd()
    for path in filter(None, paths):
        name = path.relative_to(project).as_posix() if path.is_relative_to(project) else path.name
        if _knob_name(name) not in files.edited and name not in files.shown:
            text = redact(path.read_text("utf-8-sig", "replace"))
            found[name] = text[:_MOST_SOURCE] + "\n[...]" * (len(text) > _MOST_SOURCE)
    return found


def _patterns(agent: dict[str, Any], key: str) -> list[str]:
    given = _taken(agent, key) or []
    patterns = [given] if isinstance(given, str) else given
    if not (isinstance(patterns, list) and all(isinstance(each, str) for each in patterns)):
        raise BadInput(
            f"agent.{key}={shorten(str(given), 60)} is not a list of files.\n"
            f"Write agent.{key}=[train.py,envs/*.py]."
        )
    return patterns


def _find(project: Path, patterns: list[str], setting: str) -> list[str]:
    """A pattern passes over key files, studies and installed packages."""
    found: list[str] = []
    for pattern in patterns:
        whole = Path(os.path.normpath(project / Path(pattern).expanduser()))
        if not whole.is_relative_to(project):
            raise BadInput(
                f"{setting}: {pattern} is outside the project's folder, {project}.\n"
                "Start llmrl in a folder that holds it."
            )
        name = whole.relative_to(project).as_posix()
        if whole.is_dir():
            raise BadInput(f"{setting}: {pattern} is a folder.\nName its files, as in {name}/*.py.")
        if is_secret_file(whole.name) and whole.is_file():
            raise BadInput(f"{setting}: {pattern} is a file for keys.\nLeave it out.")
        matched = glob.glob(name, root_dir=project, recursive=True)  # noqa: PTH207
        paths = [name] if whole.is_file() else [p for p in sorted(matched) if _is_own(project, p)]
        if not paths:
            raise BadInput(
                f"{setting}: no file in {project} matches {pattern}.\nGive a path from that folder."
            )
        found += [path for path in paths if path not in found]
    if len(found) > MAX_FILES:
        raise BadInput(f"{setting} names {len(found):,} files.\nName at most {MAX_FILES}.")
    return found


def _is_own(project: Path, name: str) -> bool:
    path = project / name
    if not path.is_file() or is_secret_file(name) or is_installed(path):
        return False
    return not any(is_study(project / folder) for folder in Path(name).parents[:-1])


def _knob_name(path: str) -> str:
    """`env.yaml` would read as a setting of the environment."""
    return path if is_path(path) else f"./{path}"


def _editable_text(project: Path, name: str, ignored: list[str]) -> str:
    path = project / name
    if path.resolve() != project.resolve() / name:
        raise BadInput(
            f"agent.edit: {name} is reached by a link, so no patch could change it.\n"
            "Name the file itself."
        )
    if matches(path, project, ignored):
        raise BadInput(f"agent.edit: snapshot.ignore covers {name}.\nTake it out of one of them.")
    read_text(path, "agent.edit", MAX_TEXT)  # for its errors; it would change the line endings
    text = path.read_bytes().decode()
    if holds_secret(text):
        raise BadInput(
            f"agent.edit: {name} holds a key, which would reach the model and the study's files.\n"
            "Move the key to .env, or name the file in agent.show, which masks it."
        )
    try:
        declared_knobs(text, _knob_name(name))
        fixed_lines(text, name)
    except BadValue as error:
        raise BadInput(f"agent.edit: {name} cannot be used.\n{error}") from None
    return text
