"""The state of a study: its events, folded."""

from dataclasses import dataclass, field, replace

from llmrl.core import events
from llmrl.core.budget import Budget, Spent
from llmrl.core.candidates import Candidate, Proposal
from llmrl.core.spec import Spec
from llmrl.core.trials import Measurement, Result
from llmrl.core.verdicts import Contribution, SealedTest, Verdict


@dataclass(frozen=True)
class Cycle:
    """A judged cycle, numbered from 1. `spent` is the study's total at its end."""

    number: int
    parent: Candidate
    proposal: Proposal
    verdict: Verdict
    spent: Spent


@dataclass
class Record:
    """`accepted` runs from the baseline to the incumbent. `proposal` awaits its verdict.

    `results` holds the trials of the step under way, and `seconds` is the time spent so far.
    """

    spec: Spec
    budget: Budget
    accepted: list[Candidate]
    baseline_measurement: Measurement | None = None
    cycles: list[Cycle] = field(default_factory=list)
    proposal: Proposal | None = None
    results: dict[str, Result] = field(default_factory=dict)
    stopped: events.Stopped | None = None
    tests: list[SealedTest] = field(default_factory=list)
    ablation: tuple[Contribution, ...] = ()
    ablation_note: str = ""
    finished: bool = False
    spent: Spent = field(default_factory=Spent)
    trial_seconds: float = 0.0
    seconds: float = 0.0

    @classmethod
    def start(cls, spec: Spec) -> "Record":
        return cls(spec, spec.budget, [spec.baseline])

    @property
    def incumbent(self) -> Candidate:
        return self.accepted[-1]

    @property
    def test(self) -> SealedTest | None:
        """The sealed test, unless cycles have run since."""
        current = self.tests and self.tests[-1].after_cycle == len(self.cycles)
        return self.tests[-1] if current else None

    def snapshot(self) -> "Record":
        """A copy that later events do not change, for another thread to read."""
        lists = {name: list(getattr(self, name)) for name in ("accepted", "cycles", "tests")}
        return replace(self, results={}, **lists)  # type: ignore[arg-type]

    def apply(self, event: events.Event, seconds: float) -> None:
        """Fold in one event, which happened `seconds` into the study."""
        self.seconds = seconds
        match event:
            case events.TrialsRun(outcomes, failures, env_steps, trial_seconds):
                self.results |= {**outcomes, **failures}
                self.spent += Spent(trials=len(outcomes) + len(failures), env_steps=env_steps)
                self.trial_seconds += trial_seconds
            case events.BaselineMeasured(measurement):
                self.baseline_measurement, self.results = measurement, {}
            case events.Proposed(_, proposal, llm_spent):
                self.proposal = proposal
                self._note_llm(llm_spent)
            case events.Judged(cycle, verdict):
                self._judge(cycle, verdict)
            case events.Stopped(_, _, llm_spent):
                self.stopped = event
                self._note_llm(llm_spent)
            case events.Tested(test):
                self.tests.append(test)
                self.ablation, self.ablation_note = (), ""
                if test.best_id != self.incumbent.id:
                    del self.accepted[1:]
            case events.Finished(ablation, note):
                self.ablation, self.ablation_note, self.finished = ablation, note, True
            case events.Reconnected(llm):
                self.spec = replace(self.spec, llm={**(self.spec.llm or {}), **llm})
            case events.BudgetRaised(budget):
                self.budget = budget
                if self.stopped and not self.stopped.final:
                    self.stopped, self.finished = None, False

    def _note_llm(self, llm_spent: Spent) -> None:
        self.spent = replace(llm_spent, trials=self.spent.trials, env_steps=self.spent.env_steps)

    def _judge(self, cycle: int, verdict: Verdict) -> None:
        assert self.proposal is not None
        self.cycles.append(Cycle(cycle, self.incumbent, self.proposal, verdict, self.spent))
        if verdict.kind == "accepted" and verdict.nominee is not None:
            self.accepted.append(self.proposal.patches[verdict.nominee].candidate)
        elif verdict.rollback:
            self.accepted.pop()
        self.proposal, self.results = None, {}
