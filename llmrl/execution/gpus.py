"""Sharing a machine's GPUs between jobs, whichever process or study they belong to."""

import fcntl
import os
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path

_POLL_SECONDS = 0.05


@contextmanager
def one_of(gpus: Sequence[int]) -> Iterator[int]:
    """Wait for one that is free, and hold it. The system frees it if this process dies."""
    folder = Path(tempfile.gettempdir(), f"llmrl-gpus-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    # Every GPU gets one job before any gets two.
    for share, gpu in cycle(sorted((gpus[:n].count(gpu), gpu) for n, gpu in enumerate(gpus))):
        with (folder / f"{gpu}-{share}.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(_POLL_SECONDS)
                continue
            yield gpu
            return
