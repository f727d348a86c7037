"""What `note`, `queue` and `finish` share: sending to a study, or to each study of a sweep."""

from collections.abc import Callable
from pathlib import Path

from llmrl.core.errors import BadInput
from llmrl.report.commands import resume_command, short
from llmrl.report.console.printing import say
from llmrl.search.folder import is_locked, studies_of, sweep_of


def steer(folder: Path, send: Callable[[Path], str]) -> None:
    """It is an error only if every study refuses."""
    studies, refusals = studies_of(folder), {}
    for study in studies:
        label = f"{short(study)}: " * (len(studies) > 1)
        try:
            say(label + send(study))
        except BadInput as error:
            refusals[label] = str(error)
    if len(refusals) == len(studies):
        raise BadInput(next(iter(refusals.values())))
    for label, reason in refusals.items():
        say(f"{label}left out. {reason.splitlines()[0]}")
    if not any(map(is_locked, [sweep_of(folder) or folder, *studies])):
        say(f"The study is not running. This takes effect with: {resume_command(folder)}")
