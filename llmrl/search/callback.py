"""The points at which a preset acts in a study."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from llmrl.core.candidates import Candidate
from llmrl.core.preset import Hook
from llmrl.core.record import Record
from llmrl.core.seeds import Stage
from llmrl.core.spec import Spec
from llmrl.core.trials import Trial
from llmrl.core.verdicts import SealedTest

if TYPE_CHECKING:
    from llmrl.llm.interface import Question
    from llmrl.search.study import Study


class Callback(Hook):
    """A resumed study calls a method again, so each does only what the record still lacks."""

    role = "callback"

    def on_start(self, study: "Study") -> None:
        """Before the baseline is measured, and on every resume."""

    def before_cycle(self, study: "Study") -> None:
        """Before the budget is asked for another cycle. It may stop the search."""

    def before_proposal(self, study: "Study") -> None:
        """The proposer is about to be asked."""

    def needs_check(self, record: Record, variant: Candidate) -> bool:
        """Whether a reply goes back to the model if this variant of it fails a short trial."""
        return False

    def before_test(self, study: "Study") -> None:
        """The search has stopped."""

    def after_test(self, study: "Study", test: SealedTest) -> SealedTest:
        """The sealed test as the journal is to hold it."""
        return test

    def on_finish(self, study: "Study") -> None:
        """The study has ended, now or on an earlier run."""

    def prepare_trials(
        self, folder: Path, record: Record, stage: Stage, row: list[Trial]
    ) -> list[Trial]:
        """One candidate's trials, in the order of the seeds, as they are to run."""
        return row

    def setup_question(self, spec: Spec) -> "Question[Any] | None":
        """One like those that `on_start` puts to the model, by which the plan prices them."""
        return None
