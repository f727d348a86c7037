"""Whether a study is a policy search, and the settings under `published`."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from llmrl.config.reader import Config, Reader
from llmrl.config.schema import Count, PositiveAmount
from llmrl.presets.policy_search.gate import PeriodicGate
from llmrl.presets.policy_search.preset import Screens
from llmrl.presets.policy_search.vectors import VectorProposer
from llmrl.runtime.components import component_class


@dataclass(frozen=True)
class PublishedSettings:
    """What the ProPS paper's prompts say of the task. Other settings refer to these."""

    optimum: float | None
    step_size: PositiveAmount | None
    warmup: Count | None
    description: Annotated[str, Field(max_length=10_000)] | None
    rules: bool


@dataclass(frozen=True, kw_only=True)
class Keys:
    published: PublishedSettings


class ScreensReader(Reader):
    schema = Keys

    def read(self, config: Config) -> Screens | None:
        periodic = issubclass(component_class(config.settings["gate"]), PeriodicGate)
        on_vectors = issubclass(component_class(config.settings["proposer"]), VectorProposer)
        return Screens(periodic) if periodic or on_vectors else None
