"""A user's training script as the agent: what to run, and where its metrics are."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal

from llmrl.core.conditions import active_values
from llmrl.core.errors import BadInput, suggest
from llmrl.core.text import shorten
from llmrl.execution.interpreter import python_of
from llmrl.trainers.script import regex
from llmrl.trainers.script import zoo as zoos
from llmrl.trainers.script.command import arguments, is_flag, placeholders

_OURS = ("seed", "dir", "project", "python", "steps", "trained", "zoo")
_KINDS = ("real", "integer", "choice")  # a model's own text never becomes an argument


@dataclass(frozen=True)
class Script:
    """conf/agent/script.yaml says what each setting means. `settings` holds the knobs.

    `project` is the folder in which the study was started. `active_when` has the knobs' `when`.
    """

    command: list[str]
    evaluate: list[str] | None
    results: str
    score: str
    metrics: dict[str, str]
    last: int | None
    workdir: Literal["trial", "project"]
    variables: dict[str, str]
    pass_keys: list[str]
    seeded: bool
    zoo: dict[str, Any] | None
    project: str
    deterministic: bool = False
    regex: str | None = None
    curve: Any = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    active_when: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def expanded(cls, data: Mapping[str, Any]) -> Mapping[str, Any]:
        """The config with its commands split, its paths pinned, and a value for every knob."""
        if not data.get("command"):
            raise BadInput(
                "agent.command is not set.\n"
                'Let llmrl write a config: llmrl init script "python train.py --lr 0.001 --seed 0"'
            )
        metrics, variables, zoo = (
            data.get("metrics") or {},
            data.get("variables") or {},
            data.get("zoo"),
        )
        whole = {"project": str(Path.cwd()), **data}
        whole |= {
            name: arguments(data[name], f"agent.{name}")
            for name in ("command", "evaluate")
            if data.get(name)
        }
        if isinstance(metrics, list):
            metrics = {re.sub(r"\W+", "_", str(name)): str(name) for name in metrics}
        if isinstance(variables, Mapping):
            variables = {name: str(value) for name, value in variables.items()}
        knobs, values = data.get("knobs") or {}, dict[str, Any]()
        if not (
            isinstance(knobs, Mapping)
            and all(isinstance(k, Mapping | None) for k in knobs.values())
        ):
            raise BadInput(
                "agent.knobs must map each hyperparameter to its value, range and meaning.\n"
                "See docs/scripts.md."
            )
        if isinstance(zoo, Mapping):
            python = python_of(whole["command"])
            zoo = {**zoo, "entry": zoos.read_entry(zoo, python)}
            knobs, values = zoos.knobs_and_values(zoo, data, python)
            whole["zoo"] = {**zoo, "ranges": {}}
        knobs = {name: _knob(name, knob) for name, knob in knobs.items() if knob}
        values |= {name: knob.pop("value") for name, knob in knobs.items() if "value" in knob}
        return {**values, **whole, "metrics": metrics, "variables": variables, "knobs": knobs}

    def __post_init__(self) -> None:
        if self.last is not None and self.last < 1:
            raise BadInput(f"agent.last={self.last} leaves nothing to average.\nUse 1 or more.")
        place = Path(self.results_pattern)
        if (
            place.is_absolute()
            or ".." in place.parts
            or not place.parts
            or placeholders([str(place)])
        ):
            raise BadInput(
                f"agent.results={shorten(self.results, 80)} is not inside the trial's folder, so "
                "trials would read each other's.\nGive a path from {dir}, such as results.json."
            )
        if self.regex is not None:
            regex.check(self.regex, self.score_name, self.results)
        if self.curve not in (None, "auto") and not self.named_curve:
            raise BadInput(
                f"agent.curve={shorten(str(self.curve), 80)} does not name a series.\n"
                "Write {results: log.csv, score: train_return}, auto or null."
            )
        for name in self.metrics:
            if name == "score" or not re.fullmatch(r"\w+", name, re.ASCII):
                raise BadInput(
                    f"agent.metrics: {shorten(name, 60)} cannot name a metric.\n"
                    "Write OUR_NAME: THEIR_NAME, ours in letters, digits and _. agent.score "
                    "names the score."
                )

    def check(self, steps: int | None) -> None:
        """Refuse commands under which a knob, a seed or a budget would silently do nothing."""
        training = placeholders([*self.command, *self.variables.values()])
        used = training | placeholders(self.evaluate or ())
        for name in sorted(used - {*_OURS, *self.settings}):
            raise BadInput(
                f"{{{name}}} in the script's command is not in agent.knobs. "
                f"{suggest(name, [*self.settings, *_OURS])}"
            )
        for name in () if "zoo" in training else sorted(self.settings.keys() - training):
            raise BadInput(
                f"agent.{name} never reaches the training.\nPut {{{name}}} in agent.command."
            )
        for broken, problem, fix in (
            (
                self.seeded and "seed" not in training,
                "agent.command has no {seed}. If the script fixes its own, every trial is one "
                "and the same",
                "Pass {seed} to it. If it draws a new seed each time, set agent.seeded=false",
            ),
            (
                self.evaluate and "trained" not in used,
                "agent.evaluate runs in a folder of its own, and is not told what was trained",
                "Name the training's files as {trained}/FILE",
            ),
            ("trained" in training, "{trained} is for agent.evaluate", "Use {dir}"),
            ("zoo" in used and not self.zoo, "{zoo} needs hyperparameters", "Use agent=zoo"),
            (
                self.zoo and "zoo" not in used,
                "agent.zoo never reaches the script",
                "Add --conf-file {zoo}",
            ),
            ("steps" in used and not steps, "{steps} has no value", "Set training.steps"),
            (
                steps and not ((self.zoo or {}).get("steps") or "steps" in training),
                "training.steps never reaches the script",
                "Put {steps} in agent.command",
            ),
        ):
            if broken:
                raise BadInput(f"{problem}.\n{fix}.")

    @property
    def results_pattern(self) -> str:
        """`results`, from the trial's folder."""
        return self.results.removeprefix("{dir}/")

    @property
    def score_name(self) -> str:
        """As the script logs it. A minus before it in `score` means that lower is better."""
        return self.score.removeprefix("-")

    @property
    def score_sign(self) -> int:
        return -1 if self.score.startswith("-") else 1

    @property
    def named_curve(self) -> "Script | None":
        """The script, with the `results`, `score` and `regex` that `curve` gives."""
        curve = self.curve if isinstance(self.curve, Mapping) else {}
        if not {"score"} <= curve.keys() <= {"results", "score", "regex"}:
            return None
        given: dict[str, Any] = {"regex": None, "curve": None}
        given |= {key: str(value) for key, value in curve.items() if value}
        try:
            return replace(self, **given)
        except BadInput as error:
            raise BadInput(str(error).replace("agent.", "agent.curve.")) from None

    @property
    def inactive(self) -> list[str]:
        """The knobs that do not matter under its other settings."""
        values = {f"agent.{name}": value for name, value in self.settings.items()}
        active = active_values(self.active_when, values)
        return [name for name in self.settings if f"agent.{name}" not in active]

    @property
    def references(self) -> list[str]:
        """The files of the user's code that its commands name."""
        words = [*self.command, *(self.evaluate or ())]
        return [
            word for word in words if word.startswith("/") and Path(word).suffix in (".py", ".sh")
        ]

    @property
    def pythons(self) -> tuple[str, ...]:
        return tuple(python_of(words) for words in (self.command, self.evaluate) if words)

    @property
    def arguments(self) -> list[str]:
        """All that it is told, with the project's folder filled in."""
        variables = [f"{name}={value}" for name, value in self.variables.items()]
        words = [*self.command, *(self.evaluate or ()), *variables]
        return [word.replace("{project}", self.project) for word in words]

    def hyperparameters(self) -> str:
        assert self.zoo is not None
        return zoos.entry_text(self.zoo, self.settings)

    def exported(self) -> tuple[str, str] | None:
        return ("best_hyperparams.yml", self.hyperparameters()) if self.zoo else None


def _knob(name: str, declared: Mapping[str, Any]) -> dict[str, Any]:
    if (
        name in ("type", "knobs", *_OURS, *(each.name for each in fields(Script)))
        or not str(name).isidentifier()
    ):
        raise BadInput(
            f"agent.knobs.{name}: that name is taken, or is not one word.\n"
            "Choose another. It need not be the name of the script's flag."
        )
    knob = {"kind": "choice" if "choices" in declared else "real", **declared}
    if "kind" not in declared and all(
        type(declared.get(k)) is int for k in ("value", "low", "high")
    ):
        knob["kind"] = "real" if type(declared.get("step")) is float else "integer"
    elif "kind" not in declared and "choices" not in declared:
        del knob["kind"]  # its step or its scale may tell
    choices = declared.get("choices")
    if isinstance(choices, list) and None in choices and any(map(is_flag, choices)):
        raise BadInput(
            f"agent.knobs.{name}.choices has a flag, and null would leave out the flag before it.\n"
            'Write "" for no flag.'
        )
    if knob.get("kind", "real") not in _KINDS:
        raise BadInput(
            f"agent.knobs.{name}.kind={knob['kind']} cannot be an argument.\n"
            f"Use {', '.join(_KINDS)}."
        )
    return knob
