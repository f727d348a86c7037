"""What comes before a model's proposal: random vectors to warm up on, and the user's comments."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from llmrl.core.candidates import Candidate
from llmrl.core.errors import LlmrlError
from llmrl.core.evidence import gather_evidence
from llmrl.core.record import Record
from llmrl.core.spec import Spec
from llmrl.core.text import count, shorten
from llmrl.core.trials import Failure, summarize
from llmrl.core.watcher import Watcher
from llmrl.keys.redaction import redact
from llmrl.llm.tape import TAPE
from llmrl.presets.policy_search.props import PolicySearch
from llmrl.presets.policy_search.state import Commented, ScreensState, WarmedUp
from llmrl.report.commands import short
from llmrl.search.budget import spare_trials
from llmrl.search.callback import Callback
from llmrl.search.journal import read_events
from llmrl.search.study import Study

MAX_COMMENT = 500  # characters

AskUser = Callable[[Record, Candidate], str]


class PromptCallback(Callback):
    """Only the proposer that prompts a model for vectors has a use for either."""

    _ask_user: AskUser | None = None

    def on_start(self, study: Study) -> None:
        if isinstance(study.proposer, PolicySearch) and study.record.stopped is None:
            spec = study.record.spec
            self._ask_user = comment_source(spec, study.folder, study.watcher, study.interactive)

    def before_cycle(self, study: Study) -> None:
        record, spec, proposer = study.record, study.record.spec, study.proposer
        due = ScreensState.of(record).warmup is None and record.budget.cycles
        if not (due and isinstance(proposer, PolicySearch)):
            return
        with study.proposing(0) as rng:
            drawn = proposer.warm_up(gather_evidence(record, study.space), rng)
        candidates = drawn[: spare_trials(spec, study.gate)]
        samples = study.runner.measure(0, "search", "screen", candidates, 1)
        scores = tuple(
            (candidate, summarize(sample).metrics[spec.objective.metric])
            for candidate, sample in zip(candidates, samples, strict=True)
            if not isinstance(sample, Failure)
        )
        study.journal.add(WarmedUp(scores))

    def before_proposal(self, study: Study) -> None:
        record, done = study.record, len(study.record.cycles)
        state = ScreensState.of(record)
        heard = state.comments[-1].after_cycle if state.comments else 0
        if (
            self._ask_user
            and done > heard
            and done % record.spec.proposer["feedback_interval"] == 0
        ):
            best = record.variant(*state.leader) if state.leader else record.incumbent
            study.journal.add(Commented(done, best, self._ask_user(record, best)))


def comment_source(spec: Spec, folder: Path, watcher: Watcher, alone: bool) -> AskUser | None:
    """Comments come from a replayed study, from a list, or by asking. None if there are none."""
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
    said = read_events(original, Commented)
    return next((c.text for c in said if c.after_cycle == done), "")


def _listed(comments: list[str], record: Record, _: Candidate) -> str:
    turn = len(ScreensState.of(record).comments)
    return _tidy(comments[turn]) if turn < len(comments) else ""


def _ask(folder: Path, watcher: Watcher, record: Record, candidate: Candidate) -> str:
    from llmrl.report.viewer.playing import show_policy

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
