"""`llmrl report`: gathering what the page shows. The studies' files are only read."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from llmrl import __version__
from llmrl.cli.arguments import can_write_in, folders_only, read_studies
from llmrl.config.options import described
from llmrl.core.budget import Spent
from llmrl.core.candidates import Candidate
from llmrl.core.errors import BadInput
from llmrl.core.record import Record
from llmrl.core.text import duration
from llmrl.driver.preset_driver import Driver, driver_of
from llmrl.driver.user_code import code_of
from llmrl.execution.trial_folders import EVALUATION
from llmrl.llm.interface import Call
from llmrl.llm.tape import read_calls
from llmrl.report.arms import captions, env_name
from llmrl.report.commands import command, repeat_command, short
from llmrl.report.comparison import arms_report
from llmrl.report.console.printing import say
from llmrl.report.console.terminal import Terminal
from llmrl.report.formatting import spending
from llmrl.report.html.attachments import attachments, evaluation_code, project_folder
from llmrl.report.html.instructions import Step, anywhere, lacking, portable, steps
from llmrl.report.html.page import MARK, Chapter, Overview, Picture, page
from llmrl.report.html.timeline import shown_cycles
from llmrl.report.plots import curve_panels, policy_panels, save_panel
from llmrl.report.ranking import rank
from llmrl.report.viewer.playing import save_animation
from llmrl.report.views import Views
from llmrl.runtime.loading import where_it_failed
from llmrl.search.exports import model_file, saved_agent, tested_folder
from llmrl.storage.files import write_text
from llmrl.trainers.script.trainer import end_of_output

Study = tuple[Path, Record]

_MOST_STUDIES = 200
_FEW = 4  # studies, whose agents are played and whose recorded replies go in the page
_LONGEST_TRAINING = 30.0  # seconds, for an agent that must be trained again to be shown

_SEVERAL = (
    "This is a report by llmrl, a tool that tries to improve a reinforcement-learning setup. A "
    "study tries variants of that setup, and tests the best on held-out seeds. Studies that differ "
    "only in their seed share a row below. IQM is their interquartile mean, and P(improvement) is "
    "how often a study of the first proposer beat one of the second."
)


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
            chapters, overview = list[Chapter](), _preset_overview(driver, studies, scratch)
        else:
            chapters = _chapters(studies, path, scratch, terminal)
            overview = _comparison_overview(studies, scratch)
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


def _chapters(
    studies: Sequence[Study], path: Path, scratch: Path, terminal: Terminal
) -> list[Chapter]:
    names = captions([record for _, record in studies]) if len(studies) > 1 else [""]
    chapters, few = list[Chapter](), len(studies) <= _FEW
    for (folder, record), caption in zip(studies, names, strict=True):
        terminal.progress("drawing", len(chapters), len(studies))
        files, project = attachments(folder, record, few), project_folder(folder, record.spec)
        shown, texts = _agent(folder, record, scratch, few)
        chapters.append(
            Chapter(
                name=f"{short(folder)} ({caption})" if caption else short(folder),
                record=record,
                calls=_calls(folder, record),
                steps=steps(folder, record, files, project, path.name),
                files=files,
                needs=lacking(record.spec, files, project),
                options={group: described(group, o) for group, o in record.spec.choices.items()},
                evaluation=evaluation_code(folder, record.spec),
                curves=_curves(record, scratch / "curves.png"),
                shown=shown,
                texts=texts,
            )
        )
    return chapters


def _calls(folder: Path, record: Record) -> dict[int, list[Call]]:
    calls: dict[int, list[Call]] = {}
    wanted = {len(record.cycles) + 1, *(cycle.number for cycle in shown_cycles(record))}
    for call in read_calls(folder):
        if call.cycle in wanted:
            calls.setdefault(call.cycle, []).append(call)
    return calls


def _curves(record: Record, path: Path) -> list[Picture]:
    if any(views.save_curves(record, path) for views in Views.all(record.spec.setup)):
        return [Picture.of(path, "Each variant's result during the search, and the best so far.")]
    return [Picture.of(save_panel(panel, path), panel.caption) for panel in curve_panels(record)]


def _agent(
    folder: Path, record: Record, scratch: Path, animate: bool
) -> tuple[list[Picture], dict[str, str]]:
    if policies := policy_panels(record):
        caption = f"The action taken in each cell. {policies[0].caption}"
        return [Picture.of(save_panel(p, scratch / "policy.png"), caption) for p in policies], {}
    if record.spec.sides or not record.test:  # each side's trials and code are in its own folder
        return [], {}
    if record.spec.setup.is_script:
        return [], _outputs(folder, record)
    return _animations(folder, record, scratch, animate)


def _sides(record: Record) -> dict[str, Candidate]:
    best = (
        {"the best variant": record.incumbent} if record.incumbent != record.spec.baseline else {}
    )
    return {"the baseline": record.spec.baseline, **best}


def _outputs(folder: Path, record: Record) -> dict[str, str]:
    spec, texts = record.spec, {}
    for side, candidate in _sides(record).items():
        own = tested_folder(folder, record, candidate)
        if own.is_dir():
            said = end_of_output(own / EVALUATION if spec.setup.agent["evaluate"] else own)
            place = own.relative_to(folder.absolute())
            heading = f"The end of {side}'s output on one held-out seed ({place})"
            texts[heading] = said or "(none)"
    return texts


def _animations(
    folder: Path, record: Record, scratch: Path, wanted: bool
) -> tuple[list[Picture], dict[str, str]]:
    """Pictures, or else why there are none and the command that plays the agent."""
    sides, watch = _sides(record), command("watch", short(folder))
    slow = record.trial_seconds / max(record.spent.trials, 1) > _LONGEST_TRAINING
    if not wanted or (slow and not all(model_file(folder, c).exists() for c in sides.values())):
        return [], {
            "It is not played here, to keep the report quick. Its owner can see it with": watch
        }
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
        caption = f"One episode of {side}, on a further seed."
        pictures.append(Picture.of(gif, caption))
    return pictures, {}


def _comparison_overview(studies: Sequence[Study], scratch: Path) -> Overview:
    ranked, left_out = rank(studies)
    comparisons = [each for each in ranked if sum(len(arm.scores) for arm in each.arms) > 1]
    arms = arms_report(comparisons, left_out)
    return Overview(arms, _SEVERAL, [Picture.of(*drawn) for drawn in arms.draw(scratch).items()])


def _preset_overview(driver: Driver, studies: Sequence[Study], scratch: Path) -> Overview:
    """For studies that have no chapters of their own."""
    report, records = driver.report(studies), [record for _, record in studies]
    drawn = [Picture.of(*each) for each in report.draw(scratch).items() if each[0].suffix == ".png"]
    models = ", ".join(dict.fromkeys(record.spec.model or "none" for record in records))
    question = [("Models", models), *{env_name(r): r.spec.task for r in records}.items()]
    spent = spending(sum((record.spent for record in records), Spent()), "run")
    cost = [("Spent", spent), ("Time", duration(max(record.seconds for record in records)))]
    again = []
    for folder, record in studies:
        spec, project = record.spec, project_folder(folder, record.spec)
        needs = "".join(f" It needs {need}." for need in lacking(spec, (), project))
        purpose = f"{spec.model} in {env_name(record)}.{needs}"
        again.append(Step(purpose, anywhere(repeat_command(portable(spec, project)))))
    return Overview(report, driver.about, drawn, driver.title, question, cost, again)
