"""Where each trial of a study in segments begins and ends, and which checkpoints stay on disk."""

from pathlib import Path

from llmrl.core.candidates import Candidate
from llmrl.core.errors import BadInput
from llmrl.core.record import Record
from llmrl.core.seeds import Stage
from llmrl.core.segments import Course
from llmrl.search.exports import model_file

_FOLDER = "checkpoints"


def checkpoint_file(folder: Path, number: int, candidate: Candidate | None = None) -> Path:
    """What a segment leaves. Number 0 is the warm start, which has no candidate."""
    name = f"seg_{number:02}-{candidate.id}" if candidate else "warm_start"
    return folder.absolute() / _FOLDER / f"{name}.npz"


def latest_checkpoint(folder: Path, record: Record) -> Path | None:
    """Where training stands."""
    if record.segments:
        return checkpoint_file(folder, len(record.segments), record.segments[-1].candidate)
    return _warm_start(folder, record)


def saved_agent(folder: Path, record: Record, candidate: Candidate) -> Path | None:
    """The file to play a candidate from, or None if it is to be trained again."""
    if (sealed := model_file(folder, candidate)).exists():
        return sealed
    if not record.spec.setup.segments:
        return None
    if candidate == record.incumbent and (latest := latest_checkpoint(folder, record)):
        return latest
    raise BadInput(
        "No agent is saved for this candidate, and one that trains in segments is not trained "
        "again to be shown.\nPlay the study's best, once its first segment has ended."
    )


def course_of(
    folder: Path, record: Record, stage: Stage, candidate: Candidate, replicate: int
) -> Course:
    """A fork of the next segment, or after the search, the whole schedule from its beginning.

    Only the screen's first replicate leaves a checkpoint. So the run that training moves on from
    is fixed before any result is known, and is never the luckiest.
    """
    total, done = record.spec.segments(record.budget), len(record.segments)
    if stage in ("test", "ablation"):
        return Course(_schedule_of(record, candidate), 0, total, _warm_start(folder, record))
    leaves = stage == "screen" and replicate == 0
    checkpoint = checkpoint_file(folder, done + 1, candidate) if leaves else None
    return Course((candidate,), done, total, latest_checkpoint(folder, record), checkpoint)


def warm_course(folder: Path, record: Record) -> Course:
    """No training: it makes the warm start, or only plays it once it is made."""
    if record.warm_start is None:
        return Course((), checkpoint=checkpoint_file(folder, 0))
    return Course((), origin=checkpoint_file(folder, 0))


def prune(folder: Path, record: Record) -> None:
    """Leave the warm start, the latest few segments, and the forks of a patch that is waiting."""
    assert record.spec.setup.segments is not None
    numbered = list(enumerate(record.segments, start=1))[-record.spec.setup.segments.keep :]
    kept = {checkpoint_file(folder, number, segment.candidate) for number, segment in numbered}
    waiting = f"seg_{len(record.segments) + 1:02}-"
    for path in (folder.absolute() / _FOLDER).glob("*seg_*-*.npz*"):
        if path not in kept and not path.name.startswith(waiting):
            path.unlink()


def _warm_start(folder: Path, record: Record) -> Path | None:
    return checkpoint_file(folder, 0) if record.warm_start else None


def _schedule_of(record: Record, candidate: Candidate) -> tuple[Candidate, ...]:
    """The accepted schedule, holding fixed whatever sets the candidate apart from the best."""
    if candidate == record.spec.baseline:
        return (candidate,) * len(record.schedule)
    fixed = candidate.changes_from(record.incumbent)
    return tuple(Candidate({**each.values, **fixed}) for each in record.schedule)
