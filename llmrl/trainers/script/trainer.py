"""The script engine: a trial is a user's command, run in a folder of its own."""

import os
import re
import shlex
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from llmrl.core.errors import Cancelled, FailureKind, TrialError
from llmrl.core.text import shorten
from llmrl.core.trials import Outcome, Setup, Trial
from llmrl.execution.commands import STDERR, STDOUT, Command, Status, variables_in
from llmrl.execution.confinement import confined, guard_variables
from llmrl.execution.faults import check_signal
from llmrl.execution.inventory import Sources
from llmrl.execution.snapshot import Snapshot
from llmrl.execution.trial_folders import EVALUATION, WORKSPACE, files_in, next_try
from llmrl.execution.workspace import Workspace
from llmrl.keys.masked_files import mask_files
from llmrl.keys.redaction import redact
from llmrl.runtime.components import build
from llmrl.trainers.report import Report
from llmrl.trainers.script.command import fill, filled
from llmrl.trainers.script.confined_failures import explained
from llmrl.trainers.script.curve import curve_source, not_the_trainings
from llmrl.trainers.script.follower import Follower
from llmrl.trainers.script.log_text import tail
from llmrl.trainers.script.logged import other_series
from llmrl.trainers.script.option import Script
from llmrl.trainers.script.results import curve_so_far, outcome, sliced

_ZOO_FILE, _COMMAND = "hyperparams.yml", "command.txt"
_SHOWN = {STDOUT: 600, STDERR: 2400}  # characters
_MISSING = re.compile(r"No such file|not found|does not exist|FileNotFound", re.IGNORECASE)
_LISTED = 8  # files


def run(
    setup: Setup, script: Script, trial: Trial, seeds: tuple[int, int], report: Report
) -> Outcome:
    """`seeds` are the training's and the evaluation's. Outside a study, it has its own snapshot."""
    with ExitStack() as stack:
        snapshot = Snapshot.read(trial.study) if trial.study else None
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="llmrl-")))
        if not snapshot:
            code, words = tuple(map(Path, script.references)), tuple(script.arguments)
            words += tuple(f"{name}={value}" for name, value in script.settings.items())
            sources = Sources(Path(script.project), code, words, (script.results,), script.pythons)
            snapshot = Snapshot.take(sources, scratch)
        snapshot.remember_keys()
        scorer = script, snapshot
        if trial.evaluator and (theirs := Snapshot.read(trial.evaluator.study)):
            other: Script = build(trial.evaluator.agent)
            # Its knobs may say how to load the model.
            settings = {**other.settings, **script.settings}
            scorer = replace(other, settings=settings, zoo=script.zoo), theirs
            script = replace(script, evaluate=other.evaluate)
        folder = next_try(trial.folder or scratch / "trial")
        place = "/".join(folder.parts[-3:]) if trial.folder else ""
        edits, foreign = setup.edited_files(trial.candidate), not_the_trainings(script, folder)
        try:
            found = _run_in(folder, place, setup, script, snapshot, scorer, edits, seeds, report)
        except Cancelled:
            source = curve_source(script, foreign, folder) if report.live else None
            raise Cancelled(other_series(source, folder) if report.live else None) from None
        source = curve_source(script, foreign, folder)
        if source and (script.evaluate or script.named_curve):
            points = curve_so_far(source, folder, foreign)
            found = replace(found, curve=sliced([value for _, value in points]))
        return replace(found, logged=other_series(source, folder))


def end_of_output(folder: Path) -> str:
    texts = (tail(folder / name, size).strip() for name, size in _SHOWN.items())
    return "\n".join(filter(None, texts))


def _run_in(
    folder: Path,
    place: str,
    setup: Setup,
    script: Script,
    snapshot: Snapshot,
    scorer: tuple[Script, Snapshot],
    edits: Mapping[str, str],
    seeds: tuple[int, int],
    report: Report,
) -> Outcome:
    """`scorer` has the evaluation's settings and files."""
    values = {"python": sys.executable, "steps": setup.training.steps, **scorer[0].settings}
    values["zoo"] = folder / _ZOO_FILE
    if script.zoo:
        (folder / _ZOO_FILE).write_text(script.hyperparameters(), "utf-8")
    stages = [("The script", script.command, folder, script, snapshot)]
    if script.evaluate:
        stages.append(("The evaluation", script.evaluate, folder / EVALUATION, *scorer))
    deadline, own, copies = time.monotonic() + setup.limits.seconds, folder, []
    try:
        with ExitStack() as stack:
            stack.callback(mask_files, folder)
            for (name, words, own, settings, files), seed in zip(stages, seeds, strict=False):
                workspace = Workspace(files, own / WORKSPACE)
                copies.append(workspace)
                # Nothing that edited code wrote may pass for the evaluation's.
                stack.callback(workspace.empty_into, own, (EVALUATION, WORKSPACE) * bool(edits))
                workspace.fill((edits if own == folder else {}) if edits else None)
                values |= {"project": workspace.project, "seed": seed}
                apart = workspace.output if edits else own
                values["dir"] = workspace.project if script.workdir == "trial" else apart
                follower = Follower(script, workspace, report, reads=report.live and own == folder)
                seconds = deadline - time.monotonic()
                command = _command(settings, words, values, workspace, seconds)
                with closing(follower):
                    status = _execute(setup, command, workspace, copies[0], follower.poll)
                _check_status(name, status, setup.limits.seconds, snapshot.differs_from(edits))
                workspace.strip()  # or an old model could pass for the one just trained
                values.setdefault("trained", values["dir"])
        return outcome(setup, scorer[0], own)
    except TrialError as error:
        where = f" See {place}." if place else ""
        said = end_of_output(own)
        if edits and "ended with status" in str(error):
            error = explained(error, said, own != folder, snapshot.differs_from(edits))
        if own != folder and (trained := f"{values['trained']}/") != f"{folder}/":
            said = said.replace(trained, "{trained}/")
        if own != folder and _MISSING.search(said[-500:]):
            said += f"\nThe training saved, in {{trained}}: {_saved_in(folder)}."
        if own != folder and scorer[1] is not snapshot:
            where += " That is A's evaluation. If B's model needs B's, add --own-evaluation."
        text = f"{said}\n{error}{where}".strip()
        for copy in copies:
            text = copy.with_relative_paths(text)
        text = re.sub(rf"{re.escape(str(folder))}(/{EVALUATION})?/{WORKSPACE}/\S*/", "", text)
        text = text.replace(str(folder), "{dir}").replace(f"{script.project}/", "")
        raise TrialError(error.kind, text) from None


def _saved_in(folder: Path) -> str:
    paths = sorted(path.relative_to(folder) for path, _ in files_in(folder))
    ours = (EVALUATION, WORKSPACE, STDOUT, STDERR, _COMMAND, _ZOO_FILE)
    names = [shorten(str(path), 80) for path in paths if path.parts[0] not in ours]
    return ", ".join(names[:_LISTED]) + ", ..." * (len(names) > _LISTED) or "nothing"


def _command(
    script: Script,
    words: Sequence[str],
    values: Mapping[str, object],
    workspace: Workspace,
    seconds: float,
) -> Command:
    """It is also saved in the trial's folder."""
    folder = workspace.root.parent
    fill_in = partial(filled, words, inactive=script.inactive)
    command = [workspace.locate_argument(word) for word in fill_in(values)]
    # As it could be typed in the project's folder, since the working copy does not last.
    lasting = {"dir": folder, "project": script.project, "trained": folder.parent}
    typed = fill_in({**values, **lasting}, keys=False)
    (folder / _COMMAND).write_text(redact(shlex.join(typed)) + "\n", "utf-8")
    return Command(command, _variables(script, values, workspace), workspace.project, seconds)


def _execute(
    setup: Setup,
    command: Command,
    workspace: Workspace,
    training: Workspace,
    meanwhile: Callable[[], float],
) -> Status:
    """The evaluation is confined too, as it loads what edited code has saved."""
    folder = workspace.root.parent
    if not setup.edit:
        return command.run(folder, meanwhile)
    reads = [*training.root.parent.glob(_ZOO_FILE)]
    if workspace is not training:
        reads += [path for path in training.writable if path.exists()]
        guard = guard_variables(command.variables, workspace, training)
        command = replace(command, variables={**command.variables, **guard})
    with confined(command, workspace, setup, reads) as (command, check_disk):
        return command.run(folder, lambda: min(meanwhile(), check_disk()))


def _variables(
    script: Script, values: Mapping[str, object], workspace: Workspace
) -> dict[str, str]:
    kept = variables_in(workspace, script.pass_keys)
    unset = {f"{{{name}}}" for name in values if values[name] is None or name in script.inactive}
    own = {name: fill(text, values) for name, text in script.variables.items() if text not in unset}
    if "PYTHONPATH" in own:  # the copies of the user's packages must still be found
        parts = map(workspace.locate, own.pop("PYTHONPATH").split(os.pathsep))
        kept["PYTHONPATH"] = os.pathsep.join([*parts, kept["PYTHONPATH"]])
    return kept | {name: workspace.locate(value) for name, value in own.items()}


def _check_status(name: str, status: Status, limit: float, edited: bool) -> None:
    check_signal("the script", status, edited)
    kind: FailureKind
    if status == "timeout":
        kind, what = "timeout", f"ran past limits.seconds={limit:g}"
    elif isinstance(status, str):
        kind, what = "exit", f"could not start: {status}"
    elif status < 0:
        kind, what = "crash", f"crashed: {signal.strsignal(-status)}"
    elif status:
        kind, what = "exit", f"ended with status {status}"
    else:
        return
    raise TrialError(kind, f"{name} {what}.")
