"""A run's description, which MLflow renders as Markdown at the top of its page."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from llmrl.core.candidates import describe_changes
from llmrl.core.diffs import file_patch
from llmrl.core.record import Record
from llmrl.core.text import count, duration
from llmrl.report import study_text
from llmrl.report.comparison import Report
from llmrl.report.formatting import safe, safe_line, spending
from llmrl.report.mlflow import artifacts

_LONGEST = 3800  # characters. A tag holds 5,000 on an old server, and the user may add notes
_MOST_ROWS, _MOST_DIFF_LINES, _CODE_WIDTH = 20, 30, 80
# What would make a link, an image, a tag, emphasis or an emoji. Inside a word, `_` does not.
_MARKUP = re.compile(r"[&<\[\]*`~|\\@]|:(?=\S)|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.", re.IGNORECASE)


def describe_study(record: Record) -> str:
    """The claim, the changes that it is about, and the cost."""
    claim, *notes = artifacts.result_lines(record)
    cost = f"It took {duration(record.seconds)}: {spending(record.spent)}."
    ending = [cost] if record.finished else []
    return join([heading(claim), *_changes(record), *map(paragraph, [*notes, *ending])])


def describe_report(report: Report) -> str:
    """Studies compared: each conclusion, and then its tables."""
    blocks = []
    for title, tables, conclusion in report.sections:
        blocks += [heading(conclusion), paragraph(title), *(_table(each.rows) for each in tables)]
    return join([*blocks, *map(paragraph, report.notes)])


def _changes(record: Record) -> Iterator[str]:
    """One paragraph first, as the UI shows only a few lines until it is asked for more."""
    spec, test = record.spec, record.test
    best, label = record.incumbent, "Baseline -> best" + " (unproven)" * (not is_proven(record))
    if test and test.finalist:
        best, label = test.finalist.candidate, "Tested and not kept"
    if changes := describe_changes(spec.baseline, best):
        yield paragraph(f"{'A -> B' if spec.sides else label}: {safe_line(changes, _LONGEST // 3)}")
    yield from map(paragraph, study_text.preset_changes(record))
    # Code and maps are compared line by line, and an edited file as best.patch has it.
    new = {name: v for name, v in best.values.items() if isinstance(v, str) and "\n" in v}
    new |= spec.setup.edited_files(best) if spec.edited else {}
    old = {name: str(spec.baseline.values.get(name, "")) for name in new} | dict(spec.edited)
    if changes and (edits := file_patch(old, new)):
        yield _code(edits)


def is_proven(record: Record) -> bool:
    return record.test is not None and record.test.verdict == "accepted"


def join(blocks: Iterable[str]) -> str:
    """The blocks that fit in a tag. The first always does."""
    text = ""
    for block in filter(None, blocks):
        if not text or len(text) + len(block) <= _LONGEST:
            text += f"{block}\n\n"
    return text[:_LONGEST].rstrip()


def heading(text: str) -> str:
    return f"**{paragraph(text)}**" if text else ""


def paragraph(text: str) -> str:
    return _escaped(" ".join(safe(text).split()))


def _table(rows: Sequence[Sequence[str]]) -> str:
    """`rows` begins with the heads."""
    heads, *body = rows
    if len(body) > _MOST_ROWS:
        body[_MOST_ROWS:] = [[f"and {len(body) - _MOST_ROWS} more", *[""] * (len(heads) - 1)]]
    return "\n".join([_row(heads), "| --- " * len(heads) + "|", *map(_row, body)])


def _row(cells: Sequence[str]) -> str:
    return "".join(f"| {paragraph(cell)}&emsp; " for cell in cells) + "|"  # the UI pads no cell


def _code(patch: str) -> str:
    """The lines that a patch changes, under their files' names."""
    lines = [line for line in safe(patch).splitlines() if re.match(r"\+|-(?!-- )", line)]
    wrap = partial(textwrap.fill, width=_CODE_WIDTH, subsequent_indent=" " * 8, max_lines=3)
    shown = [_escaped(wrap(line)) for line in lines[:_MOST_DIFF_LINES]]
    while sum(map(len, shown)) > _LONGEST // 3:
        shown.pop()
    if more := len(lines) - len(shown):
        shown.append(f"... and {count(more, 'more line')}, in the artifacts")
    return "<pre>{}</pre>".format("\n".join(shown))


def _escaped(text: str) -> str:
    """Text from a user or a model stays text: the UI would fetch any image that it named."""
    return _MARKUP.sub(lambda found: f"&#{ord(found[0])};", text)
