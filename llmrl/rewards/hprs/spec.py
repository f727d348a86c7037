"""A file of requirements for `rewards=hprs`, in the format of the auto-shaping package.

```yaml
specs:
  - ensure abs "tilt" <= 0.2
  - achieve abs "cart" <= "centre"
  - encourage abs "tilt" <= "upright"
constants:
  - {name: centre, value: 0.25, description: Metres from the middle that count as there}
  - {name: upright, value: 0.1}
variables:
  - {name: cart, fn: "state[0]", min: -2.4, max: 2.4}
  - {name: tilt, fn: "state[2]", min: -0.2, max: 0.2}
```

A requirement is an operator, optionally `abs` or `exp`, a quoted variable, one of `<`, `<=`, `>`
and `>=`, and a number or a quoted constant, which may have a sign. `ensure` is for safety, and must
always hold. `achieve` and `conquer` are targets, of which there must be at least one. `encourage`
is for comfort, and should hold as often as possible.

A constant that is a number is tuned, as `rewards.centre` is here, and the model reads its
`description`. It ranges from a quarter of its value to four times it, or from -1 to 1 if it is 0.
`rewards.knobs.centre.low=0.01` changes that. A constant may also be an expression over `env` and
earlier constants.

Variables are worked out in order. `fn` may use the constants, earlier variables and these names:

- `state` is the observation. `state['NAME']` is an entry of a `Dict`, a signal or a key of `info`.
- `action` is the action that led to this state, or zeros after a reset.
- `env` is the environment, as in `env.unwrapped.game_over`.

A file that reads `env`, `action` or a name from `state` runs on the generic engine. It may have
100,000 bytes, 200 entries in a list, and no YAML aliases.
"""

import hashlib
import keyword
import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal

import yaml

from llmrl.core.errors import BadInput, suggest
from llmrl.core.text import shorten
from llmrl.rewards.hprs import expressions
from llmrl.rewards.hprs.expressions import BadExpression, Expression
from llmrl.storage.yaml_files import MAX_DEPTH, not_yaml

MAX_ENTRIES = 200
GIVEN = ("state", "action", "env")

Rank = Literal["safety", "target", "comfort"]

_RANKS: dict[str, Rank] = {
    "ensure": "safety",
    "achieve": "target",
    "conquer": "target",
    "encourage": "comfort",
}
_NAME = r"[A-Za-z]\w{0,59}"
_REQUIREMENT = re.compile(
    rf'(?P<operator>[a-z]+) ?(?P<function>abs|exp)? ?"(?P<variable>{_NAME})" ?'
    r"(?P<comparison>[<>]=?) ?(?P<sign>[+-]?) ?"
    rf'(?:"(?P<constant>{_NAME})"|(?P<number>(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?))',
    re.ASCII | re.IGNORECASE,
)
_TYPOGRAPHY = str.maketrans(
    dict.fromkeys("'\u2018\u2019\u201c\u201d", '"') | {"\u2212": "-", "≤": "<=", "≥": ">="}
)


@dataclass(frozen=True)
class Part:
    """A part of a YAML file that knows its line, so that an error can give it.

    Scalars stay text until asked for, so `1e-3` is a number and a name may be `on` or `y`.
    """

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


@dataclass(frozen=True)
class Constant:
    """A plain number, and so a knob. `span` is where its value stands in the file."""

    value: float
    description: str
    span: tuple[int, int]


@dataclass(frozen=True)
class Formula:
    """A variable, or a constant that is worked out from others. Only a variable has bounds."""

    expression: Expression
    label: str
    bounds: tuple[float, float] | None = None
    text: str = ""


@dataclass(frozen=True)
class Requirement:
    """The threshold is `factor`, times `constant` if there is one."""

    text: str
    rank: Rank
    function: str
    variable: str
    comparison: str
    factor: float
    constant: str | None


@dataclass(frozen=True)
class Spec:
    """`formulas` is in the order in which they are worked out."""

    constants: Mapping[str, Constant]
    formulas: Mapping[str, Formula]
    requirements: tuple[Requirement, ...]

    @property
    def variables(self) -> list[str]:
        return [name for name, formula in self.formulas.items() if formula.bounds]

    @cached_property
    def numbers(self) -> set[str]:
        """The formulas that must give one number each: variables and thresholds."""
        thresholds = {requirement.constant for requirement in self.requirements}
        return {*self.variables, *(name for name in self.formulas if name in thresholds)}

    @cached_property
    def constants_behind(self) -> dict[str, set[str]]:
        """The constants that each formula depends on, directly or not."""
        behind = {name: {name} for name in self.constants}
        for name, formula in self.formulas.items():
            behind[name] = {c for read in formula.expression.reads for c in behind.get(read, ())}
        return {name: behind[name] for name in self.formulas}

    @cached_property
    def measured(self) -> list[str]:
        """The numbers that are stored with a step, as only the environment can give them."""
        return [name for name in self.formulas if name in self.numbers - set(self.recomputed)]

    @cached_property
    def recomputed(self) -> list[str]:
        """The formulas that follow from constants and stored numbers, and that a patch may move."""
        known = {*self.constants, *self.numbers}
        found = []
        for name, formula in self.formulas.items():
            reads = formula.expression.reads
            fixed = not reads or (reads <= known and self.constants_behind[name])
            if fixed:
                found.append(name)
                known.add(name)
        return found

    def fingerprints(self, constants: Mapping[str, float]) -> dict[str, str]:
        """What each measured number is stored as. It follows the definition, and not the name."""
        found = {name: repr(float(value)) for name, value in constants.items()}
        for name, formula in self.formulas.items():
            text = re.sub(r"\s", "", formula.text).replace('"', "'")
            parts = [found.get(read, read) for read in sorted(formula.expression.reads)]
            found[name] = hashlib.blake2s(repr((text, parts)).encode(), digest_size=8).hexdigest()
        return {name: found[name] for name in self.measured}

    @cached_property
    def names_state(self) -> bool:
        return any(formula.expression.by_name for formula in self.formulas.values())

    @property
    def needs_env(self) -> bool:
        """Whether it reads anything but the observation's numbers."""
        reads = (formula.expression.reads for formula in self.formulas.values())
        return self.names_state or any(names & {"action", "env"} for names in reads)


@lru_cache(maxsize=16)
def read_spec(text: str, file: str, taken: frozenset[str] = frozenset()) -> Spec:
    """Raises `BadInput` with the file and line. No constant may have a name that is `taken`."""
    top = Part.read(text, file).entries(("specs", "variables"), ("constants",))
    constants: dict[str, Constant] = {}
    formulas: dict[str, Formula] = {}
    for item in _limited(top.get("constants")):
        entry = item.entries(("name", "value"), ("description",))
        name, value = _new_name(entry["name"], [*constants, *formulas], taken), entry["value"]
        if (number := value.number()) is not None:
            words = shorten(entry["description"].text()) if "description" in entry else ""
            constants[name] = Constant(number, words, value.span)
        elif re.fullmatch(r"[+-]?[\d.]+,[\d.,]+", value.text()):
            raise value.refusal(f"{value.text()} is not a number.", "Write it as in 1500.25.")
        else:
            formulas[name] = _formula(value, ["env", *constants, *formulas])
    for item in _limited(top["variables"]):
        entry = item.entries(("name", "fn", "min", "max"), ("description",))
        name = _new_name(entry["name"], [*constants, *formulas])
        low, high = entry["min"].number(), entry["max"].number()
        if low is None or high is None or low >= high:
            wrong = entry["max" if low is not None else "min"]
            raise wrong.refusal(f"{name} has no range.", "Give numbers, with min below max.")
        formulas[name] = _formula(entry["fn"], [*GIVEN, *constants, *formulas], (low, high))
    variables = [name for name, formula in formulas.items() if formula.bounds]
    thresholds = {*constants, *formulas} - set(variables)
    requirements = [_requirement(item, variables, thresholds) for item in _limited(top["specs"])]
    if not any(requirement.rank == "target" for requirement in requirements):
        raise top["specs"].refusal("there is no target.", "Add one with achieve or conquer.")
    return Spec(constants, formulas, tuple(requirements))


def _limited(part: Part | None) -> list[Part]:
    items = [item for item in part.items() if not item.is_empty] if part else []
    if len(items) > MAX_ENTRIES:
        raise items[MAX_ENTRIES].refusal(f"a list may have {MAX_ENTRIES} entries.", "Use fewer.")
    return items


def _new_name(part: Part, known: Collection[str], taken: Collection[str] = ()) -> str:
    name = part.text()
    if not re.fullmatch(_NAME, name, re.ASCII):
        raise part.refusal(
            f"{shorten(name, 60)!r} is not a name.",
            "Use up to 60 letters, digits and underscores, with a letter first.",
        )
    if name in known:
        raise part.refusal(f"{name} is defined twice.", "Keep one of them.")
    if name in (*GIVEN, *taken, "np", "math") or keyword.iskeyword(name):
        raise part.refusal(f"the name {name} is taken.", "Choose another.")
    return name


def _formula(part: Part, names: list[str], bounds: tuple[float, float] | None = None) -> Formula:
    label = f"{part.place}: {shorten(part.text(), 80)}"
    try:
        return Formula(expressions.parse(part.text(), names), label, bounds, part.text())
    except BadExpression as error:
        raise part.refusal(f"{shorten(part.text(), 80)} {error}", "Mend it there.") from None


def _requirement(part: Part, variables: list[str], constants: set[str]) -> Requirement:
    text = " ".join(part.text().translate(_TYPOGRAPHY).split())
    found = _REQUIREMENT.fullmatch(text) if len(text) <= expressions.MAX_LENGTH else None
    if not found or not math.isfinite(float(found["number"] or 1)):
        raise part.refusal(
            f"{shorten(text, 80)} is not a requirement.",
            'Write it like: ensure abs "x" <= "x_limit". Compare with <, <=, > or >=, to a '
            "number or a constant.",
        )
    for word, kind, known in (
        (found["operator"].lower(), "an operator", _RANKS),
        (found["variable"], "a variable", variables),
        (found["constant"], "a constant", constants),
    ):
        if word and word not in known:
            raise part.refusal(f"{word} is not {kind}.", suggest(word, known))
    return Requirement(
        text=text,
        rank=_RANKS[found["operator"].lower()],
        function=(found["function"] or "").lower(),
        variable=found["variable"],
        comparison=found["comparison"],
        factor=float(found["sign"] + (found["number"] or "1")),
        constant=found["constant"],
    )
