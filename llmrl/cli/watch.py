"""`llmrl watch`, and the same viewer for a study that asks a person about its policy."""

import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev

from llmrl.cli.flags import can_write_in, within
from llmrl.config.script_settings import refuse_script
from llmrl.core.candidates import Candidate
from llmrl.core.errors import BadInput
from llmrl.core.record import Record
from llmrl.core.spec import Spec
from llmrl.core.text import count, printable, shorten
from llmrl.driver.user_code import code_of
from llmrl.envs.interface import MAX_STEP_LIMIT
from llmrl.presets.online_shaping.schedule import saved_agent
from llmrl.report.commands import command, short
from llmrl.report.viewer.episodes import VERDICTS, Stage, amount, save_gif
from llmrl.report.viewer.graphics import NoPicture, graphics, has_screen, picture_of
from llmrl.runtime.components import trains
from llmrl.search.folder import SWEEP_FILE, read_study
from llmrl.trainers.playback import Episode, playback_seed, player, world_of

_MOST_TILES, _MOST_EPISODES, _MOST_FPS = 100, 10_000, 1_000

Batch = Callable[[], list[Episode]]


@dataclass(frozen=True)
class Viewing:
    """The options of `llmrl watch`. None takes the study's best, or the environment's own."""

    iteration: int | None = None
    envs: int = 10
    steps: int | None = None
    fps: float | None = None
    gif: Path | None = None
    stats: bool = False

    def __post_init__(self) -> None:
        within("--envs", self.envs, 1, _MOST_EPISODES if self.stats else _MOST_TILES)
        within("--steps", self.steps, 1, MAX_STEP_LIMIT)
        within("--fps", self.fps, 0.1, _MOST_FPS)
        if self.gif is None:
            return
        if self.stats:
            raise BadInput("--stats draws nothing, and --gif draws.\nKeep one of them.")
        if self.gif.suffix.lower() != ".gif" or self.gif.is_dir():
            raise BadInput(f"--gif {self.gif} is not a GIF's name.\nGive one such as policy.gif.")
        if not can_write_in(self.gif.absolute().parent):
            raise BadInput(f"--gif {self.gif} cannot be written.\nChoose another folder.")


def watch(folder: Path, viewing: Viewing) -> None:
    """Play a policy of a study, finished or not. The study's files are only read."""
    if (folder / SWEEP_FILE).exists():
        raise BadInput(f"{folder} is a sweep.\nGive the folder of one of the studies inside it.")
    record = read_study(folder)
    if record.spec.play:
        raise BadInput(
            "A model as the agent leaves no policy to play.\nSee what it did with llmrl analyze."
        )
    refuse_script(record.spec)
    with code_of(folder, record.spec):
        _watch(folder, record, viewing)


def _watch(folder: Path, record: Record, viewing: Viewing) -> None:
    spec, (candidate, name) = record.spec, _chosen(record, viewing.iteration)
    title = _title(spec, name)
    print(f"{title} (candidate {candidate.id})", flush=True)
    saved = saved_agent(folder, record, candidate)
    if trains(spec.setup) and not saved:
        print(f"Training it again, for {count(*spec.setup.training.length)}.", flush=True)
    with graphics(), _batches(spec, candidate, viewing, saved) as batch:

        def reported() -> list[Episode]:
            played = batch()
            print(_statistics(played), flush=True)
            return played

        if viewing.stats:
            reported()
        elif viewing.gif:
            _present(spec, title, viewing, reported)
            print(f"Saved {printable(short(viewing.gif))}")
        elif has_screen():
            _present(spec, title, viewing, reported)
        else:
            reported()
            given = {"iteration": viewing.iteration, "steps": viewing.steps, "fps": viewing.fps}
            given["envs"] = None if viewing.envs == Viewing.envs else viewing.envs
            flags = [f"--{flag}={value}" for flag, value in given.items() if value is not None]
            again = command("watch", short(folder), *flags, "--gif", "policy.gif")
            print(f"There is no screen to open a window on. To save an animation: {again}")


def show_policy(spec: Spec, candidate: Candidate, animation: Path) -> bool:
    """Show a window until it is closed (True), or with no screen save a GIF (False)."""
    with graphics():
        viewing = Viewing(gif=None if has_screen() else animation)
        with _batches(spec, candidate, viewing) as batch:
            _present(spec, _title(spec, "the best seen so far"), viewing, batch)
    return viewing.gif is None


def save_animation(
    folder: Path, record: Record, candidate: Candidate, name: str, viewing: Viewing
) -> bool:
    """What `llmrl watch --gif` makes, with nothing printed. False if there is no picture."""
    spec, saved = record.spec, saved_agent(folder, record, candidate)
    with graphics():
        with closing(world_of(spec.setup).make(render=True)) as env:
            env.reset(seed=0)
            try:
                picture_of(env)
            except NoPicture:
                return False
        with _batches(spec, candidate, viewing, saved) as batch:
            _present(spec, _title(spec, name), viewing, batch)
    return True


def _chosen(record: Record, iteration: int | None) -> tuple[Candidate, str]:
    """Of an iteration's variants: its nominee, or else the one that screened best."""
    if iteration is None:
        return _best(record)
    within("--iteration", iteration, 0, len(record.cycles))
    if iteration == 0:
        return record.spec.baseline, "the baseline"
    cycle, aim = record.cycles[iteration - 1], record.spec.objective
    screened = {
        index: aim.sign * entry.measurement.metrics[aim.metric]
        for index, entry in enumerate(cycle.verdict.variants)
        if entry.measurement
    }
    if not screened:
        raise BadInput(
            f"Iteration {iteration} has no policy that ran: {shorten(cycle.verdict.reason)}\n"
            "Choose another."
        )
    index = cycle.verdict.nominee
    index = max(screened, key=screened.__getitem__) if index is None else index
    return cycle.proposal.patches[index].candidate, f"iteration {iteration}"


def _best(record: Record) -> tuple[Candidate, str]:
    """A periodic gate confirms so seldom that, while it runs, its incumbent is out of date."""
    if record.leader and not record.finished:
        return record.best_seen[0], f"the best seen so far, iteration {record.leader[0]}"
    if record.incumbent == record.spec.baseline:
        return record.incumbent, "the baseline"
    return record.incumbent, "the best" if record.finished else "the best so far"


@contextmanager
def _batches(
    spec: Spec, candidate: Candidate, viewing: Viewing, saved: Path | None = None
) -> Iterator[Batch]:
    """A function that plays new episodes each time. None of them is the sealed test's."""
    numbers = itertools.count()
    world = world_of(spec.setup, viewing.steps)
    with player(spec.setup, candidate, playback_seed(spec), world, saved) as episode:
        yield lambda: [episode(next(numbers)) for _ in range(viewing.envs)]


def _present(spec: Spec, title: str, viewing: Viewing, batch: Batch) -> None:
    def notice(text: str) -> None:
        print(printable(text), file=sys.stderr)

    with closing(Stage(world_of(spec.setup, viewing.steps), title, notice)) as stage:
        stage.fps = viewing.fps or stage.fps
        stage.begin(batch())
        if viewing.gif:
            save_gif(stage, viewing.gif)
        else:
            from llmrl.report.viewer.window import show

            show(stage, batch)


def _title(spec: Spec, name: str) -> str:
    env = spec.choices.get("env")
    return shorten(f"{spec.setup.env.get('id') if env == 'gym' else env}, {name}", 80)


def _statistics(episodes: Sequence[Episode]) -> str:
    totals = [sum(episode.rewards) for episode in episodes]
    judged = episodes[0].success is not None
    lines = [f"episode {'reward':>12} {'steps':>7}{'  result' if judged else ''}"]
    for number, (episode, total) in enumerate(zip(episodes, totals, strict=True), 1):
        result = f"  {VERDICTS[episode.success]}" if judged else ""
        lines.append(f"{number:7} {amount(total):>12} {len(episode.rewards):7,}{result}")
    summary = f"mean reward {amount(fmean(totals))}"
    if len(totals) > 1:
        summary += f", standard deviation {amount(stdev(totals))}"
        summary += f", from {amount(min(totals))} to {amount(max(totals))}"
    if judged:
        summary += f"; {sum(bool(e.success) for e in episodes):,} of {len(episodes):,} succeeded"
    return "\n".join([*lines, summary] if len(episodes) <= _MOST_TILES else [summary])
