"""A YAML file whose every part knows its line, so that an error can give it."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import yaml

from llmrl.core.errors import BadInput, suggest
from llmrl.core.text import shorten
from llmrl.storage.yaml_files import MAX_DEPTH, not_yaml


@dataclass(frozen=True)
class Part:
    """Scalars stay text until asked for, so `1e-3` is a number and a name may be `on` or `y`."""

    file: str
    node: yaml.Node

    @classmethod
    def read(cls, text: str, file: str) -> "Part":
        try:
            depth = 0
            for event in yaml.parse(text, yaml.SafeLoader):
                depth += isinstance(event, yaml.CollectionStartEvent)
                depth -= isinstance(event, yaml.CollectionEndEvent)
                assert event.start_mark
                place = f"{file}, line {event.start_mark.line + 1}"
                if depth > MAX_DEPTH:
                    raise BadInput(f"{place}: it is nested over {MAX_DEPTH} deep.\nFlatten it.")
                if isinstance(event, yaml.AliasEvent):  # tuning one use would change the others
                    raise BadInput(f"{place}: aliases are not read.\nWrite the value out.")
            root = yaml.compose(text, yaml.SafeLoader)
        except yaml.YAMLError as error:
            raise not_yaml(error, file) from None
        if root is None:
            raise BadInput(f"{file} is empty.\nIt needs specs and variables.")
        return cls(file, root)

    @property
    def place(self) -> str:
        return f"{self.file}, line {self.node.start_mark.line + 1}"

    @property
    def span(self) -> tuple[int, int]:
        return self.node.start_mark.index, self.node.end_mark.index

    def refusal(self, problem: str, fix: str) -> BadInput:
        return BadInput(f"{self.place}: {problem}\n{fix}")

    def entries(self, required: Collection[str], optional: Collection[str]) -> dict[str, "Part"]:
        """A map's values by key, in any letter case."""
        known = [*required, *optional]
        if not isinstance(self.node, yaml.MappingNode):
            raise self.refusal("this must be a map.", f"Give it the keys {', '.join(required)}.")
        found: dict[str, Part] = {}
        for key_node, value_node in self.node.value:
            key = Part(self.file, key_node)
            name = key.text().lower()
            if name not in known:
                raise key.refusal(f"{shorten(name, 40)} is not a key here.", suggest(name, known))
            if name in found:
                raise key.refusal(f"{name} is given twice.", "Keep one of them.")
            found[name] = Part(self.file, value_node)
        for name in required:
            if name not in found or found[name].is_empty:
                raise self.refusal(f"{name} is missing or empty.", "Give it a value.")
        return {name: part for name, part in found.items() if not part.is_empty}

    def items(self) -> list["Part"]:
        if not isinstance(self.node, yaml.SequenceNode):
            raise self.refusal("this must be a list.", "Begin each entry with a dash.")
        return [Part(self.file, item) for item in self.node.value]

    def text(self) -> str:
        if not isinstance(self.node, yaml.ScalarNode):
            raise self.refusal("this must be one value.", "If it is one, put it in quotes.")
        return str(self.node.value).strip()

    def number(self) -> float | None:
        """The finite number that it spells, if it spells one."""
        try:
            value = float(self.text().replace("\N{MINUS SIGN}", "-"))
        except ValueError:
            return None
        return value if math.isfinite(value) else None

    @property
    def is_empty(self) -> bool:
        return not self.node.value or self.node.tag.endswith(":null")
