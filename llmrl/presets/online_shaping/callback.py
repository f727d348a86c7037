"""Moving training on by a segment between cycles, and where each trial begins and ends."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from llmrl.core.candidates import SALT, Candidate
from llmrl.core.errors import OutOfBudget
from llmrl.core.knobs import Value
from llmrl.core.monitor import Segment
from llmrl.core.record import Record
from llmrl.core.seeds import Stage
from llmrl.core.space import Space
from llmrl.core.trials import Failure, Measurement, Trial, summarize
from llmrl.core.verdicts import SealedTest
from llmrl.presets.online_shaping.preset import AGENT_SOURCE, Segments, Span, is_rewrite
from llmrl.presets.online_shaping.state import (
    CHECKPOINTS,
    SegmentState,
    Trained,
    WarmStarted,
    checkpoint_file,
    schedule,
)
from llmrl.search import phrases
from llmrl.search.callback import Callback
from llmrl.search.study import Study


class SegmentCallback(Callback):
    def on_start(self, study: Study) -> None:
        record = study.record
        if Segments.of(record.spec.setup).is_warm and not SegmentState.of(record).warm_start:
            study.journal.add(WarmStarted(_play_warm_start(study, 0, "smoke", 1)))
        if AGENT_SOURCE in record.spec.baseline.values and not record.baseline_measurement:
            # Code that cannot load its own state halts the study before the model is asked.
            study.runner.measure(0, "owed", "smoke", [record.spec.baseline], 1)

    def needs_check(self, record: Record, variant: Candidate) -> bool:
        """A cycle that is lost to a slip in the code would cost a segment."""
        return is_rewrite(record.incumbent, variant)

    def before_cycle(self, study: Study) -> None:
        due = len(SegmentState.of(study.record).segments) <= len(study.record.cycles)
        if due and (failure := _advance(study)):
            study.stop(f"the incumbent {phrases.failed(failure, 'in training')}", final=True)

    def before_test(self, study: Study) -> None:
        """Once the search is over for good, the segments that are left keep the incumbent."""
        record, state = study.record, SegmentState.of(study.record)
        if record.stopped and record.stopped.final:
            with suppress(OutOfBudget):
                while len(state.segments) < len(schedule(record)) and not _advance(study):
                    pass

    def after_test(self, study: Study, test: SealedTest) -> SealedTest:
        record, played = study.record, None
        if SegmentState.of(record).warm_start:
            played = _play_warm_start(study, len(record.tests), "test", test.best.seeds)
        return replace(test, segments=record.spec.test_length(record.budget), warm_start=played)

    def prepare_trials(
        self, folder: Path, record: Record, stage: Stage, row: list[Trial]
    ) -> list[Trial]:
        """A fork of the next segment, or after the search, the whole schedule from its beginning.

        A reward cannot change a frozen policy, so each side of a comparison has to train.
        Only the screen's first seed leaves a checkpoint. So the run that training moves on from
        is fixed before any result is known, and is never the luckiest.
        """
        state, candidate = SegmentState.of(record), row[0].candidate
        total, done = record.spec.test_length(record.budget), len(state.segments)
        if stage in ("test", "ablation"):
            span = Span(_schedule_of(record, candidate), 0, total, state.first_checkpoint(folder))
        else:
            span = _fork(folder, record, candidate)
        if stage == "smoke" and AGENT_SOURCE in candidate.values:  # then it loads its own state
            span = replace(span, schedule=(*span.schedule, candidate), checks_loading=True)
        leaves = checkpoint_file(folder, done + 1, candidate) if stage == "screen" else None
        first = replace(row[0], span=replace(span, checkpoint=leaves))
        return [first, *(replace(trial, span=span) for trial in row[1:])]


def _fork(folder: Path, record: Record, candidate: Candidate) -> Span:
    """The next segment, after training again any that a withdrawn rewrite had.

    The baseline, which guardrails are measured against, has accepted no rewrite.
    """
    state = SegmentState.of(record)
    planned = schedule(record, [candidate] if candidate == record.spec.baseline else ())
    done, origin = state.latest_checkpoint(folder, planned)
    return Span((*planned[done : len(state.segments)], candidate), done, len(planned), origin)


def _play_warm_start(study: Study, series: int, stage: Stage, seeds: int) -> Measurement:
    """On a stage's first seeds, with no training. The first call, on one seed, makes it."""
    spec, file = study.record.spec, checkpoint_file(study.folder, 0)
    verb, span = "playing", Span((), origin=file)
    if not SegmentState.of(study.record).warm_start:
        steps = Segments.of(spec.setup).setup_steps
        verb, span = "making", Span((), checkpoint=file, setup_steps=steps)
    drawn = study.runner.seeds.draw(stage, series, seeds)
    row = [Trial(spec.baseline, seed, span=span) for seed in drawn]
    sample = study.runner.run_trials(row, "owed", stage, f"{verb} the warm start")
    assert not isinstance(sample, Failure)  # a failing baseline halts the study
    return summarize(sample)


def _advance(study: Study) -> Failure | None:
    """The next segment is the incumbent's first run of the last screen, if there was one."""
    incumbent, done = study.record.incumbent, len(SegmentState.of(study.record).segments)
    (sample,) = study.runner.measure(done, "search", "screen", [incumbent], 1)
    if isinstance(sample, Failure):
        return sample
    study.journal.add(Trained(Segment(incumbent, sample[0].episodes, sample[0].metrics)))
    _prune(study.folder, study.record)
    return None


def _prune(folder: Path, record: Record) -> None:
    """Leave the warm start, the latest few segments, and the forks of a patch that is waiting.

    The last segment before each rewrite stays too, for a rollback.
    """
    segments = SegmentState.of(record).segments
    numbered = [(number, each.candidate) for number, each in enumerate(segments, start=1)]
    parents = [old for old, new in pairwise(numbered) if is_rewrite(old[1], new[1])]
    latest = numbered[-Segments.of(record.spec.setup).keep :]
    kept = {checkpoint_file(folder, *each) for each in (*parents, *latest)}
    waiting = f"seg_{len(segments) + 1:02}-"
    for path in (folder.absolute() / CHECKPOINTS).glob("*seg_*-*.npz*"):
        if path not in kept and not path.name.startswith(waiting):
            path.unlink()


def _schedule_of(record: Record, candidate: Candidate) -> tuple[Candidate, ...]:
    """The accepted schedule, holding fixed whatever sets the candidate apart from the best."""
    if candidate == record.spec.baseline:
        return (candidate,) * len(schedule(record))
    fixed = candidate.changes_from(record.incumbent)
    return tuple(_changed(record, each, fixed) for each in schedule(record))


def _changed(record: Record, candidate: Candidate, changes: Mapping[str, Value]) -> Candidate:
    """Less any knobs that its code then does not declare."""
    values = {**candidate.values, **changes}
    known = Space(record.spec.knobs).knobs_of(Candidate(values))
    return Candidate({name: v for name, v in values.items() if name in known or name == SALT})
