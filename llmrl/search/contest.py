"""What a gate is given, and what it must do."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from llmrl.core.candidates import Candidate
from llmrl.core.seeds import Stage
from llmrl.core.spec import Problem
from llmrl.core.trials import Failure, Measurement, Outcome
from llmrl.core.verdicts import Guardrail, Objective, Verdict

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
    """`rewritten` holds the ids of the variants that bring new code.

    A periodic gate also gets the screen to beat, and the number of `seeds` if a sampler chose it.
    `comparable` is false where the sampler chose other seeds than that screen's.
    """

    baseline: Candidate
    incumbent: Candidate
    variants: tuple[Candidate, ...]
    objective: Objective
    guardrails: tuple[Guardrail, ...]
    measure: Measure
    rewritten: frozenset[str] = frozenset()
    best_seen: Measurement | None = None
    seeds: int | None = None
    comparable: bool = True


class Gate(Protocol):
    """The dataclass behind a file in conf/gate."""

    @property
    def screen_seeds(self) -> int: ...

    def check(self, problem: Problem) -> None:
        """Raise `BadInput` if the gate cannot judge this problem."""

    def most_episodes(self, variants: int, episodes: int, eval_episodes: int) -> int:
        """The episodes that a cycle can take at worst, given those of an ordinary trial."""

    def judge(self, contest: Contest) -> Verdict: ...
