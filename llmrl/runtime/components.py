"""Building environments, rewards, agents, models, proposers and gates from plain data.

Only the user's config ever supplies `type`; a candidate supplies values alone.

Options name their class with `type` and not Hydra's `_target_`, so that nothing a model wrote
ever meets `instantiate`.
"""

import dataclasses
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from llmrl.core.candidates import Candidate
from llmrl.core.errors import BadInput
from llmrl.core.trials import Setup
from llmrl.core.type_names import Section, import_path
from llmrl.keys.variables import with_variables
from llmrl.runtime.loading import load, pinned


def component_class(section: Section) -> Any:
    """The dataclass that a section names."""
    return _class_named(pinned(str(section.get("type"))))


@cache
def _class_named(name: str) -> Any:
    found = load(import_path(name), "type")
    if not dataclasses.is_dataclass(found):
        raise BadInput(f"type={name} is not a dataclass.\nDeclare its settings as fields.")
    return found


def has_field(section: Section, name: str) -> bool:
    return any(field.name == name for field in dataclasses.fields(component_class(section)))


def require(thing: object, members: Iterable[str], role: str, fix: str) -> None:
    """Refuse a class or an object that lacks any of `members`. No property is evaluated."""
    kind = thing if isinstance(thing, type) else type(thing)
    # A field with no default is no attribute of its class.
    present = {*dir(thing), *getattr(kind, "__dataclass_fields__", ())}
    missing = [member for member in members if member.partition("(")[0] not in present]
    if missing and "__getattr__" not in present:
        raise BadInput(f"{kind.__name__} cannot be {role}: it lacks {', '.join(missing)}.\n{fix}")


def build(section: Section, **supplied: object) -> Any:
    """The section's object. It takes those of `supplied` for which it has a field.

    A class with a `settings` field gets every key that is not a field there, as a mapping. That
    carries the knobs declared by code, and the weights of an environment's own signals.
    """
    kind = component_class(section)
    fields = {field.name for field in dataclasses.fields(kind)}
    values = {key: value for key, value in with_keys(section).items() if key != "type"}
    # A candidate keeps a list as a tuple. A field gets that back only if it asks for no list.
    kept = {
        field.name for field in dataclasses.fields(kind) if "list" not in str(field.type).lower()
    }
    values = {
        k: list(v) if isinstance(v, tuple) and k not in kept else v for k, v in values.items()
    }
    if "settings" in fields:
        extra = {key: values.pop(key) for key in list(values) if key not in fields}
        values["settings"] = extra
    return kind(**values, **{key: value for key, value in supplied.items() if key in fields})


def with_keys(section: Section) -> Section:
    """The section with each `{env:NAME}` in its `kwargs` filled in. It must not be stored."""
    if not section.get("kwargs"):
        return section
    return {**section, "kwargs": with_variables(section["kwargs"], Path.cwd())}


def with_values(section: Section, group: str, candidate: Candidate) -> Section:
    """The section with the candidate's values for its group filled in."""
    return {**section, **candidate.of_group(group), "type": section["type"]}


def trains(setup: Setup) -> bool:
    """Whether the episodes before evaluation change the agent. A planner's do not."""
    return setup.training.episodes > 0 and getattr(component_class(setup.agent), "learns", True)
