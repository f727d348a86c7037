"""A config group's YAML, split into its settings, its knobs and their values."""

import dataclasses
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from llmrl.config.knobs import read_knob
from llmrl.config.options import options_with
from llmrl.config.schema import checked
from llmrl.core.errors import BadInput, suggest
from llmrl.core.evidence import searches
from llmrl.core.knobs import Knob
from llmrl.core.options import Embeds, Expands
from llmrl.core.preset import PRESETS, preset_class
from llmrl.core.type_names import SCRIPT, Section
from llmrl.runtime.components import build, component_class, require, with_keys
from llmrl.runtime.loading import pinned
from llmrl.trainers.plan import TrainsItself

# Fields that the app fills in when it builds an option.
SUPPLIED = (
    "llm",
    "folder",
    "settings",
    "active_when",
    *(field for name in PRESETS for field in preset_class(name).supplied),
)

_SPACES = "observation_space, action_space"
_MEMBERS = {
    "env": ("world()", "training_world()"),
    "rewards": ("make()",),
    "agent": (f"check_spaces({_SPACES})", f"make({_SPACES}, seed)"),
    "proposer": ("propose(evidence, n, rng)",),
    "gate": (
        "screen_seeds",
        "check(problem)",
        "most_episodes(variants, episodes, eval_episodes)",
        "judge(contest)",
    ),
}


@dataclass
class Group:
    """`values` has each knob's value, and any further keys that code may declare as knobs."""

    section: Section
    knobs: list[Knob] = field(default_factory=list)
    values: dict[str, Any] = field(default_factory=dict)

    @property
    def whole(self) -> Section:
        """The section with its knobs' values put back."""
        own = {name.partition(".")[2]: value for name, value in self.values.items()}
        return {**self.section, **own}


def read_group(name: str, data: Mapping[str, Any], without: Collection[str] = ()) -> Group:
    """Check a group against its option's dataclass. The knobs in `without` are left out."""
    kind, data = component_class(data), {**data, "type": pinned(str(data.get("type")))}
    _require_members(name, kind, data["type"])
    if issubclass(kind, Expands):
        stored = {"kwargs": data["kwargs"]} if data.get("kwargs") else {}
        data = {**kind.expanded(with_keys(data)), **stored}
    _refuse_keys_of_other_options(name, kind, data)
    declarations = data.get("knobs") or {}
    if not isinstance(declarations, Mapping):
        raise BadInput(f"{name}.knobs must map each hyperparameter to its range and meaning.")
    for key in declarations if "source" in declarations else ():
        if key != "source":
            raise BadInput(
                f"{name}.knobs.{key}: with {name}=code, ranges are declared in the code.\n"
                f"Edit KNOBS in a copy of best_{name}.py, and give that as {name}.file."
            )
    knobs = [read_knob(name, k, entry) for k, entry in declarations.items() if k not in without]
    given = {k: v for k, v in data.items() if k not in ("type", "knobs") and k not in without}
    own = {knob.name.partition(".")[2]: knob for knob in knobs}
    for key, knob in own.items():
        if key not in given:
            raise BadInput(f"{knob.name} has a range but no value.\nGive it one.")
        if knob.kind not in ("code", "text"):  # those may yet come from a file
            given[key] = knob.check(given[key])

    fields = {f.name for f in dataclasses.fields(kind)} - set(SUPPLIED)
    takes_more = any(f.name == "settings" for f in dataclasses.fields(kind))
    has_code = any(knob.kind == "code" for knob in knobs)
    extra = {k: v for k, v in given.items() if takes_more and k not in fields}
    for key in extra:
        if key not in own and not has_code:
            names = [f"{name}.{known}" for known in (*fields, *own)]
            raise BadInput(
                f"{name}.{key} is not a setting. {suggest(f'{name}.{key}', names)}\n"
                f"If it is a new hyperparameter, give it a range under {name}.knobs."
            )
    typed = checked(kind, {k: v for k, v in given.items() if k not in extra}, f"{name}.", SUPPLIED)
    section = {"type": data["type"], **typed, **extra}
    if issubclass(kind, Embeds):
        section |= build(
            {k: v for k, v in section.items() if k in own or k not in extra}
        ).embedded()
    values = {f"{name}.{key}": section.pop(key) for key in {*own, *extra}}
    return Group(section, knobs, values)


def _require_members(group: str, kind: Any, reference: str) -> None:
    driven = group == "agent" and (reference == SCRIPT or issubclass(kind, TrainsItself))
    idle = group == "proposer" and not searches(kind)
    if driven or idle:
        return
    fix = f"Add that to {reference}: see docs/extending.md."
    if group == "env":
        fix += " A plain Gymnasium class needs only env=custom and env.entry_point."
    require(kind, _MEMBERS.get(group, ()), f"the {group}", fix)


def _refuse_keys_of_other_options(group: str, kind: Any, data: Mapping[str, Any]) -> None:
    """`env.id=...` without `env=gym` is no typo, and the nearest name would mislead."""
    knobs = data.get("knobs") if isinstance(data.get("knobs"), Mapping) else {}
    known = {"type", "knobs", *(f.name for f in dataclasses.fields(kind)), *(knobs or ())}
    for key in () if "source" in known else data.keys() - known:  # code declares keys of its own
        if options := options_with(group, str(key)):
            choices = " or ".join(f"{group}={option}" for option in options[:8])
            raise BadInput(f"{group}.{key} is not a setting of this {group}.\nIt needs {choices}.")
