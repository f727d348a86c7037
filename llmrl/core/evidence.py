"""What a proposer may know. No test result has a place here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol, TypeVar

from llmrl.core.candidates import Candidate, Proposal
from llmrl.core.earlier import EarlierRuns
from llmrl.core.monitor import Segment
from llmrl.core.race import TrainingRun
from llmrl.core.record import Cycle, Record
from llmrl.core.space import Space
from llmrl.core.spec import Problem
from llmrl.core.trials import Measurement, Setup, Training
from llmrl.core.verdicts import Guardrail, Objective

if TYPE_CHECKING:
    from numpy.random import Generator

T = TypeVar("T")


@dataclass(frozen=True)
class Evidence:
    """`cycle` is the one being proposed, from 1. `notes` are the user's own words.

    `measurement` is the incumbent's latest. `left` is the cycles that the budget still allows, this
    one included. `segment` is the one just trained, where training is in segments. `shown` has the
    text of each file of agent.show, and `env_sources` that of the user's own environment. `extras`
    are for a preset's own proposers.

    In a race, `trainings` is the search's size, `left` counts trainings, `runs` are the search's,
    with their curves, and the incumbent is only the best seen so far.
    """

    task: str
    notes: tuple[str, ...]
    problem: Problem
    training: Training
    objective: Objective
    guardrails: tuple[Guardrail, ...]
    space: Space
    cycle: int
    baseline: Candidate
    baseline_measurement: Measurement
    incumbent: Candidate
    measurement: Measurement
    history: Sequence[Cycle]
    segment: Segment | None = None
    trainings: int | None = None
    extras: tuple[object, ...] = ()
    shown: Mapping[str, str] = field(default_factory=dict)
    env_sources: Mapping[str, str] = field(default_factory=dict)
    setup: Setup | None = None
    left: int | None = None
    runs: tuple[TrainingRun, ...] = ()
    earlier: tuple[EarlierRuns, ...] = ()

    def extra(self, kind: type[T]) -> T:
        return next(each for each in self.extras if isinstance(each, kind))


class Proposer(Protocol):
    """A proposer is a frozen dataclass with `propose(evidence, n, rng)`, which gives a `Proposal`.

    ```python
    from llmrl.core.candidates import Proposal


    def propose(self, evidence, n, rng):
        best = evidence.incumbent
        rate = evidence.space.tunable(best)["agent.learning_rate"].from_unit(rng.random())
        changes = {"agent.learning_rate": rate}
        return Proposal((evidence.space.patch(best, changes, explanation="Try.", author="me"),))
    ```

    It keeps no state and runs no trial: what it puts in `Proposal.memo` comes back in
    `evidence.history`. `evidence.incumbent.values` has the values of the current best.
    `space.patch` raises `BadValue` for changes that are out of range or change nothing, which stops
    the study unless you catch it. A proposer may also have:

    - a field `llm`, which gets the study's `Conversation` with its model
    - `check(space, baseline)`, to raise `BadInput` before anything is spent
    - `calls(cycles)` and `sample_question(evidence, n)`, for the plan's estimate of the cost
    - `searches = False`, to run no cycles
    """

    def propose(self, evidence: Evidence, n: int, rng: "Generator") -> Proposal:
        """Up to `n` distinct patches to the incumbent, or a stop."""


def searches(proposer: object) -> bool:
    """A proposer, or its class, opts out of every cycle with `searches = False`."""
    return getattr(proposer, "searches", True)


def gather_evidence(record: Record, space: Space) -> Evidence:
    """All that a proposer may see of the record."""
    spec = record.spec
    assert record.baseline_measurement is not None
    evidence = Evidence(
        task=spec.task,
        notes=record.notes(len(record.cycles) + 1),
        problem=spec.problem,
        training=spec.setup.training,
        objective=spec.objective,
        guardrails=spec.guardrails,
        space=space,
        cycle=len(record.cycles) + 1,
        baseline=spec.baseline,
        baseline_measurement=record.baseline_measurement,
        incumbent=record.incumbent,
        measurement=record.latest.get(record.incumbent.id, record.baseline_measurement),
        history=record.cycles,
        earlier=spec.earlier,
        shown=spec.shown,
        env_sources=spec.env_sources,
        setup=spec.setup,
        left=None if spec.is_race else record.budget.cycles - len(record.cycles),
        runs=tuple(run for run in record.race.runs if run.counts and not run.sealed),
    )
    for state in record.states:
        evidence = state.inform(evidence, record)
    return evidence
