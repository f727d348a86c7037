"""A reply that is prose and code, with no JSON around it."""

import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from llmrl.core.code import is_path, is_python
from llmrl.core.errors import BadValue
from llmrl.core.text import shorten
from llmrl.llm.parsing import extract_json, strip_reasoning
from llmrl.proposers.edits import Code, Edit, edited, names_file, read_edits
from llmrl.proposers.edits.definitions import defines_nothing
from llmrl.proposers.edits.formats import REPLACE, SEARCH, file_named, is_diff_header

_FENCE = re.compile(
    r"(?:^(?P<lead>[ \t]*)|(?<![`~])(?=`+\w))(?P<ticks>`{3,}|~{3,})(?P<info>[^`]*)$"
)
_HEADING = re.compile(r"[#*\s]*(?:variant|option|alternative) #?(?:\d+|[A-E])\b[*:.)\s-]*", re.I)
_NOT_CODE = ("bash", "sh", "shell", "console", "output")


@dataclass
class Section:
    """One variant. Each block is the line that may name its file, and its text."""

    prose: list[str] = field(default_factory=list)
    blocks: list[tuple[str, str]] = field(default_factory=list)
    settings: list[str] = field(default_factory=list)

    @property
    def explanation(self) -> str:
        return " ".join(" ".join(self.prose).split())

    def values(self) -> dict[str, object]:
        """The knobs of its JSON objects. Raises `BadReply`."""
        found = {key: value for text in self.settings for key, value in extract_json(text).items()}
        self.prose += [str(found.pop("explanation"))] if "explanation" in found else []
        return {key: value for key, value in found.items() if key != "action"}

    def texts(self, files: Mapping[str, str]) -> dict[str, str]:
        """The new text of each file that it edits. Raises `BadValue`."""
        texts, rewritten = dict(files), set[tuple[str, str]]()
        for heading, block in self.blocks:
            for edit in read_edits(block):
                edit = replace(edit, file=edit.file or _file_of(heading, block))
                name, text = _placed(edit, texts)
                if isinstance(edit, Code):
                    if edited(name, files[name], [edit]) == files[name]:
                        continue  # it only quotes the code as it is
                    own = {(name, each) for each in re.findall(r"def (\w+)", edit.text)[:1]}
                    if own & rewritten and "class " not in edit.text:
                        raise BadValue(
                            f"Two blocks rewrite {min(own)[1]}. Give one, or begin each version "
                            "with a line of its own: Variant 1, Variant 2."
                        )
                    rewritten |= own
                texts[name] = text
        return {name: text for name, text in texts.items() if text != files[name]}


def read_sections(reply: str) -> list[Section]:
    """The variants that hold code or settings. A line such as `Variant 2` begins one."""
    sections, heading = [Section()], ""
    for info, text in _parts(strip_reasoning(reply).replace("\r\n", "\n").split("\n")):
        if info is None and (found := _HEADING.match(text)):
            sections.append(Section())
            text = text[found.end() :]
        section = sections[-1]
        if re.match(r'\s*\{\s*"', text) and not file_named(info or ""):
            section.settings.append(text)
        elif info is None:
            section.prose += [] if file_named(text) and " " not in text.strip("#*` ") else [text]
            heading = text if text.strip() else heading
        elif info.lower() not in _NOT_CODE and text.strip():
            section.blocks.append((info if file_named(info) else heading, text))
    if len(sections) > 1:  # what comes before the first variant introduces them all
        for section in sections[1:]:
            section.prose = section.prose if section.explanation else sections[0].prose
        del sections[0]
    return [section for section in sections if section.blocks or section.settings]


def _parts(lines: list[str]) -> Iterator[tuple[str | None, str]]:
    """Each block with its fence's info string, and each other line with None."""
    number = 0
    while number < len(lines):
        line, end = lines[number], number + 1
        if fence := _FENCE.search(line[:1000]):
            closing = re.compile(rf"\s*{fence['ticks']}[`~]*\s*")
            end = _first(lines, end, closing)
            body = "\n".join(lines[number + 1 : end])
            if fence.start():
                yield None, line[: fence.start()]
            yield fence["info"].strip(), textwrap.dedent(body) if fence["lead"] else body
            end += 1
        elif SEARCH.fullmatch(line):
            end = _first(lines, end, REPLACE) + 1
            yield "", "\n".join(lines[number:end])
        elif is_diff_header(lines, number):
            end = _first(lines, end, re.compile(r"(?!diff --git |index )[^-+@\\ \t].*"))
            yield "", "\n".join(lines[number:end])
        elif re.match(r'\s*\{\s*("|$)', line):
            end = _first(lines, number, re.compile(r".*\}\s*")) + 1
            yield None, "\n".join(lines[number:end])
        else:
            yield None, line
        number = end


def _first(lines: Sequence[str], start: int, pattern: re.Pattern[str]) -> int:
    return next((n for n in range(start, len(lines)) if pattern.fullmatch(lines[n])), len(lines))


def _file_of(heading: str, block: str) -> str:
    first = block.lstrip().partition("\n")[0]
    commented = re.fullmatch(r"#\s*(?:\w+:? )?\S+", first)
    return (file_named(first) if commented else "") or file_named(heading)


def _placed(edit: Edit, texts: Mapping[str, str]) -> tuple[str, str]:
    """The file that an edit is for, and its new text. One that names none must fit only one."""
    names = [name for name in texts if edit.file and names_file(edit.file, name)]
    if edit.file and not names and all(map(is_path, texts)):
        raise BadValue(f"{shorten(edit.file, 60)} may not be changed. Only {', '.join(texts)} may.")
    names = [name for name in names if name == edit.file] or names or [*texts]
    fits, problems = {}, {}
    for name in names:
        if isinstance(edit, Code) and len(names) > 1 and _takes_any_code(name, texts[name]):
            continue
        try:
            fits[name] = edited(name, texts[name], [edit])
        except BadValue as error:
            problems[error.problem] = error.problem.removeprefix(f"Edit 1 of {name}: ")
    if len(fits) > 1:
        raise BadValue(f"A block fits {' and '.join(fits)}. Write its path on the line before it.")
    if not fits:
        naming = ["Write the file's path on the line before the block."] * (len(names) > 1)
        alike = len(problems) > 1 and len({*problems.values()}) == 1
        said = [*problems.values()][:1] if alike else [*problems][:3]
        raise BadValue(" ".join([*said, *naming]))
    return fits.popitem()


def _takes_any_code(name: str, text: str) -> bool:
    """Whether any block would do as the whole file, so that only its path can choose it."""
    return is_path(name) and (not is_python(name) or defines_nothing(text))
