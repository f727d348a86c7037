"""Getting the user's comments on a policy: from a replayed study, from a list, or by asking."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from llmrl.core.candidates import Candidate
from llmrl.core.errors import LlmrlError
from llmrl.core.record import Record
from llmrl.core.spec import Spec
from llmrl.core.text import count, shorten
from llmrl.core.watcher import Watcher
from llmrl.keys.redaction import redact
from llmrl.llm.tape import TAPE
from llmrl.report.commands import short
from llmrl.search.folder import read_study

MAX_COMMENT = 500  # characters

AskUser = Callable[[Record, Candidate], str]


def comment_source(spec: Spec, folder: Path, watcher: Watcher, alone: bool) -> AskUser | None:
    """None if no comment is wanted or none can be had. `alone` means the terminal is not shared."""
    if not spec.proposer.get("feedback_interval"):
        return None
    if tape := (spec.llm or {}).get("tape"):
        original = Path(tape).parent if Path(tape).name == TAPE else Path(tape)
        return partial(_replayed, original)
    if comments := spec.proposer["comments"]:
        return partial(_listed, comments)
    if alone and sys.stdin is not None and sys.stdin.isatty():
        return partial(_ask, folder, watcher)
    watcher.notice(
        "There is no terminal to ask for comments in, so the search goes on without them. "
        "To give some, add proposer.feedback_file=FILE, with one comment a line."
    )
    return None


def _replayed(original: Path, record: Record, _: Candidate) -> str:
    done = len(record.cycles)
    return next((c.text for c in read_study(original).comments if c.after_cycle == done), "")


def _listed(comments: list[str], record: Record, _: Candidate) -> str:
    turn = len(record.comments)
    return _tidy(comments[turn]) if turn < len(comments) else ""


def _ask(folder: Path, watcher: Watcher, record: Record, candidate: Candidate) -> str:
    from llmrl.cli.watch import show_policy

    done = len(record.cycles)
    animation = folder / "feedback" / f"after_{done}.gif"
    animation.parent.mkdir(exist_ok=True)
    watcher.progress("")
    watcher.notice(f"Showing the best policy after {count(done, 'cycle')}.")
    try:
        if not show_policy(record.spec, candidate, animation):
            watcher.notice(f"There is no screen, so it is saved as {short(animation)}")
    except LlmrlError as error:
        watcher.notice(f"It cannot be shown: {error}")
    try:
        return _tidy(input("Your comment for the model (Enter to pass): "))
    except EOFError:
        return ""


def _tidy(comment: str) -> str:
    return shorten(redact(comment), MAX_COMMENT)
