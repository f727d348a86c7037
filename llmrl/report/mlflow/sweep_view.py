"""A sweep in MLflow: one run, under which its studies are nested."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from llmrl.core.errors import BadInput
from llmrl.core.overrides import split
from llmrl.core.record import Record
from llmrl.core.spec import Spec
from llmrl.core.text import digest
from llmrl.report.comparison import Report, arms_report
from llmrl.report.mlflow import names
from llmrl.report.mlflow.description import describe_report
from llmrl.report.mlflow.runs import DESCRIPTION_TAG, View, identity, safe_run
from llmrl.report.ranking import rank
from llmrl.search.folder import SPEC_FILE, read_study, read_sweep, sweep_of

Studies = Sequence[tuple[Path, Record]]

_FILES = ("comparison.csv", "differences.csv", "comparison.png")


@dataclass(frozen=True)
class Group:
    """A sweep's folder and run, and the keys of the overrides that differ between its studies."""

    home: Path
    view: View
    varied: Sequence[str]


def group_of(study: Path) -> Group | None:
    """None for a study that is alone, as it is with `-m` and nothing to sweep.

    MLflow cannot nest across experiments, so a sweep over `tracking` has no run either.
    """
    with suppress(BadInput):  # a study is whole without its sweep's file
        home = sweep_of(study)
        specs = list(read_sweep(home).specs.values()) if home else []
        if home and len(specs) > 1 and len({spec.tracking for spec in specs}) == 1:
            return Group(home, _view(home, specs, "RUNNING"), _varied(specs))
    return None


def _varied(specs: Sequence[Spec]) -> list[str]:
    shared = set.intersection(*(set(spec.overrides) for spec in specs))
    own = (override for spec in specs for override in spec.overrides if override not in shared)
    return list(dict.fromkeys(split(override)[0] for override in own))


def running_view(home: Path) -> View:
    return _view(home, list(read_sweep(home).specs.values()), "RUNNING")


def _by_proposer(studies: Studies) -> Report:
    return arms_report(*rank(studies))


def final_view(home: Path, compare: Callable[[Studies], Report] = _by_proposer) -> View:
    """Of a sweep that has stopped. Its description compares the studies."""
    specs = read_sweep(home).specs
    studies = [(study, read_study(study)) for study in specs if (study / SPEC_FILE).exists()]
    report = compare(studies)
    tags = {
        DESCRIPTION_TAG: describe_report(report),
        "result": " ".join(section.conclusion for section in report.sections),
    }
    if sum(record.finished for _, record in studies) < len(specs):
        return _view(home, list(specs.values()), "KILLED", tags)
    files = [home / name for name in _FILES if (home / name).is_file()]
    return _view(home, list(specs.values()), "FINISHED", tags, files)


def _view(
    home: Path,
    specs: Sequence[Spec],
    status: str,
    tags: dict[str, str] | None = None,
    files: Sequence[Path] = (),
) -> View:
    """Its params are those that all its studies share."""
    records = [Record.start(spec) for spec in specs]
    first, *others = (identity(r) | {"objective": names.objective_words(r.spec)} for r in records)
    shared = {name: v for name, v in first.items() if all(v == other.get(name) for other in others)}
    sweep_id = digest(["sweep", *(spec.study_id for spec in specs)])
    subjects = ", ".join(dict.fromkeys(map(names.subject, records)))
    over = ", ".join(_varied(specs)) or "repeats"
    name = f"{names.short_id(sweep_id)} sweep over {over}: {subjects}"
    own = {"kind": "sweep", "folder": str(home.resolve()), "budget": f"{len(specs)} studies"}
    run = safe_run("sweep", name, status, shared, own | (tags or {}), {}, {})
    return View(sweep_id, specs[0].tracking.experiment, run, files=files)
