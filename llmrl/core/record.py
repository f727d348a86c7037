"""The state of a study: its events, folded."""

from collections import Counter
from copy import copy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from llmrl.core import events
from llmrl.core.bounds import Bounds
from llmrl.core.budget import Budget, Spent
from llmrl.core.candidates import USER, Candidate, Patch, Proposal
from llmrl.core.preset import Hook
from llmrl.core.race import UNTRIED, PlannedTest, Race, TrainingRun
from llmrl.core.spec import Spec
from llmrl.core.trials import Failure, Measurement, Result
from llmrl.core.verdicts import Contribution, Interval, SealedTest, Verdict

if TYPE_CHECKING:
    from llmrl.core.evidence import Evidence

_GROWING = ("accepted", "cycles", "tests", "latest", "retries", "requests")

_UNPROVEN = "a race proves only its finalist, in the sealed test"


@dataclass(frozen=True)
class Cycle:
    """A judged cycle, numbered from 1. The last three fields are the study's totals at its end.

    A gate that confirms one of its variants later revises the verdict.
    """

    number: int
    parent: Candidate
    proposal: Proposal
    verdict: Verdict
    spent: Spent
    episodes: int = 0
    seconds: float = field(default=0.0, compare=False)

    @property
    def is_users(self) -> bool:
        """Whether it tried the user's own variants, and asked no proposer."""
        return {patch.author for patch in self.proposal.patches} == {USER}


@dataclass
class Record:
    """`accepted` runs from the baseline to the incumbent. `proposal` awaits its verdict.

    `results` holds the trials of the step under way, and `seconds` is the time spent so far.
    `episodes` are the search's. `latest` has each incumbent's last measurement, by its id.
    `retries` are the failures that got another try, by trial key. `states` are the presets'.

    `requests` are all the user's. The `queued` ones hold variants that no cycle has taken yet, and
    `finishing` holds from a request to finish until the search stops. `paused` is why the study
    was interrupted, if that is the last that happened to it.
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
    episodes: int = 0
    latest: dict[str, Measurement] = field(default_factory=dict)
    retries: dict[str, tuple[Failure, ...]] = field(default_factory=dict)
    race: Race = field(default_factory=Race)
    states: tuple["State", ...] = ()
    requests: list[events.Requested] = field(default_factory=list)
    queued: tuple[events.Requested, ...] = ()
    finishing: bool = False
    paused: str = field(default="", compare=False)

    @classmethod
    def start(cls, spec: Spec) -> "Record":
        return cls(spec, spec.budget, [spec.baseline], states=tuple(State.all(spec.setup)))

    @property
    def incumbent(self) -> Candidate:
        return self.accepted[-1]

    @property
    def test(self) -> SealedTest | None:
        """The sealed test, unless the search has gone on since."""
        current = self.tests and self.tests[-1].after_cycle == len(self.cycles)
        if self.race.tests:
            current = self.stopped is not None and len(self.tests) == len(self.race.tests)
        return self.tests[-1] if current else None

    @property
    def pending_test(self) -> PlannedTest | None:
        """A race's test, from the choice of its finalist until its result."""
        return self.race.tests[-1] if len(self.race.tests) > len(self.tests) else None

    @property
    def was_steered(self) -> bool:
        """Whether the user helped the search along the way, with a note or a variant."""
        return any(each.request.kind != "finish" for each in self.requests)

    @property
    def retries_by_candidate(self) -> Counter[str]:
        return Counter(
            key.partition("-")[0] for key in sorted(self.retries) for _ in self.retries[key]
        )

    def possible(self, gain: Interval | None, *seen: Measurement | None) -> Interval | None:
        """An interval of the objective's gain, less what its bounds rule out."""
        seen += (self.baseline_measurement, *(test.tested for test in self.tests))
        return gain and Bounds.of(self.spec, *seen).clip_gain(gain)

    def variant(self, cycle: int, index: int = 0) -> Candidate:
        """A judged cycle's variant."""
        return self.cycles[cycle - 1].proposal.patches[index].candidate

    @property
    def variants_proposed(self) -> int:
        """Without those that await their verdict."""
        return sum(len(cycle.proposal.patches) for cycle in self.cycles)

    def variant_number(self, candidate: Candidate) -> int | None:
        """As the model knows it: the baseline is 0, and the variants follow in their order."""
        patches = (patch for cycle in self.cycles for patch in cycle.proposal.patches)
        ids = [self.spec.baseline.id, *(patch.candidate.id for patch in patches)]
        return ids.index(candidate.id) if candidate.id in ids else None

    def notes(self, cycle: int) -> tuple[str, ...]:
        """The user's words for this cycle's prompt."""
        added = (each.request.text for each in self.requests if each.cycle <= cycle)
        return (*self.spec.notes, *filter(None, added))

    def snapshot(self) -> "Record":
        """A copy that later events do not change, for another thread to read."""
        copied = {name: copy(value) for name, value in vars(self).items() if name in _GROWING}
        states = tuple(map(copy, self.states))
        return replace(self, **copied, results={}, race=self.race.copy(), states=states)

    def apply(self, event: events.Event, seconds: float) -> None:
        """Fold in one event, which happened `seconds` into the study."""
        self.seconds = seconds
        self.paused = event.reason if isinstance(event, events.Paused) else ""
        match event:
            case events.TrialsRun(outcomes, failures, env_steps, trial_seconds, episodes):
                self.results |= {**outcomes, **failures}
                for key, failure in event.retried.items():
                    self.retries[key] = (*self.retries.get(key, ()), failure)
                trials = len(outcomes) + len(failures) + len(event.retried) + event.checks
                trainings = trials if event.trainings is None else event.trainings
                self._spend(Spent(trials=trials, env_steps=env_steps, trainings=trainings))
                self.trial_seconds += trial_seconds
                self.episodes += episodes
            case events.BaselineMeasured(measurement):
                self.baseline_measurement = measurement
                self._end_step()
            case events.Proposed(_, proposal, llm_spent):
                self.proposal = proposal
                self._dequeue(*proposal.patches)
                self.note_llm(llm_spent)
            case events.Judged(cycle, verdict):
                self._judge(cycle, verdict)
            case events.RunLogged(run):
                self._log_run(run)
            case events.CycleOpened(parent, wanted):
                self._open_cycle(parent, wanted)
            case events.Answered(proposal, llm_spent):
                self.note_llm(llm_spent)
                self._add_variants(proposal)
                self.race.asking = 0
                self.race.exhausted |= {len(self.tests)} if proposal.stop else set()
            case events.Drawn(patch):
                self._add_variants(replace(self.cycles[-1].proposal, patches=(patch,)))
                self._dequeue(patch)
            case events.Requested(request):
                self.requests.append(event)
                self.queued += (event,) * (request.kind == "variant")
                self.finishing |= request.kind == "finish"
            case events.VariantJudged():
                self._judge_variant(event)
            case events.FinalistChosen(test):
                self.race.tests.append(test)
                self.accepted[1:] = [test.finalist] if test.finalist != self.spec.baseline else []
            case events.Stopped(_, _, llm_spent):
                self.stopped, self.finishing = event, False
                self.note_llm(llm_spent)
            case events.Tested(test):
                self.tests.append(Bounds.of_test(self.spec, test).clip_test(test))
                self.ablation, self.ablation_note = (), ""
                if test.best_id != self.incumbent.id:
                    del self.accepted[1:]
            case events.Finished(ablation, note):
                self.ablation = tuple(replace(c, loss=self.possible(c.loss)) for c in ablation)
                self.ablation_note, self.finished = note, True
            case events.Reconnected(llm):
                self.spec = replace(self.spec, llm={**(self.spec.llm or {}), **llm})
            case events.BudgetRaised(budget):
                self.budget = budget
                if self.stopped and not self.stopped.final:
                    self.stopped, self.finished = None, False
        for state in self.states:
            state.apply(event, self)

    def _dequeue(self, *patches: Patch) -> None:
        self.queued = self.queued[sum(patch.author == USER for patch in patches) :]

    def _end_step(self) -> None:
        if not any(state.reuses_results for state in self.states):
            self.results = {}

    def note_llm(self, llm_spent: Spent) -> None:
        """Take the tape's total."""
        calls, tokens, usd = llm_spent.llm_calls, llm_spent.tokens, llm_spent.usd
        self.spent = replace(self.spent, llm_calls=calls, tokens=tokens, usd=usd)

    def _spend(self, more: Spent) -> None:
        total = self.spent + more
        self.spent = replace(total, trainings=round(float(total.trainings), 6))

    def _log_run(self, run: TrainingRun) -> None:
        runs = self.race.runs
        before = runs[run.number - 1] if run.number <= len(runs) else run
        runs[run.number - 1 : run.number] = [run]
        self._spend(run.spent - before.spent)
        self.trial_seconds += run.seconds - before.seconds
        if run.state == "retried" and run.failure:
            self.retries[f"{run.candidate.id}-run{run.number}"] = (run.failure,)
        if self.cycles and not run.sealed:
            self.cycles[-1] = replace(self.cycles[-1], spent=self.spent, seconds=self.seconds)

    def _open_cycle(self, parent: Candidate, wanted: int) -> None:
        number, verdict = len(self.cycles) + 1, Verdict("explored", _UNPROVEN)
        self.cycles.append(Cycle(number, parent, Proposal(), verdict, self.spent, 0, self.seconds))
        self.race.asking = wanted
        if wanted:
            self.race.asked[number] = len(self.tests)

    def _add_variants(self, proposal: Proposal) -> None:
        cycle = self.cycles[-1]
        entries = (*cycle.verdict.variants, *(UNTRIED for _ in proposal.patches))
        self.cycles[-1] = replace(
            cycle,
            proposal=replace(proposal, patches=cycle.proposal.patches + proposal.patches),
            verdict=replace(cycle.verdict, variants=entries),
        )

    def _judge_variant(self, event: events.VariantJudged) -> None:
        cycle, result = self.cycles[event.cycle - 1], event.result
        entries = list(cycle.verdict.variants)
        entries[event.index] = result
        verdict = replace(cycle.verdict, variants=tuple(entries))
        if gain := self.possible(event.gain, result.measurement):
            said = {"kind": result.verdict, "reason": result.reason}
            verdict = replace(verdict, **said, nominee=event.index, gain=gain)  # type: ignore[arg-type]
        self.cycles[event.cycle - 1] = replace(cycle, verdict=verdict)

    def _judge(self, cycle: int, verdict: Verdict) -> None:
        assert self.proposal is not None
        parent, proposal = self.incumbent, self.proposal
        if verdict.gain:
            verdict = replace(verdict, gain=self.possible(verdict.gain, verdict.confirmed))
        totals = (self.spent, self.episodes, self.seconds)
        self.cycles.append(Cycle(cycle, parent, proposal, verdict, *totals))
        if verdict.kind == "accepted" and verdict.nominee is not None:
            self.accept(proposal.patches[verdict.nominee].candidate, verdict.confirmed)
        elif verdict.incumbent:
            self.latest[parent.id] = verdict.incumbent
        if verdict.rollback:
            self.accepted.pop()
        self.proposal = None
        self._end_step()

    def accept(self, candidate: Candidate, measurement: Measurement | None) -> None:
        self.accepted.append(candidate)
        if measurement:
            self.latest[candidate.id] = measurement


class State(Hook):
    """A preset's part of the record: a dataclass whose values are replaced, never changed in place.

    With `reuses_results`, a step's trials stay in the record until the state itself clears them.
    """

    role = "state"
    own_events: ClassVar[tuple[type[events.Event], ...]] = ()
    reuses_results: ClassVar[bool] = False

    @classmethod
    def of(cls, record: Record) -> Self:
        """Empty, for a study that does not use the preset."""
        return next((state for state in record.states if isinstance(state, cls)), None) or cls()

    def apply(self, event: events.Event, record: Record) -> None:
        """Fold in any event, once the record has."""

    def inform(self, evidence: "Evidence", record: Record) -> "Evidence":
        """The evidence with what a proposer may know of this state."""
        return evidence

    def summary(self, record: Record) -> dict[str, Any]:
        """Further keys of summary.json."""
        return {}

    def best_seen(self, record: Record) -> tuple[int, Candidate] | None:
        """A cycle, and its variant that leads the search but has yet to be confirmed."""
        return None

    def saved_agent(self, folder: Path, record: Record, candidate: Candidate) -> Path | None:
        """The file to play a candidate from, before the sealed test has saved one."""
        return None
