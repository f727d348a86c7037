"""What a race has trained so far. Its results outlive their cycle, unlike another gate's."""

from copy import copy
from dataclasses import dataclass, field
from typing import Literal

from llmrl.core.budget import Spent
from llmrl.core.candidates import Candidate
from llmrl.core.logged import Series
from llmrl.core.trials import CurvePoint, Failure, Outcome
from llmrl.core.verdicts import Screened

UNTRIED = Screened("untried", "no result yet")

# A run that is `retried` failed, and one that is `lost` was cut off through no fault of its own.
# Both say nothing of their candidate, and their seed gets another try.
RunState = Literal["running", "complete", "stopped", "failed", "retried", "lost"]


@dataclass(frozen=True)
class TrainingRun:
    """One try of one candidate on one seed. Runs are numbered from 1, in the order that they start.

    `seed` counts the candidate's seeds from 0, in the search or in a `sealed` test. `round` is the
    number of tests that had ended before it. `cost` is in trainings. `curve` has at most a hundred
    points, which are means of the `points` that the run logged with a finite score. `step` is the
    last that it logged at all. One that was stopped has its other series in `logged`.
    A `tested` run begins with agent.test, and pays for that too.
    """

    number: int
    candidate: Candidate
    seed: int
    sealed: bool
    round: int
    state: RunState = "running"
    cost: float = 0.0
    env_steps: int = 0
    seconds: float = 0.0
    curve: tuple[CurvePoint, ...] = ()
    points: int = 0
    step: int | None = None
    outcome: Outcome | None = None
    failure: Failure | None = None
    logged: Series = field(default_factory=dict, compare=False)
    tested: bool = False

    @property
    def spent(self) -> Spent:
        ended = self.state != "running"
        return Spent(trials=int(ended), env_steps=self.env_steps, trainings=self.cost)

    @property
    def counts(self) -> bool:
        """Whether it is evidence about its candidate, or is about to be."""
        return self.state not in ("retried", "lost")


@dataclass(frozen=True)
class PlannedTest:
    """Fixed before a test's first run, so that none of its results can change its size."""

    finalist: Candidate
    seeds: int

    def trainings(self, baseline: Candidate) -> int:
        return self.seeds * (1 + (self.finalist != baseline))


@dataclass
class Race:
    """`asking` is how many variants the latest cycle's proposer has yet to be heard on.

    `asked` is the cycles in which it was asked, each with its round. It is asked no more in a round
    that is among the `exhausted`.
    """

    runs: list[TrainingRun] = field(default_factory=list)
    tests: list[PlannedTest] = field(default_factory=list)
    asking: int = 0
    asked: dict[int, int] = field(default_factory=dict)
    exhausted: set[int] = field(default_factory=set)

    def copy(self) -> "Race":
        return Race(**{name: copy(value) for name, value in vars(self).items()})

    def is_hidden(self, run: TrainingRun) -> bool:
        """A held-out score that came before its test. The user may steer, so must not see it."""
        return bool(run.outcome) and run.sealed and len(self.tests) <= run.round

    def outcomes(self, candidate: Candidate) -> list[Outcome]:
        """The search's. They chose the finalist, so they are no claim."""
        own = (run for run in self.runs if run.candidate.id == candidate.id and not run.sealed)
        return [run.outcome for run in own if run.outcome]
