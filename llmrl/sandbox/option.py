"""What `agent=code` and `rewards=code` have in common."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any, ClassVar

from llmrl.core.code import declared_knobs, standalone
from llmrl.core.errors import BadInput, BadValue, suggest
from llmrl.core.knobs import MAX_TEXT
from llmrl.sandbox import launcher
from llmrl.sandbox.process import Sandbox
from llmrl.sandbox.source import Interface, check_source
from llmrl.sandbox.wire import UNCONFINED
from llmrl.storage.files import read_text

_LARGEST_LIMIT = 1_000_000


def starter_text(name: str) -> str:
    return (resources.files("llmrl.sandbox") / "starters" / name).read_text(encoding="utf-8")


@dataclass(frozen=True)
class CodeOption:
    """`settings` holds values for the knobs that the source declares."""

    interface: ClassVar[Interface]

    source: str | None
    file: Path | None
    allow_unconfined: bool
    call_seconds: float
    cpu_seconds: int
    memory_mb: int
    output_kb: int
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        group = self._group
        for name in ("call_seconds", "cpu_seconds", "memory_mb", "output_kb"):
            if not 0 < getattr(self, name) <= _LARGEST_LIMIT:
                raise BadValue(
                    f"{group}.{name}={getattr(self, name)} is not a usable limit.",
                    f"Choose a number above 0 and up to {_LARGEST_LIMIT:,}.",
                )
        if self.source is not None:
            if self.file is not None:
                raise BadInput(f"{group}.source and {group}.file are both set.\nKeep one of them.")
            self._check(self.source)

    def embedded(self) -> dict[str, object]:
        """The settings that put the starting code into the study, so that it needs no file."""
        return {"source": self._text(), "file": None}

    def isolation(self) -> str:
        """What confines the code. Raises `BadInput` if nothing can, unless that is allowed."""
        name, obstacle = launcher.shared().isolation
        if name == UNCONFINED and not self.allow_unconfined:
            raise BadInput(
                f"{self._group}=code runs model-written code, which cannot be confined on this "
                f"machine: {obstacle}.\nUse Linux with libseccomp installed, or set "
                f"{self._group}.allow_unconfined=true to let that code run with your own rights."
            )
        return name

    @property
    def _group(self) -> str:
        return self.interface.knob.partition(".")[0]

    def _starter(self) -> str:
        return starter_text(self.interface.starter)

    def _text(self) -> str:
        if self.source is not None:
            return self.source
        if self.file is None:
            text = self._starter()
        else:
            text = read_text(Path(self.file), f"{self._group}.file", limit=MAX_TEXT)
        try:
            self._check(text)
        except BadValue as error:
            if self.file is None:
                raise
            raise BadInput(f"{self._group}.file={self.file} cannot be used.\n{error}") from None
        return text

    def _check(self, source: str) -> None:
        check_source(source, self.interface)
        name, group = self.interface.knob, self._group
        knobs = {knob.name.partition(".")[2]: knob for knob, _ in declared_knobs(source, name)}
        fields = {field.name for field in dataclasses.fields(self)}
        for key in sorted(fields & set(knobs)):  # or code could set its own limits
            raise BadValue(f"KNOBS in {name}: the name {key!r} is taken. Choose another.")
        for key, value in self.settings.items():
            if key not in knobs:
                raise BadValue(
                    f"{group}.{key} is not among the KNOBS in {name}.",
                    suggest(key, [*knobs, *fields - {"settings"}]),
                )
            knobs[key].check(value)

    def _program(self) -> str:
        return standalone(self._text(), self.settings)

    def _sandbox(self, program: str, seed: int) -> Sandbox:
        """A new confined process that has run the program's top level."""
        self.isolation()
        limits = {
            "cpu_seconds": self.cpu_seconds,
            "memory_mb": self.memory_mb,
            "output_kb": self.output_kb,
        }
        sandbox = Sandbox(self.interface.knob, limits, self.call_seconds)
        sandbox.call("load", self.interface.knob, program, seed)
        return sandbox
