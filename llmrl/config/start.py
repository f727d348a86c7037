"""The values that `start` names: a study's winner, a candidate's file, or a plain file.

`start` supplies every tunable value, over those of the YAML files, presets included. Only a setting
that you name, as in `agent.discount=0.95`, wins over it, or a file of code, as in
`agent.file=edited.py`. It does not choose `env`, `agent` or `rewards`: give those again, or it is
refused. The new study draws seeds that the old one never used.

A plain YAML or JSON file may hold only some values, under the same names as earlier runs, or be an
entry in RL Zoo's form. Any other key is refused, unless the agent's setting has that value already.
"""

import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from llmrl.config.knob_names import KnobNames
from llmrl.config.knobs import fixed_settings
from llmrl.core.candidates import SALT
from llmrl.core.code import tuned_source
from llmrl.core.conditions import same
from llmrl.core.errors import BadInput, suggest
from llmrl.core.overrides import dotted_keys
from llmrl.core.text import digest, shorten
from llmrl.core.trials import Setup
from llmrl.search.exports import CANDIDATE_FORMAT
from llmrl.search.folder import lone_study
from llmrl.storage.files import check_format, read_json, read_text
from llmrl.storage.yaml_files import parse_yaml
from llmrl.trainers.script.zoo import knob_value


@dataclass(frozen=True)
class Start:
    """`lineage` gives a study that starts here new seeds.

    A candidate's file also has its study's `choices`, and a hash of its `env` settings.
    `edited` has a hash of each file of agent.edit, as that study found it.
    """

    values: Mapping[str, Any]
    lineage: str
    choices: Mapping[str, str] = field(default_factory=dict)
    env: str = ""
    edited: Mapping[str, str] = field(default_factory=dict)

    def over(self, files: Mapping[str, str]) -> "Start":
        """For the project's files as they are now. The user's later changes are not undone."""
        own = [
            path
            for path, text in files.items()
            if self.edited.get(path, "") not in ("", digest(text))
        ]
        for path in own:
            untouched = digest(self.values.get(path)) == self.edited[path]
            if not (
                untouched
                or (path in self.values and tuned_source(path, self.values) == files[path])
            ):
                raise BadInput(
                    f"start has edits of {path}, which has changed since that study.\n"
                    "Apply its best.patch, and start from a file of the other values alone."
                )
        kept = {
            n: v for n, v in self.values.items() if n not in own and n.rpartition(":")[0] not in own
        }
        return replace(self, values=kept)


def read_start(path: Path, knobs: Collection[str], setup: Setup) -> Start:
    if path.is_dir():
        path = lone_study(path) / "best.json"
        if not path.exists():
            raise BadInput(
                f"start: {path.parent} has no best.json, so it is not a finished study.\n"
                "Give a finished study's folder, or a file from its candidates folder."
            )
    data = _data(path)
    if not (data and isinstance(data, dict)) or ("format" in data and "values" not in data):
        raise BadInput(
            f"start: {path} is not a candidate.\nGive best.json, a file from candidates/, or a "
            "YAML or JSON file of NAME: VALUE."
        )
    if "format" not in data:
        values = _plain_values(data, path, knobs, setup)
        return Start(values, digest(repr(sorted(values.items()))))
    check_format(data, CANDIDATE_FORMAT, path)
    if not isinstance(data["values"], dict) or not isinstance(data.get("choices", {}), dict):
        raise BadInput(
            f"start: {path} is not a candidate.\nGive best.json or a file from candidates/."
        )
    values = {name: value for name, value in data["values"].items() if name != SALT}
    lineage = digest([data.get("lineage"), values])
    return Start(
        values, lineage, data.get("choices", {}), data.get("env", ""), data.get("edited", {})
    )


def _data(path: Path) -> Any:
    text = read_text(path, "start")
    with suppress(ValueError, RecursionError):
        json.loads(text)
        return read_json(path, "start")
    return read_json(path, "start") if path.suffix == ".json" else parse_yaml(text, str(path))


def _plain_values(
    data: Mapping[str, Any], path: Path, knobs: Collection[str], setup: Setup
) -> dict[str, Any]:
    """Any other key must be a setting that has that value already, or it would go unheeded."""
    zoo = setup.agent.get("zoo") if setup.is_script else None
    if zoo and isinstance(data.get(zoo["env"]), Mapping):
        data = data[zoo["env"]]
    written = {str(key): value for key, value in dotted_keys(data).items()}
    try:
        columns = KnobNames(knobs, setup).match(written)
    except BadInput as error:
        raise BadInput(f"start: {path}: {error}\nWrite each once, by its full name.") from None
    fixed = dotted_keys(zoo["entry"]) if zoo else {}
    fixed |= fixed_settings(setup.agent)
    for key in written.keys() - columns.values():
        name = key.removeprefix("agent.")
        if not (name in fixed and same(written[key], fixed[name])):
            free = [knob for knob in knobs if knob not in columns] or knobs
            raise BadInput(
                f"start: {path} has {shorten(key, 60)}, which is not tunable here. "
                f"{suggest(key if '.' in key else f'agent.{key}', free)}\n"
                "Rename it in the file, or remove it. A fixed setting goes in the config."
            )
    return {
        knob: knob_value(written[key]) if zoo else written[key] for knob, key in columns.items()
    }
