"""Running the studies that a sweep's folder lists, whether it is new or resumed.

A sweep holds up to 10,000 studies, in `0/`, `1/` and so on, and all are checked before any starts.
With `-m`, either `hydra.run.dir` or `hydra.sweep.dir` names its folder. A folder that holds a study
is never overwritten. If there is only one study, the commands, `start` and `llm.tape` take the
sweep's folder for it.

With one study in cycles, each variant's seeds are shared among the cores, and `-m` changes no
verdict or score. A batch of under two seconds runs as it would without `-m`. A variant that fails
may by then have spent trials on other cores, so under a cap on steps, episodes or trainings it
stays in one job. `trials_per_job` overrides all this.

With several studies, each is one job with its own caps, and on one machine they share the cores.
Each job that uses the local model loads its own copy, so by default there is at most one for each
6 GB of free memory.
"""

import tempfile
import traceback
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import psutil
from omegaconf import DictConfig

from llmrl.config.launching import Launcher
from llmrl.core.errors import BadInput, Halt, LlmrlError
from llmrl.core.overrides import split
from llmrl.core.record import Record
from llmrl.core.spec import Spec
from llmrl.driver.changes import NO_CHANGES, Changes
from llmrl.driver.opening import place_rows
from llmrl.driver.planning.caps import cap_warnings, current_budget
from llmrl.driver.planning.plan import plan_rows
from llmrl.driver.preset_driver import driver_of
from llmrl.driver.running import run_folder
from llmrl.execution.executors import LocalExecutor
from llmrl.execution.faults import MachineFault
from llmrl.execution.slots import Slots
from llmrl.prompts import replaced_by
from llmrl.report.commands import short
from llmrl.report.comparison import compare
from llmrl.report.console.terminal import Terminal
from llmrl.report.mlflow.sweep_view import group_of
from llmrl.report.mlflow.tracking import SweepTracker
from llmrl.report.mlflow.uri import unmasked
from llmrl.search.folder import SPEC_FILE, is_complete, locked, read_study, read_sweep, write_spec

_LOCAL_MODEL_BYTES = 6 * 2**30


def run_sweep(
    folder: Path, context: Any, config: DictConfig, changes: Changes = NO_CHANGES
) -> None:
    """One study has its variants run in parallel. Several are a job each, and share the cores."""
    specs, budgets, finished = read_sweep(folder).specs, [], set()
    for study, spec in specs.items():
        started = (study / SPEC_FILE).exists()
        record = read_study(study) if started else Record.start(spec)
        budgets.append(current_budget(study, [record], changes))
        if is_complete(study, record) and budgets[-1] == record.budget and not changes.tracking:
            finished.add(study)
    for study, spec in specs.items():
        if not (study / SPEC_FILE).exists():
            write_spec(study, spec)
    if driver := driver_of(next(iter(specs.values()))):
        driver.run(folder, list(specs), changes)
        return
    if len(specs) == 1:
        (study,) = specs
        with locked(study):
            run_folder(study, Launcher(context, config, folder).executor(), changes=changes)
        return

    labels = _labels(list(specs.values()))
    first = next(iter(specs.values()))
    with Terminal() as terminal:
        rows = plan_rows(first, budgets[0], asks_model=False)
        rows += [("studies", f"{len(specs)}, each with its own caps. The first is shown above.")]
        if dollars := sum(budget.usd or 0 for budget in budgets):
            rows += [("dollars", f"the studies' caps add up to ${dollars:,.2f}")]
        for spec, budget in zip(specs.values(), budgets, strict=True):
            with replaced_by(spec.prompts):
                rows += [row for row in cap_warnings(spec, budget) if row not in rows]
        folders = zip(map(short, specs), labels, strict=True)
        terminal.plan(rows, [*folders, *place_rows(folder)[1:]])
        if finished:
            terminal.notice(f"{len(finished)} of {len(specs)} studies have finished already")
    launcher = Launcher(context, config, folder, _most_at_once(list(specs.values())))
    left = {
        study: label for study, label in zip(specs, labels, strict=True) if study not in finished
    }
    with _tracked(next(iter(specs)), changes.tracking.get("uri", first.tracking.uri)):
        if errors := _run_studies(launcher, left, changes):
            kind = BadInput if all(isinstance(error, BadInput) for error in errors) else Halt
            reasons = "\n".join(map(str, errors))
            raise kind(f"{len(errors)} of {len(specs)} studies did not finish.\n{reasons}")
        compare([(study, read_study(study)) for study in specs], folder)


def _tracked(study: Path, uri: str | None) -> AbstractContextManager[object]:
    """Keeps the run of this study's sweep current in MLflow."""
    store, group = unmasked(uri) if uri else None, group_of(study)
    return SweepTracker(group.home, store, Terminal("sweep")) if store and group else nullcontext()


def _run_studies(
    launcher: Launcher, labels: Mapping[Path, str], changes: Changes
) -> list[LlmrlError]:
    try:
        with tempfile.TemporaryDirectory(prefix="llmrl-cores-") as locks:
            cores = Slots(Path(locks), range(count)) if (count := launcher.cores()) else None
            jobs = [partial(_run_study, *study, changes, cores) for study in labels.items()]
            return [error for error in launcher.call(jobs) if error] if jobs else []
    except MachineFault as fault:
        raise Halt(f"The sweep stopped: {fault}.") from None


def _run_study(
    folder: Path, label: str, changes: Changes, cores: Slots | None
) -> LlmrlError | None:
    """A study's error is returned, so that the other studies go on."""
    try:
        with locked(folder):
            run_folder(
                folder, LocalExecutor(len(cores.devices) if cores else 1, cores), label, changes
            )
    except (LlmrlError, OSError) as error:
        return (BadInput if isinstance(error, BadInput) else Halt)(f"{label}: {error}")
    except Exception:
        return Halt(f"{label}: {traceback.format_exc()}")
    return None


def _labels(specs: Sequence[Spec]) -> list[str]:
    """Each study's own overrides."""
    shared = set.intersection(*(set(spec.overrides) for spec in specs))
    return [
        " ".join("=".join(split(o)) for o in spec.overrides if o not in shared) or f"#{number}"
        for number, spec in enumerate(specs)
    ]


def _most_at_once(specs: Sequence[Spec]) -> int | None:
    """Each process loads a local model for itself, so memory can be the limit before cores."""
    if any(spec.llm and spec.choices.get("llm") == "local" for spec in specs):
        return max(1, int(psutil.virtual_memory().available) // _LOCAL_MODEL_BYTES)
    return None
