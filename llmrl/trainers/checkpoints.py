"""A checkpoint file: numpy's .npz archive of an agent's arrays and its `RewardLog`'s."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from llmrl.core.errors import BadInput
from llmrl.storage.files import check_format, replacing

CHECKPOINT_FORMAT = 1
MAX_BYTES = 2**35  # unpacked


class Checkpoint(NamedTuple):
    """`kind` names the algorithm. `ledger`, as the file calls it, is the `RewardLog`'s columns."""

    kind: str
    agent: Mapping[str, Any]
    ledger: Mapping[str, Any]


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    arrays: dict[str, Any] = {"format": CHECKPOINT_FORMAT, "kind": checkpoint.kind}
    for part in ("agent", "ledger"):
        arrays |= {f"{part}/{name}": array for name, array in getattr(checkpoint, part).items()}
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, **arrays)


def read_checkpoint(path: Path) -> Checkpoint | None:
    """None for a Stable-Baselines3 model file. Raises `BadInput` for a file that is neither."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise ValueError(f"it holds over {MAX_BYTES:,} bytes")
            if "policy.pth" in archive.namelist():
                return None
        with np.load(path, allow_pickle=False) as arrays:
            check_format({"format": arrays["format"].item()}, CHECKPOINT_FORMAT, path)
            agent, ledger = (
                {n.removeprefix(part): arrays[n] for n in arrays.files if n.startswith(part)}
                for part in ("agent/", "ledger/")
            )
            return Checkpoint(str(arrays["kind"]), agent, ledger)
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        cause = getattr(error, "strerror", None) or error
        raise BadInput(
            f"{path} cannot be read as a checkpoint or a model ({cause}).\n"
            "Check the path, or restore the file from a copy."
        ) from None
