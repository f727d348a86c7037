"""`llmrl compare`: finished studies side by side, or trained agents on the same new episodes."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import NamedTuple

from llmrl.cli.arguments import can_write_in, folders_only, read_studies, refuse_unplayable
from llmrl.cli.model_files import file_specs, split_words, with_model
from llmrl.core.candidates import Candidate
from llmrl.core.errors import BadInput, TrialError, check_range
from llmrl.core.record import Record
from llmrl.core.spec import Spec
from llmrl.core.text import count, show
from llmrl.core.trials import Setup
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
from llmrl.trainers.playback import EpisodeStats, episode_stats, playback_seed

_USUAL_EPISODES, _MOST_EPISODES, _MOST_STUDIES = 200, 10_000, 50

Study = tuple[Path, Record]


class _Agent(NamedTuple):
    """It plays in the environment of `spec`, with the user's classes as `folder` has them."""

    name: str
    spec: Spec
    folder: Path | None
    setup: Setup
    candidate: Candidate
    saved: Path | None
    settings: str = ""
    model: str | None = None


def compare(
    words: list[str], out: Path | None, models: bool, episodes: int | None, config_dir: str | None
) -> None:
    if episodes is not None and not models:
        raise BadInput("--episodes belongs to llmrl compare --models.\nAdd --models.")
    files, folders, overrides = split_words(words)
    if files and not models:
        raise BadInput(f"{files[0]} is a file, and no study.\nTo play a model, add --models.")
    if not files:
        folders = folders_only(words, "compare")
    if folders and (overrides or config_dir):
        raise BadInput(
            "The studies set the environment and the rewards.\n"
            "Leave out the settings and --config-dir, or give only model files."
        )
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
            refuse_unplayable(record.spec)
        episodes = _USUAL_EPISODES if episodes is None else episodes
        check_range("--episodes", episodes, 1, _MOST_EPISODES)
        if not can_write_in(out):
            raise BadInput(f"Cannot write to {out}.\nChoose another folder with --out.")
        agents = _of_studies(_comparable(studies)) if studies else []
        if agents:
            agents += [_of_file(file, agents[0].spec, agents[0].folder) for file in files]
        else:
            specs = file_specs(len(files), overrides, config_dir)
            agents = [_of_file(file, spec, None) for file, spec in zip(files, specs, strict=True)]
        _compare_models(agents, out, episodes)
    else:
        comparison.compare(studies, out)


def _compare_models(agents: Sequence[_Agent], out: Path, episodes: int) -> None:
    entries, rewards = [], list[Section]()
    for agent in agents:
        with _code_of(agent.folder, agent.spec):
            own = Parts.of(agent.setup, agent.candidate).rewards_key.section
            played = _play(agent, episodes)
        if own not in rewards:
            rewards.append(own)
        number = rewards.index(own) + 1
        entries.append(Entry(agent.name, agent.settings, agent.model, number, played))
    agents_report(entries).publish(out)


def _code_of(folder: Path | None, spec: Spec) -> AbstractContextManager[None]:
    return code_of(folder, spec) if folder else nullcontext()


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
        elif record.was_steered:
            say(f"The user steered {short(folder)}, so its best may not be its proposer's work.")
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


def _of_studies(studies: Sequence[Study]) -> list[_Agent]:
    """Each study's baseline and winner."""
    common = os.path.commonpath([folder.parent for folder, _ in studies])
    records, agents = [record for _, record in studies], []
    for (folder, record), settings in zip(studies, captions(records), strict=True):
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
            name = f"{folder.relative_to(common)} {side}"
            model = spec.model if side == "best" else None
            agents.append(_Agent(name, spec, folder, spec.setup, candidate, saved, settings, model))
    if any(record.cycles and record.incumbent == record.spec.baseline for record in records):
        say("A study that kept no change has only its baseline.")
    return agents


def _of_file(file: Path, spec: Spec, folder: Path | None) -> _Agent:
    with _code_of(folder, spec):
        return _Agent(str(file), spec, folder, *with_model(spec, file), file)


def _play(agent: _Agent, episodes: int) -> list[EpisodeStats]:
    name, setup = agent.name, agent.setup
    again = trains(setup) and not agent.saved
    first = f"training again for {count(*setup.training.length)}, then " if again else ""
    say(f"{name}: {first}playing {count(episodes, 'episode')}.")
    try:
        seed = playback_seed(agent.spec)
        return list(episode_stats(setup, agent.candidate, seed, episodes, agent.saved))
    except TrialError as error:
        raise BadInput(f"{name} failed: {error}\nCompare the others without it.") from None
