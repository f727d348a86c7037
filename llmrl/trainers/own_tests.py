"""agent.test: the project's own tests, which an edit must pass before it trains."""

import re
import signal
import sys

from llmrl.core.errors import TrialError
from llmrl.core.trials import Setup, Trial
from llmrl.execution.confinement import run_confined
from llmrl.execution.faults import OUTSIDE_SIGNALS, check_signal
from llmrl.execution.snapshot import Snapshot
from llmrl.trainers.script.command import filled

_SHOWN = 2500  # characters
# A replay needs the same prompt twice, so what differs from run to run is left out.
_CHANGING = re.compile(r" in \d+\.\d+s( \([\d:]+\))?| at 0x[0-9a-f]+|^={5,} | ={5,}$", re.MULTILINE)


def run_tests(setup: Setup, trial: Trial) -> None:
    """Confined, in a copy with the trial's edits. Raises `TrialError` unless they pass."""
    snapshot = Snapshot.read(trial.study) if trial.study else None
    assert snapshot is not None
    words = filled(setup.test, {"python": sys.executable, "project": "."}, keys=False)
    edits = setup.edited_files(trial.candidate)
    status, output = run_confined(setup, snapshot, edits, words, setup.limits.seconds)
    check_signal("agent.test", status, snapshot.differs_from(edits))
    if isinstance(status, int) and -status in OUTSIDE_SIGNALS:  # another try may pass
        raise TrialError("crash", f"agent.test was ended by {signal.Signals(-status).name}.")
    if status:
        why = f"ended with status {status}" if isinstance(status, int) else f"did not end: {status}"
        said = _CHANGING.sub("", output)[-_SHOWN:]
        raise TrialError("tests", f"{said}\nThe project's tests, agent.test, {why}.".strip())
