"""`-m`: expanding commas into studies. What a study computes is not decided here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict

from llmrl.config.api import save_hydra_config
from llmrl.config.composing import compose, given, readable_errors
from llmrl.config.overrides import spell_out
from llmrl.config.reader import every_reader
from llmrl.config.resolving import resolve
from llmrl.core.errors import BadInput
from llmrl.core.overrides import split
from llmrl.core.spec import Spec
from llmrl.driver.building import check_models
from llmrl.driver.planning.caps import check_default_cap, share_default_cap
from llmrl.driver.user_code import take_snapshot
from llmrl.search.folder import claimed, refuse_taken, write_sweep

MAX_STUDIES = 10_000


@dataclass(frozen=True)
class Planned:
    """A study of a sweep. `subdir` is its folder, from the sweep's."""

    subdir: str
    spec: Spec
    config: DictConfig


def sweep(
    context: Any,
    config: DictConfig,
    arguments: Sequence[str],
    params: Mapping[str, object] | None = None,
) -> None:
    """Check every study, write them all down, then run them."""
    from llmrl.config.sweeps import run_sweep
    from llmrl.driver.running import resumable

    studies = expand(context.config_loader, config, arguments, params)
    check_models([study.spec for study in studies])
    check_default_cap([study.spec for study in studies])
    with readable_errors():
        folder = Path(config.hydra.sweep.dir).expanduser().absolute()
    for study in studies:
        refuse_taken(folder / study.subdir, "hydra.sweep.dir")
    with claimed(folder, "hydra.sweep.dir"):
        specs = {study.subdir: study.spec for study in studies}
        take_snapshot(folder, list(specs.values()))
        write_sweep(folder, given(config, "hydra"), specs)
        with resumable(folder):
            for study in studies:
                save_hydra_config(folder / study.subdir, study.config)
            run_sweep(folder, context, config)


def expand(
    loader: Any,
    config: DictConfig,
    arguments: Sequence[str],
    params: Mapping[str, object] | None = None,
) -> list[Planned]:
    """One checked study for each combination of the swept values."""
    written = [f"{key}={value}" for key, value in (params or {}).items()]
    shared = [o for o in given(config, "hydra") if split(o)[0] != "hydra.mode"]
    studies = []
    for number, combination in enumerate(_combinations(loader, [*written, *arguments])):
        study, overrides = compose(loader, [*spell_out(combination), *shared], RunMode.RUN)
        OmegaConf.copy_cache(config, study)  # so that ${now:...} is the same for all
        with open_dict(study):
            study.hydra.job.num, study.hydra.job.id = number, str(number)
        spec = resolve(study, overrides)
        with readable_errors():
            studies.append(Planned(str(study.hydra.sweep.subdir), spec, study))
    subdirs = {Path(study.subdir) for study in studies}
    if len(subdirs) < len(studies) or Path() in subdirs:
        raise BadInput(
            "hydra.sweep.subdir does not give each study a folder of its own.\n"
            "Put ${hydra.job.num} or ${hydra.job.override_dirname} in it."
        )
    specs = share_default_cap([study.spec for study in studies])
    for reader in every_reader():
        reader.check_sweep(specs)
    return [replace(study, spec=spec) for study, spec in zip(studies, specs, strict=True)]


def _combinations(loader: Any, arguments: Sequence[str]) -> list[list[str]]:
    try:
        parsed = OverridesParser.create(config_loader=loader).parse_overrides(list(arguments))
        total = 1
        for override in parsed:
            if override.is_discrete_sweep():
                values = zip(range(MAX_STUDIES + 1), override.sweep_iterator(), strict=False)
                total *= sum(1 for _ in values)
        if not 1 <= total <= MAX_STUDIES:
            raise BadInput(f"A sweep takes 1 to {MAX_STUDIES:,} studies.\nGive other values.")
        return BasicSweeper.split_arguments(parsed, max_batch_size=None)[0]
    except HydraException as error:
        raise BadInput(f"{error}\nSweep over a list of values, or range(...).") from None
