"""Setting up llmrl's own processes: no worker outlives its driver."""

import atexit
import gc
import os
import signal
import threading
import time

_POLL_SECONDS = 0.1


def collect_seldom() -> None:
    """Looking for garbage takes a fifth of a large library's import, and most of the exit."""
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)


def exit_with_parent(parent: int) -> None:
    """End this process soon after `parent` has gone, and its process group if it leads one."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_POLL_SECONDS)
        if os.getpgrp() == os.getpid():
            os.killpg(0, signal.SIGKILL)
        os._exit(1)

    threading.Thread(target=watch, name="parent-watch", daemon=True).start()
