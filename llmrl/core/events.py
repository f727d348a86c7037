"""What happens in every study, as the journal stores it. A preset's state adds its own."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from llmrl.core.budget import Budget, Spent
from llmrl.core.candidates import Candidate, Patch, Proposal
from llmrl.core.race import PlannedTest, TrainingRun
from llmrl.core.requests import UserRequest
from llmrl.core.trials import Failure, Measurement, Outcome
from llmrl.core.verdicts import Contribution, Interval, Screened, SealedTest, Verdict


class Event:
    """A frozen dataclass. The journal stores its class's name, which so can never change."""


@dataclass(frozen=True)
class TrialsRun(Event):
    """Results by trial key. `seconds` is the trials' own time, added up.

    `episodes` are those that count against `budget.episodes`. `retried` are failures whose seed
    gets another try, and `checks` are runs that only showed whether the machine was at fault.
    Without `trainings`, each run counts as one.
    """

    outcomes: Mapping[str, Outcome]
    failures: Mapping[str, Failure]
    env_steps: int
    seconds: float
    episodes: int = 0
    retried: Mapping[str, Failure] = field(default_factory=dict)
    checks: int = 0
    trainings: float | None = None


@dataclass(frozen=True)
class BaselineMeasured(Event):
    measurement: Measurement


@dataclass(frozen=True)
class Proposed(Event):
    """`llm_spent` is the tape's total so far."""

    cycle: int
    proposal: Proposal
    llm_spent: Spent


@dataclass(frozen=True)
class Judged(Event):
    cycle: int
    verdict: Verdict


@dataclass(frozen=True)
class RunLogged(Event):
    """A race's run is about to start, or has ended. It replaces any earlier word on that run."""

    run: TrainingRun


@dataclass(frozen=True)
class CycleOpened(Event):
    """A race's next variants start from `parent`. The proposer is asked for `wanted` of them."""

    parent: Candidate
    wanted: int


@dataclass(frozen=True)
class Answered(Event):
    """The proposer's variants join the race's latest cycle. `llm_spent` is the tape's total."""

    proposal: Proposal
    llm_spent: Spent


@dataclass(frozen=True)
class Drawn(Event):
    """A variant from the race's own sampler, or from the user, joins its latest cycle."""

    patch: Patch


@dataclass(frozen=True)
class VariantJudged(Event):
    """The race's latest word on a cycle's variant. With a `gain`, it is the sealed test's."""

    cycle: int
    index: int
    result: Screened
    gain: Interval | None = None


@dataclass(frozen=True)
class FinalistChosen(Event):
    test: PlannedTest


@dataclass(frozen=True)
class Stopped(Event):
    """The search is over. A larger budget reopens it unless it is `final`.

    `cap` names the one to raise, where that is known.
    """

    reason: str
    final: bool
    llm_spent: Spent
    cap: str = ""


@dataclass(frozen=True)
class Tested(Event):
    test: SealedTest


@dataclass(frozen=True)
class Finished(Event):
    """`note` says why there is no ablation, if one was due."""

    ablation: tuple[Contribution, ...]
    note: str = ""


@dataclass(frozen=True)
class BudgetRaised(Event):
    budget: Budget


@dataclass(frozen=True)
class Reconnected(Event):
    """Settings of `llm` that were changed on resume, such as its window or its timeout."""

    llm: Mapping[str, Any]


@dataclass(frozen=True)
class Requested(Event):
    """The user's request, which `cycle` is the first to heed.

    `step` counts the trials that had ended and the race's runs that had begun, so that a replay
    can make the request at the same point. It is then `replayed`.
    """

    request: UserRequest
    cycle: int
    step: int
    replayed: bool = False


@dataclass(frozen=True)
class Paused(Event):
    """An interruption. It is recorded so that its time counts against `budget.minutes`."""

    reason: str


SHARED = tuple(Event.__subclasses__())  # those above: no preset's can be defined before them
