"""`gate=race`: its settings, and the studies that it refuses."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from llmrl.core.errors import BadInput
from llmrl.core.spec import Problem, Spec
from llmrl.core.trials import WORST_QUARTILE
from llmrl.core.verdicts import Verdict
from llmrl.search.contest import Contest, SearchGate

if TYPE_CHECKING:
    from llmrl.search.study import Study


@dataclass(frozen=True)
class RaceGate(SearchGate):
    """`test_seeds` is None where the budget is to size the test."""

    early_stopping: bool
    model_cycles: int | None
    workers: int | None
    test_seeds: int | None

    screen_seeds: ClassVar[int] = 1

    def __post_init__(self) -> None:
        if self.model_cycles is not None and self.model_cycles < 0:
            raise BadInput(f"gate.model_cycles={self.model_cycles} is negative.\nUse 0 or more.")
        if self.workers is not None and self.workers < 1:
            raise BadInput(f"gate.workers={self.workers} is too few.\nUse 1 or more, or null.")

    def study_class(self) -> "type[Study]":
        from llmrl.search.race.study import RaceStudy  # which imports scipy and the executors

        return RaceStudy

    def check(self, problem: Problem) -> None:
        """Any problem will do."""

    def most_episodes(self, variants: int, episodes: int, eval_episodes: int) -> int:
        return variants * (episodes + eval_episodes)

    def judge(self, contest: Contest) -> Verdict:
        raise AssertionError("a race judges no cycle, only its finalist")

    def check_spec(self, spec: Spec) -> None:
        if spec.budget.episodes is not None:
            raise BadInput(
                "gate=race counts trainings, and not episodes.\n"
                "Use budget.episodes=null, and set budget.trainings."
            )
        if WORST_QUARTILE in {aim.metric for aim in (spec.objective, *spec.guardrails)}:
            raise BadInput(
                f"{WORST_QUARTILE} needs many seeds, and gate=race explores on one.\n"
                "Choose another metric, or use gate=sequential."
            )
        if spec.patch_limits.restricts_values:
            raise BadInput(
                "The race's sampler cannot keep to the limits under patch.\n"
                "Lift them with patch=null, or use gate=short."
            )

    def questions(self, spec: Spec) -> int:
        """The most that a model is asked. Only it can write code, so then it is asked more."""
        if self.model_cycles is not None:
            return self.model_cycles
        return 12 if any(knob.kind == "code" for knob in spec.knobs) else 4

    def stops_early(self, spec: Spec) -> bool:
        """Only where a better curve foretells a better objective."""
        easier = any(pattern.startswith(("env.", "*")) for pattern in spec.tune)
        easier = easier and bool(spec.baseline.of_group("env"))
        return self.early_stopping and spec.objective.metric == "score" and not easier
