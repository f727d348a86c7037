"""A config folder holds `project.yaml`, options such as `agent/NAME.yaml`, and `prompts/`.

An option's name must not be one of llmrl's. A folder is refused if it holds none of these, or a
file that seems meant for llmrl and would do nothing: an empty `project.yaml`, a misnamed one such
as `config.yaml`, or a prompt that replaces none and that none includes.

In an option's file, `type` names a dataclass, as `file.py:Name` or `package.module:Name`, and the
other keys are its fields. An entry under `knobs` makes a field tunable. It has a `meaning`, `low`
and `high`, and may add a `scale` and `kind: integer`, or have `kind: choice` and `choices` in place
of a range. A class that lacks one of its methods is refused before anything runs.

An environment's option needs no class of its own. Its first line lets it set `task`, `training` and
`guardrails` as well:

```yaml
# @package _global_
defaults: [custom, _self_]
task: Walk to the end of the corridor.
env: {entry_point: corridor.py:CorridorEnv, kwargs: {length: 6}}
```

To reach the compiled engine, or to draw a policy as a map, give a `type` instead. Its `world()` and
`training_world()` each give a `World`, as `llmrl/envs/interface.py` defines it. A gate's methods
are in `llmrl/search/contest.py`.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.sources_registry import SourcesRegistry
from hydra.core.object_type import ObjectType
from hydra.plugins.config_source import ConfigResult
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from llmrl.config.config_folder import refuse_stray_prompts, visible, yaml_file
from llmrl.config.options import GROUPS, PROJECT_FILE
from llmrl.config.secrets import without_keys
from llmrl.config.verbatim import Spelling
from llmrl.core.errors import BadInput, suggest
from llmrl.core.overrides import PROJECT_SCHEME
from llmrl.core.text import shorten
from llmrl.prompts import check_template, shipped_templates
from llmrl.storage.files import read_text
from llmrl.storage.yaml_files import MAX_BYTES, parse_yaml

_PROJECT_OPTION = "project/own"  # how conf/config.yaml asks for project.yaml
_MAX_PROMPT_BYTES = 100_000
# Hydra builds the source itself, so nothing can be passed to it.
_spelling: ContextVar[Spelling] = ContextVar("spelling")


@contextmanager
def spelt(spelling: Spelling) -> Iterator[None]:
    """Meanwhile, a user's files are read with this spelling."""
    token = _spelling.set(spelling)
    try:
        yield
    finally:
        _spelling.reset(token)


class ProjectSource(FileConfigSource):
    """Hydra's own reader misses a header behind a BOM, and has no limits of size or nesting."""

    @staticmethod
    def scheme() -> str:
        return PROJECT_SCHEME

    def load_config(self, config_path: str) -> ConfigResult:
        path = self._file(config_path)
        text = read_text(path, "--config-dir", MAX_BYTES)
        header = self._get_header_dict(text[:512])
        is_project = config_path.removesuffix(".yaml") == _PROJECT_OPTION
        if is_project:
            header["package"] = "_global_"
        package = header["package"] or config_path.rpartition("/")[0].replace("/", ".")
        prefix, spelling = f"{package}.".removeprefix("_global_."), _spelling.get(Spelling())
        data = parse_yaml(text, str(path), lambda key, typed: spelling.is_text(prefix + key, typed))
        if not isinstance(data, dict) or not any(k != "defaults" or v for k, v in data.items()):
            raise BadInput(f"{path} holds no settings.\nWrite them as `key: value`, one a line.")
        # Hydra must never see a key: a launcher saves each job's config in the sweep's folder.
        data = without_keys(_with_choices(data) if is_project else data, prefix.strip("."))
        try:
            config = OmegaConf.create(data)
        except OmegaConfBaseException as error:
            raise BadInput(f"{path}: {shorten(str(error))}\nMend it there.") from None
        return ConfigResult(self.provider, self.full_path(), config, header)

    def is_config(self, config_path: str) -> bool:
        return self._file(config_path).is_file()

    def is_group(self, config_path: str) -> bool:
        return config_path == "project" or super().is_group(config_path)

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        exists = Path(self.path, config_path).is_dir()
        return super().list(config_path, results_filter) if exists else []

    def _file(self, config_path: str) -> Path:
        name = config_path.removesuffix(".yaml")
        name = Path(PROJECT_FILE).stem if name == _PROJECT_OPTION else name
        return yaml_file(Path(self.path), name) or Path(self.path, f"{name}.yaml")


def project_keys(folder: Path) -> set[str]:
    """The top-level keys that the folder's project.yaml sets, and the groups that it chooses."""
    if not (path := yaml_file(folder, Path(PROJECT_FILE).stem)):
        return set()
    data = parse_yaml(read_text(path, "--config-dir", MAX_BYTES), str(path))
    chosen = (
        key for entry in data.get("defaults") or () if isinstance(entry, dict) for key in entry
    )
    return {_group(key) for key in (*data, *chosen)}


def _group(key: object) -> str:
    """`agent`, of an entry of `defaults` such as `override /agent`."""
    return str(key).removeprefix("override ").lstrip("/")


def _with_choices(data: dict[str, Any]) -> dict[str, Any]:
    """`agent: ppo` chooses that option, as on the command line. Hydra wants `override /agent`."""
    chosen = {key: value for key, value in data.items() if key in GROUPS and isinstance(value, str)}
    listed = data.get("defaults") or []
    if not isinstance(listed, list):
        return data
    defaults = []
    for entry in [*listed, *({group: option} for group, option in chosen.items())]:
        if isinstance(entry, dict):
            groups = {key: _group(key) for key in entry}
            entry = {
                f"override /{g}" if g in GROUPS else key: entry[key] for key, g in groups.items()
            }
        defaults.append(entry)
    return {key: value for key, value in data.items() if key not in chosen} | {"defaults": defaults}


def register_source() -> None:
    SourcesRegistry.instance().register(ProjectSource)


def own_folders(searchpath: Sequence[str]) -> list[Path]:
    prefix = f"{PROJECT_SCHEME}://"
    return [Path(entry.removeprefix(prefix)) for entry in searchpath if entry.startswith(prefix)]


def files_in_use(folder: Path, choices: Mapping[str, object]) -> dict[Path, str]:
    """What a study read from a config folder, by its path there. Other files may hold keys."""
    names = ["project", *(f"{group}/{option}" for group, option in choices.items())]
    texts = {path: read_text(path, "prompts") for path in folder.glob("prompts/[!.]*.jinja")}
    for name in names:  # which grows by what each file's defaults list includes
        if (path := yaml_file(folder, name)) and path not in texts:
            texts[path] = read_text(path, "--config-dir", MAX_BYTES)
            for entry in re.findall(r"(?m)^\s*- +([\w/-]+)", texts[path]):
                names += [entry.lstrip("/"), str(Path(name).parent / entry.lstrip("/"))]
    return {path.relative_to(folder): text for path, text in texts.items()}


def own_prompts(searchpath: Sequence[str]) -> dict[str, str]:
    """The templates in the folders' prompts/, by name. They are kept with the study."""
    shipped, texts = shipped_templates(), {}
    for folder in own_folders(searchpath):
        refuse_stray_prompts(folder, shipped)
        for path in (path for path in visible(folder / "prompts") if path.suffix == ".jinja"):
            texts[path] = read_text(path, "prompts", _MAX_PROMPT_BYTES)
    for path, text in texts.items():
        included = any(path.name in other for name, other in texts.items() if name != path)
        if path.name not in shipped and not included:
            raise BadInput(
                f"{path} replaces none of llmrl's prompts, and none of yours includes it. "
                f"{suggest(path.name, shipped)}"
            )
        check_template(text, path)
    return {path.name: text for path, text in texts.items()}
