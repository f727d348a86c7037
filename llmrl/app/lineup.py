"""`llmrl compare --models`: finished studies' agents play the same new episodes."""

import os
from collections.abc import Sequence
from pathlib import Path

from llmrl.app.commands import short
from llmrl.core.candidates import Candidate
from llmrl.core.errors import BadInput, TrialError
from llmrl.core.record import Record
from llmrl.core.seeds import Seeds
from llmrl.core.text import count
from llmrl.report.lineup import Entry, present
from llmrl.report.printing import say
from llmrl.search.exports import model_file
from llmrl.training.playback import tallies

_USUAL_EPISODES, _MOST_EPISODES, _MOST_STUDIES = 200, 10_000, 50

Study = tuple[Path, Record]


def compare_models(studies: Sequence[Study], out: Path, episodes: int | None = None) -> None:
    """Play each study's baseline and winner, and report on them in `out`."""
    episodes = _USUAL_EPISODES if episodes is None else episodes
    if not 1 <= episodes <= _MOST_EPISODES:
        raise BadInput(
            f"--episodes {episodes} is outside its range, 1 to {_MOST_EPISODES:,}.\n"
            "Choose a value inside it."
        )
    finished = _comparable(studies)
    existing = next(path for path in (out, *out.absolute().parents) if os.access(path, os.F_OK))
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        raise BadInput(f"Cannot write to {out}.\nChoose another folder with --out.")
    common = os.path.commonpath([folder.parent for folder, _ in finished])
    entries = []
    for folder, record in finished:
        sides = {"baseline": record.spec.baseline}
        if record.incumbent != record.spec.baseline:
            sides["best"] = record.incumbent
        for side, candidate in sides.items():
            name = f"{folder.relative_to(common)} {side}"
            entries.append(_played(name, folder, record, candidate, episodes))
    present(entries, out)


def _comparable(studies: Sequence[Study]) -> list[Study]:
    finished = [(folder, record) for folder, record in studies if record.finished]
    if not finished:
        raise BadInput(
            "There is no finished study to compare.\nFinish one with `llmrl resume DIR`."
        )
    if len(finished) > _MOST_STUDIES:
        raise BadInput(
            f"--models takes at most {_MOST_STUDIES} studies, and there are {len(finished):,}.\n"
            "Give the folders of those that you want."
        )
    first, ours = finished[0][0], finished[0][1].spec.setup.env
    for folder, record in finished:
        theirs = record.spec.setup.env
        differing = sorted(key for key in {*ours, *theirs} if ours.get(key) != theirs.get(key))
        if differing:
            what = "env" if "_target_" in differing else f"env.{differing[0]}"
            raise BadInput(
                f"{short(first)} and {short(folder)} differ in {what}, so their agents cannot play "
                "the same episodes.\nGive studies of one environment."
            )
    for folder, record in studies:
        if not record.finished:
            say(f"Left out {short(folder)}: it is not finished.")
    return finished


def _played(name: str, folder: Path, record: Record, candidate: Candidate, episodes: int) -> Entry:
    spec, file = record.spec, model_file(folder, candidate)
    saved = file if file.exists() else None
    trains = spec.setup.training.episodes and not saved
    first = f"training again for {count(*spec.setup.training.length)}, then " if trains else ""
    say(f"{name}: {first}playing {count(episodes, 'episode')}.")
    (seed,) = Seeds(spec.seed, spec.lineage).draw("smoke", 0, 1)  # as `llmrl watch` trains it
    try:
        played = list(tallies(spec.setup, candidate, seed, episodes, saved))
    except TrialError as error:
        raise BadInput(f"{name} failed: {error}\nCompare the others without it.") from None
    return Entry(name, None if candidate == spec.baseline else spec.model, played)
