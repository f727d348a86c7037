"""`llmrl watch` plays a policy of a study, finished or not, and only reads the study's files.

Each tile shows an episode and its return so far. Space plays new episodes, and Esc or q closes the
window. A tile turns green if the episode succeeded and red if not. Success is the `goal` signal, or
else reaching the `reward_threshold` in Gymnasium's registry. With neither, it turns grey.

It plays the last accepted variant, or in an unfinished policy search the best seen. `--iteration`
plays the variant that did best in that cycle. The episodes are the same each time, and are none of
those of the search or the final test. There may be 100 at once, or 10,000 with `--stats`, and a GIF
has about 150 frames at most.

A deep agent's winner and baseline are saved. Any other agent is first trained again, on one fixed
seed. Either way, you see one sample of the agents that the study's score averages.

MuJoCo draws with OpenGL. On Linux, llmrl tries EGL, OSMesa and GLFW in turn, unless `MUJOCO_GL`
names one. On Debian or Ubuntu, `apt install libosmesa6` is enough, with no graphics card.
"""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, stdev

from llmrl.cli.arguments import can_write_in, refuse_unplayable
from llmrl.core.candidates import Candidate
from llmrl.core.errors import BadInput, check_range
from llmrl.core.record import Record
from llmrl.core.text import count, printable, shorten
from llmrl.driver.preset_driver import driver_of
from llmrl.driver.user_code import code_of
from llmrl.envs.interface import MAX_STEP_LIMIT
from llmrl.report.commands import command, short
from llmrl.report.viewer.episodes import VERDICTS, amount
from llmrl.report.viewer.graphics import graphics, has_screen
from llmrl.report.viewer.playing import Viewing, batches, present, title_of
from llmrl.runtime.components import trains
from llmrl.search.exports import saved_agent
from llmrl.search.folder import SWEEP_FILE, lone_study, read_study
from llmrl.trainers.playback import Episode

_MOST_TILES, _MOST_EPISODES, _MOST_FPS = 100, 10_000, 1_000


def watch(
    folder: Path,
    iteration: int | None,
    envs: int | None,
    steps: int | None,
    fps: float | None,
    gif: Path | None,
    stats: bool,
) -> None:
    viewing = Viewing(Viewing.envs if envs is None else envs, steps, fps, gif)
    _check_flags(viewing, stats)
    folder = lone_study(folder)
    if (folder / SWEEP_FILE).exists():
        raise BadInput(f"{folder} holds several studies.\nGive the folder of one of them.")
    record = read_study(folder)
    if driver := driver_of(record.spec):
        raise BadInput(
            f"Here {driver.subject}, which leaves no policy to play.\n"
            f"See what it did with llmrl {driver.viewer}."
        )
    refuse_unplayable(record.spec)
    with code_of(folder, record.spec):
        _watch(folder, record, iteration, viewing, stats)


def _check_flags(viewing: Viewing, stats: bool) -> None:
    check_range("--envs", viewing.envs, 1, _MOST_EPISODES if stats else _MOST_TILES)
    check_range("--steps", viewing.steps, 1, MAX_STEP_LIMIT)
    check_range("--fps", viewing.fps, 0.1, _MOST_FPS)
    if (gif := viewing.gif) is None:
        return
    if stats:
        raise BadInput("--stats draws nothing, and --gif draws.\nKeep one of them.")
    if gif.suffix.lower() != ".gif" or gif.is_dir():
        raise BadInput(f"--gif {gif} is not a GIF's name.\nGive one such as policy.gif.")
    if not can_write_in(gif.absolute().parent):
        raise BadInput(f"--gif {gif} cannot be written.\nChoose another folder.")


def _watch(
    folder: Path, record: Record, iteration: int | None, viewing: Viewing, stats: bool
) -> None:
    spec, (candidate, name) = record.spec, _chosen(record, iteration)
    title = title_of(spec, name)
    print(f"{title} (candidate {candidate.id})", flush=True)
    saved = saved_agent(folder, record, candidate)
    if trains(spec.setup) and not saved:
        print(f"Training it again, for {count(*spec.setup.training.length)}.", flush=True)
    with graphics(), batches(spec, candidate, viewing, saved) as batch:

        def reported() -> list[Episode]:
            played = batch()
            print(_statistics(played), flush=True)
            return played

        if stats:
            reported()
        elif viewing.gif:
            present(spec, title, viewing, reported)
            print(f"Saved {printable(short(viewing.gif))}")
        elif has_screen():
            present(spec, title, viewing, reported)
        else:
            reported()
            given = {"iteration": iteration, "steps": viewing.steps, "fps": viewing.fps}
            given["envs"] = None if viewing.envs == Viewing.envs else viewing.envs
            flags = [f"--{flag}={value}" for flag, value in given.items() if value is not None]
            again = command("watch", short(folder), *flags, "--gif", "policy.gif")
            print(f"There is no screen to open a window on. To save an animation: {again}")


def _chosen(record: Record, iteration: int | None) -> tuple[Candidate, str]:
    """Of an iteration's variants: its nominee, or else the one that screened best."""
    if iteration is None:
        return _best(record)
    check_range("--iteration", iteration, 0, len(record.cycles))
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
    """A gate may confirm so seldom that, while it runs, its incumbent is out of date."""
    for state in () if record.finished else record.states:
        if seen := state.best_seen(record):
            return seen[1], f"the best seen so far, iteration {seen[0]}"
    if record.incumbent == record.spec.baseline:
        return record.incumbent, "the baseline"
    return record.incumbent, "the best" if record.finished else "the best so far"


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
