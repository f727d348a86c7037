"""Finding the vector that a reply gives as its answer.

A reply may also quote old vectors, so each run of numbers is weighed by where it stands. In order,
the answer is: a JSON `params`, one that is called the answer, one that opens the reply, one
in a fence or on lines of its own, and the only one in the prose. A run that the words around it
call an earlier vector is never the answer, and a faulty answer is never replaced by a weaker run.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from llmrl.core.errors import BadReply
from llmrl.core.text import count, shorten
from llmrl.llm.parsing import strip_reasoning

MAX_CHARACTERS = 200_000
_CONTEXT = 200  # characters before a run that may say what it is
_KEYED, _ANSWER, _OPENING, _APART, _PROSE = 4, 3, 2, 1, 0

_PLAIN = str.maketrans(
    dict.fromkeys("\u2010\u2011\u2012\u2013\u2212\ufe63\uff0d", "-")
    | dict.fromkeys("\xa0\u2009\u202f\t\r", " ")
    | dict.fromkeys("*$\\\ufeff\u200b")
)
_NUMBER = r"[-+]?(?:\d++(?:\.\d++)?+|\.\d++)(?:[eE][-+]?\d++)?+(?![\w/%]|\.\d)"
_INDEX = r"""(?:\b(?:param(?:eter)?s?|theta|[pwx])[ _]?(?:\[ ?(\d{1,6}) ?\]|(\d{1,6}))
    |(?<!\w)\[(\d{1,6})\]|"(\d{1,6})(?="))"""
_ENTRY = re.compile(rf"""{_INDEX}["'`]?\ *+[:=]\ *+["'`]?({_NUMBER})["'`]?""", re.I | re.X)
_ENTRY_GAP = re.compile(
    r"\ *+(?:\([^()\n]{0,80}\)|(?:\#|//)[^\n]*+)?(?:[\s,;`\"]|- |and |\d++[.)] )*+"
)
_UNINDEXED = re.compile(rf"\bparams? *+[:=] *+({_NUMBER})[ ,;]*+$", re.I)
_LIST = re.compile(
    rf"(?<![\w.+-])(?:[\[(]\s*+)*+{_NUMBER}"
    rf"(?:(?:[\"\]]? *+[,;]\s*+[\"\[]?| ++|\]\s*+\[){_NUMBER})*+(?:[\s,]*+[\])])*+"
)
_COLUMN = re.compile(rf"(?:^ *+{_NUMBER} *+(?:\n|\Z)){{2,}}+", re.M)
_KEY = re.compile(r"""["'](?:agent\.)?(?:params|parameters|vector)["']\s*+:[\s{\["]*+$""", re.I)
_LABEL = re.compile(
    r"""(?:[\s`>#"'{\[(-]|json|python|text|np\.array|line\ 1\ ?:|\b1[.)]
    |(?:param(?:eter)?s?|vector|weights|policy)\ *+[:=]?)*+""",
    re.I | re.X,
)
_NEW = r"""answer|final|new|next|propos\w+|suggest\w*|try|choose|choice|recommend\w*|updated|revised
    |corrected|instead"""
_OLD = r"""best|previous\w*|earlier|old|last|prior|current\w*|tried|was|were|had|gave|scored|so\ far
    |history|built\ on|based\ on|from|near|around|close\ to|than|examples?"""
_CUE = re.compile(rf"\b(?:(?P<new>{_NEW})|{_OLD})\b", re.I | re.X)
_RELATION = re.compile(r"\b(?:based on|from|near|around|close to|than)\b", re.I)
_SCORED = re.compile(
    r"""[\s;,|)\]]*+(?:f\s?\(params\)|f\ ?[:=]|->|=>)\s*+[:=]?\s*+-?\d
    |[\ ;,)\]]*+\(?(?:which\ |that\ )?
    (?:gave|scored|got|achieved|returned|yielded|was\ the\ best)\b""",
    re.I | re.X,
)
_SENTENCE_END = re.compile(r"[.!?]\s|\n")
_LINE_END = re.compile(r"[ .;,`\"'}\])]*+(?:\n|\Z)")


@dataclass(frozen=True)
class _Run:
    """Numbers that belong together, as pairs of index and value."""

    start: int
    end: int
    entries: tuple[tuple[int, float], ...]


def parse_vector(reply: str, size: int) -> tuple[float, ...]:
    """The answer as written, unchecked against any range. Raises `BadReply` if there is none."""
    if len(reply) > MAX_CHARACTERS:
        raise BadReply(f"It is over {MAX_CHARACTERS:,} characters long. Keep it short.")
    text = strip_reasoning(reply).translate(_PLAIN)
    ranked: dict[int, list[_Run]] = {}
    previous = 0
    for run in _runs(text, size):
        rank = _rank(text, run, previous)
        previous = run.end
        # A few numbers in a sentence are a remark. Most of a vector is an answer with a fault.
        enough = size if rank == _PROSE else min(size // 2 + 1, size)
        if rank == _KEYED or (rank == _OPENING and _LINE_END.match(text, run.end)):
            enough = 1
        if rank is not None and len(run.entries) >= enough:
            ranked.setdefault(rank, []).append(run)
    if not ranked:
        raise BadReply(f"It gives no new vector of {count(size, 'number')}.")
    top = max(ranked)
    if top >= _ANSWER:  # a later answer corrects an earlier one
        return _values(ranked[top][-1], size)
    vectors = {_values(run, size) for run in ranked[top]}
    if len(vectors) > 1:
        raise BadReply("It gives several vectors. Give only the new one.")
    return vectors.pop()


def _runs(text: str, size: int) -> list[_Run]:
    runs = list(_indexed(text, size))
    for pattern in (_COLUMN, _LIST):
        pieces, position = [], 0
        for run in runs:
            pieces += [text[position : run.start], "_" * (run.end - run.start)]
            position = run.end
        for found in pattern.finditer("".join([*pieces, text[position:]])):
            numbers = re.findall(_NUMBER, found[0])
            if len(numbers) >= min(size, 2):
                end = found.start() + len(found[0].rstrip())
                runs.append(_Run(found.start(), end, tuple(enumerate(map(float, numbers)))))
        runs.sort(key=lambda run: run.start)
    return runs


def _indexed(text: str, size: int) -> Iterator[_Run]:
    entries: list[tuple[int, float]] = []
    start = end = 0
    for found in _ENTRY.finditer(text):
        index = int(next(group for group in found.groups()[:-1] if group))
        if entries:
            gap = text[end : found.start()]
            again = index == entries[0][0] and (len(entries) >= size or "\n" in gap)
            if again or not _ENTRY_GAP.fullmatch(gap):
                yield _Run(start, end, tuple(entries))
                entries = []
        if not entries:
            start = found.start()
            if index == 1 and (first := _UNINDEXED.search(text, max(start - 40, end), start)):
                start, entries = first.start(), [(0, float(first[1]))]
        entries.append((index, float(found.groups()[-1])))
        end = found.end()
    if entries:
        yield _Run(start, end, tuple(entries))


def _rank(text: str, run: _Run, previous: int) -> int | None:
    """None for a quoted vector. `previous` is where the run before it ended."""
    before = text[max(run.start - _CONTEXT, previous) : run.start]
    if _SCORED.match(text, run.end):
        return None
    opens = len(before) == run.start and _LABEL.fullmatch(before) is not None
    # The words that lead up to it: its own sentence, or a line above that ends in a colon.
    lines = before.split("\n")
    apart = (len(lines) > 1 or opens) and _LABEL.fullmatch(lines[-1]) is not None
    while len(lines) > 1 and _LABEL.fullmatch(lines[-1]):
        lines.pop()
    lead = lines[-1].rstrip()
    lead = "" if apart and not (lead.endswith(":") or lead.startswith("#")) else lead
    cues = list(_CUE.finditer(_SENTENCE_END.split(lead)[-1]))
    introduced = apart or lead.rstrip(' "[`').endswith((":", "=", " is"))
    ends_line = _LINE_END.match(text, run.end) is not None
    if _KEY.search(before):
        return None if apart and cues and not cues[-1]["new"] else _KEYED
    if cues and not cues[-1]["new"]:
        # "I try one close to the best:" introduces a new vector, if the reply has no other.
        offered = apart and ends_line and any(cue["new"] for cue in cues)
        return _PROSE if offered and _RELATION.search(lead) else None
    if opens:
        return _OPENING
    if cues and introduced and ends_line:
        final = any(cue[0].lower() in ("answer", "final", "corrected") for cue in cues)
        return _ANSWER if final else _APART
    return _APART if apart and ends_line else _PROSE


def _values(run: _Run, size: int) -> tuple[float, ...]:
    given: dict[int, float] = {}
    for index, value in run.entries:
        if given.setdefault(index, value) != value:
            raise BadReply(f"It gives params[{index}] twice, with different values.")
        if not math.isfinite(value):
            raise BadReply(f"params[{index}] is not a finite number.")
    if sorted(given) != list(range(size)):
        missing = ", ".join(f"params[{index}]" for index in range(size) if index not in given)
        lacks = f" It lacks {shorten(missing, 120)}." if missing else ""
        raise BadReply(
            f"It gives {count(len(given), 'value')}, and exactly {size} are needed: "
            f"params[0] to params[{size - 1}].{lacks}"
        )
    return tuple(given[index] + 0.0 for index in range(size))
