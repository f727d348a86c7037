"""`llmrl report`: gathering what the page shows. The studies' files are only read."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from llmrl import __version__
from llmrl.cli.arguments import can_write_in, folders_only, read_studies
from llmrl.core.budget import Spent
from llmrl.core.candidates import Candidate
from llmrl.core.errors import BadInput
from llmrl.core.record import Record
from llmrl.core.seeds import Seeds
from llmrl.core.text import count
from llmrl.driver.preset_driver import driver_of
from llmrl.driver.user_code import code_of
from llmrl.execution.trial_folders import EVALUATION, last_try
from llmrl.llm.interface import Call
from llmrl.llm.tape import read_calls
from llmrl.report.arms import captions
from llmrl.report.commands import command, repeat_command, resume_command, short
from llmrl.report.comparison import Report, arms_report
from llmrl.report.console.printing import say
from llmrl.report.console.terminal import Terminal
from llmrl.report.formatting import spending
from llmrl.report.html.page import MARK, Chapter, Overview, Picture, page, told_cycles
from llmrl.report.plots import save_plots
from llmrl.report.ranking import rank
from llmrl.report.viewer.playing import save_animation
from llmrl.report.views import Views
from llmrl.runtime.loading import where_it_failed
from llmrl.search.exports import model_file, saved_agent, trial_folder
from llmrl.storage.files import write_text
from llmrl.trainers.script.trainer import end_of_output

Study = tuple[Path, Record]

_MOST_STUDIES = 200
_MOST_ANIMATED = 4  # studies
_LONGEST_TRAINING = 30.0  # seconds, for an agent that must be trained again to be shown


def report(words: list[str], out: Path | None) -> None:
    """`out` is the file, or a folder for report.html."""
    folders = folders_only(words, "report")
    studies, out = read_studies(folders), out or (folders[0] if len(folders) == 1 else Path())
    path = out if out.suffix.lower() in (".html", ".htm") else out / "report.html"
    _check(studies, path)
    with Terminal() as terminal, tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        if driver := driver_of(studies[0][1].spec):
            terminal.progress("drawing")
            chapters, overview = (
                list[Chapter](),
                _whole(driver.title, driver.report(studies), studies, scratch),
            )
        else:
            chapters, overview = _chapters(studies, scratch, terminal), _arms(studies, scratch)
    write_text(path, page(chapters, overview, __version__))
    say(f"Wrote {short(path)} ({path.stat().st_size / 1e6:.1f} MB)")


def _check(studies: Sequence[Study], path: Path) -> None:
    if len(studies) > _MOST_STUDIES:
        raise BadInput(
            f"A report takes up to {_MOST_STUDIES} studies, and there are {len(studies):,}.\n"
            "Give fewer folders, or use llmrl compare."
        )
    drivers = [driver for _, record in studies if (driver := driver_of(record.spec))]
    if 0 < len(drivers) < len(studies):
        raise BadInput(f"In some of these studies {drivers[0].subject}.\nReport on those apart.")
    if path.is_dir() or not can_write_in(path.absolute().parent):
        raise BadInput(f"{path} cannot be written.\nChoose another file with --out.")
    if path.exists():
        with path.open(encoding="utf-8", errors="replace") as file:
            if MARK not in file.read(1000):
                raise BadInput(f"{path} is not an earlier report.\nChoose another file with --out.")


def _chapters(studies: Sequence[Study], scratch: Path, terminal: Terminal) -> list[Chapter]:
    names = captions([record for _, record in studies]) if len(studies) > 1 else [""]
    chapters, animate = list[Chapter](), len(studies) <= _MOST_ANIMATED
    for (folder, record), caption in zip(studies, names, strict=True):
        terminal.progress("drawing", len(chapters), len(studies))
        title = f"{short(folder)} ({caption})" if caption else short(folder)
        chapters.append(_chapter(title, folder, record, scratch, animate))
    return chapters


def _chapter(name: str, folder: Path, record: Record, scratch: Path, animate: bool) -> Chapter:
    spec, calls = record.spec, dict[int, list[Call]]()
    wanted = {len(record.cycles) + 1, *(cycle.number for cycle in told_cycles(record))}
    for call in read_calls(folder):
        if call.cycle in wanted:
            calls.setdefault(call.cycle, []).append(call)
    drawn = {path.stem: path for path in save_plots(record, scratch)}
    for views in Views.all(spec.setup):
        if views.save_curves(record, scratch / "curves.png"):
            drawn["curves"] = scratch / "curves.png"
    curves = [Picture.of(drawn["curves"], "Training and the search.")] if "curves" in drawn else []
    shown, texts = [], {}
    if "policy" in drawn:
        shown = [Picture.of(drawn["policy"], "The action that each policy takes in each cell.")]
    elif spec.sides:  # whose trials and code are in each side's own folder
        pass
    elif record.test and spec.setup.is_script:
        texts = _outputs(folder, record)
    elif record.test:
        shown, texts = _animations(folder, record, scratch, animate)
    return Chapter(name, record, calls, _commands(folder, record), curves, shown, texts)


def _sides(record: Record) -> dict[str, Candidate]:
    best = {"the best": record.incumbent} if record.incumbent != record.spec.baseline else {}
    return {"the baseline": record.spec.baseline, **best}


def _outputs(folder: Path, record: Record) -> dict[str, str]:
    spec, texts = record.spec, {}
    seed = Seeds(spec.seed, spec.lineage).draw("test", len(record.tests) - 1, 1)[0]
    for side, candidate in _sides(record).items():
        own = last_try(trial_folder(folder, candidate, seed))
        if own.is_dir():
            said = end_of_output(own / EVALUATION if spec.setup.agent["evaluate"] else own)
            place = own.relative_to(folder.absolute())
            heading = f"How {side}'s output ends on the first sealed seed, in {place}:"
            texts[heading] = said or "(none)"
    return texts


def _animations(
    folder: Path, record: Record, scratch: Path, wanted: bool
) -> tuple[list[Picture], dict[str, str]]:
    """Pictures, or else why there are none and the command that plays the agent."""
    sides, watch = _sides(record), command("watch", short(folder))
    slow = record.trial_seconds / max(record.spent.trials, 1) > _LONGEST_TRAINING
    if not wanted or (slow and not all(model_file(folder, c).exists() for c in sides.values())):
        return [], {"It is not played here, to keep the report quick. To see it:": watch}
    pictures, gif = [], scratch / "agent.gif"
    for side, candidate in sides.items():
        try:
            with code_of(folder, record.spec):
                saved = saved_agent(folder, record, candidate)
                drawn = save_animation(record.spec, candidate, saved, side, gif)
        except Exception as error:  # the rest of the report needs nothing but the study's files
            return [], {"It could not be played here:": where_it_failed(error)}
        if not drawn:
            why = "The environment draws no picture. To see its episodes' rewards:"
            return [], {why: f"{watch} --stats"}
        caption = f"One episode of {side}, on a seed that is not the test's."
        pictures.append(Picture.of(gif, caption))
    return pictures, {}


def _commands(folder: Path, record: Record) -> dict[str, str]:
    spec = record.spec
    commands = {} if record.finished else {"It is not finished. To go on:": resume_command(folder)}
    raised = [
        f"budget.{name}={'null' if cap is None else cap}"
        for name, cap in vars(record.budget).items()
        if cap != getattr(spec.budget, name)
    ]
    again = "From the folder in which it was run. Another seed=N gives an independent study:"
    commands[again] = repeat_command(spec)
    if record.spent.llm_calls and spec.choices.get("llm") != "replay":
        replayed = "The same with the recorded replies, which needs no model:"
        commands[replayed] = repeat_command(spec, folder)
    if raised:
        commands["Its caps were raised later, with:"] = command("resume", "DIR", *raised)
    return commands


def _arms(studies: Sequence[Study], scratch: Path) -> Overview:
    ranked, left_out = rank(studies)
    comparisons = [each for each in ranked if sum(len(arm.scores) for arm in each.arms) > 1]
    arms = arms_report(comparisons, left_out)
    return Overview(arms, [Picture.of(*drawn) for drawn in arms.draw(scratch).items()])


def _whole(title: str, report: Report, studies: Sequence[Study], scratch: Path) -> Overview:
    """For studies that have no chapters of their own."""
    spent = spending(sum((record.spent for _, record in studies), Spent()), "run")
    drawn = [Picture.of(*each) for each in report.draw(scratch).items() if each[0].suffix == ".png"]
    again = "\n".join(repeat_command(record.spec) for _, record in studies)
    commands = {f"To repeat its {count(len(studies), 'cell')}:": again}
    return Overview(
        replace(report, notes=[*report.notes, f"Spent: {spent}."]), drawn, title, commands
    )
