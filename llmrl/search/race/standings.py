"""The race's runs as the algorithm sees them, and each variant's standing in words."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from llmrl.core.candidates import Candidate
from llmrl.core.race import UNTRIED, TrainingRun
from llmrl.core.record import Record
from llmrl.core.text import count, digest
from llmrl.core.trials import Outcome, summarize
from llmrl.core.verdicts import Guardrail, Screened
from llmrl.search import phrases
from llmrl.search.race.progress import Length
from llmrl.search.race.runs import BASELINE, Run

SAMPLER = "sampler"  # the author of what the race draws itself


class Standings:
    """It keeps each `Run` for as long as it holds, as the algorithm caches by identity."""

    def __init__(self, record: Record) -> None:
        self._record, self._spec = record, record.spec
        self._unedited = self._spec.setup.edited_files(self._spec.baseline)
        self._kept: dict[int, tuple[TrainingRun, tuple[Length, bool], Run]] = {}

    def runs(self, running: Sequence[TrainingRun], length: Length) -> list[Run]:
        """An earlier round's sealed runs are evidence now, since the next test has new seeds."""
        record, live = self._record, {run.number: run for run in running}
        found = [live.get(run.number, run) for run in record.race.runs if run.counts]
        found = [run for run in found if not run.sealed or run.round < len(record.tests)]
        outcomes = defaultdict[str, list[Outcome]](list)
        for run in found if self._spec.guardrails else ():
            outcomes[run.candidate.id] += [run.outcome] if run.outcome else []
        old = outcomes[self._spec.baseline.id]
        unfit = {key for key, new in outcomes.items() if self.broken_guardrail(new, old)}
        patches = (patch for cycle in record.cycles for patch in cycle.proposal.patches)
        advised = {patch.candidate.id for patch in patches if patch.author != SAMPLER}
        runs, seeds = [], defaultdict[str, int](int)
        for run in found:
            key, kept = run.candidate.id, self._kept.get(run.number)
            setting = length, key not in unfit
            if not (kept and kept[0] is run and kept[1] == setting):
                kept = run, setting, self._run(run, seeds[key], *setting, key in advised)
                self._kept[run.number] = kept
            runs.append(kept[2])
            seeds[key] += 1
        return runs

    def candidate(self, name: str) -> Candidate:
        """The one that the algorithm calls by this name."""
        if name == BASELINE:
            return self._spec.baseline
        return next(run.candidate for run in self._record.race.runs if run.candidate.id == name)

    def broken_guardrail(self, new: Sequence[Outcome], old: Sequence[Outcome]) -> Guardrail | None:
        """The first whose mean is worse than the baseline's by more than its limit."""
        for rail in self._spec.guardrails if new and old else ():
            if -rail.sign * (_mean(new, rail.metric) - _mean(old, rail.metric)) > rail.limit:
                return rail
        return None

    def judge(self, candidate: Candidate) -> Screened:
        """What the search has seen of a variant. It proves nothing, so it accepts nothing."""
        race, aim = self._record.race, self._spec.objective
        own = [r for r in race.runs if r.candidate.id == candidate.id and not r.sealed]
        if failed := next((run for run in own if run.state == "failed"), None):
            assert failed.failure is not None
            reason = phrases.failed(failed.failure, "on a seed")
            return Screened("invalid", reason, failure=failed.failure)
        new, old = race.outcomes(candidate), race.outcomes(self._spec.baseline)
        if not new:
            if stopped := next((run for run in own if run.state == "stopped"), None):
                return Screened("stopped", _stopped(stopped))
            return UNTRIED
        reason = f"{aim.metric} {_mean(new, aim.metric):.4g} on {count(len(new), 'seed')}"
        gain = aim.sign * (_mean(new, aim.metric) - _mean(old, aim.metric)) if old else None
        if rail := self.broken_guardrail(new, old):
            reason += f", but {guardrail_words(rail, new, old)}"
            return Screened("rejected", reason, summarize(new), gain, flags=("guardrail",))
        return Screened("explored", reason, summarize(new), gain)

    def _run(
        self, run: TrainingRun, seed: int, length: Length, feasible: bool, advised: bool
    ) -> Run:
        aim, key = self._spec.objective, run.candidate.id
        sign = aim.sign if aim.metric == "score" else 1.0  # a curve is always of the score
        points = zip(length.shares(run), run.curve, strict=False)
        edits = self._spec.setup.edited_files(run.candidate)
        return Run(
            candidate=BASELINE if key == self._spec.baseline.id else key,
            values=run.candidate.values,
            seed=seed,
            state=run.state,  # type: ignore[arg-type]
            curve=sorted((share, sign * point.score) for share, point in points),
            score=aim.sign * run.outcome.metrics[aim.metric] if run.outcome else None,
            cost=run.cost,
            feasible=feasible,
            advised=advised,
            code="" if edits == self._unedited else digest(edits),
        )


def guardrail_words(rail: Guardrail, new: Sequence[Outcome], old: Sequence[Outcome]) -> str:
    before, after = (f"{_mean(side, rail.metric):.4g}" for side in (old, new))
    return f"{rail.metric} went from {before} to {after}, past its limit of {rail.limit:g}"


def _stopped(run: TrainingRun) -> str:
    latest = [point.score for point in run.curve[-max(len(run.curve) // 5, 1) :]]
    level = f", with a training score of about {fmean(latest):.4g}" if latest else ""
    return f"behind the others at {run.cost:.0%} of its training{level}"


def _mean(outcomes: Sequence[Outcome], metric: str) -> float:
    return fmean(outcome.metrics[metric] for outcome in outcomes)
