"""`llmrl ab A B`: from two sides and their shared overrides to a study."""

import shlex
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from omegaconf import DictConfig

from llmrl.config.api import save_hydra_config
from llmrl.config.composing import compose, hydra_app, readable_errors
from llmrl.config.overrides import prepare
from llmrl.config.resolving import resolve
from llmrl.core.candidates import Candidate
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


def run_ab(a: str, b: str, overrides: Sequence[str], config_dir: str | None) -> Path:
    """Returns the study's folder."""
    labels = [redact(side) for side in (a, b)]
    edits = [{} if side == "." or "=" in side else differences(side) for side in (a, b)]
    (spec, config), (other, _) = (
        _resolve(side, own, overrides, config_dir) for side, own in zip((a, b), edits, strict=True)
    )
    for name in _SHARED:
        if getattr(spec, name) != getattr(other, name):
            raise BadInput(
                f"A and B differ in `{name}`, which both must share.\n"
                "Set it for both, with an override after A and B."
            )
    if any(edits) and not (sources_of([spec, other]) or config_dir):
        raise BadInput(
            "This setup runs none of your code, so revisions cannot differ.\nAdd --config-dir conf."
        )
    with readable_errors():
        folder = Path(config.hydra.run.dir).expanduser().absolute()
    with claimed(folder, "hydra.run.dir"):
        for name, side, own in zip(SIDE_FOLDERS, (spec, other), edits, strict=True):
            if snapshot := take_snapshot(folder / name, [side]):
                snapshot.overlaid(own)
        # The label sets apart sides whose settings are equal.
        names = labels[0], labels[1] + " again" * (labels[0] == labels[1])
        first, second = (
            Candidate({"side": shorten(name, 200), **side.baseline.values})
            for name, side in zip(names, (spec, other), strict=True)
        )
        spec = replace(
            spec,
            overrides=tuple(prepare(overrides, config_dir)),
            baseline=first,
            lineage=digest(["ab", spec.lineage, other.lineage]),
            sides=Sides(labels[0], labels[1], other.setup, second),
        )
        write_spec(folder, spec)
        with resumable(folder):
            save_hydra_config(folder, config)
            run_folder(folder)
    return folder


def _resolve(
    side: str, edits: Differences, shared: Sequence[str], config_dir: str | None
) -> tuple[Spec, DictConfig]:
    """A revision brings its own version of the config folder, if it has one."""
    own = _overrides(side)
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


def _overrides(side: str) -> list[str]:
    """Split at spaces as a shell would, but the quotes stay for Hydra to read."""
    if "=" not in side:
        return []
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
