"""What a gate is given, and what it must do."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Protocol

from llmrl.core.candidates import Candidate
from llmrl.core.seeds import Stage
from llmrl.core.spec import Problem, Spec
from llmrl.core.trials import Failure, Outcome
from llmrl.core.verdicts import Guardrail, Objective, Verdict

if TYPE_CHECKING:
    from llmrl.search.study import Study

# A candidate's outcomes in the order of the seeds. One failed seed stands for them all.
Sample = list[Outcome] | Failure


class Measure(Protocol):
    def __call__(
        self,
        stage: Stage,
        candidates: Sequence[Candidate],
        seeds: int,
        eval_episodes: int | None = None,
    ) -> list[Sample]:
        """Run the candidates in one batch on a stage's first seeds. Finished trials are reused."""


@dataclass(frozen=True)
class Contest:
    """`rewritten` holds the ids of the variants that bring new code."""

    baseline: Candidate
    incumbent: Candidate
    variants: tuple[Candidate, ...]
    objective: Objective
    guardrails: tuple[Guardrail, ...]
    measure: Measure
    rewritten: frozenset[str] = frozenset()


class Gate(Protocol):
    """The dataclass behind a file in conf/gate."""

    @property
    def screen_seeds(self) -> int: ...

    def check(self, problem: Problem) -> None:
        """Raise `BadInput` if the gate cannot judge this problem."""

    def most_episodes(self, variants: int, episodes: int, eval_episodes: int) -> int:
        """The episodes that a cycle can take at worst, given those of an ordinary trial."""

    def judge(self, contest: Contest) -> Verdict: ...


class ReadsMetrics:
    """A gate that names what it reads besides the aims. A trial fails if one of them is NaN."""

    metrics_read: ClassVar[tuple[str, ...]]


class SearchGate(ABC):
    """A gate that does more than judge each cycle, and so runs its own kind of study.

    `small_cycles` take less time than a launcher needs to start a job. They run in this process,
    and the budget allows for their worst case.
    """

    small_cycles: ClassVar[bool] = False

    @abstractmethod
    def study_class(self) -> "type[Study]":
        """A subclass that replaces any of `measure_baseline`, `search`, `test` and `explain`."""

    def check_spec(self, spec: Spec) -> None:  # noqa: B027
        """Raise `BadInput` for a study that the gate cannot run."""

    def closing_trials(self, spec: Spec) -> int:
        """The most trials between the search's end and the sealed test."""
        return 0

    def further_steps(self, spec: Spec, cycles: int, steps: int) -> int:
        """The most environment steps that it adds to so many cycles, which take `steps`."""
        return 0


def has_small_cycles(gate: Gate) -> bool:
    return isinstance(gate, SearchGate) and gate.small_cycles
