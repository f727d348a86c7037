"""How a published method plugs into a study. No other module outside presets/ names one."""

from collections.abc import Iterable, Mapping
from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

from llmrl.core.budget import Budget
from llmrl.core.codec import decode, encode

if TYPE_CHECKING:
    from llmrl.core.learning import Observer
    from llmrl.core.trials import Setup

# Studies store these names. Each is a folder under presets/, whose preset.py holds the class.
PRESETS = {
    "language": "Language",
    "llm_agent": "Play",
    "online_shaping": "Segments",
    "policy_search": "Screens",
}


class Preset:
    """A subclass is a frozen dataclass of the method's settings, which the setup carries.

    `hooks` maps a role to a class in the preset's folder, as `module:Class`. Each is imported when
    it is first needed, so that a worker loads no report and a typo is refused at once.

    role      base class                   what it does
    reader    config.reader.Reader         reads and checks the settings
    state     core.record.State            folds the preset's own events
    callback  search.callback.Callback     acts between the steps of a study
    trainer   trainers.trial.Trainer       runs a trial in its own way
    views     report.views.Views           adds to the terminal, MLflow and the page
    driver    driver.preset_driver.Driver  runs and reports studies that are no search
    """

    name: ClassVar[str]
    hooks: ClassVar[Mapping[str, str]]
    # Whether the reader checks the length of training, in place of the agent's usual rule.
    checks_length: ClassVar[bool] = False
    fewest_steps: ClassVar[int] = 100
    # Fields of an agent or of rewards, which are given the preset itself.
    supplied: ClassVar[tuple[str, ...]] = ()
    # What happens before the baseline, if `setup_steps` is above 0.
    setup_activity: ClassVar[str] = ""

    @classmethod
    def find(cls, setup: "Setup") -> Self | None:
        return next((preset for preset in setup.presets if isinstance(preset, cls)), None)

    @classmethod
    def of(cls, setup: "Setup") -> Self:
        """For the preset's own code, which runs only where it is in use."""
        found = cls.find(setup)
        assert found is not None
        return found

    def has(self, role: str) -> bool:
        return role in self.hooks

    def method(self) -> Mapping[str, Mapping[str, Any]]:
        """The settings that tell one arm of a comparison from another, by config group."""
        return {}

    # What it costs.

    @property
    def asks_model(self) -> bool:
        """Whether a study needs `llm` whatever its proposer."""
        return self.setup_calls > 0

    @property
    def setup_calls(self) -> int:
        """The most calls to the model before the baseline."""
        return 0

    @property
    def setup_steps(self) -> int:
        """The environment steps before the baseline, outside any trial's usual length."""
        return 0

    @property
    def reference_trials(self) -> int:
        """Further trials on each seed of the sealed test, and on one seed before the baseline."""
        return 0

    def test_length(self, budget: Budget) -> int:
        """How many times a sealed trial's training is that of a trial in the search."""
        return 1

    # What it adds to a trial.

    @property
    def metrics(self) -> Mapping[str, str]:
        """The meaning of each metric that its observer adds."""
        return {}

    def observer(self, horizon: int) -> "Observer | None":
        """What watches the steps of one evaluation."""
        return None


class Hook:
    """The base of each role's class, whose methods do nothing until a preset overrides them."""

    role: ClassVar[str]

    @classmethod
    def all(cls, setup: "Setup") -> list[Self]:
        """One for each of the setup's presets that fills this role."""
        return [cls.of_preset(type(preset)) for preset in setup.presets if preset.has(cls.role)]

    @classmethod
    def of_preset(cls, kind: type[Preset]) -> Self:
        hook: Self = _load(kind.name, kind.hooks[cls.role])()
        return hook


def preset_class(name: str) -> type[Preset]:
    """Raises `KeyError` for a name that this release does not know."""
    kind: type[Preset] = _load(name, f"preset:{PRESETS[name]}")
    return kind


@cache
def _load(preset: str, path: str) -> Any:
    return resolve_name(f"llmrl.presets.{preset}.{path}")


class _ByName:
    """Presets are stored as a mapping from each one's name to its settings."""

    def __get_pydantic_core_schema__(self, *_: object) -> Any:
        from pydantic_core import core_schema

        def read(stored: Mapping[str, object]) -> tuple[Preset, ...]:
            return tuple(decode(preset_class(name), data) for name, data in stored.items())

        def write(presets: Iterable[Preset]) -> dict[str, object]:
            return {preset.name: encode(preset) for preset in presets}

        writer = core_schema.plain_serializer_function_ser_schema(write)
        return core_schema.no_info_plain_validator_function(read, serialization=writer)


Presets = Annotated[tuple[Preset, ...], _ByName()]
