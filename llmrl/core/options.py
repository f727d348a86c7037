"""Methods that an option may have beyond those of its kind. It need not inherit from these."""

from collections.abc import Collection, Mapping
from typing import Any, Protocol, runtime_checkable

from llmrl.core.candidates import Candidate
from llmrl.core.evidence import Evidence
from llmrl.core.knobs import Knob, Value
from llmrl.core.learning import Transition
from llmrl.core.space import Space

# Of any option.


@runtime_checkable
class Expands(Protocol):
    @classmethod
    def expanded(cls, data: Mapping[str, Any]) -> Mapping[str, Any]:
        """Its config group with what follows from it, such as the knobs that a file declares."""


@runtime_checkable
class Embeds(Protocol):
    def embedded(self) -> dict[str, object]:
        """Settings that hold its files' contents, so that the study never reads those again."""


# Of an agent or rewards.


@runtime_checkable
class Exports(Protocol):
    def exported(self) -> tuple[str, str] | None:
        """The name and text of a file for the winner."""


@runtime_checkable
class Sandboxed(Protocol):
    def isolation(self) -> str:
        """What confines its code."""


@runtime_checkable
class FitsKnobs(Protocol):
    def fitted_knobs(
        self, observation_space: Any, action_space: Any, searched: bool
    ) -> Mapping[Knob, Value]:
        """An agent's knobs whose shape depends on the environment, with their values."""


class FromDocument:
    """Rewards that a document defines, which may not fit the environment.

    `needs_env` is true if the reward works only while it follows an environment. `unread` are the
    knobs that nothing reads. `unrepayable` maps each knob whose change cannot be applied to
    stored steps to the reason.
    """

    @property
    def needs_env(self) -> bool:
        return False

    @property
    def unread(self) -> Collection[str]:
        return ()

    @property
    def unrepayable(self) -> Mapping[str, str]:
        return {}


# Of the reward that `make` gives.


@runtime_checkable
class FollowsEnv(Protocol):
    def follow(self, env: Any, signals: Collection[str]) -> Any:
        """A wrapper to play in. Each step's reward is asked for before the next step is taken."""


@runtime_checkable
class Relabels(Protocol):
    """Stored steps are paid again when the reward changes. A `vectorized` one needs neither."""

    def facts(self) -> Mapping[str, float]:
        """The numbers behind the step just paid."""

    def repaid(self, transitions: Transition, facts: Mapping[str, Any]) -> Mapping[str, Any]:
        """The terms, given arrays of both."""


# Of a proposer.


@runtime_checkable
class ChecksSpace(Protocol):
    def check(self, space: Space, baseline: Candidate) -> None:
        """Raise `BadInput` before anything is spent."""


@runtime_checkable
class CountsCalls(Protocol):
    def calls(self, cycles: int) -> int:
        """The questions that it puts to its model in so many cycles."""


@runtime_checkable
class SamplesQuestion(Protocol):
    def sample_question(self, evidence: Evidence, n: int) -> Any:
        """The `Question` of its first cycle, by which the plan prices them all."""
