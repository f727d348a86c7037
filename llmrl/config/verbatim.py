"""Values that must stay as they were typed, where YAML or Hydra would read `on` or `1.10`."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from antlr4 import CommonTokenStream, InputStream
from hydra.grammar.gen.OverrideLexer import OverrideLexer
from hydra.grammar.gen.OverrideParser import OverrideParser

from llmrl.core.overrides import split
from llmrl.core.type_names import SCRIPT
from llmrl.storage.yaml_files import ITEM

# Settings that hold text, which may look like a number.
_NAMES = (
    "task",
    "notes*",
    "start",
    "earlier",
    "tracking.experiment",
    "hydra.run.dir",
    "hydra.sweep.dir",
    "llm.model",
    "agent.score",
    "agent.results",
    "agent.curve.*",
    "agent.metrics.*",
    "language.actions.*",
    "language.observations.*",
)
_NULL = re.compile(r"~|null|", re.IGNORECASE)
# What is written again just as it was typed, and so may keep its type.
_CANONICAL = re.compile(r"true|false|0|-?[1-9]\d*|(?=.{,16}$)-?(0|[1-9]\d*)\.(0|\d*[1-9])")
# As typed, argparse would take it for a flag. As a number it is written out in full.
_NEGATIVE_EXPONENT = re.compile(r"-[\d.]+[eE][-+]?\d+")
_CONVERTED = (OverrideLexer.INT, OverrideLexer.FLOAT, OverrideLexer.BOOL, OverrideLexer.NULL)


@dataclass(frozen=True)
class Spelling:
    """Patterns of the keys whose values go to a script: its `arguments`, and its `choices`."""

    arguments: tuple[str, ...] = ()
    choices: tuple[str, ...] = ()

    @classmethod
    def of(cls, agent: Any) -> "Spelling":
        if not isinstance(agent, Mapping) or agent.get("type") != SCRIPT:
            return cls()
        knobs = agent.get("knobs")
        # RL Zoo's knobs go into a YAML file, as the values that they are.
        knobs = knobs if isinstance(knobs, Mapping) and not agent.get("zoo") else {}
        names = [name for name, k in knobs.items() if isinstance(k, Mapping) and "choices" in k]
        places = ["agent.{}", "agent.knobs.{}.value"]
        places += [f"{place}.*" for place in (*places, "agent.knobs.{}.choices")]
        return cls(
            ("agent.variables.*", "agent.command.*", "agent.evaluate.*"),
            tuple(place.format(name) for name in names for place in places),
        )

    def is_text(self, key: str, typed: str) -> bool:
        """Whether this unquoted value of the key is taken as the text that it is."""
        if _matches(key, self.arguments):
            return True
        if _CANONICAL.fullmatch(typed):
            return False
        if _matches(key, self.choices):
            return not (_NEGATIVE_EXPONENT.fullmatch(typed) or typed in ("null", "~"))
        return _matches(key, _NAMES) and not _NULL.fullmatch(typed)

    def quoted(self, override: str) -> str:
        """The override, which is known to parse, with quotes around each such value."""
        parser = OverrideParser(CommonTokenStream(OverrideLexer(InputStream(override))))
        for key, token in reversed([*_converted(parser.override(), split(override)[0])]):
            if self.is_text(key, token.text):
                override = f"{override[: token.start]}'{token.text}'{override[token.stop + 1 :]}"
        return override


def _matches(key: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(key, pattern) for pattern in patterns)


def _converted(node: Any, key: str) -> Iterator[tuple[str, Any]]:
    """Each token that Hydra would read as something other than text, with its full key."""
    if isinstance(node, OverrideParser.PrimitiveContext):
        tokens = [each.symbol for each in node.children if each.symbol.type != OverrideLexer.WS]
        if len(tokens) == 1 and tokens[0].type in _CONVERTED:
            yield key, tokens[0]
        return
    if isinstance(node, OverrideParser.FunctionContext) and node.ID().getText() != "choice":
        return  # range() and its like take numbers
    if isinstance(node, OverrideParser.DictKeyValuePairContext):
        key = f"{key}.{node.dictKey().getText().strip()}"
    elif isinstance(node, OverrideParser.ListContainerContext):
        key = f"{key}.{ITEM}"
    for child in getattr(node, "children", None) or ():
        yield from _converted(child, key)
