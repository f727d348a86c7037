"""A run's description, which MLflow renders as Markdown at the top of its page."""

import re
from collections.abc import Iterable, Iterator, Sequence

from llmrl.core.candidates import Candidate
from llmrl.core.diffs import file_patch
from llmrl.core.record import Record
from llmrl.core.text import duration, show
from llmrl.report import study_text
from llmrl.report.comparison import Report
from llmrl.report.formatting import safe, spending
from llmrl.report.mlflow import artifacts

_LONGEST = 3800  # characters. A tag holds 5,000 on an old server, and the user may add notes
_MOST_ROWS, _MOST_DIFF_LINES = 20, 30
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
        blocks += [heading(conclusion), paragraph(title), *(table(each.rows) for each in tables)]
    return join([*blocks, *map(paragraph, report.notes)])


def _changes(record: Record) -> Iterator[str]:
    spec, test = record.spec, record.test
    best, label = record.incumbent, "Best" if test else "Best so far (unproven)"
    if test and test.finalist:
        best, label = test.finalist.candidate, "Tested and not kept"
    if best == spec.baseline:
        return
    heads = ["Setting", *(("A", "B") if spec.sides else ("Baseline", label))]
    rows = [
        [name, _shown(spec.baseline, name), _shown(best, name)]
        for name in best.changes_from(spec.baseline)
        if name not in spec.edited
    ]
    yield table([heads, *rows]) if rows else ""
    if edits := file_patch(spec.edited, spec.setup.edited_files(best)):
        yield paragraph(f"{label}, with these edits:")
        yield _code(edits)
    yield from map(paragraph, study_text.preset_changes(record))


def _shown(candidate: Candidate, name: str) -> str:
    if name not in candidate.values:
        return "-"
    value = candidate.values[name]
    return show(safe(value) if isinstance(value, str) else value) or "none"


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


def table(rows: Sequence[Sequence[str]]) -> str:
    """`rows` begins with the heads."""
    heads, *body = rows
    if len(body) > _MOST_ROWS:
        body[_MOST_ROWS:] = [[f"and {len(body) - _MOST_ROWS} more", *[""] * (len(heads) - 1)]]
    lines = [map(paragraph, heads), ["---"] * len(heads), *(map(paragraph, row) for row in body)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _code(patch: str) -> str:
    """The lines that a patch changes, under their files' names."""
    lines = [line for line in safe(patch).splitlines() if re.match(r"\+|-(?!-- )", line)]
    if len(lines) > _MOST_DIFF_LINES:
        lines[_MOST_DIFF_LINES:] = [f"... and {len(lines) - _MOST_DIFF_LINES} more lines"]
    shown = artifacts.readable("\n".join(lines))[: _LONGEST // 3]
    return f"<pre>{_escaped(shown)}</pre>"


def _escaped(text: str) -> str:
    """Text from a user or a model stays text: the UI would fetch any image that it named."""
    return _MARKUP.sub(lambda found: f"&#{ord(found[0])};", text)
