"""Saying why a confined script or its evaluation failed, from the end of its output."""

import re

from llmrl.core.errors import TrialError

_OF_THE_GUARD = re.compile(r"(?<=RuntimeError: )llmrl does not let .*")
_REFUSED = re.compile(
    r"Permission denied|Operation not permitted|Read-only file system|failure in name resolution"
)
_OF_A_SPACE = re.compile(
    r"shape|size mismatch|dimension|spaces? do|(observation|action)[ _]space|out of (bounds|range)"
    r"|invalid action|values to unpack",
    re.IGNORECASE,
)


def explained(error: TrialError, output: str, evaluating: bool, edited: bool) -> TrialError:
    """The error of a command that ended with a status. A verdict shows its first 160 characters."""
    last = output.rpartition("  File ")[2]
    if evaluating and (found := _OF_THE_GUARD.search(last)):
        return TrialError("forbidden", f"{found[0]}. Save only weights and numbers.")
    if _REFUSED.search("\n".join(last.splitlines()[-4:])):
        return TrialError(
            "forbidden",
            f"{error} It is confined: it has no network, writes only plain files in its own "
            "folder, and reads only the project's copy and data.",
        )
    if not (evaluating and edited):
        return error
    if _OF_A_SPACE.search(last):
        return TrialError(
            error.kind,
            "The evaluation, which runs the unedited code, cannot use what was trained: the edit "
            "seems to change the observation or action space, or the network.",
        )
    return TrialError(
        error.kind,
        "The evaluation, which runs the unedited code, failed. An edit must keep the observation "
        "and action spaces, and the form of what is saved.",
    )
