"""`rewards=hprs`: hierarchical potential-based reward shaping, from a file of requirements."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from llmrl.core.errors import BadInput, BadValue, suggest
from llmrl.core.knobs import MAX_TEXT
from llmrl.core.options import FromDocument
from llmrl.rewards.hprs.shaping import Shaping
from llmrl.rewards.hprs.spec import Spec, read_spec
from llmrl.storage.files import read_text

_SHIPPED = Path(__file__).with_name("warehouse.yaml")
_REACH = 4.0  # a constant's default range is from this many times less to this many times more
_TERMS = ("base", "safety", "target", "comfort")
_ROLES = {
    "progress": "Paid for each unit that {} falls.",
    "penalties": "Charged on every step for each unit of {}.",
}


@dataclass(frozen=True)
class HPRS(FromDocument):
    """`spec` is the file's name and `text` is what it held. `settings` has the constants."""

    spec: str
    text: str
    discount: float | None
    scale: float
    terminal: Literal["invariant", "original"]
    base: str
    progress: dict[str, str]
    penalties: dict[str, str]
    settings: Mapping[str, float] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.discount is not None and not 0 <= self.discount <= 1:
            raise BadValue(f"rewards.discount={self.discount} must be 0 to 1, or null.")
        if self.scale < 0:
            raise BadValue(f"rewards.scale={self.scale} would pay for harm.", "Use 0 or more.")
        variables = self._parsed.variables
        if self.base not in (bases := ["auto", "target", "native", *variables]):
            raise BadValue(f"rewards.base={self.base} is not a choice.", suggest(self.base, bases))
        for setting in _ROLES:
            for weight, name in self._in_force(getattr(self, setting)).items():
                if name not in variables:
                    raise BadInput(
                        f"rewards.{setting}.{weight}={name} is not a variable of {self.spec}.\n"
                        f"Set it to the variable that {weight} weighs. {suggest(name, variables)}"
                    )

    @classmethod
    def expanded(cls, data: Mapping[str, Any]) -> dict[str, Any]:
        """The group's config with the file's text, and a value and a knob for each constant."""
        if not data.get("spec"):
            raise BadInput("rewards=hprs needs a file of requirements.\nAdd rewards.spec=FILE.")
        file = str(data["spec"])
        if file == _SHIPPED.stem and not Path(file).is_file():
            file = str(_SHIPPED)
        text = read_text(Path(file), "rewards.spec", MAX_TEXT)
        spec, ranges = _read(text, file), data.get("knobs") or {}
        if not isinstance(ranges, Mapping):
            raise BadInput("rewards.knobs must map each constant to its range.")
        knobs = {name: _knob(spec, name, data) for name in spec.constants}
        for name, entry in ranges.items():
            known = isinstance(entry, Mapping) and name in knobs
            knobs[name] = {**knobs[name], **entry} if known else entry
        values = {name: constant.value for name, constant in spec.constants.items()}
        # A failure's message can reach a prompt, which holds no path.
        return {**values, **data, "spec": Path(file).name, "text": text, "knobs": knobs}

    @property
    def needs_env(self) -> bool:
        return self._parsed.needs_env

    @property
    def unrepayable(self) -> dict[str, str]:
        spec = self._parsed
        return {
            constant: f"{spec.formulas[name].label} mixes it with what only the environment knows"
            for name in spec.measured
            for constant in spec.constants_behind[name]
        }

    @property
    def unread(self) -> list[str]:
        """The constants that change nothing."""
        spec = self._parsed
        read = {*self.progress, *self.penalties, *(each.constant for each in spec.requirements)}
        read = read.union(*spec.constants_behind.values())
        return [name for name in spec.constants if name not in read]

    def make(self) -> Shaping:
        spec, base = self._parsed, self.base
        if base == "auto":
            base = "success" if "success" in spec.variables else "target"
        return Shaping(
            spec=spec,
            constants=self._constants,
            discount=1.0 if self.discount is None else self.discount,
            scale=self.scale,
            invariant=self.terminal == "invariant",
            base=base,
            progress=self._in_force(self.progress),
            penalties=self._in_force(self.penalties),
        )

    def exported(self) -> tuple[str, str]:
        """A file's name, and the user's own text with the tuned constants written into it."""
        text = self.text
        for name, constant in sorted(self._parsed.constants.items(), key=lambda c: -c[1].span[0]):
            if (value := self._constants[name]) != constant.value:
                start, end = constant.span
                text = f"{text[:start]}{_yaml_float(value)}{text[end:]}"
        return "best_rewards.yaml", text

    @property
    def _parsed(self) -> Spec:
        return _read(self.text, self.spec)

    @property
    def _constants(self) -> dict[str, float]:
        constants = self._parsed.constants
        return {name: self.settings.get(name, each.value) for name, each in constants.items()}

    def _in_force(self, weights: Mapping[str, str]) -> dict[str, str]:
        return {name: of for name, of in weights.items() if name in self._parsed.constants}


def _read(text: str, file: str) -> Spec:
    settings = (field.name for field in dataclasses.fields(HPRS))
    return read_spec(text, file, frozenset(["type", "knobs", *_TERMS, *settings]))


def _knob(spec: Spec, name: str, data: Mapping[str, Any]) -> dict[str, Any]:
    constant = spec.constants[name]
    roles = [f"The threshold in: {r.text}." for r in spec.requirements if r.constant == name]
    for setting, words in _ROLES.items():
        if isinstance(weights := data.get(setting), Mapping) and name in weights:
            roles.append(words.format(weights[name]))
    described = [f"{constant.description.rstrip('.')}."] if constant.description else []
    meaning = " ".join([*described, *roles]) or "A constant of the reward."
    low, high = sorted((constant.value / _REACH, constant.value * _REACH))
    if not constant.value:
        low, high = -1.0, 1.0
    return {"low": low, "high": high, "scale": "log" if low > 0 else "linear", "meaning": meaning}


def _yaml_float(value: float) -> str:
    """PyYAML takes `1e-05` for text, and `1.0e-05` for a number."""
    text = repr(value)
    return text if "." in text else text.replace("e", ".0e")
