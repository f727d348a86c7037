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
    from llmrl.report.comparison import Report
    from llmrl.report.console.terminal import Terminal


class Driver(Hook, ABC):
    """One process runs all the studies of a sweep, which is their `home`, under one set of caps.

    `title` heads their page, and `about` explains it. `subject` says in a few words what such a
    study is, and `viewer` is the command that shows one.
    """

    role = "driver"
    title: ClassVar[str]
    about: ClassVar[str]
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
    def report(self, studies: Sequence[tuple[Path, Record]]) -> "Report":
        """The comparison of studies that may have run apart, or have yet to finish."""

    @abstractmethod
    def sync(self, home: Path, uri: str) -> None:
        """Make MLflow show the studies, with their report if that has been written."""


def driver_of(spec: Spec) -> Driver | None:
    """None for a search."""
    return next(iter(Driver.all(spec.setup)), None)
