"""The script engine: a trial is a user's command, run in a folder of its own."""

import errno
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path

from llmrl.core.errors import Cancelled, FailureKind, TrialError
from llmrl.core.trials import Outcome, Setup, Trial
from llmrl.execution.interpreter import users_variables
from llmrl.execution.inventory import Sources
from llmrl.execution.output import OutputFile, save_until
from llmrl.execution.snapshot import Snapshot
from llmrl.execution.supervisor import OUTSIDE_SIGNALS
from llmrl.execution.trial_folders import EVALUATION, WORKSPACE, next_try
from llmrl.execution.workspace import Workspace
from llmrl.keys.masked_files import mask_files
from llmrl.keys.patterns import is_secret
from llmrl.keys.redaction import redact
from llmrl.trainers.report import Report
from llmrl.trainers.script.command import fill, filled
from llmrl.trainers.script.follower import Follower
from llmrl.trainers.script.log_text import tail
from llmrl.trainers.script.option import Script
from llmrl.trainers.script.printed import STDERR, STDOUT
from llmrl.trainers.script.results import outcome

_SHOWN = {STDOUT: 600, STDERR: 2400}  # characters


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
        folder = next_try(trial.folder or scratch / "trial")
        place = "/".join(folder.parts[-3:]) if trial.folder else ""
        return _run_in(folder, place, setup, script, snapshot, seeds, report)


def end_of_output(folder: Path) -> str:
    texts = (tail(folder / name, size).strip() for name, size in _SHOWN.items())
    return "\n".join(filter(None, texts))


def _run_in(
    folder: Path,
    place: str,
    setup: Setup,
    script: Script,
    snapshot: Snapshot,
    seeds: tuple[int, int],
    report: Report,
) -> Outcome:
    values = {"python": sys.executable, "steps": setup.training.steps, **script.settings}
    values["zoo"] = folder / "hyperparams.yml"
    if script.zoo:
        (folder / "hyperparams.yml").write_text(script.hyperparameters(), "utf-8")
    stages = [("The script", script.command, folder)]
    stages += [("The evaluation", script.evaluate, folder / EVALUATION)] if script.evaluate else []
    deadline, own, copies = time.monotonic() + setup.limits.seconds, folder, []
    try:
        with ExitStack() as stack:
            stack.callback(mask_files, folder)
            for (name, words, own), seed in zip(stages, seeds, strict=False):
                workspace = Workspace(snapshot, own / WORKSPACE)
                copies.append(workspace.project)
                stack.callback(workspace.empty_into, own)
                workspace.fill()
                values |= {"project": workspace.project, "seed": seed}
                values["dir"] = workspace.project if script.workdir == "trial" else own
                follower = Follower(script, workspace, report, reads=report.live and own == folder)
                seconds = deadline - time.monotonic()
                with closing(follower):
                    status = _execute(script, words, values, workspace, seconds, follower.poll)
                _check_status(name, status, setup.limits.seconds)
                workspace.strip()  # or an old model could pass for the one just trained
                values["trained"] = values["dir"]
        return outcome(setup, script, own)
    except TrialError as error:
        where = f" See {place}." if place else ""
        # The message may go into a prompt, which must not depend on where the study is.
        text = f"{end_of_output(own)}\n{error}{where}".strip()
        for copy in copies:
            text = text.replace(f"{copy}/", "").replace(str(copy), ".")
        text = re.sub(rf"{re.escape(str(folder))}(/{EVALUATION})?/{WORKSPACE}/\S*/", "", text)
        text = text.replace(str(folder), "{dir}").replace(f"{script.project}/", "")
        raise TrialError(error.kind, text) from None


def _execute(
    script: Script,
    words: Sequence[str],
    values: Mapping[str, object],
    workspace: Workspace,
    seconds: float,
    meanwhile: Callable[[], float],
) -> int | str:
    folder = workspace.root.parent
    fill_in = partial(filled, words, inactive=script.inactive)
    command = [workspace.locate_argument(word) for word in fill_in(values)]
    # As it could be typed in the project's folder, since the working copy does not last.
    typed = fill_in({**values, "dir": folder, "project": script.project}, keys=False)
    (folder / "command.txt").write_text(redact(shlex.join(typed)) + "\n", "utf-8")
    keeper = [sys.executable, "-P", "-m", "llmrl.execution.keeper"]
    with ExitStack() as stack:
        pipes, ends = {}, []
        for name in (STDOUT, STDERR):
            source, end = os.pipe()
            stack.callback(os.close, source)
            stack.callback(os.close, end)
            pipes[source] = stack.enter_context(closing(OutputFile(folder / name)))
            ends.append(end)
        orders = {
            "command": command,
            "variables": _variables(script, values, workspace),
            "cwd": str(workspace.project),
            "out": ends[0],
            "err": ends[1],
            "seconds": seconds,
        }
        process = subprocess.Popen(
            keeper,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
            pass_fds=ends,
        )
        assert process.stdin and process.stdout
        stack.callback(process.communicate)  # which closes its input, and so ends the script
        print(json.dumps(orders), file=process.stdin, flush=True)
        try:
            save_until(process.stdout, pipes, meanwhile)
        except Cancelled:
            with suppress(BrokenPipeError):  # the keeper ends the script at any further input
                os.write(process.stdin.fileno(), b"\n")
            save_until(process.stdout, pipes, lambda: 1.0)
            raise
        said = process.stdout.read()
    status: int | str = json.loads(said) if said else -signal.SIGTERM
    return status


def _variables(
    script: Script, values: Mapping[str, object], workspace: Workspace
) -> dict[str, str]:
    """The user's own, less their keys."""
    kept = {
        name: value
        for name, value in users_variables().items()
        if name in script.pass_keys or not is_secret(name, value)
    }
    users = kept.get("PYTHONPATH", "").split(os.pathsep)
    paths = [str(workspace.project), *workspace.python_path, *map(workspace.locate, users)]
    kept |= {"PYTHONPATH": os.pathsep.join(filter(None, paths)), "PYTHONUNBUFFERED": "1"}
    kept["PWD"] = str(workspace.project)
    unset = {f"{{{name}}}" for name in values if values[name] is None or name in script.inactive}
    own = {name: fill(text, values) for name, text in script.variables.items() if text not in unset}
    return kept | {name: workspace.locate(value) for name, value in own.items()}


def _check_status(name: str, status: int | str, limit: float) -> None:
    kind: FailureKind
    if status == "timeout":
        kind, what = "timeout", f"ran past limits.seconds={limit:g}"
    elif isinstance(status, str):
        kind, what = "exit", f"could not start: {status}"
    elif -status in OUTSIDE_SIGNALS:
        raise OSError(errno.EINTR, f"the script was ended by {signal.Signals(-status).name}")
    elif status < 0:
        kind, what = "crash", f"crashed: {signal.strsignal(-status)}"
    elif status:
        kind, what = "exit", f"ended with status {status}"
    else:
        return
    raise TrialError(kind, f"{name} {what}.")
