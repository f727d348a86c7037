"""`llmrl summarize`: the figures of a Stable-Baselines3 monitor file."""

import json
import sys
from pathlib import Path

from llmrl.core.errors import BadInput
from llmrl.core.monitor import FLAGS, summary
from llmrl.storage.monitor_file import read_monitor


def summarize(file: str, last: int | None) -> None:
    if last is not None and last < 1:
        raise BadInput(f"--last {last} leaves no episodes.\nUse 1 or more.")
    monitor = read_monitor(Path(file))
    if monitor.rewards and (absent := [name for name in FLAGS if name not in monitor.flags]):
        print(f"The file has no column for {', '.join(absent)}: taken as never.", file=sys.stderr)
    print(json.dumps({**summary(monitor, last), "monitor_csv": file}, indent=2))
