"""Running a script as a trial would, in a private copy of the project, to learn about it."""

import os
import re
import shlex
import sys
import tempfile
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from llmrl.cli.init.config_text import inline, spec_of
from llmrl.cli.init.help_text import Option, hydra_options, options_in
from llmrl.cli.init.returns import Found, names_in, returns_in
from llmrl.cli.init.template import Template
from llmrl.core.errors import BadInput, TrialError
from llmrl.core.spec import Spec
from llmrl.core.trials import Trial
from llmrl.execution.commands import STDERR, STDOUT
from llmrl.execution.trial_folders import EVALUATION
from llmrl.runtime.components import build, with_values
from llmrl.trainers.script.curve import possible_curves
from llmrl.trainers.script.results import outcome

_HELP_SECONDS = 180  # its imports may be slow
_FOREVER = 10**9  # seconds
_SHOW_DEFAULTS = Path(__file__).with_name("show_defaults")
_ASKING = """\
defaults: [{{override /agent: script}}]
agent: {{command: {command}, variables: {variables}, seeded: false}}
"""


@dataclass(frozen=True)
class Probe:
    """What one run showed. `returns` are those that a study could read, the likeliest first.

    If there are none, `names` has all that it logged. A run that was stopped has no `seconds`.
    `finals` are the returns that were logged only once.
    """

    folder: Path
    returns: dict[Found, str]
    names: list[str]
    seconds: float | None
    finals: set[Found]
    curves: list[dict[str, str]]


def read_options(template: Template, is_hydra: bool) -> list[Option]:
    """Raises `TrialError` if the script gives no help."""
    text = _printed(template, "--help")
    options = options_in(text)
    if not options and (is_hydra or "Hydra" in text):  # an app may have a help page of its own
        return hydra_options(_printed(template, "--cfg", "job"))
    return options


def may_run(answer: bool | None) -> bool:
    if answer is not None or not (sys.stdin.isatty() and sys.stdout.isatty()):
        return bool(answer)
    with suppress(EOFError):
        question = "Train once, in a private copy of this folder, to find the results? [y/N] "
        return input(question).strip().lower() in ("y", "yes")
    return False


@contextmanager
def run_once(spec: Spec, options: Collection[str]) -> Iterator[Probe]:
    """Ctrl-C stops the run, and what it has logged by then counts."""
    print("Training once. Ctrl-C stops it, and init goes by what it has logged.", flush=True)
    with tempfile.TemporaryDirectory(prefix="llmrl-") as scratch:
        folder, start, seconds = Path(scratch, "trial"), time.monotonic(), None
        try:
            _run(spec, folder, _FOREVER)
            seconds = time.monotonic() - start
        except TrialError as error:
            raise BadInput(f"{error}\nNothing was written. Mend that, or use --no-run.") from None
        except KeyboardInterrupt:
            pass
        script = build(with_values(spec.setup.agent, "agent", spec.baseline))
        curves, finals = possible_curves(script, folder), set()
        folder, returns = folder / EVALUATION if script.evaluate else folder, {}
        for found in returns_in(folder, options, running=not seconds):
            try:
                read = outcome(spec.setup, replace(script, **found._asdict()), folder)
                returns[found] = f"{read.metrics['score']:.4g}, which is {read.source}"
                finals |= set() if read.curve else {found}
            except TrialError:
                returns |= {} if seconds else {found: f"{found.score} in {found.results}"}
        logged = [] if returns else names_in(folder, running=not seconds)
        names = [f"{name} in {results}" for results, names in logged for name in names]
        yield Probe(folder, returns, names, seconds, finals, curves)


def try_evaluation(template: Template, command: str, trained: Path) -> None:
    """Raises `TrialError` if it cannot score what the training left."""
    command = command.replace("{trained}", shlex.quote(str(trained)))
    config = _ASKING.format(command=inline(command), variables=inline(template.variables))
    with tempfile.TemporaryDirectory(prefix="llmrl-") as scratch:
        _run(spec_of(config), Path(scratch, "trial"), _FOREVER)


def _printed(template: Template, *flags: str) -> str:
    paths = filter(None, [str(_SHOW_DEFAULTS), template.variables.get("PYTHONPATH")])
    variables = {**template.variables, "PYTHONPATH": os.pathsep.join(paths), "COLUMNS": "1000"}
    config = _ASKING.format(command=inline([*template.words, *flags]), variables=inline(variables))
    with tempfile.TemporaryDirectory(prefix="llmrl-") as scratch:
        folder, failure = Path(scratch, "trial"), None
        try:
            _run(spec_of(config), folder, _HELP_SECONDS)
        except TrialError as error:  # absl ends with status 1 after its help
            failure = error
        out, err = ((folder / name).read_text(errors="replace") for name in (STDOUT, STDERR))
    if failure and not options_in(out):
        raise failure
    return out or err


def _run(spec: Spec, folder: Path, seconds: float) -> None:
    from llmrl.trainers.trial import run_trial

    setup = replace(spec.setup, limits=replace(spec.setup.limits, seconds=seconds))
    try:
        run_trial(setup, Trial(spec.baseline, 0, folder=folder))
    except TrialError as error:
        if error.kind not in ("output", "not_finite"):  # the results are yet to be found
            raise TrialError(error.kind, re.sub(r" See \S+$", "", str(error))) from None
