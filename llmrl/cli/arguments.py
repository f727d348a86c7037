"""Reading and checking what several commands take: folders, a store, and flags' values."""

import os
from collections.abc import Sequence
from pathlib import Path

from llmrl.config.overrides import prepare
from llmrl.core.errors import BadInput
from llmrl.core.overrides import split, unquote
from llmrl.core.record import Record
from llmrl.core.spec import Spec
from llmrl.report.mlflow.uri import absolute_uri
from llmrl.search.folder import read_study, studies_in


def folders_and_overrides(words: Sequence[str], name: str) -> tuple[list[Path], list[str]]:
    """A word is a folder if it exists or has no `=`: Hydra's folder names may hold one."""
    folders = [word for word in words if "=" not in word or Path(word[:4096]).is_dir()]
    if not folders:
        raise BadInput(f"{name} needs a folder.\nWrite llmrl {name} DIR.")
    return [Path(word).expanduser() for word in folders], [w for w in words if w not in folders]


def folders_only(words: Sequence[str], name: str) -> list[Path]:
    folders, overrides = folders_and_overrides(words, name)
    if overrides:
        raise BadInput(f"{split(overrides[0])[0]}: {name} takes folders only.\nLeave it out.")
    return folders


def read_studies(folders: Sequence[Path]) -> list[tuple[Path, Record]]:
    """The studies in or below the folders, each once."""
    found: dict[Path, None] = {}
    for folder in folders:
        below = sorted(studies_in(folder), key=_natural)
        if not below:
            raise BadInput(f"There is no study in {folder}.\nGive a study's or a sweep's folder.")
        found |= dict.fromkeys(below)
    return [(study, read_study(study)) for study in found]


def _natural(folder: Path) -> list[str]:
    """An order in which a sweep's study 2 comes before its study 10."""
    return [part.zfill(9) if part.isdigit() else part for part in folder.parts]


def tracking_uri(overrides: Sequence[str], name: str) -> str | None:
    uri = None
    for key, value in map(split, prepare(overrides)):
        if key != "tracking.uri":
            raise BadInput(f"{key}: {name} takes no setting but tracking.uri.\nLeave it out.")
        uri = absolute_uri(None if value == "null" else unquote(value))
    return uri


def can_write_in(folder: Path) -> bool:
    """A folder that does not exist yet is judged by the nearest one that does."""
    nearest = next(p for p in (folder, *folder.absolute().parents) if os.access(p, os.F_OK))
    return nearest.is_dir() and os.access(nearest, os.W_OK)


def refuse_unplayable(spec: Spec) -> None:
    if spec.setup.is_script:
        raise BadInput(
            "llmrl cannot play what a script trained.\n"
            "Whatever it saved is in the study's trials folder, under the candidate's id."
        )
    if spec.sides and (spec.sides.files or spec.sides.setup != spec.setup):
        raise BadInput(
            "The sides of this llmrl ab differ in their code or setup, and B would play in A's.\n"
            "To play one, run it as a study of its own with proposer=none."
        )
