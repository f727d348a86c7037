"""How a running study tells the terminal and MLflow what it is doing."""

from llmrl.core.events import Event
from llmrl.core.record import Record


class Watcher:
    """Hears everything and does nothing. Subclasses override what they need."""

    def event(self, event: Event, record: Record) -> None:
        """An event is in the journal, and `record` includes it."""

    def progress(self, activity: str, done: int = 0, total: int = 0) -> None:
        """What is under way. It replaces the last such line, and `total` is 0 if unknown."""

    def detail(self, activity: str, done: int = 0, total: int = 0) -> None:
        """Progress within one call to a model, which is noise where there are many."""
        self.progress(activity, done, total)

    def warn(self, text: str) -> None:
        """A notice that every call to a model may repeat, as that of a retry."""
        self.notice(text)

    def notice(self, text: str) -> None:
        """A line that stays: a download's size, a call's tokens, a warning."""
