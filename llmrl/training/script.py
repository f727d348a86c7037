"""The script engine: a trial is a user's command, run in a folder of its own."""

import errno
import itertools
import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from llmrl.agents.command import fill, filled
from llmrl.agents.script import Script
from llmrl.core.errors import BadInput, FailureKind, TrialError
from llmrl.core.secrets import is_secret_name, redact
from llmrl.core.trials import Outcome, Setup, Trial
from llmrl.training.metrics import CURVE_SLICES
from llmrl.training.reported import STDOUT, read_results, tail
from llmrl.training.supervisor import OUTSIDE_SIGNALS, USERS_PYTHONPATH

STDERR, EVALUATION = "stderr.txt", "evaluation"

_SHOWN = {STDOUT: 600, STDERR: 2400}  # characters
_LARGEST_REDACTED = 50_000_000


def run(setup: Setup, script: Script, trial: Trial, seeds: tuple[int, int]) -> Outcome:
    """`seeds` are the training's and the evaluation's."""
    if trial.folder is None:
        with tempfile.TemporaryDirectory(prefix="llmrl-") as name:
            return _run_in(Path(name), "", setup, script, seeds)
    folder = _unused(trial.folder)
    return _run_in(folder, "/".join(folder.parts[-3:]), setup, script, seeds)


def end_of_output(folder: Path) -> str:
    texts = (tail(folder / name, size).strip() for name, size in _SHOWN.items())
    return "\n".join(filter(None, texts))


def _unused(wanted: Path) -> Path:
    """An earlier try keeps its folder. It may hold stale results, or even be running still."""
    wanted.parent.mkdir(parents=True, exist_ok=True)
    for attempt in itertools.count(1):
        folder = wanted if attempt == 1 else wanted.with_name(f"{wanted.name}-try{attempt}")
        try:
            folder.mkdir()
            break
        except FileExistsError:
            continue
    return folder


def _run_in(
    folder: Path, place: str, setup: Setup, script: Script, seeds: tuple[int, int]
) -> Outcome:
    values = {"python": sys.executable, "project": script.project, "steps": setup.training.steps}
    values |= {"trained": folder, "zoo": folder / "hyperparams.yml", **script.settings}  # type: ignore[dict-item]
    if script.zoo:
        (folder / "hyperparams.yml").write_text(script.hyperparameters(), "utf-8")
    stages = [("The script", script.command, folder)]
    stages += [("The evaluation", script.evaluate, folder / EVALUATION)] if script.evaluate else []
    deadline, own = time.monotonic() + setup.limits.seconds, folder
    try:
        for (name, words, own), seed in zip(stages, seeds, strict=False):
            own.mkdir(exist_ok=True)
            given = {**values, "dir": own, "seed": seed}
            status = _execute(script, filled(words, given), given, own, deadline - time.monotonic())
            _check_status(name, status, setup.limits.seconds)
        return _outcome(script, own, setup.training.steps or 0)
    except TrialError as error:
        where = f" See {place}." if place else ""
        # The message may go into a prompt, which must not depend on where the study is.
        text = f"{end_of_output(own)}\n{error}{where}".strip()
        text = text.replace(str(folder), "{dir}").replace(f"{script.project}/", "")
        raise TrialError(error.kind, text) from None


def _execute(
    script: Script,
    command: Sequence[str],
    values: Mapping[str, object],
    folder: Path,
    seconds: float,
) -> int | str:
    (folder / "command.txt").write_text(redact(shlex.join(command)) + "\n", "utf-8")
    orders = {
        "command": command,
        "variables": _variables(script, values),
        "cwd": script.project if script.workdir == "project" else str(folder),
        "out": str(folder / STDOUT),
        "err": str(folder / STDERR),
        "seconds": seconds,
    }
    keeper = [sys.executable, "-P", "-m", "llmrl.training.keeper"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(keeper, text=True, start_new_session=True, **pipes) as process:  # type: ignore[call-overload]
        print(json.dumps(orders), file=process.stdin, flush=True)
        said = process.stdout.read()
    for log in (folder / STDOUT, folder / STDERR) if script.pass_keys else ():
        if log.exists() and log.stat().st_size < _LARGEST_REDACTED:
            log.write_text(redact(log.read_text("utf-8", "replace")), "utf-8")
    status: int | str = json.loads(said) if said else -signal.SIGTERM
    return status


def _variables(script: Script, values: Mapping[str, object]) -> dict[str, str]:
    """The user's own, less their keys. The worker's PYTHONPATH could break another Python."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if name in script.pass_keys or not (is_secret_name(name) or name.startswith("LLMRL_"))
    }
    paths = [script.project, *os.environ.get(USERS_PYTHONPATH, "").split(os.pathsep)]
    kept |= {"PYTHONPATH": os.pathsep.join(filter(None, paths)), "PYTHONUNBUFFERED": "1"}
    return kept | {name: fill(text, values) for name, text in script.variables.items()}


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


def _outcome(script: Script, folder: Path, steps: int) -> Outcome:
    names = {"score": script.score.removeprefix("-"), **script.metrics}
    try:
        series, usual = read_results(folder, script.results.removeprefix("{dir}/"), names)
    except BadInput as error:
        whose = "With agent.evaluate, the results are the evaluation's. " * bool(script.evaluate)
        raise TrialError("output", whose + " ".join(str(error).splitlines())) from None
    if script.score.startswith("-"):
        series["score"] = [-value for value in series["score"]]
    scores, curve = np.array(series["score"]), []
    if len(scores) >= CURVE_SLICES:
        curve = [part.mean() for part in np.array_split(scores, CURVE_SLICES)]
    elif len(scores) > 1:
        curve = [
            *np.interp(np.linspace(0, len(scores) - 1, CURVE_SLICES), range(len(scores)), scores)
        ]
    metrics = {
        name: sum(last := values[-(script.last or usual) :]) / len(last)
        for name, values in series.items()
    }
    shown = () if script.evaluate or not np.isfinite(curve).all() else tuple(curve)
    return Outcome(metrics, steps, shown, training_reward=metrics["score"])
