"""Moving training on by a segment between cycles, and where each trial begins and ends."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from llmrl.core.candidates import Candidate
from llmrl.core.errors import OutOfBudget
from llmrl.core.monitor import Segment
from llmrl.core.record import Record
from llmrl.core.seeds import Stage
from llmrl.core.trials import Failure, Measurement, Trial, summarize
from llmrl.core.verdicts import SealedTest
from llmrl.presets.online_shaping.preset import Course, Segments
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

        Only the screen's first seed leaves a checkpoint. So the run that training moves on from
        is fixed before any result is known, and is never the luckiest.
        """
        state, candidate = SegmentState.of(record), row[0].candidate
        total, done = record.spec.test_length(record.budget), len(state.segments)
        course = Course((candidate,), done, total, state.latest_checkpoint(folder))
        if stage in ("test", "ablation"):
            course = Course(
                _schedule_of(record, candidate), 0, total, state.first_checkpoint(folder)
            )
        leaves = checkpoint_file(folder, done + 1, candidate) if stage == "screen" else None
        first = replace(row[0], course=replace(course, checkpoint=leaves))
        return [first, *(replace(trial, course=course) for trial in row[1:])]


def _play_warm_start(study: Study, series: int, stage: Stage, seeds: int) -> Measurement:
    """On a stage's first seeds, with no training. The first call, on one seed, makes it."""
    spec, file = study.record.spec, checkpoint_file(study.folder, 0)
    verb, course = "playing", Course((), origin=file)
    if not SegmentState.of(study.record).warm_start:
        steps = Segments.of(spec.setup).setup_steps
        verb, course = "making", Course((), checkpoint=file, setup_steps=steps)
    drawn = study.runner.seeds.draw(stage, series, seeds)
    row = [Trial(spec.baseline, seed, course=course) for seed in drawn]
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
    """Leave the warm start, the latest few segments, and the forks of a patch that is waiting."""
    segments = SegmentState.of(record).segments
    numbered = list(enumerate(segments, start=1))[-Segments.of(record.spec.setup).keep :]
    kept = {checkpoint_file(folder, number, segment.candidate) for number, segment in numbered}
    waiting = f"seg_{len(segments) + 1:02}-"
    for path in (folder.absolute() / CHECKPOINTS).glob("*seg_*-*.npz*"):
        if path not in kept and not path.name.startswith(waiting):
            path.unlink()


def _schedule_of(record: Record, candidate: Candidate) -> tuple[Candidate, ...]:
    """The accepted schedule, holding fixed whatever sets the candidate apart from the best."""
    if candidate == record.spec.baseline:
        return (candidate,) * len(schedule(record))
    fixed = candidate.changes_from(record.incumbent)
    return tuple(Candidate({**each.values, **fixed}) for each in schedule(record))
