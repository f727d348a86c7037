"""What training in segments adds to the journal and the record, and where its checkpoints lie."""

from dataclasses import dataclass, replace
from pathlib import Path

from llmrl.core.candidates import Candidate
from llmrl.core.errors import BadInput
from llmrl.core.events import Event
from llmrl.core.evidence import Evidence
from llmrl.core.monitor import Segment
from llmrl.core.record import Record, State
from llmrl.core.trials import Measurement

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
        if candidate == record.incumbent and (latest := self.latest_checkpoint(folder)):
            return latest
        raise BadInput(
            "No agent is saved for this candidate, and one that trains in segments is not trained "
            "again to be shown.\nPlay the study's best, once its first segment has ended."
        )

    def first_checkpoint(self, folder: Path) -> Path | None:
        return checkpoint_file(folder, 0) if self.warm_start else None

    def latest_checkpoint(self, folder: Path) -> Path | None:
        """Where training stands."""
        if self.segments:
            return checkpoint_file(folder, len(self.segments), self.segments[-1].candidate)
        return self.first_checkpoint(folder)


def checkpoint_file(folder: Path, number: int, candidate: Candidate | None = None) -> Path:
    """What a segment leaves. Number 0 is the warm start, which has no candidate."""
    name = f"seg_{number:02}-{candidate.id}" if candidate else "warm_start"
    return folder.absolute() / CHECKPOINTS / f"{name}.npz"


def schedule(record: Record) -> tuple[Candidate, ...]:
    """The candidate in force in each segment. The incumbent has those that are yet to come."""
    to_come = record.spec.test_length(record.budget) - len(record.cycles)
    return (*(cycle.parent for cycle in record.cycles), *[record.incumbent] * to_come)
