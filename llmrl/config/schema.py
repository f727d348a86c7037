"""The types of the config's keys, and checking plain data against any such dataclass."""

import dataclasses
import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

from pydantic import Field, TypeAdapter, ValidationError

from llmrl.core.errors import BadInput, suggest
from llmrl.core.overrides import dotted_keys
from llmrl.core.seeds import MAX_CYCLES, MAX_REPLICATES
from llmrl.core.text import show
from llmrl.core.verdicts import Goal

MAX_VARIANTS = 100
MAX_IN_FLIGHT = 256

Count = Annotated[int, Field(ge=0)]
PositiveCount = Annotated[int, Field(ge=1)]
Amount = Annotated[float, Field(ge=0)]
PositiveAmount = Annotated[float, Field(gt=0)]
InFlight = Annotated[int, Field(ge=1, le=MAX_IN_FLIGHT)]
Unchecked = Annotated[dict[str, Any], "its entries are checked by whoever reads them"]


@dataclass(frozen=True)
class TrainingSettings:
    episodes: Annotated[int, Field(ge=0, le=10**8)]
    eval_episodes: Annotated[int, Field(ge=1, le=10**7)]
    threshold: float | None
    steps: Annotated[int, Field(ge=1, le=10**8)] | None = None


@dataclass(frozen=True)
class ObjectiveSettings:
    metric: str
    goal: Goal | None
    bounds: list[float] | None = None


@dataclass(frozen=True)
class GuardrailSettings:
    goal: Goal
    margin: Amount
    limit: Amount | None = None


@dataclass(frozen=True)
class BudgetSettings:
    cycles: Annotated[int, Field(ge=0, le=MAX_CYCLES)]
    env_steps: Count | None
    minutes: PositiveAmount | None
    llm_calls: Count | None
    tokens: Count | None
    usd: Amount | None
    episodes: Count | None = None
    trainings: PositiveCount | None = None


@dataclass(frozen=True)
class LimitSettings:
    seconds: PositiveAmount
    memory_mb: PositiveCount
    disk_mb: PositiveCount


@dataclass(frozen=True)
class SnapshotSettings:
    include: list[str]
    ignore: list[str]


@dataclass(frozen=True)
class TrackingSettings:
    uri: str | None
    experiment: Annotated[str, Field(min_length=1, max_length=200)]


@dataclass(frozen=True)
class PatchSettings:
    changes: PositiveCount | None
    groups: dict[str, list[str] | str | None] | None
    max_change: PositiveAmount | None
    explained: bool


@dataclass(frozen=True)
class Settings:
    """The keys of conf/config.yaml. Each group is checked against its option's own dataclass."""

    seed: Count
    task: Annotated[str, Field(min_length=1, max_length=10_000)]
    notes: str | list[str]
    start: Path | None
    variants: Annotated[int, Field(ge=1, le=MAX_VARIANTS)]
    tune: str | list[str]
    engine: Literal["auto", "compiled", "generic"]
    training: TrainingSettings
    objective: ObjectiveSettings
    guardrails: Unchecked
    test_seeds: Annotated[int, Field(ge=2, le=MAX_REPLICATES)] | None
    ablation_seeds: Annotated[int, Field(ge=0, le=MAX_REPLICATES)] | None
    budget: BudgetSettings
    limits: LimitSettings
    snapshot: SnapshotSettings
    tracking: TrackingSettings
    env: Unchecked
    rewards: Unchecked
    agent: Unchecked
    llm: Unchecked
    proposer: Unchecked
    gate: Unchecked
    trials_per_job: PositiveCount | None = None
    gpus: list[Count] | None = None
    patch: PatchSettings | None = None
    earlier: Any = None


def checked(
    kind: Any, data: object, prefix: str = "", supplied: Collection[str] = ()
) -> dict[str, Any]:
    """`data` as JSON data that fits the dataclass's fields, with paths made absolute.

    `supplied` names fields that the app fills in, which the config may not.
    """
    if not isinstance(data, Mapping):
        raise BadInput(
            f"{prefix.rstrip('.')} is a group of settings.\nSet them as {prefix}NAME=..."
        )
    fields = {f.name: f for f in dataclasses.fields(kind) if f.init and f.name not in supplied}
    for key in data:
        if key not in fields:
            names = [f"{prefix}{name}" for name in fields]
            if not prefix:
                nested = [key for key in dotted_keys(data) if key.partition(".")[0] in fields]
                knobs = [re.sub(r"\.knobs\.(\w+)\.\w+$", r".\1", key) for key in nested]
                names = list({*names, *nested, *knobs})
            wrong = next(iter(dotted_keys({key: data[key]}, prefix)), f"{prefix}{key}")
            raise BadInput(f"{wrong} is not a setting. {suggest(wrong, names)}")
    hints = _hints(kind, supplied)
    result = {}
    for name, field in fields.items():
        if name in data:
            result[name] = _value(hints[name], data[name], f"{prefix}{name}")
        elif field.default is field.default_factory is dataclasses.MISSING:
            raise BadInput(f"{prefix}{name} has no value.\nAdd {prefix}{name}=...")
    return result


def _hints(kind: Any, supplied: Collection[str]) -> dict[str, Any]:
    """A supplied field's type may be imported for type checkers only, so it is not looked up."""
    wanted = {f.name: f.type for f in dataclasses.fields(kind) if f.name not in supplied}
    stand_in = type(kind.__name__, (), {"__annotations__": wanted, "__module__": kind.__module__})
    return get_type_hints(stand_in, include_extras=True)


def _value(hint: Any, value: object, name: str) -> Any:
    kinds = (hint, *get_args(hint))
    if dataclasses.is_dataclass(hint) or (value is not None and get_origin(hint) is UnionType):
        for kind in filter(dataclasses.is_dataclass, kinds):
            return checked(kind, value, f"{name}.")
    if (Path in kinds or (str in kinds and int not in kinds)) and type(value) in (int, float):
        value = str(value)  # a folder or a model may well be named 1
    adapter: TypeAdapter[Any] = TypeAdapter(hint)
    try:
        valid = adapter.validate_python(value)
    except ValidationError as error:
        problem = error.errors()[0]["msg"].replace("Input should", "It should")
        raise BadInput(f"{name}={show(value)} is not allowed.\n{problem}.") from None
    if isinstance(value, bool) and not isinstance(valid, bool):
        raise BadInput(f"{name}={show(value)} is not allowed.\nIt should be a number.")
    if hint is Unchecked:
        return valid
    if isinstance(valid, Path):
        return str(valid.expanduser().absolute())
    try:
        return json.loads(json.dumps(adapter.dump_python(valid), allow_nan=False))
    except (TypeError, ValueError):
        raise BadInput(f"{name}={show(value)} is not allowed.\nUse finite numbers.") from None
