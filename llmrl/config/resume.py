"""Resuming a study or a sweep, with the few overrides that leave it the same one.

A resumed study in cycles gives the result of an unbroken one. No recorded call and no saved trial
is repeated. A trial or a request that was under way is, and so is up to a second of trials that
take milliseconds.

- Only caps, `snapshot.ignore` and connection settings may change. `llm.api_key_file`, `timeout`,
  `retries`, `backoff`, `num_ctx` and `context` are kept from then on. `llm.api_key`, `tracking.uri`
  and a sweep's `hydra/launcher` hold for that run.
- Raising a cap reopens a finished study, unless its proposer chose to stop. It gets a new final
  test on new seeds, and the summary lists the earlier ones. A race widens each later interval to
  allow for that. A study in cycles does not, so extending it until it looks good spoils the test.
- Resuming a finished study shows it again and rebuilds its final files. A sweep of several leaves
  its finished studies alone, unless their budget is raised or `tracking.uri` is given.
- A folder that another process is using is refused.
- A torn last line in the journal or the recorded replies is mended. Other damage, or a newer
  format, is reported, and the folder is left as it is.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra.types import HydraContext, RunMode

from llmrl.config.composing import compose, hydra_app
from llmrl.config.groups import read_group
from llmrl.config.overrides import prepare
from llmrl.config.schema import BudgetSettings, InFlight, checked
from llmrl.config.variant import parse_override
from llmrl.core.budget import Budget
from llmrl.core.errors import BadInput, suggest
from llmrl.core.overrides import dotted_keys, split
from llmrl.core.spec import Spec
from llmrl.core.type_names import Section
from llmrl.driver.building import check_variables
from llmrl.driver.changes import Changes
from llmrl.driver.running import resumable, run_folder
from llmrl.report.commands import resume_command
from llmrl.report.mlflow.uri import absolute_uri
from llmrl.search.folder import SWEEP_FILE, locked, read_spec, read_sweep, sweep_of

_CAPS = [f"budget.{field.name}" for field in fields(Budget)]
# What a model's own errors may ask the user to change.
_CONNECTION = ("api_key_file", "timeout", "retries", "backoff", "num_ctx", "context")


@dataclass(frozen=True)
class _Pace:
    in_flight: InFlight


def resume_folder(folder: Path, overrides: Sequence[str]) -> None:
    """Finish what is in the folder. A sweep may be given another launcher."""
    folder, overrides = folder.expanduser().absolute(), prepare(overrides)
    if not (folder / SWEEP_FILE).exists():
        spec = read_spec(folder)
        if not spec.is_search and (sweep := sweep_of(folder)):
            raise BadInput(
                f"This study shares its caps with its sweep.\nUse {resume_command(sweep)}"
            )
        changes = read_changes(overrides, [spec])
        with locked(folder), resumable(folder):
            run_folder(folder, changes=changes)
        return

    from llmrl.config.launching import check_launcher
    from llmrl.config.sweeps import run_sweep

    stored = read_sweep(folder)
    launching = [
        o for o in overrides if split(o)[0].startswith(("hydra/launcher", "hydra.launcher"))
    ]
    changes = read_changes(
        [o for o in overrides if o not in launching], list(stored.specs.values())
    )
    replaced = any(split(o)[0] == "hydra/launcher" for o in launching)
    kept = [o for o in stored.hydra if not (replaced and "launcher" in split(o)[0])]
    with hydra_app() as hydra, locked(folder), resumable(folder):
        config, _ = compose(hydra.config_loader, [*kept, *launching], RunMode.MULTIRUN)
        check_launcher(config)
        run_sweep(folder, HydraContext(hydra.config_loader, Callbacks(config)), config, changes)


def read_changes(overrides: Sequence[str], specs: Sequence[Spec]) -> Changes:
    """Refuse, by name, any override that would make a study a different one."""
    for spec in specs:
        check_variables(spec.setup)
    budget: dict[str, Any] = {}
    tracking: dict[str, str | None] = {}
    llm: dict[str, Any] = {}
    ignore: tuple[str, ...] = ()
    in_flight = None
    for override in overrides:
        key = split(override)[0]
        value: Any = parse_override(override, key).value()
        if key == "tracking.uri":
            tracking["uri"] = absolute_uri(value and str(value))
        elif key == "in_flight" and not specs[0].is_search:
            in_flight = checked(_Pace, {key: value})[key]
        elif key == "snapshot.ignore":
            ignore = tuple(map(str, value if isinstance(value, list) else [value]))
        elif key in _CAPS:
            budget[key.removeprefix("budget.")] = value
        elif models := _models_with(key, specs):
            name = key.removeprefix("llm.")
            llm[name] = read_group("llm", {**models[0], name: value}).section[name]
        elif not all(_unchanged(override, key, value, spec) for spec in specs):
            hint = f" {suggest(key, _CAPS)}" if key.startswith("budget") else ""
            raise BadInput(
                f"{key} cannot be changed on resume: only a budget can be raised, or a "
                f"model's {', '.join(_CONNECTION)} changed.{hint}\n"
                "For other settings start a new study, from this one's best with start=FOLDER."
            )
    valid = checked(BudgetSettings, {**asdict(specs[0].budget), **budget}, "budget.")
    return Changes({name: valid[name] for name in budget}, tracking, llm, in_flight, ignore)


def _models_with(key: str, specs: Sequence[Spec]) -> list[Section]:
    """The studies' models that have this key as a setting of their connection."""
    group, _, name = key.partition(".")
    wanted = group == "llm" and name in _CONNECTION
    return [spec.llm for spec in specs if wanted and spec.llm and name in spec.llm]


def _unchanged(override: str, key: str, value: object, spec: Spec) -> bool:
    """Whether the override only repeats what the study already has."""
    stored = {**asdict(spec), **asdict(spec.setup)}
    current = {**dotted_keys(stored), **spec.baseline.values, **spec.choices}
    return override in spec.overrides or (key in current and current[key] == value)
