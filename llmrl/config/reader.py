"""How a preset reads and checks its settings."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, make_dataclass
from functools import cache
from typing import Any, ClassVar

from llmrl.config.groups import Group
from llmrl.config.schema import Settings
from llmrl.core.errors import BadInput
from llmrl.core.preset import PRESETS, Hook, Preset, preset_class
from llmrl.core.spec import Spec
from llmrl.core.type_names import SCRIPT


@dataclass(frozen=True)
class Config:
    """`choices` has each config group's option, and `given` the keys that the user typed."""

    settings: Mapping[str, Any]
    choices: Mapping[str, str]
    given: Collection[str]
    env: Group

    def refuse_a_script(self) -> None:
        if self.settings["agent"].get("type") == SCRIPT:
            experiment = self.choices["experiment"]
            raise BadInput(f"experiment={experiment} cannot run a script.\nLeave it out.")


class Reader(Hook):
    """Each method may raise `BadInput`. `schema` is a dataclass of the preset's top-level keys."""

    role = "reader"
    schema: ClassVar[type | None] = None

    def adjust(self, settings: dict[str, Any], given: Collection[str]) -> dict[str, Any]:
        """The settings of any study, with what the preset's own imply for the others."""
        return settings

    def read(self, config: Config) -> Preset | None:
        """None if the study does not use the preset."""
        return None

    def default_task(self, spec: Spec) -> str | None:
        """The task, where the user has written none, in place of the environment's."""
        return None

    def check(self, spec: Spec, tuned: Collection[str]) -> None:
        """For a study that uses the preset. `tuned` names the knobs that a patch may change."""

    def check_sweep(self, specs: Sequence[Spec]) -> None:
        """For any sweep."""


@cache
def every_reader() -> tuple[Reader, ...]:
    return tuple(Reader.of_preset(preset_class(name)) for name in PRESETS)


@cache
def whole_schema() -> type:
    """The keys of conf/config.yaml and those that the presets add."""
    own = [reader.schema for reader in every_reader() if reader.schema]
    return make_dataclass("Settings", [], bases=(*own, Settings), frozen=True)
