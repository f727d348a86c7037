"""Numbers, costs and untrusted text, as every view prints them."""

import csv
import io
from collections.abc import Sequence

from llmrl.core.budget import Spent
from llmrl.core.text import count, printable, shorten
from llmrl.core.verdicts import Interval
from llmrl.keys.redaction import redact


def safe(text: str) -> str:
    """Text with no key and no control character in it."""
    return printable(redact(text))


def safe_line(text: str, limit: int) -> str:
    """`safe` on one line. Keys are masked first, as a cut one would not be recognised."""
    return shorten(redact(text), limit)


def csv_text(rows: Sequence[Sequence[object]]) -> str:
    """CSV in which no text cell can be read as a spreadsheet formula."""

    def cell(value: object) -> object:
        if not isinstance(value, str):
            return value
        text = safe_line(value, 1000)
        return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text

    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows([map(cell, row) for row in rows])
    return out.getvalue()


def figure(value: float, sign: str = "") -> str:
    """A measurement to about three significant digits."""
    size = abs(value)
    if 0 < size < 0.001 or size >= 1e9:
        return f"{value:{sign}.2g}"
    return f"{value + 0.0:{sign},.{0 if size >= 1000 else 2 if size >= 1 or size == 0 else 3}f}"


def interval(gain: Interval) -> str:
    """`+1.00 (0.810 to 1.19)`"""
    return f"{figure(gain.mean, '+')} ({figure(gain.low)} to {figure(gain.high)})"


def dollars(usd: float) -> str:
    return f"${usd:,.{2 if usd >= 1 else 4}f}"


def spending(spent: Spent, trial: str = "trial") -> str:
    parts = [count(spent.trials, trial)]
    if spent.trainings and round(spent.trainings, 1) != spent.trials:
        parts[0] += f" that cost {spent.trainings:,.1f} trainings"
    if spent.env_steps or not spent.trials:  # a script's may be unknown
        parts.append(count(spent.env_steps, "env step"))
    if spent.llm_calls:
        parts += [count(spent.llm_calls, "LLM call"), count(spent.tokens, "token")]
    if spent.usd:
        parts.append(dollars(spent.usd))
    return ", ".join(parts)
