"""What the commands do with studies that are no search."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from llmrl.core.preset import Hook
from llmrl.core.record import Record
from llmrl.core.spec import Spec
from llmrl.driver.changes import Changes

if TYPE_CHECKING:
    from llmrl.llm.conversation import Conversation
    from llmrl.llm.interface import Question
    from llmrl.report.console.terminal import Terminal
    from llmrl.report.html.page import Overview


class Driver(Hook, ABC):
    """One process runs all the studies of a sweep, which is their `home`, under one set of caps.

    `subject` says in a clause what such a study is, and `viewer` is the command that shows it.
    """

    role = "driver"
    subject: ClassVar[str]
    viewer: ClassVar[str]

    @abstractmethod
    def check(self, specs: Sequence[Spec], terminal: "Terminal", asks_model: bool) -> None:
        """Show the plan, and refuse caps that pay for nothing."""

    @abstractmethod
    def check_default_cap(self, specs: Sequence[Spec]) -> None:
        """Refuse work that the default cap would cut short."""

    @abstractmethod
    def first_question(self, spec: Spec, conversation: "Conversation") -> "Question[Any]":
        """What `llmrl ping` asks."""

    @abstractmethod
    def run(self, home: Path, folders: Sequence[Path], changes: Changes) -> list[Record]:
        """Take the studies to their end and report on them. The caller holds the lock."""

    @abstractmethod
    def compare(self, studies: Sequence[tuple[Path, Record]], out: Path) -> None:
        """One report for studies that ran apart, or have yet to finish."""

    @abstractmethod
    def overview(self, studies: Sequence[tuple[Path, Record]], scratch: Path) -> "Overview":
        """All that the page shows of them."""

    @abstractmethod
    def sync(self, home: Path, uri: str) -> None:
        """Make MLflow show the studies, with their report if that has been written."""


def driver_of(spec: Spec) -> Driver | None:
    """None for a search."""
    return next(iter(Driver.all(spec.setup)), None)
