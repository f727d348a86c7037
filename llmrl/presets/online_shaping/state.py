"""What training in segments adds to the journal and the record, and where its checkpoints lie."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from llmrl.core.candidates import Candidate
from llmrl.core.errors import BadInput
from llmrl.core.events import Event
from llmrl.core.evidence import Evidence
from llmrl.core.monitor import Segment
from llmrl.core.record import Record, State
from llmrl.core.trials import Measurement
from llmrl.presets.online_shaping.preset import is_rewrite

CHECKPOINTS = "checkpoints"


@dataclass(frozen=True)
class WarmStarted(Event):
    """The checkpoint that all segments descend from is saved. `measurement` is its policy's."""

    measurement: Measurement


@dataclass(frozen=True)
class Trained(Event):
    """Training has moved on by a segment."""

    segment: Segment


@dataclass
class SegmentState(State):
    """`segments` are those that training has moved on from: cycle k forks to make segment k + 1."""

    warm_start: Measurement | None = None
    segments: tuple[Segment, ...] = ()

    own_events = (WarmStarted, Trained)
    reuses_results = True  # the next segment is among them

    def apply(self, event: Event, record: Record) -> None:
        match event:
            case WarmStarted(measurement):
                self.warm_start, record.results = measurement, {}
            case Trained(segment):
                self.segments, record.results = (*self.segments, segment), {}

    def inform(self, evidence: Evidence, record: Record) -> Evidence:
        """A plan sizes the prompt before any segment is trained, with the baseline in its place."""
        first = Segment(evidence.baseline, (), evidence.baseline_measurement.metrics)
        return replace(evidence, segment=self.segments[-1] if self.segments else first)

    def saved_agent(self, folder: Path, record: Record, candidate: Candidate) -> Path:
        _, latest = self.latest_checkpoint(folder, schedule(record))
        if candidate == record.incumbent and latest:
            return latest
        raise BadInput(
            "No agent is saved for this candidate, and one that trains in segments is not trained "
            "again to be shown.\nPlay the study's best, once its first segment has ended."
        )

    def first_checkpoint(self, folder: Path) -> Path | None:
        return checkpoint_file(folder, 0) if self.warm_start else None

    def latest_checkpoint(
        self, folder: Path, planned: Sequence[Candidate]
    ) -> tuple[int, Path | None]:
        """The number and file of the last segment whose agent had the code planned for it."""
        for number in range(len(self.segments), 0, -1):
            if not is_rewrite(planned[number - 1], trained := self.segments[number - 1].candidate):
                return number, checkpoint_file(folder, number, trained)
        return 0, self.first_checkpoint(folder)


def checkpoint_file(folder: Path, number: int, candidate: Candidate | None = None) -> Path:
    """What a segment leaves. Number 0 is the warm start, which has no candidate."""
    name = f"seg_{number:02}-{candidate.id}" if candidate else "warm_start"
    return folder.absolute() / CHECKPOINTS / f"{name}.npz"


def schedule(record: Record, accepted: Sequence[Candidate] = ()) -> tuple[Candidate, ...]:
    """The candidate in force in each segment. The incumbent has those that are yet to come.

    Code cannot be expected to load what a later rewrite saved. So a rewrite that is no longer
    among `accepted`, which are the record's by default, leaves its segments to the code before it.
    """
    to_come = record.spec.test_length(record.budget) - len(record.cycles)
    held = [*(cycle.parent for cycle in record.cycles), *[record.incumbent] * to_come]
    line, withdrawn = list(accepted or record.accepted), []
    for index in range(len(held) - 1, 0, -1):
        if line[-1] != record.spec.baseline and held[index] == line[-2]:
            line.pop()
        if held[index] != line[-1]:
            withdrawn.append(index)
    for index in reversed(withdrawn):
        if is_rewrite(held[index - 1], held[index]):
            held[index] = held[index - 1]
    return tuple(held)
