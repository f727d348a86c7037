"""Everything that happens in a study, as the journal stores it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from llmrl.core.budget import Budget, Spent
from llmrl.core.candidates import Candidate, Patch, Proposal
from llmrl.core.language import Comparison, Fit, Scores, Skill
from llmrl.core.race import PlannedTest, TrainingRun
from llmrl.core.runs import Run
from llmrl.core.segments import Segment
from llmrl.core.trials import Failure, Measurement, Outcome
from llmrl.core.verdicts import Confirmation, Contribution, Interval, Screened, SealedTest, Verdict


@dataclass(frozen=True)
class TrialsRun:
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
class Compared:
    """Labels for the reward model: one answer, or a whole file."""

    comparisons: tuple[Comparison, ...]


@dataclass(frozen=True)
class Taught:
    """The reward model, if there is one, is fixed from here on. `skills` are the library's."""

    scores: Scores | None
    fit: Fit | None
    skills: tuple[Skill, ...]
    env_steps: int
    llm_spent: Spent


@dataclass(frozen=True)
class WarmStarted:
    """The checkpoint that all segments descend from is saved. `measurement` is its policy's."""

    measurement: Measurement


@dataclass(frozen=True)
class Trained:
    """Training has moved on by a segment."""

    segment: Segment


@dataclass(frozen=True)
class BaselineMeasured:
    measurement: Measurement


@dataclass(frozen=True)
class WarmedUp:
    """Random candidates, each with its objective on one seed, for the first prompt to show."""

    scores: tuple[tuple[Candidate, float], ...]


@dataclass(frozen=True)
class Proposed:
    """`llm_spent` is the tape's total so far."""

    cycle: int
    proposal: Proposal
    llm_spent: Spent


@dataclass(frozen=True)
class Judged:
    cycle: int
    verdict: Verdict


@dataclass(frozen=True)
class Confirmed:
    confirmation: Confirmation


@dataclass(frozen=True)
class Commented:
    """What the user said on watching a candidate. `text` is empty if they passed."""

    after_cycle: int
    candidate: Candidate
    text: str


@dataclass(frozen=True)
class Played:
    """A run of a model as the agent has ended, or was cut short. It replaces any earlier one."""

    run: Run


@dataclass(frozen=True)
class RunLogged:
    """A race's run is about to start, or has ended. It replaces any earlier word on that run."""

    run: TrainingRun


@dataclass(frozen=True)
class CycleOpened:
    """A race's next variants start from `parent`. The proposer is asked for `wanted` of them."""

    parent: Candidate
    wanted: int


@dataclass(frozen=True)
class Answered:
    """The proposer's variants join the race's latest cycle. `llm_spent` is the tape's total."""

    proposal: Proposal
    llm_spent: Spent


@dataclass(frozen=True)
class Drawn:
    """A variant from the race's own sampler joins its latest cycle."""

    patch: Patch


@dataclass(frozen=True)
class VariantJudged:
    """The race's latest word on a cycle's variant. With a `gain`, it is the sealed test's."""

    cycle: int
    index: int
    result: Screened
    gain: Interval | None = None


@dataclass(frozen=True)
class FinalistChosen:
    test: PlannedTest


@dataclass(frozen=True)
class Stopped:
    """The search is over. A larger budget reopens it unless it is `final`."""

    reason: str
    final: bool
    llm_spent: Spent


@dataclass(frozen=True)
class Tested:
    test: SealedTest


@dataclass(frozen=True)
class Finished:
    """`note` says why there is no ablation, if one was due."""

    ablation: tuple[Contribution, ...]
    note: str = ""


@dataclass(frozen=True)
class BudgetRaised:
    budget: Budget


@dataclass(frozen=True)
class Reconnected:
    """Settings of `llm` that were changed on resume, such as its window or its timeout."""

    llm: Mapping[str, Any]


@dataclass(frozen=True)
class Paused:
    """An interruption. It is recorded so that its time counts against `budget.minutes`."""

    reason: str


Event = (
    TrialsRun
    | Compared
    | Taught
    | WarmStarted
    | Trained
    | BaselineMeasured
    | WarmedUp
    | Proposed
    | Judged
    | Confirmed
    | Commented
    | Played
    | RunLogged
    | CycleOpened
    | Answered
    | Drawn
    | VariantJudged
    | FinalistChosen
    | Stopped
    | Tested
    | Finished
    | BudgetRaised
    | Reconnected
    | Paused
)
