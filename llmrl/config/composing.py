"""Composing the config with Hydra, and putting its errors in our voice."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import yaml
from hydra import initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from llmrl.config.config_folder import refuse_shadowed
from llmrl.config.options import CONFIG_DIR, options_with
from llmrl.config.project import own_folders, project_keys, register_source, spelt
from llmrl.config.verbatim import Spelling
from llmrl.core.errors import BadInput, needs_extra, suggest
from llmrl.core.overrides import one_value, quote, split, unquote
from llmrl.core.text import shorten

_LAUNCHER_EXTRAS = {
    "hydra/launcher/ray": "ray",
    "hydra/launcher/submitit_slurm": "slurm",
    "hydra/launcher/submitit_local": "slurm",
}


@contextmanager
def hydra_app() -> Iterator[Any]:
    """Hydra set up for llmrl. A caller that is itself a Hydra app gets its own back afterwards."""
    theirs, their_config = GlobalHydra.instance().hydra, HydraConfig.instance().cfg
    GlobalHydra.instance().clear()
    register_source()
    try:
        with initialize_config_dir(str(CONFIG_DIR), job_name="llmrl", version_base="1.3"):
            yield GlobalHydra.instance().hydra
    finally:
        GlobalHydra.instance().hydra, HydraConfig.instance().cfg = theirs, their_config


def compose(
    loader: Any, overrides: Sequence[str], mode: RunMode = RunMode.RUN
) -> tuple[DictConfig, list[str]]:
    """The config, and the overrides as Hydra took them.

    A key that Hydra does not know is added, as `+` would. The schema then accepts it if it is a
    guardrail or a knob that code declares, and otherwise names the nearest key.
    """
    config, taken = _load(loader, [_parsed(o, mode) for o in overrides], mode, Spelling())
    gate, added = config.hydra.runtime.choices.get("gate"), []
    if gate == "auto" and _wants_a_race(config, taken):
        taken = [override for override in taken if split(override)[0] != "gate"]
        gate, added = "race", ["gate=race"]
    if gate == "race" and _is_better_without_a_model(config, taken):
        added.append("proposer=sampler")
    if added:
        config, taken = _load(loader, [*taken, *added], mode, Spelling())
    for folder in own_folders(config.hydra.searchpath):
        refuse_shadowed(folder, config.hydra.runtime.choices)
    # Only now is it known which values go to a script, so those are read again, as typed.
    agent = OmegaConf.to_container(OmegaConf.masked_copy(config, ["agent"]))
    spelling = Spelling.of(agent.get("agent") if isinstance(agent, dict) else None)
    return _load(loader, taken, mode, spelling) if spelling.arguments else (config, taken)


def _wants_a_race(config: DictConfig, overrides: list[str]) -> bool:
    """To give a setting that only the sequential gate has is to name that gate."""
    keys = (split(override)[0].partition(".") for override in overrides)
    gates = [options_with("gate", key) for group, _, key in keys if group == "gate" and key]
    if any("sequential" in own and "race" not in own for own in gates):
        return False
    with readable_errors():
        capped = OmegaConf.select(config, "budget.trainings") is not None
    return capped or config.hydra.runtime.choices.get("proposer") == "sampler"


def _is_better_without_a_model(config: DictConfig, overrides: list[str]) -> bool:
    """In a race over numbers the default model did worse than the sampler: see docs/results.md.

    So it is asked only if the user names a model or a proposer, has notes for it, or wants code.
    """
    choices = config.hydra.runtime.choices
    usual = {"experiment": "grid_loop", "proposer": "llm", "llm": "local"}
    if any(choices.get(group) != option for group, option in usual.items()):
        return False
    named = {split(override)[0].partition(".")[0] for override in overrides}
    named = named.union(*map(project_keys, own_folders(config.hydra.searchpath)))
    with readable_errors():
        edits = OmegaConf.select(config, "agent.edit")
    writes = edits or "code" in (choices.get("agent"), choices.get("rewards"))
    return not (writes or named & {"llm", "proposer", "notes"})


def _load(
    loader: Any, overrides: list[str], mode: RunMode, spelling: Spelling
) -> tuple[DictConfig, list[str]]:
    overrides = [spelling.quoted(override) for override in overrides]
    while True:
        try:
            with spelt(spelling):
                config = loader.load_configuration("config", overrides, mode, from_shell=True)
            return config, overrides
        except (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError) as error:
            unknown = re.match(r"Could not override '([^']+)'", str(error))
            key = unknown[1] if unknown and not unknown[1].startswith("hydra") else None
            added = [f"++{o}" if o.partition("=")[0] == key else o for o in overrides]
            if added == overrides or "/" in str(key):
                raise _translate(error, loader, overrides) from None
            overrides = added


def given(config: DictConfig, kind: str) -> list[str]:
    """The `task` or `hydra` overrides as they were typed, with no interpolation resolved."""
    overrides: Any = OmegaConf.to_container(config.hydra.overrides[kind], resolve=False)
    return list(overrides)


def plain(config: DictConfig) -> dict[str, Any]:
    """The config outside `hydra`, resolved once into plain data."""
    HydraConfig.instance().set_config(config)
    ours = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    with readable_errors():
        data: Any = OmegaConf.to_container(ours, resolve=True, throw_on_missing=True)
    return dict(data)


@contextmanager
def readable_errors() -> Iterator[None]:
    """Turn a failed interpolation or a missing value into `BadInput`."""
    try:
        yield
    except MissingMandatoryValue as error:
        raise BadInput(f"{error.full_key} has no value.\nAdd {error.full_key}=...") from None
    except OmegaConfBaseException as error:
        raise BadInput(
            f"{error.full_key}: {str(error).splitlines()[0]}\n"
            "`${...}` refers to another setting. For those characters themselves, write `\\${`."
        ) from None


def _parsed(override: str, mode: RunMode) -> str:
    """The override, once it is known to parse. A sentence needs no quotes."""
    key, value = split(override)
    if "=" not in override and not override.startswith("~"):
        raise BadInput(
            f"`{shorten(override, 60)}` is not an override.\nWrite it as key=value, with no spaces "
            'around the sign. A value with spaces needs quotes: "task=Reach the goal."'
        )
    sentence = key in ("task", "notes") and value[:1] not in "'\"["
    if sentence and ", " in value:
        return f"{key}={quote(value)}"
    try:
        parsed = OverridesParser.create().parse_overrides([override])[0]
    except (OverrideParseException, HydraException) as error:
        if sentence:
            return f"{key}={quote(value)}"
        cause = str(error).splitlines()[0]
        raise BadInput(
            f"The value of {shorten(key, 60)} cannot be read: {shorten(cause, 120)}\n"
            f"Quote it for Hydra as well as the shell: \"{shorten(key, 60)}='...'\""
        ) from None
    if parsed.is_sweep_override() and mode is RunMode.RUN:
        if sentence:
            return f"{key}={quote(value)}"
        or_list = f", or write a list as {key}=[a,b]" if key in ("tune", "gate.looks") else ""
        if key.startswith("agent."):
            or_list = f". {one_value(key, shorten(value, 60))}"
        raise BadInput(
            f"{key} has several values, which makes a sweep.\n"
            f"Add -m to run a study for each{or_list}."
        )
    return override


def _translate(error: Exception, loader: Any, overrides: Sequence[str]) -> BadInput:
    if isinstance(error, MissingConfigException) and error.missing_cfg_file:
        if extra := _LAUNCHER_EXTRAS.get(error.missing_cfg_file):
            return needs_extra("=".join(error.missing_cfg_file.rsplit("/", 1)), extra)
        for key, value in map(split, overrides):
            if error.missing_cfg_file == f"{key}/{unquote(value)}":
                options = error.options or loader.get_group_options(key)
                hint = "\nFor a model by name, use llm.model." if key == "llm" else ""
                if key == "proposer" and value.startswith("props"):
                    hint = "\nUse experiment=policy_search, with proposer.mode=props or props_plus."
                return BadInput(
                    f"{key}={shorten(value, 60)} is not an option. "
                    f"{suggest(unquote(value), options)}{hint}"
                )
    lines = [line for line in str(error).splitlines() if line.strip()]
    if isinstance(error.__cause__, OmegaConfBaseException | yaml.YAMLError):
        lines.append(str(error.__cause__).splitlines()[0])
    return BadInput("\n".join(lines[:6]) or f"The config cannot be composed: {error!r}")
