"""Refusing a --config-dir whose files were meant for llmrl and would not be read."""

import re
import sys
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from pathlib import Path

from llmrl.config.options import CONFIG_DIR, GROUPS, PROJECT_FILE
from llmrl.core.errors import BadInput

_YAML = (".yaml", ".yml")
_PROJECT_NAMES = ("project", "config", "llmrl")
_SETTINGS_SUFFIXES = {".yaml", ".yml", ".txt", ".json", ".toml"}
# A line that begins with one of these shows that a YAML file holds llmrl's settings.
_TOP_KEY = re.compile(
    rf"^(\W{{3}})?({'|'.join(GROUPS)}|defaults|budget|objective|training|task|tune) *:".encode(),
    re.MULTILINE,
)


def check_folder(name: str) -> Path:
    """The folder's full path. Without its project file, a study would run on the defaults."""
    folder = Path(name)
    if not name or not folder.is_dir():
        raise BadInput(f"--config-dir {name or repr(name)} is not a folder.\nCheck the path.")
    if yaml_file(folder, "project"):
        return folder.resolve()
    options = [path for group in (*GROUPS, "hydra") for path in _options(folder / group)]
    used = options or any(folder.glob("prompts/*.jinja"))
    for below in visible(folder):
        if below.name not in GROUPS and (below.name == "conf" or not used) and _is_project(below):
            raise BadInput(
                f"--config-dir {name} has no {PROJECT_FILE}, but {below} has.\n"
                f"Use --config-dir {below}."
            )
    for path in visible(folder):
        if path.is_file() and _looks_like_project(path, options):
            raise BadInput(f"{path} would not be read.\nName it {folder / PROJECT_FILE}.")
    if not used:
        raise BadInput(
            f"--config-dir {name} holds nothing that llmrl reads: no {PROJECT_FILE}, no option "
            "such as agent/NAME.yaml, and no prompts/NAME.jinja.\n"
            "Check the path and the files' names, or begin a folder with llmrl init."
        )
    return folder.resolve()


def yaml_file(folder: Path, name: str) -> Path | None:
    """NAME.yaml or NAME.yml, whichever is there."""
    found = [path for suffix in _YAML if (path := folder / f"{name}{suffix}").is_file()]
    if len(found) > 1:
        raise BadInput(f"Only one of {found[0]} and {found[1]} can be read.\nKeep one of them.")
    return found[0] if found else None


def refuse_shadowed(folder: Path, choices: Mapping[str, object]) -> None:
    """Hydra takes llmrl's own option where a user's has the same name."""
    for group in GROUPS:
        name = f"{group}/{choices.get(group)}"
        if yaml_file(CONFIG_DIR, name) and (own := yaml_file(folder, name)):
            if own.samefile(CONFIG_DIR / f"{name}.yaml"):
                continue
            raise BadInput(
                f"{own} would not be read, as llmrl has an option of that name.\n"
                f"Give it another name, or put its settings in {PROJECT_FILE}."
            )


def refuse_stray_prompts(folder: Path, shipped: Collection[str]) -> None:
    """A file that is named after a prompt, but for its case, its suffix or its folder."""
    homes = [path for path in visible(folder) if get_close_matches(path.name.lower(), ["prompts"])]
    strays = [path for home in homes for path in visible(home)]
    for path in (*strays, *folder.glob("*.jinja")):
        meant = folder / "prompts" / f"{path.name.partition('.')[0].lower()}.jinja"
        if meant.name in shipped and not meant.exists():
            raise BadInput(f"{path} would not be read.\nName it {meant}.")


def visible(folder: Path) -> list[Path]:
    """A folder's entries, less hidden ones such as the `._NAME` files that macOS leaves."""
    return sorted(folder.glob("[!.]*"))


def _options(group: Path) -> list[Path]:
    """Hydra's own groups have theirs one level down, as in hydra/launcher/NAME.yaml."""
    return [path for suffix in _YAML for path in group.glob(f"*{suffix}")] + [
        *group.glob("*/*.yaml")
    ]


def _is_project(folder: Path) -> bool:
    return any(any(folder.glob(f"project{suffix}")) for suffix in _YAML)


def _looks_like_project(path: Path, options: Collection[Path]) -> bool:
    """By its name or its keys. A file that an option names is that option's, such as a spec."""
    name = path.name.lower()
    stem, suffixes = name.partition(".")[0], set(Path(name).suffixes)
    if name == "pyproject.toml":
        return False
    if (not suffixes or suffixes & _SETTINGS_SUFFIXES) and get_close_matches(
        stem, _PROJECT_NAMES, cutoff=0.8
    ):
        return True
    if not suffixes & {*_YAML} or any(stem.encode() in _head(o).lower() for o in options):
        return False
    return bool(_TOP_KEY.search(_head(path)))


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(100_000)


def warn_of_unused_project(config_dir: str | None) -> None:
    if config_dir is None and (project := yaml_file(Path("conf"), "project")):
        print(f"{project} is not in use. For that, add --config-dir conf.", file=sys.stderr)
