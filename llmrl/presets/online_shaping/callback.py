"""Moving training on by a segment between one cycle and the next."""

from contextlib import suppress
from dataclasses import replace

from llmrl.core import events
from llmrl.core.errors import OutOfBudget
from llmrl.core.segments import Segment
from llmrl.core.trials import Failure
from llmrl.core.verdicts import SealedTest
from llmrl.presets.online_shaping.schedule import prune
from llmrl.search import phrases
from llmrl.search.callback import Callback
from llmrl.search.study import Study


class SegmentCallback(Callback):
    def on_start(self, study: Study) -> None:
        record, segments = study.record, study.record.spec.setup.segments
        if segments and segments.is_warm and record.warm_start is None:
            study.journal.add(events.WarmStarted(study.runner.warm_start(0, "smoke", 1)))

    def before_cycle(self, study: Study) -> None:
        record = study.record
        if len(record.segments) <= len(record.cycles) and (failure := _advance(study)):
            study.stop(f"the incumbent {phrases.failed(failure, 'in training')}", final=True)

    def before_test(self, study: Study) -> None:
        """Once the search is over for good, the segments that are left keep the incumbent."""
        record = study.record
        if record.stopped and record.stopped.final:
            with suppress(OutOfBudget):
                while len(record.segments) < len(record.schedule) and not _advance(study):
                    pass

    def after_test(self, study: Study, test: SealedTest) -> SealedTest:
        record, played = study.record, None
        if record.warm_start:
            played = study.runner.warm_start(len(record.tests), "test", test.best.seeds)
        return replace(test, segments=record.spec.segments(record.budget), warm_start=played)


def _advance(study: Study) -> Failure | None:
    """The next segment is the incumbent's first run of the last screen, if there was one."""
    incumbent, done = study.record.incumbent, len(study.record.segments)
    (sample,) = study.runner.measure(done, "search", "screen", [incumbent], 1)
    if isinstance(sample, Failure):
        return sample
    study.journal.add(events.Trained(Segment(incumbent, sample[0].episodes, sample[0].metrics)))
    prune(study.folder, study.record)
    return None
