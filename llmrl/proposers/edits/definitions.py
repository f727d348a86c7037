"""Putting the functions, methods and constants of a block in place of those of a file."""

import ast
import difflib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from types import UnionType

from llmrl.core.code import parse, undefined_names
from llmrl.core.errors import BadValue
from llmrl.proposers.edits.replacements import indentation, indented, uses_tabs

Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = Function | ast.ClassDef
_Import = ast.Import | ast.ImportFrom
_ELISION = re.compile(
    r"\s*(\.\.\.\s*(#.*)?$|#\s*[\[(]?(\.\.\.|\u2026)"
    r"|#.*\b(rest of the (code|file|function|method|class)|existing code|remains? unchanged))",
    re.IGNORECASE,
)
_USE_SEARCH = "Give whole functions, or a search-and-replace block."


def is_whole(code: str, current: str, name: str, said_so: bool = False) -> bool:
    """Whether code is the file written again. `said_so` gives it the benefit of the doubt."""
    try:
        new, old = parse(code, name).body, parse(current, name).body
    except BadValue:
        return said_so and not code.lstrip("\n")[:1].isspace()
    if not all(map(_is_mergeable, new)):
        known = _own_names(old) or _names(old)
        return said_so or 2 * len(_names(new) & known) >= len(known) > 0
    if any(_is_method(node) and _name(node) not in _names(old) for node in new):
        return False  # it belongs in a class
    if not all(map(_is_mergeable, old)) or undefined_names(code, name) - undefined_names(
        current, name
    ):
        return False
    needed = [node for node in old if isinstance(node, Definition)] if said_so else old
    return _names(needed) <= _names(new)


def defines_nothing(text: str) -> bool:
    """Whether a Python file has only a docstring and imports, as an `__init__.py` often does."""
    try:
        body = parse(text, "").body
    except BadValue:
        return False
    return all(isinstance(node, _Import) or _is_filler(node) for node in body)


def merge(code: str, current: str, name: str, only_definitions: bool = False) -> str:
    """The file with the block's definitions. `only_definitions` passes over examples of use."""
    lines = flush_left(code.split("\n"))
    nodes = parse("\n".join(lines), "Your code").body
    if not (only_definitions or all(map(_is_mergeable, nodes))):
        raise BadValue(f"It is neither the whole file nor functions of it. {_USE_SEARCH}")
    if only_definitions:
        used = {n.id for d in nodes if isinstance(d, Definition) for n in _names_in(d)}
        nodes = [n for n in nodes if isinstance(n, Definition | _Import) or _name(n) in used]
    merging = _Merge(lines, current, parse(current, name))
    merging.into_module([node for node in nodes if _name(node) or isinstance(node, _Import)])
    return merging.result()


def refuse_elisions(code: str, current: str) -> None:
    known = {line.strip() for line in current.split("\n")}
    for line in code.split("\n"):
        if _ELISION.match(line) and line.strip() not in known:
            raise BadValue(f"`{line.strip()[:80]}` leaves code out. Write every line of it.")


def flush_left(lines: Sequence[str]) -> list[str]:
    """Moved left by the first statement's indentation, which a string's lines may lack."""
    first = next((line for line in lines if line.strip()[:1] not in ("", "#")), "")
    lead = first[: len(first) - len(first.lstrip(" \t"))]
    return [line.removeprefix(lead) for line in lines]


def definitions(node: ast.AST, owner: str = "") -> Iterator[tuple[str, Definition]]:
    """Every function and class at any depth, with a name such as `Dock.step`."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, Definition):
            yield owner + child.name, child
            yield from definitions(child, f"{owner}{child.name}.")
        elif not isinstance(child, ast.expr):
            yield from definitions(child, owner)


def span(node: ast.stmt) -> tuple[int, int]:
    """Its lines as a slice, with any decorators."""
    first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
    return first - 1, node.end_lineno or node.lineno


@dataclass
class _Merge:
    """`changes` are slices of the file's lines, each with the lines that take its place."""

    block: list[str]
    current: str
    tree: ast.Module
    changes: list[tuple[int, int, list[str]]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.lines = self.current.split("\n")

    def into_module(self, nodes: Sequence[ast.stmt]) -> None:
        body, new, replaced = self.tree.body, [], []
        for node in nodes:
            if old := self._counterpart(node):
                self._replace(old, node)
                replaced.append(old)
            elif not (isinstance(node, _Import) and _names([node]) <= _names(body)):
                new.append(node)
        if not replaced:
            hint = self._near_miss(new) or _USE_SEARCH
            raise BadValue(f"It replaces no function or constant of the file. {hint}")
        homes = [top for top in body if any(each in replaced for each in ast.walk(top))]
        home = next((top for top in homes if isinstance(top, Definition)), homes[0])
        constants = [node for node in nodes if not isinstance(node, Definition)]
        needed_early = {each.id for node in constants for each in _names_in(node)}
        for node in new:
            if _is_method(node) and isinstance(home, ast.ClassDef):
                self._add(node, span(home)[1], home.body[0], before=1)
            elif _is_method(node):
                hint = self._near_miss([node]) or "Put it inside its class."
                raise BadValue(f"The file has no method {_name(node)}. {hint}")
            elif isinstance(node, _Import):
                self._add(node, self._after_leading(_Import), body[0])
            elif isinstance(node, Definition):
                user = homes[0] if node.name in needed_early else home
                self._add(node, self._above(user), user, after=2)
            elif isinstance(homes[0], Definition) and len(_names_in(node)) == 1:  # a literal
                place = min(self._after_leading(_Import | ast.Assign), self._above(homes[0]))
                self._add(node, place, body[0], before=min(place, 1), after=2 * (not place))
            else:
                self._add(
                    node,
                    self._above(homes[0]),
                    homes[0],
                    after=2 * isinstance(homes[0], Definition),
                )

    def result(self) -> str:
        lines, reached = list[str](), 0
        for start, end, new in sorted(self.changes, key=lambda change: change[:2]):
            if start < reached:
                raise BadValue(f"It gives line {start + 1} of the file twice. Give one version.")
            lines += [*self.lines[reached:start], *new]
            reached = end
        return "\n".join([*lines, *self.lines[reached:]])

    def _near_miss(self, nodes: Sequence[ast.stmt]) -> str:
        known = [old.name for _, old in definitions(self.tree)]
        for node in nodes:
            for close in difflib.get_close_matches(_name(node), known, n=1, cutoff=0.8):
                return f"Is {_name(node)} meant to be {close}?"
        return ""

    def _counterpart(self, node: ast.stmt) -> ast.stmt | None:
        """A function may be given without its class, if no other class has one of that name."""
        if not isinstance(node, Definition):
            return _only([old for old in self.tree.body if _name(old) == _name(node) != ""], node)
        found = [old for _, old in definitions(self.tree) if old.name == node.name]
        alike = [old for old in found if _is_method(old) == _is_method(node)]
        return _only(alike or found, node)

    def _replace(self, old: ast.stmt, new: ast.stmt) -> None:
        """A class that is given with only some of its methods keeps the others."""
        if not (isinstance(old, ast.ClassDef) and isinstance(new, ast.ClassDef)):
            whole = True
        else:
            whole = _names(old.body) <= _names(new.body) and not any(map(_is_ellipsis, new.body))
        if whole:
            start, end = span(old)
            if isinstance(new, Definition) and not new.decorator_list:
                start = old.lineno - 1
            if not _is_same(self.lines[start:end], self.block[slice(*span(new))]):
                self.changes.append((start, end, self._lines_of(new, old)))
            return
        assert isinstance(old, ast.ClassDef) and isinstance(new, ast.ClassDef)
        for member in filter(_name, new.body):
            if own := _only([each for each in old.body if _name(each) == _name(member)], member):
                self._replace(own, member)
            else:
                self._add(member, span(old)[1], old.body[0], before=1)

    def _add(
        self, node: ast.stmt, place: int, like: ast.stmt, before: int = 0, after: int = 0
    ) -> None:
        lines = [*[""] * before, *self._lines_of(node, like), *[""] * after]
        self.changes.append((place, place, lines))

    def _lines_of(self, node: ast.stmt, like: ast.stmt) -> list[str]:
        """The block's lines, as far in as the file's statement `like`."""
        lines = self.block[slice(*span(node))]
        refuse_elisions("\n".join(lines), self.current)
        more = indentation(self.lines[like.lineno - 1]) - indentation(lines[0])
        return [indented(line, more, uses_tabs(self.current)) for line in lines]

    def _above(self, node: ast.stmt) -> int:
        """The line before a statement and its comments. A region's marker is no comment of its."""
        place = span(node)[0]
        while place and re.match(r"#(?!!| llmrl:)", self.lines[place - 1]):
            place -= 1
        return place

    def _after_leading(self, kinds: UnionType) -> int:
        """The line after the file's docstring and its first statements of these kinds."""
        place = self._above(self.tree.body[0])
        for node in self.tree.body:
            if not (isinstance(node, kinds) or _is_filler(node)):
                break
            place = span(node)[1]
        return place


def _only(found: Sequence[ast.stmt], node: ast.stmt) -> ast.stmt | None:
    if len(found) > 1:
        raise BadValue(
            f"{_name(node)} is defined more than once, on lines {found[0].lineno} and "
            f"{found[1].lineno}. Put it inside its class, or give a search-and-replace block."
        )
    return found[0] if found else None


def _is_same(old: Sequence[str], new: Sequence[str]) -> bool:
    return flush_left(old) == flush_left(new)


def _name(node: ast.stmt) -> str:
    if isinstance(node, Definition):
        return node.name
    match node:
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return name
    return ""


def _names(body: Sequence[ast.stmt]) -> set[str]:
    """What these statements define, with each class's own members as `Dock.step`."""
    names = set(map(_name, body))
    for node in body:
        if isinstance(node, _Import):
            names |= {alias.asname or alias.name for alias in node.names}
        elif isinstance(node, ast.ClassDef):
            names |= {f"{node.name}.{member}" for member in _names(node.body)}
    return names - {""}


def _own_names(body: Sequence[ast.stmt]) -> set[str]:
    return _names([node for node in body if not isinstance(node, _Import)])


def _names_in(node: ast.AST) -> list[ast.Name]:
    return [each for each in ast.walk(node) if isinstance(each, ast.Name)]


def _is_mergeable(node: ast.stmt) -> bool:
    return bool(_name(node)) or isinstance(node, _Import) or _is_filler(node)


def _is_filler(node: ast.stmt) -> bool:
    """A docstring, or `...`."""
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _is_ellipsis(node: ast.stmt) -> bool:
    return _is_filler(node) and ast.unparse(node) == "..."


def _is_method(node: ast.stmt) -> bool:
    return isinstance(node, Function) and [a.arg for a in node.args.args[:1]] in (["self"], ["cls"])
