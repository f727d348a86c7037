"""The errors that llmrl raises on purpose. Each message names the cause and the fix."""

import difflib
import math
from collections.abc import Iterable, Mapping
from typing import Literal

FailureKind = Literal[
    "exception", "exit", "crash", "not_finite", "memory", "timeout",
    "illegal_action", "forbidden", "output", "protocol", "tests",
]  # fmt: skip


class LlmrlError(Exception):
    """Shown as one message, with no traceback."""


class BadInput(LlmrlError):
    """The user must change something. Exit status 2."""


class BadValue(BadInput):
    """A knob's value, or a combination of values, is not allowed.

    `problem` is fit to show a model. The fix is for the user, who can also change the rules.
    """

    def __init__(self, problem: str, fix: str = "") -> None:
        super().__init__(f"{problem}\n{fix}" if fix else problem)
        self.problem = problem


class NoKey(BadInput):
    """A hosted model has no API key. Its price can still be told."""


class SeedIgnored(BadInput):
    """Every seed gave a script the same run. Resuming cannot help."""


class Halt(LlmrlError):
    """The study cannot go on now, but can be resumed. Exit status 1."""


class BrokenBaseline(Halt):
    """Resuming helps only if the machine was at fault, and not the settings or the code."""


class BadReply(LlmrlError):
    """A reply cannot be used. The message goes back to the model."""


class NoValidReply(LlmrlError):
    """The repair loop used up its attempts."""


class OutOfBudget(LlmrlError):
    """The next step would pass a cap. The search ends, and the sealed test follows.

    `cap` is its name under `budget`, where that is known.
    """

    def __init__(self, message: str, cap: str = "") -> None:
        super().__init__(message)
        self.cap = cap


class Cancelled(BaseException):
    """A trial is no longer wanted. Like an interrupt, it passes a user's `except Exception`.

    `logged` is what its training had logged by then.
    """

    def __init__(self, logged: Mapping[str, tuple[float, ...]] | None = None) -> None:
        self.logged = logged or {}


class TrialError(LlmrlError):
    """Raised inside a trial to end it with a failure of a known kind."""

    def __init__(self, kind: FailureKind, message: str) -> None:
        super().__init__(message)
        self.kind = kind


def check_range(key: str, value: float | None, low: float, high: float = math.inf) -> None:
    """Refuse a setting that is outside its range. None is not checked."""
    if value is not None and not low <= value <= high:
        span = f"{low} or more" if high == math.inf else f"{low} to {high:,}"
        raise BadValue(f"{key}={value} is outside its range, {span}.", "Choose a value inside it.")


def needs_extra(what: str, extra: str) -> BadInput:
    return BadInput(f"{what} needs an extra.\nInstall it with: pip install 'llmrl[{extra}]'")


def suggest(name: str, options: Iterable[str]) -> str:
    """One sentence that leads from a wrong name to the nearest right one."""
    known = sorted(options)
    same_ending = [option for option in known if option.rpartition(".")[2] == name]
    # Within a group only the keys are compared, as the shared prefix makes any two look alike.
    prefix = name[: name.rfind(".") + 1]
    if not any(option.startswith(prefix) for option in known):
        prefix = ""
    keys = [option.removeprefix(prefix) for option in known if option.startswith(prefix)]
    wrong = name.removeprefix(prefix).lower()
    initials = [key for key in keys if wrong == "".join(word[:1] for word in key.split("_"))]
    if same_ending:
        return f"Did you mean {same_ending[0]}?"
    if close := initials or difflib.get_close_matches(wrong, keys, n=1, cutoff=0.6):
        return f"Did you mean {prefix}{close[0]}?"
    if not known:
        return "There are none to choose from."
    return f"Choose from {', '.join(known[:20])}{', ...' if len(known) > 20 else '.'}"
