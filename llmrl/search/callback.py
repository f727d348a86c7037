"""The points at which a preset acts in a study."""

from typing import TYPE_CHECKING

from llmrl.core.verdicts import SealedTest

if TYPE_CHECKING:
    from llmrl.search.study import Study


class Callback:
    """A resumed study calls a method again, so each does only what the record still lacks."""

    def on_start(self, study: "Study") -> None:
        """Before the baseline is measured, and on every resume."""

    def before_cycle(self, study: "Study") -> None:
        """Before the budget is asked for another cycle. It may stop the search."""

    def before_proposal(self, study: "Study") -> None:
        """The proposer is about to be asked."""

    def before_test(self, study: "Study") -> None:
        """The search has stopped."""

    def after_test(self, study: "Study", test: SealedTest) -> SealedTest:
        """The sealed test as the journal is to hold it."""
        return test
