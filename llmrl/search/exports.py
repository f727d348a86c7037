"""The files that a study hands on: its summary, its candidates and its winning code."""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from llmrl.core.candidates import SALT, Candidate
from llmrl.core.code import tuned_source
from llmrl.core.codec import encode
from llmrl.core.diffs import file_patch
from llmrl.core.options import Exports
from llmrl.core.record import Cycle, Record
from llmrl.core.seeds import stream_seed
from llmrl.core.spec import Sides, Spec
from llmrl.core.text import digest
from llmrl.core.trials import VECNORMALIZE
from llmrl.core.verdicts import Finalist, SealedTest
from llmrl.execution.trial_folders import last_try
from llmrl.runtime.components import build, component_class, with_values
from llmrl.storage.files import write_json, write_text

SUMMARY_FORMAT = 1
CANDIDATE_FORMAT = 1
PATCH = "best.patch"


def save_candidates(folder: Path, spec: Spec, candidates: Iterable[Candidate]) -> None:
    """Keep each version under its id, so that a later study can start from any of them."""
    for candidate in candidates:
        write_json(folder / "candidates" / f"{candidate.id}.json", _candidate(spec, candidate))


def model_file(folder: Path, candidate: Candidate) -> Path:
    """Where a deep agent's model is kept, once it has trained on the sealed test's first seed."""
    return folder.absolute() / "models" / f"{candidate.id}.zip"


def saved_agent(folder: Path, record: Record, candidate: Candidate) -> Path | None:
    """The file to play a candidate from, or None if it is to be trained again."""
    if (sealed := model_file(folder, candidate)).exists():
        return sealed
    saved = (state.saved_agent(folder, record, candidate) for state in record.states)
    return next(filter(None, saved), None)


def trial_folder(folder: Path, candidate: Candidate, seed: int) -> Path:
    """Where a script runs, named for the seed that it is given. Older studies used the trial's."""
    older = folder.absolute() / "trials" / candidate.id / str(seed)
    given = stream_seed("agent", int(seed), candidate.values.get(SALT))
    return older if older.exists() else older.with_name(str(given))


def tested_folder(folder: Path, record: Record, candidate: Candidate) -> Path:
    """Where a script last ran on the first seed of the latest sealed test."""
    (seed,) = record.spec.seeds.draw("test", len(record.tests) - 1, 1)
    return last_try(trial_folder(folder, candidate, seed))


def export(folder: Path, record: Record) -> list[Path]:
    """Write what a finished study hands on. Returns the winner's own files among them."""
    spec, best = record.spec, record.incumbent
    save_candidates(folder, spec, [spec.baseline])
    write_json(folder / "best.json", _candidate(spec, best))
    programs = []
    for knob in spec.knobs:
        if knob.kind == "code" and knob.name not in spec.setup.edit:
            programs.append(folder / f"best_{knob.name.partition('.')[0]}.py")
            write_text(programs[-1], tuned_source(knob.name, best.values))
    (folder / PATCH).unlink(missing_ok=True)  # that of an earlier sealed test
    if patch := file_patch(spec.edited, spec.setup.edited_files(best)):
        programs.append(folder / PATCH)
        write_text(programs[-1], patch)
    for group, section in (("rewards", spec.setup.rewards), ("agent", spec.setup.agent)):
        exports = issubclass(component_class(section), Exports)
        if exports and (file := build(with_values(section, group, best)).exported()):
            programs.append(folder / file[0])
            write_text(programs[-1], file[1])
    for name in ("best_model.zip", VECNORMALIZE):  # those of an earlier sealed test
        (folder / name).unlink(missing_ok=True)
    if model_file(folder, best).exists():
        programs.append(shutil.copyfile(model_file(folder, best), folder / "best_model.zip"))
        with suppress(KeyError, BadZipFile), ZipFile(programs[-1]) as archive:
            programs.append(Path(archive.extract(VECNORMALIZE, folder)))
    write_json(folder / "summary.json", summary(record))
    return programs


def summary(record: Record) -> dict[str, Any]:
    """A finished study as JSON data. It holds no time or path, so equal studies give equal data."""
    spec, test, retries = record.spec, record.test, record.retries_by_candidate
    assert test is not None and record.stopped is not None
    return {
        "format": SUMMARY_FORMAT,
        "stop_reason": record.stopped.reason,
        "model": spec.model,
        "proposer": spec.choices.get("proposer"),
        "seed": spec.seed,
        "objective": asdict(spec.objective),
        "isolation": spec.problem.isolation,
        "baseline": {
            **encode(spec.baseline),
            "id": spec.baseline.id,
            "test": test.baseline.metrics,
        },
        "best": {**encode(record.incumbent), "id": test.best_id, "test": test.best.metrics},
        "gain": asdict(test.gain),
        "finalist": _finalist(test.finalist) if test.finalist else None,
        "test_seeds": test.best.seeds,
        "note": test.note,
        "earlier_tests": [
            {"after_cycle": earlier.after_cycle, "gain": asdict(earlier.tested_gain)}
            for earlier in record.tests[:-1]
        ],
        "cycles": [_cycle(cycle) for cycle in record.cycles],
        "ablation": [asdict(contribution) for contribution in record.ablation],
        "spent": asdict(record.spent),
        "retries": {"total": retries.total(), "by_candidate": retries},
        **({"requests": _requests(record)} if record.requests else {}),
        **({"sides": _sides(spec.sides)} if spec.sides else {}),
        **({"race": _race(record, test)} if spec.is_race else {}),
        **({"self_reported": spec.is_self_reported} if spec.setup.is_script else {}),
        **{key: value for state in record.states for key, value in state.summary(record).items()},
    }


def _requests(record: Record) -> list[dict[str, Any]]:
    return [{"cycle": each.cycle, **encode(each.request)} for each in record.requests]


def _sides(sides: Sides) -> dict[str, Any]:
    return {"a": sides.a, "b": sides.b, "files": [*sides.files], "scored_by": sides.scored_by}


def _race(record: Record, test: SealedTest) -> dict[str, Any]:
    return {
        "verdict": test.verdict,
        "confidence": test.confidence,
        "smallest_gain": test.smallest_gain,
        "further_trainings": test.further_trainings,
        "runs": [
            {
                "id": run.candidate.id,
                "seed": run.seed,
                "sealed": run.sealed,
                "state": run.state,
                "cost": run.cost,
                "metrics": run.outcome.metrics if run.outcome else None,
            }
            for run in record.race.runs
        ],
    }


def _finalist(finalist: Finalist) -> dict[str, Any]:
    return {
        **encode(finalist.candidate),
        "id": finalist.candidate.id,
        "test": finalist.measurement.metrics,
        "gain": asdict(finalist.gain),
    }


def _cycle(cycle: Cycle) -> dict[str, Any]:
    verdict = cycle.verdict
    return {
        "verdict": verdict.kind,
        "reason": verdict.reason,
        "explanation": cycle.proposal.explanation,
        "nominee": verdict.nominee,
        "gain": asdict(verdict.gain) if verdict.gain else None,
        "variants": [
            {
                **encode(patch.candidate),
                "id": patch.candidate.id,
                "changed": list(patch.changes),
                "author": patch.author,
                "advice": patch.advice,
                "verdict": entry.verdict,
                "reason": entry.reason,
                "flags": list(entry.flags),
                "screen": entry.measurement.metrics if entry.measurement else None,
                "failure": asdict(entry.failure) if entry.failure else None,
            }
            for patch, entry in zip(cycle.proposal.patches, verdict.variants, strict=True)
        ],
    }


def _candidate(spec: Spec, candidate: Candidate) -> dict[str, Any]:
    return {
        "format": CANDIDATE_FORMAT,
        "id": candidate.id,
        "lineage": digest([spec.seed, spec.lineage]),
        "choices": {group: spec.choices.get(group) for group in ("env", "rewards", "agent")},
        "env": digest(spec.setup.env),
        **({"edited": {p: digest(text) for p, text in spec.edited.items()}} if spec.edited else {}),
        **encode(candidate),
    }
