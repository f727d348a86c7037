"""A study in the terminal: its plan, its progress, its verdicts and its result."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Self

from rich.console import Console
from rich.text import Text

from llmrl.core import events
from llmrl.core.candidates import Candidate, Proposal, describe_changes
from llmrl.core.record import Cycle, Record
from llmrl.core.spec import Spec
from llmrl.core.text import count, duration
from llmrl.core.verdicts import ONLY_CHANGE, SealedTest
from llmrl.core.watcher import Watcher
from llmrl.report import ab_text, race_text, study_text, verdict_text
from llmrl.report.console.live_status import LiveStatus
from llmrl.report.console.progress import MARGIN, ProgressLine
from llmrl.report.formatting import interval, safe, safe_line, spending
from llmrl.report.request_text import request_row, request_rows
from llmrl.report.views import Views
from llmrl.search.journal import Journal

Row = tuple[str, str]  # a heading and its text
Rows = Sequence[Row]

COLOURS = {"accepted": "green", "rejected": "red", "inconclusive": "yellow", "invalid": "magenta"}
_CELL_STYLES = {"G": "bold green", "X": "bold red", "#": "dim", **dict.fromkeys("?⇑⇓⇐⇒", "cyan")}
_PLAIN_ARROWS = str.maketrans("↑↓←→⇑⇓⇐⇒", "^v<>UDLR")


class Terminal(Watcher):
    """With a `label`, the study shares the screen with others and keeps to single lines."""

    def __init__(self, label: str = "") -> None:
        self._label = safe_line(label, 200)
        self._console = Console(markup=False, emoji=False, highlight=False)
        self._progress = ProgressLine(self._console, visible=not label)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._progress.hide()

    def plan(self, rows: Rows, to_copy: Rows = ()) -> None:
        """What is about to be done, and then the paths and commands that go with it."""
        if not self._label:
            for head, body in rows:
                self._row(head, body)
            self.rows(to_copy)

    def rows(self, rows: Rows) -> None:
        """A block of headings with their text, which is never wrapped."""
        self._copyable(rows)
        self._print()

    def progress(self, activity: str, done: int = 0, total: int = 0) -> None:
        self._progress.show(self._clean(safe_line(activity, 200)), done, total)

    def following(self, folder: Path, journals: Sequence[Journal], workers: int = 1) -> LiveStatus:
        """While this is entered, the study's status stands above the progress line."""
        return LiveStatus(folder, journals, workers, self._progress)

    def notice(self, text: str) -> None:
        if self._label:
            self._single(text)
        else:
            # Not wrapped, as a notice may hold a path or a command.
            self._print(Text(self._clean(text), "dim"))

    def event(self, event: events.Event, record: Record) -> None:
        told = (views.event_rows(event, record) for views in Views.all(record.spec.setup))
        rows = next((rows for rows in told if rows is not None), None)
        if rows != [] and not isinstance(event, events.TrialsRun | events.Requested):
            self._progress.hide()  # the step that it told of is over
        if isinstance(event, events.Judged):
            self._verdict(record.cycles[-1], record.spec)
        elif self._label:
            return
        elif isinstance(event, events.Requested):
            self._row(*request_row(record, event.request), "cyan")
        elif rows is not None:
            for head, body in rows:
                self._row(head, body)
        elif isinstance(event, events.BaselineMeasured):
            self._row("baseline", study_text.glance(record.spec, event.measurement))
            self._print()
        elif isinstance(event, events.Proposed):
            self._proposal(event.cycle, event.proposal, record)
        elif isinstance(event, events.Stopped) and not study_text.is_demo(record):
            self._row("stopped", safe_line(verdict_text.plain(event.reason), 600))
            self._print()

    def result(self, record: Record, rows: Rows = ()) -> None:
        """Baseline against best on the sealed test, and then the caller's rows."""
        self._progress.hide()
        if self._label:
            self._single(study_text.claim(record))
            return
        test = record.test
        if test:
            self._table(record, test)
            self._grids(record.spec, test.drawings, changed=test.best_id != record.spec.baseline.id)
        self._row("result", Text(self._clean(study_text.claim(record)), "bold"))
        for head, body in study_text.preset_results(record):
            self._row(head, body)
        for head, body in race_text.result_rows(record):
            self._row(head, body)
        for head, body in request_rows(record):
            self._row(head, body)
        if test and test.note:
            self._row("note", verdict_text.plain(test.note))
        if retries := study_text.retries(record):
            self._row("retries", retries)
        if study_text.proposer_of(record.spec) == "placebo" and record.cycles:
            fooled = sum(cycle.verdict.kind == "accepted" for cycle in record.cycles)
            cycles = count(len(record.cycles), "cycle")
            words = f"{fooled} of {cycles} accepted a variant that changes nothing"
            self._row("fooled", f"{words} ({fooled / len(record.cycles):.1%})")
        self._changes(record)
        self._row("spent", f"{spending(record.spent)}, {duration(record.seconds)}")
        if rows:
            self._print()
        self._copyable(rows)

    def _proposal(self, cycle: int, proposal: Proposal, record: Record) -> None:
        if not proposal.patches:
            return
        authors = list(dict.fromkeys(patch.author for patch in proposal.patches))
        names = [study_text.credit(record.spec, author) for author in authors]
        variants = count(len(proposal.patches), "variant")
        self._row(f"cycle {cycle}", f"{variants} from {', and from '.join(names)}")
        said = {"", proposal.explanation}
        if proposal.explanation:
            self._row("", safe_line(proposal.explanation, 400), "italic")
        earlier = record.variants_proposed
        for number, patch in enumerate(proposal.patches, start=1):
            changes = describe_changes(record.incumbent, patch.candidate)
            # The model's explanations use this number, which counts over all the cycles.
            suffix = f" (#{earlier + number}{f', {patch.author}' * (len(authors) > 1)})"
            self._row(f"{number}.".rjust(MARGIN - 1), changes + suffix)
            if patch.explanation not in said:
                self._row("", safe_line(patch.explanation, 300), "italic")
                said.add(patch.explanation)
            if patch.advice:
                self._row("", f"advice: {safe_line(patch.advice, 300)}", "italic")

    def _verdict(self, cycle: Cycle, spec: Spec) -> None:
        verdict = cycle.verdict
        changes, notes = study_text.nominee_changes(cycle), study_text.flag_notes(cycle)
        reason = safe_line(verdict_text.reason(verdict, spec.objective), 800)
        if self._label:
            parts = "; ".join(filter(None, [changes, reason]))
            self._single(f"cycle {cycle.number} {verdict.kind}: {parts}")
            return
        headline = Text.assemble((verdict.kind, f"bold {COLOURS[verdict.kind]}"), "  ")
        self._row(f"cycle {cycle.number}", headline + self._clean(changes or reason))
        if changes:
            self._row("", reason)
        if notes:
            self._row("", "; ".join(notes), "yellow")
        for number, variant in enumerate(verdict.variants, start=1):
            if variant.failure and variant.reason not in verdict.reason:
                said = safe_line(verdict_text.plain(variant.reason), 300)
                self._row("", f"variant {number} {said}", "dim")
        self._print()

    def _table(self, record: Record, test: SealedTest) -> None:
        rows = study_text.sealed_table(record, test)
        width = max(len(row[0]) for row in rows)
        for place, (name, *cells) in enumerate(rows):
            line = name.ljust(width) + "".join(f"{cell:>13}" for cell in cells)
            aim = name == record.spec.objective.metric
            same = record.spec.sides and ab_text.verdict(record, test) == "same"
            if aim and {"best", "best variant", "B"} & {*rows[0]} and not same:
                line += f"  gain {interval(test.tested_gain)}"
            self._print(Text(self._clean(line), "bold" if aim or not place else ""))
        self._print()

    def _grids(self, spec: Spec, drawings: Mapping[str, str], changed: bool) -> None:
        names = [name for name in ("baseline", "best")[: 1 + changed] if drawings.get(name)]
        if not names:
            return
        blocks = [
            [f"{name} policy" if changed else "policy", *self._clean(drawings[name]).splitlines()]
            for name in names
        ]
        width = max(len(line) for block in blocks for line in block) + 4
        fits = width * len(blocks) - 4 <= self._console.width
        for group in [blocks] if fits else [[block] for block in blocks]:
            for number, parts in enumerate(zip_longest(*group, fillvalue="")):
                line = Text("".join(part.ljust(width) for part in parts).rstrip())
                if number == 0:
                    line.stylize("bold")
                for mark, style in _CELL_STYLES.items():
                    line.highlight_words([mark], style)
                self._print(line)
        key = study_text.grid_key(spec, [drawings[name] for name in names])
        self._print(Text(self._clean(key), "dim"))
        self._print()

    def _changes(self, record: Record) -> None:
        baseline = record.spec.baseline
        changed = record.incumbent.changes_from(baseline).items()
        changes = [describe_changes(baseline, Candidate({name: value})) for name, value in changed]
        changes = changes and (study_text.preset_changes(record) or changes)
        for number, change in enumerate(filter(None, changes)):
            self._row("" if number else "changes", change)
        if record.ablation:
            seeds = count(record.spec.ablation_seeds, "other seed")
            trained = any(part.loss and part.note != ONLY_CHANGE for part in record.ablation)
            words = "the gain that is lost when one change is undone" + f", on {seeds}" * trained
            self._row("mattered", words, "dim")
            width = max(len(part.knob) for part in record.ablation)
            for part in record.ablation:
                self._row("", f"{part.knob:<{width}}  {study_text.contribution(part)}")
        if record.ablation_note:
            self._row("" if record.ablation else "mattered", record.ablation_note)

    def _row(self, head: str, body: str | Text, style: str = "") -> None:
        """A heading in the margin, and text that wraps beside it on a terminal."""
        text = body if isinstance(body, Text) else Text(self._clean(body), style)
        room = max(self._console.width - MARGIN, 20)
        lines = text.wrap(self._console, room) if self._console.is_terminal else text.split()
        for line in lines:
            line.rstrip()
            self._print(Text.assemble((f"{head:<{MARGIN - 1}} ", "bold"), line))
            head = ""

    def _copyable(self, rows: Rows) -> None:
        margin = max([MARGIN, *(len(head) + 2 for head, _ in rows)])
        for head, body in rows:
            indented = self._clean(body).replace("\n", "\n" + " " * margin)
            self._print(Text.assemble((self._clean(head).ljust(margin), "bold"), indented))

    def _single(self, text: str) -> None:
        line = self._clean(" ".join(text.split()))
        self._print(Text.assemble((self._clean(f"[{self._label}] "), "bold"), line))

    def _print(self, text: Text | str = "") -> None:
        self._console.print(text, soft_wrap=True)

    def _clean(self, text: str) -> str:
        """Safe text that the terminal's encoding can hold."""
        encoding = self._console.encoding
        if not encoding.startswith("utf"):
            text = text.translate(_PLAIN_ARROWS)
        return safe(text).encode(encoding, "backslashreplace").decode(encoding)
