"""The one function, or the few lines, that a small model is asked to change."""

import ast
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from llmrl.core.code import REGION_END, REGION_START, is_path, is_python, normalized, parse
from llmrl.core.errors import BadValue
from llmrl.proposers.edits import Code, as_saved, edited, read_edits
from llmrl.proposers.edits.definitions import (
    Function,
    definitions,
    flush_left,
    merge,
    refuse_elisions,
    span,
)
from llmrl.proposers.edits.replacements import indentation, indented, uses_tabs

_MOST_LINES = 40  # so that the reply fits in the default model's 768 tokens
# Of a project's file. A small model that must copy more loses lines, and is slow about it.
_FEW_LINES = 8
_LINES_BEFORE = 12
# What learning depends on, in any RL code. It orders the excerpts, and every one gets its turn.
_REWARD = re.compile(r"reward|penalt|bonus|cost", re.IGNORECASE)
_LEARNING = re.compile(rf"{_REWARD.pattern}|loss|adv|target|gamma|discount|epsilon|entropy", re.I)
_LONGEST_LINE = 200
_LINE_DIFF = re.compile(r"\s*-(.+)\n\+(.+)\s*")
_DEFINED = re.compile(r"^\s*(?:def )?([\w.]+)(?=\s*[-+*]?=|\(.*:$)", re.MULTILINE)


@dataclass(frozen=True)
class Excerpt:
    """Lines `start` to `end` of a code knob, as a slice. `function` names one that they are."""

    knob: str
    source: str
    start: int
    end: int
    function: str = ""

    @property
    def text(self) -> str:
        return "\n".join(flush_left(_lines(self.source)[self.start : self.end]))

    @property
    def context(self) -> str:
        """The imports and constants that it uses, and the lines of its function before it."""
        lines, words = _lines(self.source), set(re.findall(r"\w+", self.text))
        found = []
        for node in parse(self.source, self.knob).body if is_python(self.knob) else ():
            names = [alias.asname or alias.name for alias in getattr(node, "names", ())]
            names += re.findall(r"\w+", " ".join(map(ast.unparse, getattr(node, "targets", ()))))
            start, end = span(node)
            if words.intersection(names) and end <= self.start and end - start <= _FEW_LINES:
                found += lines[start:end]
            if start < self.start < end and not self.function:
                before = lines[max(start, self.start - _LINES_BEFORE) : self.start]
                found += ["...", textwrap.dedent("\n".join(before))]
        return "\n".join(found[:_MOST_LINES])

    @property
    def statements(self) -> dict[str, ast.stmt]:
        """The assignments and returns that it has once, on lines of their own, by their text."""
        if not is_python(self.knob):
            return {}
        lines, found = _lines(self.source), []
        for node in ast.walk(parse(self.source, self.knob)):
            if isinstance(node, ast.stmt) and _head(node) and self.start < node.lineno <= self.end:
                before = lines[node.lineno - 1].encode()[: node.col_offset]
                after = lines[span(node)[1] - 1].encode()[node.end_col_offset :]
                if not (before + after.partition(b"#")[0]).strip():
                    found.append((ast.unparse(node), node))
        texts = [text for text, _ in found]
        return {t: node for t, node in found if texts.count(t) == 1 and len(t) <= _LONGEST_LINE}

    @property
    def pattern(self) -> str | None:
        """A diff of one line, and a sentence.

        Left free, a small model adds lines without end. Asked only for the new line, it copies the
        old one.
        """
        starts = "|".join(
            re.escape(f"- {text}\n+ {_head(node)} ") for text, node in self.statements.items()
        )
        rest = rf"[^\n`#]{{1,{_LONGEST_LINE}}}\n```\n[^\n`]{{10,160}}"
        return rf"```diff\n({starts}){rest}" if starts else None

    @property
    def relevance(self) -> tuple[int, int]:
        """A reward's own lines come first: a task's is new, and learning code is mostly not."""
        defined = " ".join(_DEFINED.findall(self.text))
        return len(_REWARD.findall(defined)), len(_LEARNING.findall(self.text))

    def rewritten(self, blocks: Sequence[str]) -> str:
        """The source after the first block that changes what it does. Raises `BadValue`."""
        problems = []
        for block in blocks:
            try:
                if _meaning(text := self._with(block), self.knob) != _meaning(
                    self.source, self.knob
                ):
                    return text
            except BadValue as error:
                problems.append(error)
        raise problems[0] if problems else BadValue("The code is the same as before. Change it.")

    def _with(self, block: str) -> str:
        lines, name = _lines(self.source), self.function.rpartition(".")[2]
        start, end = self.start, self.end
        if (diff := _LINE_DIFF.fullmatch(block)) and (old := self.statements.get(diff[1].strip())):
            block, name, (start, end) = diff[2], "", span(old)
        elif isinstance((edits := read_edits(block))[0], Code):
            block = edits[0].text
        else:
            return edited(self.knob, self.source, edits)
        new = flush_left(block.strip("\n").split("\n"))
        if name and not re.search(rf"^\s*(async )?def {name}\(", block, re.MULTILINE):
            raise BadValue(f"Write the whole function, from `def {name}(` to its last line.")
        if name:
            if self.function != name and not re.search(r"^class ", "\n".join(new), re.MULTILINE):
                new = self._in_its_class(new)
            text = merge("\n".join(new), "\n".join(lines), self.knob, only_definitions=True)
        else:
            refuse_elisions(block, self.source)
            first = next(line for line in lines[start:] if line.strip())
            new = [line for line in new if line.strip().lower() not in (REGION_START, REGION_END)]
            new = [indented(line, indentation(first), uses_tabs(self.source)) for line in new]
            text = "\n".join([*lines[:start], *new, *lines[end:]])
        return as_saved(self.source, text) if is_path(self.knob) else text

    def _in_its_class(self, lines: list[str]) -> list[str]:
        """Another class may have a method of the same name."""
        *_, owner, name = self.function.split(".")
        known = dict(definitions(parse(self.source, self.knob)))
        if not isinstance(known[self.function.rpartition(".")[0]], ast.ClassDef):
            return lines
        body = parse("\n".join(lines), "Your code").body
        for start, end in (span(n) for n in body if isinstance(n, Function) and n.name == name):
            method = [line and f"    {line}" for line in lines[start:end]]
            return [*lines[:start], f"class {owner}:", "    ...", *method, *lines[end:]]
        return lines


def choose_excerpt(sources: Mapping[str, str], turn: int) -> Excerpt | None:
    """Every other turn goes to one of the two likeliest, and the rest go round the others."""
    found = [each for name, source in sources.items() for each in _excerpts(name, source)]
    found.sort(key=lambda excerpt: excerpt.relevance, reverse=True)
    group = found[2:] if turn % 2 and found[2:] else found[:2]
    return group[turn // 2 % len(group)] if group else None


def _excerpts(name: str, source: str) -> Iterator[Excerpt]:
    lines = _lines(source)
    markers = [
        n for n, line in enumerate(lines) if line.strip().lower() in (REGION_START, REGION_END)
    ]
    regions = [(start + 1, end) for start, end in zip(markers[::2], markers[1::2], strict=True)]
    tree = parse(source, name) if is_python(name) else ast.Module([], [])
    names = {node: path for path, node in definitions(tree)}
    most = _FEW_LINES if is_path(name) and not regions else _MOST_LINES
    for start, end in regions or [(0, len(lines))]:
        parts = [*_parts(tree.body, start, end, most)]
        functions = any(node for *_, node in parts)
        if start < end <= start + _MOST_LINES and (regions or not parts) and not functions:
            parts = [(start, end, None)]
        for first, last, node in parts:
            if any(line.strip() for line in lines[first:last]):
                yield Excerpt(name, source, first, last, names[node] if node else "")


def _parts(
    body: Sequence[ast.stmt], start: int, end: int, most: int
) -> Iterator[tuple[int, int, Function | None]]:
    """The functions that are short enough, and runs of the statements in or beside the others."""
    run: list[int] = []
    for node in body:
        first, last = span(node)
        longest = most if hasattr(node, "body") else _MOST_LINES  # which cannot be split
        fits = start <= first and last <= end and last - first <= longest
        plain = fits and not isinstance(node, Function | ast.ClassDef | ast.Import | ast.ImportFrom)
        plain &= not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
        if run and not (plain and last - run[0] <= _FEW_LINES):
            yield run[0], run[1], None
            run = []
        if plain:
            run = [run[0] if run else first, last]
        elif fits and isinstance(node, Function):
            yield first, last, node
        elif first < end and start < last:
            for part in ("body", "orelse"):
                yield from _parts(getattr(node, part, ()), start, end, most)
    if run:
        yield run[0], run[1], None


def _head(node: ast.AST) -> str:
    """`reward =`, `total +=` or `return`. Empty for any other statement."""
    if isinstance(node, ast.Return) and node.value:
        return "return"
    is_assignment = isinstance(node, ast.Assign | ast.AugAssign)
    return ast.unparse(node).partition("= ")[0] + "=" if is_assignment else ""


def _lines(source: str) -> list[str]:
    return normalized(source).split("\n")


def _meaning(source: str, name: str) -> str:
    """Comments, docstrings and spacing do not count."""
    if not is_python(name):
        return source
    tree = parse(source, name)
    for node in (tree, *(each for _, each in definitions(tree))):
        node.body = node.body[ast.get_docstring(node) is not None :]
    return ast.dump(tree)
