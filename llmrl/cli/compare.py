"""`llmrl compare`: finished studies side by side, or their agents on the same new episodes."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from llmrl.cli.arguments import can_write_in, folders_only, read_studies, refuse_script, within
from llmrl.core.candidates import Candidate
from llmrl.core.errors import BadInput, TrialError
from llmrl.core.record import Record
from llmrl.core.text import count, show
from llmrl.core.type_names import Section
from llmrl.driver.preset_driver import driver_of
from llmrl.driver.user_code import code_of
from llmrl.report import comparison
from llmrl.report.arms import captions, env_name
from llmrl.report.commands import short
from llmrl.report.console.printing import say
from llmrl.report.model_comparison import Entry, agents_report
from llmrl.runtime.components import trains
from llmrl.search.exports import model_file
from llmrl.trainers.plan import Parts
from llmrl.trainers.playback import Tally, playback_seed, tallies

_USUAL_EPISODES, _MOST_EPISODES, _MOST_STUDIES = 200, 10_000, 50

Study = tuple[Path, Record]


class _Agent(NamedTuple):
    folder: Path
    record: Record
    side: str
    candidate: Candidate
    saved: Path | None


def compare(words: list[str], out: Path | None, models: bool, episodes: int | None) -> None:
    if episodes is not None and not models:
        raise BadInput("--episodes belongs to llmrl compare --models.\nAdd --models.")
    folders = folders_only(words, "compare")
    studies, out = read_studies(folders), out or (folders[0] if len(folders) == 1 else Path())
    driven = [(folder, own) for folder, record in studies if (own := driver_of(record.spec))]
    if driven:
        folder, driver = driven[0]
        if models or len(driven) < len(studies):
            raise BadInput(
                f"In {folder} {driver.subject}. It can be compared only with its like, and "
                "has no saved agent.\nGive such folders alone, without --models."
            )
        driver.report(studies).publish(out)
    elif models:
        for _, record in studies:
            refuse_script(record.spec)
        _compare_models(studies, out, episodes)
    else:
        comparison.compare(studies, out)


def _compare_models(studies: Sequence[Study], out: Path, episodes: int | None) -> None:
    """Play each study's baseline and winner, and report on them in `out`."""
    episodes = _USUAL_EPISODES if episodes is None else episodes
    within("--episodes", episodes, 1, _MOST_EPISODES)
    finished = _comparable(studies)
    if not can_write_in(out):
        raise BadInput(f"Cannot write to {out}.\nChoose another folder with --out.")
    agents = [agent for study in finished for agent in _agents(*study)]
    common = os.path.commonpath([folder.parent for folder, _ in finished])
    folders, records = zip(*finished, strict=True)
    settings = dict(zip(folders, captions(records), strict=True))
    entries, rewards = [], list[Section]()
    for agent in agents:
        spec, name = agent.record.spec, f"{agent.folder.relative_to(common)} {agent.side}"
        with code_of(agent.folder, spec):
            own = Parts.of(spec.setup, agent.candidate).rewards_key.section
            played = _play(name, agent, episodes)
        if own not in rewards:
            rewards.append(own)
        model = spec.model if agent.side == "best" else None
        entries.append(Entry(name, settings[agent.folder], model, rewards.index(own) + 1, played))
    if any(record.cycles and record.incumbent == record.spec.baseline for record in records):
        say("A study that kept no change has only its baseline.")
    agents_report(entries).publish(out)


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
    for study in finished[1:]:
        _refuse_other_env(finished[0], study)
    for folder, record in studies:
        if not record.finished:
            say(f"Left out {short(folder)}: it is not finished.")
    return finished


def _refuse_other_env(first: Study, second: Study) -> None:
    ours, theirs = (record.spec.setup.env for _, record in (first, second))
    if ours == theirs:
        return
    words = [f"env={env_name(record)}" for _, record in (first, second)]
    if words[0] == words[1]:
        key = next(key for key in {**ours, **theirs} if ours.get(key, ()) != theirs.get(key, ()))
        words = [f"env.{key}={show(env.get(key))}" for env in (ours, theirs)]
    raise BadInput(
        f"{short(first[0])} has {words[0]} and {short(second[0])} has {words[1]}, so their agents "
        "cannot play the same episodes.\nGive studies of one environment, with the same settings."
    )


def _agents(folder: Path, record: Record) -> Iterator[_Agent]:
    spec = record.spec
    sides = {"baseline": spec.baseline}
    if record.incumbent != spec.baseline:
        sides["best"] = record.incumbent
    for side, candidate in sides.items():
        saved = model_file(folder, candidate) if spec.setup.training.steps else None
        if saved and not saved.exists():  # training it again would be slow, and another agent
            raise BadInput(
                f"The weights in {short(saved)} are missing.\n"
                "Restore the study's models folder, or leave the study out."
            )
        yield _Agent(folder, record, side, candidate, saved)


def _play(name: str, agent: _Agent, episodes: int) -> list[Tally]:
    spec = agent.record.spec
    again = trains(spec.setup) and not agent.saved
    first = f"training again for {count(*spec.setup.training.length)}, then " if again else ""
    say(f"{name}: {first}playing {count(episodes, 'episode')}.")
    try:
        return list(
            tallies(spec.setup, agent.candidate, playback_seed(spec), episodes, agent.saved)
        )
    except TrialError as error:
        raise BadInput(f"{name} failed: {error}\nCompare the others without it.") from None
