"""A study of many cheap cycles in the terminal: a line for what matters, and none for the rest."""

from rich.text import Text

from llmrl.core import events
from llmrl.core.candidates import describe_changes
from llmrl.core.record import Cycle, Record
from llmrl.core.text import count, show
from llmrl.report.console.terminal import COLOURS, Terminal
from llmrl.report.formatting import figure, safe_line


class ScreeningTerminal(Terminal):
    """It shows the model's cycles, each new best, failures, and every confirmation."""

    _standing = ""

    def progress(self, activity: str, done: int = 0, total: int = 0) -> None:
        if self._standing and (activity == "screening" or activity.endswith(": proposing")):
            activity, done, total = self._standing, 0, 0  # these pass too quickly to be read
        super().progress(activity, done, total)

    def event(self, event: events.Event, record: Record) -> None:
        metric = record.spec.objective.metric
        match event:
            case events.Proposed():
                pass
            case events.Judged():
                best = figure(record.best_seen[1].metrics[metric])
                episodes = count(record.episodes, "episode")
                self._standing = f"cycle {event.cycle:,}, {episodes}, best seen {best}"
                self._screened(record.cycles[-1], record)
            case events.WarmedUp(scores) if scores and not self._label:
                sign = record.spec.objective.sign
                best = figure(sign * max(sign * score for _, score in scores))
                drawn = count(len(scores), "random vector")
                self._row("warm-up", f"{drawn}, one seed each; the best {metric} was {best}")
            case events.Confirmed(found):
                verdict = Text(found.kind, f"bold {COLOURS[found.kind]}")
                self._line("confirm", verdict + f"  cycle {found.cycle}: {found.reason}")
            case events.Commented(_, _, text) if text:
                self._line("comment", Text(text, "italic"))
            case _:
                super().event(event, record)

    def _screened(self, cycle: Cycle, record: Record) -> None:
        verdict, patches = cycle.verdict, cycle.proposal.patches
        head, patch = f"cycle {cycle.number}", patches[verdict.leader or 0] if patches else None
        if patch is None:
            return self._line(head, Text(f"invalid  {verdict.reason}", COLOURS["invalid"]))
        calls_before = record.cycles[-2].spent.llm_calls if cycle.number > 1 else 0
        notable = verdict.leader is not None or verdict.kind == "invalid"
        written = patch.author == "llm" and cycle.spent.llm_calls > calls_before
        if self._label or not (notable or written):
            return None
        values = list(patch.candidate.values.values())
        shown = (
            show(*values) if len(values) == 1 else describe_changes(cycle.parent, patch.candidate)
        )
        reason = verdict.reason.removesuffix(", not yet confirmed")
        self._line(head, Text(f"{reason}  {patch.author} {shown}", "bold" if notable else ""))
        if written and patch.explanation:
            self._line("", Text(safe_line(patch.explanation, 200), "italic"))
        return None

    def _line(self, head: str, text: Text) -> None:
        if self._label:
            self._single(f"{head} {text.plain}")
        else:
            text.plain = self._clean(text.plain)
            self._row(head, text)
