"""Sharing a machine's cores and GPUs between jobs, whichever process or study they belong to."""

import fcntl
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from llmrl.core.errors import Cancelled

_POLL_SECONDS = 0.02


@dataclass(frozen=True)
class Slots:
    """A device that is listed twice takes two jobs. The locks are files in `folder`."""

    folder: Path
    devices: Sequence[int]


def gpu_slots(gpus: Sequence[int]) -> Slots:
    return Slots(Path(tempfile.gettempdir(), f"llmrl-gpus-{os.getuid()}"), gpus)


@contextmanager
def one_of(slots: Slots, wanted: Callable[[], bool]) -> Iterator[int]:
    """Wait for a free device while it is `wanted`. The system frees it if this process dies."""
    slots.folder.mkdir(mode=0o700, exist_ok=True)
    # Every device gets one job before any gets two.
    order = sorted((slots.devices[:n].count(each), each) for n, each in enumerate(slots.devices))
    while wanted():
        for share, device in order:
            with (slots.folder / f"{device}-{share}.lock").open("w") as lock:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    continue
                yield device
                return
        time.sleep(_POLL_SECONDS)
    raise Cancelled
