"""`llmrl ab A B`: from two sides and their shared overrides to a study."""

import os
import shlex
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from omegaconf import DictConfig

from llmrl.config.api import save_hydra_config
from llmrl.config.composing import compose, hydra_app, readable_errors
from llmrl.config.overrides import prepare
from llmrl.config.resolving import resolve
from llmrl.core.candidates import SIDE, Candidate
from llmrl.core.errors import BadInput
from llmrl.core.overrides import split
from llmrl.core.spec import SIDE_FOLDERS, Sides, Spec
from llmrl.core.text import digest, shorten
from llmrl.driver.running import resumable, run_folder
from llmrl.driver.user_code import sources_of, take_snapshot
from llmrl.execution.revisions import Differences, differences
from llmrl.keys.redaction import redact
from llmrl.search.folder import claimed, write_spec

_FIXED = ("gate=race", "proposer=none")
_SHARED = ("objective", "guardrails", "seed", "budget", "gate", "tracking")
_OF_THE_EVALUATION = ("evaluate", "results", "score", "metrics", "last", "regex", "variables")


def run_ab(
    a: str, b: str, overrides: Sequence[str], config_dir: str | None, own_evaluation: bool = False
) -> Path:
    """Returns the study's folder."""
    labels = [redact(side) for side in (a, b)]
    revisions, settings = zip(*map(_read_side, (a, b)), strict=True)
    edits = [{} if revision == "." else differences(revision) for revision in revisions]
    (spec, config), (other, _) = (
        _resolve(*side, overrides, config_dir) for side in zip(settings, edits, strict=True)
    )
    for name in _SHARED:
        if getattr(spec, name) != getattr(other, name):
            raise BadInput(
                f"A ({labels[0]}) and B ({labels[1]}) differ in `{name}`, which both must share.\n"
                "Give both sides first, and then the override for both, as in: "
                "llmrl ab main . budget.trainings=20"
            )
    if any(edits) and not (sources_of([spec, other]) or config_dir):
        raise BadInput(
            "This setup runs none of your code, so revisions cannot differ.\nAdd --config-dir conf."
        )
    files = _differing_files(*edits)
    scored_by = _scored_by(spec, other, bool(files), own_evaluation)
    with readable_errors():
        folder = Path(config.hydra.run.dir).expanduser().absolute()
    with claimed(folder, "hydra.run.dir"):
        for name, side, own in zip(SIDE_FOLDERS, (spec, other), edits, strict=True):
            if snapshot := take_snapshot(folder / name, [side]):
                snapshot.overlaid(own)
        names = labels[0], labels[1] + " again" * (labels[0] == labels[1])
        first, second = (
            Candidate({SIDE: shorten(name, 200), **side.baseline.values})
            for name, side in zip(names, (spec, other), strict=True)
        )
        spec = replace(
            spec,
            overrides=tuple(prepare(overrides, config_dir)),
            baseline=first,
            lineage=digest(["ab", spec.lineage, other.lineage]),
            sides=Sides(labels[0], labels[1], other.setup, second, files, scored_by),
        )
        write_spec(folder, spec)
        with resumable(folder):
            save_hydra_config(folder, config)
            run_folder(folder)
    return folder


def _differing_files(a: Differences, b: Differences) -> tuple[str, ...]:
    paths = (path for path in {*a, *b} if path not in a or path not in b or a[path] != b[path])
    return tuple(sorted(os.path.relpath(path) for path in paths))


def _scored_by(
    a: Spec, b: Spec, files_differ: bool, own_evaluation: bool
) -> Literal["shared", "a", "each"]:
    """A B that scores itself can win by making the task easier, even in a module far away."""
    scripts = a.setup.is_script and b.setup.is_script
    settings = ([side.setup.agent.get(key) for key in _OF_THE_EVALUATION] for side in (a, b))
    differ = (files_differ and sources_of([a, b])) or (scripts and next(settings) != next(settings))
    if not differ:
        return "shared"
    return "a" if scripts and a.setup.agent["evaluate"] and not own_evaluation else "each"


def _resolve(
    own: Sequence[str], edits: Differences, shared: Sequence[str], config_dir: str | None
) -> tuple[Spec, DictConfig]:
    """A revision brings its own version of the config folder, if it has one."""
    for key in (split(override)[0] for override in (*shared, *own)):
        if key in ("gate", "proposer", "hydra/launcher"):
            raise BadInput(f"llmrl ab takes no {key}: it only trains A and B, here.\nLeave it out.")
    replaced = {split(override)[0] for override in own}
    overrides = [*_FIXED, *(each for each in shared if split(each)[0] not in replaced), *own]
    overrides.append("agent.edit=[]")  # or both sides would run those files as they are now
    with tempfile.TemporaryDirectory() as scratch, hydra_app() as hydra:
        home = Path(config_dir or scratch).resolve()
        changed = {path: file for path, file in edits.items() if file and home in path.parents}
        if changed:
            config_dir = shutil.copytree(home, scratch, dirs_exist_ok=True)
            for path, file in changed.items():
                file.write(scratch / path.relative_to(home))
        config, overrides = compose(hydra.config_loader, prepare(overrides, config_dir))
        return resolve(config, overrides), config


def _read_side(side: str) -> tuple[str, list[str]]:
    """Its revision, and its overrides."""
    if "=" not in side:
        return side, []
    first, *rest = _words(side)
    return (".", [first, *rest]) if "=" in first or first.startswith("~") else (first, rest)


def _words(side: str) -> list[str]:
    """Split at spaces as a shell would, but the quotes stay for Hydra to read."""
    words = [""]
    for part in side.split(" "):
        words[-1] = f"{words[-1]} {part}".lstrip()
        try:
            shlex.split(words[-1])
        except ValueError:  # within quotes
            continue
        if sum(map(words[-1].count, "[{")) <= sum(map(words[-1].count, "]}")):
            words.append("")
    return [word for word in words if word]
