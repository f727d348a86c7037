"""A race in the terminal: a line for each run as it ends."""

from rich.text import Text

from llmrl.core import events
from llmrl.core.record import Record
from llmrl.core.text import count
from llmrl.report import race_text, study_text, verdict_text
from llmrl.report.console.terminal import Terminal
from llmrl.report.formatting import safe_line

_STYLES = {"complete": "", "stopped": "dim", "failed": "red", "retried": "yellow", "lost": "yellow"}


class RaceTerminal(Terminal):
    def __init__(self, label: str = "") -> None:
        super().__init__(label)
        self._shown: set[int] = set()

    def event(self, event: events.Event, record: Record) -> None:
        if self._label:
            return
        if isinstance(event, events.RunLogged):
            run = event.run
            if run.state != "running" and run.number not in self._shown:
                self._shown.add(run.number)
                words = race_text.result(record, run)
                if record.race.is_hidden(run):
                    words = "kept for the final test"
                result = Text(self._clean(words), _STYLES[run.state])
                what = self._clean(race_text.subject(record, run))
                self._row(f"run {run.number}", Text.assemble(result, "  ", (what, "dim")))
        elif record.spec.sides and not isinstance(event, events.Tested):
            return
        elif isinstance(event, events.Requested):
            super().event(event, record)
        elif isinstance(event, events.Answered):
            self._answer(record, event)
        elif isinstance(event, events.FinalistChosen) and not study_text.is_demo(record):
            self._print()
            self._row("to test", race_text.finalist(record, event.test))
        elif isinstance(event, events.Stopped) and record.test:  # no further test is to come
            reason = safe_line(verdict_text.plain(event.reason), 300)
            self._row("stopped", f"{reason}. The earlier test stands:")
            self._print()
        elif isinstance(event, events.Tested):
            self._print()

    def _answer(self, record: Record, event: events.Answered) -> None:
        proposal = event.proposal
        ruled = any(patch.author == "rules" for patch in proposal.patches)
        if not (who := record.spec.model or "the rules" * ruled):
            return
        said = f"{count(len(proposal.patches), 'variant')} from {who}"
        rest = "; the sampler goes on alone" if proposal.stop else ""
        self._row(f"cycle {len(record.cycles)}", said + rest)
        if proposal.explanation:
            self._row("", safe_line(proposal.explanation, 400), "italic")
